"""The Python API as a whole: its names, its keywords, and how its results are shown."""

import inspect
import json
import pickle
import pkgutil
import re
import subprocess
import sys
from html import unescape
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import pandas as pd
import pytest

import fibbench
from fibbench.records import Bias
from support import REPOSITORY
from support.records import HOSTILE, store, store_bias

RESULTS = Path("results")


@pytest.fixture
def runs():
    return [
        store(RESULTS, [1] * 160 + [9] * 40, "best"),
        store(RESULTS, [1] * 159 + [9] * 41, "close"),
        store(RESULTS, [1] * 40 + [3] * 160, HOSTILE),
        store(RESULTS, [1, 2] * 20, "best", "other"),
    ]


def test_dir_lists_the_public_names_alone_and_no_submodule_hides_one():
    submodules = {found.name for found in pkgutil.iter_modules(fibbench.__path__)} - {"__main__"}
    for name in submodules:
        import_module(f"fibbench.{name}")
    imported = {}
    exec("from fibbench import *", imported)
    assert dir(fibbench) == sorted(imported.keys() - {"__builtins__"})
    assert not submodules & set(dir(fibbench))
    assert all(
        callable(getattr(fibbench, name))
        for name in ("compare", "evaluate", "score", "describe", "bias", "debias", "audit")
    )


def test_importing_and_listing_the_package_loads_no_large_library():
    code = "import sys, fibbench; dir(fibbench); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"torch", "pandas", "pyarrow", "scipy", "rich"} & set(loaded.split())


@pytest.mark.parametrize(
    ("keywords", "flags"),
    [
        ({}, ""),
        ({"metric": ["top5", "top1"], "intervals": True}, "--metric top5 --metric top1 --intervals"),
        ({"model": "best", "split": "debiased"}, "--model best --split debiased"),
        ({"task": ["other"]}, "--task other"),
        ({"overview": "bias"}, "--overview bias"),
    ],
)
def test_a_set_of_runs_gives_the_latex_of_the_command(cli, runs, keywords, flags):
    bias = store_bias(RESULTS)
    printed = cli("leaderboard", "--format", "latex", *flags.split()).out
    assert r"\begin{tabular}" in printed
    assert fibbench.load_results().to_latex(**keywords) == printed
    assert fibbench.Results([bias, *reversed(runs), runs[0].run_dir]).to_latex(**keywords) == printed
    for run in runs:
        run.forget_folder()
    fibbench.Results([*runs, bias]).to_latex("table.tex", **keywords)
    assert Path("table.tex").read_bytes() == printed.encode()


def test_mistakes_with_a_set_of_runs_are_named_and_a_paper_is_kept(runs):
    results = fibbench.Results(runs)
    Path("paper.tex").write_text("Mine")
    for mistake, message in [
        (lambda: results.to_latex("paper.tex"), "so it is kept"),
        (lambda: results.to_latex(model="bset"), "Did you mean best"),
        (lambda: results.to_latex(overview="model"), "models or bias"),
        (lambda: fibbench.Results("results"), "load_results"),
        (lambda: fibbench.Results([*runs, store(Path("again"), [1] * 200, "best")]), "other results"),
    ]:
        with pytest.raises(fibbench.InputError, match=message):
            mistake()
    assert Path("paper.tex").read_text() == "Mine"


def test_a_set_of_runs_is_a_data_frame(runs):
    results = fibbench.Results(runs)
    assert type(results.to_pandas()) is type(results.query("model == 'best'")) is pd.DataFrame
    assert results.equals(pd.concat([run.to_pandas() for run in runs], ignore_index=True))
    assert pickle.loads(pickle.dumps(results)).to_latex() == results.to_latex()
    results["mine"] = 1
    assert "Rank" not in repr(results), "an edited frame is shown as a frame"


