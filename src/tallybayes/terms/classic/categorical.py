"""Categories: P(value | class) = (n_vk + a) / (n_k + S a)."""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from typing import Any, Literal, Self

import numpy as np
from msgspec.structs import replace

from tallybayes.data import limits
from tallybayes.data.batch import Batch
from tallybayes.data.labelled import Labelled
from tallybayes.data.spelling import Matcher
from tallybayes.data.values import Level
from tallybayes.errors import counted, quoted
from tallybayes.kernels.lookup import add_cells, count_cells, padded
from tallybayes.kernels.tallies import blank, log_of, ratio, regroup
from tallybayes.kernels.validation import require, require_array
from tallybayes.terms.base import ClassicTerm, Line, Profile, fraction
from tallybayes.terms.classic.value_counts import ByValue
from tallybayes.terms.forms import (
    Categories,
    Form,
    LookupTable,
)


class Categorical(ClassicTerm, tag="categorical"):
    alpha: float = 1.0
    unseen: Literal["skip", "count"] = "skip"
    # Each column's values.
    levels: list[list[Level]] = []  # noqa: RUF012
    # A line for each value, column after column.
    counts: np.ndarray = blank()
    # For each column, the counts of rare values that there was no room to keep apart.
    pooled: np.ndarray = blank()
    # For each column, the rows that had a value, whatever their weights.
    filled: np.ndarray = blank()

    def kind(self, name: str) -> str:
        return "categorical"

    def categories(self) -> dict[str, list[Any]]:
        return dict(zip(self.columns, self.levels, strict=True))

    def unfilled(self) -> list[str]:
        return [name for name, levels in self.categories().items() if not levels]

    def by_value(self, at: int) -> ByValue:
        return ByValue(self.levels[at], self.counts[self._bounds[at] : self._bounds[at + 1]])

    def tally(self, rows: Labelled) -> Self:
        codes, levels = rows.batch.category_block(self.columns)
        offsets, lines = _local_offsets(levels)
        counts = count_cells(codes, offsets, lines, rows.labels, rows.weights, rows.classes)
        totals = counts.sum(1)
        filled = len(codes) - totals[offsets - 1]
        if totals[offsets - 1].any() and (rows.weights != 1).any():
            filled = (codes >= 0).sum(0, dtype=np.float64)
        seen = totals > 0
        seen[offsets - 1] = False
        flags = seen.tolist()
        kept = [
            list(compress(values, flags[offset : offset + len(values)]))
            for values, offset in zip(levels, offsets.tolist(), strict=True)
        ]
        pooled = np.zeros((len(levels), rows.classes))
        return replace(self, levels=kept, counts=counts[seen], pooled=pooled, filled=filled)

    def merged(self, other: Self) -> Self:
        both = replace(self, pooled=self.pooled + other.pooled, filled=self.filled + other.filled)
        if self.levels == other.levels:
            return replace(both, counts=self.counts + other.counts)
        places = range(len(self.columns))
        return both._holding([self.by_value(at).joined(other.by_value(at)) for at in places])

    def regrouped(self, into: np.ndarray, classes: int) -> Self:
        counts, pooled = (regroup(tally, into, classes) for tally in (self.counts, self.pooled))
        return replace(self, counts=counts, pooled=pooled)

    def tidied(self, folded: set[str]) -> tuple[Self, list[str]]:
        tables, notes = [], []
        for at, name in enumerate(self.columns):
            table = self.by_value(at)
            if name in folded:
                table, merges = table.respelled(name)
                notes += merges
            tables.append(table.sorted())
        tidy = self._holding(tables)
        return tidy, notes + [
            f"Column {quoted(tidy.columns[at])} has over {limits.MAX_VALUES:,} distinct values, so "
            f"the rarest, in {counted(tidy.pooled[at].sum(), 'row')}, were pooled as one."
            for at in np.flatnonzero(tidy.pooled.any(1))
        ]

    def select(self, names: list[str]) -> Self:
        pooled, filled = (self._lines_of(names, tally) for tally in (self.pooled, self.filled))
        tables = {name: self.by_value(at) for at, name in enumerate(self.columns)}
        chosen = replace(self, columns=names, pooled=pooled, filled=filled)
        return chosen._holding([tables.get(name, ByValue([], self.counts[:0])) for name in names])

    def _holding(self, tables: list[ByValue]) -> Self:
        pooled = self.pooled.copy()
        for at, table in enumerate(tables):
            if len(table.values) > limits.MAX_VALUES:
                tables[at], rest = table.bounded()
                pooled[at] += rest
        counts = np.concatenate([table.counts for table in tables])
        return replace(self, levels=[t.values for t in tables], counts=counts, pooled=pooled)

    def check(self, classes: int) -> None:
        require(len(self.levels) == len(self.columns), "a column has no list of values")
        require(0 <= self.alpha < np.inf, "alpha is negative")
        require_array(self.counts, (self._bounds[-1], classes))
        require_array(self.pooled, (len(self.columns), classes))
        require_array(self.filled, (len(self.columns),))

    @cached_property
    def _bounds(self) -> list[int]:
        return [0, *np.cumsum(list(map(len, self.levels))).tolist()]

    @cached_property
    def _totals(self) -> tuple[np.ndarray, np.ndarray]:
        """For each column, n_k and S. The pooled values count as one."""
        sizes = np.diff(self._bounds)
        totals = self.pooled.copy()
        if sizes.any():
            totals[sizes > 0] += np.add.reduceat(
                self.counts, np.array(self._bounds[:-1])[sizes > 0]
            )
        return totals, sizes + self.pooled.any(1)

    @cached_property
    def _lines(self) -> np.ndarray:
        """Counts of each value, then of each column's unseen values, then of an empty cell."""
        return np.concatenate([self.counts, self.pooled, np.zeros_like(self.pooled[:1])])

    @cached_property
    def _evidence(self) -> np.ndarray:
        """Log probabilities, on the same lines as `_lines`."""
        totals, values = self._totals
        every = np.arange(len(self.columns))
        owner = np.concatenate([np.repeat(every, np.diff(self._bounds)), every, [0]])
        bottom = totals + values[:, None] * self.alpha
        even = 1 / np.maximum(values, 1)[owner, None]
        evidence = log_of(ratio(self._lines + self.alpha, bottom[owner], even))
        silent = ~self.pooled.any(1) if self.unseen == "skip" else values == 0
        evidence[len(self.counts) :][np.append(silent, True)] = 0
        return evidence

    def lookup(self, at: int) -> np.ndarray:
        """A column's evidence for each value, then for an unseen value, then for an empty cell."""
        return self._evidence[[*range(*self._bounds[at : at + 2]), len(self.counts) + at, -1]]

    @cached_property
    def _table(self) -> np.ndarray:
        return padded(self._evidence)

    @cached_property
    def _matchers(self) -> dict[tuple[int, bool], Matcher]:
        return {}

    @cached_property
    def _lines_of_ranges(self) -> dict[int, np.ndarray]:
        return {}

    def locate(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The batch's own codes and offsets, and the line that each of its cells stands on."""
        codes, levels = batch.category_block(self.columns)
        offsets, size = _local_offsets(levels)
        is_range = isinstance(levels[0], range) and levels.count(levels[0]) == len(levels)
        if is_range and size in self._lines_of_ranges:
            return codes, offsets, self._lines_of_ranges[size]
        lines = np.full(size, len(self._lines) - 1)
        for at, (name, values) in enumerate(zip(self.columns, levels, strict=True)):
            key = at, batch.column(name).fold
            if key not in self._matchers:
                self._matchers[key] = Matcher(self.levels[at], fold=key[1])
            found = self._matchers[key].find(values)
            lines[offsets[at] : offsets[at] + len(values)] = np.where(
                found < 0, len(self.counts) + at, self._bounds[at] + found
            )
        if is_range and len(self._lines_of_ranges) < 8:
            self._lines_of_ranges[size] = lines
        return codes, offsets, lines

    def add(self, batch: Batch, scores: np.ndarray) -> dict[str, int]:
        codes, offsets, lines = self.locate(batch)
        add_cells(codes, offsets, self._table[lines], scores)
        unseen = (lines >= len(self.counts)) & (lines < len(self._lines) - 1)
        if not unseen.any():
            return {}
        one_class = np.zeros(batch.rows, np.int32)
        cells = count_cells(codes, offsets, len(lines), one_class, np.ones(batch.rows), 1)
        by_column = np.add.reduceat(cells[:, 0] * unseen, offsets - 1)
        return {self.columns[at]: int(by_column[at]) for at in np.flatnonzero(by_column)}

    def _line_of_cells(self, batch: Batch) -> np.ndarray:
        codes, offsets, lines = self.locate(batch)
        return lines[codes + offsets]

    def split(self, batch: Batch) -> np.ndarray:
        return self._evidence.take(self._line_of_cells(batch), 0)

    def support(self, batch: Batch) -> np.ndarray:
        return self._lines.sum(1)[self._line_of_cells(batch)]

    def forms(self) -> list[Form]:
        tables: list[Form] = []
        for index, name in enumerate(self.columns):
            rows = [*range(*self._bounds[index : index + 2]), len(self.counts) + index, -1]
            axis = Categories.each_apart(name, self.levels[index])
            tables.append(LookupTable([axis], self._evidence[rows], self._lines[rows]))
        return tables

    def profile(self, part: int) -> Profile:
        lines = slice(self._bounds[part], self._bounds[part + 1])
        names = list(map(str, self.levels[part]))
        return Profile([names], self.counts[lines], self._evidence[lines])

    def parameters(self, name: str) -> list[Line]:
        at = self.columns.index(name)
        start, stop = self._bounds[at : at + 2]
        return [
            Line(str(value), np.exp(self._evidence[line]), self._fractions(at, line))
            for value, line in zip(self.levels[at], range(start, stop), strict=True)
        ]

    def workings(self, row: Batch) -> dict[str, list[Line]]:
        return {
            self.columns[at]: [Line("", self._evidence[line], self._fractions(at, line))]
            for at, line in enumerate(self._line_of_cells(row)[0])
            if line < len(self.counts) or self._evidence[line].any()
        }

    def _fractions(self, at: int, line: int) -> list[str]:
        totals, values = self._totals
        return [
            fraction(count, total, self.alpha, values[at])
            if total or self.alpha
            else f"1/{values[at]}"
            for count, total in zip(self._lines[line], totals[at], strict=True)
        ]


def _local_offsets(levels: list[Sequence[Any]]) -> tuple[np.ndarray, int]:
    """Offsets that leave a line before each column's values for its empty cells."""
    sizes = np.fromiter(map(len, levels), np.int64, len(levels))
    ends = (sizes + 1).cumsum()
    return ends - sizes, int(ends[-1])
