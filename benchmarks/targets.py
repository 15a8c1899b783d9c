"""The headline comparisons, each run to its end beside its peer."""

import shutil
import sys
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import generated
import numpy as np
import usual
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from timing import Program, Work, in_turns, tallybayes

from tallybayes import NaiveBayes, TunedNaiveBayes

ROWS, COLUMNS, CLASSES = 1_000_000, 50, 5
WINE = Path(__file__).parents[1] / "examples" / "wine.csv"
_WINE_SCRIPT = """
import sys, joblib, pandas
from sklearn.naive_bayes import GaussianNB
table = pandas.read_csv(sys.argv[1])
joblib.dump(GaussianNB().fit(table.drop(columns="class"), table["class"]), sys.argv[2])
"""
_SCAN_SCRIPT = """
import sys, polars
polars.scan_csv(sys.argv[1]).select(polars.all().max()).collect(engine="streaming")
"""
# Rows of 20 columns: a tenth of 2 GB, and 2 GB.
_LARGE_ROWS = (1_300_000, 13_000_000)

Result = dict[str, Any]


def compare(work: str, beside: str, ours: Work, theirs: Work, rounds: int = 3) -> Result:
    own, peer = in_turns([ours, theirs], rounds)
    return {"work": work, "beside": beside, "ours": asdict(own), "peer": asdict(peer)}


def _fit_and_predict(
    work: str, beside: str, ours: Any, peer: Any, X: Any, y: np.ndarray, rounds: int = 3
) -> Iterator[Result]:
    ours.fit(X[:20_000], y[:20_000]).predict_proba(X[:20_000])
    fits = (lambda: ours.fit(X, y), lambda: peer.fit(X, y))
    yield compare(work.format("fit"), beside, *fits, rounds)
    predictions = (lambda: ours.predict_proba(X), lambda: peer.predict_proba(X))
    yield compare(work.format("predict_proba"), beside, *predictions, rounds)


def in_memory(folder: Path) -> Iterator[Result]:
    y = generated.labels(ROWS, CLASSES)
    X, ours, peer = generated.numbers(y, COLUMNS), NaiveBayes(), GaussianNB()
    yield from _fit_and_predict("classic {}, numbers", "GaussianNB", ours, peer, X, y)
    yield compare("classic fit, numbers", "one pass (X.sum)", lambda: ours.fit(X, y), X.sum)
    columns = np.asfortranarray(X)
    fit = partial(NaiveBayes().fit, columns, y)
    yield compare("classic fit, numbers in Fortran order", "one pass (X.sum)", fit, columns.sum)
    one = (lambda: ours.predict_proba(X[:1]), lambda: peer.predict_proba(X[:1]))
    yield compare("classic predict_proba, one row", "GaussianNB", *one)
    for classes in (2, CLASSES):
        labels = generated.labels(ROWS, classes)
        models = TunedNaiveBayes(), usual.Boosting()
        title = f"tuned {{}}, {classes} classes"
        rows = generated.numbers(labels, COLUMNS)
        yield from _fit_and_predict(title, "LightGBM", *models, rows, labels, rounds=1)
    models = NaiveBayes(kinds="categorical"), CategoricalNB()
    codes = generated.codes(y, COLUMNS)
    yield from _fit_and_predict("classic {}, category codes", "CategoricalNB", *models, codes, y)
    for title, beside, table in (
        (
            "mixed pandas frame",
            "OrdinalEncoder, CategoricalNB, GaussianNB",
            generated.mixed(y, 20).to_pandas(),
        ),
        ("sparse counts", "MultinomialNB", generated.counts(y, 40, 50_000)),
        ("raw text", "CountVectorizer, MultinomialNB", generated.texts(y[:200_000], 30)),
    ):
        models = NaiveBayes(), usual.usual("classic", table)
        labels = y[: len(table)] if isinstance(table, list) else y
        yield from _fit_and_predict(f"classic {{}}, {title}", beside, *models, table, labels)


def start_up(folder: Path) -> Iterator[Result]:
    script = Program(sys.executable, "-c", _WINE_SCRIPT, WINE, folder / "p")
    for flags in ([], ["--classic"]):
        train = ["train", WINE, *flags, "-o", folder / "m"]
        title = " ".join(["train", *flags, "on wine, whole process"])
        yield compare(title, "pandas, scikit-learn", tallybayes(*train), script, rounds=7)
        cache = folder / "kernels"
        program = tallybayes(*train, environment={"NUMBA_CACHE_DIR": str(cache)})

        def first_run(cache: Path = cache, program: Program = program) -> None:
            shutil.rmtree(cache, ignore_errors=True)
            program()

        yield compare(
            title.replace("whole process", "first run"), "a later run", first_run, program
        )


def large_files(folder: Path) -> Iterator[Result]:
    path, model = folder / "large.csv", folder / "m"
    for rows in _LARGE_ROWS:
        generated.write_csv(path, rows, 20, CLASSES)
        classic = tallybayes("train", path, "--classic", "-o", model)
        works = {
            "polars scans the file": Program(sys.executable, "-c", _SCAN_SCRIPT, path),
            "train --classic": classic,
            "predict, classic": tallybayes("predict", model, path, "-o", folder / "out.csv"),
            "train": tallybayes("train", path, "-o", model),
            "predict, tuned": tallybayes("predict", model, path, "-o", folder / "out.csv"),
        }
        slow = {
            "evaluate --classic": tallybayes("evaluate", path, "--classic"),
            "pandas and scikit-learn train": Program(
                sys.executable, usual.__file__, "classic", "train", path, folder / "p"
            ),
        }
        timings = in_turns(list(works.values()), 2) + in_turns(list(slow.values()), 1)
        for work, timing in zip(works | slow, timings, strict=True):
            yield {"work": work, "rows": rows, "bytes": path.stat().st_size, **asdict(timing)}
