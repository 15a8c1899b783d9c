"""Excel sheets. Cells become text, and from there follow the same rules as a CSV file's."""

import datetime as dt
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, partial, reduce
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree
from zipfile import ZipFile

import polars as pl

from tallybayes.data.input_schema import InputSchema
from tallybayes.data.limits import MAX_SHEET_CELLS, MAX_UNPACK_RATIO, MAX_WORKBOOK_BYTES
from tallybayes.data.spelling import match_names
from tallybayes.errors import Message, TallyError, not_found, translatable
from tallybayes.io.chunks import OpenFile, check_width, no_data_rows
from tallybayes.io.layout import is_blank, open_grid
from tallybayes.io.options import SHEET, ReadOptions
from tallybayes.io.storage import BLOCK_BYTES, Place, StoredFile, check_unpacked_size

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook


_ZIP_SIGNATURE, _XLS_SIGNATURE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
# Stands for a formula with no result. It reads as a number, so a row of totals is still found.
_UNCALCULATED = "(0)\u2003"
# Cells by their row and column, both from 0.
Cells = set[tuple[int, int]]


def is_workbook(stored: StoredFile) -> bool:
    return stored.read(0, 4) in (_ZIP_SIGNATURE, _XLS_SIGNATURE)


def open_workbook(stored: StoredFile, options: ReadOptions, like: InputSchema | None) -> OpenFile:
    """Read the chosen sheet, or the first visible one that holds a table."""
    import python_calamine as calamine

    try:
        with stored.path.open("rb") as file:
            surveyed = _survey(ZipFile(file), stored) if stored.read(0, 4) == _ZIP_SIGNATURE else {}
            # From an open file, the format is told by content rather than by extension.
            file.seek(0)
            with calamine.load_workbook(file) as book:
                sheet = _choose_sheet(book, options.sheet, stored.label)
    except TallyError:
        raise
    except Exception as error:  # Damage surfaces from zip, zlib, XML or calamine, in many forms.
        raise TallyError(
            "bad-workbook",
            "this is not a workbook that can be read ({reason}).\n"
            "Save it again from Excel, with no password. If it is a zip archive, unpack it first.",
            reason=str(error),
        ).at(stored.label) from error

    label = Message("sheet", "{file}, sheet {name:q}", file=stored.label, name=sheet.name)
    _check_span(cells := sheet.height * sheet.width, cells, stored.label)
    check_width(sheet.width, label)
    uncalculated = surveyed.get(sheet.name) or set()
    table = open_grid(label, _rows(sheet, options.skip_rows or 0, uncalculated), options, like)
    if uncalculated:
        table.chunks = [_without_formulas(chunk, table.unreadable) for chunk in table.chunks]
    empty = [name for name, cells in surveyed.items() if cells is None]
    others = [name for name in book.sheet_names if name not in (sheet.name, *empty)]
    if others and options.sheet is None:
        template = translatable("sheet {name:q} read, and not {others:list} ({option})")
        finding = Message("sheet-chosen", template, name=sheet.name, others=others, option=SHEET)
        table.findings.insert(0, finding)
    return replace(table, label=stored.label, decimal_hint=".")


def _choose_sheet(
    book: "CalamineWorkbook", wanted: str | int | None, label: Place
) -> "CalamineSheet":
    from python_calamine import SheetVisibleEnum

    names, load = book.sheet_names, cache(partial(book.get_sheet_by_name, load_merged_cells=True))
    if isinstance(wanted, str) and (found := match_names([wanted], names)):
        return load(found[wanted])
    if wanted is not None:
        if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
            return load(names[int(wanted) - 1])
        raise not_found("sheet", wanted, names, label)
    shown = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
    # A sheet of one row or one column may be only a cover, or a page of notes.
    for fewest_cells in (2, 1):
        for sheet in map(load, shown):
            if min(sheet.height, sheet.width) >= fewest_cells:
                return sheet
    raise no_data_rows(label)


