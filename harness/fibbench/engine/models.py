"""An adapter as the engine sees it: what it declares, and the identity of its outputs."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, get_args

from fibbench.engine.allocator import reuse_freed_memory
from fibbench.engine.hardware import keep_float32_whole, resolve_device, resolve_dtype
from fibbench.engine.requests import Ability, Ablation, View
from fibbench.errors import FibbenchError, InputError, RunError
from fibbench.files import digest
from fibbench.model import Input, ModelFacts, Preprocess, Question, Sampling
from fibbench.registry import MODELS, Built
from fibbench.settings import DTYPES, EngineSettings
from fibbench.task import Clip

# Raise this with any change to the pixels that a request is given, or to how an output is stored.
_PIPELINE_VERSION = 1
_DEEPEST_INPUTS = 4


@dataclass
class _Session:
    """The state of one adapter object, shared by the `Model`s that wrap it."""

    loaded: bool = False
    restored: Path | None = None
    token: str = field(default_factory=lambda: uuid.uuid4().hex)


@dataclass(frozen=True, eq=False)
class Model:
    built: Built
    device: str
    dtype: str
    sampling: Sampling | None
    """`None` for a model that sees no video."""
    inputs: Mapping[str, Model] = field(default_factory=dict)
    start: Model | None = None
    question: Question | None = None
    """What this model is asked about each frame, when it is another model's input."""
    imposed: Preprocess | None = None
    """A protocol's preprocessing, in place of the adapter's."""
    fitted: Path | None = None
    session: _Session = field(default_factory=_Session)

    @property
    def name(self) -> str:
        return self.built.name

    @property
    def adapter(self) -> Any:
        return self.built.instance

    @property
    def class_path(self) -> str:
        return f"{type(self.adapter).__module__}:{type(self.adapter).__qualname__}"

    @cached_property
    def preprocess(self) -> Preprocess | None:
        return self.imposed or _declared(self.built, "preprocess", Preprocess)

    @cached_property
    def facts(self) -> ModelFacts:
        return _declared(self.built, "facts", ModelFacts) or ModelFacts()

    @cached_property
    def fingerprint(self) -> str | None:
        if not self.can("fingerprint"):
            return None
        with blaming(self.name, "fingerprint"):
            fingerprint = self.adapter.fingerprint()
        if not isinstance(fingerprint, str | None):
            raise RunError(f"{self.name}.fingerprint returned {type(fingerprint).__name__}, not a string.")
        return fingerprint

    @property
    def named_models(self) -> list[Model]:
        return [*self.inputs.values(), *([self.start] if self.start else [])]

    @property
    def is_cacheable(self) -> bool:
        return self.fingerprint is not None and all(model.is_cacheable for model in self.named_models)

    @cached_property
    def identity(self) -> str:
        """Stands for all that an output depends on, apart from its request."""
        neutral = getattr(self.adapter, "neutral_options", ())
        options = {key: value for key, value in self.built.options.items() if key not in neutral}
        return digest(
            (_PIPELINE_VERSION, version("av"), version("pillow")),
            (self.class_path, options, self.dtype),
            self.session.token if self.fingerprint is None else self.fingerprint,
            [model.identity for model in self.named_models],
        )

    def can(self, *abilities: str) -> bool:
        """Whether it has any of the abilities."""
        return any(callable(getattr(self.adapter, ability, None)) for ability in abilities)

    def view(self, clip: Clip | None, ablation: Ablation | None = None) -> View | None:
        if self.sampling is None:
            return None
        assert clip is not None, "samples without a video are set aside before any request is made"
        return View(clip, self.sampling, self.preprocess, ablation)

    def load(self) -> None:
        if not self.session.loaded:
            keep_float32_whole(self.device, self.dtype)
            if self.can("load"):
                with blaming(self.name, "load"):
                    self.adapter.load(self.device, self.dtype)
                if self.device == "cpu":
                    reuse_freed_memory()
            self.session.loaded = True
        if self.fitted and self.session.restored != self.fitted:
            with blaming(self.name, "restore"):
                self.adapter.restore(self.fitted)
            self.session.restored = self.fitted


@contextmanager
def blaming(model: str, action: str) -> Iterator[None]:
    """Turn whatever an adapter raises into a message that names it."""
    try:
        yield
    except (FibbenchError, OSError):
        raise
    except Exception as error:
        raise RunError(
            f"The model {model} failed in `{action}`: {type(error).__name__}: {error}\n"
            "Finished work is kept. With --debug, fibbench shows where it failed."
        ) from error


def open_model(
    wanted: Any,
    options: Mapping[str, Any],
    settings: EngineSettings,
    frames: int | None = None,
    depth: int = 0,
) -> Model:
    """Build an adapter and the models that it names. Nothing is loaded."""
    built = MODELS.build(wanted, options)
    if depth > _DEEPEST_INPUTS:
        raise InputError(f"The inputs of {built.name} name each other in a circle.")
    device = resolve_device(settings.device)
    has_dtype = hasattr(built.instance, "load") or _declared(built, "preprocess", Preprocess)
    dtypes = getattr(built.instance, "dtypes", DTYPES[1:] if has_dtype else ("float32",))
    model = Model(built, device, resolve_dtype(settings.dtype, device, dtypes), _sampling(built, frames))
    if not model.can(*get_args(Ability)):
        raise InputError(f"{built.name} is not a model: it has none of {', '.join(get_args(Ability))}.")

    def open_input(wanted: Input) -> Model:
        count = wanted.frames or (model.sampling.count if model.sampling else None)
        source = open_model(wanted.model, wanted.options, settings, count, depth + 1)
        needed = "generate" if wanted.question else "encode_frames"
        if source.sampling is None or not source.can(needed):
            raise InputError(f"{source.name} cannot feed {built.name}, which needs `{needed}` on frames.")
        return replace(source, question=wanted.question)

    inputs = {key: open_input(value) for key, value in (_declared(built, "inputs", Mapping) or {}).items()}
    start = _declared(built, "starts_from", Input)
    starter = open_model(start.model, start.options, settings, start.frames, depth + 1) if start else None
    return replace(model, inputs=inputs, start=starter)


def _declared(built: Built, attribute: str, expected: type) -> Any:
    with blaming(built.name, attribute):
        # `getattr` with a default would hide an AttributeError inside a property.
        declares = hasattr(type(built.instance), attribute) or hasattr(built.instance, attribute)
        value = getattr(built.instance, attribute) if declares else None
    if value is not None and not isinstance(value, expected):
        raise InputError(f"{built.name}.{attribute} must be {expected.__name__}, not {type(value).__name__}.")
    return value


def _sampling(built: Built, frames: int | None) -> Sampling | None:
    sampling, count = _declared(built, "sampling", Sampling), _declared(built, "frames", int)
    if sampling is None and count == 0:
        return None
    try:
        sampling = sampling or Sampling(count or 8)
        if frames and frames != sampling.count and sampling.fixed:
            raise InputError(
                f"{built.name} takes exactly {sampling.count} frames. Leave out --frames {frames}."
            )
        return replace(sampling, count=frames or sampling.count)
    except ValueError as error:
        raise InputError(f"{built.name} cannot be given these frames: {error}.") from error
