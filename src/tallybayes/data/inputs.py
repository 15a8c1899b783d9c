"""Tables in memory and lazy frames, made into sources of typed columns to learn from."""

import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace

from tallybayes.data import inference
from tallybayes.data.batch import COUNTS, Batch, Binding, SparseBatch
from tallybayes.data.containers import (
    RowValues,
    absent_values,
    as_batch,
    is_instance,
    is_name,
    is_records,
    records_batch,
)
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.lazy import batch_rows, has_fixed_order, unpaired_labels
from tallybayes.data.profiling import (
    MOSTLY_WORDS,
    SAMPLE_SIZE,
    CellProfile,
    filled_cells,
    profile_column,
)
from tallybayes.data.schema import COUNT_KINDS, TYPE_OF_KIND, Column, Kinds
from tallybayes.data.source import MemoryPart, Reiterable, Source, memory_parts
from tallybayes.data.spelling import find_column, kinds_by_column, refuse_repeated_names
from tallybayes.data.values import SEQUENCES
from tallybayes.errors import Message, TallyError, translatable

if TYPE_CHECKING:
    import polars as pl

# `map`, or one that uses threads.
Mapper = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]
_ROWS_AS_TOKENS = translatable(
    "Read each row as the words of one text, because the rows are lists of strings that differ in "
    "length."
)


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
    return _known_source(data, given, like) if like else _new_source(data, given, kinds, each)


def part_of(binding: Binding, data: Any, given: RowValues, start: int) -> MemoryPart:
    """A later piece of a table whose first rows made the source."""
    batch, given = _set_apart(data, as_batch(data), given, keep=binding.columns)
    return MemoryPart(batch.bound(binding), given, start)


def _new_source(data: Any, given: RowValues, kinds: Kinds, each: Mapper) -> Source:
    """A table whose columns take their types from its own cells."""
    absent = absent_values(data, kinds) if is_records(data) else {}
    batch, given = _set_apart(
        data, records_batch(data, absent) if absent else as_batch(data), given
    )
    if batch.width == 0:
        raise TallyError(
            "no-columns",
            "the table has 0 feature(s) (shape=({rows}, 0)) while a minimum of 1 is required.\n"
            "Pass at least one column besides the label.",
            rows=batch.rows,
        )
    if isinstance(batch, SparseBatch) and (kinds is None or kinds in COUNT_KINDS):
        columns, notes = [Column(COUNTS, "counts")], list[Message]()
        kind_of = kinds_by_column(kinds, [COUNTS])
    else:
        names = batch.names or [f"x{index}" for index in range(batch.width)]
        names = ["text"] if batch.is_texts else names
        refuse_repeated_names(names)
        kind_of = kinds_by_column(kinds, names)
        positions = {name: position for position, name in enumerate(names)}
        columns, notes = _type_columns(batch, positions, kind_of, each)
    if batch.is_texts and columns[0].tokens and not kind_of:
        # It could also be a table of categories in which a row has lost a cell.
        notes.append(Message("rows-as-tokens", _ROWS_AS_TOKENS))
    batch.bound(Binding(columns))
    label_names = given.labels.names if given.labels else None
    target = Column(label_names[0] if label_names and label_names[0] else "y", "category")
    parts, named = memory_parts(batch, given), batch.names is not None
    source = Source(columns, parts, batch.rows, target, named, kind_of, notes=notes)
    source.absent = {column.name: absent[column.name] for column in columns} if absent else {}
    return source


def _known_source(data: Any, given: RowValues, like: InputSchema) -> Source:
    """More rows for a model. A column that has had no value yet takes its type from these."""
    batch, given = _set_apart(data, like.as_batch(data), given, keep=like.used)
    batch = like.bind(batch)
    binding = batch.binding
    columns, notes = like.columns, list[Message]()
    if like.unfilled:
        positions = {name: binding.positions[name] for name in like.unfilled}
        typed, notes = _type_columns(batch, positions, {})
        known = dict(binding.columns)
        for new in typed:  # The old rules for markers and spellings still hold.
            rules = ("fold", "missing", "not_missing", "written")
            known[new.name] = replace(new, **{key: getattr(known[new.name], key) for key in rules})
        columns = list(known.values())
        batch.bound(Binding(columns, list(binding.positions.values())))
    source = Source(columns, memory_parts(batch, given), batch.rows, like.target, like.named)
    source.notes, source.absent = notes, like.absent
    return source


def _lazy_source(
    query: "pl.LazyFrame", given: RowValues, kinds: Kinds, like: InputSchema | None
) -> Source:
    """A query that may give its rows in another order each time is run once, into a file."""
    import polars as pl

    saved = None
    if not has_fixed_order(query):
        if not all(values is None or is_name(values) for values in given):
            raise unpaired_labels()
        saved = tempfile.TemporaryFile()  # noqa: SIM115
        query.sink_ipc(saved, compression="lz4")
        saved.seek(0)
        query = pl.scan_ipc(saved)
    rows, size = query.select(pl.len()).collect().item(), batch_rows(len(query.collect_schema()))
    given = given.as_columns(query, rows)
    labels, weights, groups = given.take(slice(size))
    source = frame_source(query.head(size).collect(), labels, weights, kinds, like, groups=groups)
    binding = source.binding

    def parts(saved: object = saved) -> Iterator[MemoryPart]:  # The file goes when this does.
        start = 0
        for frame in query.collect_batches(chunk_size=size):
            yield part_of(binding, frame, given.take(slice(start, start + frame.height)), start)
            start += frame.height

    source.rows, source.parts = rows, Reiterable(parts)
    return source


# Labels, weights and groups are set apart from the evidence


