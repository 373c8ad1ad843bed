"""Opening a run's ablations, and fitting their files to its test items."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, product
from pathlib import Path
from typing import Any

from fibbench.ablations.ablation import Ablation, AblationInput, ChosenAblation, FrameContext
from fibbench.ablations.built_in import BUILT_IN, WITH_BOXES
from fibbench.datasets import subsets
from fibbench.datasets.dataset import Dataset
from fibbench.engine import Model
from fibbench.engine.identity import protocol_identity
from fibbench.errors import InputError, blaming
from fibbench.files import digest_file
from fibbench.notes import Note
from fibbench.plugins import ABLATIONS
from fibbench.scoring.pairs import in_whole_pairs
from fibbench.settings import RunSettings
from fibbench.sources.names import match_ids, video_stem
from fibbench.task import Sample, stills_among
from fibbench.terminal import did_you_mean, first_few, warn
from fibbench.video.extents import measure_clips
from fibbench.video.framing import Framing, nearest_positions

_ORDERS_CHECKED = 16


@dataclass(frozen=True)
class Tested:
    """The items that a run and all its ablations are tested on, and those ablations."""

    samples: Sequence[Sample]
    ablations: Sequence[ChosenAblation] = ()
    """Each comes after its control."""
    left_out: int = 0
    """How many test items the ablations' files have nothing for."""
    notes: Sequence[Note] = ()
    """What the records must say of those."""


def choose_tested(settings: RunSettings, model: Model, dataset: Dataset) -> Tested:
    """Open the run's ablations, read their files, and keep the test items that those cover."""
    listed = dataset.test.samples
    plugins = _find_plugins(settings)
    files = _input_files(settings, plugins)
    needed = {each.name: each for plugin in plugins.values() for each in plugin.inputs}
    values = {name: _read_input(each, files[name], listed) for name, each in needed.items()}
    partial = [name for name, each in needed.items() if each.may_lack_videos]
    covered = listed
    for name in partial:
        covered = _in_whole_pairs(covered, [sample.video_id in values[name] for sample in covered])
    samples = covered
    if settings.limit:
        samples = subsets.limited(covered, settings.limit, dataset.kind, settings.seed)
    shown = _shown(samples, model) if plugins else []
    for name in needed:
        if lacking := sorted({sample.video_id for sample in shown} - values[name].keys()):
            raise InputError(
                f"{files[name]} has nothing for {len(lacking):,} test videos: {first_few(lacking)}."
            )
    ablations = [_opened(name, plugin, files, values) for name, plugin in plugins.items()]
    ablations = _with_extents(ablations, shown, settings)
    unusable = {sample.id for each in ablations for sample in _without_usable_frame(each, shown, settings)}
    kept = samples
    if unusable:
        kept = _in_whole_pairs(samples, [sample.id not in unusable for sample in samples])
    names = " and ".join(files[name].name for name in partial) or "the ablation"
    if listed and not kept:
        raise InputError(
            f"No test item is left: {names} has no frame inside a test clip, or covers no whole pair. "
            "A segment's frames are counted from the start of its video file."
        )
    left_out = len(listed) - len(covered) + len(samples) - len(kept)
    notes = []
    if left_out:
        sentence = (
            f"{left_out:,} of {len(listed):,} test items have nothing in {names}, and are left out of the "
            "intact run and of its ablations."
        )
        notes.append(Note("not-in-ablation-file", sentence))
    return Tested(kept, ablations, left_out, notes)


def reopen_ablation(
    settings: RunSettings, listed: Sequence[Sample], shown: Sequence[Sample]
) -> ChosenAblation:
    """Open a stored run's ablation again, to apply it to the `shown` ones of the `listed` test items."""
    [name] = settings.ablations
    plugin = _find_plugin(name)
    files = _input_files(settings, {name: plugin})
    inputs = {each.name: _read_input(each, files[each.name], listed) for each in plugin.inputs}
    hashes = tuple(digest_file(files[each]) for each in inputs)
    return _with_extents([ChosenAblation(name, plugin(), "", hashes, inputs)], shown, settings)[0]


def check_ablations(tested: Tested, settings: RunSettings, model: Model) -> Tested:
    """Keep the ablations that apply to the model's frames, add their notes, and warn of all the notes."""
    shown = _shown(tested.samples, model) if tested.ablations else []
    for ablation, sample in product(tested.ablations, shown[:_ORDERS_CHECKED]):
        _check_order(ablation.for_sample(settings.seed, sample), model)
    ablations = tested.ablations
    if stills_among(shown) == "all":
        # Reordering a still changes nothing, and would pass for a finding about time.
        ablations = [each for each in ablations if each.plugin.hides_video or each.changes_pixels]
        kept = {"all", *(each.name for each in ablations)}
        for name in settings.ablations:
            if name not in kept:
                raise InputError(
                    f"--ablate {name} needs several frames, and these test clips are stills. "
                    "Use --ablate blind, or give the videos with --data."
                )
    noted: dict[str | None, ChosenAblation] = {}
    for ablation in ablations:
        control = noted.get(ablation.plugin.control)
        notes = [*_frame_notes(ablation, shown, model, settings.seed), *(control.notes if control else ())]
        noted[ablation.name] = replace(ablation, notes=list(dict.fromkeys(notes)))
    for note in dict.fromkeys([*tested.notes, *(note for each in noted.values() for note in each.notes)]):
        warn(note)
    return replace(tested, ablations=list(noted.values()))


