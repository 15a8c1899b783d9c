"""Columns that only tell rows apart. In a file sorted by class they look like perfect evidence.

A column of categories is one if nearly every value differs. A column of whole numbers is one if
it is a plain counter, if it rises through the table with the labels in blocks along it, or if it is
named like an id and nearly every value differs. Neither a name nor the order decides alone.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.data.hashing import mixed
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.source import Rows, Source
from tallybayes.data.values import Level
from tallybayes.errors import Message, Option, translatable
from tallybayes.kernels.tallies import ClassCounts, two_largest

# A model stores these reasons in English, and they are translated where they are shown.
DISTINCT_VALUES = translatable("an identifier: nearly every value is different")
ROW_NUMBERS = translatable("an identifier: whole numbers that only number the rows")

# The distinct values needed with a telling name, for 1, 2, 3..., and for any other series.
_FEWEST_NAMED, _FEWEST_COUNTED, _FEWEST_VALUES = 5, 10, 20
# "Nearly every value differs". Numbers have a higher bar, as wide-ranging counts seldom tie either.
_NEARLY_ALL, _NEARLY_ALL_NUMBERS = 0.9, 0.97
# Down to this share, categories are an identifier if their repeats say nothing of the label.
_MOST = 0.8
# A number may stand on several rows: in copies, in loads, or in snapshots of one subject. It could
# then be a sorted measurement, unless it has this many values.
_MOST_ROWS_PER_VALUE, _FEWEST_REPEATED = 25, 100
# Labels are in blocks if they change between rows this much less often than they would by chance.
_STRAY_CHANGES = 0.02
# Consecutive numbers are a quantity, such as degrees or years, unless they start at 0 or 1 or are
# as large as those that are given out to orders and tickets.
_LARGE_NUMBER, _YEARS = 1000, (1800, 2100)
# A number column is screened by its first rows, and judged by a sample of its distinct values.
_HEAD_ROWS, _SAMPLE_SIZE, _HASH_BITS = 100, 256, 40

# The words of ticket_id, TicketID and ticketId are "ticket" and "id".
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|#")
_ID_ENDINGS = {"id", "uid", "uuid", "guid", "rid", "idx", "nr", "number", "#"}
# "index", "no" and "num" also end real quantities' names, such as price_index and votes_no.
_ID_NAMES = re.compile(
    r"index|unnamed|serial|row|record|case|line|obs"
    r"|(row|record|case|line|obs|serial|sl|sr|roll|ref|user|cust|customer|client|member|patient"
    r"|passenger|student|emp|employee|acct|account|policy|loan|order|invoice|ticket|item|sample)"
    r"(id|no|num|number|index|key|names?)"
)
_ID_SUFFIXES = ("No.", "编号", "序号", "学号", "工号", "单号", "行号", "账号", "流水号", "索引")
_PREFIX_AND_NUMBER = re.compile(r"(\D+)\d+")


@lru_cache(maxsize=4096)
def names_an_identifier(name: str) -> bool:
    """True for names such as id, ticket_id, PassengerId, CLIENTNUM, "Unnamed: 0" and 编号.

    >>> [names_an_identifier(name) for name in ("ticketID", "Row No.", "paid", "votes_no")]
    [True, True, False, False]
    """
    if name.strip().endswith(_ID_SUFFIXES) or not name.strip():
        return True
    words = [word.lower() for word in _WORD.findall(name)]
    if not words:
        return False
    is_marked = words[0] == "id" or (words[-1] in _ID_ENDINGS and not name[-1].isdigit())
    return is_marked or bool(_ID_NAMES.fullmatch("".join(words)))


def candidates(schema: InputSchema | Source, *types: str) -> list[str]:
    """The columns of these types that may be left out: none with a kind, nor a table's only one."""
    names = [column.name for column in schema.columns if column.type in types]
    return [name for name in names if name not in schema.kinds] if schema.columns[1:] else []


def find_identifiers(
    schema: InputSchema | Source,
    distinct_columns: Iterable[str],
    numberings: "Numberings",
    class_counts: np.ndarray,
) -> dict[str, str]:
    """The identifiers, each with its reason. `distinct_columns` passed `identifies_rows`."""
    found = dict.fromkeys(distinct_columns, DISTINCT_VALUES)
    for name, numbering in numberings.items():
        if numbering.numbers_rows(name, class_counts):
            found[name] = ROW_NUMBERS
    allowed = set(candidates(schema, "category", "number")) if found else set()
    return {name: reason for name, reason in found.items() if name in allowed}


def with_left_out_notes(notes: list[Message], left_out: dict[str, str]) -> list[Message]:
    """A note for each reason, in place of those on the spellings of the columns left out."""
    spellings = [note for note in notes if note.kind == "merged-spellings"]
    needless = [note for note in spellings if note.fields["name"] in left_out]
    return [note for note in notes if note not in needless] + [
        Message(
            "identifier",
            "Left out {names:list}, as {reason}. To keep a column, give it a kind with {option}.",
            names=[name for name in left_out if left_out[name] == reason],
            reason=Message("reason", reason),
            option=Option("--kind", "kinds"),
        )
        for reason in dict.fromkeys(left_out.values())
    ]


