"""Files as a dataset to split, or as rows to check a model on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

from tallybayes.data.batch import Batch
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.kinds import kinds_by_column
from tallybayes.data.names import find_column
from tallybayes.data.schema import ColumnType
from tallybayes.data.source import Rows, Source
from tallybayes.errors import Message, TallyError
from tallybayes.evaluation.check import Questions, check_source
from tallybayes.evaluation.check_result import Check
from tallybayes.evaluation.dataset import Dataset, kinds_sparing, may_be_held
from tallybayes.evaluation.parsed_copy import ParsedCopy
from tallybayes.evaluation.splits import Splitting
from tallybayes.io.file_inputs import (
    FilePart,
    Roles,
    has_target,
    unlabelled_source,
    with_file_source,
)
from tallybayes.io.table_files import TableFiles
from tallybayes.learning.runners import Runner
from tallybayes.model.model import Model


def roles_in_time(files: TableFiles, roles: Roles, time: str) -> Roles:
    """The roles of a model for later rows. The `time` column is evidence only with its own kind."""
    time = find_column(time, files.names)
    kinds = kinds_sparing(roles.kinds, files.names, time)
    ignore = [name for name in roles.ignore if find_column(name, files.names) != time]
    if time not in kinds_by_column(kinds, files.names):
        ignore.append(time)
    return replace(roles, ignore=ignore, kinds=kinds)


def file_dataset(
    files: TableFiles, roles: Roles, runner: Runner, splitting: Splitting, test: TableFiles | None
) -> Dataset:
    if time := splitting.time:
        # The column is read to order the rows, and `Candidate.source` keeps it from the models.
        time, roles = find_column(time, files.names), roles_in_time(files, roles, time)
        roles = replace(roles, ignore=[name for name in roles.ignore if name != time])
        splitting = replace(splitting, time=time)

    def surveyed(source: Source) -> Dataset:
        if time and time in (source.target.name, source.weight):
            raise TallyError(
                "cannot-split-by",
                "{name:q} is the target or the weight, so it cannot split the rows.\n"
                "Name another column.",
                name=time,
            )
        if may_be_held(source):
            return Dataset.of(source, runner, splitting)
        copied = replace(source, parts=ParsedCopy().of(source.parts))
        return replace(Dataset.of(copied, runner, splitting), opened=[source.parts])

    dataset = with_file_source(files, roles, surveyed)
    if test is None:
        return dataset
    return with_file_source(
        test, Roles(), lambda source: dataset.with_test(source, runner), dataset.schema()
    )


def check_files(
    model: Model, files: TableFiles, roles: Roles, runner: Runner, questions: Questions
) -> Check:
    """Check a model on files, with their labels if they have the target column."""
    schema = model.schema
    if roles.target or has_target(files, schema):
        checked = partial(check_source, model, runner=runner, has_labels=True, questions=questions)
        return with_file_source(files, roles, checked, schema)
    source = unlabelled_source(files, schema, roles.weight)
    no_labels = Message(
        "no-target-column",
        "There is no column {name:q}, so only drift is checked. --target names other labels.",
        name=schema.target.name,
    )
    source.notes = [*source.notes, no_labels]
    return check_source(model, source, runner, False, questions)


@dataclass
class FileColumns:
    """The columns of checked files, for `--against` and `--by`."""

    files: TableFiles

    @property
    def names(self) -> list[str]:
        return self.files.names

    def reader(self, names: list[str], column_type: ColumnType) -> Callable[[Rows], Batch]:
        typed = self.files.typed(dict.fromkeys(names, column_type), only=names)
        read = _reader([FilePart(chunk, typed.columns) for chunk in typed.parts])
        return lambda rows: (batch := read(rows)).select(list(map(batch.position_of, names)))

    def reader_like(self, schema: InputSchema) -> Callable[[Rows], Batch]:
        return _reader(cast(list[FilePart], unlabelled_source(self.files, schema).parts))


def _reader(parts: Sequence[FilePart]) -> Callable[[Rows], Batch]:
    """Files are cut at the same places whatever is read, so a part is known by its first row."""
    by_start = {part.chunk.start: part for part in parts}
    return lambda rows: by_start[int(rows.ids[0])].read().batch
