"""Reading numbers in SQL, whether they are stored as numbers or as people write them.

This follows `data/numerals.py`. An empty cell becomes NULL, and a cell that cannot be read
becomes infinity, which the model refuses too.
"""

import math
import unicodedata
from collections.abc import Sequence
from functools import cache, partial

import polars as pl

from tallybayes.data.numerals import TO_ASCII, parse_numbers
from tallybayes.data.schema import Column, DecimalMark
from tallybayes.export.sql.characters import translated, trimmed, unless_marker
from tallybayes.export.sql.engine import Engine, Stage
from tallybayes.export.sql.nodes import (
    Node,
    all_of,
    any_of,
    call,
    case,
    cast,
    concatenated,
    integer,
    is_in,
    is_null,
    negated,
    null,
    only_if,
    plus,
    replaced,
    string,
    substring,
    without_last,
)
from tallybayes.export.sql.selects import table_cell
from tallybayes.export.sql.steps import Steps

_CURRENCY_CODES = ("RMB", "CNY", "USD", "EUR", "GBP")
_BOOLEANS = {"true": "1", "false": "0"}
# Makes a point of the decimal mark, and a space of each mark that groups digits.
_MARKS: dict[DecimalMark, dict[str, str]] = {
    ".": {",": " ", "'": " "},
    ",": {".": " ", "'": " ", ",": "."},
}
_DIGIT = "[0-9]"
# SQLite has no regular expressions, so a number is a text that fits none of these patterns.
_MALFORMED = (
    "*[^0-9 .eE+-]*",
    # No digit at the start, or at the end.
    *("", ".", "[+-].", "[ eE]*", "[+-][ eE+-]*", ".[^0-9]*", "[+-].[^0-9]*", "*[ eE+-]"),
    # A sign, point or exponent out of place.
    *("*[^eE][+-]*", "*.*[. ]*", "*[eE]*[.eE ]*"),
    # So large or small that PostgreSQL's cast would stop the query.
    *(f"*[eE]*[2-9]{_DIGIT * 2}", f"*[eE]*{_DIGIT * 4}", "?" * 100 + "*"),
)
# Digits are grouped in threes, or in the Indian way: 12,34,567.
_MISGROUPED = (
    *("* [^0-9]*", "* ?", "* ?[^0-9]*", "* ??", "* ??[^0-9 ]*", f"* {_DIGIT * 4}*"),
    *(f"*{_DIGIT * 4} *", f"*{_DIGIT * 3} ?? *", "0* *", "[+-]0* *"),
)


def read_numbers(engine: Engine, steps: Steps, columns: Sequence[Column]) -> list[Node]:
    """The numbers of a few columns that share their decimal mark and their markers."""
    cells = [table_cell(column.name) for column in columns]
    # The cleaning is written once for all these columns, and run only on a row that needs it.
    is_ready = all_of([any_of([engine.holds_number(cell), is_null(cell)]) for cell in cells])
    texts = [engine.as_text(cell) for cell in cells]
    cleaning = engine.map_texts(texts, _cleaning_stages(engine, columns[0]))
    cleaned = steps.define("numerals", only_if(negated(is_ready), cleaning))
    markers = [engine.number(marker) for marker in numeric_markers(columns[0])]
    numbers = []
    for index, cell in enumerate(cells):
        stored = engine.stored_number(cell)
        if markers:
            stored = case([(is_in(stored, markers), null())], stored)
        written = cast(engine.item(cleaned, index), "DOUBLE")
        numbers.append(steps.define("x", case([(engine.holds_number(cell), stored)], written)))
    return numbers


def numeric_markers(column: Column) -> list[float]:
    """The column's own markers of an empty cell, such as -999, that a table may hold as numbers."""
    if not column.missing:
        return []
    numbers = parse_numbers(pl.Series(column.missing), column.decimal).drop_nulls()
    return [float(number) for number in numbers if math.isfinite(number)]


def plain_number(engine: Engine, text: Node) -> Node:
    """The number that a text spells with digits, a sign, a point and an exponent; else NULL."""
    return only_if(negated(engine.matches(text, "* *", *_MALFORMED)), cast(text, "DOUBLE"))


def _cleaning_stages(engine: Engine, column: Column) -> list[Stage]:
    """From a cell's text to one that a cast can read."""
    markers = column.missing_markers(placeholders=True)
    return [
        lambda text: unless_marker(engine, text, markers),
        lambda text: translated(engine, trimmed(engine, text), _plain_characters()),
        _with_words_replaced,
        partial(_without_currency, engine),
        partial(_with_leading_sign, engine),
        lambda text: replaced(_without_percent(engine, text), _MARKS[column.decimal]),
        partial(_checked, engine, column.decimal),
    ]


@cache
def _plain_characters() -> dict[str, str]:
    """Full-width characters become ASCII, and every currency sign becomes $."""
    signs = [sign for sign in map(chr, range(0x80, 0x10000)) if unicodedata.category(sign) == "Sc"]
    return TO_ASCII | dict.fromkeys([*signs, "元"], "$")


def _with_words_replaced(text: Node) -> Node:
    booleans = [(string(word), string(digit)) for word, digit in _BOOLEANS.items()]
    return case(booleans, replaced(text, dict.fromkeys(_CURRENCY_CODES, "$")), call("LOWER", text))


def _without_currency(engine: Engine, text: Node) -> Node:
    """$5, US$ 5, -$5 and 5 $ lose their sign. An accountant's "$ -" is zero."""
    is_zero = is_in(replaced(text, {" ": ""}), [string("$-"), string("-$")])
    sign_starts = ("$*", "[A-Z]$*", "[A-Z][A-Z]$*")
    rest = call("LTRIM", substring(text, plus(engine.position(text, string("$")), integer(1))))
    signed_rest = concatenated(substring(text, 1, 1), rest)
    return case(
        [
            (is_zero, string("0")),
            (engine.matches(text, *sign_starts), rest),
            (engine.matches(text, "[(+-]$*", "[(+-] $*"), signed_rest),
            (engine.matches(text, "*$"), call("RTRIM", without_last(text))),
        ],
        text,
    )


def _with_leading_sign(engine: Engine, text: Node) -> Node:
    """(5) and 5- are -5."""
    in_brackets = engine.matches(text, "(*)"), without_last(substring(text, 2))
    trailing_minus = engine.matches(text, "*[0-9]-"), without_last(text)
    negatives = [in_brackets, trailing_minus]
    return case([(fits, concatenated(string("-"), digits)) for fits, digits in negatives], text)


def _without_percent(engine: Engine, text: Node) -> Node:
    hundredths = concatenated(call("RTRIM", without_last(text)), string("e-2"))
    return case([(engine.matches(text, "*%"), hundredths)], text)


def _checked(engine: Engine, decimal: DecimalMark, text: Node) -> Node:
    # The Indian way goes only with a decimal point.
    groups_of_two = ["* ?? *"] if decimal == "," else []
    is_unreadable = engine.matches(text, *_MALFORMED, *_MISGROUPED, *groups_of_two)
    return case([(is_unreadable, string(engine.infinity_text))], replaced(text, {" ": ""}))
