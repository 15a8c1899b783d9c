"""Categories: P(value | class) = (n_vk + a) / (n_k + S a).

n_vk counts the rows of class k that have the value, n_k those that have any value, S is the
column's number of values, and a is the smoothing.

All columns share one table, with a column for each class. Its rows are the values of each input
column in turn, then a row for each input column's unseen values, then one for any empty cell.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from tallybayes.checks.leaks import category_leaks
from tallybayes.data import limits
from tallybayes.data.batch import Batch
from tallybayes.data.labelled import Labelled
from tallybayes.data.schema import Column
from tallybayes.data.spelling import Matcher, spelling_note
from tallybayes.data.values import Level
from tallybayes.errors import Message
from tallybayes.kernels.lookup import add_cells, count_cells, padded
from tallybayes.kernels.tallies import blank, log_of, ratio, regroup
from tallybayes.kernels.validation import require, require_array
from tallybayes.terms.classic.base import ClassicTerm, Line, Setup, fraction
from tallybayes.terms.classic.value_counts import ValueCounts
from tallybayes.terms.forms import Categories, Form, LookupTable

_REMEMBERED_RANGES = 8


class Located(NamedTuple):
    """A batch's cells. That of column j has the table row `table_rows[offsets[j] + code]`."""

    codes: np.ndarray
    offsets: np.ndarray
    table_rows: np.ndarray

    def rows_of_cells(self) -> np.ndarray:
        return self.table_rows[self.codes + self.offsets]


