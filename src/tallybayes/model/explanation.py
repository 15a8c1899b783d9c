"""Why each row got its answer: the base score, and what each column and pair added to it."""

import datetime as dt
from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.kernels.compiler import kernel
from tallybayes.model.model import Model
from tallybayes.terms.base import Columns, Words

if TYPE_CHECKING:
    import polars as pl

_WORDS_SHOWN = 4


class Reason(NamedTuple):
    """One part's evidence for a row's answer over the runner-up, in nats. Negative is against."""

    text: str
    strength: float
    training_rows: float


def part_name(part: Columns) -> str:
    return " × ".join(part)


def shown_cell(cell: Any) -> str:
    """A cell as its owner would write it."""
    if cell is None:
        return "(empty)"
    if isinstance(cell, dt.datetime) and cell.time() == dt.time():
        return str(cell.date())
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        is_year = 1900 <= cell <= 2100 and cell == int(cell)
        return f"{cell:.0f}" if is_year else f"{cell:,.12g}"
    return str(cell)


@dataclass(repr=False)
class Explanation:
    """`base + contributions.sum(axis=1)` is the model's log score for each row and class."""

    model: Model
    batch: Batch
    # The columns and pairs. A column's several terms are one part.
    parts: list[Columns]
    # Rows by parts by classes, in nats.
    contributions: np.ndarray

    def __repr__(self) -> str:
        rows, parts, classes = self.contributions.shape
        return f"<Explanation: {rows:,} rows x {parts:,} parts x {classes:,} classes>"

    @property
    def classes(self) -> list[Any]:
        return self.model.classes

    @property
    def base(self) -> np.ndarray:
        return self.model.base

    @property
    def names(self) -> list[str]:
        return list(map(part_name, self.parts))

    @cached_property
    def scores(self) -> np.ndarray:
        return self.base + self.contributions.sum(1)

    @cached_property
    def probabilities(self) -> np.ndarray:
        probabilities = self.scores.copy()
        self.model.normalise(probabilities)
        return probabilities

    @cached_property
    def training_rows(self) -> np.ndarray:
        """Rows by parts: how many training rows stand behind each contribution."""
        rows, model = np.zeros(self.contributions.shape[:2]), self.model
        for term, at in zip(model.scoring_terms, model.parts[1], strict=True) if len(rows) else ():
            rows[:, at] = np.maximum(rows[:, at], term.support(self.batch))
        return rows

    @cached_property
    def _words(self) -> dict[str, Words]:
        found = ((term.columns[0], term.words(self.batch)) for term in self.model.scoring_terms)
        return {name: words for name, words in found if words is not None}

    def rivals(self, chosen: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Each row's answer, the likeliest class unless `chosen`, and the best of the others."""
        chosen = self.probabilities.argmax(1) if chosen is None else chosen
        others = np.maximum(self.scores, np.finfo(float).min)
        others[np.arange(len(others)), chosen] = -np.inf
        return chosen, others.argmax(1)

    def reasons(
        self, count: int, chosen: np.ndarray | None = None, against: bool = False
    ) -> list[list[Reason]]:
        """Each row's strongest evidence for its answer; with `against`, on either side."""
        chosen, rival = self.rivals(chosen)
        every = np.arange(len(chosen))
        strengths = _gap(self.contributions[every, :, chosen], self.contributions[every, :, rival])
        ranks = np.abs(strengths) if against else strengths
        best = np.argsort(-ranks, axis=1, kind="stable")[:, :count]
        rows, places = np.nonzero(np.take_along_axis(ranks, best, 1) > 1e-12)
        parts = best[rows, places]
        found = strengths[rows, parts]
        texts = np.empty(len(rows), object)
        for part in np.unique(parts):
            at = np.flatnonzero(parts == part)
            sides = np.where(
                found[at] > 0,
                [chosen[rows[at]], rival[rows[at]]],
                [rival[rows[at]], chosen[rows[at]]],
            )
            texts[at] = self._describe(self.parts[part], rows[at], *sides)
        reasons: list[list[Reason]] = [[] for _ in every]
        support = self.training_rows[rows, parts].tolist()
        for row, *reason in zip(rows.tolist(), texts, found.tolist(), support, strict=True):
            reasons[row].append(Reason(*reason))
        return reasons

    def _describe(
        self, part: Columns, rows: np.ndarray, favoured: np.ndarray, other: np.ndarray
    ) -> list[str]:
        if part[0] not in self._words:
            batch = self.batch.take(rows)
            cells = (
                [f"{name} = {shown_cell(cell)}" for cell in batch.cells(name)] for name in part
            )
            return list(map(" and ".join, zip(*cells, strict=True)))
        words, texts = self._words[part[0]], []
        starts, stops = (np.searchsorted(words.rows, rows, side) for side in ("left", "right"))
        for start, stop, a, b in zip(starts, stops, favoured, other, strict=True):
            gaps = _gap(words.evidence[start:stop, a], words.evidence[start:stop, b])
            order = np.argsort(-gaps, kind="stable")[:_WORDS_SHOWN]
            best = words.names(words.ids[start + order[gaps[order] > 0]])
            texts.append(f"{part[0]}: {' · '.join(best) or 'the words it lacks'}")
        return texts

    def to_frame(self) -> "pl.DataFrame":
        """A tidy frame: row, part, value, class, contribution, training_rows."""
        import polars as pl

        rows, parts, classes = self.contributions.shape
        cells = {
            name: list(map(shown_cell, self.batch.cells(name)))
            if self.batch.column(name).type != "counts"
            else [""] * rows
            for name in dict.fromkeys(name for part in self.parts for name in part)
        }
        values = [
            ", ".join(row) for part in self.parts for row in zip(*map(cells.get, part), strict=True)
        ]
        row, part, label = np.indices((rows, parts, classes)).reshape(3, -1)
        return pl.DataFrame(
            {
                "row": row,
                "part": pl.Series(self.names, dtype=pl.String)[part],
                "value": pl.Series(values, dtype=pl.String)[part * rows + row],
                "class": pl.Series(self.classes, strict=False)[label],
                "contribution": self.contributions.ravel(),
                "training_rows": self.training_rows[row, part],
            }
        )

    def words(self) -> "pl.DataFrame":
        """The words that counted in text columns: row, column, word, class, contribution."""
        import polars as pl

        labels = pl.Series(self.classes, strict=False)
        none = np.zeros(0, np.int64)
        frames = []
        for name, words in (self._words or {"": Words(none, none, none * 1.0, list)}).items():
            # Each distinct word is spelled once.
            is_used = np.bincount(words.ids) > 0
            spelled = pl.Series(words.names(np.flatnonzero(is_used)), dtype=pl.String)
            places = (is_used.cumsum(dtype=np.uint32) - 1).take(words.ids)
            classes = np.tile(np.arange(len(labels), dtype=np.uint32), len(places))
            columns = {
                "row": words.rows.repeat(len(labels)),
                "word": spelled[places.repeat(len(labels))],
                "class": labels[classes],
                "contribution": words.evidence.ravel(),
            }
            frames.append(pl.DataFrame(columns).insert_column(1, pl.lit(name).alias("column")))
        return pl.concat(frames)


def _gap(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """The difference of two logs, where two zeros are a tie."""
    return np.subtract(ours, theirs, out=np.zeros(ours.shape), where=ours != theirs)


def explain(model: Model, batch: Batch, unknown: Set[str] = frozenset()) -> Explanation:
    """Explain the rows of a bound batch. The `unknown` columns give no evidence."""
    parts, places = model.parts
    if batch.rows and not unknown and places == [list(range(len(parts)))]:
        return Explanation(model, batch, parts, model.scoring_terms[0].split(batch))
    contributions = np.zeros((batch.rows, len(parts), len(model.classes)))
    for term, into in zip(model.scoring_terms, places, strict=True) if batch.rows else ():
        _add_parts(np.ascontiguousarray(term.split(batch)), np.array(into), contributions)
    contributions[:, [at for at, part in enumerate(parts) if not unknown.isdisjoint(part)]] = 0
    return Explanation(model, batch, parts, contributions)


@kernel
def _add_parts(evidence: np.ndarray, places: np.ndarray, contributions: np.ndarray) -> None:
    for row in range(evidence.shape[0]):
        for part in range(evidence.shape[1]):
            for k in range(evidence.shape[2]):
                contributions[row, places[part], k] += evidence[row, part, k]
