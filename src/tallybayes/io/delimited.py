"""CSV and its kin. polars parses a chunk that is plainly regular, and the csv module any other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise

import polars as pl

from tallybayes.data.limits import MAX_CELL_LENGTH, MAX_ROW_BYTES
from tallybayes.errors import TallyError, counted, quoted
from tallybayes.io import chunks as sizes
from tallybayes.io.chunks import OpenFile, Wanted, cell_too_long, no_rows
from tallybayes.io.dialect import LINES, BadRecord, Dialect, find_dialect
from tallybayes.io.layout import HEAD_ROWS, Layout, count_footer, find_layout, footer_finding
from tallybayes.io.options import ReadOptions
from tallybayes.io.regular import parse_regular
from tallybayes.io.storage import Stored, row_too_long, undecodable

_CELLS_AT_ONCE = 100_000


@dataclass(frozen=True)
class TextChunk:
    """Whole rows of a UTF-8 file, between two offsets."""

    stored: Stored
    dialect: Dialect
    layout: Layout
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    def cells(self, wanted: Wanted | None = None) -> pl.DataFrame:
        # Every column is parsed, because polars checks the width of a row only then.
        data = self._bytes()
        numbers = {name: dtype for name, dtype in (wanted or {}).items() if dtype is not None}
        cells = parse_regular(data, self.dialect, self.layout, numbers)
        return self._parse_any(data) if cells is None else cells

    def place(self, row: int) -> str:
        line, _ = next(islice(self._rows(self._bytes()), row, None))
        return _place(self.stored, self.start, line)

    def _bytes(self) -> bytes:
        return self.stored.read(self.start, self.stop)

    def _parse_any(self, data: bytes) -> pl.DataFrame:
        names, rows = self.layout.names, self._rows(data)
        frames = [pl.DataFrame(schema=dict.fromkeys(names, pl.String))]
        while batch := [row for _, row in islice(rows, _CELLS_AT_ONCE // len(names) + 1)]:
            columns = zip(self.layout.fields, zip(*batch, strict=False), strict=False)
            cells = {name: column for name, column in columns if name is not None}
            frames.append(pl.DataFrame(cells, schema=frames[0].schema))
        return pl.concat(frames).select(pl.all().replace("", None))

    def _rows(self, data: bytes) -> Iterator[tuple[int, list[str]]]:
        fields, fewest = self.layout.fields, self.layout.fewest_fields
        dropped = [position for position, name in enumerate(fields) if name is None]
        lines = data.splitlines(keepends=True)
        for line, row in _records(self.stored, self.dialect, self.start, lines):
            if not fewest <= len(row) <= len(fields):
                raise self._wrong_width(line, row)
            for position in dropped:
                if position < len(row) and row[position].strip():
                    raise TallyError(
                        f"{_place(self.stored, self.start, line)}: field {position + 1} holds "
                        f"{quoted(row[position])}, in a column that is otherwise empty and has no "
                        "name.\nFix the row if it has an extra field, or name the column."
                    )
            yield line, row

    def _wrong_width(self, line: int, row: list[str]) -> TallyError:
        expected = min(max(self.layout.width, self.layout.fewest_fields), len(self.layout.fields))
        if len(row) > expected:
            fault = "too many fields"
            remedy = "Remove the extra field, or put quotes around a cell that holds the separator"
        else:
            fault, remedy = "too few fields", "Add the missing cells, empty if need be"
        return TallyError(
            f"{_place(self.stored, self.start, line)}: {fault}: this row has "
            f"{counted(len(row), 'field')}, but the table has {expected:,}.\n{remedy}. If the "
            "table was misjudged, see --separator, --skip-rows and --skip-footer."
        )


@dataclass(frozen=True)
class _Stretches(TextChunk):
    """Rows from all over a file, parsed as one chunk."""

    spans: tuple[tuple[int, int], ...]

    @property
    def size(self) -> int:
        return sum(stop - start for start, stop in self.spans)

    def _bytes(self) -> bytes:
        return b"".join(self.stored.read(start, stop) for start, stop in self.spans)


def open_delimited(stored: Stored, options: ReadOptions) -> OpenFile:
    """Find the dialect and the layout, and cut the rows into chunks."""
    start = stored.text_start
    for _ in range(min(options.skip_rows or 0, stored.size)):
        start = LINES.next_row(stored, start, start)
    lines = _first_lines(stored, start)
    if lines and lines[0].count(b"\0") > len(lines[0]) / 4:
        raise undecodable(stored.label, "UTF-8")
    dialect = find_dialect(lines, options)
    if lines:  # the last of them may be cut short, or end inside quotes
        stop = dialect.next_row(stored, start + sum(map(len, lines)) - 1, start)
        lines = stored.read(start, stop).splitlines(keepends=True)
    head = list(islice(_records(stored, dialect, start, lines), HEAD_ROWS))
    layout = find_layout([row for _, row in head], options, stored.label)
    start += sum(map(len, lines[: head[layout.first_data_row][0]]))

    share = min(max(layout.width / sizes.NARROW, 0.25), 1)
    cuts = dialect.cuts(stored, start, int(sizes.CHUNK_BYTES * share))
    stop, footer = _end_of_table(stored, dialect, cuts, options)
    if stop <= start:
        raise no_rows(stored.label, layout.names)
    cuts = [*(cut for cut in cuts if cut < stop), stop]
    whole = TextChunk(stored, dialect, layout, start, stop)
    findings = [] if options.separator else dialect.findings()
    return OpenFile(
        stored.label,
        layout.names,
        [replace(whole, start=first, stop=last) for first, last in pairwise(cuts)],
        _sample(whole, cuts),
        layout.has_header,
        decimal_hint="," if dialect.separator == ";" else None,
        findings=findings + layout.findings() + footer,
    )


def _first_lines(stored: Stored, start: int) -> list[bytes]:
    for length in (1 << 15, 1 << 19, MAX_ROW_BYTES):
        lines = stored.read(start, start + length).splitlines(keepends=True)
        if start + length >= stored.size:
            return lines[: 2 * HEAD_ROWS]
        filled = [index for index, line in enumerate(lines[:-1]) if line.strip(b",;\t\r\n ")]
        if len(filled) >= 30 or (filled and length == MAX_ROW_BYTES):
            return lines[: filled[:HEAD_ROWS][-1] + 1]
    raise row_too_long(stored.label)


def _end_of_table(
    stored: Stored, dialect: Dialect, cuts: list[int], options: ReadOptions
) -> tuple[int, list[str]]:
    """The offset at which the data ends, and the finding if rows below it were left out."""
    length = 1 << 12
    while True:
        start = _row_near(stored, dialect, cuts, stored.size - length, MAX_CELL_LENGTH)
        lines = stored.read(start, stored.size).splitlines(keepends=True)
        tail = list(_records(stored, dialect, start, lines))
        if len(tail) > (options.skip_footer or 0) + 1 or start == cuts[0]:
            break
        length *= 8
    rows = [row for _, row in tail]
    kept = len(rows) - count_footer(rows, options)
    if kept <= 0:
        return start, []
    if kept < len(rows):
        lines = lines[: tail[kept][0]]
    while not lines[-1].strip():  # blank lines would keep polars from the last chunk
        lines.pop()
    return start + sum(map(len, lines)), [footer_finding(rows[kept:])] if rows[kept:] else []


def _sample(whole: TextChunk, cuts: list[int]) -> TextChunk | None:
    if whole.size <= 2 * sizes.SAMPLES * sizes.SAMPLE_BYTES:
        return None
    stored, dialect, spans, stop = whole.stored, whole.dialect, [], whole.start
    for index in range(sizes.SAMPLES):
        offset = whole.start + whole.size * index // sizes.SAMPLES
        # Looking back only a little is safe here: a sample that does not parse is not used.
        start = max(stop, _row_near(stored, dialect, cuts, offset, sizes.SAMPLE_BYTES))
        stop = min(dialect.next_row(stored, start + sizes.SAMPLE_BYTES, start), whole.stop)
        spans.append((start, stop))
    return _Stretches(stored, dialect, whole.layout, whole.start, whole.stop, tuple(spans))


def _row_near(
    stored: Stored, dialect: Dialect, cuts: list[int], offset: int, longest_cell: int
) -> int:
    if offset <= cuts[0]:
        return cuts[0]
    return dialect.next_row(stored, offset, max(cut for cut in cuts if cut <= offset), longest_cell)


def _records(
    stored: Stored, dialect: Dialect, start: int, lines: Sequence[bytes]
) -> Iterator[tuple[int, list[str]]]:
    try:
        yield from dialect.records(lines)
    except BadRecord as bad:
        place = _place(stored, start, bad.line)
        if isinstance(bad.cause, UnicodeDecodeError):
            raise undecodable(place, "UTF-8") from None
        if len(lines[bad.line]) > MAX_CELL_LENGTH:
            raise cell_too_long(place) from None
        raise TallyError(
            f"{place}: an open quote in this row is not closed where its cell ends"
            f"{f', within the limit of {MAX_CELL_LENGTH:,} bytes' * ('limit' in str(bad.cause))}.\n"
            "Close or remove it. If quotes are ordinary text in this file, pass --no-quotes."
        ) from None


def _place(stored: Stored, start: int, line: int) -> str:
    return f"{stored.label}, line {stored.line_at(start) + line}"
