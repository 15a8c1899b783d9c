"""Names for values and for the cells of an axis, as a reader would write them: "2 to 4", "Mon"."""

import datetime as dt
import math
from dataclasses import replace

import numpy as np

from tallybayes.data.values import spelled, spelled_time
from tallybayes.errors import joined, tr, translatable
from tallybayes.terms.forms import Axis, Bins, Categories, Gap, Reading

_MONTHS = translatable("Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec")
_WEEKDAYS = translatable("Mon Tue Wed Thu Fri Sat Sun")
_CALENDAR_RANGES: dict[Reading, tuple[float, float]] = {"month": (1, 12), "weekday": (1, 7)}
_VALUES_NAMED = 4
_FEWEST_DIGITS = 4


def part_name(columns: tuple[str, ...]) -> str:
    """The part that has no columns is that of known subjects."""
    return " × ".join(columns) if columns else "(known subjects)"


def shown_cell(cell: object) -> str:
    """A cell as its owner would write it."""
    if cell is None:
        return tr("(empty)")
    if isinstance(cell, np.ndarray) or (isinstance(cell, list) and float in map(type, cell)):
        return tr("({count:,} numbers)", count=len(cell))
    if isinstance(cell, dt.datetime) and cell.time() == dt.time():
        return str(cell.date())
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        is_year = 1900 <= cell <= 2100 and cell == int(cell)
        return f"{cell:.0f}" if is_year else f"{cell:,.12g}"
    return str(cell)


def cell_names(axis: Axis) -> list[str]:
    """A short name for every cell, the empty one included."""
    return [*(_bin_names(axis) if isinstance(axis, Bins) else _category_names(axis)), tr("(empty)")]


def _bin_names(bins: Bins) -> list[str]:
    """A special code at either end is named by itself, and the range beside it is open-ended.

    >>> _bin_names(Bins("days", "number", [-4444, 2.5, 9.5], True, -8888, 30, special=[-8888]))
    ['-8,888', 'up to 2', '3 to 9', '10 to 30']
    """
    if bins.edges and bins.special and bins.special[0] <= bins.edges[0]:
        rest = replace(bins, edges=bins.edges[1:], low=-math.inf, special=bins.special[1:])
        return [quantity_name(bins.special[0], bins.quantity), *_bin_names(rest)]
    if bins.edges and bins.special and bins.special[-1] > bins.edges[-1]:
        rest = replace(bins, edges=bins.edges[:-1], high=math.inf, special=bins.special[:-1])
        return [*_bin_names(rest), quantity_name(bins.special[-1], bins.quantity)]
    return range_names(_rounded(bins))


def range_names(bins: Bins) -> list[str]:
    """A name for each range of numbers. The empty cell is not among them.

    >>> range_names(Bins("children", "number", [0.5, 1.5, 4.5], whole=True, low=0, high=9))
    ['0', '1', '2 to 4', '5 to 9']
    >>> range_names(Bins("price", "number", [2.5, 10]))
    ['up to 2.5', '2.5 to 10', 'over 10']
    """
    low, high = _CALENDAR_RANGES.get(bins.quantity, (bins.low, bins.high))
    if bins.edges:
        # Updates may have brought values beyond the range that was known when the edges were set.
        low = low if low <= bins.edges[0] else -math.inf
        high = high if high > bins.edges[-1] else math.inf
    firsts, lasts = [low, *bins.edges], [*bins.edges, high]
    is_whole = bins.whole or bins.quantity in _CALENDAR_RANGES
    if is_whole:
        firsts[1:] = [math.floor(edge) + 1 for edge in bins.edges]
        lasts[:-1] = map(math.floor, bins.edges)
    return [
        _range_name(first, last, bins.quantity, is_whole)
        for first, last in zip(firsts, lasts, strict=True)
    ]


def is_amount(quantity: Reading) -> bool:
    """True for what is written as a plain number."""
    return quantity == "number" or isinstance(quantity, Gap)


def quantity_name(value: float, quantity: Reading) -> str:
    """One number, date, month, weekday or time of day."""
    if quantity in _CALENDAR_RANGES:
        names = tr(_MONTHS if quantity == "month" else _WEEKDAYS).split()
        return names[(round(value) - 1) % len(names)]
    if quantity == "hour":
        return spelled_time(value)
    return spelled(value, quantity == "date")


def _rounded(bins: Bins) -> Bins:
    """With the ends of the ranges in as few digits as still tell them all apart."""
    if bins.whole or not is_amount(bins.quantity):
        return bins
    ends = [bins.low, *bins.edges, bins.high]
    for digits in range(_FEWEST_DIGITS, 7):
        low, *edges, high = rounded = [float(f"{end:.{digits}g}") for end in ends]
        if len(set(rounded)) == len(set(ends)):
            return replace(bins, edges=edges, low=low, high=high)
    return bins


def _range_name(first: float, last: float, quantity: Reading, is_whole: bool) -> str:
    if math.isinf(first) and math.isinf(last):
        return tr("any value")
    if math.isinf(first):
        return tr("up to {last}", last=quantity_name(last, quantity))
    start = quantity_name(first, quantity)
    if math.isinf(last) and quantity == "date":
        return tr("{first} or later", first=start)
    if math.isinf(last):
        return tr("{first} or more", first=start) if is_whole else tr("over {first}", first=start)
    stop = quantity_name(last, quantity)
    return (
        start if start == stop or first > last else tr("{first} to {last}", first=start, last=stop)
    )


def _category_names(axis: Categories) -> list[str]:
    members: list[list[object]] = [[] for _ in range(axis.size)]
    members[axis.other].append(tr("(other)"))
    for value, cell in zip(axis.values, axis.cells.tolist(), strict=True):
        members[cell].append(value)
    return [
        str(values[0]) if len(values) == 1 else joined(values, _VALUES_NAMED)
        for values in members[:-1]
    ]
