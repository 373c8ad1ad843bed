"""`describe`: a VLM describes each frame, and an LLM extracts the concepts from that text."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, TextIO

from fibbench.bias.describe_parsing import Parsed, parse
from fibbench.bias.describe_prompts import NO_ACTIVITY, STEPS
from fibbench.bias.describe_provenance import (
    METHOD,
    PROVENANCE_SCHEMA,
    DescribeSetup,
    Provenance,
    ReplyCounts,
    VideoCounts,
    Writer,
    provenance_path,
    read_provenance,
    replies_path,
)
from fibbench.bias.description_files import CONCEPT_KEYS, descriptions_name
from fibbench.dataset import Dataset, open_dataset
from fibbench.engine import Engine, Model, Request, open_model
from fibbench.errors import DataNotFoundError, InputError
from fibbench.files import digest, digest_file, replacing
from fibbench.model import MAX_FRAMES, Reply
from fibbench.settings import EngineSettings, TaskSettings
from fibbench.task import Clip, Part
from fibbench.terminal import first_few, warn

DEFAULT_VLM = "qwen3-vl"
PAPER_VLM, PAPER_LLM = "llava-1.6", "mistral-7b"
# Only this many frames' texts are in memory at a time.
_FRAMES_AT_ONCE = 16_384


@dataclass(frozen=True)
class DescribeSettings:
    task: TaskSettings
    output: Path
    model: str | None = None
    model_options: Mapping[str, Any] = field(default_factory=dict)
    llm: str | None = None
    """By default the VLM also extracts the concepts, so that only one model is loaded."""
    llm_options: Mapping[str, Any] = field(default_factory=dict)
    paper: bool = False
    frames: int = 8
    concepts: Sequence[str] = ()
    parts: Sequence[Part] = ()
    limit: int | None = None
    allow_missing: bool = False
    overwrite: bool = False
    seed: int = 0
    engine: EngineSettings = field(default_factory=EngineSettings)

    def __post_init__(self) -> None:
        if not 1 <= self.frames <= MAX_FRAMES:
            raise InputError(f"--frames must be from 1 to {MAX_FRAMES:,}, not {self.frames}.")
        if self.limit is not None and self.limit < 1:
            raise InputError(f"--limit must be at least 1, not {self.limit}.")
        if self.output.is_file() or self.output.suffix.lower() == ".json":
            raise InputError(f"--output takes a folder, which gets one file a part, not {self.output}.")


@dataclass(frozen=True)
class _Job:
    """One part of the dataset, and the file that it goes into."""

    path: Path
    setup: DescribeSetup
    clips: Mapping[str, Clip]
    missing: int


@dataclass(frozen=True)
class _Answer:
    parsed: Parsed
    reply: Reply | None = None
    """`None` when there was nothing to ask about."""


def describe(settings: DescribeSettings) -> Iterator[tuple[Path, Provenance]]:
    """Yield each part's file once it is written. All parts are checked before any model is loaded."""
    dataset = open_dataset(settings.task, settings.engine.cache)
    concepts = _with_sources(settings.concepts or list(STEPS))
    vlm, llm = _open_models(settings, needs_llm=len(concepts) > 1)
    jobs = [_plan(settings, dataset, part, concepts, vlm, llm) for part in _parts(settings, dataset)]
    with Engine(settings.engine) as engine:
        for job in jobs:
            yield job.path, _Describer(engine, vlm, llm, job).write(settings.allow_missing)


def _with_sources(concepts: Sequence[str]) -> list[str]:
    wanted: set[str | None] = set(concepts)
    for concept in reversed(STEPS):
        if concept in wanted:
            wanted.add(STEPS[concept].source)
    return [concept for concept in STEPS if concept in wanted]


def _open_models(settings: DescribeSettings, needs_llm: bool) -> tuple[Model, Model | None]:
    name = settings.model or (PAPER_VLM if settings.paper else DEFAULT_VLM)
    vlm = open_model(name, settings.model_options, settings.engine, settings.frames)
    if vlm.sampling is None or vlm.inputs or not vlm.can("generate"):
        raise InputError(
            f"{name} cannot describe frames. Give --model a VLM, such as {DEFAULT_VLM} or smolvlm."
        )
    if not needs_llm:
        return vlm, None
    llm_name, options = settings.llm or (PAPER_LLM if settings.paper else None), settings.llm_options
    if llm_name is None:
        if not options:
            return vlm, vlm
        llm_name, options = name, {**settings.model_options, **options}
    try:
        llm = open_model(llm_name, options, settings.engine)
        if not llm.can("generate"):
            raise InputError(f"{llm_name} cannot write text. Give --llm a chat model, such as {PAPER_LLM}.")
        _ = llm.fingerprint
    except InputError as error:
        raise InputError(str(error).replace("-M ", "-L ")) from error
    return vlm, llm


