"""Arithmetic on tallies: arrays whose last axis is the class."""

from typing import Any

import msgspec
import numpy as np


def blank() -> Any:
    """The default of a tally that has seen nothing."""
    return msgspec.field(default_factory=lambda: np.zeros((0, 0)))


def regroup(tally: np.ndarray, into: np.ndarray, classes: int) -> np.ndarray:
    """An additive tally with class k added to class `into[k]`."""
    moved = np.zeros((*tally.shape[:-1], classes))
    if len(set(into.tolist())) == len(into):
        moved[..., into] = tally
    else:
        for old, new in enumerate(into):
            moved[..., new] += tally[..., old]
    return moved


def log_of(probabilities: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def ratio(top: np.ndarray, bottom: np.ndarray, otherwise: np.ndarray | float) -> np.ndarray:
    """`top / bottom`, and `otherwise` where there is nothing to divide by."""
    usable = bottom > 0
    return np.where(usable, top / np.where(usable, bottom, 1), otherwise)
