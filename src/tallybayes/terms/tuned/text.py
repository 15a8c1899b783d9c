"""The tuned model's term for a text, or for a sparse matrix.

evidence(row, class) = sum over the row's features of value x (the feature's evidence for the class)
"""

from collections.abc import Iterator
from functools import cached_property, reduce
from typing import Annotated, ClassVar, Self

import msgspec
import numpy as np
from msgspec.structs import replace

from tallybayes.data.batch import Batch
from tallybayes.data.source import Rows
from tallybayes.errors import Message
from tallybayes.kernels.hash_table import factorize
from tallybayes.kernels.tallies import (
    Index,
    NonNegative,
    Scale,
    blank,
    regroup,
    require,
    require_array,
)
from tallybayes.terms.base import Tallies, Term, Words, pooling_notes
from tallybayes.terms.forms import Form, WordWeights
from tallybayes.text.keyed_table import KEY_BITS, KeyedRows, KeyedTable, sum_by
from tallybayes.text.ngrams import (
    LENGTHS,
    MATRIX_FAMILIES,
    TEXT_FAMILIES,
    Family,
    Matrix,
    Opening,
    Texts,
    in_pieces,
    keys_of,
)
from tallybayes.text.sparse_rows import matrix_names
from tallybayes.text.tokenizer import Tokenizer
from tallybayes.text.tokens import Tokens

# The families that displays count by. The others read the same words or columns again.
COUNTED_FAMILIES: tuple[Family, ...] = ("words", "pairs", "triples", "counts")


class NgramCounts(Tallies):
    """One family of features: its tally by class, and the evidence that follows from it.

    The tally has two views: a sharp one, which leans on rare features, and a smooth one.
    """

    family: Family
    # The occurrences that each view adds to each class's count of a feature, if classes are equal.
    smoothing: tuple[Scale, Scale]
    # The summed value of one occurrence in one independent row of average length.
    unit: Scale = 1.0
    # The features' summed values by class, and the sum of them all, pooled ones included.
    counts: KeyedTable = msgspec.field(default_factory=KeyedTable)
    masses: np.ndarray = blank()
    pooled: NonNegative = 0.0
    weights: tuple[float, float] = (0.0, 0.0)
    # The weights of a linear model of what the views get wrong. More rows do not change them.
    corrections: KeyedTable = msgspec.field(default_factory=KeyedTable)
    # The most cells of feature and class that are counted. Past this, the rarest are pooled.
    most_cells: Annotated[int, msgspec.Meta(gt=0)] = 600_000

    by_class: ClassVar = ("counts", "masses", "corrections")

    def tally(self, rows: KeyedRows, labels: np.ndarray, weights: np.ndarray, classes: int) -> Self:
        counts = KeyedTable.of_rows(rows, labels, weights)
        masses = sum_by(counts.classes, counts.values, classes)
        return replace(self, masses=masses, pooled=0.0).with_counts(counts)

    def merged(self, other: Self) -> Self:
        both = replace(self, masses=self.masses + other.masses, pooled=self.pooled + other.pooled)
        return both.with_counts(self.counts.joined(other.counts))

    def with_counts(self, counts: KeyedTable) -> Self:
        counts, rest = counts.bounded(self.most_cells)
        return replace(self, counts=counts, pooled=self.pooled + rest)

    def check(self, classes: int) -> None:
        self.counts.check(classes)
        self.corrections.check(classes, signed=True)
        require_array(self.masses, (classes,))
        require(self.pooled <= 2 * self.masses.sum(), "more was pooled than seen")
        require(sum(map(abs, self.weights)) < 1e100, "a weight is out of range")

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
        occurrences = self.counts.values / occurrence.take(self.counts.classes)
        uses = self.counts.cell_totals() / self.unit
        rarity = np.log1p(rows / (uses + 1)) / np.log(rows + 2)
        sharp, smooth = (np.log1p(occurrences / added) for added in self.smoothing)
        return rarity * sharp, smooth

    def evidence(self, rows: float) -> KeyedTable:
        """What a value of 1 of each feature adds to each class."""
        sharp, smooth = self.views(rows)
        weighted = self.weights[0] * sharp + self.weights[1] * smooth
        return KeyedTable(self.counts.codes, weighted).joined(self.corrections)


