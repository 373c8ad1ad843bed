"""`--budget` and `--dry-run`, against a server that counts."""

import itertools
import threading
from pathlib import Path

import pytest

import fibbench
from support.chat_server import completion, images_of, number_of, write_questions
from support.toys import start, wait_until


@pytest.fixture
def command(server):
    server.answer = lambda _: completion("A", model="served-1")
    return ["run", "--model", "vlm", *server.options()]


def test_500_requests_are_the_most_though_some_fail(cli, server, command):
    counter = itertools.count()
    answered = set()

    def unsteady(request):
        turn = next(counter)
        if "response_format" in request:
            return 400, "unknown field"
        if turn % 7 == 3:
            return [(500, "oops"), (429, "slow down"), (200, "{}")][turn % 3]
        answered.add(number_of(request))
        return completion("A")

    server.answer = unsteady
    command += write_questions(600)
    summary = cli(*command, "--budget", 500).json
    assert len(server.requests) == summary["requests"] == 500
    assert (summary["coverage"]["scored"], "partial" in summary["labels"]) == (len(answered), True)
    server.answer, server.requests = lambda _: completion("A"), []
    assert cli(*command).json["labels"] == []
    assert sorted(map(number_of, server.requests)) == sorted(set(range(600)) - answered)


@pytest.mark.parametrize("revision", [[], ["-M", "revision=v1"]])
@pytest.mark.parametrize("flags", [[], ["--protocol", "generate"], ["-P", "rotate=true"]])
def test_a_dry_run_gives_the_exact_count_and_sends_nothing(cli, server, command, flags, revision):
    command += [*write_questions(20), *flags, *revision]
    counts = []
    for more in (["--limit", 6], [], []):
        server.requests = []
        foreseen = cli(*command, *more, "--dry-run").json["requests"]
        assert server.requests == []
        assert cli(*command, *more).json["requests"] == len(server.requests) == foreseen
        counts.append(foreseen)
    each = 3 if "-P" in flags else 1
    check = 0 if revision else 1
    assert counts == [6 * each, 14 * each + check, check]
    again = [word for word in command if word != "--json"]
    assert ("0 requests beyond what is cached" in cli(*again, "--dry-run").out) == (not check)


def test_a_dry_run_counts_frames_and_ablations(cli, server, command, walls):
    server.answer = lambda _: completion("red")
    command += [*walls(), "--frames", 2, "--ablate", "all", "--json"]
    foreseen = cli(*command, "--dry-run").json
    assert not Path("results").exists()
    assert (
        sum(line["requests"] for line in cli(*command).lines) == len(server.requests) == foreseen["requests"]
    )
    assert sum(len(images_of(request)) for request in server.requests) == foreseen["frames"]
    assert foreseen["tokens"] > 0


