"""Checkpoints as trainers save them give the outputs of the same weights saved plainly."""

import os
import shutil
from argparse import Namespace
from pathlib import Path

import numpy as np
import peft
import pytest
import timm
import torch
import transformers
from safetensors.torch import load_file, save_file

from fibbench import InputError, Query, Question
from support import checkpoints
from support.adapters import edit_json, edit_weights, error_share, made_up_frames, on_clip, on_texts, opened
from support.chat_models import tiny_chat_model, tiny_embedder

CLASSES = ["a", "b", "c"]
MODELS = {
    "videomae": (lambda folder: checkpoints.videomae(folder, CLASSES), "score_classes"),
    "transformers": (checkpoints.image_model, "encode_frames"),
    "xclip": (checkpoints.xclip, "encode_videos"),
    "timm": (checkpoints.timm_model, "encode_frames"),
    "open-clip": (checkpoints.open_clip_model, "encode_frames"),
    "sentence-embedder": (tiny_embedder, "encode_texts"),
    "vlm": (lambda folder: tiny_chat_model(folder, "llama"), "rank_answers"),
}


def outputs(name, folder, ability=None):
    model, ability = opened(name, checkpoint=str(folder)), ability or MODELS[name][1]
    assert model.fingerprint
    if ability == "rank_answers":
        model.load()
        return model.adapter.rank_answers([Query(None, (Question("who runs?"),))], ["red", "run"])
    if ability == "encode_texts":
        return on_texts(model, ability, ["a dog"])
    return on_clip(model, ability, made_up_frames(model.sampling.count))


def trainers_file(weights):
    """With what trainers keep beside the weights: NumPy numbers and arrays, arguments and paths."""
    optimiser = {"param_groups": [{"lr": np.float64(1e-4)}], "rng": np.arange(3)}
    return {
        "state_dict": weights,
        "optimizer": optimiser,
        "args": Namespace(out=Path("x"), best=np.float32(1)),
    }


@pytest.mark.parametrize("name", MODELS)
def test_prefixes_and_trainers_files_change_nothing(tmp_path, name):
    folder = MODELS[name][0](tmp_path / "model")
    expected, (file,) = outputs(name, folder), folder.glob("*.safetensors")
    weights = {key: value.clone() for key, value in load_file(file).items()}
    for prefix in ("_orig_mod.module.", "model."):
        save_file({prefix + key: value for key, value in weights.items()}, file, {"format": "pt"})
        assert error_share(outputs(name, folder), expected) < 1e-5

    file.unlink()
    content = trainers_file({f"model._orig_mod.{key}": value for key, value in weights.items()})
    torch.save(
        content, folder / ("open_clip_pytorch_model.bin" if name == "open-clip" else "pytorch_model.bin")
    )
    assert error_share(outputs(name, folder), expected) < 1e-5


def test_a_folders_only_file_of_weights_may_have_any_name_and_must_be_whole(tmp_path):
    folder = checkpoints.videomae(tmp_path / "model", CLASSES)
    expected, weights = outputs("videomae", folder), load_file(folder / "model.safetensors")
    torch.save(trainers_file(weights), folder / "last.ckpt")
    (folder / "model.safetensors").unlink()
    assert error_share(outputs("videomae", folder), expected) < 1e-5

    torch.save(trainers_file({k: v for k, v in weights.items() if k != "fc_norm.bias"}), folder / "last.ckpt")
    with pytest.raises(InputError, match=r"lacks weights.*fc_norm\.bias"):
        outputs("videomae", folder)


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


def test_code_inside_a_numpy_array_is_refused_unrun(tmp_path):
    content = {"model": checkpoints.original_videomae_weights(), "notes": np.array([MakesAFolder()], object)}
    torch.save(content, tmp_path / "last.pth")
    with pytest.raises(InputError, match="would run code"):
        opened("videomae2", checkpoint="last.pth", heads=2).load()
    assert not Path("made").exists()


def with_lora(model, folder, targets, **options):
    """Save a LoRA with random weights. Return the model that applies it."""
    torch.manual_seed(1)
    config = peft.LoraConfig(r=2, lora_alpha=6, target_modules=targets, init_lora_weights=False, **options)
    adapted = peft.get_peft_model(model, config).eval()
    adapted.save_pretrained(folder)
    return adapted


