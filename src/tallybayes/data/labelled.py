"""Rows with their classes and weights, ready to be tallied."""

from typing import NamedTuple

import numpy as np

from tallybayes.data.batch import Batch


class Labelled(NamedTuple):
    """Rows to tally. Each has a class below `classes`, and a weight above zero."""

    batch: Batch
    labels: np.ndarray
    weights: np.ndarray
    classes: int
