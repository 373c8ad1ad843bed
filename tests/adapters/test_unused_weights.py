"""No adapter ignores a checkpoint's weights in silence, or takes a Git LFS pointer for them."""

import sys

import pytest
import torch
import transformers
from safetensors.torch import save_file

from fibbench import InputError
from fibbench_adapters.shared.checkpoints import Checkpoint
from fibbench_adapters.shared.loading import load_pretrained
from support import checkpoints
from support.adapters import edit_weights, opened
from support.chat_models import tiny_embedder
from support.pointers import LFS_POINTER


def original_videomae(folder):
    folder.mkdir()
    save_file(checkpoints.original_videomae_weights(), folder / "model.safetensors")
    return folder


MODELS = {
    "videomae": (checkpoints.videomae, {}, "videomae.encoder.layer.0"),
    "dinov2": (checkpoints.dinov2, {}, "encoder.layer.0"),
    "sentence-embedder": (tiny_embedder, {}, "encoder.layer.0"),
    "resnet18": (checkpoints.timm_model, {}, "layer1.0"),
    "open-clip": (checkpoints.open_clip_model, {}, "visual.transformer"),
    "videomae2": (original_videomae, {"heads": 2}, "blocks.0"),
}


@pytest.fixture(params=MODELS)
def model(request, tmp_path):
    """The weights' file, the name of one of its blocks, and a function that opens the model."""
    make, options, block = MODELS[request.param]
    folder = make(tmp_path / "model")
    (file,) = folder.glob("*.safetensors")
    return file, block, lambda: opened(request.param, checkpoint=str(folder), **options)


def test_weights_inside_the_model_that_it_has_no_place_for_are_refused(model):
    file, block, open_it = model
    edit_weights(file, lambda weights: weights.update({f"{block}.gate": torch.ones(2)}))
    with pytest.raises(InputError, match=rf"{block.removeprefix('videomae.')}\.gate"):
        open_it().load()

    edit_weights(file, lambda weights: weights.update({f"{block}.lora_A.default.weight": torch.ones(1, 2)}))
    with pytest.raises(InputError, match="LoRA weights that are not merged"):
        open_it().adapter.fingerprint()


def test_a_peft_adapter_that_cannot_be_applied_is_refused_before_the_cache_is_asked(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "peft", None)
    file, _, open_it = model
    save_file({"delta": torch.ones(1)}, file.with_name("adapter_model.safetensors"))
    with pytest.raises(InputError, match=r"PEFT adapter.*merge_and_unload"):
        open_it().adapter.fingerprint()


def test_weights_that_are_a_git_lfs_pointer_are_named(model):
    file, _, open_it = model
    file.write_text(LFS_POINTER)
    with pytest.raises(InputError, match=f"{file.name} is a Git LFS pointer"):
        open_it().load()


def test_a_pointer_matters_only_where_its_file_is_needed(tmp_path):
    folder = tiny_embedder(tmp_path / "model")
    (folder / "pytorch_model.bin").write_text(LFS_POINTER)
    opened("sentence-embedder", checkpoint=str(folder)).load()
    (folder / "tokenizer.json").write_text(LFS_POINTER)
    with pytest.raises(InputError, match=r"tokenizer\.json is a Git LFS pointer"):
        opened("sentence-embedder", checkpoint=str(folder)).load()


def test_parts_outside_the_model_are_named(tmp_path, capsys):
    opened("videomae", checkpoint=checkpoints.videomae(tmp_path / "pretrained")).load()
    assert "decoder.head.*" in capsys.readouterr().err

    weights = {f"encoder.{key}": value for key, value in checkpoints.original_videomae_weights().items()}
    content = {"model": weights | {"projector.weight": torch.ones(1)}, "model_ema": weights, "epoch": 1}
    torch.save(content, tmp_path / "last.pth")
    opened("videomae2", checkpoint="last.pth", heads=2).load()
    said = capsys.readouterr().err
    assert "projector.weight" in said and "model_ema" in said and "epoch" not in said

    opened("videomae", checkpoint=checkpoints.videomae(tmp_path / "tuned", ["a", "b"])).load()
    assert "Not used" not in capsys.readouterr().err


def test_the_second_head_of_berts_pre_training_is_named_and_not_refused(tmp_path, capsys):
    folder = tiny_embedder(tmp_path / "model")
    transformers.BertForPreTraining(transformers.AutoConfig.from_pretrained(folder)).save_pretrained(folder)
    load_pretrained(transformers.AutoModelForMaskedLM, Checkpoint(folder), "cpu", "float32")
    assert "cls.seq_relationship.*" in capsys.readouterr().err
