"""Taking over a third-party model's outputs from a cache that did not record their dependencies."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fibbench.engine.cache import NAMESPACES, Cache
from fibbench.engine.dependencies import Dependencies
from fibbench.engine.models import Model
from fibbench.terminal import warn

_UNVERIFIED = "unverified"


def namespace_for(cache: Cache, model: Model) -> str:
    """The name of the model's folder in the cache, after moving its older outputs there.

    They are left behind if a file that an option names is newer. If the adapter's source is newer, or it
    holds weights, nothing can be known, so they are used with a warning.
    """
    old, new = (cache.root / NAMESPACES / name for name in (model.identity, model.namespace_name))
    folder, is_doubtful = new, (new / _UNVERIFIED).exists()
    if not new.exists() and (written := _first_written(old)):
        dependencies = list(_dependencies(model))
        if not any(_is_newer(path, written) for each in dependencies for path in each.named_files):
            sources = (path for each in dependencies for path in each.source_files)
            is_doubtful = any(each.holds_weights for each in dependencies) or any(
                _is_newer(path, written) for path in sources
            )
            with suppress(OSError):  # a read-only cache is used as it is, and another run may be quicker
                if is_doubtful:
                    (old / _UNVERIFIED).touch()
                old.rename(new)
            folder = new if new.exists() else old
    if is_doubtful:
        warn(
            f"The cached outputs of {model.name} come from an earlier fibbench, and its source or weights "
            f"may have changed since. If so, run `fibbench cache prune --model {model.name}`. If not, delete "
            f"{folder / _UNVERIFIED} to end this warning."
        )
    return folder.name


def _dependencies(model: Model) -> Iterator[Dependencies]:
    yield model.session.dependencies
    for named in model.named_models:
        yield from _dependencies(named)


def _first_written(folder: Path) -> float | None:
    with suppress(OSError):
        return min((path.stat().st_mtime for path in folder.glob("*/*")), default=None)
    return None


def _is_newer(path: Path, time: float) -> bool:
    return path.stat().st_mtime > time
