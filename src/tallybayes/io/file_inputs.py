"""Files made into sources to learn from, or read as a model needs them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import polars as pl

from tallybayes.data.batch import Binding
from tallybayes.data.hashing import read_groups
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.kinds import OTHERS, TYPE_OF_KIND, Kinds, kinds_by_column, with_kind
from tallybayes.data.names import match_names
from tallybayes.data.polars_batch import PolarsBatch
from tallybayes.data.schema import Column, ColumnType, Retype
from tallybayes.data.source import Rows, Source, read_weights
from tallybayes.errors import Message, TallyError
from tallybayes.io.layout import repeated_target
from tallybayes.io.options import SEPARATOR
from tallybayes.io.table_files import TableFiles
from tallybayes.io.target_choice import find_target
from tallybayes.io.typed_chunk import TypedChunk, left_to_batch
from tallybayes.io.typed_files import TypedFiles

Result = TypeVar("Result")


@dataclass
class Roles:
    """What the user said about the columns of a file."""

    target: str | None = None
    weight: str | None = None
    ignore: Sequence[str] = ()
    kinds: Kinds = None
    # The column that names each row's subject. It fills `Rows.groups`, and gives no evidence.
    group: str | None = None


@dataclass
class _FoundRoles:
    """The roles under the table's own names, with those that the format or the model supplies."""

    target: str
    weight: str | None
    group: str | None
    # The columns whose types are still to be found, and the kinds that the user gave them.
    features: list[str]
    kinds: dict[str, str]


@dataclass
class FilePart:
    """A chunk of a file, with the target, weight and group columns set apart."""

    chunk: TypedChunk
    columns: list[Column]
    target: str | None = None
    weight: str | None = None
    group: Column | None = None

    def read(self) -> Rows:
        frame = self.chunk.read(raw=left_to_batch(self.columns))
        positions = {name: position for position, name in enumerate(frame.columns)}
        if self.target:
            frame.replace_column(positions[self.target], _as_written(frame[self.target]))
        batch = PolarsBatch(frame, frame.columns)
        batch.bound(Binding(self.columns, [positions[column.name] for column in self.columns]))

        ids = np.arange(self.chunk.start, self.chunk.start + batch.rows)
        rows = Rows.of(batch, ids, batch.coded_at(positions[self.target]) if self.target else None)
        if self.weight:
            rows.weights = read_weights(batch, positions[self.weight])
        if self.group:
            rows.groups = read_groups(batch, positions[self.group.name], ids, self.group.fold)
        return rows


def _as_written(labels: pl.Series) -> pl.Series:
    """Labels as text, so that those of Parquet and of CSV are the same."""
    if labels.dtype == pl.String:
        return labels
    cells = labels.alias("")
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    try:
        return cells.cast(pl.String).alias(labels.name)
    except pl.exceptions.PolarsError:
        raise TallyError(
            "unusable-target",
            "the target {name:q} holds {dtype}, not labels.\nName another target.",
            name=labels.name,
            dtype=labels.dtype,
        ) from None


def with_file_source(
    files: TableFiles,
    roles: Roles,
    work: Callable[[Source], Result],
    like: InputSchema | None = None,
) -> Result:
    """Work on the files, and start again if a late cell overturns the types of the sample."""
    found = _find_roles(files, roles, like)
    typed = _typed_for(files, found, like)
    try:
        return work(_source(files, typed, found, like))
    except Retype:
        typed.settle()
        return work(_source(files, typed, found, like))


def files_like(files: TableFiles, like: InputSchema, max_rows: int | None = None) -> TypedFiles:
    """The columns that a model uses, read by its rules, in parts of at most `max_rows` rows."""
    typed = files.typed(like=like.file_columns, only=[], layouts=like.layouts, max_rows=max_rows)
    files.refuse_unreadable(files.find_like(like.file_columns, like.layouts))
    typed.refuse_unusable()
    return typed


