"""Scoring predictions that were made elsewhere. docs/importing.md describes the files."""
