"""Accuracy, log loss and fitting time beside the peers, on a folder of CSV tables.

python benchmarks/accuracy.py FOLDER     measure, and print the tables
python benchmarks/accuracy.py FOLDER --publish     also save the results and rewrite the docs
python benchmarks/accuracy.py FOLDER --text     for tables that hold one text and the target
"""

import argparse
import json
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import Any

import numpy as np
import pandas as pd
from peers import PEERS, TEXT_PEERS
from publish import DOCS, README, RESULTS, Result, duration, rewrite, table
from sklearn.model_selection import StratifiedKFold

_DETAILED = ("tuned", "tuned, pairs=0", "LightGBM", "MultinomialNB")
_HEADLINE = ("tuned", "LightGBM", "classic", "GaussianNB")


def read_labelled(path: Path, target: str) -> tuple[pd.DataFrame, np.ndarray]:
    frame = pd.read_csv(path)
    labels = np.unique(frame.pop(target).astype(str), return_inverse=True)[1]
    # LightGBM refuses some characters in names.
    frame.columns = [f"x{at}" for at in range(frame.shape[1])]
    words = frame.select_dtypes(exclude="number").columns
    return frame.astype(dict.fromkeys(words, "category")), labels


def measure(peer: Callable[[int], Any], jobs: int, X: pd.DataFrame, y: np.ndarray) -> Result:
    """Means over five folds. The time is the quickest fold's, which leaves out compiling."""
    accuracies, losses, times = [], [], []
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
        model, rows = peer(jobs), X.iloc[train]
        start = time.perf_counter()
        model.fit(rows, y[train])
        times.append(time.perf_counter() - start)
        probabilities = np.zeros((len(test), y.max() + 1))
        probabilities[:, model.classes_] = model.predict_proba(X.iloc[test])
        accuracies.append(np.mean(probabilities.argmax(1) == y[test]))
        losses.append(-np.log(probabilities[range(len(test)), y[test]].clip(1e-15)).mean())
    figures = {"accuracy": fmean(accuracies), "log_loss": fmean(losses), "seconds": min(times)}
    return {name: round(value, 5) for name, value in figures.items()}


def summary(results: list[Result]) -> str:
    rows = []
    for peer in dict.fromkeys(it["peer"] for it in results):
        own = [it for it in results if it["peer"] == peer]
        accuracy, loss = (fmean(it[name] for it in own) for name in ("accuracy", "log_loss"))
        seconds = geometric_mean(it["seconds"] for it in own)
        rows.append([peer, f"{accuracy:.1%}", f"{loss:.3f}", duration(seconds)])
    return table(["model", "accuracy", "log loss", "time to fit"], rows)


def details(results: list[Result]) -> str:
    rows: dict[str, list[str]] = {}
    peers = [peer for peer in _DETAILED if any(it["peer"] == peer for it in results)]
    for peer in peers:
        for it in (it for it in results if it["peer"] == peer):
            row = rows.setdefault(it["table"], [it["table"], f"{it['rows']:,}", it["classes"]])
            row.append(f"{it['accuracy']:.1%} / {it['log_loss']:.3f}")
    return table(["table", "rows", "classes", *peers], rows.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--target", default="class", help="the column to predict")
    parser.add_argument("--peer", action="append", choices=PEERS | TEXT_PEERS, help="only these")
    parser.add_argument("--jobs", type=int, default=-1, help="threads; every core by default")
    parser.add_argument("--text", action="store_true", help="compare text classifiers")
    parser.add_argument("--publish", action="store_true", help="save, and rewrite the docs")
    options = parser.parse_args()
    if not (paths := sorted(options.folder.glob("*.csv"))):
        parser.error(f"{options.folder} has no CSV files")
    warnings.simplefilter("ignore")
    peers, name, page = (
        (TEXT_PEERS, "text", "text.md") if options.text else (PEERS, "accuracy", "tuned-model.md")
    )
    results = []
    for path in paths:
        print(path.stem, file=sys.stderr)
        X, y = read_labelled(path, options.target)
        about = {"table": path.stem, "rows": len(y), "classes": int(y.max()) + 1}
        X = X.astype(str) if options.text else X
        for peer in (it for it in peers if it in (options.peer or peers)):
            results.append(about | {"peer": peer} | measure(peers[peer], options.jobs, X, y))
    print(details(results), summary(results), sep="\n\n")
    if options.publish:
        (RESULTS / f"{name}.jsonl").write_text("".join(json.dumps(it) + "\n" for it in results))
        rewrite(DOCS / page, "accuracy", summary(results))
        rewrite(DOCS / page, "tables", details(results))
        if not options.text:
            rewrite(README, "accuracy", summary([it for it in results if it["peer"] in _HEADLINE]))


if __name__ == "__main__":
    main()
