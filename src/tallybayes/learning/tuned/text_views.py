"""Naive Bayes evidence of one family of features, for each row from the other folds' tallies."""

import numpy as np
from msgspec.structs import replace

from tallybayes.learning.tuned.folds import TrainingRows
from tallybayes.terms.tuned.ngram_counts import NgramCounts
from tallybayes.text.keyed_table import KeyedRows, KeyedTable, add_spans, sum_by


def out_of_fold_views(
    blank: NgramCounts, shared: KeyedRows, row_masses: np.ndarray, rows: TrainingRows
) -> np.ndarray:
    """The sharp and the smooth view, as views by rows by classes.

    `shared` may lack the features that only one row has, since no other fold knows those.
    `row_masses` is the sum of each row's values, with all of its features.
    """
    entries = shared.entries
    codes, cells = shared.cells(rows.labels)
    amounts, masses = entries.weighted(rows.weights), row_masses * rows.weights
    total = KeyedTable(codes, sum_by(cells, amounts, len(codes)))
    total_masses = sum_by(rows.labels, masses, rows.classes)
    spans = total.spans(shared.keys)
    observations_per_weight = rows.observations.sum(dtype=float) / rows.weights.sum()

    views = np.zeros((2, len(rows.labels), rows.classes))
    for fold in rows.folds:
        held_out = entries.of_rows(fold)
        own = slice(held_out.bounds[0], held_out.bounds[-1])
        counts = total.values - sum_by(cells[own], amounts[own], len(codes))
        others = replace(
            blank,
            counts=total.with_values(np.maximum(counts, 0)),
            masses=total_masses - sum_by(rows.labels[fold], masses[fold], rows.classes),
        )
        other_rows = (rows.weights.sum() - rows.weights[fold].sum()) * observations_per_weight
        for view, evidence in zip(views, others.views(other_rows), strict=True):
            add_spans(*held_out, spans, total.classes, evidence, view[fold])
    return views
