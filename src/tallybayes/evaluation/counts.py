"""A table of counts, where a row stands for many that were seen apart.

Holding such a row out whole would hide every case of it from training, so its count is dealt out.
"""

from dataclasses import replace

import numpy as np

from tallybayes.data.hashing import are_distinct, row_keys
from tallybayes.evaluation.duplicates import with_labels
from tallybayes.evaluation.table import HeldPart, Table

# Larger counts are dealt in equal lots, so that there are about this many cells in all.
_MOST_CELLS = 2_000_000


def one_by_one(table: Table) -> Table:
    """A table of counts with a row for each that was counted; any other table as it is."""
    if not (table.held and table.survey.columns):
        return table
    rows, *more = (part.read() for part in table.source.parts)
    if more or rows.weights is None or rows.labels is None or rows.weights.max() <= 1:
        return table
    labels, weights = rows.labels.codes, rows.weights
    usable = labels >= 0
    keys = row_keys([rows.batch], table.survey.columns)[usable]
    # Each line is listed once for each label, and most have several labels.
    is_listed_once = are_distinct(with_labels(keys, labels[usable]))
    is_mixed = len(np.unique_counts(keys).values) <= 0.75 * len(keys)
    if not (is_listed_once and is_mixed and (weights == weights.round()).all()):
        return table
    most = max(_MOST_CELLS // (len(labels) * rows.batch.width), 1)
    lots = np.where(usable, np.minimum(weights, most), 1).astype(np.int64)
    origins = np.repeat(np.arange(len(lots)), lots)
    dealt = replace(
        rows.take(origins), ids=np.arange(len(origins)), weights=(weights / lots)[origins]
    )
    note = "This is a table of counts, so what each row counts is dealt among the splits."
    source = replace(table.source, parts=[HeldPart(dealt)], rows=len(origins))
    return replace(table, source=source, origins=origins, notes=[*table.notes, note])
