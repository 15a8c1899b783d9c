"""CSV and its kin: find the dialect and the layout, cut the rows into chunks, and parse those."""

import codecs
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import polars as pl

from tallybayes.data.input_schema import InputSchema
from tallybayes.data.limits import MAX_CELL_LENGTH
from tallybayes.data.spelling import match_names, trimmed
from tallybayes.errors import Message, TallyError, translatable
from tallybayes.io.chunks import OpenFile, Wanted, memory_chunks, no_data_rows, text_frame
from tallybayes.io.formats.dialect import (
    OTHER_SPACES,
    Dialect,
    byte_offsets,
    find_quote,
    find_separator,
    has_stray_quotes,
    is_padded,
    separator_after_label,
    separator_findings,
    split_lines,
)
from tallybayes.io.formats.text_file import TextChunk, TextFile, end_of_content
from tallybayes.io.layout import BLANKS, HEAD_ROWS, Layout, find_layout
from tallybayes.io.options import QUOTES, SEPARATOR, SKIP_FOOTER, SKIP_ROWS
from tallybayes.io.storage import BLOCK_BYTES

_TOO_MANY = translatable(
    "too many fields: this row has {found:,}, but the table has {expected:,}.\nRemove the extra "
    "field, or put quotes around a cell that holds the separator. If the table was misjudged, "
    "see {options:join}."
)
_TOO_FEW = translatable(
    "too few fields: this row has {found:,}, but the table has {expected:,}.\nAdd the missing "
    "cells, empty if need be. If the table was misjudged, see {options:join}."
)


