"""The site as a reader uses it, in a wide window and on a phone."""

import csv
import json
import re
import shlex
from itertools import combinations
from xml.etree import ElementTree

import pytest

from fibbench import load_run
from fibbench.answers.reply_log import LoggedReply
from fibbench.records import record_run
from fibbench.report.board import build_board
from fibbench.tools.pages.site import write_site
from support.boards import LONG_NAME, NOTE, store_board
from support.records import HOSTILE, rows_of, setup_of, store
from support.toys import colour_task

MAIN = "#ucf101-linear-protocol"
BOXES = "all => all.map(each => each.getBoundingClientRect().toJSON())"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    store_board(folder / "results")
    write_site(build_board(folder / "results"), folder)
    return folder


@pytest.fixture
def page(tab):
    return tab.page


def open_index(page, site):
    page.goto((site / "index.html").as_uri())


def open_report(page, site, start):
    """Open the intact run's report whose file name starts so."""
    (file,) = site.glob(f"runs/{start}_{'?' * 12}.html")
    page.goto(file.as_uri())
    return load_run(next(site.glob(f"results/*/*_{file.stem[-12:]}")))


def rows(section):
    """The rows that can be seen, each as its visible cells' texts by their headings."""
    return section.locator("table").evaluate(
        """table => [...table.tBodies[0].rows].filter(row => row.offsetParent).map(row =>
            Object.fromEntries([...row.cells].filter(cell => cell.offsetParent).map(cell => [
                table.tHead.lastElementChild.cells[cell.cellIndex].textContent,
                cell.textContent.replace(/\\s+/g, " ").trim()])))"""
    )


def names(section, column="Model"):
    return [row[column] for row in rows(section)]


def value(text):
    return float(re.match(r"-?[\d.]+", text)[0])


def widen(section):
    if (more := section.locator(".more")).is_visible():
        more.click()


