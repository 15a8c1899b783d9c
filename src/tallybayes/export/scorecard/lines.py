"""One column's part of a scorecard: the model's many cells merged into a few lines."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tallybayes.data.quantities import MILLISECONDS_A_DAY, MILLISECONDS_AN_HOUR
from tallybayes.errors import tr
from tallybayes.explain.cell_names import range_names
from tallybayes.export.exportable import ExportableForms, Input, input_of
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic
from tallybayes.terms.forms import Axis, Bins, Categories

# The share of the training rows that a line must hold, so that its rate can be trusted.
SMALLEST_LINE = 0.02
# A cut point with more significant digits must be worth one more line for each.
_ROUND_DIGITS = 3
# The search takes the square of the number of places where it may cut.
_MOST_CUTS = 600
# The weight of a cell with no rows, which must not be zero if a mean is to be taken over it.
_NO_ROWS = 1e-9
_MILLISECONDS: dict[object, int] = {"date": MILLISECONDS_A_DAY, "hour": MILLISECONDS_AN_HOUR}


class Characteristic(NamedTuple):
    """The points that one input adds. Its lines are the cells of `axis`."""

    axis: Axis
    # Lines by the two labels: the one that points count against, and the one they count for.
    counts: np.ndarray
    # Before rounding. Zero for the average training row.
    points: np.ndarray

    @property
    def shares(self) -> np.ndarray:
        return np.maximum(self.counts.sum(1) / (self.counts.sum() or 1), _NO_ROWS)

    @property
    def name(self) -> str:
        """The column's name, and what is read from it if that is part of a date."""
        if isinstance(self.axis, Bins) and self.axis.quantity not in ("number", "date"):
            return f"{self.axis.column} ({self.axis.quantity})"
        return self.axis.column

    def merged(self, most_lines: int, line_price: float) -> tuple["Characteristic", np.ndarray]:
        """With fewer lines, and the points that each of its own lines then gets.

        A line must lower the rows' mean squared error, in points, by `line_price`. It gets the
        mean of its rows' points, so points that only rose still only rise.
        """
        merge: Callable = _merge_ranges if isinstance(self.axis, Bins) else _merge_values
        axis, lines = merge(self, self.axis, most_lines, line_price)
        counts = np.transpose([np.bincount(lines, own) for own in self.counts.T])
        points = np.bincount(lines, self.shares * self.points) / np.bincount(lines, self.shares)
        return Characteristic(axis, counts, points), points[lines]

    def line_names(self) -> list[str]:
        axis = self.axis
        if isinstance(axis, Bins):
            return [*_range_names(axis), tr("(empty)")]
        values: list[list[str]] = [[] for _ in range(axis.size - 1)]
        for value, line in zip(map(str, axis.values), axis.cells.tolist(), strict=True):
            values[line].append(f'"{value}"' if "," in value else value)
        values[axis.other].append(tr("(any other)"))
        return [*map(", ".join, values), tr("(empty)")]


def training_counts(model: Model, forms: ExportableForms, key: Input) -> np.ndarray:
    """The training rows in the cells of an input's finest axis, by class."""
    tables = [table for table in forms.tables if input_of(table.axes[0]) == key]
    # Counts are best taken from the table with the most rows, and then the most cells.
    *others, fullest = sorted(tables, key=lambda own: (round(own.counts.sum()), len(own.counts)))
    finest = forms.finest_axes[key]
    if isinstance(finest, Bins):
        # A table knows how many rows lie below each of its own edges, so the counts stay exact.
        totals = fullest.counts[:-1].sum(0)
        below = np.zeros((finest.size, 2))
        for table in [*others, fullest]:
            own_below = table.counts[:-1].cumsum(0)
            last_cells = np.flatnonzero(np.diff(forms.own_cells(table.axes[0])))
            # One that was tallied on a sample is scaled up.
            below[last_cells + 1] = own_below * (totals / own_below[-1].clip(1e-300))
        counts = np.vstack([np.diff(np.maximum.accumulate(below), axis=0), fullest.counts[-1]])
    else:
        # Values that share a cell share its rows, of which "any other" then has none.
        cells = forms.own_cells(fullest.axes[0])
        parts = np.ones(len(cells))
        parts[-2] = cells[-2] not in cells[:-2]
        counts = fullest.counts[cells] * (parts / np.bincount(cells, parts)[cells])[:, None]
    if isinstance(model.settings, Classic):
        # A classic term does not count empty cells.
        counts[-1] = (model.class_counts - counts[:-1].sum(0)).round(9)
    return counts


def _merge_ranges(
    cells: Characteristic, axis: Bins, most: int, price: float
) -> tuple[Bins, np.ndarray]:
    """Special codes and the empty cell keep lines of their own."""
    special = np.searchsorted(axis.edges, axis.special)
    ordinary = np.delete(np.arange(axis.size - 1), special)
    tops = [axis.edges[cell] for cell in ordinary[:-1]]
    prices = price * np.array([1 + _extra_digits(edge, axis) for edge in tops])
    room = most - len(special) - 1
    runs = best_runs(cells.points[ordinary], cells.shares[ordinary], prices, room)
    # Each of the other cells is a run of its own.
    runs_of_cells = -np.arange(1, axis.size + 1)
    runs_of_cells[ordinary] = runs
    is_cut = np.diff(runs_of_cells) != 0
    # A code's line ends at the code itself, on whichever side has another line.
    edges = dict(enumerate(axis.edges))
    edges |= zip(special - 1, np.nextafter(axis.special, -np.inf).tolist(), strict=True)
    edges |= zip(special, axis.special, strict=True)
    kept = [edges[cell] for cell in np.flatnonzero(is_cut[:-1]).tolist()]
    return replace(axis, edges=kept), np.append(0, is_cut.cumsum())


