"""Weights that their authors publish as one file at an address, outside the model hub."""

from __future__ import annotations

from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path, PurePosixPath

from fibbench import InputError, ModelFacts
from fibbench_adapters.shared.checkpoints import Checkpoint


@dataclass(frozen=True)
class Published:
    """A file of weights: its address, and the start of its SHA-256."""

    url: str
    sha256_start: str

    @property
    def name(self) -> str:
        return PurePosixPath(self.url).name

    def fetch(self, model: str) -> Path:
        """Download the file into PyTorch's own cache, unless it is there, and return its path."""
        from torch import hub

        path = Path(hub.get_dir()) / "checkpoints" / self.name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                hub.download_url_to_file(self.url, str(path), hash_prefix=self.sha256_start)
            except (OSError, HTTPException, RuntimeError) as error:
                raise InputError(
                    f"The weights of {model} cannot be downloaded from {self.url}: {error}.\n"
                    f"Download them elsewhere. Save them as {path}, or name them with -M checkpoint=FILE."
                ) from error
        return path


class PublishedModel:
    """An adapter whose weights are `published`, unless the user gives a file."""

    facts: ModelFacts
    published: Published

    def __init__(self, checkpoint: str | None = None) -> None:
        self.checkpoint = None if checkpoint is None else Checkpoint(checkpoint)
        if self.checkpoint:
            if not Path(self.checkpoint.source).expanduser().is_file():
                raise InputError(
                    f"-M checkpoint={checkpoint} is not a file. Give one like {self.published.name}."
                )
            self.facts = self.checkpoint.describe(self.facts)

    def fingerprint(self) -> str:
        if not self.checkpoint:
            return f"1 {self.published.sha256_start}"
        content = self.checkpoint.fingerprint()
        self.facts = self.checkpoint.describe(type(self).facts)
        return f"1 {content}"

    def _weights_file(self, model: str) -> Path:
        return self.checkpoint.weights_file() if self.checkpoint else self.published.fetch(model)
