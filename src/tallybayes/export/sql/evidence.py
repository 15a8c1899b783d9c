"""Each class's score, from the three forms of evidence: look-ups, curves and bells."""

import math
import sys

import numpy as np

from tallybayes.export.sql.cells import Cells
from tallybayes.export.sql.engine import Engine
from tallybayes.export.sql.steps import Steps
from tallybayes.export.sql.trees import (
    Node,
    above,
    bracketed,
    call,
    case,
    cast,
    equal,
    integer,
    is_null,
    minus,
    plus,
    times,
    total,
)
from tallybayes.model.model import Model
from tallybayes.terms.classic.categorical import Categorical
from tallybayes.terms.classic.counts import Counts
from tallybayes.terms.classic.curves import STEP
from tallybayes.terms.classic.gaussian import Gaussian
from tallybayes.terms.tuned.blend import Blend, Lookup
from tallybayes.terms.tuned.crossing import MAX_CELLS, Side
from tallybayes.terms.tuned.grid import Grid
from tallybayes.terms.tuned.joint import FREEDOM, Bell, Scale

# PostgreSQL raises an error where a product overflows or underflows, so a distance is held
# between these. Anything smaller adds nothing to a score, and anything larger decides it.
_NEAR, _FAR = 1e-50, 1e150


class Scores:
    """Writes the terms of a model as a sum for each class."""

    def __init__(self, model: Model, engine: Engine, steps: Steps) -> None:
        self._engine, self._steps = engine, steps
        self._number, self._define = engine.number, steps.define
        self._cells = Cells(model.schema.columns, engine, steps)
        self._addends = [[cast(engine.number(base), "DOUBLE")] for base in model.base]
        # The lines of the tuned model's axes, and the groups of its sides, as they are needed.
        self._lines: dict[int, Node] = {}
        self._groups: dict[str, Node] = {}
        for term in model.scoring_terms:
            if isinstance(term, Categorical):
                self._add_categories(term)
            elif isinstance(term, Gaussian):
                self._add_normals(term)
            elif isinstance(term, Counts):
                self._add_counts(term)
            else:
                assert isinstance(term, Blend), "only text and matrices have other terms"
                self._add_blend(term)
        self.columns = [steps.define("score", total(addends)) for addends in self._addends]

    def _add_lookup(self, line: Node, evidence: np.ndarray) -> None:
        for addends, values in zip(self._addends, evidence.T, strict=True):
            if values.any():
                addends.append(self._engine.element(values, line))

    def _add_columns(self, columns: list[list[Node]]) -> None:
        """Add a term's evidence, columns by classes, in the order that the model sums it."""
        for addends, values in zip(self._addends, zip(*columns, strict=True), strict=False):
            addends.append(total(values))

    def _add_categories(self, term: Categorical) -> None:
        for at, (column, levels) in enumerate(zip(term.columns, term.levels, strict=True)):
            self._add_lookup(self._cells.level_line(column, levels), term.lookup(at))

    def _add_normals(self, term: Gaussian) -> None:
        number, columns = self._number, []
        for column, levels, scales, centres in zip(term.columns, *term.curves[1:], strict=True):
            if not scales.all():
                continue
            x = self._cells.number(column)
            near, far = _NEAR / scales.max(), _FAR / scales.max()
            low, high = term.spans.get(column, (-far, far))
            held = self._held(x, low, high, near)
            if column not in term.spans:
                # Here the square overflows for every class, and the model lets the prior decide.
                lost = above(call("ABS", x), number(sys.float_info.max**0.5 / float(scales.min())))
                held = case([(lost, number(math.inf))], held)
            x, curves = self._define("held", held), []
            for level, scale, centre in zip(levels, scales, _flushed(centres, near), strict=True):
                z = times(number(scale), bracketed(minus(x, number(centre))))
                curves.append(self._or_zero(minus(number(level), _squared(z))))
            columns.append(curves)
        self._add_columns(columns)

    def _add_counts(self, term: Counts) -> None:
        number, columns, zero = self._number, [], integer(0)
        form, all_levels, all_scales, _ = term.curves
        for column, levels, scales in zip(term.columns, all_levels, all_scales, strict=True):
            count, curves = self._cells.number(column, "count"), []
            x = (
                self._define("held", self._held(count, -1, _FAR**2, _NEAR))
                if form != STEP
                else None
            )
            for level, scale in zip(map(number, levels), map(number, scales), strict=True):
                present = scale if x is None else plus(level, times(scale, x))
                branches = [(above(count, zero), present), (equal(count, zero), level)]
                curves.append(case(branches, cast(zero, "DOUBLE")))
            columns.append(curves)
        self._add_columns(columns)

    def _add_blend(self, blend: Blend) -> None:
        grid = blend.grid
        for lookup in blend.lookups():
            if not lookup.evidence.any():
                continue
            if len(lookup.sides) == 1:
                self._add_lookup(self._line(grid, lookup.sides[0].axis), lookup.evidence)
            else:
                self._add_crossing(grid, lookup)
        if blend.joint and blend.bells:
            self._add_bells([self._z(grid, scale) for scale in blend.joint.scales], blend.bells)

    def _line(self, grid: Grid, axis: int) -> Node:
        if axis not in self._lines:
            if axis < len(grid.features):
                edges = grid.features[axis].edges
                self._lines[axis] = self._cells.bin_line(self._feature(grid, axis), edges)
            else:
                levels = grid.categories.levels[axis - len(grid.features)]
                self._lines[axis] = self._cells.level_line(grid.columns[axis], levels)
        return self._lines[axis]

    def _feature(self, grid: Grid, axis: int) -> Node:
        return self._cells.number(grid.features[axis].column, grid.features[axis].reading)

    def _group(self, grid: Grid, side: Side) -> Node:
        """Counted from 0. A value in no group gets a number past every cell."""
        if (key := repr(side)) not in self._groups:
            groups = side.groups(grid)
            if side.axis < len(grid.features):
                groups = groups[[*range(len(grid.features[side.axis].edges) + 1), -1]]
            groups = np.where(groups < 0, MAX_CELLS, groups)
            group = self._engine.element(groups, self._line(grid, side.axis))
            self._groups[key] = self._define("range", group)
        return self._groups[key]

    def _add_crossing(self, grid: Grid, lookup: Lookup) -> None:
        """Most cells are zero, so a cell leads to one of the table's few distinct lines."""
        stride = size = len(lookup.evidence)
        offsets = [integer(1)]
        for side in lookup.sides:
            stride //= side.size
            offsets.append(times(self._group(grid, side), integer(stride)))
        cell = self._engine.least(total(offsets), integer(size + 1))
        evidence = np.pad(lookup.evidence, ((0, 1), (0, 0)))
        distinct, lines = np.unique(evidence, axis=0, return_inverse=True)
        line = self._engine.element(lines.ravel() + 1, self._define("cell", cell))
        self._add_lookup(self._define("line", line), distinct)

    def _z(self, grid: Grid, scale: Scale) -> Node:
        number, feature = self._number, grid.features[scale.feature]
        near = _NEAR * min(scale.spread, scale.shift or math.inf)
        x = self._held(self._feature(grid, scale.feature), feature.low, feature.high, near)
        if scale.shift:
            x = call("LN", plus(minus(x, number(feature.low)), number(scale.shift)))
        z = times(bracketed(minus(x, number(scale.centre))), number(1 / scale.spread))
        return self._define("z", z)

    def _add_bells(self, z: list[Node], bells: list[tuple[float, Bell]]) -> None:
        """The formula is in the docstring of `Bell`. The bells differ only in `whiten`."""
        number, (means, _, partners, pulls) = self._number, bells[0][1]
        known = [self._define("known", case([(is_null(it), integer(0))], integer(1))) for it in z]
        known = [cast(it, "DOUBLE") for it in known]
        power = self._define("power", times(total([number(FREEDOM), *known]), number(0.5)))
        for k, addends in enumerate(self._addends):
            gaps = [minus(it, number(mean)) for it, mean in zip(z, _flushed(means[k]), strict=True)]
            guesses = [
                times(number(pull), bracketed(gaps[partner]))
                for partner, pull in zip(partners, _flushed(pulls), strict=True)
            ]
            u = [self._define("u", self._or_zero(*it)) for it in zip(gaps, guesses, strict=True)]
            evidence = [
                times(number(weight), self._bell(u, known, power, _flushed(bell.whiten[k])))
                for weight, bell in bells
            ]
            addends.append(self._define("bell", total(evidence)))

    def _bell(self, u: list[Node], known: list[Node], power: Node, whiten: np.ndarray) -> Node:
        number, heights, squares = self._number, [], []
        for j, e in enumerate(self._engine.product(whiten, u, self._steps)):
            heights.append(times(known[j], number(math.log(whiten[j, j]))))
            squares.append(times(known[j], _squared(e)))
        fall = call("LN", plus(integer(1), times(total(squares), number(1 / FREEDOM))))
        return bracketed(minus(total(heights), times(power, fall)))

    def _held(self, x: Node, low: float, high: float, near: float) -> Node:
        """x within a range, and no nearer to zero than `near` unless it is zero."""
        bottom, top, least = map(self._number, (low, high, near))
        branches = [(above(bottom, x), bottom), (above(x, top), top), (equal(x, integer(0)), x)]
        return case([*branches, (above(least, call("ABS", x)), least)], x)

    def _or_zero(self, *values: Node) -> Node:
        return call("COALESCE", *values, self._number(0))


def _squared(value: Node) -> Node:
    return call("POWER", value, integer(2))


def _flushed(values: np.ndarray, near: float = _NEAR) -> np.ndarray:
    return np.where(np.abs(values) < near, 0, values)
