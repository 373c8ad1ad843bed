"""Chat models that answer questions about frames."""

from fibbench_adapters.vlm.adapter import Llava, Mistral, Qwen3Vl, SmolLm, SmolVlm, Vlm

__all__ = ["Llava", "Mistral", "Qwen3Vl", "SmolLm", "SmolVlm", "Vlm"]
