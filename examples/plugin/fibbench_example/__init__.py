"""One model, one task and one protocol for fibbench."""
