"""JSON objects as rows: one on each line, or all in one document. Every value is read as text.

A document holds a table in one of these shapes:

    objects            [{"a": 1, "b": 2}, ...]
    arrays             [["a", "b"], [1, 2], ...], with or without the header
    wrapped objects    {"version": 3, "rows": [{"a": 1, "b": 2}, ...]}
    named arrays       {"columns": ["a", "b"], "data": [[1, 2], ...]}
    columns            {"a": [1, ...], "b": [2, ...]}
    keyed columns      {"a": {"0": 1, ...}, "b": {"0": 2, ...}}, as pandas writes by default
    keyed rows         {"0": {"a": 1, "b": 2}, ...}

Any other object is one row. Values stay as they were written, so that no number loses a digit.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import msgspec
import polars as pl
from msgspec import Raw

from tallybayes.data.names import unused_names
from tallybayes.errors import TallyError
from tallybayes.io.chunks import (
    MemoryChunk,
    OpenFile,
    Wanted,
    check_width,
    no_data_rows,
    rows_per_chunk,
)
from tallybayes.io.formats.dialect import LINES
from tallybayes.io.formats.text_file import TextChunk, TextFile
from tallybayes.io.layout import HEAD_ROWS, is_header, numbered_names
from tallybayes.io.storage import Place, row_place

_START = re.compile(rb'\s*(?:(?P<objects>\[\s*\{\s*")|(?P<arrays>\[\s*\[)|\{\s*")')
_COMMENTS = re.compile(rb"(?:\s*(?:#|//)[^\n]*\n)+")
# Python's json module writes these constants, though JSON has none.
_STRING_OR_CONSTANT = re.compile(r'("(?:[^"\\\n]++|\\.)*+"?)|NaN|-?Infinity')
# Objects whose values hold no objects, and whose keys are among those put for KEY.
_TEXT = r'"(?:[^"\\\n]|\\.)*"'
_FLAT_VALUE = rf'(?:{_TEXT}|[^",{{}}\[\]\n]+|\[(?:{_TEXT}|[^"{{}}\[\]\n])*\])'
_FLAT_LINES = rf'^(?:[ \t\r\n]|\{{(?: *"(?:KEY)" *: *{_FLAT_VALUE} *,?)*\}})*$'
_MOST_MATCHED_KEYS = 300
_NOT_JSON = (msgspec.DecodeError, RecursionError)


@dataclass(frozen=True)
class JsonLinesChunk(TextChunk):
    names: tuple[str, ...] = ()

    def cells(self, wanted: Wanted | None = None) -> pl.DataFrame:
        wanted = wanted or dict.fromkeys(self.names)
        # polars refuses a value of another type, a bare NaN and a broken line, but names no line.
        with suppress(pl.exceptions.PolarsError):
            schema = {name: dtype or pl.String for name, dtype in wanted.items()}
            return pl.read_ndjson(self.data(), schema=schema)
        return _as_text((line for line, _ in self.objects()), wanted, self.stored.label)

    def objects(self) -> Iterator[tuple[str, dict[str, msgspec.Raw]]]:
        """Each line as proper JSON, and its object."""
        for index, written in self.lines():
            if (record := _decode_object(line := _with_quoted_constants(written))) is None:
                raise _not_an_object(self.stored.place(self.start, index))
            yield line, record

    def has_only(self, keys: Collection[str]) -> bool:
        """A quick proof that it holds no other key, several times faster than parsing it."""
        if len(keys) > _MOST_MATCHED_KEYS:
            return False
        # A key may be written as it is, or with escapes for what is not ASCII.
        forms = {
            json.dumps(key, ensure_ascii=escaped)[1:-1] for key in keys for escaped in (True, False)
        }
        pattern = _FLAT_LINES.replace("KEY", "|".join(map(pl.escape_regex, sorted(forms))))
        try:
            return pl.Series([self.data()]).cast(pl.String).str.contains(pattern).item()
        except pl.exceptions.PolarsError:
            return False


def open_json(file: TextFile) -> OpenFile | None:
    comments = _COMMENTS.match(file.opening())
    file = replace(file, start=file.start + comments.end()) if comments else file
    if not (start := _START.match(file.opening())):
        return None
    if not start.lastgroup and _has_object_on_each_line(file.sample):
        return _open_lines(file)
    try:
        document = msgspec.json.decode(_with_quoted_constants(file.text()), type=Document)
    except _NOT_JSON as error:
        if start["arrays"]:  # perhaps rows that were pasted from a program
            return None
        raise TallyError(
            "bad-json",
            "this is not whole JSON ({reason}).\nExport or copy it again.",
            reason=str(error),
        ).at(file.stored.label) from error
    return _open_rows(rows_of(document, file), file.stored.label)


def _has_object_on_each_line(lines: Sequence[str]) -> bool:
    return len(lines) > 1 and _decode_object(_with_quoted_constants(lines[0])) is not None


def _open_lines(file: TextFile) -> OpenFile:
    stored, names = file.stored, dict[str, object]()
    whole = JsonLinesChunk(stored, LINES, file.start, stored.size)
    parts = whole.in_parts()
    for _, record in replace(whole, stop=file.start + sum(map(len, file.head))).objects():
        names |= record
    # Any line may bring a new key.
    with ThreadPoolExecutor(2) as pool:
        proofs = list(pool.map(partial(JsonLinesChunk.has_only, keys=list(names)), parts))
    for part, is_proven in zip(parts, proofs, strict=True):
        for _, record in () if is_proven else part.objects():
            names |= record
            check_width(len(names), stored.label)
    if not names:
        raise no_data_rows(stored.label)
    whole = replace(whole, names=tuple(names))
    parts = whole.cut_at([part.start for part in parts])
    return OpenFile(stored.label, list(names), parts, whole.sample(parts), decimal_hint=".")


def _open_rows(items: Iterable[msgspec.Raw], label: Place) -> OpenFile:
    names, objects = dict[str, msgspec.Raw](), []
    for number, item in enumerate(items, 1):
        # Outside strings a line break is only space, and inside them it is escaped.
        objects.append(bytes(item).translate(None, delete=b"\r\n").decode())
        if (record := _decode_object(objects[-1])) is None:
            raise _not_an_object(row_place(label, number))
        names |= record
        check_width(len(names), label)
    if not names:
        raise no_data_rows(label)
    whole = MemoryChunk(label, _as_text(objects, names, label), range(1, len(objects) + 1))
    return OpenFile(label, list(names), whole.split(rows_per_chunk(len(names))), decimal_hint=".")


def _with_quoted_constants(text: str) -> str:
    if "NaN" not in text and "Infinity" not in text:
        return text
    return _STRING_OR_CONSTANT.sub(lambda found: found[1] or f'"{found[0]}"', text)


def _decode_object(text: str) -> dict[str, msgspec.Raw] | None:
    try:
        return msgspec.json.decode(text, type=dict[str, msgspec.Raw])
    except _NOT_JSON:
        return None


def _as_text(objects: Iterable[str], names: Iterable[str], label: Place) -> pl.DataFrame:
    schema = dict.fromkeys(names, pl.String)
    if not (lines := "\n".join(objects)):
        return pl.DataFrame(schema=schema)
    try:
        return pl.read_ndjson(lines.encode(), schema=schema)
    except pl.exceptions.PolarsError as error:
        raise TallyError(
            "bad-json", "the JSON cannot be read ({reason}).\nExport it again.", reason=str(error)
        ).at(label) from error


def _not_an_object(place: Place) -> TallyError:
    return TallyError(
        "not-json-object",
        "this is not a JSON object.\nWrite each row as one object, such as {example}, on a line "
        "of its own or in one array.",
        example='{"age": 40}',
    ).at(place)


# The shapes of a document. Each becomes an object for each row.

Document = list[Raw] | dict[str, Raw]
_ARRAY, _OBJECT, _STRING = b"[", b"{", b'"'


def rows_of(document: Document, file: TextFile) -> Sequence[Raw]:
    """The table's rows. An item that makes no row is passed on, for the caller to refuse."""
    if isinstance(document, list):
        return _rows_of_arrays(document, file) if _are_all(_ARRAY, document) else document
    if _are_all(_OBJECT, document.values()):
        return _rows_of_keyed(document)
    if file.like and any(_holds_one_cell(document.get(name)) for name in file.like.used):
        return [_encoded(document)]

    arrays = {key: _items(value) for key, value in document.items() if _are_all(_ARRAY, [value])}
    wrapped = [items for items in arrays.values() if _are_all(_OBJECT, items)]
    if "columns" in arrays and _are_all(_ARRAY, arrays.get("data", [])):
        names = list(map(_text, arrays["columns"]))
        return _named(list(map(_items, arrays["data"])), names, file.stored.label)
    if len(wrapped) == 1:
        return wrapped[0]
    if len(arrays) == len(document) and len(set(map(len, arrays.values()))) == 1:
        return _named(list(zip(*arrays.values(), strict=True)), list(arrays), file.stored.label)
    return [_encoded(document)]