def _shown(samples: Sequence[Sample], model: Model) -> list[Sample]:
    return [sample for sample in samples if sample.clip and model.sampling]


def _opened(
    name: str, plugin: type[Ablation], files: Mapping[str, Path], values: Mapping[str, Mapping[str, Any]]
) -> ChosenAblation:
    hashes = tuple(digest_file(files[each.name]) for each in plugin.inputs)
    inputs = {each.name: values[each.name] for each in plugin.inputs}
    return ChosenAblation(name, plugin(), protocol_identity(plugin), hashes, inputs)


def _find_plugins(settings: RunSettings) -> dict[str, type[Ablation]]:
    """Find the wanted ablations by name, each after its control."""
    every = [*BUILT_IN, *(WITH_BOXES if "boxes" in settings.ablation_inputs else ())]
    names = [name for typed in settings.ablations for name in (every if typed == "all" else [typed])]
    plugins = {}
    for name in names:
        plugin = _find_plugin(name)
        if plugin.control:
            plugins[plugin.control] = _find_plugin(plugin.control)
        plugins[name] = plugin
    return plugins


def _find_plugin(name: str) -> type[Ablation]:
    if ":" not in name and name not in ABLATIONS.names:
        known = dict.fromkeys([*BUILT_IN, *ABLATIONS.names])
        raise InputError(
            f"--ablate takes {', '.join(known)} or all, not {name!r}.{did_you_mean(name, known)}"
        )
    kind = ABLATIONS.find(name)
    if not (isinstance(kind, type) and issubclass(kind, Ablation) and kind.meaning):
        raise InputError(f"The ablation {name} must subclass fibbench.ablations.Ablation, and set `meaning`.")
    methods = ("reorder", "change_pixels", "change_frame")
    if not kind.hides_video and all(getattr(kind, each) is getattr(Ablation, each) for each in methods):
        raise InputError(
            f"The ablation {name} changes nothing. Give it `reorder`, `change_pixels` or `change_frame`."
        )
    return kind


def _input_files(settings: RunSettings, plugins: Mapping[str, type[Ablation]]) -> dict[str, Path]:
    """Return the given files by name, and refuse one too few or too many."""
    files = {name: Path(file).expanduser() for name, file in settings.ablation_inputs.items()}
    declared = {each.name: each for plugin in plugins.values() for each in plugin.inputs}
    for name in sorted(declared.keys() - files.keys()):
        flag = "--boxes FILE" if name == "boxes" else f"-A {name}=FILE"
        takers = [key for key, plugin in plugins.items() if declared[name] in plugin.inputs]
        raise InputError(f"--ablate {takers[-1]} needs {flag}: {declared[name].description}.")
    for name in sorted(files.keys() - declared.keys()):
        if name == "boxes":
            raise InputError(f"--boxes needs --ablate with {', '.join(WITH_BOXES)} or all.")
        raise InputError(f"No ablation of this run takes -A {name}.{did_you_mean(name, declared)}")
    return files


def _read_input(needed: AblationInput, file: Path, samples: Sequence[Sample]) -> Mapping[str, Any]:
    try:
        values = needed.read(file)
    except (OSError, ValueError, LookupError) as error:
        raise InputError(f"{file} cannot be read as {needed.description}: {error}") from error
    if not needed.may_lack_videos:
        return values
    # A video that is spelt otherwise must not pass for one that the file lacks.
    return {video: values[name] for video, name in _names_of_videos(file, list(values), samples).items()}


def _names_of_videos(file: Path, names: Sequence[str], samples: Sequence[Sample]) -> dict[str, str]:
    """Find what a file calls each test video: by its id, or else by its file, which segments may share."""
    ids = dict.fromkeys(sample.video_id for sample in samples)
    paths = {sample.video_id: str(sample.clip.path) for sample in samples if sample.clip}
    spellings = defaultdict(list)
    for name, video in match_ids(names, ids, paths=True).items():
        spellings[video].append(name)
    by_stem = defaultdict(list)
    for name in names:
        by_stem[video_stem(name).replace("\\", "/")].append(name)
    stems = match_ids(paths.values(), by_stem, paths=True)
    path_of_id = {name: paths.get(video) for video, own in spellings.items() for name in own}
    for video, path in paths.items():
        if video not in spellings and path in stems:
            spellings[video] = [name for name in by_stem[stems[path]] if path_of_id.get(name, path) == path]
    found = {video: own[0] for video, own in spellings.items() if own}
    if not found:
        raise InputError(
            f"{file} names no test video. It has {first_few(names, 3)}, and the task has "
            f"{first_few(list(ids), 3)}. Check that it was made for this task's test set."
        )
    path_of_name: dict[str, str | None] = {}
    for video, name in found.items():
        if len(spellings[video]) > 1:
            raise InputError(
                f"{file}: {first_few(spellings[video])} could each be {video}. Give it one name."
            )
        if path_of_name.setdefault(name, paths.get(video)) != paths.get(video):
            raise InputError(f"{file}: {name} could be several videos. Give their ids, such as {video}.")
    return found


