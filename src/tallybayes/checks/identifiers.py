"""Columns that only tell rows apart. In a file sorted by class they look like perfect evidence."""

import re
from collections.abc import Collection, Iterable, Sequence

from tallybayes.checks.column_names import names_an_identifier
from tallybayes.checks.numbering import FEWEST_NAMED, FEWEST_VALUES, Numberings
from tallybayes.data import limits
from tallybayes.data.source import Source
from tallybayes.data.values import Level
from tallybayes.errors import Message, Option
from tallybayes.locale.wording import translatable

# A model stores these reasons in English, and they are translated where they are shown.
DISTINCT_VALUES = translatable("an identifier: nearly every value is different")
ROW_NUMBERS = translatable("an identifier: whole numbers that only number the rows")
# The share of a category column's rows that must differ, if its name says nothing.
_NEARLY_ALL = 0.9
_PREFIX_AND_NUMBER = re.compile(r"(\D+)\d+")


def columns_to_watch(source: Source) -> list[str]:
    """The number columns to tally as possible row numbers. A table's only column is spared."""
    names = [column.name for column in source.columns if column.type == "number"]
    return [name for name in names if name not in source.kinds] if source.columns[1:] else []


def find_identifiers(
    numberings: Numberings, distinct_columns: Iterable[str], spared: Collection[str]
) -> dict[str, str]:
    """The identifiers, each with its reason. `distinct_columns` passed `identifies_rows`."""
    found = dict.fromkeys(distinct_columns, DISTINCT_VALUES)
    found |= {name: ROW_NUMBERS for name, tally in numberings.items() if tally.numbers_rows(name)}
    return {name: reason for name, reason in found.items() if name not in spared}


def identifies_rows(name: str, values: Sequence[Level], pooled_rows: float, rows: float) -> bool:
    """Whether a category column, which has these values in so many rows, only tells rows apart.

    `pooled_rows` held rare values that there was no room to list.
    """
    distinct = len(values) + pooled_rows
    if distinct < max(FEWEST_NAMED, rows / 2):
        return False
    if names_an_identifier(name):
        return True
    if distinct < _NEARLY_ALL * rows:
        return False
    return rows >= FEWEST_VALUES or _are_numbered_names(values)


def _are_numbered_names(values: Sequence[Level]) -> bool:
    """True for a series such as D1 to D14."""
    matches = [_PREFIX_AND_NUMBER.fullmatch(str(value)) for value in values]
    prefixes = {match and match[1] for match in matches}
    return len(prefixes) == 1 and None not in prefixes


def endless_identifiers(source: Source) -> dict[str, str]:
    """In a large table, identifiers that already overflow a tally within its first rows.

    Finding them before the pass saves counting millions of values only to drop them.
    """
    if source.rows <= 2 * limits.MAX_VALUES or not source.peekable:
        return {}
    seen: dict[str, set[Level]] = {
        column.name: set()
        for column in source.columns
        if column.type == "category" and column.name not in source.kinds
    }
    found, rows = {}, 0
    for part in source.parts if seen else ():
        batch = part.read().batch
        rows += batch.rows
        for name, values in list(seen.items()):
            values.update(batch.categories(name).levels)
            if len(values) < _NEARLY_ALL * rows:
                del seen[name]
            elif len(values) > limits.MAX_VALUES:
                found[name] = DISTINCT_VALUES
                del seen[name]
        if not seen:
            break
    return found


def left_out_notes(left_out: dict[str, str]) -> list[Message]:
    """One note for each reason."""
    return [
        Message(
            "identifier",
            "Left out {names:list}, as {reason}. To keep a column, give it a kind with {option}.",
            names=[name for name in left_out if left_out[name] == reason],
            reason=Message("reason", reason),
            option=Option("--kind", "kinds"),
        )
        for reason in dict.fromkeys(left_out.values())
    ]
