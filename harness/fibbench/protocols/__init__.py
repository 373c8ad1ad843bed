"""Protocols turn a model's outputs into ranks. A protocol's fields are its `-P` options."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from fibbench.engine import Model
from fibbench.errors import InputError
from fibbench.plugins import PROTOCOLS, Built, changed_options, resolve_options
from fibbench.protocols.job import Job, Protocol, ProtocolResult, Ranked
from fibbench.task import Kind
from fibbench.terminal import did_you_mean

__all__ = ["Job", "Protocol", "ProtocolResult", "Ranked", "choose_protocol"]

# In order of preference, for a model that names no default for the task. Other plugins follow by name.
_PREFERRED = (
    "linear",
    "attentive",
    "videoglue",
    "head",
    "zero-shot",
    "retrieval",
    "rank",
    "choose",
    "generate",
)


def choose_protocol(
    name: str | None, options: Mapping[str, Any], model: Model, task: str, kind: Kind
) -> Built:
    """The wanted protocol, or else the model's default, once it is known to fit both model and task."""
    found = {each.name: each.factory for each in PROTOCOLS.listings() if each.factory}
    installed = {key: found[key] for key in (*_PREFERRED, *found)}
    for_kind = {key: protocol for key, protocol in installed.items() if kind in protocol.kinds}
    fitting = [key for key, protocol in for_kind.items() if not protocol.lacks(model)]
    if name is not None and name not in installed:
        raise InputError(
            f"There is no protocol named {name!r}.{did_you_mean(name, installed)} "
            f"The protocols are {', '.join(installed)}."
        )
    if not fitting:
        needs = "; ".join(f"{key} needs {protocol.lacks(model)}" for key, protocol in for_kind.items())
        raise InputError(f"{model.name} cannot run the {kind} task {task}: {needs}. Choose another model.")
    if name is None:
        default = getattr(model.adapter, "protocol", None)
        name = default if default in fitting else fitting[0]
    if name not in fitting:
        cause = f"it needs {installed[name].lacks(model)}" if name in for_kind else f"that is a {kind} task"
        raise InputError(
            f"The protocol {name} cannot run {model.name} on {task}: {cause}. "
            f"Use --protocol {' or '.join(fitting)}."
        )
    factory = installed[name]
    resolved = resolve_options(factory, options, flag="-P", owner=f"The protocol {name}")
    return Built(name, factory(**resolved), resolved, changed_options(factory, resolved))
