"""The plain forms in which a term describes its evidence.

A term's evidence is the sum of its forms. Exports, plots and displays read these, and never ask
what class of term they have. Kernels compute the same sums faster, and one test holds every
registered term to its forms.

Evidence is in nats. The last axis of `evidence` and `counts` is the class, and counts are summed
weights of training rows.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from tallybayes.data.values import Level, Quantity


@dataclass(frozen=True)
class Gap:
    """The number or date in the column `to`, less the cell's own. It is empty if either is."""

    to: str


# What is read from a cell: a quantity, a gap, or the number at this position of a vector.
Reading = Quantity | Gap | int


@dataclass
class Bins:
    """A number cut into ranges. Its cell is the count of edges that lie below it.

    A number on an edge goes to the lower range. One more cell, the last, is for an empty value.
    """

    column: str
    quantity: Reading
    edges: list[float]
    # True if training saw only whole numbers, so that a range can be named by those in it.
    whole: bool = False
    # The range of the training values, where it is known.
    low: float = -np.inf
    high: float = np.inf
    # Special codes, such as -8888. Each has a cell of its own, which is no part of any trend.
    special: list[float] = field(default_factory=list)

    @property
    def size(self) -> int:
        return len(self.edges) + 2


@dataclass
class Categories:
    """Values sorted into cells. Several values may share one. The last is for an empty value."""

    column: str
    values: list[Level]
    # The cell of each value, and the cell of any value that is not listed.
    cells: np.ndarray
    other: int
    size: int

    @classmethod
    def each_apart(cls, column: str, values: list[Level]) -> "Categories":
        """A cell for each value, then one for any other value, then the empty cell."""
        return cls(column, values, np.arange(len(values)), len(values), len(values) + 2)


Axis = Bins | Categories


@dataclass
class LookupTable:
    """Evidence for each combination of cells of one or more axes.

    Both arrays have the shape (axes[0].size, ..., axes[-1].size, classes). Two axes may read one
    column, such as a date's month and its weekday. Evidence may be minus infinity.
    """

    axes: list[Axis]
    evidence: np.ndarray
    counts: np.ndarray

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(axis.column for axis in self.axes))


@dataclass
class Signature:
    """A text's cell is one of its MinHash values, which nearly equal texts tend to share.

    `text/signatures.py` defines them. A model with this axis cannot be exported.
    """

    column: str
    slot: int


@dataclass
class SparseTable:
    """A look-up table with too many combinations of cells to hold: it lists only some.

    A row's key is the sum over the axes of `factors[j]` times its cell, which is below 2^53. A row
    whose key is not listed gets no evidence.
    """

    axes: list[Axis | Signature]
    factors: list[int]
    # In rising order. The other two arrays are keys by classes.
    keys: np.ndarray
    evidence: np.ndarray
    counts: np.ndarray
    # True if the table recognises the subjects of training. All such tables are one reason.
    of_subjects: bool = False

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(axis.column for axis in self.axes))


@dataclass
class Curve:
    """Evidence that is a function of one number x, with parameters for each class.

        gaussian   level - (scale (x - centre))^2, with x first clipped to `limits`
        linear     level + scale x, where x is a count; exactly `level` at x = 0
        poisson    as linear, less log(x!), which is the same for every class

    An empty value gives no evidence.
    """

    column: str
    shape: Literal["gaussian", "linear", "poisson"]
    level: np.ndarray
    scale: np.ndarray
    centre: np.ndarray
    # By class: the rows that had a value, and their mean.
    counts: np.ndarray
    means: np.ndarray
    quantity: Quantity = "number"
    limits: tuple[float, float] = (-np.inf, np.inf)

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)


@dataclass
class Standardised:
    """A number as z = (f(x clipped to low and high) - centre) / spread.

    f(x) = log(x - low + shift) if `shift` is above zero, and otherwise f(x) = x.
    """

    column: str
    quantity: Reading
    low: float
    high: float
    centre: float
    spread: float
    shift: float


@dataclass
class Density:
    """`weight` times the log of a multivariate Student-t density for each class.

    For class k, with m of the numbers empty and `step` = refinement / max(m, 1):

        u = z - means[k]
        g[j] = u[j] if known; else pulls[j] u[partners[j]] if that is known; else 0
        v[j] = u[j] if known; else g[j] + step ((regression[k] g)[j] - g[j])
        e = whiten[k] v
        distance = sum of e[j]^2 over the known, plus step times that sum over the empty
        peak = sum of log(whiten[k, j, j]) over the known,
               plus, if any is known, step times the sum of peak_corrections[k, j] over the empty
        log density = peak - (freedom + number known) / 2 * log(1 + distance / freedom)

    So an empty number is filled in from the others. With one empty number and a refinement of 1,
    the result is exactly the density of the remaining numbers alone.

    With a `projection`, the density is that of a few principal components of many numbers. Then z
    above is the projection times the numbers, where an empty one is 0. A row in which every number
    is empty gets no evidence.
    """

    numbers: list[Standardised]
    weight: float
    freedom: float
    # Classes by numbers; and for each class a lower triangular matrix.
    means: np.ndarray
    whiten: np.ndarray
    partners: np.ndarray
    pulls: np.ndarray
    # For each class, a matrix whose row j predicts number j from the others.
    regression: np.ndarray
    refinement: float
    # Components by numbers.
    projection: np.ndarray | None = None

    @cached_property
    def peaks(self) -> np.ndarray:
        """Each is classes by numbers: log(whiten[k, j, j]), and the `peak_corrections`."""
        return np.array([np.log(self.whiten.diagonal(0, 1, 2)), self.peak_corrections])

    @property
    def peak_corrections(self) -> np.ndarray:
        """Classes by numbers: log(whiten[k, j, j] / the length of column j of whiten[k])."""
        precisions = np.einsum("kij,kij->kj", self.whiten, self.whiten)
        return np.log(self.whiten.diagonal(0, 1, 2)) - np.log(precisions) / 2

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(number.column for number in self.numbers))


@dataclass
class WordWeights:
    """What one occurrence of each word of a text, or each feature of a sparse matrix, says.

    This is for displays. It may list only the commonest words, and it does not hold the rule
    that splits a text, so a model with this form cannot be exported.
    """

    column: str
    words: list[str]
    evidence: np.ndarray
    counts: np.ndarray

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)


Form = LookupTable | SparseTable | Curve | Density | WordWeights
