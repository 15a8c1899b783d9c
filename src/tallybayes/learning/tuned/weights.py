"""How far to trust each view: weights of zero or more that minimise out-of-fold log loss.

A *view* is evidence for every row, laid out as scores by rows in float32. There is a score for
each class, except that two classes need only one: the second's evidence over the first's. The fit
is a logistic regression on the views,

    score(row) = log prior + intercept + sum over views of weight * view(row)

with a ridge penalty on the weights and the intercept.
"""

from typing import NamedTuple

import numpy as np

from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.tallies import summed_products
from tallybayes.learning.tuned import constants

# Settings of Newton's method. They change the time that it takes, and hardly where it ends.
_MAX_STEPS = 20
_STEP_LENGTHS = (1, 0.4, 0.1, 0.02, 0.002)
_RELATIVE_TOLERANCE, _TOLERANCE_NATS = 1e-3, 0.05
_CURVATURE_ENTRIES_PER_VIEW, _CURVATURE_ENTRIES = 30, (1000, 4000)
_MANY_SCORES = 32
# Larger exponents would make subnormal numbers, which are slow.
_LARGEST_EXPONENT = 30
# A ridge under which a coefficient stays at zero, and a share that leaves nothing to fall back on.
_HOLDS_STILL, _NEARLY_ALL = 1e12, 0.99


def score_count(classes: int) -> int:
    return 1 if classes == 2 else classes


def as_scores(evidence: np.ndarray, axis: int = 0) -> np.ndarray:
    """Evidence with an axis of classes, with an axis of scores in its place."""
    return np.diff(evidence, axis=axis) if evidence.shape[axis] == 2 else evidence


def as_evidence(scores: np.ndarray) -> np.ndarray:
    """The reverse of `as_scores`, for a last axis of scores."""
    return scores * [-0.5, 0.5] if scores.shape[-1] == 1 else scores


def share_kept(saving: float, chance: float) -> float:
    """How much of a stage to keep, if it saves this many nats where luck could save `chance`.

    Nothing up to chance, and soon nearly all: 1 - (chance / saving)^2.
    """
    return 1 - (chance / max(saving, chance)) ** 2


