"""Every row with its split and its prediction, beside the cells as they were written."""

from collections.abc import Iterator
from typing import cast

import numpy as np
import polars as pl

from tallybayes.evaluation.cross_validation import Predicted, Trial
from tallybayes.io.file_inputs import FilePart
from tallybayes.prediction import unused_name


def outcomes(trial: Trial, predicted: Predicted) -> dict[str, pl.Series]:
    """A part's split, true label and predictions, as named columns."""
    plan, classes = trial.plan, pl.Series(trial.table.classes, strict=False)
    folds = [f"fold {number}" for number in range(1, plan.folds + 1)]
    names = ["train", "test"] if plan.is_holdout else ["train"] * bool(plan.splitting.time) + folds
    # Position -1 is for the rows that have no label, or take no part.
    columns = {
        "split": pl.Series([*names, "left out"]).gather(predicted.blocks),
        "actual": classes.clone().extend_constant(None, 1).gather(predicted.labels),
    }
    if plan.splitting.repeats > 1:
        repeat = pl.Series(np.full(len(predicted.labels), predicted.repeat + 1))
        columns = {"repeat": repeat} | columns
    if len(trial.candidates) == 1:
        chosen, confidence = predicted.chosen[0], predicted.confidence[0]
        return columns | {
            "prediction": classes.gather(chosen),
            "probability": pl.Series(confidence),
        }
    for candidate, chosen in zip(trial.candidates, predicted.chosen, strict=True):
        columns[f"prediction_{candidate.key}"] = classes.gather(chosen)
    return columns


def with_cells(trial: Trial, predictions: Iterator[Predicted]) -> Iterator[pl.DataFrame]:
    """The rows of the trial's files, round after round, with their outcomes added."""
    pieces = [cast(FilePart, part).chunk for parts in trial.table.opened for part in parts]
    # A test file may have other columns than the training file.
    names = list(dict.fromkeys(name for piece in pieces for name in piece.names))
    for number, predicted in enumerate(predictions):
        if number == 0 or len(pieces) > 1:
            cells = pieces[number % len(pieces)].read_with_cells()[0]
            cells = cells if trial.table.origins is None else cells[trial.table.origins]
        empty = pl.repeat(None, cells.height, dtype=pl.String, eager=True)
        columns = {name: cells.get_column(name, default=empty) for name in names}
        for name, values in outcomes(trial, predicted).items():
            columns[unused_name(name, list(columns))] = values
        yield pl.DataFrame(columns)
