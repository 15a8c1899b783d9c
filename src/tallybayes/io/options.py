"""The user's overrides for what the reader would otherwise detect."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from tallybayes.data.schema import DateOrder, DecimalMark
from tallybayes.errors import Option, TallyError, translatable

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

# The options that messages name.
SEPARATOR = Option("--separator", "separator")
QUOTES = Option("--quotes", "quotes=True")
NO_QUOTES = Option("--no-quotes", "quotes=False")
HEADER = Option("--header", "header=True")
NO_HEADER = Option("--no-header", "header=False")
SKIP_ROWS = Option("--skip-rows", "skip_rows")
SKIP_FOOTER = Option("--skip-footer", "skip_footer")
SHEET = Option("--sheet", "sheet")
DECIMAL = Option("--decimal", "decimal")
DATE_ORDER = Option("--date-order", "date_order")
MISSING = Option("--missing", "missing")
KIND = Option("--kind", "kinds")
ENCODING = Option("--encoding", "encoding")

_BAD_SEPARATOR = translatable("{option} cannot be {value:q}.\nGive one character or {names:list}.")
_BAD_CHOICE = translatable("{option} cannot be {value:q}.\nGive one of {choices:list}.")
_BAD_COUNT = translatable("{option} cannot be {value:q}.\nGive 0 or more.")
_BAD_ENCODING = translatable("{option} cannot be {value:q}.\nGive a name such as utf-8 or gbk.")


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. None means "detect". `read_table` describes each field."""

    encoding: str | None = None
    separator: str | None = None
    quotes: bool | None = None
    header: bool | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    sheet: str | int | None = None
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    missing: Sequence[str] = ()
    not_missing: Sequence[str] = ()
    case_sensitive: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "missing", _as_cells(self.missing))
        object.__setattr__(self, "not_missing", _as_cells(self.not_missing))
        if (given := self.separator) is not None:
            separator = "\t" if given == r"\t" else SEPARATOR_NAMES.get(given, given)
            object.__setattr__(self, "separator", separator)
            if len(separator) != 1 or separator in '"\r\n':
                raise _bad(_BAD_SEPARATOR, SEPARATOR, given, names=list(SEPARATOR_NAMES))
        if self.decimal not in (None, *get_args(DecimalMark)):
            raise _bad(_BAD_CHOICE, DECIMAL, self.decimal, choices=get_args(DecimalMark))
        if self.date_order not in (None, *get_args(DateOrder)):
            raise _bad(_BAD_CHOICE, DATE_ORDER, self.date_order, choices=get_args(DateOrder))
        for option, count in ((SKIP_ROWS, self.skip_rows), (SKIP_FOOTER, self.skip_footer)):
            if (count or 0) < 0:
                raise _bad(_BAD_COUNT, option, count)
        try:
            "a".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise _bad(_BAD_ENCODING, ENCODING, self.encoding) from None


def _bad(template: str, option: Option, value: object, **fields: object) -> TallyError:
    return TallyError("bad-option", template, option=option, value=value, **fields)


def _as_cells(given: Sequence[object] | float | None) -> tuple[str, ...]:
    cells = [given] if isinstance(given, str | int | float) else given or ()
    return tuple(str(cell).strip() for cell in cells)
