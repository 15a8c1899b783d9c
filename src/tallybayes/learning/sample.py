"""One pass that surveys a table: its classes, its categories, and a bounded sample of its rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import add
from typing import cast

import numpy as np

from tallybayes.checks.identifiers import find_identifiers, with_left_out_notes
from tallybayes.checks.leaks import notes_on_leaks, number_leaks
from tallybayes.checks.related_rows import RelatedRows, find_related_rows
from tallybayes.data.sampling import ContentSampler, Room, Sample
from tallybayes.data.schema import NUMERIC_TYPES, Column
from tallybayes.data.source import Rows, Source
from tallybayes.errors import Message, translatable
from tallybayes.learning.runners import Runner
from tallybayes.learning.tally import Counting, Tally, count_new_table, tidied
from tallybayes.model.training import Training, sample_size
from tallybayes.terms.classic.base import without_columns
from tallybayes.terms.classic.categorical import Categorical

# Number columns are tested for leaks on this many rows, and as many more of the rarer classes.
_LEAK_ROWS = 1000
# Up to this many rows, it is quicker to read whole columns of numbers than to pick rows first.
_LONG_TABLE = 100_000
# A file's number of rows is an estimate. If it has under this share of that, it is sampled again.
_ROWS_MARGIN = 0.9
# The most rows of a file whose hashes are kept, at 8 bytes each.
_MOST_HASHES = 5_000_000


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
    sample: Rows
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
        return find_related_rows(self.sample, self.columns, self.sample.groups, search=search)

    def training(self) -> Training:
        """Rows for the model's profile, weighted to stand for the table, whatever its order."""
        size, keys = sample_size(self.sample), self.related.own_keys
        count = min(size, len(keys))
        lowest = np.argpartition(keys, count - 1)[:count]
        rows = self.sample.take(lowest[np.argsort(keys[lowest])], copy=True)
        # The weights keep the table's class shares, and sum to the drawn share of its weight.
        rate = count / self.tally.rows
        rows.weights *= self.stands_for[rows.labels]
        rows.weights *= rate * self.tally.class_counts.sum() / rows.weights.sum()
        load = self.tally.rows / size
        sample = Sample([rows], [np.arange(count) * rate / count], rate, load)
        return Training(sample=sample, independence=float(self.related.observations.mean()))

    def leak_notes(self) -> list[Message]:
        """A note for each column that alone gives the label away."""
        tally = self.tally
        leaks = self.categories.leaks(tally.class_counts, tally.rows) if self.categories else {}
        if names := [column.name for column in self.columns if column.type in NUMERIC_TYPES]:
            rows, batch = self._rows_for_leaks(), self.sample.batch
            is_long = batch.rows > _LONG_TABLE
            numbers = batch.take(rows).numbers(names) if is_long else batch.numbers(names)[rows]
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
        # A key's high bits decided the draw, so sorting by its low bits mixes the classes.
        rows = rows[np.argsort(keys[rows].byteswap())]
        if self.sample.groups is not None:
            return rows  # Groups that the user named may be few and large, like hospitals.
        # One row stands for each group of related rows.
        _, firsts = np.unique(self.related.groups[rows], return_index=True)
        return rows[np.sort(firsts)]


def survey(
    source: Source, runner: Runner, size: int, *, related: str = "auto", room: Room | None = None
) -> Survey:
    """Tally the classes and categories, find the identifiers, and sample about `size` rows.

    The sample has fewer rows if they take more `room` than usual, as long texts do.
    """
    sampler = ContentSampler(
        size,
        expected_rows=source.rows if source.in_memory else round(_ROWS_MARGIN * source.rows),
        room=room,
        takes_all=source.in_memory and source.rows <= size and not room,
        keeps_hashes=source.in_memory or source.rows <= _MOST_HASHES,
    )

    def counting_for(columns: list[Column]) -> Counting:
        names = [column.name for column in columns if column.type == "category"]
        terms = [Categorical(names)] if names else []
        return Counting(source.target, terms, draw=replace(sampler, columns=columns).draw)

    counted, source, columns, left_out = count_new_table(source, runner, counting_for)
    tally, into, notes = tidied(counted, source.columns, written=source.written)
    drawn = _settled_sample(replace(sampler, columns=columns), counted, source, runner)
    rows = drawn.fitted().rows().with_classes(counted.classes, fold=False)
    sample = replace(rows, labels=into.astype(np.int32)[rows.labels], levels=tally.classes)

    terms = cast(list[Categorical], tally.terms)
    distinct = [name for term in terms for name in term.distinct_columns()]
    left_out |= find_identifiers(source, distinct, tally.numberings, tally.class_counts)
    return Survey(
        source=source,
        tally=replace(tally, terms=[], numberings={}, training=Training()),
        categories=next(iter(without_columns(terms, left_out)), None),
        columns=[column for column in columns if column.name not in left_out],
        left_out=left_out,
        sample=sample,
        notes=with_left_out_notes(source.notes + notes, left_out),
        related_setting=related,
    )


def _settled_sample(
    sampler: ContentSampler, tally: Tally, source: Source, runner: Runner
) -> Sample:
    """The tally's sample, or one drawn again if the order of the rows could have changed it.

    That is so if some rows are common, or if the table was much shorter than its estimate.
    """
    drawn: Sample = tally.training.sample
    if drawn.rate == 1 and drawn.load <= 1:
        return drawn  # It is the whole table.
    exact, stage = replace(sampler, expected_rows=tally.rows), translatable("Sampling")
    if drawn.has_common_rows:
        keys = runner.reduce(sampler.keys_of, add, source, stage)
        exact = exact.with_copies_counted(keys)
    elif tally.rows >= sampler.expected_rows or drawn.rate * drawn.load > 1 - 1e-9:
        return drawn
    return Counting(source.target, [], draw=exact.draw).run(source, runner).training.sample
