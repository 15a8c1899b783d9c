"""Number columns that hold counts: poisson, bernoulli, multinomial and complement."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from tallybayes.data.bad_numbers import refuse_bad_numbers
from tallybayes.data.batch import Batch
from tallybayes.data.labelled import Labelled
from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.tallies import blank, ratio, regroup
from tallybayes.kernels.validation import require, require_array
from tallybayes.terms.base import ClassicTerm, Line, Profile
from tallybayes.terms.classic.curves import Curves
from tallybayes.terms.classic.frequencies import CountKind, Frequencies, frequencies, log_factorials
from tallybayes.terms.forms import (
    Bins,
    Curve,
    Form,
    LookupTable,
)

_PROFILE_POINTS = 30


class Counts(ClassicTerm, tag="counts"):
    model: CountKind = "multinomial"
    alpha: float = 1.0
    # Summed counts; for bernoulli, the rows whose count is above zero.
    totals: np.ndarray = blank()
    # The rows that have a value.
    rows: np.ndarray = blank()

    def kind(self, name: str) -> str:
        return self.model

    def tally(self, rows: Labelled) -> Self:
        sums = np.zeros((rows.classes, 2, len(self.columns)))
        presence = self.model == "bernoulli"
        for at, block in rows.batch.number_blocks(self.columns):
            if _accumulate(block, rows.labels[at], rows.weights[at], presence, sums):
                refuse_bad_numbers(block, self.columns, counts=True)
        return replace(self, totals=sums[:, 0].T.copy(), rows=sums[:, 1].T.copy())

    def merged(self, other: Self) -> Self:
        return replace(self, totals=self.totals + other.totals, rows=self.rows + other.rows)

    def regrouped(self, into: np.ndarray, classes: int) -> Self:
        totals, rows = (regroup(tally, into, classes) for tally in (self.totals, self.rows))
        return replace(self, totals=totals, rows=rows)

    def select(self, names: list[str]) -> Self:
        totals, rows = (self._lines_of(names, tally) for tally in (self.totals, self.rows))
        return replace(self, columns=names, totals=totals, rows=rows)

    def check(self, classes: int) -> None:
        require(0 <= self.alpha < np.inf, "alpha is negative")
        require_array(self.totals, (len(self.columns), classes))
        require_array(self.rows, (len(self.columns), classes))

    @cached_property
    def _frequencies(self) -> Frequencies:
        return frequencies(self.model, self.totals, self.rows, self.alpha)

    @cached_property
    def curves(self) -> Curves:
        return self._frequencies.curves()

    def add(self, batch: Batch, scores: np.ndarray) -> dict[str, int]:
        for rows, block in batch.number_blocks(self.columns):
            self.curves.add(block, self.columns, scores[rows])
            if self.model == "poisson":
                scores[rows] -= log_factorials(block).sum(1, keepdims=True)
        return {}

    def split(self, batch: Batch) -> np.ndarray:
        block = batch.numbers(self.columns)
        evidence = self.curves.split(block, self.columns)
        return evidence - log_factorials(block)[..., None] if self.model == "poisson" else evidence

    def support(self, batch: Batch) -> np.ndarray:
        return ~np.isnan(batch.numbers(self.columns)) * self.rows.sum(1)

    def forms(self) -> list[Form]:
        forms: list[Form] = []
        for index, name in enumerate(self.columns):
            level, scale, centre = (table[index] for table in self.curves[1:])
            rows, totals = self.rows[index], self.totals[index]
            if self.model == "bernoulli":
                evidence, counts = (
                    np.array([level, scale, 0 * rows]),
                    np.array([rows - totals, totals, 0 * rows]),
                )
                forms.append(LookupTable([Bins(name, "number", [0.0])], evidence, counts))
            else:
                shape: Any = "poisson" if self.model == "poisson" else "linear"
                forms.append(Curve(name, shape, level, scale, centre, rows, ratio(totals, rows, 0)))
        return forms

    def profile(self, part: int) -> Profile:
        curve = Curves(self.curves.form, *(table[part : part + 1] for table in self.curves[1:]))
        if self.model == "bernoulli":
            points, names = np.array([0.0, 1.0]), ["absent", "present"]
            counts = np.array([self.rows[part] - self.totals[part], self.totals[part]])
        else:
            # Only the mean counts are known, so the rows are spread as Poisson expects.
            means = ratio(self.totals[part], self.rows[part], 0) + 1e-9
            low, high = (means - 3 * means**0.5).min(), (means + 3 * means**0.5).max() + 1
            points = np.unique(np.linspace(max(low, 0), high, _PROFILE_POINTS).round())
            names = [f"{point:,.0f}" for point in points]
            logs = np.outer(points, np.log(means)) - log_factorials(points)[:, None]
            shares = np.exp(logs - logs.max(0))
            counts = shares / shares.sum(0) * self.rows[part]
        evidence = curve.split(points[:, None], self.columns[part : part + 1])[:, 0]
        if self.model == "bernoulli":
            return Profile([names], counts, evidence)
        return Profile([names], counts, evidence, points, expected=True)

    def parameters(self, name: str) -> list[Line]:
        at = self.columns.index(name)
        title = {"bernoulli": "present", "poisson": "mean count", "multinomial": "share"}
        estimates, formulas = self._frequencies.estimates()[at], self._frequencies.fractions(at)
        return [Line(title.get(self.model, "share in other classes"), estimates, formulas)]

    def workings(self, row: Batch) -> dict[str, list[Line]]:
        logs = self.split(row)[0]
        return {
            self.columns[at]: [Line("", logs[at], self._frequencies.factors(at, count))]
            for at, count in enumerate(row.numbers(self.columns)[0])
            if not np.isnan(count)
        }


@kernel
def _accumulate(
    block: np.ndarray, labels: np.ndarray, weights: np.ndarray, presence: bool, sums: np.ndarray
) -> bool:
    bad = False
    for row in range(block.shape[0]):
        own, weight = sums[labels[row]], weights[row]
        for column in range(block.shape[1]):
            x = np.float64(block[row, column])
            bad |= (x < 0) | (x == np.inf)
            own[0, column] += (weight if presence else weight * x) if x > 0 else 0.0
            own[1, column] += weight if x == x else 0.0
    return bad
