"""A look at an .xlsx file's XML, for what calamine would not survive or does not tell.

calamine allocates the whole rectangle of a sheet, however few of its cells are filled, and copies
a shared string for each cell that uses it. It gives a formula with no stored result as empty.
"""

import posixpath
import re
from collections.abc import Iterator
from functools import cache, reduce
from xml.etree import ElementTree
from zipfile import ZipFile

from tallybayes.data.limits import MAX_SHEET_CELLS, MAX_UNPACK_RATIO, MAX_WORKBOOK_BYTES
from tallybayes.errors import TallyError
from tallybayes.io.paths import Place
from tallybayes.io.storage import BLOCK_BYTES, StoredFile, check_unpacked_size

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


def check_archive(archive: ZipFile, stored: StoredFile) -> None:
    """Refuse a workbook that would take far more memory than its size suggests."""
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
    for member in archive.namelist():
        if "worksheets/" in member:
            _check_sheet(archive, member, lengths, stored)


def _check_sheet(archive: ZipFile, member: str, lengths: list[int], stored: StoredFile) -> None:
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
            raise too_many_cells(stored.label)
        if has_long_strings:
            indexes = map(int, _SHARED_INDEX.findall(block))
            text_bytes += sum(lengths[index] for index in indexes if index < len(lengths))
            check_unpacked_size(text_bytes, stored.size, stored.label)
    if width * height > max(FREE_SHEET_CELLS, MAX_UNPACK_RATIO * filled):
        raise too_many_cells(stored.label)


def too_many_cells(label: Place) -> TallyError:
    return TallyError(
        "too-many-cells",
        "the sheet spans more cells than the limit of {limit:,}, or of {free:,} if nearly all are "
        "empty.\nDelete stray cells far from the table, or save the sheet as CSV.",
        limit=MAX_SHEET_CELLS,
        free=FREE_SHEET_CELLS,
    ).at(label)


def uncalculated_cells(archive: ZipFile, sheet_name: str) -> set[Cell]:
    """The cells of a sheet whose formula has no stored result, as programs write them."""
    if (member := _sheet_member(archive, sheet_name)) is None:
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


def _sheet_member(archive: ZipFile, sheet_name: str) -> str | None:
    """The name in the archive of a sheet's XML, or None if this is another kind of workbook."""
    if "xl/workbook.xml" not in archive.namelist():
        return None
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    for sheet in sheets:
        for attribute, value in sheet.items():
            if sheet.get("name") == sheet_name and attribute.endswith("}id"):
                member = posixpath.join("xl", targets.get(value, "")).lstrip("/")
                return member if member in archive.namelist() else None
    return None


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
