"""Every feature of both learners, through every interface, in every shape."""

import sys
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import generated
import joblib
import numpy as np
import usual
from timing import Program, Timing, Work, measure, tallybayes

import tallybayes as library

INTERFACES = ["numpy", "numpy-F", "float32", "pandas", "polars", "sparse", "text", "command"]
LEARNERS = {"classic": library.NaiveBayes, "tuned": library.TunedNaiveBayes}
# By rows: the columns of a wide table. A narrow one has 8.
WIDE = {200: 500, 20_000: 200, 2_000_000: 40}
# A peer is stopped once it has taken this many times as long as we did, and this many seconds.
PATIENCE, LEAST_SECONDS = 2.0, 1.0
# A peer that was stopped while fitting goes on with a model of this many rows.
_FALLBACK_ROWS = 1000
_EXPLAINED_CELLS, _EXPLAINED_ROWS = 20_000_000, 200_000

Pairs = dict[str, tuple[Work, list[Work]]]


def make_input(interface: str, y: np.ndarray, columns: int) -> Any:
    if interface in ("pandas", "polars"):
        frame = generated.mixed(y, columns)
        return frame.to_pandas() if interface == "pandas" else frame
    # For text and counts, width is the number of words in a row.
    if interface == "sparse":
        return generated.counts(y, columns, 250 * columns)
    if interface == "text":
        return generated.texts(y, columns)
    X = generated.numbers(y, columns)
    return np.asarray(X, "f4" if interface == "float32" else "f8", "F" if "F" in interface else "C")


def cells(
    folder: Path, sizes: list[int], interfaces: list[str], learners: list[str]
) -> Iterator[dict[str, Any]]:
    for rows, wide, classes, interface in product(sizes, (False, True), (2, 50), interfaces):
        columns = WIDE.get(rows, 100) if wide else 8
        # The smallest tables have too few rows in a class for folds, and the largest take long.
        folds = 5 if classes * 5 <= rows < 1_000_000 else 1
        if interface == "command":
            generated.write_csv(folder / "rows.csv", rows, columns, classes)
            make = partial(_programs, folder, folds)
        else:
            y = generated.labels(rows, classes)
            make = partial(_calls, folder, folds, make_input(interface, y, columns), y, columns)
        shape = {"rows": rows, "columns": columns, "classes": classes, "interface": interface}
        for learner in learners:
            pairs, fall_back = make(learner)
            for feature, (ours, theirs) in pairs.items():
                own = measure(ours, runs=2 if rows < 1_000_000 else 1)
                peer = _measure_peer(theirs, max(PATIENCE * own.seconds, LEAST_SECONDS))
                if peer.stopped and feature == "fit":
                    fall_back()
                times = {"ours": asdict(own), "peer": asdict(peer)}
                yield shape | {"learner": learner, "feature": feature} | times


def _measure_peer(tries: list[Work], limit: float) -> Timing:
    """Several `tries` are growing parts of the work, whose times are lower bounds for it."""
    for work in tries:
        if (timing := measure(work, limit)).stopped:
            break
    return replace(timing, stopped=timing.stopped or len(tries) > 1)


def _calls(
    folder: Path, folds: int, X: Any, y: np.ndarray, columns: int, learner: str
) -> tuple[Pairs, Work]:
    ours, peer = LEARNERS[learner](), usual.usual(learner, X)
    some = X[: min(_EXPLAINED_CELLS // (columns * (y.max() + 1)), _EXPLAINED_ROWS)]
    split = {"folds": folds} if folds > 1 else {"train_fraction": 0.75}
    # Loads this layout's kernels, which a process does once.
    ours.fit(X[:_FALLBACK_ROWS], y[:_FALLBACK_ROWS]).predict_proba(X[:_FALLBACK_ROWS])

    def explain() -> Any:
        found = ours.explain(some)
        return found.words() if ours.kinds_.keys() & {"text", "counts"} else found

    # LightGBM cannot be stopped while it bins a matrix, which takes minutes on the largest.
    is_sparse = isinstance(X, list) or hasattr(X, "nnz")
    is_long = is_sparse and learner == "tuned" and len(y) > 1_000_000
    heads = [(X[:n], y[:n]) for n in (20_000, 100_000, 300_000)] if is_long else [(X, y)]
    pairs: Pairs = {
        "fit": (lambda: ours.fit(X, y), [partial(peer.fit, *head) for head in heads]),
        "predict": (lambda: ours.predict_proba(X), [lambda: peer.predict_proba(X)]),
        "evaluate": (
            lambda: library.evaluate(X, y, ours, **split),
            [partial(usual.evaluate, peer, *head, folds) for head in heads],
        ),
        "explain": (explain, [lambda: usual.explain(peer, some)]),
        "save": (lambda: ours.save(folder / "m"), [lambda: joblib.dump(peer, folder / "p")]),
        "load": (lambda: library.load(folder / "m"), [lambda: joblib.load(folder / "p")]),
    }
    return pairs, lambda: peer.fit(X[:_FALLBACK_ROWS], y[:_FALLBACK_ROWS])


def _programs(folder: Path, folds: int, learner: str) -> tuple[Pairs, Work]:
    data, model = folder / "rows.csv", folder / "m"
    flags = ["--classic"] * (learner == "classic")
    split = ["--folds", folds] if folds > 1 else ["--train-fraction", 0.75]

    def script(command: str, rows: Path = data) -> Program:
        return Program(sys.executable, usual.__file__, learner, command, rows, folder / "p", folds)

    with data.open() as lines:
        head = [line for line, _ in zip(lines, range(_FALLBACK_ROWS), strict=False)]
    (folder / "head.csv").write_text("".join(head))
    pairs: Pairs = {
        "fit": (tallybayes("train", data, *flags, "-o", model), [script("train")]),
        "predict": (
            tallybayes("predict", model, data, "-o", folder / "o.csv"),
            [script("predict")],
        ),
        "evaluate": (tallybayes("evaluate", data, *flags, *split), [script("evaluate")]),
        "explain": (tallybayes("explain", model, "--data", data, "--row", 1), [script("explain")]),
    }
    return pairs, script("train", folder / "head.csv")
