"""Choosing bins, and the scales of the joint numbers, from a sample."""

from itertools import pairwise

import numpy as np

from tallybayes.data.hashing import shuffled_ranks
from tallybayes.data.labelled import Labelled
from tallybayes.data.schema import Column
from tallybayes.kernels.products import summed_products
from tallybayes.terms.tuned.bins import MAX_BINS, Feature, Reading
from tallybayes.terms.tuned.grid import Grid
from tallybayes.terms.tuned.joint import MAX_NUMBERS, Scale

_MIN_BINS = 8
_SORTED_CELLS = 1 << 16
# The most counts that the bins, and the most sums that the bells, may take.
_BIN_BUDGET = 1 << 21
_BELL_BUDGET = 1 << 17
# Scales are judged on this many rows.
_SCALE_ROWS = 4000
_CALENDAR_LENGTHS = {"month": 12, "weekday": 7}


def readings_of(columns: list[Column]) -> tuple[list[str], list[Reading]]:
    """The column and reading of each feature."""
    by_type: dict[str, list[Reading]] = {"number": ["number"], "date": ["date", "month", "weekday"]}
    features = [(it.name, reading) for it in columns for reading in by_type.get(it.type, ())]
    return [name for name, _ in features], [reading for _, reading in features]


def choose_bins(
    names: list[str], readings: list[Reading], numbers: np.ndarray, classes: int
) -> list[Feature]:
    """Bins of about equal counts, where a frequent value takes one bin and no more."""
    rows = numbers.shape[1]
    bins = int(np.clip(min(2 * rows**0.5, _BIN_BUDGET / len(names) / classes), _MIN_BINS, MAX_BINS))
    shapes: list[tuple[list[float], float, float]] = []
    step = _SORTED_CELLS // rows + 1
    for start in range(0, len(names), step):
        ordered = np.sort(numbers[start : start + step], axis=1)
        filled = (ordered == ordered).sum(1)
        shapes += zip(_edges(ordered, filled, bins), *_ranges(ordered, filled), strict=True)
    features = []
    for name, reading, shape in zip(names, readings, shapes, strict=True):
        if length := _CALENDAR_LENGTHS.get(reading):
            shape = [place + 0.5 for place in range(1, length)], 0.5, length + 0.5
        features.append(Feature(name, reading, *shape))
    return features


