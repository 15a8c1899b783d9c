"""Categories: P(value | class) = (n_vk + a) / (n_k + S a).

n_vk counts the rows of class k that have the value, n_k those that have any value, S is the
column's number of values, and a is the smoothing.
"""

import re
from collections.abc import Collection, Mapping
from functools import cached_property
from hashlib import blake2b
from itertools import accumulate, compress, pairwise, repeat
from operator import le
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from tallybayes.checks.identifiers import identifies_rows
from tallybayes.checks.leaks import category_leaks
from tallybayes.data import limits
from tallybayes.data.batch import Batch
from tallybayes.data.source import Rows
from tallybayes.data.spelling import canonical, merged_spellings, spelling_notes
from tallybayes.data.values import Level, sort_key
from tallybayes.errors import Message
from tallybayes.kernels.tallies import (
    ClassCounts,
    NonNegative,
    blank,
    count_cells,
    dense,
    is_sparse,
    log_of,
    ratio,
    require,
    require_array,
    should_be_sparse,
    sparse,
    stacked,
    summed_rows,
)
from tallybayes.terms.classic.base import ClassicTerm, Line, fraction
from tallybayes.terms.lookup import CategoryTerm, code_offsets

# By column, the value as which each spelling is counted.
Spellings = Mapping[str, Mapping[str, Any]]
_HASH = re.compile("#[0-9a-f]{10}#")


