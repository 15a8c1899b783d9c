"""Number columns that hold counts. `frequencies.py` has the formula of each kind."""

from functools import cached_property
from typing import Literal, Self, cast

import numpy as np
from msgspec.structs import replace

from tallybayes.checks.leaks import category_leaks
from tallybayes.data.bad_numbers import refuse_bad_numbers
from tallybayes.data.batch import Batch
from tallybayes.data.kinds import COUNT_KINDS
from tallybayes.data.schema import NUMERIC_TYPES, Column
from tallybayes.data.source import Rows
from tallybayes.errors import tr
from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.tallies import blank, ratio, regroup
from tallybayes.kernels.validation import require, require_array
from tallybayes.terms.classic.base import ClassicTerm, Line, Setup
from tallybayes.terms.classic.curves import Curves
from tallybayes.terms.classic.frequencies import (
    PRESENCE_KINDS,
    CountKind,
    Frequencies,
    log_factorials,
)
from tallybayes.terms.forms import Bins, Curve, Form, LookupTable


class Counts(ClassicTerm, tag="counts"):
    """Holds the columns of one kind. In a multinomial model, they are its words."""

    model: CountKind = "multinomial"
    alpha: float = 1.0
    # For a kind that asks only for presence: a number above this is present.
    threshold: float = 0.0
    # Columns by classes: the summed counts, or the rows where the column is present.
    totals: np.ndarray = blank()
    # Columns by classes: the rows that have a value.
    rows: np.ndarray = blank()

    @classmethod
    def serves(cls, column: Column, setup: Setup) -> bool:
        return column.type in NUMERIC_TYPES and setup.kinds.get(column.name) in COUNT_KINDS

    @classmethod
    def for_columns(cls, columns: list[Column], setup: Setup) -> list[Self]:
        by_kind: dict[CountKind, list[str]] = {}
        for column in columns:
            by_kind.setdefault(cast(CountKind, setup.kinds[column.name]), []).append(column.name)
        alpha, threshold = setup.settings.alpha, setup.settings.binarize
        return [
            cls(names, kind, alpha, threshold if kind in PRESENCE_KINDS else 0.0)
            for kind, names in by_kind.items()
        ]

    def kind(self, name: str) -> str:
        return self.model

    def optional_settings(self) -> set[str]:
        return {"binarize"} if self._is_presence else set()

    @property
    def _is_presence(self) -> bool:
        return self.model in PRESENCE_KINDS

    def tally(self, rows: Rows) -> Self:
        sums = np.zeros((rows.classes, 2, len(self.columns)))
        for span, block in rows.batch.number_blocks(self.columns):
            labels, weights = rows.labels[span], rows.weights[span]
            if _accumulate(block, labels, weights, self._is_presence, self.threshold, sums):
                refuse_bad_numbers(block, self.columns, counts=not self._is_presence)
        return replace(self, totals=sums[:, 0].T.copy(), rows=sums[:, 1].T.copy())

    def merged(self, other: Self) -> Self:
        return replace(self, totals=self.totals + other.totals, rows=self.rows + other.rows)

    def regrouped(self, into: np.ndarray, classes: int) -> Self:
        totals, rows = (regroup(tally, into, classes) for tally in (self.totals, self.rows))
        return replace(self, totals=totals, rows=rows)

    def select(self, names: list[str]) -> Self:
        totals, rows = (self._selected(tally, names) for tally in (self.totals, self.rows))
        return replace(self, columns=names, totals=totals, rows=rows)

    def check(self, classes: int) -> None:
        require(0 <= self.alpha < np.inf, "alpha is negative")
        require_array(self.totals, (len(self.columns), classes))
        require_array(self.rows, (len(self.columns), classes))

    def leaks(self, class_counts: np.ndarray, rows: int) -> dict[str, float]:
        if not self._is_presence:
            return {}
        # Each column is two categories: absent and present.
        counts = np.stack([self.rows - self.totals, self.totals], 1).reshape(-1, len(class_counts))
        starts = list(range(0, len(counts) + 1, 2))
        return category_leaks(self.columns, counts, starts, class_counts, rows)

    @cached_property
    def _frequencies(self) -> Frequencies:
        return Frequencies.of(self.model, self.totals, self.rows, self.alpha)

    @cached_property
    def curves(self) -> Curves:
        return self._frequencies.curves()._replace(centre=np.full(self.rows.shape, self.threshold))

    def add(self, batch: Batch, scores: np.ndarray) -> dict[str, int]:
        for span, block in batch.number_blocks(self.columns):
            self.curves.add(block, self.columns, scores[span])
            if self.model == "poisson":
                scores[span] -= log_factorials(block).sum(1, keepdims=True)
        return {}

    def split(self, batch: Batch) -> np.ndarray:
        block = batch.numbers(self.columns)
        evidence = self.curves.split(block, self.columns)
        return evidence - log_factorials(block)[..., None] if self.model == "poisson" else evidence

    def support(self, batch: Batch) -> np.ndarray:
        return ~np.isnan(batch.numbers(self.columns)) * self.rows.sum(1)

    def forms(self) -> list[Form]:
        return [self._form(column) for column in range(len(self.columns))]

    def _form(self, column: int) -> Form:
        name, rows, totals = self.columns[column], self.rows[column], self.totals[column]
        level, scale, centre = (parameter[column] for parameter in self.curves[1:])
        if self._is_presence:
            # The cells are: absent, present and empty.
            nothing = np.zeros_like(rows)
            evidence = np.array([level, scale, nothing])
            counts = np.array([np.maximum(rows - totals, 0), totals, nothing])
            return LookupTable([Bins(name, "number", [self.threshold])], evidence, counts)
        shape: Literal["poisson", "linear"] = "poisson" if self.model == "poisson" else "linear"
        return Curve(name, shape, level, scale, centre, rows, ratio(totals, rows, 0))

    def parameters(self, name: str) -> list[Line]:
        column, frequencies = self.columns.index(name), self._frequencies
        titles = {
            "bernoulli": tr("present"),
            "poisson": tr("mean count"),
            "complement": tr("share in other classes"),
        }
        title = titles.get(self.model, tr("share"))
        return [Line(title, frequencies.estimates()[column], frequencies.fractions(column))]

    def workings(self, row: Batch) -> dict[str, list[Line]]:
        logs, numbers = self.split(row)[0], row.numbers(self.columns)[0]
        counts = (numbers > np.float64(self.threshold)) * 1.0 if self._is_presence else numbers
        return {
            self.columns[column]: [
                Line("", logs[column], self._frequencies.factors(column, counts[column]))
            ]
            for column in np.flatnonzero(~np.isnan(numbers)).tolist()
        }


@kernel
def _accumulate(
    block: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    is_presence: bool,
    threshold: float,
    sums: np.ndarray,
) -> bool:
    """Adds to each class's totals and rows. Returns True if a number is infinite or no count."""
    is_bad = False
    for row in range(block.shape[0]):
        own, weight = sums[labels[row]], weights[row]
        for column in range(block.shape[1]):
            x = np.float64(block[row, column])
            is_bad |= (abs(x) == np.inf) | ((x < 0) & (not is_presence))
            own[0, column] += (weight if is_presence else weight * x) if x > threshold else 0.0
            own[1, column] += 0.0 if np.isnan(x) else weight
    return is_bad
