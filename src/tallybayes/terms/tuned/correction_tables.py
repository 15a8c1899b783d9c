"""Corrections as look-up tables, whose axes may have any number of cells.

A row's *key* in a table is the sum over the axes of a factor times its cell. A plain table holds
every key, in row order. A sparse one lists only the keys that training met.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.kernels.tallies import add_cells, padded, require
from tallybayes.terms.base import Columns
from tallybayes.terms.forms import Axis, Categories, Form, LookupTable, Signature, SparseTable
from tallybayes.terms.tuned.bins import bins_per_feature
from tallybayes.terms.tuned.correcting_term import CorrectingTerm
from tallybayes.text.signatures import NO_ITEMS, SLOTS, signatures

# Keys lie below this, so that a float holds them exactly, as do SQL and ONNX.
KEY_LIMIT = 2**53
_MAX_SPARSE_TABLES = 1000


class NumberAxis(msgspec.Struct, tag="number", forbid_unknown_fields=True):
    """A cell for each range between these edges, which the feature has too, then for empty."""

    feature: int
    edges: list[float]

    @property
    def size(self) -> int:
        return len(self.edges) + 2


class CategoryAxis(msgspec.Struct, tag="category", forbid_unknown_fields=True):
    """The cell of each of the column's values, then of any other value, then of an empty one."""

    column: str
    cells: list[int]

    @property
    def size(self) -> int:
        return self.cells[-1] + 1


class SignatureAxis(msgspec.Struct, tag="signature", forbid_unknown_fields=True):
    """One slot of the MinHash signature of a text or a sparse matrix."""

    column: str
    slot: int

    @property
    def size(self) -> int:
        return NO_ITEMS + 1


TableAxis = NumberAxis | CategoryAxis | SignatureAxis


class _Layout(NamedTuple):
    """A row's key in a table is the sum over its axes of `offsets[shift + code]`."""

    # For each axis of each table: the input that gives its code, and the shift.
    inputs: np.ndarray
    shifts: np.ndarray
    offsets: np.ndarray
    first_axes: np.ndarray


