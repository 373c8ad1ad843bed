"""The README and the tutorials, followed block by block.

A block that begins with a file's name is saved under it. Each `fibbench` command is run, and only the
README's have stand-ins for what they would download. Each line of a `text` block must be in the output
of the commands before it. Set-up commands would install or start the tests again, so they are only checked
against the Makefile and the files that they name; `make demo` runs its recipe's command.
"""

import hashlib
import json
import os
import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

import fibbench
from fibbench.sources import splits
from fibbench_tasks import msrvtt, ucf101
from support import REPOSITORY, checkpoints, layouts
from support.servers import file_server, zip_of

README = REPOSITORY / "README.md"
README_TEXT = " ".join(README.read_text().split())
TUTORIALS = REPOSITORY / "docs/tutorials"
MAKEFILE = (REPOSITORY / "Makefile").read_text()
BLIP_SPLITS = "results/splits/msrvtt-1k-blip.json"


class Reader:
    """Follows a page. `stand_ins` maps a part of a command to what replaces it."""

    def __init__(self, cli, stand_ins=None):
        self.cli, self.stand_ins = cli, stand_ins or {}
        self.outputs = []

    def follow(self, page):
        shown = ""
        for language, body in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
            if file := re.match(r"# (\w+\.\w+)\n", body):
                Path(file[1]).write_text(body)
            elif language == "sh":
                shown = "".join(map(self.type, body.replace("\\\n", "").splitlines()))
            else:
                assert language == "text", f"{page.name} has a block that nothing checks:\n{body}"
                printed = [line.split() for line in shown.splitlines()]
                assert not [line for line in body.splitlines() if line.split() not in printed], shown
        return self.outputs

    def type(self, line):
        for old, new in self.stand_ins.items():
            line = line.replace(old, new)
        match shlex.split(line, comments=True):
            case ["fibbench", *words]:
                return self.fibbench(words)
            case ["make", "demo"]:
                return self.type(re.search(r"^demo:.*\n\t\$\(BIN\)/(.*)", MAKEFILE, re.MULTILINE)[1])
            case ["make", target]:
                assert re.search(rf"^{target}:", MAKEFILE, re.MULTILINE)
            case ["source", script]:
                assert f"VENV ?= {script.removesuffix('/bin/activate')}\n" in MAKEFILE
            case ["pip", "install", "--constraint", constraints, "."]:
                assert (REPOSITORY / constraints).is_file()
            case ["mkdir", "-p", folder]:
                Path(folder).mkdir(parents=True)
            case ["cd", folder]:
                os.chdir(folder)
            case ["python", script]:
                runpy.run_path(script)
            case _:
                pytest.fail(f"Nothing checks this command: {line}")
        return ""

    def fibbench(self, words):
        expanded = [each for word in words for each in (Path().glob(word) if "*" in word else [word])]
        decodes = words[0] in ("run", "audit", "describe")
        done = self.cli(*expanded, *(["--workers", 0] if decodes else []))
        assert done.code == 0, done.err
        self.outputs.append(done.out)
        return done.out


@pytest.fixture(autouse=True)
def own_imports(monkeypatch):
    """A reader's module is found in the working folder, which must not stay on the path."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for module in ("my_model", "colours"):
        sys.modules.pop(module, None)


@pytest.fixture
def downloads(tmp_path, monkeypatch):
    """Serves tiny copies of MSR-VTT and UCF101 in place of the real ones. Gives MSR-VTT's ids."""

    def archive(folder, pattern):
        return zip_of({p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob(pattern)})

    def serve(module, name, content):
        server.files[key := f"{module.__name__}.{name}"] = content
        monkeypatch.setattr(module, f"{name}_URL", f"{server.url}/{key}")
        if hasattr(module, f"{name}_SHA256"):
            monkeypatch.setattr(module, f"{name}_SHA256", hashlib.sha256(content).hexdigest())

    ucf, msr = tmp_path / "origin/ucf", tmp_path / "origin/msr"
    clips, videos = layouts.ucf101(ucf), layouts.msrvtt(msr)
    members = json.dumps({"full": clips, "debiased": clips[:2]})
    with file_server() as server:
        serve(ucf101, "LISTS", archive(ucf, "*.txt"))
        serve(ucf101, "VIDEOS", archive(ucf, "*.avi"))
        serve(splits, "AUTHORS", zip_of({"splits/splits_ucf_testlist01.json": members}))
        serve(msrvtt, "LISTS", archive(msr, "*.csv"))
        serve(msrvtt, "VIDEOS", archive(msr, "*.mp4"))
        yield videos


