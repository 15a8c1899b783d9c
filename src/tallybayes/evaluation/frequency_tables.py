"""A table of frequencies, where a row stands for many cases that were seen apart.

Holding such a row out whole would hide every case of it from training, so its cases are split.
"""

from dataclasses import replace

import numpy as np

from tallybayes.errors import Message
from tallybayes.evaluation.dataset import Dataset, label_codes
from tallybayes.evaluation.held_parts import HeldPart

# Larger frequencies are split into equal lots of cases, so that there are about this many cells.
_MOST_CELLS = 2_000_000


def case_by_case(dataset: Dataset) -> Dataset:
    """A table of frequencies with a row for each case; any other table as it is."""
    observations = dataset.survey.related.observations
    if not (dataset.held and dataset.survey.is_whole and observations.max() > 1):
        return dataset
    rows, *other_parts = (part.read() for part in dataset.source.parts)
    if other_parts or rows.weights is None:
        return dataset
    most_lots = max(_MOST_CELLS // (rows.batch.rows * rows.batch.width), 1)
    lots = np.ones(rows.batch.rows, np.int64)
    lots[label_codes(rows) >= 0] = np.clip(observations.round(), 1, most_lots)
    origins = np.repeat(np.arange(len(lots)), lots)
    weights = (rows.weights / lots)[origins]
    cases = replace(rows.take(origins), ids=np.arange(len(origins)), weights=weights)
    note = Message(
        "cases-split",
        "This is a table of counts, so the cases that a row counts are shared among the splits.",
    )
    source = replace(dataset.source, parts=[HeldPart(cases)], rows=len(origins))
    return replace(dataset, source=source, origins=origins, notes=[*dataset.notes, note])
