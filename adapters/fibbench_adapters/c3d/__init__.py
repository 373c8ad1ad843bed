"""C3D (Tran et al., 2015), MovieFIB's source of 3D features."""

from __future__ import annotations

from typing import Any

from fibbench import ModelFacts, Preprocess, Sampling
from fibbench_adapters.shared.checkpoints import refusing_changes
from fibbench_adapters.shared.published import Published, PublishedModel


class C3d(PublishedModel):
    """`c3d`: embeds each window of 16 frames as C3D's fc7 features.

    The Sports-1M weights, as mmaction2 publishes them and with its preprocessing.
    """

    published = Published(
        "https://download.openmmlab.com/mmaction/recognition/c3d/c3d_sports1m_pretrain_20201016-dcc47ddc.pth",
        "dcc47ddc",
    )
    facts = ModelFacts(
        "C3D's fc7 features of each run of 16 frames, 4,096 wide",
        checkpoint=published.name,
        revision=f"sha256:{published.sha256_start}",
        training_sets=("sports-1m",),
    )
    sampling = Sampling(count=8, window=16)
    # Values from 0 to 255, less the mean.
    preprocess = Preprocess(resize=128, crop=112, mean=(104 / 255, 117 / 255, 128 / 255), std=(1 / 255,) * 3)
    max_batch_size = 32

    @refusing_changes
    def load(self, device: str, dtype: str) -> None:
        import torch

        from fibbench_adapters.c3d.network import CLASSIFIERS, Network, renamed
        from fibbench_adapters.shared.loading import fill, without
        from fibbench_adapters.shared.weight_files import read_weights

        path = self._weights_file("c3d")
        with torch.device("meta"):
            network = Network()
        fill(network.to_empty(device="cpu"), renamed(without(read_weights(path), CLASSIFIERS, path)), path)
        self._network = network.to(device, getattr(torch, dtype)).eval().requires_grad_(False)

    def encode_frames(self, frames: Any) -> Any:
        return self._network(frames.transpose(1, 2))
