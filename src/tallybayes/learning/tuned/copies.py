"""The training rows, as the text learner takes them."""

from typing import NamedTuple

import numpy as np


class Observations(NamedTuple):
    rows: np.ndarray
    counts: np.ndarray
    held: np.ndarray

    @property
    def unit(self) -> float:
        return float((self.counts * self.held).sum() / self.counts.sum())
