"""How far to trust each view: non-negative weights that minimise leave-one-out log loss.

A *view* is evidence for every row, laid out as scores by rows in float32. There is a score for
each class, except that two classes need only one: the second's evidence over the first's.
"""

from typing import NamedTuple

import numpy as np

from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.products import summed_products

# Penalties on squared weights: of a new view, of a fitted stage, and of an intercept.
RIDGE = 3.0
_STAGE_RIDGE = 1.0
_INTERCEPT_RIDGE = 0.5
_MAX_STEPS = 20
# The fit stops when a step promises less than this share of the loss.
_TOLERANCE = 1e-3
# Curvature is estimated from this many (class, row) entries for each view, within limits.
_ENTRIES_PER_VIEW = 30
_ENTRIES = (1000, 4000)


def as_scores(evidence: np.ndarray, axis: int = 0) -> np.ndarray:
    """Evidence with an axis of classes, with an axis of scores in its place."""
    return np.diff(evidence, axis=axis) if evidence.shape[axis] == 2 else evidence


def as_evidence(scores: np.ndarray) -> np.ndarray:
    """The reverse of `as_scores`, for a last axis of scores."""
    return scores * [-0.5, 0.5] if scores.shape[-1] == 1 else scores


class _State(NamedTuple):
    probabilities: np.ndarray
    loss: float


