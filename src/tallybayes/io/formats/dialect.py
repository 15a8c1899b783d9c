"""How delimited text divides into rows and fields, and how to tell that from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import TYPE_CHECKING

import numpy as np

from tallybayes.data.inference import count_words
from tallybayes.data.limits import MAX_CELL_LENGTH, MAX_ROW_BYTES
from tallybayes.errors import Message, TallyError, translatable
from tallybayes.io.chunks import cell_too_long
from tallybayes.io.layout import VALUE, is_blank, is_surely_header
from tallybayes.io.options import NO_QUOTES, NO_SEPARATOR, SEPARATOR
from tallybayes.io.storage import BLOCK_BYTES, StoredFile, row_too_long, undecodable

if TYPE_CHECKING:
    from _csv import Reader


OTHER_SPACES = "\t\xa0\u3000"
_AS_SPACES = str.maketrans(dict.fromkeys(OTHER_SPACES, " "))

csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))


@dataclass(frozen=True)
class Dialect:
    """A separator and a way of quoting. A space stands for any run of spaces and tabs."""

    separator: str
    # The character that encloses cells. Empty if none does.
    quote: str = '"'
    # Whether spaces after a separator belong to it.
    padded: bool = False
    # Whether only the first separator counts, as in a label followed by text.
    splits_once: bool = False

    def records(
        self, stored: StoredFile, start: int, data: bytes
    ) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, with its offset in the file. The data is from `start` on."""
        lines = data.splitlines(keepends=True)
        offsets = list(accumulate(map(len, lines), initial=start))
        # Files that were joined end to end have a byte-order mark where each began.
        reader = self.reader((line.decode().removeprefix("\ufeff") for line in lines), strict=True)
        while (index := reader.line_num) < len(lines):
            try:
                row = next(reader)
            except UnicodeDecodeError:
                raise undecodable(stored.place(offsets[reader.line_num])) from None
            except csv.Error as error:
                if len(lines[index]) > MAX_CELL_LENGTH:
                    raise cell_too_long().at(stored.place(offsets[index])) from None
                # The csv module has one kind of error, so only its text tells them apart.
                if reader.line_num > index + 1 or "expected after" not in str(error):
                    raise TallyError(
                        "open-quote",
                        "an open quote in this row is not closed where its cell ends, within the "
                        "limit of {limit:,} bytes.\nClose or remove it. If quotes are ordinary "
                        "text in this file, pass {option}.",
                        limit=MAX_CELL_LENGTH,
                        option=NO_QUOTES,
                    ).at(stored.place(offsets[index])) from None
                row = self._split_around_stray_quotes(lines[index].decode())
            if not is_blank(row):
                yield offsets[index], row

    def reader(self, lines: Iterable[str], strict: bool = False) -> "Reader":
        if self.splits_once:
            mark = None if self.separator == " " else self.separator
            pairs = ([*line.strip().split(mark, maxsplit=1), "", ""][:2] for line in lines)
            return LINES.reader(map(NO_SEPARATOR.join, pairs), strict)
        if self.separator == " ":
            lines = (line.translate(_AS_SPACES).strip() + "\n" for line in lines)
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=self.padded,
            strict=strict,
        )

    def _split_around_stray_quotes(self, line: str) -> list[str]:
        """In `"27" monitor",3` a quote closes its cell only where the cell can end."""
        mark, quote = re.escape(self.separator), self.quote
        padding = " *" if self.padded else ""
        enclosed = f"{quote}((?>{quote}{quote}|.){{0,2000}}?){quote} *"
        field = re.compile(rf"{padding}(?:{enclosed}|([^{mark}]*))(?:{mark}|$)")
        cells = field.findall(line.rstrip("\r\n") + self.separator)[:-1]
        return [bare or inner.replace(2 * quote, quote) for inner, bare in cells]

    def next_row(
        self, stored: StoredFile, offset: int, known_row: int, longest_cell: int = MAX_CELL_LENGTH
    ) -> int:
        """The offset of the first row that starts after `offset`, given an earlier row's.

        A cut that a broken file puts inside quotes leaves them open in the chunk before it,
        and that chunk is refused.
        """
        if offset >= stored.size:
            return stored.size
        # Scan from a point outside quotes, stepping over quoted cells, to the first line end.
        token, start = rb"(\r\n?|\n)", offset
        if self.quote:
            token += self.pattern(rb'|"(?<![^%b]")(?:[^"]++|"")*+"?')
            start = self._outside_quotes(stored, offset, known_row, longest_cell)
        # One byte more shows whether a quote at the start opens a cell.
        base = start - 1 if start > known_row else start
        for ahead in (1 << 12, 1 << 18, MAX_ROW_BYTES):
            data, last_token = stored.read(base, offset + ahead), start
            for match in re.compile(token).finditer(data, start - base):
                if match[1] and offset < base + match.end() and match.end() < len(data):
                    return base + match.end()
                last_token = base + match.start()
            if offset + ahead >= stored.size:
                return stored.size
        raise row_too_long(stored.place(last_token))

    def _outside_quotes(
        self, stored: StoredFile, offset: int, known_row: int, longest_cell: int
    ) -> int:
        """An offset, at or shortly before this one, that is not inside a quoted cell."""
        # A lone quote after ordinary text closes a cell or is an inch mark: outside, either way.
        last_closing = self.pattern(rb'(?s).*[^"%b]"(?=[^"])')
        for back in (1 << 12, longest_cell):
            start = max(known_row, offset - back)
            window = stored.read(start, offset)
            has_quotes = self.quote.encode() in window
            if has_quotes and (closed := re.match(last_closing, window)):
                return start + closed.end()
        return known_row if has_quotes else offset

    def pattern(self, template: bytes) -> bytes:
        """The regular expression with this quote, and for %b the bytes that a cell can follow."""
        edges = re.escape(self.separator.encode()[-1:]) + (b"\r\n " if self.padded else b"\r\n")
        return template.replace(b'"', self.quote.encode()).replace(b"%b", edges)


