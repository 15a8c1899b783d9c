"""Each form's evidence as [classes, rows] in an ONNX graph. `terms/forms.py` has the formulas."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter

import numpy as np

from tallybayes.export.exportable import (
    SPLIT_SLICES,
    CompactTable,
    ExportableForms,
    Input,
    axes_of,
    groups,
    input_of,
    sparse_rows,
)
from tallybayes.export.onnx.graph import Graph, Operand
from tallybayes.export.onnx.inputs import GraphInputs
from tallybayes.terms.forms import Axis, Curve, Density, SparseTable

# Forms are scored this many at a time: few enough to bound the memory that a row takes, and
# enough to keep the graph short.
_GROUP_SIZE = 64


def table_evidence(forms: ExportableForms, inputs: GraphInputs, graph: Graph) -> Iterator[str]:
    """Values that add up to the evidence of all the look-up tables."""
    if not forms.finest_axes:
        return
    writer = _TableWriter(forms, inputs, graph)
    yield from map(writer.singles, groups(list(forms.single_tables()), _GROUP_SIZE))
    joint = [CompactTable.of(table) for table in forms.tables if len(table.axes) > 1]
    yield from map(writer.joint, groups(sorted(joint, key=_kind), _GROUP_SIZE))
    yield from map(writer.sparse, groups(forms.sparse_tables, _GROUP_SIZE))


def _kind(table: CompactTable) -> tuple[int, bool]:
    return len(table.axes), table.shares is not None


class _TableWriter:
    """Several tables are laid end to end in one vector, so that one node looks them all up."""

    def __init__(self, forms: ExportableForms, inputs: GraphInputs, graph: Graph) -> None:
        self._forms, self._graph, self._add = forms, graph, graph.add
        self._classes = (forms.tables or forms.sparse_tables)[0].evidence.shape[-1]
        self._singles = forms.single_tables()
        keys, self._cells = inputs.finest_cells()
        self._row_of = {key: row for row, key in enumerate(keys)}

    def singles(self, keys: Sequence[Input]) -> str:
        """The tables that read one input alone."""
        tables = [self._forms.summed_evidence(self._singles[key]) for key in keys]
        return self._summed(np.concatenate(tables), list(map(len, tables)), self._cells_of(keys))

    def joint(self, tables: Sequence[CompactTable]) -> str:
        """Tables of several axes, sorted by their kind."""
        shapes = [
            table.evidence.shape[:-1] if table.shares is None else (SPLIT_SLICES,) * len(table.axes)
            for table in tables
        ]
        offsets = list(map(CompactTable.offsets, tables, shapes))
        places = self._places([table.axes for table in tables], offsets, np.int32)
        rows = self._graph.stacked([self._rows(list(alike)) for _, alike in groupby(tables, _kind)])
        return self._summed(rows, list(map(math.prod, shapes)), places)

    def sparse(self, tables: Sequence[SparseTable]) -> str:
        """A hash map leads from a row's key to its evidence."""
        graph, axes = self._graph, list(map(axes_of, tables))
        offsets = [
            [factor * np.arange(axis.size) for factor, axis in zip(table.factors, own, strict=True)]
            for table, own in zip(tables, axes, strict=True)
        ]
        keys, evidence, places = self._places(axes, offsets, np.int64), [], []
        for index, table in enumerate(tables):
            distinct, rows = sparse_rows(table)
            row_of_key = dict(zip(map(int, table.keys), rows[:-1].tolist(), strict=True))
            own_keys = graph.picked(keys, [index], len(tables))
            places.append(graph.encode(own_keys, "int64s", row_of_key, other=rows[-1]))
            evidence.append(distinct)
        narrow = graph.cast(graph.stacked(places), np.int32)
        return self._summed(np.concatenate(evidence), list(map(len, evidence)), narrow)

    def _places(self, axes: list[list[Axis]], offsets: list[list[np.ndarray]], dtype: type) -> str:
        """[tables, rows]: the sum over each table's axes of the offset of the row's cell."""
        graph, depth = self._graph, max(map(len, axes))
        keys, by_finest_cell = [], []
        for own_axes, own in zip(axes, offsets, strict=True):
            # A table with fewer axes reads its first one again, to add nothing.
            padding = [(own_axes[0], 0 * own[0])] * (depth - len(own))
            for axis, by_cell in [*zip(own_axes, own, strict=True), *padding]:
                keys.append(input_of(axis))
                by_finest_cell.append(by_cell[self._forms.own_cells(axis)])
        joined = np.concatenate(by_finest_cell)
        flat = graph.cast(joined.astype(np.min_scalar_type(joined.max())), dtype)
        indexes = self._add("Add", self._cells_of(keys), _starts(list(map(len, by_finest_cell))))
        return graph.sum(graph.look_up(flat, indexes, [len(axes), depth, -1]), 1)

    def _rows(self, tables: list[CompactTable]) -> str:
        """[places, classes] of flattened tables of one kind.

        For splits the file holds only the two answers. A runtime adds the averages when it loads.
        """
        if tables[0].shares is None:
            return self._graph.constant(np.concatenate([table.rows for table in tables]))
        add, answered = self._add, np.array([table.answered for table in tables])
        evidence = self._graph.constant(answered)
        for axis, shares in enumerate(np.array([table.shares for table in tables]).T, 1):
            first, second = (add("Gather", evidence, [answer], axis=axis) for answer in (0, 1))
            by_table = shares.reshape(-1, *[1] * (answered.ndim - 1))
            average = add("Add", first, add("Mul", by_table, add("Sub", second, first)))
            evidence = add("Concat", evidence, average, axis=axis)
        return add("Reshape", evidence, [-1, self._classes])

    def _cells_of(self, keys: Sequence[Input]) -> str:
        rows = [self._row_of[key] for key in keys]
        return self._graph.picked(self._cells, rows, len(self._row_of))

    def _summed(self, rows: Operand, lengths: list[int], places: str) -> str:
        """From [places, classes] of tables of these lengths, and [tables, rows] of places."""
        add, graph = self._add, self._graph
        class_after_class = add("Reshape", add("Transpose", rows), [-1])
        starts = _starts(lengths * self._classes).reshape(self._classes, -1, 1)
        shape = [self._classes, len(lengths), -1]
        return graph.sum(graph.look_up(class_after_class, add("Add", places, starts), shape), 1)


