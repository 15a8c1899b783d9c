"""A column that names the subjects, such as a customer's id that stands on all of their rows.

If a subject's rows share their label, the id would look like strong evidence, which no new subject
has. Once its rows are held out together, it is seen to be worth nothing.
"""

from collections.abc import Sequence

import numpy as np

from tallybayes.checks.cells import Cells
from tallybayes.checks.related.linking import Links, worth_in_group
from tallybayes.checks.related.repeats import DistinctRows, label_mixing
from tallybayes.data.hashing import EMPTY, are_distinct, cell_keys, mixed
from tallybayes.data.labelled import Labelled
from tallybayes.data.schema import Column

# Fewer values are branches or regions, which new rows will have too.
_FEWEST_SUBJECTS = 30
# A value with a larger share of the rows stands for no one subject, like "guest".
_MOST_OF_TABLE = 1 / 20
# This share of the rows must repeat an id, and labels must be so correlated within one.
_FEWEST_REPEATS, _LEAST_CORRELATION = 0.05, 0.5


def link_by_column(
    sample: Labelled, cells: Cells, own_keys: np.ndarray, candidates: Sequence[Column]
) -> tuple[Column, Links] | None:
    """The first of the `candidates` that names subjects, and the links among their rows."""
    rows = len(own_keys)
    for column in sorted(candidates, key=lambda column: column.name):
        if column.type == "category" and are_distinct(sample.batch.categories(column.name).codes):
            continue  # This saves hashing every value.
        ids = cell_keys(sample.batch, column)
        if are_distinct(ids):
            continue
        _, of_row, sizes = np.unique(ids, return_inverse=True, return_counts=True)
        is_subject = (ids != EMPTY) & (sizes[of_row] <= _MOST_OF_TABLE * rows)
        group_sizes = np.where(is_subject, sizes[of_row], 1)
        subjects = (1 / group_sizes).sum(where=is_subject)
        if subjects < _FEWEST_SUBJECTS or is_subject.sum() - subjects < _FEWEST_REPEATS * rows:
            continue
        keys = np.where(is_subject, mixed(ids), own_keys)
        correlation = 1 - label_mixing(DistinctRows.of(cells, keys, sample.labels, np.ones(rows)))
        if correlation >= _LEAST_CORRELATION:
            return column, Links(keys, worth_in_group(group_sizes, correlation))
    return None
