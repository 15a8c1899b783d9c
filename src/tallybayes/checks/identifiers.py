"""Columns that only tell rows apart. In a file sorted by class they look like perfect evidence."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from tallybayes.checks.row_numbers import MIN_ROWS, Serials, are_serial
from tallybayes.data import limits
from tallybayes.data.batch import Batch
from tallybayes.data.hashing import first_equal, row_keys
from tallybayes.data.schema import Column
from tallybayes.data.source import Source
from tallybayes.errors import listed
from tallybayes.terms.classic.categorical import Categorical

DISTINCT_STRINGS = "an identifier: nearly every value is different"
ROW_NUMBERS = "an identifier: distinct, nearly consecutive integers"
COPIED_ROW_NUMBERS = "an identifier: nearly consecutive integers, repeated only in copies of a row"
_NEARLY_ALL = 0.9
_MOST_COPIES = 20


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


def copied_row_numbers(
    batch: Batch, columns: Sequence[Column], given: Collection[str]
) -> dict[str, str]:
    """Row numbers that oversampling repeated with their rows, which tallies alone cannot tell.

    Such a column groups the rows just as all the other columns together do.
    """
    names = [it.name for it in columns if it.type == "number" and it.name not in given]
    if not names or batch.rows < 2 * MIN_ROWS:
        return {}
    spread = batch.take(np.arange(0, batch.rows, batch.rows // 500 + 1)).numbers(names)
    fewest = max(batch.rows / _MOST_COPIES, 2 * MIN_ROWS)
    is_suspect = (spread == np.floor(spread)).all(0) & (spread.max(0) >= spread.min(0) + fewest)
    suspects = {}
    for at in np.flatnonzero(is_suspect):
        values = batch.numbers([names[at]])[:, 0]
        distinct = np.unique_counts(values).values
        if len(distinct) >= fewest and np.isfinite(distinct).all() and are_serial(distinct):
            suspects[names[at]] = values
    if not (suspects and (others := [it for it in columns if it.name not in suspects])):
        return {}
    keys = row_keys([batch], others)
    found, kinds_of_row = {}, len(np.unique_counts(keys).values)
    for name, values in suspects.items():
        firsts = first_equal(values)
        numbers = np.count_nonzero(firsts == np.arange(len(firsts)))
        if (keys[firsts] == keys).all() and kinds_of_row >= _NEARLY_ALL * numbers:
            found[name] = COPIED_ROW_NUMBERS
    return found


def endless_identifiers(source: Source) -> dict[str, str]:
    """In a large table, identifiers that already overflow a tally within its first rows.

    Finding them before the pass saves counting millions of values only to drop them.
    """
    if source.rows <= 2 * limits.MAX_VALUES or not source.peekable:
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
            elif len(values) > limits.MAX_VALUES:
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
