"""The tuned model's term for a text, or for a sparse matrix: weighted views of its features."""

from collections.abc import Iterator
from functools import cached_property
from typing import Self

import msgspec
import numpy as np
from msgspec.structs import replace

from tallybayes.data.batch import Batch
from tallybayes.data.labelled import Labelled
from tallybayes.errors import quoted
from tallybayes.kernels.tallies import blank, regroup
from tallybayes.kernels.validation import require, require_array
from tallybayes.terms.base import Profile, Term, Words
from tallybayes.terms.forms import (
    Form,
    WordWeights,
)
from tallybayes.text.ngrams import MATRIX_WAYS, Matrix, Texts, Way
from tallybayes.text.sparse_rows import SparseRows, matrix_names
from tallybayes.text.sparse_table import KEY_BITS, Keyed, KeyedRows

# Cells of feature and class that one reading keeps. Past this, the rarest are pooled.
MAX_CELLS = 600_000
# The two views of the counts add this many occurrences to each class, if classes are equal.
SHARP, SMOOTH = 0.15, 4.0
# No honest setting comes near these limits, and within them no score overflows.
_LIMITS = (1e-100, 1e100)
# The other ways read the same words or features again.
_SHOWN_WAYS = {"words": "words", "pairs": "word pairs", "counts": "features"}


class Reading(msgspec.Struct, dict=True, eq=False, forbid_unknown_fields=True):
    """One way to read the column, with its tally and what was learned about it."""

    way: Way
    # The summed value of one occurrence in one independent row of average length.
    unit: float = 1.0
    # The features' summed values by class, and the sum of them all, pooled ones included.
    counts: Keyed = msgspec.field(default_factory=Keyed)
    masses: np.ndarray = blank()
    pooled: float = 0.0
    # Weights of the two views. The sharp one leans on rare features.
    sharp: float = 0.0
    smooth: float = 0.0
    # Evidence learned from the rows that the views got wrong. More rows do not change it.
    corrections: Keyed = msgspec.field(default_factory=Keyed)

    def tally(
        self, rows: KeyedRows, labels: np.ndarray, weights: np.ndarray, classes: int
    ) -> "Reading":
        counts = Keyed.totalled(rows, np.arange(len(labels)), labels, weights)
        masses = np.bincount(counts.classes, counts.values, classes).astype(float)
        return replace(self, masses=masses, pooled=0.0)._holding(counts)

    def merged(self, other: "Reading") -> "Reading":
        both = replace(self, masses=self.masses + other.masses, pooled=self.pooled + other.pooled)
        return both._holding(self.counts.joined(other.counts))

    def _holding(self, counts: Keyed) -> "Reading":
        counts, rest = counts.bounded(MAX_CELLS)
        return replace(self, counts=counts, pooled=self.pooled + rest)

    def regrouped(self, into: np.ndarray, classes: int) -> "Reading":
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
        require(_LIMITS[0] < self.unit < _LIMITS[1], "a unit is out of range")
        require(abs(self.sharp) + abs(self.smooth) < _LIMITS[1], "a weight is out of range")

    def pseudo_counts(self, rows: float) -> tuple[np.ndarray, float]:
        """One occurrence for each class, shared out by mass, and the part that a unit of mass gets.

        Each class is given an average row more, so that none has no mass.
        """
        masses = self.masses + max(self.masses.sum() / max(rows, 1), self.unit)
        rate = self.unit * len(masses) / masses.sum()
        return masses * rate, rate

    def views(self, rows: float) -> np.ndarray:
        """Cells by views: the log of a class's share of the feature over its share of all.

        That is log(1 + count / pseudo-count), less a number that all classes have in common.
        An empty cell thus has zero, and the evidence is as sparse as the tally.
        """
        ratios = self.counts.values / self.pseudo_counts(rows)[0][self.counts.classes]
        return np.stack([np.log1p(ratios / SHARP), np.log1p(ratios / SMOOTH)], axis=1)

    def evidence(self, rows: float) -> Keyed:
        """What a value of 1 adds to each class, in a table of this many independent rows."""
        sharp, smooth = self.views(rows).T
        rarity = np.log1p(rows * self.unit / (self.counts.cell_totals() + self.unit))
        weighted = self.sharp * sharp * rarity / np.log(rows + 2) + self.smooth * smooth
        return Keyed(self.counts.codes, weighted).joined(self.corrections)


