"""The user's overrides for what the reader would otherwise detect."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from tallybayes.data.schema import DateOrder, DecimalMark
from tallybayes.errors import TallyError, listed, quoted

# A file of one column is read with a separator that text does not hold.
NO_SEPARATOR = "\x1f"
SEPARATOR_NAMES = {
    "comma": ",",
    "semicolon": ";",
    "tab": "\t",
    "pipe": "|",
    "space": " ",
    "none": NO_SEPARATOR,
}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. None means "detect"; each field is a flag on the command line."""

    encoding: str | None = None
    # One character, or a key of SEPARATOR_NAMES.
    separator: str | None = None
    # False makes the double quote an ordinary character.
    quotes: bool = True
    header: bool | None = None
    # Lines above the table, and rows that are not blank below it.
    skip_rows: int | None = None
    skip_footer: int | None = None
    # A name, or a position from 1.
    sheet: str | int | None = None
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    # More cells that mean "missing", and usual markers (such as NA) that are real values.
    missing: Sequence[str] = ()
    not_missing: Sequence[str] = ()
    case_sensitive: bool = False

    def __post_init__(self) -> None:
        for name in ("missing", "not_missing"):
            given = getattr(self, name) or ()
            cells = [given] if isinstance(given, str | int | float) else given
            object.__setattr__(self, name, tuple(str(cell).strip() for cell in cells))
        if self.separator is not None:
            separator = {**SEPARATOR_NAMES, r"\t": "\t"}.get(self.separator, self.separator)
            if len(separator) != 1 or separator in '"\r\n':
                raise _bad("separator", separator, f"one character or {listed(SEPARATOR_NAMES)}")
            object.__setattr__(self, "separator", separator)
        for name, choices in ("decimal", DecimalMark), ("date_order", DateOrder):
            if getattr(self, name) not in (None, *get_args(choices)):
                raise _bad(name, getattr(self, name), f"one of {listed(get_args(choices))}")
        for name in ("skip_rows", "skip_footer"):
            if (getattr(self, name) or 0) < 0:
                raise _bad(name, getattr(self, name), "0 or more")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, ValueError):
                raise _bad("encoding", self.encoding, "a name such as utf-8 or gbk") from None


def _bad(field: str, value: object, wanted: str) -> TallyError:
    return TallyError(f"--{field.replace('_', '-')} cannot be {quoted(value)}.\nGive {wanted}.")
