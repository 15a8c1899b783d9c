"""A table of any size as parts that can be read apart, in threads or on other machines."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np

from tallybayes.data.batch import Batch, Binding
from tallybayes.data.hashing import read_groups
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.roles import RowValues
from tallybayes.data.schema import AbsentValue, Column
from tallybayes.data.values import Coded
from tallybayes.errors import Message, TallyError

_PART_CELLS = 2_000_000
_FEWEST_ROWS, _MOST_ROWS = 5_000, 100_000


@dataclass
class Rows:
    """One part's rows, with their labels and weights if they have any."""

    batch: Batch
    # A number for each row that no other row of the table has, rising in the table's order.
    ids: np.ndarray
    labels: Coded | None = None
    weights: np.ndarray | None = None
    # If the user named the subjects: a 64-bit key of each row's subject, equal in every part.
    groups: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Rows":
        labels = self.labels and Coded(self.labels.codes[rows], self.labels.levels)
        weights = None if self.weights is None else self.weights[rows]
        groups = None if self.groups is None else self.groups[rows]
        return Rows(self.batch.take(rows), self.ids[rows], labels, weights, groups)


class Part(Protocol):
    """A piece of a table. It can be pickled, and read from any thread."""

    def read(self) -> Rows: ...


@dataclass
class MemoryPart:
    """A range of rows that are already in memory."""

    batch: Batch
    # Each is a batch of one column, or None.
    given: RowValues = RowValues()  # noqa: RUF009
    start: int = 0

    def read(self) -> Rows:
        ids = np.arange(self.start, self.start + self.batch.rows)
        labels, weights, groups = self.given
        return Rows(
            self.batch,
            ids,
            labels and labels.coded_at(0),
            weights and read_weights(weights, 0),
            groups and read_groups(groups, 0, ids),
        )


def read_weights(batch: Batch, position: int) -> np.ndarray:
    name = batch.names[position] if batch.names else "sample_weight"
    weights = np.array(batch.numbers_at(position, name))
    if np.isnan(weights).any():
        raise TallyError(
            "empty-weight",
            "the weights in {name:q} must be finite and not negative, but one is empty.\n"
            "Fill it in, or use 0 to leave the row out.",
            name=name,
        )
    if (is_bad := (weights < 0) | np.isinf(weights)).any():
        raise TallyError(
            "bad-weight",
            "the weights in {name:q} must be finite and not negative, but one is {value:g}.\n"
            "Fix it, or use 0 to leave the row out.",
            name=name,
            value=float(weights[is_bad][0]),
        )
    return weights


def no_rows() -> TallyError:
    return TallyError("no-rows", "the table has no rows.\nPass at least one row with a label.")


def part_ranges(batch: Batch) -> list[slice]:
    """Even cuts that depend on the table alone, so that the number of threads changes no result."""
    if batch.rows <= _FEWEST_ROWS:
        return [slice(0, batch.rows)]
    rows_that_fit = _PART_CELLS * batch.rows // max(batch.stored_cells(), 1)
    parts = math.ceil(batch.rows / min(max(rows_that_fit, _FEWEST_ROWS), _MOST_ROWS))
    if parts > 1:
        parts += parts % 2  # An even number of parts keeps two threads busy.
    step = math.ceil(batch.rows / parts) | 1  # An odd length spreads the cache lines.
    return [slice(start, min(start + step, batch.rows)) for start in range(0, batch.rows, step)]


def memory_parts(batch: Batch, given: RowValues) -> list[MemoryPart]:
    ranges = part_ranges(batch)
    if len(ranges) == 1:
        return [MemoryPart(batch, given)]
    return [MemoryPart(batch.take(rows), given.take(rows), rows.start) for rows in ranges]


@dataclass
class Reiterable:
    """Parts that are made afresh on each pass."""

    make: Callable[[], Iterable[Any]]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.make())


@dataclass
class _FilteredPart:
    part: Part
    keep: Callable[[Rows], np.ndarray]

    def read(self) -> Rows:
        rows = self.part.read()
        return rows.take(np.flatnonzero(self.keep(rows)))


@dataclass
class Source:
    """A table to learn from."""

    columns: list[Column]
    parts: Iterable[Part]
    # Exact for frames, and an estimate for large files.
    rows: int
    # Its name, and whether its spellings are merged.
    target: Column = field(default_factory=lambda: Column("y", "category"))
    # False for an array, whose columns are known by position.
    named: bool = True
    # The kinds that the user gave, by column.
    kinds: dict[str, str] = field(default_factory=dict)
    notes: list[Message] = field(default_factory=list)
    # True if the labels are text from a file, where "1" stands for the number.
    written: bool = False
    # False where the parts can be read only by a cluster's workers.
    peekable: bool = True
    # For files: all their columns in order, and the one that holds weights.
    header: list[str] = field(default_factory=list)
    weight: str | None = None
    # How the training file was saved.
    separator: str | None = None
    quotes: bool = True
    # For mappings that lack some keys: what an absent key stands for.
    absent: dict[str, AbsentValue] = field(default_factory=dict)

    @property
    def binding(self) -> Binding:
        return next(iter(self.parts)).read().batch.binding

    def schema(self, left_out: dict[str, str]) -> InputSchema:
        """How to read later rows as these were read."""
        return InputSchema(
            columns=self.columns,
            target=self.target,
            named=self.named,
            kinds=self.kinds,
            left_out=left_out,
            header=self.header,
            weight=self.weight,
            separator=self.separator,
            quotes=self.quotes,
            absent=self.absent,
        )

    def where(self, keep: Callable[[Rows], np.ndarray], share: float = 1.0) -> Self:
        """The rows that `keep` marks, which are about `share` of all."""
        parts = Reiterable(lambda: (_FilteredPart(part, keep) for part in self.parts))
        return replace(self, parts=parts, rows=max(round(self.rows * share), 1))
