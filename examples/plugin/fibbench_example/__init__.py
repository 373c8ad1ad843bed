"""One model and one task for fibbench."""
