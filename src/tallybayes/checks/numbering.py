"""Tallies of the number columns that may only number the rows.

They take bounded memory and add across batches, so a table gets one verdict however it is read.
"""

from collections.abc import Sequence

import msgspec
import numpy as np

from tallybayes.checks.column_names import names_a_quantity, names_an_identifier
from tallybayes.data.batch import Batch
from tallybayes.data.hashing import mixed

# A column is judged by this many of its distinct values, and screened by this many first rows.
_SAMPLE_SIZE, _HEAD_ROWS = 256, 100
# A number may stand on several rows: in copies, in loads, or in snapshots of one subject.
_MOST_ROWS_PER_VALUE = 25
# The distinct values needed with a telling name; for 1, 2, 3...; and for any other series.
FEWEST_NAMED, _FEWEST_COUNTED, FEWEST_VALUES = 5, 10, 20
# Values that repeat could be a sorted measurement, unless they are this many.
_FEWEST_REPEATED = 100
_YEARS = (1800, 2100)


class Numbering(msgspec.Struct, forbid_unknown_fields=True):
    """What is known of a column of whole numbers."""

    rows: int = 0
    low: float = 0.0
    high: float = 0.0
    # The rows whose value is above every earlier one, and those whose value is below.
    new_highs: float = 0.0
    new_lows: float = 0.0
    # The distinct values with the smallest hashes, which are a random sample of them.
    sample: list[float] = []

    @classmethod
    def of(cls, values: np.ndarray) -> "Numbering":
        if not len(values):
            return cls()
        highs, lows = _new_highs(values), _new_highs(-values)
        low, high = float(values.min()), float(values.max())
        return cls(len(values), low, high, highs, lows, _sampled(values))

    def followed_by(self, later: "Numbering") -> "Numbering":
        if not (self.rows and later.rows):
            return self if self.rows else later
        # Only the part of the later range that lies outside ours can hold new highs or lows.
        width = later.high - later.low + 1
        above = min(max((later.high - self.high) / width, 0), 1)
        below = min(max((self.low - later.low) / width, 0), 1)
        return Numbering(
            self.rows + later.rows,
            min(self.low, later.low),
            max(self.high, later.high),
            self.new_highs + above * later.new_highs,
            self.new_lows + below * later.new_lows,
            _sampled(np.array(self.sample + later.sample)),
        )

    @property
    def distinct(self) -> float:
        """Exact for few values. Otherwise (k - 1) / (the k-th smallest hash), within about 6%."""
        if len(self.sample) < _SAMPLE_SIZE:
            return len(self.sample)
        largest_hash = max(float(_hashes(np.array(self.sample)).max()), 1) / 2**64
        return min((_SAMPLE_SIZE - 1) / largest_hash, self.rows, self.high - self.low + 1)

    def may_number_rows(self, name: str) -> bool:
        """False once no further rows could make the column an identifier."""
        if self.distinct * _MOST_ROWS_PER_VALUE < self.rows:
            return False
        return self._follows_order() or names_an_identifier(name)

    def numbers_rows(self, name: str) -> bool:
        """Whether the column's name, or its following the table's order, marks an identifier."""
        distinct = self.distinct
        is_named = names_an_identifier(name)
        if is_named and distinct >= max(FEWEST_NAMED, self.rows / 2):
            return True
        if distinct < _FEWEST_COUNTED or not self._follows_order():
            return False
        counts_up = self.low in (0, 1)
        if distinct < 0.8 * self.rows:
            return distinct >= _FEWEST_REPEATED and (is_named or (counts_up and self._is_even()))
        if distinct < FEWEST_VALUES:
            return counts_up and self.high <= self.rows + 1
        are_years = _YEARS[0] <= self.low and self.high <= _YEARS[1]
        return self._is_even() and not are_years

    def _follows_order(self) -> bool:
        """Whether values first appear in order. The margin allows for an estimated `distinct`."""
        return max(self.new_highs, self.new_lows) >= 0.75 * self.distinct

    def _is_even(self) -> bool:
        """Numbers that were given out in turn fill their range evenly; measurements bunch up.

        This is the Kolmogorov-Smirnov test against the uniform law, at about the 1% level.
        """
        places = (np.sort(self.sample) - self.low) / max(self.high - self.low, 1)
        distance = np.abs(places - np.linspace(0, 1, len(places))).max()
        return bool(distance < 1.63 / np.sqrt(len(places)))


# By column. One that has shown itself to be something else drops out for good.
Numberings = dict[str, Numbering]


def tally_numberings(batch: Batch, names: Sequence[str]) -> Numberings:
    """The tallies of those columns that may number the rows of the batch."""
    numberings = {}
    for name in _screened(batch, list(names)):
        values = batch.numbers([name])[:, 0].astype(np.float64)
        values = values[np.isfinite(values)]
        if (values == np.floor(values)).all():
            numberings[name] = Numbering.of(values)
    return _still_possible(numberings)


def merge_numberings(earlier: Numberings, later: Numberings) -> Numberings:
    both = {name: earlier[name].followed_by(later[name]) for name in earlier if name in later}
    return _still_possible(both)


def _still_possible(numberings: Numberings) -> Numberings:
    return {name: tally for name, tally in numberings.items() if tally.may_number_rows(name)}


def _screened(batch: Batch, names: list[str]) -> list[str]:
    """Nearly every column is cleared by its first rows, which saves reading the rest."""
    if not names:
        return []
    head = (batch.take(slice(_HEAD_ROWS)) if batch.rows > _HEAD_ROWS else batch).numbers(names)
    is_whole = ~(head > np.floor(head)).any(0)
    if not is_whole.any():
        return []
    rises, falls = (head[1:] > head[:-1]).sum(0), (head[1:] < head[:-1]).sum(0)
    onward, back = np.maximum(rises, falls), np.minimum(rises, falls)
    is_in_order = (back <= 1 + onward / 4) & ((onward + 1) * _MOST_ROWS_PER_VALUE >= len(head))
    return [
        name
        for name, whole, in_order in zip(
            names, is_whole.tolist(), is_in_order.tolist(), strict=True
        )
        if whole and (names_an_identifier(name) or (in_order and not names_a_quantity(name)))
    ]


def _new_highs(values: np.ndarray) -> float:
    """How many values are above all those before them."""
    return 1.0 + np.count_nonzero(values[1:] > np.maximum.accumulate(values)[:-1])


def _hashes(values: np.ndarray) -> np.ndarray:
    return mixed((values + 0.0).view(np.uint64))


def _sampled(values: np.ndarray) -> list[float]:
    distinct = np.unique_counts(values).values
    if len(distinct) > _SAMPLE_SIZE:
        distinct = distinct[np.argpartition(_hashes(distinct), _SAMPLE_SIZE)[:_SAMPLE_SIZE]]
    return np.sort(distinct).tolist()
