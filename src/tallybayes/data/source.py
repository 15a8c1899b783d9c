"""A table of any size as parts that can be read apart, in threads or on other machines."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol, Self

import numpy as np

from tallybayes.data.batch import Batch, Binding
from tallybayes.data.containers import RowValues
from tallybayes.data.hashing import group_keys
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.schema import AbsentValue, Column
from tallybayes.data.spelling import Matcher
from tallybayes.data.values import Coded, join_coded, recoded, sort_key
from tallybayes.errors import Message, TallyError

_PART_CELLS = 2_000_000
_FEWEST_ROWS, _MOST_ROWS = 5_000, 100_000


@dataclass
class Rows:
    """Some rows, with their labels and weights.

    Rows that a term tallies are `counted`: each has a label, and a weight above zero.
    """

    batch: Batch
    # Each row's place among the `levels`, or -1 if it has no label.
    labels: np.ndarray
    weights: np.ndarray
    # The distinct labels. After `with_classes`, these are the classes.
    levels: Sequence[Any]
    # A number for each row that no other row of the table has, rising in the table's order.
    ids: np.ndarray = field(default_factory=lambda: np.arange(0))
    # If the user named the subjects: a 64-bit key of each row's subject, equal in every part.
    groups: np.ndarray | None = None

    def __post_init__(self) -> None:
        if not len(self.ids):
            self.ids = np.arange(len(self.labels))

    @property
    def classes(self) -> int:
        return len(self.levels)

    def read(self) -> "Rows":
        """Rows that are held in memory are a part of their table too."""
        return self

    def take(self, rows: np.ndarray, copy: bool = False) -> "Rows":
        """The rows at these positions. A `copy` shares no memory with the table."""
        batch = self.batch.copied(rows) if copy else self.batch.take(rows)
        labels, weights = self.labels[rows], self.weights[rows]
        groups = None if self.groups is None else self.groups[rows]
        return Rows(batch, labels, weights, self.levels, self.ids[rows], groups)

    def joined(self, *others: "Rows") -> "Rows":
        """These rows, and then the others. Our labels keep their places."""
        if not others:
            return self
        pieces = (self, *others)
        labels, levels = join_coded([Coded(piece.labels, piece.levels) for piece in pieces])
        groups = [piece.groups for piece in pieces if piece.groups is not None]
        return Rows(
            self.batch.joined(*(other.batch for other in others)),
            labels,
            np.concatenate([piece.weights for piece in pieces]),
            levels,
            np.concatenate([piece.ids for piece in pieces]),
            np.concatenate(groups) if len(groups) == len(pieces) else None,
        )

    def with_classes(self, known: Sequence[Any], fold: bool) -> "Rows":
        """Labels as classes, by `match_classes`. A row of no weight loses its label."""
        rows = self
        if not self.weights.all():
            rows = replace(self, labels=np.where(self.weights > 0, self.labels, -1))
        # A batch may list labels that none of its rows has.
        seen = np.flatnonzero(np.bincount(rows.labels + 1)[1:]).tolist()
        places = np.full(rows.classes, -1)
        classes, places[seen] = match_classes(known, [rows.levels[code] for code in seen], fold)
        return replace(rows, labels=recoded(rows.labels, places), levels=classes)

    def counted(self) -> "Rows":
        """The rows that have a label."""
        if self.labels.min(initial=0) >= 0:
            return self
        return self.take(np.flatnonzero(self.labels >= 0))


def match_classes(
    known: Sequence[Any], labels: Sequence[Any], fold: bool
) -> tuple[list[Any], np.ndarray]:
    """The known classes followed by the new labels, sorted, and each label's place among them.

    With `fold`, a label matches a class that is only spelt differently.

    >>> classes, places = match_classes([0, 1], ["7", "1", "3"], fold=True)
    >>> classes, places.tolist()
    ([0, 1, '3', '7'], [3, 1, 2])
    """
    places = np.full(len(labels), -1)
    if known:
        matcher = Matcher(known, fold)
        places = matcher.find(labels)
        # As in training, a file's "1" is the number 1, which is also the class True.
        for index in np.flatnonzero(places < 0).tolist():
            places[index] = matcher.find(as_numbers([str(labels[index])]))[0]
    new = sorted(np.flatnonzero(places < 0).tolist(), key=lambda index: sort_key(labels[index]))
    places[new] = range(len(known), len(known) + len(new))
    added = (labels[index] for index in new)
    return [*known, *(it.item() if isinstance(it, np.generic) else it for it in added)], places


def as_numbers(labels: list[str]) -> list[Any]:
    """Labels from a file are numbers if all of them can be written back unchanged."""
    for kind in (int, float):
        try:
            numbers = [kind(label) for label in labels]
        except ValueError:
            continue
        if list(map(str, numbers)) == labels and all(abs(number) < 2**63 for number in numbers):
            return numbers
    return labels


class Part(Protocol):
    """A piece of a table. It can be pickled, and read from any thread."""

    def read(self) -> Rows: ...


@dataclass
class MemoryPart:
    """Some of a table's rows. Their labels are coded by the thread that reads them."""

    batch: Batch
    # Each is a bound batch of one column, or None.
    given: RowValues = RowValues()  # noqa: RUF009
    start: int = 0

    def read(self) -> Rows:
        count, (labels, weights, groups) = self.batch.rows, self.given
        codes, levels = _coded(labels) if labels else (np.full(count, -1, np.int32), [])
        ids = np.arange(self.start, self.start + count)
        rows = Rows(
            self.batch, codes, _weights(weights) if weights else np.ones(count), levels, ids
        )
        if groups:
            rows.groups = group_keys(_coded(groups), ids, _only_column(groups).fold)
        return rows


