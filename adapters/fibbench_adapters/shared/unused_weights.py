"""Weights that a checkpoint holds and the model does not use: refused if they would change it, else named."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from functools import cache

from fibbench import InputError
from fibbench.sources import inform

_LORA = re.compile(r"(^|[._])lora([._]|$)", re.IGNORECASE)
# Tables that older versions of a model saved and newer ones compute, and what only pre-training reads.
_NO_EFFECT = re.compile(
    r"(position_ids|relative_position_index|inv_freq|num_batches_tracked|masked_bias|causal_mask"
    r"|embeddings\.mask_token)$"
)


def refuse_lora(names: Iterable[str], source: object) -> None:
    """Refuse LoRA weights among a model's own. The scale at which they apply is not stored with them."""
    if lora := [name for name in names if _LORA.search(name)]:
        raise InputError(
            f"The checkpoint {source} holds LoRA weights that are not merged into the model: {some(lora)}. "
            "Merge them (in peft, with `merge_and_unload`) and save the model again."
        )


def account_for_unused(names: Collection[str], parts: Collection[str], source: object) -> None:
    """Refuse unused weights inside the model's top-level `parts`, and name the others, such as heads."""
    refuse_lora(names, source)
    names = [name for name in names if not _NO_EFFECT.search(name)]
    inside = tuple(f"{part}." for part in parts)
    if spare := [name for name in names if name.startswith(inside)]:
        raise InputError(
            f"The checkpoint {source} has weights that this model has no place for: {some(spare)}. "
            "It is of another architecture, or its config does not belong to its weights."
        )
    name_unused(names, source)


def name_unused(names: Collection[str], source: object) -> None:
    """Tell the user, once, that these weights are not used."""
    if names:
        _inform_once(f"Not used from the checkpoint {source}: {some(_outer_names(names), 6)}.")


def some(names: Collection[str], count: int = 4) -> str:
    """List the first few names in alphabetical order, and count the rest."""
    more = f" and {len(names) - count} more" if len(names) > count else ""
    return ", ".join(sorted(names)[:count]) + more


def _outer_names(names: Iterable[str]) -> set[str]:
    """Shorten each name to its first two parts, so that a whole decoder takes a few words."""
    return {re.sub(r"^([^.]+\.[^.]+)\..*", r"\1.*", name) for name in names}


@cache
def _inform_once(message: str) -> None:
    inform(message)
