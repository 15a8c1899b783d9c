"""The evidence of look-up tables, in SQL."""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from tallybayes.export.compact import CompactTable
from tallybayes.export.sql.cells import CellReader
from tallybayes.export.sql.engine import Engine, Places
from tallybayes.export.sql.nodes import (
    Node,
    bits,
    case,
    equal,
    groups,
    integer,
    times,
    total,
)
from tallybayes.export.sql.steps import Steps
from tallybayes.terms.forms import LookupTable

# For each class, a piece of evidence; None where it is always zero.
Evidence = list[Node | None]
# Tables are quickest to read when written in full. Past this many numbers, about 4 MB of SQL,
# the query leaves out the empty cells that are averages, and works them out for each row.
_MOST_WRITTEN_IN_FULL = 250_000


class TableWriter:
    def __init__(self, cells: CellReader, engine: Engine, steps: Steps) -> None:
        self._cells, self._engine, self._steps = cells, engine, steps

    def evidence(self, tables: list[LookupTable]) -> Iterator[Evidence]:
        compact = list(map(CompactTable.of, tables))
        is_large = sum(table.rows[:, 1:].size for table in compact) > _MOST_WRITTEN_IN_FULL
        averaged = []
        for table in compact:
            if is_large and table.shares is not None:
                averaged.append(table)
            else:
                yield self._in_full(table)
        yield from map(self._averaged, groups(averaged))

    def _in_full(self, table: CompactTable) -> Evidence:
        """The row's cells give a place in the flattened table, counted from 1."""
        evidence, (first, *others) = table.rows, table.offsets()
        offsets = list(map(self._cells.choose, table.axes, [first + 1, *others]))
        place = self._steps.define("cell", total(offsets))
        distinct, rows = np.unique(evidence, axis=0, return_inverse=True)
        if 2 * len(distinct) < len(evidence):
            # Most cells repeat another, so a cell first leads to one of the distinct rows.
            place = self._steps.define("row", self._engine.element(rows.ravel() + 1, place))
            evidence = distinct
        element = self._engine.element
        return [element(values, place) if values.any() else None for values in evidence.T]

    def _averaged(self, group: Sequence[CompactTable]) -> Evidence:
        """The summed evidence of some tables of splits, from their `answered` cells alone."""
        splits = _PackedSplits(group, self._engine)
        starts = [splits.start(index, self._cells) for index in range(len(group))]
        by_class = splits.evidence.reshape(-1, splits.evidence.shape[-1]).T
        written = np.flatnonzero(by_class.any(1)).tolist()
        places = Places(splits.empty_axes, splits.weight, splits.cell)
        sums = self._engine.subset_sums(starts, places, by_class[written], self._steps)
        sum_of_class = dict(zip(written, sums, strict=True))
        return [sum_of_class.get(index) for index in range(len(by_class))]


class _PackedSplits:
    """Tables of yes-or-no splits, laid end to end without their empty cells.

    A place in them is one whole number, whose bits are, from the highest:

        the table | for each axis, whether it is empty | for each axis, its answer

    A row starts with the answer 0 on its empty axes. Its evidence is a sum over every subset of
    them that could answer 1: the cell's evidence, times the shares of the answers that they gave.
    """

    def __init__(self, tables: Sequence[CompactTable], engine: Engine) -> None:
        self._tables, self._engine = tables, engine
        self._depth = max(len(table.axes) for table in tables)
        classes = tables[0].evidence.shape[-1]
        self.evidence = np.zeros((len(tables), 2**self._depth, classes))
        self._shares = np.zeros((len(tables), self._depth))
        for index, table in enumerate(tables):
            depth = len(table.axes)
            self.evidence[index, : 2**depth] = table.answered.reshape(-1, classes)
            # The last axis has the lowest bit, as in the flattened table.
            self._shares[index, :depth] = np.flip(np.asarray(table.shares))

    def start(self, index: int, cells: CellReader) -> Node:
        table, by_slice = self._tables[index], np.array([0, 1, 1 << self._depth])
        from_last = zip(reversed(table.axes), reversed(table.slices), strict=True)
        offsets = [
            cells.choose(axis, by_slice[slices] << bit)
            for bit, (axis, slices) in enumerate(from_last)
        ]
        return total([integer(index << 2 * self._depth), *offsets])

    def empty_axes(self, place: Node) -> Node:
        return bits(place, self._depth, self._depth)

    def weight(self, place: Node) -> Node:
        product = reduce(times, (self._share(place, bit) for bit in range(self._depth)))
        return case([(equal(self.empty_axes(place), integer(0)), self._engine.number(1))], product)

    def cell(self, place: Node) -> Node:
        """Counted from 1."""
        table_start = times(self._table(place), integer(2**self._depth))
        return total([table_start, bits(place, 0, self._depth), integer(1)])

    def _table(self, place: Node) -> Node:
        return bits(place, 2 * self._depth, len(self._tables).bit_length())

    def _share(self, place: Node, bit: int) -> Node:
        by_answer = np.column_stack([1 - self._shares[:, bit], self._shares[:, bit]]).ravel()
        answer = total([times(self._table(place), integer(2)), bits(place, bit, 1), integer(1)])
        is_empty = equal(bits(place, self._depth + bit, 1), integer(1))
        return case([(is_empty, self._engine.element(by_answer, answer))], self._engine.number(1))