def _rows(
    sheet: "CalamineSheet", skipped: int, uncalculated: Cells
) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with its number. A cell merged over rows counts for each."""
    if sheet.start is None:
        return
    margin, merges = sheet.start[1], defaultdict(list)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        if 0 <= left - margin < sheet.width:
            merges[top].append((left - margin, bottom))

    # By position: the last row that a merged cell covers, and its text.
    spanning: dict[int, tuple[int, str]] = {}
    sheet_rows: Iterator[Iterable[object]] = sheet.iter_rows(preserve_errors=True)
    for index, values in enumerate(sheet_rows):
        row = [value if type(value) is str else _text(value) for value in values]
        for position in range(len(row)) if uncalculated else ():
            if (index, margin + position) in uncalculated:
                row[position] = _UNCALCULATED
        if index >= skipped and not is_blank(row):
            for position, (bottom, cell) in spanning.items():
                if index <= bottom:
                    row[position] = cell
            yield index + 1, row
        for position, bottom in merges.get(index, ()):
            spanning[position] = bottom, row[position]


def _text(value: object) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, dt.timedelta):  # With no days, it would read as a time of day.
        return str(value) if value.days else f"0 days, {value}"
    # An error such as #N/A keeps its text in `value`.
    return str(getattr(value, "value", value))


def _without_formulas(chunk: Any, errors: dict[str, TallyError]) -> Any:
    """The chunk with empty cells for the formulas. Each column that held one gets an error."""
    columns = {cells.name: cells.alias("") for cells in chunk.rows}
    for name, cells in columns.items():
        if (row := cells.index_of(_UNCALCULATED)) is not None:
            columns[name] = cells.replace(_UNCALCULATED, None)
            fault = TallyError(
                "uncalculated-formula",
                "column {name:q} holds a formula with no stored result.\nOpen the workbook in "
                "Excel and save it, so that the formulas are calculated, or leave the column out.",
                name=name,
            )
            errors.setdefault(name, fault.at(chunk.place(row)))
    return replace(chunk, rows=pl.DataFrame(columns))


# A look at an .xlsx file's XML. calamine allocates the whole rectangle of a sheet, however few of
# its cells are filled, copies a shared string for each cell that uses it, and gives a formula with
# no stored result as empty.

# A sheet may span this many cells, however few of them are filled.
FREE_SHEET_CELLS = 2_000_000

# A cell's start tag, from its address on. An empty cell's ends in />. Tags may have a prefix.
_CELL = rb""" r=["']([A-Z]{1,3})([0-9]{1,9})["'][^>/]*+>"""
_FILLED_CELL = re.compile(_CELL)
_SHARED_STRING = re.compile(rb"<(?:\w+:)?si[ >/]")
_SHARED_INDEX = re.compile(rb"""t=["']s["'][^>/]*+>\s*<(?:\w+:)?v>([0-9]+)<""")
_FORMULA_CELL = re.compile(
    _CELL
    + rb"\s*<(?:\w+:)?f\b(?:[^>]*/>|[^>]*>[^<]*<[^>]*>)"
    + rb"\s*(?:<(?:\w+:)?v>(?P<result>[^<]*))?"
)
_FORMULA_TAG = re.compile(rb"f(?<=[<:]f)[ >/]")


def _survey(archive: ZipFile, stored: StoredFile) -> dict[str, Cells | None]:
    """Refuse a workbook that would take far more memory than its size suggests.

    Returns each sheet's cells whose formula has no stored result, or None if it holds nothing.
    """
    unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > MAX_WORKBOOK_BYTES:
        raise TallyError(
            "workbook-too-big",
            "the workbook unpacks to {size:,} bytes, and the limit is {limit:,}.\n"
            "Save the sheet as CSV, which has no such limit.",
            size=unpacked,
            limit=MAX_WORKBOOK_BYTES,
        ).at(stored.label)
    check_unpacked_size(unpacked, stored.size, stored.label)
    members = archive.namelist()
    tables = (archive.read(name) for name in members if name.lower().endswith("sharedstrings.xml"))
    lengths = [len(item) for table in tables for item in _SHARED_STRING.split(table)[1:]]
    book = archive.read("xl/workbook.xml") if "xl/workbook.xml" in members else b""
    surveyed = {
        member: _survey_sheet(_blocks(archive, member), book, lengths, stored)
        for member in members
        if "worksheets/" in member
    }
    if not book:  # another kind of workbook
        return {}
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    paths = {link.get("Id"): posixpath.join("/xl", link.get("Target", ""))[1:] for link in links}
    return {
        sheet.get("name", ""): surveyed.get(paths.get(link, ""), Cells())
        for sheet in ElementTree.fromstring(book).iterfind(".//{*}sheet")
        for attribute, link in sheet.items()
        if attribute.endswith("}id")
    }


def _survey_sheet(
    blocks: Iterable[bytes], book: bytes, string_lengths: list[int], stored: StoredFile
) -> Cells | None:
    width = height = filled = text_bytes = 0
    absent, zeros, has_results = Cells(), Cells(), False
    # A short string costs no more than the XML that refers to it.
    has_long_strings = max(string_lengths, default=0) > 100
    for block in blocks:
        if cells := _FILLED_CELL.findall(block):
            letters, numbers = zip(*cells, strict=True)
            width = max(width, *map(_column_number, set(letters)))
            height = max(height, *map(int, set(numbers)))
            filled += len(cells)
        indexes = map(int, _SHARED_INDEX.findall(block)) if has_long_strings else ()
        text_bytes += sum(string_lengths[index] for index in indexes if index < len(string_lengths))
        for match in _FORMULA_CELL.finditer(block) if _FORMULA_TAG.search(block) else ():
            cell = (int(match[2]) - 1, _column_number(match[1]) - 1)
            # A formula whose result is text may well give an empty one.
            if not match["result"] and b"str" not in match[0].partition(b">")[0]:
                absent.add(cell)
            elif match["result"] == b"0":
                zeros.add(cell)
            else:
                has_results = True
    check_unpacked_size(text_bytes, stored.size, stored.label)
    _check_span(width * height, filled, stored.label)
    # XlsxWriter stores 0 for every formula, and asks Excel to calculate them on opening.
    if not has_results and b"fullCalcOnLoad" in book:
        absent |= zeros
    return absent if filled else None


def _check_span(cells: int, filled: int, label: Place) -> None:
    if cells > min(max(FREE_SHEET_CELLS, MAX_UNPACK_RATIO * filled), MAX_SHEET_CELLS):
        raise TallyError(
            "too-many-cells",
            "the sheet spans more cells than the limit of {limit:,}, or of {free:,} if nearly all "
            "are empty.\nDelete stray cells far from the table, or save the sheet as CSV.",
            limit=MAX_SHEET_CELLS,
            free=FREE_SHEET_CELLS,
        ).at(label)


def _blocks(archive: ZipFile, member: str) -> Iterator[bytes]:
    """A sheet's XML in blocks that each end with a whole row."""
    rest = b""
    with archive.open(member) as file:
        while block := file.read(BLOCK_BYTES):
            rows, end_tag, unfinished = block.rpartition(b"row>")
            if end_tag:
                yield rest + rows + end_tag
                rest = b""
            rest += unfinished
    yield rest


@cache
def _column_number(letters: bytes) -> int:
    """A is 1, and AA is 27."""
    return reduce(lambda number, letter: number * 26 + letter - ord("A") + 1, letters, 0)
