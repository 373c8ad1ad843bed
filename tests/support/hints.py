"""A model for `demo-fib` whose two sources of answers are known."""

import numpy as np

from fibbench_tasks.demo_fib import _CUES
from fibbench_tasks.shared.scenes import COLOURS


class SeesColoursReadsHints:
    """It takes a question's hint if there is one, and otherwise answers with the colour that it sees."""

    frames = 1

    def rank_answers(self, queries, candidates):
        hinted = {cue: answer for answer, cue in _CUES.items()}
        answers = [
            hinted.get(question.text.split()[-1]) or colour_in(query.clip)
            for query in queries
            for question in query.questions
        ]
        return np.array([[answer == candidate for candidate in candidates] for answer in answers], float)


def colour_in(clip):
    if clip is None:
        return "red"
    pixels = np.reshape(clip, (-1, 1, 3)).astype(float)
    near = np.abs(pixels - list(COLOURS.values())).max(axis=2) < 30
    return list(COLOURS)[near.sum(axis=0).argmax()]
