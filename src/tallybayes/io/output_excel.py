"""Write an Excel sheet in which no cell is a formula, and every cell shows as it was written."""

import datetime as dt
import io
import math
import traceback
from collections.abc import Iterable
from decimal import Decimal
from functools import cache

import polars as pl
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from tallybayes.data.parsing import MOST_DIGITS
from tallybayes.errors import TallyError
from tallybayes.io.temporary import TemporaryFolder

_MOST_ROWS, _MOST_COLUMNS, _LONGEST_CELL = 1_048_576, 16_384, 32_767
# Text that Excel can hold as a number, and show again digit for digit.
_NUMBER = r"^(?:0|-?[1-9][0-9]*|-?(?:0|[1-9][0-9]*)\.[0-9]+)$"


class _ExactFloat(float):
    """XlsxWriter would format a float to 16 digits, and some need 17."""

    def __format__(self, format_spec: str) -> str:
        return float.__repr__(self).upper()


def workbook(frames: Iterable[pl.DataFrame], label: str) -> bytes:
    # Rows wait on disk. Only the zip is in memory, so that closing it cannot fail.
    packed = io.BytesIO()
    options = {"constant_memory": True, "remove_timezone": True, "use_zip64": True}
    try:
        with (
            TemporaryFolder() as folder,
            xlsxwriter.Workbook(packed, options | {"tmpdir": str(folder)}) as book,
        ):
            _write_sheet(book, frames, label)
    except FileCreateError as error:
        # Let go of the half-written zip now, or Python complains about it later.
        traceback.clear_frames(error.args[0].__traceback__)
        raise error.args[0] from None
    return packed.getvalue()


def _write_sheet(book: xlsxwriter.Workbook, frames: Iterable[pl.DataFrame], label: str) -> None:
    sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
    shown_as = cache(lambda pattern: book.add_format({"num_format": pattern}))

    def write_text(row: int, column: int, text: str) -> None:
        if len(text.encode("utf-16-le")) > 2 * _LONGEST_CELL:
            raise TallyError(
                "cell-too-long",
                "an Excel cell holds at most {limit:,} characters, and an emoji counts as two. "
                "This one is longer: {cell:q}.\nWrite .csv or .parquet instead.",
                limit=_LONGEST_CELL,
                cell=text,
            ).at(label)
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter would take this for its own markup, and copy it into the sheet.
            sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
        else:
            sheet.write_string(row, column, text, None if row else bold)

    def write(row: int, column: int, value: object, spells_number: bool) -> None:
        """What Excel cannot hold exactly is written as text."""
        match value:
            case str() if spells_number:
                decimals = len(value.partition(".")[2])
                pattern = "0." + "0" * decimals if decimals else "0"
                sheet.write_number(row, column, float(value), shown_as(pattern))
            case bool():
                sheet.write_boolean(row, column, value)
            case float() if math.isfinite(value):
                sheet.write_number(row, column, _ExactFloat(value))
            case int() | Decimal() if _significant_digits(Decimal(value)) <= MOST_DIGITS:
                sheet.write_number(row, column, float(value))
            case dt.date() if value.year >= 1900:  # when Excel's calendar starts
                pattern = "yyyy-mm-dd hh:mm:ss" if isinstance(value, dt.datetime) else "yyyy-mm-dd"
                sheet.write_datetime(row, column, value, shown_as(pattern))
            case _ if value is not None:
                write_text(row, column, f"{value:f}" if isinstance(value, Decimal) else str(value))

    sheet.freeze_panes(1, 0)
    next_row = 1
    for frame in frames:
        if frame.width > _MOST_COLUMNS or next_row + frame.height > _MOST_ROWS:
            raise TallyError(
                "sheet-too-big",
                "an Excel sheet holds at most {rows:rows} and {columns:columns}.\n"
                "Write .csv or .parquet instead.",
                rows=_MOST_ROWS,
                columns=_MOST_COLUMNS,
            ).at(label)
        for column, name in enumerate(frame.columns if next_row == 1 else ()):
            sheet.set_column(column, column, min(max(len(name.encode()) + 2, 12), 40))
            write_text(0, column, name)
        spell_numbers = [_spells_numbers(cells.alias("")) for cells in frame]
        for row, values in enumerate(frame.iter_rows(), next_row):
            for column, value in enumerate(values):
                write(row, column, value, spell_numbers[column])
        next_row += frame.height


def _spells_numbers(cells: pl.Series) -> bool:
    """One code such as 007 keeps the whole column as text."""
    if cells.dtype != pl.String:
        return False
    return (cells.str.contains(_NUMBER) & (cells.str.count_matches("[0-9]") <= MOST_DIGITS)).all()


def _significant_digits(number: Decimal) -> int:
    whole, _, fraction = format(number.copy_abs(), "f").partition(".")
    return len((whole + fraction.rstrip("0")).lstrip("0"))
