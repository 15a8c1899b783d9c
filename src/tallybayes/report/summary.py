"""An evaluation in plain words: how good the model is, and what to worry about."""

import math
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from tallybayes.errors import Message, Option, tr, translatable
from tallybayes.evaluation.result import Evaluation, figure
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic

_FEW_ROWS, _FEW_IN_CLASS = 200, 10
# A class is rare if the commonest has this many times its rows.
_IMBALANCE = 5
# Below this recall of a rare class, the page says how to find more of it.
_GOOD_RECALL = 0.8
_HOW_TO_FIND_MORE = Message(
    "find-more",
    "To find more, set {threshold} or {costs}.",
    threshold=Option("--threshold", "threshold"),
    costs=Option("--cost", "costs"),
)
# A difference of this many standard errors is put down to chance.
_CHANCE = 2
# The kinds of note that are warnings, with their titles.
WARNING_NOTES = {
    "leak": translatable("A possible leak"),
    "related-rows": translatable("Rows that belong together"),
}


class Concern(NamedTuple):
    title: str
    text: str


def verdict(result: Evaluation) -> str:
    """How good the model is, in a few sentences."""
    sentences = [*(_by_ranking if is_judged_by_ranking(result) else _by_accuracy)(result)]
    if result.has_costs:
        costs = tr(
            "At the costs given, its decisions cost {cost:.3g} a row, against "
            "{baseline:.3g} for the cheapest fixed guess.",
            cost=result.cost,
            baseline=result.baseline_cost,
        )
        sentences.append(costs)
    return _prose(*sentences, result.returning_remark)


def _prose(*sentences: object) -> str:
    """Those that are there, one after another. Chinese puts no space between them."""
    texts = map(str, filter(None, sentences))
    return reduce(lambda first, second: tr("{first} {second}", first=first, second=second), texts)


def is_judged_by_ranking(result: Evaluation) -> bool:
    """Where one of two classes is seldom the likelier, accuracy hides what the model knows."""
    if not result.gains or math.isnan(result.auc):
        return False
    is_rare = result.positive_share <= 1 / (1 + _IMBALANCE)
    return is_rare or (_ranks_clearly(result) and not _beats_guessing(result))


def shows_gains(result: Evaluation) -> bool:
    return result.shows_gains or is_judged_by_ranking(result)


def _beats_guessing(result: Evaluation) -> bool:
    return result.accuracy - result.baseline_accuracy > _CHANCE * result.standard_error


def _ranks_clearly(result: Evaluation) -> bool:
    """By chance alone, AUC has the variance (n + 1) / (12 positives negatives)."""
    rows, share = result.observations, result.positive_share
    variance = (rows + 1) / (12 * rows**2 * share * (1 - share))
    return result.auc - 0.5 > _CHANCE * math.sqrt(variance)


def _by_ranking(result: Evaluation) -> Iterator[str]:
    yield tr(
        "The model ranks rows that it has not seen with an AUC of {auc:.3f}. {label:q} is "
        "{share:.1%} of all rows, but {top.observed:.1%} of the tenth that it rates highest, and "
        "that tenth holds {top.captured:.0%} of them."
        if _ranks_clearly(result)
        else "The model's ranking of the rows by their chance of {label:q}, which {share:.1%} of "
        "them have, is not clearly better than a guess: its AUC is {auc:.3f}.",
        label=result.positive_label,
        share=result.positive_share,
        auc=result.auc,
        top=result.gains[0],
    )
    if _beats_guessing(result):
        yield tr(
            "Its answers are right on {accuracy:.1%} of rows, against {baseline:.1%} for a guess.",
            accuracy=result.accuracy,
            baseline=result.baseline_accuracy,
        )


def _by_accuracy(result: Evaluation) -> Iterator[str]:
    accuracy, baseline = result.accuracy, result.baseline_accuracy
    yield tr(
        "The model is right on {accuracy:.1%} of rows that it has not seen. Always guessing the "
        "commonest class is right on {baseline:.1%}.",
        accuracy=accuracy,
        baseline=baseline,
    )
    # Costs and thresholds give up accuracy on purpose.
    if result.rule.has_cut_off:
        return
    if _beats_guessing(result):
        # Rounded down, so that 100% means no mistakes at all.
        avoided = math.floor(100 * (accuracy - baseline) / (1 - baseline) + 1e-9) / 100
        yield tr("So the model makes {share:.0%} fewer mistakes.", share=avoided)
    elif result.log_loss < 0.95 * result.baseline_log_loss:
        yield tr(
            "So its answers are not clearly better than a guess, though its probabilities "
            "tell more."
        )
    else:
        yield tr("So its answers are not clearly better than a guess.")


def concerns(result: Evaluation, model: Model, notes: Iterable[Message]) -> Iterator[Concern]:
    """Warnings about the table that the model learned from, and about its probabilities."""
    for note in notes:
        if note.kind in WARNING_NOTES:
            yield Concern(tr(WARNING_NOTES[note.kind]), str(note))
    shares = model.class_counts / model.class_counts.sum()
    if len(model.classes) == 1:
        yield Concern(tr("Only one class"), tr("Every training row has the same label."))
    elif shares.max() >= _IMBALANCE * shares.min():
        recall = result.per_class[label := model.classes[shares.argmin()]]["recall"]
        text = tr(
            "Only {share:.3g}% of rows are {label:q}, so accuracy hardly shows how many of them "
            "are missed. The model's recall of them is {recall}.",
            share=100 * shares.min(),
            label=label,
            recall=figure(recall, ".0%"),
        )
        misses_many = recall < _GOOD_RECALL and not result.rule.has_cut_off
        yield Concern(tr("Imbalanced classes"), _prose(text, misses_many and _HOW_TO_FIND_MORE))
    if model.rows < _FEW_ROWS:
        text = tr(
            "With {rows:rows}, the figures and charts could look different on another sample, and "
            "a few rows can decide a point of accuracy.",
            rows=model.rows,
        )
        yield Concern(tr("Few rows"), text)
    elif len(thin := np.flatnonzero(shares * model.rows < _FEW_IN_CLASS)):
        text = tr(
            "There are fewer than {rows:rows} of {labels:list}, too few to learn from or judge by.",
            rows=_FEW_IN_CLASS,
            labels=[model.classes[index] for index in thin],
        )
        yield Concern(tr("Classes with few rows"), text)
    if warning := result.calibration_warning:
        cause = tr(
            "The classic model counts related columns twice; the tuned model corrects for that."
            if isinstance(model.settings, Classic)
            else "The test rows may differ from the training rows."
        )
        yield Concern(tr("Probabilities are off"), _prose(warning, cause))
