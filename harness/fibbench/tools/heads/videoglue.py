"""`videoglue`: UTD's probe in full. Training clips are augmented, so each epoch runs the backbone again."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, ClassVar

import numpy as np

from fibbench.engine import Model, Request
from fibbench.engine.adapter_call import BatchTooLargeError, guarded
from fibbench.errors import RunError, VideoError
from fibbench.files import digest
from fibbench.model import Preprocess, Sampling
from fibbench.protocols.job import Job, ProtocolResult, lacks_all
from fibbench.task import Clip, TaskFacts
from fibbench.terminal import progress_bar
from fibbench.tools.heads.attentive import HeadRecipe
from fibbench.tools.heads.token_space import check_token_space
from fibbench.video.decoding import decode

_CLIPS_A_CALL = 16


@dataclass(frozen=True)
class VideoGlue(HeadRecipe):
    recipe_version: ClassVar[int] = 2
    xavier_attention: ClassVar[bool] = True

    @staticmethod
    def lacks(model: Model) -> str | None:
        plain_frames = model.sampling and model.sampling.window == 1 and not model.inputs
        declared = None if model.preprocess and plain_frames else "a declared `preprocess` of single frames"
        return lacks_all(model, "encode_tokens") or declared

    def adapt(self, model: Model, facts: TaskFacts) -> Model:
        assert model.sampling and model.preprocess
        size = model.preprocess.size
        return replace(
            model,
            sampling=replace(model.sampling, rule=facts.sampling_rule),
            imposed=replace(model.preprocess, resize=max(size), crop=size, interpolation="bilinear"),
        )

    def work(self, job: Job) -> list[list[Request]]:
        return [job.test_requests("encode_tokens")]

    def run(self, job: Job) -> ProtocolResult:
        (requests,) = self.work(job)
        check_token_space(job, requests)
        usable = _readable_training_clips(job)
        test = job.compute_test(requests)
        clips = [clip for index in usable if (clip := job.train[index].clip)]
        labels = np.array(job.labels([job.train[index] for index in usable]))
        contents = [(job.engine.file_hashes[clip.path], clip.segment) for clip in clips]
        seen = digest(contents, job.model.sampling, job.model.preprocess, job.facts.mirror_safe)
        return self.train_and_rank(job, test, usable, seen, _Augmented(job, clips, labels).batches)


def _readable_training_clips(job: Job) -> list[int]:
    """Open every training video once now, so that no bad one ends the run hours in."""
    engine, reasons = job.engine, {}
    namespace, clips = engine.namespace(job.model), [sample.clip for sample in job.train if sample.clip]
    engine.file_hashes.compute(clip.path for clip in clips)
    keys = [digest("readable", engine.file_hashes[clip.path], clip.segment) for clip in clips]
    unknown = [index for index, key in enumerate(keys) if not namespace.holds(key)]
    calls = ((clips[index], Sampling(1), Preprocess((8, 8))) for index in unknown)
    with progress_bar(transient=True) as progress:
        for done, (index, result) in enumerate(zip(unknown, engine.pool.map(decode, calls), strict=True), 1):
            if isinstance(result, VideoError):
                reasons[index] = job.failed_in_training[job.train[index]] = result.reason
            else:
                namespace.put(keys[index], True)
            progress("Checking the training videos", done, len(unknown))
    return [index for index in range(len(clips)) if index not in reasons]


@dataclass
class _Augmented:
    job: Job
    clips: Sequence[Clip]
    labels: Any
    clips_a_call: int = _CLIPS_A_CALL

    def batches(self, epoch: int, steps: list[Any]) -> Iterator[tuple[Any, Any]]:
        import torch

        from fibbench.engine.tensors import to_device
        from fibbench.tools.heads.augment import augmented_clip, mix

        job, model = self.job, self.job.model
        assert model.sampling and model.preprocess
        generator = np.random.default_rng([job.seed, epoch, 1])
        seeds = generator.integers(2**63, size=len(self.clips)).tolist()
        recipe = model.sampling.count, model.preprocess.size, job.facts.mirror_safe
        calls = ((self.clips[index], *recipe, seeds[index]) for step in steps for index in step)
        decoded = job.engine.pool.map(augmented_clip, calls, ahead=len(steps[0]))
        model.load()
        for step in steps:
            clips = list(islice(decoded, len(step)))
            for error in (clip for clip in clips if isinstance(clip, VideoError)):
                raise RunError(
                    f"{error} It could be read when training began. Run the command again to resume."
                )
            labels = torch.from_numpy(self.labels[step]).to(model.device)
            shares = torch.nn.functional.one_hot(labels, len(job.classes)).float()
            pixels = to_device(clips, model.device).unflatten(0, (len(clips), -1))
            pixels, shares = mix(pixels, shares, generator)
            yield self._tokens(pixels, model.preprocess), shares

    def _tokens(self, pixels: Any, preprocess: Preprocess) -> Any:
        import torch

        from fibbench.engine.tensors import normalise

        model = self.job.model
        size = min(self.job.engine.batch_size or len(pixels), self.clips_a_call)

        def encode() -> list[Any]:
            inputs = (normalise(part, preprocess, model.dtype) for part in pixels.split(size))
            return [torch.as_tensor(model.adapter.encode_tokens(clips)) for clips in inputs]

        try:
            parts = guarded(model, "encode_tokens", size, encode)
        except BatchTooLargeError:
            if size == 1:
                raise
            self.clips_a_call = size // 2
            return self._tokens(pixels, preprocess)
        tokens = torch.cat(parts).to(model.device, torch.float32)
        if tokens.ndim != 3 or len(tokens) != len(pixels) or not tokens.isfinite().all():
            raise RunError(
                f"{model.name}.encode_tokens returned NaN, infinity or a wrong shape for training clips."
            )
        return tokens
