"""A checkpoint on the Hugging Face hub or on disk: its identity and its small files, without torch."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property, wraps
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from fibbench import InputError, ModelFacts, RunError
from fibbench.sources import refuse_lfs_pointer
from fibbench_adapters.shared import hub
from fibbench_adapters.shared.local_files import (
    Snapshot,
    is_beside_model,
    model_files,
    one_copy,
    stamps,
    tensor_names,
)
from fibbench_adapters.shared.unused_weights import refuse_lora

WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pth", ".pt", ".ckpt")
PEFT_CONFIG, PEFT_WEIGHTS = "adapter_config.json", ("adapter_model.safetensors", "adapter_model.bin")
_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")

_T = TypeVar("_T")


class checkpoint_property(cached_property[_T]):
    """A `cached_property` of a `Checkpoint` or its adapter, kept until `fingerprint` finds new content."""

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        derived = (instance if isinstance(instance, Checkpoint) else instance.checkpoint).derived
        if (name := self.func.__qualname__) not in derived:
            derived[name] = self.func(instance)
        return derived[name]


class Checkpoint:
    """A hub id, a folder or a file. Nothing is read until it is asked for.

    `option` is how the user names it on the command line, for messages. `member` picks one weights file
    of a folder or hub id that holds several. A PEFT adapter is refused unless the caller `takes_peft`. It
    then has its base model's files too, and the caller merges it in after loading.
    """

    def __init__(
        self,
        source: str | Path,
        revision: str | None = None,
        option: str = "-M checkpoint",
        member: str | None = None,
        takes_peft: bool = False,
    ) -> None:
        self.source = str(source)
        self.option = option
        self.member = member
        self.derived: dict[str, Any] = {}
        """The values of the `checkpoint_property`s that were computed from this content."""
        self._revision, self._takes_peft = revision, takes_peft
        self._snapshot: Snapshot | None = None

    def __str__(self) -> str:
        return self.source

    @cached_property
    def local(self) -> Path | None:
        """Return the folder or file, or `None` for a hub id."""
        path = Path(self.source).expanduser()
        if self.member and path.is_dir():
            if not (path / self.member).is_file():
                raise InputError(f"The checkpoint {self} has no {self.member}.")
            path /= self.member
        if self.source.strip() and path.exists():
            return path.absolute()
        if not _HUB_ID.fullmatch(self.source) or path.suffix in WEIGHT_SUFFIXES:
            raise InputError(
                f"The checkpoint {self.source!r} is neither a folder or file that exists nor a hub id "
                f"(OWNER/NAME). Check {self.option}."
            )
        return None

    @property
    def name(self) -> str:
        """Return the hub id, or the last part of the path: a record never holds a whole path."""
        if self.local:
            return self.local.name if self.local.is_file() else self.local.resolve().name
        return f"{self.source}/{self.member}" if self.member else self.source

    @checkpoint_property
    def revision(self) -> str:
        """The hub commit that everything is read from, or a digest of the content last fingerprinted."""
        if self.local:
            self._snapshot = self._snapshot or Snapshot.take(self._local_files())
            return f"xxh3:{self._snapshot.digest}"
        from huggingface_hub import resolve_revision

        with self._hub_errors():
            return resolve_revision(self.source, revision=self._revision).resolved

    def fingerprint(self, *libraries: str) -> str:
        """Identify the content as it is now, and the versions of the distributions that run it.

        Local files are hashed again only if the file system shows a change.
        """
        if old := self._snapshot:
            self._snapshot = old.updated(self._local_files())
            if self._snapshot.digest != old.digest:
                self.derived.clear()
        if base := self.base:
            before = base.revision
            base.fingerprint()
            if base.revision != before:
                self.derived.clear()
        self._refuse_unapplied_weights()
        content = self.revision if self.local or not self.member else f"{self.revision}/{self.member}"
        if self.has_peft_adapter:
            content, libraries = f"{content} on {(self.base or self).revision}", (*libraries, "peft")
        return " ".join([content, *(f"{library}=={version(library)}" for library in libraries)])

    @checkpoint_property
    def own_files(self) -> tuple[str, ...]:
        """List the names of the files in its own folder or repository."""
        if self.local:
            return tuple(model_files(self.local)) if self.local.is_dir() else (self.local.name,)
        with self._hub_errors():
            return hub.list_files(self.source, self.revision, self._revision)

    @checkpoint_property
    def files(self) -> tuple[str, ...]:
        """List the names of its files and, of a PEFT adapter, its base model's."""
        return tuple(dict.fromkeys([*self.own_files, *(self.base.files if self.base else ())]))

    @property
    def has_peft_adapter(self) -> bool:
        """Whether it holds a PEFT adapter, alone or beside a whole model."""
        return any(name in self.own_files for name in PEFT_WEIGHTS)

    @checkpoint_property
    def base(self) -> Checkpoint | None:
        """Return the model that its PEFT adapter's config names, unless it holds a whole model itself."""
        if not (self._takes_peft and self.has_peft_adapter):
            return None
        if _model_weights(name for name in self.own_files if "/" not in name):
            return None
        if PEFT_CONFIG not in self.own_files:
            raise InputError(f"The PEFT adapter {self} has no {PEFT_CONFIG}. Save it with `save_pretrained`.")
        config = self.read_json(PEFT_CONFIG)
        option = f"base_model_name_or_path in its {PEFT_CONFIG}"
        if not isinstance(source := config.get("base_model_name_or_path"), str):
            raise InputError(f"The PEFT adapter {self} does not name its base model. Set {option}.")
        return Checkpoint(source, config.get("revision"), option)

    def file(self, *names: str) -> Path:
        """Return the path of the first of these files that it has, downloading it if need be."""
        name = next((name for name in names if name in self.own_files), None)
        if name is None and self.base:
            return self.base.file(*names)
        if name is None:
            raise InputError(
                f"The checkpoint {self} has no {' or '.join(names)}. "
                f"Give {self.option} a hub id or a folder that has one."
            )
        if self.local:
            path = self.local / name if self.local.is_dir() else self.local
            refuse_lfs_pointer(path)
            return path
        from huggingface_hub import hf_hub_download

        with self._hub_errors():
            return Path(hf_hub_download(self.source, name, revision=self.revision))

    def weights_file(self, *names: str) -> Path:
        """Return the file that the user named or, of a folder or hub id, the first of these."""
        if self.local and self.local.is_file():
            return self.local
        return self.file(self.member) if self.member else self.file(*names)

    def read_json(self, *names: str) -> dict[str, Any]:
        """Parse the first of these JSON files that it has."""
        self._refuse_lone_file()
        path = self.file(*names)
        try:
            content = json.loads(path.read_bytes())
        except ValueError as error:
            raise InputError(f"{path} is not valid JSON ({error}). Save or download it again.") from error
        if not isinstance(content, dict):
            raise InputError(f"{path} should hold a JSON object. Save or download it again.")
        return content

    @checkpoint_property
    def config(self) -> dict[str, Any]:
        """Parse its config.json."""
        return self.read_json("config.json")

    def folder(self, weights: bool = True) -> Path:
        """Return a folder for `from_pretrained`: the configs, the tokenizer and one copy of the weights."""
        self._refuse_lone_file()
        if weights:
            self._refuse_unapplied_weights()
        if not (self._takes_peft and self.has_peft_adapter):
            return self._own_folder(weights)
        # The adapter's own files stay out, or transformers would apply it and check nothing.
        view = Path(self._temporary_folder.name)
        for checkpoint in filter(None, (self, self.base)):
            folder = checkpoint._own_folder(weights)
            for name in set(model_files(folder)) - {PEFT_CONFIG, *PEFT_WEIGHTS}:
                if not (view / name).exists():
                    (view / name).parent.mkdir(exist_ok=True)
                    (view / name).symlink_to(folder / name)
        return view

    def weights_files(self) -> list[Path]:
        """Return the file or shards with the whole model: in a usual format, or the only one of any."""
        folder = self.folder()
        names = [name for name in model_files(folder) if "/" not in name]
        any_kind = [name for name in names if name.endswith(WEIGHT_SUFFIXES)]
        return [folder / name for name in _model_weights(names) or (any_kind if len(any_kind) == 1 else ())]

    def model_type(self, *accepted: str) -> str:
        """Return the `model_type` in its config, and refuse one that is not among these."""
        found = self.config.get("model_type")
        if found not in accepted:
            raise InputError(
                f"The checkpoint {self} is of type {found!r}, and this model takes {' or '.join(accepted)}. "
                "`fibbench list models` shows the other models."
            )
        return found

    def describe(self, default: ModelFacts, known: Mapping[str, ModelFacts] | None = None) -> ModelFacts:
        """Return its facts: the default's, an entry of `known`, or undeclared ones."""
        table = {} if self.local else {str(default.checkpoint): default, **(known or {})}
        facts = table.get(self.name, ModelFacts())
        summary = facts.summary or default.summary
        return replace(facts, summary=summary, checkpoint=self.name, revision=self.revision)

    @checkpoint_property
    def _temporary_folder(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(prefix="fibbench-")

    def _own_folder(self, weights: bool) -> Path:
        self._refuse_lone_file()
        names = [name for name in self.own_files if is_beside_model(name)]
        large = _model_weights(names) if weights else []
        if self.local:
            for name in large:
                refuse_lfs_pointer(self.local / name)
            return self.local
        small = [name for name in names if name.endswith((".json", ".txt", ".model", ".jinja"))]
        paths = [self.file(name) for name in small + large] or [self.file("config.json")]
        return min((path.parent for path in paths), key=lambda folder: len(folder.parts))

    def _refuse_unapplied_weights(self) -> None:
        """Refuse them before the cache is asked, where the base model's outputs may lie."""
        if self.has_peft_adapter and not (self._takes_peft and find_spec("peft")):
            remedy = "Install `fibbench[peft]`, or merge" if self._takes_peft else "Merge"
            raise InputError(
                f"The checkpoint {self} holds a PEFT adapter, which cannot be applied here. {remedy} it into "
                "its base model (`merge_and_unload`) and save the result in a new folder."
            )
        for path in self._local_files().values():
            if path.suffix == ".safetensors" and path.name not in PEFT_WEIGHTS:
                refuse_lora(tensor_names(path), self)

    def _refuse_lone_file(self) -> None:
        if self.local and self.local.is_file():
            raise InputError(f"{self} is one file. Give {self.option} the folder that also has its config.")

    def _local_files(self) -> dict[str, Path]:
        if self.local and self.local.is_dir():
            return {name: self.local / name for name in model_files(self.local)}
        return {"": self.local} if self.local else {}

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Refuse whatever the block read if a local file was written meanwhile, even to its old content."""
        before = stamps(self._local_files())
        try:
            with self.base.unchanged() if self.base else nullcontext():
                yield
        finally:
            if stamps(self._local_files()) != before:
                raise RunError(
                    f"The checkpoint {self} changed while it was being loaded, so a score could belong to "
                    "other weights than its record names. If a training job is saving there, evaluate a copy."
                )

    @contextmanager
    def _hub_errors(self) -> Iterator[None]:
        from huggingface_hub import errors

        try:
            yield
        except (
            errors.HTTPError,
            errors.EntryNotFoundError,
            errors.RevisionResolutionError,
            errors.HFValidationError,
        ) as error:
            raise InputError(
                f"The checkpoint {self} is not on this disk, and {hub.cause_of(error, self._revision)}.\n"
                f"If you have a copy, or can download one elsewhere, pass it with {self.option}=FOLDER."
            ) from error


def refusing_changes(load: Callable[[Any, str, str], None]) -> Callable[[Any, str, str], None]:
    """Make an adapter's `load` fail if the files of its `checkpoint` are written while it runs."""

    @wraps(load)
    def checked(self: Any, device: str, dtype: str) -> None:
        with self.checkpoint.unchanged() if self.checkpoint else nullcontext():
            load(self, device, dtype)

    return checked


class CheckpointFacts:
    """An adapter's `facts`: the default checkpoint's on the class, those of its `checkpoint` on an instance.

    `known` holds the facts of other hub ids. `describe` replaces the instance's part.
    """

    def __init__(
        self,
        default: ModelFacts,
        known: Mapping[str, ModelFacts] | None = None,
        describe: Callable[[Any, ModelFacts], ModelFacts] | None = None,
    ) -> None:
        self._default, self._known, self._describe = default, known, describe

    def __get__(self, adapter: Any, owner: type | None = None) -> ModelFacts:
        if adapter is None:
            return self._default
        if self._describe:
            return self._describe(adapter, self._default)
        return adapter.checkpoint.describe(self._default, self._known)


def _model_weights(names: Iterable[str]) -> list[str]:
    return one_copy([name for name in names if name not in PEFT_WEIGHTS])
