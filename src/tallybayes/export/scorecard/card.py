"""A scorecard, and how it is shown, saved and applied."""

import math
import re
from dataclasses import dataclass
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tallybayes.data.input_schema import InputSchema
from tallybayes.data.values import Level
from tallybayes.display import Block, Displayable, Heading, Paragraph, Table, text_width
from tallybayes.errors import tr
from tallybayes.export.scorecard.lines import Characteristic
from tallybayes.locale.wording import joined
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


@dataclass(repr=False, eq=False)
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

    label: Level
    other_label: Level
    scale: Scale
    # Before rounding.
    base_points: float
    characteristics: list[Characteristic]
    merging_cost: MergingCost
    # The log loss that each column adds by being left off.
    left_off_losses: dict[str, float]
    # The training rows of the other label, and of `label`; and the weight of one observation.
    class_counts: np.ndarray
    row_weight: float
    schema: InputSchema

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
        base = *_rows_and_rate(self.class_counts), round(self.base_points), None, None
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
        against, towards = (counts + (0 if counts.all() else self.row_weight / 2)) / totals
        woe = math.log(towards / against)
        return round(woe, 6), round((towards - against) * woe, 6)

    @property
    def left_off(self) -> list[str]:
        return list(self.left_off_losses)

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
            loss=sum(self.left_off_losses.values()),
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
