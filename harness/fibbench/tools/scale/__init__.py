"""Spreading a run over several GPUs or machines: Ray, and shards for job arrays."""
