"""A two-class model as a table of points that a person can add up."""

from collections import defaultdict
from numbers import Integral, Real

import numpy as np

from tallybayes.decisions import find_classes
from tallybayes.errors import Message, Option, TallyError
from tallybayes.export.exportable import exportable_forms
from tallybayes.export.scorecard.bins import summed
from tallybayes.export.scorecard.card import Scale, Scorecard
from tallybayes.export.scorecard.characteristics import Characteristic
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic
from tallybayes.terms.forms import Bins, LookupTable

__all__ = ["Scorecard", "make_scorecard"]

# Two for values, one for any other value, and one for an empty cell.
_FEWEST_LINES = 4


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
    tables = _tables_by_characteristic(model)
    if label is None:
        good = int(model.class_counts.argmax())
    else:
        (good,) = find_classes(model.classes, [label], Option("--points-for", "label"))
    bad = 1 - good

    base_points = scale.score(model.base[good] - model.base[bad])
    characteristics = []
    for table in map(summed, tables):
        points = scale.points_per_nat * (table.evidence[:, good] - table.evidence[:, bad])
        # The average training row's points go to the base, so that a sign means better or worse.
        rows = table.counts.sum(1)
        average = rows @ points / (rows.sum() or 1)
        base_points += average
        table.counts = table.counts[:, [bad, good]]
        characteristics.append(Characteristic.of(table, points - average, max_bins))
    return Scorecard(
        model.classes[good],
        model.classes[bad],
        scale,
        float(base_points),
        characteristics,
        model.class_counts[[bad, good]],
        model.schema,
    )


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


def _tables_by_characteristic(model: Model) -> list[list[LookupTable]]:
    """In the order of the columns. A model that is no sum of such tables is refused."""
    if len(model.classes) != 2:
        raise TallyError(
            "scorecard-classes",
            "a scorecard needs two classes, and this model has {count:classes}.\n"
            "Train on a target with two labels, such as one class against all the others.",
            count=len(model.classes),
        )
    forms = exportable_forms(model)
    if forms.curves or forms.densities or any(len(table.axes) > 1 for table in forms.tables):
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
    order = {name: index for index, name in enumerate(model.schema.used)}
    tables = defaultdict(list)
    for table in forms.tables:
        (axis,) = table.axes
        tables[order[axis.column], axis.quantity if isinstance(axis, Bins) else ""].append(table)
    return [tables[key] for key in sorted(tables)]


def _how_to_train(model: Model) -> Message:
    strictly_naive = Option("--pairs 0", "TunedNaiveBayes(pairs=0)")
    if isinstance(model.settings, Classic):
        return Message(
            "train-tuned-without-pairs",
            "Train the tuned model in place of the classic one, with {option}.",
            option=strictly_naive,
        )
    return Message("train-without-pairs", "Train it again with {option}.", option=strictly_naive)
