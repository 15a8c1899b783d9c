"""How far a model's answers move when 0.5% of its training rows are left out.

python benchmarks/steadiness.py FOLDER                    the tuned model and LightGBM
python benchmarks/steadiness.py FOLDER --models tuned     this model; the other results are kept

The results of a folder named modern are saved for the docs.
"""

import argparse
import warnings
from operator import itemgetter
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import records
from contenders import LIGHTGBM, TUNED, Contender
from formatting import table
from labelled import Split, one_split, read_labelled, table_paths
from records import Record

MODELS = {model.name: model for model in (TUNED, LIGHTGBM)}
_SHARE_LEFT_OUT, _REFITS = 0.005, 2
_SCORED_ROWS, _EXPLAINED_ROWS = 5000, 200


def _top_reasons(contender: Contender, model: Any, X: Any, label: int) -> np.ndarray:
    """What speaks most for the label in each row: our first reason, or the largest SHAP value."""
    if contender is TUNED:
        reasons = model.explain(X).reasons(1, label=model.classes_[label])
        return np.array([own[0].text if own else "" for own in reasons])
    for_second_label = contender.explain(model, X)[:, :-1]
    return (for_second_label if label else -for_second_label).argmax(axis=1)


def measure(contender: Contender, split: Split) -> Record:
    """Means over the refits. Reasons are compared where a table has two classes."""
    X, test_X = contender.prepare(split.X), contender.prepare(split.test_X[:_SCORED_ROWS])
    first = contender.build(threads=1).fit(X, split.y)
    before = first.predict_proba(test_X)
    rarer = np.unique(split.y, return_counts=True)[1].argmin()
    flagged = test_X[before.argmax(axis=1) == rarer][:_EXPLAINED_ROWS]
    has_reasons = len(first.classes_) == 2 and len(flagged) > 0
    reasons = _top_reasons(contender, first, flagged, rarer) if has_reasons else None
    moves, changes = [], []
    for seed in range(_REFITS):
        kept = np.random.default_rng(seed).random(len(X)) >= _SHARE_LEFT_OUT
        again = contender.build(threads=1).fit(X[kept], split.y[kept])
        moves.append(np.quantile(np.abs(again.predict_proba(test_X) - before).max(axis=1), 0.99))
        if has_reasons:
            changes.append(np.mean(_top_reasons(contender, again, flagged, rarer) != reasons))
    changed = round(float(np.mean(changes)), 4) if changes else None
    return {"move": round(float(np.mean(moves)), 4), "reasons_changed": changed}


def summary(results: list[Record]) -> str:
    """A line for each model, with its medians over the tables."""
    rows = []
    for name in MODELS:
        if own := [record for record in results if record["model"] == name]:
            changes = [one["reasons_changed"] for one in own if one["reasons_changed"] is not None]
            move = median(record["move"] for record in own)
            rows.append([name, f"{move:.3f}", f"{median(changes):.0%}" if changes else ""])
    return table(["model", "one row in 100 moves by", "top reasons that change"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("folder", type=Path, help="CSV files whose label is the column class")
    add("--models", nargs="+", choices=MODELS, default=list(MODELS), help="the models to run")
    add("--results", type=Path, default=records.RESULTS, metavar="FOLDER", help="save here")
    options = parser.parse_args()
    if not (paths := table_paths(options.folder)):
        parser.error(f"{options.folder} has no CSV files")
    warnings.simplefilter("ignore")
    results = []
    for name, path in paths.items():
        (split,) = one_split(*read_labelled(path))
        for model in options.models:
            results.append({"table": name, "model": model} | measure(MODELS[model], split))
            print(*results[-1].values(), sep="\t", flush=True)
    if options.folder.resolve().name == "modern":
        saved = options.results / "steadiness.jsonl"
        records.replace(saved, results, key=itemgetter("table", "model"))
        results = records.read(saved)
    print(summary(results))


if __name__ == "__main__":
    main()
