"""A whole run: plan it, carry it out, and describe it for its record."""
