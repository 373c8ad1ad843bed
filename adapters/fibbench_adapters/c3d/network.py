"""C3D up to fc7."""

from __future__ import annotations

import re
from collections import OrderedDict
from collections.abc import Mapping

from torch import Tensor, nn

_GROUPS = ((64,), (128,), (256, 256), (512, 512), (512, 512))
CLASSIFIERS = ("fc8.", "cls_head.")


class Network(nn.Sequential):
    """C3D up to fc7: maps `(clips, 3, 16, 112, 112)` to `(clips, 4096)`."""

    def __init__(self) -> None:
        layers: OrderedDict[str, nn.Module] = OrderedDict()
        channels = 3
        for group, widths in enumerate(_GROUPS, start=1):
            for letter, width in zip("ab", widths, strict=False):
                layers[f"conv{group}{letter}"] = nn.Conv3d(channels, width, 3, padding=1)
                layers[f"relu{group}{letter}"] = nn.ReLU(inplace=True)
                channels = width
            # The first pooling keeps time whole, and the last pads 7 by 7 so that it gives 4 by 4.
            size, padding = (1, 2, 2) if group == 1 else 2, (0, 1, 1) if group == len(_GROUPS) else 0
            layers[f"pool{group}"] = nn.MaxPool3d(size, padding=padding)
        layers.update(flatten=nn.Flatten(), fc6=nn.Linear(8192, 4096), relu6=nn.ReLU(inplace=True))
        layers.update(fc7=nn.Linear(4096, 4096), relu7=nn.ReLU(inplace=True))
        super().__init__(layers)


def renamed(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Rename mmaction2's (`conv1a.conv.weight`) or c3d-pytorch's (`conv1.weight`) weights to ours."""
    return {
        re.sub(r"^(conv[12])\.", r"\1a.", key.removeprefix("backbone.").replace(".conv.", ".")): value
        for key, value in weights.items()
    }