@pytest.fixture(scope="module")
def small_siglip(tmp_path_factory):
    return f"-M checkpoint={checkpoints.image_text_model(tmp_path_factory.mktemp('siglip'), 'Siglip')}"


def runs_in(folder):
    return [fibbench.load_run(file.parent) for file in sorted(Path(folder).rglob("run.json"))]


def committed(task, model, protocol):
    """The committed run without an ablation, on the split that the README speaks of."""
    source = {"msrvtt": Path(BLIP_SPLITS).name, "ucf101": "ucf101-single-frame.json"}[task]
    runs = (run for run in runs_in(REPOSITORY / "results" / task) if run.setup.task.splits)
    wanted = (model, protocol, None, source)
    return next(
        r for r in runs if (r.model, r.protocol, r.setup.ablation, r.setup.task.splits.source) == wanted
    )


def percent(run, split, metric):
    return f"{run.scores[split][metric]['value']:.1f} %"


def test_the_readme(cli, downloads, small_siglip, server, tmp_path):
    assert (REPOSITORY / BLIP_SPLITS).is_file()
    layouts.write(tmp_path, {BLIP_SPLITS: {"full": downloads, "debiased": downloads[1:]}})
    stand_ins = {
        "--model siglip2": f"--model siglip2 {small_siglip}",
        "http://127.0.0.1:8765/v1": server.url,
        "--model videomae": f"--model videomae -M checkpoint={checkpoints.videomae(tmp_path / 'videomae')}",
    }
    Reader(cli, stand_ins).follow(README)
    assert len(server.requests) == 2
    assert Path(".demo/quiz/audit.html").is_file()
    (retrieval,), (probe,) = runs_in(".demo/results/msrvtt"), runs_in("results")
    assert retrieval.scores["debiased"]["n"] == 2
    assert retrieval.setup.frame_options == committed("msrvtt", "siglip2", "retrieval").setup.frame_options
    assert (probe.task, probe.setup.task.splits.origin) == ("ucf101-utd", "authors")
    assert (REPOSITORY / ".ci/run").read_text().endswith("\nmake test\n")


def test_the_readmes_real_figures_and_picture_are_the_records():
    text = README_TEXT
    picture = (REPOSITORY / "docs/ucf101-finding.svg").read_text()
    rgb, flow = (committed("ucf101", name, "imported") for name in ("rgb-a", "flow-a"))
    for run, kind in ((rgb, "single-frame"), (flow, "optical-flow")):
        assert f"{kind} model ({percent(run, 'full', 'top1')})" in text
        for split in ("full", "debiased"):
            assert "{value:.1f} [{low:.1f}, {high:.1f}]".format(**run.scores[split]["top1"]) in picture
    gaps = fibbench.compare(flow, rgb)["difference"]
    assert gaps["full"]["top1"]["p"] > 0.05 > gaps["debiased"]["top1"]["p"]
    assert f"leads by {gaps['debiased']['top1']['value']:.1f} points" in text
    plain = committed("msrvtt", "siglip2", "retrieval")
    assert f"{percent(plain, 'full', 'r1')} on the full set, and {percent(plain, 'debiased', 'r1')}" in text


