import numpy as np
import pytest

import fibbench
from support import write_video
from support.toys import Listed, colour_task, encoded, write_list


class Watcher:
    def __init__(self):
        self.seen = []

    def class_names(self):
        return ["a"]

    def score_classes(self, clips):
        self.seen += [np.round(clip.mean((1, 2, 3)) / 20).astype(int).tolist() for clip in clips]
        return np.zeros((len(clips), 1))


@pytest.mark.parametrize(
    ("ablation", "expected"),
    [("reverse", [7, 6, 5, 4, 3, 2, 1, 0]), ("single-frame", [3] * 8), ("blind", [6] * 8), ("shuffle", None)],
)
def test_what_the_model_sees(tmp_path, ablation, expected):
    write_video(tmp_path / "x.mp4", [np.full((32, 32, 3), 20 * i, np.uint8) for i in range(8)])
    write_list(tmp_path, "test", [{"id": "x", "target": "a"}])
    run = fibbench.evaluate(model := Watcher(), Listed(), data=tmp_path, ablate=ablation, workers=0)
    intact, ablated = model.seen
    assert intact == list(range(8)) != ablated
    assert ablated == expected or (expected is None and sorted(ablated) == intact)
    assert run.setup.ablation == ablation and run.setup.intact_run


def test_each_of_several_ablations_is_run_once(cli, tmp_path):
    flags = "--model", "support.toys:Frames", *colour_task(tmp_path), "--workers", 0, "--json"
    typed = cli("run", *flags, "--ablate", "reverse", "--ablate", "blind", "--ablate", "reverse").lines
    assert [run.get("ablation") for run in typed] == [None, "reverse", "blind"]

    (tmp_path / "e.toml").write_text(
        f'[[run]]\nmodel = "{flags[1]}"\ntask = "{flags[3]}"\nablate = ["reverse", "blind"]'
    )
    assert [run["id"] for run in cli("run", "--config", "e.toml", *flags).lines] == [r["id"] for r in typed]
    with pytest.raises(fibbench.InputError, match="call it for each ablation"):
        fibbench.evaluate("appearance", "demo", ablate=["reverse", "blind"])


def test_a_frame_model_is_run_once_for_all_ablations(cli, tmp_path):
    runs = cli(
        "run",
        "--model",
        "support.toys:Frames",
        *colour_task(tmp_path),
        "--workers",
        0,
        "--ablate",
        "all",
        "--json",
    )
    assert [run.get("ablation") for run in runs.lines] == [
        None,
        "blind",
        "single-frame",
        "shuffle",
        "reverse",
    ]
    assert encoded() == 8 * (21 + 1)
    assert runs.lines[1]["scores"]["full"]["top1"]["value"] == pytest.approx(100 / 3, abs=0.01)


def test_on_the_demo_colour_is_a_shortcut_and_order_is_not(cli):
    flags = ["--task", "demo", "--ablate", "reverse", "--workers", 0, "--json"]
    colour, colour_reversed, motion, motion_reversed = cli(
        "run", "--model", "appearance", "--model", "motion", *flags
    ).lines
    assert (
        colour["drop"]["debiased"]["top1"]["low"] > 20 and colour["scores"]["debiased"]["top1"]["value"] < 40
    )
    assert motion["scores"]["debiased"]["top1"]["value"] > 90
    assert motion_reversed["ablation_drop"]["full"]["top1"]["low"] > 50
    samples = fibbench.load_run(colour_reversed["run_dir"]).samples
    assert samples["rank"] == samples["intact_rank"]
    assert {split["top1"]["value"] for split in colour_reversed["ablation_drop"].values()} == {0}
