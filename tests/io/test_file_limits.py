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
for path in sys.argv[1:]:
    try:
        print(read_table(path).shape)
    except TallyError as error:
        print(repr(str(error)))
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
    far_cell(path, 999_999, 18)


def repeated_string(path):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet().write_column(0, 0, ["x" * 32_000] * 20_000)


def packed_blank_lines(path):
    path.write_bytes(gzip.compress(b"a,b\n1,2\n") + gzip.compress(b"\n" * 10_000_000) * 500)


def blank_lines(path):
    path.write_bytes(b"a,b\n" + b"1,2\n" * 40 + b"\n" * 20_000_000)


OUTCOMES = {
    wide: f"{limits.MAX_COLUMNS:,}",
    long_cell: f"{limits.MAX_CELL_LENGTH:,}",
    open_quote: f"{limits.MAX_ROW_BYTES:,}",
    endless_line: f"{limits.MAX_ROW_BYTES:,}",
    zip_bomb: f"{limits.MAX_WORKBOOK_BYTES:,}",
    far_cell: f"{limits.MAX_SHEET_CELLS:,}",
    less_far_cell: "if nearly all are empty",
    repeated_string: f"{limits.MAX_UNPACK_RATIO} times its size",
    packed_blank_lines: f"{limits.MAX_UNPACK_RATIO} times its size",
    blank_lines: "(40, 2)",
}


def test_each_is_read_or_refused_at_a_stated_limit(tmp_path):
    paths = [tmp_path / make.__name__ for make in OUTCOMES]
    for make, path in zip(OUTCOMES, paths, strict=True):
        make(path)
    command = [sys.executable, "-c", READER, *paths]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    for printed, wanted in zip(done.stdout.splitlines(), OUTCOMES.values(), strict=True):
        assert wanted in printed
