"""One pass that surveys a table: its classes, its categories, and a bounded sample of its rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, cast

import numpy as np

from tallybayes.checks.identifiers import (
    columns_to_watch,
    endless_identifiers,
    find_identifiers,
    left_out_notes,
)
from tallybayes.checks.leaks import notes_on_leaks, number_leaks
from tallybayes.checks.related_rows import RelatedRows, find_related_rows
from tallybayes.data.labelled import Labelled
from tallybayes.data.schema import NUMERIC_TYPES, Column
from tallybayes.data.source import Rows, Source
from tallybayes.errors import Message
from tallybayes.learning.drawing import Lottery, Piece
from tallybayes.learning.labels import classify
from tallybayes.learning.runners import Runner
from tallybayes.learning.tally import Tally, tally_classified, tidied, with_shares_rescaled
from tallybayes.locale.wording import translatable
from tallybayes.model.training import Training
from tallybayes.terms.classic.categorical import Categorical

# Number columns are tested for leaks on this many rows, and as many more of the rarer classes.
_LEAK_ROWS = 1000
# The model's summary picks its rows from this many.
_SUMMARY_ROWS = 4096


@dataclass
class Survey:
    """What is known of a table before anything is fitted to it."""

    # The table for any later pass. Its weights are rescaled if they summed to 1.
    source: Source
    # The classes and their counts over the whole table, with no terms.
    tally: Tally
    # The whole table's counts for the category columns that are kept.
    categories: Categorical | None
    # The columns to learn from, and why the others were left out.
    columns: list[Column]
    left_out: dict[str, str]
    # In the table's order, with the rows' own weights.
    sample: Labelled
    # The key of each sampled row's subject, if the user named the subjects.
    named_groups: np.ndarray | None
    notes: list[Message]
    # The user's `related` setting: "auto", "new" or "none".
    related_setting: str = "auto"

    @property
    def is_whole(self) -> bool:
        """True if the sample is every row."""
        return len(self.sample.labels) == self.tally.rows

    @property
    def stands_for(self) -> np.ndarray:
        """For each class, the table's weight over the sample's: rare classes are drawn more."""
        drawn = np.bincount(self.sample.labels, self.sample.weights, self.sample.classes)
        return self.tally.class_counts / drawn

    @cached_property
    def related(self) -> RelatedRows:
        """Which rows of the sample belong together."""
        search = self.related_setting != "none"
        return find_related_rows(self.sample, self.columns, self.named_groups, search=search)

    def training(self) -> Training:
        """Rows for the model's summary, weighted to stand for the table, whatever its order."""
        batch, labels, weights, classes = self.sample
        rows = np.argsort(self.related.own_keys)[:_SUMMARY_ROWS]
        weights = (weights * self.stands_for[labels])[rows]
        weights *= self.tally.class_counts.sum() / weights.sum()
        drawn = Training.drawn(
            Labelled(batch.take(rows), labels[rows], weights, classes), len(rows)
        )
        for sample in drawn.samples:
            sample.stands_for *= self.tally.rows / len(rows)
        drawn.independence = float(self.related.observations.mean())
        return drawn

    def leak_notes(self) -> list[Message]:
        """A note for each column that alone gives the label away."""
        tally = self.tally
        leaks = self.categories.leaks(tally.class_counts, tally.rows) if self.categories else {}
        if names := [column.name for column in self.columns if column.type in NUMERIC_TYPES]:
            rows = self._rows_for_leaks()
            numbers = self.sample.batch.take(rows).numbers(names)
            leaks |= number_leaks(names, numbers, self.sample.labels[rows])
        used = [column.name for column in self.columns]
        return notes_on_leaks(leaks, used, self.tally.target)

    def _rows_for_leaks(self) -> np.ndarray:
        """Some independent rows in a random order, with enough outside the largest class."""
        labels, keys = self.sample.labels, self.related.own_keys
        in_largest = labels == self.tally.class_counts.argmax()
        most = max(_LEAK_ROWS, 10 * self.sample.classes)
        chances = most / np.maximum(np.bincount(in_largest, minlength=2), 1)
        rows = np.flatnonzero(keys / 2.0**64 < chances[in_largest.astype(int)])
        # The low bits of a key say nothing of its chance, so they mix the classes.
        rows = rows[np.argsort(keys[rows].byteswap())]
        _, firsts = np.unique(self.related.copies[rows], return_index=True)
        return rows[np.sort(firsts)]


class _Progress(NamedTuple):
    """The tally of some parts, and the rows drawn from them."""

    tally: Tally
    pieces: list[Piece]


def survey(source: Source, runner: Runner, size: int, *, related: str = "auto") -> Survey:
    """Tally the classes and categories, find the identifiers, and sample about `size` rows."""
    left_out = endless_identifiers(source)
    columns = [column for column in source.columns if column.name not in left_out]
    names = [column.name for column in columns if column.type == "category"]
    terms = [Categorical(names)] if names else []
    lottery = Lottery.of(source, columns, size, runner)
    read = partial(_read_part, terms, source.target, columns_to_watch(source), lottery)
    join, stage = partial(_join, lottery), translatable("Sampling")
    tally, pieces = runner.reduce(read, join, source, stage)
    if rescaled := with_shares_rescaled(source, tally):
        source = rescaled
        tally, pieces = runner.reduce(read, join, source, stage)
    tally, into, notes = tidied(tally, source.columns, written=source.written)

    categories = cast(Categorical, tally.terms[0]) if names else None
    distinct_columns = categories.distinct_columns() if categories else []
    left_out |= find_identifiers(tally.numberings, distinct_columns, source.kinds)
    kept = [name for name in names if name not in left_out]
    if categories and kept != names:
        categories = categories.select(kept) if kept else None

    first_batch, *later_batches = (piece.batch for piece in pieces)
    sample = Labelled(
        first_batch.joined(*later_batches) if later_batches else first_batch,
        into.astype(np.int32)[np.concatenate([piece.labels for piece in pieces])],
        np.concatenate([piece.weights for piece in pieces]),
        len(tally.classes),
    )
    groups = [piece.groups for piece in pieces if piece.groups is not None]
    return Survey(
        source=source,
        tally=replace(tally, terms=[], numberings={}),
        categories=categories,
        columns=[column for column in columns if column.name not in left_out],
        left_out=left_out,
        sample=sample,
        named_groups=np.concatenate(groups) if groups else None,
        notes=source.notes + notes + left_out_notes(left_out),
        related_setting=related,
    )


def _read_part(
    terms: Sequence[Categorical], target: Column, watched: list[str], lottery: Lottery, rows: Rows
) -> _Progress:
    classified = classify(rows, (), target)
    tally = tally_classified(terms, 0, target, classified, watched)
    if not tally.rows:
        return _Progress(tally, [])
    batch, labels, weights, classes = classified.rows
    piece = Piece(batch, labels, weights, classified.ids, classified.groups)
    return _Progress(tally, lottery.thinned([piece], classes))


def _join(lottery: Lottery, earlier: _Progress, later: _Progress) -> _Progress:
    tally = earlier.tally.merged(later.tally)
    into = tally.places_of(later.tally.classes)
    pieces = earlier.pieces + [replace(piece, labels=into[piece.labels]) for piece in later.pieces]
    return _Progress(tally, lottery.thinned(pieces, len(tally.classes)) if pieces else [])
