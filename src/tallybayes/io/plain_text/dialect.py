"""How delimited text divides into rows and fields."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tallybayes.data.limits import MAX_CELL_LENGTH, MAX_ROW_BYTES
from tallybayes.errors import Message, TallyError
from tallybayes.io.chunks import cell_too_long
from tallybayes.io.encoding import undecodable
from tallybayes.io.margins import is_blank
from tallybayes.io.options import NO_QUOTES, NO_SEPARATOR
from tallybayes.io.storage import StoredFile, row_too_long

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
        self, stored: StoredFile, start: int, lines: Sequence[bytes]
    ) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, with the index of its first line among these lines.

        `start` is the offset of the lines in the file, so that an error can name its line.
        """
        # Files that were joined end to end have a byte-order mark where each began.
        reader = self.reader((line.decode().removeprefix("\ufeff") for line in lines), strict=True)
        while (index := reader.line_num) < len(lines):
            try:
                row = next(reader)
            except UnicodeDecodeError:
                raise undecodable(stored.place(start, reader.line_num)) from None
            except csv.Error as error:
                if len(lines[index]) > MAX_CELL_LENGTH:
                    raise cell_too_long(stored.place(start, index)) from None
                # The csv module has one kind of error, so only its text tells them apart.
                if reader.line_num > index + 1 or "expected after" not in str(error):
                    raise _open_quote(stored.place(start, index)) from None
                row = self._split_around_stray_quotes(lines[index].decode())
            if not is_blank(row):
                yield index, row

    def reader(self, lines: Iterable[str], strict: bool) -> "Reader":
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

    def cuts(self, stored: StoredFile, start: int, step: int) -> list[int]:
        """The offsets that divide the rest of the file into chunks, both ends included."""
        cuts = [start]
        while cuts[-1] < stored.size:
            cuts.append(self.next_row(stored, cuts[-1] + step, cuts[-1]))
        return cuts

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


def _open_quote(place: Message) -> TallyError:
    return TallyError(
        "open-quote",
        "an open quote in this row is not closed where its cell ends, within the limit of "
        "{limit:,} bytes.\nClose or remove it. If quotes are ordinary text in this file, pass "
        "{option}.",
        limit=MAX_CELL_LENGTH,
        option=NO_QUOTES,
    ).at(place)