# Categories


def identifies_rows(name: str, values: Sequence[Level], counts: ClassCounts, rows: float) -> bool:
    """Whether a category column, with these values in so many rows, only tells rows apart.

    `counts` is values by classes.
    """
    if len(values) < max(_FEWEST_NAMED, _MOST * rows):
        return False
    if len(values) < _NEARLY_ALL * rows:
        # People's names coincide now and then. Rows that share one are no more alike for that.
        repeats, shares = rows - len(values), counts.sum(0) / counts.sum(0).sum()
        by_chance = repeats * (1 - shares @ shares)
        with_two_labels = np.count_nonzero(two_largest(counts)[1])
        return bool(with_two_labels > max(by_chance - 2 * by_chance**0.5, by_chance / 2, 2))
    return rows >= _FEWEST_VALUES or names_an_identifier(name) or _are_numbered_names(values)


def _are_numbered_names(values: Sequence[Level]) -> bool:
    """True for a series such as D1 to D14."""
    matches = [_PREFIX_AND_NUMBER.fullmatch(str(value)) for value in values]
    prefixes = {match and match[1] for match in matches}
    return len(prefixes) == 1 and None not in prefixes


def nearly_distinct(names: Iterable[str], rows: Rows) -> list[str]:
    """The category columns in which nearly all of these rows differ."""
    suspects = []
    for name in names:
        codes = rows.batch.categories(name).codes
        sizes = np.bincount(codes[codes >= 0])
        if np.count_nonzero(sizes) >= max(_FEWEST_VALUES, _NEARLY_ALL * sizes.sum()):
            suspects.append(name)
    return suspects


def spot_check_rate(rows: int) -> float:
    """The share of a long table's rows among which `seldom_repeats` looks for about 250 pairs."""
    return min(50 / rows**0.5, 1)


def seldom_repeats(cells: Iterable[Any], rate: float) -> bool:
    """Whether nearly every value of a column differs, from its cells in a random share of the rows.

    A value that stands twice in the table stands twice among them with a chance of rate^2.
    """
    counts = Counter(cells)
    repeated = sum(count > 1 for count in counts.values())
    return repeated / rate**2 <= (1 - _NEARLY_ALL) * counts.total() / rate


# Numbers


