"""What a column holds, and how its cells are read. A model stores this for each column."""

from typing import Literal

import msgspec

ColumnType = Literal["number", "date", "category", "text"]


class Column(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A column's name, type and matching rule."""

    name: str
    type: ColumnType
    # Spellings that differ only in spaces, letter case or width are one value.
    fold: bool = False
    decimal: Literal[".", ","] = "."
    date_order: Literal["ymd", "dmy", "mdy"] = "ymd"
