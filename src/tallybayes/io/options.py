"""The user's overrides for what the reader would otherwise detect."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from tallybayes.data.schema import DateOrder, DecimalMark
from tallybayes.errors import Option, TallyError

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
        if self.separator is not None:
            object.__setattr__(self, "separator", _as_separator(self.separator))
        _check_choice(DECIMAL, self.decimal, get_args(DecimalMark))
        _check_choice(DATE_ORDER, self.date_order, get_args(DateOrder))
        _check_count(SKIP_ROWS, self.skip_rows)
        _check_count(SKIP_FOOTER, self.skip_footer)
        _check_encoding(self.encoding)


def _as_cells(given: Sequence[object] | float | None) -> tuple[str, ...]:
    cells = [given] if isinstance(given, str | int | float) else given or ()
    return tuple(str(cell).strip() for cell in cells)


def _as_separator(given: str) -> str:
    separator = "\t" if given == r"\t" else SEPARATOR_NAMES.get(given, given)
    if len(separator) != 1 or separator in '"\r\n':
        raise TallyError(
            "bad-option",
            "{option} cannot be {value:q}.\nGive one character or {names:list}.",
            option=SEPARATOR,
            value=given,
            names=list(SEPARATOR_NAMES),
        )
    return separator


def _check_choice(option: Option, value: str | None, choices: Sequence[str]) -> None:
    if value is not None and value not in choices:
        raise TallyError(
            "bad-option",
            "{option} cannot be {value:q}.\nGive one of {choices:list}.",
            option=option,
            value=value,
            choices=choices,
        )


def _check_count(option: Option, value: int | None) -> None:
    if value is not None and value < 0:
        raise TallyError(
            "bad-option",
            "{option} cannot be {value:q}.\nGive 0 or more.",
            option=option,
            value=value,
        )


def _check_encoding(encoding: str | None) -> None:
    try:
        "a".encode(encoding or "utf-8")
    except (LookupError, ValueError):
        raise TallyError(
            "bad-option",
            "{option} cannot be {value:q}.\nGive a name such as utf-8 or gbk.",
            option=ENCODING,
            value=encoding,
        ) from None
