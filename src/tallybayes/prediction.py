"""Probabilities, decisions and reasons for tables of any size, in memory or in files."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import add
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.data.names import unused_names
from tallybayes.data.source import Rows, Source, part_ranges
from tallybayes.decisions import DecisionRule, find_classes
from tallybayes.errors import Option, TallyError
from tallybayes.explain.explanation import explain_in_pieces
from tallybayes.learning.runners import Runner
from tallybayes.locale.wording import translatable
from tallybayes.model.model import Model
from tallybayes.model.remarks import Remarks

if TYPE_CHECKING:
    import polars as pl

    from tallybayes.io.typed_files import TypedChunk, TypedFiles

Output = TypeVar("Output")
# A method of the model that fills rows by classes, such as `Model.probabilities`.
Scoring = Callable[[Model, Batch, np.ndarray], Remarks]

# The most probabilities that one thread works on at a time. Written as text, they take 10 MB.
PROBABILITIES_AT_A_TIME = 500_000
_DEFAULT_REASONS = 3


def score_rows(
    model: Model, scoring: Scoring, batch: Batch, jobs: int | None
) -> tuple[np.ndarray, Remarks]:
    """Rows by classes for a bound batch."""
    out = np.empty((batch.rows, len(model.classes)))
    return out, _in_threads(lambda part, rows: scoring(model, part, out[rows]), model, batch, jobs)


def decide_rows(
    model: Model, rule: DecisionRule, batch: Batch, jobs: int | None
) -> tuple[np.ndarray, Remarks]:
    """Each row's decision. Only a few rows' probabilities are held at a time."""
    chosen = np.empty(batch.rows, np.int64)

    def decide(part: Batch, rows: slice) -> Remarks:
        probabilities = np.empty((part.rows, len(model.classes)))
        remarks = model.probabilities(part, probabilities)
        chosen[rows] = rule.decide(probabilities)
        return remarks

    return chosen, _in_threads(decide, model, batch, jobs)


def accuracy(model: Model, source: Source, runner: Runner) -> tuple[float, Remarks]:
    """The weighted share of the labelled rows whose likeliest class is their label."""
    stage = translatable("Predicting")
    by_part = runner.reduce(partial(_right_answers, model), add, source, stage)
    right, labelled, remarks = zip(*by_part, strict=True)
    if not sum(labelled):
        raise TallyError("nothing-to-score", "no row has a label.\nPass at least one that has.")
    return float(sum(right) / sum(labelled)), sum(remarks, Remarks())


def _right_answers(model: Model, rows: Rows) -> list[tuple[float, float, Remarks]]:
    # A label that the model lacks comes after its classes, and so is never the answer.
    rows = rows.with_classes(model.classes, model.schema.target.fold).counted()
    chosen, remarks = decide_rows(model, DecisionRule(), rows.batch, jobs=1)
    return [((rows.weights * (chosen == rows.labels)).sum(), rows.weights.sum(), remarks)]


def _in_threads(
    work: Callable[[Batch, slice], Remarks], model: Model, batch: Batch, jobs: int | None
) -> Remarks:
    step = _most_rows(model)
    ranges = [
        slice(start, min(start + step, rows.stop))
        for rows in part_ranges(batch)
        for start in range(rows.start, rows.stop, step)
    ]
    if len(ranges) < 2:
        remarks = work(batch, slice(None))
    else:
        remarks = sum(
            Runner(jobs).map(lambda rows: work(batch.take(rows), rows), ranges), Remarks()
        )
    remarks.cells = model.coverage.inspect(batch)
    return remarks


def _most_rows(model: Model) -> int:
    return PROBABILITIES_AT_A_TIME // len(model.classes)


class FilePredictor:
    """Adds predictions to the rows of files, which are otherwise kept as they were written.

    The added columns are `prediction`; `p_LABEL` for each class, or with a rule's `top`, `top_1`,
    `p_top_1` and so on; and `reason_1` and so on. Reasons for a given label come with their size
    in log odds, as `strength_1` and so on.
    """

    def __init__(
        self,
        model: Model,
        rule: DecisionRule | None = None,
        reasons: int = 0,
        reasons_for: Any = None,
    ) -> None:
        favoured = None
        if reasons_for is not None:
            (favoured,) = find_classes(
                model.classes, [reasons_for], Option("--reasons-for", "label")
            )
            reasons = reasons or _DEFAULT_REASONS
        self._scorer = _ChunkScorer(model, rule or DecisionRule(), reasons, favoured)
        # The most rows that a part of the files should have, so that its output stays small.
        self.max_rows = _most_rows(model)
        # What has been met so far.
        self.rows = 0
        self.remarks = Remarks()

    def frames(self, files: "TypedFiles", runner: Runner) -> Iterator["pl.DataFrame"]:
        """A frame for each part, in order."""
        return self._counted(runner.map(self._scorer.predict, files.parts), files, runner)

    def write_apart(
        self, files: "TypedFiles", runner: Runner, pattern: Path, verbatim: bool
    ) -> None:
        """Write each part where it is scored, with its number for the * in the file name."""
        from tallybayes.io.destinations import numbered_paths, remove_stale_parts

        paths = numbered_paths(pattern, len(files.parts))
        jobs = list(zip(files.parts, paths, strict=True))
        results = runner.map(partial(self._scorer.write, verbatim, files.numeric), jobs)
        deque(self._counted(results, files, runner), maxlen=0)
        remove_stale_parts(pattern, len(paths))

    def _counted(
        self, results: Iterable[tuple[int, Remarks, Output]], files: "TypedFiles", runner: Runner
    ) -> Iterator[Output]:
        with_rows = ((result[0], result) for result in results)
        stage = translatable("Predicting")
        for rows, remarks, output in runner.reported(with_rows, stage, files.estimated_rows):
            self.rows += rows
            self.remarks += remarks
            yield output


@dataclass
class _ChunkScorer:
    """The work on one part of a file. It can be pickled, to run on a cluster."""

    model: Model
    rule: DecisionRule
    reasons: int
    # The class that all reasons are for. None is each row's prediction.
    favoured: int | None

    def predict(self, chunk: "TypedChunk") -> tuple[int, Remarks, "pl.DataFrame"]:
        from tallybayes.data.containers.polars import PolarsBatch

        cells, typed = chunk.read_with_cells()
        # A model that uses no column still needs to know the number of rows.
        frame = typed if typed.width else cells
        batch = self.model.schema.bind(PolarsBatch(frame, frame.columns))
        probabilities, remarks = score_rows(self.model, Model.probabilities, batch, jobs=1)
        chosen = self.rule.decide(probabilities)
        added = self._answers(probabilities, chosen) + self._reasons(batch, probabilities, chosen)
        names = unused_names((column.name for column in added), cells.columns)
        renamed = [column.alias(name) for column, name in zip(added, names, strict=True)]
        return batch.rows, remarks, cells.hstack(renamed)

    def write(
        self, verbatim: bool, numeric: Collection[str], job: tuple["TypedChunk", Path]
    ) -> tuple[int, Remarks, None]:
        from tallybayes.io.output import write_table

        chunk, path = job
        rows, remarks, frame = self.predict(chunk)
        write_table([frame], path, verbatim=verbatim, numeric=numeric)
        return rows, remarks, None

    def _answers(self, probabilities: np.ndarray, chosen: np.ndarray) -> list["pl.Series"]:
        import polars as pl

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
    ) -> list["pl.Series"]:
        import polars as pl

        if not self.reasons:
            return []
        # A decision that is no label has no reasons, so it gets those of the likeliest class.
        favoured = np.where(chosen < len(self.model.classes), chosen, probabilities.argmax(1))
        if self.favoured is not None:
            favoured[:] = self.favoured
        texts = np.full((self.reasons, batch.rows), None)
        strengths = np.full(texts.shape, np.nan)
        for rows, explanation in explain_in_pieces(self.model, batch):
            found = explanation.reason_table(self.reasons, favoured[rows])
            places = found.ranks, rows.start + found.rows
            texts[places], strengths[places] = found.texts, found.strengths
        columns = []
        for rank in range(self.reasons):
            columns.append(pl.Series(f"reason_{rank + 1}", texts[rank].tolist(), pl.String))
            if self.favoured is not None:
                columns.append(pl.Series(f"strength_{rank + 1}", strengths[rank], nan_to_null=True))
        return columns
