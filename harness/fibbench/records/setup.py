"""Everything that is known about a run apart from its samples' outcomes."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from fibbench.files import digest
from fibbench.model import ModelFacts, Preprocess, Sampling
from fibbench.redaction import publishable, publishable_text
from fibbench.task import Kind

Text = Annotated[str, AfterValidator(publishable_text)]
Options = Annotated[dict[str, Any], AfterValidator(publishable)]


class Frozen(BaseModel):
    # Building each validator at its first use keeps the import quick.
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid", defer_build=True)


class Coverage(Frozen):
    expected: int
    scored: int
    missing: int = 0
    unreadable: int = 0


class InputModel(Frozen):
    """A model whose outputs another one reads."""

    name: str
    options: Options = {}
    fingerprint: Text | None = None
    facts: ModelFacts = ModelFacts()


class ModelSetup(Frozen):
    label: Text
    name: Text
    """The registered name."""
    options: Options = {}
    changed: Options = {}
    class_name: str | None = None
    fingerprint: Text | None = None
    """The adapter's own, which does not depend on the seed."""
    state_digest: str | None = None
    """Hash of a third-party adapter's source, the files that its options name and the weights it holds."""
    facts: ModelFacts = ModelFacts()
    inputs: dict[str, InputModel] = {}


class SplitsSetup(Frozen):
    source: Text
    origin: Literal["authors", "task", "fibbench", "user"]
    digest: str


class TaskSetup(Frozen):
    name: Text
    dataset: str
    kind: Kind
    options: Options = {}
    standard_size: bool = False
    """The evaluation list has a published edition's size. Otherwise the run is labelled a sample."""
    generated: bool = False
    texts_digest: str | None = None
    """Stands for the captions or questions, which a record never holds."""
    splits: SplitsSetup | None = None
    notes: list[Text] = []

    @property
    def labels(self) -> list[str]:
        return ["generated"] if self.generated else [] if self.standard_size else ["sample"]


class ProtocolSetup(Frozen):
    name: str
    options: Options = {}
    changed: Options = {}
    depth: Annotated[int, Field(ge=1)] | None = None
    """The number of answers given to a sample, where they are not all ranked. With 1 there is no top-5."""
    details: Options = {}
    """What the protocol found or chose. Runs are ranked together only if `gallery_digest` agrees."""


class Setup(Frozen):
    model: ModelSetup
    task: TaskSetup
    protocol: ProtocolSetup
    sampling: Sampling | None = None
    preprocess: Preprocess | None = None
    device: str | None = None
    dtype: str | None = None
    seed: int = 0
    limit: int | None = None
    train_per_class: int | None = None
    train_share: float | None = None
    allow_missing: bool = False
    ablation: str | None = None
    intact_run: str | None = None
    """The id of the run that an ablation is measured against."""
    inputs_digest: str | None = None
    """Stands for the evaluated videos' contents, or for an imported file."""
    training_digest: str | None = None
    """Stands for the training samples."""
    results_digest: str | None = None
    """Hash of the ranks of a model without a fingerprint, so that other results get another record."""
    resampled: Literal["groups", "clips"] = "groups"
    imported: bool = False
    train_coverage: Coverage | None = None
    timings: dict[str, float] = {}
    command: Text = ""
    versions: dict[str, str] = {}

    @property
    def labels(self) -> list[str]:
        """What a reader must know before quoting the score."""
        flags = {"partial": self.limit is not None, "imported": self.imported}
        return self.task.labels + [label for label, applies in flags.items() if applies]

    @property
    def lost_training(self) -> bool:
        trained = self.train_coverage
        return trained is not None and trained.scored < trained.expected

    def settings(self) -> dict[str, Any]:
        return settings_in(self.model_dump(mode="json"))


def settings_in(setup: dict[str, Any]) -> dict[str, Any]:
    """What tells a run from another: all but what it found out, and how long that took."""
    inputs = {key: _without(model, "facts") for key, model in setup["model"].get("inputs", {}).items()}
    parts = {
        "model": _without(setup["model"], "facts", "changed") | {"inputs": inputs},
        "task": _without(setup["task"], "notes"),
        "protocol": _without(setup["protocol"], "details", "changed"),
    }
    return without_unset(_without(setup, "train_coverage", "timings", "command", "versions") | parts)


def id_of(setup: dict[str, Any]) -> str:
    """Takes the setup as stored, so that the defaults of a later release do not enter an old record's id."""
    return digest(settings_in(setup), setup["protocol"].get("details", {}).get("gallery_digest"))[:12]


def without_unset(settings: dict[str, Any]) -> dict[str, Any]:
    """Leave out what is empty, so that a run still replaces its record after a setting is added."""
    return {
        key: without_unset(value) if isinstance(value, dict) and key != "options" else value
        for key, value in settings.items()
        if value
    }


def _without(fields: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key not in keys}
