"""The attention-pooling head of UTD (Shvetsova et al., 2025), after VideoGLUE."""

from __future__ import annotations

import torch
from torch import Tensor, nn


class PoolingHead(nn.Module):
    """One learned query attends to all tokens; an MLP and a linear classifier follow.

    With `xavier_attention`, the query, key and value projections start as in `nn.MultiheadAttention`.
    """

    def __init__(self, width: int, heads: int, classes: int, xavier_attention: bool = False) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Parameter(torch.empty(width))
        self.norm = nn.LayerNorm(width)
        self.to_query, self.to_key, self.to_value, self.to_output = (
            nn.Linear(width, width) for _ in range(4)
        )
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.final_norm = nn.LayerNorm(width)
        self.classifier = nn.Linear(width, classes)
        nn.init.trunc_normal_(self.query, std=0.02)
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.trunc_normal_(layer.weight, std=0.02)
                nn.init.zeros_(layer.bias)
        self.classifier.weight.data.mul_(0.001)
        if xavier_attention:
            # torch draws the three as one matrix, whose shape sets the bound.
            stacked = nn.init.xavier_uniform_(torch.empty(3 * width, width))
            for layer, weight in zip(
                (self.to_query, self.to_key, self.to_value), stacked.chunk(3), strict=True
            ):
                layer.weight.data.copy_(weight)

    def forward(self, tokens: Tensor) -> Tensor:
        query = self.norm(self.query)
        pooled = query + self._attend(query, self.norm(tokens))
        return self.classifier(self.final_norm(pooled + self.mlp(pooled)))

    def _attend(self, query: Tensor, tokens: Tensor) -> Tensor:
        """Multi-head cross-attention, without ever projecting the tokens.

        With one query, the key projection can go to the query, and the value projection can follow the
        weighted mean. The result is the same, for a sixtieth of the arithmetic at width 768. The key's bias
        shifts all of a head's scores alike, so it drops out.
        """
        width = tokens.shape[-1]
        queries = self.to_query(query).view(self.heads, -1) * (width // self.heads) ** -0.5
        probes = torch.einsum("hd,hdw->hw", queries, self.to_key.weight.view(self.heads, -1, width))
        means = (tokens @ probes.T).softmax(dim=1).transpose(1, 2) @ tokens
        values = torch.einsum("bhw,hdw->bhd", means, self.to_value.weight.view(self.heads, -1, width))
        return self.to_output(values.flatten(1) + self.to_value.bias)
