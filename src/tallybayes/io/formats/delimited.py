"""CSV and its kin: find the dialect and the layout, cut the rows into chunks, and parse those."""

import codecs
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import polars as pl

from tallybayes.data.inference import count_words
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.limits import MAX_CELL_LENGTH, MAX_ROW_BYTES
from tallybayes.data.spelling import Matcher, match_names, trimmed
from tallybayes.errors import Message, TallyError, translatable
from tallybayes.io.chunks import (
    OpenFile,
    Wanted,
    byte_blocks,
    byte_count,
    byte_offsets,
    no_data_rows,
    text_frame,
)
from tallybayes.io.formats.dialect import (
    LINES,
    OTHER_SPACES,
    Dialect,
    find_quote,
    find_separator,
    has_stray_quotes,
    is_padded,
    separator_after_label,
    separator_findings,
    split_lines,
)
from tallybayes.io.formats.text_file import SAMPLE_LINES, TextChunk, TextFile
from tallybayes.io.layout import (
    BLANKS,
    GAPS,
    HEAD_ROWS,
    Layout,
    Row,
    count_footer,
    find_layout,
    footer_finding,
    is_surely_header,
)
from tallybayes.io.options import (
    NO_SEPARATOR,
    QUOTES,
    SEPARATOR,
    SKIP_FOOTER,
    SKIP_ROWS,
    ReadOptions,
)
from tallybayes.io.storage import BLOCK_BYTES, Place

# Reading rows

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
        cells = _parse_regular(data, self.dialect, self.layout, numbers)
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
                    raise TallyError(
                        "reordered-header",
                        "the header comes again here, with its columns in another order.\nGive the "
                        "files that were joined as separate files, which are matched by name.",
                    ).at(self.stored.place(self.start, index))
                continue
            if not layout.fewest_fields <= len(row) <= width:
                expected = max(layout.width, layout.fewest_fields)
                raise TallyError(
                    "wrong-width",
                    _TOO_MANY if len(row) > expected else _TOO_FEW,
                    found=len(row),
                    expected=expected,
                    options=[SEPARATOR, SKIP_ROWS, SKIP_FOOTER],
                ).at(self.stored.place(self.start, index))
            row += [""] * (width - len(row))
            for position in reversed(dropped):
                if (cell := row.pop(position)).strip():
                    raise TallyError(
                        "stray-cell",
                        "field {number} holds {cell:q}, in a column that is otherwise empty and "
                        "has no name.\nFix the row if it has an extra field, or name the column.",
                        number=position + 1,
                        cell=cell,
                    ).at(self.stored.place(self.start, index))
            yield index, row


# polars pads short rows, overlooks lone carriage returns and drops misplaced quotes, all silently.
# A few scans of the bytes rule these out.

# polars takes data that starts with these for a compressed file, or drops them.
_SIGNATURES = (b"x\x01", b"x^", b"x\x9c", b"x\xda", b"\x1f\x8b", b"(\xb5/\xfd", codecs.BOM_UTF8)
_NOWHERE = np.empty(0, np.intp)