class Categorical(ClassicTerm, tag="categorical"):
    alpha: float = 1.0
    unseen: Literal["skip", "count"] = "skip"
    # Each column's values.
    levels: list[list[Level]] = []  # noqa: RUF012
    # A row for each value, column after column.
    counts: np.ndarray = blank()
    # For each column, the counts of rare values that there was no room to keep apart.
    pooled: np.ndarray = blank()
    # For each column, the rows that had a value, whatever their weights.
    filled: np.ndarray = blank()

    @classmethod
    def serves(cls, column: Column, setup: Setup) -> bool:
        return column.type == "category"

    @classmethod
    def for_columns(cls, columns: list[Column], setup: Setup) -> list[Self]:
        names = [column.name for column in columns]
        return [cls(names, setup.settings.alpha, setup.settings.unseen)]

    def kind(self, name: str) -> str:
        return "categorical"

    def categories(self) -> dict[str, list[Any]]:
        return dict(zip(self.columns, self.levels, strict=True))

    def unfilled(self) -> list[str]:
        return [name for name, levels in self.categories().items() if not levels]

    def distinct_columns(self) -> list[str]:
        from tallybayes.checks.identifiers import identifies_rows

        columns = zip(self.columns, self.levels, self.pooled.sum(1), self.filled, strict=True)
        return [name for name, *tallies in columns if identifies_rows(name, *tallies)]

    def leaks(self, class_counts: np.ndarray, rows: int) -> dict[str, float]:
        return category_leaks(self.columns, self.counts, self._bounds, class_counts, rows)

    def value_counts(self, column: int) -> ValueCounts:
        start, stop = self._bounds[column : column + 2]
        return ValueCounts(self.levels[column], self.counts[start:stop])

    def tally(self, rows: Labelled) -> Self:
        codes, levels = rows.batch.category_block(self.columns)
        offsets, size = _batch_offsets(levels)
        counts = count_cells(codes, offsets, size, rows.labels, rows.weights, rows.classes)
        totals = counts.sum(1)
        empties = totals[offsets - 1]
        if empties.any() and (rows.weights != 1).any():
            filled = (codes >= 0).sum(0, dtype=np.float64)
        else:
            filled = len(codes) - empties
        # A batch may list values that none of its rows has.
        is_seen = totals > 0
        is_seen[offsets - 1] = False
        flags = is_seen.tolist()
        seen = [
            list(compress(values, flags[offset : offset + len(values)]))
            for values, offset in zip(levels, offsets.tolist(), strict=True)
        ]
        pooled = np.zeros((len(levels), rows.classes))
        return replace(self, levels=seen, counts=counts[is_seen], pooled=pooled, filled=filled)

    def merged(self, other: Self) -> Self:
        both = replace(self, pooled=self.pooled + other.pooled, filled=self.filled + other.filled)
        if self.levels == other.levels:
            return replace(both, counts=self.counts + other.counts)
        columns = range(len(self.columns))
        return both._with_counts(
            [self.value_counts(column).joined(other.value_counts(column)) for column in columns]
        )

    def regrouped(self, into: np.ndarray, classes: int) -> Self:
        counts, pooled = (regroup(tally, into, classes) for tally in (self.counts, self.pooled))
        return replace(self, counts=counts, pooled=pooled)

    def tidied(self, folded: set[str]) -> tuple[Self, list[Message]]:
        spellings = self._spellings(folded)
        tidy = self._with_counts(
            [
                self.value_counts(column).respelled(spellings.get(name, {})).sorted()
                for column, name in enumerate(self.columns)
            ]
        )
        notes = [spelling_note(name, merged) for name, merged in spellings.items() if merged]
        return tidy, notes + tidy._pooling_notes()

    def _spellings(self, folded: set[str]) -> dict[str, dict[str, str]]:
        """For each of these columns, the spellings to merge."""
        return {
            name: self.value_counts(column).spellings()
            for column, name in enumerate(self.columns)
            if name in folded
        }

    def _pooling_notes(self) -> list[Message]:
        return [
            Message(
                "pooled-values",
                "Column {column:q} has over {limit:,} distinct values, so the rarest, "
                "in {rows:rows}, were pooled as one.",
                column=self.columns[column],
                limit=limits.MAX_VALUES,
                rows=float(self.pooled[column].sum()),
            )
            for column in np.flatnonzero(self.pooled.any(1))
        ]

    def select(self, names: list[str]) -> Self:
        pooled, filled = (self._selected(tally, names) for tally in (self.pooled, self.filled))
        by_name = {name: self.value_counts(column) for column, name in enumerate(self.columns)}
        nothing = ValueCounts([], self.counts[:0])
        chosen = replace(self, columns=names, pooled=pooled, filled=filled)
        return chosen._with_counts([by_name.get(name, nothing) for name in names])

    def _with_counts(self, by_column: list[ValueCounts]) -> Self:
        """With these values and counts. Where there are too many, the rarest are pooled."""
        pooled = self.pooled.copy()
        for column, table in enumerate(by_column):
            if len(table.values) > limits.MAX_VALUES:
                by_column[column], rest = table.bounded()
                pooled[column] += rest
        levels = [table.values for table in by_column]
        counts = np.concatenate([table.counts for table in by_column])
        return replace(self, levels=levels, counts=counts, pooled=pooled)

    def check(self, classes: int) -> None:
        require(len(self.levels) == len(self.columns), "a column has no list of values")
        require(0 <= self.alpha < np.inf, "alpha is negative")
        require_array(self.counts, (self._bounds[-1], classes))
        require_array(self.pooled, (len(self.columns), classes))
        require_array(self.filled, (len(self.columns),))

    @cached_property
    def _bounds(self) -> list[int]:
        """Where each column's values start in the table, and where the last one's stop."""
        return [0, *np.cumsum(list(map(len, self.levels))).tolist()]

    def _rows_of_column(self, column: int) -> list[int]:
        """The table's rows for a column's values, then for an unseen value and an empty cell."""
        return [*range(*self._bounds[column : column + 2]), len(self.counts) + column, -1]

    @cached_property
    def _totals(self) -> tuple[np.ndarray, np.ndarray]:
        """For each column, n_k and S. The pooled values count as one."""
        sizes, starts = np.diff(self._bounds), np.array(self._bounds[:-1])
        totals = self.pooled.copy()
        if sizes.any():
            totals[sizes > 0] += np.add.reduceat(self.counts, starts[sizes > 0])
        return totals, sizes + self.pooled.any(1)

    @cached_property
    def _table_counts(self) -> np.ndarray:
        return np.concatenate([self.counts, self.pooled, np.zeros_like(self.pooled[:1])])

    @cached_property
    def _table_evidence(self) -> np.ndarray:
        totals, sizes = self._totals
        columns = np.arange(len(self.columns))
        column_of_row = np.concatenate([np.repeat(columns, np.diff(self._bounds)), columns, [0]])
        evidence = log_frequencies(
            self._table_counts, totals[column_of_row], self.alpha, sizes[column_of_row, None]
        )
        # Where values were pooled, an unseen one may be one of them, and so is counted.
        skips_unseen = ~self.pooled.any(1) if self.unseen == "skip" else sizes == 0
        evidence[len(self.counts) + np.flatnonzero(skips_unseen)] = 0
        evidence[-1] = 0
        return evidence

    @cached_property
    def _padded_evidence(self) -> np.ndarray:
        return padded(self._table_evidence)

    @cached_property
    def _matchers(self) -> dict[tuple[int, bool], Matcher]:
        return {}

    @cached_property
    def _rows_of_ranges(self) -> dict[int, np.ndarray]:
        """Remembers the table rows for arrays of small codes, by their number of codes."""
        return {}

    def locate(self, batch: Batch) -> Located:
        """Find each cell's row of the table."""
        codes, levels = batch.category_block(self.columns)
        offsets, size = _batch_offsets(levels)
        is_range = isinstance(levels[0], range) and levels.count(levels[0]) == len(levels)
        if is_range and size in self._rows_of_ranges:
            return Located(codes, offsets, self._rows_of_ranges[size])
        table_rows = np.full(size, len(self._table_counts) - 1)
        for column, (name, values) in enumerate(zip(self.columns, levels, strict=True)):
            found = self._matcher(column, batch.column(name).fold).find(values)
            table_rows[offsets[column] : offsets[column] + len(values)] = np.where(
                found < 0, len(self.counts) + column, self._bounds[column] + found
            )
        if is_range and len(self._rows_of_ranges) < _REMEMBERED_RANGES:
            self._rows_of_ranges[size] = table_rows
        return Located(codes, offsets, table_rows)

    def _matcher(self, column: int, fold: bool) -> Matcher:
        if (column, fold) not in self._matchers:
            self._matchers[column, fold] = Matcher(self.levels[column], fold)
        return self._matchers[column, fold]

    def add(self, batch: Batch, scores: np.ndarray) -> dict[str, int]:
        located = self.locate(batch)
        evidence = self._padded_evidence[located.table_rows]
        add_cells(located.codes, located.offsets, evidence, scores)
        return self._count_unseen(located)

    def _count_unseen(self, located: Located) -> dict[str, int]:
        codes, offsets, table_rows = located
        is_unseen = (table_rows >= len(self.counts)) & (table_rows < len(self._table_counts) - 1)
        if not is_unseen.any():
            return {}
        one_class = np.zeros(len(codes), np.int32)
        cells = count_cells(codes, offsets, len(table_rows), one_class, np.ones(len(codes)), 1)
        unseen = np.add.reduceat(cells[:, 0] * is_unseen, offsets - 1)
        return {self.columns[column]: int(unseen[column]) for column in np.flatnonzero(unseen)}

    def split(self, batch: Batch) -> np.ndarray:
        return self._table_evidence.take(self.locate(batch).rows_of_cells(), 0)

    def support(self, batch: Batch) -> np.ndarray:
        return self._table_counts.sum(1)[self.locate(batch).rows_of_cells()]

    def forms(self) -> list[Form]:
        return [self._naive_table(column) for column in range(len(self.columns))]

    def _naive_table(self, column: int) -> LookupTable:
        rows = self._rows_of_column(column)
        axis = Categories.each_apart(self.columns[column], self.levels[column])
        return LookupTable([axis], self._table_evidence[rows], self._table_counts[rows])

    def parameters(self, name: str) -> list[Line]:
        column = self.columns.index(name)
        return [
            Line(str(value), np.exp(self._table_evidence[row]), self._fractions(column, row))
            for row, value in enumerate(self.levels[column], self._bounds[column])
        ]

    def workings(self, row: Batch) -> dict[str, list[Line]]:
        evidence = self._table_evidence
        return {
            self.columns[column]: [Line("", evidence[found], self._fractions(column, found))]
            for column, found in enumerate(self.locate(row).rows_of_cells()[0])
            if found < len(self.counts) or evidence[found].any()
        }

    def _fractions(self, column: int, row: int) -> list[str]:
        totals, sizes = self._totals
        return fractions(self._table_counts[row], totals[column], self.alpha, sizes[column])


def log_frequencies(
    counts: np.ndarray, totals: np.ndarray, alpha: float, size: np.ndarray | int
) -> np.ndarray:
    """log((count + a) / (total + S a)). With no rows and no smoothing, it is log(1 / S)."""
    return log_of(ratio(counts + alpha, totals + size * alpha, 1 / np.maximum(size, 1)))


def fractions(counts: np.ndarray, totals: np.ndarray, alpha: float, size: int) -> list[str]:
    """The same frequencies, written out for each class."""
    return [
        fraction(count, total, alpha, size) if total or alpha else f"1/{size}"
        for count, total in zip(counts, totals, strict=True)
    ]


def _batch_offsets(levels: list[Sequence[Any]]) -> tuple[np.ndarray, int]:
    """Where each column's codes start among all of a batch's codes, and how many there are.

    One place is left before each column's, for its empty cells, whose code is -1.
    """
    sizes = np.fromiter(map(len, levels), np.int64, len(levels))
    ends = (sizes + 1).cumsum()
    return ends - sizes, int(ends[-1])
