"""A masked language model fills the gap from the text alone, with no training on the task.

An answer of k tokens is scored with k masks in the gap, as the sum of its tokens' log-probabilities there.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from fibbench import InputError, ModelFacts, Query
from fibbench_adapters.shared.checkpoints import Checkpoint, CheckpointFacts, refusing_changes

DEFAULT = "google-bert/bert-base-uncased"
_GAP = re.compile(r"_{5,}")
_SENTENCE_END = re.compile(r"[.!?]\W*$")
_MOST_TOKENS = 512
_MOST_ANSWER_TOKENS = 16
_ROWS_A_PASS = 32


class MaskedLm:
    """`masked-lm`: ranks the answers by their likelihood in the question's gap."""

    facts = CheckpointFacts(
        ModelFacts(
            "A masked language model ranks the training answers, from the text alone",
            checkpoint=DEFAULT,
            licence="Apache-2.0",
            training_sets=("bookcorpus", "wikipedia"),
        )
    )
    frames = 0
    dtypes = ("float32",)  # half-precision logits tie, and a tie for first place counts as wrong

    def __init__(self, checkpoint: str = DEFAULT, revision: str | None = None) -> None:
        self.checkpoint = Checkpoint(checkpoint, revision, takes_peft=True)

    def fingerprint(self) -> str:
        return f"1 {self.checkpoint.fingerprint('transformers')}"

    @refusing_changes
    def load(self, device: str, dtype: str) -> None:
        from transformers import AutoModelForMaskedLM

        from fibbench_adapters.shared.loading import load_pretrained, load_tokenizer

        self._model = load_pretrained(AutoModelForMaskedLM, self.checkpoint, device, dtype)
        tokenizer = load_tokenizer(self.checkpoint)
        if tokenizer.mask_token is None:
            raise InputError(
                f"The checkpoint {self.checkpoint} has no tokenizer with a mask token. "
                "Give -M checkpoint a masked language model together with its tokenizer's files."
            )
        framed = tokenizer(tokenizer.mask_token)["input_ids"]
        gap = framed.index(tokenizer.mask_token_id)
        self._tokenizer, self._opening, self._closing = tokenizer, framed[:gap], framed[gap + 1 :]
        # RoBERTa's kind reserves two positions.
        positions = getattr(self._model.config, "max_position_embeddings", _MOST_TOKENS) - 2
        self._room = min(positions, _MOST_TOKENS) - len(framed) + 1

    def rank_answers(self, queries: Sequence[Query], candidates: Sequence[str]) -> np.ndarray:
        if any(
            question.kind in ("action", "unlisted-action", "choice")
            for query in queries
            for question in query.questions
        ):
            raise InputError("masked-lm needs a sentence with a gap. Give it a fill-in task.")
        sides = [self._around_gap(question.text) for query in queries for question in query.questions]
        scores = np.full((len(sides), len(candidates)), np.finfo(np.float32).min, np.float32)
        # Rows of like length go together, so that little is spent on padding.
        order = np.argsort([len(before) + len(after) for before, after in sides], kind="stable")
        for answers in self._by_length(candidates):
            for start in range(0, len(order), _ROWS_A_PASS):
                rows = order[start : start + _ROWS_A_PASS]
                found = self._score([sides[row] for row in rows], list(answers.values()))
                scores[rows[:, None], np.fromiter(answers, int)] = found
        return scores

    def _tokens(self, texts: Sequence[str]) -> list[list[int]]:
        encoded = self._tokenizer(
            list(texts), add_special_tokens=False, split_special_tokens=True, verbose=False
        )
        return encoded["input_ids"]

    def _around_gap(self, question: str) -> list[list[int]]:
        """A question with no gap is read as ending in one."""
        before, *rest = _GAP.split(question, maxsplit=1)
        after = "".join(rest)
        # The model has seen few sentences without an end, and would spend a last gap on the full stop.
        if not _SENTENCE_END.search(after):
            after = f"{after.rstrip()}."
        return self._tokens([" ".join(before.split()), re.sub(r"\s+", " ", after)])

    def _by_length(self, candidates: Sequence[str]) -> list[dict[int, list[int]]]:
        """Each column's tokens, grouped by their number. What the tokenizer cannot spell is left out."""
        groups: dict[int, dict[int, list[int]]] = defaultdict(dict)
        for column, tokens in enumerate(self._tokens([f" {candidate}" for candidate in candidates])):
            if 0 < len(tokens) <= _MOST_ANSWER_TOKENS and self._tokenizer.unk_token_id not in tokens:
                groups[len(tokens)][column] = tokens
        return list(groups.values())

    def _with_masks(self, before: list[int], after: list[int], masks: int) -> list[int]:
        """A question that is too long keeps the tokens nearest to its gap."""
        room = self._room - masks
        before = before[max(0, len(before) - max(room // 2, room - len(after))) :]
        gap = [self._tokenizer.mask_token_id] * masks
        return [*self._opening, *before, *gap, *after[: room - len(before)], *self._closing]

    def _score(self, sides: Sequence[list[list[int]]], answers: Sequence[list[int]]) -> np.ndarray:
        import torch

        masks = len(answers[0])
        rows = [self._with_masks(before, after, masks) for before, after in sides]
        batch = self._tokenizer.pad(
            {"input_ids": rows}, padding_side="right", return_tensors="pt", verbose=False
        )
        batch = batch.to(self._model.device)
        masked = batch["input_ids"] == self._tokenizer.mask_token_id

        def keep_masks(_module: Any, _inputs: Any, output: Any) -> None:
            # The output layer is a fifth of BERT's work, and only the gap needs it.
            output.last_hidden_state = output.last_hidden_state[masked].view(len(rows), masks, -1)

        with self._model.base_model.register_forward_hook(keep_masks), torch.inference_mode():
            likelihoods = self._model(**batch).logits.log_softmax(dim=-1)
            return likelihoods[:, torch.arange(masks), torch.tensor(answers)].sum(dim=-1).cpu().numpy()