def _edges(ordered: np.ndarray, filled: np.ndarray, bins: int) -> list[list[float]]:
    """For several sorted features at once, each with `filled` numbers and then its empty cells."""
    features, rows = ordered.shape
    # A run of equal values starts at each `first`; a feature's runs lie between its `bounds`.
    is_first = ordered == ordered
    is_first[:, 1:] &= ordered[:, 1:] != ordered[:, :-1]
    first = np.flatnonzero(is_first)
    owner, values = first // rows, ordered.ravel()[first]
    bounds = np.searchsorted(owner, np.arange(features + 1))
    lengths = np.minimum(np.append(first[1:], is_first.size), owner * rows + filled[owner]) - first
    # Each run goes to the bin that holds its middle, and counts for one bin at most.
    masses = np.minimum(lengths, np.maximum(filled // bins, 1)[owner])
    before = np.append(0, masses.cumsum())
    middles = before[:-1] + masses / 2 - before[bounds][owner]
    places = (middles * bins / np.diff(before[bounds])[owner]).astype(np.int64)
    apart = (places[1:] > places[:-1]) | (np.diff(bounds) <= bins)[owner[1:]]
    cuts = np.flatnonzero(apart & (owner[1:] == owner[:-1]))
    below, above = values[cuts], values[cuts + 1]
    # Between neighbouring floats, the middle rounds to one of them.
    edges = np.where(below / 2 + above / 2 < above, below / 2 + above / 2, below).tolist()
    ends = np.searchsorted(owner[cuts], np.arange(features + 1)).tolist()
    return [edges[start:stop] for start, stop in pairwise(ends)]


def _ranges(ordered: np.ndarray, filled: np.ndarray) -> tuple[list[float], list[float]]:
    """The least and greatest values, unless they lie very far beyond the rest."""
    last = np.maximum(filled - 1, 0)
    tail = np.minimum(filled // 200 + 1, last // 2)
    places = np.stack([0 * last, tail, last - tail, last], 1)
    least, low, high, greatest = np.nan_to_num(np.take_along_axis(ordered, places, 1)).T
    with np.errstate(over="ignore"):
        reach = np.where(high > low, 2 * (high - low), np.inf)
        return np.maximum(least, low - reach).tolist(), np.minimum(greatest, high + reach).tolist()


def choose_scales(
    grid: Grid, usable: np.ndarray, numbers: np.ndarray, distinct: np.ndarray, sample: Labelled
) -> list[Scale]:
    """The joint numbers: those of the `usable` features that vary and are mostly filled."""
    if not len(usable):
        return []
    rows = distinct[shuffled_ranks(np.arange(len(distinct))) * len(distinct) < _SCALE_ROWS]
    numbers, labels, ranges = numbers.take(rows, 1), sample.labels[rows], grid.ranges
    # Ranges near the limits of a float cannot be scaled.
    widths = ranges[:, 1] / 2 - ranges[:, 0] / 2
    fits = (widths > 1e-150) & (widths < 1e150) & ((numbers == numbers).mean(1) > 0.5)
    fits &= [it.reading not in _CALENDAR_LENGTHS for it in grid.features]
    if not (chosen := usable[fits[usable]]).size:
        return []
    lows, highs = ranges[chosen].T[:, :, None]
    above = np.clip(numbers[chosen], lows, highs) - lows
    z, centres, spreads = _standardised(above)
    shifts = 0.1 * centres + 1e-9 * widths[chosen]
    logs, log_centres, log_spreads = _standardised(np.log(above + shifts[:, None]))
    skew, log_skew = ((it * it * it).mean(1) for it in (z, logs))
    logged = (skew > 1) & (abs(log_skew) < skew / 3)
    z[logged] = logs[logged]
    centres = np.where(logged, log_centres, centres + lows[:, 0])
    spreads = np.where(logged, log_spreads, spreads)
    keep = np.flatnonzero(spreads > 0)
    keep = keep[_leading(z[keep], labels, sample.classes)]
    if not keep.size:
        return []
    links = summed_products(z[keep], np.array([0, len(labels)]))[0] / len(labels)
    np.fill_diagonal(links, 0)
    partners = abs(links).argmax(1)
    fields = (it[keep].tolist() for it in (chosen, centres, spreads, shifts * logged))
    return list(map(Scale, *fields, partners.tolist(), links[range(len(keep)), partners].tolist()))


def _standardised(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With zero for empty cells; and the centres and spreads."""
    known = numbers == numbers
    filled, values = known.sum(1), np.where(known, numbers, 0)
    centres = values.sum(1) / filled
    gaps = (values - centres[:, None]) * known
    spreads = np.sqrt(np.einsum("jn,jn->j", gaps, gaps) / filled)
    spreads[spreads < 1e-9 * abs(centres)] = 0
    return gaps / np.where(spreads > 0, spreads, 1)[:, None], centres, spreads


def _leading(z: np.ndarray, labels: np.ndarray, classes: int) -> np.ndarray:
    """The numbers that a bell has room for, those that best part the classes first.

    Picking the best of much noise would flatter it, so only those that beat chance go first.
    """
    room = min(MAX_NUMBERS, int((_BELL_BUDGET / classes) ** 0.5))
    cells = (np.arange(len(z))[:, None] * classes + labels).ravel()
    sums = np.bincount(cells, z.ravel(), len(z) * classes).reshape(len(z), classes)
    between = (sums**2 / np.maximum(np.bincount(labels, minlength=classes), 1)).sum(1)
    surprise = np.log(len(z) + 1)
    chance = classes - 1 + 2 * np.sqrt((classes - 1) * surprise) + 2 * surprise
    return np.argsort(-between * (between > chance), kind="stable")[:room]
