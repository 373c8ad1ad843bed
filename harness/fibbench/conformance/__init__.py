"""Checking any adapter against the contract, on made-up data."""

from fibbench.conformance.checks import Finding, check_adapter

__all__ = ["Finding", "check_adapter"]
