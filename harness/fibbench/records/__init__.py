"""Stored records. docs/records.md describes the files."""

from fibbench.records.run import Run, load_run
from fibbench.records.samples import SampleRow
from fibbench.records.setup import (
    Coverage,
    InputModel,
    ModelSetup,
    ProtocolSetup,
    Setup,
    SplitsSetup,
    TaskSetup,
)

__all__ = [
    "Coverage",
    "InputModel",
    "ModelSetup",
    "ProtocolSetup",
    "Run",
    "SampleRow",
    "Setup",
    "SplitsSetup",
    "TaskSetup",
    "load_run",
]
