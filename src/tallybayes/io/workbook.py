"""Excel sheets. Cells become text, and from there follow the same rules as a CSV file's."""

import re
import zipfile
import zlib
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain, islice
from typing import Any

import polars as pl
import python_calamine as calamine

from tallybayes.data.limits import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES
from tallybayes.data.spelling import Matcher
from tallybayes.errors import TallyError, listed, not_found, quoted
from tallybayes.io import chunks as sizes
from tallybayes.io.chunks import OpenFile, Wanted, check_width, no_rows
from tallybayes.io.layout import HEAD_ROWS, count_footer, find_layout, footer_finding, is_blank
from tallybayes.io.options import ReadOptions
from tallybayes.io.storage import Stored

_DAMAGE = (
    calamine.CalamineError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    ValueError,
    RuntimeError,
)
_FILLED_CELL = rb'<c r="([A-Z]{1,3})([0-9]{1,9})"[^>/]*>'


@dataclass(frozen=True)
class SheetChunk:
    """Rows held in memory, with their numbers in the sheet."""

    label: str
    frame: pl.DataFrame
    numbers: Sequence[int]

    @property
    def size(self) -> int:
        return self.frame.height

    def cells(self, wanted: Wanted | None = None) -> pl.DataFrame:
        return self.frame

    def place(self, row: int) -> str:
        return f"{self.label}, row {self.numbers[row]}"


