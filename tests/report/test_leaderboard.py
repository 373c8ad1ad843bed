import csv
import json
import re
import shutil
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from fibbench import ModelFacts, Sampling
from fibbench.records import Coverage, InputModel, record_run
from fibbench.report.glossary import glossary_markdown
from support import REPOSITORY
from support.records import HOSTILE, rows_of, setup_of, store, store_bias

RESULTS = Path("results")
LINEAR, BIAS = "toy: linear protocol", "Scores from descriptions alone"
PAGE = Path("LEADERBOARD.md")
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def ranks(outside, inside):
    """So many right of the 100 samples outside the debiased split, and of the 100 in it."""
    return [1] * outside + [2] * (100 - outside) + [1] * inside + [2] * (100 - inside)


def tables(page):
    """The tables under each heading, as a reader of the rendered page sees them."""
    found, row = {}, None
    tokens = MARKDOWN.parse(page)
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token.type == "table_open":
            lines = []
        elif token.type == "tr_open":
            lines.append(row := [])
        elif token.type == "inline":
            assert not [child for child in token.children if child.type in ("html_inline", "image")]
            text = "".join(child.content for child in token.children)
            if before.type == "heading_open":
                heading = text
            elif before.type in ("th_open", "td_open"):
                row.append(text)
        elif token.type == "table_close":
            found.setdefault(heading, []).extend(dict(zip(lines[0], line, strict=True)) for line in lines[1:])
    return found


@pytest.fixture
def board(cli):
    def build(*arguments):
        done = cli("leaderboard", "--output", "-", *arguments)
        assert done.code == 0, done.err
        return tables(done.out)

    return build


def test_models_share_a_rank_unless_a_test_separates_them(board):
    store(RESULTS, ranks(100, 60), "shortcut")
    store(RESULTS, ranks(99, 59), "nearly")
    store(RESULTS, ranks(20, 90), "honest")
    page = board()
    rows = page[LINEAR]
    assert [(row["Model"], row["Rank"], row["Rank after"]) for row in rows] == [
        ("shortcut", "1", "2 (down 1)"),
        ("nearly", "1", "2 (down 1)"),
        ("honest", "3", "1 (up 2)"),
    ]
    assert [rows[0][key].split(" [")[0] for key in ("Full", "Debiased", "Drop")] == ["80.0", "60.0", "20.0"]


@pytest.mark.parametrize(
    ("models", "sentence"),
    [
        (
            {"a": (100, 60), "b": (20, 90)},
            "On the full set, a leads with 80.0 % top-1, a clear 25.0 points ahead of b. After debiasing, b "
            "leads with 90.0 %, a clear 30.0 points ahead of a.",
        ),
        (
            {"a": (100, 60), "b": (50, 59)},
            "After debiasing, a still leads with 60.0 %, 1.0 points ahead of b; the paired test cannot tell "
            "the two apart.",
        ),
        (
            {"a": (60, 60), "b": (60, 60), "c": (60, 59), "d": (9, 9)},
            "a and b tie for the lead with 60.0 % top-1, and the paired test cannot tell c from them.",
        ),
        ({"a": (100, 60)}, "80.0 % top-1. After debiasing it scores 60.0 %: a clear drop of 20.0 points."),
        ({"a": (59, 61)}, "a gain of 1.0 points, which the test cannot tell from zero."),
    ],
)
def test_a_table_opens_with_who_leads_and_whether_the_test_can_tell(cli, models, sentence):
    for name, right in models.items():
        store(RESULTS, ranks(*right), name)
    opening = cli("leaderboard", "--output", "-").out.split("| Rank |")[0]
    assert sentence in re.sub(r" \\\[.*?\]", "", opening)


