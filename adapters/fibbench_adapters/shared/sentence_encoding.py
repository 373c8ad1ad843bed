"""A sentence-transformers checkpoint, with the prefix that its authors put before a text."""

from __future__ import annotations

import json
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import numpy as np

from fibbench import InputError
from fibbench_adapters.shared.checkpoints import WEIGHT_SUFFIXES, Checkpoint, checkpoint_property
from fibbench_adapters.shared.local_files import model_files

Role = Literal["query", "passage"]
Style = Literal["auto", "e5", "instruct", "checkpoint"]

# These checkpoints state their format in the model card alone, so only the name tells.
_STYLE_BY_NAME: dict[Style, re.Pattern[str]] = {
    "instruct": re.compile(r"sfr-embedding|e5-mistral|e5-large-instruct"),
    "e5": re.compile(r"(?<![a-z0-9])e5-(small|base|large)"),
}
_PROMPTS_FILE = "config_sentence_transformers.json"
_PROMPT_NAMES = {"query": ("query",), "passage": ("document", "passage", "corpus")}
_SPECIAL_TOKEN_PLACES = {"add_bos_token": 0, "add_eos_token": -1}
_GENERAL_INSTRUCTION = "Given a text about a video, retrieve the texts that describe the same video"


class SentenceEncoder:
    """Embeds texts with a sentence-transformers checkpoint."""

    def __init__(self, checkpoint: Checkpoint, style: Style) -> None:
        self.checkpoint = checkpoint
        self._wanted_style = style
        self._model: Any = None
        self._loaded_as: tuple[str, str, str] | None = None

    def fingerprint(self) -> str:
        """Identify the checkpoint, its libraries and its style of prefix."""
        content = self.checkpoint.fingerprint("sentence-transformers", "transformers")
        return " ".join([content, self._style, *self._dropped_flags])

    @property
    def follows_instructions(self) -> bool:
        """Whether it was trained with a task instruction before the text."""
        return self._style == "instruct" or self._own_prompt("query").startswith("Instruct:")

    def prefix(self, role: Role, instruction: str = "") -> str:
        """Return what goes before a text in this role, with the instruction if there is one."""
        instruction = instruction.strip()
        if self._style == "instruct":
            if instruction or role == "query":
                return f"Instruct: {instruction or _GENERAL_INSTRUCTION}\nQuery: "
            return ""
        own = f"{role}: " if self._style == "e5" else self._own_prompt(role)
        if not instruction:
            return own
        if self.follows_instructions:
            second_line = self._own_prompt("query").partition("\n")[2]
            return f"Instruct: {instruction}\n{second_line}"
        return f"{own}{instruction} "

    def load(self, device: str, dtype: str) -> None:
        """Load the model, and refuse an incomplete one. Weights that are loaded already stay."""
        wanted = self.fingerprint(), device, dtype
        if wanted == self._loaded_as:
            return
        self._model = self._loaded_as = None
        import torch
        from sentence_transformers import SentenceTransformer

        from fibbench_adapters.shared.loading import copy_out_of_files, load_tokenizer, quiet_transformers

        load_tokenizer(self.checkpoint)
        try:
            with quiet_transformers(), self._plain_folder(dtype) as folder:
                self._model = SentenceTransformer(
                    str(folder),
                    device=device,
                    trust_remote_code=False,
                    model_kwargs={"dtype": getattr(torch, dtype)},
                )
        except (OSError, ValueError) as error:
            raise InputError(
                f"sentence-transformers cannot load {self.checkpoint}: {error}\n"
                f"Give {self.checkpoint.option} a complete checkpoint that needs no remote code."
            ) from error
        if self.checkpoint.local:
            copy_out_of_files(self._model)
        if self._dropped_flags:
            _restore_flags(self._model.tokenizer, self._dropped_flags)
        self._loaded_as = wanted

    def encode(self, texts: Sequence[str], prefix: str) -> np.ndarray:
        """Return the L2-normalised embeddings, `(texts, width)`."""
        vectors = self._model.encode(
            list(texts), prompt=prefix, convert_to_tensor=True, show_progress_bar=False
        )
        return unit_rows(vectors.float().cpu().numpy())

    def cuts_short(self, texts: Sequence[str], prefix: str) -> list[bool]:
        """Say of each text whether it is truncated, once it has the prefix."""
        tokens = self._model.tokenizer([prefix + text for text in texts], verbose=False)["input_ids"]
        return [len(ids) > self._model.max_seq_length for ids in tokens]

    @contextmanager
    def _plain_folder(self, dtype: str) -> Iterator[Path]:
        """Yield a folder whose weights load whole and as they are: the checkpoint's, or a temporary one.

        sentence-transformers leaves absent weights random and cannot be asked which, so a trial load asks.
        """
        from transformers import AutoModel

        from fibbench_adapters.shared.loading import load_on_cpu

        model, is_plain = load_on_cpu(AutoModel, self.checkpoint, dtype, unused=("pooler.", "decoder."))
        folder = self.checkpoint.folder()
        if is_plain:
            del model
            yield folder
            return
        with TemporaryDirectory(prefix="fibbench-") as name:
            for file in model_files(folder):
                if "/" in file or not file.endswith((*WEIGHT_SUFFIXES, ".index.json")):
                    Path(name, file).parent.mkdir(exist_ok=True)
                    shutil.copyfile(folder / file, Path(name, file))
            model.save_pretrained(name)
            del model
            yield Path(name)

    @checkpoint_property
    def _style(self) -> Style:
        if self._wanted_style != "auto":
            return self._wanted_style
        # A folder of the hub's cache is named by its commit, with the model's name two levels up.
        trained_from = self.checkpoint.base or self.checkpoint
        local = trained_from.local
        name = local.parts[-3] if local and local.parent.name == "snapshots" else trained_from.name
        styles = (style for style, pattern in _STYLE_BY_NAME.items() if pattern.search(name.lower()))
        return next(styles, "checkpoint")

    @checkpoint_property
    def _settings(self) -> dict[str, Any]:
        return self.checkpoint.read_json(_PROMPTS_FILE) if _PROMPTS_FILE in self.checkpoint.files else {}

    @checkpoint_property
    def _dropped_flags(self) -> tuple[str, ...]:
        """Which of `add_bos_token` and `add_eos_token` the tokenizer's config sets in vain.

        transformers 5 ignores both where there is a tokenizer.json, so last-token pooling would read a word.
        """
        if not {"tokenizer_config.json", "tokenizer.json"} <= set(self.checkpoint.files):
            return ()
        config = self.checkpoint.read_json("tokenizer_config.json")
        asked = [flag for flag in _SPECIAL_TOKEN_PLACES if config.get(flag)]
        if not asked:
            return ()
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_str(json.dumps(self.checkpoint.read_json("tokenizer.json")))
        tokenizer.no_padding()
        is_added = tokenizer.encode("a").special_tokens_mask
        return tuple(flag for flag in asked if not is_added[_SPECIAL_TOKEN_PLACES[flag]])

    def _own_prompt(self, role: Role) -> str:
        prompts = self._settings.get("prompts") or {}
        names = (*_PROMPT_NAMES[role], self._settings.get("default_prompt_name"))
        return next((prompts[name] for name in names if prompts.get(name)), "")


def _restore_flags(tokenizer: Any, flags: Sequence[str]) -> None:
    """Turn these flags on. Setting one rewrites the whole template, so the other is set to what it was."""
    is_added = tokenizer("a", return_special_tokens_mask=True)["special_tokens_mask"]
    for flag, place in _SPECIAL_TOKEN_PLACES.items():
        setattr(tokenizer, flag, flag in flags or bool(is_added[place]))


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """L2-normalise each row."""
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-12)
