"""JSON objects as rows: one on each line, or all in one document. Every value is read as text."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import msgspec
import polars as pl

from tallybayes.errors import TallyError
from tallybayes.io import chunks
from tallybayes.io.chunks import (
    MemoryChunk,
    OpenFile,
    Wanted,
    check_width,
    no_data_rows,
    rows_per_chunk,
)
from tallybayes.io.formats.json_shapes import Document, rows_of
from tallybayes.io.formats.text_file import TextFile
from tallybayes.io.paths import Place, row_place
from tallybayes.io.plain_text.dialect import LINES
from tallybayes.io.plain_text.text_chunks import TextChunk

_START = re.compile(rb'\s*(?:(?P<objects>\[\s*\{\s*")|(?P<arrays>\[\s*\[)|\{\s*")')
# Python's json module writes these constants, though JSON has none.
_STRING_OR_CONSTANT = re.compile(r'("(?:[^"\\\n]++|\\.)*+"?)|NaN|-?Infinity')
_NOT_JSON = (msgspec.DecodeError, RecursionError)


@dataclass(frozen=True)
class JsonLinesChunk(TextChunk):
    names: tuple[str, ...] = ()

    def cells(self, wanted: Wanted | None = None) -> pl.DataFrame:
        objects = (_with_quoted_constants(line) for _, line in self.lines())
        return _as_text(objects, wanted or self.names, self.stored.label)

    def keys(self) -> dict[str, msgspec.Raw]:
        """Every key of its objects, in order of appearance. This also checks each line."""
        keys: dict[str, msgspec.Raw] = {}
        for index, line in self.lines():
            if (record := _decode_object(_with_quoted_constants(line))) is None:
                raise _not_an_object(self.stored.place(self.start, index))
            keys |= record
        return keys


def open_json(file: TextFile) -> OpenFile | None:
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
    stored, names, spans = file.stored, dict[str, None](), []
    whole = JsonLinesChunk(stored, LINES, file.start, stored.size)
    for chunk in whole.cut_at(LINES.cuts(stored, file.start, chunks.CHUNK_BYTES)):
        if keys := chunk.keys():
            spans.append((chunk.start, chunk.stop))
        names |= dict.fromkeys(keys)
        check_width(len(names), stored.label)
    if not names:
        raise no_data_rows(stored.label)
    parts = [JsonLinesChunk(stored, LINES, start, stop, tuple(names)) for start, stop in spans]
    return OpenFile(stored.label, list(names), parts, decimal_hint=".")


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
