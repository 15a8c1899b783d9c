"""Tables in memory and lazy frames, made into sources of typed columns to learn from."""

import re
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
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
from tallybayes.data.inference import TEXT_SAMPLE, WITH_UNIT, CellProfile, Hints
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.lazy import batch_rows, has_fixed_order, unpaired_labels
from tallybayes.data.schema import COUNT_KINDS, MISSING, TYPE_OF_KIND, Column, Kinds
from tallybayes.data.series import Series, plain_values
from tallybayes.data.source import MemoryPart, Reiterable, Source, memory_parts
from tallybayes.data.spelling import kinds_by_column, refuse_repeated_names
from tallybayes.data.values import (
    PLAIN_NUMBER,
    SEQUENCES,
    WRITTEN_VECTOR,
    Coded,
    are_strings,
    as_level,
)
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
        return batch.position_of(key)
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


# The columns' types. Most strings are plainly words, and are profiled without starting polars.

# If this many cells from all over a long column are nearly all distinct, they stand for it.
_SPREAD_CELLS, _NEARLY_ALL, _LONG_COLUMN = 5000, 0.9, 20_000
# A column that starts with strings is judged by its text.
_HEAD_ROWS = 20
# This many distinct strings are tested for looking like numbers, dates or times.
_TESTED_CELLS = 50
_MARKERS = frozenset(MISSING)
# The letters that numbers, dates and times may have: months, weekdays, zones, currencies, units.
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_VALUE_WORDS = re.compile(
    rf"{_MONTH}|(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
    r"|days?|[ap]m|utc|gmt|rmb|cny|usd|eur|gbp|[a-z]{0,2}[$¥]|(?<=\d)(?:st|nd|rd|th|[etz])"
    r"|[年月日号元时点分秒년월일시]|[上下]午|(?<=:\d\d )[a-z]{3,4}|(?<=\d{4} )\(.*\)"
)
# Any other letter, a comparison or an interval.
_NOT_IN_A_VALUE = re.compile(r"[^\W\d]|[<>=~\[\]]")
# Common names of categories: a range such as $30 - $40, an hour alone, or a month and its year.
_BRACKET = re.compile(rf"\$?\d+ ?- ?\$?\d+|\d+ ?[ap]m|{_MONTH}[- ]\d+")
_DIGIT = re.compile(r"\d")
_WHOLE_NUMBER = re.compile("[-+]?[0-9]+")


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
    if not unsettled:
        return list(columns.values()), []

    def profile_quickly(name: str) -> CellProfile | None:
        return _quick_profile(batch, positions[name], name, TYPE_OF_KIND.get(kinds.get(name, "")))

    found = (each if batch.rows >= _LONG_COLUMN else map)(profile_quickly, unsettled)
    quick = dict(zip(unsettled, found, strict=True))
    full = _full_profiles(batch, {name: positions[name] for name in quick if quick[name] is None})
    profiles = {name: profile or full[name] for name, profile in quick.items()}
    columns |= inference.infer_columns(profiles, {}, kinds, Hints(is_alone=len(positions) == 1))
    notes = _notes({name: full[name] for name in full if name not in kinds}, columns)
    return list(columns.values()), notes


