import numpy as np
import pytest

import fibbench
from fibbench import Preprocess, TaskFacts
from support import toys


def evaluate(model, tmp_path, **keywords):
    toys.colour_task(tmp_path)
    return fibbench.evaluate(model, toys.Listed(), data=tmp_path, workers=0, **keywords)


def test_a_preprocess_takes_the_lists_of_an_image_processor(tmp_path):
    class FromProcessor(toys.Tokens):
        preprocess = Preprocess([16, 16], mean=[0.5] * 3, std=np.full(3, 0.25))

    run = evaluate(FromProcessor, tmp_path)
    assert run.setup.preprocess == Preprocess((16, 16), mean=(0.5,) * 3, std=(0.25,) * 3)


def test_an_array_option_counts_in_full(tmp_path):
    class Projected(toys.Cached):
        def __init__(self, weights=None):
            self.gain = weights[1000]

    first, second = np.ones(2000), np.ones(2000)
    second[1000] = 2  # which `repr` leaves out
    runs = [evaluate(Projected, tmp_path, model_options={"weights": each}) for each in (first, second)]
    assert runs[0].id != runs[1].id and toys.encoded() == 42


def test_an_unknown_kind_is_named():
    with pytest.raises(ValueError, match=r"one of classification.*not 'detection'"):
        TaskFacts("detection", "boxes")
