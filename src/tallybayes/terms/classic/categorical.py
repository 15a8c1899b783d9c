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
from tallybayes.kernels.sparse_counts import (
    ClassCounts,
    SparseCounts,
    is_sparse,
    should_be_sparse,
    summed_rows,
)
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
    counts: Any  # An array, or `SparseCounts`.

    def joined(self, other: "ValueCounts") -> "ValueCounts":
        """The sum of both. Our values keep their places, and new ones follow."""
        if self.values == other.values and not is_sparse(self.counts, other.counts):
            return ValueCounts(self.values, self.counts + other.counts)
        # The other is usually one batch's, and so the quicker to index.
        their_rows = positions_in(other.values, self.values)
        shared = np.flatnonzero(their_rows >= 0)
        is_new = np.ones(len(other.values), bool)
        is_new[their_rows[shared]] = False
        new = other.where(is_new)
        values, repeated = self.values + new.values, other.counts[their_rows[shared]]
        if is_sparse(self.counts, other.counts):
            into = np.append(np.arange(len(values)), shared)
            tables = [self.counts, new.counts, repeated]
            return ValueCounts(values, summed_rows(tables, into, len(values)))
        counts = np.concatenate([self.counts, new.counts])
        counts[shared] += repeated
        return ValueCounts(values, counts)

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
        counts = summed_rows([self.counts], positions_in(distinct, values), len(distinct))
        return ValueCounts(distinct, counts if is_sparse(self.counts) else np.asarray(counts))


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
    counts: ClassCounts = blank()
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
        # Values that were pooled may have come back unnoticed, so the earlier verdict stands.
        is_pooled, filled = self.pooled.sum(1).tolist(), self.filled.tolist()
        return [
            name
            for column, name in enumerate(self.columns)
            if (
                name in before
                if is_pooled[column]
                else identifies_rows(name, *self.value_counts(column), filled[column])
            )
        ]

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
        counts: ClassCounts
        if should_be_sparse(size, rows.classes):
            labels, weights = (own.repeat(len(levels)) for own in (rows.labels, rows.weights))
            slots = (codes + offsets).ravel()
            counts = SparseCounts.summed((size, rows.classes), slots, labels, weights)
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
        if self.levels == other.levels and not is_sparse(self.counts, other.counts):
            return replace(both, counts=np.add(self.counts, other.counts))
        columns = range(len(self.columns))
        return both._with_counts(
            [self.value_counts(column).joined(other.value_counts(column)) for column in columns]
        )

    def regrouped(self, into: np.ndarray, classes: int) -> Self:
        counts: ClassCounts
        if isinstance(self.counts, SparseCounts):
            counts = self.counts.regrouped(into, classes)
        else:
            counts = regroup(self.counts, into, classes)
        return replace(self, counts=counts, pooled=regroup(self.pooled, into, classes))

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
        tables, size = [table.counts for table in by_column], sum(map(len, levels))
        if is_sparse(*tables) or should_be_sparse(size, pooled.shape[1]):
            counts: ClassCounts = summed_rows(tables, np.arange(size), size)
        else:
            counts = np.concatenate(tables)
        return replace(self, levels=levels, counts=counts, pooled=pooled)

    def check(self, classes: int) -> None:
        require(len(self.levels) == len(self.columns), "a column has no list of values")
        require(0 <= self.alpha < np.inf, "alpha is negative")
        check_counts = SparseCounts.check if is_sparse(self.counts) else require_array
        check_counts(self.counts, (self._bounds[-1], classes))  # type: ignore[arg-type]
        require_array(self.pooled, (len(self.columns), classes))
        require_array(self.filled, (len(self.columns),))

    @cached_property
    def _bounds(self) -> list[int]:
        """Where each column's values start in `counts`, and where the last one's stop."""
        return [0, *np.cumsum(list(map(len, self.levels))).tolist()]

    @cached_property
    def _totals(self) -> tuple[np.ndarray, np.ndarray]:
        """For each column, n_k and S. The pooled values count as one."""
        counted = [self.value_counts(column).counts.sum(0) for column in range(len(self.columns))]
        return self.pooled + counted, np.diff(self._bounds) + self.pooled.any(1)

    @cached_property
    def _finder(self) -> CategoryFinder:
        return CategoryFinder(self.columns, self.levels)

    @cached_property
    def _slot_counts(self) -> ClassCounts:
        """Slots by classes. The pooled values share the slot of unseen ones."""
        finder, slots = self._finder, len(self._finder.holds_value)
        if is_sparse(self.counts):
            into = np.append(np.flatnonzero(finder.holds_value), finder.other_slots)
            return summed_rows([self.counts, self.pooled], into, slots)
        counts = np.zeros((slots, self.counts.shape[1]))
        counts[finder.holds_value], counts[finder.other_slots] = self.counts, self.pooled
        return counts

    @cached_property
    def _is_silent(self) -> np.ndarray:
        """The slots that give no evidence."""
        finder, (_, sizes) = self._finder, self._totals
        # Where values were pooled, an unseen one may be one of them, and so is counted.
        skips_unseen = ~self.pooled.any(1) if self.unseen == "skip" else sizes == 0
        is_silent = ~finder.holds_value
        is_silent[finder.other_slots] = skips_unseen
        return is_silent

    def _evidence_of(self, slots: np.ndarray) -> np.ndarray:
        """These slots by classes."""
        (totals, sizes), counts = self._totals, self._slot_counts[slots]
        columns = np.searchsorted(self._finder.starts, slots, "right") - 1
        if isinstance(counts, SparseCounts):
            # All the pairs of a column and a class that never occurred have the same evidence.
            evidence = log_frequencies(np.zeros(1), totals, self.alpha, sizes[:, None])[columns]
            own = columns[counts.rows]
            evidence[counts.rows, counts.classes] = log_frequencies(
                counts.counts, totals[own, counts.classes], self.alpha, sizes[own]
            )
        else:
            evidence = log_frequencies(counts, totals[columns], self.alpha, sizes[columns, None])
        evidence[self._is_silent[slots]] = 0
        return evidence

    @cached_property
    def _padded_evidence(self) -> np.ndarray:
        return padded(self._evidence_of(np.arange(len(self._is_silent))))

    def add(self, batch: Batch, scores: np.ndarray) -> dict[str, int]:
        found = self._finder.find(batch)
        if is_sparse(self.counts):
            for slots in found.slots_of_cells().T:
                scores += self._evidence_of(slots)
        else:
            table = self._padded_evidence.take(found.slots, 0)
            add_cells(found.codes, found.offsets, table, scores)
        return self._finder.count_unseen(found)

    def split(self, batch: Batch) -> np.ndarray:
        slots = self._finder.find(batch).slots_of_cells()
        if is_sparse(self.counts):
            return self._evidence_of(slots.ravel()).reshape(*slots.shape, -1)
        return self._padded_evidence[:, : self.counts.shape[1]][slots]

    def support(self, batch: Batch) -> np.ndarray:
        return self._slot_counts.sum(1)[self._finder.find(batch).slots_of_cells()]

    def forms(self) -> list[Form]:
        return [self._naive_table(column) for column in range(len(self.columns))]

    def _naive_table(self, column: int) -> LookupTable:
        slots = np.arange(*self._finder.starts[column : column + 2])
        axis = Categories.each_apart(self.columns[column], self.levels[column])
        return LookupTable([axis], self._evidence_of(slots), np.asarray(self._slot_counts[slots]))

    def parameters(self, name: str) -> list[Line]:
        column = self.columns.index(name)
        table = self._naive_table(column)
        lines = zip(self.levels[column], table.evidence, table.counts, strict=False)
        return [
            Line(str(value), np.exp(logs), self._fractions(column, counts))
            for value, logs, counts in lines
        ]

    def workings(self, row: Batch) -> dict[str, list[Line]]:
        slots = self._finder.find(row).slots_of_cells()[0]
        evidence, counts = self._evidence_of(slots), np.asarray(self._slot_counts[slots])
        return {
            name: [Line("", evidence[column], self._fractions(column, counts[column]))]
            for column, name in enumerate(self.columns)
            if self._finder.holds_value[slots[column]] or evidence[column].any()
        }

    def _fractions(self, column: int, counts: np.ndarray) -> list[str]:
        totals, sizes = self._totals
        return fractions(counts, totals[column], self.alpha, sizes[column])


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
