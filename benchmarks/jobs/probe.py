"""Fit a probe on what `features` wrote, and score it on the test rows: SOLVER FOLDER."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np


def _fibbench(features: Any, labels: Any, test: Any) -> tuple[Any, dict[str, Any]]:
    from fibbench.protocols.logistic import choose_c_and_fit

    c, fitted = choose_c_and_fit(features, labels, [str(row) for row in range(len(labels))], seed=0)
    return fitted.scores(test, labels.max() + 1).argmax(1), {
        "c": c,
        "converged": bool(fitted.converged),
    }


def _scikit_learn(features: Any, labels: Any, test: Any) -> tuple[Any, dict[str, Any]]:
    from sklearn.linear_model import LogisticRegression

    fitted = LogisticRegression().fit(features, labels)
    return fitted.predict(test), {"steps": int(fitted.n_iter_[0])}


def main(solver: str, folder: str) -> None:
    fit = {"fibbench": _fibbench, "scikit-learn": _scikit_learn}[solver]
    with np.load(Path(folder, "features.npz")) as arrays:
        predictions, facts = fit(arrays["train"], arrays["train_labels"], arrays["test"])
        print(json.dumps({"top1": 100 * float((predictions == arrays["test_labels"]).mean()), **facts}))


if __name__ == "__main__":
    main(*sys.argv[1:])
