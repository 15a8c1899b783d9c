"""Learning the term for numbers, dates and categories: its tallies, weights and corrections."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from tallybayes.data.bad_numbers import refuse_bad_numbers
from tallybayes.data.source import Source
from tallybayes.learning.runners import Runner
from tallybayes.learning.sample import Survey
from tallybayes.learning.tally import tally_source
from tallybayes.learning.tuned.binning import choose_bins, choose_scales, readings_of
from tallybayes.learning.tuned.copies import (
    Observations,
    copies_in_table,
    distinct_axes,
    observations,
)
from tallybayes.learning.tuned.search import find_crossings
from tallybayes.learning.tuned.views import joint_views, table_views
from tallybayes.learning.tuned.weights import Fit
from tallybayes.terms.classic.categorical import Categorical
from tallybayes.terms.tuned.bins import MIN_WIDTH, Feature, read_features
from tallybayes.terms.tuned.blend import Blend, Weights
from tallybayes.terms.tuned.grid import Grid, Tile
from tallybayes.terms.tuned.joint import Joint

# Below this many observations, leaving one out cannot tell a good column from a bad one.
FEW_ROWS = 25
# Bins are smoothed over this share of the ranks, times rows^-0.2.
_WIDTH = 0.12
_MOSTLY_DISTINCT = 0.9
_RIDGE = 5.0
# Views get no weight unless they save this many nats, plus the log of the number of axes.
_CHANCE = 2.5


@dataclass
class Draft:
    """A term with its tallies and no weights yet, and the sample as the term reads it."""

    blend: Blend
    sample: Tile
    # The axes that vary and repeat no other; strongest first, once there are views.
    axes: np.ndarray
    # By class, the least weight that leaves the tallies with a row, copies included.
    least_held: np.ndarray
    # Which of the grid's views each of the fit's table views sums, once there are any.
    members: np.ndarray | None = None

    def add_views(self, seen: Observations, fit: Fit) -> None:
        """Make the views of the tallies the fit's first stage."""
        if fit.classes == 1 or not len(self.axes):
            return
        if len(seen.rows) < self.sample.lines.shape[1]:
            self.sample = Tile(slice(None), *(it.take(seen.rows, 1) for it in self.sample[1:]))
        grid, joint = self.blend.grid, self.blend.joint
        held = np.maximum(seen.held, self.least_held[fit.labels])
        views, self.members, strengths = table_views(grid, self.axes, self.sample.lines, held, fit)
        self.axes = self.axes[np.argsort(-strengths[self.axes], kind="stable")]
        if joint:
            z = self.blend.standardised(self.sample)
            views = np.concatenate([views, joint_views(joint, z, fit.labels, held / grid.unit)])
        fit.add(views, _RIDGE, _CHANCE + np.log(len(self.axes)))

    def finished(self, fit: Fit, stands_for: np.ndarray, pairs: int | None) -> Blend:
        """Search for corrections, as the fit's last stages, and read off the weights."""
        grid, joint = self.blend.grid, self.blend.joint
        if self.members is None:
            unused = Weights([0.0] * (len(grid.columns) + len(grid.features)))
            return replace(self.blend, joint=None, weights=unused)
        crossings = find_crossings(grid, self.axes, self.sample.lines, fit, stands_for, pairs)
        of_tables, of_joint = np.split(fit.fitted[0], [len(self.members)])
        if fit.counts.sum() < FEW_ROWS:
            # The last view is plain naive Bayes. The more columns, the more of it is noise.
            of_tables[-1] = max(of_tables[-1], min(len(self.axes) ** -0.5, 2 / len(self.axes)))
        weights = Weights(np.einsum("v,vt->t", of_tables, self.members).tolist())
        if joint and joint.binned:
            weights.slopes = float(of_joint[0])
        elif joint:
            weights.shared_bell, weights.own_bell = of_joint.tolist()
        joint = joint if of_joint.any() else None
        return replace(self.blend, joint=joint, weights=weights, crossings=crossings)


def count_blend(
    table: Survey, source: Source, runner: Runner, naive: bool
) -> tuple[Draft, Observations]:
    """Choose bins and scales on the sample, then tally every row."""
    rows, class_counts = table.sample, table.tally.class_counts
    grid = Grid(_features(table, slice(None)), table.categories or Categorical([]))
    sample = grid.coded(rows.batch)
    axes = distinct_axes(grid, sample.lines)
    seen = observations(rows, table.columns, sample, axes)
    if seen.counts.max() == 1 and len(seen.rows) < _MOSTLY_DISTINCT * rows.batch.rows:
        # Copies would buy finer bins than the distinct rows can fill.
        grid = replace(grid, features=_features(table, seen.rows))
        sample = grid.coded(rows.batch)
    labels, least_held = rows.labels[seen.rows], copies_in_table(seen, rows, table.stands_for)
    unit = np.average(np.maximum(seen.held, least_held[labels]), weights=seen.counts)
    width = np.clip(_WIDTH * (class_counts.sum() / unit) ** -0.2, MIN_WIDTH, 1)
    grid = replace(grid, unit=float(unit), width=float(width))

    numeric = axes[axes < len(grid.features)]
    scales = choose_scales(grid, numeric, sample.numbers, seen.rows, rows)
    joint = Joint(scales, binned=naive) if scales else None
    blend = Blend(list(dict.fromkeys(grid.columns)), grid, joint)
    if table.is_whole or not grid.features:
        blend = blend.count_numbers([sample], rows)
    else:
        # The survey has counted the categories.
        numbers = replace(blend, grid=replace(grid, categories=Categorical([])))
        [blend] = tally_source(source, [numbers], runner, table.tally.classes).terms or []
    grid = replace(blend.grid, categories=grid.categories, rows=class_counts)
    return Draft(replace(blend, grid=grid), sample, axes, least_held), seen


def _features(table: Survey, rows: slice | np.ndarray) -> list[Feature]:
    names, readings = readings_of(table.columns)
    if not names:
        return []
    block = table.sample.batch.numbers(names)[rows]
    refuse_bad_numbers(block, names)
    return choose_bins(names, readings, read_features(block, readings), table.sample.classes)
