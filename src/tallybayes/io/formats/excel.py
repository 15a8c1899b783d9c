"""Excel sheets. Cells become text, and from there follow the same rules as a CSV file's."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import TYPE_CHECKING

import polars as pl

from tallybayes.data.input_schema import InputSchema
from tallybayes.data.limits import MAX_SHEET_CELLS
from tallybayes.data.names import match_names
from tallybayes.errors import Message, TallyError, not_found
from tallybayes.io.chunks import (
    MemoryChunk,
    OpenFile,
    check_width,
    no_data_rows,
    rows_per_chunk,
    text_frame,
)
from tallybayes.io.header import Row
from tallybayes.io.layout import HEAD_ROWS, Layout, find_layout
from tallybayes.io.margins import count_footer, count_titles, footer_finding, is_blank
from tallybayes.io.options import SHEET, ReadOptions
from tallybayes.io.paths import Place, row_place
from tallybayes.io.storage import StoredFile

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

_ZIP_SIGNATURE, _XLS_SIGNATURE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_CELLS_AT_ONCE = 100_000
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
    frame, numbers = _as_frame(chain(head, rows), width=len(head[0][1]))

    first_rows = [row for _, row in head]
    # A title may be all that a column holds, so the titles are found first.
    titles = count_titles(first_rows) if options.skip_rows is None else 0
    used = {position for position, count in enumerate(_count_filled(frame[titles:])) if count}
    layout = find_layout(first_rows, options, label, like, used)
    frame, numbers = frame[layout.first_data_row :], numbers[layout.first_data_row :]
    tail = frame.tail(HEAD_ROWS + (options.skip_footer or 0)).fill_null("").rows()
    if footer := count_footer(tail, options):
        findings.append(footer_finding(tail[-footer:]))
        frame, numbers = frame[:-footer], numbers[:-footer]
    if layout.may_repeat_header:
        is_data = ~_equals_row(frame, layout.header)
        frame, numbers = frame.filter(is_data), numbers.filter(is_data)
    if frame.is_empty():
        raise no_data_rows(label, layout.names)

    filled = dict(zip(layout.fields, _count_filled(frame), strict=True))
    layout = layout.settled({name: filled[name] for name in layout.sparse}, frame.height)
    table = MemoryChunk(label, _named(frame, layout), numbers.to_list())
    unreadable = _formula_errors(table) if uncalculated else {}
    if unreadable:
        without_formulas = frame.select(pl.all().replace(_UNCALCULATED, None))
        table = replace(table, frame=_named(without_formulas, layout))
    return OpenFile(
        stored.label,
        layout.names,
        table.split(rows_per_chunk(len(layout.names))),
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
    from xml.etree.ElementTree import ParseError
    from zipfile import BadZipFile, ZipFile

    import python_calamine as calamine

    from tallybayes.io.formats import xlsx_checks

    damage = (BadZipFile, ParseError, zlib.error, EOFError, KeyError, OSError, RuntimeError)
    try:
        with stored.path.open("rb") as file:
            archive = ZipFile(file) if stored.read(0, 4) == _ZIP_SIGNATURE else None
            if archive:
                xlsx_checks.check_archive(archive, stored)
            # From an open file, the format is told by content rather than by extension.
            file.seek(0)
            with calamine.load_workbook(file) as book:
                sheet, findings = _choose_sheet(book, wanted, stored.label)
            if sheet.height * sheet.width > MAX_SHEET_CELLS:
                raise xlsx_checks.too_many_cells(stored.label)
            uncalculated = xlsx_checks.uncalculated_cells(archive, sheet.name) if archive else set()
            return sheet, uncalculated, findings
    except TallyError:
        raise
    except calamine.PasswordError as error:
        fault = TallyError("password", "it has a password.\nSave a copy without one.")
        raise fault.at(stored.label) from error
    except (calamine.CalamineError, ValueError, *damage) as error:
        raise TallyError(
            "bad-workbook",
            "this is not a workbook that can be read ({reason}).\n"
            "Save it again from Excel. If it is a zip archive, unpack it first.",
            reason=str(error),
        ).at(stored.label) from error


def _choose_sheet(
    book: "CalamineWorkbook", wanted: str | int | None, label: Place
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
    others = [name for name in names if name != chosen.name]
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
    # An error such as #N/A keeps its text in `value`.
    return str(getattr(value, "value", value))


def _as_frame(rows: Iterator[tuple[int, list[str]]], width: int) -> tuple[pl.DataFrame, pl.Series]:
    """The rows, with their positions as column names, and their numbers in the sheet."""
    positions, frames, numbers = list(map(str, range(width))), [], list[int]()
    while batch := list(islice(rows, _CELLS_AT_ONCE // width + 1)):
        numbers += (number for number, _ in batch)
        frames.append(text_frame([row for _, row in batch], positions))
    return pl.concat(frames), pl.Series(numbers)


def _count_filled(frame: pl.DataFrame) -> Sequence[int]:
    return frame.select((pl.all().str.strip_chars() != "").sum()).row(0)


def _equals_row(frame: pl.DataFrame, row: Row) -> pl.Series:
    same = (pl.nth(position).eq_missing(cell or None) for position, cell in enumerate(row))
    return frame.select(pl.all_horizontal(same)).to_series()


def _named(frame: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    kept = {name: cells for name, cells in zip(layout.fields, frame, strict=True) if name}
    return pl.DataFrame(kept)


def _formula_errors(table: MemoryChunk) -> dict[str, TallyError]:
    errors = {}
    for cells in table.frame:
        if (row := cells.alias("").index_of(_UNCALCULATED)) is not None:
            errors[cells.name] = TallyError(
                "uncalculated-formula",
                "column {name:q} holds a formula with no stored result.\nOpen the workbook in "
                "Excel and save it, so that the formulas are calculated, or leave the column out.",
                name=cells.name,
            ).at(row_place(table.label, table.numbers[row]))
    return errors