class ValueCounts(NamedTuple):
    """Distinct values, and a row of class counts for each."""

    values: list[Any]
    counts: ClassCounts

    @classmethod
    def summed(cls, *tables: tuple[list[Any], ClassCounts]) -> Self:
        """With each value once, where it first stands, and the sum of its counts."""
        place: dict[Any, int] = {}
        pieces = [
            (counts, np.array([place.setdefault(value, len(place)) for value in values], np.int64))
            for values, counts in tables
        ]
        return cls(list(place), summed_rows(len(place), *pieces))

    def sorted(self) -> "ValueCounts":
        values = self.values
        keys = values if len(set(map(type, values))) <= 1 else list(map(sort_key, values))
        if all(map(le, keys, keys[1:])):
            return self
        order = sorted(range(len(keys)), key=keys.__getitem__)
        return ValueCounts([values[index] for index in order], self.counts[order])

    def where(self, keep: np.ndarray) -> "ValueCounts":
        return ValueCounts(list(compress(self.values, keep.tolist())), self.counts[keep])

    def bounded(self) -> tuple["ValueCounts", np.ndarray]:
        """The commonest values if there are too many, and the class counts of the rest."""
        if len(self.values) <= limits.MAX_VALUES:
            return self, np.zeros(self.counts.shape[1])
        commonest_first = np.argsort(-self.counts.sum(1), kind="stable")
        keep = np.zeros(len(self.values), bool)
        keep[commonest_first[: limits.MAX_VALUES // 2]] = True
        return self.where(keep), self.counts[~keep].sum(0)


def respell(values: list[Any], spellings: Mapping[str, Any]) -> list[Any]:
    return [spellings.get(str(value), value) for value in values]


def positions_in(known: list[Any], values: list[Any]) -> np.ndarray:
    """Each value's position among the known ones, or -1."""
    position_of = dict(zip(known, range(len(known)), strict=True))
    return np.fromiter(map(position_of.get, values, repeat(-1)), np.int64, len(values))


class Categorical(CategoryTerm, ClassicTerm, tag="categorical"):
    alpha: NonNegative = 1.0
    unseen: Literal["skip", "count"] = "skip"
    # Each column's values.
    levels: list[list[Level]] = []  # noqa: RUF012
    # A row for each value, column after column.
    counts: ClassCounts = blank()
    # For each column, the counts of rare values that there was no room to keep apart.
    pooled: np.ndarray = blank()
    # For each column, the rows that had a value, whatever their weights.
    filled: np.ndarray = blank()

    by_class: ClassVar[tuple[str, ...]] = ("counts", "pooled")
    by_column: ClassVar = ("pooled", "filled")

    def categories(self) -> dict[str, list[Any]]:
        return dict(zip(self.columns, self.levels, strict=True))

    def unfilled(self) -> list[str]:
        return [name for name, levels in self.categories().items() if not levels]

    @cached_property
    def _bounds(self) -> list[int]:
        """Where each column's values start in `counts`, and where the last one's stop."""
        return [0, *accumulate(map(len, self.levels))]

    @cached_property
    def _value_counts(self) -> dict[str, ValueCounts]:
        columns = zip(self.columns, self.levels, pairwise(self._bounds), strict=True)
        return {name: ValueCounts(own, self.counts[slice(*span)]) for name, own, span in columns}

    # Learning

    def tally(self, rows: Rows) -> Self:
        codes, levels = rows.batch.category_block(self.columns)
        offsets, size = code_offsets(levels)
        if should_be_sparse(size, rows.classes):
            labels, weights = (own.repeat(len(levels)) for own in (rows.labels, rows.weights))
            counts = sparse((weights, ((codes + offsets).ravel(), labels)), (size, rows.classes))
        else:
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
        if self.levels == other.levels and is_sparse(self.counts) == is_sparse(other.counts):
            return replace(both, counts=self.counts + other.counts)
        ours, theirs = self._value_counts.values(), other._value_counts.values()
        return both._with_counts(list(map(ValueCounts.summed, ours, theirs)))

    def tidied(self, folded: set[str]) -> tuple[Self, list[Message]]:
        spellings = {
            name: merged_spellings(list(map(str, values)), counts.sum(1))
            for name, (values, counts) in self._value_counts.items()
            if name in folded
        }
        tidy = self.respelled(spellings)
        notes = [note for column in spellings.items() for note in spelling_notes(*column)]
        return tidy, notes + [
            Message(
                "pooled-values",
                "Column {column:q} has over {limit:,} distinct values, so the rarest, "
                "in {rows:rows}, were pooled as one.",
                column=name,
                limit=limits.MAX_VALUES,
                rows=rows,
            )
            for name, rows in zip(self.columns, tidy.pooled.sum(1).tolist(), strict=True)
            if rows
        ]

    def respelled(self, spellings: Spellings) -> Self:
        """With some values counted as others, and each column's values sorted."""
        tables = dict(self._value_counts)
        for name, (values, counts) in tables.items():
            if spellings.get(name):
                tables[name] = ValueCounts.summed((respell(values, spellings[name]), counts))
        return self._with_counts([table.sorted() for table in tables.values()])

    def select(self, names: list[str]) -> Self:
        nothing = ValueCounts([], self.counts[:0])
        tables = [self._value_counts.get(name, nothing) for name in names]
        return super().select(names)._with_counts(tables)

    def _with_counts(self, tables: list[ValueCounts]) -> Self:
        """With these values and counts. Where there are too many, the rarest are pooled."""
        pooled = self.pooled.copy()
        for column, table in enumerate(tables):
            if len(table.values) > limits.MAX_VALUES:
                tables[column], rest = table.bounded()
                pooled[column] += rest
        levels, counts = map(list, zip(*tables, strict=True))
        return replace(self, levels=levels, counts=stacked(counts), pooled=pooled)

    def check(self, classes: int) -> None:
        require(len(self.levels) == len(self.columns), "a column has no list of values")
        require_array(self.counts, (self._bounds[-1], classes))
        require_array(self.pooled, (len(self.columns), classes))
        require_array(self.filled, (len(self.columns),))

    # Identifiers and leaks

    def distinct_columns(self, before: Collection[str] = ()) -> list[str]:
        """The columns whose values only tell the rows apart. Those in `before` did so far."""
        pooled, filled = self.pooled.sum(1).tolist(), self.filled.tolist()
        columns = zip(self._value_counts.items(), pooled, filled, strict=True)
        # Values that were pooled may have come back unnoticed, so the earlier verdict stands.
        return [
            name
            for (name, table), is_pooled, rows in columns
            if (name in before if is_pooled else identifies_rows(name, *table, rows))
        ]

    def anonymised(self, names: Collection[str]) -> Self:
        hidden = ((name, values) for name, values in self.categories().items() if name in names)
        return self.respelled(
            {name: {str(value): _hashed(value) for value in values} for name, values in hidden}
        )

    def revealed(self) -> Self:
        """With each hash replaced by its value, where other rows have brought that."""
        spellings = {}
        for name, values in self.categories().items():
            if hashes := set(filter(is_hash, values)):
                plain = {_hashed(value): value for value in values if value not in hashes}
                spellings[name] = {key: plain[key] for key in hashes & plain.keys()}
        return self.respelled(spellings) if spellings else self

    def leaks(self, class_counts: np.ndarray, rows: int) -> dict[str, float]:
        return category_leaks(self.columns, self.counts, self._bounds, class_counts, rows)

    # Evidence

    @cached_property
    def class_totals(self) -> np.ndarray:
        """For each column, n_k."""
        return self.pooled + [table.counts.sum(0) for table in self._value_counts.values()]

    @cached_property
    def _sizes(self) -> np.ndarray:
        """For each column, S. The pooled values count as one."""
        return np.diff(self._bounds) + self.pooled.any(1)

    @cached_property
    def _slot_counts(self) -> ClassCounts:
        """The pooled values share the slot of unseen ones."""
        finder = self._finder
        of_values = self.counts, np.flatnonzero(finder.holds_value)
        return summed_rows(finder.starts[-1], of_values, (self.pooled, finder.other_slots))

    @cached_property
    def _is_silent(self) -> np.ndarray:
        """The slots that give no evidence."""
        # Where values were pooled, an unseen one may be one of them, and so is counted.
        skips_unseen = ~self.pooled.any(1) if self.unseen == "skip" else self._sizes == 0
        is_silent = ~self._finder.holds_value
        is_silent[self._finder.other_slots] = skips_unseen
        return is_silent

    def _evidence_of(self, slots: np.ndarray) -> np.ndarray:
        counts, totals, sizes = self._slot_counts[slots], self.class_totals, self._sizes
        columns = self._finder.columns_of(slots)
        if is_sparse(counts):
            # All the pairs of a column and a class that never occurred have the same evidence.
            evidence = log_frequencies(np.zeros(1), totals, self.alpha, sizes[:, None])[columns]
            pairs = counts.tocoo()
            own = columns[pairs.row]
            logs = log_frequencies(pairs.data, totals[own, pairs.col], self.alpha, sizes[own])
            evidence[pairs.coords] = logs
        else:
            evidence = log_frequencies(counts, totals[columns], self.alpha, sizes[columns, None])
        evidence[self._is_silent[slots]] = 0
        return evidence

    def parameters(self, name: str) -> list[Line]:
        column = self.columns.index(name)
        table = self._table_of(column)
        lines = zip(self.levels[column], table.evidence, table.counts, strict=False)
        return [
            Line(str(value), np.exp(logs), self._fractions(column, counts))
            for value, logs, counts in lines
        ]

    def workings(self, row: Batch) -> dict[str, list[Line]]:
        slots = self._finder.find(row).slots_of_cells()[0]
        evidence, counts = self._evidence_of(slots), dense(self._slot_counts[slots])
        return {
            name: [Line("", evidence[column], self._fractions(column, counts[column]))]
            for column, name in enumerate(self.columns)
            if self._finder.holds_value[slots[column]] or evidence[column].any()
        }

    def _fractions(self, column: int, counts: np.ndarray) -> list[str]:
        return fractions(counts, self.class_totals[column], self.alpha, self._sizes[column])


def is_hash(value: Level) -> bool:
    return isinstance(value, str) and value[:1] == "#" and _HASH.fullmatch(value) is not None


def _hashed(value: Level) -> Level:
    """The same for every way in which a file or a frame may hold the value."""
    if is_hash(value):
        return value
    digest = blake2b(canonical(value).encode(errors="replace"), digest_size=5)
    return f"#{digest.hexdigest()}#"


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
