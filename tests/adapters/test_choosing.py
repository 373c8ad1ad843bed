"""`--model` with a hub id or a folder."""

import json
import shlex
from pathlib import Path

import pytest

import fibbench
from fibbench.plugins import MODELS
from support import checkpoints, real_data
from support.checkpoints import write_json
from support.toys import colour_task


@pytest.mark.parametrize(
    ("config", "other_file", "name"),
    [
        *[({"model_type": name}, None, name) for name in ("videomae", "timesformer", "vjepa2", "videoprism")],
        *[({"model_type": name}, None, name) for name in ("xclip", "dinov2")],
        *[({"model_type": name}, None, "transformers") for name in ("vit", "resnet", "siglip")],
        ({"model_type": "clip"}, "open_clip_config.json", "transformers"),
        ({"architecture": "vit_base_patch16_clip_224"}, "open_clip_config.json", "open-clip"),
        ({"architecture": "resnet50"}, None, "timm"),
        ({"architectures": ["MistralForCausalLM"]}, "modules.json", "sentence-embedder"),
        ({"architectures": ["BertForMaskedLM"]}, None, "masked-lm"),
        ({"architectures": ["LlamaForCausalLM"]}, None, "vlm"),
        ({"architectures": ["Qwen3VLForConditionalGeneration"], "vision_config": {}}, None, "vlm"),
        ({"auto_map": {"AutoModel": "viclip.ViCLIP"}}, None, "internvid"),
        ({"auto_map": {"AutoModel": "modeling_videomaev2.VideoMAEv2"}}, None, "videomae2"),
    ],
)
def test_the_adapter_follows_from_the_config(tmp_path, capsys, config, other_file, name):
    write_json(tmp_path / "mine/config.json", config)
    if other_file:
        write_json(tmp_path / "mine" / other_file, {})
    built = MODELS.build("mine", {})
    assert (built.name, built.options["checkpoint"]) == (name, "mine")
    assert f"with the adapter {name}" in capsys.readouterr().err
    if name == "vlm":
        assert (built.instance.frames > 0) == ("vision_config" in config)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["whisper"], "No adapter is known to run the checkpoint whisper"),
        (["whisper/config.json"], "is one file"),
        (["./runs/nowhere"], "neither a folder or file that exists nor a hub id"),
        (["whisper", "-M", "checkpoint=other"], "names the checkpoint already"),
        (["siglip"], "Did you mean siglip2"),
    ],
)
def test_what_cannot_be_chosen_is_refused_with_the_cause(cli, tmp_path, words, message):
    config = {"model_type": "whisper", "architectures": ["WhisperForConditionalGeneration"]}
    write_json(tmp_path / "whisper/config.json", config)
    result = cli("run", "--task", "demo", "--model", *words)
    assert result.code == 2 and message in result.err


def test_a_row_is_named_after_its_checkpoint(cli, tmp_path):
    folder = checkpoints.image_model(tmp_path / "runs/my-vit")
    common = [*colour_task(tmp_path / "data", train=2, test=1), "--workers", 0, "--json"]
    chosen = cli("run", "--model", "runs/my-vit", *common).json
    named = cli(
        "run", "--model", "transformers", "-M", "checkpoint=runs/my-vit", *common, "--results", "named"
    )
    assert chosen["model"] == named.json["model"] == "my-vit"
    assert " 0 cached" not in named.err
    assert (
        cli("run", "--model", folder, *common, "--name", "ours", "--results", "own").json["model"] == "ours"
    )

    command = json.loads(Path(chosen["run_dir"], "run.json").read_text())["setup"]["command"]
    assert shlex.split(command)[2:5] == ["--model", "runs/my-vit", "--task"]
    for results in ("results", "named"):
        assert cli("leaderboard", "--results", results, "--output", "board.md").code == 0
        assert "[my-vit](" in Path("board.md").read_text()
        assert cli("leaderboard", "--results", results, "--output", "board.md", "--check").code == 0

    run = fibbench.evaluate(folder, "support.toys:Listed", data="data", workers=0, results="api")
    assert run.setup.model.name == "transformers" and str(tmp_path) not in run.setup.command


@pytest.mark.real
@pytest.mark.parametrize(
    "name", ["google/siglip2-base-patch16-224", "google/vit-base-patch16-224", "microsoft/resnet-50"]
)
def test_a_hub_id_runs_on_the_ucf101_sample(cli, name):
    data = real_data("ucf101-sample")
    summary = cli("run", "--model", name, "--task", "ucf101", "--data", data, "--frames", 2, "--json").json
    top1 = summary["scores"]["full"]["top1"]["value"]
    print(name, summary["protocol"], top1)
    assert (summary["model"], summary["coverage"]["scored"]) == (name, 34)
    assert top1 > 50  # guessing among the sample's 12 classes gets 8