def open_workbook(stored: Stored, options: ReadOptions) -> OpenFile:
    """Read the chosen sheet, or the first visible one that holds a table."""
    sheet, findings = _load(stored, options.sheet)
    label = f"{stored.label}, sheet {quoted(sheet.name)}"
    if sheet.end is None:
        raise no_rows(label)
    check_width(sheet.width, label)
    if sheet.height * sheet.width > MAX_SHEET_CELLS:
        raise _too_many_cells(label)
    rows = _rows(sheet, options.skip_rows or 0)
    head = list(islice(rows, HEAD_ROWS))
    if not head:
        raise no_rows(label)
    numbers: list[int] = []
    frames = []
    tail: deque[list[str]] = deque(maxlen=HEAD_ROWS + (options.skip_footer or 0))
    rows = chain(head, rows)
    schema = {str(position): pl.String for position in range(len(head[0][1]))}
    while batch := list(islice(rows, 100_000 // len(schema) + 1)):
        numbers += (number for number, _ in batch)
        tail.extend(row for _, row in batch)
        frames.append(pl.DataFrame([row for _, row in batch], schema, orient="row"))
    frame = pl.concat(frames).select(pl.all().replace("", None))

    first_rows = [row for _, row in head]
    # A title may be all that a column holds, so the titles are found first.
    titles = find_layout(first_rows, options, label).titles
    layout = find_layout(first_rows, options, label, _used(frame[titles:]))
    body = list(tail)[-(frame.height - layout.first_data_row) :]
    if footer := count_footer(body, options):
        findings.append(footer_finding(body[-footer:]))
    frame = frame[layout.first_data_row : max(frame.height - footer, 0)]
    if frame.is_empty():
        raise no_rows(label, layout.names)
    frame = frame.drop(key for key, name in zip(schema, layout.fields, strict=True) if not name)
    frame.columns = layout.names
    numbers, step = numbers[layout.first_data_row :], sizes.CHUNK_CELLS // frame.width + 1
    chunks = [
        SheetChunk(label, frame[start : start + step], numbers[start : start + step])
        for start in range(0, frame.height, step)
    ]
    findings += layout.findings()
    return OpenFile(stored.label, layout.names, chunks, None, layout.has_header, ".", findings)


def _load(stored: Stored, wanted: str | int | None) -> tuple[Any, list[str]]:
    try:
        if stored.read(0, 2) == b"PK":
            with zipfile.ZipFile(stored.path) as archive:
                _check_size(archive, stored.label)
        # From an open file, the format is told by content rather than by extension.
        with stored.path.open("rb") as file, calamine.load_workbook(file) as book:
            return _choose_sheet(book, wanted, stored.label)
    except TallyError:
        raise
    except calamine.PasswordError as error:
        raise TallyError(f"{stored.label}: it has a password.\nSave a copy without one.") from error
    except _DAMAGE as error:
        if "limit" in str(error):
            raise _too_many_cells(stored.label) from error
        raise TallyError(
            f"{stored.label}: this is not a workbook that can be read ({error}).\n"
            "Save it again from Excel. If it is a zip archive, unpack it first."
        ) from error


def _check_size(archive: zipfile.ZipFile, label: str) -> None:
    """calamine allocates the whole rectangle of a sheet, however few of its cells are filled."""
    unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > MAX_WORKBOOK_BYTES:
        raise TallyError(
            f"{label}: the workbook unpacks to {unpacked:,} bytes, and the limit is "
            f"{MAX_WORKBOOK_BYTES:,}.\nSave the sheet as CSV, which has no such limit."
        )
    for name in archive.namelist():
        if "worksheets/" in name:
            width = 0
            with archive.open(name) as sheet:
                while block := sheet.read(1 << 20):
                    if cells := re.findall(_FILLED_CELL, block):
                        width = max(width, *map(_column_number, dict(cells)))
                        if width * int(cells[-1][1]) > MAX_SHEET_CELLS:
                            raise _too_many_cells(label)


def _column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: number * 26 + letter - ord("A") + 1, letters, 0)


def _choose_sheet(book: Any, wanted: str | int | None, label: str) -> tuple[Any, list[str]]:
    names = book.sheet_names
    if wanted is not None:
        index = -1 if isinstance(wanted, int) else int(Matcher(names, fold=True).find([wanted])[0])
        if index < 0 and str(wanted).isdecimal() and int(wanted) <= len(names):
            index = int(wanted) - 1
        if index < 0:
            raise not_found("sheet", wanted, names, label)
        return book.get_sheet_by_index(index, load_merged_cells=True), []
    chosen = None
    for about in book.sheets_metadata:
        if about.visible == calamine.SheetVisibleEnum.Visible:
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=True)
            if min(sheet.height, sheet.width) > 1:  # more than a cover or a page of notes
                chosen = sheet
                break
            if chosen is None and sheet.end is not None:
                chosen = sheet
    if chosen is None:
        raise no_rows(label)
    others = [name for name in names if name != chosen.name]
    finding = f"sheet {quoted(chosen.name)} read, and not {listed(others, 3)} (--sheet)"
    return chosen, [finding] if others else []


def _rows(sheet: Any, skipped: int) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with its number. A cell merged over rows counts for each."""
    merges = defaultdict(list)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        merges[top].append((left - sheet.start[1], bottom))
    spanning: list[tuple[int, int, str]] = []
    for index, values in enumerate(sheet.iter_rows(preserve_errors=True)):
        row = [value if type(value) is str else _text(value) for value in values]
        if index >= skipped and not is_blank(row):
            spanning = [(at, bottom, cell) for at, bottom, cell in spanning if index <= bottom]
            for position, _, cell in spanning:
                row[position] = cell
            yield index + 1, row
        spanning += [(at, end, row[at]) for at, end in merges.pop(index, ()) if 0 <= at < len(row)]


def _text(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    return value.value if isinstance(value, calamine.CellError) else str(value)


def _used(frame: pl.DataFrame) -> set[int]:
    filled = frame.select((pl.all().str.strip_chars() != "").any()).row(0)
    return {position for position, anything in enumerate(filled) if anything}


def _too_many_cells(label: str) -> TallyError:
    return TallyError(
        f"{label}: the sheet spans more cells than the limit of {MAX_SHEET_CELLS:,}.\n"
        "Delete stray cells far from the table, or save the sheet as CSV."
    )
