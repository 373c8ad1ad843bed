"""Reading MovieFIB's files, and what `demo-fib` promises."""

import csv
import json
import re
from collections import Counter, defaultdict

import pytest

from fibbench import DataNotFoundError, InputError
from fibbench_tasks.demo_fib import DemoFib
from fibbench_tasks.moviefib import MovieFib, MovieFibDebiased
from support import real_data

FIRST, SECOND = "0001_A_Film_00.00.01.000-00.00.03.500", "3002_OTHER_01.00.01.000-01.00.03.500"
TIMES = ["00.00.01.000", "00.00.03.500"] * 2
ROWS = [
    [FIRST, *TIMES, '"Stop, says the TV.', '"Stop, says the  _____ ', "TV"],
    [FIRST, *TIMES, "A bird hovers over it.", "A bird h_____s ", "over"],
    [SECOND, *TIMES, "SOMEONE nods, then waves.", "SOMEONE  _____ , then waves", "nods"],
    [SECOND, *TIMES, "SOMEONE nods, then waves.", "SOMEONE  _____ , then waves", "nods"],
    [SECOND, *TIMES, "It is null.", "It is", "null"],
]
EXPECTED = [
    (f"{FIRST}#1", FIRST, "0001_A_Film", '"Stop, says the _____', "tv"),
    (f"{FIRST}#2", FIRST, "0001_A_Film", "A bird h_____s", "over"),
    (f"{SECOND}#1", SECOND, "3002_OTHER", "SOMEONE _____ , then waves", "nods"),
    (f"{SECOND}#2", SECOND, "3002_OTHER", "SOMEONE _____ , then waves", "nods"),
    (f"{SECOND}#3", SECOND, "3002_OTHER", "It is", "null"),
]
TEST_FILE = "LSMDC16_annos_test_FIB.csv"


def official(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def save(path, rows, **dialect):
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, **dialect).writerows(rows)


def read(data, part="test", **options):
    samples = MovieFib(**options).load(data, part).samples
    return [(s.id, s.video, s.group, s.text, s.target) for s in samples]


def test_every_official_row_is_kept_and_the_damaged_are_counted(tmp_path):
    (tmp_path / TEST_FILE).write_text(official(ROWS))
    video = tmp_path / "avi" / "0001_A_Film" / f"{FIRST}.avi"
    video.parent.mkdir(parents=True)
    video.write_bytes(b"x")
    partition = MovieFib().load(tmp_path, "test")
    assert read(tmp_path) == EXPECTED
    assert [s.clip and s.clip.path for s in partition.samples] == [video, video, None, None, None]
    assert partition.standard_sizes == (30_349,)
    (note,) = partition.notes
    assert note.endswith("1 with no gap, 1 with the gap inside a word, 1 repeating an earlier row.")


@pytest.mark.parametrize("separator", "\t,;")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_a_file_that_a_spreadsheet_saved_reads_the_same(separator, quoting, tmp_path):
    rows = [["MovieFIB"], ["clip", "start"], *ROWS[:2], [""] * 8, *ROWS[2:], []]
    save(tmp_path / TEST_FILE.lower(), rows, delimiter=separator, quoting=quoting)
    assert read(tmp_path) == EXPECTED


def test_frozenbilms_files_read_the_same_but_the_official_ones_come_first(tmp_path):
    rows = [["video_id", "question", "answer"], *([row[0], *row[6:]] for row in ROWS)]
    for name in ("training.csv", "val.csv", "test.csv"):
        save(tmp_path / name, rows)
    assert read(tmp_path, "train") == read(tmp_path, "validation") == read(tmp_path) == EXPECTED
    (tmp_path / TEST_FILE).write_text(official(ROWS[:1]))
    assert read(tmp_path) == EXPECTED[:1]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([row[:6] for row in ROWS], "line 1: 6 columns"),
        ([ROWS[0], ROWS[1][:7]], "line 2: 7 columns"),
        ([[FIRST, "", "", *ROWS[0][5:]], ROWS[1]], "line 1: 6 columns"),
        ([row[::-1] for row in ROWS], "line 1: 8 columns that are not"),
        ([[*row[:5], row[6], row[5], row[7]] for row in ROWS], "have no gap"),
    ],
)
def test_a_wrong_layout_is_refused_so_that_no_sentence_reaches_a_model(rows, message, tmp_path):
    (tmp_path / TEST_FILE).write_text(official(rows))
    with pytest.raises(InputError, match=f"{TEST_FILE}.*{message}"):
        read(tmp_path)


def test_a_scored_validation_list_is_not_offered_for_tuning(tmp_path):
    (tmp_path / "LSMDC16_annos_val_FIB.csv").write_text(official(ROWS))
    assert read(tmp_path, split="validation") == EXPECTED
    assert MovieFib("validation").load(tmp_path, "test").standard_sizes == (21_689,)
    with pytest.raises(DataNotFoundError):
        read(tmp_path, "validation", split="validation")


@pytest.mark.parametrize(("split", "name"), [("test", "test"), ("validation", "val")])
def test_the_debiased_task_finds_its_splits_or_says_how_to_make_them(split, name, tmp_path):
    path = tmp_path / f"splits_moviefib_{name}.json"
    with pytest.raises(
        DataNotFoundError, match=f"(?s)fibbench debias --task moviefib.*{path.name}.*--splits"
    ):
        MovieFibDebiased(split).splits(tmp_path)
    path.write_text(json.dumps({"full": ["a#1", "a#2"], "debiased": ["a#2"]}))
    assert MovieFibDebiased(split).splits(tmp_path).members["debiased"] == ("a#2",)


def test_the_real_sample_is_read_whole():
    parts = [read(real_data("moviefib-sample"), part) for part in ("train", "validation", "test")]
    assert list(map(len, parts)) == [13_358, 1_494, 3_461]
    films = [{row[2] for row in part} for part in parts]
    assert sum(map(len, films)) == len(set().union(*films)) == 10


@pytest.mark.parametrize("giveaway", [0, 0.4])
def test_demo_wording_tells_only_the_share_that_it_gives_away(giveaway, demo_data):
    samples = DemoFib(giveaway).load(demo_data, "test").samples
    assert len({s.group for s in samples}) >= 10
    assert set(Counter(s.video_id for s in samples).values()) == {3}
    by_question, by_cue = defaultdict(Counter), defaultdict(Counter)
    for sample in samples:
        assert sample.target not in re.findall(r"\w+", sample.text)
        question, _, cue = sample.text.partition(",")
        by_question[question][sample.target] += 1
        by_cue[cue][sample.target] += 1
    assert all(len(answers) >= 3 and max(answers.values()) == 1 for answers in by_question.values())
    assert by_cue.pop("").total() == len(samples) - round(giveaway * len(samples))
    assert all(len(answers) == 1 for answers in by_cue.values())
