"""A table made ready to split: its classes known, and its rows in memory if they fit."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tallybayes.data.input_schema import InputSchema
from tallybayes.data.inputs import frame_source
from tallybayes.data.kinds import OTHERS, Kinds, kinds_by_column
from tallybayes.data.names import find_column
from tallybayes.data.schema import Column
from tallybayes.data.source import Part, Rows, Source
from tallybayes.errors import Message, TallyError
from tallybayes.evaluation.held_parts import HeldPart, held_if_small, is_held
from tallybayes.learning.runners import Runner
from tallybayes.learning.sample import Survey, survey
from tallybayes.learning.tally import Tally, tally_source, tidied

# The survey samples about this many cells, within these numbers of rows.
_SAMPLE_CELLS = 1_000_000
_SAMPLE_ROWS = (3_000, 100_000)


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

    @classmethod
    def of(cls, opened: Source, runner: Runner, time: str | None = None) -> "Dataset":
        """Survey the rows. The `time` column is never called an identifier."""
        source = held_if_small(opened, runner)
        spared = ({time: ""} if time else {}) | source.kinds
        size = int(np.clip(_SAMPLE_CELLS // len(source.columns), *_SAMPLE_ROWS))
        surveyed = survey(replace(source, kinds=spared), runner, size)
        classes = surveyed.tally.classes
        # The survey's parts have their weights rescaled, if those summed to 1.
        parts = surveyed.source.parts
        if is_held(source):
            parts = [HeldPart(part.read()) for part in parts]
        source = with_coded_labels(replace(source, parts=parts), classes)
        return cls(source, surveyed, classes, surveyed.notes, opened=[opened.parts])

    @property
    def held(self) -> bool:
        """True if the rows are in memory, and False if every pass reads them again."""
        return is_held(self.source)

    def schema(self) -> InputSchema:
        """The rules by which a test table is read."""
        return self.source.schema(self.survey.left_out)

    def with_test(self, opened: Source, runner: Runner) -> "Dataset":
        """With rows to test on, whose labels may be new."""
        test = replace(held_if_small(opened, runner), target=self.source.target)
        labels = tally_source(test, [], runner, self.classes, summarised=False)
        if not labels.rows:
            raise TallyError(
                "no-test-labels",
                "the test rows have no label in {target:q}.\n"
                "Add the true labels, or use predict for rows whose labels are unknown.",
                target=test.target.name,
            )
        classes, notes = classes_with_test(self.classes, labels, test.written)
        return replace(
            self,
            source=with_coded_labels(self.source, classes),
            test=with_coded_labels(test, classes),
            classes=classes,
            notes=[*self.notes, *opened.notes, *notes],
            opened=[*self.opened, opened.parts],
        )

    def as_opened(self, positions: np.ndarray) -> np.ndarray:
        """Where some rows stood in the user's table."""
        return positions if self.origins is None else self.origins[positions]

    def column(self, name: str) -> Column:
        names = [column.name for column in self.source.columns]
        return self.source.columns[names.index(find_column(name, names))]


def classes_with_test(
    known: list[Any], tally: Tally, written: bool
) -> tuple[list[Any], list[Message]]:
    """The known classes and any that only the tallied test rows have, sorted, with notes.

    `written` is true if the labels are text from a file.
    """
    notes = []
    if tally.unlabelled:
        notes.append(
            Message(
                "no-test-label", "Did not test {rows:rows} with no label.", rows=tally.unlabelled
            )
        )
    classes = tidied(tally, [], len(known), written)[0].classes
    if new := [label for label in classes if label not in known]:
        notes.append(
            Message(
                "new-test-labels",
                "The test rows have labels that training lacks: {labels:list}.",
                labels=new,
            )
        )
    return classes, notes


def label_codes(rows: Rows) -> np.ndarray:
    """Each row's class, or -1 for a row that neither trains nor tests."""
    return rows.labels


def with_coded_labels(source: Source, classes: list[Any]) -> Source:
    """The source with the same code for a class in every part."""
    coded = replace(source.with_classes(classes), notes=[])
    if is_held(source):
        coded.parts = [HeldPart(part.read()) for part in coded.parts]
    return coded


def kinds_sparing(kinds: Kinds, names: Sequence[str], time: str) -> Kinds:
    """The user's kinds. One that is given to every column is not meant for the `time` column."""
    if not kinds:
        return kinds
    by_column = kinds_by_column(kinds, names)
    named: Any = {} if isinstance(kinds, str) else dict(kinds.items())
    named.pop(OTHERS, None)
    if time not in kinds_by_column(named, names):
        by_column.pop(time, None)
    return by_column


class UserTable(NamedTuple):
    """A table from Python, as `fit` takes it."""

    X: Any
    y: Any
    weights: Any = None
    groups: Any = None


def frame_dataset(
    table: UserTable,
    runner: Runner,
    *,
    kinds: Kinds = None,
    time: str | None = None,
    test: UserTable | None = None,
) -> Dataset:
    """`time` names the column that orders the rows."""
    read = partial(
        frame_source, table.X, table.y, table.weights, groups=table.groups, each=runner.map
    )
    if time:
        names = [column.name for column in read().columns]
        time = find_column(time, names)
        kinds = kinds_sparing(kinds, names, time)
    dataset = Dataset.of(read(kinds=kinds), runner, time)
    if test is None:
        return dataset
    return dataset.with_test(
        frame_source(test.X, test.y, test.weights, like=dataset.schema()), runner
    )
