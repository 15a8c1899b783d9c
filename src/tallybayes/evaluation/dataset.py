"""A table made ready to split: its classes known, and its rows in memory if they fit."""

import pickle
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tallybayes.data.input_schema import InputSchema
from tallybayes.data.schema import OTHERS, Column, Kinds
from tallybayes.data.source import Part, Rows, Source
from tallybayes.data.spelling import find_column, kinds_by_column
from tallybayes.errors import Message, TallyError, translatable
from tallybayes.io.temporary import TemporaryFolder
from tallybayes.learning.runners import Runner
from tallybayes.learning.sample import Survey, survey
from tallybayes.learning.tally import tally_source, tidied

# The survey samples about this many cells, within these numbers of rows.
_SAMPLE_CELLS = 1_000_000
_SAMPLE_ROWS = (3_000, 100_000)
# A table stays in memory if its typed cells, with what splitting keeps for each row, fit in this.
HELD_BYTES = 100_000_000
_BYTES_PER_CELL = 8
_BYTES_PER_ROW = 100
# A parsed copy stops growing at this share of the disk's free space. The rest is then parsed again.
_SHARE_OF_DISK = 0.25
# A table of frequencies is spread out to about this many cells at most.
_MOST_CASE_CELLS = 2_000_000


@dataclass
class Dataset:
    """The rows to split, and a test table if the user brought one."""

    # Its labels are coded as `classes`. Its columns include any that only orders the rows in time.
    source: Source
    # Made from all the rows, and used for no model: it tells classes, identifiers and related rows.
    survey: Survey
    classes: list[Any]
    notes: list[Message]
    test: Source | None = None
    # The parts as they were opened, training and then test, for their cells as written.
    opened: Sequence[Iterable[Part]] = ()
    # Where rows were repeated by their frequencies, the position that each had.
    origins: np.ndarray | None = None
    # True if neither the user nor the file said which column holds the labels.
    target_chosen_by_name: bool = False

    @classmethod
    def of(cls, opened: Source, runner: Runner, time: str | None, related: str) -> "Dataset":
        """Survey the rows. A column that orders them in time is never called an identifier."""
        source = _held_if_small(opened, runner)
        if source.written and not source.is_held:
            folder = TemporaryFolder()
            least_free = (1 - _SHARE_OF_DISK) * shutil.disk_usage(folder.path).free
            copies = [_Copied(part, folder, least_free) for part in source.parts]
            source = replace(source, parts=copies)
        spared = ({time: ""} if time else {}) | source.kinds
        size = int(np.clip(_SAMPLE_CELLS // len(source.columns), *_SAMPLE_ROWS))
        surveyed = survey(replace(source, kinds=spared), runner, size, related=related)
        # The survey's parts have their weights rescaled, if those summed to 1.
        parts, classes = surveyed.source.parts, surveyed.tally.classes
        parts = [part.read() for part in parts] if source.is_held else parts
        source = replace(source, parts=parts, notes=[]).with_classes(classes)
        return cls(source, surveyed, classes, surveyed.notes, opened=[opened.parts])

    def schema(self) -> InputSchema:
        """The rules by which a test table is read."""
        return self.source.schema(self.survey.left_out)

    def with_test(self, opened: Source, runner: Runner) -> "Dataset":
        """With rows to test on, whose labels may be new."""
        test = replace(opened, target=self.source.target)
        if not (found := with_test_labels(test, self.classes, runner)):
            raise TallyError(
                "no-test-labels",
                "the test rows have no label in {target:q}.\n"
                "Add the true labels, or use predict for rows whose labels are unknown.",
                target=test.target.name,
            )
        test, classes, notes = found
        return replace(
            self,
            source=self.source.with_classes(classes),
            test=test,
            classes=classes,
            notes=[*self.notes, *opened.notes, *notes],
            opened=[*self.opened, opened.parts],
        )

    def case_by_case(self) -> "Dataset":
        """A table of frequencies with a row for each case; any other table as it is.

        Holding out a row of such a table would hide every case of it from training.
        """
        observations = self.survey.related.observations
        if not (self.source.is_held and self.survey.is_whole and observations.max() > 1):
            return self
        rows, *other_parts = (part.read() for part in self.source.parts)
        if other_parts:
            return self
        # Where the cases are too many, a row is split into equal lots of them.
        most_lots = max(_MOST_CASE_CELLS // (rows.batch.rows * rows.batch.width), 1)
        lots = np.ones(rows.batch.rows, np.int64)
        lots[rows.labels >= 0] = np.clip(observations.round(), 1, most_lots)
        origins = np.repeat(np.arange(len(lots)), lots)
        weights = (rows.weights / lots)[origins]
        cases = replace(rows.take(origins), ids=np.arange(len(origins)), weights=weights)
        note = Message(
            "cases-split",
            "This is a table of counts, so the cases that a row counts are shared among the "
            "splits.",
        )
        source = replace(self.source, parts=[cases], rows=len(origins))
        return replace(self, source=source, origins=origins, notes=[*self.notes, note])

    def column(self, name: str) -> Column:
        names = [column.name for column in self.source.columns]
        return self.source.columns[names.index(find_column(name, names))]


@dataclass
class _Copied:
    """A part of a large file. Its typed rows are kept on disk, so that it is parsed only once."""

    part: Part
    folder: TemporaryFolder
    # No more is copied once the disk has fewer bytes free.
    least_free: float
    is_copied: bool = False

    def read(self) -> Rows:
        path = self.folder.path / str(id(self))
        if self.is_copied:
            return pickle.loads(path.read_bytes())
        rows = self.part.read()
        if shutil.disk_usage(self.folder.path).free > self.least_free:
            path.write_bytes(pickle.dumps(replace(rows, batch=rows.batch.copied()), protocol=5))
            self.is_copied = True
        return rows


def _held_if_small(source: Source, runner: Runner) -> Source:
    """The source with all its rows in memory, unless they are too many."""
    room = np.inf if source.in_memory else HELD_BYTES - source.rows * _BYTES_PER_ROW
    if source.rows * len(source.columns) * _BYTES_PER_CELL > room:
        return source
    parts = []
    for rows in runner.map(lambda part: part.read(), source.parts):
        parts.append(rows)
        # Long strings take more than the table's shape says.
        if not source.in_memory and (room := room - rows.batch.stored_bytes()) < 0:
            return source
    return replace(source, parts=parts, rows=sum(rows.batch.rows for rows in parts))


def with_test_labels(
    source: Source, known: list[Any], runner: Runner
) -> tuple[Source, list[Any], list[Message]] | None:
    """Test rows coded as the known classes and any new ones; those, sorted; and notes.

    Finding the new ones takes a pass. None if no row has a label.
    """
    source = _held_if_small(source, runner)
    if not (tally := tally_source(source, [], runner, known)).rows:
        return None
    classes, notes = tidied(tally, [], len(known), source.written)[0].classes, []
    if rows := tally.unlabelled:
        notes.append(Message("no-test-label", "Did not test {rows:rows} with no label.", rows=rows))
    if new := [label for label in classes if label not in known]:
        template = translatable("The test rows have labels that training lacks: {labels:list}.")
        notes.append(Message("new-test-labels", template, labels=new))
    return source.with_classes(classes), classes, notes


def kinds_sparing(kinds: Kinds, names: Sequence[str], time: str) -> dict[str, str]:
    """The user's kinds. One that is given to every column is not meant for the `time` column."""
    by_column = kinds_by_column(kinds, names)
    given: Any = {} if kinds is None or isinstance(kinds, str) else dict(kinds.items())
    if time not in kinds_by_column({key: given[key] for key in given if key != OTHERS}, names):
        by_column.pop(time, None)
    return by_column