def test_results_show_what_their_commands_print_and_text_stays_text(cli, runs):
    comparison = fibbench.compare(runs[0], runs[2])
    command = ("compare", runs[0].run_dir, runs[2].run_dir)
    assert repr(comparison) == cli(*command).out.strip("\n")
    assert json.dumps(comparison) == cli(*command, "--json").out.strip()
    row = comparison.to_pandas().set_index(["of", "split", "metric"]).loc["score", "full", "top1"]
    assert list(row[["first", "second", "difference", "n"]]) == pytest.approx([80, 20, 60, 200])
    runs[2].forget_folder()
    for result in (comparison, runs[2], fibbench.Results(runs)):
        page = result._repr_html_()
        assert set(re.findall(r"<(\w+)", page)) <= {"div", "p", "b", "small", "table", "tr", "th", "td"}
        for text in (unescape(page), repr(result)):
            assert HOSTILE in text
            assert "20.0" in text


def test_a_bias_record_has_a_row_for_each_score():
    scores = store_bias(RESULTS).to_pandas().query("metric == 'top1'").set_index(["concept", "measure"]).value
    assert scores["objects", "dataset"] == 100 * 35 / 40
    assert scores["verbs", "common_sense"] == 100 * 10 / 40


@pytest.mark.parametrize(
    ("command", "function", "arguments", "command_only"),
    [
        ("run", "evaluate", [], ["config", "dry_run", "shard", "verbose"]),
        ("score", "score", ["file"], ["verbose"]),
        ("compare", "compare", ["first", "second"], ["verbose"]),
        *((name, name, [], []) for name in ("describe", "bias", "debias", "weigh")),
        *((name, name, [], ["verbose"]) for name in ("audit", "survey")),
        ("leaderboard", "Results.to_latex", ["self"], ["results", "check", "format", "html"]),
    ],
)
def test_a_functions_keywords_are_its_commands_flags(cli, command, function, arguments, command_only):
    spelt_out = {"M": "model_options", "T": "task_options", "P": "protocol_options", "L": "llm_options"}
    spelt_out["A"] = "ablation_inputs"
    flags = re.findall(r"^  --?([\w-]+)", cli(command, "--help").out, re.MULTILINE)
    expected = {spelt_out.get(flag, flag.replace("-", "_")) for flag in flags} - {
        "json",
        "help",
        *command_only,
    }
    assert set(inspect.signature(attrgetter(function)(fibbench)).parameters) == expected | set(arguments)


def test_the_manuals_script_goes_from_predictions_to_a_latex_table():
    blocks = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/guides/python.md").read_text(), re.DOTALL)
    (script,) = [block for block in blocks if "fibbench.debias" in block]
    names = {}
    exec(script, names)

    answers = pd.read_csv("quiz.csv", index_col="id").answer
    right = {
        name: pd.read_csv(f"{name}.csv", index_col="id").prediction == answers
        for name in ("blind", "small", "large")
    }
    kept = answers.index.isin(json.loads(names["split"].path.read_text())["debiased"])
    position = names["audit"].summary["cues"]["position"]
    assert position["value"] == pytest.approx(100 * (answers == "A").mean())
    assert kept.sum() > 200
    assert [right["blind"][kept].mean(), (answers[kept] == "A").mean()] == pytest.approx([0.5, 0.5], abs=0.05)
    for split, inside in {"full": answers.index, "debiased": kept}.items():
        gap = 100 * (right["large"][inside].mean() - right["small"][inside].mean())
        assert names["comparison"]["difference"][split]["accuracy"]["value"] == pytest.approx(gap)
    lines = Path("table.tex").read_text().splitlines()
    for name in ("small", "large"):
        (line,) = [line for line in lines if line.startswith(f"{name} &")]
        shown = [float(re.search(r"[\d.]+", cell)[0]) for cell in line.split("&")[1:4]]
        full = 100 * right[name].mean()
        debiased = 100 * right[name][kept].mean()
        assert shown == pytest.approx([full, debiased, full - debiased], abs=0.051)


def test_every_committed_record_can_be_shown():
    results = fibbench.load_results(REPOSITORY / "results")
    biases = [Bias.load(file) for file in (REPOSITORY / "results").rglob("bias.json")]
    assert biases
    for record in (*results.runs, *biases):
        assert record.task in repr(record)
        assert "<table>" in record._repr_html_()
        assert record.to_pandas().value.notna().all()