def _parts(settings: DescribeSettings, dataset: Dataset) -> list[Part]:
    """Only classification has voters that are trained."""
    if settings.parts or dataset.kind != "classification":
        return list(dict.fromkeys(settings.parts)) or ["test"]
    _ = dataset.test  # if the folder itself is wrong, that is the message to give
    try:
        _ = dataset.train
    except DataNotFoundError:
        warn(f"{dataset.name} has no training list here, so only its test videos are described.")
        return ["test"]
    return ["test", "train"]


def _plan(
    settings: DescribeSettings,
    dataset: Dataset,
    part: Part,
    concepts: Sequence[str],
    vlm: Model,
    llm: Model | None,
) -> _Job:
    partition = dataset.test if part == "test" else dataset.train if part == "train" else dataset.load(part)
    videos = {sample.video_id: sample.clip for sample in partition.samples}
    if settings.limit:
        chosen = set(sorted(videos, key=lambda video: digest(settings.seed, video))[: settings.limit])
        videos = {video: clip for video, clip in videos.items() if video in chosen}
    missing = [video for video, clip in videos.items() if clip is None]
    if missing and (len(missing) == len(videos) or not settings.allow_missing):
        raise InputError(
            f"{len(missing):,} of the {len(videos):,} {part} videos are not in {dataset.data}: "
            f"{first_few(missing)}.\nAdd them, or describe the others with --allow-missing."
        )
    assert vlm.sampling is not None
    setup = DescribeSetup(
        task=dataset.name,
        task_options=dict(dataset.task.changed),
        part=part,
        sampling=vlm.sampling,
        limit=settings.limit,
        seed=settings.seed,
        vlm=_writer(vlm),
        llm=_writer(llm) if llm else None,
        prompts={concept: _prompt(concept, settings.paper) for concept in concepts},
    )
    path = settings.output.expanduser().absolute() / descriptions_name(dataset.facts.dataset, part)
    if path.exists() and not settings.overwrite:
        _refuse_to_lose(path, setup)
    return _Job(path, setup, {video: clip for video, clip in videos.items() if clip}, len(missing))


def _writer(model: Model) -> Writer:
    options, fingerprint = dict(model.built.changed), model.fingerprint
    return Writer(
        name=model.name, options=options, fingerprint=fingerprint, facts=model.facts, dtype=model.dtype
    )


def _prompt(concept: str, paper: bool) -> dict[str, Any]:
    step = STEPS[concept]
    return {
        "wording": step.wording,
        "examples": [list(example) for example in step.examples],
        "max_tokens": step.paper_max_tokens if paper else step.max_tokens,
    }


def _refuse_to_lose(path: Path, setup: DescribeSetup) -> None:
    earlier = read_provenance(path)
    if earlier is None or earlier.file_digest != digest_file(path):
        cause = "was made or changed by another program"
    elif not setup.covers(earlier.setup):
        cause = "holds descriptions that this command would not make again"
    else:
        return
    raise InputError(f"{path} {cause}. Choose another --output, or replace it with --overwrite.")


