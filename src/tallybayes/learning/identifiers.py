"""Columns that only tell rows apart. In a file sorted by class they look like perfect evidence."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from tallybayes.errors import listed
from tallybayes.tables.rows import Source
from tallybayes.terms import term
from tallybayes.terms.categorical import Categorical
from tallybayes.terms.serials import MIN_ROWS, Serials

DISTINCT_STRINGS = "an identifier: nearly every value is different"
ROW_NUMBERS = "an identifier: distinct, nearly consecutive integers"
_NEARLY_ALL = 0.9


def watch_for_row_numbers(source: Source) -> list[Serials]:
    suspects = [c.name for c in source.columns if c.type == "number" and c.name not in source.kinds]
    return [Serials(suspects)] if suspects else []


def identifiers(terms: Iterable[Any], given: Collection[str]) -> dict[str, str]:
    """The identifiers that the tallies show, each with its reason. `given` columns are spared."""
    found: dict[str, str] = {}
    for tallied in terms:
        if isinstance(tallied, Serials):
            found |= dict.fromkeys(tallied.found(), ROW_NUMBERS)
        elif isinstance(tallied, Categorical):
            distinct = np.fromiter(map(len, tallied.levels), float) + tallied.pooled.sum(1)
            unique = (tallied.filled >= MIN_ROWS) & (distinct >= _NEARLY_ALL * tallied.filled)
            found |= {tallied.columns[at]: DISTINCT_STRINGS for at in np.flatnonzero(unique)}
    return {name: reason for name, reason in found.items() if name not in given}


def endless_identifiers(source: Source) -> dict[str, str]:
    """In a large table, identifiers that already overflow a tally within its first rows.

    Finding them before the pass saves counting millions of values only to drop them.
    """
    if source.rows <= 2 * term.MAX_VALUES or not source.peekable:
        return {}
    seen: dict[str, set[Any]] = {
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
            elif len(values) > term.MAX_VALUES:
                found[name] = DISTINCT_STRINGS
                del seen[name]
        if not seen:
            break
    return found


def left_out_notes(left_out: dict[str, str]) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for name, reason in left_out.items():
        by_reason.setdefault(reason, []).append(name)
    return [
        f"Left out {listed(names)}, as {reason}. Give a column a kind to keep it."
        for reason, names in by_reason.items()
    ]


def without(terms: Sequence[Any], names: Collection[str]) -> list[Any]:
    """Classic terms with those columns taken out."""
    kept = [(it, [name for name in it.columns if name not in names]) for it in terms]
    return [it if rest == it.columns else it.select(rest) for it, rest in kept if rest]