@dataclass(frozen=True)
class CsvChunk(TextChunk):
    """Delimited rows. polars parses a chunk that is plainly regular, and the csv module any."""

    layout: Layout

    def cells(self, wanted: Wanted | None = None) -> pl.DataFrame:
        # Every column is parsed, because polars checks the width of a row only then.
        cells = _parse_regular(self.data(), self.dialect, self.layout, wanted or {})
        if cells is not None and not self._may_hold_header(cells):
            return cells
        parts = memory_chunks(self.stored.label, names := self.layout.names, self.rows())
        return pl.concat([text_frame([], names), *(part.rows for part in parts)])

    def _may_hold_header(self, cells: pl.DataFrame) -> bool:
        """A quick search for a repeat of the header, as files joined end to end have."""
        if not self.layout.may_repeat_header:
            return False
        # The last column is searched, since the first name may follow a byte-order mark.
        names = [cell for cell in self.layout.header if cell.strip()]
        column = cells[str(self.layout.fields[self.layout.header.index(names[-1])])]
        return column.dtype == pl.String and column.alias("").is_in(names).any()

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's cells under the layout's names, with its offset."""
        layout, width = self.layout, len(self.layout.fields)
        dropped = [position for position, name in enumerate(layout.fields) if name is None]
        header = list(map(trimmed, layout.header)) if layout.may_repeat_header else []
        names = set(header)
        for offset, row in self.dialect.records(self.stored, self.start, self.data()):
            if row[0].strip() in names and set(map(trimmed, row)) == names:
                if list(map(trimmed, row)) != header:
                    raise TallyError(
                        "reordered-header",
                        "the header comes again here, with its columns in another order.\nGive the "
                        "files that were joined as separate files, which are matched by name.",
                    ).at(self.stored.place(offset))
                continue
            if not layout.fewest_fields <= len(row) <= width:
                expected = max(layout.width, layout.fewest_fields)
                raise TallyError(
                    "wrong-width",
                    _TOO_MANY if len(row) > expected else _TOO_FEW,
                    found=len(row),
                    expected=expected,
                    options=[SEPARATOR, SKIP_ROWS, SKIP_FOOTER],
                ).at(self.stored.place(offset))
            row += [""] * (width - len(row))
            for position in reversed(dropped):
                if (cell := row.pop(position)).strip():
                    raise TallyError(
                        "stray-cell",
                        "field {number} holds {cell:q}, in a column that is otherwise empty and "
                        "has no name.\nFix the row if it has an extra field, or name the column.",
                        number=position + 1,
                        cell=cell,
                    ).at(self.stored.place(offset))
            yield offset, row


# polars takes data that starts with these for a compressed file, or drops them.
_SIGNATURES = (b"x\x01", b"x^", b"x\x9c", b"x\xda", b"\x1f\x8b", b"(\xb5/\xfd", codecs.BOM_UTF8)
_SCANNED_AT_ONCE = 1 << 17  # bytes, so that NumPy's temporaries stay in the cache


def _parse_regular(
    data: bytes, dialect: Dialect, layout: Layout, wanted: Wanted
) -> pl.DataFrame | None:
    """The cells, with numbers parsed where that loses nothing. None if the text is irregular.

    polars pads short rows, overlooks lone carriage returns and drops misplaced quotes, all
    silently. A few scans of the bytes rule these out.
    """
    separator = dialect.separator
    if (
        dialect.splits_once
        or not separator.isascii()
        or (separator == " " and any(space.encode() in data for space in OTHER_SPACES))
        or layout.width < layout.fewest_fields
        or data.startswith(_SIGNATURES)
    ):
        return None
    quotes = byte_offsets(data, dialect.quote)
    if b"\n" not in data and not len(quotes):
        data = data.replace(b"\r", b"\n")
    if not data.endswith(b"\n"):  # or polars overlooks one last separator
        data += b"\n"
    octets = np.frombuffer(data, np.uint8)

    def outside_quotes(character: str) -> np.ndarray:
        offsets = byte_offsets(data, character)
        return offsets[np.searchsorted(quotes, offsets) % 2 == 0] if len(quotes) else offsets

    # Each quote must open a cell, close one, or be doubled within one.
    neighbours = octets[quotes[::2] - 1].tobytes() + octets[quotes[1::2] + 1].tobytes()
    misplaced = neighbours.translate(None, delete=f"{dialect.quote}{separator}\r\n".encode())
    if len(quotes) % 2 or misplaced or (octets[outside_quotes("\r") + 1] != ord("\n")).any():
        return None

    types = [wanted.get(name or "") or pl.String() for name in layout.fields[: layout.width]]
    if pl.Int64() in types and _has_leading_zero(octets, separator):
        types = [pl.String() if dtype == pl.Int64 else dtype for dtype in types]
    if (frame := _read(data, separator, dialect.quote if len(quotes) else None, types)) is None:
        return None
    if separator == " " and any(frame.null_count().row(0)):  # a run of spaces has made empty cells
        return None
    # A row that polars padded has a null in the last column.
    may_be_padded = frame.to_series(-1).has_nulls()
    if may_be_padded and len(outside_quotes(separator)) != frame.height * (frame.width - 1):
        return None

    if dialect.padded and separator != " ":
        frame = frame.with_columns(pl.col(pl.String).str.strip_chars_start(" "))
    if cut_off := range(layout.width, len(layout.fields)):
        frame = frame.with_columns(pl.lit(None, pl.String).alias(str(field)) for field in cut_off)
    dropped = (frame[:, position] for position, name in enumerate(layout.fields) if name is None)
    return None if any(map(pl.Series.count, dropped)) else layout.named(_without_blank_rows(frame))


def _read(
    data: bytes, separator: str, quote: str | None, types: list[pl.DataType]
) -> pl.DataFrame | None:
    """The fields with these types, or failing that as strings."""
    for tried in (types, [pl.String()] * len(types)):
        schema = {str(position): dtype for position, dtype in enumerate(tried)}
        with suppress(pl.exceptions.PolarsError):
            return pl.read_csv(
                data, has_header=False, separator=separator, quote_char=quote, schema=schema
            )
    return None


def _without_blank_rows(frame: pl.DataFrame) -> pl.DataFrame:
    # One column without a blank cell proves that there is no blank row.
    for cells in frame[:, 1:6]:
        if not cells.has_nulls() and (cells.dtype != pl.String or str(cells.min()) >= "!"):
            return frame
    blank = pl.col(pl.String).str.strip_chars(BLANKS).fill_null("") == ""
    return frame.filter(~pl.all_horizontal(blank, pl.exclude(pl.String).is_null()))


def _has_leading_zero(octets: np.ndarray, separator: str) -> bool:
    """Whether any field or word starts with a zero and another digit, as a code does."""
    for start in range(0, len(octets), _SCANNED_AT_ONCE):
        block = octets[start : start + _SCANNED_AT_ONCE + 2]
        before, after = block[:-2], block[2:]
        # Line ends, the space and both quotes have the lowest codes.
        starts_word = (before <= ord("'")) | (before == ord(separator))
        if (starts_word & (block[1:-1] == ord("0")) & (after - ord("0") < 10)).any():
            return True
    return octets[0] == ord("0") and octets[1:2].tobytes().isdigit()


# Finding the table


def open_delimited(file: TextFile) -> OpenFile:
    dialect, findings = find_dialect(file)
    stored, start = file.stored, file.start
    # The last of the first lines may end inside quotes.
    stop = dialect.next_row(stored, start + max(sum(map(len, file.head)) - 1, 0), start)
    head = dict(islice(dialect.records(stored, start, stored.read(start, stop)), HEAD_ROWS))
    layout = find_layout(list(head.values()), file.options, stored.label, file.like)
    layout.findings[:0] = findings
    return open_rows(file, dialect, layout, list(head)[layout.first_data_row])


def find_dialect(file: TextFile) -> tuple[Dialect, list[Message]]:
    """The dialect, as the user, the model or else the lines have it, and what to report."""
    lines, options, like = file.sample, file.options, file.like
    quote = "" if options.quotes is False else find_quote(lines, file.opening(BLOCK_BYTES))
    if like and like.separator and not options.separator:
        trained_quote = quote if like.quotes or options.quotes else ""
        if _fits_model(lines, like, like.separator, trained_quote):
            options, quote = replace(options, separator=like.separator), trained_quote

    may_lack_quotes = not options.separator and quote != "'"
    if may_lack_quotes and (separator := separator_after_label(file.first_lines)):
        dialect = Dialect(separator, quote="", splits_once=True)
    else:
        separator = options.separator or find_separator(lines, quote)
        dialect = Dialect(separator, quote, is_padded(lines, separator, quote))
    findings = [] if file.options.separator else separator_findings(dialect)
    if options.quotes is None and has_stray_quotes(file.stored, file.start, dialect):
        finding = Message("stray-quotes", "quotes read as ordinary text ({option})", option=QUOTES)
        return replace(dialect, quote=""), [*findings, finding]
    return dialect, findings


def _fits_model(lines: Sequence[str], like: InputSchema, separator: str, quote: str) -> bool:
    """Whether the lines start with the model's column names, or all have a width that it knows."""
    rows = split_lines(lines, separator, quote)
    if rows and len(match_names(like.used, rows[0])) == len(like.used) > 1:
        return True
    widths, known = set(map(len, rows)), set(map(len, like.layouts))
    return len(widths) == 1 and widths <= known - {1}


