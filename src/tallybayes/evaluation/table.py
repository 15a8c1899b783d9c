"""A table made ready to split: its classes known, and its rows in memory if they fit."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tallybayes.data.input_schema import InputSchema
from tallybayes.data.inputs import find_column, frame_source
from tallybayes.data.kinds import OTHERS, Kinds, kinds_by_column
from tallybayes.data.schema import Column
from tallybayes.data.source import MemoryPart, Part, Reiterable, Rows, Source
from tallybayes.data.spelling import Matcher
from tallybayes.data.values import Coded
from tallybayes.errors import TallyError, counted, listed, quoted
from tallybayes.learning.runners import Runner
from tallybayes.learning.sample import Survey, survey
from tallybayes.learning.tally import tally_source, tidied

# A table is read only once if its typed cells, with what splitting keeps for each row, fit in this.
HELD_BYTES = 100_000_000
_BYTES_PER_ROW = 100
_SAMPLE_CELLS = 1_000_000


@dataclass
class HeldPart:
    rows: Rows

    def read(self) -> Rows:
        return self.rows


@dataclass
class _ClassifiedPart:
    """A part whose labels are the table's classes. A row of no weight loses its label."""

    part: Part
    classes: list[Any]
    fold: bool

    def read(self) -> Rows:
        rows = self.part.read()
        assert rows.labels is not None
        places = np.append(Matcher(self.classes, self.fold).find(rows.labels.levels), -1)
        codes = places.astype(np.int32)[rows.labels.codes]
        if rows.weights is not None:
            codes[rows.weights == 0] = -1
        return replace(rows, labels=Coded(codes, self.classes))


@dataclass
class Table:
    """The rows to split, and a test table if the user brought one."""

    # Its labels are coded as `classes`. Its columns include any that only serves the split.
    source: Source
    # Made from all the rows, and used for no model: it tells classes, identifiers and copies.
    survey: Survey
    classes: list[Any]
    held: bool
    notes: list[str]
    test: Source | None = None
    # The parts as they were opened, training and then test, for their cells as written.
    opened: Sequence[Iterable[Part]] = ()
    # Where rows were repeated by their counts, the position that each had.
    origins: np.ndarray | None = None

    @classmethod
    def of(cls, opened: Source, runner: Runner, aside: Sequence[str] = ()) -> "Table":
        """Survey the rows. The `aside` columns are never called identifiers."""
        held = _held(opened, runner)
        source = held or opened
        spared = dict.fromkeys(aside, "") | source.kinds
        size = max(_SAMPLE_CELLS // len(source.columns), 3000)
        found = survey(replace(source, kinds=spared), runner, min(size, 100_000))
        classes = found.tally.classes
        source = _classified(source, classes)
        return cls(source, found, classes, bool(held), found.notes, opened=[opened.parts])

    def schema(self) -> InputSchema:
        """The rules by which a test table is read."""
        return self.source.schema(self.survey.left_out)

    def with_test(self, opened: Source, runner: Runner) -> "Table":
        """With rows to test on, whose labels may be new."""
        test = _held(opened, runner) or opened
        tally = tally_source(replace(test, target=self.source.target), [], runner, self.classes)
        if not tally.rows:
            raise TallyError(
                f"the test rows have no label in {quoted(test.target.name)}.\n"
                "Add the true labels, or use predict for rows whose labels are unknown."
            )
        notes = [*self.notes, *opened.notes]
        if tally.unlabelled:
            notes.append(f"Left out {counted(tally.unlabelled, 'test row')} with no label.")
        classes = tidied(tally, [], len(self.classes), test.written)[0].classes
        if new := [label for label in classes if label not in self.classes]:
            notes.append(f"The test rows have labels that training lacks: {listed(new)}.")
        return replace(
            self,
            source=_classified(self.source, classes),
            test=_classified(test, classes),
            classes=classes,
            notes=notes,
            opened=[*self.opened, opened.parts],
        )

    def as_opened(self, positions: np.ndarray) -> np.ndarray:
        return positions if self.origins is None else self.origins[positions]

    def column(self, name: str) -> Column:
        names = [column.name for column in self.source.columns]
        return self.source.columns[names.index(find_column(name, names))]


def _held(source: Source, runner: Runner) -> Source | None:
    """The source with its rows read once and for all, unless they are too many."""
    parts = source.parts
    in_memory = isinstance(parts, list) and isinstance(parts[0], MemoryPart)
    if not in_memory and source.rows * (8 * len(source.columns) + _BYTES_PER_ROW) > HELD_BYTES:
        return None
    held, size = [], 0
    for rows in runner.map(lambda part: part.read(), parts):
        held.append(HeldPart(rows))
        if not in_memory:
            size += rows.batch.data.estimated_size() + rows.batch.rows * _BYTES_PER_ROW
            if size > HELD_BYTES:
                return None
    return replace(source, parts=held, rows=sum(part.rows.batch.rows for part in held))


def _classified(source: Source, classes: list[Any]) -> Source:
    def parts() -> Iterable[Part]:
        return (_ClassifiedPart(part, classes, source.target.fold) for part in source.parts)

    is_held = isinstance(source.parts, list) and isinstance(source.parts[0], HeldPart)
    ready = [HeldPart(part.read()) for part in parts()] if is_held else Reiterable(parts)
    return replace(source, parts=ready, written=False, notes=[])


def kinds_sparing(kinds: Kinds, names: Sequence[str], aside: Sequence[str]) -> Kinds:
    """A kind for every column is not meant for the one that splits the rows."""
    if not (kinds and aside):
        return kinds
    named = {} if isinstance(kinds, str) else {k: v for k, v in kinds.items() if k != OTHERS}
    meant = kinds_by_column(named, names)  # type: ignore[arg-type]
    every = kinds_by_column(kinds, names)
    return {name: kind for name, kind in every.items() if name in meant or name not in aside}


def frame_table(
    rows: Sequence[Any], kinds: Kinds, aside: Sequence[str], runner: Runner, test: Any = None
) -> Table:
    """A table in memory. `rows` and `test` are each the features, the labels and any weights."""
    source = frame_source(*rows)
    names = [column.name for column in source.columns]
    aside = [find_column(name, names) for name in aside]
    if kinds:
        source = frame_source(*rows, kinds=kinds_sparing(kinds, names, aside))  # type: ignore[misc]
    table = Table.of(source, runner, aside)
    if test is None:
        return table
    return table.with_test(frame_source(*test, like=table.schema()), runner)  # type: ignore[misc]
