"""How a model did in training on rows that it had not seen, for `check` to compare with."""

from typing import Self

import msgspec
import numpy as np

from tallybayes.decisions import positive_class
from tallybayes.kernels.tallies import NonNegative, Share
from tallybayes.ranking import Ranking, log_losses, mean_auc

# Ranking sorts the rows once for each class, so an even share of a large sample has to do.
_MOST_ENTRIES = 200_000


class HeldOut(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The figures of the out-of-fold predictions."""

    accuracy: Share
    log_loss: NonNegative
    # The mean over the classes, and its standard error.
    auc: Share
    auc_error: NonNegative
    # The sum of `Calibration.gaps`.
    miscalibration: NonNegative

    @classmethod
    def of(
        cls, probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray, observations: float
    ) -> Self | None:
        """From rows by classes, which are so many independent observations. None for one class."""
        classes = probabilities.shape[1]
        positive = positive_class(np.bincount(labels, weights, classes))
        ranked = range(classes) if positive is None else [positive]
        step = -(-len(labels) * len(ranked) // _MOST_ENTRIES)
        labels, weights, probabilities = labels[::step], weights[::step], probabilities[::step]
        observations = min(observations, weights.sum() ** 2 / np.square(weights).sum())
        rankings = [Ranking.of_class(label, labels, weights, probabilities) for label in ranked]
        auc, auc_error = mean_auc(rankings, observations)
        if np.isnan(auc):
            return None
        every_class = Ranking(*map(np.concatenate, zip(*rankings, strict=True)))
        of_truth = probabilities[np.arange(len(labels)), labels]
        figures = (
            np.average(probabilities.argmax(1) == labels, weights=weights),
            np.average(log_losses(of_truth), weights=weights),
            auc,
            auc_error,
            every_class.calibration().gaps(observations * len(rankings)).sum(),
        )
        # Rounded, so that the order of the sums leaves no trace in a saved model.
        return cls(*(round(float(figure), 5) for figure in figures))
