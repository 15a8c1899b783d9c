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
# It stops once a step promises to save less than this share of the loss, plus so many nats.
_RELATIVE_TOLERANCE, _TOLERANCE_NATS = 1e-3, 0.05
# With an offset it goes so much further: the views are few, and the loss is flat near its least.
_FINER_WITH_OFFSET = 30
# The curvature is estimated from so many (score, row) entries for each view, within these limits.
_CURVATURE_ENTRIES_PER_VIEW, _CURVATURE_ENTRIES = 30, (1000, 4000)
# More intercepts than this are taken as independent of all else, or they would take most time.
_MANY_SCORES = 32
# Larger exponents would make subnormal numbers, which are slow.
_LARGEST_EXPONENT = 30
# A ridge that holds a coefficient at zero.
_FIXING_RIDGE = 1e12
# A stage that keeps this share of its weights needs nothing to fall back on.
_NEARLY_ALL = 0.99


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
    """The fit at some coefficients. Both arrays are scores by rows."""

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
        *,
        dropout_views: int = 0,
        classic: np.ndarray | None = None,
    ) -> None:
        """Fit some new views together with the earlier stages.

        Unless the new weights save more than `chance` nats (see `share_kept`), they fall back to
        zero, or toward the `classic` ones, which are those of plain naive Bayes.
        The first `dropout_views` share weight with those that repeat them; see `_with_dropout`.
        """
        # The coefficients are a scale for each old stage, the new weights, and the intercept.
        old, new = len(self._stages), len(views)
        views = np.ascontiguousarray(np.concatenate([self._stages, views]) if old else views)
        ridges = np.full(old + new + self.score_count, constants.LIGHT_RIDGE)
        ridges[old : old + new] = ridge
        if self._offset is not None:
            ridges[old + new :] = _FIXING_RIDGE
        start = np.concatenate([np.ones(old), np.zeros(new), self._intercept])
        loss_before = self._state.loss
        coefficients = self._minimise(views, start, ridges)
        if coefficients[dropped := slice(old, old + dropout_views)].any():
            coefficients = self._with_dropout(views, coefficients, ridges, dropped)
        if chance:
            tuned_loss = self._state.loss
            kept = share_kept(loss_before - tuned_loss, chance)
            if classic is not None and kept < _NEARLY_ALL:
                step = np.pad(classic, (old, self.score_count))
                start = start + step * self._posterior_share(views, start, step, loss_before)
                # The new weights must now beat that by more than chance.
                kept = min(kept, share_kept(self._evaluate(views, start).loss - tuned_loss, chance))
            coefficients = start + (coefficients - start) * kept
            self._state = self._evaluate(views, coefficients)

        scales, weights, self._intercept = np.split(coefficients, [old, old + new])
        stage = _weighted_sum(views[old:], weights)
        earlier = self._stages * scales.astype(np.float32)[:, None, None]
        self._stages = np.concatenate([earlier, stage[None]])
        self.weights = [own * scale for own, scale in zip(self.weights, scales, strict=True)]
        self.weights.append(weights)

    def _posterior_share(
        self, views: np.ndarray, start: np.ndarray, step: np.ndarray, loss_before: float
    ) -> float:
        """The posterior mean of the share of a step that is real, taking the loss as likelihood.

        In a few rows, a real effect can easily hide. Among many, it would have shown.
        """
        shares, chances = np.array(list(constants.CLASSIC_SHARES.items())).T
        losses = [self._evaluate(views, start + share * step).loss for share in shares]
        prior_odds = min(constants.EVEN_ODDS_ROWS / self.observations.sum(), 1) * chances
        odds = prior_odds * np.exp(np.minimum(loss_before - np.array(losses), _LARGEST_EXPONENT))
        # What is more likely noise than not gets no weight at all.
        return float(odds @ shares / (1 + odds.sum())) if odds.sum() > 1 else 0.0

    def _with_dropout(
        self, views: np.ndarray, best: np.ndarray, ridges: np.ndarray, some: slice
    ) -> np.ndarray:
        """Share some views' weight with the views that repeat them, as far as that costs little.

        The model then loses less if a column comes empty. Each of these views is also penalised by
        its own curvature, which is what dropping views at random does on average (Wager, Wang and
        Liang, 2013). The move may cost half a nat for each, which is what a weight saves by luck.
        One Newton step shows the way.
        """
        best_loss, ridges = self._state.loss, ridges.copy()
        curvature = self._curvature(views, np.arange(len(views)))
        ridges[some] += np.diag(curvature)[some] / 2
        spread = best + _newton_step(self._gradient(views), curvature, ridges, best, len(views))
        spread = self._rescaled(views, spread)
        cost, allowance = self._state.loss - best_loss, len(views[some]) / 2
        if cost > allowance:
            # The cost grows with the square of the distance moved.
            spread = best + (spread - best) * np.sqrt(allowance / cost)
            self._state = self._evaluate(views, spread)
        return spread

    def _rescaled(self, views: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """The weights times the one factor that suits them best, with a new intercept."""
        weights, intercept = np.split(coefficients, [len(views)])
        whole, start = _weighted_sum(views, weights)[None], np.append(1, intercept)
        self._state = self._evaluate(whole, start)
        best = self._minimise(whole, start, np.full(len(start), constants.LIGHT_RIDGE))
        return np.append(weights * best[0], best[1:])

    def _minimise(
        self, views: np.ndarray, coefficients: np.ndarray, ridges: np.ndarray
    ) -> np.ndarray:
        """Newton's method. `coefficients` are the weights (never negative) and the intercept."""
        penalised_loss = self._state.loss + (ridges * coefficients**2).sum()
        for _ in range(_MAX_STEPS):
            gradient = self._gradient(views)
            # A weight that stands at zero, and would rather be lower, sits this step out.
            may_move = (coefficients > 0) | (gradient < 0)
            may_move[len(views) :] = True
            moving = np.flatnonzero(may_move[: len(views)])
            curvature, step = self._curvature(views, moving), np.zeros(len(coefficients))
            step[may_move] = _newton_step(
                gradient[may_move], curvature, ridges[may_move], coefficients[may_move], len(moving)
            )
            promised_saving = -(gradient + 2 * ridges * coefficients) @ step / 2
            for length in _STEP_LENGTHS:
                trial = coefficients + length * step
                state = self._evaluate(views, trial)
                trial_loss = state.loss + (ridges * trial**2).sum()
                if trial_loss <= penalised_loss:
                    break
            else:
                break
            coefficients, penalised_loss, self._state = trial, trial_loss, state
            enough = _RELATIVE_TOLERANCE * penalised_loss + _TOLERANCE_NATS
            if promised_saving < (enough if self._offset is None else enough / _FINER_WITH_OFFSET):
                break
        return coefficients

    def _evaluate(self, views: np.ndarray, coefficients: np.ndarray) -> _State:
        weights, intercept = coefficients[: len(views)], coefficients[len(views) :]
        scores = _weighted_sum(views, weights)
        base = (self._log_prior + intercept).astype(np.float32)[:, None]
        scores += base if self._offset is None else self._offset
        if self.score_count == 1:
            odds = np.exp(np.clip(scores, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))
            totals = 1 + odds[0]
            losses = np.maximum(np.log(totals), scores[0]) - scores[0] * self._truth[0]
        else:
            scores -= scores.max(0)
            odds = np.exp(np.maximum(scores, -_LARGEST_EXPONENT))
            totals = odds.sum(0)
            losses = np.log(totals) - scores.take(self._own_entries)
        odds /= totals
        return _State(scores, odds, float((losses * self.observations).sum()))

    def _gradient(self, views: np.ndarray) -> np.ndarray:
        residuals = self.errors() * self.observations
        of_views = np.einsum("vn,n->v", views.reshape(len(views), -1), residuals.ravel())
        return -np.append(of_views, residuals.sum(1)).astype(float)

    def _curvature(self, views: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """The loss's second derivatives, for the chosen views and then each score's intercept.

        They are the views' covariance under each row's probabilities, which is estimated from a
        systematic sample of the (score, row) entries, in proportion to their variance p (1 - p).
        """
        probabilities = self._state.probabilities
        variances = probabilities * (1 - probabilities) * self.observations
        wanted = np.clip(_CURVATURE_ENTRIES_PER_VIEW * len(chosen), *_CURVATURE_ENTRIES)
        intercepts = self.score_count * (self.score_count <= _MANY_SCORES)
        by_score = variances.sum(1)
        factors = _drawn_deviations(
            views, chosen, intercepts, probabilities, variances, wanted / max(by_score.sum(), 1e-20)
        )
        curvature = np.diag(np.append(np.zeros(len(chosen)), by_score))
        products = summed_products(factors, np.array([0, factors.shape[1]]))[0]
        curvature[: len(factors), : len(factors)] = products
        return curvature


@kernel(reorder=True)
def _weighted_sum(views: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Scores by rows. Most weights are zero, and their views are not read."""
    total = np.zeros((views.shape[1], views.shape[2]), np.float32)
    for score in range(len(total)):
        for view in range(len(views)):
            weight = np.float32(weights[view])
            for row in range(total.shape[1] if weight else 0):
                total[score, row] += weight * views[view, score, row]
    return total


@kernel(reorder=True)
def _drawn_deviations(
    views: np.ndarray,
    chosen: np.ndarray,
    intercepts: int,
    probabilities: np.ndarray,
    variances: np.ndarray,
    chance_per_variance: float,
) -> np.ndarray:
    """A matrix D, of the chosen views and then the intercepts by sampled entries.

    D D' estimates the curvature. Each value is a view less its mean under the row's probabilities,
    times the root of the entry's weight over its chance of being sampled.
    """
    scores, size = variances.shape
    # An entry is kept when the running sum of the chances passes a whole number.
    drawn, count, due = np.empty(variances.size + 1, np.uint32), 0, 0.5
    for entry, variance in enumerate(variances.ravel()):
        due += min(variance * chance_per_variance, 1.0)
        drawn[np.uint64(count)] = entry
        count = int(due)
    labels, rows, scales = np.empty(count, np.uint32), np.empty(count, np.uint32), np.empty(count)
    for place in range(count):
        label, row = labels[place], rows[place] = drawn[place] // size, drawn[place] % size
        mass = max(variances[label, row], 1 / chance_per_variance)
        # A lone score's entry weighs p (1 - p). Among several scores, an entry weighs p.
        scales[place] = np.sqrt(mass / (1 - probabilities[label, row]) if scores > 1 else mass)

    deviations, means = np.empty((len(chosen) + intercepts, count)), np.empty(size, np.float32)
    for line, view in enumerate(chosen):
        for row in range(size):
            means[row] = 0
        for score in range(scores if scores > 1 else 0):
            for row in range(size):
                means[row] += views[view, score, row] * probabilities[score, row]
        for place in range(count):
            deviation = views[view, labels[place], rows[place]] - means[rows[place]]
            deviations[line, place] = deviation * scales[place]
    for score in range(intercepts):
        for place in range(count):
            mean = probabilities[score, rows[place]] if scores > 1 else 0.0
            deviation = (labels[place] == score) - mean
            deviations[len(chosen) + score, place] = deviation * scales[place]
    return deviations


def _newton_step(
    gradient: np.ndarray, curvature: np.ndarray, ridges: np.ndarray, start: np.ndarray, bounded: int
) -> np.ndarray:
    """To the minimum of a quadratic loss plus the ridge penalty."""
    step, penalised = np.zeros(len(start)), curvature + np.diag(2 * ridges)
    _solve_bounded(penalised, gradient + 2 * ridges * start, start, bounded, step)
    return step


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
