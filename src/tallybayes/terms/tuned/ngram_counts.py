"""One family of a text's features: its tally by class, and the evidence that follows from it."""

from typing import NamedTuple, Self

import msgspec
import numpy as np
from msgspec.structs import replace

from tallybayes.kernels.tallies import blank, regroup
from tallybayes.kernels.validation import require, require_array
from tallybayes.text.keyed_table import KeyedRows, KeyedTable, sum_by
from tallybayes.text.ngrams import Family

# The cells of feature and class that one family keeps. Past this, the rarest are pooled.
MAX_CELLS = 600_000
# No honest setting comes near these limits, and within them no score overflows.
SMALLEST, LARGEST = 1e-100, 1e100


class ByView(NamedTuple):
    """A number for each of the two views of a tally. The sharp one leans on rare features."""

    sharp: float
    smooth: float


class NgramCounts(msgspec.Struct, dict=True, eq=False, forbid_unknown_fields=True):
    family: Family
    # The occurrences that each view adds to each class's count of a feature, if classes are equal.
    smoothing: ByView
    # The summed value of one occurrence in one independent row of average length.
    unit: float = 1.0
    # The features' summed values by class, and the sum of them all, pooled ones included.
    counts: KeyedTable = msgspec.field(default_factory=KeyedTable)
    masses: np.ndarray = blank()
    pooled: float = 0.0
    weights: ByView = ByView(0.0, 0.0)
    # The weights of a linear model of what the views get wrong. More rows do not change them.
    corrections: KeyedTable = msgspec.field(default_factory=KeyedTable)

    def tally(self, rows: KeyedRows, labels: np.ndarray, weights: np.ndarray, classes: int) -> Self:
        counts = KeyedTable.of_rows(rows, labels, weights)
        masses = sum_by(counts.classes, counts.values, classes)
        return replace(self, masses=masses, pooled=0.0)._with_counts(counts)

    def merged(self, other: Self) -> Self:
        both = replace(self, masses=self.masses + other.masses, pooled=self.pooled + other.pooled)
        return both._with_counts(self.counts.joined(other.counts))

    def _with_counts(self, counts: KeyedTable) -> Self:
        counts, rest = counts.bounded(MAX_CELLS)
        return replace(self, counts=counts, pooled=self.pooled + rest)

    def regrouped(self, into: np.ndarray, classes: int) -> Self:
        return replace(
            self,
            counts=self.counts.regrouped(into),
            masses=regroup(self.masses, into, classes),
            corrections=self.corrections.regrouped(into),
        )

    def check(self, classes: int) -> None:
        self.counts.check(classes)
        self.corrections.check(classes, signed=True)
        require_array(self.masses, (classes,))
        require(0 <= self.pooled <= 2 * self.masses.sum(), "more was pooled than seen")
        scales = self.unit, *self.smoothing
        require(all(SMALLEST < scale < LARGEST for scale in scales), "a unit is out of range")
        require(sum(map(abs, self.weights)) < LARGEST, "a weight is out of range")

    def views(self, rows: float) -> tuple[np.ndarray, np.ndarray]:
        """The sharp and the smooth evidence of each cell, from this many independent rows.

        With the smoothing shared among the classes by their masses, the log of a class's share of
        a feature is, apart from a number that all classes have in common,

            log(1 + count / (smoothing x the class's share of one occurrence for each class))

        An empty cell thus has zero, so the evidence is as sparse as the tally. The sharp view is
        multiplied by the feature's inverse document frequency, scaled to be at most 1.
        """
        # Each class is given an average row more, so that none has no mass.
        masses = self.masses + max(self.masses.sum() / max(rows, 1), self.unit)
        occurrence = masses * (self.unit * len(masses) / masses.sum())
        counts = self.counts.values
        occurrences = counts / occurrence.take(self.counts.classes)
        uses = self.counts.key_totals(counts) / self.unit
        rarity = np.log1p(rows / (uses + 1)) / np.log(rows + 2)
        sharp, smooth = (np.log1p(occurrences / added) for added in self.smoothing)
        return rarity * sharp, smooth

    def evidence(self, rows: float) -> KeyedTable:
        """What a value of 1 of each feature adds to each class."""
        sharp, smooth = self.views(rows)
        weighted = self.weights.sharp * sharp + self.weights.smooth * smooth
        return KeyedTable(self.counts.codes, weighted).joined(self.corrections)
