"""Corrections as look-up tables, whose axes may have any number of cells.

A row's *key* in a table is the sum over the axes of a factor times its cell.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise, starmap
from typing import Annotated, Any

import msgspec
import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.tallies import Index, require
from tallybayes.terms.base import Columns
from tallybayes.terms.forms import Categories, Form, LookupTable, Signature, SparseTable
from tallybayes.terms.lookup import LookupTerm
from tallybayes.terms.tuned.bins import bins_per_feature
from tallybayes.terms.tuned.correcting_term import Coder, CorrectingTerm, Recode
from tallybayes.text.signatures import NO_ITEMS, SLOTS

# Keys lie below this, so that a float holds them exactly, as do SQL and ONNX.
KEY_LIMIT = 2**53


class NumberAxis(msgspec.Struct, tag="number", forbid_unknown_fields=True):
    """A cell for each range between these edges, which the feature has too, then for empty."""

    feature: Index
    edges: list[float]

    @property
    def size(self) -> int:
        return len(self.edges) + 2


class CategoryAxis(msgspec.Struct, tag="category", forbid_unknown_fields=True):
    """The cell of each of the column's values, then of any other value, then of an empty one."""

    column: str
    cells: list[Index]

    @property
    def size(self) -> int:
        return self.cells[-1] + 1


class SignatureAxis(msgspec.Struct, tag="signature", forbid_unknown_fields=True):
    """One slot of the MinHash signature of a text or a sparse matrix."""

    column: str
    slot: Annotated[int, msgspec.Meta(ge=0, lt=SLOTS)]

    @property
    def size(self) -> int:
        return NO_ITEMS + 1


TableAxis = NumberAxis | CategoryAxis | SignatureAxis


