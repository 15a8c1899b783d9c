"""One message on each line, for a model that reads one column. Commas in it are only text."""

import re
from collections.abc import Sequence
from dataclasses import replace

from tallybayes.data.input_schema import InputSchema
from tallybayes.data.names import match_names
from tallybayes.data.prose import count_words
from tallybayes.data.spelling import Matcher
from tallybayes.errors import Message
from tallybayes.io.chunks import OpenFile
from tallybayes.io.formats.delimited import find_dialect, open_delimited, open_rows
from tallybayes.io.formats.text_file import SAMPLE_LINES, TextFile
from tallybayes.io.header import GAPS, Row, is_surely_header
from tallybayes.io.layout import Layout
from tallybayes.io.options import NO_SEPARATOR, SEPARATOR
from tallybayes.io.plain_text.dialect import LINES, Dialect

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
