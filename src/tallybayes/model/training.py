"""What a model remembers of its training rows besides the tallies.

Importances and drift checks need to see rows, but working them out would slow every fit. So a fit
only copies a small sample, which is turned into the profile on first need. The sample
stays in this process: saving or pickling a model keeps the profile in its place.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, Self

import msgspec
import numpy as np

from tallybayes.checks.identifiers import Numberings
from tallybayes.data.sampling import Sample, Sampler
from tallybayes.data.source import Rows
from tallybayes.kernels.tallies import require
from tallybayes.model.held_out import HeldOut
from tallybayes.model.profile import Profile
from tallybayes.terms.registry import AnyClassicTerm

# The sample has as many rows as hold this many cells, within the two limits.
_SAMPLE_CELLS = 250_000
_FEWEST_ROWS, _MOST_ROWS = 500, 4096
# A model of more rows than this is seldom wrong about an identifier, so its file has no `Withheld`.
_MOST_WITHHELD_ROWS = 1000


def sample_size(rows: Rows) -> int:
    """How many rows like these the profile is measured on."""
    size = _SAMPLE_CELLS * rows.batch.rows // max(rows.batch.stored_cells(), 1)
    return min(max(size, _FEWEST_ROWS), _MOST_ROWS)


def draw_for_profile(table_rows: int, seed: int, rows: Rows) -> Sample:
    """One part's share of the sample of a table."""
    return Sampler(sample_size(rows), table_rows, seed).draw(rows)


class Withheld(msgspec.Struct, eq=False, forbid_unknown_fields=True):
    """A classic model's tallies of its identifiers. More rows may show that one is evidence."""

    # The terms that held an identifier, as they were before it was taken out.
    terms: list[AnyClassicTerm]
    numberings: Numberings

    def anonymised(self, identifiers: Collection[str]) -> "Withheld":
        """With hashes in place of the identifiers' values."""
        numberings = {name: tally.anonymised(name) for name, tally in self.numberings.items()}
        return Withheld([term.anonymised(identifiers) for term in self.terms], numberings)


class Training(msgspec.Struct, eq=False, omit_defaults=True, forbid_unknown_fields=True):
    """A profile of the rows that are gone, and a sample of the rest. Adds like a term's tally."""

    profile: Profile | None = None
    # A `Sample`. It has no type here, since no file may hold one.
    sample: Any = None
    # Independent observations for each row: 1/12 if every subject has twelve rows.
    independence: float = 1.0
    # How the fit did on rows that it had not seen. More rows make another model, and drop it.
    held_out: HeldOut | None = None
    # It is put back among the terms before any rows are added.
    withheld: Withheld | None = None

    def merged(self, other: Self) -> "Training":
        profiles = [profile for profile in (self.profile, other.profile) if profile]
        samples = [sample for sample in (self.sample, other.sample) if sample]
        return Training(
            reduce(Profile.merged, profiles) if profiles else None,
            reduce(Sample.merged, samples) if samples else None,
            min(self.independence, other.independence),
        )

    def regrouped(self, into: np.ndarray, classes: int) -> "Training":
        profile = self.profile and self.profile.regrouped(into, classes)
        held_out = self.held_out if sorted(into.tolist()) == list(range(classes)) else None
        return Training(profile, self.sample, self.independence, held_out)

    def profiled(self, measure: Callable[[list[Rows]], Profile], classes: Sequence[Any]) -> Profile:
        """The profile of all the rows: that of those that are gone, and the sample's."""
        pieces = []
        for piece in self.sample.compacted().pieces if self.sample else ():
            rows = piece.with_classes(classes, fold=True)
            rows = replace(rows, weights=rows.weights / self.sample.rate, levels=classes)
            rows.labels[rows.labels >= len(classes)] = -1
            pieces.append(rows.counted())
        if not pieces:
            return self.profile or Profile(weight=1.0)
        return self.profile.merged(measure(pieces)) if self.profile else measure(pieces)

    def anonymised(self, profile: Profile, identifiers: Collection[str], rows: int) -> "Training":
        """As it may leave this process: with the whole `profile`, and no cell of any row."""
        withheld = self.withheld if rows <= _MOST_WITHHELD_ROWS else None
        withheld = withheld and withheld.anonymised(identifiers)
        return Training(profile, None, self.independence, self.held_out, withheld)

    def check(self, classes: int) -> None:
        require(0 < self.independence < np.inf, "its rows are no observations")
        require(self.sample is None, "it holds rows")
        if self.profile:
            self.profile.check(classes)
        if self.held_out:
            self.held_out.check()
        for term in self.withheld.terms if self.withheld else ():
            term.check(classes)