def _starts(lengths: list[int]) -> np.ndarray:
    return np.cumsum([0, *lengths[:-1]], dtype=np.int32)[:, None]


class CurveWriter:
    """Writes curves and densities. If the rows are known to be complete, that takes few nodes."""

    def __init__(self, inputs: GraphInputs, graph: Graph, is_complete: bool) -> None:
        self._inputs, self._graph, self._add = inputs, graph, graph.add
        self._is_complete = is_complete

    def all(self, forms: ExportableForms) -> Iterator[Operand]:
        """Values and constants that add up to the evidence."""
        gaussians = [curve for curve in forms.curves if curve.shape == "gaussian"]
        for group in groups(gaussians, _GROUP_SIZE):
            yield from self._gaussians(group)
        lines = [curve for curve in forms.curves if curve.shape != "gaussian"]
        yield from map(self._lines, groups(lines, _GROUP_SIZE))
        densities = self._densities if self._is_complete else self._densities_with_gaps
        for family in forms.density_families():
            yield from densities(family)

    def _gaussians(self, curves: Sequence[Curve]) -> Iterator[Operand]:
        """level - (scale (x - centre))^2"""
        add, x = self._add, self._inputs.numbers(curves)
        level, scale, centre = (_by_class(curves, field) for field in ("level", "scale", "centre"))
        low, high = np.array([curve.limits for curve in curves], float).T[:, :, None]
        gaps = add("Sub", self._clipped(x, low, high), centre)
        if self._is_complete:
            falls = add("MatMul", -(scale.transpose(0, 2, 1) ** 2), add("Mul", gaps, gaps))
            yield from (add("Flatten", falls), level.sum(1))
        else:
            z = add("Mul", scale, gaps)
            yield self._sum_where_filled(x, add("Sub", level, add("Mul", z, z)))

    def _lines(self, curves: Sequence[Curve]) -> str:
        """level + scale x. A Poisson curve's log(x!) is the same for every class."""
        add, x = self._add, self._inputs.numbers(curves)
        # A scale may be minus infinity, and then zero times it must be zero.
        rise = add("Where", add("Greater", x, 0.0), add("Mul", _by_class(curves, "scale"), x), 0.0)
        return self._sum_where_filled(x, add("Add", _by_class(curves, "level"), rise))

    def _sum_where_filled(self, x: str, evidence: str) -> str:
        return self._graph.sum(self._add("Where", self._add("IsNaN", x), 0.0, evidence), 1)

    def _densities(self, family: list[Density]) -> Iterator[Operand]:
        add = self._add
        gaps, spread, _ = self._gaps_from_means(family[0])
        for density in family:
            whiten = density.whiten / spread.T / math.sqrt(density.freedom)
            distance = add("ReduceSumSquare", add("MatMul", whiten, gaps), [1], keepdims=0)
            power = (density.freedom + len(spread)) / 2
            yield add("Mul", add("Log", add("Add", distance, 1.0)), -density.weight * power)
            yield density.weight * np.log(density.whiten.diagonal(0, 1, 2)).sum(1, keepdims=True)

    def _densities_with_gaps(self, family: list[Density]) -> Iterator[Operand]:
        """Values are [classes, numbers, rows] or part of that. The names are those of `Density`."""
        add, shared = self._add, family[0]
        gaps, spread, is_empty = self._gaps_from_means(shared)
        empty = self._graph.cast(is_empty, float)
        known = add("Sub", 1.0, empty)
        known_count = add("ReduceSum", known, [0])
        step = add("Div", float(shared.refinement), add("Max", add("ReduceSum", empty, [0]), 1.0))
        steps = add("Mul", empty, step)

        u = add("Where", is_empty, 0.0, add("Div", gaps, spread))
        from_partners = add("Mul", shared.pulls[:, None], add("Gather", u, shared.partners, axis=1))
        g = add("Add", u, add("Mul", empty, from_partners))
        corrected = add("Mul", steps, add("Min", known_count, 1.0))
        for density in family:
            v = add(
                "Add", g, add("Mul", steps, add("Sub", add("MatMul", density.regression, g), g))
            )
            e = add("MatMul", density.whiten, v)
            distance = self._graph.sum(add("Mul", add("Add", known, steps), add("Mul", e, e)), 1)
            power = add("Mul", add("Add", known_count, float(density.freedom)), 0.5)
            fall = add("Log", add("Add", add("Div", distance, float(density.freedom)), 1.0))
            height = add("MatMul", np.log(density.whiten.diagonal(0, 1, 2)), known)
            peak = add("Add", height, add("MatMul", density.peak_corrections, corrected))
            yield add("Mul", add("Sub", peak, add("Mul", power, fall)), float(density.weight))

    def _gaps_from_means(self, density: Density) -> tuple[str, np.ndarray, str]:
        """[classes, numbers, rows] of u times a spread; the spreads; and which are empty."""
        add, fields = self._add, attrgetter("low", "high", "shift", "centre", "spread")
        numbers = np.array(list(map(fields, density.numbers)), float)
        low, high, shift, centre, spread = numbers.T[:, :, None]
        x = self._inputs.numbers(density.numbers)
        is_empty = "" if self._is_complete else add("IsNaN", x)
        x = self._clipped(x, low, high)
        if (skewed := np.flatnonzero(shift > 0)).size:
            shifted = add("Add", add("Sub", add("Gather", x, skewed), low[skewed]), shift[skewed])
            x = add("ScatterND", x, skewed[:, None], add("Log", shifted))
        means = density.means[:, :, None]
        if density.projection is None:
            return add("Sub", x, centre + spread * means), spread, is_empty
        x, ones = add("Sub", x, centre), np.ones((len(density.projection), 1))
        if is_empty:
            x, known = add("Where", is_empty, 0.0, x), add("Where", is_empty, 0.0, 1.0)
            is_empty = add("Less", add("ReduceSum", known, [0]), ones)
        return add("Sub", add("MatMul", density.projection / spread.T, x), means), ones, is_empty

    def _clipped(self, x: str, low: np.ndarray, high: np.ndarray) -> str:
        """What this makes of NaN depends on the runtime."""
        if np.isinf([low, high]).all():
            return x
        return self._add("Min", self._add("Max", x, low), high)


def _by_class(curves: Sequence[Curve], field: str) -> np.ndarray:
    """[classes, curves, 1] of one of the curves' parameters."""
    return np.array([getattr(curve, field) for curve in curves], float).T[:, :, None]
