"""A watch on number columns that may be row numbers. It gives no evidence.

A row number holds distinct, nearly consecutive integers. To tell that in bounded memory, and
whatever the order of the rows, each suspect keeps its count, its largest value, and the values
that lie within a short window of its smallest.
"""

from typing import Self

import msgspec
import numpy as np
from msgspec.structs import replace

from tallybayes.data.batch import Batch
from tallybayes.data.labelled import Labelled
from tallybayes.kernels.validation import require
from tallybayes.terms.base import ClassicTerm, Columns

MIN_ROWS = 20
# In fewer rows, consecutive integers may be a measurement, unless their name says otherwise.
_NAMES = ("id", "rid", "no", "no.", "#", "index", "row", "编号", "序号", "学号")
_MIN_NAMED_ROWS = 5
_WINDOW = 512
_HEAD = 256
# A training split keeps as little as 30% of a file's row numbers.
_MIN_DENSITY = 0.25
# Chance would have made this many repeats in the window, so their absence means something.
_EXPECTED_REPEATS = 7


class Run(msgspec.Struct, forbid_unknown_fields=True):
    rows: int
    highest: float
    lowest: list[float]

    def counts_rows(self) -> bool:
        return self.rows >= _MIN_NAMED_ROWS and self.highest - self.lowest[0] + 1 == self.rows

    def is_serial(self) -> bool:
        if self.rows < MIN_ROWS or not self.lowest:
            return False
        span = self.highest - self.lowest[0] + 1
        seen, window = len(self.lowest), min(span, _WINDOW)
        return (
            _MIN_DENSITY * span <= self.rows <= span
            and seen**2 >= 2 * _EXPECTED_REPEATS * window
            and np.mean(np.diff(self.lowest) == 1) >= _MIN_DENSITY / 2
        )


def are_serial(values: np.ndarray) -> bool:
    """Whether some whole numbers are distinct and nearly consecutive."""
    run = _run(len(values), values.max(initial=-np.inf), values)
    return bool(run and run.is_serial())


def _run(rows: int, highest: float, values: np.ndarray) -> Run | None:
    """None if the values show that the column is no row number."""
    if not len(values):
        return Run(0, 0, [])
    lowest = np.sort(values[values < values.min() + _WINDOW])
    if not len(lowest) or not np.diff(lowest).all():
        return None
    return Run(rows, float(highest), lowest.tolist())


class Serials(ClassicTerm, tag="serials"):
    """`columns` are the suspects; a column that is cleared drops out for good."""

    runs: list[Run] = []  # noqa: RUF012

    def found(self) -> list[str]:
        return [
            name
            for name, run in zip(self.columns, self.runs, strict=True)
            if run.is_serial() or (name.strip().casefold() in _NAMES and run.counts_rows())
        ]

    def parts(self) -> list[Columns]:
        return []

    def _holding(self, runs: dict[str, Run | None]) -> Self:
        kept = {name: run for name, run in runs.items() if run}
        return replace(self, columns=list(kept), runs=list(kept.values()))

    def tally(self, rows: Labelled) -> Self:
        runs: dict[str, Run | None] = {}
        for name in self._suspects(rows.batch):
            values = rows.batch.numbers([name])[:, 0]
            values = values[np.isfinite(values)]
            if (values == np.floor(values)).all():
                runs[name] = _run(len(values), values.max(initial=-np.inf), values)
        return self._holding(runs)

    def _suspects(self, batch: Batch) -> list[str]:
        """Nearly every column is cleared by a fraction or a few repeats in its first rows."""
        if not self.columns:
            return []
        head = (batch.take(slice(_HEAD)) if batch.rows > _HEAD else batch).numbers(self.columns)
        whole = np.flatnonzero(~(head > np.floor(head)).any(0))
        if not len(whole):
            return []
        ordered = np.sort(head[:, whole], axis=0)
        repeats = (ordered[1:] == ordered[:-1]).sum(0)
        return [self.columns[at] for at in whole[repeats <= _HEAD // 50]]

    def merged(self, other: Self) -> Self:
        theirs = dict(zip(other.columns, other.runs, strict=True))
        runs = {}
        for name, ours in zip(self.columns, self.runs, strict=True):
            if name in theirs:
                both = [run for run in (ours, theirs[name]) if run.rows]
                runs[name] = _run(
                    sum(run.rows for run in both),
                    max((run.highest for run in both), default=0),
                    np.array(ours.lowest + theirs[name].lowest),
                )
        return self._holding(runs)

    def regrouped(self, into: np.ndarray, classes: int) -> Self:
        return self

    def select(self, names: list[str]) -> Self:
        runs = dict(zip(self.columns, self.runs, strict=True))
        return replace(self, columns=names, runs=[runs[name] for name in names])

    def check(self, classes: int) -> None:
        require(len(self.runs) == len(self.columns), "a watched column has no record")
        require(all(run.lowest or not run.rows for run in self.runs), "a record has no values")
