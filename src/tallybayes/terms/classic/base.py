"""What the terms of the textbook model share: their methods, and one kernel for their curves."""

import sys
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import ClassVar, NamedTuple, Self, TypeVar

import numpy as np
from msgspec.structs import replace

from tallybayes.data.batch import Batch, refuse_bad_numbers
from tallybayes.kernels.compiler import kernel
from tallybayes.terms.base import Term

# The shapes of `Curves`. With x the number, the evidence is:
PARABOLA = 0  # level - (scale (x - centre))^2, the log of a normal density
LINEAR = 1  # level + scale x, where x is a count
STEP = 2  # scale if x is above the centre, else level

_TILE_ROWS = 256
_LARGEST_FLOAT = sys.float_info.max


class Line(NamedTuple):
    """A line of a textbook calculation: for each class, a value and how it was reached.

    Its words are in the current language.
    """

    name: str
    values: np.ndarray
    formulas: list[str]


class ClassicTerm(Term):
    """A term that can show its arithmetic."""

    # The fields that have a row for each column.
    by_column: ClassVar[tuple[str, ...]] = ()

    def select(self, names: list[str]) -> Self:
        """Only these columns, in this order. One that is new has seen nothing."""
        index_of = {name: index for index, name in enumerate(self.columns)}
        rows, tallies = [index_of.get(name, -1) for name in names], {}
        for field in self.by_column:
            tally = getattr(self, field)
            tallies[field] = np.concatenate([tally, np.zeros_like(tally[:1])])[rows]
        return replace(self, columns=names, **tallies)

    def anonymised(self, names: Collection[str]) -> Self:
        """With hashes in place of the values of these columns."""
        return self

    def leaks(self, class_counts: np.ndarray, rows: int) -> dict[str, float]:
        """The columns that alone predict nearly every row, each with the share that it does."""
        return {}

    def parameters(self, name: str) -> list[Line]:
        """The column's probability table, or the parameters of its distribution."""
        raise NotImplementedError

    def workings(self, row: Batch) -> dict[str, list[Line]]:
        """The factors that each column gives the first row, if any. Their values are logs."""
        raise NotImplementedError


SomeTerm = TypeVar("SomeTerm", bound=ClassicTerm)


def without_columns(terms: Sequence[SomeTerm], names: Collection[str]) -> list[SomeTerm]:
    """The terms with these columns taken out, less any term that then has none."""
    remaining = []
    for term in terms:
        if columns := [name for name in term.columns if name not in names]:
            remaining.append(term if columns == term.columns else term.select(columns))
    return remaining


def fraction(count: float, total: float, alpha: float, values: int) -> str:
    """A smoothed frequency as a textbook writes it: 2/9, or (2+1)/(9+3)."""
    if alpha == 0:
        return f"{count:.10g}/{total:.10g}"
    return f"({count:.10g}+{alpha:g})/({total:.10g}+{values * alpha:.10g})"


class Curves(NamedTuple):
    """A curve for each column and class. An empty cell gives no evidence."""

    shape: int
    level: np.ndarray
    scale: np.ndarray
    centre: np.ndarray


class CurveTerm(ClassicTerm):
    """Number columns whose evidence is `curves`."""

    @cached_property
    def curves(self) -> Curves:
        raise NotImplementedError

    def add(self, batch: Batch, scores: np.ndarray) -> dict[str, int]:
        for span, block in batch.number_blocks(self.columns):
            self._add_block(block, scores[span], apart=False)
        return {}

    def split(self, batch: Batch) -> np.ndarray:
        level = self.curves.level
        evidence = np.zeros((batch.rows, level.size))
        self._add_block(batch.numbers(self.columns), evidence, apart=True)
        return evidence.reshape(batch.rows, *level.shape)

    def _add_block(self, block: np.ndarray, out: np.ndarray, apart: bool) -> None:
        """Add a block's evidence to rows by classes, or with each column `apart`."""
        scratch = np.empty((self.curves.level.shape[1] + 1, min(len(block), _TILE_ROWS)))
        if _add(block, self.curves, apart, scratch, out):
            refuse_bad_numbers(block, self.columns, counts=self.curves.shape == LINEAR)


@kernel
def _add(
    block: np.ndarray, curves: Curves, apart: bool, scratch: np.ndarray, out: np.ndarray
) -> bool:
    """Returns True if a number is infinite, or a count is negative.

    It works on a tile of rows, class by class, so that the inner loops run as vectors. `scratch`
    holds the tile's sums for each class, and last the numbers of the column in hand.
    """
    shape, levels, scales, centres = curves
    columns, classes = levels.shape
    lowest = 0.0 if shape == LINEAR else -_LARGEST_FLOAT
    is_bad = False
    for start in range(0, block.shape[0], _TILE_ROWS):
        rows = min(_TILE_ROWS, block.shape[0] - start)
        tile = block[start : start + rows]
        for column in range(columns):
            for row in range(rows):
                scratch[classes, row] = tile[row, column]
            for row in range(rows):
                is_bad |= (scratch[classes, row] < lowest) | (scratch[classes, row] == np.inf)
            for k in range(classes):
                if apart or column == 0:
                    for row in range(rows):
                        scratch[k, row] = 0.0
                level, scale, centre = levels[column, k], scales[column, k], centres[column, k]
                if shape == PARABOLA:
                    for row in range(rows):
                        z = scale * (scratch[classes, row] - centre)
                        scratch[k, row] += 0.0 if np.isnan(z) else level - z * z
                else:
                    # A line's centre is 0, where a scale of minus infinity must add nothing.
                    for row in range(rows):
                        x = scratch[classes, row]
                        above = level + scale * x if shape == LINEAR else scale
                        otherwise = 0.0 if np.isnan(x) else level
                        scratch[k, row] += above if x > centre else otherwise
            if apart or column == columns - 1:
                first = np.uint64(column * classes if apart else 0)
                for row in range(rows):
                    for k in range(np.uint64(classes)):
                        out[np.uint64(start + row), first + k] += scratch[k, row]
    return is_bad
