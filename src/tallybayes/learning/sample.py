"""One pass that surveys a table: its classes, its categories, and a bounded sample of its rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import add
from typing import cast

import numpy as np

from tallybayes.checks.identifiers import (
    columns_to_watch,
    endless_identifiers,
    find_identifiers,
    left_out_notes,
)
from tallybayes.checks.leaks import notes_on_leaks, number_leaks
from tallybayes.checks.related_rows import RelatedRows, find_related_rows
from tallybayes.data.sampling import ContentSampler, Room, Sample, Sampler
from tallybayes.data.schema import NUMERIC_TYPES, Column
from tallybayes.data.source import Rows, Source
from tallybayes.errors import Message
from tallybayes.learning.runners import Runner
from tallybayes.learning.tally import Tally, tally_classified, tidied, with_shares_rescaled
from tallybayes.locale.wording import translatable
from tallybayes.model.training import Training
from tallybayes.terms.classic.categorical import Categorical

# Number columns are tested for leaks on this many rows, and as many more of the rarer classes.
_LEAK_ROWS = 1000
# The model's summary picks its rows from this many.
_SUMMARY_ROWS = 4096
# A file's rows are estimated. If it has fewer than this share of them, it is sampled again.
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
    def named_groups(self) -> np.ndarray | None:  # FORWARD: sample.groups
        return self.sample.groups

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
        """Rows for the model's summary, weighted to stand for the table, whatever its order."""
        rows = self.sample.take(np.argsort(self.related.own_keys)[:_SUMMARY_ROWS])
        rows.weights *= self.stands_for[rows.labels]
        rows.weights *= self.tally.class_counts.sum() / rows.weights.sum()
        drawn = Training.drawn(rows, len(rows.labels))
        for sample in drawn.samples:
            sample.stands_for *= self.tally.rows / len(rows.labels)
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


def survey(
    source: Source, runner: Runner, size: int, *, related: str = "auto", room: Room | None = None
) -> Survey:
    """Tally the classes and categories, find the identifiers, and sample about `size` rows.

    The sample has fewer rows if they take more `room` than usual, as long texts do.
    """
    left_out = endless_identifiers(source)
    columns = [column for column in source.columns if column.name not in left_out]
    names = [column.name for column in columns if column.type == "category"]
    terms = [Categorical(names)] if names else []
    takes_all = source.in_memory and source.rows <= size and not room
    expected_rows = source.rows if source.in_memory else round(_ROWS_MARGIN * source.rows)
    keeps_hashes = source.in_memory or source.rows <= _MOST_HASHES
    sampler = ContentSampler(size, expected_rows, 0, columns, room, takes_all, keeps_hashes)
    read = partial(_read_part, terms, source.target, columns_to_watch(source))
    stage = translatable("Sampling")
    tally, drawn = runner.reduce(partial(read, sampler), _join, source, stage)
    rescaled = with_shares_rescaled(source, tally)
    source = rescaled or source
    if better := _better_sampler(sampler, drawn, tally.rows, source, runner):
        sampler = better
    if rescaled or better:
        tally, drawn = runner.reduce(partial(read, sampler), _join, source, stage)
    found_classes = tally.classes
    tally, into, notes = tidied(tally, source.columns, written=source.written)

    categories = cast(Categorical, tally.terms[0]) if names else None
    distinct_columns = categories.distinct_columns() if categories else []
    left_out |= find_identifiers(tally.numberings, distinct_columns, source.kinds)
    kept = [name for name in names if name not in left_out]
    if categories and kept != names:
        categories = categories.select(kept) if kept else None

    rows = drawn.fitted().rows().with_classes(found_classes, fold=False)
    sample = replace(rows, labels=into.astype(np.int32)[rows.labels], levels=tally.classes)
    return Survey(
        source=source,
        tally=replace(tally, terms=[], numberings={}),
        categories=categories,
        columns=[column for column in columns if column.name not in left_out],
        left_out=left_out,
        sample=sample,
        notes=source.notes + notes + left_out_notes(left_out),
        related_setting=related,
    )


def _better_sampler(
    sampler: ContentSampler, drawn: Sample, rows: int, source: Source, runner: Runner
) -> ContentSampler | None:
    """A sampler for a second pass, if the first one's sample depends on the order of the rows."""
    better = replace(sampler, expected_rows=rows)
    if drawn.rate < 1 or drawn.load > 1:
        if drawn.has_common_rows:
            keys = runner.reduce(partial(_keys_of, sampler), add, source, translatable("Sampling"))
            return better.with_copies_counted(keys)
        if rows < sampler.expected_rows and drawn.rate * drawn.load < 1 - 1e-9:
            return better
    return None


def _keys_of(sampler: ContentSampler, rows: Rows) -> list[list[np.ndarray]]:
    rows = rows.with_classes((), fold=False).counted()
    return [sampler.keys_of(rows)] if len(rows.labels) else []


def _read_part(
    terms: Sequence[Categorical], target: Column, watched: list[str], sampler: Sampler, rows: Rows
) -> tuple[Tally, Sample]:
    rows = rows.with_classes((), target.fold)
    return tally_classified(terms, 0, target, rows, watched), sampler.draw(rows.counted())


def _join(earlier: tuple[Tally, Sample], later: tuple[Tally, Sample]) -> tuple[Tally, Sample]:
    return earlier[0].merged(later[0]), earlier[1].merged(later[1])
