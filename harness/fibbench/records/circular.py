"""Whether a run helped to make the splits that it is scored on.

A run's id changes with its splits, so a splits file knows its voters by hashes of what does not change.
"""

from __future__ import annotations

from collections.abc import Collection

import pyarrow as pa

from fibbench.files import digest
from fibbench.records import samples as columns
from fibbench.records.setup import InputModel, ModelSetup, Setup


def voter_keys(setup: Setup, table: pa.Table) -> list[str]:
    """Hash a run's ranks and, apart from them, what would give the same ranks again under another name."""
    scored, model = columns.scored(table), setup.model
    keys = [digest("ranks", scored["id"].to_pylist(), scored["rank"].to_pylist())]
    if setup.imported and setup.inputs_digest:
        keys.append(digest("file", setup.inputs_digest))
    elif model.fingerprint:
        # Another seed, precision or training subset is still the model that voted.
        frames = setup.sampling and setup.sampling.count
        weights = (model.class_name, model.fingerprint, model.state_digest, model.changed)
        keys.append(digest("model", weights, setup.protocol.name, frames, setup.ablation))
    return [key[:16] for key in keys]


def weights_key(model: ModelSetup | InputModel) -> str | None:
    """Hash a model's weights. It makes every run of that model circular, as befits the one that made tags."""
    return (
        model.fingerprint and digest("weights", model.facts.checkpoint or model.name, model.fingerprint)[:16]
    )


def is_voter(setup: Setup, table: pa.Table, voters: Collection[str]) -> bool:
    """Whether this run is among the voters that a splits file remembers."""
    if not voters:
        return False
    weights = [weights_key(setup.model), *map(weights_key, setup.model.inputs.values())]
    return any(key in voters for key in (*voter_keys(setup, table), *weights))