def saved(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value.suggested_filename, download.value.path().read_text("utf-8")


def overlap(a, b):
    return (
        a["left"] < b["right"]
        and b["left"] < a["right"]
        and a["top"] < b["bottom"]
        and b["top"] < a["bottom"]
    )


def test_the_first_screen_says_who_leads_and_explains_its_terms(page, site):
    open_index(page, site)
    main = page.locator("section.table").first
    sentence = " ".join(main.locator(".takeaway").inner_text().split())
    assert re.search(r"full set, dinov2 leads .* a clear .* After debiasing, vjepa2 leads", sentence)
    assert main.locator("table").evaluate_all(BOXES)[0]["bottom"] < 800
    assert [title.split()[0] for title in page.locator("h2").all_inner_texts()] == [
        *("Whole", "Samples", "Ablations", "Bias", "Published")
    ]
    assert NOTE in page.locator("#msrvtt-retrieval-protocol summary").inner_text()
    page.locator("#msrvtt-retrieval-protocol summary").click()
    assert page.locator("#msrvtt-retrieval-protocol").get_by_text(f"Note: {NOTE}").is_visible()

    main.locator("summary").click()
    assert {"debiased", "UTD", "rank after"} <= set(main.locator("dt:visible").all_inner_texts())
    widen(main)
    assert names(main, "Rank after") == ["2 (down 1)", "1 (up 1)", "3 (no change)", "4 (no change)"]
    main.get_by_role("link", name="UTD-style splits").click()
    assert page.locator("dt:target").inner_text() == "UTD-style splits"
    assert {"balanced", "TPR", "zero-shot", "blind", "†"} <= set(page.locator("dt").all_inner_texts())


def test_a_reports_figures_add_up(page, site):
    run = open_report(page, site, "ucf101_dinov2_linear")
    shown = {row["Metric"]: row for row in rows(page.locator("#scores"))}
    for metric in ("top-1", "mean class", "class-matched"):
        full, debiased, drop = (value(shown[metric][title]) for title in ("Full", "Debiased", "Drop"))
        assert full - debiased == pytest.approx(drop, abs=0.11)
    assert shown["mean class"]["Full"].endswith("*")
    assert value(shown["mean class, all"]["Full"]) == round(run.scores["full"]["mean_class"]["value"], 1)


def test_scores_sort_as_numbers(page, site):
    open_index(page, site)
    main = page.locator(MAIN)
    widen(main)
    best_first = ["dinov2", "vjepa2", "resnet18", HOSTILE]
    for order in (best_first, best_first[::-1]):  # as text, 5.2 would come after 47.7
        main.get_by_role("button", name="Full").click()
        assert names(main) == order
    main.get_by_role("button", name="Rank after").click()
    assert names(main)[0] == "vjepa2"


def test_one_filter_narrows_every_table_and_chart(page, site):
    open_index(page, site)
    box, main = page.get_by_role("searchbox"), page.locator(MAIN)

    def titles():
        return " ".join(page.locator("h3:visible").all_inner_texts())

    box.fill("ucf101")
    assert len(rows(main)) == 4 and "Published: ucf101" in titles()
    assert (
        not re.search("hmdb51|msrvtt|k400", titles())
        and not page.locator("#samples-and-incomplete-sets").is_visible()
    )
    box.fill("dinov2 ucf101")
    assert set(page.locator("td.name:visible").all_inner_texts()) == {"dinov2"}
    assert page.locator(".bar:visible .name").all_text_contents() == ["dinov2"]
    box.fill("V-JEPA")
    assert set(page.locator("td.name:visible").all_inner_texts()) == {"vjepa2", "V-JEPA"}
    chart, bar = (main.locator(part).evaluate_all(BOXES)[0] for part in ("svg", ".bar:visible"))
    assert chart["top"] < bar["top"] < bar["bottom"] <= chart["bottom"] < chart["top"] + 100
    for several in ("ucf101 dinov2 resnet18", "dinov2, resnet18"):
        box.fill(several)
        assert names(main) == ["dinov2", "resnet18"]
    box.fill("Kinetics-400")
    assert titles() == "Published: k400"
    box.fill("no such thing")
    assert titles() == "" and page.locator("output").inner_text().startswith("0 of")


def test_the_view_survives_a_visit_to_a_report(page, site):
    open_index(page, site)
    main = page.locator(MAIN)
    main.get_by_role("button", name="Debiased").click()
    page.get_by_role("searchbox").fill("ucf101 linear")
    address, order = page.evaluate("location.href"), ["vjepa2", "dinov2", "resnet18", HOSTILE]
    assert names(main) == order

    def through_an_ablation():
        page.get_by_role("link", name="Ablation: blind").click()
        page.get_by_role("link", name="fibbench leaderboard").click()

    for come_back in (page.go_back, through_an_ablation):
        main.get_by_role("link", name="dinov2").click()
        page.wait_for_url("**/runs/*")
        come_back()
        page.wait_for_url(address)
        assert (names(main), page.get_by_role("searchbox").input_value()) == (order, "ucf101 linear")
        assert not page.locator("#msrvtt-retrieval-protocol").is_visible()


def test_back_restores_the_view_after_a_link_within_the_page(page, site):
    open_index(page, site)
    page.locator("nav").get_by_text("Published figures").click()
    page.get_by_role("searchbox").fill("k400")
    page.evaluate("history.back()")
    page.locator(MAIN).wait_for()
    assert page.get_by_role("searchbox").input_value() == ""


def test_a_divided_site_points_to_the_page_that_has_what_is_sought(page, tmp_path):
    for number in range(10):
        store(tmp_path / "results", [1, 2] * 4, task=f"t{number}", origin=None)
    store(tmp_path / "results", [1, 2] * 4, task="k400", origin=None, task_standard_size=False)
    write_site(build_board(tmp_path / "results"), tmp_path)
    open_index(page, tmp_path)
    page.get_by_role("searchbox").fill("Kinetics 400")
    assert page.locator("output").inner_text() == "0 of 10 rows. See also: Samples"
    page.get_by_role("link", name="Samples").click()
    page.get_by_text("1 of 1 rows").wait_for()
    page.locator("a[data-report]").click()
    page.get_by_role("link", name="fibbench leaderboard").click()
    page.wait_for_url("**/samples.html?q=Kinetics+400")
    write_site(build_board(tmp_path / "results", tasks=["k400"]), tmp_path)
    assert not (tmp_path / "samples.html").exists()


def test_no_figure_is_cut_on_screen_or_on_paper(page, site):
    width = page.viewport_size["width"]
    cut = "all => all.filter(each => each.scrollWidth > each.clientWidth).map(each => each.textContent)"
    open_index(page, site)
    retrieval = page.locator("#msrvtt-retrieval-protocol")
    assert {"Model", "Full", "Debiased", "Drop"} <= set(rows(retrieval)[0]) and names(retrieval)[
        0
    ] == LONG_NAME
    assert page.locator("html, .scroll").evaluate_all(cut) == []

    widen(retrieval)
    retrieval.locator(".scroll").evaluate("each => each.scrollTo(9999, 0)")
    name, last = (retrieval.locator(part).evaluate_all(BOXES)[0] for part in ("td.name", "td:last-child"))
    assert 0 <= name["left"] < name["right"] <= last["left"] < last["right"] <= width

    page.emulate_media(media="print")
    page.set_viewport_size({"width": 700, "height": 1000})  # A4, less its margins
    for show in (lambda: None, lambda: open_report(page, site, "blanks_bnlstm-2d_rank")):
        show()
        assert page.locator("td:not(:visible)").count() == 0
        assert max(box["right"] for box in page.locator("table, svg").evaluate_all(BOXES)) <= 700


def test_a_searched_word_comes_first_and_no_label_covers_a_dot(page, site):
    open_report(page, site, "blanks_bnlstm-2d_rank")
    words = page.locator("#classes")
    assert names(words, "Word")[0] == "bus"
    words.get_by_role("searchbox").fill("car")
    found = names(words, "Word")
    assert found[0] == "car" and set(found[1:3]) == {"carriage", "scarf"} and "bus" in found

    labels, dots = (page.locator(f"#frequency {part}").evaluate_all(BOXES) for part in (".word", "circle"))
    assert len(labels) > 3
    assert not any(overlap(label, dot) for label in labels for dot in dots)
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]


