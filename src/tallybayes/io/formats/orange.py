"""Orange's tables: under the names stand a row of types and a row of roles."""

import re
from dataclasses import replace

from tallybayes.data.names import unused_names
from tallybayes.data.schema import ColumnType
from tallybayes.errors import Message
from tallybayes.io.chunks import OpenFile
from tallybayes.io.formats.delimited import open_rows
from tallybayes.io.formats.text_file import TextFile
from tallybayes.io.layout import Layout
from tallybayes.io.plain_text.dialect import Dialect
from tallybayes.io.plain_text.dialect_detection import has_stray_quotes, split_lines

# None leaves the type to the cells: a string may be a name or a text, and a time a date.
_TYPES: dict[str, ColumnType | None] = {
    **dict.fromkeys(("c", "continuous", "numeric", "n"), "number"),
    **dict.fromkeys(("d", "discrete", "categorical"), "category"),
    **dict.fromkeys(("", "s", "string", "text", "t", "time"), None),
}
_ROLES = {"class", "c", "meta", "m", "ignore", "i", "weight", "w"}
# The short form has one row, with flags before the names: cD#iris is a discrete class.
_FLAGGED_NAME = re.compile(r"(?=[cmiwCDST])([cmiw]?)([CDST]?)#(.+)")


def open_orange(file: TextFile) -> OpenFile | None:
    if len(file.head) < 2:
        return None
    separator = file.options.separator or ("\t" if b"\t" in file.head[0] else ",")
    lines = [line.decode(errors="replace") for line in file.head[:3]]
    rows = [[cell.strip() for cell in row] for row in split_lines(lines, separator, '"')]
    if len(file.head) > 3 and len(rows) == 3 and _is_long_header(*rows):
        names, types, roles = rows
        header_lines = 3
    elif rows and (flags := _short_header(rows[0])):
        roles, types, names = map(list, zip(*flags, strict=True))
        header_lines = 1
    else:
        return None

    names = unused_names(names, ())
    dialect = Dialect(separator, quote="" if file.options.quotes is False else '"')
    start = file.start + sum(map(len, file.head[:header_lines]))
    if file.options.quotes is None and has_stray_quotes(file.stored, start, dialect):
        dialect = replace(dialect, quote="")
    layout = Layout(tuple(names), len(names), len(names), header=tuple(rows[0]))

    def with_role(role: str) -> list[str]:
        flagged = zip(names, roles, strict=False)
        return [name for name, cell in flagged if {role, role[0]} & set(cell.split())]

    # Any other cell in the row of types lists the column's categories.
    declared = zip(names, (_TYPES.get(cell.lower(), "category") for cell in types), strict=False)
    return replace(
        open_rows(file, dialect, layout, start),
        findings=[Message("format", "Orange's format")],
        types={name: column_type for name, column_type in declared if column_type},
        target=next(iter(with_role("class")), None),
        weight=next(iter(with_role("weight")), None),
        remarks=with_role("meta") + with_role("ignore") + with_role("class")[1:],
    )


def _is_long_header(names: list[str], types: list[str], roles: list[str]) -> bool:
    are_types = all(cell in _TYPES or " " in cell for cell in types)
    flags = [flag for cell in roles for flag in re.split(r"(?<!\\) ", cell) if flag]
    are_roles = all(flag in _ROLES or "=" in flag[1:] for flag in flags)
    # A table of single letters could pass for both rows, but it would fill every cell.
    is_unlike_data = len(flags) < len(names) or any(len(flag) > 1 for flag in flags)
    is_declared = any(cell in _TYPES for cell in types if cell) or "class" in flags
    fits = 1 < len(names) >= max(len(types), len(roles))
    return fits and are_types and are_roles and is_unlike_data and is_declared


def _short_header(cells: list[str]) -> list[tuple[str, ...]] | None:
    """Each column's role, type and name, if most names have flags."""
    matches = [_FLAGGED_NAME.fullmatch(cell) for cell in cells]
    if sum(map(bool, matches)) <= len(cells) / 2 or len(cells) < 2:
        return None
    return [
        match.groups() if match else ("", "", cell)
        for match, cell in zip(matches, cells, strict=True)
    ]
