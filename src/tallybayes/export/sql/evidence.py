"""Each form's evidence in SQL, and their sum. `terms/forms.py` has the formulas."""

import math
import sys
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import mul

import numpy as np

from tallybayes.export.exportable import CompactTable, ExportableForms, axes_of, groups, sparse_rows
from tallybayes.export.sql.cells import CellReader
from tallybayes.export.sql.engine import Engine, Places
from tallybayes.export.sql.syntax import GROUP_SIZE, Sql, all_of, call, case, cast, coalesce, total
from tallybayes.terms.forms import Curve, Density, LookupTable, SparseTable, Standardised

# For each class, a piece of evidence; None where it is always zero.
Evidence = Sequence[Sql | None]
# Tables are quickest to read when written in full. Past this many numbers, about 4 MB of SQL,
# the query leaves out the empty cells that are averages, and works them out for each row.
_MOST_WRITTEN_IN_FULL = 250_000
# PostgreSQL raises an error where a product overflows or underflows, so a distance is held
# between these. Anything smaller adds nothing to a score, and anything larger decides it.
_NEAR, _FAR = 1e-50, 1e150


def class_scores(
    base: np.ndarray, forms: ExportableForms, cells: CellReader, engine: Engine
) -> list[Sql]:
    """For each class, its base plus the evidence of every form."""
    writer = _EvidenceWriter(cells, engine)
    pieces = [*writer.tables(forms.tables), *map(writer.sparse_table, forms.sparse_tables)]
    pieces += [*map(writer.curve, forms.curves), *map(writer.densities, forms.density_families())]
    scores = [engine.define("score", cast(engine.number(value), "DOUBLE")) for value in base]
    # A running sum lets the query drop the values of the forms that it has added.
    for group in groups(pieces, GROUP_SIZE):
        by_class = zip(scores, *group, strict=True)
        scores = [engine.define("score", total(filter(None, own))) for own in by_class]
    return scores


