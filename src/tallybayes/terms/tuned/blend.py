"""The tuned model's term for numbers, dates and categories: several views, weighted."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
from msgspec.structs import replace

from tallybayes.data.batch import Batch
from tallybayes.data.labelled import Labelled
from tallybayes.kernels.lookup import add_cells, padded
from tallybayes.kernels.validation import require
from tallybayes.terms.base import Columns, Profile, Term
from tallybayes.terms.forms import (
    Bins,
    Categories,
    Density,
    Form,
    LookupTable,
    Standardised,
)
from tallybayes.terms.tuned.crossing import Crossing, Crossings, Side, lay_out
from tallybayes.terms.tuned.grid import Grid, Tile
from tallybayes.terms.tuned.joint import Bell, Joint

_PROFILE_RANGES = 24
_MANY_UNUSED = 32
_MAX_CROSSED_NUMBERS = 1 << 25


class Weights(msgspec.Struct, forbid_unknown_fields=True):
    """How far each view is trusted."""

    # Every axis as counted, then every feature smoothed.
    tables: list[float] = []
    # The joint numbers as straight lines, as one bell shape for all classes, and as one for each.
    slopes: float = 0.0
    shared_bell: float = 0.0
    own_bell: float = 0.0


class Lookup(NamedTuple):
    """Cells by classes of evidence, where the last side changes fastest."""

    sides: list[Side]
    evidence: np.ndarray


class Blend(Term, tag="blend"):
    """Its evidence is the sum of its `lookups` and its weighted `bells`."""

    grid: Grid
    joint: Joint | None = None
    weights: Weights = msgspec.field(default_factory=Weights)
    crossings: list[Crossing] = []  # noqa: RUF012

    def parts(self) -> list[Columns]:
        """One for each axis, so a date has three, and one for each crossing of several."""
        names = self.grid.columns
        crossed = [tuple(names[side.axis] for side in it.sides) for it in self._crossed]
        return [(name,) for name in names] + crossed

    def kind(self, name: str) -> str:
        return self._kinds.get(name, "categorical")

    def categories(self) -> dict[str, list[Any]]:
        return self.grid.categories.categories()

    @cached_property
    def _kinds(self) -> dict[str, str]:
        features = self.grid.features
        return {it.column: "numeric" if it.reading == "number" else "date" for it in features}

    def tally(self, rows: Labelled) -> Self:
        categories = self.grid.categories
        if categories.columns:
            categories = categories.tally(rows)
        counted = self.count_numbers(self.grid.tiles(rows.batch, categories=False), rows)
        return replace(counted, grid=replace(counted.grid, categories=categories))

    def count_numbers(self, tiles: Iterable[Tile], rows: Labelled) -> Self:
        """With the tallies of all but the categories, from rows that are already coded."""
        grid, joint = self.grid, self.joint
        counts = np.zeros((len(grid.features), grid.depth, rows.classes))
        products = np.zeros((len(joint.scales) + 1,) * 2 + (rows.classes,)) if joint else None
        for tile in tiles if grid.features else ():
            labels, weights = rows.labels[tile.rows], rows.weights[tile.rows]
            counts += grid.count_bins(tile.lines, labels, weights, rows.classes)
            if joint:
                z = self.standardised(tile)
                products += joint.sum_products(z, labels, weights / grid.unit, rows.classes)
        totals = np.bincount(rows.labels, rows.weights, rows.classes)
        grid = replace(grid, counts=counts, rows=totals)
        return replace(self, grid=grid, joint=joint and replace(joint, products=products))

    def standardised(self, tile: Tile) -> np.ndarray:
        """The joint numbers by rows."""
        assert self.joint
        numbers = (
            self.grid.positions[tile.lines[: len(tile.numbers)]]
            if self.joint.binned
            else tile.numbers
        )
        return self.joint.standardised(numbers, self.grid.ranges)

    def merged(self, other: Self) -> Self:
        joint = self.joint
        if joint and other.joint:
            joint = replace(joint, products=joint.products + other.joint.products)
        return replace(self, grid=self.grid.merged(other.grid), joint=joint)

    def regrouped(self, into: np.ndarray, classes: int) -> Self:
        return replace(
            self,
            grid=self.grid.regrouped(into, classes),
            joint=self.joint and self.joint.regrouped(into, classes),
            crossings=[crossing.regrouped(into, classes) for crossing in self.crossings],
        )

    def tidied(self, folded: set[str]) -> tuple[Self, list[str]]:
        if not self.grid.categories.columns:
            return self, []
        categories, notes = self.grid.categories.tidied(folded)
        return replace(self, grid=replace(self.grid, categories=categories)), notes

    def check(self, classes: int) -> None:
        grid, weights = self.grid, self.weights
        grid.check(classes)
        require(set(grid.columns) == set(self.columns), "a term's columns are wrong")
        require(len(weights.tables) == len(grid.columns) + len(grid.features), "a weight is absent")
        joint_weights = [weights.slopes, weights.shared_bell, weights.own_bell]
        require(all(0 <= it < 1e6 for it in weights.tables + joint_weights), "a bad weight")
        if self.joint:
            self.joint.check(len(grid.features), classes)
        require(self.joint or not any(joint_weights), "a weight has no bell")
        for crossing in self.crossings:
            crossing.check(grid, classes)
        numbers = sum(crossing.size for crossing in self.crossings) * classes
        require(numbers <= _MAX_CROSSED_NUMBERS, "its crossings are too large")

    @cached_property
    def _crossed(self) -> list[Crossing]:
        return [crossing for crossing in self.crossings if len(crossing.sides) > 1]

    @cached_property
    def _layout(self) -> Crossings:
        return lay_out(self._crossed, self.grid)

    @cached_property
    def _evidence(self) -> np.ndarray:
        """Lines by classes: all the evidence that depends on one axis alone."""
        grid = self.grid
        evidence = grid.evidence(np.array(self.weights.tables))
        if self.joint and self.weights.slopes:
            by_feature = evidence[: grid.starts[len(grid.features)]].reshape(grid.counts.shape)
            positions = grid.positions.reshape(grid.counts.shape[:2])
            z = self.joint.standardised(positions, grid.ranges)[:, :, None]
            slopes, levels = (it[:, None] for it in self.joint.slopes())
            lines = np.nan_to_num(z * slopes + levels)
            by_feature[self.joint.features] += self.weights.slopes * lines
        for crossing in self.crossings:
            if len(crossing.sides) == 1:
                groups = crossing.sides[0].groups(grid)
                corrections = crossing.spread(crossing.evidence)[groups] * (groups >= 0)[:, None]
                evidence[grid.lines_of(crossing.sides[0].axis)] += corrections
        return evidence

    @cached_property
    def _table(self) -> np.ndarray:
        return padded(self._evidence)

    @cached_property
    def bells(self) -> list[tuple[float, Bell]]:
        """The bells that count, each with its weight. They read `joint.scales`."""
        weights = enumerate((self.weights.shared_bell, self.weights.own_bell))
        return [(it, self.joint.bell(bool(own))) for own, it in weights if it and self.joint]

    def lookups(self) -> list[Lookup]:
        """The table of each part."""
        grid, tables = self.grid, []
        for axis in range(len(grid.columns)):
            side, evidence = self._whole_side(axis), self._evidence[grid.lines_of(axis)]
            tables.append(Lookup([side], evidence[[*range(side.size - 1), -1]]))
        return tables + [Lookup(it.sides, it.spread(it.evidence)) for it in self._crossed]

    def _whole_side(self, axis: int) -> Side:
        features = self.grid.features
        if axis < len(features):
            return Side(axis, features[axis].edges, empty=True)
        levels = self.grid.categories.levels[axis - len(features)]
        return Side(axis, levels=levels, other=True, empty=True)

    @cached_property
    def _narrowed(self) -> Self | None:
        """The same evidence from fewer features, if many give none, as in a wide table."""
        grid, joint, count = self.grid, self.joint, len(self.grid.features)
        of_axes, of_smoothed = np.split(np.array(self.weights.tables), [len(grid.columns)])
        used = np.ones(len(of_axes), bool)
        used[:count] = of_axes[:count] + of_smoothed > 0
        used[[side.axis for crossing in self.crossings for side in crossing.sides]] = True
        used[joint.features if joint else []] = True
        kept, place = np.flatnonzero(used[:count]), (used.cumsum() - 1).tolist()
        if not 0 < len(kept) < count - _MANY_UNUSED:
            return None
        if joint:
            joint = replace(
                joint, scales=[replace(it, feature=place[it.feature]) for it in joint.scales]
            )
        crossings = [
            replace(it, sides=[replace(side, axis=place[side.axis]) for side in it.sides])
            for it in self.crossings
        ]
        weights = replace(self.weights, tables=[*of_axes[used], *of_smoothed[kept]])
        return replace(
            self, grid=grid.keeping(kept), joint=joint, weights=weights, crossings=crossings
        )

    def add(self, batch: Batch, scores: np.ndarray) -> dict[str, int]:
        if self._narrowed:
            return self._narrowed.add(batch, scores)
        grid = self.grid
        offsets = np.zeros(len(grid.columns), np.int64)
        others = (grid.starts[len(grid.features) + 1 :, None] - 2).astype(np.int32)
        unseen = np.zeros(len(others), np.int64)
        for tile in grid.tiles(batch):
            out = scores[tile.rows]
            add_cells(tile.lines.T, offsets, self._table, out)
            if self._crossed:
                layout = self._layout
                add_cells(layout.find(tile.lines), layout.offsets, layout.table, out)
            if self.bells:
                z = self.standardised(tile)
                for weight, bell in self.bells:
                    out += weight * bell.evidence(z).T
            if len(others) and (found := tile.lines[len(grid.features) :] == others).any():
                unseen += found.sum(1)
        return {grid.categories.columns[at]: int(unseen[at]) for at in np.flatnonzero(unseen)}

    def split(self, batch: Batch) -> np.ndarray:
        axes, classes = len(self.grid.columns), len(self.grid.rows)
        evidence = np.empty((batch.rows, axes + len(self._crossed), classes))
        for tile in self.grid.tiles(batch):
            out = evidence[tile.rows]
            out[:, :axes] = self._evidence[tile.lines.T]
            if self._crossed:
                layout = self._layout
                out[:, axes:] = layout.table[layout.find(tile.lines) + layout.offsets, :classes]
            if self.joint and self.bells:
                out[:, self.joint.features] += self._split_bells(self.standardised(tile))
        return evidence

    def _split_bells(self, z: np.ndarray) -> np.ndarray:
        return np.sum([weight * bell.split(z) for weight, bell in self.bells], 0).T

    def support(self, batch: Batch) -> np.ndarray:
        lines = self.grid.coded(batch).lines
        rows = [self.grid.line_counts.sum(1)[lines.T]]
        if self._crossed:
            rows.append(self._layout.rows[self._layout.find(lines) + self._layout.offsets])
        return np.hstack(rows)

    def forms(self) -> list[Form]:
        grid, forms = self.grid, list[Form]()
        counts = [
            grid.line_counts[grid.lines_of(axis)][[*range(self._whole_side(axis).size - 1), -1]]
            for axis in range(len(grid.columns))
        ] + [it.spread(it.counts) for it in self._crossed]
        for (sides, evidence), rows in zip(self.lookups(), counts, strict=True):
            axes: list[Bins | Categories] = []
            for side in sides:
                if side.axis < len(grid.features):
                    it = grid.features[side.axis]
                    axes.append(Bins(it.column, it.reading, side.edges, False, it.low, it.high))
                else:
                    axes.append(Categories.each_apart(grid.columns[side.axis], side.levels))
            cells = np.ix_(
                *(
                    [
                        *range(axis.size - 1 - (isinstance(axis, Categories) and not side.other)),
                        *[axis.size - 1] * side.empty,
                    ]
                    for axis, side in zip(axes, sides, strict=True)
                )
            )
            both = np.zeros((2, *(axis.size for axis in axes), len(grid.rows)))
            for table, values in zip(both, (evidence, rows), strict=True):
                table[cells] = values.reshape(*(side.size for side in sides), -1)
            forms.append(LookupTable(axes, *both))
        for weight, bell in self.bells:
            assert self.joint
            numbers = [
                Standardised(
                    (f := grid.features[it.feature]).column,
                    f.reading,
                    f.low,
                    f.high,
                    it.centre,
                    it.spread,
                    it.shift,
                )
                for it in self.joint.scales
            ]
            forms.append(Density(numbers, weight, 5.0, *bell, np.eye(len(numbers)), 0.0))
        return forms

    def profile(self, part: int) -> Profile:
        grid = self.grid
        if part >= len(grid.columns):
            crossing = self._crossed[part - len(grid.columns)]
            names = [side.names(grid) for side in crossing.sides]
            return Profile(
                names, crossing.spread(crossing.counts), crossing.spread(crossing.evidence)
            )
        lines = grid.lines_of(part)
        counts, evidence = grid.line_counts[lines], self._evidence[lines]
        if part < len(grid.features):
            return self._curve(part, counts, evidence)
        shown = np.flatnonzero(counts.any(1))
        values = self._whole_side(part).names(grid)
        return Profile([[values[line] for line in shown]], counts[shown], evidence[shown])

    def _curve(self, axis: int, counts: np.ndarray, evidence: np.ndarray) -> Profile:
        """A feature in a readable number of ranges. A bell's part is that of a typical row."""
        grid, joint = self.grid, self.joint
        positions = grid.positions.reshape(grid.counts.shape[:2])
        if joint and self.bells and axis in joint.features:
            at = joint.features.tolist().index(axis)
            z = joint.typical(at, joint.standardised(positions, grid.ranges)[at])
            evidence = evidence + self._split_bells(z)[:, at]
        edges = grid.features[axis].edges
        step = len(edges) // _PROFILE_RANGES + 1
        side = Side(axis, edges[step - 1 :: step], empty=bool(counts[-1].any()))
        members = side.groups(grid) == np.arange(side.size)[:, None]
        # Every bin has some share, so that a range with no rows still shows its evidence.
        shares = members * (counts.sum(1) + 1e-9)
        shares /= shares.sum(1, keepdims=True)
        middles = np.where(members, shares * positions[axis], 0).sum(1)
        means = np.einsum("gl,lk->gk", shares, evidence)
        return Profile([side.names(grid)], np.einsum("gl,lk->gk", members, counts), means, middles)
