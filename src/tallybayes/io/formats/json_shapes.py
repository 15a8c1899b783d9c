"""The shapes in which one JSON document holds a table. Each becomes an object for each row.

    objects            [{"a": 1, "b": 2}, ...]
    arrays             [["a", "b"], [1, 2], ...], with or without the header
    wrapped objects    {"version": 3, "rows": [{"a": 1, "b": 2}, ...]}
    named arrays       {"columns": ["a", "b"], "data": [[1, 2], ...]}
    columns            {"a": [1, ...], "b": [2, ...]}
    keyed columns      {"a": {"0": 1, ...}, "b": {"0": 2, ...}}, as pandas writes by default
    keyed rows         {"0": {"a": 1, "b": 2}, ...}

Any other object is one row. Values stay as they were written, so that no number loses a digit.
"""

from collections.abc import Collection, Mapping, Sequence

import msgspec
from msgspec import Raw

from tallybayes.data.names import unused_names
from tallybayes.errors import TallyError
from tallybayes.io.formats.text_file import TextFile
from tallybayes.io.header import is_header, numbered_names
from tallybayes.io.layout import HEAD_ROWS
from tallybayes.io.paths import Place, row_place

Document = list[Raw] | dict[str, Raw]
_ARRAY, _OBJECT, _STRING = b"[", b"{", b'"'


def rows_of(document: Document, file: TextFile) -> Sequence[Raw]:
    """The table's rows. An item that makes no row is passed on, for the caller to refuse."""
    if isinstance(document, list):
        return _rows_of_arrays(document, file) if _are_all(_ARRAY, document) else document
    if _are_all(_OBJECT, document.values()):
        return _rows_of_keyed(document)
    if file.like and any(_holds_one_cell(document.get(name)) for name in file.like.used):
        return [_encoded(document)]

    arrays = {key: _items(value) for key, value in document.items() if _are_all(_ARRAY, [value])}
    wrapped = [items for items in arrays.values() if _are_all(_OBJECT, items)]
    if "columns" in arrays and _are_all(_ARRAY, arrays.get("data", [])):
        names = list(map(_text, arrays["columns"]))
        return _named(list(map(_items, arrays["data"])), names, file.stored.label)
    if len(wrapped) == 1:
        return wrapped[0]
    if len(arrays) == len(document) and len(set(map(len, arrays.values()))) == 1:
        return _named(list(zip(*arrays.values(), strict=True)), list(arrays), file.stored.label)
    return [_encoded(document)]


def _rows_of_arrays(arrays: Sequence[Raw], file: TextFile) -> list[Raw]:
    rows = list(map(_items, arrays))
    first, *below = [list(map(_text, row)) for row in rows[:HEAD_ROWS]]
    has_header = file.options.header
    if has_header is None:
        has_header = bool(first) and is_header(first, below, file.like)
    names = unused_names(first, ()) if has_header else numbered_names(len(first))
    return _named(rows[1:] if has_header else rows, names, file.stored.label)


def _rows_of_keyed(document: Mapping[str, Raw]) -> list[Raw]:
    """Objects within an object. Rows have numbers for keys, or else outnumber the columns."""
    inner = {
        key: msgspec.json.decode(value, type=dict[str, Raw]) for key, value in document.items()
    }
    inner_keys = dict.fromkeys(key for cells in inner.values() for key in cells)
    are_rows = all(map(str.isdecimal, inner)) or len(inner) > len(inner_keys)
    if are_rows and not all(map(str.isdecimal, inner_keys)):
        return list(document.values())
    return [
        _encoded({name: cells[key] for name, cells in inner.items() if key in cells})
        for key in inner_keys
    ]


def _named(rows: Sequence[Sequence[Raw]], names: Sequence[str], label: Place) -> list[Raw]:
    for number, row in enumerate(rows, 1):
        if len(row) != len(names):
            raise TallyError(
                "wrong-width",
                "this row has {found:cells}, but the table has {expected:columns}.\n"
                "Fix the row. An empty cell is written null.",
                found=len(row),
                expected=len(names),
            ).at(row_place(label, number))
    return [_encoded(dict(zip(names, row, strict=True))) for row in rows]


def _are_all(opening: bytes, values: Collection[Raw]) -> bool:
    """Whether there are values, and all are of the kind that starts with this character."""
    return bool(values) and all(memoryview(value)[:1] == opening for value in values)


def _holds_one_cell(value: Raw | None) -> bool:
    return value is not None and not _are_all(_ARRAY, [value])


def _items(array: Raw) -> list[Raw]:
    return msgspec.json.decode(array, type=list[Raw])


def _text(value: Raw) -> str:
    return msgspec.json.decode(value) if _are_all(_STRING, [value]) else bytes(value).decode()


def _encoded(row: Mapping[str, Raw]) -> Raw:
    return Raw(msgspec.json.encode(row))
