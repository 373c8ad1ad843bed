"""What the terminal shows of runs, models and tasks."""

import re
from pathlib import Path

import pytest

from fibbench import load_run
from fibbench.cli.listing import options_table
from fibbench.plugins import MODELS, PROTOCOLS, TASKS
from fibbench.records.run import record_run
from fibbench.report.glossary import explain_protocol
from fibbench.report.summary import print_runs
from support.records import rows_of, setup_of
from support.toys import colour_task


def printed(capsys, candidates):
    """Class c0 is always right and leaves the split. The other three are right half of the time."""
    rows = rows_of([1 if n // 2 % 4 == 0 or n % 2 else 3 for n in range(160)])
    setup = setup_of(protocol_details={"candidates": candidates})
    run = record_run(Path("results"), setup, rows, {"debiased": {r.id for r in rows if r.target != "c0"}})
    print_runs([run], verbose=True)
    return capsys.readouterr().out


def test_each_row_adds_up_and_a_sentence_says_what_it_means(capsys):
    out = printed(capsys, 101)
    lines = re.findall(r"^(\S.*?) {2,}(\d.*)", re.sub(r"\[.*?\]", "", out), re.MULTILINE)
    assert [(name, figures.replace("*", "").split()) for name, figures in lines] == [
        ("top-1", ["62.5", "50.0", "12.5"]),
        ("top-5", ["100.0", "100.0", "0.0"]),
        ("mean class", ["50.0", "50.0", "0.0"]),
        ("mean class, all", ["62.5"]),
        ("class-matched", ["50.0", "50.0", "0.0"]),
    ]
    assert "* The full score that this drop starts from" in out
    assert (
        "m scores 62.5 % top-1, which is above chance (1.0 %). After debiasing it scores 50.0 %: a clear"
        in out
    )


def test_run_opens_with_its_answer_and_keeps_the_rest_for_verbose(cli):
    command = ("run", "--model", "support.toys:Cached", *colour_task(Path("data")), "--workers", 0)
    command += ("--limit", 3, "--ablate", "blind")
    first = cli(*command)
    intact, blind = cli(*command, "--json").lines
    for line in (intact, blind):
        assert line == load_run(line["run_dir"]).summary
    score = intact["scores"]["full"]["top1"]["value"]
    loss = score - blind["scores"]["full"]["top1"]["value"]
    answer, *lines = first.out.splitlines()
    assert re.match(rf"On \S+ \(.*partial\), \S+ scores {score:.1f} % top-1", answer)
    table = [line.split("[")[0].split() for line in lines if re.search(r"\d \[", line)]
    assert table == [["top-1", f"{score:.1f}"], ["blind", f"{loss:.1f}"]]

    again = cli(*command, "--verbose")
    assert again.out.startswith(answer) and "mean class" in again.out
    assert "3 of 3, after" in first.err and ", after" not in again.err


def test_two_runs_of_one_model_are_told_apart(capsys):
    runs = [
        record_run(Path("results"), setup_of(seed=seed), rows_of(ranks))
        for seed, ranks in ((1, [1, 2] * 4), (2, [1] * 8))
    ]
    print_runs(runs, verbose=False)
    out = capsys.readouterr().out
    for seed, score in ((1, 50), (2, 100)):
        assert f"seed={seed}), m scores {score}.0 %" in out
        assert re.search(rf"m \(seed={seed}\) +{score}.0 ", out)


def test_a_handful_of_classes_has_no_top_5(capsys):
    assert "top-5" not in printed(capsys, 4)


@pytest.mark.parametrize("noun", ["models", "tasks"])
def test_a_list_gives_each_name_one_line(cli, noun):
    names = [row["name"] for row in cli("list", noun, "--json").lines]
    assert [line.split()[0] for line in cli("list", noun).out.splitlines()[:-2]] == names


class Documented:
    """A model.

    Args:
        width: Units in each layer,
            before pooling.
        weights (str): Where they are.
    """

    def __init__(self, weights: str, width: int = 320, fast: bool = False):
        pass


def test_one_model_is_shown_with_each_options_default_and_meaning(cli):
    rows = [
        line.split(None, 1) for line in cli("list", "models", f"{__name__}:Documented").out.splitlines()[-3:]
    ]
    assert [[cell.strip() for cell in row] for row in rows] == [
        ["weights", "Where they are. Required."],
        ["width", "Units in each layer, before pooling. Default: 320."],
        ["fast", "Default: false."],
    ]
    assert "licence: Apache-2.0" in cli("list", "models", "dinov2").out
    assert cli("list", "models", "dinov2", "--json").json["options"][0] == "checkpoint"
    assert "Did you mean dinov2" in cli("list", "models", "dinov3").err


def test_every_built_in_option_and_protocol_is_explained():
    for registry in (MODELS, TASKS):
        for listing in registry.listings():
            if listing.factory.__module__.startswith("fibbench"):
                for option, meaning in (row.cells for row in options_table(registry, listing).rows):
                    assert not meaning.text.startswith(("Default", "Required")), (
                        f"Add {option.text} to the Args: in the docstring of {listing.name}."
                    )
    built_in = [each.name for each in PROTOCOLS.listings() if each.factory.__module__.startswith("fibbench.")]
    assert [name for name in built_in if not explain_protocol(name)] == []
