"""Tables in memory and lazy frames, made into sources to learn from."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from tallybayes.data.arrays import SparseBatch, TextBatch
from tallybayes.data.batch import COUNTS, Batch, Binding
from tallybayes.data.frames import as_batch, as_column, is_instance
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.kinds import TYPE_OF_KIND, Kinds, kinds_by_column, with_kind
from tallybayes.data.names import find_column  # noqa: F401
from tallybayes.data.schema import Column
from tallybayes.data.source import MemoryPart, Reiterable, Source, memory_parts
from tallybayes.errors import TallyError, counted, not_found, quoted

if TYPE_CHECKING:
    import polars as pl

_BLOCK_KINDS = (None, "multinomial", "complement", "bernoulli", "poisson")
# A lazy table takes its kinds from this many rows.
HEAD_ROWS = 10_000
_LAZY_CELLS = 2_000_000


def typed_columns(batch: Batch, kinds: Kinds) -> tuple[list[Column], dict[str, str]]:
    """A batch's columns with the types that their cells and the user's kinds give them."""
    if batch.width == 0:
        raise TallyError(
            f"the table has 0 feature(s) (shape=({batch.rows}, 0)) while a minimum of 1 is "
            "required.\nPass at least one column besides the label."
        )
    if isinstance(batch, SparseBatch) and kinds in _BLOCK_KINDS:
        return [Column(COUNTS, "counts")], kinds_by_column(kinds, [COUNTS])
    unnamed = ["text"] if isinstance(batch, TextBatch) else map("x{}".format, range(batch.width))
    names = batch.names or list(unnamed)
    given = kinds_by_column(kinds, names)
    columns = list(map(Column, names, batch.types()))
    for at, column in enumerate(columns if given else ()):
        kind = given.get(column.name)
        may_count = column.type == "category" and kind and TYPE_OF_KIND[kind] is None
        is_boolean = bool(may_count) and set(map(type, batch.coded_at(at).levels)) == {bool}
        columns[at] = with_kind(column, kind, is_boolean)
    return columns, given


def frame_source(
    data: Any,
    labels: Any,
    weights: Any = None,
    kinds: Kinds = None,
    like: InputSchema | None = None,
    *,
    groups: Any = None,
) -> Source:
    """A table in memory or a polars LazyFrame. Labels and weights may be names of its columns."""
    if is_instance(data, "polars", "LazyFrame"):
        return _lazy_source(data, labels, weights, kinds, like, groups)
    batch, label_column, weight_column, group_column = _set_apart(data, labels, weights, groups)
    given: dict[str, str] = {}
    if like:
        columns, named, target = _bound_like(batch, like), like.named, like.target
    else:
        columns, given = typed_columns(batch, kinds)
        named = batch.names is not None
        target = Column((label_column.names or [""])[0] or "y", "category")
        batch.bound(Binding(columns))
    parts = memory_parts(batch, label_column, weight_column, group_column)
    return Source(columns, parts, batch.rows, target, named, given)


def _bound_like(batch: Batch, like: InputSchema) -> list[Column]:
    """The model's columns. One that has had no value yet takes its type from this batch."""
    binding = like.bind(batch).binding
    if not like.unfilled:
        return like.columns
    types = batch.types()
    fresh = {
        name: replace(binding.columns[name], type=types[binding.positions[name]])
        for name in like.unfilled
    }
    columns = list((binding.columns | fresh).values())
    batch.bound(Binding(columns, list(binding.positions.values())))
    return columns


def _set_apart(
    data: Any, labels: Any, weights: Any, groups: Any
) -> tuple[Batch, Batch, Batch | None, Batch | None]:
    batch = as_batch(data)
    if names := [name for name in (labels, weights, groups) if isinstance(name, str)]:
        if not hasattr(batch.data, "columns"):
            raise TallyError(
                f"{quoted(names[0])} names a column, but the rows are not a data frame.\n"
                "Pass the values themselves."
            )
        frame = batch.data
        for name in names:
            if name not in frame.columns:
                raise not_found("column", name, frame.columns)
        labels, weights, groups = (
            frame[it] if isinstance(it, str) else it for it in (labels, weights, groups)
        )
        batch = as_batch(frame[[name for name in frame.columns if name not in names]])
    weight_column = None if weights is None else as_column(weights, "sample_weight")
    group_column = None if groups is None else as_column(groups, "groups")
    label_column = as_column(labels, "y")
    check_lengths(
        batch.rows, *(it.data for it in (label_column, weight_column, group_column) if it)
    )
    return batch, label_column, weight_column, group_column


def lazy_frames(frame: "pl.LazyFrame") -> Iterator["pl.DataFrame"]:
    rows = min(max(_LAZY_CELLS // len(frame.collect_schema()), 1000), 100_000)
    return iter(frame.collect_batches(chunk_size=rows))


def part_of(
    binding: Binding, data: Any, labels: Any, weights: Any, groups: Any, start: int
) -> MemoryPart:
    """A later piece of a table whose first rows made the source."""
    batch, label_column, weight_column, group_column = _set_apart(data, labels, weights, groups)
    return MemoryPart(batch.bound(binding), label_column, weight_column, start, group_column)


def check_lengths(rows: int, *columns: Any) -> None:
    for values in columns:
        if values is not None and not isinstance(values, str) and len(values) != rows:
            raise TallyError(
                f"there are {counted(rows, 'row')} but {len(values):,} labels or weights.\n"
                "Pass one for each row."
            )


def _lazy_source(
    frame: "pl.LazyFrame",
    labels: Any,
    weights: Any,
    kinds: Kinds,
    like: InputSchema | None,
    groups: Any,
) -> Source:
    import polars as pl

    labels, weights, groups = (
        it.collect() if isinstance(it, pl.LazyFrame) else it for it in (labels, weights, groups)
    )

    def with_columns(piece: "pl.DataFrame", start: int) -> tuple[Any, ...]:
        rows = slice(start, start + piece.height)
        a, b, c = (
            it if it is None or isinstance(it, str) else it[rows]
            for it in (labels, weights, groups)
        )
        return piece, a, b, c

    def parts() -> Iterator[MemoryPart]:
        start = 0
        for piece in lazy_frames(frame):
            yield part_of(binding, *with_columns(piece, start), start)
            start += piece.height

    rows = frame.select(pl.len()).collect().item()
    check_lengths(rows, labels, weights, groups)
    head, *others = with_columns(frame.head(HEAD_ROWS).collect(), 0)
    source = frame_source(head, others[0], others[1], kinds, like, groups=others[2])
    binding = source.binding
    source.rows, source.parts = rows, Reiterable(parts)
    return source
