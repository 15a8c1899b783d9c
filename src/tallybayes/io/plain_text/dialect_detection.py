"""Finds the dialect of delimited text: the one that makes its lines most nearly a rectangle."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from tallybayes.data.prose import count_words
from tallybayes.errors import Message, translatable
from tallybayes.io.options import NO_SEPARATOR, QUOTES, SEPARATOR
from tallybayes.io.plain_text.dialect import LINES, Dialect
from tallybayes.io.storage import BLOCK_BYTES, StoredFile

# A tie goes to the earlier one, which is less likely to stand inside a cell.
_USUAL_SEPARATORS = "\t;|,"
# These often stand inside cells, so they must fit better than any of the usual ones.
_RARE_SEPARATORS = "，；、 "
# The share of lines that must agree on a habit, such as a space after each separator.
_MOST = 0.8
# The least `fit` of a rare separator, and that below which a table is taken to be broken.
_RARE_FIT, _BROKEN_FIT = 0.6, 0.5
_FEWEST_LABELLED_LINES = 6
# Cells of this many words on average are sentences.
_PROSE_WORDS = 4
# For `Dialect.pattern`: a quote opens a cell and its line ends; whole lines follow, and it closes.
_RUNS_PAST_LINE = rb'"(?<![^%b]")(?:[^"\n]++|"")*+\n'
_SWALLOWS_ROWS = rb'(?:[^"\n]++\n)++[^"\n]*+"[%b]'

_SEPARATED_BY = {
    ";": translatable("separated by semicolons ({option})"),
    "\t": translatable("separated by tabs ({option})"),
    "|": translatable("separated by pipes ({option})"),
    " ": translatable("separated by spaces ({option})"),
}
_SEPARATED_BY_OTHER = translatable("separated by {separator:q} ({option})")


def find_separator(lines: Sequence[str], quote: str) -> str:
    text = "".join(lines)
    fits = {mark: fit(lines, mark, quote) for mark in _USUAL_SEPARATORS if mark in text}
    best = max(fits.values(), default=0)
    if best < 1:
        # A space beside one of the usual separators only pads it.
        unpadded = [re.sub(r"\s*([,;|])\s*", r"\1", line) for line in lines]
        for mark in _RARE_SEPARATORS:
            if fit(unpadded, mark, quote, wary=True) > max(best, _RARE_FIT):
                return mark
    if best < _BROKEN_FIT:
        # A broken table: take what divides its header, so that the error can name the bad row.
        return next((mark for mark in fits if fit(lines[:1], mark, quote)), NO_SEPARATOR)
    return max(fits, key=fits.__getitem__)


def split_lines(lines: Sequence[str], separator: str, quote: str) -> list[list[str]]:
    """The rows that a sample of lines gives, as far as it can be parsed."""
    rows: list[list[str]] = []
    with suppress(csv.Error):  # the fault is reported, with its line, when the rows are read
        rows.extend(Dialect(separator, quote, padded=True).reader(lines, strict=False))
    return rows


def fit(lines: Sequence[str], separator: str, quote: str, wary: bool = False) -> float:
    """The share of rows that have the commonest number of fields, if that is two or more.

    If `wary`, a first row of another width must be outweighed by several wide rows.
    """
    # Tabs are often written with no quoting, and then a stray quote would swallow lines.
    if separator == "\t" and quote and fit(lines, separator, "") == 1:
        return 1
    widths = list(map(len, split_lines(lines, separator, quote)))
    counts = Counter(width for width in widths if width > 1)
    if not counts:
        return 0
    width, rows = counts.most_common(1)[0]
    if wary and widths[0] != width and (width < 3 or rows < 5):
        return 0
    return rows / len(widths)


def separator_after_label(lines: Sequence[str]) -> str | None:
    """If each line is one of a few labels and then text, the separator between them.

    The text may hold that separator too, so the lines seem to have any number of fields.
    """
    if len(lines) < _FEWEST_LABELLED_LINES:
        return None
    if _is_label_then_words(lines):
        return " "
    return next((mark for mark in "\t," if _is_label_then_clauses(lines, mark)), None)


def _is_label_then_words(lines: Sequence[str]) -> bool:
    rows = [line.split() or [""] for line in lines]
    return (
        len(rows[0]) > 1
        and _are_labels([row[0] for row in rows])
        and sum(map(len, rows)) >= 3 * len(rows)
        and all(fit(lines, mark, '"') < _MOST for mark in _USUAL_SEPARATORS + "，； ")
    )


def _is_label_then_clauses(lines: Sequence[str], separator: str) -> bool:
    """Two columns that were saved with no quotes, although several texts hold the separator."""
    rows = [line.split(separator) for line in lines]
    widths = Counter(map(len, rows))
    if min(widths) != 2 or not len(rows) / 4 <= widths[2] <= len(rows) - 2:
        return False
    labels, first_clauses = zip(*(row[:2] for row in rows), strict=True)
    is_prose = sum(map(count_words, first_clauses)) >= _PROSE_WORDS * len(rows)
    # A header of three names, or quotes around a text, show that this is ordinary CSV.
    names_more = len(rows[0]) > 2 and labels[0] not in labels[1:]
    is_quoted = any(len(row) > 2 and row[1].lstrip().startswith('"') for row in rows)
    return _are_labels(labels) and is_prose and not (names_more or is_quoted)


def _are_labels(cells: Sequence[str]) -> bool:
    labels = set(cells)
    return len(labels) <= len(cells) / 3 and not re.search("[,;|，；、]", "".join(labels))


def is_padded(lines: Sequence[str], separator: str, quote: str) -> bool:
    """Whether a space follows the separators, in the later lines, which are surely data."""
    if separator == " ":
        return True
    text = "".join(lines[len(lines) // 2 :])
    if quote:  # commas within quoted prose are followed by spaces too
        text = re.sub(f"{quote}[^{quote}]*{quote}", "x", text)
    return text.count(separator + " ") > _MOST * text.count(separator)


def find_quote(lines: Sequence[str]) -> str:
    """The single quote if it encloses a cell of most lines, and else the double quote."""

    def lines_with(quote: str) -> int:
        enclosed = re.compile(rf"(?:^|[,;|\t]) *{quote}[^{quote}]*{quote} *(?:[,;|\t]|\r?$)")
        return sum(enclosed.search(line) is not None for line in lines)

    if "'" not in "".join(lines):
        return '"'
    return "'" if lines_with("'") > max(_MOST * (len(lines) - 1), lines_with('"')) else '"'


def has_stray_quotes(stored: StoredFile, start: int, dialect: Dialect) -> bool:
    """Whether every line is a whole row, so that a quote which runs past its line is only text.

    Tab-separated text is often written with no quoting, so the whole file is searched for such
    a quote. With other separators a quote left open is a fault, and the start of the file must
    show a pair of them that would swallow a whole row.
    """
    if not dialect.quote or dialect.separator not in _USUAL_SEPARATORS:
        return False
    quote, is_tabs = dialect.quote.encode(), dialect.separator == "\t"
    pattern = _RUNS_PAST_LINE if is_tabs else _RUNS_PAST_LINE + _SWALLOWS_ROWS
    running_on = re.compile(dialect.pattern(pattern))

    stop = stored.size if is_tabs else min(start + BLOCK_BYTES, stored.size)
    found, separators = False, set[int]()
    while start < stop:
        end = LINES.next_row(stored, start + BLOCK_BYTES, start)
        block, start = stored.read(start, end) + b"\n", end
        if quote in block:
            separators.update(_counts_per_line(block, dialect.separator))
            has_unpaired = any(count % 2 for count in _counts_per_line(block, dialect.quote))
            found = found or (has_unpaired and running_on.search(block) is not None)
        if len(separators) > 1:
            return False
    return found


def _counts_per_line(block: bytes, character: str) -> set[int]:
    """The different numbers of times that the lines hold a character, blank lines apart."""
    octets = np.frombuffer(block, np.uint8)
    line_ends = np.flatnonzero(octets == ord("\n"))
    before = np.searchsorted(np.flatnonzero(octets == ord(character)), line_ends)
    counts, lengths = np.diff(before, prepend=0), np.diff(line_ends, prepend=-1)
    return set(counts[(lengths > len("\r\n")) | (counts > 0)].tolist())


def separator_findings(dialect: Dialect) -> list[Message]:
    if dialect.splits_once and dialect.separator == " ":
        template = translatable("the first word of each line read as a column ({option})")
    elif dialect.splits_once:
        template = translatable("each line split only at its first {separator:q} ({option})")
    elif dialect.separator in (",", NO_SEPARATOR):
        return []
    else:
        template = _SEPARATED_BY.get(dialect.separator, _SEPARATED_BY_OTHER)
    return [Message("separator", template, separator=dialect.separator, option=SEPARATOR)]


def stray_quotes_finding() -> Message:
    return Message("stray-quotes", "quotes read as ordinary text ({option})", option=QUOTES)
