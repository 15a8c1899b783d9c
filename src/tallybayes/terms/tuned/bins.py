"""Numbers cut into bins, and counts smoothed across neighbouring bins."""

import math
from itertools import pairwise
from typing import Literal

import msgspec
import numpy as np

from tallybayes.data.values import spelled
from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.validation import require

Reading = Literal["number", "date", "month", "weekday"]
MAX_BINS = 256
# Far more than any use needs, and small enough that exp(1 / width) is a finite number.
MIN_WIDTH = 0.002
_MARKS_PER_BIN = 4
_CALENDAR = {
    "month": "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec",
    "weekday": "Mon Tue Wed Thu Fri Sat Sun",
}


class Feature(msgspec.Struct, forbid_unknown_fields=True):
    """A number read from a column. Its bin is the count of edges that lie below it."""

    column: str
    # A date is days since 1970; months run from 1 (January), and weekdays from 1 (Monday).
    reading: Reading
    edges: list[float]
    # The range seen in training, short of wild outliers.
    low: float
    high: float

    def ranges(self, edges: list[float]) -> list[str]:
        """Names for the ranges between some of the edges."""
        if self.reading in _CALENDAR:
            names = _CALENDAR[self.reading].split()
            spans = (names[int(a) : int(b)] for a, b in pairwise([0, *edges, len(names)]))
            return [" to ".join(dict.fromkeys(span[:1] + span[-1:])) for span in spans]
        ends = [spelled(edge, self.reading == "date") for edge in edges]
        if not ends:
            return ["any"]
        return [f"≤ {ends[0]}", *(f"{a} to {b}" for a, b in pairwise(ends)), f"> {ends[-1]}"]

    def check(self) -> None:
        require(len(self.edges) < MAX_BINS and self.edges == sorted(self.edges), "bad bin edges")
        require(all(map(math.isfinite, (self.low, self.high, *self.edges))), "an infinite edge")
        require(self.low <= self.high, "a range ends before it starts")


def read_features(block: np.ndarray, readings: list[Reading]) -> np.ndarray:
    """Rows by columns as features by rows."""
    numbers = np.array(block.T, np.float64, order="C")
    for at, reading in enumerate(readings):
        if reading in _CALENDAR:
            numbers[at] = _read_calendar(numbers[at], reading)
    return numbers


def _read_calendar(days: np.ndarray, reading: Reading) -> np.ndarray:
    """The month or weekday of each date, with NaN for an empty cell."""
    known = np.isfinite(days)
    whole = np.floor(np.where(known, days, 0)).astype(np.int64)
    if reading == "weekday":
        return np.where(known, (whole + 3) % 7 + 1, days)  # 1970 began on a Thursday.
    return np.where(known, whole.astype("M8[D]").astype("M8[M]").astype(np.int64) % 12 + 1, days)


class BinFinder:
    """Finds bins with few comparisons: an even ruler gives a first guess, and a search ends it."""

    def __init__(self, features: list[Feature]) -> None:
        sizes = np.array([len(feature.edges) for feature in features])
        self.lines = sizes.max() + 2
        self.edges = np.full((len(features), 3 * self.lines), np.inf)
        for line, feature in zip(self.edges, features, strict=True):
            line[: len(feature.edges)] = feature.edges
        marks, every = _MARKS_PER_BIN * self.lines, np.arange(len(features))
        is_edge = self.edges < np.inf
        with np.errstate(all="ignore"):
            self.origins = np.where(sizes > 0, self.edges[:, 0], 0)
            scales = (marks - 1) / (self.edges[every, sizes - 1] - self.origins)
            self.scales = np.where(np.isfinite(scales), scales, 0)
            # The same arithmetic as in the kernel, so that rounding cannot misplace an edge.
            places = (self.edges - self.origins[:, None]) * self.scales[:, None]
        places = np.fmin(np.fmax(places, 0), marks - 1).astype(np.int64) + marks * every[:, None]
        crowds = np.bincount(places[is_edge], minlength=len(every) * marks).reshape(-1, marks)
        self.guesses = (crowds.cumsum(1) - crowds).astype(np.int32)
        self.steps = np.array([1 << most.bit_length() >> 1 for most in crowds.max(1).tolist()])

    def find(self, numbers: np.ndarray, out: np.ndarray) -> bool:
        """Each number's line; a feature's last is for empty cells. True if any is infinite."""
        tables = self.edges, self.origins, self.scales, self.guesses, self.steps
        return _find(numbers, *tables, self.lines, out)


@kernel
def _find(
    numbers: np.ndarray,
    edges: np.ndarray,
    origins: np.ndarray,
    scales: np.ndarray,
    guesses: np.ndarray,
    steps: np.ndarray,
    lines: int,
    out: np.ndarray,
) -> bool:
    """The binary search takes one step for all rows at a time, so it never waits on a branch."""
    infinite, last = False, guesses.shape[1] - 1.0
    for at in range(numbers.shape[0]):
        origin, scale, step = origins[at], scales[at], steps[at]
        for i in range(numbers.shape[1]):
            place = (numbers[at, i] - origin) * scale
            place = place if place > 0 else 0.0
            out[at, i] = guesses[at, np.uint32(place if place < last else last)]
        while step:
            for i in range(numbers.shape[1]):
                out[at, i] += step * (edges[at, np.uint64(out[at, i] + step - 1)] < numbers[at, i])
            step //= 2
        for i in range(numbers.shape[1]):
            x = numbers[at, i]
            infinite |= abs(x) == np.inf
            out[at, i] = at * lines + (out[at, i] if x == x else lines - 1)
    return infinite


def smoothed(counts: np.ndarray, width: float) -> np.ndarray:
    """Features by bins by classes, where a row counts for exp(-gap / width) in other bins.

    The gap is in ranks, so a frequent value stands apart from its neighbours. A row counts fully
    in its own bin, which lets it be subtracted from there.
    """
    rows = counts.sum(2, keepdims=True)
    ranks = (rows.cumsum(1) - rows / 2) / np.maximum(rows.sum(1, keepdims=True), 1e-300)
    rise = np.exp((ranks - 0.5) / width)
    below = (counts * rise).cumsum(1) / rise
    above = (counts / rise)[:, ::-1].cumsum(1)[:, ::-1] * rise
    return np.maximum(below + above - counts, counts)
