"""JSON objects as rows: one on each line, or all in one document. Every value is read as text.

A document holds a table in one of these shapes, and any other object is one row:

    objects            [{"a": 1, "b": 2}, ...]
    arrays             [["a", "b"], [1, 2], ...], with or without the header
    wrapped objects    {"version": 3, "rows": [{"a": 1, "b": 2}, ...]}
    named arrays       {"columns": ["a", "b"], "data": [[1, 2], ...]}
    columns            {"a": [1, ...], "b": [2, ...]}
    keyed columns      {"a": {"0": 1, ...}, "b": {"0": 2, ...}}, as pandas writes by default
    keyed rows         {"0": {"a": 1, "b": 2}, ...}
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import polars as pl

from tallybayes.errors import TallyError, translatable
from tallybayes.io.chunks import OpenFile, RowChunk, Wanted, check_width, no_data_rows
from tallybayes.io.formats.text_file import TextChunk, TextFile
from tallybayes.io.layout import BARE_TABLE, open_grid
from tallybayes.io.storage import Place, row_place

_START = re.compile(rb'\s*(?:(?P<objects>\[\s*\{\s*")|(?P<arrays>\[\s*\[)|\{\s*")')
_COMMENTS = re.compile(rb"(?:\s*(?:#|//)[^\n]*\n)+")
# Fractions stay as written. So do NaN and Infinity, which Python writes though JSON has neither.
_decode = json.JSONDecoder(parse_float=msgspec.Raw, parse_constant=str).decode
_NOT_JSON = (ValueError, RecursionError)


def open_json(file: TextFile) -> OpenFile | None:
    comments = _COMMENTS.match(file.opening())
    file = replace(file, start=file.start + comments.end()) if comments else file
    if not (start := _START.match(file.opening())):
        return None
    label = file.stored.label
    if not start.lastgroup and len(file.sample) > 1 and _as_object(file.sample[0]) is not None:
        names = _keys_of_lines(file)
        return file.open_lines(names, partial(_parse_lines, names), decimal_hint=".")
    text = file.text()
    try:
        document = _decode(text)
    except _NOT_JSON as error:
        if start["arrays"]:  # perhaps rows that were pasted from a program
            return None
        raise _bad_json(error).at(label) from error
    rows, header = _rows_of(document, file)
    if _are_all(list, rows):
        # The header is row 0 if the document holds it apart from the rows.
        grid = enumerate(rows, 1) if header is None else enumerate([header, *rows])
        options = replace(BARE_TABLE, header=file.options.header if header is None else True)
        texts = ((number, list(map(_text, row))) for number, row in grid)
        return replace(open_grid(label, texts, options, file.like), decimal_hint=".")
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise _not_an_object(row_place(label, number))
    names = _keys([], rows, label)
    whole = RowChunk(_as_text(rows, names, label), range(1, len(rows) + 1), label)
    return OpenFile(label, names, whole.in_parts(len(names)), decimal_hint=".")


def _keys(known: list[str], rows: Iterable[dict[str, Any]], label: Place) -> list[str]:
    keys = dict.fromkeys(known)
    for row in rows:
        keys |= row
    if not keys:
        raise no_data_rows(label)
    check_width(len(keys), label)
    return list(keys)


def _as_text(rows: Iterable[dict[str, Any]], names: Iterable[str], label: Place) -> pl.DataFrame:
    schema = dict.fromkeys(names, pl.String)
    try:
        lines = msgspec.json.Encoder().encode_lines(rows)
        return pl.read_ndjson(lines, schema=schema) if lines else pl.DataFrame(schema=schema)
    except (pl.exceptions.PolarsError, UnicodeError) as error:
        raise _bad_json(error).at(label) from error


def _bad_json(error: Exception) -> TallyError:
    template = translatable("the JSON cannot be read ({reason}).\nExport it again.")
    return TallyError("bad-json", template, reason=str(error))


def _not_an_object(place: Place) -> TallyError:
    return TallyError(
        "not-json-object",
        "this is not a JSON object.\nWrite each row as one object, such as {example}, on a line "
        "of its own or in one array.",
        example='{"age": 40}',
    ).at(place)


# An object on each line

# Objects whose values hold no objects, and whose keys are among those put for KEY.
_TEXT = r'"(?:[^"\\\n]|\\.)*"'
_FLAT_VALUE = rf'(?:{_TEXT}|[^",{{}}\[\]\n]+|\[(?:{_TEXT}|[^"{{}}\[\]\n])*\])'
_FLAT_LINES = rf'^(?:[ \t\r\n]|\{{(?: *"(?:KEY)" *: *{_FLAT_VALUE} *,?)*\}})*$'
_MOST_MATCHED_KEYS = 300


def _keys_of_lines(file: TextFile) -> list[str]:
    """Any line may bring a new key. To prove that a part has none is quicker than to list them."""
    label, whole = file.stored.label, file.lines()
    keys = _keys([], _objects(replace(whole, stop=file.start + sum(map(len, file.head)))), label)
    parts = whole.in_parts()
    with ThreadPoolExecutor(2) as pool:
        for part, is_plain in zip(parts, pool.map(partial(_has_only, keys), parts), strict=True):
            if not (is_plain or _has_only(keys, part)):  # with the keys that were found since
                keys = _keys(keys, _objects(part), label)
    return keys


def _has_only(keys: list[str], chunk: TextChunk) -> bool:
    # A key may be written as it is, or with escapes for what is not ASCII.
    forms = {json.dumps(key, ensure_ascii=escape)[1:-1] for key in keys for escape in (True, False)}
    pattern = _FLAT_LINES.replace("KEY", "|".join(map(pl.escape_regex, sorted(forms))))
    with suppress(pl.exceptions.PolarsError):
        if len(keys) <= _MOST_MATCHED_KEYS:
            return pl.Series([chunk.data()]).cast(pl.String).str.contains(pattern).item()
    return False


def _parse_lines(names: list[str], chunk: TextChunk, wanted: Wanted | None) -> pl.DataFrame:
    wanted = wanted or dict.fromkeys(names)
    # polars refuses a value of another type, a bare NaN and a broken line, but names no line.
    with suppress(pl.exceptions.PolarsError):
        schema = {name: dtype or pl.String for name, dtype in wanted.items()}
        return pl.read_ndjson(chunk.data(), schema=schema)
    return _as_text(_objects(chunk), wanted, chunk.stored.label)


def _objects(chunk: TextChunk) -> Iterator[dict[str, Any]]:
    for offset, line in chunk.rows():
        if (row := _as_object(line)) is None:
            raise _not_an_object(chunk.stored.place(offset))
        yield row


def _as_object(line: str) -> dict[str, Any] | None:
    with suppress(*_NOT_JSON):
        if isinstance(value := _decode(line), dict):
            return value
    return None


# The shapes of a document


def _rows_of(document: Any, file: TextFile) -> tuple[list[Any], list[Any] | None]:
    """Each row as an object or an array, and the names if they stand apart from the arrays."""
    if isinstance(document, list):
        return document, None
    if _are_all(dict, document.values()):
        # Rows have numbers for keys, or else outnumber the columns.
        inner = dict.fromkeys(key for cells in document.values() for key in cells)
        are_rows = all(map(str.isdecimal, document)) or len(document) > len(inner)
        if are_rows and not all(map(str.isdecimal, inner)):
            return list(document.values()), None
        return [{name: cells.get(key) for name, cells in document.items()} for key in inner], None

    arrays = {key: value for key, value in document.items() if isinstance(value, list)}
    if file.like and not (document.keys() - arrays.keys()).isdisjoint(file.like.used):
        return [document], None
    if "columns" in arrays and _are_all(list, arrays.get("data", [])):
        return arrays["data"], arrays["columns"]
    if len(wrapped := [items for items in arrays.values() if _are_all(dict, items)]) == 1:
        return wrapped[0], None
    if len(arrays) == len(document) and len(set(map(len, arrays.values()))) == 1:
        return list(map(list, zip(*arrays.values(), strict=True))), list(arrays)
    return [document], None


def _are_all(kind: type, values: Collection[Any]) -> bool:
    return bool(values) and all(isinstance(value, kind) for value in values)


def _text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return msgspec.json.encode(value).decode()