def _rows_of_arrays(arrays: Sequence[Raw], file: TextFile) -> list[Raw]:
    rows = list(map(_items, arrays))
    first, *below = [list(map(_text, row)) for row in rows[:HEAD_ROWS]]
    has_header = file.options.header
    if has_header is None:
        has_header = bool(first) and is_header(first, below, file.like)
    names = unused_names(first, ()) if has_header else numbered_names(len(first))
    return _named(rows[1:] if has_header else rows, names, file.stored.label)


def _rows_of_keyed(document: Mapping[str, Raw]) -> list[Raw]:
    """Objects within an object. Rows have numbers for keys, or else outnumber the columns."""
    inner = {
        key: msgspec.json.decode(value, type=dict[str, Raw]) for key, value in document.items()
    }
    inner_keys = dict.fromkeys(key for cells in inner.values() for key in cells)
    are_rows = all(map(str.isdecimal, inner)) or len(inner) > len(inner_keys)
    if are_rows and not all(map(str.isdecimal, inner_keys)):
        return list(document.values())
    return [
        _encoded({name: cells[key] for name, cells in inner.items() if key in cells})
        for key in inner_keys
    ]


def _named(rows: Sequence[Sequence[Raw]], names: Sequence[str], label: Place) -> list[Raw]:
    for number, row in enumerate(rows, 1):
        if len(row) != len(names):
            raise TallyError(
                "wrong-width",
                "this row has {found:cells}, but the table has {expected:columns}.\n"
                "Fix the row. An empty cell is written null.",
                found=len(row),
                expected=len(names),
            ).at(row_place(label, number))
    return [_encoded(dict(zip(names, row, strict=True))) for row in rows]


def _are_all(opening: bytes, values: Collection[Raw]) -> bool:
    """Whether there are values, and all are of the kind that starts with this character."""
    return bool(values) and all(memoryview(value)[:1] == opening for value in values)


def _holds_one_cell(value: Raw | None) -> bool:
    return value is not None and not _are_all(_ARRAY, [value])


def _items(array: Raw) -> list[Raw]:
    return msgspec.json.decode(array, type=list[Raw])


def _text(value: Raw) -> str:
    return msgspec.json.decode(value) if _are_all(_STRING, [value]) else bytes(value).decode()


def _encoded(row: Mapping[str, Raw]) -> Raw:
    return Raw(msgspec.json.encode(row))
