"""`--sampling` and `--resize`, on videos whose frames show their own number."""

import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fibbench
from fibbench import Preprocess, Sampling
from support import write_video
from support.toys import Listed, colour_task, encoded, write_list

LENGTHS = (1, 3, 11, 37, 90)


class Watcher:
    sampling = Sampling(4)

    def __init__(self):
        self.clips = []

    def class_names(self):
        return ["a"]

    def score_classes(self, clips):
        self.clips += list(clips)
        return np.zeros((len(clips), 1))


def numbered(folder, lengths=LENGTHS, suffix="mp4", codec="mpeg4"):
    """Each frame shows its number in binary, as eight bars."""
    write_list(folder, "test", [{"id": f"v{length}", "target": "a"} for length in lengths])
    for length in lengths:
        bits = (np.arange(length)[:, None] >> np.arange(8) & 1).repeat(8, axis=1)
        frames = np.broadcast_to(255 * bits[:, None, :, None], (length, 16, 64, 3)).astype(np.uint8)
        write_video(folder / f"v{length}.mp4", frames, codec=codec)
    return folder


def numbers(clip):
    return ((clip[:, 8, 4::8, 0] > 128) @ (1 << np.arange(8))).tolist()


def watch(data, model=None, **settings):
    model = model or Watcher()
    fibbench.evaluate(model, Listed(), data=data, workers=0, dtype="float32", **settings)
    return model.clips


def padded(frames):
    return list(frames) + [frames[-1]] * (4 - len(frames))


RULES = {
    "centres": lambda n: [int((i + 0.5) * n / 4) for i in range(4)],
    "utd": lambda n: [int(np.round(i * (n - 1) / 4)) + int((n - 1) / 8) for i in range(4)],
    "endpoints": lambda n: [int(i * (n - 1) / 3) for i in range(4)],
    "mteb": lambda n: padded(range(0, n, max(1, n // 4))[:4]),
    "stride:1": lambda n: padded(range(max(0, n - 4) // 2, n)[:4]),
    "stride:4": lambda n: padded(range(max(0, n - 13) // 2, n, 4)[:4]),
}


@pytest.mark.parametrize("rule", RULES)
def test_each_rule_gives_the_frames_of_its_formula(tmp_path, rule):
    clips = watch(numbered(tmp_path), sampling=rule)
    assert [numbers(clip) for clip in clips] == [RULES[rule](length) for length in LENGTHS]


def noise(folder, height=24, width=41):
    write_list(folder, "test", [{"id": "noise", "target": "a"}])
    frames = np.random.default_rng(0).integers(0, 256, (4, height, width, 3), np.uint8)
    write_video(folder / "noise.mp4", frames, codec="ffv1")
    return fibbench.read_frames(folder / "noise.mp4", 4)


def resized(frames, width, height, resample=Image.BILINEAR):
    return np.stack([Image.fromarray(frame).resize((width, height), resample) for frame in frames])


def declaring(resize, crop):
    model = Watcher()
    model.preprocess = Preprocess(resize, crop, mean=(0, 0, 0), std=(1 / 255,) * 3)
    return model


def as_bytes(clip):
    return clip.permute(0, 2, 3, 1).round().numpy()


def test_resize_crops_or_squashes_for_a_model_that_declares_the_other(tmp_path):
    frames = noise(tmp_path)
    (squashed,) = watch(tmp_path, declaring(14, 12), resize="squash")
    assert np.array_equal(as_bytes(squashed), resized(frames, 12, 12))
    (cropped,) = watch(tmp_path, declaring((12, 12), None), resize="crop")
    assert np.array_equal(as_bytes(cropped), resized(frames, 20, 12)[:, :, 4:16])


def test_a_model_that_resizes_for_itself_gets_squares(tmp_path):
    frames = noise(tmp_path)
    assert np.array_equal(watch(tmp_path, resize="crop")[0], frames[:, :, 8:32])
    assert np.array_equal(watch(tmp_path, resize="squash")[0], resized(frames, 24, 24, Image.BICUBIC))


@pytest.fixture
def command(tmp_path):
    task = colour_task(tmp_path / "data", train=2, test=1)
    return ["run", "--model", "support.toys:Cached", *task, "--workers", 0, "--json"]


def test_each_setting_has_its_own_outputs_record_and_row(cli, command):
    ids = {cli(*command).json["id"]}
    assert cli(*command, "--sampling", "Centres").json["id"] in ids and encoded() == 9
    for flag, value in (("sampling", "stride:2"), ("resize", "crop"), ("resize", "squash")):
        run = fibbench.load_run(cli(*command, f"--{flag}", value).json["run_dir"])
        ids.add(run.id)
        assert encoded() == 9 * len(ids)
        assert f"--{flag} {value}" in " ".join(shlex.split(run.setup.command))
        assert cli("leaderboard").code == 0
        assert f"({flag}={value})" in Path("LEADERBOARD.md").read_text()
    assert len(ids) == 4 and cli("leaderboard", "--check").code == 0


@pytest.mark.parametrize(
    "flags", ["--sampling stride", "--sampling stride:0", "--sampling middle", "--resize pad"]
)
def test_a_wrong_value_is_refused_with_the_right_ones(cli, command, flags):
    result = cli(*command, *flags.split())
    assert result.code == 2 and ("stride:N" in result.err or "crop or squash" in result.err)
