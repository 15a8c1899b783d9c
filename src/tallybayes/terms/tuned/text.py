"""The tuned model's term for a text, or for a sparse matrix.

evidence(row, class) = sum over the row's features of value x (the feature's evidence for the class)
"""

from collections.abc import Iterator
from functools import cached_property, reduce
from typing import Self

import msgspec
import numpy as np
from msgspec.structs import replace

from tallybayes.data.batch import Batch
from tallybayes.data.labelled import Labelled
from tallybayes.errors import Message
from tallybayes.kernels.compiler import kernel
from tallybayes.kernels.hash_table import factorize
from tallybayes.kernels.tallies import regroup
from tallybayes.kernels.validation import require, require_array
from tallybayes.locale.wording import translatable
from tallybayes.terms.base import Term, Words
from tallybayes.terms.forms import Form, WordWeights
from tallybayes.terms.tuned.ngram_counts import LARGEST, SMALLEST, NgramCounts
from tallybayes.text.keyed_table import KEY_BITS, KeyedTable
from tallybayes.text.ngrams import (
    LENGTHS,
    MATRIX_FAMILIES,
    TEXT_FAMILIES,
    Family,
    Matrix,
    Opening,
    Texts,
    in_pieces,
)
from tallybayes.text.sparse_rows import matrix_names
from tallybayes.text.tokenizer import Tokenizer

# The families that displays count by. The others read the same words or columns again.
COUNTED_FAMILIES: tuple[Family, ...] = ("words", "pairs", "triples", "counts")
_POOLING_NOTES = {
    "words": translatable(
        "To bound memory, the rarest words in column {column:q} were pooled, and are not counted. "
        "They are {share:.1%} of all its words."
    ),
    "pairs": translatable(
        "To bound memory, the rarest pairs of words in column {column:q} were pooled, and are not "
        "counted. They are {share:.1%} of all its pairs."
    ),
    "counts": translatable(
        "To bound memory, the rarest features of the matrix were pooled, and are not counted. "
        "They are {share:.1%} of all its counts."
    ),
}


