"""Reading numbers in SQL, whether they are stored as numbers or as people write them.

This follows `data/parsing.py`. An empty cell becomes NULL, and a cell that cannot be read
becomes infinity, which the model refuses too.
"""

import math
import unicodedata
from collections.abc import Sequence
from functools import cache, partial, reduce

from tallybayes.data.parsing import TO_ASCII, marked_values
from tallybayes.data.schema import Column, DecimalMark
from tallybayes.export.sql.engine import Engine
from tallybayes.export.sql.syntax import Sql, Stage, all_of, call, case, cast, joined, table_cell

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


def read_numbers(engine: Engine, columns: Sequence[Column]) -> list[Sql]:
    """The numbers of a few columns that are read by the same rule."""
    cells = [table_cell(column.name) for column in columns]
    # The cleaning is written once for all these columns, and run only on a row that needs it.
    is_ready = all_of(engine.holds_number(cell) | cell.is_null() for cell in cells)
    texts = engine.listed(list(map(engine.as_text, cells)))
    cleaning = engine.mapped(texts, "cell", *_cleaning_stages(engine, columns[0]))
    cleaned = engine.define("numerals", cleaning.only_if(~is_ready))
    infinities = [engine.number(value) for value in marked_values(columns[0]) if math.isinf(value)]
    numbers = []
    for index, cell in enumerate(cells):
        stored = reduce(partial(call, "NULLIF"), infinities, engine.stored_number(cell))
        written = cast(engine.item(cleaned, index), "DOUBLE")
        number = case([(engine.holds_number(cell), stored)], written)
        numbers.append(engine.define("x", unless_marked(number, columns[0])))
    return numbers


def unless_marked(number: Sql, column: Column) -> Sql:
    """NULL for a value that was declared missing. Infinity still means "unreadable" here."""
    return reduce(partial(call, "NULLIF"), filter(math.isfinite, marked_values(column)), number)


def plain_number(engine: Engine, text: Sql) -> Sql:
    """The number that a text spells with digits, a sign, a point and an exponent; else NULL."""
    return cast(text, "DOUBLE").only_if(~engine.matches(text, "* *", *_MALFORMED))


def _cleaning_stages(engine: Engine, column: Column) -> list[Stage]:
    """From a cell's text to one that a cast can read."""
    return [
        lambda text: engine.trimmed(text, column.missing_markers(placeholders=True)),
        lambda text: engine.translated(text, _plain_characters()),
        *([partial(_without_unit, engine, column.units)] if column.units else []),
        _with_words_replaced,
        partial(_without_currency, engine),
        partial(_with_leading_sign, engine),
        lambda text: _without_percent(engine, text).replaced(_MARKS[column.decimal]),
        partial(_checked, engine, column.decimal),
    ]


@cache
def _plain_characters() -> dict[str, str]:
    """Full-width characters become ASCII, and every currency sign becomes $."""
    signs = [sign for sign in map(chr, range(0x80, 0x10000)) if unicodedata.category(sign) == "Sc"]
    return TO_ASCII | dict.fromkeys([*signs, "元"], "$")


def _without_unit(engine: Engine, units: Sequence[str], text: Sql) -> Sql:
    branches = []
    for unit in units:
        plain = engine.text(unit.translate(str.maketrans(_plain_characters())))
        number = call("RTRIM", text.part(1, text.length() - len(unit)))
        has_unit = text.part(text.length() - len(unit) + 1).equals(plain)
        # PostgreSQL refuses a part of negative length, so that test must come first.
        is_measure = engine.matches(number, "*[0-9.]").only_if(has_unit)
        branches.append((is_measure, number))
    return case(branches, text)


def _with_words_replaced(text: Sql) -> Sql:
    with_signs = text.replaced(dict.fromkeys(_CURRENCY_CODES, "$"))
    return case(_BOOLEANS.items(), with_signs, of=call("LOWER", text))


def _without_currency(engine: Engine, text: Sql) -> Sql:
    """$5, US$ 5, -$5 and 5 $ lose their sign. An accountant's "$ -" is zero."""
    rest = call("LTRIM", text.part(engine.position(text, "$") + 1))
    branches = [
        (text.replaced({" ": ""}).is_in(["$-", "-$"]), "0"),
        (engine.matches(text, "$*", "[A-Z]$*", "[A-Z][A-Z]$*"), rest),
        (engine.matches(text, "[(+-]$*", "[(+-] $*"), joined([text.part(1, 1), rest])),
        (engine.matches(text, "*$"), call("RTRIM", text.without_last())),
    ]
    return case(branches, text)


def _with_leading_sign(engine: Engine, text: Sql) -> Sql:
    """(5) and 5- are -5."""
    in_brackets = engine.matches(text, "(*)"), joined(["-", text.part(2).without_last()])
    trailing_minus = engine.matches(text, "*[0-9]-"), joined(["-", text.without_last()])
    return case([in_brackets, trailing_minus], text)


def _without_percent(engine: Engine, text: Sql) -> Sql:
    hundredths = joined([call("RTRIM", text.without_last()), "e-2"])
    return case([(engine.matches(text, "*%"), hundredths)], text)


def _checked(engine: Engine, decimal: DecimalMark, text: Sql) -> Sql:
    # The Indian way goes only with a decimal point.
    groups_of_two = ["* ?? *"] if decimal == "," else []
    is_unreadable = engine.matches(text, *_MALFORMED, *_MISGROUPED, *groups_of_two)
    return case([(is_unreadable, engine.infinity_text)], text.replaced({" ": ""}))
