"""`fibbench bias`, against a plain computation with NumPy and scikit-learn."""

import json
import random
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.stats import rankdata
from sklearn.linear_model import LogisticRegression

from fibbench.protocols import logistic
from fibbench.records import Bias
from fibbench.tools.shortcuts.bias import arrays, embedding
from support.descriptions import NEUTRAL, TELLING, WordEmbedder, made_up_lists, plant_captions
from support.layouts import write

FULL = "objects+composition+activities"
KEYS = {"description": FULL, "objects": "objects", "activities": "activities", "verbs": "verbs"}
TIMES = ("middle", "best", "mean", "sequence")
CLASSES = ["Archery", "HorseRiding", "Surfing", "Typing"]
NAMES = ["archery", "horse riding", "surfing", "typing"]
embed = WordEmbedder().vector


def write_all_concepts(data):
    """Four frames, some of them empty. One clip of each part has no text at all."""
    generator, entries = random.Random(3), {}
    data.mkdir()

    def frame(name):
        hints = [TELLING[name], NAMES[CLASSES.index(name)], generator.choice(NAMES), "thing"]
        return ", ".join([*generator.sample(NEUTRAL[:5], 2), generator.choice(hints)]) * (
            generator.random() > 0.2
        )

    for part, lines in made_up_lists(train_groups=5, test_groups=4, clips=2).items():
        lines = [line for line in lines if line.split("/")[0] in CLASSES]
        clips = [re.match(r"(\w+)/(\w+)", line).groups() for line in lines]
        keys = [*KEYS.values(), f"{FULL}_15_words"]
        entries[part] = {
            video: {key: [frame(name) for _ in range(4)] for key in keys} for name, video in clips
        }
        entries[part][clips[0][1]] = {key: [""] * 4 for key in keys}
        (data / f"{part}list01.txt").write_text("\n".join(lines))
        (data / f"annotations_ucf_{part}list01.json").write_text(json.dumps(entries[part]))
    return entries


def views(entry, concept, time):
    frames = entry[f"{FULL}_15_words" if (concept, time) == ("description", "sequence") else KEYS[concept]]
    if not any(frames):
        return np.zeros((0, 64))
    if time == "sequence":
        return np.array([embed(" ".join(f"Frame {i + 1}: {text}" for i, text in enumerate(frames)))], float)
    if time == "middle":
        order = {4: (1, 0, 2, 3), 8: (3,)}[len(frames)]
        return np.array([embed(next(frames[i] for i in order if frames[i]))], float)
    each = np.array([embed(text) for text in frames if text], float)
    return each if time == "best" else each.sum(0, keepdims=True) / np.linalg.norm(each.sum(0))


def label(video):
    return CLASSES.index(video.split("_")[1])


def rank(scores, target):
    return rankdata(-np.round(scores, 9))[target]


def top(test, score):
    """Each clip's rank, where a class has its best score over the clip's views. No text gives no rank."""
    return [rank(score(seen).max(0), label(video)) if len(seen) else None for video, seen in test.items()]


@pytest.mark.parametrize("preset", [(), ("--preset", "paper")])
def test_every_cell_equals_a_plain_computation(on, data, preset):
    entries = write_all_concepts(data)
    found = on("bias", *preset, "--json").json
    stored = Bias.load(found["run_dir"]).samples.to_pydict()
    names = np.array([embed(name) for name in NAMES])
    assert (found["chance"], stored["id"]) == (25, list(entries["test"]))
    for concept, time in ((concept, time) for concept in KEYS for time in TIMES):
        train, test = ({v: views(e, concept, time) for v, e in entries[p].items()} for p in ("train", "test"))
        rows = np.concatenate(list(train.values()))
        mean, spread = (0, 1) if preset else (rows.mean(0), rows.var(0).sum() ** 0.5)
        strength = 1 if preset else found["c"][f"{concept}, {time}"]
        fitted = LogisticRegression(C=strength, tol=1e-10, max_iter=5000)
        fitted.fit((rows - mean) / spread, [label(video) for video, seen in train.items() for _ in seen])
        expected = {
            "common_sense": top(test, lambda seen: seen @ names.T),
            "dataset": top(test, lambda seen: fitted.predict_log_proba((seen - mean) / spread)),  # noqa: B023
        }
        cell = found["grid"][concept][time]
        scores = {measure: 100 * ranks.count(1) / len(ranks) for measure, ranks in expected.items()}
        for measure, score in (scores | {"difference": scores["dataset"] - scores["common_sense"]}).items():
            figure = cell[measure]["top1"]
            assert figure["value"] == pytest.approx(score), (concept, time, measure)
            assert figure["low"] < figure["high"]
        for measure, ranks in expected.items():
            assert stored[f"rank:{concept}:{time}:{measure}"] == ranks, (concept, time, measure)