def _only_column(batch: Batch) -> Column:
    return batch.column(batch.binding.names[0])


def _coded(batch: Batch) -> Coded:
    """Labels or groups. A file's lose their missing markers, and a frame's stay as they are."""
    column = _only_column(batch)
    return batch.categories(column.name) if column.written else batch.coded_at(0)


def _weights(batch: Batch) -> np.ndarray:
    name = batch.names[0] if batch.names else "sample_weight"
    weights = batch.series_at(0).numbers(Column(name, "number")).astype(np.float64)
    if (is_bad := ~np.isfinite(weights) | (weights < 0)).any():
        value = float(weights[is_bad][0])
        raise TallyError(
            "empty-weight" if math.isnan(value) else "bad-weight",
            "the weights in {name:q} must be finite and not negative, but one is {value}.\n"
            "Fix it, or use 0 to leave the row out.",
            name=name,
            value=Message("empty", "empty") if math.isnan(value) else f"{value:g}",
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
class MappedPart:
    """Another part, with a step that changes its rows."""

    part: Part
    step: Callable[[Rows], Rows]

    def read(self) -> Rows:
        return self.step(self.part.read())


@dataclass
class Source:
    """A table to learn from."""

    columns: list[Column]
    parts: Iterable[Part]
    # Exact for frames, and an estimate for large files.
    rows: int

    # These pass into the `InputSchema`, which describes them.
    target: Column = field(default_factory=lambda: Column("y", "category"))
    named: bool = True
    kinds: dict[str, str] = field(default_factory=dict)
    header: list[str] = field(default_factory=list)
    weight: str | None = None
    separator: str | None = None
    quotes: bool = True
    absent: dict[str, AbsentValue] = field(default_factory=dict)

    notes: list[Message] = field(default_factory=list)
    # True if the labels are text from a file, where "1" stands for the number.
    written: bool = False

    @property
    def binding(self) -> Binding:
        return next(iter(self.parts)).read().batch.binding

    def schema(self, left_out: dict[str, str]) -> InputSchema:
        """How to read later rows as these were read."""
        shared = vars(self).keys() & InputSchema.__struct_fields__
        return InputSchema(**{name: getattr(self, name) for name in shared}, left_out=left_out)

    @property
    def is_held(self) -> bool:
        """True if every part has been read already, and stays in memory."""
        return isinstance(self.parts, list) and isinstance(self.parts[0], Rows)

    @property
    def in_memory(self) -> bool:
        """True if a pass reads no file and runs no query."""
        return isinstance(self.parts, list) and isinstance(self.parts[0], Rows | MemoryPart)

    def mapped(self, step: Callable[[Rows], Rows]) -> Self:
        """With a step applied to each part's rows, whenever they are read."""
        parts = Reiterable(lambda: (MappedPart(part, step) for part in self.parts))
        return replace(self, parts=parts)

    def where(self, keep: Callable[[Rows], np.ndarray], share: float = 1.0) -> Self:
        """The rows that `keep` marks, which are about `share` of all."""
        kept = self.mapped(lambda rows: rows.take(np.flatnonzero(keep(rows))))
        return replace(kept, rows=max(round(self.rows * share), 1))

    def with_classes(self, classes: Sequence[Any]) -> Self:
        """With the same code for a class in every part. A table that was held stays so."""
        coded = self.mapped(partial(Rows.with_classes, known=classes, fold=self.target.fold))
        parts = [part.read() for part in coded.parts] if self.is_held else coded.parts
        return replace(self, parts=parts, written=False)
