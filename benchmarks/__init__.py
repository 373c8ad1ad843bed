"""The speed targets, measured. `python -m benchmarks --help` lists them."""
