"""The commands of docs/guide.md, as the page gives them, with stand-ins for the models that download."""

import json
import re
import shlex

import numpy as np

from support import REPOSITORY, plain_frames, write_video
from support.chat_models import tiny_embedder

PAGE = (REPOSITORY / "docs/guide.md").read_text()
TOOLS = {"chopping": "knife", "pouring": "jug", "stirring": "spoon"}


def film_the_kitchen(folder):
    """Each action has a colour, which stands for its tool. In each person's second take none is in view."""
    for channel, action in enumerate(TOOLS):
        for person in range(10):
            for take, brightness in enumerate((200, 0)):
                colour = 40 + brightness * np.eye(3)[channel]
                name = f"videos/{action}/person{person:02}_take{2 * channel + take}.mp4"
                write_video(folder / name, plain_frames(colour, size=16 + 2 * person))


def test_the_guide_leads_from_a_folder_of_videos_to_a_debiased_score(cli, tmp_path):
    film_the_kitchen(tmp_path)
    (tmp_path / "kitchen.toml").write_text(re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1])
    commands = [shlex.split(line) for line in re.findall(r"^fibbench (.*)", PAGE, re.MULTILINE)]
    assert [words[0] for words in commands] == ["data", "audit", "describe", "bias", "debias", "run"]
    shown = {}
    embedder = tiny_embedder(tmp_path / "embedder")
    tagger = ["support.toys:ColourTagger", "--workers", 0]
    stand_ins = {
        "audit": ["audit", "--tagger", *tagger, "--embedder", embedder],
        "siglip2": tagger,
        "intfloat/e5-small-v2": [embedder],
        "dinov2": ["appearance", "--workers", 0, "--json"],
    }
    for words in commands:
        shown[words[0]] = cli(*(new for word in words for new in stand_ins.get(word, [word])))
        assert shown[words[0]].code == 0, shown[words[0]].err
    audit = shown["audit"].json
    assert all(row["words"] == [TOOLS[row["name"]]] for row in audit["bias"]["most_biased"]["classes"])
    assert "too small" in audit["reasons"][0]
    assert re.search(r"chopping +\d of 6 +knife", shown["bias"].out)
    assert all(f"\n{line} " in shown["debias"].out for line in ("Voters", "Seed 1", "Bias left"))
    kept = json.loads((tmp_path / "splits.json").read_text())["debiased"]
    assert [int(video[-1]) % 2 for video in kept] == [1] * 9
    assert json.loads((tmp_path / "audit/kitchen/splits.json").read_text())["debiased"] == kept
    run = shown["run"].json
    assert run["scores"]["debiased"]["top1"]["value"] < 40 < 20 + run["drop"]["debiased"]["top1"]["value"]

    with (tmp_path / "kitchen.toml").open("a") as file:
        file.write(re.search(r'`(splits = ".*?")`', PAGE)[1])
    again = cli("run", "--task", "kitchen.toml", "--model", *stand_ins["dinov2"]).json
    assert again["scores"] == run["scores"]
