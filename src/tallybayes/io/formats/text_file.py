"""A text file with its first lines, from which each format can tell whether it is its own."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, pairwise
from typing import Any, Self

import polars as pl

from tallybayes.data.input_schema import InputSchema
from tallybayes.io import chunks
from tallybayes.io.chunks import OpenFile, Wanted, no_data_rows
from tallybayes.io.formats.dialect import LINES, Dialect, byte_offsets
from tallybayes.io.layout import HEAD_ROWS
from tallybayes.io.options import ReadOptions
from tallybayes.io.storage import BLOCK_BYTES, Place, StoredFile, as_utf8, undecodable

SAMPLE_LINES = 60
# A line of only these bytes is blank. Excel can save a million of them below a table.
_FILLER = b",;\t\r\n "
_FIRST_READ = 1 << 15
_OPENING_FENCE = re.compile(rb"\s*```\w* *(?:\r\n?|\n)")
_CLOSING_FENCE = re.compile(rb"(?<=[\r\n])```\s*\Z")


@dataclass(frozen=True)
class TextFile:
    """UTF-8 text, with what the user and the model say about it."""

    stored: StoredFile
    options: ReadOptions
    like: InputSchema | None
    # The model's labels, if they are known.
    classes: Sequence[object]
    # The offset after the lines that the user skips, blank ones and a code fence.
    start: int
    # The encoding in which it was saved.
    encoding: str

    @classmethod
    def of(
        cls,
        stored: StoredFile,
        options: ReadOptions,
        like: InputSchema | None,
        classes: Sequence[object],
    ) -> "TextFile":
        stored, encoding = as_utf8(stored, options.encoding)
        stored = replace(stored, size=end_of_content(stored, stored.size))
        start = len(BOM_UTF8) if stored.read(0, 3) == BOM_UTF8 else 0
        for _ in range(min(options.skip_rows or 0, stored.size)):
            start = LINES.next_row(stored, start, start)
        while not (block := stored.read(start, start + _FIRST_READ)).strip(b"\r\n"):
            if not block:
                raise no_data_rows(stored.label, skipped=options.skip_rows)
            start += len(block)
        # So many zero bytes are a binary file, or UTF-16 that was taken for UTF-8.
        if block.count(b"\0", 0, 1024) > min(len(block), 1024) / 4:
            raise undecodable(stored.label)
        # Text copied from a chat or a README often comes with its code fence.
        if opening_fence := _OPENING_FENCE.match(block):
            start += opening_fence.end()
        ending = stored.read(max(stored.size - 16, 0), stored.size)
        if closing_fence := _CLOSING_FENCE.search(ending):
            stored = replace(stored, size=stored.size - len(closing_fence[0]))
        return cls(stored, options, like, classes, start, encoding)

    def opening(self, length: int = _FIRST_READ) -> bytes:
        return self.stored.read(self.start, self.start + length)

    def text(self) -> str:
        """All of it, for a format that is held in memory."""
        try:
            return self.stored.read(self.start, self.stored.size).decode()
        except UnicodeDecodeError as error:
            raise undecodable(self.stored.place(self.start + error.start)) from None

    def numbered_lines(self) -> Iterator[tuple[int, str]]:
        return enumerate(re.split(r"\r\n?|\n", self.text()), self.stored.line_at(self.start))

    def lines(self, parse: "Parser | None" = None) -> "TextChunk":
        return TextChunk(self.stored, LINES, self.start, self.stored.size, parse=parse)

    def open_lines(self, names: list[str], parse: "Parser", **declared: Any) -> OpenFile:
        """The table of a format in which each line is a row."""
        whole = self.lines(parse)
        parts = whole.in_parts(len(names))
        return OpenFile(self.stored.label, names, parts, whole.sample(parts), **declared)

    @cached_property
    def head(self) -> list[bytes]:
        """The first lines, whole and with their ends: enough of them to lay out a table."""
        for length in (_FIRST_READ, BLOCK_BYTES // 2, 8 * BLOCK_BYTES):
            stop = LINES.next_row(self.stored, self.start + length, self.start)
            lines = self.stored.read(self.start, stop).splitlines(keepends=True)
            filled = [index for index, line in enumerate(lines) if line.strip(_FILLER)]
            if len(filled) >= SAMPLE_LINES // 2 or stop == self.stored.size:
                break
        return lines[: filled[:HEAD_ROWS][-1] + 1] if filled else []

    @cached_property
    def first_lines(self) -> list[str]:
        """The lines of the head that are not blank, as text."""
        return [line.decode(errors="replace") for line in self.head if line.strip()]

    @property
    def sample(self) -> list[str]:
        """Enough of the first lines to tell a format or a separator."""
        return self.first_lines[:SAMPLE_LINES]


def end_of_content(stored: StoredFile, stop: int) -> int:
    """The offset after the last line before `stop` that is not blank."""
    length = _FIRST_READ
    while stop > 0:
        start = max(stop - length, 0)
        block = stored.read(start, stop).rstrip()
        separator = block[-1:] if block[-1:] in _FILLER else b""
        if content := block.rstrip(separator + b"\t\r\n "):
            last_byte = start + len(content) - 1
            return LINES.next_row(stored, last_byte, last_byte)
        stop, length = start, BLOCK_BYTES
    return 0


Parser = Callable[["TextChunk", Wanted | None], pl.DataFrame]


@dataclass(frozen=True)
class TextChunk:
    """A stretch of a text file. As it stands, each line is a row."""

    stored: StoredFile
    dialect: Dialect
    start: int
    stop: int
    # The `Parser` that makes cells of its lines, if they are to be read so.
    parse: Any = field(default=None, kw_only=True)
    # For a sample: the stretches, from all over the file, that it reads as one.
    spans: tuple[tuple[int, int], ...] = field(default=(), kw_only=True)

    @property
    def size(self) -> int:
        return sum(stop - start for start, stop in self.spans or [(self.start, self.stop)])

    def data(self) -> bytes:
        return b"".join(self.stored.read(*span) for span in self.spans or [(self.start, self.stop)])

    def cells(self, wanted: Wanted | None = None) -> pl.DataFrame:
        return self.parse(self, wanted)

    def rows(self) -> Iterator[tuple[int, Any]]:
        """Each line that is not blank, with its offset."""
        offset = self.start
        for line in self.data().splitlines(keepends=True):
            try:
                if line.strip():
                    yield offset, line.decode()
            except UnicodeDecodeError:
                raise undecodable(self.stored.place(offset)) from None
            offset += len(line)

    def place(self, row: int) -> Place:
        offset, _ = next(islice(self.rows(), row, None))
        return self.stored.place(offset)

    def split(self, max_rows: int) -> list[Self]:
        # Lines are counted, of which there are at least as many as rows.
        data, cuts = self.data() if self.size > max_rows else b"", [self.start]
        line_ends = byte_offsets(data, "\n" if b"\n" in data else "\r") + self.start
        for offset in line_ends[max_rows - 1 :: max_rows].tolist():
            if offset >= cuts[-1]:
                cuts.append(self.dialect.next_row(self.stored, offset, cuts[-1]))
        return self.cut_at(cuts)

    def cut_at(self, cuts: Iterable[int]) -> list[Self]:
        """The chunks that start at these offsets, as far as this one reaches."""
        edges = [*(cut for cut in cuts if cut < self.stop), self.stop]
        return [replace(self, start=start, stop=stop) for start, stop in pairwise(edges)]

    def in_parts(self, width: int = chunks.NARROW) -> list[Self]:
        """Chunks of the usual size, or smaller ones for a table of few columns."""
        step = int(chunks.CHUNK_BYTES * min(max(width / chunks.NARROW, 1 / 4), 1))
        cuts = [self.start]
        while cuts[-1] < self.stop:
            cuts.append(self.dialect.next_row(self.stored, cuts[-1] + step, cuts[-1]))
        return self.cut_at(cuts)

    def sample(self, parts: Sequence["TextChunk"]) -> list[Self]:
        """Rows from all over these parts of it, unless it is small enough to look at whole."""
        if self.size <= 2 * chunks.SAMPLES * chunks.SAMPLE_BYTES:
            return []
        spans, stop = [], self.start
        for index in range(chunks.SAMPLES):
            offset = self.start + self.size * index // chunks.SAMPLES
            # Looking back only a little is safe here: a sample that does not parse is not used.
            start = max(stop, self.row_near(parts, offset, chunks.SAMPLE_BYTES))
            stop = self.dialect.next_row(self.stored, start + chunks.SAMPLE_BYTES, start)
            spans.append((min(start, self.stop), min(stop, self.stop)))
        return [replace(self, spans=tuple(spans))]

    def row_near(self, parts: Sequence["TextChunk"], offset: int, longest_cell: int) -> int:
        """The offset of the first row that starts after this one."""
        if offset <= self.start:
            return self.start
        known_row = max(part.start for part in parts if part.start <= offset)
        return self.dialect.next_row(self.stored, offset, known_row, longest_cell)