class Fit:
    """Views are added in stages. Once fitted, a stage's views move together, as one view."""

    def __init__(self, labels: np.ndarray, counts: np.ndarray, sizes: np.ndarray, classes: int):
        """Row i stands for `counts[i]` independent observations, each of weight `sizes[i]`."""
        self.labels, self.classes = labels, classes
        self.counts, self.weights = counts.astype(np.float32), (counts * sizes).astype(np.float32)
        totals = np.bincount(labels, counts * sizes, classes) + 1
        self.prior = totals / totals.sum()
        self.width = 1 if classes == 2 else classes
        self._truth = (labels == np.arange(classes)[-self.width :, None]).astype(np.float32)
        self._own = labels.astype(np.int64) * len(labels) + np.arange(len(labels))
        self._signs = 1 - 2 * self._truth[0]
        self._base = as_scores(np.log(self.prior))
        self.intercept = np.zeros(self.width)
        self._stages = np.zeros((0, *self._truth.shape), np.float32)
        # The weight of each view so far, by stage.
        self.fitted: list[np.ndarray] = []
        self.probabilities, self.loss = self._evaluate(self._stages, self.intercept)
        self._prior_loss = self.loss

    @property
    def saved(self) -> float:
        """The nats of loss that the views have saved so far."""
        return self._prior_loss - self.loss

    def residuals(self) -> np.ndarray:
        """Scores by rows of the truth less its probability, weighted."""
        return (self._truth - self.probabilities) * self.weights

    def variances(self) -> np.ndarray:
        return self.probabilities * (1 - self.probabilities) * self.weights

    def add(self, views: np.ndarray, ridge: float | np.ndarray = RIDGE, chance: float = 0) -> None:
        """Fit a stage of views together with the earlier stages.

        The new weights stay at zero unless they save more than `chance` nats of loss, and are
        shrunk unless they save far more.
        """
        old, new = len(self._stages), len(views)
        views = np.concatenate([self._stages, views]) if old else views
        ridges = np.r_[[_STAGE_RIDGE] * old, np.full(new, ridge), [_INTERCEPT_RIDGE] * self.width]
        start = np.concatenate([np.ones(old), np.zeros(new), self.intercept])
        before = self.loss
        found = self._minimise(views, start, ridges)
        if chance:
            found = start + (found - start) * (1 - (chance / max(before - self.loss, chance)) ** 2)
            self.probabilities, self.loss = self._evaluate(views, found)
        scales, weights, self.intercept = np.split(found, [old, old + new])
        stage = np.einsum("t,tkn->kn", weights.astype(np.float32), views[old:])
        earlier = self._stages * scales.astype(np.float32)[:, None, None]
        self._stages = np.concatenate([earlier, stage[None]])
        self.fitted = [it * scale for it, scale in zip(self.fitted, scales, strict=True)]
        self.fitted.append(weights)

    def _minimise(self, views: np.ndarray, found: np.ndarray, ridges: np.ndarray) -> np.ndarray:
        """Newton's method, with each step kept to weights of zero or more."""
        loss = self.loss + (ridges * found**2).sum()
        for _ in range(_MAX_STEPS):
            residuals = self.residuals()
            flat = views.reshape(len(views), -1)
            pulls = np.append(np.einsum("tn,n->t", flat, residuals.ravel()), residuals.sum(1))
            slope = 2 * ridges * found - pulls
            curvature = self._curvature(views) + np.diag(2 * ridges)
            step = np.zeros(len(found))
            _solve(curvature, slope.copy(), found, len(views), step)
            promise = -(slope * step).sum() / 2
            for length in (1, 0.4, 0.1, 0.02, 0.002):
                trial = found + length * step
                state = self._evaluate(views, trial)
                if (trial_loss := state.loss + (ridges * trial**2).sum()) <= loss:
                    break
            else:
                break
            found, loss, (self.probabilities, self.loss) = trial, trial_loss, state
            if promise < _TOLERANCE * loss + 0.05:
                break
        return found

    def _evaluate(self, views: np.ndarray, found: np.ndarray) -> _State:
        weights, intercept = found[: len(views)], found[len(views) :]
        scores = np.einsum("t,tkn->kn", weights.astype(np.float32), views)
        scores += (self._base + intercept).astype(np.float32)[:, None]
        # Holding the exponents keeps clear of subnormal numbers, which are slow.
        if self.width == 1:
            against = scores[0] * self._signs
            odds = np.exp(-np.clip(scores, -30, 30))
            losses = np.maximum(against, 0) + np.log1p(np.exp(-np.minimum(abs(against), 30)))
            probabilities = 1 / (1 + odds)
        else:
            scores -= scores.max(0)
            probabilities = np.exp(np.maximum(scores, -30))
            totals = probabilities.sum(0)
            losses = np.log(totals) - scores.ravel()[self._own]
            probabilities /= totals
        return _State(probabilities, float((losses * self.weights).sum(dtype=np.float64)))

    def _curvature(self, views: np.ndarray) -> np.ndarray:
        """The loss's second derivatives, from an even draw of the entries that are in doubt."""
        doubt = self.variances().ravel()
        wanted = min(max(_ENTRIES_PER_VIEW * len(views), _ENTRIES[0]), _ENTRIES[1])
        chances = np.minimum(doubt * (wanted / max(doubt.sum(), 1e-20)), 1)
        passed = chances.cumsum(dtype=np.float64).astype(np.int32)
        drawn = np.flatnonzero(passed[1:] > passed[:-1]) + 1
        lines = np.ones((len(views) + self.width, len(drawn)))
        lines[: len(views)] = views.reshape(len(views), -1).take(drawn, 1)
        if self.width == 1:
            masses = doubt[drawn]
        else:
            classes, rows = np.divmod(drawn, len(self.labels))
            lines[: len(views)] -= np.einsum("tkn,kn->tn", views, self.probabilities).take(rows, 1)
            lines[len(views) :] = -self.probabilities.take(rows, 1)
            lines[len(views) + classes, np.arange(len(drawn))] += 1
            masses = self.probabilities.ravel()[drawn] * self.weights[rows]
        lines *= np.sqrt(masses / chances[drawn])
        return summed_products(lines, np.array([0, len(drawn)]))[0]


@kernel
def _solve(
    curvature: np.ndarray, slope: np.ndarray, start: np.ndarray, bounded: int, step: np.ndarray
) -> None:
    """Coordinate descent on a quadratic, keeping the first `bounded` weights at zero or more."""
    for _ in range(200):
        gain = 0.0
        for t in range(len(step)):
            move = -slope[t] / curvature[t, t]
            if t < bounded and start[t] + step[t] + move < 0:
                move = -start[t] - step[t]
            if move != 0:
                step[t] += move
                gain += move * move * curvature[t, t]
                for u in range(len(step)):
                    slope[u] += move * curvature[t, u]
        if gain < 1e-4:
            break
