"""Choosing each number's bins, and coding every training row as bins and category slots."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, repeat

import msgspec
import numpy as np

from tallybayes.data.schema import Column
from tallybayes.data.spelling import Matcher
from tallybayes.data.values import QUANTITIES, Level
from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.tallies import count_cells
from tallybayes.learning.runners import Runner
from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.constants import (
    CODES_AT_AN_END,
    FEWEST_CODE_ROWS,
    FEWEST_TAIL_ROWS,
    OUTLIER_REACH,
    TAIL_HALVINGS,
    TAIL_PART,
)
from tallybayes.learning.tuned.dates import CALENDAR_LENGTHS, with_unseen_times
from tallybayes.learning.tuned.folds import TrainingRows, pieces_of
from tallybayes.learning.tuned.gaps import gap_ends
from tallybayes.learning.tuned.monotone import Monotone
from tallybayes.terms.classic.categorical import Categorical
from tallybayes.terms.forms import Gap, Reading
from tallybayes.terms.lookup import CategoryFinder
from tallybayes.terms.tuned.bins import BinFinder, Feature, NumberReader
from tallybayes.terms.tuned.histograms import saving_by_parting
from tallybayes.terms.tuned.trees import EMPTY

# A thread sorts or reorders about this many cells at a time.
_SORTED_CELLS = 1 << 16
# The minutes in one unit of a date or an hour, and the steps in minutes that a cut is rounded to.
_ROUND_MOMENTS: dict[Reading, tuple[int, list[int]]] = {
    "date": (1440, [1, 60, 1440]),
    "hour": (60, [1, 5, 15, 60]),
}
# Two inputs are compared in full only if they agree on so many first rows.
_COMPARED_ROWS = 2000
# This leaves codes for the bins that the tails, special codes, or earlier and later dates add.
MOST_BINS = EMPTY - 2 * (CODES_AT_AN_END + TAIL_HALVINGS) - 2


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
    # For each monotone category column, its values in rising favour of the second class.
    ladders: dict[str, list[Level]]
    categories: Categorical | None
    finder: CategoryFinder
    # Category columns by rows: each cell's slot within its own column.
    slots: np.ndarray

    def codes_of(self, index: int) -> np.ndarray:
        """One input's bins or slots."""
        return self.bins[index] if index < len(self.bins) else self.slots[index - len(self.bins)]

    @cached_property
    def columns(self) -> list[str]:
        """The column that each input reads."""
        return [feature.column for feature in self.features] + self.finder.columns

    @cached_property
    def sizes(self) -> np.ndarray:
        """About how many bins or values each input has."""
        return np.array([*(len(one.edges) for one in self.features), *np.diff(self.finder.starts)])

    @cached_property
    def monotone_codes(self) -> dict[int, np.ndarray]:
        """For each monotone input, its bins or its places among its values, in the same order."""
        codes = {
            int(index): self.features[index].ordinary_bins[:: self.directions[index]]
            for index in np.flatnonzero(self.directions)
        }
        for name, ladder in self.ladders.items():
            assert self.categories
            found = Matcher(self.categories.categories()[name], fold=True).find(ladder)
            codes[self.columns.index(name)] = found[found >= 0]
        return codes

    @cached_property
    def passing(self) -> list[int]:
        """The dates that say something about their own days, and nothing about later ones."""
        return [i for i, one in enumerate(self.features) if one.quantity == "date" and one.unseen]

    def take(self, positions: np.ndarray) -> "CodedRows":
        """Some of the rows, in rising order."""
        if len(positions) == len(self.rows.labels):
            return self
        numbers, bins, slots = (
            own.take(positions, 1) for own in (self.numbers, self.bins, self.slots)
        )
        rows = self.rows.take(positions)
        fewer = replace(self, rows=rows, numbers=numbers, bins=bins, slots=slots)
        fewer.usable = self.usable
        return fewer

    @cached_property
    def usable(self) -> np.ndarray:
        """The inputs that vary, less those that sort the rows just as an earlier one does."""
        kept: list[int] = []
        by_first_rows: dict[bytes, list[np.ndarray]] = {}
        for index, codes in enumerate([*self.bins, *self.slots]):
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
    monotone: Monotone,
    single_columns: bool,
) -> CodedRows:
    """With `single_columns` no gap is read, and edges are such as a person could write down."""
    if categories is None:
        finder, slots = CategoryFinder([], []), np.empty((0, len(rows.order)), np.int32)
    else:
        finder = CategoryFinder(categories.columns, categories.levels)
        slots = finder.find(rows.sample).slots_of_cells().T.take(rows.order, 1)
        slots -= finder.starts[:-1, None].astype(np.int32)

    features = [
        Feature(column.name, reading, [], low=0, high=0)
        for column in columns
        for reading in _readings(column, column.name in monotone.directions)
    ]
    numbers = _read_numbers(rows, features)
    if features and not single_columns:
        features, numbers = _with_gaps(features, numbers, rows, monotone)
    if features:
        some_numbers = numbers[:, rows.draw(constants.BIN_ROWS)]
        features = with_bins(features, some_numbers, _bin_count(rows, len(features)), rows.threads)
        if single_columns:
            features = list(map(_with_round_edges, features, some_numbers))
        kept = with_unseen_times(features, numbers, slots, rows, monotone.directions)
        if len(kept) < len(features):
            numbers = numbers[list(kept)]
        features = list(kept.values())
    bins = find_bins(features, numbers, rows.threads)
    features = [
        _with_special_codes(feature, own, rows, feature.column in monotone.directions)
        for feature, own in zip(features, bins, strict=True)
    ]
    signs = np.array([monotone.directions.get(one.column, 0) for one in features], np.int64)
    ladders = {name: own for name, own in monotone.ladders.items() if name in finder.columns}
    return CodedRows(rows, features, numbers, bins, signs, ladders, categories, finder, slots)


