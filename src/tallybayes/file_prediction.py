"""Predictions, probabilities and reasons, added to the rows of files of any size."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tallybayes.data.batch import Batch
from tallybayes.data.containers import as_batch
from tallybayes.data.spelling import unused_names
from tallybayes.decisions import DecisionRule, find_classes
from tallybayes.errors import Option, translatable
from tallybayes.explain.explanation import explain_in_pieces
from tallybayes.io.destinations import numbered_paths, remove_stale_parts
from tallybayes.io.output import write_table
from tallybayes.io.typed_chunks import TypedChunk
from tallybayes.io.typed_files import TypedFiles
from tallybayes.learning.runners import Runner
from tallybayes.model.model import Model
from tallybayes.model.remarks import Remarks
from tallybayes.prediction import score_rows

_DEFAULT_REASONS = 3
# A part's number of rows, what scoring met in them, and the rows with their predictions.
_Predicted = tuple[int, Remarks, pl.DataFrame]


class FilePredictor:
    """Adds predictions to the rows of files, which are otherwise kept as they were written.

    The added columns are `prediction`; `p_LABEL` for each class, or with a rule's `top`, `top_1`,
    `p_top_1` and so on; and `reason_1` and so on. Reasons for a given label come with their size
    in log odds, as `strength_1` and so on. It can be pickled, to run on a cluster.
    """

    def __init__(self, model: Model, rule: DecisionRule, reasons: int, reasons_for: Any) -> None:
        self.model, self.rule, self.reasons = model, rule, reasons
        # The class that all reasons are for. None is each row's prediction.
        self._favoured = None
        if reasons_for is not None:
            option = Option("--reasons-for", "label")
            (self._favoured,) = find_classes(model.classes, [reasons_for], option)
            self.reasons = reasons or _DEFAULT_REASONS
        # What has been met so far.
        self.rows, self.remarks = 0, Remarks()

    def frames(self, files: TypedFiles, runner: Runner) -> Iterator[pl.DataFrame]:
        """A frame for each part, in order."""
        return self._counted(runner.map(self._predict, files.parts), files, runner)

    def write_apart(self, files: TypedFiles, runner: Runner, pattern: Path, verbatim: bool) -> None:
        """Write each part where it is scored, with its number for the * in the file name."""
        jobs = list(zip(files.parts, numbered_paths(pattern), strict=False))
        write = partial(self._write, verbatim=verbatim, numeric=files.numeric)
        deque(self._counted(runner.map(write, jobs), files, runner), maxlen=0)
        remove_stale_parts(pattern, len(jobs))

    def _counted(
        self, results: Iterator[_Predicted], files: TypedFiles, runner: Runner
    ) -> Iterator[pl.DataFrame]:
        sized, stage = ((own[0], own) for own in results), translatable("Predicting")
        for rows, remarks, frame in runner.reported(sized, stage, files.estimated_rows):
            self.rows += rows
            self.remarks += remarks
            yield frame

    def _predict(self, chunk: TypedChunk) -> _Predicted:
        cells, typed = chunk.read_with_cells()
        # A model that uses no column still needs to know the number of rows.
        frame = typed if typed.width else cells
        batch = self.model.schema.bind(as_batch(frame))
        probabilities, remarks = score_rows(self.model, Model.probabilities, batch, jobs=1)
        chosen = self.rule.decide(probabilities)
        added = self._answers(probabilities, chosen) + self._reasons(batch, probabilities, chosen)
        names = unused_names((column.name for column in added), cells.columns)
        return batch.rows, remarks, cells.hstack(list(map(pl.Series.alias, added, names)))

    def _write(self, job: tuple[TypedChunk, Path], **how: Any) -> _Predicted:
        rows, remarks, frame = self._predict(job[0])
        write_table([frame], job[1], **how)
        return rows, remarks, frame.clear()

    def _answers(self, probabilities: np.ndarray, chosen: np.ndarray) -> list[pl.Series]:
        labels = pl.Series(self.model.classes, strict=False)
        decisions = pl.Series("prediction", self.rule.decisions(self.model.classes), strict=False)
        prediction = decisions[chosen]
        if self.rule.abstain:
            prediction = prediction.set(pl.Series(~self.rule.answers(probabilities, chosen)), None)
        columns = [prediction]
        if not self.rule.top:
            for label, values in zip(self.model.classes, probabilities.T, strict=True):
                columns.append(pl.Series(f"p_{label}", values))
        for rank, classes in enumerate(self.rule.likeliest(probabilities).T, 1):
            columns.append(labels[classes].alias(f"top_{rank}"))
            columns.append(
                pl.Series(f"p_top_{rank}", probabilities[np.arange(len(classes)), classes])
            )
        return columns

    def _reasons(
        self, batch: Batch, probabilities: np.ndarray, chosen: np.ndarray
    ) -> list[pl.Series]:
        if not self.reasons:
            return []
        # A decision that is no label has no reasons, so it gets those of the likeliest class.
        favoured = np.where(chosen < len(self.model.classes), chosen, probabilities.argmax(1))
        if self._favoured is not None:
            favoured[:] = self._favoured
        texts = np.full((self.reasons, batch.rows), None)
        strengths = np.full(texts.shape, np.nan)
        for rows, explanation in explain_in_pieces(self.model, batch):
            found = explanation.reason_table(self.reasons, favoured[rows])
            places = found.ranks, rows.start + found.rows
            texts[places], strengths[places] = found.texts, found.strengths
        columns = []
        for rank in range(self.reasons):
            columns.append(pl.Series(f"reason_{rank + 1}", texts[rank].tolist(), pl.String))
            if self._favoured is not None:
                columns.append(pl.Series(f"strength_{rank + 1}", strengths[rank], nan_to_null=True))
        return columns
