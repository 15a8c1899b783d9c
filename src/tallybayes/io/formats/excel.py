"""Excel sheets. Cells become text, and from there follow the same rules as a CSV file's."""

import datetime as dt
import posixpath
import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from functools import cache, reduce
from itertools import chain, islice
from typing import TYPE_CHECKING
from xml.etree import ElementTree
from zipfile import ZipFile

import polars as pl

from tallybayes.data.input_schema import InputSchema
from tallybayes.data.limits import MAX_SHEET_CELLS, MAX_UNPACK_RATIO, MAX_WORKBOOK_BYTES
from tallybayes.data.spelling import match_names
from tallybayes.errors import Message, TallyError, not_found
from tallybayes.io.chunks import (
    OpenFile,
    RowChunk,
    check_width,
    memory_chunks,
    no_data_rows,
)
from tallybayes.io.layout import (
    HEAD_ROWS,
    Layout,
    count_footer,
    count_titles,
    find_layout,
    footer_finding,
    is_blank,
    numbered_names,
)
from tallybayes.io.options import SHEET, ReadOptions
from tallybayes.io.storage import BLOCK_BYTES, Place, StoredFile, check_unpacked_size

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook


_ZIP_SIGNATURE, _XLS_SIGNATURE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
# Stands for a formula with no result. It reads as a number, so a row of totals is still found.
_UNCALCULATED = "(0)\u2003"


def is_workbook(stored: StoredFile) -> bool:
    return stored.read(0, 4) in (_ZIP_SIGNATURE, _XLS_SIGNATURE)


def open_workbook(stored: StoredFile, options: ReadOptions, like: InputSchema | None) -> OpenFile:
    """Read the chosen sheet, or the first visible one that holds a table."""
    sheet, uncalculated, findings = _load(stored, options.sheet)
    label = Message("sheet", "{file}, sheet {name:q}", file=stored.label, name=sheet.name)
    check_width(sheet.width, label)
    rows = _rows(sheet, options.skip_rows or 0, uncalculated)
    if not (head := list(islice(rows, HEAD_ROWS))):
        raise no_data_rows(label)
    parts = memory_chunks(label, numbered_names(len(head[0][1])), chain(head, rows))
    frame = pl.concat(part.rows for part in parts)
    numbers = pl.Series([number for part in parts for number in part.numbers])

    first_rows = [row for _, row in head]
    # A title may be all that a column holds, so the titles are found first.
    titles = count_titles(first_rows) if options.skip_rows is None else 0
    is_used = frame[titles:].select((pl.all().str.strip_chars() != "").any()).row(0)
    used = [position for position, has_cells in enumerate(is_used) if has_cells]
    layout = find_layout(first_rows, options, label, like, used)
    frame, numbers = frame[layout.first_data_row :], numbers[layout.first_data_row :]
    tail = frame.tail(HEAD_ROWS + (options.skip_footer or 0)).fill_null("").rows()
    if footer := count_footer(tail, options):
        findings.append(footer_finding(tail[-footer:]))
        frame, numbers = frame[:-footer], numbers[:-footer]
    if layout.may_repeat_header:
        same = (pl.nth(index).eq_missing(cell or None) for index, cell in enumerate(layout.header))
        is_data = ~frame.select(pl.all_horizontal(same)).to_series()
        frame, numbers = frame.filter(is_data), numbers.filter(is_data)
    if frame.is_empty():
        raise no_data_rows(label, layout.names)

    layout = layout.settled([_named(frame, layout)])
    table = RowChunk(_named(frame, layout), numbers.to_list(), label)
    if unreadable := _formula_errors(table) if uncalculated else {}:
        without_formulas = frame.select(pl.all().replace(_UNCALCULATED, None))
        table = replace(table, rows=_named(without_formulas, layout))
    return OpenFile(
        stored.label,
        layout.names,
        table.in_parts(len(layout.names)),
        has_header=bool(layout.header),
        decimal_hint=".",
        findings=[*findings, *layout.findings],
        remarks=list(layout.remarks),
        repeated=list(layout.repeated),
        unreadable=unreadable,
    )


