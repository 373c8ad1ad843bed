"""The tokens and the pooled features of a VideoMAE encoder."""

from __future__ import annotations

from typing import Any


def last_block(backbone: Any, clips: Any) -> Any:
    """Return the tokens before the final LayerNorm, as UTD takes them."""
    embeddings = backbone.embeddings
    # transformers leaves this table on the CPU, and its copy in every call would wait for the GPU.
    embeddings.position_embeddings = embeddings.position_embeddings.to(clips.device)
    return backbone.encoder(embeddings(clips, None)).last_hidden_state


def pooled(tokens: Any, token_norm: Any, mean_norm: Any) -> Any:
    """Average the tokens. A pre-trained model normalises before the mean, and a fine-tuned one after."""
    mean = (token_norm(tokens) if token_norm else tokens).mean(dim=1)
    return mean_norm(mean) if mean_norm else mean