def test_a_leads_interval_is_that_of_compare_and_widens_with_seeds(cli):
    def interval(gap):
        page = cli("leaderboard", "--output", "-").out
        return [float(end) for end in re.search(rf"{gap:.1f} \\\[(.*?), (.*?)\\\] points", page).groups()]

    runs = [store(RESULTS, ranks(100, 60), "a"), store(RESULTS, ranks(20, 90), "b")]
    compared = cli("compare", *(run.run_dir for run in runs), "--json").json["difference"]
    for gap in (compared["full"]["top1"], compared["debiased"]["top1"]):
        assert interval(abs(gap["value"])) == pytest.approx(
            sorted([abs(gap["low"]), abs(gap["high"])]), abs=0.051
        )
    for seed, outside in ((1, 0), (2, 40)):
        store(RESULTS, ranks(outside, 90), "b", seed=seed)
    low, high = interval(25)
    seeds = 4.303 * (10**2 / 3 + 10**2) ** 0.5  # a has one seed, so it is taken to be as noisy as b
    assert low < 25 - seeds < 25 + seeds < high


def test_a_large_board_is_divided_and_every_page_is_checked(cli):
    for number in range(11):
        intact = store(RESULTS, ranks(50, 50), "a", f"t{number:02}")
    store(RESULTS, ranks(40, 40), "b", "t10")
    store(RESULTS, ranks(9, 9), "a", "t10", ablation="blind", intact=intact)
    store(RESULTS, ranks(50, 50), task="few", task_standard_size=False)
    assert cli("leaderboard").code == cli("leaderboard", "--check").code == 0
    further = Path("leaderboard-pages")
    found = {file.stem: list(tables(file.read_text())) for file in (PAGE, *further.iterdir())}
    assert found == {
        "LEADERBOARD": [f"t{number:02}: linear protocol" for number in (10, *range(9))],
        "more": ["t09: linear protocol"],
        "ablations": ["t10: ablations, linear protocol"],
        "samples": ["few: linear protocol (sample)"],
        "notes": ["Terms"],
    }
    for file in (PAGE, *further.iterdir()):
        for target, anchor in re.findall(r"\]\(([^#)]*)#?(.*?)\)", file.read_text()):
            text = (file.parent / target).read_text()
            assert not anchor or f"# {anchor.replace('-', ' ')}\n" in text.lower()

    (further / "samples.md").write_text("Mine.")
    assert "samples.md is stale" in cli("leaderboard", "--check").err
    assert (cli("leaderboard").code, (further / "samples.md").read_text()) == (2, "Mine.")
    for number in range(5):
        shutil.rmtree(RESULTS / f"t{number:02}")
    assert cli("leaderboard").code == 0
    assert [file.name for file in further.iterdir()] == ["samples.md"]
    assert "few: linear protocol (sample)" in tables(PAGE.read_text())


def test_a_folder_of_samples_alone_has_them_on_its_front_page(cli):
    for number in range(11):
        store(RESULTS, ranks(50, 50), task=f"t{number}", task_standard_size=False)
    cli("leaderboard")
    assert len(tables(PAGE.read_text())) == 10
    assert len(tables(Path("leaderboard-pages/samples.md").read_text())) == 1


def test_the_committed_front_page_is_short():
    page = (REPOSITORY / PAGE).read_text("utf-8")
    assert page.count("\n| ---") <= 10 and len(page.encode()) < 20_000


def test_a_model_is_said_in_words_and_still_chosen_by_its_name(board):
    store(RESULTS, ranks(50, 50), "flow-a")
    (RESULTS / "models.csv").write_text("model,title\nflow-a,optical flow\n")
    assert board("--model", "flow-a")[LINEAR][0]["Model"] == "optical flow"


def test_protocols_share_a_table_when_asked(board, cli):
    store(RESULTS, ranks(90, 90), "mine", protocol="finetuned")
    store(RESULTS, ranks(50, 50), "baseline")
    rows = board("--across-protocols")["toy: all protocols"]
    assert [(row["Rank"], row["Model"]) for row in rows] == [
        ("1", "mine (finetuned)"),
        ("2", "baseline (linear)"),
    ]
    assert cli("leaderboard", "--across-protocols", "--format", "latex").out.count(r"\midrule") == 1
    lines = csv.DictReader(cli("leaderboard", "--across-protocols", "--format", "csv").out.splitlines())
    assert [line["protocol"] for line in lines] == ["finetuned", "linear"]


