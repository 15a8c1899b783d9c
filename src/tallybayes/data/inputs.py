"""Tables in memory and lazy frames, made into sources to learn from."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from tallybayes.data.batch import COUNTS, Batch, Binding
from tallybayes.data.containers import as_batch, is_instance
from tallybayes.data.containers.arrays import (
    SparseBatch,
    TextBatch,
    absent_values,
    is_records,
    records_batch,
)
from tallybayes.data.inference.in_memory import Mapper, TypedColumns, type_columns
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.kinds import COUNT_KINDS, Kinds, kinds_by_column
from tallybayes.data.lazy import LazyTable
from tallybayes.data.names import refuse_repeated_names
from tallybayes.data.roles import RowValues, refuse_misaligned, set_apart
from tallybayes.data.schema import Column
from tallybayes.data.source import MemoryPart, Reiterable, Source, memory_parts
from tallybayes.errors import Message, TallyError

if TYPE_CHECKING:
    import polars as pl


def frame_source(
    data: Any,
    labels: Any,
    weights: Any = None,
    kinds: Kinds = None,
    like: InputSchema | None = None,
    *,
    groups: Any = None,
    each: Mapper = map,
) -> Source:
    """A table in memory or a polars LazyFrame.

    Labels, weights and groups are each values, the name of a column, or None. With `like`, the
    columns are read as that model reads them. `each` may spread the columns over threads.
    """
    given = RowValues(labels, weights, groups)
    if is_instance(data, "polars", "LazyFrame"):
        return _lazy_source(data, given, kinds, like)
    refuse_misaligned(data, given)
    return _known_source(data, given, like) if like else _new_source(data, given, kinds, each)


def part_of(binding: Binding, data: Any, given: RowValues, start: int) -> MemoryPart:
    """A later piece of a table whose first rows made the source."""
    refuse_misaligned(data, given)
    batch, given = set_apart(as_batch(data), given, keep=binding.columns)
    return MemoryPart(batch.bound(binding), given, start)


def _new_source(data: Any, given: RowValues, kinds: Kinds, each: Mapper) -> Source:
    """A table whose columns take their types from its own cells."""
    absent = absent_values(data, kinds) if is_records(data) else {}
    batch, given = set_apart(records_batch(data, absent) if absent else as_batch(data), given)
    if batch.width == 0:
        raise TallyError(
            "no-columns",
            "the table has 0 feature(s) (shape=({rows}, 0)) while a minimum of 1 is required.\n"
            "Pass at least one column besides the label.",
            rows=batch.rows,
        )
    (columns, notes), kind_of = _typed(batch, kinds, each)
    batch.bound(Binding(columns))
    label_names = given.labels.names if given.labels else None
    target = Column(label_names[0] if label_names and label_names[0] else "y", "category")
    source = Source(columns, memory_parts(batch, given), batch.rows, target, kinds=kind_of)
    source.named, source.notes = batch.names is not None, notes
    source.absent = {column.name: absent[column.name] for column in columns} if absent else {}
    return source


def _typed(batch: Batch, kinds: Kinds, each: Mapper) -> tuple[TypedColumns, dict[str, str]]:
    """A batch's columns, and the kind that the user gave each."""
    if isinstance(batch, SparseBatch) and (kinds is None or kinds in COUNT_KINDS):
        return TypedColumns([Column(COUNTS, "counts")], []), kinds_by_column(kinds, [COUNTS])
    is_texts = isinstance(batch, TextBatch)
    names = batch.names or (["text"] if is_texts else [f"x{index}" for index in range(batch.width)])
    refuse_repeated_names(names)
    kind_of = kinds_by_column(kinds, names)
    positions = {name: position for position, name in enumerate(names)}
    typed = type_columns(batch, positions, kind_of, each)
    if is_texts and typed.columns[0].tokens and not kind_of:
        # It could also be a table of categories in which a row has lost a cell.
        note = Message(
            "rows-as-tokens",
            "Read each row as the words of one text, because the rows are lists of strings that "
            "differ in length.",
        )
        typed.notes.append(note)
    return typed, kind_of


def _known_source(data: Any, given: RowValues, like: InputSchema) -> Source:
    """More rows for a model. A column that has had no value yet takes its type from these."""
    batch, given = set_apart(like.as_batch(data), given, keep=like.used)
    binding = like.bind(batch).binding
    columns, notes = like.columns, list[Message]()
    if like.unfilled:
        positions = {name: binding.positions[name] for name in like.unfilled}
        typed, notes = type_columns(batch, positions, {})
        fresh = {new.name: _retyped(binding.columns[new.name], new) for new in typed}
        columns = list((binding.columns | fresh).values())
        batch.bound(Binding(columns, list(binding.positions.values())))
    source = Source(columns, memory_parts(batch, given), batch.rows, like.target, like.named)
    source.notes, source.absent = notes, like.absent
    return source


def _retyped(old: Column, new: Column) -> Column:
    """The type and style of the new column, with the old one's rules for markers and spellings."""
    rules = ("name", "fold", "missing", "not_missing", "written")
    return replace(new, **{field: getattr(old, field) for field in rules})


def _lazy_source(
    query: "pl.LazyFrame", given: RowValues, kinds: Kinds, like: InputSchema | None
) -> Source:
    table = LazyTable.of(query, given)
    head, given = table.head()
    source = frame_source(head, given.labels, given.weights, kinds, like, groups=given.groups)
    binding = source.binding

    def parts() -> Iterator[MemoryPart]:
        return (part_of(binding, *batch) for batch in table.batches())

    source.rows, source.parts = table.rows, Reiterable(parts)
    return source
