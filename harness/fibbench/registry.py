"""Finding models and tasks by name. A plugin is imported only when it is asked for."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from fibbench.errors import FibbenchError, InputError, RunError
from fibbench.options import changed_options, did_you_mean, resolve_options


@dataclass(frozen=True)
class Listing:
    """One registered name, with its class or with what is wrong with it."""

    name: str
    factory: Any = None
    problem: str | None = None


@dataclass(frozen=True)
class Built:
    name: str
    instance: Any
    options: Mapping[str, Any]
    """Every option, defaults included."""
    changed: Mapping[str, Any]
    """The options that differ from their defaults."""
    source: Any = None
    """The name, class or object that it was built from."""


@dataclass
class Registry:
    group: str
    noun: str
    flag: str

    @cached_property
    def _entries(self) -> dict[str, list[EntryPoint]]:
        by_name = defaultdict(list)
        for entry in entry_points(group=self.group):
            by_name[entry.name].append(entry)
        return dict(sorted(by_name.items()))

    def listings(self) -> Iterator[Listing]:
        for name in self._entries:
            try:
                yield Listing(name, self.find(name))
            except InputError as error:
                yield Listing(name, problem=str(error))

    def find(self, name: str) -> Any:
        """Import the class that a registered name or `module:Class` stands for."""
        entry = self._entry(name)
        try:
            factory = entry.load()
        except (Exception, SystemExit) as error:
            raise InputError(
                f"The {self.noun} {name!r} ({_provider(entry)}) cannot be imported: "
                f"{type(error).__name__}: {error}"
            ) from error
        if not callable(factory):
            raise InputError(f"The {self.noun} {name!r} ({_provider(entry)}) is not a class.")
        return factory

    def build(self, wanted: Any, options: Mapping[str, Any]) -> Built:
        """Construct a name or a class with its options. An object is taken as it is."""
        if not isinstance(wanted, str | type):
            if options:
                raise InputError(f"Options cannot be given to a {self.noun} that is already built.")
            return Built(type(wanted).__name__, wanted, {}, {}, wanted)
        name, factory = (wanted, self.find(wanted)) if isinstance(wanted, str) else (wanted.__name__, wanted)
        owner = f"The {self.noun} {name}"
        resolved = resolve_options(factory, options, flag=self.flag, owner=owner)
        try:
            instance = factory(**resolved)
        except (FibbenchError, OSError):
            raise
        except ValueError as error:
            raise InputError(f"{owner} refuses its options: {error}") from error
        except (Exception, SystemExit) as error:
            raise RunError(f"{owner} cannot be built: {type(error).__name__}: {error}") from error
        return Built(name, instance, resolved, changed_options(factory, resolved), wanted)

    def _entry(self, name: str) -> EntryPoint:
        if ":" in name and EntryPoint.pattern.match(name):
            # A console script does not look in the working directory, where people keep a first adapter.
            if str(Path.cwd()) not in sys.path:
                sys.path.append(str(Path.cwd()))
            return EntryPoint(name, name, self.group)
        entries = self._entries.get(name)
        if not entries:
            raise InputError(
                f"There is no {self.noun} named {name!r}.{did_you_mean(name, self._entries)} "
                f"`fibbench list {self.noun}s` shows them all."
            )
        if len(entries) > 1:
            raise InputError(
                f"The {self.noun} name {name!r} is claimed by {' and '.join(map(_provider, entries))}. "
                "Uninstall one, or name the one you want as module:Class."
            )
        return entries[0]


def _provider(entry: EntryPoint) -> str:
    return f"{entry.value} from {entry.dist.name}" if entry.dist else entry.value


MODELS = Registry("fibbench.adapters", "model", "-M")
TASKS = Registry("fibbench.tasks", "task", "-T")