def test_whole_benchmarks_lead_and_a_tasks_sets_are_named_by_what_differs(board):
    store(RESULTS, ranks(50, 50), task="a", task_standard_size=False)
    store(RESULTS, ranks(50, 50)[:100], task="b", origin=None, task_standard_size=False)
    store(RESULTS, ranks(50, 50), task="b", origin=None, protocol="head")
    for model in "xy":
        store(RESULTS, ranks(50, 50), model, "b")
    assert list(board())[:4] == [
        "b, splits of splits.json: linear protocol",
        "b, no splits: head protocol",
        "a: linear protocol (sample)",
        "b, 100 items: linear protocol (sample)",
    ]


def test_a_tasks_note_goes_wherever_its_scores_do(cli):
    for model, task, notes in (
        ("x", "a", ["Re-encoded.", "Cut short."]),
        ("y", "a", ["Re-encoded."]),
        ("x", "b", []),
    ):
        store(RESULTS, ranks(50, 50), model, task, task_notes=notes)
    page = cli("leaderboard", "--output", "-").out
    assert "- Note: Re-encoded.\n- Note for x: Cut short." in page.split("On b:")[0]
    latex = cli("leaderboard", "--format", "latex").out
    assert "Note for a: Re-encoded." in latex and "Note for x on a: Cut short." in latex
    lines = csv.DictReader(cli("leaderboard", "--format", "csv").out.splitlines())
    assert [line["notes"] for line in lines] == ["Re-encoded. Cut short.", "Re-encoded.", ""]


def test_the_glossary_in_the_docs_is_the_sites():
    written = (REPOSITORY / "docs/reference/glossary.md").read_text("utf-8")
    assert written == glossary_markdown(), (
        "Run `python -m fibbench.report.glossary > docs/reference/glossary.md`."
    )


def test_seeds_make_one_row_with_their_mean_and_spread(board):
    for seed, right in enumerate((50, 60, 70)):
        run = store(RESULTS, ranks(right, right), seed=seed, train_per_class=5, training_digest=str(seed))
    shutil.copytree(run.run_dir, RESULTS / "a copy")
    (row,) = board()[LINEAR]
    assert row["Model"] == "m (seeds 0, 1, 2)"
    assert row["Full"].startswith("60.0 ± 10.0 [")


def test_a_rows_interval_allows_for_its_seeds(board):
    runs = [store(RESULTS, ranks(right, right), seed=right) for right in (55, 60, 65)]
    (row,) = board()[LINEAR]
    own = [run.scores["full"]["top1"] for run in runs]
    seeds = 4.303 * 5 / 3**0.5  # Student's t with 2 degrees of freedom, times the mean's standard error
    below, above = (sum(abs(each[end] - each["value"]) for each in own) / 3 for end in ("low", "high"))
    low, high = 60 - (below**2 + seeds**2) ** 0.5, 60 + (above**2 + seeds**2) ** 0.5
    assert row["Full"] == f"60.0 ± 5.0 [{low:.1f}, {high:.1f}]"


def test_other_settings_make_rows_that_say_how_they_differ(board):
    store(RESULTS, ranks(90, 90), sampling=Sampling(8))
    store(RESULTS, ranks(80, 80), sampling=Sampling(1))
    store(RESULTS, ranks(70, 70), model_options={"size": "l"}, model_changed={"size": "l"})
    runs = [store(RESULTS, ranks(60 - i, 60), "n", model_fingerprint=str(i), seed=i) for i in (1, 2)]
    names = ["m (frames=8)", "m (frames=1)", "m (size=l)", *(f"n (run {run.id[:6]})" for run in runs)]
    assert [row["Model"] for row in board()[LINEAR]] == names


def test_options_that_tell_no_rows_apart_go_from_the_name_to_a_note(board, cli):
    for c in (1, 10):
        options = {"protocol_options": {"c": c}, "protocol_changed": {"c": c}}
        store(RESULTS, ranks(90 - c, 80), frame_options={"sampling": "utd"}, **options)
    assert [row["Model"] for row in board()[LINEAR]] == ["m (c=1)", "m (c=10)"]
    assert cli("leaderboard", "--model", "m").out.count("Settings of m: sampling=utd.") == 1
    for form in ("csv", "latex"):
        assert "Settings of m: sampling=utd." in cli("leaderboard", "--format", form).out


