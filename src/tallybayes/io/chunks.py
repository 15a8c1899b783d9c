"""What every file format is opened into: column names, and chunks that can be read apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import polars as pl

from tallybayes.data.limits import MAX_CELL_LENGTH, MAX_COLUMNS
from tallybayes.data.schema import DecimalMark
from tallybayes.errors import TallyError, quoted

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

    def place(self, row: int) -> str:
        """Where one of its rows stands, for a message: "sales.csv, line 812"."""


@dataclass
class OpenFile:
    """One opened file."""

    label: str
    names: list[str]
    chunks: Sequence[Chunk]
    # Enough rows to guess types from. None for a file small enough to look at whole.
    sample: Chunk | None = None
    has_header: bool = True
    # Excel and JSON write a point. Semicolons hint at a comma, so nothing is assumed there.
    decimal_hint: DecimalMark | None = None
    # What was detected, as phrases for one note.
    findings: list[str] = field(default_factory=list)


def check_width(width: int, label: str) -> None:
    if width > MAX_COLUMNS:
        raise TallyError(
            f"{label}: the table has {width:,} columns, and the limit is {MAX_COLUMNS:,}.\n"
            "Keep fewer columns, or pass a matrix to the Python library."
        )


def no_rows(label: str, names: Sequence[str] = ()) -> TallyError:
    if names:
        return TallyError(
            f"{label}: the file has only a header, starting {quoted(names[0])}, and no data rows.\n"
            "Add rows, or pass --no-header if that line is data."
        )
    return TallyError(f"{label}: the file is empty.\nCheck that the export finished.")


def cell_too_long(place: str) -> TallyError:
    return TallyError(
        f"{place}: a cell is longer than the limit of {MAX_CELL_LENGTH:,} bytes.\n"
        "Shorten it, or leave its column out."
    )
