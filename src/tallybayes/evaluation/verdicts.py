"""Whether a saved model still holds. To fail, a change must be beyond chance and must matter."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betainc

from tallybayes.errors import Message
from tallybayes.evaluation.drift import FALSE_ALARM_RATE, SMALL_SHIFT, Drift, DriftEffect
from tallybayes.evaluation.figures import MOST_MISCALIBRATION, Figures
from tallybayes.model.model import Model

# An AUC is held to have fallen beyond chance at this many standard errors.
_CHANCE = 3
# However many the rows, the AUC may fall by half of its distance from 1, within these bounds.
_AUC_TOLERANCE = (0.005, 0.02)
# The odds of a label may change by this factor, as from 20% to 24% of the rows.
_ODDS_TOLERANCE = 1.25
# A column is broken if this share of its numbers are far outside the training range.
_FAR_SHARE = 0.05
# Among drifts that fail together, a column is named if its own effect is this share of the largest.
_NAMED_SHARE = 1 / 3


class Verdict(NamedTuple):
    # "drift", "ranking", "calibration" or "label share".
    test: str
    failed: bool
    message: Message


def drift_verdict(
    model: Model,
    columns: dict[str, Drift],
    predictions: Drift | None,
    means_drifted: bool,
    effect: DriftEffect | None,
    far_shares: dict[str, float],
) -> Verdict:
    """Drift fails only if it moves the answers, or leaves the model to guess.

    `effect` is that of all the drifted columns together, and `far_shares` are for those of them
    that the model gives weight.
    """
    drifted = [drift for drift in columns.values() if drift.drifted]
    names = [drift.name for drift in drifted]
    if effect and effect.size >= 1:
        sizes = {drift.name: drift.effect.size for drift in drifted if drift.effect}
        message = Message(
            "drifted",
            "Drift in {names:list} moves the predictions, and changes {share:.1%} of the answers.",
            names=[name for name in sizes if sizes[name] >= _NAMED_SHARE * max(sizes.values())],
            share=effect.changed,
        )
        return Verdict("drift", True, message)
    if broken := [name for name, share in far_shares.items() if share >= _FAR_SHARE]:
        message = Message(
            "drifted",
            "Values of {names:list} drifted far outside the range of training, where the model "
            "can only guess. Check the units and the codes.",
            names=broken,
        )
        return Verdict("drift", True, message)
    # The effect of a text cannot be found, so the predictions speak for it.
    texts = [name for name in names if model.schema.binding.columns[name].type == "text"]
    scores_moved = predictions and predictions.psi > predictions.limit + SMALL_SHIFT
    if means_drifted or (texts and scores_moved):
        if names:
            message = Message(
                "drifted", "The predictions drifted, and so did {names:list}.", names=names
            )
        else:
            message = Message(
                "predictions-drifted", "The predictions drifted, although no single column did."
            )
        return Verdict("drift", True, message)
    if names:
        message = Message(
            "harmless-drift",
            "Drifted beyond chance, with little effect on the predictions: {names:list}.",
            names=names,
        )
    elif not (columns or predictions):
        message = Message("drift-unknown", "Drift cannot be checked for this model.")
    elif len(columns) < len(model.schema.used):
        message = Message("no-drift", "Nothing that can be checked drifted beyond chance.")
    else:
        message = Message("no-drift", "Nothing drifted beyond chance.")
    return Verdict("drift", False, message)


def label_verdicts(model: Model, figures: Figures) -> list[Verdict]:
    """The labelled rows against training. A changed share explains the rest, so it is first."""
    verdicts = [
        _label_share(model, figures),
        _ranking(model, figures),
        _calibration(model, figures),
    ]
    return list(filter(None, verdicts))


def _label_share(model: Model, figures: Figures) -> Verdict:
    """A binomial test of each class's share, as uncertain as the two samples together."""
    rows = 1 / (1 / (model.rows * figures.independent_share) + 1 / figures.observations)
    before = model.class_counts / model.class_counts.sum()
    now = figures.label_shares[[figures.classes.index(label) for label in model.classes]]
    p, q = (np.clip(shares, 1e-9, 1 - 1e-9) for shares in (before, now))
    at_least = betainc(rows * q, rows * (1 - q) + 1, p)
    at_most = betainc(rows * (1 - q), rows * q + 1, 1 - p)
    # Two classes are one test, and each test has two sides.
    chance = np.minimum(at_least, at_most) * (2 if len(p) == 2 else 2 * len(p))
    is_large = np.abs(np.log(q / (1 - q) * (1 - p) / p)) > math.log(_ODDS_TOLERANCE)
    changed = is_large & (chance < FALSE_ALARM_RATE)
    shown = figures.positive
    if shown is None or len(p) != 2:
        shown = int(np.argmax(np.abs(now - before) + changed))
    facts = {"label": model.classes[shown], "before": before[shown], "now": now[shown]}
    facts["places"] = (
        0 if min(before[shown], now[shown]) >= 0.1 else 1 if before[shown] > 0.01 else 3
    )
    if changed.any():
        message = Message(
            "label-share",
            "The share of {label:q} went from {before:.{places}%} to {now:.{places}%}.",
            **facts,
        )
    else:
        message = Message(
            "label-share",
            "The label's share holds: {label:q} is {now:.{places}%} of the rows, against "
            "{before:.{places}%} in training.",
            **facts,
        )
    return Verdict("label share", bool(changed.any()), message)


def _ranking(model: Model, figures: Figures) -> Verdict | None:
    if math.isnan(auc := figures.auc):
        return None
    if not (training := model.held_out):
        return _ranking_against_a_guess(figures)
    fall, error = training.auc - auc, math.hypot(training.auc_error, figures.auc_error)
    matters = fall > np.clip((1 - training.auc) / 2, *_AUC_TOLERANCE)
    facts = {"now": auc, "before": training.auc}
    if failed := bool(matters and fall > _CHANCE * error):
        message = Message(
            "ranking", "The AUC fell from {before:.3f} in training to {now:.3f}.", **facts
        )
    elif matters and (fall > 2 * error or auc - 0.5 < 2 * figures.auc_error):
        message = Message(
            "ranking",
            "The AUC is {now:.3f}, against {before:.3f} in training. The labels are too few to "
            "tell that from chance.",
            **facts,
        )
    else:
        message = Message(
            "ranking",
            "Ranking holds: the AUC is {now:.3f}, against {before:.3f} in training.",
            **facts,
        )
    return Verdict("ranking", failed, message)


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


def _calibration(model: Model, figures: Figures) -> Verdict | None:
    """A model with no figures from training may always have been too sure, so it cannot fail."""
    training = model.held_out
    if warning := figures.calibration_warning:
        is_worse = (
            training and figures.miscalibration > training.miscalibration + MOST_MISCALIBRATION
        )
        return Verdict("calibration", bool(is_worse), warning)
    message = Message("calibration", "Calibration holds: the probabilities match the labels.")
    return Verdict("calibration", False, message)