def test_a_run_on_stills_counts_one_frame_in_its_name_and_its_report(cli, tmp_path):
    store(RESULTS, ranks(90, 90), sampling=Sampling(8))
    stills = store(RESULTS, ranks(70, 70), sampling=Sampling(8), stills="all")
    lines = csv.DictReader(cli("leaderboard", "--format", "csv").out.splitlines())
    assert {line["full"]: line["model"] for line in lines} == {"90.0": "m (frames=8)", "70.0": "m (frames=1)"}
    cli("report", stills.run_dir, "--output", tmp_path / "report.html")
    assert "· 1 frame<" in (tmp_path / "report.html").read_text("utf-8")


def test_a_line_of_the_overview_is_one_setting_on_every_dataset(cli):
    store(RESULTS, ranks(90, 90), task="a", sampling=Sampling(8))
    store(RESULTS, ranks(80, 80), task="a", sampling=Sampling(1))
    store(RESULTS, ranks(70, 70), task="b", sampling=Sampling(8))
    store(RESULTS, ranks(60, 60), "n", "a", sampling=Sampling(16))
    store(RESULTS, ranks(50, 50), "n", "b", sampling=Sampling(4))
    store(RESULTS, ranks(40, 40), "o", "b", sampling=Sampling(2))
    latex = cli("leaderboard", "--format", "latex").out.replace(r"\textbf{", "").replace("}", "")
    overview = [line.removesuffix(r" \\").split(" & ") for line in latex.splitlines() if " & " in line]
    assert [[row[0], row[1], row[4], row[7]] for row in overview[2:]] == [
        ["m (frames=8)", "90.0", "70.0", "8"],
        ["m (frames=1)", "80.0", "", "1"],
        ["n (frames=16)", "60.0", "", "16"],
        ["n (frames=4)", "", "50.0", "4"],
        ["o", "", "40.0", "2"],
    ]
    assert r"o &  &  &  & 40.0 & 40.0 & 0.0 & 2 \\" in cli("leaderboard", "--format", "latex").out
    lines = csv.DictReader(cli("leaderboard", "--format", "csv").out.splitlines())
    assert {line["full"]: line["frames"] for line in lines}["40.0"] == "2"


def test_an_ablation_has_the_name_of_its_intact_run(board):
    store(RESULTS, ranks(90, 90), model_fingerprint="old")
    intact = store(RESULTS, ranks(80, 80), model_fingerprint="new")
    store(RESULTS, ranks(10, 10), model_fingerprint="new", ablation="blind", intact=intact)
    (_, second), (ablated,), _ = board().values()
    assert ablated["Model"] == second["Model"] == f"m (run {intact.id[:6]})"


def test_a_row_says_that_it_trained_on_less(cli):
    whole, short = Coverage(expected=83, scored=83), Coverage(expected=83, scored=60, missing=23)
    store(RESULTS, ranks(90, 90), "a", train_coverage=whole, task_options={"train_list": None})
    store(RESULTS, ranks(80, 80), "b", train_coverage=short, task_options={"train_list": "few.txt"})
    cli("leaderboard")
    rows = tables(PAGE.read_text())[LINEAR]
    assert [(row["Model"], row["Coverage"]) for row in rows] == [
        ("a", "200 of 200"),
        ("b ¶", "200 of 200; trained on 60 of 83"),
    ]
    assert r"The runs differ in the task's options: train\_list." in PAGE.read_text()
    assert r"80.0\textsuperscript{\P{}}" in cli("leaderboard", "--format", "latex").out
    lines = csv.DictReader(cli("leaderboard", "--format", "csv").out.splitlines())
    assert [line["labels"] for line in lines] == ["", "incomplete-training"]


def test_another_split_is_not_passed_off_as_the_debiased_one(board, cli):
    rows = rows_of(ranks(90, 50))
    record_run(RESULTS, setup_of(), rows, {"night": {row.id for row in rows[100:]}})
    assert board()[LINEAR][0]["Split night"].startswith("50.0")
    assert "Full & Split night & Drop" in cli("leaderboard", "--format", "latex").out
    (line,) = csv.DictReader(cli("leaderboard", "--format", "csv").out.splitlines())
    assert line["split"] == "night"