def _readings(column: Column, is_monotone: bool) -> Sequence[Reading]:
    """The numbers that are read from a column. Of a monotone date, that is only the date itself."""
    if column.type == "vector":
        return range(column.length)
    readings = QUANTITIES.get(column.type, ())
    return readings[:1] if is_monotone else readings


def _with_gaps(
    features: list[Feature], numbers: np.ndarray, rows: TrainingRows, monotone: Monotone
) -> tuple[list[Feature], np.ndarray]:
    some_numbers = numbers[:, rows.draw(constants.GAP_ROWS)]
    if not (ends := gap_ends(features, some_numbers, monotone.directions)):
        return features, numbers
    gaps = [
        msgspec.structs.replace(features[lower], quantity=Gap(features[higher].column))
        for lower, higher in ends
    ]
    sizes = [np.subtract(numbers[higher], numbers[lower], dtype=float) for lower, higher in ends]
    return features + gaps, np.vstack([numbers, *sizes])


def find_bins(features: list[Feature], numbers: np.ndarray, threads: Runner) -> np.ndarray:
    """The bin of each number. Both are features by rows."""
    bins, finder = np.empty(numbers.shape, np.uint8), BinFinder(features, EMPTY)

    def fill(tile: slice) -> None:
        bins[:, tile] = finder.find(numbers[:, tile].astype(np.float64))

    list(threads.map(fill, pieces_of(slice(0, numbers.shape[1]), NumberReader(features).tile_rows)))
    return bins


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


def _bin_count(rows: TrainingRows, features: int) -> int:
    affordable = constants.BIN_BUDGET / features / rows.classes
    wanted = constants.BINS_PER_ROOT * rows.effective_size**0.5
    steps = np.round(constants.BIN_COUNT_STEPS * np.log2(min(wanted, affordable) + 1))
    count = 2 ** (steps / constants.BIN_COUNT_STEPS)
    return int(np.clip(count, constants.FEWEST_BINS, MOST_BINS))