class _Tables(CorrectingTerm, LookupTerm):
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
                require(axis.feature < len(self.features), "a table reads an unknown column")
                is_known = set(self.features[axis.feature].edges).issuperset(axis.edges)
                require(is_known and axis.edges == sorted(axis.edges), "a table has bad edges")
            elif isinstance(axis, CategoryAxis):
                require(axis.column in self.values, "a table reads an unknown column")
                require(len(axis.cells) == len(self.values[axis.column]) + 2, "a value has no cell")
                require(max(axis.cells) < axis.size, "a cell is out of range")
        self._check_shared_fields(cells, classes, self._texts)

    @cached_property
    def _texts(self) -> list[str]:
        axes = (axis for axes in self.tables for axis in axes)
        return sorted({axis.column for axis in axes if isinstance(axis, SignatureAxis)})

    @cached_property
    def _coder(self) -> Coder:
        """Each axis adds its factor times its cell to its table's key."""
        recodes, depth = [], bins_per_feature(self.features)
        for table, (axes, factors) in enumerate(zip(self.tables, self._factors(), strict=True)):
            for axis, factor in zip(axes, factors, strict=True):
                source: int | str | tuple[str, int]
                if isinstance(axis, NumberAxis):
                    source, cells = axis.feature, np.full(depth, axis.size - 1)
                    tops = [*self.features[axis.feature].edges, math.inf]
                    cells[: len(tops)] = np.searchsorted(axis.edges, tops)
                elif isinstance(axis, CategoryAxis):
                    source, cells = axis.column, np.array(axis.cells)
                else:
                    source, cells = (axis.column, axis.slot), np.arange(axis.size)
                recodes.append(Recode(source, table, cells * factor))
        return Coder(self, recodes)

    def _described(self, axis: TableAxis) -> Any:
        if isinstance(axis, SignatureAxis):
            return Signature(axis.column, axis.slot)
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
    """Tables that hold every key, in row order."""

    def _factors(self) -> list[list[int]]:
        return [strides([axis.size for axis in axes]) for axes in self.tables]

    def check(self, classes: int) -> None:
        require(not self._texts, "a table reads a text")
        self._check_tables(self._starts[-1], classes)

    @cached_property
    def _starts(self) -> np.ndarray:
        """Where each table's cells start, and then the number of all cells."""
        return np.cumsum([0] + [math.prod(axis.size for axis in axes) for axes in self.tables])

    @cached_property
    def _joined(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.evidence, self.counts, self._starts[:-1]

    def _cells(self, batch: Batch) -> Iterator[tuple[slice, np.ndarray]]:
        return ((span, keys.T.astype(np.int32)) for span, keys in self._coder.tiles(batch))

    def forms(self) -> list[Form]:
        forms: list[Form] = []
        for axes, (start, stop) in zip(self.tables, pairwise(self._starts), strict=True):
            shape = *(axis.size for axis in axes), -1
            evidence, counts = self.evidence[start:stop], self.counts[start:stop]
            described = list(map(self._described, axes))
            forms.append(LookupTable(described, evidence.reshape(shape), counts.reshape(shape)))
        return forms


class SparseTables(_Tables, tag="sparse_tables"):
    """Tables that list only the keys that training met, as pairs of many-valued columns need."""

    factors: list[list[int]]
    # Each table's keys, in rising order. `evidence` and `counts` have a row for each.
    keys: list[np.ndarray]

    def _factors(self) -> list[list[int]]:
        return self.factors

    def check(self, classes: int) -> None:
        require(len(self.keys) == len(self.tables), "a table has no keys")
        require(all(keys.ndim == 1 and len(keys) for keys in self.keys), "a table has no keys")
        self._check_tables(sum(map(len, self.keys)), classes)
        require(list(map(len, self.factors)) == list(map(len, self.tables)), "a factor is absent")
        for axes, factors, keys in zip(self.tables, self.factors, self.keys, strict=True):
            highest = sum(f * (axis.size - 1) for f, axis in zip(factors, axes, strict=True))
            require(min(factors) > 0 and highest < KEY_LIMIT, "a factor is out of range")
            is_rising = (np.diff(keys, prepend=-1, append=KEY_LIMIT) > 0).all()
            require(is_rising, "a table's keys are out of order")
            require((keys % 1 == 0).all(), "a key is not a whole number")

    @cached_property
    def _listed(self) -> tuple[np.ndarray, np.ndarray]:
        """The keys of all tables, and where each table's start and stop among them."""
        return np.concatenate(self.keys).astype(np.int64), np.cumsum([0, *map(len, self.keys)])

    @cached_property
    def _joined(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """All the tables are one, with a last cell for any key that is not listed."""
        evidence, counts = (np.pad(own, ((0, 1), (0, 0))) for own in (self.evidence, self.counts))
        return evidence, counts, np.zeros(len(self.tables), np.int64)

    def _cells(self, batch: Batch) -> Iterator[tuple[slice, np.ndarray]]:
        return (
            (span, _find_keys(keys, *self._listed).T) for span, keys in self._coder.tiles(batch)
        )

    def forms(self) -> list[Form]:
        forms: list[Form] = []
        listed, bounds = self._listed
        spans = starmap(slice, pairwise(bounds))
        for axes, factors, span in zip(self.tables, self.factors, spans, strict=True):
            described = list(map(self._described, axes))
            keys, evidence, counts = listed[span], self.evidence[span], self.counts[span]
            of_subjects = isinstance(self, KnownSubjects)
            forms.append(SparseTable(described, factors, keys, evidence, counts, of_subjects))
        return forms


@kernel
def _find_keys(keys: np.ndarray, listed: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """A binary search for each key among those of its table."""
    places = np.empty(keys.shape, np.int32)
    for table in range(len(keys)):
        for row in range(keys.shape[1]):
            key, place, left = keys[table, row], bounds[table], bounds[table + 1] - bounds[table]
            while left > 1:
                half = left // 2
                place += half * (listed[np.uint64(place + half)] <= key)
                left -= half
            places[table, row] = place if listed[place] == key else len(listed)
    return places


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
        cells, evidence = self._joined_cells(batch), super().split(batch)
        total = evidence.sum(1) - evidence.sum(1).mean(1, keepdims=True)
        says = np.where(cells < len(self.counts), np.einsum("ntk,nk->nt", evidence, total), -np.inf)
        return self._joined[1][cells[np.arange(len(cells)), says.argmax(1)]]
