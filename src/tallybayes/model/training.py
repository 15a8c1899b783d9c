"""What a model remembers of its training rows besides the tallies.

Importances and drift checks need to see rows, but working them out would slow every fit. So a fit
only copies a small sample, which is turned into the profile on first need. The sample
stays in this process: saving or pickling a model keeps the profile in its place.
"""

from collections.abc import Callable, Hashable
from functools import reduce
from typing import Self

import msgspec
import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.data.hashing import shuffled_ranks
from tallybayes.data.labelled import Labelled
from tallybayes.kernels.validation import require
from tallybayes.model.held_out import HeldOut
from tallybayes.model.profile import Profile

# The sample has as many rows as hold this many cells, within the two limits.
_SAMPLE_CELLS = 250_000
_FEWEST_ROWS, _MOST_ROWS = 500, 4096
# Samples of different batches are joined only when there are this many, since joining takes time.
_MOST_SAMPLES = 32
# Where in each stretch of the table its row is taken. Even steps could follow a cycle in the rows.
_OFFSETS = shuffled_ranks(np.arange(1, _MOST_ROWS + 1))


class SampledRows:
    """Copies of some rows. Not a dataclass, so that msgspec cannot write it to a file."""

    def __init__(
        self, batch: Batch, labels: np.ndarray, weights: np.ndarray, stands_for: np.ndarray
    ) -> None:
        self.batch, self.labels = batch, labels
        # Each row stands for this many of the table's, whose summed weight it carries.
        self.weights, self.stands_for = weights, stands_for

    @property
    def layout(self) -> Hashable:
        """Equal for two samples that can be joined."""
        binding = self.batch.binding
        return repr((_storage(self.batch), binding.columns, binding.positions))

    def joined(self, *others: Self) -> "SampledRows":
        if not others:
            return self
        samples = self, *others
        return SampledRows(
            self.batch.joined(*(other.batch for other in others)),
            np.concatenate([sample.labels for sample in samples]),
            np.concatenate([sample.weights for sample in samples]),
            np.concatenate([sample.stands_for for sample in samples]),
        )

    def thinned(self, rate: float, seed: int) -> "SampledRows":
        """As if the table's rows had been drawn at this rate, where that is fewer."""
        chances = np.minimum(rate * self.stands_for, 1)
        kept = np.flatnonzero(shuffled_ranks(np.arange(len(chances)), seed) < chances)
        weights, stands_for = self.weights / chances, self.stands_for / chances
        return SampledRows(
            self.batch.take(kept), self.labels[kept], weights[kept], stands_for[kept]
        )


class Training(msgspec.Struct, eq=False, omit_defaults=True, forbid_unknown_fields=True):
    """A profile of the rows that are gone, and a sample of the rest. Adds like a term's tally."""

    profile: Profile | None = None
    samples: tuple[SampledRows, ...] = ()
    # Independent observations for each row: 1/12 if every subject has twelve rows.
    independence: float = 1.0
    # How the fit did on rows that it had not seen. More rows make another model, and drop it.
    held_out: HeldOut | None = None

    @classmethod
    def drawn(cls, rows: Labelled, table_rows: int | None) -> Self:
        """One part's share of the sample of a table. None for `table_rows` draws nothing."""
        size = len(rows.labels)
        if table_rows is None or not size:
            return cls()
        count = min(max(round(size * _sample_size(rows.batch) / max(table_rows, size)), 1), size)
        stretch = size / count
        positions = ((np.arange(count) + _OFFSETS[:count]) * stretch).astype(np.int64)
        labels, weights = rows.labels[positions], rows.weights[positions] * stretch
        sample = SampledRows(rows.batch.copied(positions), labels, weights, np.full(count, stretch))
        return cls(samples=(sample,))

    def merged(self, other: Self) -> "Training":
        profiles = [profile for profile in (self.profile, other.profile) if profile]
        profile = reduce(Profile.merged, profiles) if profiles else None
        return Training(
            profile,
            _bounded(self.samples + other.samples),
            min(self.independence, other.independence),
        )

    def regrouped(self, into: np.ndarray, classes: int) -> "Training":
        samples = tuple(
            SampledRows(sample.batch, into[sample.labels], sample.weights, sample.stands_for)
            for sample in self.samples
        )
        profile = self.profile and self.profile.regrouped(into, classes)
        held_out = self.held_out if sorted(into.tolist()) == list(range(classes)) else None
        return Training(profile, samples, self.independence, held_out)

    def profiled(self, measure: Callable[[list[Labelled]], Profile], classes: int) -> Profile:
        """The profile of all the rows: that of those that are gone, and the sample's."""
        sample = [
            Labelled(rows.batch, rows.labels, rows.weights, classes)
            for rows in joined_samples(self.samples)
        ]
        profiles = filter(None, [self.profile, sample and measure(sample)])
        return reduce(Profile.merged, profiles) if self.profile or sample else Profile(1.0)

    def check(self, classes: int) -> None:
        require(0 < self.independence < np.inf, "its rows are no observations")
        if self.profile:
            self.profile.check(classes)
        if self.held_out:
            self.held_out.check()


def _storage(batch: Batch) -> object:
    """The container, names and dtypes of a batch, which may be a list of batches."""
    data = batch.data
    if isinstance(data, list):
        return batch.names, list(map(_storage, data))
    return type(batch), batch.names, list(data.dtypes) if hasattr(data, "dtypes") else data.dtype


def _sample_size(batch: Batch) -> int:
    rows = _SAMPLE_CELLS * batch.rows // max(batch.stored_cells(), 1)
    return min(max(rows, _FEWEST_ROWS), _MOST_ROWS)


def _bounded(samples: tuple[SampledRows, ...]) -> tuple[SampledRows, ...]:
    """The samples, thinned and joined if many updates have made them large or many."""
    if len(samples) < 2:
        return samples
    size = _sample_size(samples[-1].batch)
    if sum(sample.batch.rows for sample in samples) > 2 * size:
        table_rows = round(sum(sample.stands_for.sum() for sample in samples))
        thinned = (
            sample.thinned(size / table_rows, seed)
            for seed, sample in enumerate(samples, table_rows)
        )
        samples = tuple(sample for sample in thinned if sample.batch.rows)
    return joined_samples(samples) if len(samples) > _MOST_SAMPLES else samples


def joined_samples(samples: tuple[SampledRows, ...]) -> tuple[SampledRows, ...]:
    """One sample for each kind of table that the rows came in."""
    if len(samples) < 2:
        return samples
    alike: dict[Hashable, list[SampledRows]] = {}
    for sample in samples:
        alike.setdefault(sample.layout, []).append(sample)
    return tuple(first.joined(*others) for first, *others in alike.values())