def test_the_foreseen_interval_is_that_of_a_run_at_50_percent(cli, server, command):
    server.answer = lambda request: completion("AB"[number_of(request) % 4 // 2])  # a video's are alike
    command += write_questions(200)
    foreseen = cli(*command, "--dry-run").json
    assert cli(*command, "--dry-run", "--budget", 50).json["items"] == 50
    score = cli(*command).json["scores"]["full"]["accuracy"]
    assert foreseen["interval_width"] == pytest.approx(2 * 196 * (0.25 / 200) ** 0.5, abs=0.2)
    assert foreseen["widest_interval"] == pytest.approx(score["high"] - score["low"], abs=0.7)


def test_after_a_kill_every_paid_answer_is_scored_and_none_is_asked_again(cli, server, command):
    command += write_questions(60)
    counter = itertools.count()
    released = threading.Event()
    answered = set()

    def hangs(request):
        if next(counter) >= 40:
            released.wait(60)
        else:
            answered.add(number_of(request))
        return completion("A")

    server.answer = hangs
    with start(*command) as process:
        try:  # the journal also holds the model's name
            wait_until(lambda: len(list(Path().glob("cache/replies-1/*/???/[!.]*"))) == 40 + 1)
        finally:
            process.kill()
            released.set()
    assert cli(*command, "--budget", 0).json["coverage"]["scored"] == 40
    assert cli(*command).json["requests"] == 20
    assert not answered & set(map(number_of, server.requests[-20:]))


def test_the_runs_of_an_experiment_share_one_budget(cli, server, command):
    write_questions(20)
    options = f'backend = "openai", base_url = "{server.url}", text_only = true'
    runs = "".join(
        f'[[run]]\nworkers = {n}\nmodel_options = {{{options}, checkpoint = "m{n}"}}\n' for n in range(3)
    )
    Path("all.toml").write_text(f'[defaults]\nmodel = "vlm"\ntask = "q.toml"\nbudget = 25\n{runs}')
    result = cli("run", "--config", "all.toml", "--json")
    assert ([line["requests"] for line in result.lines], len(server.requests)) == ([20, 5], 25)
    assert "left no budget" in result.err
    Path("all.toml").write_text(Path("all.toml").read_text() + "budget = 9")
    assert "[defaults]" in cli("run", "--config", "all.toml").err


def test_a_local_models_request_is_a_clip_that_is_not_cached(cli):
    command = ["run", "--model", "motion", "--task", "demo", "--workers", 0, "--json"]
    foreseen = cli(*command, "--dry-run").json
    training = foreseen["requests"] - foreseen["items"]
    part = fibbench.evaluate("motion", "demo", budget=training + 30, workers=0).summary
    assert (part["requests"], part["coverage"]["scored"], "partial" in part["labels"]) == (
        training + 30,
        30,
        True,
    )
    assert cli(*command, "--dry-run").json["requests"] == 96 - 30
    assert cli(*command, "--budget", 99).json["requests"] == 96 - 30


def test_a_dry_run_knows_that_training_takes_the_budget_first(cli):
    command = ["run", "--model", "motion", "--task", "demo", "--dry-run"]
    training = cli(*command, "--json").json["requests"] - 96
    assert cli(*command, "--budget", training + 30, "--json").json["items"] == 30
    assert "nothing to score" in " ".join(cli(*command, "--budget", training).out.split())


def test_a_budget_leaves_out_no_kind_of_question(cli, server, command):
    command += write_questions(200)
    rows = [f"q{n},v{n}.mp4,Question {n}?,yes,no,{'maybe' * (n % 2)},A" for n in range(200)]
    Path("q.csv").write_text("\n".join(["id,video,question,a,b,c,answer", *rows]))
    assert cli(*command, "--budget", 60, "--batch-size", 200, "-M", "concurrency=4").code == 0
    assert 20 <= sum(number_of(request) % 2 for request in server.requests) <= 40


def test_a_stopped_ablation_does_not_pass_for_a_whole_one(cli, server, command, walls):
    server.answer = lambda _: completion("red")
    command += [*walls(), "--frames", 2, "--ablate", "single-frame", "--budget", 4]
    assert "run out in its ablations" in " ".join(cli(*command, "--dry-run").out.split())
    assert "scored 1 of 3" in cli(*command).out
    (intact,) = [folder for folder in Path("results/walls").iterdir() if "single" not in folder.name]
    cli("report", intact, "--output", "intact.html")
    assert "What each ablation costs" not in Path("intact.html").read_text()


def test_a_served_model_stops_at_its_budget_or_once_it_is_ahead(cli, server, command):
    command += write_questions(200)
    Path("b.csv").write_text("id,prediction\n" + "".join(f"q{n},B\n" for n in range(200)))
    rival = cli("score", "b.csv", "--task", "q.toml", "--name", "b", "--json").json["run_dir"]
    command += ["--against", rival]
    first = cli(*command, "--budget", 30)
    assert (first.code, first.json["against"]["n"], len(server.requests)) == (0, 30, 30)
    assert "b: This run is degenerate" in first.err
    second = cli(*command, "--budget", 150)
    assert (second.code, second.json["decision"], second.json["against"]["n"]) == (0, "ahead", 100)
    assert second.json["requests"] == 70 + 1  # and one for the model's name
    assert len(set(map(number_of, server.requests))) == len(server.requests) == 101
