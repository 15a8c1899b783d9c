"""Numbers, dates and times: a normal density for each class.

log P(x | class) = -log(2 pi variance) / 2 - (x - mean)^2 / (2 variance)
"""

from collections.abc import Callable, Collection
from functools import cached_property, reduce
from itertools import compress
from typing import ClassVar, NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from tallybayes.checks.leaks import gaussian_leaks
from tallybayes.data.batch import Batch, refuse_bad_numbers
from tallybayes.data.source import Rows
from tallybayes.data.values import Quantity, read_quantity, spelled
from tallybayes.errors import TallyError, tr
from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.tallies import Index, blank, ratio, regroup, require, require_array
from tallybayes.terms.classic.base import PARABOLA, Curves, CurveTerm, Line
from tallybayes.terms.forms import Curve, Form

# A column with at most this many whole values, each in a few rows, may hold codes of categories.
_FEW_VALUES, _ROWS_PER_VALUE = 5, 3
_UNLIMITED = (-np.inf, np.inf)
# A tile is as long as the cache allows, since long runs down a column are read fastest.
_TILE_CELLS, _FEWEST_TILE_ROWS = 50_000, 64


class Moments(NamedTuple):
    """Counts, means and squared deviations, each columns by classes. They add across batches."""

    counts: np.ndarray
    means: np.ndarray
    squares: np.ndarray

    def merged(self, other: "Moments") -> "Moments":
        """Chan's formula: squares = squares_a + squares_b + gap^2 n_a n_b / (n_a + n_b)."""
        counts = self.counts + other.counts
        share = ratio(other.counts, counts, 0)
        gap = other.means - self.means
        between = gap * (gap * self.counts * share)
        return Moments(counts, self.means + gap * share, self.squares + other.squares + between)

    def regrouped(self, into: np.ndarray, classes: int) -> "Moments":
        """Gaps are taken from one of the means that join, so equal means give no spread at all."""
        origins = np.full((len(self.counts), classes), np.nan)
        np.fmax.at(origins.T, into, np.where(self.counts > 0, self.means, np.nan).T)
        origins = np.nan_to_num(origins)
        counts = regroup(self.counts, into, classes)
        gaps = np.where(self.counts > 0, self.means - origins[:, into], 0)
        shifts = ratio(regroup(self.counts * gaps, into, classes), counts, 0)
        squares = self.squares + self.counts * (gaps - shifts[:, into]) ** 2
        return Moments(counts, origins + shifts, regroup(squares, into, classes))