def log_losses(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each row's loss in nats, from rows by classes."""
    return -np.log(probabilities_of(scores)[np.arange(len(labels)), labels])


def probabilities_of(scores: np.ndarray) -> np.ndarray:
    """Rows by classes, from the same of scores."""
    by_class = np.ascontiguousarray(scores.T, np.float32)
    odds = np.exp(np.maximum(by_class - by_class.max(0), -_LARGEST_EXPONENT))
    return (odds / odds.sum(0)).T


class _State(NamedTuple):
    """Each is scores by rows, but for the loss."""

    scores: np.ndarray
    probabilities: np.ndarray
    loss: float


class WeightFit:
    """Views are added in stages. Once fitted, a stage's views move together, as one view."""

    def __init__(
        self,
        labels: np.ndarray,
        observations: np.ndarray,
        classes: int,
        offset: np.ndarray | None = None,
    ) -> None:
        """Row i counts for `observations[i]` in the loss. There are at least two classes.

        An `offset`, rows by classes, takes the place of both the prior and the intercept.
        """
        self.labels, self.classes = labels, classes
        self.observations = observations.astype(np.float32)
        self.score_count = score_count(classes)
        # The weight of each view so far, stage by stage.
        self.weights: list[np.ndarray] = []

        totals = np.bincount(labels, observations, classes) + 1
        self._log_prior = as_scores(np.log(totals / totals.sum()))
        self._offset = None if offset is None else as_scores(offset.T).astype(np.float32)
        self._intercept = np.zeros(self.score_count)
        self._truth = (labels == np.arange(classes)[-self.score_count :, None]).astype(np.float32)
        self._own_entries = labels.astype(np.int64) * len(labels) + np.arange(len(labels))
        self._stages = np.zeros((0, *self._truth.shape), np.float32)
        self._state = self._evaluate(self._stages, self._intercept)

    @property
    def base(self) -> np.ndarray:
        """By class, the score of a row with no evidence."""
        return as_evidence(self._log_prior + self._intercept)

    @property
    def scores(self) -> np.ndarray:
        """Rows by classes: the base and all the weighted views."""
        return as_evidence(self._state.scores.T)

    @property
    def loss(self) -> float:
        return self._state.loss

    def errors(self) -> np.ndarray:
        """Scores by rows: the truth, as 0 or 1, less its probability."""
        return self._truth - self._state.probabilities

    def add_stage(
        self,
        views: np.ndarray,
        ridge: float,
        chance: float,
        spread: int = 0,
        classic: np.ndarray | None = None,
    ) -> None:
        """Fit some new views together with the earlier stages.

        Unless the new weights save more than `chance` nats (see `share_kept`), they fall back to
        zero, or toward the `classic` ones, which are those of plain naive Bayes.
        The weights of the first `spread` views are spread out; see `_spread_out`.
        """
        old, new = len(self._stages), len(views)
        views = np.concatenate([self._stages, views]) if old else views
        ridges = np.full(old + new + self.score_count, constants.LIGHT_RIDGE)
        ridges[old : old + new] = ridge
        if self._offset is not None:
            ridges[old + new :] = _HOLDS_STILL
        start = np.concatenate([np.ones(old), np.zeros(new), self._intercept])
        loss_before = self._state.loss
        coefficients = self._minimise(views, start, ridges)
        if spread and coefficients[old : old + spread].any():
            coefficients = self._spread_out(views, coefficients, ridges, slice(old, old + spread))
        if chance:
            kept = share_kept(loss_before - self._state.loss, chance)
            if classic is not None and kept < _NEARLY_ALL:
                step, tuned_loss = np.pad(classic, (old, self.score_count)), self._state.loss
                start = start + step * self._share_borne_out(views, start, step, loss_before)
                # The new weights must now beat that by more than chance.
                kept = min(kept, share_kept(self._evaluate(views, start).loss - tuned_loss, chance))
            coefficients = start + (coefficients - start) * kept
            self._state = self._evaluate(views, coefficients)

        scales, weights, self._intercept = np.split(coefficients, [old, old + new])
        stage = np.einsum("v,vkn->kn", weights.astype(np.float32), views[old:])
        earlier = self._stages * scales.astype(np.float32)[:, None, None]
        self._stages = np.concatenate([earlier, stage[None]])
        self.weights = [own * scale for own, scale in zip(self.weights, scales, strict=True)]
        self.weights.append(weights)

    def _share_borne_out(
        self, views: np.ndarray, start: np.ndarray, step: np.ndarray, loss_before: float
    ) -> float:
        """The posterior mean of the share of a step that is real, taking the loss as likelihood.

        In a few rows, a real effect can easily hide. Among many, it would have shown.
        """
        shares, chances = np.array(list(constants.CLASSIC_SHARES.items())).T
        losses = [self._evaluate(views, start + share * step).loss for share in shares]
        prior_odds = min(2 * constants.FEW_ROWS / self.observations.sum(), 1) * chances
        odds = prior_odds * np.exp(np.minimum(loss_before - np.array(losses), _LARGEST_EXPONENT))
        # What is more likely noise than not gets no weight at all.
        return float(odds @ shares / (1 + odds.sum())) if odds.sum() > 1 else 0.0

    def _spread_out(
        self, views: np.ndarray, best: np.ndarray, ridges: np.ndarray, some: slice
    ) -> np.ndarray:
        """Share some views' weight with the views that repeat them, as far as that costs little.

        The model then loses less if a column comes empty. Each of these views is also penalised by
        its own curvature, which is what dropping views at random does on average (Wager, Wang and
        Liang, 2013). The move may cost half a nat for each, which is what a weight saves by luck.
        """
        best_loss, ridges = self._state.loss, ridges.copy()
        ridges[some] += np.diag(self._curvature(views))[some] / 2
        spread = self._rescaled(views, self._minimise(views, best, ridges))
        cost, allowance = self._state.loss - best_loss, len(views[some]) / 2
        if cost > allowance:
            # The cost grows with the square of the distance moved.
            spread = best + (spread - best) * np.sqrt(allowance / cost)
            self._state = self._evaluate(views, spread)
        return spread

    def _rescaled(self, views: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """The weights times the one factor that suits them best, with a new intercept."""
        weights, intercept = np.split(coefficients, [len(views)])
        whole = np.einsum("v,vkn->kn", weights.astype(np.float32), views)[None]
        best = self._minimise(
            whole, np.append(1, intercept), np.full(1 + len(intercept), constants.LIGHT_RIDGE)
        )
        return np.append(weights * best[0], best[1:])

    def _minimise(
        self, views: np.ndarray, coefficients: np.ndarray, ridges: np.ndarray
    ) -> np.ndarray:
        """Newton's method. `coefficients` are the weights (never negative) and the intercept."""
        penalised_loss = self._state.loss + (ridges * coefficients**2).sum()
        for _ in range(_MAX_STEPS):
            residuals = self.errors() * self.observations
            of_views = np.einsum("vn,n->v", views.reshape(len(views), -1), residuals.ravel())
            gradient = 2 * ridges * coefficients - np.append(of_views, residuals.sum(1))
            curvature = self._curvature(views) + np.diag(2 * ridges)
            step = np.zeros(len(coefficients))
            _solve_bounded(curvature, gradient.copy(), coefficients, len(views), step)
            promised_saving = -(gradient * step).sum() / 2
            for length in _STEP_LENGTHS:
                trial = coefficients + length * step
                state = self._evaluate(views, trial)
                trial_loss = state.loss + (ridges * trial**2).sum()
                if trial_loss <= penalised_loss:
                    break
            else:
                break
            coefficients, penalised_loss, self._state = trial, trial_loss, state
            # Tallies of errors are few, and their loss is flat where they are sure, so they go on.
            enough = _RELATIVE_TOLERANCE * penalised_loss + _TOLERANCE_NATS
            if promised_saving < (enough if self._offset is None else enough / 30):
                break
        return coefficients

    def _evaluate(self, views: np.ndarray, coefficients: np.ndarray) -> _State:
        weights, intercept = coefficients[: len(views)], coefficients[len(views) :]
        scores = np.einsum("v,vkn->kn", weights.astype(np.float32), views)
        base = (self._log_prior + intercept).astype(np.float32)[:, None]
        scores += base if self._offset is None else self._offset
        if self.score_count == 1:
            # With a the log odds against the true class, the loss is log(1 + exp(a)).
            against = scores[0] * (1 - 2 * self._truth[0])
            margin = np.minimum(abs(against), _LARGEST_EXPONENT)
            losses = np.maximum(against, 0) + np.log1p(np.exp(-margin))
            log_odds = np.clip(scores, -_LARGEST_EXPONENT, _LARGEST_EXPONENT)
            probabilities = 1 / (1 + np.exp(-log_odds))
        else:
            scores -= scores.max(0)
            probabilities = np.exp(np.maximum(scores, -_LARGEST_EXPONENT))
            totals = probabilities.sum(0)
            losses = np.log(totals) - scores.ravel()[self._own_entries]
            probabilities /= totals
        loss = float((losses * self.observations).sum(dtype=np.float64))
        return _State(scores, probabilities, loss)

    def _curvature(self, views: np.ndarray) -> np.ndarray:
        """The loss's second derivatives: the views' covariance under each row's probabilities.

        It is estimated from an even draw of the (score, row) entries that are most in doubt.
        """
        probabilities = self._state.probabilities
        doubt = (probabilities * (1 - probabilities) * self.observations).ravel()
        wanted = np.clip(_CURVATURE_ENTRIES_PER_VIEW * len(views), *_CURVATURE_ENTRIES)
        chances = np.minimum(doubt * np.float32(wanted / max(doubt.sum(), 1e-20)), 1)
        # Rounding to the nearest keeps the total, which is a whole number, away from an edge.
        passed = (chances.cumsum(dtype=np.float64) + 0.5).astype(np.int32)
        drawn = np.flatnonzero(np.diff(passed, prepend=0))

        # A row for each view, and then for each score's intercept.
        has_many = self.score_count > _MANY_SCORES
        factors = np.ones((len(views) + self.score_count * (not has_many), len(drawn)))
        factors[: len(views)] = views.reshape(len(views), -1).take(drawn, 1)
        if self.score_count == 1:
            masses = doubt[drawn]
        else:
            classes, rows = np.divmod(drawn, len(self.labels))
            factors[: len(views)] -= np.einsum("vkn,kn->vn", views, probabilities).take(rows, 1)
            if not has_many:
                factors[len(views) :] = -probabilities.take(rows, 1)
                factors[len(views) + classes, np.arange(len(drawn))] += 1
            masses = probabilities.ravel()[drawn] * self.observations[rows]
        factors *= np.sqrt(masses / chances[drawn])
        # Many intercepts are each nearly independent of all else, and would take most of the time.
        curvature = np.diag(
            np.append(np.zeros(len(views)), doubt.reshape(self.score_count, -1).sum(1))
        )
        curvature[: len(factors), : len(factors)] = summed_products(
            factors, np.array([0, len(drawn)])
        )[0]
        return curvature


@kernel
def _solve_bounded(
    curvature: np.ndarray, gradient: np.ndarray, start: np.ndarray, bounded: int, step: np.ndarray
) -> None:
    """Coordinate descent on a quadratic, keeping the first `bounded` weights at zero or more."""
    for _ in range(200):
        gain = 0.0
        for index in range(len(step)):
            move = -gradient[index] / curvature[index, index]
            if index < bounded and start[index] + step[index] + move < 0:
                move = -start[index] - step[index]
            if move != 0:
                step[index] += move
                gain += move * move * curvature[index, index]
                for other in range(len(step)):
                    gradient[other] += move * curvature[index, other]
        if gain < 1e-4:
            break
