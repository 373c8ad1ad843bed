"""A checkpoint on the Hugging Face hub or on disk: its identity and its small files, without torch."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property, wraps
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

from fibbench import InputError, ModelFacts, RunError
from fibbench.sources import refuse_lfs_pointer
from fibbench_adapters.shared.local_files import Snapshot, stamps
from fibbench_adapters.shared.unused_weights import refuse_lora_in_file

WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pth", ".pt", ".ckpt")
_WEIGHT_FORMATS = (r"(^|/)model(-.*)?\.safetensors$", r"(^|/)pytorch_model(-.*)?\.bin$", r"\.safetensors$")
_PEFT_WEIGHTS = re.compile(r"adapter_model\.(safetensors|bin)")
_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
# What a training script leaves beside the weights. It can be several times their size.
_TRAINING_STATE = re.compile(r"(optimizer|scheduler|scaler|rng_state|trainer_state|training_args).*|.*\.md")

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
    of a folder or hub id that holds several.
    """

    def __init__(
        self,
        source: str | Path,
        revision: str | None = None,
        option: str = "-M checkpoint",
        member: str | None = None,
    ) -> None:
        self.source = str(source)
        self.option = option
        self.member = member
        self.derived: dict[str, Any] = {}
        """The values of the `checkpoint_property`s that were computed from this content."""
        self._revision = revision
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
        self._refuse_lora()
        content = self.revision if self.local or not self.member else f"{self.revision}/{self.member}"
        return " ".join([content, *(f"{library}=={version(library)}" for library in libraries)])

    @checkpoint_property
    def files(self) -> tuple[str, ...]:
        """List the names of its files."""
        if self.local:
            return tuple(_model_files(self.local)) if self.local.is_dir() else (self.local.name,)
        with self._hub_errors():
            return _hub_files(self.source, self.revision, self._revision)

    def file(self, *names: str) -> Path:
        """Return the path of the first of these files that it has, downloading it if need be."""
        name = next((name for name in names if name in self.files), None)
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
            self._refuse_lora()
        if self.local:
            for name in _one_copy(list(self.files)) if weights else ():
                refuse_lfs_pointer(self.local / name)
            return self.local
        names = [name for name in self.files if _is_beside_model(name)]
        wanted = [name for name in names if name.endswith((".json", ".txt", ".model", ".jinja"))]
        paths = [self.file(name) for name in wanted + (_one_copy(names) if weights else [])]
        return min((path.parent for path in paths or [self.file("config.json")]), key=lambda p: len(p.parts))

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

    def _refuse_lora(self) -> None:
        """Refuse LoRA weights before the cache is asked, where the base model's outputs may lie."""
        if adapters := [name for name in self.files if _PEFT_WEIGHTS.fullmatch(name)]:
            raise InputError(
                f"The checkpoint {self} holds a PEFT adapter ({adapters[0]}), which would not be applied. "
                "Merge it into its base model (`merge_and_unload`) and save the result in a new folder."
            )
        for path in self._local_files().values():
            if path.suffix == ".safetensors":
                refuse_lora_in_file(path, self)

    def _refuse_lone_file(self) -> None:
        if self.local and self.local.is_file():
            raise InputError(f"{self} is one file. Give {self.option} the folder that also has its config.")

    def _local_files(self) -> dict[str, Path]:
        if self.local and self.local.is_dir():
            return {name: self.local / name for name in _model_files(self.local)}
        return {"": self.local} if self.local else {}

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Refuse whatever the block read if a local file was written meanwhile, even to its old content."""
        before = stamps(self._local_files())
        try:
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
                f"The checkpoint {self} is not on this disk, and {self._hub_cause(error)}.\n"
                f"If you have a copy, or can download one elsewhere, pass it with {self.option}=FOLDER."
            ) from error

    def _hub_cause(self, error: BaseException) -> str:
        from huggingface_hub import errors

        if isinstance(error, errors.GatedRepoError):
            return "the hub asks you to accept its terms on its page and run `hf auth login`"
        if isinstance(error, errors.RevisionNotFoundError):
            return f"the hub has no revision {self._revision!r} of it"
        if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
            return "the hub has no such model, or it is private (`hf auth login`)"
        if isinstance(error, errors.HfHubHTTPError):
            return f"the hub refused it (HTTP {error.response.status_code})"
        return self._hub_cause(error.__cause__) if error.__cause__ else "the hub cannot be reached"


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


def _hub_files(repository: str, commit: str, revision: str | None) -> tuple[str, ...]:
    """List the files of the commit that `revision` was resolved to."""
    from huggingface_hub import errors, get_cached_repo_tree, model_info, snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    try:
        with disable_progress_bars():
            # This also stores the commit's list of files, so that later runs need no network.
            folder = snapshot_download(repository, revision=commit, allow_patterns="config.json")
    except errors.LocalEntryNotFoundError as error:
        if not isinstance(error.__cause__, errors.HfHubHTTPError):
            raise
        folder = None
    with suppress(errors.CachedRepoTreeNotFoundError):
        return tuple(file.path for file in get_cached_repo_tree(repository, revision=commit))
    # Some mirrors of the hub serve a model's files and its description, but no tree.
    try:
        described = model_info(repository, revision=revision)
    except (errors.HTTPError, errors.OfflineModeIsEnabled):
        if folder is None:
            raise
    else:
        if described.sha == commit:
            return tuple(file.rfilename for file in described.siblings or ())
    if folder is None:
        raise RunError(f"{repository} changed on the hub while it was being read. Run the command again.")
    return tuple(_model_files(Path(folder)))  # offline, or with a cache that another program filled


def _is_beside_model(name: str) -> bool:
    """Whether a file is part of the model. Of folders, only those like `1_Pooling` count."""
    folder, _, base = name.rpartition("/")
    in_place = not folder or re.fullmatch(r"\d+_\w+|additional_chat_templates", folder)
    return bool(in_place) and not base.startswith(".") and not _TRAINING_STATE.fullmatch(base)


def _one_copy(names: list[str]) -> list[str]:
    """Pick one format of each folder's weights: the one that loaders prefer."""
    chosen = []
    for folder in sorted({name.rpartition("/")[0] for name in names}):
        inside = [name for name in names if name.rpartition("/")[0] == folder]
        formats = ([name for name in inside if re.search(form, name)] for form in _WEIGHT_FORMATS)
        chosen += next(filter(None, formats), [])
    return chosen


def _model_files(folder: Path) -> list[str]:
    paths = [*folder.glob("*"), *folder.glob("*/*")]
    names = (path.relative_to(folder).as_posix() for path in paths if path.is_file())
    return sorted(filter(_is_beside_model, names))
