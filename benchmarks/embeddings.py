"""The tuned model on texts, on their embeddings, and on both, beside logistic regression.

python benchmarks/embeddings.py FILE.npz

The file holds the arrays texts, labels and embeddings, which you make with any encoder. The
results are saved for the docs.
"""

import argparse
import warnings
from operator import itemgetter
from pathlib import Path

import numpy as np
import pandas as pd
import records
from contenders import TUNED
from formatting import table
from labelled import one_split, score
from records import Record
from sklearn.linear_model import LogisticRegression

_INPUTS = {"the text": ["text"], "the embedding": ["embedding"], "both": ["text", "embedding"]}


def measure(texts: np.ndarray, labels: np.ndarray, embeddings: np.ndarray) -> list[Record]:
    (split,) = one_split(pd.DataFrame({"text": texts}), labels)
    vectors, test_vectors = embeddings[split.X.index], embeddings[split.test_X.index]
    X = split.X.assign(embedding=list(vectors))
    test_X = split.test_X.assign(embedding=list(test_vectors))
    scores = {
        f"tuned, on {name}": score(TUNED.build().fit(X[own], split.y), test_X[own], split.test_y)
        for name, own in _INPUTS.items()
    }
    # Vectors of length 1 need a far weaker penalty than the default.
    linear = LogisticRegression(C=100, max_iter=500).fit(vectors, split.y)
    scores["logistic regression (C = 100), on the embedding"] = score(
        linear, test_vectors, split.test_y
    )
    return [{"model": name} | own._asdict() for name, own in scores.items()]


def summary(results: list[Record]) -> str:
    rows = [[one["model"], f"{one['accuracy']:.1%}", f"{one['log_loss']:.3f}"] for one in results]
    return table(["model", "accuracy", "log loss"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=Path)
    arrays = np.load(parser.parse_args().file)
    warnings.simplefilter("ignore")
    results = measure(arrays["texts"], arrays["labels"], arrays["embeddings"])
    records.replace(records.RESULTS / "embeddings.jsonl", results, key=itemgetter("model"))
    print(summary(results))
