"""Judge the tuned model in ordinary situations, each with the rows that come next.

python benchmarks/situations.py                           all of them, on one seed
python benchmarks/situations.py 'log_*' --seeds 0 1 2     these, on three

The seed also draws each table's sizes and rates. A situation holds if the tuned model gives up no
more than a tenth of what its reference gains on the prior, plus 0.02 nats.

    rows that come next        reference
    like the training rows,    the better of the classic model and LightGBM, or for text,
      or later in time           tf-idf with logistic regression
    strangers                  the tuned model, trained on one row of each subject

A trap is a spoilt form of a clean table. It holds if its model's log loss is within 5% of the
clean one's, and below the prior's.
"""

import argparse
import sys
import warnings
from collections.abc import Iterator
from fnmatch import fnmatch
from typing import NamedTuple

import numpy as np
import pandas as pd
from situation_tables import MAKERS
from situation_tables.parts import Situation
from situation_tables.traps import RareValue, Trap
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

from tallybayes import NaiveBayes, TunedNaiveBayes

_SHARE_GIVEN_UP, _NATS_GIVEN_UP = 0.1, 0.02
_MOST_LOSS_OVER_CLEAN = 1.05
_MOST_ODDS_FROM_A_RARE_VALUE = 4
# With more classes of text than this, logistic regression takes minutes.
_MOST_CLASSES_FOR_LOGISTIC = 100


class Verdict(NamedTuple):
    name: str
    holds: bool
    figures: str


def judge(name: str, seed: int, boosted: bool = True) -> list[Verdict]:
    """A verdict for each kind of next row. Without `boosted`, LightGBM is not a reference."""
    match MAKERS[name](np.random.default_rng(seed)):
        case Trap() as trap:
            return [_judge_trap(name, trap)]
        case RareValue() as rare:
            return [_judge_rare_value(name, rare)]
        case situation:
            return list(_judge_situation(name, situation, boosted))


def _judge_situation(name: str, situation: Situation, boosted: bool) -> Iterator[Verdict]:
    _, y, *weights = situation.training
    model, counts = TunedNaiveBayes().fit(*situation.training), np.bincount(y, *weights)
    trials = [(name, situation.next_rows, list(_references(situation, boosted)))]
    if situation.strangers:
        wary = TunedNaiveBayes().fit(*situation.one_row_each)
        answers = [wary.predict_proba(situation.strangers[0])]
        trials.append((f"{name}, strangers", situation.strangers, answers))
    for title, (rows, truth), answers in trials:
        guess = np.tile(counts / counts.sum(), (len(truth), 1))
        ours, prior, *others = (
            log_loss(truth, probabilities, labels=np.unique(y))
            for probabilities in (model.predict_proba(rows), guess, *answers)
        )
        best = min(prior, *others)
        holds = ours <= best + _SHARE_GIVEN_UP * (prior - best) + _NATS_GIVEN_UP
        yield Verdict(title, holds, f"prior {prior:.3f}  reference {best:.3f}  ours {ours:.3f}")


def _references(situation: Situation, boosted: bool) -> Iterator[np.ndarray]:
    """The probabilities that the classic model and a usual peer give the next rows."""
    X, y, *weights = situation.training
    ignored = list(situation.peer_ignores)
    X, rows = X.drop(columns=ignored), situation.next_rows[0].drop(columns=ignored)
    strings = X.select_dtypes(["object", "string"]).columns.drop("text", errors="ignore")
    classic = NaiveBayes(kinds=dict.fromkeys(strings, "categorical"))
    yield classic.fit(X, y, *weights).predict_proba(rows)
    if "text" in X and len(set(y)) < _MOST_CLASSES_FOR_LOGISTIC:
        linear = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10))
        yield linear.fit(X.text, y).predict_proba(rows.text)
    if "text" not in X and boosted:
        from lightgbm import LGBMClassifier

        both = pd.concat([X, rows])
        for name, column in both.items():
            if column.dtype.kind not in "fi":
                both[name] = column.astype("int64" if column.dtype.kind == "M" else "category")
        trees = LGBMClassifier(verbose=-1, n_jobs=1).fit(both[: len(X)], y, *weights)
        yield trees.predict_proba(both[len(X) :])


def _judge_trap(name: str, trap: Trap) -> Verdict:
    rows, truth, *rest = trap.next_rows
    weights = rest[0] if rest else None

    def loss(training: tuple) -> float:
        probabilities = TunedNaiveBayes().fit(*training).predict_proba(rows[training[0].columns])
        return log_loss(truth, probabilities, sample_weight=weights)

    shares = np.bincount(truth, weights) / np.bincount(truth, weights).sum()
    prior, clean, spoilt = -(shares * np.log(shares)).sum(), loss(trap.clean), loss(trap.spoilt)
    holds = spoilt <= _MOST_LOSS_OVER_CLEAN * clean and spoilt < prior
    return Verdict(name, holds, f"prior {prior:.3f}  clean {clean:.3f}  spoilt {spoilt:.3f}")


def _judge_rare_value(name: str, rare: RareValue) -> Verdict:
    usual, with_value = TunedNaiveBayes().fit(*rare.training).predict_proba(rare.rows)
    factor = (usual[1] / usual[0]) / (with_value[1] / with_value[0])
    return Verdict(name, factor < _MOST_ODDS_FROM_A_RARE_VALUE, f"divides the odds by {factor:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=["*"], help="names, which may hold *")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], metavar="SEED")
    options = parser.parse_args()
    for pattern in options.names:
        if not any(fnmatch(name, pattern) for name in MAKERS):
            parser.error(f"{pattern!r} is not one of: {', '.join(MAKERS)}")
    warnings.simplefilter("ignore")
    held = []
    for name in MAKERS:
        if any(fnmatch(name, pattern) for pattern in options.names):
            for verdict in (one for seed in options.seeds for one in judge(name, seed)):
                word = "holds" if verdict.holds else "FAILS"
                print(f"{word}  {verdict.name:46} {verdict.figures}", flush=True)
                held.append(verdict.holds)
    print(f"{sum(held)} of {len(held)} hold.")
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