class _Describer:
    def __init__(self, engine: Engine, vlm: Model, llm: Model | None, job: _Job) -> None:
        self._engine, self._vlm, self._llm, self._job = engine, vlm, llm, job
        self._frames = job.setup.sampling.count
        self._failures: dict[str, str] = {}
        self._counts: dict[str, Counter[str]] = {concept: Counter() for concept in job.setup.prompts}

    def write(self, allow_missing: bool) -> Provenance:
        path = self._job.path
        with (
            replacing(provenance_path(path)) as provenance_file,
            replacing(path) as descriptions_file,
            replacing(replies_path(path)) as replies_file,
        ):
            with descriptions_file.open("w") as descriptions, replies_file.open("w") as replies:
                self._stream(descriptions, replies)
            self._check_failures(allow_missing)
            provenance = self._provenance(digest_file(descriptions_file))
            provenance_file.write_text(provenance.model_dump_json(by_alias=True, indent=2) + "\n", "utf-8")
        return provenance

    def _stream(self, descriptions: TextIO, replies: TextIO) -> None:
        descriptions.write("{")
        for index, (video, answers) in enumerate(self._described()):
            texts = {CONCEPT_KEYS[concept]: [a.parsed.text for a in row] for concept, row in answers.items()}
            descriptions.write(f"{',' if index else ''}\n{json.dumps(video)}: {json.dumps(texts)}")
            raw = {concept: [_raw(answer) for answer in row] for concept, row in answers.items()}
            replies.write(json.dumps({"video": video, "replies": raw}) + "\n")
            for concept, row in answers.items():
                counts = self._counts[concept]
                counts.update(answer.parsed.status for answer in row if answer.parsed.status != "ok")
                counts.update(frames=len(row), cut_off=sum(a.reply.cut_off for a in row if a.reply))
                counts.update(no_activity=sum(answer.parsed.text == NO_ACTIVITY for answer in row))
        descriptions.write("\n}\n")

    def _described(self) -> Iterator[tuple[str, dict[str, list[_Answer]]]]:
        videos, size = list(self._job.clips), max(1, _FRAMES_AT_ONCE // self._frames)
        for start in range(0, len(videos), size):
            group = videos[start : start + size]
            place = f" ({start + 1:,} to {start + len(group):,} of {len(videos):,})" * (len(videos) > size)
            owners = [video for video in group for _ in range(self._frames)]
            answers: dict[str, list[_Answer]] = {}
            for concept in self._counts:
                answers[concept] = self._ask(
                    concept, owners, answers, f"{self._job.setup.part} {concept}{place}"
                )
            for first in range(0, len(owners), self._frames):
                if owners[first] not in self._failures:
                    yield owners[first], {c: row[first : first + self._frames] for c, row in answers.items()}

    def _ask(
        self, concept: str, owners: Sequence[str], earlier: Mapping[str, list[_Answer]], label: str
    ) -> list[_Answer]:
        """One answer a frame. `owners` names each frame's video."""
        step, cap = STEPS[concept], self._job.setup.prompts[concept]["max_tokens"]
        answers = [_Answer(Parsed("", "empty"))] * len(owners)
        requests = {}
        for at, video in enumerate(owners):
            if step.source is None:
                view = self._vlm.view(self._job.clips[video])
                assert view is not None
                requests[at] = Request(
                    "generate", replace(view, only=at % self._frames), step.question("", cap)
                )
            elif (text := earlier[step.source][at].parsed.text) == NO_ACTIVITY:
                answers[at] = _Answer(Parsed(text, "ok"))
            elif text:
                requests[at] = Request("generate", None, step.question(text, cap))
        model = self._llm if self._llm and step.source else self._vlm
        outputs = self._engine.compute(model, list(requests.values()), label)
        for index, at in enumerate(requests):
            if index in outputs.failures:
                self._failures[owners[at]] = outputs.failures[index]
            else:
                reply = outputs[index]
                answers[at] = _Answer(parse(concept, reply), reply)
        return answers

    def _check_failures(self, allow_missing: bool) -> None:
        failed, total = self._failures, len(self._job.clips)
        if not failed:
            return
        message = (
            f"{len(failed):,} of the {total:,} {self._job.setup.part} videos could not be described: "
            f"{first_few([f'{video} ({reason})' for video, reason in failed.items()], 3)}."
        )
        if not allow_missing or len(failed) == total:
            raise InputError(f"{message}\nMend that and run again, or leave them out with --allow-missing.")
        warn(message)

    def _provenance(self, file_digest: str) -> Provenance:
        job, failed = self._job, len(self._failures)
        found = len(job.clips)
        return Provenance(
            schema=PROVENANCE_SCHEMA,
            method=METHOD,
            file=job.path.name,
            file_digest=file_digest,
            coverage=VideoCounts(
                expected=found + job.missing, described=found - failed, missing=job.missing, unreadable=failed
            ),
            replies={concept: ReplyCounts(**counts) for concept, counts in self._counts.items()},
            setup=job.setup,
            fibbench=version("fibbench"),
        )


def _raw(answer: _Answer) -> dict[str, Any] | None:
    return {**vars(answer.reply), "status": answer.parsed.status} if answer.reply else None