def _find_roles(files: TableFiles, roles: Roles, like: InputSchema | None) -> _FoundRoles:
    first = files.sources[0]
    target = _find_target(files, roles.target, like)
    if target in first.repeated:
        raise repeated_target(target, first.label)
    weight = files.find([roles.weight])[0] if roles.weight else first.weight
    if like and like.weight and not weight:
        weight = match_names([like.weight], files.names).get(like.weight)
    group = files.find([roles.group])[0] if roles.group else None
    if target in (weight, group):
        raise TallyError(
            "target-twice",
            "{name:q} is the target, so it cannot also weigh or group the rows.\n"
            "Name another column.",
            name=target,
        )
    if like:
        unfilled = [name for name in like.unfilled if name in files.names]
        return _FoundRoles(target, weight, group, unfilled, {})

    others = {target, weight, group, *(files.find([name])[0] for name in roles.ignore)}
    features = _without_remarks([name for name in files.names if name not in others], files, roles)
    if not features:
        raise TallyError(
            "no-features",
            "there is no column to learn from besides {name:q}.\n"
            "Check the separator ({option}), or ignore fewer columns.",
            name=target,
            option=SEPARATOR,
        )
    kinds = kinds_by_column(roles.kinds, files.names)
    kinds = {name: kinds[name] for name in features if name in kinds}
    return _FoundRoles(target, weight, group, features, kinds)


def _find_target(files: TableFiles, named: str | None, like: InputSchema | None) -> str:
    if named is None and like is None:
        return find_target(files)
    if named is None and like is not None:
        is_absent = not match_names([like.target.name], files.names)
        named = (files.sources[0].target if is_absent else None) or like.target.name
    return files.find([str(named)])[0]


def _without_remarks(features: list[str], files: TableFiles, roles: Roles) -> list[str]:
    """Row names and the like are no evidence, unless given a kind, or there is nothing else."""
    remarks = {name for file in files.sources for name in file.remarks}
    if isinstance(roles.kinds, dict):
        named = [str(name) for name in roles.kinds if name != OTHERS]
        remarks -= set(match_names(named, files.names).values())
    return [name for name in features if name not in remarks] or features


def _typed_for(files: TableFiles, roles: _FoundRoles, like: InputSchema | None) -> TypedFiles:
    """The files' columns that the roles call for, typed."""
    types: dict[str, ColumnType] = {
        name: needed for name, kind in roles.kinds.items() if (needed := TYPE_OF_KIND[kind])
    }
    types[roles.target] = "category"
    if roles.group:
        types[roles.group] = "category"
    if roles.weight:
        types[roles.weight] = "number"
    only = list(dict.fromkeys([*roles.features, *types]))
    of_model = like.file_columns if like else []
    known = [column for column in of_model if column.name not in roles.features]
    layouts = [like.header] if like else []
    typed = files.typed(types=types, like=known, only=only, layouts=layouts)
    files.refuse_unreadable([*only, *files.find_like(known, layouts)])
    typed.refuse_unusable()
    return typed


def _source(
    files: TableFiles, typed: TypedFiles, roles: _FoundRoles, like: InputSchema | None
) -> Source:
    by_name = {column.name: column for column in typed.columns}
    columns = [
        with_kind(by_name[name], roles.kinds.get(name), typed.holds_booleans(name))
        for name in (like.used if like else roles.features)
    ]
    group = by_name[roles.group] if roles.group else None
    notes = list(typed.notes)
    if like and like.weight and not roles.weight:
        notes.append(
            Message(
                "no-weights",
                "There is no {name:q} to weigh these rows, so each counts once.",
                name=like.weight,
            )
        )
    return Source(
        columns,
        [FilePart(chunk, columns, roles.target, roles.weight, group) for chunk in typed.parts],
        typed.estimated_rows,
        target=by_name[roles.target],
        kinds=roles.kinds,
        notes=notes,
        written=True,
        header=files.names,
        weight=roles.weight,
        separator=files.sources[0].separator,
        quotes=files.sources[0].quotes,
    )
