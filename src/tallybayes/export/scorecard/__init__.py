"""A two-class model as a table of points that a person can add up."""

import math
import re
from numbers import Integral, Real
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tallybayes.decisions import find_classes
from tallybayes.display import Block, Displayable, Heading, Paragraph, Table, text_width
from tallybayes.errors import Message, Option, TallyError, joined, tr
from tallybayes.export.exportable import ExportableForms
from tallybayes.export.scorecard.lines import Characteristic, training_counts
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic
from tallybayes.terms.plain import FormReader

_SCHEMA = {
    "column": pl.String,
    "range": pl.String,
    "rows": pl.Float64,
    "observed_rate": pl.Float64,
    "points": pl.Int64,
    "woe": pl.Float64,
    "iv": pl.Float64,
}
# With the other columns, this fits a screen of 80.
_WIDEST_RANGE = 28
# Two for values, one for any other value, and one for an empty cell.
_FEWEST_LINES = 4
# What a line and a column must take off the log loss, as shares of the loss of a guess. On the
# usual scale, that is a step of about one point between two halves of the rows, and of about three.
_LINE_WORTH, _COLUMN_WORTH = 0.00005, 0.0005


class Scale(NamedTuple):
    """score = base_score + points_to_double * log2(odds / base_odds)"""

    base_score: float
    base_odds: float
    points_to_double: float

    @property
    def points_per_nat(self) -> float:
        return self.points_to_double / math.log(2)

    def score(self, log_odds: float) -> float:
        return self.base_score + self.points_per_nat * (log_odds - math.log(self.base_odds))


class MergingCost(NamedTuple):
    """How far merging bins and leaving columns off have moved the card from the model.

    The first two are estimated from the training counts, as if columns were independent.
    """

    # The root mean square of the change in a training row's score, in points.
    typical_points: float
    # The rise in log loss, in nats.
    log_loss: float
    # The most that any row's score can have changed.
    most_points: float


