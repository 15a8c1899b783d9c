"""Write an Excel sheet in which no cell is a formula, and every cell shows as it was written."""

import datetime as dt
import io
import math
import traceback
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import cache
from typing import IO, Any

import polars as pl
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from tallybayes.data.parsing import MOST_DIGITS
from tallybayes.errors import TallyError
from tallybayes.io.temporary import temporary_folder

_MOST_ROWS, _MOST_COLUMNS, _LONGEST_CELL = 1_048_576, 16_384, 32_767
# Text that Excel can hold as a number, and show again digit for digit.
_NUMBER = r"^(?:0|-?[1-9][0-9]*|-?(?:0|[1-9][0-9]*)\.[0-9]+)$"

_CellWriter = Callable[[int, int, Any], object]


class _ExactFloat(float):
    """XlsxWriter would format a float to 16 digits, and some need 17."""

    def __format__(self, format_spec: str) -> str:
        return float.__repr__(self).upper()


def write_workbook(frames: Iterable[pl.DataFrame], file: IO[bytes], label: str) -> None:
    # Rows wait on disk. Only the zip is in memory, so that closing it cannot fail.
    packed, folder = io.BytesIO(), temporary_folder()
    options = {"constant_memory": True, "remove_timezone": True, "use_zip64": True}
    book = xlsxwriter.Workbook(packed, options | {"tmpdir": str(folder.path)})
    try:
        sheet = _Sheet(book, label)
        for frame in frames:
            sheet.append(frame)
    finally:
        try:
            book.close()
        except FileCreateError as error:
            # Let go of the half-written zip now, or Python complains about it later.
            traceback.clear_frames(error.args[0].__traceback__)
            raise error.args[0] from None
        finally:
            folder.remove()
    file.write(packed.getbuffer())


class _Sheet:
    def __init__(self, book: xlsxwriter.Workbook, label: str) -> None:
        self._sheet, self._label, self._rows = book.add_worksheet(), label, 0
        self._bold = book.add_format({"bold": True})
        self._shown_as = cache(lambda pattern: book.add_format({"num_format": pattern}))

    def append(self, frame: pl.DataFrame) -> None:
        if frame.width > _MOST_COLUMNS or max(self._rows, 1) + frame.height > _MOST_ROWS:
            raise TallyError(
                "sheet-too-big",
                "an Excel sheet holds at most {rows:rows} and {columns:columns}.\n"
                "Write .csv or .parquet instead.",
                rows=_MOST_ROWS,
                columns=_MOST_COLUMNS,
            ).at(self._label)
        if not self._rows:
            self._sheet.freeze_panes(1, 0)
            for column, name in enumerate(frame.columns):
                self._sheet.set_column(column, column, min(max(len(name.encode()) + 2, 12), 40))
                self._text(0, column, name, self._bold)
            self._rows = 1
        writers = [self._writer(cells.alias("")) for cells in frame]
        for row, values in enumerate(frame.iter_rows(), self._rows):
            for column, value in enumerate(values):
                if value is not None:
                    writers[column](row, column, value)
        self._rows += frame.height

    def _writer(self, cells: pl.Series) -> _CellWriter:
        if cells.dtype == pl.Boolean:
            return self._sheet.write_boolean
        if cells.dtype.is_numeric():
            return self._number
        if cells.dtype in (pl.Date, pl.Datetime):
            return self._date
        if cells.dtype == pl.String:
            digits = cells.str.count_matches("[0-9]")
            # One code such as 007 keeps the whole column as text.
            if (cells.str.contains(_NUMBER) & (digits <= MOST_DIGITS)).all():
                return self._written_number
        return self._text

    def _text(self, row: int, column: int, value: object, style: object = None) -> None:
        text = str(value)
        # Excel counts in UTF-16, where an emoji is two characters.
        if len(text.encode("utf-16-le")) > 2 * _LONGEST_CELL:
            raise TallyError(
                "cell-too-long",
                "an Excel cell holds at most {limit:,} characters, and an emoji counts as two. "
                "This one is longer: {cell:q}.\nWrite .csv or .parquet instead.",
                limit=_LONGEST_CELL,
                cell=text,
            ).at(self._label)
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter would take this for its own markup, and copy it into the sheet.
            self._sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
        else:
            self._sheet.write_string(row, column, text, style)

    def _number(self, row: int, column: int, value: int | float | Decimal) -> None:
        """A number that Excel's floats would round is written as text."""
        if isinstance(value, float) and math.isfinite(value):
            self._sheet.write_number(row, column, _ExactFloat(value))
        elif isinstance(value, float):
            self._text(row, column, value)
        elif _significant_digits(Decimal(value)) > MOST_DIGITS:
            self._text(row, column, format(Decimal(value), "f"))
        else:
            self._sheet.write_number(row, column, float(value))

    def _written_number(self, row: int, column: int, text: str) -> None:
        decimals = len(text.partition(".")[2])
        style = self._shown_as("0." + "0" * decimals if decimals else "0")
        self._sheet.write_number(row, column, float(text), style)

    def _date(self, row: int, column: int, value: dt.date) -> None:
        if value.year < 1900:  # before Excel's calendar
            self._text(row, column, value)
        else:
            pattern = "yyyy-mm-dd hh:mm:ss" if isinstance(value, dt.datetime) else "yyyy-mm-dd"
            self._sheet.write_datetime(row, column, value, self._shown_as(pattern))


def _significant_digits(number: Decimal) -> int:
    whole, _, fraction = format(number.copy_abs(), "f").partition(".")
    return len((whole + fraction.rstrip("0")).lstrip("0"))
