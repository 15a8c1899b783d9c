"""Each form's evidence as [rows, classes] in an ONNX graph. `terms/forms.py` has the formulas."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter

import numpy as np

from tallybayes.export.compact import SPLIT_SLICES, CompactTable
from tallybayes.export.exportable import ExportableForms
from tallybayes.export.onnx.graph import Graph, groups
from tallybayes.export.onnx.inputs import GraphInputs
from tallybayes.terms.forms import Curve, Density, LookupTable


class EvidenceWriter:
    def __init__(self, inputs: GraphInputs, graph: Graph) -> None:
        self._inputs, self._graph, self._add = inputs, graph, graph.add

    def evidence(self, forms: ExportableForms) -> Iterator[str]:
        """Values that add up to the evidence of all the forms."""
        yield from self._tables(forms.tables)
        gaussians = [curve for curve in forms.curves if curve.shape == "gaussian"]
        yield from map(self._gaussians, groups(gaussians))
        lines = [curve for curve in forms.curves if curve.shape != "gaussian"]
        yield from map(self._lines, groups(lines))
        for family in forms.density_families():
            yield from self._densities(family)

    def _tables(self, tables: list[LookupTable]) -> Iterator[str]:
        """Tables of the same kind and number of axes are looked up together."""
        by_kind = defaultdict(list)
        for table in map(CompactTable.of, tables):
            by_kind[len(table.axes), table.shares is not None].append(table)
        for (_, is_averaged), alike in by_kind.items():
            yield from map(self._averaged if is_averaged else self._in_full, groups(alike))

    def _in_full(self, tables: Sequence[CompactTable]) -> str:
        rows = self._graph.constant(np.concatenate([table.rows for table in tables]))
        offsets = [table.offsets() for table in tables]
        return self._look_up(tables, offsets, [len(table.rows) for table in tables], rows)

    def _averaged(self, tables: Sequence[CompactTable]) -> str:
        """The file holds each split's two answers. A runtime adds the averages when it loads."""
        add, shape = self._add, (SPLIT_SLICES,) * len(tables[0].axes)
        answered = np.array([table.answered for table in tables])
        evidence = self._graph.constant(answered)
        for axis, shares in enumerate(np.array([table.shares for table in tables]).T, 1):
            first, second = (add("Gather", evidence, [answer], axis=axis) for answer in (0, 1))
            by_table = shares.reshape(-1, *[1] * (answered.ndim - 1))
            average = add("Add", first, add("Mul", by_table, add("Sub", second, first)))
            evidence = add("Concat", evidence, average, axis=axis)
        rows = add("Reshape", evidence, [-1, answered.shape[-1]])
        offsets = [table.offsets(shape) for table in tables]
        return self._look_up(tables, offsets, [math.prod(shape)] * len(tables), rows)

    def _look_up(
        self,
        tables: Sequence[CompactTable],
        offsets: list[list[np.ndarray]],
        lengths: list[int],
        rows: str,
    ) -> str:
        """`rows` holds the flattened tables end to end, and `lengths` says how long each is."""
        add, graph = self._add, self._graph
        cells = self._inputs.cells([axis for table in tables for axis in table.axes])
        by_axis = graph.choose([offset for own in offsets for offset in own], cells)
        by_table = add("Reshape", by_axis, [0, len(tables), len(tables[0].axes)])
        places = add("Add", graph.sum(by_table, 2), np.cumsum([0, *lengths[:-1]]))
        return graph.sum(add("Gather", rows, places), 1)

    def _gaussians(self, curves: Sequence[Curve]) -> str:
        """level - (scale (x - centre))^2"""
        add = self._add
        low, high = np.array([curve.limits for curve in curves], float).T
        x = add("Unsqueeze", self._graph.clip(self._inputs.numbers(curves), low, high), [2])
        centres = np.array([curve.centre for curve in curves])
        z = add("Mul", np.array([curve.scale for curve in curves]), add("Sub", x, centres))
        evidence = add("Sub", np.array([curve.level for curve in curves]), add("Mul", z, z))
        return self._graph.sum(add("Where", add("IsNaN", x), 0.0, evidence), 1)

    def _lines(self, curves: Sequence[Curve]) -> str:
        """level + scale x. A Poisson curve's log(x!) is the same for every class."""
        add = self._add
        x = add("Unsqueeze", self._inputs.numbers(curves), [2])
        rise = add("Mul", np.array([curve.scale for curve in curves]), x)
        # A scale may be minus infinity, and then zero times it must be zero.
        rise = add("Where", add("Greater", x, 0.0), rise, 0.0)
        evidence = add("Add", np.array([curve.level for curve in curves]), rise)
        return self._graph.sum(add("Where", add("IsNaN", x), 0.0, evidence), 1)

    def _densities(self, family: list[Density]) -> Iterator[str]:
        """Values are [classes, rows, numbers] or part of that, until the last step."""
        add, shared = self._add, family[0]
        z = self._standardised(shared)
        is_empty = add("IsNaN", z)
        known = add("Where", is_empty, 0.0, 1.0)
        known_count = add("ReduceSum", known, [1])
        empty_count = add("Max", add("Sub", float(len(shared.numbers)), known_count), 1.0)
        step = add("Div", float(shared.refinement), empty_count)

        u = add("Where", is_empty, 0.0, add("Sub", z, shared.means[:, None]))
        from_partners = add("Mul", shared.pulls, add("Gather", u, shared.partners, axis=2))
        g = add("Where", is_empty, from_partners, u)
        distance_weights = add("Where", is_empty, step, 1.0)
        correction_weights = add(
            "Where", is_empty, add("Mul", step, add("Min", known_count, 1.0)), 0.0
        )

        for density in family:
            predicted = add("MatMul", g, density.regression.transpose(0, 2, 1))
            v = add("Where", is_empty, add("Add", g, add("Mul", step, add("Sub", predicted, g))), u)
            e = add("MatMul", v, density.whiten.transpose(0, 2, 1))
            distance = self._graph.sum(add("Mul", distance_weights, add("Mul", e, e)), 2)
            relative = add("Div", add("Transpose", distance), float(density.freedom))
            power = add("Mul", add("Add", known_count, float(density.freedom)), 0.5)
            fall = add("Mul", power, add("Log", add("Add", relative, 1.0)))
            height = add("MatMul", known, np.log(density.whiten.diagonal(0, 1, 2)).T)
            height = add(
                "Add", height, add("MatMul", correction_weights, density.peak_corrections.T)
            )
            yield add("Mul", add("Sub", height, fall), float(density.weight))

    def _standardised(self, density: Density) -> str:
        add = self._add
        fields = attrgetter("low", "high", "shift", "centre", "spread")
        low, high, shift, centre, spread = np.array(list(map(fields, density.numbers)), float).T
        x = self._graph.clip(self._inputs.numbers(density.numbers), low, high)
        logged = add("Log", add("Add", add("Sub", x, low), shift))
        return add("Div", add("Sub", add("Where", shift > 0, logged, x), centre), spread)
