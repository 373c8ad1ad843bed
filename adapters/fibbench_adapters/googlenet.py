"""GoogLeNet (Szegedy et al., 2015), MovieFIB's source of 2D features."""

from __future__ import annotations

from typing import Any

from fibbench import ModelFacts, Preprocess
from fibbench_adapters.shared.checkpoints import refusing_changes
from fibbench_adapters.shared.published import Published, PublishedModel

_CLASSIFIERS = ("aux1.", "aux2.", "fc.")


class GoogLeNet(PublishedModel):
    """`googlenet`: embeds each frame as GoogLeNet's pooled features.

    torchvision's ImageNet weights. The paper used Caffe's, which were trained separately.
    """

    published = Published("https://download.pytorch.org/models/googlenet-1378be20.pth", "1378be20")
    facts = ModelFacts(
        "GoogLeNet's pooled features of each frame, 1,024 wide",
        checkpoint=published.name,
        revision=f"sha256:{published.sha256_start}",
        training_sets=("imagenet",),
    )
    frames = 8
    preprocess = Preprocess(resize=256, crop=224, rounding="nearest")

    @refusing_changes
    def load(self, device: str, dtype: str) -> None:
        import torch
        from torchvision.models import GoogLeNet as Network

        from fibbench_adapters.shared.loading import fill, without
        from fibbench_adapters.shared.weight_files import read_weights

        path = self._weights_file("googlenet")
        # These weights were trained on pixels from -1 to 1; `transform_input` converts to that.
        network = Network(aux_logits=False, transform_input=True, init_weights=False)
        network.fc = torch.nn.Identity()
        fill(network, without(read_weights(path), _CLASSIFIERS, path), path)
        self._network = network.to(device, getattr(torch, dtype)).eval().requires_grad_(False)

    def encode_frames(self, frames: Any) -> Any:
        return self._network(frames)