def _load(
    stored: StoredFile, wanted: str | int | None
) -> tuple["CalamineSheet", set[tuple[int, int]], list[Message]]:
    """The sheet, its cells whose formula has no result, and the finding if it was chosen."""
    import python_calamine as calamine

    try:
        with stored.path.open("rb") as file:
            archive = ZipFile(file) if stored.read(0, 4) == _ZIP_SIGNATURE else None
            empty = _check_archive(archive, stored) if archive else set()
            # From an open file, the format is told by content rather than by extension.
            file.seek(0)
            with calamine.load_workbook(file) as book:
                sheet, findings = _choose_sheet(book, wanted, empty, stored.label)
            if sheet.height * sheet.width > MAX_SHEET_CELLS:
                raise _too_many_cells(stored.label)
            uncalculated = _uncalculated_cells(archive, sheet.name) if archive else set()
            return sheet, uncalculated, findings
    except TallyError:
        raise
    except calamine.PasswordError as error:
        fault = TallyError("password", "it has a password.\nSave a copy without one.")
        raise fault.at(stored.label) from error
    except Exception as error:  # Damage surfaces from zip, zlib, XML or calamine, in many forms.
        raise TallyError(
            "bad-workbook",
            "this is not a workbook that can be read ({reason}).\n"
            "Save it again from Excel. If it is a zip archive, unpack it first.",
            reason=str(error),
        ).at(stored.label) from error


def _choose_sheet(
    book: "CalamineWorkbook", wanted: str | int | None, empty: Container[str], label: Place
) -> tuple["CalamineSheet", list[Message]]:
    from python_calamine import SheetVisibleEnum

    names = book.sheet_names
    if wanted is not None:
        return book.get_sheet_by_name(_find_sheet(wanted, names, label), load_merged_cells=True), []
    chosen = None
    for metadata in book.sheets_metadata:
        if metadata.visible == SheetVisibleEnum.Visible:
            sheet = book.get_sheet_by_name(metadata.name, load_merged_cells=True)
            if min(sheet.height, sheet.width) > 1:  # more than a cover or a page of notes
                chosen = sheet
                break
            if chosen is None and sheet.end is not None:
                chosen = sheet
    if chosen is None:
        raise no_data_rows(label)
    others = [name for name in names if name != chosen.name and name not in empty]
    finding = Message(
        "sheet-chosen",
        "sheet {name:q} read, and not {others:list} ({option})",
        name=chosen.name,
        others=others,
        option=SHEET,
    )
    return chosen, [finding] if others else []


def _find_sheet(wanted: str | int, names: list[str], label: Place) -> str:
    if isinstance(wanted, str) and (found := match_names([wanted], names)):
        return found[wanted]
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise not_found("sheet", wanted, names, label)


