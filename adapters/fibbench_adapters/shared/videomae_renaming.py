"""Reading an encoder in the VideoMAE authors' format into transformers' `VideoMAEModel`."""

from __future__ import annotations

from typing import Any

import torch

from fibbench import InputError
from fibbench_adapters.shared.checkpoints import Checkpoint
from fibbench_adapters.shared.loading import check_shapes, depth_of, fill, shape_of, without
from fibbench_adapters.shared.unused_weights import account_for_unused
from fibbench_adapters.shared.weight_files import read_weights

# The authors' value; transformers defaults to 1e-12.
_EPSILON = 1e-6
_PATCHES = "patch_embed.proj.weight"
_NOT_ENCODER = ("head.", "clip_decoder.")
# Heads leave no trace in the weights, so they come from the published sizes.
_HEADS_AND_DEPTH = {384: (6, 12), 768: (12, 12), 1024: (16, 24), 1280: (16, 32), 1408: (16, 40)}
_BLOCK_PARTS = {
    "norm1": "layernorm_before",
    "norm2": "layernorm_after",
    "attn.proj": "attention.output.dense",
    "mlp.fc1": "intermediate.dense",
    "mlp.fc2": "output.dense",
}


class OriginalEncoder:
    """The weights of an encoder in the VideoMAE authors' format, and the sizes that they imply."""

    def __init__(self, source: Checkpoint, heads: int | None, frames: int, tubelet: int, side: int) -> None:
        self._source, self._frames, self._tubelet, self._side = source, frames, tubelet, side
        everything = read_weights(source.weights_file("model.safetensors", "pytorch_model.bin"))
        # Pre-training, video-text and hub files each wrap the encoder under another name.
        prefix = next((key.removesuffix(_PATCHES) for key in everything if key.endswith(_PATCHES)), "")
        inside = {
            key.removeprefix(prefix): value for key, value in everything.items() if key.startswith(prefix)
        }
        account_for_unused([key for key in everything if not key.startswith(prefix)], (), source)
        self._weights = without(inside, _NOT_ENCODER, source)
        self._width, _, _, self._patch, _ = shape_of(self._weights, _PATCHES, 5, source)
        usual_heads, usual_depth = _HEADS_AND_DEPTH.get(self._width, (0, 0))
        self.heads = heads or usual_heads
        self._depth = max(depth_of(self._weights, "blocks."), 0 if heads else usual_depth)
        if not self.heads or self._width % self.heads:
            raise InputError(
                f"The checkpoint {source} is {self._width} wide, and does not say how many attention heads "
                "it has. Give their number, which divides that width, with -M heads=N."
            )

    def build(self, device: str, dtype: str) -> tuple[Any, Any, Any]:
        """Return the encoder, then the norms before and after the mean of its tokens (one is `None`)."""
        from transformers import VideoMAEConfig, VideoMAEModel

        config = VideoMAEConfig(
            image_size=self._side,
            patch_size=self._patch,
            num_frames=self._frames,
            tubelet_size=self._tubelet,
            hidden_size=self._width,
            num_hidden_layers=self._depth,
            num_attention_heads=self.heads,
            intermediate_size=shape_of(self._weights, "blocks.0.mlp.fc1.weight", 2, self._source)[0],
            layer_norm_eps=_EPSILON,
            use_mean_pooling=True,
        )
        model = VideoMAEModel(config)
        last_norm = "fc_norm" if "fc_norm.weight" in self._weights else "norm"
        check_shapes(self._weights, self._shapes(model, last_norm), self._source)
        fill(model, self._renamed(), self._source)
        if "pos_embed" in self._weights:
            model.embeddings.position_embeddings = self._weights["pos_embed"].clone()  # not the mapped file
        norm = torch.nn.LayerNorm(self._width, eps=_EPSILON)
        norm.load_state_dict({kind: self._weights[f"{last_norm}.{kind}"] for kind in ("weight", "bias")})
        for module in (model, norm):
            module.to(device, getattr(torch, dtype)).eval().requires_grad_(False)
        return (model, None, norm) if last_norm == "fc_norm" else (model, norm, None)

    def _shapes(self, model: Any, last_norm: str) -> dict[str, tuple[int, ...]]:
        """What the file must hold, under its own names, so that a message can give them."""
        own = model.state_dict()
        shapes = {theirs: tuple(own[ours].shape) for theirs, ours in self._names().items()}
        shapes |= {f"blocks.{n}.attn.qkv.weight": (3 * self._width, self._width) for n in range(self._depth)}
        shapes |= {f"{last_norm}.{kind}": (self._width,) for kind in ("weight", "bias")}
        if "pos_embed" in self._weights:
            shapes["pos_embed"] = tuple(model.embeddings.position_embeddings.shape)
        return shapes

    def _renamed(self) -> dict[str, torch.Tensor]:
        renamed = {ours: self._weights[theirs] for theirs, ours in self._names().items()}
        for n in range(self._depth):
            thirds = self._weights[f"blocks.{n}.attn.qkv.weight"].chunk(3)
            for part, weight in zip(("query", "key", "value"), thirds, strict=True):
                renamed[f"encoder.layer.{n}.attention.attention.{part}.weight"] = weight
        return renamed

    def _names(self) -> dict[str, str]:
        modules = {"patch_embed.proj": "embeddings.patch_embeddings.projection"}
        names = {}
        for n in range(self._depth):
            block, layer = f"blocks.{n}", f"encoder.layer.{n}"
            modules |= {f"{block}.{theirs}": f"{layer}.{ours}" for theirs, ours in _BLOCK_PARTS.items()}
            names[f"{block}.attn.q_bias"] = f"{layer}.attention.attention.query.bias"
            names[f"{block}.attn.v_bias"] = f"{layer}.attention.attention.value.bias"
        for kind in ("weight", "bias"):
            names |= {f"{theirs}.{kind}": f"{ours}.{kind}" for theirs, ours in modules.items()}
        return names