class TunedText(Term, tag="ngrams"):
    """Holds one column. A feature that training never saw gives no evidence."""

    families: list[NgramCounts]
    # Rows by class, and the weight of one independent row: 5 if every row came five times.
    rows: np.ndarray
    unit: float
    opening: Opening
    tokenizer: Tokenizer = Tokenizer()
    # For a matrix, its number of columns and its typical value. A text has no columns.
    features: int = 0
    scale: float = 1.0
    # True if a row is read as if its unknown words were not there. In a model of format version 1
    # they still count in its length, and stand between their neighbours.
    drops_unknown: bool = True
    # The commonest words and phrases, as texts. Features are otherwise known only by their hashes.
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
        return self._split(batch.texts(self.columns[0]))

    def _split(self, texts: list[str]) -> Texts:
        return Texts(self.tokenizer, self.opening, self.tokenizer.split(texts))

    def _pieces(self, batch: Batch) -> Iterator[tuple[slice, Texts | Matrix]]:
        if self.features:
            yield slice(None), self.read(batch)
            return
        texts = batch.texts(self.columns[0])
        for span in in_pieces(texts):
            yield span, self._split(texts[span])

    def _known(self, piece: Texts | Matrix) -> Texts | Matrix:
        return piece.known(self.families[0].counts) if self.drops_unknown else piece

    def tally(self, rows: Labelled) -> Self:
        tallies = (
            self._tally_piece(piece, rows.labels[span], rows.weights[span], rows.classes)
            for span, piece in self._pieces(rows.batch)
        )
        return reduce(type(self).merged, tallies)

    def _tally_piece(
        self, piece: Texts | Matrix, labels: np.ndarray, weights: np.ndarray, classes: int
    ) -> Self:
        families = [
            counts.tally(piece.features(counts.family).rows, labels, weights, classes)
            for counts in self.families
        ]
        return replace(self, families=families, rows=np.bincount(labels, weights, classes))

    def merged(self, other: Self) -> Self:
        pairs = zip(self.families, other.families, strict=True)
        families = [ours.merged(theirs) for ours, theirs in pairs]
        return replace(self, families=families, rows=self.rows + other.rows)

    def regrouped(self, into: np.ndarray, classes: int) -> Self:
        families = [counts.regrouped(into, classes) for counts in self.families]
        return replace(self, families=families, rows=regroup(self.rows, into, classes))

    def tidied(self, folded: set[str]) -> tuple[Self, list[Message]]:
        return self, [
            Message(
                "pooled-features",
                _POOLING_NOTES[counts.family],
                column=self.columns[0],
                share=counts.pooled / counts.masses.sum(),
            )
            for counts in self.families
            if counts.pooled and counts.family in _POOLING_NOTES
        ]

    def check(self, classes: int) -> None:
        require(len(self.columns) == 1, "a text term has one column")
        require(0 <= 2 * self.features < 1 << KEY_BITS, "a matrix's width is out of range")
        require(SMALLEST < self.unit < LARGEST, "a unit is out of range")
        require(0 < self.scale < np.inf, "a scale is out of range")
        require(self.opening.half_weight_position > SMALLEST, "the opening is out of range")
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

    def _score(self, batch: Batch) -> tuple[np.ndarray, int]:
        """Rows by classes of evidence, and how many texts were not cut as training's were."""
        evidence, uncut = np.zeros((batch.rows, len(self.rows))), 0
        for span, whole_piece in self._pieces(batch):
            piece = self._known(whole_piece)
            for family, table in self._evidence.items():
                table.add(piece.features(family).rows, evidence[span])
            if self.tokenizer.segmented and isinstance(piece, Texts):
                texts = batch.take(span).texts(self.columns[0])
                uncut += self.tokenizer.count_uncut(texts, piece.tokens.bounds)
        return self._centred(evidence), uncut

    def add(self, batch: Batch, scores: np.ndarray) -> dict[str, int]:
        evidence, uncut = self._score(batch)
        scores += evidence
        return {self.columns[0]: uncut} if uncut else {}

    def split(self, batch: Batch) -> np.ndarray:
        return self._score(batch)[0][:, None]

    def support(self, batch: Batch) -> np.ndarray:
        return np.full((batch.rows, 1), self.rows.sum())

    def words(self, batch: Batch) -> Words:
        """A word's evidence includes that of its stem and its place. A phrase has its own."""
        piece = self._known(self.read(batch))
        found = [self._entries(piece, family) for family in self._evidence]
        rows, phrases, evidence = map(np.concatenate, zip(*found, strict=True))
        ids, firsts = factorize(piece.phrase_hashes(phrases))
        # One line for each row and phrase, whichever families speak of it.
        lines, first_entries = factorize(rows * len(firsts) + ids)
        sums = np.zeros((len(first_entries), len(self.rows)))
        _add_to_lines(evidence, lines, sums)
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
        for counts in self.families:
            lines, keys = self._column_keys(counts) if self.features else _keys_of(listed, counts)
            typical_value = counts.unit / self.unit
            evidence[lines] += self._evidence[counts.family].as_array(keys, classes) * typical_value
            if counts.family in COUNTED_FAMILIES:
                uses[lines] = counts.counts.as_array(keys, classes) / typical_value
        return [WordWeights(self.columns[0], names, self._centred(evidence), uses)]

    def _column_keys(self, counts: NgramCounts) -> tuple[np.ndarray, np.ndarray]:
        """Each column of the matrix, and the key of the sign that it has more often."""
        keys = np.arange(2 * self.features)
        totals = counts.counts.as_array(keys, len(self.rows)).sum(1)
        return np.arange(self.features), keys[::2] + (totals[1::2] > totals[::2])


def _keys_of(listed: Texts, counts: NgramCounts) -> tuple[np.ndarray, np.ndarray]:
    """The listed texts that are as long as a family's features, and their keys."""
    length = LENGTHS[counts.family]
    lines = np.flatnonzero(np.diff(listed.tokens.bounds) == length)
    entries, keys = listed.occurrences(counts.family)
    # The first pair or triple of a text holds its start.
    return lines, keys[entries.ids[entries.bounds[lines] + (length > 1)]]


@kernel
def _add_to_lines(evidence: np.ndarray, lines: np.ndarray, sums: np.ndarray) -> None:
    """sums[lines] += evidence, where lines may repeat."""
    for entry, line in enumerate(lines):
        for k in range(evidence.shape[1]):
            sums[line, k] += evidence[entry, k]
