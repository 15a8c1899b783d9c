"""Chunks of a UTF-8 text file: whole rows between two offsets."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import Self

import polars as pl

from tallybayes.data.spelling import trimmed
from tallybayes.errors import TallyError, translatable
from tallybayes.io.chunks import Wanted, text_frame
from tallybayes.io.encoding import undecodable
from tallybayes.io.layout import Layout
from tallybayes.io.options import SEPARATOR, SKIP_FOOTER, SKIP_ROWS
from tallybayes.io.paths import Place
from tallybayes.io.plain_text.dialect import Dialect
from tallybayes.io.plain_text.fast_csv import byte_count, byte_offsets, parse_regular
from tallybayes.io.storage import StoredFile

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
class TextChunk:
    """What the chunks of all text formats share. As it stands, each line is a row."""

    stored: StoredFile
    dialect: Dialect
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    def data(self) -> bytes:
        return self.stored.read(self.start, self.stop)

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line that is not blank, with its index in the chunk."""
        for index, line in enumerate(self.data().splitlines()):
            try:
                if line.strip():
                    yield index, line.decode()
            except UnicodeDecodeError:
                raise undecodable(self.stored.place(self.start, index)) from None

    def place(self, row: int) -> Place:
        index, _ = next(islice(self.lines(), row, None))
        return self.stored.place(self.start, index)

    def split(self, max_rows: int) -> list[Self]:
        data = self.data() if self.size > max_rows else b""
        line_end = "\n" if b"\n" in data else "\r"
        if byte_count(data, line_end) < max_rows:
            return [self]
        # Lines are counted, of which there are at least as many as rows.
        cuts = [self.start]
        for offset in byte_offsets(data, line_end)[max_rows - 1 :: max_rows].tolist():
            if self.start + offset >= cuts[-1]:
                cuts.append(self.dialect.next_row(self.stored, self.start + offset, cuts[-1]))
        return self.cut_at(cuts)

    def cut_at(self, cuts: list[int]) -> list[Self]:
        """The chunks that start at these offsets, as far as this one reaches."""
        edges = [*(cut for cut in cuts if cut < self.stop), self.stop]
        return [replace(self, start=start, stop=stop) for start, stop in pairwise(edges)]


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


@dataclass(frozen=True)
class CsvSample(CsvChunk):
    """Rows from all over a file, parsed as one chunk."""

    spans: tuple[tuple[int, int], ...]

    @property
    def size(self) -> int:
        return sum(stop - start for start, stop in self.spans)

    def data(self) -> bytes:
        return b"".join(self.stored.read(start, stop) for start, stop in self.spans)
