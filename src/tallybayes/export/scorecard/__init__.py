"""A two-class model as a table of points that a person can add up."""

from numbers import Integral, Real

import numpy as np

from tallybayes.decisions import find_classes
from tallybayes.errors import Message, Option, TallyError
from tallybayes.export.exportable import ExportableForms, Input, input_of
from tallybayes.export.scorecard.card import MergingCost, Scale, Scorecard
from tallybayes.export.scorecard.lines import Characteristic
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic
from tallybayes.terms.forms import Bins

__all__ = ["Scorecard", "make_scorecard"]

# Two for values, one for any other value, and one for an empty cell.
_FEWEST_LINES = 4
# What a line and a column must take off the log loss, as shares of the loss of a guess. On the
# usual scale, that is a step of about one point between two halves of the rows, and of about three.
_LINE_WORTH, _COLUMN_WORTH = 0.00005, 0.0005


def make_scorecard(
    model: Model,
    *,
    label: object = None,
    base_score: float = 600,
    base_odds: float = 50,
    points_to_double: float = 20,
    max_bins: int = 12,
) -> Scorecard:
    """The model's scorecard. Points count towards `label`, by default the commoner class."""
    scale = Scale(base_score, base_odds, points_to_double)
    _check_options(scale, max_bins)
    forms = _binned_forms(model)
    if label is None:
        good = int(model.class_counts.argmax())
    else:
        (good,) = find_classes(model.classes, [label], Option("--points-for", "label"))
    labels = [1 - good, good]
    class_counts = model.class_counts[labels]
    # The log loss of a guess, as a mean square of points: a change d in the log odds of a row
    # adds about p (1 - p) d^2 / 2 to its log loss.
    shares = class_counts / class_counts.sum()
    guess_loss = -shares @ np.log(shares) * 2 / shares.prod() * scale.points_per_nat**2

    base_points = scale.score(np.diff(model.base[labels]).item())
    row_weight = min(class_counts.sum() / model.rows, 1)
    evidence, used = forms.single_evidence(), model.schema.used
    # By column, of the shifts in its points: their mean square, their log loss and the largest.
    characteristics, costs = [], {name: np.zeros(3) for name in used}
    for key in sorted(evidence, key=lambda key: (used.index(key[0]), str(key[1]))):
        points = scale.points_per_nat * np.diff(evidence[key][:, labels])[:, 0]
        counts = _counts(model, forms, key)[:, labels]
        # The average training row's points go to the base, so that a sign means better or worse.
        average = counts.sum(1) @ points / (counts.sum() or 1)
        base_points += average
        exact = Characteristic(forms.finest_axes[key], counts, points - average)
        merged, given = exact.merged(max_bins, _LINE_WORTH * guess_loss)
        if is_kept := merged.shares @ merged.points**2 >= _COLUMN_WORTH * guess_loss:
            characteristics.append(merged)
        shifts = given * is_kept - exact.points
        rates = (counts[:, 0] + row_weight / 2) / (counts.sum(1) + row_weight)
        losses = rates * (1 - rates) * (shifts / scale.points_per_nat) ** 2 / 2
        costs[key[0]] += exact.shares @ shifts**2, exact.shares @ losses, np.abs(shifts).max()
    squares, log_loss, most = sum(costs.values(), np.zeros(3)).tolist()
    shown = {own.axis.column for own in characteristics}
    return Scorecard(
        model.classes[good],
        model.classes[1 - good],
        scale,
        float(base_points),
        characteristics,
        MergingCost(squares**0.5, log_loss, most),
        {name: loss for name, (_, loss, _) in costs.items() if name not in shown},
        class_counts,
        row_weight,
        model.schema,
    )