def test_retrieval_has_common_sense_alone(on, data):
    plant_captions(data, where={1, 3})
    found = on("bias", "--json", task="msrvtt").json
    entries = json.loads((data / "annotations_msrvtt_test.json").read_text())
    captions = [
        line.split(",")[1] for line in (data / "MSRVTT_JSFUSION_test.csv").read_text().splitlines()[1:]
    ]
    assert found["chance"] == pytest.approx(100 / len(entries))
    for time in TIMES:
        gallery = [views(entry, "objects", time) for entry in entries.values()]
        ranks = np.array(
            [rank([(g @ embed(text)).max() for g in gallery], i) for i, text in enumerate(captions)]
        )
        cell = found["grid"]["objects"][time]
        assert list(cell) == ["common_sense"]
        assert cell["common_sense"]["r1"]["value"] == pytest.approx(100 * np.mean(ranks == 1))
        assert cell["common_sense"]["r5"]["value"] == pytest.approx(100 * np.mean(ranks < 6))
    record = (Bias.load(found["run_dir"]).run_dir / "bias.json").read_text()
    assert found["most_biased"]["words"] == []  # each thing is in one caption, which luck can explain
    assert not any(caption in record for caption in captions)


def test_the_table_the_class_giveaways_and_the_heat_map(on, small, tmp_path):
    shown = on("bias", "--temporal", "sequence,middle", "--output", "map.png")
    found = on("bias", "--temporal", "middle_f", "--temporal", "sequence", "--json").json
    score = f"{found['grid']['objects']['sequence']['dataset']['top1']['value']:.1f}"
    assert re.search(rf"sequence .*\] +{score} \[", shown.out)
    cells = found["grid"]["objects"].values()
    best = max(
        cell[measure]["top1"]["value"] for cell in cells for measure in cell if measure != "difference"
    )
    assert f"the highest score from descriptions alone is {best:.1f} [" in shown.out.splitlines()[0]
    assert "chance is 10.0" in shown.out
    assert "UTD-style" in shown.out
    assert "'activities', 'verbs', so those cells are left out" in shown.err
    classes = found["most_biased"]["classes"]
    assert [row["right"] for row in classes] == sorted((row["right"] for row in classes), reverse=True)
    assert sum(bool(row["words"]) for row in classes) >= 5
    assert all(set(row["words"]) <= set(TELLING[row["name"]].split()) for row in classes)
    assert all(word.isalpha() for row in classes for word in row["words"])
    assert score in [element.text for element in ElementTree.parse(found["heat_map"]).iter()]
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")
    assert len(list((tmp_path / "results/ucf101").iterdir())) == 1
    assert str(tmp_path) not in (Bias.load(found["run_dir"]).run_dir / "bias.json").read_text()


def test_the_leaderboard_reads_the_record_with_the_share_kept(on, cli, small, tmp_path):
    kept = on("debias", "--output", "splits.json", "--json").json["share_kept"]
    found = on("bias", "--temporal", "sequence", "--splits", "splits.json", "--json").json
    assert found["share_kept"] == pytest.approx(kept)
    assert cli("leaderboard").code == cli("leaderboard", "--check").code == 0
    assert f"{kept:.1f}" in (tmp_path / "LEADERBOARD.md").read_text()


