"""ViCLIP's network, made of open_clip's modules so that no remote code runs."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from open_clip.transformer import QuickGELU, TextTransformer, VisionTransformer

from fibbench_adapters.shared.loading import depth_of, fill, shape_of

_PATCHES = "vision_encoder.conv1.weight"
_HEAD_WIDTH = 64
_PUBLISHED_DEPTHS = {768: 12, 1024: 24}


def vision_heads(weights: Mapping[str, torch.Tensor], source: object) -> int:
    """Return the number of the video encoder's attention heads."""
    return _heads(shape_of(weights, _PATCHES, 5, source)[0])


class ViClip(torch.nn.Module):
    """ViCLIP's two encoders, with the sizes and parameter names of the given weights."""

    def __init__(
        self, weights: Mapping[str, torch.Tensor], source: object, side: int, frames: int, text_length: int
    ) -> None:
        super().__init__()
        width, _, _, patch, _ = shape_of(weights, _PATCHES, 5, source)
        text_width, output_width = shape_of(weights, "text_encoder.text_projection", 2, source)
        depth = depth_of(weights, "vision_encoder.transformer.resblocks.")
        text_depth = depth_of(weights, "text_encoder.transformer.resblocks.")
        if width in _PUBLISHED_DEPTHS:  # so that a whole block cannot be absent unnoticed
            depth, text_depth = max(depth, _PUBLISHED_DEPTHS[width]), max(text_depth, 12)
        vision = VisionTransformer(
            side, patch, width, depth or 1, _heads(width), 4.0, output_dim=output_width, act_layer=QuickGELU
        )
        vision.conv1 = torch.nn.Conv3d(3, width, (1, patch, patch), stride=(1, patch, patch), bias=False)
        vision.temporal_positional_embedding = torch.nn.Parameter(torch.empty(1, frames, width))
        self.vision_encoder = vision
        self.text_encoder = TextTransformer(
            text_length,
            width=text_width,
            heads=_heads(text_width),
            layers=text_depth or 1,
            output_dim=output_width,
            act_layer=QuickGELU,
        )
        # The temperature changes no rank.
        fill(self, {key: value for key, value in weights.items() if key != "temp"}, source)

    def tokens(self, clips: torch.Tensor) -> torch.Tensor:
        """Return all tokens after the final LayerNorm, the class token first."""
        vision = self.vision_encoder
        patches = vision.conv1(clips.transpose(1, 2)).flatten(3).permute(0, 2, 3, 1)
        patches = patches + vision.positional_embedding[1:] + vision.temporal_positional_embedding[:, :, None]
        # One class token stands for the whole clip, so it has no place in time.
        first = (vision.class_embedding + vision.positional_embedding[0]).expand(len(clips), 1, -1)
        tokens = torch.cat([first, patches.flatten(1, 2)], dim=1)
        return vision.ln_post(vision.transformer(vision.ln_pre(tokens)))


def _heads(width: int) -> int:
    return max(1, width // _HEAD_WIDTH)