def test_the_share_kept_says_whose_splits_it_is_of(board, cli):
    store_bias(RESULTS, origin="fibbench")
    page = board()
    assert page[BIAS][0]["Dataset"] == "toy (UTD-style splits)"
    assert "UTD-style" in [row["Term"] for row in page["Terms"]]
    assert "toy (UTD-style splits) & " in cli("leaderboard", "--format", "latex").out
    (line,) = csv.DictReader(cli("leaderboard", "--format", "csv").out.splitlines())
    assert (line["splits"], line["labels"]) == ("fibbench", "")


@pytest.mark.parametrize(
    "other",
    [
        {"ranks": ranks(50, 50)[:-1]},
        {"inside": range(99, 199)},
        {"protocol": "attentive"},
        {"protocol_details": {"gallery_digest": "smaller"}},
        {"task_texts_digest": "other captions"},
        {"origin": "user"},
        {"resampled": "clips"},
        {"limit": 200},
    ],
)
def test_runs_that_do_not_compare_are_never_ranked_together(board, other):
    store(RESULTS, ranks(90, 90), "a")
    store(RESULTS, **{"ranks": ranks(50, 50), "model": "b"} | other)
    rankings = [rows for heading, rows in board().items() if heading.startswith("toy")]
    assert [[row["Rank"] for row in rows] for rows in rankings] == [["1"], ["1"]]


def test_labels_and_marks(cli):
    common = {"task": "k400-utd", "task_standard_size": False, "limit": 200, "origin": "fibbench"}
    feature = InputModel(name="f", facts=ModelFacts(training_sets=("Kinetics-600",)))
    store(RESULTS, ranks(90, 90), "clean", trained_on=("ssv2",), **common)
    store(RESULTS, ranks(80, 80), "seen", trained_on=("k700",), **common)
    store(RESULTS, ranks(70, 70), "through", model_inputs={"f": feature}, **common)
    store(RESULTS, ranks(60, 60), "secret", trained_on=None, imported=True, **common)
    assert cli("leaderboard").code == 0
    page = tables(PAGE.read_text())
    names = [row["Model"] for row in page["k400-utd: linear protocol (sample, partial, UTD-style splits)"]]
    assert names == ["clean", "seen †", "through †", "secret ‡ (imported)"]
    assert set(re.findall(r"\n- (\S+): ", PAGE.read_text())) == {"sample", "partial", "imported", "†", "‡"}
    assert "UTD-style splits made by fibbench, not the authors'" in PAGE.read_text()


def test_ablations_are_shown_but_not_ranked(board):
    intact = store(RESULTS, ranks(90, 80), kind="fill-in")
    store(RESULTS, ranks(80, 20), kind="fill-in", ablation="blind", intact=intact)
    (ranked,), (ablated,), _ = board().values()
    assert ranked["Full"].startswith("85.0")
    assert ranked["Mean TPR"].startswith("85.0")
    assert (ablated["Ablation"], ablated["Loss, full"][:4], ablated["Loss, debiased"][:4]) == (
        "blind",
        "35.0",
        "60.0",
    )


def test_the_ablations_sentence_looks_past_blind(cli):
    intact = store(RESULTS, ranks(90, 90))
    store(RESULTS, ranks(10, 10), ablation="blind", intact=intact)
    cli("leaderboard")
    assert "The largest clear loss is 80.0 points, for m with the blind ablation." in PAGE.read_text()
    store(RESULTS, ranks(60, 60), ablation="shuffle", intact=intact)
    store(RESULTS, ranks(90, 90), ablation="reverse", intact=intact)
    cli("leaderboard")
    assert (
        "Apart from blind, the largest clear loss is 30.0 points, for m with the shuffle ablation. "
        "There is no clear loss from reverse."
    ) in PAGE.read_text()
    store(RESULTS, ranks(0, 0), ablation="single-frame", intact=intact)
    cli("leaderboard")
    assert "The largest clear loss is 90.0 points, for m with the single-frame ablation." in PAGE.read_text()


def test_the_page_is_the_same_bytes_anywhere_and_its_links_lead_to_records(cli, tmp_path):
    for folder, names in (("one", "abc"), ("two", "cba")):
        for name in names:
            store(tmp_path / folder / "my results", ranks(50, 50), name)
        store_bias(tmp_path / folder / "my results")
        cli("leaderboard", "--results", f"{folder}/my results", "--output", f"{folder}/docs/board.md")
    page = Path("one/docs/board.md").read_bytes()
    assert page == Path("two/docs/board.md").read_bytes()
    links = re.findall(r"\]\(([^#]*?)\)", page.decode())
    assert len(links) == 4
    assert all(Path("one/docs", link.replace("%20", " ")).is_file() for link in links)


