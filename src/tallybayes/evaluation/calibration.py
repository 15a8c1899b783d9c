"""Whether events happen as often as their probabilities say."""

import math

import numpy as np

from tallybayes.errors import Message
from tallybayes.evaluation.ranking import Calibration

# Probabilities are called off when they miscount the less likely outcome by this share.
_MOST_RELATIVE_GAP = 0.2
# Of a bin's gap, this many standard errors are put down to chance.
_CHANCE = 2


def calibration_warning(
    calibration: Calibration, observations: float, label: object | None
) -> Message | None:
    """A warning if the probabilities are off, with the bin that shows it best.

    The gap is measured against the less likely outcome of each bin, so 7% predicted against 13%
    observed is large, and 47% against 53% is not. `observations` is the number of independent
    predictions in all the bins. `label` is their class, or None if they are of every class.
    """
    predicted, observed, weights = calibration
    counts = weights / weights.sum() * observations
    unlikely = np.maximum(np.minimum(predicted, 1 - predicted), np.minimum(observed, 1 - observed))
    # Adding one event keeps a bin of a few rows, all alike, from looking certain.
    standard_errors = np.sqrt(counts * unlikely * (1 - unlikely) + 1)
    gaps = np.maximum(counts * np.abs(observed - predicted) - _CHANCE * standard_errors, 0)
    if gaps.sum() <= _MOST_RELATIVE_GAP * (counts * unlikely).sum():
        return None
    worst = gaps.argmax()
    # Enough decimal places of a percentage to show the gap, however small both shares are.
    places = max(1, -math.floor(math.log10(100 * abs(predicted[worst] - observed[worst]))))
    shares = {"predicted": predicted[worst], "observed": observed[worst], "places": places}
    if label is None:
        return Message(
            "miscalibrated",
            "The probabilities are off: a class that is given about {predicted:.{places}%} is "
            "the true one {observed:.{places}%} of the time.",
            **shares,
        )
    return Message(
        "miscalibrated",
        "The probabilities are off: of the rows that are given about {predicted:.{places}%} for "
        "{label:q}, {observed:.{places}%} have that label.",
        label=label,
        **shares,
    )
