"""The report in plain words: how good the model is, and what to worry about."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tallybayes.checks.leaks import leak_shares
from tallybayes.errors import counted, listed, quoted
from tallybayes.evaluation.result import Evaluation
from tallybayes.model.importance import Ranked
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic
from tallybayes.report.canvas import short
from tallybayes.report.evidence import Lens
from tallybayes.report.performance import calibration_of

_FEW_ROWS, _FEW_IN_CLASS = 200, 10
# The commonest class has this many times the rows of the rarest.
_IMBALANCE = 5
# The mean gap between a probability and how often it held, and the rows needed to tell.
_MISCALIBRATED, _CALIBRATION_ROWS = 0.07, 300


class Concern(NamedTuple):
    title: str
    text: str


def verdict(result: Evaluation, model: Model) -> str:
    accuracy, baseline = result.accuracy, result.baseline_accuracy
    commonest = f"“{short(model.classes[model.class_counts.argmax()], 60)}”"
    facts = (
        f"The model is right on {accuracy:.1%} of rows that it has not seen. "
        f"Always guessing {commonest} is right on {baseline:.1%}"
    )
    if result.has_costs:
        return (
            f"{facts}. At the costs given, its misses cost {result.cost:.3g} a row, against "
            f"{result.baseline_cost:.3g} for the cheapest fixed guess."
        )
    if accuracy - baseline <= _noise(result):
        ranks = result.log_loss < 0.95 * result.baseline_log_loss
        but = ", though its probabilities tell more" if ranks else ""
        return f"{facts}, so the model's answers are not clearly better than a guess{but}."
    avoided = np.floor(100 * (accuracy - baseline) / (1 - baseline) + 1e-9)
    return f"{facts}, so the model makes {avoided:.0f}% fewer mistakes."


def _noise(result: Evaluation) -> float:
    """Two standard errors of the accuracy."""
    rows = result.scores.rows / result.repeats
    return 2 * (max(result.accuracy * (1 - result.accuracy), 0) / rows) ** 0.5


def leaks(model: Model, parts: Sequence[Ranked]) -> dict[str, float]:
    """The columns that alone predict nearly every training row, with their accuracy."""
    rows, whole = model.class_counts, np.zeros(1, int)
    shares = {
        part[0]: leak_shares(profile.counts, whole, rows, rows.sum() / model.rows, profile.expected)
        for part, profile, _ in parts
        if len(part) == 1 and len(profile.counts) and not profile.repeated
    }
    return {name: share for name, (share,) in shares.items() if share}


def concerns(result: Evaluation, lens: Lens, leaking: dict[str, float]) -> Iterator[Concern]:
    model = lens.model
    if leaking:
        which = "each predict" if len(leaking) > 1 else "predicts"
        yield Concern(
            "A possible leak",
            f"{listed(leaking)} {which} the target alone, in {min(leaking.values()):.1%} of rows. "
            "If that is not known when the prediction is needed, leave it out with --ignore.",
        )
    if len(model.classes) == 1:
        yield Concern("Only one class", "Every training row has the same label.")
    elif lens.shares.max() >= _IMBALANCE * lens.shares.min():
        rarest = model.classes[lens.shares.argmin()]
        recall = result.per_class[rarest]["recall"]
        found = "" if np.isnan(recall) else f", and the model finds {recall:.0%} of those"
        yield Concern(
            "Imbalanced classes",
            f"Only {100 * lens.shares.min():.3g}% of rows are {quoted(rarest)}{found}. Accuracy "
            "hardly shows such misses, so look at recall. If they matter more, say so with --cost.",
        )
    if model.rows < _FEW_ROWS:
        yield Concern(
            "Few rows",
            f"With {counted(model.rows, 'row')}, the figures and charts could look different on "
            "another sample, and a few rows can decide a point of accuracy.",
        )
    elif (thin := np.flatnonzero(lens.shares * model.rows < _FEW_IN_CLASS)).size:
        yield Concern(
            "Classes with few rows",
            f"There are fewer than {_FEW_IN_CLASS} rows of {listed(model.classes[k] for k in thin)}"
            ", too few to learn from or to judge by.",
        )
    claimed, held, weights = calibration_of(result, None)
    # Each row gives out a probability of 1, and what one class gains another loses.
    gap = (weights * np.abs(claimed - held)).sum() / result.confusion.sum() / 2
    if gap > _MISCALIBRATED and result.scores.rows / result.repeats >= _CALIBRATION_ROWS:
        cure = (
            "The classic model counts related columns twice; the tuned model corrects for that."
            if isinstance(model.settings, Classic)
            else "The test rows may differ from the training rows."
        )
        yield Concern(
            "Probabilities are off",
            f"They are {100 * gap:.0f} points from how often things happen, on average. {cure}",
        )
    for finding in result.findings:
        yield Concern("Zero probabilities", finding)