class _EvidenceWriter:
    def __init__(self, cells: CellReader, engine: Engine) -> None:
        self._cells, self._engine, self._define = cells, engine, engine.define

    # Look-up tables

    def tables(self, tables: list[LookupTable]) -> Iterator[Evidence]:
        compact = list(map(CompactTable.of, tables))
        is_large = sum(table.rows[:, 1:].size for table in compact) > _MOST_WRITTEN_IN_FULL
        averaged = []
        for table in compact:
            if is_large and table.shares is not None:
                averaged.append(table)
            else:
                yield self._in_full(table)
        yield from map(self._averaged, groups(averaged, GROUP_SIZE))

    def _in_full(self, table: CompactTable) -> Evidence:
        """The row's cells give a place in the flattened table, counted from 1."""
        first, *others = table.offsets()
        offsets = map(self._cells.choose, table.axes, [first + 1, *others])
        place = self._define("cell", total(offsets))
        distinct, rows = np.unique(table.rows, axis=0, return_inverse=True)
        if 2 * len(distinct) < len(table.rows):
            # Most cells repeat another, so a cell first leads to one of the distinct rows.
            row = self._define("row", self._engine.element(rows.ravel() + 1, place))
            return self._row(distinct, row)
        return self._row(table.rows, place)

    def sparse_table(self, table: SparseTable) -> Evidence:
        """A binary search finds the one listed key that the row's can be."""
        engine, (distinct, rows) = self._engine, sparse_rows(table)
        cells = [cast(self._cells.place(axis) - 1, "BIGINT") for axis in axes_of(table)]
        key = self._define("key", cast(total(map(mul, cells, table.factors)), "DOUBLE"))
        keys = np.asarray(table.keys, float)
        place = self._define("place", engine.search(keys[:-1], key))
        is_listed = key.equals(engine.element(keys, place, exact=True))
        row = case([(is_listed, engine.element(rows + 1, place))], rows[-1] + 1)
        return self._row(distinct, self._define("row", row))

    def _row(self, evidence: np.ndarray, place: Sql) -> Evidence:
        return [self._engine.element(own, place) if own.any() else None for own in evidence.T]

    def _averaged(self, group: Sequence[CompactTable]) -> Evidence:
        """The summed evidence of some tables of splits, from their `answered` cells alone."""
        splits = _PackedSplits(group, self._engine)
        starts = [splits.start(index, self._cells) for index in range(len(group))]
        by_class = splits.evidence.reshape(-1, splits.evidence.shape[-1]).T
        written = np.flatnonzero(by_class.any(1)).tolist()
        places = Places(splits.empty_axes, splits.weight, splits.cell)
        sums = self._engine.subset_sums(starts, places, by_class[written])
        sum_of_class = dict(zip(written, sums, strict=True))
        return [sum_of_class.get(index) for index in range(len(by_class))]

    # Curves

    def curve(self, curve: Curve) -> Evidence:
        x = self._cells.number(curve.column, curve.quantity)
        return self._gaussian(curve, x) if curve.shape == "gaussian" else self._linear(curve, x)

    def _gaussian(self, curve: Curve, x: Sql) -> Evidence:
        """level - (scale (x - centre))^2"""
        number, (low, high) = self._engine.number, curve.limits
        near, far = _NEAR / curve.scale.max(), _FAR / curve.scale.max()
        held = _held(x, max(low, -far), min(high, far), near)
        if math.isinf(high):
            # Here the square overflows for every class, and the model lets the prior decide.
            overflow = math.sqrt(sys.float_info.max) / float(curve.scale.min())
            held = case([(call("ABS", x) > number(overflow), number(math.inf))], held)
        x = self._define("held", held)
        by_class = zip(curve.level, curve.scale, _flushed(curve.centre, near), strict=True)
        return [
            coalesce(number(level) - _squared(scale * (x - centre)), 0.0)
            for level, scale, centre in by_class
        ]

    def _linear(self, curve: Curve, count: Sql) -> Evidence:
        """level + scale x. A Poisson curve's log(x!) is the same for every class."""
        number, x = self._engine.number, self._define("held", _held(count, 0.0, _FAR**2, _NEAR))
        return [
            case([(x > 0, level + scale * x), (x.equals(0), level)], cast(0, "DOUBLE"))
            for level, scale in zip(map(number, curve.level), map(number, curve.scale), strict=True)
        ]

    # Densities

    def densities(self, family: list[Density]) -> Evidence:
        """The summed evidence of densities that read the same numbers and share their means."""
        define, shared = self._define, family[0]
        z = list(map(self._standardised, shared.numbers))
        if shared.projection is not None:
            filled = [coalesce(each, 0.0) for each in z]
            is_blank = define("blank", all_of(each.is_null() for each in z))
            components = self._engine.product(_flushed(shared.projection), filled)
            z = [define("component", each.only_if(~is_blank)) for each in components]
        known = [define("known", cast(case([(each.is_null(), 0)], 1), "DOUBLE")) for each in z]
        known_count = define("count", total(known))
        step, distance_weights, corrected = None, known, []
        # Components are all known or all empty, so there is nothing to refine.
        if shared.refinement and shared.projection is None:
            empty_count = self._engine.greatest([len(z) - known_count, 1.0])
            step = define("step", float(shared.refinement) / empty_count)
            distance_weights = [define("weight", case([(each.is_null(), step)], 1.0)) for each in z]
            # The peak of a row with no known number is not corrected.
            any_known = case([(known_count > 0, 1)], 0)
            corrected = [define("correction", (1 - each) * step * any_known) for each in known]
        evidence, pulls = [], _flushed(shared.pulls)
        for k, means in enumerate(shared.means):
            u = [each - mean for each, mean in zip(z, _flushed(means), strict=True)]
            guesses = [pull * u[j] for pull, j in zip(pulls, shared.partners, strict=True)]
            g = [define("g", coalesce(*own, 0.0)) for own in zip(u, guesses, strict=True)]
            addends = []
            for density in family:
                v = self._refined(density.regression[k], u, g, step) if step else g
                e = self._engine.product(_flushed(density.whiten[k]), v)
                distance = total(map(mul, distance_weights, map(_squared, e)))
                heights = map(mul, known, np.log(density.whiten[k].diagonal()))
                corrections = map(mul, corrected, _flushed(density.peak_corrections[k]))
                power = (density.freedom + known_count) * 0.5
                fall = power * call("LN", 1 + distance * (1 / density.freedom))
                addends.append(density.weight * (total([*heights, *corrections]) - fall))
            evidence.append(define("density", total(addends)))
        return evidence

    def _standardised(self, scale: Standardised) -> Sql:
        near = _NEAR * min(scale.spread, scale.shift or math.inf)
        x = self._cells.number(scale.column, scale.quantity)
        x = _held(x, max(scale.low, -_FAR), min(scale.high, _FAR), near)
        if scale.shift > 0:
            x = call("LN", x - scale.low + scale.shift)
        return self._define("z", (x - scale.centre) * (1 / scale.spread))

    def _refined(self, regression: np.ndarray, u: list[Sql], g: list[Sql], step: Sql) -> list[Sql]:
        """v: with each guess moved toward what all the other numbers predict."""
        regressed = self._engine.product(_flushed(regression), g)
        return [
            self._define("v", coalesce(own, guess + step * (better - guess)))
            for own, guess, better in zip(u, g, regressed, strict=True)
        ]


def _held(x: Sql, low: float, high: float, near: float) -> Sql:
    """x within a range, and no nearer to zero than `near` unless it is zero."""
    is_tiny = call("ABS", x) < near
    return case([(x < low, low), (x > high, high), (x.equals(0), x), (is_tiny, near)], x)


def _squared(value: Sql) -> Sql:
    return call("POWER", value, 2)


def _flushed(values: np.ndarray, near: float = _NEAR) -> np.ndarray:
    return np.where(np.abs(values) < near, 0, values)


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

    def start(self, index: int, cells: CellReader) -> Sql:
        table, by_slice = self._tables[index], np.array([0, 1, 1 << self._depth])
        from_last = zip(reversed(table.axes), reversed(table.slices), strict=True)
        offsets = [
            cells.choose(axis, by_slice[slices] << bit)
            for bit, (axis, slices) in enumerate(from_last)
        ]
        return total([index << 2 * self._depth, *offsets])

    def empty_axes(self, place: Sql) -> Sql:
        return place.bits(self._depth, self._depth)

    def weight(self, place: Sql) -> Sql:
        product = reduce(mul, (self._share(place, bit) for bit in range(self._depth)))
        return case([(self.empty_axes(place).equals(0), 1.0)], product)

    def cell(self, place: Sql) -> Sql:
        """Counted from 1."""
        return self._table(place) * 2**self._depth + place.bits(0, self._depth) + 1

    def _table(self, place: Sql) -> Sql:
        return place.bits(2 * self._depth, len(self._tables).bit_length())

    def _share(self, place: Sql, bit: int) -> Sql:
        by_answer = np.column_stack([1 - self._shares[:, bit], self._shares[:, bit]]).ravel()
        share = self._engine.element(by_answer, self._table(place) * 2 + place.bits(bit, 1) + 1)
        return case([(place.bits(self._depth + bit, 1).equals(1), share)], 1.0)
