"""Predictions for tables of any size, and decisions that weigh the cost of a miss."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.data.frames import PolarsBatch
from tallybayes.data.source import part_ranges
from tallybayes.data.spelling import Matcher
from tallybayes.errors import TallyError, not_found, quoted
from tallybayes.io.atomic import refuse_overwrite
from tallybayes.learning.runners import Runner
from tallybayes.model.explanation import explain
from tallybayes.model.model import Model, Remarks

if TYPE_CHECKING:
    import polars as pl

    from tallybayes.io.parts import Part
    from tallybayes.io.reader import TypedFiles

# Explanations are made for this many rows x parts x classes at a time.
_EXPLAINED_CELLS = 2_000_000


def fill_rows(
    fill: Callable[[Batch, np.ndarray], Remarks], batch: Batch, classes: int, jobs: int | None
) -> tuple[np.ndarray, Remarks]:
    """Run a scoring method of a model over a bound batch, in threads if it is large."""
    out = np.empty((batch.rows, classes))
    ranges = part_ranges(batch)
    if len(ranges) == 1:
        return out, fill(batch, out)
    remarks = Runner(jobs).map(lambda rows: fill(batch.take(rows), out[rows]), ranges)
    return out, sum(remarks, Remarks())


def class_costs(classes: list[Any], costs: Mapping[Any, float] | None) -> np.ndarray | None:
    """What it costs to miss each class: 1, unless `costs` says otherwise."""
    if costs is not None and not hasattr(costs, "items"):
        raise TallyError('costs must name their labels.\nPass a mapping, such as {"fraud": 10}.')
    if costs is None or not (costs := dict(costs.items())):
        return None
    weights = np.ones(len(classes))
    for (label, cost), at in zip(
        costs.items(), Matcher(classes, True).find(list(costs)), strict=True
    ):
        if at < 0:
            raise not_found("label", label, classes, "costs")
        if not (isinstance(cost, Real) and 0 <= float(cost) < np.inf):
            raise TallyError(
                f"the cost of missing {quoted(label)} cannot be {cost}.\nUse a number, 0 or more."
            )
        weights[at] = cost
    return weights


def decide(probabilities: np.ndarray, costs: np.ndarray | None = None) -> np.ndarray:
    """For each row, the class with the lowest expected cost."""
    return (probabilities if costs is None else probabilities * costs).argmax(1)


def unused_name(name: str, taken: list[str]) -> str:
    """A name for a new column that overwrites none of the user's."""
    candidates = (f"{name}_{number}" if number > 1 else name for number in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate not in taken)


@dataclass
class FilePredictor:
    """Adds predictions to the rows of files, as they were written."""

    model: Model
    costs: np.ndarray | None = None
    reasons: int = 0
    # What has been met so far.
    rows: int = 0
    remarks: Remarks = field(default_factory=Remarks)

    def frames(self, files: "TypedFiles", runner: Runner) -> Iterator["pl.DataFrame"]:
        """A frame for each part, in order."""
        return self._counted(runner.map(self._work, files.parts), files, runner)

    def write_apart(
        self,
        files: "TypedFiles",
        runner: Runner,
        pattern: Path,
        verbatim: bool,
        inputs: Sequence[str | Path],
    ) -> None:
        """Write each part where it is scored, with its number for the * in the file name."""
        names = (pattern.name.replace("*", f"{at:05}") for at in range(len(files.parts)))
        paths = [pattern.absolute().with_name(name) for name in names]
        for path in paths:
            refuse_overwrite(path, inputs)
        write = partial(_write_part, self._work, verbatim)
        results = runner.map(write, list(zip(files.parts, paths, strict=True)))
        deque(self._counted(results, files, runner), maxlen=0)

    @property
    def _work(self) -> Callable[["Part"], Any]:
        return partial(_predict_part, self.model, self.costs, self.reasons)

    def _counted(
        self, results: Iterable[Any], files: "TypedFiles", runner: Runner
    ) -> Iterator[Any]:
        with_rows = ((result[0], result) for result in results)
        for rows, remarks, frame in runner.reported(with_rows, "Predicting", files.estimated_rows):
            self.rows += rows
            self.remarks += remarks
            yield frame


def _write_part(
    predict: Callable[["Part"], Any], verbatim: bool, job: tuple["Part", Path]
) -> tuple[int, Remarks, None]:
    from tallybayes.io.output import write_table

    rows, remarks, frame = predict(job[0])
    write_table([frame], job[1], verbatim=verbatim)
    return rows, remarks, None


def _predict_part(
    model: Model, costs: np.ndarray | None, reasons: int, part: "Part"
) -> tuple[int, Remarks, "pl.DataFrame"]:
    import polars as pl

    cells, typed = part.read_with_cells()
    # A model that uses no column still needs to know the number of rows.
    frame = typed if typed.width else cells
    batch = model.schema.bind(PolarsBatch(frame, frame.columns))
    probabilities = np.empty((batch.rows, len(model.classes)))
    remarks = model.probabilities(batch, probabilities)
    chosen = decide(probabilities, costs)
    added = {"prediction": pl.Series(model.classes, strict=False).gather(chosen)}
    for label, values in zip(model.classes, probabilities.T, strict=True):
        added[unused_name(f"p_{label}", list(added))] = pl.Series(values)
    for rank, texts in enumerate(_reason_columns(model, batch, chosen, reasons), 1):
        added[f"reason_{rank}"] = pl.Series(texts, dtype=pl.String)
    names = list(cells.columns)
    for name in added:
        names.append(unused_name(name, names))
    columns = [
        column.alias(name)
        for column, name in zip(added.values(), names[cells.width :], strict=True)
    ]
    return batch.rows, remarks, cells.hstack(columns)


def _reason_columns(
    model: Model, batch: Batch, chosen: np.ndarray, count: int
) -> list[list[str | None]]:
    columns: list[list[str | None]] = [[] for _ in range(count)]
    if not (count and batch.rows):
        return columns
    # A text has a line of evidence for each word and pair: about one for each character.
    texts = (batch.texts(name) for name in model.schema.used if batch.column(name).type == "text")
    lines = len(model.parts[0]) + sum(sum(map(len, it)) for it in texts) // batch.rows
    step = max(_EXPLAINED_CELLS // (max(lines, 1) * len(model.classes)), 1)
    for start in range(0, batch.rows, step):
        rows = slice(start, start + step)
        found = explain(model, batch.take(rows)).reasons(count, chosen[rows])
        for rank, column in enumerate(columns):
            column += [reasons[rank].text if rank < len(reasons) else None for reasons in found]
    return columns
