"""Protocols turn a model's outputs into ranks. These names are what a plugin writes one with."""

from fibbench.protocols.job import Job, SampleOutputs
from fibbench.protocols.protocol import Protocol, ProtocolResult
from fibbench.protocols.ranking import Ranked, rank_samples

__all__ = ["Job", "Protocol", "ProtocolResult", "Ranked", "SampleOutputs", "rank_samples"]