@pytest.mark.parametrize(
    ("name", "path", "value"),
    [
        ("run.json", "scores.full.top1.value", 80.01),
        ("run.json", "scores.debiased.mean_class.low", 1.0),
        ("run.json", "drop.debiased.class_matched.value", 0.0),
        ("run.json", "coverage.missing", 1),
        ("run.json", "labels", []),
        ("run.json", "setup.task.standard_size", True),
        ("bias.json", "grid.objects.sequence.dataset.top1.value", 1.0),
        ("bias.json", "share_kept", 99.0),
        ("bias.json", "setup.descriptions", "the authors' descriptions"),
        ("bias.json", "setup.seed", 7),
    ],
)
def test_check_fails_on_an_edit_even_after_the_page_is_rebuilt(cli, name, path, value):
    store(RESULTS, ranks(100, 60), task_standard_size=False)
    store_bias(RESULTS)
    assert cli("leaderboard").code == cli("leaderboard", "--check").code == 0
    (file,) = RESULTS.rglob(name)
    document = inner = json.loads(file.read_text())
    *parents, key = path.split(".")
    for parent in parents:
        inner = inner[parent]
    inner[key] = value
    file.write_text(json.dumps(document))
    assert cli("leaderboard").code == 0
    done = cli("leaderboard", "--check")
    assert done.code == 1
    assert str(file) in done.err
    assert ("its settings" if parents[:1] == ["setup"] else path) in done.err


def test_check_allows_another_machines_rounding_and_line_ends(cli):
    file = store(RESULTS, ranks(100, 60)).run_dir / "run.json"
    cli("leaderboard")
    document = json.loads(file.read_text())
    document["scores"]["full"]["top1"]["low"] += 1e-9
    file.write_text(json.dumps(document))
    PAGE.write_bytes(PAGE.read_bytes().replace(b"\n", b"\r\n"))
    assert cli("leaderboard", "--check").code == 0


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("samples.parquet", None, "it is missing"),
        ("samples.parquet", "PAR1", "not the file that the record was scored from"),
        ("run.json", None, "is not a run"),
        ("run.json", '{"schema": 1', "not JSON"),
        ("run.json", "[]", "damaged"),
        ("run.json", '{"schema": 1}', "Field required"),
        ("run.json", '{"schema": 2}', "Upgrade fibbench"),
    ],
)
def test_a_damaged_record_stops_the_page_and_fails_the_check(cli, name, content, message):
    file = store(RESULTS, ranks(50, 50)).run_dir / name
    cli("leaderboard")
    before = PAGE.read_bytes()
    file.unlink() if content is None else file.write_text(content)
    for arguments, code in (([], 2), (["--check"], 1)):
        done = cli("leaderboard", *arguments)
        assert (done.code, message in done.err, str(file.parent) in done.err) == (code, True, True)
    assert PAGE.read_bytes() == before


def test_check_fails_on_a_stale_page_or_word_table_and_writes_nothing(cli):
    run = store(RESULTS, ranks(50, 50), kind="fill-in")
    assert "is missing" in cli("leaderboard", "--check").err
    cli("leaderboard")
    store(RESULTS, ranks(60, 60), "new", kind="fill-in")
    done = cli("leaderboard", "--check")
    assert (done.code, "is stale" in done.err, "[new]" in PAGE.read_text()) == (1, True, False)
    (run.run_dir / "words.csv").write_text("word\n")
    assert "words.csv" in cli("leaderboard", "--check").err


def test_a_selection_goes_to_stdout_and_leaves_the_page_alone(cli):
    for model in ("dino", "other"):
        for task in ("k400-utd", "ssv2"):
            store(RESULTS, ranks(50, 50), model, task)
    shutil.copy(REPOSITORY / "results" / "published.csv", RESULTS)
    page = tables(cli("leaderboard", "--model", "dino", "--task", "k400").out)
    assert list(page) == ["k400-utd: linear protocol", "Published: k400", "Terms"]
    assert [row["Model"] for row in page["k400-utd: linear protocol"]] == ["dino"]
    assert not PAGE.exists()
    done = cli("leaderboard", "--model", "dinno")
    assert (done.code, "Did you mean dino?" in done.err) == (2, True)


