"""Files as a dataset to split, or as rows to check a model on."""

import os
import pickle
import shutil
import tempfile
import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from tallybayes.data.batch import Batch
from tallybayes.data.containers import as_batch
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.schema import ColumnType
from tallybayes.data.source import Part, Rows, Source
from tallybayes.data.spelling import find_column, kinds_by_column
from tallybayes.errors import Message, TallyError
from tallybayes.evaluation.check import check_source
from tallybayes.evaluation.check_result import Check
from tallybayes.evaluation.dataset import Dataset, kinds_sparing, may_be_held
from tallybayes.evaluation.scoring import Reader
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

# A parsed copy stops growing at this share of the disk's free space. The rest is then parsed again.
_SHARE_OF_DISK = 0.25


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

    def surveyed(source: Source) -> Dataset:
        if time and time in (source.target.name, source.weight):
            raise TallyError(
                "cannot-split-by",
                "{name:q} is the target or the weight, so it cannot split the rows.\n"
                "Name another column.",
                name=time,
            )
        if may_be_held(source):
            return Dataset.of(source, runner, time, splitting.related)
        copy = ParsedCopy()
        copied = replace(source, parts=[_CopiedPart(copy, part) for part in source.parts])
        return replace(Dataset.of(copied, runner, time, splitting.related), opened=[source.parts])

    dataset = with_file_source(files, roles, surveyed)
    if test is None:
        return dataset
    return with_file_source(
        test, Roles(), lambda source: dataset.with_test(source, runner), dataset.schema()
    )


class ParsedCopy:
    """A temporary copy of a large file's typed rows, so that its text is parsed only once.

    Each part is stored as it is first read. The copy has no name, so the system removes it
    however the process ends.
    """

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115  It lives as long as its parts do.
        weakref.finalize(self, self._file.close)
        self._most_bytes = _SHARE_OF_DISK * shutil.disk_usage(tempfile.gettempdir()).free
        self._lock = threading.Lock()

    def store(self, rows: Rows) -> int | None:
        """Where in the copy the rows start, or None if it is full."""
        if os.fstat(self._file.fileno()).st_size >= self._most_bytes:
            return None
        stored = pickle.dumps(replace(rows, batch=rows.batch.copied()), pickle.HIGHEST_PROTOCOL)
        with self._lock:
            start = self._file.seek(0, os.SEEK_END)
            self._file.write(stored)
        return start

    def load(self, start: int) -> Rows:
        with self._lock:
            self._file.seek(start)
            return pickle.load(self._file)


@dataclass
class _CopiedPart:
    copy: ParsedCopy
    part: Part
    start: int | None = None

    def read(self) -> Rows:
        if self.start is not None:
            return self.copy.load(self.start)
        rows = self.part.read()
        self.start = self.copy.store(rows)
        return rows


def check_files(
    model: Model, files: TableFiles, roles: Roles, runner: Runner, **questions: Any
) -> Check:
    """Check a model on files, with their labels if they have any. See `check_source`."""
    schema = model.schema

    def check(source: Source, has_labels: bool = True) -> Check:
        return check_source(model, source, runner, has_labels=has_labels, **questions)

    if roles.target or has_target(files, schema):
        return with_file_source(files, roles, check, schema)
    source = unlabelled_source(files, schema, roles.weight)
    no_labels = Message(
        "no-target-column",
        "There is no column {name:q}, so only drift is checked. --target names other labels.",
        name=schema.target.name,
    )
    source.notes = [*source.notes, no_labels]
    return check(source, has_labels=False)


class FileColumns:
    """The columns of checked files, for `--against` and `--by`."""

    def __init__(self, files: TableFiles) -> None:
        self.files, self.names, self.fold = files, files.names, not files.options.case_sensitive

    def reader(self, names: list[str], column_type: ColumnType) -> Reader:
        typed = self.files.typed(dict.fromkeys(names, column_type), only=names)
        read = _reader([FilePart(chunk, typed.columns) for chunk in typed.parts])

        def selected(rows: Rows) -> Batch:
            batch = read(rows)
            if column_type == "category":
                # Coded by the file's rules, so that a marker such as "NA" is an empty cell.
                return as_batch({name: batch.categories(name) for name in names})
            return batch.select(list(map(batch.position_of, names)))

        return selected

    def reader_like(self, schema: InputSchema) -> Reader:
        return _reader(cast(list[FilePart], unlabelled_source(self.files, schema).parts))


def _reader(parts: Sequence[FilePart]) -> Reader:
    """Files are cut at the same places whatever is read, so a part is known by its first row."""
    by_start = {part.chunk.start: part for part in parts}
    return lambda rows: by_start[int(rows.ids[0])].read().batch
