"""Applying `--sampling` and `--resize` to a model, and to the models that feed it."""

from __future__ import annotations

from dataclasses import replace

from fibbench.engine.models import Model
from fibbench.model import Preprocess


def with_frame_options(model: Model, rule: str | None, resize: str | None) -> Model:
    """The model with these settings. One that changes nothing is not noted, and so is the default run."""
    if model.sampling is None:
        return model
    inputs = {name: with_frame_options(source, rule, resize) for name, source in model.inputs.items()}
    changed = {key: value for source in inputs.values() for key, value in source.frame_options.items()}
    sampling, preprocess, square = (
        replace(model.sampling, rule=rule or model.sampling.rule),
        model.imposed,
        None,
    )
    if sampling != model.sampling:
        changed["sampling"] = sampling.rule
    if resize and not model.inputs:
        if model.preprocess is None:
            square = changed["resize"] = resize
        elif resize != _way_of_resizing(model.preprocess):
            preprocess, changed["resize"] = _resized_by(resize, model.preprocess), resize
    return replace(
        model,
        sampling=sampling,
        imposed=preprocess,
        square=square,
        inputs=inputs,
        frame_options=dict(sorted(changed.items())),
    )


def _way_of_resizing(preprocess: Preprocess) -> str | None:
    """`None` for one that both changes a frame's shape and crops it."""
    if isinstance(preprocess.resize, int):
        return "crop"
    return "squash" if preprocess.resize == preprocess.size else None


def _resized_by(resize: str, preprocess: Preprocess) -> Preprocess:
    if resize == "squash":
        return replace(preprocess, resize=preprocess.size, crop=None)
    return replace(preprocess, resize=max(preprocess.size), crop=preprocess.size)