def test_published_figures_stand_apart_and_second_hand_ones_say_so(board, cli):
    RESULTS.mkdir()
    file = Path(shutil.copy(REPOSITORY / "results" / "published.csv", RESULTS))
    rows = [row for heading, rows in board().items() for row in rows if heading.startswith("Published")]
    assert all(row["Model"].endswith("(second-hand)") == ("summary" in row["Source"]) for row in rows)
    assert "(https://github.com/antoyang/FrozenBiLM)" in cli("leaderboard", "--output", "-").out
    assert any(row["Model"] == "FrozenBiLM" and row["accuracy"] == "63.5" for row in rows)
    file.write_text(file.read_text() + "k400,m,s,val,top1,50,a paper,perhaps\n")
    assert "first_hand is yes or no" in cli("leaderboard").err


def test_the_bias_overview(board, cli):
    bias = store_bias(RESULTS, task_standard_size=False)
    assert bias.summary["grid"]["objects"]["sequence"]["difference"]["top1"]["value"] == 12.5
    (row,) = board()[BIAS]
    columns = ("Dataset", "Chance", "Objects", "Activities", "Verbs", "Objects, trained", "Share kept")
    shown = ["toy (sample)", "25.0", "75.0", "-", "25.0", "87.5", "25.0"]
    assert [row[column].split(" [")[0] for column in columns] == shown
    assert (
        r"toy (sample) & 75.0 & 25.0 & -- & 25.0 & 87.5 & -- & 25.0 & e5 \\"
        in cli("leaderboard", "--format", "latex").out
    )
    store(RESULTS, ranks(50, 50))
    (line,) = csv.DictReader(cli("leaderboard", "--format", "csv", "--overview", "bias").out.splitlines())
    assert (line["objects"], line["activities"], line["labels"]) == ("75.0", "", "sample")


def test_the_bias_of_whole_descriptions_has_a_column(board, cli):
    store_bias(RESULTS, right={("description", "common_sense"): 20})
    (row,) = board()[BIAS]
    assert (row["Objects"], row["Whole description"][:4]) == ("-", "50.0")
    assert "Whole descriptions of the frames solve 50.0 % of toy" in cli("leaderboard", "--task", "toy").out


@pytest.mark.parametrize("name", [HOSTILE, "=1+1", "![a](b) *c* `d` \\|e~~f~~ &amp; {%#$^}"])
def test_names_stay_text_in_every_format(cli, board, name):
    store(RESULTS, ranks(40, 60), name, task=name, protocol=name)
    store_bias(RESULTS, embedder=name)
    page = board()
    (row,) = page[f"{name}: {name} protocol"]
    assert (row["Model"], row["Rank after"]) == (name, "1 (no change)")
    assert page[BIAS][0]["Embedder"] == name

    (line,) = csv.DictReader(cli("leaderboard", "--format", "csv").out.splitlines())
    assert line["model"] == ("'" + name if name.startswith("=") else name)
    assert (line["full"], line["drop"]) == ("50.0", "-10.0")

    latex = cli("leaderboard", "--format", "latex").out
    body = latex.split("\\midrule\n")[1].splitlines()[0]
    assert body.split(" & ")[1:] == ["50.0", "60.0", "$-$10.0", r"-- \\"]
    assert not re.search(
        r"[\\{}<>|&%$#_^~]", re.sub(r"\\text\w+\{\}|\\[&%$#_{}]|\{[][*]\}", "", body.split(" & ")[0])
    )
    if name == HOSTILE:
        assert body.startswith(r"\textless{}script\textgreater{}\textbar{}=1+1\_\& & ")


def test_a_line_break_in_a_name_does_not_end_its_row(board):
    store(RESULTS, ranks(40, 60), "a\n\n# b\x1b")
    assert board()[LINEAR][0]["Model"] == "a  # b\ufffd"


def test_a_missing_folder_is_named(cli):
    done = cli("leaderboard")
    assert (done.code, "results is not a folder" in done.err) == (2, True)