def _in_whole_pairs(samples: Sequence[Sample], marks: Sequence[bool]) -> list[Sample]:
    return list(compress(samples, in_whole_pairs(marks, [sample.pair for sample in samples])))


def _with_extents(
    ablations: list[ChosenAblation], shown: Sequence[Sample], settings: RunSettings
) -> list[ChosenAblation]:
    """Tell the ablations that change whole frames how long and how large each clip is."""
    if not any(each.changes_frames for each in ablations):
        return ablations
    extents = measure_clips([sample.clip for sample in shown if sample.clip], settings.engine)
    return [replace(each, extents=extents) if each.changes_frames else each for each in ablations]


def _without_usable_frame(
    ablation: ChosenAblation, shown: Sequence[Sample], settings: RunSettings
) -> list[Sample]:
    """List the samples in whose clip the ablation can change no frame. Refuse inputs that misfit a clip."""
    files = " and ".join(str(settings.ablation_inputs[name]) for name in ablation.inputs) or ablation.name
    unusable = []
    later_segments = []
    for sample in shown:
        if sample.clip is None or sample.clip not in ablation.extents:
            continue
        clip = ablation.for_sample(settings.seed, sample).clip
        misfit = f"{files} does not fit {sample.video_id}"
        with blaming(ablation.name, "usable_frames", "ablation"):
            try:
                usable = ablation.plugin.usable_frames(clip)
            except ValueError as error:
                raise InputError(f"{misfit}: {error}.") from error
        last = clip.frame_numbers[-1]
        if not sample.clip.segment and max(usable, default=0) > last:
            only = "A still has only frame 0" if sample.clip.is_still else f"The video's last is {last:,}"
            raise InputError(f"{misfit}: it has frame {max(usable):,}. {only}, as frames count from 0.")
        if not any(number in clip.frame_numbers for number in usable):
            unusable.append(sample)
        if usable and clip.frame_numbers.start:
            later_segments.append((min(usable), max(usable), clip.frame_numbers))
    fit_from_zero = all(highest < len(numbers) for _, highest, numbers in later_segments)
    if fit_from_zero and any(lowest < numbers.start for lowest, _, numbers in later_segments):
        raise InputError(
            f"{files} seems to count frames from the start of each segment. Count them from the start of "
            "the video file or, if they are, delete the rows that lie outside the segments."
        )
    return unusable


def _check_order(ablation: ChosenAblation, model: Model) -> None:
    """The cache knows an output by its order, so one that varies would be stored as another order's."""
    assert model.sampling
    count = model.sampling.count * model.sampling.window
    with blaming(ablation.name, "reorder", "ablation"):
        orders = {ablation.order(count) for _ in range(_ORDERS_CHECKED)}
    if len(orders) > 1:
        raise InputError(
            f"The ablation {ablation.name} gives one clip different orders. Set `is_random`, and draw only "
            "from `clip.seed`."
        )


def _frame_notes(ablation: ChosenAblation, shown: Sequence[Sample], model: Model, seed: int) -> list[Note]:
    """Count the sampled frames that give way to others, and the clips that each caveat applies to."""
    framings = [
        Framing(each.sampling, each.preprocess, each.square, model.multi_view)
        for each in model.inputs.values() or [model]
        if each.sampling
    ]
    samples = {sample.clip: sample for sample in shown if sample.clip and sample.clip in ablation.extents}
    caveats = Counter[str]()
    sampled = replaced = 0
    for clip, sample in samples.items():
        own = ablation.for_sample(seed, sample)
        extent = ablation.extents[clip]
        frames = []
        for framing in framings:
            wanted = framing.positions(len(extent.frame_numbers))
            given = nearest_positions(wanted, own.usable_positions())
            sampled += len(wanted)
            replaced += sum(a != b for a, b in zip(wanted, given, strict=True))
            seen = framing.seen(*extent.size)
            frames += [FrameContext(extent.frame_numbers[at], extent.size, seen) for at in set(given)]
        with blaming(ablation.name, "caveat", "ablation"):
            clauses = {own.plugin.caveat(frame, own.clip) for frame in frames}
        caveats.update(sorted(filter(None, clauses)))
    notes = [
        Note("ablation-caveat", f"In {n:,} of {len(samples):,} clips, {why}.") for why, n in caveats.items()
    ]
    if replaced:
        sentence = (
            f"{replaced:,} of {sampled:,} sampled frames have no annotation, so the nearest frame that has "
            "is shown in place of each. The loss against the intact run includes the cost of that."
        )
        notes.append(Note("frames-replaced", sentence))
    return notes
