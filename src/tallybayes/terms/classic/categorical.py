"""Categories: P(value | class) = (n_vk + a) / (n_k + S a).

n_vk counts the rows of class k that have the value, n_k those that have any value, S is the
column's number of values, and a is the smoothing.
"""

import re
from collections.abc import Collection, Mapping
from functools import cached_property
from hashlib import blake2b
from itertools import compress, repeat
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from tallybayes.checks.identifiers import identifies_rows
from tallybayes.checks.leaks import category_leaks
from tallybayes.data import limits
from tallybayes.data.batch import Batch
from tallybayes.data.schema import Column
from tallybayes.data.source import Rows
from tallybayes.data.spelling import canonical, merged_spellings, spelling_notes
from tallybayes.data.values import Level, sort_key
from tallybayes.errors import Message
from tallybayes.kernels.tallies import (
    add_cells,
    blank,
    count_cells,
    log_of,
    padded,
    ratio,
    regroup,
    require,
    require_array,
)
from tallybayes.terms.category_finder import CategoryFinder, code_offsets
from tallybayes.terms.classic.base import ClassicTerm, Line, Setup, fraction
from tallybayes.terms.forms import Categories, Form, LookupTable

# By column, the value as which each spelling is counted.
Spellings = Mapping[str, Mapping[str, Any]]
_HASH = re.compile("#[0-9a-f]{10}#")


class ValueCounts(NamedTuple):
    """Distinct values, and a row of class counts for each."""

    values: list[Any]
    counts: np.ndarray

    def joined(self, other: "ValueCounts") -> "ValueCounts":
        """The sum of both. Our values keep their places, and new ones follow."""
        if self.values == other.values:
            return ValueCounts(self.values, self.counts + other.counts)
        # The other is usually one batch's, and so the quicker to index.
        their_rows = positions_in(other.values, self.values)
        shared = np.flatnonzero(their_rows >= 0)
        is_new = np.ones(len(other.values), bool)
        is_new[their_rows[shared]] = False
        new = other.where(is_new)
        counts = np.concatenate([self.counts, new.counts])
        counts[shared] += other.counts.take(their_rows[shared], 0)
        return ValueCounts(self.values + new.values, counts)

    def sorted(self) -> "ValueCounts":
        values = self.values
        keys = values if len(set(map(type, values))) <= 1 else list(map(sort_key, values))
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

    def spellings(self) -> dict[str, str]:
        """Maps each variant spelling to the commonest spelling of its value."""
        return merged_spellings(list(map(str, self.values)), self.counts.sum(1))

    def respelled(self, spellings: Mapping[str, Any]) -> "ValueCounts":
        """With the counts of each variant spelling added to those of its value."""
        if not spellings:
            return self
        values = respell(self.values, spellings)
        distinct = list(dict.fromkeys(values))
        counts = np.zeros((len(distinct), self.counts.shape[1]))
        np.add.at(counts, positions_in(distinct, values), self.counts)
        return ValueCounts(distinct, counts)


def respell(values: list[Any], spellings: Mapping[str, Any]) -> list[Any]:
    return [spellings.get(str(value), value) for value in values]