def with_bins(
    features: list[Feature], numbers: np.ndarray, bins: int, threads: Runner
) -> list[Feature]:
    """Bins of about equal counts, finer in the tails. A frequent value takes one bin and no more.

    The frequent values at either end may be special codes, so each has a bin to itself. They are
    listed in `special`, for `_with_special_codes` to judge.
    """

    def binned(some: slice) -> list[Feature]:
        return list(map(_with_bins, features[some], np.sort(numbers[some]), repeat(bins)))

    pieces = pieces_of(slice(0, len(features)), _SORTED_CELLS // numbers.shape[1] + 1)
    return list(chain.from_iterable(threads.map(binned, pieces)))


def _with_bins(feature: Feature, ordered: np.ndarray, bins: int) -> Feature:
    if length := CALENDAR_LENGTHS.get(feature.quantity):
        edges = [place + 0.5 for place in range(1, length)]
        return Feature(feature.column, feature.quantity, edges, 0.5, length + 0.5, whole=True)
    cuts, ends, low, high, whole = _find_edges(ordered.astype(np.float64, copy=False), bins)
    return Feature(feature.column, feature.quantity, cuts.tolist(), low, high, whole, ends.tolist())


@kernel
def _find_edges(
    ordered: np.ndarray, bins: int
) -> tuple[np.ndarray, np.ndarray, float, float, bool]:
    """The edges, the frequent values at the ends, the range, and whether all numbers are whole.

    `ordered` is sorted, with NaN last. The range leaves out numbers far beyond the middle 99%.
    """
    # Each run of equal values starts at one of the `firsts`.
    firsts, runs, filled = np.empty(len(ordered) + 1, np.int64), 0, 0
    while filled < len(ordered) and not np.isnan(ordered[filled]):
        firsts[runs] = filled
        runs += filled == 0 or ordered[filled] != ordered[filled - 1]
        filled += 1
    firsts[runs] = filled
    # A run counts for one bin at most, and goes to the bin that holds its middle.
    most, total = max(filled // bins, 1), 0
    for run in range(runs):
        total += min(firsts[run + 1] - firsts[run], most)

    edges, ends = np.empty(EMPTY), np.empty(2 * CODES_AT_AN_END)
    edge_count = end_count = before = last_bin = 0
    is_whole, after_code = True, False
    for run in range(runs):
        value, length = ordered[firsts[run]], firsts[run + 1] - firsts[run]
        middle = (before + min(length, most) / 2) * bins / total
        own_bin, from_end = int(middle), min(middle, bins - middle)
        # The bin at either end is halved again and again, as far as it has the rows.
        for halvings in range(1, TAIL_HALVINGS + 1):
            if from_end < 0.5**halvings and most >> halvings >= FEWEST_TAIL_ROWS:
                own_bin += 1 if middle > 1 else -1
        is_at_an_end = min(run, runs - 1 - run) < CODES_AT_AN_END < runs / 2
        may_be_code = is_at_an_end and length >= FEWEST_CODE_ROWS
        if run and (own_bin > last_bin or runs <= bins or may_be_code or after_code):
            below = ordered[firsts[run] - 1]
            # Between neighbouring floats, the middle rounds to one of them.
            edges[edge_count] = below / 2 + value / 2 if below / 2 + value / 2 < value else below
            edge_count += 1
        if may_be_code:
            ends[end_count] = value
            end_count += 1
        is_whole &= value == np.floor(value)
        before, last_bin, after_code = before + min(length, most), own_bin, may_be_code

    least = greatest = 0.0
    if filled:
        tail = min(filled // TAIL_PART + 1, (filled - 1) // 2)
        low, high = ordered[tail], ordered[filled - 1 - tail]
        reach = OUTLIER_REACH * (high - low) if high > low else np.inf
        least, greatest = max(ordered[0], low - reach), min(ordered[filled - 1], high + reach)
    return edges[:edge_count], ends[:end_count], least, greatest, is_whole


def _with_special_codes(
    feature: Feature, bins: np.ndarray, rows: TrainingRows, is_monotone: bool
) -> Feature:
    """Of the frequent values at the ends, those that are no plausible value of the quantity.

    Such a value lies far from the rest. Or it breaks their trend, and lies beyond a gap or is a
    whole number below zero where no other is. A code is exempt from a monotone rule, so there a
    gap is not enough.
    """
    # The ordinary values lie between the edges that the codes at either end could not have set.
    inner = feature.edges[CODES_AT_AN_END:-CODES_AT_AN_END]
    if feature.quantity != "number" or len(inner) < 2:
        return msgspec.structs.replace(feature, special=[])
    special = []
    for value in feature.special:
        near, next_in = inner[:2] if value < inner[0] else inner[:-3:-1]
        distance, reach = abs(value - near), constants.FAR_FROM_THE_REST
        has_gap = distance > reach / 2 * abs(near - next_in) and not is_monotone
        is_odd = has_gap or (value < 0 <= inner[0] and value.is_integer())
        if distance > reach * (inner[-1] - inner[0]) or (
            is_odd and _breaks_trend(feature, value, bins, rows)
        ):
            special.append(value)
    return msgspec.structs.replace(feature, special=special)


def _breaks_trend(feature: Feature, value: float, bins: np.ndarray, rows: TrainingRows) -> bool:
    """Whether a value near an end has other class rates than twice as many rows further in."""
    counts = count_cells(
        bins[:, None], np.zeros(1, int), EMPTY + 1, rows.labels, rows.weights, rows.classes
    )
    counts = counts[: len(feature.edges) + 1] / rows.units
    own, sizes = np.searchsorted(feature.edges, value), counts.sum(1)
    inward = slice(own + 1, None) if 2 * own < len(counts) else slice(own - 1, None, -1)
    reach = np.searchsorted(sizes[inward].cumsum(), 2 * sizes[own]) + 1
    saving = saving_by_parting(counts[own], counts[inward][:reach].sum(0))
    return saving > constants.CLEAR_NATS + counts.shape[1]


def _roundings(feature: Feature) -> Iterator[np.ndarray]:
    """The edges, each time more coarsely rounded."""
    edges = np.array(feature.edges)
    if feature.quantity != "number":
        minutes_in_one, steps = _ROUND_MOMENTS[feature.quantity]
        for step in steps:
            # A hair below, so that a day or an hour starts its range.
            yield (np.round(edges * minutes_in_one / step) * step - 4e-6) / minutes_in_one
        return
    exact = np.floor(edges) if feature.whole else edges
    for digits in range(6, constants.ROUND_EDGE_DIGITS - 1, -1):
        rounded = np.array([float(f"{edge:.{digits}g}") for edge in exact])
        # A value on the edge stays below it even if it has passed through a float32.
        yield rounded + (0.5 if feature.whole else np.abs(rounded) * np.finfo(np.float32).eps)


def _with_round_edges(feature: Feature, numbers: np.ndarray) -> Feature:
    """Round each edge as far as it can go without passing half the rows of a neighbouring bin."""
    if feature.quantity != "number" and (feature.whole or feature.quantity not in _ROUND_MOMENTS):
        return feature
    ordered, edges = np.sort(numbers[~np.isnan(numbers)]).astype(float), np.array(feature.edges)
    below = np.searchsorted(ordered, edges, "right")
    sizes = np.diff([0, *below, len(ordered)])
    slack = np.minimum(sizes[:-1], sizes[1:]) / 2
    # A value that may be a special code keeps its bin to itself.
    slack[np.isin(np.arange(len(edges)), [*feature.special_bins, *feature.special_bins - 1])] = 1
    for rounded in _roundings(feature):
        moved = np.abs(np.searchsorted(ordered, rounded, "right") - below)
        edges = np.where(moved < slack, rounded, edges)
    return msgspec.structs.replace(feature, edges=edges.tolist())