class TunedText(Term, tag="phrases"):
    """Holds one column. A feature that training never saw gives no evidence."""

    readings: list[Reading]
    # Rows by class, and the weight of one independent row: 5 if every row came five times.
    rows: np.ndarray
    unit: float = 1.0
    # For a matrix, its number of columns and its typical value; a text has no columns.
    features: int = 0
    scale: float = 1.0
    # The words and pairs that `profile` lists. Features are otherwise known by their hashes.
    listed: list[str] = msgspec.field(default_factory=list)

    def width(self) -> int:
        return self.features or 1

    def kind(self, name: str) -> str:
        return "counts" if self.features else "text"

    @property
    def independent_rows(self) -> float:
        return float(self.rows.sum()) / self.unit

    def read(self, batch: Batch) -> Texts | Matrix:
        if self.features:
            return Matrix.of(batch, self.features, self.scale)
        return Texts.of(batch.texts(self.columns[0]))

    def _pieces(self, batch: Batch) -> Iterator[tuple[slice, Texts | Matrix]]:
        if self.features:
            yield slice(None), self.read(batch)
        else:
            yield from Texts.pieces(batch.texts(self.columns[0]))

    def tally(self, rows: Labelled) -> Self:
        total = None
        for at, piece in self._pieces(rows.batch):
            labels, weights = rows.labels[at], rows.weights[at]
            readings = [
                each.tally(piece.gathered(each.way).rows, labels, weights, rows.classes)
                for each in self.readings
            ]
            part = replace(self, readings=readings, rows=np.bincount(labels, weights, rows.classes))
            total = part if total is None else total.merged(part)
        assert total is not None, "a tally is taken of at least one row"
        return total

    def merged(self, other: Self) -> Self:
        readings = [a.merged(b) for a, b in zip(self.readings, other.readings, strict=True)]
        return replace(self, readings=readings, rows=self.rows + other.rows)

    def regrouped(self, into: np.ndarray, classes: int) -> Self:
        readings = [each.regrouped(into, classes) for each in self.readings]
        return replace(self, readings=readings, rows=regroup(self.rows, into, classes))

    def tidied(self, folded: set[str]) -> tuple[Self, list[str]]:
        shares = [
            f"{_SHOWN_WAYS[each.way]} ({each.pooled / each.masses.sum():.1%} of their use)"
            for each in self.readings
            if each.pooled and each.way in _SHOWN_WAYS
        ]
        note = (
            f"To bound memory, the rarest {' and '.join(shares)} in column "
            f"{quoted(self.columns[0])} were pooled, and are not counted."
        )
        return self, [note] if shares else []

    def check(self, classes: int) -> None:
        require(len(self.columns) == 1, "a text term has one column")
        require(0 <= 2 * self.features < 1 << KEY_BITS, "a matrix's width is out of range")
        require(_LIMITS[0] < self.unit < _LIMITS[1], "a unit is out of range")
        require(0 < self.scale < np.inf, "a scale is out of range")
        require_array(self.rows, (classes,))
        require(self.readings and self.rows.sum() > 0, "a text term has seen nothing")
        for each in self.readings:
            require((each.way in MATRIX_WAYS) == (self.features > 0), "a reading does not fit")
            require(0 <= each.pooled <= 2 * each.masses.sum(), "more was pooled than seen")
            each.check(classes)

    @cached_property
    def _evidence(self) -> dict[Way, Keyed]:
        return {each.way: each.evidence(self.independent_rows) for each in self.readings}

    def _centred(self, evidence: np.ndarray) -> np.ndarray:
        """Less its mean over the classes, so that evidence against a class is negative."""
        evidence -= np.einsum("nk,k->n", evidence, self.rows / self.rows.sum())[:, None]
        return evidence

    def add(self, batch: Batch, scores: np.ndarray) -> dict[str, int]:
        scores += self.split(batch)[:, 0]
        return {}

    def split(self, batch: Batch) -> np.ndarray:
        evidence = np.zeros((batch.rows, len(self.rows)))
        for at, piece in self._pieces(batch):
            for way, table in self._evidence.items():
                table.add(piece.gathered(way).rows, evidence[at])
        return self._centred(evidence)[:, None]

    def support(self, batch: Batch) -> np.ndarray:
        return np.full((batch.rows, 1), self.rows.sum())

    def words(self, batch: Batch) -> Words:
        """A word's line includes its stem and its place at the opening; a pair has its own."""
        read = self.read(batch)
        owners, tags, evidence = [], [], []
        for way, table in self._evidence.items():
            gathered = read.gathered(way)
            entries, keys = gathered.rows
            known = np.flatnonzero(np.diff(table.spans(keys))[:, 0].take(entries.ids))
            owners.append(entries.rows()[known])
            tags.append(gathered.tags(known))
            evidence.append(table.lines(keys, len(self.rows)).take(entries.ids[known], 0))
            evidence[-1] *= entries.values[known, None]
        distinct, ids = np.unique(np.concatenate(tags), return_inverse=True)
        size = max(len(distinct), 1)
        lines, places = np.unique(np.concatenate(owners) * size + ids, return_inverse=True)
        each = SparseRows(np.arange(len(places) + 1), places, np.ones(len(places)))
        sums = each.matrix(len(lines)).T @ np.concatenate(evidence)
        counted = sums.any(1)
        rows, ids = np.divmod(lines[counted], size)
        return Words(rows, ids, self._centred(sums[counted]), lambda it: read.names(distinct[it]))

    def forms(self) -> list[Form]:
        profile = self.profile(0)
        return [WordWeights(self.columns[0], profile.axes[0], profile.evidence, profile.counts)]

    def profile(self, part: int) -> Profile:
        """What one occurrence says in a row of average length. Longer rows count for less."""
        classes = len(self.rows)
        names = matrix_names(np.arange(self.features)) or self.listed
        counts, evidence = np.zeros((2, len(names), classes))
        for each in self.readings:
            at, keys = self._listed_keys(each)
            evidence[at] += self._evidence[each.way].lines(keys, classes) * (each.unit / self.unit)
            if each.way in _SHOWN_WAYS:
                counts[at] = each.counts.lines(keys, classes) * (self.unit / each.unit)
        return Profile([names], counts, self._centred(evidence), expected=True, repeated=True)

    def _listed_keys(self, reading: Reading) -> tuple[np.ndarray, np.ndarray]:
        """Which lines of the profile a reading speaks of, and their keys."""
        if self.features:
            # A column's line is for the sign that it has more often.
            keys = np.arange(2 * self.features)
            totals = reading.counts.lines(keys, len(self.rows)).sum(1)
            return np.arange(self.features), keys[::2] + (totals[1::2] > totals[::2])
        texts, is_pair = Texts.of(self.listed), int(reading.way == "pairs")
        at = np.flatnonzero(np.diff(texts.tokens.bounds) == 1 + is_pair)
        stream = texts.stream(reading.way)
        return at, stream.keys[stream.bounds[at] + is_pair]
