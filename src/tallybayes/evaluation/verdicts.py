"""Whether a saved model still holds. To fail, a change must be beyond chance and must matter."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, logit

from tallybayes.decisions import positive_class
from tallybayes.errors import Message, translatable
from tallybayes.evaluation.drift import FALSE_ALARM_RATE, RARE_SHARE, SMALL_SHIFT, Drift, Drifts
from tallybayes.evaluation.figures import MOST_MISCALIBRATION, Figures
from tallybayes.explain.effects import column_importances
from tallybayes.model.model import Model
from tallybayes.terms.forms import Bins

# An AUC is held to have fallen beyond chance at this many standard errors.
_CHANCE = 3
# However many the rows, the AUC may fall by half of its distance from 1, within these bounds.
_AUC_TOLERANCE = (0.005, 0.02)
# The odds of a label may change by the first factor, as from 20% to 26% of the rows, or by the
# second where the model's probabilities moved along. A share that doubles passes neither.
_ODDS_TOLERANCE, _FORESEEN_ODDS_TOLERANCE = 1.4, 1.8
# A drift fails at an effect of size 1. Many small ones add up in any season, so together they
# need this size.
_JOINT_SIZE = 2
# A column with this share of the model's evidence is broken if this share of its numbers are far
# outside the training range. Its effect does not show that: the model takes them for the outermost.
_LEAST_IMPORTANCE, _FAR_SHARE = 0.05, 0.05
# A column is also broken if this share of its rows are in cells that training hardly had, such as
# empty or unseen, and that has an effect of this size.
_NOVEL_SHARE, _NOVEL_SIZE = 0.25, 0.25
# Among drifts that fail together, a column is named if its own effect is this share of the largest.
_NAMED_SHARE = 1 / 3
_TINY = 1e-9


class Verdict(NamedTuple):
    # "drift", "ranking", "calibration" or "label share".
    test: str
    failed: bool
    message: Message


def drift_verdicts(drifts: Drifts) -> list[Verdict]:
    """Drift fails only if it moves the answers, or leaves the model to guess."""
    failure = _drift_failure(drifts)
    named = failure.fields.get("names", ()) if failure else ()
    if others := [name for name in drifts.drifted if name not in named]:
        message = Message(
            "harmless-drift",
            "Drifted beyond chance, but too little in effect to fail: {names:list}.",
            names=others,
        )
    elif not (drifts.columns or drifts.predictions):
        message = Message("drift-unknown", "Drift cannot be checked for this model.")
    elif drifts.unchecked:
        message = Message("no-drift", "Nothing that can be checked drifted beyond chance.")
    else:
        message = Message("no-drift", "Nothing drifted beyond chance.")
    return [Verdict("drift", said is failure, said) for said in (failure, message) if said]


def _drift_failure(drifts: Drifts) -> Message | None:
    model, predictions, together = drifts.model, drifts.predictions, drifts.together
    drifted = [drifts.columns[name] for name in drifts.drifted]
    types = {drift.name: model.schema.binding.columns[drift.name].type for drift in drifted}
    sizes = {drift.name: drift.effect.size for drift in drifted if drift.effect}
    # Later dates come as a matter of course.
    broken = [d.name for d in drifted if types[d.name] != "date" and _is_broken(drifts, d)]
    largest = max(sizes.values(), default=0)
    if together and together.size >= (1 if largest >= 1 else _JOINT_SIZE):
        named = [name for name in sizes if sizes[name] >= _NAMED_SHARE * largest or name in broken]
        return Message(
            "drifted",
            "{names:list} drifted, which moves the predictions and changes {share:.1%} of the "
            "answers.",
            names=named,
            share=together.changed,
        )
    if broken:
        return Message(
            "drifted",
            "{names:list} drifted to values that training hardly saw, where the model can only "
            "guess. Check the units, the codes and the empty cells.",
            names=broken,
        )
    # The effect of a text cannot be found, so the predictions speak for it.
    scores_moved = predictions and predictions.psi > predictions.limit + SMALL_SHIFT
    if not (drifts.means_drifted or (scores_moved and "text" in types.values())):
        return None
    if names := drifts.drifted:
        return Message("drifted", "The predictions drifted, and so did {names:list}.", names=names)
    return Message("predictions-drifted", "The predictions drifted, although no single column did.")


def _is_broken(drifts: Drifts, drift: Drift) -> bool:
    axis, sample = drift.axis, drifts.sample
    if isinstance(axis, Bins) and sample.batch.column(drift.name).type == "number":
        # A far number misses the training range by more than that is wide.
        values, width = sample.batch.numbers([drift.name])[:, 0], axis.high - axis.low
        is_far = (values < axis.low - width) | (values > axis.high + width)
        if np.average(is_far, weights=sample.weights) >= _FAR_SHARE:
            return column_importances(drifts.model)[drift.name] >= _LEAST_IMPORTANCE
    novel_share = drift.shares[drift.training_shares < RARE_SHARE].sum()
    return bool(novel_share >= _NOVEL_SHARE and drift.effect and drift.effect.size >= _NOVEL_SIZE)


def label_verdicts(model: Model, figures: Figures) -> list[Verdict]:
    """The labelled rows against training. A changed share explains the rest, so it is first."""
    verdicts = (test(model, figures) for test in (_label_share, _ranking, _calibration))
    return list(filter(None, verdicts))


def _label_share(model: Model, figures: Figures) -> Verdict:
    places = [figures.classes.index(label) for label in model.classes]
    before, now = model.class_counts / model.class_counts.sum(), figures.label_shares[places]
    foreseen = np.array([figures.rankings[place].mean_probability() for place in places])
    # As many rows as make one sample as uncertain as the two together.
    rows = 1 / (1 / (model.rows * figures.independent_share) + 1 / figures.observations)
    changed = _differs(before, now, rows, _ODDS_TOLERANCE)
    is_surprise = _differs(foreseen, now, rows, _ODDS_TOLERANCE)
    failed = (changed & is_surprise) | _differs(before, now, rows, _FORESEEN_ODDS_TOLERANCE)
    shown = positive_class(model.class_counts)
    if shown is None:
        shown = int(np.argmax(np.abs(now - before) + changed + failed))
    if failed.any():
        template = translatable(
            "The share of {label:q} went from {before:.{places}%} to {now:.{places}%}."
        )
    elif changed.any():
        template = translatable(
            "The share of {label:q} went from {before:.{places}%} to {now:.{places}%}, as the "
            "model's probabilities foresaw."
        )
    else:
        template = translatable(
            "The label's share holds: {label:q} is {now:.{places}%} of the rows, against "
            "{before:.{places}%} in training."
        )
    # Two significant digits.
    digits = max(0, -1 - math.floor(math.log10(max(before[shown], _TINY))))
    facts = {"label": model.classes[shown], "before": before[shown], "now": now[shown]}
    message = Message("label-share", template, places=digits, **facts)
    return Verdict("label share", bool(failed.any()), message)


def _differs(expected: np.ndarray, found: np.ndarray, rows: float, factor: float) -> np.ndarray:
    """By class, whether the shares differ in a binomial test, and their odds by this factor."""
    p, q = np.clip([expected, found], _TINY, 1 - _TINY)
    at_least = betainc(rows * q, rows * (1 - q) + 1, p)
    at_most = betainc(rows * (1 - q), rows * q + 1, 1 - p)
    # Two classes are one test, and each test has two sides.
    chance = np.minimum(at_least, at_most) * (2 if len(p) == 2 else 2 * len(p))
    return (chance < FALSE_ALARM_RATE) & (np.abs(logit(q) - logit(p)) > math.log(factor))


def _ranking(model: Model, figures: Figures) -> Verdict | None:
    if math.isnan(auc := figures.auc):
        return None
    if not (training := model.held_out):
        return _ranking_against_a_guess(figures)
    fall, error = training.auc - auc, math.hypot(training.auc_error, figures.auc_error)
    tolerance = np.clip((1 - training.auc) / 2, *_AUC_TOLERANCE)
    matters = fall > tolerance
    # The learner chose its weights on the out-of-fold rows, so their AUC is a little too high.
    if failed := bool(matters and fall - tolerance / 2 > _CHANCE * error):
        template = translatable("The AUC fell from {before:.3f} in training to {now:.3f}.")
    elif matters and (fall > 2 * error or auc - 0.5 < 2 * figures.auc_error):
        template = translatable(
            "The AUC is {now:.3f}, against {before:.3f} in training. The independent rows are too "
            "few to tell that from chance."
        )
    else:
        template = translatable(
            "Ranking holds: the AUC is {now:.3f}, against {before:.3f} in training."
        )
    return Verdict("ranking", failed, Message("ranking", template, now=auc, before=training.auc))


def _ranking_against_a_guess(figures: Figures) -> Verdict:
    """With no figures from training, a model fails if it is a guess and claims to be more."""
    auc, chance = figures.auc, _CHANCE * figures.auc_error
    if auc - chance > 0.5:
        message = Message(
            "ranking",
            "The AUC is {now:.3f}, clearly better than a guess. This model has no AUC from "
            "training to compare with.",
            now=auc,
        )
        return Verdict("ranking", False, message)
    promised = np.mean([ranking.promised_auc() for ranking in figures.auc_rankings])
    failed = bool(auc + chance < promised and auc < (0.5 + promised) / 2)
    message = Message("ranking", "The AUC is {now:.3f}, not clearly better than a guess.", now=auc)
    return Verdict("ranking", failed, message)


def _calibration(model: Model, figures: Figures) -> Verdict:
    """A model with no figures from training may always have been too sure, so it cannot fail."""
    usual = model.held_out.miscalibration if model.held_out else math.inf
    failed = bool(figures.calibration_gaps.sum() > usual + MOST_MISCALIBRATION)
    holds = Message("calibration", "Calibration holds: the probabilities are not clearly off.")
    return Verdict("calibration", failed, figures.calibration_warning or holds)
