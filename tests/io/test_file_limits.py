"""Past each limit the refusal is clear, in a process with little memory and time."""

import gzip
import subprocess
import sys
import zipfile

import pytest
import xlsxwriter

from tallybayes.data import limits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")

READER = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from tallybayes.errors import TallyError
from tallybayes.io.reader import read_table
try:
    read_table(sys.argv[1])
except TallyError as error:
    print(error)
"""


def wide(path):
    path.write_text((",".join(f"c{n}" for n in range(10 * limits.MAX_COLUMNS)) + "\n") * 2)


def long_cell(path):
    path.write_text(
        "a,b\n" + "x,y\n" * 5000 + "z" * 2 * limits.MAX_CELL_LENGTH + ",y\n" + "x,y\n" * 5000
    )


def open_quote(path):
    path.write_text('a,b\nx,y\n"' + "x,y\n" * 5_000_000)


def endless_line(path):
    path.write_bytes(gzip.compress(b"x" * 10_000_000) * 1000)


def zip_bomb(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("xl/sharedStrings.xml", " ")
        archive.filelist[0].file_size = limits.MAX_WORKBOOK_BYTES + 1


def far_cell(path, row=1_048_575, column=16_383):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "a")
        sheet.write(row, column, "b")


def less_far_cell(path):
    far_cell(path, 999_999, 90)


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (wide, limits.MAX_COLUMNS),
        (long_cell, limits.MAX_CELL_LENGTH),
        (open_quote, limits.MAX_ROW_BYTES),
        (endless_line, limits.MAX_ROW_BYTES),
        (zip_bomb, limits.MAX_WORKBOOK_BYTES),
        (far_cell, limits.MAX_SHEET_CELLS),
        (less_far_cell, limits.MAX_SHEET_CELLS),
    ],
)
def test_refusal_states_the_limit(tmp_path, make, limit):
    make(tmp_path / "input")
    command = [sys.executable, "-c", READER, tmp_path / "input"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert f"{limit:,}" in done.stdout
