"""Lists without videos, and files of predictions for them."""

import csv
import json

CLASSES = ["ApplyEyeMakeup", "Archery", "BabyCrawling", "Biking", "Diving", "Drumming", "Fencing", "YoYo"]
CLIPS = {f"v_{name}_g{g:02}_c{c:02}": name for name in CLASSES for g in range(1, 5) for c in (1, 2)}
SPLITS = {"full": list(CLIPS), "debiased": list(CLIPS)[::3], "debiased-balanced": list(CLIPS)[1::2]}
QUESTIONS = {
    "0001_A_00.00.01.000-00.00.02.000": ("someone _____ the door", "opens"),
    "0001_A_00.00.03.000-00.00.04.000": ("a _____ barks", "dog"),
    "0002_B_00.00.01.000-00.00.02.000": ("she _____ at him", "smiles"),
    "0002_B_00.00.03.000-00.00.04.000": ("the _____ stops", "car"),
}
ASKED = [f"{clip}#1" for clip in QUESTIONS]


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_ucf_lists(root, clips=CLIPS):
    root.mkdir(exist_ok=True)
    (root / "testlist01.txt").write_text("".join(f"{name}/{key}.avi\n" for key, name in clips.items()))
    (root / "classInd.txt").write_text("".join(f"{n} {name}\n" for n, name in enumerate(CLASSES, 1)))
    (root / "splits_ucf_testlist01.json").write_text(json.dumps(SPLITS))
    return root


def write_captions(root, videos):
    root.mkdir(exist_ok=True)
    rows = [{"video_id": video, "sentence": f"caption {n}"} for n, video in enumerate(videos)]
    write_csv(root / "MSRVTT_JSFUSION_test.csv", rows)
    unique = list(dict.fromkeys(videos))
    (root / "splits_msrvtt_test.json").write_text(json.dumps({"full": unique, "debiased": unique[::2]}))
    return root


def write_questions(root):
    root.mkdir(exist_ok=True)
    rows = [{"video_id": clip, "question": q, "answer": a} for clip, (q, a) in QUESTIONS.items()]
    write_csv(root / "test.csv", rows)
    write_csv(root / "training.csv", [row | {"video_id": "other"} for row in rows[:2]])
    return root
