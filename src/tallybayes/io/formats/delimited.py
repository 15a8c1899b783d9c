"""CSV and its kin: find the dialect and the layout, and cut the rows into chunks."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from tallybayes.data.input_schema import InputSchema
from tallybayes.data.limits import MAX_CELL_LENGTH, MAX_ROW_BYTES
from tallybayes.data.names import match_names
from tallybayes.errors import Message
from tallybayes.io import chunks
from tallybayes.io.chunks import OpenFile, no_data_rows
from tallybayes.io.formats.text_file import TextFile
from tallybayes.io.layout import HEAD_ROWS, Layout, find_layout
from tallybayes.io.margins import count_footer, footer_finding
from tallybayes.io.options import ReadOptions
from tallybayes.io.plain_text import dialect_detection as detection
from tallybayes.io.plain_text.dialect import Dialect
from tallybayes.io.plain_text.text_chunks import CsvChunk, CsvSample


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
    quote = "" if options.quotes is False else detection.find_quote(lines)
    if like and like.separator and not options.separator:
        trained_quote = quote if like.quotes or options.quotes else ""
        if _fits_model(lines, like, like.separator, trained_quote):
            options, quote = replace(options, separator=like.separator), trained_quote

    if not options.separator and (separator := detection.separator_after_label(file.first_lines)):
        dialect = Dialect(separator, quote="", splits_once=True)
    else:
        separator = options.separator or detection.find_separator(lines, quote)
        dialect = Dialect(separator, quote, detection.is_padded(lines, separator, quote))
    findings = [] if file.options.separator else detection.separator_findings(dialect)
    if options.quotes is None and detection.has_stray_quotes(file.stored, file.start, dialect):
        return replace(dialect, quote=""), [*findings, detection.stray_quotes_finding()]
    return dialect, findings


def _fits_model(lines: Sequence[str], like: InputSchema, separator: str, quote: str) -> bool:
    """Whether the lines start with the model's column names, or all have a width that it knows."""
    rows = detection.split_lines(lines, separator, quote)
    if rows and len(match_names(like.used, rows[0])) == len(like.used) > 1:
        return True
    widths, known = set(map(len, rows)), set(map(len, like.layouts))
    return len(widths) == 1 and widths <= known - {1}


def open_rows(file: TextFile, dialect: Dialect, layout: Layout, start: int) -> OpenFile:
    """The table whose first data row is at this offset."""
    stored = file.stored
    # A narrow table gets smaller chunks; see `chunks.NARROW`.
    share = min(max(layout.width / chunks.NARROW, 0.25), 1)
    cuts = dialect.cuts(stored, start, int(chunks.CHUNK_BYTES * share))
    table = CsvChunk(stored, dialect, start, stored.size, layout)
    stop, footer = _end_of_table(table, cuts, file.options)
    if stop <= start:
        raise no_data_rows(stored.label, layout.names)
    table = replace(table, stop=stop)
    if layout.sparse:
        layout = layout.settled(*_count_filled(table.cut_at(cuts), layout))
        table = replace(table, layout=layout)
    return OpenFile(
        stored.label,
        layout.names,
        table.cut_at(cuts),
        _sample(table, cuts),
        has_header=bool(layout.header),
        decimal_hint="," if dialect.separator == ";" else None,
        findings=[*layout.findings, *footer],
        separator=dialect.separator,
        quotes=bool(dialect.quote),
        types={layout.names[-1]: "text"} if dialect.splits_once else {},
        remarks=list(layout.remarks),
        repeated=list(layout.repeated),
    )


def _count_filled(table: list[CsvChunk], layout: Layout) -> tuple[Counter[str], int]:
    """The filled cells of each sparse field, and the number of rows."""
    filled, rows = Counter[str](), 0
    for chunk in table:
        cells = chunk.cells()
        rows += cells.height
        for name in layout.sparse:
            filled[name] += int((cells[name].str.strip_chars() != "").sum())
    return filled, rows


def _end_of_table(
    table: CsvChunk, cuts: list[int], options: ReadOptions
) -> tuple[int, list[Message]]:
    """The offset at which the data ends, and the finding if rows below it were left out."""
    stored, length = table.stored, 1 << 12
    while True:
        start = _row_near(table, cuts, stored.size - length, MAX_CELL_LENGTH)
        lines = stored.read(start, stored.size).splitlines(keepends=True)
        tail = list(table.dialect.records(stored, start, lines))
        is_enough = len(tail) > (options.skip_footer or 0) + 1
        is_too_far = length > MAX_ROW_BYTES / 8 and not options.skip_footer
        if is_enough or is_too_far or start == cuts[0]:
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


def _sample(table: CsvChunk, cuts: list[int]) -> CsvSample | None:
    if table.size <= 2 * chunks.SAMPLES * chunks.SAMPLE_BYTES:
        return None
    spans, stop = [], table.start
    for index in range(chunks.SAMPLES):
        offset = table.start + table.size * index // chunks.SAMPLES
        # Looking back only a little is safe here: a sample that does not parse is not used.
        start = max(stop, _row_near(table, cuts, offset, chunks.SAMPLE_BYTES))
        stop = table.dialect.next_row(table.stored, start + chunks.SAMPLE_BYTES, start)
        stop = min(stop, table.stop)
        spans.append((start, stop))
    return CsvSample(table.stored, table.dialect, table.start, table.stop, table.layout, (*spans,))


def _row_near(table: CsvChunk, cuts: list[int], offset: int, longest_cell: int) -> int:
    if offset <= cuts[0]:
        return cuts[0]
    known_row = max(cut for cut in cuts if cut <= offset)
    return table.dialect.next_row(table.stored, offset, known_row, longest_cell)
