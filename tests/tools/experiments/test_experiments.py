"""`fibbench run --config`."""

import json
from pathlib import Path

import pytest

import fibbench
from support import REPOSITORY
from support.toys import colour_task, encoded

LISTED = "support.toys:Listed"
DEFAULTS = f'[defaults]\ntask = "{LISTED}"\ndata = "../data"\nworkers = 0\n'


class Breaks:
    def encode_videos(self, clips):
        raise RuntimeError("the power went out")


@pytest.fixture
def run(cli, tmp_path):
    """Runs a file that lies in another folder than the working one."""
    colour_task(tmp_path / "data", train=2, test=2)
    (tmp_path / "paper").mkdir()

    def run(text, *flags):
        Path("paper/table.toml").write_text(text)
        return cli("run", "--config", "paper/table.toml", *flags)

    return run


def test_each_run_is_the_one_that_its_flags_would_give(run, cli):
    text = f"""{DEFAULTS}protocol_options = {{c = 10}}
    [[run]]
    model = "support.toys:Cached"
    model_options = {{gain = 2}}
    frames = 2
    [[run]]
    Models = ["appearance", "motion"]
    Allow-Missing = true
    """
    common = ("--task", LISTED, "--data", "data", "--workers", 0, "-P", "c=10", "--json")
    alone = cli("run", "--model", "support.toys:Cached", "-M", "gain=2", "--frames", 2, *common).lines
    alone += cli("run", "--model", "appearance", "--model", "motion", "--allow-missing", *common).lines
    assert run(text, "--json").lines == alone
    assert [line["model"] for line in run(text, "--json", "--model", "motion").lines] == ["motion"]
    assert {line["coverage"]["expected"] for line in run(text, "--json", "--limit", 3).lines} == {3}


def test_it_skips_what_cannot_fit_goes_on_past_a_failure_and_resumes(run, monkeypatch):
    monkeypatch.setattr("support.toys.Breaks", Breaks, raising=False)
    text = f"""{DEFAULTS}
    [[run]]
    model = ["support.toys:Breaks", "support.toys:Cached"]
    task = ["{LISTED}", "demo-retrieval"]
    [[run]]
    model = "motoin"
    """
    done = run(text, "--json")
    assert done.code == 1
    assert [json.loads(line)["model"] for line in done.out.splitlines()] == ["support.toys:Cached"]
    assert (
        done.err.index("Did you mean motion")
        < done.err.index("2 of 5 runs are ready")
        < done.err.index("power")
    )
    assert (
        "do not fit: run 1 (support.toys:Breaks on demo-retrieval); run 1 (support.toys:Cached on" in done.err
    )
    failed = done.err.partition("failed:\n")[2].splitlines()
    assert [line.split(" (")[0].strip() for line in failed[:2]] == ["run 2", "run 1"]
    before = encoded()
    assert run(text, "--json").out == done.out and encoded() == before


def test_a_pair_that_is_named_alone_must_fit(run):
    done = run(f'{DEFAULTS}[[run]]\nmodel = "motion"\ntask = "demo-retrieval"')
    assert done.code == 1 and "cannot run the retrieval task" in done.err


def test_a_dry_run_computes_and_stores_nothing(run):
    text = f'before = ["nonsense"]\n{DEFAULTS}[[run]]\nmodel = "support.toys:Cached"'
    done = run(text, "--dry-run")
    assert done.code == 0 and "1 of 1 runs are ready" in done.err
    assert encoded() == 0 and not Path("results").exists()
    assert run(text, "--dry-run", "--data", "nowhere").code == 1


def test_commands_go_before_and_after_in_the_files_folder(run, monkeypatch):
    monkeypatch.setenv("PAGE", "my page.md")
    text = f'after = ["fibbench leaderboard --results out --output ${{PAGE}}"]\n{DEFAULTS}results = "out"\n'
    assert len(run(f'{text}[[run]]\nmodel = "motion"', "--json").lines) == 1
    assert "motion" in Path("paper/my page.md").read_text()