class _Tables(CorrectingTerm):
    # The axes of each table.
    tables: list[list[TableAxis]]

    def _factors(self) -> list[list[int]]:
        """For each axis of each table, what its cell is multiplied by."""
        raise NotImplementedError

    def parts(self) -> list[Columns]:
        return [tuple(dict.fromkeys(map(self._column_of, axes))) for axes in self.tables]

    def _column_of(self, axis: TableAxis) -> str:
        return self.features[axis.feature].column if isinstance(axis, NumberAxis) else axis.column

    def _check_tables(self, cells: int, classes: int) -> None:
        require(self.tables and all(self.tables), "a table has no axis")
        for axis in (axis for axes in self.tables for axis in axes):
            if isinstance(axis, NumberAxis):
                require(0 <= axis.feature < len(self.features), "a table reads an unknown column")
                is_known = set(self.features[axis.feature].edges).issuperset(axis.edges)
                require(is_known and axis.edges == sorted(axis.edges), "a table has bad edges")
            elif isinstance(axis, CategoryAxis):
                require(axis.column in self.values, "a table reads an unknown column")
                require(len(axis.cells) == len(self.values[axis.column]) + 2, "a value has no cell")
                require(all(0 <= cell < axis.size for cell in axis.cells), "a cell is out of range")
            else:
                require(0 <= axis.slot < SLOTS, "a cell is out of range")
        self._check_shared_fields(cells, classes, self._texts)

    @cached_property
    def _empty_bin(self) -> int:
        return bins_per_feature(self.features) - 1

    @cached_property
    def _texts(self) -> list[str]:
        axes = (axis for axes in self.tables for axis in axes)
        return sorted({axis.column for axis in axes if isinstance(axis, SignatureAxis)})

    @cached_property
    def _layout(self) -> _Layout:
        inputs, shifts, offsets, used = [], [], [], 0
        place_of = {name: place for place, name in enumerate(self.values)}
        for axes, factors in zip(self.tables, self._factors(), strict=True):
            for axis, factor in zip(axes, factors, strict=True):
                shift = used
                if isinstance(axis, NumberAxis):
                    cells = np.full(self._empty_bin + 1, axis.size - 1)
                    tops = [*self.features[axis.feature].edges, math.inf]
                    cells[: len(tops)] = np.searchsorted(axis.edges, tops)
                    inputs.append(axis.feature)
                elif isinstance(axis, CategoryAxis):
                    cells, place = np.array(axis.cells), place_of[axis.column]
                    inputs.append(len(self.features) + place)
                    shift -= self._categories.starts[place]
                else:
                    cells, place = np.arange(axis.size), self._texts.index(axis.column)
                    inputs.append(len(self.features) + len(self.values) + place * SLOTS + axis.slot)
                shifts.append(shift)
                offsets.append(cells * factor)
                used += len(cells)
        first_axes = np.cumsum([0, *map(len, self.tables[:-1])])
        return _Layout(
            np.array(inputs), np.array(shifts)[:, None], np.concatenate(offsets), first_axes
        )

    def _keys(self, batch: Batch) -> Iterator[tuple[slice, np.ndarray]]:
        """For a few rows at a time, rows by tables of the key within each table."""
        inputs, shifts, offsets, first_axes = self._layout
        of_texts = [signatures(batch, name) for name in self._texts]
        for span, bins, slots in self._tiles(batch):
            codes = np.concatenate([bins, slots, *(own[:, span] for own in of_texts)])
            keys = offsets.take(codes[inputs] + shifts)
            if len(first_axes) < len(inputs):
                keys = np.add.reduceat(keys, first_axes)
            yield span, keys.T

    def _cells(self, batch: Batch) -> Iterator[tuple[slice, np.ndarray]]:
        """The same, of the row of `evidence`. One more row, of zeros, is for an unlisted key."""
        raise NotImplementedError

    def _all_cells(self, batch: Batch) -> np.ndarray:
        return np.concatenate([cells for _, cells in self._cells(batch)])

    @cached_property
    def _table(self) -> np.ndarray:
        return padded(np.pad(self.evidence, ((0, 1), (0, 0))))

    def add(self, batch: Batch, scores: np.ndarray) -> dict[str, int]:
        no_offsets = np.zeros(len(self.tables), np.int64)
        for span, cells in self._cells(batch):
            add_cells(cells, no_offsets, self._table, scores[span])
        return {}

    def split(self, batch: Batch) -> np.ndarray:
        return self._table[:, : self.evidence.shape[1]][self._all_cells(batch)]

    @cached_property
    def _rows_in_cells(self) -> np.ndarray:
        return np.append(self.counts.sum(1), 0)

    def support(self, batch: Batch) -> np.ndarray:
        return self._rows_in_cells.take(self._all_cells(batch))

    def _described(self, axis: NumberAxis | CategoryAxis) -> Axis:
        if isinstance(axis, NumberAxis):
            return self.features[axis.feature].axis(axis.edges)
        *cells, other, _ = axis.cells
        return Categories(
            axis.column, self.values[axis.column], np.array(cells, int), other, axis.size
        )


def strides(sizes: list[int]) -> list[int]:
    """The factors that number all combinations of cells in row order."""
    return [math.prod(sizes[place + 1 :]) for place in range(len(sizes))]


class CorrectionTables(_Tables, tag="correction_tables"):
    def _factors(self) -> list[list[int]]:
        return [strides([axis.size for axis in axes]) for axes in self.tables]

    def check(self, classes: int) -> None:
        require(not self._texts, "a table reads a text")
        self._check_tables(self._starts[-1], classes)

    @cached_property
    def _starts(self) -> np.ndarray:
        """Where each table's cells start, and then the number of all cells."""
        return np.cumsum([0] + [math.prod(axis.size for axis in axes) for axes in self.tables])

    def _cells(self, batch: Batch) -> Iterator[tuple[slice, np.ndarray]]:
        for span, keys in self._keys(batch):
            yield span, (keys + self._starts[:-1]).astype(np.int32, order="F")

    def forms(self) -> list[Form]:
        forms: list[Form] = []
        for axes, (start, stop) in zip(self.tables, pairwise(self._starts), strict=True):
            shape = *(axis.size for axis in axes), -1
            evidence, counts = self.evidence[start:stop], self.counts[start:stop]
            described = [self._described(a) for a in axes if not isinstance(a, SignatureAxis)]
            forms.append(LookupTable(described, evidence.reshape(shape), counts.reshape(shape)))
        return forms