def positions_in(known: list[Any], values: list[Any]) -> np.ndarray:
    """Each value's position among the known ones, or -1."""
    position_of = dict(zip(known, range(len(known)), strict=True))
    return np.fromiter(map(position_of.get, values, repeat(-1)), np.int64, len(values))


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

    def distinct_columns(self, before: Collection[str] = ()) -> list[str]:
        distinct = []
        for column, name in enumerate(self.columns):
            # Values that were pooled may have come back unnoticed, so the earlier verdict stands.
            if self.pooled[column].any():
                is_distinct = name in before
            else:
                is_distinct = identifies_rows(name, *self.value_counts(column), self.filled[column])
            if is_distinct:
                distinct.append(name)
        return distinct

    def anonymised(self, names: Collection[str]) -> Self:
        by_column = self.categories()
        return self._respelled(
            {
                name: {str(value): _hashed(value) for value in by_column[name]}
                for name in by_column.keys() & names
            }
        )

    def revealed(self) -> Self:
        spellings = {}
        for name, values in self.categories().items():
            if hashes := set(filter(is_hash, values)):
                plain = {_hashed(value): value for value in values if value not in hashes}
                spellings[name] = {key: plain[key] for key in hashes & plain.keys()}
        return self._respelled(spellings) if spellings else self

    def hashed_columns(self) -> list[str]:
        """The columns in which some values are known only by their hashes."""
        return [name for name, values in self.categories().items() if any(map(is_hash, values))]

    def leaks(self, class_counts: np.ndarray, rows: int) -> dict[str, float]:
        return category_leaks(self.columns, self.counts, self._bounds, class_counts, rows)

    def value_counts(self, column: int) -> ValueCounts:
        start, stop = self._bounds[column : column + 2]
        return ValueCounts(self.levels[column], self.counts[start:stop])

    def tally(self, rows: Rows) -> Self:
        codes, levels = rows.batch.category_block(self.columns)
        offsets, size = code_offsets(levels)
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
        spellings = {
            name: self.value_counts(column).spellings()
            for column, name in enumerate(self.columns)
            if name in folded
        }
        tidy = self._respelled(spellings)
        notes = [note for column in spellings.items() for note in spelling_notes(*column)]
        return tidy, notes + tidy._pooling_notes()

    def _respelled(self, spellings: Spellings) -> Self:
        """With some values counted as others, and each column's values sorted."""
        return self._with_counts(
            [
                self.value_counts(column).respelled(spellings.get(name, {})).sorted()
                for column, name in enumerate(self.columns)
            ]
        )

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
        """Where each column's values start in `counts`, and where the last one's stop."""
        return [0, *np.cumsum(list(map(len, self.levels))).tolist()]

    @cached_property
    def _totals(self) -> tuple[np.ndarray, np.ndarray]:
        """For each column, n_k and S. The pooled values count as one."""
        sizes, starts = np.diff(self._bounds), np.array(self._bounds[:-1])
        totals = self.pooled.copy()
        if sizes.any():
            totals[sizes > 0] += np.add.reduceat(self.counts, starts[sizes > 0])
        return totals, sizes + self.pooled.any(1)

    @cached_property
    def _finder(self) -> CategoryFinder:
        return CategoryFinder(self.columns, self.levels)

    @cached_property
    def _slot_counts(self) -> np.ndarray:
        """Slots by classes. The pooled values share the slot of unseen ones."""
        finder = self._finder
        counts = np.zeros((len(finder.holds_value), self.counts.shape[1]))
        counts[finder.holds_value], counts[finder.other_slots] = self.counts, self.pooled
        return counts

    @cached_property
    def _slot_evidence(self) -> np.ndarray:
        finder, (totals, sizes) = self._finder, self._totals
        columns = np.arange(len(self.columns)).repeat(np.diff(finder.starts))
        evidence = log_frequencies(
            self._slot_counts, totals[columns], self.alpha, sizes[columns, None]
        )
        # Where values were pooled, an unseen one may be one of them, and so is counted.
        skips_unseen = ~self.pooled.any(1) if self.unseen == "skip" else sizes == 0
        evidence[finder.other_slots[skips_unseen]] = 0
        evidence[finder.empty_slots] = 0
        return evidence

    @cached_property
    def _padded_evidence(self) -> np.ndarray:
        return padded(self._slot_evidence)

    def add(self, batch: Batch, scores: np.ndarray) -> dict[str, int]:
        found = self._finder.find(batch)
        add_cells(found.codes, found.offsets, self._padded_evidence.take(found.slots, 0), scores)
        return self._finder.count_unseen(found)

    def split(self, batch: Batch) -> np.ndarray:
        return self._slot_evidence.take(self._finder.find(batch).slots_of_cells(), 0)

    def support(self, batch: Batch) -> np.ndarray:
        return self._slot_counts.sum(1)[self._finder.find(batch).slots_of_cells()]

    def forms(self) -> list[Form]:
        return [self._naive_table(column) for column in range(len(self.columns))]

    def _naive_table(self, column: int) -> LookupTable:
        slots = slice(*self._finder.starts[column : column + 2])
        axis = Categories.each_apart(self.columns[column], self.levels[column])
        return LookupTable([axis], self._slot_evidence[slots], self._slot_counts[slots])

    def parameters(self, name: str) -> list[Line]:
        column = self.columns.index(name)
        return [
            Line(str(value), np.exp(self._slot_evidence[slot]), self._fractions(column, slot))
            for slot, value in enumerate(self.levels[column], self._finder.starts[column])
        ]

    def workings(self, row: Batch) -> dict[str, list[Line]]:
        evidence = self._slot_evidence
        return {
            self.columns[column]: [Line("", evidence[slot], self._fractions(column, slot))]
            for column, slot in enumerate(self._finder.find(row).slots_of_cells()[0])
            if self._finder.holds_value[slot] or evidence[slot].any()
        }

    def _fractions(self, column: int, slot: int) -> list[str]:
        totals, sizes = self._totals
        return fractions(self._slot_counts[slot], totals[column], self.alpha, sizes[column])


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
