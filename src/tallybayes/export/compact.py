"""Look-up tables in as few numbers as give the same probabilities."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tallybayes.terms.forms import Axis, LookupTable

# A table of no more axes than this is written as it is. It is small, and the ties of a textbook
# example then fall as they do in Python.
_MOST_UNTOUCHED_AXES = 2
# Rounding a thousand tables to this many decimals moves a score by less than 1e-9.
_DECIMALS = 12
# The slices of a yes-or-no split: its two answers, and their average for an unknown answer.
SPLIT_SLICES = 3


@dataclass
class CompactTable:
    """A table in which the cells of an axis that have the same evidence share one slice."""

    axes: list[Axis]
    # For each axis, the slice of each of its cells.
    slices: list[np.ndarray]
    # Slices of each axis, by classes.
    evidence: np.ndarray

    @classmethod
    def of(cls, table: LookupTable) -> "CompactTable":
        evidence = table.evidence
        if len(table.axes) <= _MOST_UNTOUCHED_AXES or not np.isfinite(evidence).all():
            return cls(table.axes, [np.arange(axis.size) for axis in table.axes], evidence)
        slices = []
        for dimension in range(len(table.axes)):
            contents = [piece.tobytes() for piece in np.moveaxis(evidence, dimension, 0)]
            slice_of = {content: index for index, content in enumerate(dict.fromkeys(contents))}
            slices.append(np.array([slice_of[content] for content in contents]))
            evidence = evidence.take(np.unique(slices[-1], return_index=True)[1], dimension)
        # Adding one number to every class changes no probability, so the first class can be zero.
        return cls(table.axes, slices, np.round(evidence - evidence[..., :1], _DECIMALS))

    @property
    def rows(self) -> np.ndarray:
        """The flattened table: places by classes."""
        return self.evidence.reshape(-1, self.evidence.shape[-1])

    def offsets(self, shape: tuple[int, ...] | None = None) -> list[np.ndarray]:
        """For each axis, what each of its cells adds to a row's place in the flattened table."""
        sizes = shape or self.evidence.shape[:-1]
        return [own * math.prod(sizes[index + 1 :]) for index, own in enumerate(self.slices)]

    @cached_property
    def shares(self) -> np.ndarray | None:
        """For a table of yes-or-no splits, the share of each axis's second slice in its third.

        A boosted interaction gives an empty value a fixed average of a split's two answers:

            evidence[2] = evidence[0] + share * (evidence[1] - evidence[0])

        Six such axes have 729 places, of which an export need hold only the 64 in `answered`.
        The shares are None for any other table.
        """
        evidence = self.evidence
        is_small = len(self.axes) <= _MOST_UNTOUCHED_AXES
        if is_small or max(evidence.shape[:-1]) > SPLIT_SLICES or not np.isfinite(evidence).all():
            return None
        shares = np.zeros(len(self.axes))
        for dimension in np.flatnonzero(np.array(evidence.shape[:-1]) == SPLIT_SLICES):
            first, second, third = np.moveaxis(evidence, dimension, 0)
            rise, third_rise = second - first, third - first
            shares[dimension] = (rise * third_rise).sum() / ((rise * rise).sum() or 1)
            # Each of the three has been rounded.
            if np.abs(third_rise - shares[dimension] * rise).max() > 3 * 10.0**-_DECIMALS:
                return None
        return shares

    @property
    def answered(self) -> np.ndarray:
        """The first two slices of every axis. An axis that has only one gives it twice."""
        return self.evidence[np.ix_(*([0, min(size - 1, 1)] for size in self.evidence.shape[:-1]))]
