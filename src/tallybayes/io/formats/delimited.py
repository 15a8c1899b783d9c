"""CSV and its kin: find the dialect and the layout, and cut the rows into chunks."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from tallybayes.data.inference import count_words
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.limits import MAX_CELL_LENGTH, MAX_ROW_BYTES
from tallybayes.data.names import match_names
from tallybayes.data.spelling import Matcher
from tallybayes.errors import Message
from tallybayes.io import chunks
from tallybayes.io.chunks import OpenFile, no_data_rows
from tallybayes.io.formats.delimited_chunks import CsvChunk
from tallybayes.io.formats.dialect import (
    LINES,
    Dialect,
    find_quote,
    find_separator,
    has_stray_quotes,
    is_padded,
    separator_after_label,
    separator_findings,
    split_lines,
    stray_quotes_finding,
)
from tallybayes.io.formats.text_file import SAMPLE_LINES, TextFile
from tallybayes.io.layout import (
    GAPS,
    HEAD_ROWS,
    Layout,
    Row,
    count_footer,
    find_layout,
    footer_finding,
    is_surely_header,
)
from tallybayes.io.options import NO_SEPARATOR, SEPARATOR, ReadOptions
from tallybayes.io.storage import BLOCK_BYTES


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
        return replace(dialect, quote=""), [*findings, stray_quotes_finding()]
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
    parts = table.in_parts(narrowness=min(max(chunks.NARROW / layout.width, 1), 4))
    cuts = [part.start for part in parts]
    stop, footer = _end_of_table(table, parts, file.options)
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
