"""Each form's evidence in SQL, and their sum. `terms/forms.py` has the formulas."""

import math
import sys
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import mul

import numpy as np

from tallybayes.export.exportable import FlatTable, groups
from tallybayes.export.sql.cells import CellReader
from tallybayes.export.sql.engine import Engine
from tallybayes.export.sql.syntax import GROUP_SIZE, Sql, all_of, call, case, cast, coalesce, total
from tallybayes.terms.forms import Curve, Density, Standardised

# For each class, a piece of evidence; None where it is always zero.
Evidence = Sequence[Sql | None]
# Tables are quickest to read when written in full. Past this many numbers, about 4 MB of SQL,
# the query leaves out the empty cells that are averages, and works them out for each row.
_MOST_WRITTEN_IN_FULL = 250_000
# PostgreSQL raises an error where a product overflows or underflows, so a distance is held
# between these. Anything smaller adds nothing to a score, and anything larger decides it.
_NEAR, _FAR = 1e-50, 1e150


def class_scores(base: np.ndarray, cells: CellReader) -> list[Sql]:
    """For each class, its base plus the evidence of every form."""
    engine, forms, pieces = cells.engine, cells.forms, list(_tables(cells))
    for curve in forms.curves:
        write = _gaussian if curve.shape == "gaussian" else _linear
        pieces.append(write(curve, cells.number(curve), engine))
    pieces += [_density(density, cells) for density in forms.densities]
    scores = [engine.define("score", cast(engine.number(value), "DOUBLE")) for value in base]
    # A running sum lets the query drop the values of the forms that it has added.
    for group in groups(pieces, GROUP_SIZE):
        by_class = zip(scores, *group, strict=True)
        scores = [engine.define("score", total(filter(None, own))) for own in by_class]
    return scores


# Look-up tables


def _tables(cells: CellReader) -> Iterator[Evidence]:
    tables, packed = list(map(FlatTable.of, cells.forms.tables)), []
    is_large = sum(table.evidence[:, 1:].size for table in tables) > _MOST_WRITTEN_IN_FULL
    for table in [*tables, *map(FlatTable.of, cells.forms.sparse_tables)]:
        if is_large and table.shares is not None:
            packed.append(table)
        else:
            yield _in_full(table, cells)
    yield from (_PackedSplits(group, cells).evidence() for group in groups(packed, GROUP_SIZE))


def _in_full(table: FlatTable, cells: CellReader) -> Evidence:
    engine, evidence = cells.engine, table.evidence
    if table.keys is None:
        place = total([1, *map(cells.choose, table.axes, table.offsets)])
    else:
        # A binary search finds the one listed key that the row's can be. Doubles hold it exactly.
        keys, offsets = np.asarray(table.keys, float), [own.astype(float) for own in table.offsets]
        key = engine.define("key", cast(total(map(cells.choose, table.axes, offsets)), "DOUBLE"))
        found = engine.define("place", engine.search(keys[:-1], key))
        place = case([(key.equals(engine.element(keys, found, exact=True)), found)], len(evidence))
    place = engine.define("cell", place)
    distinct, rows = np.unique(evidence, axis=0, return_inverse=True)
    if 2 * len(distinct) < len(evidence):
        # Most cells repeat another, so a cell first leads to one of the distinct rows.
        evidence, place = distinct, engine.define("row", engine.element(rows.ravel() + 1, place))
    return [engine.element(own, place) if own.any() else None for own in evidence.T]


