"""Each form's evidence as [rows, classes] in an ONNX graph. `terms/forms.py` has the formulas."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from tallybayes.export.exportable import (
    ExportableForms,
    empty_shares,
    filled_cells,
    shortened_evidence,
    strides,
)
from tallybayes.export.onnx.graph import Graph, groups
from tallybayes.export.onnx.inputs import Inputs
from tallybayes.terms.forms import Curve, Density, LookupTable


class EvidenceWriter:
    def __init__(self, inputs: Inputs, graph: Graph) -> None:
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
        """Tables with the same number of axes are looked up together."""
        in_full, averaged = defaultdict(list), defaultdict(list)
        for table in tables:
            if (shares := empty_shares(table)) is None:
                in_full[len(table.axes)].append(table)
            else:
                averaged[len(table.axes)].append((table, shares))
        for group in (group for alike in in_full.values() for group in groups(alike)):
            rows = [shortened_evidence(table).reshape(-1, _classes(table)) for table in group]
            yield self._look_up(group, self._graph.constant(np.concatenate(rows)))
        for pairs in (group for alike in averaged.values() for group in groups(alike)):
            group, all_shares = zip(*pairs, strict=True)
            yield self._look_up(group, self._with_empty_cells(group, np.array(all_shares)))

    def _with_empty_cells(self, tables: Sequence[LookupTable], shares: np.ndarray) -> str:
        """The file holds only the filled cells. A runtime adds the rest once, when it loads."""
        add = self._add
        evidence = self._graph.constant(np.array(list(map(filled_cells, tables))))
        for axis, share in enumerate(shares.T, 1):
            first, second = (add("Gather", evidence, [side], axis=axis) for side in (0, 1))
            by_table = share.reshape(-1, *[1] * tables[0].evidence.ndim)
            empty = add("Add", first, add("Mul", by_table, add("Sub", second, first)))
            evidence = add("Concat", evidence, empty, axis=axis)
        return add("Reshape", evidence, [-1, _classes(tables[0])])

    def _look_up(self, tables: Sequence[LookupTable], evidence: str) -> str:
        """`evidence` is the cells of all the tables, end to end, by classes."""
        add = self._add
        cells = self._inputs.cells([axis for table in tables for axis in table.axes])
        by_table = add("Reshape", cells, [0, len(tables), len(tables[0].axes)])
        places = self._graph.sum(add("Mul", by_table, np.array(list(map(strides, tables)))), 2)
        starts = np.cumsum([0, *(table.evidence[..., 0].size for table in tables[:-1])])
        return self._graph.sum(add("Gather", evidence, add("Add", places, starts)), 1)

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
        refinement = add("Mul", step, add("Sub", add("MatMul", g, shared.regression.T), g))
        v = add("Where", is_empty, add("Add", g, refinement), u)
        distance_weights = add("Where", is_empty, step, 1.0)

        for density in family:
            e = add("MatMul", v, density.whiten.transpose(0, 2, 1))
            distance = self._graph.sum(add("Mul", distance_weights, add("Mul", e, e)), 2)
            relative = add("Div", add("Transpose", distance), float(density.freedom))
            power = add("Mul", add("Add", known_count, float(density.freedom)), 0.5)
            fall = add("Mul", power, add("Log", add("Add", relative, 1.0)))
            height = add("MatMul", known, np.log(density.whiten.diagonal(0, 1, 2)).T)
            yield add("Mul", add("Sub", height, fall), float(density.weight))

    def _standardised(self, density: Density) -> str:
        add = self._add
        low, high, shift, centre, spread = np.array(
            [
                (each.low, each.high, each.shift, each.centre, each.spread)
                for each in density.numbers
            ],
            float,
        ).T
        x = self._graph.clip(self._inputs.numbers(density.numbers), low, high)
        logged = add("Log", add("Add", add("Sub", x, low), shift))
        return add("Div", add("Sub", add("Where", shift > 0, logged, x), centre), spread)


def _classes(table: LookupTable) -> int:
    return table.evidence.shape[-1]
