"""How the columns and predictions of new rows differ from those of the training rows."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from tallybayes.errors import tr
from tallybayes.evaluation.monitoring.impact import DriftEffect
from tallybayes.evaluation.monitoring.stability import Shares, Stability, stability
from tallybayes.model.cell_names import cell_names
from tallybayes.model.histograms import Histogram
from tallybayes.terms.forms import Axis, Bins, Categories

# A value below this share of training, or seen fewer times, counts with the unseen values. Which
# rare values training met, and how often, is largely luck that no fresh sample repeats.
_RARE_SHARE, _RARE_OBSERVATIONS = 0.01, 5
# The PSI that is usually called a small shift. A model treats its own training rows more kindly
# than any others, so its mean probabilities get this much room beyond chance.
_SMALL_SHIFT = 0.1
# However alike its rows are, a table counts as this many observations. Otherwise a broken feed
# of identical rows would be one observation, and could raise no alarm.
_FEWEST_OBSERVATIONS = 50


@dataclass
class Drift:
    """A column, or the predictions, in the new rows and in training."""

    name: str
    # The names of the histogram's cells, and each one's share of the rows.
    cells: list[str]
    training_shares: np.ndarray
    shares: np.ndarray
    # The population stability index, and the largest one that is put down to chance.
    psi: float
    limit: float
    drifted: bool
    effect: DriftEffect | None = None

    def as_dict(self) -> dict[str, Any]:
        return {
            "psi": self.psi,
            "limit": self.limit,
            "drifted": self.drifted,
            "effect": self.effect and self.effect._asdict(),
            "cells": self.cells,
            "training_shares": self.training_shares.tolist(),
            "shares": self.shares.tolist(),
        }


@dataclass(frozen=True)
class DriftTest:
    """Compares histograms of the new rows with those of training."""

    training_rows: int
    # The effective number of new rows.
    rows: float
    # The independent observations in a row. The training rows are taken to be no more
    # independent, as they come from the same source.
    independent_share: float
    # How many histograms are compared in all.
    comparisons: int

    def of_column(self, name: str, training: Histogram, counts: np.ndarray) -> Drift:
        """`counts` are the new rows in the cells of the training histogram."""
        before, now = training.shares, counts / counts.sum()
        axis, into = training.axis, np.arange(len(now))
        if isinstance(axis, Categories):
            observations = self._training_observations(training)
            is_rare = before < max(_RARE_SHARE, _RARE_OBSERVATIONS / observations)
            into[:-1][is_rare[:-1]] = axis.other
        psi, limit = self._compare(np.bincount(into, before), np.bincount(into, now), training)
        return Drift(name, _open_ended_names(axis), before, now, psi, limit, psi > limit)

    def of_mean_probabilities(
        self, classes: list[Any], training: list[Histogram], sums: np.ndarray
    ) -> Drift:
        """Each class's mean probability, taken as its share. `sums` are those of the new rows."""
        means = np.array([histogram.mean for histogram in training])
        before, now = means / means.sum(), sums / sums.sum()
        psi, limit = self._compare(before, now, training[0])
        limit += _SMALL_SHIFT
        names = list(map(str, classes))
        return Drift(tr("predictions"), names, before, now, psi, limit, psi > limit)

    def of_scores(self, training: Histogram, counts: np.ndarray, has_cause: bool) -> Drift:
        """The histogram of one class's probability.

        A model is surer of its training rows than of any others, which alone can pass the limit.
        So this counts as drift only if it `has_cause`: a column or the mean probability drifted.
        """
        drift = self.of_column(tr("predictions"), training, counts)
        assert isinstance(training.axis, Bins)
        ranges = [
            tr("{low:.1%} to {high:.1%}", low=low, high=high)
            for low, high in pairwise([0, *training.axis.edges, 1])
        ]
        # A probability is never empty, so the last cell goes.
        before, now = drift.training_shares[:-1], drift.shares[:-1]
        return Drift(
            drift.name, ranges, before, now, drift.psi, drift.limit, drift.drifted and has_cause
        )

    def _compare(self, before: np.ndarray, now: np.ndarray, training: Histogram) -> Stability:
        old = Shares(before, self._training_observations(training))
        return stability(old, Shares(now, self._observations(self.rows)), self.comparisons)

    def _training_observations(self, training: Histogram) -> float:
        """A histogram may have been made from only some of the training rows."""
        return min(training.sample_size, self._observations(self.training_rows))

    def _observations(self, rows: float) -> float:
        return max(rows * self.independent_share, min(rows, _FEWEST_OBSERVATIONS))


def _open_ended_names(axis: Axis) -> list[str]:
    """Names for the cells. New numbers may lie beyond those of training, in the outer ranges."""
    return cell_names(replace(axis, low=-np.inf, high=np.inf) if isinstance(axis, Bins) else axis)
