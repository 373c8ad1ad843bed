"""One module for each target. Each has `measure(bench)`, which returns its rows of the table."""