LINES = Dialect(NO_SEPARATOR, quote="")


def byte_offsets(data: bytes, character: str) -> np.ndarray:
    if not character or character.encode() not in data:
        return np.empty(0, np.intp)
    return np.flatnonzero(np.frombuffer(data, np.uint8) == ord(character))


# Detection: the dialect that makes the lines most nearly a rectangle

# A tie goes to the earlier one, which is less likely to stand inside a cell.
_USUAL_SEPARATORS = "\t;|,"
# These often stand inside cells, so they must fit better than any of the usual ones.
_RARE_SEPARATORS = "，；、 "
# The share of lines that must agree on a habit, such as a space after each separator.
_MOST = 0.8
# The least `fit` of a rare separator, and that below which a table is taken to be broken.
_RARE_FIT, _BROKEN_FIT = 0.6, 0.5
_FEWEST_LABELLED_LINES = 6
# A whole cell in single quotes, and how many lines with one are tried.
_ENCLOSED = r"(?:^|[,;|\t]) *'((?:[^']|'')*)' *(?=[,;|\t]|\r?$)"
_PROBED_LINES = 20
# Cells of this many words on average are sentences.
_PROSE_WORDS = 4
# Cells of more words than this on average may be clauses.
_CLAUSE_WORDS = 1.5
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
        rows.extend(Dialect(separator, quote, padded=True).reader(lines))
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


def is_prose(lines: Sequence[str], dialect: Dialect, is_expected: bool) -> bool:
    """Whether each line is one text, in which the separator only divides clauses or words.

    Lines with equally many words or clauses could be a table, unless texts are expected.
    """
    rows = list(dialect.reader(lines))
    cells = [cell.strip() for row in rows for cell in row]
    if dialect.separator == "\t" or sum(map(bool, map(VALUE.fullmatch, cells))) > len(cells) / 2:
        return False
    if dialect.splits_once:
        is_regular = len({row[0] for row in rows}) > 1
    else:
        is_regular = fit(lines, dialect.separator, dialect.quote) >= _MOST
    if not is_regular:
        return True
    are_clauses = sum(map(count_words, cells)) > _CLAUSE_WORDS * len(cells)
    is_punctuation = dialect.separator == " " or (
        are_clauses and (dialect.padded or dialect.separator in _RARE_SEPARATORS)
    )
    has_header = not dialect.splits_once and is_surely_header(rows[0], rows[1:])
    return is_expected and is_punctuation and not has_header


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


def find_quote(lines: Sequence[str], opening: bytes) -> str:
    """The single quote if it encloses a cell of most lines, or those cells that need it."""

    def lines_with(quote: str) -> int:
        return sum(re.search(_ENCLOSED.replace("'", quote), line) is not None for line in lines)

    if not re.search(rb"'(?<![^,;|\t\n ]')", opening):
        return '"'
    if lines_with("'") > max(_MOST * (len(lines) - 1), lines_with('"')):
        return "'"
    # Few cells may need quotes, so some are sought further down.
    later = (line + "\n" for line in opening.decode(errors="replace").splitlines() if "'" in line)
    probe = [*lines, *islice(filter(re.compile(_ENCLOSED).search, later), _PROBED_LINES)]
    single, double = (max(fit(probe, mark, quote) for mark in _USUAL_SEPARATORS) for quote in "'\"")
    has_doubled = any("''" in cell for line in probe for cell in re.findall(_ENCLOSED, line))
    return (
        "'" if single >= _MOST and (single > double or (single == double and has_doubled)) else '"'
    )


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
    line_ends = byte_offsets(block, "\n")
    before = np.searchsorted(byte_offsets(block, character), line_ends)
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
