"""The tuned learner: several views of each column, weighted by their leave-one-out evidence."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tallybayes.errors import quoted
from tallybayes.learning.binning import choose_bins, choose_scales, readings_of
from tallybayes.learning.classic import Learned, model_of
from tallybayes.learning.copies import Observations, distinct_axes, observations
from tallybayes.learning.passes import Runner
from tallybayes.learning.sample import Survey, shuffled_ranks, survey
from tallybayes.learning.search import find_crossings
from tallybayes.learning.tally import tally_source
from tallybayes.learning.text import add_texts, affordable_rows
from tallybayes.learning.views import joint_views, table_views
from tallybayes.learning.weights import Fit, as_evidence
from tallybayes.model.settings import Tuned
from tallybayes.tables.source import Source
from tallybayes.terms.bins import MIN_WIDTH, read_features
from tallybayes.terms.blend import Blend, Weights
from tallybayes.terms.categorical import Categorical
from tallybayes.terms.grid import Grid, Tile
from tallybayes.terms.joint import Joint
from tallybayes.terms.term import refuse_bad_numbers

# Weights are learned on a sample of about this many cells, within these numbers of rows.
_SAMPLE_CELLS = 3_000_000
_SAMPLE_ROWS = (3_000, 100_000)
# And on no more rows x classes than this.
_FIT_ENTRIES = 1_000_000
# A column may be a leak if it alone makes this small a share of the errors of guessing.
_LEAK_ERRORS = 0.05
_LEAK_ROWS = 20
_TABLE_RIDGE = 5.0
_WIDTH = 0.12
_C1 = 2
_C2 = 1


class _Counted(NamedTuple):
    """The term with its tallies and no weights yet, and the sample as it reads it."""

    blend: Blend
    sample: Tile
    # The axes that vary and repeat no other.
    axes: np.ndarray
    seen: Observations


def learn_tuned(source: Source, settings: Tuned, runner: Runner) -> Learned:
    size = int(np.clip(_SAMPLE_CELLS // len(source.columns), *_SAMPLE_ROWS))
    table = survey(source, runner, size)
    blend, sample, axes, seen = _count(table, source, settings, runner)
    distinct, seen = len(seen.rows), _within_budget(seen, table)
    classes, class_counts = table.sample.classes, table.tally.class_counts
    labels = table.sample.labels[seen.rows]
    if len(seen.rows) < len(table.sample.labels):
        sample = Tile(sample.rows, *(cells.take(seen.rows, 1) for cells in sample[1:]))

    # The fit weighs each class by its observations, and the intercept restores the true shares.
    weights = seen.counts * seen.held
    drawn, observed = (np.bincount(labels, it, classes) for it in (weights, seen.counts))
    fit = Fit(labels, seen.counts, seen.held * (observed / drawn)[labels], classes)
    blend = replace(
        blend, weights=Weights([0.0] * (len(blend.grid.columns) + len(blend.grid.features)))
    )
    if classes > 1 and len(axes):
        tables = table_views(blend.grid, axes, sample.lines, seen.held, fit)
        views = [tables.views]
        if blend.joint:
            z = blend.standardised(sample)
            views.append(joint_views(blend.joint, z, labels, seen.held / blend.grid.unit))
        fit.add(np.concatenate(views), _TABLE_RIDGE, _C1 + _C2 * np.log(len(axes)))
    texts = add_texts(
        table, seen, fit, source, runner, table.is_whole and len(seen.rows) == distinct
    )
    if classes > 1 and len(axes):
        strongest = axes[np.argsort(-tables.strengths[axes], kind="stable")]
        stands_for = weights * (class_counts / drawn)[labels]
        crossings = find_crossings(
            blend.grid, strongest, sample.lines, fit, stands_for, settings.pairs
        )
        of_tables, of_joint = np.split(fit.fitted[0], [len(tables.views)])
        of_joint = of_joint.tolist() if settings.pairs == 0 else [0.0, *of_joint.tolist()]
        trust = Weights(np.einsum("v,vt->t", of_tables, tables.members).tolist(), *of_joint)
        joint = blend.joint if any(of_joint) else None
        blend = replace(blend, joint=joint, weights=trust, crossings=crossings)

    shares = (observed + 1) * class_counts / observed
    intercept = np.log(shares / shares.sum() / settings.prior_of([], class_counts))
    intercept += as_evidence(fit.intercept) if classes > 1 else 0
    table.tally.terms = [blend, *texts.weighted(fit)]
    model = model_of(table.tally, source, settings, table.left_out, intercept)
    return Learned(model, table.notes + texts.notes() + _leak_notes(blend.grid))


def _count(table: Survey, source: Source, settings: Tuned, runner: Runner) -> _Counted:
    """Choose bins and scales on the sample, then tally every row."""
    rows = table.sample
    names, readings = readings_of(table.columns)
    block = rows.batch.numbers(names) if names else np.empty((rows.batch.rows, 0))
    refuse_bad_numbers(block, names)
    features = choose_bins(names, readings, read_features(block, readings), rows.classes)
    grid = Grid(features, table.categories or Categorical([]))
    sample = grid.coded(rows.batch)
    axes = distinct_axes(grid, sample.lines)
    seen = observations(rows, table.columns, sample, axes)
    independent = table.tally.class_counts.sum() / seen.unit
    width = max(_WIDTH * independent**-0.2, MIN_WIDTH)
    grid = replace(grid, unit=seen.unit, width=width)
    numbers = sample.numbers if len(seen.rows) == rows.batch.rows else sample.numbers[:, seen.rows]
    scales = choose_scales(
        features, axes[axes < len(features)], numbers, rows.labels[seen.rows], rows.classes
    )
    joint = Joint(scales, binned=settings.pairs == 0) if scales else None
    blend = Blend(list(dict.fromkeys(grid.columns)), grid, joint)
    if table.is_whole or not features:
        blend = blend.count_numbers([sample], rows)
    else:
        numeric = replace(blend, grid=replace(grid, categories=Categorical([])))
        blend = tally_source(source, [numeric], runner, table.tally.classes).terms[0]
    grid = replace(blend.grid, categories=grid.categories, rows=table.tally.class_counts)
    return _Counted(replace(blend, grid=grid), sample, axes, seen)


def _within_budget(seen: Observations, table: Survey) -> Observations:
    """Thin the largest classes, if rows x classes, or the rows' texts, would be too many."""
    labels, classes = table.sample.labels[seen.rows], table.sample.classes
    if len(labels) <= (most := min(_FIT_ENTRIES // classes, affordable_rows(table))):
        return seen
    sizes = np.bincount(labels, minlength=classes)
    order = np.lexsort((shuffled_ranks(seen.rows), labels))
    places = np.arange(len(order)) - (sizes.cumsum() - sizes)[labels[order]]
    kept = np.sort(order[np.argsort(places, kind="stable")[:most]])
    return Observations(*(values[kept] for values in seen))


def _leak_notes(grid: Grid) -> list[str]:
    """Name the columns that alone predict nearly every row, each row being left out."""
    guessing = grid.rows.sum() - grid.rows.max()
    if not grid.columns or guessing < _LEAK_ROWS * grid.unit:
        return []
    second, first = np.sort(grid.line_counts, axis=1)[:, -2:].T
    right = np.add.reduceat(first * (first - grid.unit > second), grid.starts[:-1])
    suspects = np.flatnonzero(grid.rows.sum() - right <= _LEAK_ERRORS * guessing)
    return [
        f"Column {quoted(name)} alone predicts the target in {share:.1%} of rows, which may be a "
        "leak. If it is not known at the time of prediction, leave it out."
        for name, share in {
            grid.columns[at]: right[at] / grid.rows.sum() for at in suspects
        }.items()
    ]
