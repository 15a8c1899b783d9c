"""Write an Excel sheet in which no cell is a formula, and every cell shows as it was written."""

import io
import math
import tempfile
import traceback
from collections.abc import Callable, Iterable
from functools import cache
from typing import IO, Any

import polars as pl
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from tallybayes.data.numerals import MOST_DIGITS
from tallybayes.errors import TallyError, quoted

_MOST_ROWS, _MOST_COLUMNS, _LONGEST_CELL = 1_048_576, 16_384, 32_767
# Text that Excel can hold as a number, and show again digit for digit.
_NUMBER = r"^(?:0|-?[1-9][0-9]*|-?(?:0|[1-9][0-9]*)\.[0-9]+)$"

Writer = Callable[[int, int, Any], Any]


def write_workbook(frames: Iterable[pl.DataFrame], file: IO[bytes], label: str) -> None:
    # Rows wait on disk. Only the zip is in memory, so that closing it cannot fail.
    packed = io.BytesIO()
    with tempfile.TemporaryDirectory(prefix="tallybayes-") as folder:
        options = {"constant_memory": True, "tmpdir": folder, "remove_timezone": True}
        book = xlsxwriter.Workbook(packed, options | {"use_zip64": True})
        sheet = _Sheet(book, label)
        try:
            for frame in frames:
                sheet.append(frame)
        finally:
            try:
                book.close()
            except FileCreateError as error:
                # Let go of the half-written zip now, or Python complains about it later.
                traceback.clear_frames(error.args[0].__traceback__)
                raise error.args[0] from None
    file.write(packed.getbuffer())


class _Sheet:
    def __init__(self, book: Any, label: str) -> None:
        self._sheet, self._label, self._rows = book.add_worksheet(), label, 0
        self._bold = book.add_format({"bold": True})
        self._shown_as = cache(lambda pattern: book.add_format({"num_format": pattern}))

    def append(self, frame: pl.DataFrame) -> None:
        if frame.width > _MOST_COLUMNS or max(self._rows, 1) + frame.height > _MOST_ROWS:
            raise self._too_big(f"{_MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns")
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

    def _writer(self, cells: pl.Series) -> Writer:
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

    def _text(self, row: int, column: int, value: Any, style: Any = None) -> None:
        text = str(value)
        if len(text) > _LONGEST_CELL:
            raise self._too_big(
                f"{_LONGEST_CELL:,} characters in a cell, unlike {quoted(text, 20)}"
            )
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter would take this for its own markup, and copy it into the sheet.
            self._sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
        else:
            self._sheet.write_string(row, column, text, style)

    def _number(self, row: int, column: int, value: Any) -> None:
        rounded = isinstance(value, int) and abs(value) >= 10**MOST_DIGITS
        if rounded or not math.isfinite(value):
            self._text(row, column, value)
        else:
            self._sheet.write_number(row, column, value)

    def _written_number(self, row: int, column: int, text: str) -> None:
        decimals = len(text.partition(".")[2])
        style = self._shown_as("0." + "0" * decimals if decimals else "0")
        self._sheet.write_number(row, column, float(text), style)

    def _date(self, row: int, column: int, value: Any) -> None:
        if value.year < 1900:  # before Excel's calendar
            self._text(row, column, value)
        else:
            pattern = "yyyy-mm-dd hh:mm:ss" if hasattr(value, "hour") else "yyyy-mm-dd"
            self._sheet.write_datetime(row, column, value, self._shown_as(pattern))

    def _too_big(self, limit: str) -> TallyError:
        return TallyError(
            f"{self._label}: an Excel sheet holds at most {limit}.\nWrite .csv or .parquet instead."
        )