def _parse_regular(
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


# Finding the table


def open_delimited(file: TextFile) -> OpenFile:
    dialect, findings = find_dialect(file)
    stored, start = file.stored, file.start
    # The last of the first lines may end inside quotes.
    stop = dialect.next_row(stored, start + max(sum(map(len, file.head)) - 1, 0), start)
    lines = stored.read(start, stop).splitlines(keepends=True)
    head = list(islice(dialect.records(stored, start, lines), HEAD_ROWS))
    layout = find_layout([row for _, row in head], file.options, stored.label, file.like)
    first_data_line, _ = head[layout.first_data_row]
    opened = open_rows(file, dialect, layout, start + sum(map(len, lines[:first_data_line])))
    return replace(opened, findings=findings + opened.findings)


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
    stored = file.stored
    table = CsvChunk(stored, dialect, start, stored.size, layout)
    parts = table.in_parts(layout.width)
    cuts = [part.start for part in parts]
    stop, footer = _end_of_table(table, parts, file.options)
    if stop <= start:
        raise no_data_rows(stored.label, layout.names)
    table = replace(table, stop=stop)
    if layout.sparse:
        layout = layout.settled(chunk.cells() for chunk in table.cut_at(cuts))
        table = replace(table, layout=layout)
    return OpenFile(
        stored.label,
        layout.names,
        table.cut_at(cuts),
        table.sample(parts),
        has_header=bool(layout.header),
        decimal_hint="," if dialect.separator == ";" else None,
        findings=[*layout.findings, *footer],
        separator=dialect.separator,
        quotes=bool(dialect.quote),
        types={layout.names[-1]: "text"} if dialect.splits_once else {},
        remarks=list(layout.remarks),
        repeated=list(layout.repeated),
    )


def _end_of_table(
    table: CsvChunk, parts: list[CsvChunk], options: ReadOptions
) -> tuple[int, list[Message]]:
    """The offset at which the data ends, and the finding if rows below it were left out."""
    stored, length = table.stored, 1 << 12
    while True:
        start = table.row_near(parts, stored.size - length, MAX_CELL_LENGTH)
        lines = stored.read(start, stored.size).splitlines(keepends=True)
        tail = list(table.dialect.records(stored, start, lines))
        is_enough = len(tail) > (options.skip_footer or 0) + 1
        is_too_far = length > MAX_ROW_BYTES / 8 and not options.skip_footer
        if is_enough or is_too_far or start == table.start:
            break
        length *= 8
    rows = [row for _, row in tail]
    kept = len(rows) - count_footer(rows, options)
    if kept <= 0:
        return start, []
    if kept < len(rows):
        first_footer_line, _ = tail[kept]
        lines = lines[:first_footer_line]
    while not lines[-1].strip():  # blank lines would keep polars from the last chunk
        lines.pop()
    return start + sum(map(len, lines)), [footer_finding(rows[kept:])] if rows[kept:] else []


# One message on each line, for a model that reads one column. Commas in it are only text.

# A cell of this many words is a sentence, and no column's name.
_SENTENCE_WORDS = 5
# Labels have at most this many words, and at most this share of them are distinct.
_MOST_LABEL_WORDS, _MOST_DISTINCT_LABELS = 3, 0.7
_OPEN_CELL = re.compile(r'"(?:[^"]|"")*+')
# Lines that each hold one cell: in quotes, or else with no comma.
_CSV_CELLS = re.compile(rf'(?:(?:{_OPEN_CELL.pattern}"|[^",\r\n][^,\r\n]*+)(?:[\r\n]++|\Z))*+')


def open_one_column(file: TextFile) -> OpenFile | None:
    like, options = file.like, file.options
    if like is None or len(like.used) != 1 or not file.sample:
        return None
    if match_names(like.used, [file.sample[0].strip().strip('"')]) and options.header is not False:
        quotes = _could_be_csv(file.sample) if options.quotes is None else options.quotes
        header = replace(options, separator=NO_SEPARATOR, quotes=quotes, header=True, skip_rows=0)
        return open_delimited(replace(file, options=header))
    dialect, _ = find_dialect(file)
    if options.header is True or _is_table(file, dialect, like):
        return None

    finding = Message(
        "one-column",
        "each line read whole, as the model's column {name:q} ({option})",
        name=like.used[0],
        option=SEPARATOR,
    )
    layout = Layout((like.used[0],), width=1, fewest_fields=1, findings=(finding,))
    is_quoted = any(line.startswith('"') for line in file.sample) and _could_be_csv(file.sample)
    has_quotes = is_quoted if options.quotes is None else options.quotes
    lines = Dialect(NO_SEPARATOR) if has_quotes else LINES
    whole = replace(file, options=replace(options, skip_footer=options.skip_footer or 0))
    return replace(open_rows(whole, lines, layout, file.start), has_header=True)


def _is_table(file: TextFile, dialect: Dialect, like: InputSchema) -> bool:
    """Whether the separator that was found really divides columns, and not clauses or words."""
    rows = list(dialect.reader(file.sample, strict=False))
    if any(_is_header_for(like, row, dialect) for row in rows):
        return True
    if dialect.separator == "\t":  # prose seldom holds a tab
        return sum(len(row) > 1 for row in rows) > len(rows) / 2
    is_trained_separator = like.separator in (None, dialect.separator)
    if dialect.separator == NO_SEPARATOR or (dialect.separator == " " and not is_trained_separator):
        return False
    if like.file_columns[0].type != "text":
        return True
    if len(set(map(len, rows))) > 1:
        return False
    if is_surely_header(rows[0], rows[1:]):
        return True
    layout = next((layout for layout in like.layouts if len(layout) == len(rows[0])), None)
    if layout and like.target.name in layout:
        return _are_labels([row[layout.index(like.target.name)] for row in rows], file.classes)
    return layout is not None and is_trained_separator


def _is_header_for(like: InputSchema, row: Row, dialect: Dialect) -> bool:
    # Split at its spaces, any message may hold the word "text".
    if dialect.separator == " " and len(match_names(like.header, row)) < len(row):
        return False
    return bool(match_names(like.used, row)) and all(
        count_words(cell) < _SENTENCE_WORDS for cell in row
    )


def _are_labels(cells: Sequence[str], classes: Sequence[object]) -> bool:
    """Whether most are known classes. If none are known: whether they are short, and recur."""
    if classes:
        filled = [cell for cell in cells if cell.strip() not in GAPS]
        return 2 * (Matcher(classes, fold=True).find(filled) >= 0).sum() >= len(filled)
    are_short = all(count_words(cell) <= _MOST_LABEL_WORDS for cell in cells)
    return are_short and len(set(cells)) <= _MOST_DISTINCT_LABELS * len(cells)


def _could_be_csv(lines: Sequence[str]) -> bool:
    """Whether a program may have written this column: commas are in quotes, and quotes pair up."""
    rest = _CSV_CELLS.sub("", "".join(lines), count=1)
    # A full sample may end inside a quoted cell.
    return not rest or (len(lines) == SAMPLE_LINES and _OPEN_CELL.fullmatch(rest) is not None)
