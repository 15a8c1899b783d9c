"""Choosing each number's bins, and coding every training row as bins and category slots."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise

import numpy as np

from tallybayes.data.quantities import QUANTITIES, Quantity
from tallybayes.data.schema import Column
from tallybayes.learning.runners import Runner
from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.folds import TrainingRows, pieces_of
from tallybayes.terms.category_finder import CategoryFinder
from tallybayes.terms.classic.categorical import Categorical
from tallybayes.terms.tuned.bins import BinFinder, Feature, NumberReader
from tallybayes.terms.tuned.trees import EMPTY

_SORTED_CELLS = 1 << 16
_COMPARED_ROWS = 2000
CALENDAR_LENGTHS: dict[Quantity, int] = {"month": 12, "weekday": 7}


@dataclass
class CodedRows:
    """The training rows as small whole numbers. The *inputs* are the features, then categories."""

    rows: TrainingRows
    features: list[Feature]
    # Features by rows: the numbers, and their bins.
    numbers: np.ndarray
    bins: np.ndarray
    # For each feature: +1 or -1 if its evidence for the second class may only rise or only fall.
    directions: np.ndarray
    categories: Categorical | None
    finder: CategoryFinder
    # Category columns by rows.
    slots: np.ndarray

    @property
    def columns(self) -> list[str]:
        """The column that each input reads."""
        return [feature.column for feature in self.features] + self.finder.columns

    def take(self, positions: np.ndarray) -> "CodedRows":
        """Some of the rows, in rising order."""
        if len(positions) == len(self.rows.labels):
            return self
        numbers, bins, slots = (
            own.take(positions, 1) for own in (self.numbers, self.bins, self.slots)
        )
        fewer = replace(
            self, rows=self.rows.take(positions), numbers=numbers, bins=bins, slots=slots
        )
        fewer.usable = self.usable
        return fewer

    @cached_property
    def usable(self) -> np.ndarray:
        """The inputs that vary, less those that sort the rows just as an earlier one does."""
        kept: list[int] = []
        by_first_rows: dict[bytes, list[np.ndarray]] = {}
        places = self.slots - self.finder.starts[:-1, None].astype(np.int32)
        for index, codes in enumerate([*self.bins, *places]):
            alike = by_first_rows.setdefault(codes[:_COMPARED_ROWS].tobytes(), [])
            varies = codes.min() < codes.max()
            if varies and not any(np.array_equal(codes, other) for other in alike):
                alike.append(codes)
                kept.append(index)
        return np.array(kept, int)


def code_rows(
    rows: TrainingRows,
    columns: list[Column],
    categories: Categorical | None,
    directions: dict[str, int],
) -> CodedRows:
    """`directions` are the monotone columns. Of such a date, only the date itself is used."""
    features = []
    for column in columns:
        quantities = QUANTITIES.get(column.type, ())
        if column.name in directions:
            quantities = quantities[:1]
        features += [Feature(column.name, quantity, [], low=0, high=0) for quantity in quantities]
    size = len(rows.order)
    numbers = _read_numbers(rows, features)
    if features:
        some_numbers = numbers[:, rows.some(constants.BIN_ROWS)]
        features = _with_bins(features, some_numbers, _bin_count(rows, len(features)), rows.threads)
        kept = _without_constant_hours(features)
        if len(kept) < len(features):
            features, numbers = [features[index] for index in kept], numbers[kept]
    bins, finder = np.empty(numbers.shape, np.uint8), BinFinder(features, EMPTY)

    def fill(tile: slice) -> None:
        bins[:, tile] = finder.find(numbers[:, tile].astype(np.float64))

    list(rows.threads.map(fill, pieces_of(slice(0, size), NumberReader(features).tile_rows)))

    if categories is None:
        category_finder, slots = CategoryFinder([], []), np.empty((0, size), np.int32)
    else:
        category_finder = CategoryFinder(categories.columns, categories.levels)
        slots = category_finder.find(rows.sample).slots_of_cells().T.take(rows.order, 1)
    signs = np.array([directions.get(feature.column, 0) for feature in features], np.int64)
    return CodedRows(rows, features, numbers, bins, signs, categories, category_finder, slots)


def _read_numbers(rows: TrainingRows, features: list[Feature]) -> np.ndarray:
    """Features by training rows. Plain float32 numbers stay so, since the sample may be large."""
    reader = NumberReader(features)
    blocks = reader.blocks(rows.sample)
    first = next(blocks)
    is_narrow = first[1].dtype == np.float32 and all(
        feature.quantity == "number" for feature in features
    )
    numbers = np.empty((len(features), rows.sample.rows), np.float32 if is_narrow else np.float64)

    def fill(block: tuple[slice, np.ndarray]) -> None:
        numbers[:, block[0]] = reader.read(block[1])

    def reorder(some: slice) -> None:
        numbers[some] = numbers[some].take(rows.order, 1)

    list(rows.threads.map(fill, chain([first], blocks)))
    if len(rows.order) != rows.sample.rows:
        return numbers.take(rows.order, 1)
    features_at_a_time = _SORTED_CELLS // len(rows.order) + 1
    list(rows.threads.map(reorder, pieces_of(slice(0, len(features)), features_at_a_time)))
    return numbers


def _without_constant_hours(features: list[Feature]) -> list[int]:
    """The places of the features, less the hour of a date column that has no time of day."""
    dates = {feature.column for feature in features if feature.quantity == "date"}
    return [
        index
        for index, feature in enumerate(features)
        if feature.edges or feature.quantity != "hour" or feature.column not in dates
    ]


def _bin_count(rows: TrainingRows, features: int) -> int:
    """Twice the square root of the observations: smoothing makes up for bins that are too fine."""
    affordable = constants.BIN_BUDGET / features / rows.classes
    wanted = 2 * rows.class_observations.sum() ** 0.5
    return int(np.clip(min(wanted, affordable), constants.FEWEST_BINS, EMPTY))


def _with_bins(
    features: list[Feature], numbers: np.ndarray, bins: int, threads: Runner
) -> list[Feature]:
    """Bins of about equal counts, where a frequent value takes one bin and no more."""

    def shapes_of(some: np.ndarray) -> Iterable[tuple[list[float], float, float, bool]]:
        ordered = np.sort(some, axis=1).astype(np.float64, copy=False)
        filled = (~np.isnan(ordered)).sum(1)
        is_whole = list(map(bool, ~np.any(ordered > np.floor(ordered), axis=1)))
        return zip(_edges(ordered, filled, bins), *_ranges(ordered, filled), is_whole, strict=True)

    step = _SORTED_CELLS // numbers.shape[1] + 1
    pieces = [numbers[start : start + step] for start in range(0, len(features), step)]
    shapes = chain.from_iterable(threads.map(shapes_of, pieces))
    binned = []
    for feature, shape in zip(features, shapes, strict=True):
        if length := CALENDAR_LENGTHS.get(feature.quantity):
            shape = [place + 0.5 for place in range(1, length)], 0.5, length + 0.5, True
        binned.append(Feature(feature.column, feature.quantity, *shape))
    return binned


def _edges(ordered: np.ndarray, filled: np.ndarray, bins: int) -> list[list[float]]:
    """For several sorted features at once, each with `filled` numbers and then its empty cells."""
    features, rows = ordered.shape
    # A run of equal values starts at each `first`; a feature's runs lie between its `bounds`.
    is_first = ~np.isnan(ordered)
    is_first[:, 1:] &= ordered[:, 1:] != ordered[:, :-1]
    first = np.flatnonzero(is_first)
    owner, values = first // rows, ordered.ravel()[first]
    bounds = np.searchsorted(owner, np.arange(features + 1))
    lengths = np.minimum(np.append(first[1:], is_first.size), owner * rows + filled[owner]) - first

    # Each run goes to the bin that holds its middle, and counts for one bin at most.
    masses = np.minimum(lengths, np.maximum(filled // bins, 1)[owner])
    before = np.append(0, masses.cumsum())
    middles = before[:-1] + masses / 2 - before[bounds][owner]
    bin_of_run = (middles * bins / np.diff(before[bounds])[owner]).astype(np.int64)
    has_room_for_all = (np.diff(bounds) <= bins)[owner[1:]]
    are_apart = (bin_of_run[1:] > bin_of_run[:-1]) | has_room_for_all
    cuts = np.flatnonzero(are_apart & (owner[1:] == owner[:-1]))

    below, above = values[cuts], values[cuts + 1]
    # Between neighbouring floats, the middle rounds to one of them.
    edges = np.where(below / 2 + above / 2 < above, below / 2 + above / 2, below).tolist()
    ends = np.searchsorted(owner[cuts], np.arange(features + 1)).tolist()
    return [edges[start:stop] for start, stop in pairwise(ends)]


def _ranges(ordered: np.ndarray, filled: np.ndarray) -> tuple[list[float], list[float]]:
    """The least and greatest values, but no further out than twice the span of the middle 99%."""
    last = np.maximum(filled - 1, 0)
    tail = np.minimum(filled // 200 + 1, last // 2)
    places = np.stack([0 * last, tail, last - tail, last], 1)
    least, low, high, greatest = np.nan_to_num(np.take_along_axis(ordered, places, 1)).T
    with np.errstate(over="ignore"):
        reach = np.where(high > low, 2 * (high - low), np.inf)
        return np.maximum(least, low - reach).tolist(), np.minimum(greatest, high + reach).tolist()
