"""A scorecard, and how it is shown, saved and applied."""

import math
from dataclasses import dataclass
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tallybayes.data.input_schema import InputSchema
from tallybayes.data.values import Level
from tallybayes.display import Block, Displayable, Heading, Paragraph, Table, shortened
from tallybayes.errors import tr
from tallybayes.export.scorecard.characteristics import Characteristic
from tallybayes.terms.plain import FormReader

_SCHEMA = {
    "column": pl.String,
    "range": pl.String,
    "rows": pl.Float64,
    "observed_rate": pl.Float64,
    "points": pl.Int64,
}
_WIDEST_RANGE = 48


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
    """How far merging bins has moved the card from the model.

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
        A line for each range: `column`, `range`, `rows`, `observed_rate` and `points`. The first
        line holds the base points, which every row gets.
    label
        The label whose odds rise with the score. `observed_rate` is the share of the other one.
    rounding_error : float
        The most that rounding to whole points can change a row's score.
    merging_cost : MergingCost
        What merging bins changed: `typical_points`, `log_loss` and `most_points`.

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
    # The training rows of the other label, and of `label`.
    class_counts: np.ndarray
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
        for characteristic in self.characteristics:
            scores += characteristic.whole_points[reader.cells(characteristic.axis)]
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
        lines = [(tr("(base)"), self._scaling(), self.class_counts, round(self.base_points))]
        for characteristic in self.characteristics:
            own = zip(
                characteristic.line_names(),
                characteristic.counts,
                characteristic.whole_points.tolist(),
                strict=True,
            )
            lines += [(characteristic.name, *line) for line in own]
        rows = [
            (column, name, round(float(counts.sum()), 2), _observed_rate(counts), points)
            for column, name, counts, points in lines
        ]
        table = pl.DataFrame(rows, _SCHEMA, orient="row")
        is_whole = (table["rows"] % 1 == 0).all()
        return table.cast({"rows": pl.Int64}) if is_whole else table

    @property
    def rounding_error(self) -> float:
        errors = [
            np.abs(characteristic.whole_points - characteristic.points).max()
            for characteristic in self.characteristics
        ]
        return float(abs(round(self.base_points) - self.base_points) + sum(errors))

    @property
    def merging_cost(self) -> MergingCost:
        """A change d in the log odds of a row adds about p (1 - p) d^2 / 2 to its log loss."""
        squares = log_loss = most = 0.0
        for characteristic in self.characteristics:
            rows = characteristic.unmerged_counts.sum(1)
            shares = rows / (rows.sum() or 1)
            rates = (characteristic.unmerged_counts[:, 0] + 0.5) / (rows + 1)
            squares += shares @ characteristic.shifts**2
            nats = characteristic.shifts / self.scale.points_per_nat
            log_loss += shares @ (rates * (1 - rates) * nats**2 / 2)
            most += np.abs(characteristic.shifts).max()
        return MergingCost(math.sqrt(squares), float(log_loss), float(most))

    def blocks(self) -> list[Block]:
        (base_name, _, *base), *lines = self.table.rows()
        shown, previous = [], None
        for column, name, rows, rate, points in [(base_name, "", *base), *lines]:
            heading = "" if column == previous else column
            percent = "" if rate is None else f"{rate:.1%}"
            shown.append([heading, shortened(name, _WIDEST_RANGE), f"{rows:,.0f}", percent, points])
            previous = column
        rate_of = tr("rate of {label}", label=self.other_label)
        header = [tr("column"), tr("range"), tr("rows"), rate_of, tr("points")]
        return [Heading(tr("Scorecard")), Table(header, shown, left=(0, 1)), self.summary()]

    def summary(self) -> Paragraph:
        """What a score means, and how far it can be from the model's own."""
        lines = [
            self._scaling(),
            tr(
                "Rounding to whole points moves a score by at most {points:.1f}.",
                points=_rounded_up(self.rounding_error),
            ),
        ]
        if (cost := self.merging_cost).most_points:
            lines += [
                tr(
                    "Merging bins moves a score by about {typical:.1f} points, and at most "
                    "{most:.1f}.",
                    typical=cost.typical_points,
                    most=_rounded_up(cost.most_points),
                ),
                tr("That adds an estimated {loss:.4f} to the log loss.", loss=cost.log_loss),
            ]
        return Paragraph(*lines)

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


def _observed_rate(counts: np.ndarray) -> float | None:
    return round(float(counts[0] / counts.sum()), 4) if counts.sum() else None


def _rounded_up(points: float) -> float:
    return math.ceil(points * 10) / 10
