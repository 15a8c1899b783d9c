"""Gives copies, and then near copies, a shared key and their share of one observation."""

from typing import NamedTuple

import numpy as np

from tallybayes.checks.cells import Cells, copy_numbers
from tallybayes.checks.related.near_copies import find_near_copies
from tallybayes.checks.related.repeats import (
    DistinctRows,
    common_factors,
    common_values,
    fill_a_rule_table,
    repeats_are_copies,
)
from tallybayes.data.hashing import mixed

# The columns that change within a group are found from this many rows.
_COMPARED_ROWS = 20_000
# A steady column may differ in this share of the pairs, since some links are false.
_STEADY_EXCEPTIONS = 0.05
_LABEL_BITS = np.uint64(0xFFFF)


class Links(NamedTuple):
    """For each row, the key of its group and the observations that it is worth."""

    keys: np.ndarray
    observations: np.ndarray
    # None if linked rows are equal. Else the columns in which they differ, or an empty list if the
    # other columns would not tell the groups apart.
    changing: list[str] | None = None


def worth_in_group(sizes: np.ndarray, correlation: float) -> np.ndarray:
    """Kish's design effect: m rows with a correlation of r are worth m / (1 + (m - 1) r)."""
    return 1 / (1 + (sizes - 1) * correlation)


def link_copies(
    cells: Cells, row_keys: np.ndarray, own_keys: np.ndarray, labels: np.ndarray
) -> tuple[Links, np.ndarray]:
    """Links among equal rows, and which rows are common values that must stay apart.

    Equal rows have equal `row_keys`, and every row has a different one of `own_keys`.
    """
    ones = np.ones(len(row_keys))
    if np.array_equal(own_keys, row_keys):
        return Links(row_keys, ones), np.zeros(len(row_keys), bool)
    distinct = DistinctRows.of(cells, row_keys, labels, ones)
    is_common = common_values(distinct)
    is_copied = repeats_are_copies(distinct) & ~is_common & (distinct.sizes > 1)
    # A whole pattern is held out, since without one label's rows the others would mislead.
    stays_together = distinct.pattern_sums(is_copied) > 0
    keys = np.where(stays_together[distinct.of_row], row_keys, own_keys)
    # Real repeats may have been loaded several times too. Each set of loads is one observation.
    loads = np.where(is_copied, 1, common_factors(distinct))
    if loads.max() > 1:
        labelled_keys = mixed(row_keys, labels)
        sets = copy_numbers(labelled_keys, own_keys) // loads[distinct.of_row]
        is_loaded = ((loads > 1) & ~stays_together)[distinct.of_row]
        keys = np.where(is_loaded, mixed(labelled_keys, sets), keys)
    observations = 1 / np.where(is_copied, distinct.sizes, loads)
    if observations @ distinct.sizes > 2 * len(distinct.sizes):
        # With over two observations for each distinct row, rows also come near by chance.
        is_common[:] = True
    return Links(keys, observations[distinct.of_row]), is_common[distinct.of_row]


def link_near_copies(
    cells: Cells,
    comparable: Cells,
    row_keys: np.ndarray,
    labels: np.ndarray,
    exact: Links,
    is_common: np.ndarray,
) -> Links | None:
    """The exact links with those among near copies added, or None if there are no near copies.

    `comparable` is `cells` with its texts spread into signatures.
    """
    # Sort by pattern and then by label. One key for both is many times faster than lexsort.
    rows = np.flatnonzero(~is_common)
    sort_keys = (row_keys[rows] & ~_LABEL_BITS) | labels[rows].astype(np.uint64)
    rows = rows[np.argsort(sort_keys)]
    sorted_keys = row_keys[rows]
    is_first = np.ones(len(rows), bool)
    is_first[1:] = sorted_keys[1:] != sorted_keys[:-1]
    # Each pattern takes part once, through its first row.
    patterns = rows[is_first]
    found = find_near_copies(comparable, patterns, labels[patterns])
    if found is None:
        return None

    pattern_of_row = is_first.cumsum() - 1
    firsts = found.groups[pattern_of_row]
    is_linked = np.bincount(found.groups)[firsts] > 1
    keys, observations = exact.keys.copy(), exact.observations.copy()
    keys[rows[is_linked]] = row_keys[patterns[firsts[is_linked]]]
    sizes = np.bincount(found.subjects)[found.subjects[pattern_of_row]]
    observations[rows] *= worth_in_group(sizes, found.correlation)

    steady = _steady_columns(cells, keys, row_keys)
    if steady is None:
        return Links(keys, observations, [])
    if fill_a_rule_table(DistinctRows.of(steady, steady.row_keys(), labels, np.ones(len(labels)))):
        # The rows agree because those columns decide the label, and the others are of no use.
        return None
    changing = [name for name in cells.names if name not in steady.names]
    return Links(keys, observations, changing)


def _steady_columns(cells: Cells, keys: np.ndarray, row_keys: np.ndarray) -> Cells | None:
    """The columns that hardly change within a group, if they alone tell most groups apart."""
    rows = np.flatnonzero(keys <= np.sort(keys)[:_COMPARED_ROWS][-1])
    rows = rows[np.lexsort((row_keys[rows], keys[rows]))]
    compared = cells.take(rows).rounded()
    is_mate = keys[rows[1:]] == keys[rows[:-1]]
    is_steady = [
        np.count_nonzero((values[1:] != values[:-1]) & is_mate)
        <= _STEADY_EXCEPTIONS * is_mate.sum()
        for values in compared.values
    ]
    if not any(is_steady):
        return None
    kinds_of_row = len(np.unique_counts(compared.select(is_steady).row_keys()).values)
    return cells.select(is_steady) if kinds_of_row >= np.count_nonzero(~is_mate) / 2 else None