def _counts(model: Model, forms: ExportableForms, key: Input) -> np.ndarray:
    """The training rows in the cells of an input's finest axis, by class."""
    tables = [table for table in forms.tables if input_of(table.axes[0]) == key]
    # Counts are best taken from the table with the most rows, and then the most cells.
    *others, fullest = sorted(tables, key=lambda own: (round(own.counts.sum()), len(own.counts)))
    finest = forms.finest_axes[key]
    if isinstance(finest, Bins):
        # A table knows how many rows lie below each of its own edges, so the counts stay exact.
        totals = fullest.counts[:-1].sum(0)
        below = np.zeros((finest.size, 2))
        for table in [*others, fullest]:
            own_below = table.counts[:-1].cumsum(0)
            last_cells = np.flatnonzero(np.diff(forms.own_cells(table.axes[0])))
            # One that was tallied on a sample is scaled up.
            below[last_cells + 1] = own_below * (totals / own_below[-1].clip(1e-300))
        counts = np.vstack([np.diff(np.maximum.accumulate(below), axis=0), fullest.counts[-1]])
    else:
        # Values that share a cell share its rows, of which "any other" then has none.
        cells = forms.own_cells(fullest.axes[0])
        parts = np.ones(len(cells))
        parts[-2] = cells[-2] not in cells[:-2]
        counts = fullest.counts[cells] * (parts / np.bincount(cells, parts)[cells])[:, None]
    if isinstance(model.settings, Classic):
        # A classic term does not count empty cells.
        counts[-1] = (model.class_counts - counts[:-1].sum(0)).round(9)
    return counts


def _check_options(scale: Scale, max_bins: object) -> None:
    for name, value in scale._asdict().items():
        option = Option("--" + name.replace("_", "-"), name)
        if not (isinstance(value, Real) and abs(float(value)) < 1e9):
            raise TallyError(
                "bad-scale",
                "{option} cannot be {value}.\nUse a number below a billion.",
                option=option,
                value=value,
            )
        if name != "base_score" and float(value) <= 0:
            raise TallyError(
                "bad-scale",
                "{option} cannot be {value}.\nUse a number above 0.",
                option=option,
                value=value,
            )
    if not (isinstance(max_bins, Integral) and int(max_bins) >= _FEWEST_LINES):
        raise TallyError(
            "bad-max-bins",
            "{option} cannot be {value}.\nUse a whole number, {least} or more.",
            option=Option("--max-bins", "max_bins"),
            value=max_bins,
            least=_FEWEST_LINES,
        )


def _binned_forms(model: Model) -> ExportableForms:
    """A model that is no sum of tables of one axis is refused."""
    if len(model.classes) != 2:
        raise TallyError(
            "scorecard-classes",
            "a scorecard needs two classes, and this model has {count:classes}.\n"
            "Train on a target with two labels, such as one class against all the others.",
            count=len(model.classes),
        )
    forms = ExportableForms(model)
    is_joint = any(len(table.axes) > 1 for table in forms.tables)
    if is_joint or forms.sparse_tables or forms.curves or forms.densities:
        raise TallyError(
            "scorecard-not-binned",
            "a scorecard needs a model that reads each column alone, in bins, "
            "and this one has curves or joins columns.\n{advice}",
            advice=_how_to_train(model),
        )
    logs = [model.base, *(table.evidence for table in forms.tables)]
    if not all(np.isfinite(values).all() for values in logs):
        raise TallyError(
            "scorecard-infinite",
            "this model rules a class out for some rows, which no number of points can say.\n"
            "Train on rows of both classes, with {option} above 0 and no prior of 0.",
            option=Option("--alpha", "alpha"),
        )
    return forms


def _how_to_train(model: Model) -> Message:
    strictly_naive = Option("--pairs 0", "TunedNaiveBayes(pairs=0)")
    if isinstance(model.settings, Classic):
        return Message(
            "train-tuned-without-pairs",
            "Train the tuned model in place of the classic one, with {option}.",
            option=strictly_naive,
        )
    return Message("train-without-pairs", "Train it again with {option}.", option=strictly_naive)
