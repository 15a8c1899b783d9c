"""Whether a test table holds copies of training rows."""

import numpy as np

from tallybayes.checks.related_rows import find_related_rows
from tallybayes.data.batch import Batch
from tallybayes.data.labelled import Labelled
from tallybayes.data.schema import Column
from tallybayes.errors import Message
from tallybayes.evaluation.column_values import batch_of, column_values
from tallybayes.evaluation.dataset import Dataset, label_codes

# Fewer copies than this share of the test rows move no figure much.
_FEW_COPIES = 0.01


def overlap_notes(dataset: Dataset) -> list[Message]:
    """Compares the survey's sample of the training rows with the first part of the test table."""
    assert dataset.test
    training, columns = dataset.survey.sample, dataset.survey.columns
    test = next(iter(dataset.test.parts)).read()
    test = test.take(np.flatnonzero(label_codes(test) >= 0))
    if not (columns and test.batch.rows):
        return []
    classes = np.array([dataset.classes.index(label) for label in dataset.survey.tally.classes])
    labels = np.concatenate([classes[training.labels], label_codes(test)])
    batch = _joined(training.batch, test.batch, columns)
    both = Labelled(batch, labels, np.ones(batch.rows), len(dataset.classes))
    of_training, of_test = np.split(find_related_rows(both, columns).groups, [training.batch.rows])
    copies = int(np.isin(of_test, of_training).sum())
    if copies < max(_FEW_COPIES * len(of_test), 2):
        return []
    return [
        Message(
            "test-rows-overlap",
            "The test rows include copies of training rows ({copies:,} of {rows:,}), exact or "
            "near, which flatter the figures. Remove them from one side.",
            copies=copies,
            rows=len(of_test),
        )
    ]


def _joined(first: Batch, second: Batch, columns: list[Column]) -> Batch:
    """The rows of both, whatever holds them and in whatever order their columns stand."""
    if columns[0].type == "counts" or (type(first) is type(second) and first.names == second.names):
        return first.joined(second)
    values = {
        column.name: np.concatenate([column_values(first, column), column_values(second, column)])
        for column in columns
    }
    return batch_of(values, columns)