def _rows(
    sheet: "CalamineSheet", skipped: int, uncalculated: set[tuple[int, int]]
) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with its number. A cell merged over rows counts for each."""
    if sheet.start is None:
        return
    margin = sheet.start[1]
    merges, formulas = defaultdict(list), defaultdict(list)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        if 0 <= left - margin < sheet.width:
            merges[top].append((left - margin, bottom))
    for index, column in uncalculated:
        if 0 <= column - margin < sheet.width:
            formulas[index].append(column - margin)

    # By position: the last row that a merged cell covers, and its text.
    spanning: dict[int, tuple[int, str]] = {}
    sheet_rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    for index, values in enumerate(sheet_rows):
        row = [value if type(value) is str else _text(value) for value in values]
        for position in formulas.get(index, ()):
            row[position] = _UNCALCULATED
        if index >= skipped and not is_blank(row):
            for position, (bottom, cell) in spanning.items():
                if index <= bottom:
                    row[position] = cell
            yield index + 1, row
        spanning |= {
            position: (bottom, row[position]) for position, bottom in merges.get(index, ())
        }


def _text(value: object) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, dt.timedelta):  # With no days, it would read as a time of day.
        return str(value) if value.days else f"0 days, {value}"
    # An error such as #N/A keeps its text in `value`.
    return str(getattr(value, "value", value))


def _named(frame: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    kept = {name: cells for name, cells in zip(layout.fields, frame, strict=True) if name}
    return pl.DataFrame(kept)


def _formula_errors(table: RowChunk) -> dict[str, TallyError]:
    errors = {}
    for cells in table.rows:
        if (row := cells.alias("").index_of(_UNCALCULATED)) is not None:
            errors[cells.name] = TallyError(
                "uncalculated-formula",
                "column {name:q} holds a formula with no stored result.\nOpen the workbook in "
                "Excel and save it, so that the formulas are calculated, or leave the column out.",
                name=cells.name,
            ).at(table.place(row))
    return errors


# A look at an .xlsx file's XML. calamine allocates the whole rectangle of a sheet, however few of
# its cells are filled, copies a shared string for each cell that uses it, and gives a formula with
# no stored result as empty.

# A sheet may span this many cells, however few of them are filled.
FREE_SHEET_CELLS = 2_000_000

# A cell's start tag, from its address on. An empty cell's ends in />. Tags may have a prefix.
_CELL = rb""" r=["']([A-Z]{1,3})([0-9]{1,9})["'][^>/]*+>"""
_FILLED_CELL = re.compile(_CELL)
_SHARED_INDEX = re.compile(rb"""t=["']s["'][^>/]*+>\s*<(?:\w+:)?v>([0-9]+)<""")
_FORMULA_CELL = re.compile(
    _CELL
    + rb"\s*<(?:\w+:)?f\b(?:[^>]*/>|[^>]*>[^<]*<[^>]*>)"
    + rb"\s*(?:<(?:\w+:)?v>(?P<result>[^<]*))?"
)
_FORMULA_TAG = re.compile(rb"f(?<=[<:]f)[ >/]")

# A cell's row and column, both from 0.
Cell = tuple[int, int]


def _check_archive(archive: ZipFile, stored: StoredFile) -> set[str]:
    """Refuse a workbook that would take far more memory than its size suggests.

    Returns the names of the sheets that hold nothing.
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
    lengths = _shared_string_lengths(archive)
    sheets = [member for member in archive.namelist() if "worksheets/" in member]
    filled = {member: _check_sheet(archive, member, lengths, stored) for member in sheets}
    return {name for name, member in _sheet_members(archive).items() if filled.get(member) == 0}


def _check_sheet(archive: ZipFile, member: str, lengths: list[int], stored: StoredFile) -> int:
    """Returns the number of filled cells."""
    width = height = filled = text_bytes = 0
    # A short string costs no more than the XML that refers to it.
    has_long_strings = max(lengths, default=0) > 100
    for block in _blocks(archive, member):
        if cells := _FILLED_CELL.findall(block):
            letters, numbers = zip(*cells, strict=True)
            width = max(width, *map(_column_number, set(letters)))
            height = max(height, *map(int, set(numbers)))
            filled += len(cells)
        if width * height > MAX_SHEET_CELLS:
            raise _too_many_cells(stored.label)
        if has_long_strings:
            indexes = map(int, _SHARED_INDEX.findall(block))
            text_bytes += sum(lengths[index] for index in indexes if index < len(lengths))
            check_unpacked_size(text_bytes, stored.size, stored.label)
    if width * height > max(FREE_SHEET_CELLS, MAX_UNPACK_RATIO * filled):
        raise _too_many_cells(stored.label)
    return filled


def _too_many_cells(label: Place) -> TallyError:
    return TallyError(
        "too-many-cells",
        "the sheet spans more cells than the limit of {limit:,}, or of {free:,} if nearly all are "
        "empty.\nDelete stray cells far from the table, or save the sheet as CSV.",
        limit=MAX_SHEET_CELLS,
        free=FREE_SHEET_CELLS,
    ).at(label)


def _uncalculated_cells(archive: ZipFile, sheet_name: str) -> set[Cell]:
    """The cells of a sheet whose formula has no stored result, as programs write them."""
    if (member := _sheet_members(archive).get(sheet_name)) is None:
        return set()
    absent, zeros, has_results = set(), set(), False
    for block in _blocks(archive, member):
        for match in _FORMULA_CELL.finditer(block) if _FORMULA_TAG.search(block) else ():
            cell = (int(match[2]) - 1, _column_number(match[1]) - 1)
            # A formula whose result is text may well give an empty one.
            if not match["result"] and b"str" not in match[0].partition(b">")[0]:
                absent.add(cell)
            elif match["result"] == b"0":
                zeros.add(cell)
            else:
                has_results = True
    # XlsxWriter stores 0 for every formula, and asks Excel to calculate them on opening.
    are_stand_ins = not has_results and b"fullCalcOnLoad" in archive.read("xl/workbook.xml")
    return absent | zeros if are_stand_ins else absent


def _sheet_members(archive: ZipFile) -> dict[str, str]:
    """The name in the archive of each sheet's XML. There are none in another kind of workbook."""
    if "xl/workbook.xml" not in archive.namelist():
        return {}
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    members = {
        sheet.get("name", ""): posixpath.join("xl", targets.get(value, "")).lstrip("/")
        for sheet in sheets
        for attribute, value in sheet.items()
        if attribute.endswith("}id")
    }
    return {name: member for name, member in members.items() if member in archive.namelist()}


def _shared_string_lengths(archive: ZipFile) -> list[int]:
    """The bytes of XML of each shared string."""
    lengths: list[int] = []
    for member in archive.namelist():
        if member.lower().endswith("sharedstrings.xml"):
            lengths += map(len, re.split(rb"<(?:\w+:)?si[ >/]", archive.read(member))[1:])
    return lengths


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
