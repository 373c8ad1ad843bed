"""Experiment files: many runs from one TOML file. docs/experiments.md describes the format."""