def _set_apart(
    table: Any, batch: Batch, given: RowValues, keep: Collection[str] = ()
) -> tuple[Batch, RowValues]:
    """The evidence in a table's batch, and the labels, weights and groups as batches of one column.

    A column that is named as one of those is no evidence, unless it is among `keep`.
    """
    _refuse_misaligned(table, given)
    named = [_position_of(key, table, batch) if is_name(key, table) else None for key in given]
    columns = [
        values if position is None else batch.select([position])
        for values, position in zip(given, named, strict=True)
    ]
    if any(position is not None for position in named):
        names = enumerate(batch.names or [])
        batch = batch.select([index for index, name in names if index not in named or name in keep])
    return batch, RowValues(*columns).as_columns(table, batch.rows)


def _position_of(key: object, table: Any, batch: Batch) -> int:
    if batch.names is None:
        raise TallyError(
            "no-column-names",
            "{name:q} names a column, but the rows are not a data frame.\n"
            "Pass the values themselves.",
            name=key,
        )
    if not (is_instance(table, "pandas", "DataFrame") and key in table.columns):
        return batch.names.index(find_column(str(key), batch.names))
    # With a MultiIndex, the first level alone may name a column: "y" for ("y", "").
    positions = np.atleast_1d(np.arange(batch.width)[table.columns.get_loc(key)])
    if len(positions) > 1:
        raise TallyError(
            "several-columns",
            "{name:q} names {count:columns}: {names:list}.\nName exactly one.",
            name=key,
            count=len(positions),
            names=table.columns[positions].tolist(),
        )
    return int(positions[0])


def _refuse_misaligned(table: Any, given: RowValues) -> None:
    """Rows are paired by position, which is wrong if pandas indexes list them in two orders."""
    parts = [*(table.values() if type(table) is dict else [table]), *given]
    indexes = [part.index for part in parts if is_instance(part, "pandas", "Series", "DataFrame")]
    for index in indexes[1:]:
        first = indexes[0]
        if len(index) != len(first) or index.nlevels != first.nlevels or index.equals(first):
            continue
        if first.isin(index).all() and index.isin(first).all():
            raise TallyError(
                "misaligned-index",
                "the rows and their labels, weights or groups have the same index in another "
                "order.\nPair them by index with y.loc[X.index], or by position with "
                "y.to_numpy().",
            )


# The columns' types

# If this many cells from all over a long column are nearly all distinct, they stand for it.
_SPREAD_CELLS, _NEARLY_ALL, _LONG_COLUMN = 5000, 0.9, 20_000
_AS_NUMBERS = translatable(
    "Read the strings in {names:list} as numbers. If they are codes, give them the kind "
    "categorical."
)
_AS_CATEGORIES = translatable(
    "Read {names:list} as categories, because only some of the strings are clearly "
    "numbers or dates. To use them as such, convert the column first."
)


def _type_columns(
    batch: Batch, positions: Mapping[str, int], kinds: Mapping[str, str], each: Mapper = map
) -> tuple[list[Column], list[Message]]:
    """The named columns, with the types that their cells and the user's kinds give them."""
    columns, unsettled = {}, []
    for name, position in positions.items():
        stored = "number" if isinstance(batch, SparseBatch) else batch.series_at(position).type
        columns[name] = inference.with_kind(Column(name, stored or "category"), kinds.get(name))
        if stored in (None, "text") or (stored == "category" and name in kinds):
            unsettled.append(name)

    def profile(name: str) -> CellProfile:
        return _profile(batch, positions[name], name, TYPE_OF_KIND.get(kinds.get(name, "")))

    found = (each if batch.rows >= _LONG_COLUMN and unsettled else map)(profile, unsettled)
    profiles = dict(zip(unsettled, found, strict=True))
    hints = inference.Hints(is_alone=len(positions) == 1)
    columns |= inference.infer_columns(profiles, {}, kinds, hints)
    guessed = {name: own for name, own in profiles.items() if not (own.stored or name in kinds)}
    return list(columns.values()), _notes(guessed, columns)


def _profile(batch: Batch, position: int, name: str, needed: str | None) -> CellProfile:
    """As much of a column's profile as its type depends on."""
    series = batch.series_at(position)
    if "text" in (series.type, needed):
        has_tokens = any(isinstance(cell, SEQUENCES) for cell in filled_cells(series, SAMPLE_SIZE))
        return CellProfile(stored="text", has_tokens=has_tokens)
    if needed == "category":
        return CellProfile(stored="category")
    if batch.rows >= _LONG_COLUMN:
        spread = batch.select([position]).take(slice(0, None, batch.rows // _SPREAD_CELLS))
        profile = profile_column(spread, 0, name)
        are_words = profile.counts["word"] > MOSTLY_WORDS * profile.cells
        if are_words and len(spread.coded_at(0).levels) >= _NEARLY_ALL * spread.rows:
            return profile
    if (profile := profile_column(batch, position, name)).unusable:
        raise profile.unusable
    return profile


def _notes(profiles: Mapping[str, CellProfile], columns: Mapping[str, Column]) -> list[Message]:
    """The guesses about strings that a user may want to overrule."""
    notes, numbers, mostly_values = [], [], []
    for name, profile in profiles.items():
        if years := inference.century_finding(columns[name], profile):
            notes.append(Message("century", "Read {years}.", years=years))
        if columns[name].type == "number":
            numbers.append(name)
        # Plain numbers and nothing else were made strings on purpose.
        is_mixed = profile.values and profile.counts["plain"] < profile.cells
        is_category = columns[name].type == "category"
        if is_mixed and is_category and inference.detect_type(profile) in ("number", "date"):
            mostly_values.append(name)
    if numbers:
        notes.append(Message("strings-as-numbers", _AS_NUMBERS, names=numbers))
    if mostly_values:
        notes.append(Message("values-as-categories", _AS_CATEGORIES, names=mostly_values))
    return notes
