"""Files made into sources to learn from, or read as a model needs them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import polars as pl
from msgspec.structs import replace

from tallybayes.data.batch import Batch, Binding
from tallybayes.data.containers import RowValues, as_batch
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.limits import MAX_CLASSES
from tallybayes.data.schema import OTHERS, Column, ColumnType, Kinds, Retype
from tallybayes.data.source import MemoryPart, Rows, Source
from tallybayes.data.spelling import kinds_by_column, match_names
from tallybayes.errors import Message, Option, TallyError, listed, translatable
from tallybayes.io.layout import TARGET_NAMES, repeated_target
from tallybayes.io.options import SEPARATOR
from tallybayes.io.reader import TableFiles
from tallybayes.io.typed_chunks import TypedChunk
from tallybayes.io.typed_files import TypedFiles

Result = TypeVar("Result")
_NO_WEIGHTS = translatable("There is no {name:q} to weigh these rows, so each counts once.")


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
class FilePart:
    """A chunk of a file, with the target, weight and group columns set apart."""

    chunk: TypedChunk
    columns: list[Column]
    target: Column | None = None
    weight: Column | None = None
    group: Column | None = None

    def read(self) -> Rows:
        frame = self.chunk.read()
        if self.target:
            frame = frame.with_columns(_as_written(frame[self.target.name]))
        batch, position_of = as_batch(frame), {name: at for at, name in enumerate(frame.columns)}

        def bound(*columns: Column) -> Batch:
            positions = [position_of[column.name] for column in columns]
            return batch.select(positions).bound(Binding(columns))

        apart = (column and bound(column) for column in (self.target, self.weight, self.group))
        return MemoryPart(bound(*self.columns), RowValues(*apart), self.chunk.start).read()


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
    first = files.sources[0]
    target = _find_target(files, roles.target, like)
    weight = _find_weight(files, roles.weight, like)
    group = files.find([roles.group])[0] if roles.group else None
    if target in first.repeated:
        raise repeated_target(target, first.label)
    if target in (weight, group):
        raise TallyError(
            "target-twice",
            "{name:q} is the target, so it cannot also weigh or group the rows.\n"
            "Name another column.",
            name=target,
        )
    types: dict[str, ColumnType] = {name: "category" for name in (target, group) if name}
    if weight:
        types[weight] = "number"
    if like:  # Only a column that has had no value yet takes its type from these rows.
        features, kinds = [name for name in like.unfilled if name in files.names], dict[str, str]()
    else:
        features, kinds = _features(files, roles, list(types))
    known = [column for column in like.file_columns if column.name not in features] if like else []
    layouts = [like.header] if like else []
    typed = files.typed(types, known, features, layouts, kinds=kinds)
    typed.refuse_unusable()

    def source() -> Source:
        by_name = {column.name: column for column in typed.columns}
        columns = [by_name[name] for name in (like.used if like else features)]
        labels, apart = (
            by_name[target],
            [by_name[name] if name else None for name in (weight, group)],
        )
        if like and like.target.written:  # Its labels are read as they were in training.
            labels = replace(
                labels,
                fold=labels.fold and like.target.fold,
                missing=(*labels.missing, *like.target.missing),
                not_missing=(*labels.not_missing, *like.target.not_missing),
            )
        notes = list(typed.notes)
        if like and like.weight and not weight:
            notes.append(Message("no-weights", _NO_WEIGHTS, name=like.weight))
        return Source(
            columns,
            [FilePart(chunk, columns, labels, *apart) for chunk in typed.parts],
            typed.estimated_rows,
            target=labels,
            kinds=kinds,
            notes=notes,
            written=True,
            header=files.names,
            weight=weight,
            separator=first.separator,
            quotes=first.quotes,
        )

    try:
        return work(source())
    except Retype:
        typed.settle()
        return work(source())


def files_like(
    files: TableFiles, like: InputSchema, max_rows: int | None = None, weight: str | None = None
) -> TypedFiles:
    """The columns that a model uses, read by its rules, in parts of at most `max_rows` rows."""
    types: dict[str, ColumnType] = {weight: "number"} if weight else {}
    typed = files.typed(types, like.file_columns, [], like.layouts, max_rows)
    typed.refuse_unusable()
    return typed


def has_target(files: TableFiles, like: InputSchema) -> bool:
    """Whether the files hold labels for a model."""
    first = files.sources[0]
    if first.target is not None:
        return True
    if like.header and not first.has_header:
        return len(files.names) == len(like.header)
    return bool(match_names([like.target.name], files.names))


def unlabelled_source(files: TableFiles, like: InputSchema, weight: str | None = None) -> Source:
    """The columns that a model uses, and the weights if the files have them."""
    weight = _find_weight(files, weight, like)
    typed = files_like(files, like, weight=weight)
    weights = Column(weight, "number") if weight else None
    parts = [FilePart(chunk, like.file_columns, weight=weights) for chunk in typed.parts]
    return Source(like.file_columns, parts, typed.estimated_rows, notes=typed.notes)


def _find_weight(files: TableFiles, named: str | None, like: InputSchema | None) -> str | None:
    weight = files.find([named])[0] if named else files.sources[0].weight
    if like and like.weight and not weight:
        return match_names([like.weight], files.names).get(like.weight)
    return weight


def _find_target(files: TableFiles, named: str | None, like: InputSchema | None) -> str:
    if named is not None:
        return files.find([named])[0]
    marked = files.sources[0].target
    if like and (match_names([like.target.name], files.names) or not marked):
        return files.find([like.target.name])[0]
    return marked or _target_by_name(files)


def _features(
    files: TableFiles, roles: Roles, apart: list[str]
) -> tuple[list[str], dict[str, str]]:
    """The columns to learn from, and their kinds. The target is the first of those set `apart`."""
    others = {*apart, *(files.find([name])[0] for name in roles.ignore)}
    if not (names := [name for name in files.names if name not in others]):
        raise TallyError(
            "no-features",
            "there is no column to learn from besides {name:q}.\n"
            "Check the separator ({option}), or ignore fewer columns.",
            name=apart[0],
            option=SEPARATOR,
        )
    # Row names and the like are no evidence, unless given a kind, or there is nothing else.
    remarks = {name for file in files.sources for name in file.remarks}
    if isinstance(roles.kinds, dict):
        named = [str(name) for name in roles.kinds if name != OTHERS]
        remarks -= set(match_names(named, files.names).values())
    features = [name for name in names if name not in remarks] or names
    kinds = kinds_by_column(roles.kinds, files.names)
    return features, {name: kinds[name] for name in features if name in kinds}


# Which column holds the labels, when the user has not said

_TARGET = Option("--target COLUMN", "target")
# With more distinct numbers than this, a column is a quantity. With fractions it takes fewer.
_MOST_WHOLE_LABELS, _MOST_FRACTION_LABELS = 50, 4
# Labels usually stand last or first, and are few.
_FEW_LABELS = 30
_MOST_SUGGESTED = 12
_LABEL_DTYPES = (pl.String, pl.Boolean, pl.Categorical, pl.Enum)


def _target_by_name(files: TableFiles) -> str:
    named = [name for name in files.names if name.strip().casefold() in TARGET_NAMES]
    if len(named) == 1:
        return named[0]
    raise TallyError(
        "no-target",
        "which column holds the label to predict? It could be {likely}.\nName it with {option}.",
        likely=listed(likely := named or _likely_targets(files) or files.names, _MOST_SUGGESTED),
        names=likely,
        option=_TARGET,
    )


def _likely_targets(files: TableFiles) -> list[str]:
    """The columns that could be learned as labels, likeliest first, going by a sample."""
    file = files.sources[0]
    rows = (file.sample or file.chunks)[0].cells()
    labels = {cells.name: count for cells in rows if (count := _count_labels(cells.alias("")))}
    ends = [name for name in (file.names[-1], file.names[0]) if labels.get(name, 0) <= _FEW_LABELS]
    ranked = dict.fromkeys([*ends, *sorted(labels, key=lambda name: (labels[name], name))])
    return [name for name in ranked if name in labels and name not in file.remarks]


def _count_labels(cells: pl.Series) -> int | None:
    """The number of distinct values, if they could be classes."""
    if not (cells.dtype.is_numeric() or cells.dtype in _LABEL_DTYPES):
        return None
    distinct = cells.drop_nulls().unique().cast(pl.String).str.strip_chars()
    numbers = distinct.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    most = MAX_CLASSES
    if numbers.count() > len(distinct) / 2:
        most = _MOST_FRACTION_LABELS if (numbers % 1 != 0).any() else _MOST_WHOLE_LABELS
    return len(distinct) if 2 <= len(distinct) <= min(most, max(cells.count() / 2, 2)) else None
