"""Checking any adapter against the contract, on made-up data."""