class Gaussian(CurveTerm, tag="gaussian"):
    ddof: Index = 1
    # Each is columns by classes. `squares` are summed squared distances from the mean.
    counts: np.ndarray = blank()
    means: np.ndarray = blank()
    squares: np.ndarray = blank()
    # The first and last day of each date column. Later dates would drown all other evidence.
    spans: dict[str, tuple[float, float]] = {}  # noqa: RUF012
    # The columns that hold a time of day, which is read in hours.
    times: list[str] = []  # noqa: RUF012

    by_column: ClassVar = Moments._fields

    def kind(self, name: str) -> str:
        return "gaussian"

    def unfilled(self) -> list[str]:
        return [self.columns[column] for column in np.flatnonzero(~self.counts.any(1))]

    @property
    def moments(self) -> Moments:
        return Moments(self.counts, self.means, self.squares)

    def tally(self, rows: Rows) -> Self:
        batch, names = rows.batch, self.columns
        times = [name for name in names if batch.column(name).type == "time"]
        dates = [name for name in names if batch.column(name).type == "date"]
        term = replace(self, times=times, spans=_date_spans(batch, dates))
        moments = (
            _moments_of(
                term._in_hours(block), names, rows.labels[span], rows.weights[span], rows.classes
            )
            for span, block in batch.number_blocks(names)
        )
        return replace(term, **reduce(Moments.merged, moments)._asdict())

    def merged(self, other: Self) -> Self:
        spans = self.spans | other.spans
        for name in self.spans.keys() & other.spans.keys():
            ends = self.spans[name] + other.spans[name]
            spans[name] = min(ends), max(ends)
        both = replace(self, spans=spans, times=list(dict.fromkeys(self.times + other.times)))
        return replace(both, **self.moments.merged(other.moments)._asdict())

    def regrouped(self, into: np.ndarray, classes: int) -> Self:
        return replace(self, **self.moments.regrouped(into, classes)._asdict())

    def select(self, names: list[str]) -> Self:
        spans = {name: self.spans[name] for name in names if name in self.spans}
        times = [name for name in names if name in self.times]
        return replace(super().select(names), spans=spans, times=times)

    def check(self, classes: int) -> None:
        shape = len(self.columns), classes
        require_array(self.counts, shape)
        require_array(self.means, shape, signed=True)
        require_array(self.squares, shape)
        require({*self.spans, *self.times} <= set(self.columns), "a date or time has no column")

    def leaks(self, class_counts: np.ndarray, rows: int) -> dict[str, float]:
        variances = ratio(self.squares, self.counts, 0)
        return gaussian_leaks(self.columns, self.counts, self.means, variances, class_counts, rows)

    def coded_columns(self, given: Collection[str], sample: Callable[[], Batch]) -> list[str]:
        """Of the columns with no `given` kind, those that look like codes of categories."""
        # Whole numbers have whole sums, so most columns are cleared without a look at any row.
        sums = self.counts * self.means
        names = list(compress(self.columns, (np.abs(sums - sums.round()) < 1e-3).all(1).tolist()))
        names = [name for name in names if name not in given and self._quantity(name) == "number"]
        return names and list(compress(names, _has_few_whole_values(sample().numbers(names))))

    @cached_property
    def _normals(self) -> tuple[np.ndarray, np.ndarray]:
        """Means and variances. A column with no spread at all has variance zero."""
        overall = self.moments.regrouped(np.zeros(self.counts.shape[1], int), 1)
        freedom = np.maximum(self.counts - self.ddof, 0)
        squares = np.where(freedom > 0, self.squares, 0)
        # A class with no spread of its own takes the variance pooled within classes. Where no
        # class has any, the gaps between classes give the column its scale.
        pooled = ratio(squares.sum(1, keepdims=True), freedom.sum(1, keepdims=True), 0)
        pooled = np.where(pooled > 0, pooled, ratio(overall.squares, overall.counts**2, 0))
        variances = np.where(squares > 0, ratio(squares, freedom, 0), pooled)
        # A class with no value takes the mean and the variance of all rows.
        is_absent = self.counts == 0
        overall_variance = np.maximum(ratio(overall.squares, overall.counts, 0), pooled)
        means = np.where(is_absent, overall.means, self.means)
        return means, np.where(is_absent, overall_variance, variances)

    @cached_property
    def curves(self) -> Curves:
        means, variances = self._normals
        has_spread = variances > 0
        levels = -0.5 * np.log(2 * np.pi * np.where(has_spread, variances, 1))
        scales = ratio(np.sqrt(0.5), np.sqrt(variances), 0)
        parameters = np.where(has_spread, levels, 0), scales, means
        return Curves(PARABOLA, *map(np.ascontiguousarray, parameters))

    @cached_property
    def _limits(self) -> np.ndarray:
        return np.array([self.spans.get(name, _UNLIMITED) for name in self.columns]).T

    def _in_hours(self, block: np.ndarray) -> np.ndarray:
        if not self.times:
            return block
        block, columns = block.astype(np.float64), list(map(self.columns.index, self.times))
        block[:, columns] = read_quantity(block[:, columns], "hour")
        return block

    def _add_block(self, block: np.ndarray, out: np.ndarray, apart: bool) -> None:
        within_spans = np.clip(block, *self._limits) if self.spans else block
        super()._add_block(self._in_hours(within_spans), out, apart)

    def support(self, batch: Batch) -> np.ndarray:
        return ~np.isnan(batch.numbers(self.columns)) * self.counts.sum(1)

    def _quantity(self, name: str) -> Quantity:
        return "date" if name in self.spans else "hour" if name in self.times else "number"

    def forms(self) -> list[Form]:
        forms: list[Form] = []
        for name, level, scale, mean, rows in zip(
            self.columns, *self.curves[1:], self.counts, strict=True
        ):
            reading = self._quantity(name), self.spans.get(name, _UNLIMITED)
            forms.append(Curve(name, "gaussian", level, scale, mean, rows, mean, *reading))
        return forms

    def parameters(self, name: str) -> list[Line]:
        column = self.columns.index(name)
        means, variances = (values[column] for values in self._normals)
        no_formulas = [""] * len(means)
        dates = [spelled(mean, True) for mean in means] if name in self.spans else no_formulas
        divisors = self.counts[column] - self.ddof
        fractions = [
            f"{squares:.6g}/{divisor:.10g}" if squares > 0 and divisor > 0 else tr("pooled")
            for squares, divisor in zip(self.squares[column], divisors, strict=True)
        ]
        return [
            Line(tr("rows"), self.counts[column], no_formulas),
            Line(tr("mean"), means, dates),
            Line(tr("variance"), variances, fractions),
            Line(tr("standard deviation"), np.sqrt(variances), no_formulas),
        ]

    def workings(self, row: Batch) -> dict[str, list[Line]]:
        logs, is_filled = self.split(row)[0], ~np.isnan(row.numbers(self.columns)[0])
        has_spread = self._normals[1].any(1)
        return {
            self.columns[column]: [Line("", logs[column], [""] * logs.shape[1])]
            for column in np.flatnonzero(is_filled & has_spread).tolist()
        }


