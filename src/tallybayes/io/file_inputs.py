"""Files made into sources to learn from, or read as a model needs them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from tallybayes.data.batch import Binding
from tallybayes.data.frames import PolarsBatch
from tallybayes.data.hashing import cell_keys
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.inputs import find_column
from tallybayes.data.kinds import TYPE_OF_KIND, Kinds, kinds_by_column, with_kind
from tallybayes.data.schema import Column, Retype
from tallybayes.data.source import Rows, Source, read_weights
from tallybayes.data.spelling import Matcher
from tallybayes.errors import TallyError, listed, quoted
from tallybayes.io.reader import TableFiles, TypedFiles
from tallybayes.io.typed_chunk import TypedChunk

Result = TypeVar("Result")
_TARGET_NAMES = ("class", "label", "target", "类别", "标签")


@dataclass
class FilePart:
    """A chunk of a file, with the target and weight columns set apart."""

    chunk: TypedChunk
    columns: list[Column]
    target: str | None = None
    weight: str | None = None
    group: Column | None = None

    @property
    def piece(self) -> TypedChunk:
        return self.chunk

    def read(self) -> Rows:
        # A batch finds markers as it codes a column, which saves hashing every cell twice.
        raw = {it.name for it in self.columns if it.written and it.type == "category"}
        frame = self.chunk.read(raw)
        at = {name: position for position, name in enumerate(frame.columns)}
        batch = PolarsBatch(frame, frame.columns)
        batch.bound(Binding(self.columns, [at[column.name] for column in self.columns]))
        groups = None
        if self.group:
            subjects = PolarsBatch(frame, frame.columns)
            subjects.bound(Binding([self.group], [at[self.group.name]]))
            groups = cell_keys(subjects, self.group)
        return Rows(
            batch,
            np.arange(self.chunk.start, self.chunk.start + batch.rows),
            None if self.target is None else batch.coded_at(at[self.target]),
            None if self.weight is None else read_weights(batch, at[self.weight]),
            groups,
        )


@dataclass
class Roles:
    """What the user said about the columns of a file."""

    target: str | None = None
    weight: str | None = None
    ignore: Sequence[str] = ()
    kinds: Kinds = None
    # Columns to read, but not to learn from, such as the groups of an evaluation.
    aside: Sequence[str] = ()
    # The column that names each row's subject. It fills `Rows.groups`, and gives no evidence.
    group: str | None = None


def _type_files(files: TableFiles, roles: Roles, like: InputSchema | None = None) -> TypedFiles:
    """The files' columns that the roles call for, typed."""
    target, weight, features, kinds = _cast_roles(files.names, roles, like)
    types = {name: needed for name, kind in kinds.items() if (needed := TYPE_OF_KIND[kind])}
    types[target] = "category"
    if weight:
        types[weight] = "number"
    if roles.group:
        types[find_column(roles.group, files.names)] = "category"
    aside = [find_column(name, files.names) for name in roles.aside]
    only = list(dict.fromkeys([*features, *types, *aside]))
    known = [it for it in like.file_columns if it.name not in features] if like else []
    return files.typed(types=types, like=known, only=only, layouts=[like.header] if like else [])


def _file_source(
    files: TableFiles, typed: TypedFiles, roles: Roles, like: InputSchema | None = None
) -> Source:
    target, weight, features, kinds = _cast_roles(files.names, roles, like)
    by_name = {column.name: column for column in typed.columns}
    names = like.used if like else features
    columns = [with_kind(by_name[name], kinds.get(name)) for name in names]
    group = by_name[find_column(roles.group, files.names)] if roles.group else None
    parts = [FilePart(chunk, columns, target, weight, group) for chunk in typed.parts]
    rows, notes = typed.estimated_rows, list(typed.notes)
    if like and like.weight and not weight:
        notes.append(f"There is no {quoted(like.weight)} to weigh these rows, so each counts once.")
    source = Source(columns, parts, rows, by_name[target], True, kinds, notes, written=True)
    return replace(source, header=files.names, weight=weight)


def with_file_source(
    files: TableFiles,
    roles: Roles,
    work: Callable[[Source], Result],
    like: InputSchema | None = None,
) -> Result:
    """Work on the files, and start again if a late cell overturns the types of the sample."""
    typed = _type_files(files, roles, like)
    try:
        return work(_file_source(files, typed, roles, like))
    except Retype:
        return work(_file_source(files, typed.settled(), roles, like))


def files_like(files: TableFiles, like: InputSchema, max_rows: int | None = None) -> TypedFiles:
    """The columns that a model uses, read by its rules, in parts of at most `max_rows` rows."""
    return files.typed(like=like.file_columns, only=[], layouts=like.layouts)


def _cast_roles(
    names: Sequence[str], roles: Roles, like: InputSchema | None
) -> tuple[str, str | None, list[str], dict[str, str]]:
    wanted = roles.target or (like and like.target.name)
    target = find_column(wanted, names) if wanted else _find_target(names)
    weight = None if roles.weight is None else find_column(roles.weight, names)
    if like and like.weight and not weight and Matcher(names, True).find([like.weight])[0] >= 0:
        weight = find_column(like.weight, names)
    if weight == target:
        raise TallyError(f"{quoted(target)} is both target and weight.\nName another column.")
    if like:
        return target, weight, [name for name in like.unfilled if name in names], {}
    others = {target, weight, *(find_column(name, names) for name in roles.ignore)}
    if roles.group:
        others.add(find_column(roles.group, names))
    features = [name for name in names if name not in others]
    if not features:
        raise TallyError(
            f"there is no column to learn from besides {quoted(target)}.\n"
            "Check the separator (--separator), or ignore fewer columns."
        )
    kinds = kinds_by_column(roles.kinds, names)
    return target, weight, features, {name: kinds[name] for name in features if name in kinds}


def _find_target(names: Sequence[str]) -> str:
    """The one column whose name says that it is the target."""
    named = [name for name in names if name.strip().casefold() in _TARGET_NAMES]
    if len(named) == 1:
        return named[0]
    likely = named or list(dict.fromkeys([names[-1], *names]))
    raise TallyError(
        f"which column holds the label to predict? It could be {listed(likely, 12)}.\n"
        "Name it with --target COLUMN."
    )
