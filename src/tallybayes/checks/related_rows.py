"""Which rows belong together, and how many independent observations they are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallybayes.checks.cells import Cells, copy_numbers, mixed
from tallybayes.checks.repeats import Lines, copied_lines, frequencies
from tallybayes.data.hashing import are_distinct
from tallybayes.data.labelled import Labelled
from tallybayes.data.schema import Column
from tallybayes.errors import Message


class RelatedRows(NamedTuple):
    """What `find_related_rows` found, for each row of a sample."""

    # A 64-bit key that depends on content and never on order. Rows with equal keys must stay on
    # one side of any split.
    groups: np.ndarray
    # How many independent observations each row is: 1 alone, 1/12 for each of 12 snapshots of a
    # subject, and 35 for a line of a frequency table with a weight of 35.
    observations: np.ndarray
    notes: list[Message]
    # As `groups`, but for copies and near copies alone, without the groups that the user named.
    copies: np.ndarray


def find_related_rows(
    sample: Labelled, columns: Sequence[Column], named_groups: np.ndarray | None = None
) -> RelatedRows:
    """Find copies, near copies and frequencies."""
    rows = len(sample.labels)
    cells = Cells.of(sample.batch, columns)
    keys = cells.row_keys()
    groups, observations = keys, np.ones(rows)
    if not are_distinct(keys):
        lines = Lines.of(cells, keys, sample.labels, np.ones(rows))
        is_copy = copied_lines(lines) & (lines.sizes > 1)
        together = (np.bincount(lines.patterns, is_copy)[lines.patterns] > 0)[lines.of_row]
        own = mixed(mixed(keys, sample.labels), sample.weights.astype(float).view(np.uint64))
        groups = np.where(together, keys, mixed(own, copy_numbers(own)))
        observations = np.where(is_copy, 1 / lines.sizes, 1)[lines.of_row]
    if sample.weights.max() > 1:
        lines = Lines.of(cells, keys, sample.labels, sample.weights)
        observations *= frequencies(lines, sample.weights)
    return RelatedRows(
        groups if named_groups is None else mixed(named_groups), observations, [], groups
    )
