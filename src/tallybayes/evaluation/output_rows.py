"""Every row with its split and its prediction, beside the cells as they were written."""

from collections.abc import Iterator
from typing import cast

import numpy as np
import polars as pl

from tallybayes.data.names import unused_name
from tallybayes.evaluation.cross_validation import (
    MOST_CLASSES_LISTED,
    CrossValidation,
    Predictions,
)
from tallybayes.evaluation.split_plan import SplitPlan
from tallybayes.io.file_inputs import FilePart


def answer_columns(validation: CrossValidation, predictions: Predictions) -> dict[str, pl.Series]:
    """A part's split, true label and predictions, as named columns."""
    classes = pl.Series(validation.dataset.classes, strict=False)
    columns = {}
    if validation.plan.splitting.repeats > 1:
        columns["repeat"] = pl.Series(np.full(len(predictions.labels), predictions.repeat + 1))
    # A row that takes no part has the fold and the label -1, which pick the last item.
    columns["split"] = pl.Series([*_fold_names(validation.plan), "left out"])[predictions.folds]
    columns["actual"] = classes.clone().extend_constant(None, 1).gather(predictions.labels)
    if len(validation.candidates) == 1:
        columns["prediction"] = classes.gather(predictions.chosen[0])
        columns["probability"] = pl.Series(predictions.confidence)
    else:
        for candidate, chosen in zip(validation.candidates, predictions.chosen, strict=True):
            columns[f"prediction_{candidate.key}"] = classes.gather(chosen)
    return columns


def rows_with_predictions(
    validation: CrossValidation, parts: Iterator[Predictions]
) -> Iterator[pl.DataFrame]:
    """The rows of the dataset's files, repeat after repeat, with their outcomes added."""
    dataset = validation.dataset
    chunks = [cast(FilePart, part).chunk for opened in dataset.opened for part in opened]
    # A test file may have other columns than the training file.
    names = list(dict.fromkeys(name for chunk in chunks for name in chunk.names))
    for number, predictions in enumerate(parts):
        # A file of one chunk is read once, however many repeats there are.
        if number == 0 or len(chunks) > 1:
            cells = chunks[number % len(chunks)].read_with_cells()[0]
            cells = cells if dataset.origins is None else cells[dataset.origins]
        empty = pl.repeat(None, cells.height, dtype=pl.String, eager=True)
        columns = {name: cells.get_column(name, default=empty) for name in names}
        answers = answer_columns(validation, predictions).items()
        for name, values in (*answers, *_probability_columns(validation, predictions)):
            columns[unused_name(name, columns)] = values
        yield pl.DataFrame(columns)


def _fold_names(plan: SplitPlan) -> list[str]:
    if plan.is_holdout:
        return ["train", "test"]
    tested = [f"fold {number}" for number in range(1, plan.folds + 1)]
    return ["train", *tested] if plan.time else tested


def _probability_columns(
    validation: CrossValidation, predictions: Predictions
) -> list[tuple[str, pl.Series]]:
    """Each class's probability or, with many classes, the true label's. None in a comparison."""
    classes = validation.dataset.classes
    if len(validation.candidates) > 1:
        return []
    labels = classes if len(classes) <= MOST_CLASSES_LISTED else ["actual"]
    return [
        (f"p_{label}", pl.Series(values, nan_to_null=True))
        for label, values in zip(labels, predictions.probabilities.T, strict=True)
    ]
