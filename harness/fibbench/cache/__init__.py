"""Everything that is computed once and kept."""