def test_texts_cut_short_are_counted(on, small):
    """A sequence has two headings and six objects; a telling object makes it longer than that."""
    shown = on("bias", "--temporal", "sequence", "-M", "longest=8", "--json")
    assert shown.json["texts"]["test objects, sequence"] == {"texts": 40, "cut_short": len(small)}
    assert f"cut texts short: {len(small)} of 40 (test objects, sequence)" in shown.err


def test_small_chunks_and_tables_on_disk_change_nothing(on, small, monkeypatch):
    expected = on("bias", "--temporal", "best,mean", "--json").json["grid"]
    monkeypatch.setattr(embedding, "TEXTS_AT_ONCE", 25)
    monkeypatch.setattr(arrays, "MOST_BYTES_IN_MEMORY", 0)
    monkeypatch.setattr(arrays, "BLOCK_ROWS", 7)
    assert on("bias", "--temporal", "best,mean", "--json").json["grid"] == expected


def test_a_large_training_set_gives_the_best_frame_model_fewer_frames(on, small, monkeypatch):
    monkeypatch.setattr(embedding, "MOST_TRAINING_FRAMES", 70)
    texts = on("bias", "--temporal", "best", "--json").json["texts"]
    assert (texts["training objects, best"]["texts"], texts["test objects, best"]["texts"]) == (60, 80)


def test_a_limit_keeps_all_the_classes_as_rivals(on, small, data):
    (data / "trainlist01.txt").unlink()
    found = on("bias", "--temporal", "middle", "--limit", 4, "--json").json
    assert (found["coverage"]["expected"], found["chance"], found["labels"]) == (4, 10, ["sample", "partial"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--concept", "object"), "Did you mean objects?"),
        (("--concept", "objects,verbs"), "has no verbs texts"),
        (("--temporal", "last"), "--temporal takes middle, best, mean, sequence"),
        (("--preset", "big"), "--preset takes paper"),
        (("--output", "bias.json"), ".png or .svg or .pdf"),
        (("--model", "motion"), "cannot embed texts"),
        (("--task", "demo-fib"), "--ablate blind"),
        (("--limit", 0), "at least 1"),
    ],
)
def test_wrong_flags_are_refused(on, small, flags, message):
    refused = on("bias", *flags)
    assert (refused.code, message in refused.err) == (2, True), refused.err


def test_an_unseen_class_and_a_video_with_no_text_miss_at_every_k(on, data):
    rows = ["a,cat,train", "b,dog,train", "c,cat,test", "d,fox,test", "e,owl,test", "f,dog,test"]
    texts = {"a": "cat", "b": "dog", "c": "cat", "d": "fox", "e": "owl", "f": ""}
    files = {
        "t.toml": 'table = "t.csv"\n[columns]\nlabel = "label"\npart = "part"',
        "t.csv": "\n".join(["video,label,part", *rows]),
        "all.json": {video: {"objects": [text]} for video, text in texts.items()},
    }
    task = write(data, files) / "t.toml"
    summary = on("bias", "--temporal", "mean", "--json", task=task, descriptions=data / "all.json").json
    cell = summary["grid"]["objects"]["mean"]
    assert (cell["common_sense"]["top5"]["value"], cell["dataset"]["top5"]["value"]) == (75, 25)


@pytest.mark.parametrize("command", ["bias", "debias"])
def test_a_linear_model_that_does_not_converge_stores_nothing(on, small, monkeypatch, tmp_path, command):
    monkeypatch.setattr(logistic, "MOST_STEPS", 1)
    refused = on(command, "--concept", "objects", "--temporal", "mean")
    assert (refused.code, "did not converge" in refused.err) == (1, True)
    assert not [*tmp_path.glob("results/**/bias.json"), *tmp_path.glob("splits*")]
