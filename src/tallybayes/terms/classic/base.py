"""What the terms of the textbook model share: their methods, and one kernel for their curves."""

import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import ClassVar, Literal, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from msgspec.structs import replace

from tallybayes.data.batch import Batch
from tallybayes.data.floats import refuse_bad_numbers
from tallybayes.data.schema import Column
from tallybayes.errors import Message
from tallybayes.kernels.compiler import kernel
from tallybayes.terms.base import Term

# These settings say how tallies are read, so they can be changed without the rows.
_READING_SETTINGS = ("alpha", "unseen", "ddof")

# The shapes of `Curves`. With x the number, the evidence is:
PARABOLA = 0  # level - (scale (x - centre))^2, the log of a normal density
LINEAR = 1  # level + scale x, where x is a count
STEP = 2  # scale if x is above the centre, else level

_TILE_ROWS = 256
_LARGEST_FLOAT = sys.float_info.max


class ClassicSettings(Protocol):
    """The settings that terms read. `model.settings.Classic` holds and explains them."""

    @property
    def alpha(self) -> float: ...
    @property
    def unseen(self) -> Literal["skip", "count"]: ...
    @property
    def ddof(self) -> int: ...
    @property
    def parents(self) -> str | int | None: ...
    @property
    def stop_words(self) -> tuple[str, ...]: ...
    @property
    def binarize(self) -> float: ...


class Setup(NamedTuple):
    """What a term may know of the table before it is counted."""

    columns: list[Column]
    # The kinds that the user gave, by column.
    kinds: Mapping[str, str]
    settings: ClassicSettings
    # Gives a few of the table's rows. They are read only if a term asks.
    sample: Callable[[], Batch]


class Line(NamedTuple):
    """A line of a textbook calculation: for each class, a value and how it was reached.

    Its words are in the current language.
    """

    name: str
    values: np.ndarray
    formulas: list[str]


class ClassicTerm(Term):
    """A term that can show its arithmetic. To add a kind, subclass this and register it."""

    # True if each column has a term of its own; otherwise one term holds many.
    one_column: ClassVar[bool] = False

    @classmethod
    def serves(cls, column: Column, setup: Setup) -> bool:
        """Whether this class of term can take the column. The first in the registry does."""
        raise NotImplementedError

    @classmethod
    def for_columns(cls, columns: list[Column], setup: Setup) -> list[Self]:
        """Terms that have seen no rows, for the columns that this class serves."""
        raise NotImplementedError

    def select(self, names: list[str]) -> Self:
        """Only these columns, in this order. One that is new has seen nothing."""
        raise NotImplementedError

    def with_settings(self, settings: ClassicSettings) -> Self:
        """The same tallies, to be read with other smoothing."""
        own = [name for name in _READING_SETTINGS if name in self.__struct_fields__]
        return replace(self, **{name: getattr(settings, name) for name in own})

    def optional_settings(self) -> set[str]:
        """Which of `parents`, `stop_words` and `binarize` make a difference to this term."""
        return set()

    def advice(self, setup: Setup) -> list[Message]:
        """Notes for the user, once the table is counted, on columns that suit another kind."""
        return []

    def distinct_columns(self, before: Collection[str] = ()) -> list[str]:
        """The columns whose values only tell the rows apart. Those in `before` did so far."""
        return []

    def anonymised(self, names: Collection[str]) -> Self:
        """With hashes in place of the values of these columns."""
        return self

    def revealed(self) -> Self:
        """With each hash replaced by its value, where other rows have brought that."""
        return self

    def leaks(self, class_counts: np.ndarray, rows: int) -> dict[str, float]:
        """The columns that alone predict nearly every row, each with the share that it does."""
        return {}

    def parents(self) -> dict[str, str]:
        """Maps each column that depends on another, besides the class, to that column."""
        return {}

    def parameters(self, name: str) -> list[Line]:
        """The column's probability table, or the parameters of its distribution."""
        raise NotImplementedError

    def workings(self, row: Batch) -> dict[str, list[Line]]:
        """The factors that each column gives the first row, if any. Their values are logs."""
        raise NotImplementedError

    def _selected(self, tally: np.ndarray, names: list[str]) -> np.ndarray:
        """The rows of a tally by column for these columns, with zeros for a new one."""
        index_of = {name: index for index, name in enumerate(self.columns)}
        with_zeros = np.concatenate([tally, np.zeros_like(tally[:1])])
        return with_zeros[[index_of.get(name, -1) for name in names]]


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

    def add(self, block: np.ndarray, names: list[str], scores: np.ndarray) -> None:
        """Add the evidence of a block of rows by columns to the scores."""
        self._run(block, names, scores, by_column=False)

    def split(self, block: np.ndarray, names: list[str]) -> np.ndarray:
        """The evidence as rows by columns by classes."""
        evidence = np.zeros((len(block), *self.level.shape))
        self._run(block, names, evidence.reshape(len(block), self.level.size), by_column=True)
        return evidence

    def _run(self, block: np.ndarray, names: list[str], out: np.ndarray, by_column: bool) -> None:
        scratch = np.empty((self.level.shape[1] + 1, min(len(block), _TILE_ROWS)))
        if _add(block, self.shape, self.level, self.scale, self.centre, by_column, scratch, out):
            refuse_bad_numbers(block, names, counts=self.shape == LINEAR)


@kernel
def _add(
    block: np.ndarray,
    shape: int,
    levels: np.ndarray,
    scales: np.ndarray,
    centres: np.ndarray,
    by_column: bool,
    scratch: np.ndarray,
    out: np.ndarray,
) -> bool:
    """Returns True if a number is infinite, or a count is negative.

    It works on a tile of rows, class by class, so that the inner loops run as vectors. `scratch`
    holds the tile's sums for each class, and last the numbers of the column in hand.
    """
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
                if by_column or column == 0:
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
            if by_column or column == columns - 1:
                first = np.uint64(column * classes if by_column else 0)
                for row in range(rows):
                    for k in range(np.uint64(classes)):
                        out[np.uint64(start + row), first + k] += scratch[k, row]
    return is_bad