class SparseTables(_Tables, tag="sparse_tables"):
    """Tallies of pairs of columns that have many values each."""

    factors: list[list[int]]
    # Each table's keys, in rising order. `evidence` and `counts` have a row for each.
    keys: list[np.ndarray]

    def _factors(self) -> list[list[int]]:
        return self.factors

    def check(self, classes: int) -> None:
        require(len(self.keys) == len(self.tables) <= _MAX_SPARSE_TABLES, "a table has no keys")
        require(all(keys.ndim == 1 and len(keys) for keys in self.keys), "a table has no keys")
        self._check_tables(sum(map(len, self.keys)), classes)
        require(list(map(len, self.factors)) == list(map(len, self.tables)), "a factor is absent")
        for axes, factors, keys in zip(self.tables, self.factors, self.keys, strict=True):
            highest = sum(f * (axis.size - 1) for f, axis in zip(factors, axes, strict=True))
            require(min(factors) > 0 and highest < KEY_LIMIT, "a factor is out of range")
            is_rising = (np.diff(keys, prepend=-1, append=KEY_LIMIT) > 0).all()
            require(is_rising, "a table's keys are out of order")

    @cached_property
    def _listed(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each table's keys start when all are put on one line; and that line."""
        starts = np.arange(len(self.tables)) * KEY_LIMIT
        lines = [
            start + keys.astype(np.int64) for start, keys in zip(starts, self.keys, strict=True)
        ]
        return starts, np.concatenate([*lines, [len(starts) * KEY_LIMIT]])

    def _cells(self, batch: Batch) -> Iterator[tuple[slice, np.ndarray]]:
        starts, listed = self._listed
        for span, keys in self._keys(batch):
            wanted = keys.T + starts[:, None]
            places = np.searchsorted(listed, wanted)
            places[listed[places] != wanted] = len(listed) - 1
            yield span, places.astype(np.int32).T

    def forms(self) -> list[Form]:
        bounds = np.cumsum([0, *map(len, self.keys)])
        return [
            SparseTable(
                [
                    Signature(axis.column, axis.slot)
                    if isinstance(axis, SignatureAxis)
                    else self._described(axis)
                    for axis in axes
                ],
                factors,
                keys.astype(np.int64),
                self.evidence[start:stop],
                self.counts[start:stop],
                of_subjects=isinstance(self, KnownSubjects),
            )
            for axes, factors, keys, (start, stop) in zip(
                self.tables, self.factors, self.keys, pairwise(bounds), strict=True
            )
        ]


class KnownSubjects(SparseTables, tag="known_subjects"):
    """Tallies under keys made from the cells that stay the same within a subject.

    A subject that comes back finds its earlier rows. A stranger's keys are in no table.
    """

    def parts(self) -> list[Columns]:
        return [tuple(self.columns)]

    def split(self, batch: Batch) -> np.ndarray:
        return super().split(batch).sum(1, keepdims=True)

    def support(self, batch: Batch) -> np.ndarray:
        return super().support(batch).max(1, keepdims=True)

    def alike(self, batch: Batch) -> np.ndarray:
        """Rows by classes: the training rows that each row is like, by the key that says most."""
        cells, evidence = self._all_cells(batch), super().split(batch)
        total = evidence.sum(1) - evidence.sum(1).mean(1, keepdims=True)
        says = np.where(cells < len(self.counts), np.einsum("ntk,nk->nt", evidence, total), -np.inf)
        best = cells[np.arange(len(cells)), says.argmax(1)]
        is_listed = best < len(self.counts)
        return self.counts[best * is_listed] * is_listed[:, None]
