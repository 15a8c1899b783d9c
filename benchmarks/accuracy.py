"""Accuracy, log loss and CPU time to fit, beside the peers, on a folder of CSV tables.

python benchmarks/accuracy.py FOLDER                      every model but CatBoost, which is slow
python benchmarks/accuracy.py FOLDER --models tuned       this model; the other results are kept

A folder named holdout, modern, tables or text is measured by that suite's method, and its results
are saved for the docs. Any other is measured as --suite says, and its results are only printed.
"""

import argparse
import os
import time
import warnings
from collections.abc import Callable
from operator import itemgetter
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import accuracy_tables
import contenders
import records
from contenders import CatBoost, Classic, Contender, OneHot, Tuned, Vectorized
from labelled import Split, five_folds, one_split, read_labelled, score, table_paths
from records import Record
from threadpoolctl import threadpool_limits

# A single fit that is quicker than this is run again, since the first loads code.
_REPEATED_BELOW_SECONDS = 1.0
_ONLY_ON_REQUEST = ["CatBoost"]


class Suite(NamedTuple):
    splits: Callable[..., list[Split]]
    models: list[Contender]


_TABLE_MODELS = [
    contenders.TUNED,
    Tuned("tuned, pairs=0", {"pairs": 0}),
    CatBoost("CatBoost"),
    contenders.LIGHTGBM,
    OneHot("logistic regression", classifier=contenders.LOGISTIC, scaled=True),
    contenders.CLASSIC,
    OneHot("GaussianNB", classifier=contenders.GAUSSIAN),
]
_TEXT_MODELS = [
    Tuned("tuned", {"kinds": "text"}),
    Classic("classic", {"kinds": "text"}),
    Vectorized("MultinomialNB", classifier=contenders.MULTINOMIAL),
    Vectorized(
        "MultinomialNB, pairs",
        contenders.TOKEN_PAIRS | {"binary": True},
        classifier=contenders.MULTINOMIAL,
    ),
    Vectorized(
        "tf-idf logistic regression, pairs",
        contenders.TOKEN_PAIRS,
        classifier=contenders.LOGISTIC,
        tf_idf=True,
    ),
    Vectorized("LightGBM", {"dtype": float}, classifier=contenders.LIGHTGBM),
]
SUITES = {
    "holdout": Suite(one_split, _TABLE_MODELS),
    "modern": Suite(one_split, _TABLE_MODELS),
    "tables": Suite(five_folds, _TABLE_MODELS),
    "text": Suite(five_folds, _TEXT_MODELS),
}


def _timed_fit(contender: Contender, split: Split) -> tuple[Any, float]:
    """The fitted model, and the CPU seconds that it took on one thread."""
    model, X = contender.build(threads=1), contender.prepare(split.X)
    with threadpool_limits(1):
        start = time.process_time()
        fitted = model.fit(X, split.y)
        return fitted, time.process_time() - start


def measure(contender: Contender, splits: list[Split]) -> Record:
    """Mean accuracy and log loss. The time is the quickest fit's."""
    scores, times = [], []
    for split in splits:
        model, seconds = _timed_fit(contender, split)
        scores.append(score(model, contender.prepare(split.test_X), split.test_y))
        times.append(seconds)
    if len(times) == 1 and times[0] < _REPEATED_BELOW_SECONDS:
        times.append(_timed_fit(contender, splits[0])[1])
    accuracy, log_loss = map(fmean, zip(*scores, strict=True))
    figures = {"accuracy": accuracy, "log_loss": log_loss, "seconds": min(times)}
    return {name: float(f"{value:.6g}") for name, value in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("folder", type=Path)
    add("--models", nargs="+", metavar="MODEL", help="the models to run")
    add("--only", nargs="+", metavar="TABLE", help="the tables to run")
    add("--suite", choices=SUITES, default="tables", help="the method for any other folder")
    add("--target", default="class", help="the column to predict")
    add("--results", type=Path, default=records.RESULTS, metavar="FOLDER", help="save here")
    options = parser.parse_args()
    folder_name = options.folder.resolve().name
    suite = SUITES.get(folder_name, SUITES[options.suite])
    saved = options.results / f"{folder_name}.jsonl" if folder_name in SUITES else None
    models, paths = {model.name: model for model in suite.models}, table_paths(options.folder)
    if not paths:
        parser.error(f"{options.folder} has no CSV files")
    for asked, known in ((options.models, models), (options.only, paths)):
        if unknown := set(asked or ()) - set(known):
            parser.error(f"{unknown.pop()!r} is not one of: {'; '.join(known)}")
    chosen = options.models or [name for name in models if name not in _ONLY_ON_REQUEST]

    warnings.simplefilter("ignore")
    os.environ["POLARS_MAX_THREADS"] = "1"
    results = []
    for table in options.only or paths:
        X, y = read_labelled(paths[table], options.target)
        about, splits = {"table": table, "rows": len(y), "classes": len(set(y))}, suite.splits(X, y)
        for name in chosen:
            record = about | {"model": name} | measure(models[name], splits)
            print(*record.values(), sep="\t", flush=True)
            results.append(record)
            if saved:
                records.replace(saved, [record], key=itemgetter("table", "model"))
    results = records.read(saved) if saved else results
    print(accuracy_tables.each_table(results), accuracy_tables.summary(results), sep="\n\n")
    print(*accuracy_tables.missed_targets(results), sep="\n")


if __name__ == "__main__":
    main()
