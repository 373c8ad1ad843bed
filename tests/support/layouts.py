"""Tiny copies of the twelve datasets in their real layouts, and a model that gets them all right.

Each video is one plain colour, which its class or its caption names. A builder returns the test ids.
"""

import json
from functools import partial

import numpy as np

from fibbench.datasets.dataset import open_dataset
from fibbench.settings import TaskSettings
from support import plain_frames, write_video

COLOURS = {"red": (220, 20, 20), "green": (20, 220, 20), "blue": (20, 20, 220)}
TAKES = {"test": (0, 1), "train": (2, 3, 4)}


class NamesColours:
    frames = 2

    def encode_videos(self, clips):
        return np.stack([clip.mean(axis=(0, 1, 2)) for clip in clips])

    def encode_texts(self, texts):
        return np.array([[0.01 + (colour in text.lower()) for colour in COLOURS] for text in texts])


class CachedColours(NamesColours):
    """The same model with a fingerprint, so that its outputs are reused."""

    def fingerprint(self):
        return "colours"


def write(root, files):
    """Write texts, or other values as JSON."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return root


def load(task, data, part="test", **options):
    return open_dataset(TaskSettings(task, options, data), data).load(part)


def video(path, *colours, container=None):
    """One second of each colour."""
    frames = np.concatenate([plain_frames(COLOURS[colour], 4, 16) for colour in colours])
    write_video(
        path, frames, rate=4, codec="libvpx" if path.suffix == ".webm" else "mpeg4", container=container
    )


def _clips(part):
    return [(colour, take) for colour in COLOURS for take in TAKES[part]]


def ucf101(root):
    for part in ("train", "test"):
        ids, lines = [], ""
        for colour, take in _clips(part):
            name = colour.title()
            ids.append(f"v_{name}_g{take:02}_c01")
            video(root / "UCF-101" / name / f"{ids[-1]}.avi", colour)
            index = f" {list(COLOURS).index(colour) + 1}" if part == "train" else ""
            lines += f"{name}/{ids[-1]}.avi{index}\r\n"
        write(root / "ucfTrainTestlist", {f"{part}list01.txt": lines})
    write(root / "ucfTrainTestlist", {"classInd.txt": "1 Red\r\n2 Green\r\n3 Blue\r\n"})
    return ids


def ssv2(root):
    for part, name in (("train", "train"), ("test", "validation")):
        rows = []
        for colour, take in _clips(part):
            key = f"{take + 1}{COLOURS[colour].index(220)}"
            video(root / "20bn-something-something-v2" / f"{key}.webm", colour)
            rows.append({"id": key, "label": f"a {colour} cup", "template": f"Showing [something] {colour}"})
        write(root, {f"labels/{name}.json": rows})
    write(root, {"labels/labels.json": {f"Showing something {c}": str(i) for i, c in enumerate(COLOURS)}})
    return [row["id"] for row in rows]


def kinetics(root, class_folders):
    for part, name in (("train", "train"), ("test", "val")):
        ids, lines = [], "label,youtube_id,time_start,time_end,split\n"
        for colour, take in _clips(part):
            source = f"-{colour}_{take}".ljust(11, "x")
            ids.append(f"{source}_000005_000015")
            video(root / name / (f"going {colour}" if class_folders else "") / f"{ids[-1]}.mp4", colour)
            lines += f'"going {colour}",{source},5,15,{name}\n'
        write(root, {f"annotations/{name}.csv": lines})
    return ids


def mit(root):
    root = root / "Moments_in_Time_Raw"
    for part, name in (("train", "training"), ("test", "validation")):
        ids, lines = [], ""
        for colour, take in _clips(part):
            ids.append(f"yt-{colour}{take}_12")
            video(root / name / f"turning+{colour}" / f"{ids[-1]}.mp4", colour)
            lines += f"turning+{colour}/{ids[-1]}.mp4,turning+{colour},4,0\n"
        write(root, {f"{name}Set.csv": lines})
    write(root, {"moments_categories.txt": "".join(f"turning+{c},{i}\n" for i, c in enumerate(COLOURS))})
    return ids


def msrvtt(root):
    lines = "key,vid_key,video_id,sentence\n"
    for n, colour in enumerate(COLOURS):
        video(root / "MSRVTT/videos/all" / f"video702{n}.mp4", colour)
        lines += f"ret{n},msr702{n},video702{n},a {colour} wall\n"
    write(root, {"msrvtt_data/MSRVTT_JSFUSION_test.csv": lines})
    return ["video7020", "video7021", "video7022"]


def didemo(root):
    ids = ["1@N01_11_aa.mov", "1@N01_12_bb.", "2@N00_13_cc.3gp"]
    rows = [{"video": key, "description": "it starts."} for key in ids]
    for key, colour in zip(ids, COLOURS, strict=True):
        video(root / "videos" / f"{key}.mp4", colour)
        rows.append({"video": key, "description": f"all is {colour}"})
    write(root, {"data/test_data.json": rows})
    return ids


def activitynet(root):
    videos = {}
    for colour, folder in zip(COLOURS, ("v1-2/val", "v1-3/train_val", "v1-3/train_val"), strict=True):
        key = f"v_{colour:x<11}"
        video(root / folder / f"{key}.mkv", colour)
        videos[key] = {
            "duration": 1,
            "timestamps": [[0, 1]] * 2,
            "sentences": ["A wall.", f" It is {colour}."],
        }
    write(root, {"captions/val_1.json": videos})
    return list(videos)


def lsmdc(root):
    ids, lines = [], ""
    for n, colour in enumerate(COLOURS):
        film, times = f"100{n}_A_Film", ["00.00.51.926", "00.00.54.129"]
        ids.append(f"{film}_{'-'.join(times)}")
        video(root / "avi" / film / f"{ids[-1]}.avi", colour)
        lines += "\t".join([ids[-1], *times, *times, f"SOMEONE paints it {colour}.\n"])
    write(root, {"LSMDC16_challenge_1000_publictect.csv": lines})
    return ids


def youcook2(root):
    video(root / "raw_videos/validation/226/ab_defghijk.mkv", *COLOURS)
    steps = [{"segment": [n, n + 1], "id": n, "sentence": f"add the {c} one"} for n, c in enumerate(COLOURS)]
    recipe = {"duration": 3, "subset": "validation", "recipe_type": "226", "annotations": steps}
    write(root, {"youcookii_annotations_trainval.json": {"database": {"ab_defghijk": recipe}}})
    return [f"ab_defghijk_{n}" for n in range(3)]


def smit(root):
    lines = "video_id,full_path,caption\n"
    for colour in COLOURS:
        video(root / "videos" / f"{colour}ing" / "same-name_1.mp4", colour)
        lines += f'{colour}-1,videos/{colour}ing/same-name_1.mp4,"well, it is {colour}"\n'
    write(root, {"S-MiT/test_info.csv": lines})
    return [f"{colour}-1" for colour in COLOURS]


# Each task's builder, and the key in the name of its UTD splits file.
LAYOUTS = {
    "ucf101": (ucf101, "ucf_testlist01"),
    "ssv2": (ssv2, "ssv2_val"),
    "k400": (partial(kinetics, class_folders=False), "kinetics_400_val"),
    "k600": (partial(kinetics, class_folders=True), "kinetics_600_val"),
    "k700": (partial(kinetics, class_folders=True), "kinetics_700_val"),
    "mit": (mit, "MiT_val"),
    "msrvtt": (msrvtt, "msrvtt_test"),
    "didemo": (didemo, "didemo_test"),
    "activitynet": (activitynet, "activity_net_val"),
    "lsmdc": (lsmdc, "lsmdc_test"),
    "youcook2": (youcook2, "youcook_val"),
    "smit": (smit, "S-MiT_test"),
}