def _date_spans(batch: Batch, names: list[str]) -> dict[str, tuple[float, float]]:
    spans = {}
    for name in names:
        days = batch.numbers([name])
        if (days := days[~np.isnan(days)]).size:
            spans[name] = float(days.min()), float(days.max())
    return spans


def _has_few_whole_values(block: np.ndarray) -> np.ndarray:
    """Marks the columns of a block that look like codes."""
    ordered = np.sort(block, axis=0)
    # Empty cells are NaN, which sorts last and fails every comparison.
    distinct = 1 + (ordered[1:] > ordered[:-1]).sum(0)
    is_whole = ~(block > np.floor(block)).any(0)
    repeats = (~np.isnan(block)).sum(0) >= _ROWS_PER_VALUE * distinct
    return is_whole & repeats & (distinct > 1) & (distinct <= _FEW_VALUES)


def _moments_of(
    block: np.ndarray, names: list[str], labels: np.ndarray, weights: np.ndarray, classes: int
) -> Moments:
    """The moments of a block of rows by columns, in one pass.

    It sums distances from an origin, the class's first value, so that large numbers do not cancel:
    mean = origin + sum / n, and squares = sum of squares - sum^2 / n.
    """
    sums = np.zeros((classes, 4, block.shape[1]))
    sums[:, 0] = np.nan
    tile = np.empty((max(_TILE_CELLS // block.shape[1], _FEWEST_TILE_ROWS), block.shape[1]))
    _accumulate(block, labels, weights, tile, sums)
    origins, counts, distances, squares = sums.transpose(1, 2, 0)
    if np.isinf(origins).any() or not np.isfinite(squares).all():
        refuse_bad_numbers(block, names)
        raise TallyError(
            "numbers-too-large",
            "column {column:q} holds numbers too large to square.\n"
            "Scale the column down, or take its logarithm.",
            column=names[np.argwhere(~np.isfinite(squares))[0, 0]],
        )
    shift = ratio(distances, counts, 0)
    means = np.where(counts > 0, origins + shift, 0)
    return Moments(counts.copy(), means, np.maximum(squares - distances * shift, 0))


@kernel
def _accumulate(
    block: np.ndarray, labels: np.ndarray, weights: np.ndarray, tile: np.ndarray, sums: np.ndarray
) -> None:
    """For each class and column, `sums` holds the origin, n, and the two sums of distances.

    The loop runs along rows, as vectors, so a block stored by columns is transposed tile by tile.
    """
    by_columns = block.strides[1] != block.itemsize
    for start in range(0, block.shape[0], len(tile)):
        rows = block[start : start + len(tile)]
        if by_columns:
            # Four columns at a time, so that their reads from memory overlap.
            for a in range(0, rows.shape[1], 4):
                last = rows.shape[1] - 1
                b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
                for row in range(rows.shape[0]):
                    tile[row, a], tile[row, b] = rows[row, a], rows[row, b]
                    tile[row, c], tile[row, d] = rows[row, c], rows[row, d]
        for row in range(rows.shape[0]):
            own, weight = sums[labels[start + row]], weights[start + row]
            for column in range(rows.shape[1]):
                x = tile[row, column] if by_columns else np.float64(rows[row, column])
                origin = x if np.isnan(own[0, column]) else own[0, column]
                gap = 0.0 if np.isnan(x) else x - origin
                own[0, column] = origin
                own[1, column] += 0.0 if np.isnan(x) else weight
                own[2, column] += weight * gap
                own[3, column] += weight * gap * gap