def test_the_readmes_explanation_is_the_records():
    explained = fibbench.explain(REPOSITORY / "results/ucf101/clip-b16_zero-shot_f753e8fd1e6a")
    assert f"CLIP B/16 loses {explained['drop']:.1f} points" in README_TEXT
    assert f"{explained['from_mix']:.1f} are lost because" in README_TEXT
    picture = (REPOSITORY / "docs/explain-finding.svg").read_text()
    assert all(f">{explained[part]:.2f}<" in picture for part in ("from_mix", "within_classes"))


def test_the_readmes_boxes_are_the_records():
    runs = {
        r.setup.ablation: r for r in runs_in(REPOSITORY / "results/ucf101") if r.scores["full"]["n"] == 827
    }
    top1 = {name: run.scores["full"]["top1"]["value"] for name, run in runs.items()}
    assert f"gets {top1[None]:.1f} % of the actions right, and {top1['hide-boxes']:.1f} % with" in README_TEXT
    assert f"costs {top1['hide-elsewhere'] - top1['hide-boxes']:.1f} points more" in README_TEXT
    picture = (REPOSITORY / "docs/boxes-finding.svg").read_text()
    assert all(f"scores {value:.1f}<" in picture for name, value in top1.items() if name)


def test_the_readmes_survey_is_the_stored_one():
    files = REPOSITORY.glob("results/survey/*.json")
    levels = {file.stem: json.loads(file.read_text())["levels"] for file in files}
    text = {task: each["score"] for task in levels for each in levels[task] if each["name"] == "text"}
    above = [score for score in text.values() if score["low"] > score["chance"]]
    assert f"on {len(above)} of {len(text)} test sets" in README_TEXT
    assert "{value:.1f} %, where chance is {chance:.1f} %".format(**text["egoschema"]) in README_TEXT


def test_evaluate_your_model(cli):
    Reader(cli).follow(TUTORIALS / "evaluate-your-model.md")
    assert "my_model:ColourAndMotion" in Path("mine.html").read_text()
    assert len(runs_in("results")) == 6


def test_audit_your_benchmark(cli):
    page = TUTORIALS / "audit-your-benchmark.md"
    _, _, first_audit, *_ = Reader(cli).follow(page)
    assert "Verdict: not ready" in first_audit
    assert "% of the lead\n" in first_audit, "a line of the ladder is cut short"
    assert Path("audit/balls/audit.html").is_file() and Path("splits.card.md").is_file()

    tags = json.loads(Path("descriptions/annotations_balls_test.json").read_text())
    neutral = {clip for clip, each in tags.items() if set(each["objects"]) <= {"white", "purple"}}
    assert set(json.loads(Path("splits.json").read_text())["debiased"]) == neutral

    with Path("balls.toml").open("a") as file:
        file.write(re.search(r'`(splits = ".*?")`', page.read_text())[1])
    run = cli("run", "--task", "balls.toml", "--model", "appearance", "--workers", 0, "--json").json
    assert run["scores"]["debiased"]["n"] == len(neutral)


def test_reproduce_a_figure(cli):
    Reader(cli).follow(TUTORIALS / "reproduce-a-figure.md")
    assert "## Reproduced" in Path("LEADERBOARD.md").read_text()


def test_the_papers_experiment_file_has_the_settings_of_our_run(cli, downloads, small_siglip):
    file = REPOSITORY / "examples/experiments/siglip2-msrvtt.toml"
    reader = Reader(cli)
    reader.type("fibbench data fetch msrvtt")
    reader.type(f"fibbench run --config {shlex.quote(str(file))} {small_siglip}")
    (tried,) = runs_in("results/msrvtt")
    ours = committed("msrvtt", "siglip2", "retrieval-dual-softmax")
    assert tried.setup.protocol.options == ours.setup.protocol.options
    assert tried.setup.sampling == ours.setup.sampling
    assert tried.published[0]["value"] == ours.published[0]["value"]
    assert f"we measured {percent(ours, 'full', 'r1')}" in (TUTORIALS / "reproduce-a-figure.md").read_text()
