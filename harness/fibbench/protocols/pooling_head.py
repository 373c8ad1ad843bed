"""The attention-pooling head of UTD (Shvetsova et al., 2025), after VideoGLUE."""

from __future__ import annotations

import torch
from torch import Tensor, nn


class PoolingHead(nn.Module):
    def __init__(self, width: int, heads: int, classes: int) -> None:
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