def _quick_profile(
    batch: Batch, position: int, name: str, needed: str | None
) -> CellProfile | None:
    """None if the cells may be numbers, dates, times or vectors, which only polars can tell."""
    series = batch.series_at(position)
    if "text" in (series.type, needed):
        has_tokens = any(isinstance(cell, SEQUENCES) for cell in _filled(series, TEXT_SAMPLE))
        return CellProfile(stored=Column("", "text", tokens=has_tokens))
    if series.type or needed == "category":
        levels = [] if needed else series.coded().levels
        return CellProfile(stored=Column("", "category"), sample=list(_written(levels)))

    first_cells = _filled(series, _HEAD_ROWS)
    if not (first_cells and are_strings(first_cells)):
        are_lists = any(isinstance(cell, SEQUENCES) for cell in first_cells)
        if profile := inference.profile_objects(
            _filled(series, TEXT_SAMPLE if are_lists else None), name
        ):
            if profile.unusable:
                raise profile.unusable
            return profile
    if batch.rows >= _LONG_COLUMN:
        codes, levels = spread = series[:: batch.rows // _SPREAD_CELLS].coded()
        if len(levels) >= _NEARLY_ALL * len(codes) and (profile := _profile_words(spread)):
            return profile
    codes, levels = coded = batch.coded_at(position)
    # The rule takes strings such as "2024-03-05" for dates, and such as "12" for codes.
    if are_strings(levels) and plain_values(levels, Column("", "date")) is not None:
        return CellProfile(stored=Column("", "date"))
    if are_strings(levels) and all(map(_WHOLE_NUMBER.fullmatch, levels)):
        return CellProfile(stored=Column("", "category"))
    return _profile_words(coded)


def _filled(series: Series, first_rows: int | None) -> list[Any]:
    return [cell for cell in series[:first_rows].cells() if cell is not None]


def _written(levels: Sequence[Any]) -> Sequence[str]:
    return levels if are_strings(levels) else [str(as_level(level)) for level in levels]


def _profile_words(coded: Coded) -> CellProfile | None:
    """Enough of a profile to tell text from categories; None if the cells may be neither."""
    cells = _written(coded.levels)
    is_filled = np.array([cell.strip() not in _MARKERS for cell in cells], bool)
    is_plain = np.array([PLAIN_NUMBER.fullmatch(cell) is not None for cell in cells], bool)
    sample = inference.text_sample(
        [cells[index] for index in np.flatnonzero(is_filled & ~is_plain).tolist()]
    )
    tested = sorted(sample)[:: len(sample) // _TESTED_CELLS + 1]
    if sum(map(_may_be_value, tested)) > len(tested) / 4 or _may_have_unit(tested):
        return None
    filled, plain = _count_rows(is_filled, coded.codes), _count_rows(is_plain, coded.codes)
    if plain > filled / 2 and inference.are_many(int(is_plain.sum()), plain):
        return None
    return CellProfile(Counter(filled=filled, plain=plain), sample=sample)


def _count_rows(is_counted: np.ndarray, codes: np.ndarray) -> int:
    """The number of rows whose value is one of those marked."""
    if not is_counted.any():
        return 0
    rows = codes >= 0 if is_counted.all() else np.append(is_counted, False)[codes]
    return int(np.count_nonzero(rows))


def _may_be_value(cell: str) -> bool:
    """A loose test, which every number, date, time and vector passes."""
    if "[" in cell and re.fullmatch(WRITTEN_VECTOR, cell):
        return True
    rest = "" if _BRACKET.fullmatch(cell.lower()) else _VALUE_WORDS.sub(" ", cell.lower())
    return _DIGIT.search(rest) is not None and _NOT_IN_A_VALUE.search(rest) is None


def _may_have_unit(cells: Sequence[str]) -> bool:
    narrow = (unicodedata.normalize("NFKC", cell).strip() for cell in cells)
    found = [match for cell in narrow if (match := re.match(WITH_UNIT, cell))]
    if len(found) <= len(cells) / 2 or not inference.are_one_unit(match[2] for match in found):
        return False
    return inference.are_measured(len(cells), any(not match[1].isdigit() for match in found))


def _full_profiles(batch: Batch, positions: Mapping[str, int]) -> dict[str, CellProfile]:
    if not positions:
        return {}
    from tallybayes.data.parsing import as_strings
    from tallybayes.data.profiling import profile_columns

    strings = {}
    for name, position in positions.items():
        codes, levels = batch.coded_at(position)
        strings[name] = as_strings(_written(levels)).gather(codes[codes >= 0])
    return profile_columns(strings, Column("", "date"))


def _notes(profiles: Mapping[str, CellProfile], columns: Mapping[str, Column]) -> list[Message]:
    """The guesses about strings that a user may want to overrule."""
    numbers, mostly_values = [], []
    for name, profile in profiles.items():
        if columns[name].type == "number":
            numbers.append(name)
        elif columns[name].type == "category" and inference.detect_type(profile) in (
            "number",
            "date",
        ):
            mostly_values.append(name)
    notes = [
        Message("century", "Read {years}.", years=finding)
        for name, profile in profiles.items()
        if (finding := inference.century_finding(columns[name], profile))
    ]
    if numbers:
        template = translatable(
            "Read the strings in {names:list} as numbers. If they are codes, give them the kind "
            "categorical."
        )
        notes.append(Message("strings-as-numbers", template, names=numbers))
    if mostly_values:
        template = translatable(
            "Read {names:list} as categories, because only some of the strings are clearly "
            "numbers or dates. To use them as such, convert the column first."
        )
        notes.append(Message("values-as-categories", template, names=mostly_values))
    return notes