def open_rows(file: TextFile, dialect: Dialect, layout: Layout, start: int) -> OpenFile:
    """The table whose first data row is at this offset."""
    stored, options = file.stored, file.options
    table = CsvChunk(stored, dialect, start, stored.size, layout)
    parts = table.in_parts(layout.width)
    # Look ever further back from the end, until there is a row of data above any footer.
    tail, tail_start, length = dict[int, list[str]](), stored.size, 1 << 12
    while len(tail) <= (options.skip_footer or 0) + 1 and tail_start > start:
        tail_start = table.row_near(parts, stored.size - length, MAX_CELL_LENGTH)
        tail = dict(dialect.records(stored, tail_start, stored.read(tail_start, stored.size)))
        length *= 8
    if (footer := layout.count_footer(list(tail.values()), options)) == len(tail):
        raise no_data_rows(stored.label, layout.names)
    if footer:
        table = replace(table, stop=end_of_content(stored, list(tail)[-footer]))
        parts = table.cut_at(part.start for part in parts)
    layout.settle(part.cells() for part in parts)
    return layout.opened(
        stored.label,
        parts,
        sample=table.sample(parts),
        decimal_hint="," if dialect.separator == ";" else None,
        separator=dialect.separator,
        quotes=bool(dialect.quote),
        types={layout.names[-1]: "text"} if dialect.splits_once else {},
    )