def test_equal_models_do_not_hide_each_other_and_no_chart_is_empty(page, site):
    open_index(page, site)
    marks = page.locator("#hmdb51-linear-protocol circle").evaluate_all(BOXES)
    assert len(marks) == 4 and not any(overlap(*pair) for pair in combinations(marks, 2))
    assert page.locator("#hmdb51-zero-shot-protocol svg").count() == 0
    open_report(page, site, "hmdb51_never_zero-shot")
    assert page.locator("svg").count() == 0


def test_what_is_saved_is_what_is_shown(page, site):
    open_index(page, site)
    main = page.locator(MAIN)
    page.get_by_role("searchbox").fill("dinov2, vjepa2")
    main.get_by_role("button", name="Debiased").click()
    shown = rows(main)
    titles = ("Full", "Debiased", "Drop")
    assert names(main) == ["vjepa2", "dinov2"] and value(shown[0]["Drop"]) < 0

    name, text = saved(page, main.get_by_role("button", name="Save CSV"))
    lines = list(csv.DictReader(text.splitlines()))
    assert name == "ucf101-linear-protocol.csv" and [line["Model"] for line in lines] == names(main)
    for line, row, title in ((*pair, title) for pair in zip(lines, shown, strict=True) for title in titles):
        figures = [float(line[title + end]) for end in ("", " low", " high")]
        assert figures == pytest.approx(list(map(float, re.findall(r"-?[\d.]+", row[title]))), abs=0.051)

    name, text = saved(page, main.get_by_role("button", name="Save LaTeX"))
    body = re.sub(r"\\textbf|\\scriptsize |[{}$]", "", text.split("\\midrule\n")[1].split("\\bottomrule")[0])
    cells = [line.split(" & ")[1:5] for line in body.splitlines()]
    assert name.endswith(".tex") and cells == [[row[title] for title in ("Model", *titles)] for row in shown]
    first, second = re.search(r"\\caption\{(.*)\}", text)[1].split(". ")
    assert "ucf101" in first and "Top-1" in first and "intervals" in second and "bold" in second

    name, text = saved(page, main.get_by_role("button", name="Save SVG"))
    alone = ElementTree.fromstring(text)
    lines = alone.findall(".//{http://www.w3.org/2000/svg}line")
    assert name.endswith(".svg") and int(alone.get("width")) > 300 and alone.get("font-family")
    assert alone[0].get("fill") == "#fff" and alone[0].get("width") == alone.get("width")
    assert [each.text for each in alone.iterfind(".//*[@class='name']")] == names(main)
    drawn = [each.text for each in alone.iterfind(".//*[@class='value']")]
    assert drawn == [row[title] for row in shown for title in titles[:2]]
    assert "ucf101: linear protocol" in text and "Top-1 in percent" in text
    assert len(lines) > 8 and all(line.get("stroke") for line in lines)

    open_report(page, site, "ucf101_dinov2_linear")
    _, text = saved(page, page.locator("#explanation").get_by_role("button", name="Save SVG"))
    assert "dinov2 on ucf101" in text and "Points of top-1" in text


