"""One pass that surveys a table: its classes, its categories, and a bounded sample of its rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from tallybayes.checks.identifiers import (
    copied_row_numbers,
    endless_identifiers,
    identifiers,
    left_out_notes,
    watch_for_row_numbers,
    without,
)
from tallybayes.checks.related_rows import RelatedRows, find_related_rows
from tallybayes.data.batch import Batch
from tallybayes.data.hashing import shuffled_ranks
from tallybayes.data.labelled import Labelled
from tallybayes.data.schema import Column
from tallybayes.data.source import Rows, Source
from tallybayes.learning.labels import classify
from tallybayes.learning.runners import Runner
from tallybayes.learning.tally import Tally, tally_classified, tidied
from tallybayes.terms.classic.categorical import Categorical

# A rare class keeps this many rows, if that adds no more than a quarter to the sample.
_RARE_ROWS = 1000


@dataclass
class Survey:
    # The classes and their counts over the whole table, with no terms.
    tally: Tally
    # The whole table's counts for the category columns that are kept.
    categories: Categorical | None
    # The columns to learn from, and why the others were left out.
    columns: list[Column]
    left_out: dict[str, str]
    # In the table's order, with the rows' own weights.
    sample: Labelled
    notes: list[str]
    # The key of each sampled row's subject, if the user named the subjects.
    named_groups: np.ndarray | None = None

    @cached_property
    def related(self) -> RelatedRows:
        """Which rows of the sample belong together."""
        return find_related_rows(self.sample, self.columns, self.named_groups)

    @property
    def is_whole(self) -> bool:
        """True if the sample is every row."""
        return len(self.sample.labels) == self.tally.rows

    @property
    def stands_for(self) -> np.ndarray:
        """For each class, the table's weight over the sample's: rare classes are drawn more."""
        drawn = np.bincount(self.sample.labels, self.sample.weights, self.sample.classes)
        return self.tally.class_counts / drawn


class _Drawn(NamedTuple):
    tally: Tally
    batch: Batch
    labels: np.ndarray
    weights: np.ndarray
    # Each row's fixed place in a shuffle of the table, from 0 to 1.
    ranks: np.ndarray
    groups: np.ndarray

    def thinned(self, size: int, rate: float) -> "_Drawn":
        """The rows that rank below `rate`, and the first few of each class."""
        if rate >= 1 and len(self.ranks) <= 2 * size:
            return self
        keep = self.ranks < rate
        if np.count_nonzero(keep) > 2 * size:
            # The table was much longer than its estimate.
            keep = self.ranks < np.partition(self.ranks, 2 * size)[2 * size]
        classes = len(self.tally.classes)
        least = max(min(_RARE_ROWS, size // (4 * classes or 1)), 1)
        for label in np.flatnonzero(np.bincount(self.labels, keep, classes) < least):
            rows = np.flatnonzero(self.labels == label)
            keep[rows[np.argpartition(self.ranks[rows], min(least, len(rows)) - 1)[:least]]] = True
        if keep.all():
            return self
        rows = np.flatnonzero(keep)
        return _Drawn(self.tally, self.batch.take(rows), *(values[rows] for values in self[2:]))


def survey(source: Source, runner: Runner, size: int) -> Survey:
    """Sample about `size` rows from all over the table, and the same rows wherever it runs."""
    left_out = endless_identifiers(source)
    names = [c.name for c in source.columns if c.type == "category" and c.name not in left_out]
    terms = [*([Categorical(names)] if names else []), *watch_for_row_numbers(source)]
    rate = size / max(source.rows, 1)
    draw, join = partial(_draw, terms, source.target, size, rate), partial(_join, size, rate)
    drawn = runner.reduce(draw, join, source, "Sampling")
    tally, into, notes = tidied(drawn.tally, source.columns, written=source.written)
    left_out |= identifiers(tally.terms or (), source.kinds)
    columns = [column for column in source.columns if column.name not in left_out]
    left_out |= copied_row_numbers(drawn.batch, columns, source.kinds)
    kept = without(tally.terms or (), left_out)
    tally.terms = []
    return Survey(
        tally,
        next((term for term in kept if isinstance(term, Categorical)), None),
        [column for column in columns if column.name not in left_out],
        left_out,
        Labelled(
            drawn.batch, into.astype(np.int32)[drawn.labels], drawn.weights, len(tally.classes)
        ),
        source.notes + notes + left_out_notes(left_out),
        drawn.groups if drawn.groups.any() else None,
    )


def _draw(terms: Sequence[Any], target: Column, size: int, rate: float, rows: Rows) -> _Drawn:
    classified = classify(rows, (), target)
    tally = tally_classified(terms, 0, target, classified)
    groups = np.zeros(len(classified.ids), np.uint64) if rows.groups is None else classified.groups
    ranks = shuffled_ranks(classified.ids)
    return _Drawn(tally, *classified.rows[:3], ranks, groups).thinned(size, rate)


def _join(size: int, rate: float, a: _Drawn, b: _Drawn) -> _Drawn:
    tally = a.tally.merged(b.tally)
    place = {label: at for at, label in enumerate(tally.classes)}
    moved = np.array([place[label] for label in b.tally.classes], np.int32)[b.labels]
    arrays = zip(a[2:], (moved, b.weights, b.ranks, b.groups), strict=True)
    return _Drawn(tally, a.batch.joined(b.batch), *map(np.concatenate, arrays)).thinned(size, rate)
