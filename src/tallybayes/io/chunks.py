"""What every format is opened into: column names, and chunks of rows that can be read apart."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Protocol

import polars as pl

from tallybayes.data.limits import MAX_CELL_LENGTH, MAX_COLUMNS
from tallybayes.data.schema import ColumnType, DecimalMark
from tallybayes.errors import Message, TallyError, translatable
from tallybayes.io.options import NO_HEADER, SKIP_ROWS
from tallybayes.io.storage import Place, row_place

CHUNK_BYTES = 8 << 20
CHUNK_CELLS = 2_000_000
# With fewer columns chunks are smaller, since one column's words or values take the most memory.
NARROW = 16
# Types are guessed from this many stretches, spread over the file.
SAMPLES = 16
SAMPLE_BYTES = 16 << 10

# Column names, each with the type that it may be parsed as directly, if any.
Wanted = Mapping[str, pl.DataType | None]


class Chunk(Protocol):
    """Some consecutive rows of a file. A chunk can be pickled, and read from any thread."""

    @property
    def size(self) -> int:
        """At least its number of rows."""

    def cells(self, wanted: Wanted | None = None) -> pl.DataFrame:
        """The cells as written: of the wanted columns at least, or else of all."""

    def place(self, row: int) -> Place:
        """Where one of its rows stands, for a message: "sales.csv, line 812"."""

    def split(self, max_rows: int) -> Sequence["Chunk"]:
        """The same rows, in chunks of at most `max_rows`."""


@dataclass
class OpenFile:
    """One opened file."""

    label: Place
    names: list[str]
    chunks: Sequence[Chunk]
    # Enough rows to guess types from. Empty for a file small enough to look at whole.
    sample: Sequence[Chunk] = ()
    has_header: bool = True
    # Excel and JSON write a point. Semicolons hint at a comma, so nothing is assumed there.
    decimal_hint: DecimalMark | None = None
    # What was detected, as phrases for one note.
    findings: list[Message] = field(default_factory=list)

    # How delimited text was saved, which a model remembers.
    separator: str | None = None
    quotes: bool = True

    # What the format itself says about its columns.
    types: dict[str, ColumnType] = field(default_factory=dict)
    # The values that it lists for a column. None of them is missing, or a spelling of another.
    values: dict[str, Collection[str]] = field(default_factory=dict)
    target: str | None = None
    weight: str | None = None
    # True if each column has a type of its own, so that strings were meant as strings.
    is_typed: bool = False
    # Matches the names of the columns that hold only zeros if the file leaves them out.
    implied_zeros: str | None = None

    # Columns that are no evidence unless the user gives them a kind, such as row names.
    remarks: list[str] = field(default_factory=list)
    # Names that stood more than once in the header.
    repeated: list[str] = field(default_factory=list)
    # The error to raise if one of these columns is used.
    unreadable: dict[str, TallyError] = field(default_factory=dict)
    # Once it is part of a table: its own name for each of the table's columns that it has.
    own_names: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class RowChunk:
    """Rows that can be sliced without being read: a frame, a list of documents, a range of rows."""

    rows: Any
    # Their numbers in the file, and whether those count rows or lines.
    numbers: Sequence[Any]
    label: Place
    locate: Callable[[Place, Any], Place] = row_place
    # Makes cells of the rows, unless they are a frame.
    read: Callable[[Any, Wanted | None], pl.DataFrame] | None = None

    @property
    def size(self) -> int:
        return len(self.numbers)

    def cells(self, wanted: Wanted | None = None) -> pl.DataFrame:
        return self.read(self.rows, wanted) if self.read else self.rows

    def place(self, row: int) -> Place:
        return self.locate(self.label, self.numbers[row])

    def split(self, max_rows: int) -> list["RowChunk"]:
        return [self.sliced(start, max_rows) for start in range(0, self.size, max_rows)]

    def sliced(self, start: int, length: int) -> "RowChunk":
        span = slice(start, start + length)
        return replace(self, rows=self.rows[span], numbers=self.numbers[span])

    def in_parts(self, width: int) -> list["RowChunk"]:
        return self.split(rows_per_chunk(width))


def memory_chunks(
    label: Place,
    names: Sequence[str],
    numbered_rows: Iterable[tuple[int, Sequence[str | None]]],
    locate: Callable[[Place, int], Message] = row_place,
) -> list[RowChunk]:
    """Rows of strings, each with its number in the file. Few are Python's objects at a time."""
    rows, chunks = iter(numbered_rows), []
    while batch := list(islice(rows, rows_per_chunk(len(names)) // 4 + 1)):
        numbers, cells = zip(*batch, strict=True)
        chunks.append(RowChunk(text_frame(cells, names), numbers, label, locate))
    return chunks


def rows_per_chunk(width: int) -> int:
    return CHUNK_CELLS // max(width, NARROW) + 1


def text_frame(rows: Sequence[Sequence[str | None]], names: Sequence[str]) -> pl.DataFrame:
    """Rows of strings as a frame, with null for an empty cell."""
    positions = {str(position): pl.String for position in range(len(names))}
    columns = list(zip(*rows, strict=True)) or None
    frame = pl.DataFrame(columns, positions, orient="col").select(pl.all().replace("", None))
    # Named last, because polars takes a name such as ^a$ for a pattern.
    frame.columns = list(names)
    return frame


def check_width(width: int, label: Place) -> None:
    if width > MAX_COLUMNS:
        raise TallyError(
            "too-many-columns",
            "the table has {width:columns}, and the limit is {limit:,}.\n"
            "Keep fewer columns, or pass a matrix to the Python library.",
            width=width,
            limit=MAX_COLUMNS,
        ).at(label)


def no_data_rows(label: Place, names: Sequence[str] = (), skipped: int | None = 0) -> TallyError:
    if skipped and not names:
        template = translatable("no row is left after the first {rows:,}.\nLower {option}.")
        return TallyError("empty-file", template, rows=skipped, option=SKIP_ROWS).at(label)
    if names:
        return TallyError(
            "only-header",
            "the file has only a header, starting {name:q}, and no data rows.\n"
            "Add rows, or pass {option} if that line is data.",
            name=names[0],
            option=NO_HEADER,
        ).at(label)
    return TallyError("empty-file", "the file is empty.\nCheck that the export finished.").at(label)


def cell_too_long() -> TallyError:
    return TallyError(
        "cell-too-long",
        "a cell is longer than the limit of {limit:,} bytes.\nShorten it, or leave its column out.",
        limit=MAX_CELL_LENGTH,
    )