class TunedText(Term, tag="ngrams"):
    """Holds one column. A feature that training never saw gives no evidence."""

    families: list[NgramCounts]
    # Rows by class, and the weight of one independent row: 5 if every row came five times.
    rows: np.ndarray
    unit: Scale
    opening: Opening
    tokenizer: Tokenizer = Tokenizer()
    # For a matrix, its number of columns and its typical value. A text has no columns.
    features: Index = 0
    scale: Annotated[float, msgspec.Meta(gt=0)] = 1.0
    # True if a row is read as if its unknown words were not there. In a model of format version 1
    # they still count in its length, and stand between their neighbours.
    drops_unknown: bool = True
    # The commonest words and phrases, as texts. Features are otherwise known only by their hashes.
    listed: list[str] = msgspec.field(default_factory=list)

    def width(self) -> int:
        return self.features or 1

    @property
    def independent_rows(self) -> float:
        return float(self.rows.sum()) / self.unit

    def typical_value(self, family: int) -> float:
        """The value of one occurrence in a row of average length."""
        return self.families[family].unit / self.unit

    def read(self, batch: Batch, new: bool = False) -> Texts | Matrix:
        """The column, ready to give features. `new` rows are to be scored, and not counted."""
        if self.features:
            return Matrix.of(batch, self.features, self.scale)
        return self._split(batch.texts(self.columns[0]), new)

    def _pieces(self, batch: Batch, new: bool = False) -> Iterator[tuple[slice, Texts | Matrix]]:
        """The same, in ranges of rows whose texts are short enough to split at once."""
        if self.features:
            return iter([(slice(None), self.read(batch))])
        texts = batch.texts(self.columns[0])
        return ((span, self._split(texts[span], new)) for span in in_pieces(texts))

    def _split(self, texts: list[str], new: bool = False) -> Texts:
        if not new:
            return Texts(self.tokenizer, self.opening, self.tokenizer.split(texts))
        return Texts(self.tokenizer, self.opening, *self.tokenizer.split_new(texts, self._shares))

    def _known(self, piece: Texts | Matrix) -> Texts | Matrix:
        return piece.known(self.families[0].counts) if self.drops_unknown else piece

    def _shares(self, tokens: Tokens) -> np.ndarray:
        words = self.families[0]
        return words.counts.totals(keys_of(tokens.hashes)) / (words.masses.sum() or 1)

    def tally(self, rows: Rows) -> Self:
        pieces = (self._tally_piece(piece, rows, span) for span, piece in self._pieces(rows.batch))
        return reduce(type(self).merged, pieces)

    def _tally_piece(self, piece: Texts | Matrix, rows: Rows, span: slice) -> Self:
        labelled = rows.labels[span], rows.weights[span], rows.classes
        families = [own.tally(piece.features(own.family).rows, *labelled) for own in self.families]
        return replace(self, families=families, rows=np.bincount(*labelled))

    def merged(self, other: Self) -> Self:
        pairs = zip(self.families, other.families, strict=True)
        families = [ours.merged(theirs) for ours, theirs in pairs]
        return replace(self, families=families, rows=self.rows + other.rows)

    def regrouped(self, into: np.ndarray, classes: int) -> Self:
        families = [counts.regrouped(into, classes) for counts in self.families]
        return replace(self, families=families, rows=regroup(self.rows, into, classes))

    def tidied(self, folded: set[str]) -> tuple[Self, list[Message]]:
        words = self.families[0]
        return self, pooling_notes(self.columns[0], words.pooled, words.masses.sum())

    def check(self, classes: int) -> None:
        require(len(self.columns) == 1, "a text term has one column")
        require(2 * self.features < 1 << KEY_BITS, "a matrix's width is out of range")
        require_array(self.rows, (classes,))
        require(self.families and self.rows.sum() > 0, "a text term has seen nothing")
        possible = MATRIX_FAMILIES if self.features else TEXT_FAMILIES
        for counts in self.families:
            require(counts.family in possible, "a family of features does not fit its column")
            counts.check(classes)

    @cached_property
    def _evidence(self) -> dict[Family, KeyedTable]:
        return {counts.family: counts.evidence(self.independent_rows) for counts in self.families}

    def _centred(self, evidence: np.ndarray) -> np.ndarray:
        """Less its mean over the classes, so that evidence against a class is negative."""
        evidence -= np.einsum("nk,k->n", evidence, self.rows / self.rows.sum())[:, None]
        return evidence

    def add(self, batch: Batch, scores: np.ndarray) -> dict[str, int]:
        evidence, uncut = np.zeros((batch.rows, len(self.rows))), 0
        for span, piece in self._pieces(batch, new=True):
            column = self._known(piece)
            for family, table in self._evidence.items():
                table.add(column.features(family).rows, evidence[span])
            uncut += piece.uncut
        scores += self._centred(evidence)
        return {self.columns[0]: uncut} if uncut else {}

    def split(self, batch: Batch) -> np.ndarray:
        evidence = np.zeros((batch.rows, len(self.rows)))
        self.add(batch, evidence)
        return evidence[:, None]

    def support(self, batch: Batch) -> np.ndarray:
        return np.full((batch.rows, 1), self.rows.sum())

    def words(self, batch: Batch) -> Words:
        """A word's evidence includes that of its stem and its place. A phrase has its own."""
        piece = self._known(self.read(batch, new=True))
        found = [self._entries(piece, family) for family in self._evidence]
        rows, phrases, evidence = map(np.concatenate, zip(*found, strict=True))
        ids, firsts = factorize(piece.phrase_hashes(phrases))
        # One line for each row and phrase, whichever families speak of it.
        lines, first_entries = factorize(rows * len(firsts) + ids)
        sums = np.column_stack([sum_by(lines, own, len(first_entries)) for own in evidence.T])
        by_row = rows[first_entries].argsort(kind="stable")
        first_entries = first_entries[by_row]
        return Words(
            rows[first_entries],
            ids[first_entries],
            self._centred(sums.take(by_row, 0)),
            lambda chosen: piece.names(phrases[firsts[chosen]]),
        )

    def _entries(self, piece: Texts | Matrix, family: Family) -> tuple[np.ndarray, ...]:
        """The row, the phrase and the evidence of each entry of a family that gives any."""
        features = piece.features(family)
        entries, keys = features.rows
        of_features = self._evidence[family].as_array(keys, len(self.rows))
        # This is `any` along each row, which NumPy is slow at for so few classes.
        gives_evidence = np.einsum("fk->f", of_features != 0)
        is_telling = gives_evidence.take(entries.ids)
        telling = entries.where(is_telling)
        phrases = piece.phrases(family, features, np.flatnonzero(is_telling))
        return telling.rows(), phrases, telling.products(of_features)

    def forms(self) -> list[Form]:
        """What one occurrence says in a row of average length. Longer rows count for less."""
        listed = self._split(self.listed)
        bounds, classes = listed.tokens.bounds, len(self.rows)
        names = matrix_names(np.arange(self.features))
        names += listed.names(np.column_stack([bounds[:-1], bounds[1:]]))
        uses, evidence = np.zeros((2, len(names), classes))
        for family, counts in enumerate(self.families):
            lines, keys = (
                self._column_keys(counts) if self.features else _listed_keys(listed, counts)
            )
            typical_value = self.typical_value(family)
            evidence[lines] += self._evidence[counts.family].as_array(keys, classes) * typical_value
            if counts.family in COUNTED_FAMILIES:
                uses[lines] = counts.counts.as_array(keys, classes) / typical_value
        return [WordWeights(self.columns[0], names, self._centred(evidence), uses)]

    def _column_keys(self, counts: NgramCounts) -> tuple[np.ndarray, np.ndarray]:
        """Each column of the matrix, and the key of the sign that it has more often."""
        keys = np.arange(2 * self.features)
        totals = counts.counts.as_array(keys, len(self.rows)).sum(1)
        return np.arange(self.features), keys[::2] + (totals[1::2] > totals[::2])


def _listed_keys(listed: Texts, counts: NgramCounts) -> tuple[np.ndarray, np.ndarray]:
    """The listed texts that are as long as a family's features, and their keys."""
    length = LENGTHS[counts.family]
    lines = np.flatnonzero(np.diff(listed.tokens.bounds) == length)
    entries, keys = listed.occurrences(counts.family)
    # The first pair or triple of a text holds its start.
    return lines, keys[entries.ids[entries.bounds[lines] + (length > 1)]]