class Scorecard(Displayable):
    """Points for each range of each column, which add up to a score. Made by `model.scorecard()`.

    Attributes
    ----------
    table : polars.DataFrame
        A line for each range: `column`, `range`, `rows`, `observed_rate`, `points`, `woe` and `iv`.
        The first line holds the base points, which every row gets.
    label
        The label whose odds rise with the score. `observed_rate` is the share of the other one.
    left_off : list of str
        The columns that were worth next to nothing, and so have no lines.
    rounding_error : float
        The most that rounding to whole points can change a row's score.
    merging_cost : MergingCost
        What merging and leaving off changed: `typical_points`, `log_loss` and `most_points`.

    Examples
    --------
    >>> from tallybayes import NaiveBayes
    >>> homes = {"home": ["own"] * 6 + ["rent"] * 4}
    >>> repaid = ["good"] * 5 + ["bad"] * 3 + ["good"] * 2
    >>> card = NaiveBayes().fit(homes, repaid).scorecard()
    >>> card.table["range", "points"].rows()[1:3]
    [('own', 13), ('rent', -19)]
    >>> card.score({"home": ["own", "rent"]}).tolist()
    [522, 490]
    >>> card.probability([600, 620]).round(3).tolist()
    [0.98, 0.99]
    """

    def __init__(
        self,
        model: Model,
        *,
        label: object = None,
        base_score: float = 600,
        base_odds: float = 50,
        points_to_double: float = 20,
        max_bins: int = 12,
    ) -> None:
        self.scale, self.schema = Scale(base_score, base_odds, points_to_double), model.schema
        _check_options(self.scale, max_bins)
        forms, good = _binned_forms(model), int(model.class_counts.argmax())
        if label is not None:
            (good,) = find_classes(model.classes, [label], Option("--points-for", "label"))
        labels = [1 - good, good]
        self.other_label, self.label = (model.classes[index] for index in labels)
        self._class_counts = model.class_counts[labels]
        # The weight of one observation.
        self._row_weight = min(self._class_counts.sum() / model.rows, 1)
        # Before rounding.
        self.base_points = self.scale.score(np.diff(model.base[labels]).item())

        evidence, exact = forms.single_evidence(), []
        for key in sorted(evidence, key=lambda key: (self.schema.used.index(key[0]), str(key[1]))):
            points = self.scale.points_per_nat * np.diff(evidence[key][:, labels])[:, 0]
            counts = training_counts(model, forms, key)[:, labels]
            # The average row's points go to the base, so that a sign means better or worse.
            average = float(counts.sum(1) @ points / (counts.sum() or 1))
            self.base_points += average
            exact.append(Characteristic(forms.finest_axes[key], counts, points - average))
        self._simplify(exact, max_bins)

    def _simplify(self, exact: list[Characteristic], max_bins: int) -> None:
        """Merge lines and leave columns off, and estimate what that costs.

        A shift d in the log odds of a row adds about p (1 - p) d^2 / 2 to its log loss.
        """
        shares, per_nat = self._class_counts / self._class_counts.sum(), self.scale.points_per_nat
        # The log loss of a guess, as a mean square of points.
        guess_loss = -shares @ np.log(shares) * 2 / shares.prod() * per_nat**2
        self.characteristics: list[Characteristic] = []
        squares, most, losses = 0.0, 0.0, dict.fromkeys(self.schema.used, 0.0)
        for own in exact:
            merged, given = own.merged(max_bins, _LINE_WORTH * guess_loss)
            if is_kept := merged.shares @ merged.points**2 >= _COLUMN_WORTH * guess_loss:
                self.characteristics.append(merged)
            shifts, rows = given * is_kept - own.points, own.counts / self._row_weight
            p = (rows[:, 0] + 0.5) / (rows.sum(1) + 1)
            losses[own.axis.column] += own.shares @ (p * (1 - p) * (shifts / per_nat) ** 2 / 2)
            squares += own.shares @ shifts**2
            most += np.abs(shifts).max()
        self.merging_cost = MergingCost(
            math.sqrt(squares), float(sum(losses.values())), float(most)
        )
        shown = {own.axis.column for own in self.characteristics}
        self.left_off = [name for name in losses if name not in shown]
        self._left_off_loss = sum(losses[name] for name in self.left_off)

    def score(self, X: Any) -> np.ndarray:
        """Each row's base points plus the points of its ranges, as a person would add them.

        Parameters
        ----------
        X : table
            Rows in any form that the model's `predict` takes.

        Returns
        -------
        ndarray of int, of shape (n_rows,)
        """
        batch = self.schema.read(X)
        reader, scores = FormReader(batch), np.full(batch.rows, round(self.base_points))
        for axis, _, points in self.characteristics:
            scores += points.round().astype(np.int64)[reader.cells(axis)]
        return scores

    def probability(self, scores: ArrayLike) -> np.ndarray:
        """The probability of `label` that each score stands for.

        Parameters
        ----------
        scores : float or array-like of float

        Returns
        -------
        ndarray of float, shaped as `scores`
        """
        log_odds = (np.asarray(scores) - self.scale.score(0)) / self.scale.points_per_nat
        return np.exp(-np.logaddexp(0, -log_odds))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the table to a CSV or Excel file, as the extension says.

        Parameters
        ----------
        path : str or path
            It ends in .csv or .xlsx. An existing file is replaced only if it is a table.
        """
        from tallybayes.io.output import write_table

        write_table([self.table], path)

    @property
    def table(self) -> pl.DataFrame:
        about = " ".join([self._meaning(), self._scaling(), *self._leaving_off()])
        base = *_rows_and_rate(self._class_counts), round(self.base_points), None, None
        rows: list[tuple[Any, ...]] = [(tr("(base)"), about, *base)]
        for own in self.characteristics:
            for name, counts, points in zip(own.line_names(), own.counts, own.points, strict=True):
                evidence = self._woe_and_iv(counts, own.counts.sum(0))
                rows.append((own.name, name, *_rows_and_rate(counts), round(points), *evidence))
        table = pl.DataFrame(rows, _SCHEMA, orient="row")
        is_whole = (table["rows"] % 1 == 0).all()
        return table.cast({"rows": pl.Int64}) if is_whole else table

    def _woe_and_iv(self, counts: np.ndarray, totals: np.ndarray) -> tuple[float | None, float]:
        """Half a row of each label is added to a line that lacks one, to keep the log finite."""
        if not counts.any():
            return None, 0.0
        against, towards = (counts + (0 if counts.all() else self._row_weight / 2)) / totals
        woe = math.log(towards / against)
        return round(woe, 6), round((towards - against) * woe, 6)

    @property
    def rounding_error(self) -> float:
        exact = [np.array(self.base_points), *(own.points for own in self.characteristics)]
        return float(sum(np.abs(points.round() - points).max() for points in exact))

    def blocks(self) -> list[Block]:
        shown: list[list[object]] = []
        previous = None
        for column, name, rows, rate, points, woe, iv in self.table.rows():
            first, *rest = _wrapped(name) if shown else [""]
            percent = "" if rate is None else f"{rate:.1%}"
            evidence = ["", ""] if woe is None else [f"{woe:z.3f}", f"{iv:.4f}"]
            names = column * (column != previous), first
            shown.append([*names, f"{rows:,.0f}", percent, points, *evidence])
            shown += [["", more, "", "", "", "", ""] for more in rest]
            previous = column
        rate_of = tr("rate of {label}", label=self.other_label)
        header = [tr("column"), tr("range"), tr("rows"), rate_of, tr("points"), "WoE", "IV"]
        table = Table(header, shown, left=(0, 1))
        return [Heading(self._meaning()), table, Paragraph(*self._small_print())]

    def summary(self) -> Paragraph:
        """What a score means, and how far it can be from the model's own."""
        return Paragraph(self._meaning(), *self._small_print())

    def _small_print(self) -> list[str]:
        rounding = tr(
            "Rounding to whole points moves a score by at most {points:.1f}.",
            points=_rounded_up(self.rounding_error),
        )
        lines = [self._scaling(), *self._leaving_off(), rounding]
        if (cost := self.merging_cost).most_points > 1e-9:
            lines += [
                tr(
                    "Merging bins and leaving columns off move a score by about {typical:.1f} "
                    "points, and at most {most:.1f}.",
                    typical=cost.typical_points,
                    most=_rounded_up(cost.most_points),
                ),
                tr("That adds an estimated {loss:.4f} to the log loss.", loss=cost.log_loss),
            ]
        return lines

    def _leaving_off(self) -> list[str]:
        line = tr(
            "Left off as worth next to nothing, at an estimated cost of {loss:.4f} in log loss: "
            "{names}.",
            loss=self._left_off_loss,
            names=joined(self.left_off),
        )
        return [line] if self.left_off else []

    def _meaning(self) -> str:
        return tr(
            "Scorecard: a higher score means that {target:q} is more likely to be {label:q}.",
            target=self.schema.target.name,
            label=self.label,
        )

    def _scaling(self) -> str:
        return tr(
            "A score of {score:g} is odds of {odds:g} to 1 for {label:q} against {other:q}, "
            "and {points:g} more points double them.",
            score=self.scale.base_score,
            odds=self.scale.base_odds,
            label=self.label,
            other=self.other_label,
            points=self.scale.points_to_double,
        )


def _rows_and_rate(counts: np.ndarray) -> tuple[float, float | None]:
    rows = float(counts.sum())
    return round(rows, 2), round(counts[0] / rows, 4) if rows else None


def _wrapped(values: str) -> list[str]:
    """A person must find every category on the card, so a long list runs on below."""
    first, *others = re.split("(?<=,) ", values)
    lines = [first]
    for value in others:
        if text_width(lines[-1] + value) >= _WIDEST_RANGE:
            lines.append(" ")
        lines[-1] += f" {value}"
    return lines


def _rounded_up(points: float) -> float:
    return math.ceil(points * 10) / 10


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
