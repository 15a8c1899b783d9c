"""How delimited text divides into rows and fields."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tallybayes.data.limits import MAX_CELL_LENGTH, MAX_ROW_BYTES
from tallybayes.errors import quoted
from tallybayes.io.layout import is_blank
from tallybayes.io.options import NO_SEPARATOR, SEPARATOR_NAMES, ReadOptions
from tallybayes.io.storage import Stored, row_too_long

_PUNCTUATION = ",;\t|"
_OTHER_SPACES = str.maketrans("\t\xa0\u3000", "   ")
_SNIFFED_LINES = 60

csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))


class BadRecord(Exception):
    """A row that cannot be parsed: the index of its first line, and the cause."""

    def __init__(self, line: int, cause: Exception) -> None:
        self.line, self.cause = line, cause


@dataclass(frozen=True)
class Dialect:
    """A space as the separator stands for any run of spaces and tabs."""

    separator: str
    quotes: bool = True
    # Whether spaces after a separator belong to it.
    padded: bool = False

    def findings(self) -> list[str]:
        if self.separator in (",", NO_SEPARATOR):
            return []
        names = {mark: f"{name}s" for name, mark in SEPARATOR_NAMES.items()}
        return [f"separated by {names.get(self.separator, quoted(self.separator))} (--separator)"]

    def records(self, lines: Sequence[bytes]) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, with the index of its first line."""
        reader = self.reader(map(bytes.decode, lines), strict=True)
        while (start := reader.line_num) < len(lines):
            try:
                row = next(reader)
            except UnicodeDecodeError as error:
                raise BadRecord(reader.line_num, error) from error
            except csv.Error as error:
                if reader.line_num > start + 1 or "expected after" not in str(error):
                    raise BadRecord(start, error) from error
                row = self._split_around_stray_quotes(lines[start].decode())
            if not is_blank(row):
                yield start, row

    def reader(self, lines: Iterator[str], strict: bool) -> Any:
        if self.separator == " ":
            lines = (line.translate(_OTHER_SPACES).strip() + "\n" for line in lines)
        return csv.reader(
            lines,
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE,
            skipinitialspace=self.padded,
            strict=strict,
        )

    def _split_around_stray_quotes(self, line: str) -> list[str]:
        """In `"27" monitor",3` a quote closes its cell only where the cell can end."""
        mark, pad = re.escape(self.separator), " *" if self.padded else ""
        field = re.compile(rf'{pad}(?:"((?>""|.){{0,2000}}?)" *|([^{mark}]*))(?:{mark}|$)')
        line = line.rstrip("\r\n") + self.separator
        cells = field.findall(line)[:-1]
        return [bare or enclosed.replace('""', '"') for enclosed, bare in cells]

    def cuts(self, stored: Stored, start: int, step: int) -> list[int]:
        """The offsets that divide the rest of the file into chunks, both ends included."""
        cuts = [start]
        while cuts[-1] < stored.size:
            cuts.append(self.next_row(stored, cuts[-1] + step, cuts[-1]))
        return cuts

    def next_row(
        self, stored: Stored, offset: int, known_row: int, longest_cell: int = MAX_CELL_LENGTH
    ) -> int:
        """The offset of the first row that starts after `offset`, given an earlier row's.

        A cut that a broken file puts inside quotes leaves them open in the chunk before it,
        and that chunk is refused.
        """
        if offset >= stored.size:
            return stored.size
        edges = re.escape(self.separator.encode()[-1:]) + b"\r\n" + b" " * self.padded
        token = rb"(\r\n?|\n)"
        start = offset
        if self.quotes:
            token += rb'|"(?<![^%b]")(?:[^"]++|"")*+"?' % edges
            start = _outside_quotes(stored, offset, known_row, edges, longest_cell)
        # One byte more shows whether a quote at the start opens a cell.
        base = start - (start > known_row)
        for ahead in (1 << 12, 1 << 18, MAX_ROW_BYTES):
            data, last = stored.read(base, offset + ahead), start
            for match in re.compile(token).finditer(data, start - base):
                if match[1] and offset < base + match.end() and match.end() < len(data):
                    return base + match.end()
                last = base + match.start()
            if offset + ahead >= stored.size:
                return stored.size
        raise row_too_long(f"{stored.label}, line {stored.line_at(last)}")


LINES = Dialect(NO_SEPARATOR, quotes=False)


def _outside_quotes(
    stored: Stored, offset: int, known_row: int, edges: bytes, longest_cell: int
) -> int:
    """An offset, at or shortly before this one, that is not inside a quoted cell."""
    for back in (1 << 12, longest_cell):
        start = max(known_row, offset - back)
        window = stored.read(start, offset)
        # A lone quote after ordinary text closes a cell or is an inch mark: outside, either way.
        if b'"' in window and (closed := re.match(rb'(?s).*[^"%b]"(?=[^"])' % edges, window)):
            return start + closed.end()
    return known_row if b'"' in window else offset


def find_dialect(lines: Sequence[bytes], options: ReadOptions) -> Dialect:
    """Choose the separator that makes the first lines most nearly a rectangle."""
    sample = [line.decode(errors="replace") for line in lines[:_SNIFFED_LINES] if line.strip()]
    separator = options.separator or _find_separator(sample, options.quotes)
    text = "".join(sample[len(sample) // 2 :])
    padded = text.count(separator + " ") > 0.8 * text.count(separator)
    if padded and options.quotes:  # commas within quoted prose are followed by spaces too
        text = re.sub(r'"[^"]*"', "x", text)
        padded = text.count(separator + " ") > 0.8 * text.count(separator)
    return Dialect(separator, options.quotes, padded or separator == " ")


def _find_separator(sample: list[str], quotes: bool) -> str:
    if not sample:
        return NO_SEPARATOR
    text = "".join(sample)
    fits = {mark: _fit(sample, mark, quotes) for mark in _PUNCTUATION if mark in text}
    best = max(fits.values(), default=0)
    if best < 1:
        # These also stand inside cells, so they must do better than any of the usual marks.
        for mark in "，；、 ":
            tried = [re.sub(r"\s*([,;|])\s*", r"\1", line) for line in sample]
            if _fit(tried, mark, quotes, wary=True) > max(best, 0.6):
                return mark
    if best < 0.5:
        return next((mark for mark in fits if _fit(sample[:1], mark, quotes)), NO_SEPARATOR)
    tied = [mark for mark, fit in fits.items() if fit == best]
    return tied[0] if len(tied) == 1 else _break_tie(text, tied)


def _fit(sample: list[str], separator: str, quotes: bool, wary: bool = False) -> float:
    """The share of rows that have the commonest number of fields, if that is two or more."""
    widths: list[int] = []
    with suppress(csv.Error):  # the fault is reported, with its line, when the rows are read
        for row in Dialect(separator, quotes, padded=True).reader(iter(sample), strict=False):
            widths.append(len(row))
    counts = Counter(width for width in widths if width > 1)
    if not counts:
        return 0
    width, rows = counts.most_common(1)[0]
    if wary and widths[0] != width and (width < 3 or rows < 5):
        return 0
    return rows / len(widths)


def _break_tie(text: str, separators: list[str]) -> str:
    import clevercsv  # slow to import, and most files leave no doubt

    dialect = clevercsv.Detector().detect(text[: 1 << 14].replace("\0", ""), delimiters=separators)
    found = dialect.delimiter if dialect else None
    return found if found and found in separators else separators[0]