class _PackedSplits:
    """Tables of yes-or-no splits, laid end to end without their empty cells.

    A place in them is one whole number, whose bits are, from the highest:

        the table | for each axis, whether it is empty | for each axis, its answer

    A row starts with the answer 0 on its empty axes. Its evidence is a sum over every subset of
    them that could answer 1: the cell's evidence, times the shares of the answers that they gave.
    """

    def __init__(self, tables: Sequence[FlatTable], cells: CellReader) -> None:
        self._engine, self._depth = cells.engine, max(len(table.axes) for table in tables)
        self._answered = np.zeros((tables[0].evidence.shape[1], len(tables), 2**self._depth))
        self._shares, self._starts = np.zeros((self._depth, len(tables))), []
        by_slice = np.array([0, 1, 1 << self._depth])
        for index, table in enumerate(tables):
            depth = len(table.axes)
            self._answered[:, index, : 2**depth] = table.answered.reshape(2**depth, -1).T
            # The last axis has the lowest bit, as in the flat table.
            self._shares[:depth, index] = np.flip(np.asarray(table.shares))
            bits = [by_slice[own // 3**bit] << bit for bit, own in enumerate(table.offsets[::-1])]
            start = [index << 2 * self._depth, *map(cells.choose, table.axes[::-1], bits)]
            self._starts.append(total(start))

    def evidence(self) -> Evidence:
        """The first class has none."""
        by_class = self._answered.reshape(len(self._answered), -1)
        return [None, *self._engine.subset_sums(self._starts, self, by_class[1:])]

    def free_bits(self, place: Sql) -> Sql:
        return place.bits(self._depth, self._depth)

    def weight(self, place: Sql) -> Sql:
        product = reduce(mul, (self._share(place, bit) for bit in range(self._depth)))
        return case([(self.free_bits(place).equals(0), 1.0)], product)

    def cell(self, place: Sql) -> Sql:
        """Counted from 1."""
        return self._table(place) * 2**self._depth + place.bits(0, self._depth) + 1

    def _table(self, place: Sql) -> Sql:
        return place.bits(2 * self._depth, GROUP_SIZE.bit_length())

    def _share(self, place: Sql, bit: int) -> Sql:
        by_answer = np.column_stack([1 - self._shares[bit], self._shares[bit]]).ravel()
        share = self._engine.element(by_answer, self._table(place) * 2 + place.bits(bit, 1) + 1)
        return case([(place.bits(self._depth + bit, 1).equals(1), share)], 1.0)


# Curves and densities


def _gaussian(curve: Curve, x: Sql, engine: Engine) -> Evidence:
    """level - (scale (x - centre))^2"""
    number, (low, high) = engine.number, curve.limits
    near, far = _NEAR / curve.scale.max(), _FAR / curve.scale.max()
    held = _held(x, max(low, -far), min(high, far), near)
    if math.isinf(high):
        # Here the square overflows for every class, and the model lets the prior decide.
        overflow = math.sqrt(sys.float_info.max) / float(curve.scale.min())
        held = case([(call("ABS", x) > number(overflow), number(math.inf))], held)
    x = engine.define("held", held)
    by_class = zip(curve.level, curve.scale, _flushed(curve.centre, near), strict=True)
    return [
        coalesce(number(level) - _squared(scale * (x - centre)), 0.0)
        for level, scale, centre in by_class
    ]


def _linear(curve: Curve, count: Sql, engine: Engine) -> Evidence:
    """level + scale x. A Poisson curve's log(x!) is the same for every class."""
    number, x = engine.number, engine.define("held", _held(count, 0.0, _FAR**2, _NEAR))
    return [
        case([(x > 0, level + scale * x), (x.equals(0), level)], cast(0, "DOUBLE"))
        for level, scale in zip(map(number, curve.level), map(number, curve.scale), strict=True)
    ]


def _density(density: Density, cells: CellReader) -> Evidence:
    """The names are those of `Density`."""
    engine, define = cells.engine, cells.engine.define
    z = [define("z", _standardised(own, cells.number(own))) for own in density.numbers]
    if density.projection is not None:
        is_blank = define("blank", all_of(each.is_null() for each in z))
        components = engine.product(_flushed(density.projection), [coalesce(own, 0.0) for own in z])
        z = [define("component", each.only_if(~is_blank)) for each in components]
    known = [define("known", cast(case([(each.is_null(), 0)], 1), "DOUBLE")) for each in z]
    known_count = define("count", total(known))
    step, distance_weights, corrected = None, known, []
    # Components are all known or all empty, so there is nothing to refine.
    if density.refinement and density.projection is None:
        empty_count = engine.greatest([len(z) - known_count, 1.0])
        step = define("step", float(density.refinement) / empty_count)
        distance_weights = [define("weight", case([(each.is_null(), step)], 1.0)) for each in z]
        # The peak of a row with no known number is not corrected.
        any_known = case([(known_count > 0, 1)], 0)
        corrected = [define("correction", (1 - each) * step * any_known) for each in known]
    evidence, pulls = [], _flushed(density.pulls)
    for k, means in enumerate(density.means):
        u = [each - mean for each, mean in zip(z, _flushed(means), strict=True)]
        guesses = [pull * u[j] for pull, j in zip(pulls, density.partners, strict=True)]
        g = v = [define("g", coalesce(*own, 0.0)) for own in zip(u, guesses, strict=True)]
        if step:
            # Each guess moves toward what all the other numbers predict.
            regressed = engine.product(_flushed(density.regression[k]), g)
            moved = (old + step * (new - old) for old, new in zip(g, regressed, strict=True))
            v = [define("v", coalesce(*own)) for own in zip(u, moved, strict=True)]
        e = engine.product(_flushed(density.whiten[k]), v)
        distance = total(map(mul, distance_weights, map(_squared, e)))
        heights = map(mul, known, np.log(density.whiten[k].diagonal()))
        peak = total([*heights, *map(mul, corrected, _flushed(density.peak_corrections[k]))])
        power = (density.freedom + known_count) * 0.5
        fall = power * call("LN", 1 + distance * (1 / density.freedom))
        evidence.append(define("density", density.weight * (peak - fall)))
    return evidence


def _standardised(scale: Standardised, x: Sql) -> Sql:
    near = _NEAR * min(scale.spread, scale.shift or math.inf)
    x = _held(x, max(scale.low, -_FAR), min(scale.high, _FAR), near)
    if scale.shift > 0:
        x = call("LN", x - scale.low + scale.shift)
    return (x - scale.centre) * (1 / scale.spread)


def _held(x: Sql, low: float, high: float, near: float) -> Sql:
    """x within a range, and no nearer to zero than `near` unless it is zero."""
    is_tiny = call("ABS", x) < near
    return case([(x < low, low), (x > high, high), (x.equals(0), x), (is_tiny, near)], x)


def _squared(value: Sql) -> Sql:
    return call("POWER", value, 2)


def _flushed(values: np.ndarray, near: float = _NEAR) -> np.ndarray:
    return np.where(np.abs(values) < near, 0, values)