def _merge_values(
    cells: Characteristic, axis: Categories, most: int, price: float
) -> tuple[Categories, np.ndarray]:
    """Categories are neighbours in the order of their points. The empty cell keeps its line.

    So does "any other" if it had no rows: it then only says what a new value gets.
    """
    merged = axis.other + cells.counts[axis.other].any()
    if axis.size <= most and (cells.shares[:merged] >= SMALLEST_LINE).all():
        return axis, np.arange(axis.size)
    order, kept = np.argsort(cells.points[:merged], kind="stable"), axis.size - merged
    prices = np.full(merged - 1, price)
    runs = best_runs(cells.points[order], cells.shares[order], prices, most - kept)
    lines = np.append(runs[np.argsort(order)], runs[-1] + 1 + np.arange(kept))
    return Categories(axis.column, axis.values, lines[:-2], lines[-2], lines[-1] + 1), lines


def best_runs(points: np.ndarray, shares: np.ndarray, prices: np.ndarray, most: int) -> np.ndarray:
    """Each cell's run, where neighbours are joined into at most `most` runs that are large enough.

    Dynamic programming finds the least sum of the rows' squared error and the `prices` of the cuts.

    >>> best_runs(np.array([0.0, 2, 30, 60]), np.array([0.1, 0.1, 0.79, 0.01]), np.ones(3), 4)
    array([0, 0, 1, 1])
    """
    below, sums = (np.append(0, own.cumsum()) for own in (shares, shares * points))
    bounds = np.arange(len(below))
    if len(points) > _MOST_CUTS:
        spaced = np.searchsorted(below, np.linspace(0, below[-1], _MOST_CUTS))
        bounds = np.union1d(spaced, [0, len(points)])
    # For a run from bound i to bound j. Its error is a constant less sum^2 / share.
    share, total = (own[bounds] - own[bounds, None] for own in (below, sums))
    is_large = share >= min(SMALLEST_LINE, below[-1]) - 1e-12
    errors = np.where(is_large, -(total**2) / np.maximum(share, _NO_ROWS), np.inf)
    costs = errors + np.pad(prices, 1)[bounds, None]
    # The least cost of the cells up to each bound in so many runs, and where the last one starts.
    least, starts = [costs[0]], [np.zeros(len(bounds), int)]
    for _ in range(min(most, round(1 / SMALLEST_LINE)) - 1):
        candidates = least[-1][:, None] + costs
        least.append(candidates.min(0))
        starts.append(candidates.argmin(0))
    is_start, end = np.zeros(len(points), int), len(bounds) - 1
    for own in starts[np.argmin([each[-1] for each in least]) :: -1]:
        end = own[end]
        is_start[bounds[end]] = 1
    return is_start.cumsum() - 1


def _extra_digits(edge: float, axis: Bins) -> int:
    if axis.quantity != "number":
        return 0
    digits = _written(edge, axis).partition("e")[0].replace(".", "").strip("-0")
    return max(len(digits) - _ROUND_DIGITS, 0)


def _range_names(axis: Bins) -> list[str]:
    """The axis's ranges, without the empty cell. The first and last are open-ended.

    >>> _range_names(Bins("x", "number", [0.25, 10])), _range_names(Bins("x", "hour", [8.5]))
    (['≤ 0.25', '> 0.25, ≤ 10', '> 10'], ['≤ 08:30', '> 08:30'])
    >>> _range_names(Bins("x", "number", [math.nextafter(99, 0), 99], special=[99]))
    ['< 99', '99', '> 99']
    """
    if not axis.edges:
        return [tr("any value")]
    if axis.quantity in ("month", "weekday"):
        return range_names(axis)
    below, above = zip(*(_both_sides(edge, axis) for edge in axis.edges), strict=True)
    between = [
        high.removeprefix("≤ ") if low == high.replace("≤", "≥") else f"{low}, {high}"
        for low, high in zip(above, below[1:], strict=False)
    ]
    return [below[0], *between, above[-1]]


def _both_sides(edge: float, axis: Bins) -> tuple[str, str]:
    if (code := np.nextafter(edge, np.inf)) in axis.special:
        return f"< {code:.15g}", f"≥ {code:.15g}"
    written = _written(edge, axis)
    # The learner puts a round edge between moments a hair below the start of its minute.
    if not axis.whole and 0 < -edge * _MILLISECONDS.get(axis.quantity, 0) % 60_000 < 0.5:
        return f"< {written}", f"≥ {written}"
    return f"≤ {written}", f"> {written}"


def _written(edge: float, axis: Bins) -> str:
    """A person applies the card by these, so each parts the rows just as the edge does."""
    edge = math.floor(edge) if axis.whole else edge
    if axis.quantity not in _MILLISECONDS:
        # The learner puts a round edge a hair above its number, for the sake of four-byte floats.
        short = float(f"{edge:.6g}")
        is_round = not axis.whole and short + abs(short) * float(np.finfo(np.float32).eps) == edge
        return f"{short if is_round else edge:.15g}"
    moment = np.datetime64(round(edge * _MILLISECONDS[axis.quantity]), "ms")
    day, _, time = str(np.datetime_as_string(moment, unit="auto")).partition("T")
    return (time or "00:00") if axis.quantity == "hour" else f"{day} {time}".strip()
