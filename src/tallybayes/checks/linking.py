"""Gives copies, and then near copies, a shared key and their share of one observation."""

from typing import NamedTuple

import numpy as np

from tallybayes.checks.cells import Cells
from tallybayes.checks.near_copies import find_near_copies
from tallybayes.checks.repeats import Lines, common_lines, fill_a_rule_table, repeats_are_copies

# The columns that change within a group are found from this many rows.
_COMPARED_ROWS = 20_000
# A steady column may differ in this share of the pairs, since some links are false.
_STEADY_EXCEPTIONS = 0.05


class Links(NamedTuple):
    """For each row, the key of its group and the observations that it is worth."""

    keys: np.ndarray
    observations: np.ndarray
    # None if linked rows are equal. Else the columns in which they differ, or an empty list if the
    # other columns would not tell the groups apart.
    changing: list[str] | None = None


def link_copies(
    cells: Cells, row_keys: np.ndarray, own_keys: np.ndarray, labels: np.ndarray
) -> tuple[Links, np.ndarray]:
    """Links among equal rows, and which rows are common values that must stay apart.

    Equal rows have equal `row_keys`, and every row has a different one of `own_keys`.
    """
    ones = np.ones(len(row_keys))
    if np.array_equal(own_keys, row_keys):
        return Links(row_keys, ones), np.zeros(len(row_keys), bool)
    lines = Lines.of(cells, row_keys, labels, ones)
    is_common = common_lines(lines)
    is_copied = repeats_are_copies(lines) & ~is_common & (lines.sizes > 1)
    # A whole pattern is held out, since without one label's rows the others would mislead.
    stays_together = lines.pattern_sums(is_copied) > 0
    keys = np.where(stays_together[lines.of_row], row_keys, own_keys)
    observations = np.where(is_copied, 1 / lines.sizes, 1)
    if observations @ lines.sizes > 2 * len(lines.sizes):
        # Where most rows are real repeats, near repeats are real too.
        is_common[:] = True
    return Links(keys, observations[lines.of_row]), is_common[lines.of_row]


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
    # Sort by pattern, and then by label, which takes the place of the key's last 16 bits.
    rows = np.flatnonzero(~is_common)
    rows = rows[np.argsort(row_keys[rows] >> 16 << 16 | labels[rows].astype(np.uint64))]
    sorted_keys = row_keys[rows]
    is_first = np.ones(len(rows), bool)
    is_first[1:] = sorted_keys[1:] != sorted_keys[:-1]
    # Each pattern takes part once, through its first row.
    patterns = rows[is_first]
    found = find_near_copies(comparable, patterns, labels[patterns])
    if found is None:
        return None

    firsts = found.firsts[is_first.cumsum() - 1]
    sizes = np.bincount(found.firsts)[firsts]
    keys, observations = exact.keys.copy(), exact.observations.copy()
    keys[rows[sizes > 1]] = row_keys[patterns[firsts[sizes > 1]]]
    # Kish's design effect: m rows with a correlation of r are worth m / (1 + (m - 1) r).
    observations[rows] /= 1 + (sizes - 1) * found.correlation

    steady = _steady_columns(cells, keys, row_keys)
    if steady is None:
        return Links(keys, observations, [])
    if fill_a_rule_table(Lines.of(steady, steady.row_keys(), labels, np.ones(len(labels)))):
        # The rows agree because those columns decide the label, and the others are of no use.
        return None
    return Links(keys, observations, [name for name in cells.names if name not in steady.names])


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