def test_the_repeat_command_explains_each_path_and_reports_link_to_each_other(page, site):
    run = open_report(page, site, "ucf101_dinov2_linear")
    record = page.locator("#repeat")
    record.locator("summary").click()
    assert (
        record.locator("pre")
        .inner_text()
        .endswith("checkpoint=CHECKPOINT --data DATA_DIR --splits SPLITS_FILE")
    )
    paths = dict(
        zip(*(record.locator(f".paths {tag}").all_inner_texts() for tag in ("dt", "dd")), strict=True)
    )
    assert "best.pt" in paths["CHECKPOINT"] and "fibbench data fetch ucf101" in paths["DATA_DIR"]
    splits = json.loads(
        (site / "runs" / record.get_by_text("Save the splits").get_attribute("href")).read_text()
    )
    assert splits["debiased"] == [row["id"] for row in run.samples.to_pylist() if row["in_debiased"]]

    title = page.title()
    page.get_by_role("link", name="Ablation: blind").click()
    assert page.title() == page.locator("h1").inner_text() == "dinov2, blind on ucf101 (linear protocol)"
    page.get_by_role("link", name="The intact run").click()
    assert page.title() == title
    titles = [re.search("<title>(.*?)<", file.read_text("utf-8"))[1] for file in site.glob("runs/*.html")]
    assert len(set(titles)) == len(titles) == 12


def test_the_copied_command_repeats_the_run(page, cli, tmp_path):
    task = colour_task(tmp_path / "data", train=2, test=2)
    ids = [f"test-{colour}-{n}" for colour in ("red", "green", "blue") for n in range(2)]
    made = {"version": 1, "voter_keys": ["0123456789abcdef"]}
    (tmp_path / "hard.json").write_text(json.dumps({"full": ids, "debiased": ids[1:4], "fibbench": made}))
    flags = ("--splits", "hard.json", "--frames", 2, "--seed", 5, "--name", "it's  mine", "-M", "gain=2.5")
    first = cli("run", "--model", "support.toys:Cached", *task, *flags, "--workers", 0, "--json").json
    assert cli("report", first["run_dir"], "--output", "r.html").code == 0
    page.goto((tmp_path / "r.html").as_uri())
    button = page.locator("#repeat [data-copy]")
    assert button.bounding_box()["y"] < 800
    button.click()
    page.get_by_text("Copied").wait_for()
    page.evaluate("document.body.append(document.createElement('textarea'))")
    page.locator("textarea").press("ControlOrMeta+V")
    _, *command = shlex.split(page.locator("textarea").input_value())
    page.locator("#repeat summary").click()
    name, splits = saved(page, page.get_by_role("button", name="Save the splits"))
    (tmp_path / "hard.json").unlink()
    (tmp_path / name).write_text(splits)
    paths = {"DATA_DIR": "data", "SPLITS_FILE": name}
    again = cli(*(paths.get(word, word) for word in command), "--results", "again", "--workers", 0, "--json")
    assert (again.json["id"], again.json["scores"]) == (first["id"], first["scores"])


def test_any_reply_is_found_with_its_question_and_fits_the_window(page, cli, tmp_path):
    long = "B" + "x" * 300
    log = [
        LoggedReply(id=f"q{n}", prompt=f"Who is number{n}?", reply=long, reading="B", target="AB"[n % 2])
        for n in range(600)
    ]
    run = record_run(tmp_path / "results", setup_of(origin=None), rows_of([1, 2]), replies=log)
    assert cli("report", run.run_dir, "--output", "r.html").code == 0
    page.goto((tmp_path / "r.html").as_uri())
    page.get_by_label("Search the replies").fill("number599")
    found = page.locator("#replies tbody tr:visible")
    assert (
        found.inner_text().split() == f"q599 Who is number599? {long} Answer: B. Read as: B (correct)".split()
    )
    assert found.evaluate_all(BOXES)[0]["right"] <= page.viewport_size["width"]


def test_the_policy_stops_a_script_that_is_not_the_pages_own(tab, site, tmp_path):
    script = b"<script>document.title = 'ran'</script><main>"
    (tmp_path / "index.html").write_bytes((site / "index.html").read_bytes().replace(b"<main>", script))
    open_index(tab.page, tmp_path)
    assert tab.page.title() == "fibbench leaderboard"
    assert "Content Security Policy" in tab.problems.pop()
