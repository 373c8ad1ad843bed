"""GoogLeNet and C3D on random weights, saved under the keys that their publishers use."""

import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
import torch
import torchvision
from torch.nn import functional

from fibbench import InputError
from fibbench_adapters.c3d import C3d
from fibbench_adapters.c3d.network import renamed
from fibbench_adapters.googlenet import GoogLeNet
from fibbench_adapters.shared.published import Published

CONVOLUTIONS = {
    "conv1a": (64, 3),
    "conv2a": (128, 64),
    "conv3a": (256, 128),
    "conv3b": (256, 256),
    "conv4a": (512, 256),
    "conv4b": (512, 512),
    "conv5a": (512, 512),
    "conv5b": (512, 512),
}


@pytest.fixture(scope="module")
def googlenet(tmp_path_factory):
    """The published file has the auxiliary classifiers too."""
    torch.manual_seed(0)
    network = torchvision.models.GoogLeNet(transform_input=True, init_weights=False).eval()
    for module in network.modules():
        if isinstance(module, torch.nn.Conv2d):  # so that the input still matters at the last layer
            module.weight.data *= 6**0.5
    path = tmp_path_factory.mktemp("published") / "googlenet.pth"
    torch.save(network.state_dict(), path)
    return network, path


@pytest.fixture
def served(googlenet, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=googlenet[1].parent)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def loaded(model):
    model.load("cpu", "float32")
    return model


def test_googlenet_gives_what_torchvisions_classifier_is_given(googlenet):
    network, path = googlenet
    frames = torch.randn(2, 3, 224, 224)
    features = loaded(GoogLeNet(str(path))).encode_frames(frames)
    assert features.shape == (2, 1024)
    assert (features[0] - features[1]).abs().max() > 1e-3
    with torch.no_grad():
        np.testing.assert_allclose(network.fc(features), network(frames), atol=1e-5)


def test_published_weights_are_downloaded_once_and_checked(googlenet, served, monkeypatch, tmp_path):
    start = hashlib.sha256(googlenet[1].read_bytes()).hexdigest()[:8]
    for name, checksum, cause in (("absent.pth", start, "404"), ("googlenet.pth", "00000000", "hash")):
        monkeypatch.setattr(GoogLeNet, "published", Published(f"{served}/{name}", checksum))
        with pytest.raises(InputError, match=f"(?s){cause}.*-M checkpoint=FILE"):
            loaded(GoogLeNet())
        assert not list((tmp_path / "torch").rglob("*.pth*"))
    monkeypatch.setattr(GoogLeNet, "published", Published(f"{served}/googlenet.pth", start))
    loaded(GoogLeNet())
    kept = Published(f"{served}/gone/googlenet.pth", start).fetch("googlenet")
    assert kept.read_bytes() == googlenet[1].read_bytes()


def test_own_weights_change_the_fingerprint_and_the_facts(googlenet):
    own = GoogLeNet(str(googlenet[1]))
    assert own.fingerprint() != GoogLeNet().fingerprint()
    assert (own.facts.checkpoint, own.facts.training_sets) == ("googlenet.pth", None)


def test_unfit_weights_are_refused(googlenet, tmp_path):
    weights = googlenet[0].state_dict()
    del weights["inception5b.branch1.conv.weight"]
    torch.save(weights, tmp_path / "cut.pth")
    with pytest.raises(InputError, match=r"lacks.*inception5b\.branch1"):
        loaded(GoogLeNet(str(tmp_path / "cut.pth")))
    with pytest.raises(InputError, match=r"lacks.*conv1a"):
        loaded(C3d(str(googlenet[1])))
    with pytest.raises(InputError, match="not a file"):
        C3d("absent.pth")


def test_c3d_equals_its_description(tmp_path):
    torch.manual_seed(0)
    shapes = {f"{name}.conv": (*shape, 3, 3, 3) for name, shape in CONVOLUTIONS.items()}
    weights = {}
    for name, shape in (shapes | {"fc6": (4096, 8192), "fc7": (4096, 4096)}).items():
        weights[f"{name}.weight"] = torch.empty(shape).uniform_(-1, 1).mul_((6 / np.prod(shape[1:])) ** 0.5)
        weights[f"{name}.bias"] = torch.randn(shape[0]) / 10
    torch.save(weights, tmp_path / "c3d.pth")
    window = torch.randn(1, 16, 3, 112, 112)
    features = loaded(C3d(str(tmp_path / "c3d.pth"))).encode_frames(window)
    (tmp_path / "c3d.pth").unlink()

    x = window.permute(0, 2, 1, 3, 4)
    for name in CONVOLUTIONS:
        x = functional.conv3d(
            x, weights[f"{name}.conv.weight"], weights[f"{name}.conv.bias"], padding=1
        ).relu()
        if name == "conv1a":
            x = functional.max_pool3d(x, (1, 2, 2))
        elif name in ("conv2a", "conv3b", "conv4b"):
            x = functional.max_pool3d(x, 2)
    x = functional.max_pool3d(x, 2, padding=(0, 1, 1)).reshape(1, 8192)
    for name in ("fc6", "fc7"):
        x = (x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]).relu()
    assert x.std() > 0.1
    np.testing.assert_allclose(features, x, atol=1e-3)


def test_c3d_reads_both_published_key_layouts():
    theirs = [
        "conv1.weight",
        "conv2.bias",
        "conv3a.bias",
        "backbone.conv5b.conv.bias",
        "fc7.bias",
    ]
    ours = ["conv1a.weight", "conv2a.bias", "conv3a.bias", "conv5b.bias", "fc7.bias"]
    assert list(renamed(dict.fromkeys(theirs))) == ours


def test_googlenet_conforms(cli, googlenet):
    result = cli("check-adapter", "googlenet", "-M", f"checkpoint={googlenet[1]}", "--frames", 1)
    assert result.code == 0, result.out
