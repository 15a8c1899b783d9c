"""The evidence that each row would get if it had been left out of the tallies."""

from typing import NamedTuple

import numpy as np

from tallybayes.learning.tuned.weights import Fit, as_scores
from tallybayes.terms.tuned.grid import Grid
from tallybayes.terms.tuned.joint import CENTRE_ROWS, Joint, fall

# The most numbers that one array of views may hold, and the most views with a weight of their own.
VIEW_BUDGET = 1 << 25
_MAX_FREE = 120
# Leave-one-out scores scatter more than normal ones, so the usual bound on chance is raised.
_VIEW_GATE = 1.3


class TableViews(NamedTuple):
    views: np.ndarray
    # Views by the grid's views: which of those each one sums.
    members: np.ndarray
    # By axis, how far its best view stands above chance.
    strengths: np.ndarray


def table_views(
    grid: Grid, axes: np.ndarray, lines: np.ndarray, held: np.ndarray, fit: Fit
) -> TableViews:
    """Views of the grid's tables. Those that beat chance alone get a weight each.

    The rest share one weight with their like, so that many weak columns can count together
    while noise cannot be picked over.
    """
    count, features = len(grid.columns), len(grid.features)
    smooth = axes[axes < features]
    smooth = smooth[[len(grid.features[axis].edges) > 1 for axis in smooth]]
    offered, owners = np.append(axes, count + smooth), np.append(axes, smooth)
    shifts = np.where(offered < count, 0, grid.starts[-1])
    scaled, extra = grid.view_counts / grid.prior, grid.pseudo_rows
    logs = np.ascontiguousarray(as_scores(np.log(scaled + extra), 1).T, np.float32)
    own = held / grid.prior[fit.labels]
    # The row leaves its class's prior too; otherwise every column would lean against it.
    rows = grid.rows[fit.labels]
    rise = (rows + grid.unit) / (np.maximum(rows - held, 0) + grid.unit)

    def build(some: np.ndarray) -> np.ndarray:
        cells = lines[owners[some]] + shifts[some, None]
        views = np.empty((len(some), fit.width, len(own)), np.float32)
        for score, table in enumerate(logs):
            views[:, score] = table.take(cells)
        whole = scaled.take(cells * fit.classes + fit.labels)
        drop = np.log(
            (np.maximum(whole - own, 0) * rise + extra) / (whole + extra), dtype=np.float32
        )
        if fit.width == 1:
            views[:, 0] += drop * (2 * fit.labels - 1).astype(np.float32)
        else:
            views[:, fit.labels, np.arange(len(own))] += drop
        return views

    room = max(VIEW_BUDGET // (fit.width * len(own)), 1)
    step = max(min(room // 4, (1 << 20) // len(own)), 1)
    chunks = [np.arange(at, min(at + step, len(offered))) for at in range(0, len(offered), step)]
    built = [build(chunk) for chunk in chunks] if len(offered) <= room else None
    scores = np.concatenate([_above_chance(views, fit) for views in built or map(build, chunks)])
    best = np.argsort(-scores, kind="stable")[: min(_MAX_FREE, room)]
    free = np.sort(best[scores[best] > _VIEW_GATE * np.sqrt(2 * np.log(len(offered) + 1))])
    # The pools: weak unsmoothed numbers, other weak views, and plain naive Bayes on every axis.
    is_rough = np.isin(offered, smooth)
    is_weak = np.ones(len(offered), bool)
    is_weak[free] = False
    pools = np.array([is_weak & is_rough, is_weak & ~is_rough, ~is_rough])
    views = np.zeros((len(free) + len(pools), fit.width, len(own)), np.float32)
    for chunk, block in zip(chunks, built or map(build, chunks), strict=True):
        views[np.searchsorted(free, chunk[~is_weak[chunk]])] = block[~is_weak[chunk]]
        views[len(free) :] += np.einsum("pt,tkn->pkn", pools[:, chunk].astype(np.float32), block)
    members = np.zeros((len(views), count + features))
    members[np.arange(len(free)), offered[free]] = 1
    members[len(free) :, offered] = pools
    strengths = np.zeros(count)
    np.maximum.at(strengths, owners, scores)
    return TableViews(views, members, strengths)


def _above_chance(views: np.ndarray, fit: Fit) -> np.ndarray:
    """How many standard errors each view's agreement with the labels stands above zero."""
    residuals = fit.residuals()
    agreement = np.einsum("tkn,kn->tn", views, residuals)
    totals = agreement.sum(1)
    return totals / np.sqrt(np.einsum("tn,tn,n->t", agreement, agreement, 1 / fit.counts) + 1e-9)


def joint_views(joint: Joint, z: np.ndarray, labels: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Views of the slopes if the numbers are binned, else of the shared bell and of own bells.

    Taking a row out of a covariance changes it by one outer product, so no bell is refitted.
    `held` is in independent rows.
    """
    every = np.arange(len(labels))
    rows = joint.rows[labels] + CENTRE_ROWS
    # Without the row, its class's mean moves away from it by this factor.
    stretch = rows / np.maximum(rows - held, CENTRE_ROWS)
    views = []
    for own in (False,) if joint.binned else (False, True):
        bell, freedom = joint.bell(own), joint.freedom(own)[labels]
        squares = bell.squares(np.nan_to_num(z) if joint.binned else z)[:, 0]
        heights, known = bell.heights(z)
        heights = heights + np.zeros(squares.shape)
        near = squares[labels, every]
        pull = held * stretch / freedom * (1 + joint.borrowed if own else 1)
        # The share of the determinant that is left, and of the rows that it is a mean of.
        volume = np.maximum(1 - pull * near, 1e-6)
        lost = np.minimum(held, np.maximum(joint.rows[labels] - 1, 0))
        shrink = 1 - np.minimum(lost / freedom, 0.9)
        if own:
            squares[labels, every] = stretch**2 * near / volume * shrink
            heights[labels, every] += (known * np.log(shrink) - np.log(volume)) / 2
        else:
            # Other classes feel the change along the row's residual; the law of cosines gives it.
            gaps = bell.squares(np.ascontiguousarray(bell.means.T))[:, 0]
            squares += pull * (near + squares - gaps[:, labels]) ** 2 / 4 / volume
            squares[labels, every] = stretch**2 * near / volume
            squares *= shrink
        if joint.binned:
            views.append(-squares / 2 - np.einsum("jk,jn->kn", joint.slopes()[1], z != z))
        else:
            views.append(heights - fall(squares, known))
    stacked = np.array(views)
    return as_scores(stacked - stacked.max(1, keepdims=True), 1).astype(np.float32)
