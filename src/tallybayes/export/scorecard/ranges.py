"""Names for a scorecard's lines. A person applies the card by them, so no edge is rounded."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tallybayes.data.quantities import MILLISECONDS_A_DAY, MILLISECONDS_AN_HOUR, Quantity
from tallybayes.data.values import Level
from tallybayes.errors import tr
from tallybayes.model.cell_names import range_names
from tallybayes.terms.forms import Axis, Bins

_MILLISECONDS = {"date": MILLISECONDS_A_DAY, "hour": MILLISECONDS_AN_HOUR}


def characteristic_name(axis: Axis) -> str:
    """The column's name, and what is read from it if that is part of a date."""
    if isinstance(axis, Bins) and axis.quantity not in ("number", "date"):
        return f"{axis.column} ({axis.quantity})"
    return axis.column


def exact_ranges(axis: Bins) -> list[str]:
    """The axis's ranges, without the empty cell. The first and last are open-ended.

    >>> exact_ranges(Bins("x", "number", [0.25, 10]))
    ['≤ 0.25', '> 0.25, ≤ 10', '> 10']
    >>> exact_ranges(Bins("x", "hour", [8.5]))
    ['≤ 08:30', '> 08:30']
    """
    if not axis.edges:
        return [tr("any value")]
    if axis.quantity in ("month", "weekday"):
        return range_names(axis)
    edges = list(map(math.floor, axis.edges)) if axis.whole else axis.edges
    ends = [_written(edge, axis.quantity) for edge in edges]
    between = [f"> {low}, ≤ {high}" for low, high in pairwise(ends)]
    return [f"≤ {ends[0]}", *between, f"> {ends[-1]}"]


def _written(edge: float, quantity: Quantity) -> str:
    if quantity not in _MILLISECONDS:
        return f"{edge:.15g}"
    moment = np.datetime64(round(edge * _MILLISECONDS[quantity]), "ms")
    day, _, time = str(np.datetime_as_string(moment, unit="auto")).partition("T")
    return (time or "00:00") if quantity == "hour" else f"{day} {time}".strip()


def listed_values(values: Sequence[Level]) -> str:
    """Categories with commas between them. One that holds a comma is put in quotes."""
    return ", ".join(f'"{value}"' if "," in str(value) else str(value) for value in values)