def test_published_figures_stand_beside_ours_and_leave_the_id_alone(run, cli):
    plain = f'{DEFAULTS}[[run]]\nmodel = "support.toys:Cached"\n'
    figure = '[[run.published]]\nmetric = "top1"\nvalue = {}\ntolerance = 2\n'
    figure += 'source = "Table <2>, arXiv:1234.56789"\n'
    text = plain + figure.format(98.5) + 'differences = ["Other frames."]\n' + figure.format(90)
    first, found = run(plain, "--json").json, run(text, "--json").json
    assert found["id"] == first["id"] and found["scores"]["full"]["top1"]["value"] == 100
    assert [(f["difference"], f["within_tolerance"]) for f in found["published"]] == [
        (1.5, True),
        (10, False),
    ]
    assert "+1.5" in (shown := run(text).out) and "Other frames." in shown
    assert shown.splitlines()[1] == "Within their tolerance: 1 of 2 published figures."
    assert cli("leaderboard").code == cli("leaderboard", "--check").code == 0
    page = Path("LEADERBOARD.md").read_text().partition("## Reproduced")[2]
    assert "| 100.0 | 90 | +10.0 | 2 | missed | [Table &lt;2&gt;](https://arxiv.org/abs/1234.56789) |" in page
    assert f"| {found['protocol']} | top-1 |" in page
    two = (
        plain + figure.format(100) + '[[run]]\nmodel = "support.toys:Cached"\nseed = 1\n' + figure.format(50)
    )
    assert run(two).out.startswith("Within their tolerance: 1 of 2 published figures.\n")
    assert "has the metric 'r1'" in run(text.replace("top1", "r1")).err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[run]]\nmodel = 'motion'\nframe = 2", "run 1 has no key 'frame'. Did you mean frames"),
        ("[[run]]\nmodel = 'motion'\nframes = 'many'", "run 1: frames is wrong"),
        ("[[run]]\nmodel = 'motion'\nframes = 0", "run 1: --frames must be from 1"),
        ("[[run]]\nframes = 2", "needs a model and a task"),
        ("[run]\nmodel = 'motion'", "Begin each with a line [[run]]"),
        ("[[run]]\nmodel = motion", "is not TOML"),
        ("[[run]]\nmodel = 'motion'\nsplits = '${NOT_SET}/a.json'", "needs the environment variable NOT_SET"),
        (
            "[[run]]\nmodel = 'motion'\npublished = [{metric='top1', value=1, source='x'}]",
            "published.0.tolerance",
        ),
        ("[[run]]\nmodel = ['motion', 'appearance']\nname = 'x'", "one name cannot serve 2 models"),
    ],
)
def test_a_wrong_file_is_refused_before_any_work(run, text, message):
    done = run(f"{DEFAULTS}[[run]]\nmodel = 'support.toys:Cached'\n".partition("[[")[0] + text)
    assert done.code == 2 and message in done.err, done.err


@pytest.mark.parametrize(("version", "message"), [('"1"', "without quotes"), ("2", "Upgrade fibbench")])
def test_only_a_later_version_asks_for_an_upgrade(run, version, message):
    done = run(f"version = {version}\n{DEFAULTS}[[run]]\nmodel = 'motion'", "--dry-run")
    assert done.code == 2 and message in done.err


def test_the_frozen_file_of_version_1_runs(cli):
    file = REPOSITORY / "tests/frozen/experiment-1/table.toml"
    first, second = cli("run", "--config", file, "--json").lines
    assert (first["model"], second["model"], second["published"][0]["value"]) == ("appearance", "mine", 95)


def test_a_note_beside_the_videos_reaches_the_record(run):
    Path("data/fibbench-note.txt").write_text("These videos are\na re-encoded copy.\n")
    found = run(f'{DEFAULTS}[[run]]\nmodel = "motion"', "--json").json
    assert "These videos are a re-encoded copy." in fibbench.load_run(found["run_dir"]).setup.task.notes