class Numbering(msgspec.Struct):
    """A tally of a column of whole numbers, in the order of the rows.

    It takes bounded memory and adds across batches, so a table gets one verdict however it is read.
    """

    rows: int = 0
    # The smallest hashes of its values, which are a random sample of them. A value that repeats is
    # listed twice.
    hashes: list[int] = []
    low: float = 0.0
    high: float = 0.0
    mean: float = 0.0
    variance: float = 0.0
    # The rows whose value is above every earlier one, and those whose value is below.
    new_highs: float = 0.0
    new_lows: float = 0.0
    # The rows whose value is next to the row before's, and those whose label differs from it.
    steps: int = 0
    label_changes: int = 0
    # Of the first and the last row.
    ends: tuple[float, float] = (0.0, 0.0)
    end_labels: tuple[str, str] = ("", "")

    @classmethod
    def of(cls, values: np.ndarray, labels: np.ndarray, classes: Sequence[Any]) -> "Numbering":
        if not len(values):
            return cls()
        return cls(
            rows=len(values),
            hashes=_smallest(mixed((values + 0.0).view(np.uint64)) >> np.uint64(64 - _HASH_BITS)),
            low=float(values.min()),
            high=float(values.max()),
            mean=float(values.mean()),
            variance=float(values.var()),
            new_highs=_new_highs(values),
            new_lows=_new_highs(-values),
            steps=int(np.count_nonzero(np.abs(np.diff(values)) == 1)),
            label_changes=int(np.count_nonzero(np.diff(labels))),
            ends=(float(values[0]), float(values[-1])),
            end_labels=(str(classes[labels[0]]), str(classes[labels[-1]])),
        )

    def followed_by(self, later: "Numbering") -> "Numbering":
        if not (self.rows and later.rows):
            return self if self.rows else later
        rows = self.rows + later.rows
        share, gap = later.rows / rows, later.mean - self.mean
        # Only the part of the later range that lies outside ours can hold new highs or lows.
        width = later.high - later.low + 1
        above = min(max((later.high - self.high) / width, 0), 1)
        below = min(max((self.low - later.low) / width, 0), 1)
        is_next = abs(later.ends[0] - self.ends[1]) == 1
        label_differs = self.end_labels[1] != later.end_labels[0]
        return Numbering(
            rows=rows,
            hashes=_smallest(np.array(self.hashes + later.hashes)),
            low=min(self.low, later.low),
            high=max(self.high, later.high),
            mean=self.mean + share * gap,
            variance=(1 - share) * (self.variance + share * gap**2) + share * later.variance,
            new_highs=self.new_highs + above * later.new_highs,
            new_lows=self.new_lows + below * later.new_lows,
            steps=self.steps + is_next + later.steps,
            label_changes=self.label_changes + label_differs + later.label_changes,
            ends=(self.ends[0], later.ends[1]),
            end_labels=(self.end_labels[0], later.end_labels[1]),
        )

    def anonymised(self, name: str) -> "Numbering":
        """Without the first and last of real ids. Row numbers tell nothing, and stay."""
        return Numbering(self.rows, self.hashes) if names_an_identifier(name) else self

    @property
    def distinct(self) -> float:
        """Exact for few values. Otherwise (k - 1) / (the k-th smallest hash), within about 6%."""
        if (listed := len(set(self.hashes))) < _SAMPLE_SIZE:
            return listed
        return min((_SAMPLE_SIZE - 1) * 2**_HASH_BITS / max(self.hashes), self.rows)

    def may_number_rows(self, name: str) -> bool:
        """False once no further rows could make the column an identifier."""
        if self.distinct * _MOST_ROWS_PER_VALUE < self.rows:
            return False
        return self._follows_order() or names_an_identifier(name)

    def numbers_rows(self, name: str, class_counts: np.ndarray) -> bool:
        distinct, is_named = self.distinct, names_an_identifier(name)
        if distinct < _FEWEST_NAMED:
            return False
        share_once = 2 - len(self.hashes) / len(set(self.hashes))
        if is_named and share_once >= _NEARLY_ALL_NUMBERS:
            return True

        counts_up = self.low in (0, 1)
        are_years = _YEARS[0] <= self.low and self.high <= _YEARS[1]
        fewest = _FEWEST_COUNTED if counts_up else _FEWEST_VALUES
        if distinct < fewest or are_years or not self._follows_order():
            return False
        seldom_repeat = share_once >= _NEARLY_ALL
        strays = self._stray_label_changes(class_counts)
        if self.steps >= _NEARLY_ALL * (self.rows - 1) and (
            counts_up or self.high >= _LARGE_NUMBER
        ):
            # A counter that starts again could be the hour, or a factor of an experiment.
            restarts = self.rows - 1 - self.steps
            if seldom_repeat or is_named or (not strays and restarts <= self.label_changes):
                return True
        if seldom_repeat:
            return strays <= _STRAY_CHANGES and (is_named or self._is_even())
        if distinct < _FEWEST_REPEATED:
            return False
        return (
            strays <= _STRAY_CHANGES if is_named else not strays and counts_up and self._is_even()
        )

    def _follows_order(self) -> bool:
        """Whether values first appear in order. The margin allows for an estimated `distinct`."""
        return max(self.new_highs, self.new_lows) >= 0.75 * self.distinct

    def _is_even(self) -> bool:
        """Numbers that were given out in turn fill their range evenly; measurements bunch up.

        The uniform law's variance is range^2 / 12. A bell curve has under half of that.
        """
        return 2 / 3 < 12 * self.variance / (self.high - self.low) ** 2 < 3 / 2

    def _stray_label_changes(self, class_counts: np.ndarray) -> float:
        """The changes beyond one for each class, as a share of those in a random order."""
        shares, classes = class_counts / class_counts.sum(), np.count_nonzero(class_counts)
        by_chance = self.rows * (1 - shares @ shares)
        # With one class, or only a row or two in the others, no order would show anything.
        if by_chance < 2 * classes:
            return 1.0
        return max(self.label_changes - classes, 0) / by_chance


# By column. One that has shown itself to be something else drops out for good.
Numberings = dict[str, Numbering]


def tally_numberings(rows: Rows, names: Sequence[str], screen: bool) -> Numberings:
    """Tally the columns of whole numbers. `screen` skips those that cannot number these rows."""
    numberings = {}
    for name in _screened(rows.batch, list(names)) if screen else names:
        values = rows.batch.numbers([name])[:, 0].astype(np.float64)
        # Larger floats are all whole, so they are no sign of numbering.
        is_filled = np.abs(values) < 2.0**64
        values, labels = values[is_filled], rows.labels[is_filled]
        if (values == np.floor(values)).all():
            numberings[name] = Numbering.of(values, labels, rows.levels)
    return _still_possible(numberings) if screen else numberings


def merge_numberings(earlier: Numberings, later: Numberings) -> Numberings:
    shared = [name for name in _still_possible(earlier) if name in later]
    return _still_possible({name: earlier[name].followed_by(later[name]) for name in shared})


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
    columns = zip(names, is_whole.tolist(), is_in_order.tolist(), strict=True)
    return [
        name for name, whole, ordered in columns if whole and (ordered or names_an_identifier(name))
    ]


def _new_highs(values: np.ndarray) -> float:
    """How many values are above all those before them."""
    return 1.0 + np.count_nonzero(values[1:] > np.maximum.accumulate(values)[:-1])


def _smallest(hashes: np.ndarray) -> list[int]:
    distinct, counts = np.unique(hashes, return_counts=True)
    return distinct[:_SAMPLE_SIZE].repeat(np.minimum(counts[:_SAMPLE_SIZE], 2)).tolist()
