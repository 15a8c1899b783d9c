"""Chunks of delimited text. polars parses one that is plainly regular, and the csv module any."""

import codecs
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

import numpy as np
import polars as pl

from tallybayes.data.spelling import trimmed
from tallybayes.errors import TallyError, translatable
from tallybayes.io.chunks import Wanted, byte_blocks, byte_count, byte_offsets, text_frame
from tallybayes.io.formats.dialect import OTHER_SPACES, Dialect
from tallybayes.io.formats.text_file import TextChunk
from tallybayes.io.layout import BLANKS, Layout
from tallybayes.io.options import SEPARATOR, SKIP_FOOTER, SKIP_ROWS
from tallybayes.io.storage import Place

_CELLS_AT_ONCE = 100_000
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
        data = self.data()
        numbers = {name: dtype for name, dtype in (wanted or {}).items() if dtype is not None}
        if not data.lstrip():
            return text_frame([], self.layout.names)
        cells = parse_regular(data, self.dialect, self.layout, numbers)
        return self._parse_any(data) if cells is None or self._may_hold_header(cells) else cells

    def place(self, row: int) -> Place:
        index, _ = next(islice(self._rows(self.data()), row, None))
        return self.stored.place(self.start, index)

    def _may_hold_header(self, cells: pl.DataFrame) -> bool:
        """A quick search for a repeat of the header, as files joined end to end have."""
        if not self.layout.may_repeat_header:
            return False
        # The last column is searched, since the first name may follow a byte-order mark.
        names = [cell for cell in self.layout.header if cell.strip()]
        column = cells[str(self.layout.fields[self.layout.header.index(names[-1])])]
        return column.dtype == pl.String and column.alias("").is_in(names).any()

    def _parse_any(self, data: bytes) -> pl.DataFrame:
        names, rows = self.layout.names, self._rows(data)
        frames = [text_frame([], names)]
        while batch := [row for _, row in islice(rows, _CELLS_AT_ONCE // len(names) + 1)]:
            frames.append(text_frame(batch, names))
        return pl.concat(frames)

    def _rows(self, data: bytes) -> Iterator[tuple[int, list[str]]]:
        """Each row's cells under the layout's names, with the index of its first line."""
        layout, width = self.layout, len(self.layout.fields)
        dropped = [position for position, name in enumerate(layout.fields) if name is None]
        header = list(map(trimmed, layout.header)) if layout.may_repeat_header else []
        names = set(header)
        lines = data.splitlines(keepends=True)
        for index, row in self.dialect.records(self.stored, self.start, lines):
            if row[0].strip() in names and set(map(trimmed, row)) == names:
                if list(map(trimmed, row)) != header:
                    raise self._reordered_header(index)
                continue
            if not layout.fewest_fields <= len(row) <= width:
                raise self._wrong_width(index, row)
            row += [""] * (width - len(row))
            for position in reversed(dropped):
                if (cell := row.pop(position)).strip():
                    raise self._stray_cell(index, position, cell)
            yield index, row

    def _wrong_width(self, index: int, row: list[str]) -> TallyError:
        layout = self.layout
        expected = max(layout.width, layout.fewest_fields)
        return TallyError(
            "wrong-width",
            _TOO_MANY if len(row) > expected else _TOO_FEW,
            found=len(row),
            expected=expected,
            options=[SEPARATOR, SKIP_ROWS, SKIP_FOOTER],
        ).at(self.stored.place(self.start, index))

    def _reordered_header(self, index: int) -> TallyError:
        return TallyError(
            "reordered-header",
            "the header comes again here, with its columns in another order.\n"
            "Give the files that were joined as separate files, which are matched by name.",
        ).at(self.stored.place(self.start, index))

    def _stray_cell(self, index: int, position: int, cell: str) -> TallyError:
        return TallyError(
            "stray-cell",
            "field {number} holds {cell:q}, in a column that is otherwise empty and has no name.\n"
            "Fix the row if it has an extra field, or name the column.",
            number=position + 1,
            cell=cell,
        ).at(self.stored.place(self.start, index))


# polars pads short rows, overlooks lone carriage returns and drops misplaced quotes, all silently.
# A few scans of the bytes rule these out.

# polars takes data that starts with these for a compressed file, or drops them.
_SIGNATURES = (b"x\x01", b"x^", b"x\x9c", b"x\xda", b"\x1f\x8b", b"(\xb5/\xfd", codecs.BOM_UTF8)
_NOWHERE = np.empty(0, np.intp)


def parse_regular(
    data: bytes, dialect: Dialect, layout: Layout, numbers: Mapping[str, pl.DataType]
) -> pl.DataFrame | None:
    """The cells, or None if the text is irregular in any way.

    The columns in `numbers` come parsed, if that loses nothing.
    """
    if layout.width < layout.fewest_fields or not _suits_polars(data, dialect):
        return None
    if not data.endswith((b"\n", b"\r")):  # or polars overlooks one last separator
        data += b"\n"
    quotes = byte_offsets(data, dialect.quote) if dialect.quote else _NOWHERE
    if not _are_well_placed(quotes, data, dialect):
        return None
    if b"\r" in data and _has_lone_return(data, quotes):
        if len(quotes) or b"\n" in data:
            return None
        data = data.replace(b"\r", b"\n")

    if pl.Int64() in numbers.values() and _has_leading_zero(data, dialect.separator):
        numbers = {name: dtype for name, dtype in numbers.items() if dtype != pl.Int64}
    types = [numbers.get(name or "", pl.String()) for name in layout.fields[: layout.width]]
    quote = dialect.quote if len(quotes) else None
    frame = _read(data, dialect.separator, quote, types)
    if frame is None and numbers:
        frame = _read(data, dialect.separator, quote, [pl.String()] * len(types))
    if frame is None or not _has_whole_rows(frame, data, quotes, dialect.separator):
        return None
    if dialect.padded and dialect.separator != " ":
        frame = frame.with_columns(pl.col(pl.String).str.strip_chars_start(" "))
    return _named(_without_blank_rows(frame), layout)


def _suits_polars(data: bytes, dialect: Dialect) -> bool:
    if dialect.splits_once or not dialect.separator.isascii() or data.startswith(_SIGNATURES):
        return False
    return dialect.separator != " " or not any(space.encode() in data for space in OTHER_SPACES)


def _read(
    data: bytes, separator: str, quote: str | None, types: list[pl.DataType]
) -> pl.DataFrame | None:
    schema = {str(position): dtype for position, dtype in enumerate(types)}
    try:
        return pl.read_csv(
            data, has_header=False, separator=separator, quote_char=quote, schema=schema
        )
    except pl.exceptions.PolarsError:
        return None


def _has_whole_rows(frame: pl.DataFrame, data: bytes, quotes: np.ndarray, separator: str) -> bool:
    if separator == " ":  # a run of spaces has made empty cells
        return not any(frame.null_count().row(0))
    # A row that polars padded has a null in the last column.
    if not frame.to_series(-1).has_nulls():
        return True
    return _count_outside_quotes(quotes, data, separator) == frame.height * (frame.width - 1)


def _without_blank_rows(frame: pl.DataFrame) -> pl.DataFrame:
    # One column without a blank cell proves that there is no blank row.
    for cells in frame[:, 1:6]:
        if not cells.has_nulls() and (cells.dtype != pl.String or str(cells.min()) >= "!"):
            return frame
    blank = pl.col(pl.String).str.strip_chars(BLANKS).fill_null("") == ""
    return frame.filter(~pl.all_horizontal(blank, pl.exclude(pl.String).is_null()))


def _named(frame: pl.DataFrame, layout: Layout) -> pl.DataFrame | None:
    """The layout's columns, or None if a field that should be empty is not."""
    if cut_off := range(layout.width, len(layout.fields)):
        frame = frame.with_columns(pl.lit(None, pl.String).alias(str(field)) for field in cut_off)
    if dropped := [str(position) for position, name in enumerate(layout.fields) if name is None]:
        if any(frame[position].count() for position in dropped):
            return None
        frame = frame.drop(dropped)
    frame.columns = layout.names
    return frame


def _are_well_placed(quotes: np.ndarray, data: bytes, dialect: Dialect) -> bool:
    """Whether each quote opens a cell, closes one, or is doubled within one."""
    if len(quotes) % 2:
        return False
    octets = np.frombuffer(data, np.uint8)
    # Clipped at the ends of the data, a quote is its own neighbour, which passes.
    before_opening = octets.take(quotes[::2] - 1, mode="clip").tobytes()
    after_closing = octets.take(quotes[1::2] + 1, mode="clip").tobytes()
    allowed = f"{dialect.quote}{dialect.separator}\r\n".encode()
    return not (before_opening + after_closing).translate(None, delete=allowed)


def _has_lone_return(data: bytes, quotes: np.ndarray) -> bool:
    """Whether a carriage return outside quotes has no line feed after it."""
    for start, block in byte_blocks(data, overlap=1):
        lone = (block[:-1] == ord("\r")) & (block[1:] != ord("\n"))
        if lone.any():
            quotes_before = np.searchsorted(quotes, np.flatnonzero(lone) + start)
            if (quotes_before % 2 == 0).any():
                return True
    return data.endswith(b"\r")


def _has_leading_zero(data: bytes, separator: str) -> bool:
    """Whether any field or word starts with a zero and another digit."""
    for _, block in byte_blocks(data, overlap=2):
        before, after = block[:-2], block[2:]
        found = (block[1:-1] == ord("0")) & (after - ord("0") < 10)
        # Line ends, the space and both quotes have the lowest codes.
        found &= (before <= ord("'")) | (before == ord(separator))
        if found.any():
            return True
    return data[:1] == b"0" and data[1:2].isdigit()


def _count_outside_quotes(quotes: np.ndarray, data: bytes, character: str) -> int:
    if not len(quotes):
        return byte_count(data, character)
    offsets = byte_offsets(data, character)
    before_quote = np.searchsorted(offsets, quotes)
    inside = before_quote[1::2] - before_quote[::2]
    return len(offsets) - int(inside.sum())
