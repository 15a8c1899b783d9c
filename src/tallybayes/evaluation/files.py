"""Files as a dataset to split, or as rows to check a model on."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

from tallybayes.data.batch import Batch
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.schema import ColumnType
from tallybayes.data.source import Rows, Source
from tallybayes.data.spelling import find_column
from tallybayes.errors import Message, TallyError
from tallybayes.evaluation.check import Check
from tallybayes.evaluation.comparison import Beside, Reader
from tallybayes.evaluation.dataset import Dataset, kinds_sparing
from tallybayes.evaluation.splits import Splitting
from tallybayes.io.file_inputs import (
    FilePart,
    Roles,
    has_target,
    unlabelled_source,
    with_file_source,
)
from tallybayes.io.reader import TableFiles
from tallybayes.learning.runners import Runner
from tallybayes.model.model import Model


def roles_in_time(files: TableFiles, roles: Roles, time: str) -> Roles:
    """The roles of a model for later rows. The `time` column is evidence only with its own kind."""
    time = find_column(time, files.names)
    kinds = kinds_sparing(roles.kinds, files.names, time)
    ignore = [name for name in roles.ignore if find_column(name, files.names) != time]
    if time not in kinds:
        ignore.append(time)
    return replace(roles, ignore=ignore, kinds=kinds)


def file_dataset(
    files: TableFiles, roles: Roles, runner: Runner, splitting: Splitting, test: TableFiles | None
) -> Dataset:
    if time := splitting.time:
        # The column is read to order the rows, and `Candidate.source` keeps it from the models.
        time, roles = find_column(time, files.names), roles_in_time(files, roles, time)
        roles = replace(roles, ignore=[name for name in roles.ignore if name != time])

    def surveyed(source: Source) -> Dataset:
        if time and time in (source.target.name, source.weight):
            raise TallyError(
                "cannot-split-by",
                "{name:q} is the target or the weight, so it cannot split the rows.\n"
                "Name another column.",
                name=time,
            )
        return Dataset.of(source, runner, time, splitting.related)

    dataset = with_file_source(files, roles, surveyed)
    dataset.target_chosen_by_name = roles.target is None and files.sources[0].target is None
    if test is None:
        return dataset
    return with_file_source(
        test, Roles(), lambda source: dataset.with_test(source, runner), dataset.schema()
    )


def check_files(model: Model, files: TableFiles, roles: Roles, **questions: Any) -> Check:
    """Check a model on files, with their labels if they have any. See `Check`."""
    schema = model.schema
    if roles.target or has_target(files, schema):
        check = partial(Check, model, has_labels=True, **questions)
        return with_file_source(files, roles, check, schema)
    source = unlabelled_source(files, schema, roles.weight)
    no_labels = Message(
        "no-target-column",
        "There is no column {name:q}, so only drift is checked. --target names other labels.",
        name=schema.target.name,
    )
    source.notes = [*source.notes, no_labels]
    return Check(model, source, has_labels=False, **questions)


@dataclass(kw_only=True)
class BesideInFiles(Beside):
    """The other columns of checked files are read apart from the model's own."""

    files: TableFiles

    def reader(self, names: list[str], column_type: ColumnType) -> Reader:
        typed = self.files.typed(dict.fromkeys(names, column_type), only=names)
        columns = sorted(typed.columns, key=lambda column: names.index(column.name))
        return _reader([FilePart(chunk, columns) for chunk in typed.parts])

    def reader_like(self, schema: InputSchema) -> Reader:
        return _reader(unlabelled_source(self.files, schema).parts)


def _reader(parts: Any) -> Reader:
    """Files are cut at the same places whatever is read, so a row's id tells its part."""
    starts = [part.chunk.start for part in parts]
    # A part with many classes is predicted as several lots.
    read = lru_cache(maxsize=2)(lambda index: parts[index].read().batch)

    def same_rows(rows: Rows) -> Batch:
        index = bisect_right(starts, rows.ids[0]) - 1
        return read(index).take(rows.ids - starts[index])

    return same_rows
