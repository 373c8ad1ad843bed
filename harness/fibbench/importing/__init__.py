"""Scoring predictions that were made elsewhere. docs/importing.md describes the files."""

from fibbench.importing.job import ImportSettings, import_predictions
from fibbench.importing.ratings import rate_run

__all__ = ["ImportSettings", "import_predictions", "rate_run"]
