"""Orange's tables: types and roles stand in one or two rows under the names, or before them."""

import re
from dataclasses import replace
from itertools import zip_longest

from tallybayes.data.schema import ColumnType
from tallybayes.data.spelling import unused_names
from tallybayes.errors import Message
from tallybayes.io.chunks import OpenFile
from tallybayes.io.formats.delimited import open_rows
from tallybayes.io.formats.dialect import Dialect, has_stray_quotes, split_lines
from tallybayes.io.formats.text_file import TextFile
from tallybayes.io.layout import VALUE, Layout, column_cells

# None leaves the type to the cells: a string may be a name or a text, and a time a date.
_TYPES: dict[str, ColumnType | None] = {
    **dict.fromkeys(("c", "continuous", "numeric", "n"), "number"),
    **dict.fromkeys(("d", "discrete", "categorical"), "category"),
    **dict.fromkeys(("", "s", "string", "text", "t", "time"), None),
}
_ROLES = {"class", "c", "meta", "m", "ignore", "i", "weight", "w"}
# The short form has one row, with flags before the names: cD#iris is a discrete class.
_FLAGGED_NAME = re.compile(r"(?=[cmiwCDST])([cmiw]?)([CDST]?)#(.+)")
_SHORT_FLAGS = re.compile(r"(?P<role>[cmiw]?)(?P<type>[CDST]?)(?P<later_role>[cmiw]?)")
# Values and flags are parted by spaces, and a space within one follows a backslash.
_SPACE = re.compile(r"(?<!\\) ")
_HEAD_LINES = 12


def open_orange(file: TextFile) -> OpenFile | None:
    has_tabs = b"\t" in b"".join(file.head[:1])
    separator = file.options.separator or ("\t" if has_tabs else ",")
    lines = [line.decode(errors="replace") for line in file.head[:_HEAD_LINES]]
    rows = [[cell.strip() for cell in row] for row in split_lines(lines, separator, '"')]
    if len(rows) < 2 or len(rows[0]) < 2:
        return None
    if len(rows) > 3 and _is_long_header(*rows[:3]):
        (names, types, roles), header_lines = rows[:3], 3
    elif flags := _flags_under_names(rows):
        names, (roles, types), header_lines = rows[0], map(list, zip(*flags, strict=True)), 2
    elif flagged := _flags_before_names(rows):
        (roles, types, names), header_lines = map(list, zip(*flagged, strict=True)), 1
    else:
        return None

    names = unused_names(names, ())
    start = file.start + sum(map(len, file.head[:header_lines]))
    dialect = Dialect(separator, quote="" if file.options.quotes is False else '"')
    if file.options.quotes is None and has_stray_quotes(file.stored, start, dialect):
        dialect = replace(dialect, quote="")
    layout = Layout(names, len(names), len(names), header=rows[0])
    table = open_rows(file, dialect, layout, start)
    table.findings.insert(0, Message("format", "Orange's format"))
    for name, declared, role in zip_longest(names, types, roles, fillvalue=""):
        if declared.lower() not in _TYPES:  # so it lists the column's categories
            listed = (value.replace("\\ ", " ") for value in _SPACE.split(declared))
            table.types[name], table.values[name] = "category", set(listed) - {"?"}
        elif column_type := _TYPES[declared.lower()]:
            table.types[name] = column_type
        initials = {flag[0] for flag in role.split() if flag in _ROLES}
        if "w" in initials:
            table.weight = table.weight or name
        elif "c" in initials and not table.target:
            table.target = name
        elif initials:  # meta, ignore, or one more class
            table.remarks.append(name)
    return table


def _is_long_header(names: list[str], types: list[str], roles: list[str]) -> bool:
    are_types = all(cell in _TYPES or " " in cell for cell in types)
    flags = [flag for cell in roles for flag in _SPACE.split(cell) if flag]
    are_roles = all(flag in _ROLES or "=" in flag[1:] for flag in flags)
    # A table of single letters could pass for both rows, but it would fill every cell.
    is_unlike_data = len(flags) < len(names) or any(len(flag) > 1 for flag in flags)
    is_declared = any(cell in _TYPES for cell in types if cell) or "class" in flags
    fits = 1 < len(names) >= max(len(types), len(roles))
    return fits and are_types and are_roles and is_unlike_data and is_declared


def _flags_under_names(rows: list[list[str]]) -> list[tuple[str, str]] | None:
    """Each column's role and type, if the second row holds both: as cD, or as "discrete class"."""
    names, second, *below = rows
    is_short = any(map(str.isupper, "".join(second)))
    flags = []
    for cell in second:
        words = cell.split()
        types = [word for word in words if word in _TYPES][:1]
        roles = [word for word in words if word not in types]
        if is_short and (short := _SHORT_FLAGS.fullmatch(cell)):
            flags.append((short["role"] or short["later_role"], short["type"]))
        elif _ROLES.issuperset(roles):
            flags.append((" ".join(roles), "".join(types)))
        else:
            return None
    # Letters may be grades, and an m a unit: flags never recur below, and some cannot be either.
    columns = [
        (cell, column_cells(below, position)) for position, cell in enumerate(second) if cell
    ]
    if not below or len(second) > len(names) or any(cell in cells for cell, cells in columns):
        return None
    is_proven = any(
        (cell in ("c", "C") and all(map(VALUE.fullmatch, cells)) and len(columns) == len(names))
        or cell in ("cD", "cC", "Dc", "Cc", "mS", "Sm")
        or not {"continuous", "discrete"}.isdisjoint(cell.split())
        for cell, cells in columns
    )
    return flags if is_proven and any(kind for _, kind in flags) else None


def _flags_before_names(rows: list[list[str]]) -> list[tuple[str, ...]] | None:
    """Each column's role, type and name, if some names have flags."""
    matches = [_FLAGGED_NAME.fullmatch(cell) for cell in rows[0]]
    # Without a header the first row could hold the note D#5, and so could the others.
    recurs = any(
        _FLAGGED_NAME.fullmatch(cell) for row in rows[1:] if row != rows[0] for cell in row
    )
    has_word = any(match and match[3][0].isalpha() for match in matches)
    if recurs or not (has_word or sum(map(bool, matches)) > len(matches) / 2):
        return None
    return [
        match.groups() if match else ("", "", cell)
        for match, cell in zip(matches, rows[0], strict=True)
    ]