@pytest.mark.parametrize(
    ("name", "auto_class", "targets"),
    [
        ("videomae", "AutoModelForVideoClassification", ["query", "value", "classifier"]),
        ("transformers", "AutoModelForImageClassification", ["q_proj", "query", "classifier"]),
        ("sentence-embedder", "AutoModel", ["query", "value"]),
        ("vlm", "AutoModelForCausalLM", ["q_proj", "v_proj"]),
    ],
)
def test_a_peft_adapter_gives_what_the_merged_model_gives(tmp_path, name, auto_class, targets):
    base, tuned = MODELS[name][0](tmp_path / "base"), tmp_path / "tuned"
    adapted = with_lora(getattr(transformers, auto_class).from_pretrained(base), tuned, targets)
    adapted.merge_and_unload().save_pretrained(shutil.copytree(base, tmp_path / "merged"))
    expected = outputs(name, tmp_path / "merged")

    assert error_share(outputs(name, base), expected) > 1e-3
    assert error_share(outputs(name, tuned), expected) < 1e-4
    shutil.copytree(base, tuned, dirs_exist_ok=True)
    shutil.rmtree(base)
    assert error_share(outputs(name, tuned), expected) < 1e-4


def test_a_peft_adapter_beside_a_timm_model(tmp_path):
    folder = checkpoints.timm_model(tmp_path / "model")
    adapted = with_lora(timm.create_model(f"local-dir:{folder}", pretrained=True), folder, ["conv2"])
    timm.models.save_for_hf(adapted.merge_and_unload(), tmp_path / "merged", safe_serialization=True)
    assert error_share(outputs("timm", folder), outputs("timm", tmp_path / "merged")) < 1e-4


@pytest.fixture
def retrained(tmp_path):
    """A LoRA with a new classifier, for other classes than its base model's."""
    base = checkpoints.videomae(tmp_path / "base", ["x", "y"])
    model = transformers.AutoModelForVideoClassification.from_pretrained(
        base, id2label=dict(enumerate(CLASSES)), ignore_mismatched_sizes=True
    )
    return with_lora(model, tmp_path / "tuned", ["query"], modules_to_save=["classifier"]), tmp_path / "tuned"


def test_a_new_classifier_needs_its_config_and_is_then_used(retrained):
    adapted, folder = retrained
    with pytest.raises(InputError, match=r"save the model's config\.json beside it"):
        outputs("videomae", folder)
    adapted.config.save_pretrained(folder)
    processor = transformers.VideoMAEImageProcessorPil.from_pretrained("base", crop_size=32)
    expected = adapted(**processor(list(made_up_frames(4)), return_tensors="pt")).logits[0]
    assert error_share(outputs("videomae", folder), expected) < 1e-4
    assert opened("videomae", checkpoint=str(folder)).adapter.class_names() == CLASSES


@pytest.mark.parametrize("lost", ["layer.1.attention.attention.query.lora_B", "classifier.bias"])
def test_an_incomplete_adapter_is_refused(retrained, lost):
    adapted, folder = retrained
    adapted.config.save_pretrained(folder)
    edit_weights(folder / "adapter_model.safetensors", lambda w: w.pop(next(key for key in w if lost in key)))
    with pytest.raises(InputError, match=lost):
        outputs("videomae", folder)


def test_an_adapter_with_weights_that_its_config_does_not_place_is_refused(retrained):
    adapted, folder = retrained
    adapted.config.save_pretrained(folder)
    edit_json(folder / "adapter_config.json", layers_to_transform=[0])
    with pytest.raises(InputError, match=r"no place in it: .*layer\.1"):
        outputs("videomae", folder)
    edit_json(folder / "adapter_config.json", layers_to_transform=None, target_modules=["renamed"])
    with pytest.raises(InputError, match="does not fit its base model"):
        outputs("videomae", folder)


def test_an_adapters_fingerprint_follows_its_base(retrained, tmp_path):
    adapter = opened("videomae", checkpoint="tuned").adapter
    first = adapter.fingerprint()
    checkpoints.videomae(tmp_path / "base", ["x", "y"], seed=1)
    assert first != adapter.fingerprint() == opened("videomae", checkpoint="tuned").fingerprint
    shutil.rmtree(tmp_path / "base")
    with pytest.raises(InputError, match="base_model_name_or_path"):
        opened("videomae", checkpoint="tuned").adapter.fingerprint()
