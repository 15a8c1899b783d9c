"""A text as a bag of words, or a sparse matrix as a bag of features.

`counts.py` has the formula of each kind.
"""

from functools import cached_property
from itertools import repeat
from typing import NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from tallybayes.data.batch import Batch
from tallybayes.data.source import Rows
from tallybayes.errors import Message, Plural, TallyError
from tallybayes.kernels.tallies import require, require_array
from tallybayes.terms.base import Words, pooling_notes
from tallybayes.terms.classic.base import Line
from tallybayes.terms.classic.categorical import ValueCounts
from tallybayes.terms.classic.counts import CountTerm, log_factorials
from tallybayes.terms.forms import Form, WordWeights
from tallybayes.text.sparse_rows import SparseRows, matrix_names, matrix_rows
from tallybayes.text.tokenizer import Tokenizer
from tallybayes.text.tokens import Tokens


class _Weights(NamedTuple):
    """A row's evidence is `intercept`, plus each word's count times its row of `slopes`."""

    intercept: np.ndarray
    slopes: np.ndarray
    # With no smoothing, 1 for each word whose absence rules a class out, which no sum can undo.
    required: np.ndarray | None = None


class BagOfWords(CountTerm, tag="bag"):
    """Holds one column. A word that training never saw gives no evidence."""

    tokenizer: Tokenizer = Tokenizer()
    # None for a matrix, whose features are known by position.
    vocabulary: list[str] | None = None
    # The summed counts of rare words that there was no room to keep.
    pooled: float = 0.0

    def width(self) -> int:
        return len(self.totals) if self.vocabulary is None else 1

    def tally(self, rows: Rows) -> Self:
        filled = np.bincount(
            rows.labels, rows.weights * self._filled_rows(rows.batch), rows.classes
        )
        if self.vocabulary is None:
            width = len(self.totals) or rows.batch.width
            totals = self._as_counted(matrix_rows(rows.batch, width), width).totals(width, rows)
            return replace(self, totals=totals, rows=filled)
        tokens = self.tokenizer.split(rows.batch.texts(self.columns[0]))
        words = tokens.words()
        totals = self._as_counted(tokens.counts(), len(words)).totals(len(words), rows)
        # Stop words are among the distinct words, but have no counts.
        words, totals = ValueCounts(words, totals).where(totals.sum(1) > 0)
        return replace(self, vocabulary=words, totals=totals, rows=filled, pooled=0.0)

    def _as_counted(self, counts: SparseRows, width: int) -> SparseRows:
        if not self._is_presence:
            return counts.as_counts()
        return counts.check(signed=True).present(width, self.threshold)

    def merged(self, other: Self) -> Self:
        if self.tokenizer.segmented != other.tokenizer.segmented:
            raise TallyError(
                "differently-cut",
                "column {column:q} was cut into words for one model, but not for the other.\n"
                "Train both on text that is cut in the same way.",
                column=self.columns[0],
            )
        if self.vocabulary is None or other.vocabulary is None:
            return super().merged(other)
        both = replace(self, rows=self.rows + other.rows, pooled=self.pooled + other.pooled)
        tables = (self.vocabulary, self.totals), (other.vocabulary, other.totals)
        return both._with_counts(ValueCounts.summed(*tables))

    def tidied(self, folded: set[str]) -> tuple[Self, list[Message]]:
        if self.vocabulary is None:
            return self, []
        tidy = self._with_counts(ValueCounts(self.vocabulary, self.totals).sorted())
        return tidy, pooling_notes(self.columns[0], tidy.pooled, tidy.pooled + tidy.totals.sum())

    def _with_counts(self, table: ValueCounts) -> Self:
        (words, totals), rest = table.bounded()
        pooled = self.pooled + float(rest.sum())
        return replace(self, vocabulary=words, totals=totals, pooled=pooled)

    def check(self, classes: int) -> None:
        require(len(self.columns) == 1, "a bag of words has one column")
        require(self.totals.ndim == 2, "a table has the wrong shape")
        size = len(self.totals if self.vocabulary is None else self.vocabulary)
        require_array(self.totals, (size, classes))
        require_array(self.rows, (classes,))

    @cached_property
    def _index(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.vocabulary or ())}

    @cached_property
    def _weights(self) -> _Weights:
        _, absent, present, _ = self.curves
        if self.model not in ("bernoulli", "poisson"):
            return _Weights(np.zeros(present.shape[1]), present)
        is_required = np.isinf(absent)
        absent = np.where(is_required, 0, absent)
        slopes = present - absent if self.model == "bernoulli" else present
        return _Weights(absent.sum(0), slopes, is_required * 1.0 if is_required.any() else None)

    def _places(self, tokens: Tokens) -> np.ndarray:
        """The place of each distinct word in the vocabulary, or -1."""
        words = tokens.words()
        return np.fromiter(map(self._index.get, words, repeat(-1)), np.int32, len(words))

    def _shares(self, tokens: Tokens) -> np.ndarray:
        return self._word_shares[self._places(tokens)]

    @cached_property
    def _word_shares(self) -> np.ndarray:
        """Each word's share of all the words, and then 0 for an unknown word."""
        return np.append(self.totals.sum(1) / self.totals.sum(), 0)

    def _read(self, batch: Batch) -> tuple[SparseRows, int]:
        """The counts of the known words or features, and how many texts had to be cut."""
        width = len(self.totals)
        if self.vocabulary is None:
            return self._as_counted(matrix_rows(batch, width), width), 0
        tokens, uncut = self.tokenizer.split_new(batch.texts(self.columns[0]), self._shares)
        counts = tokens.counts()._replace(ids=self._places(tokens).take(tokens.ids))
        return self._as_counted(counts.where(counts.ids >= 0), width), uncut

    def add(self, batch: Batch, scores: np.ndarray) -> dict[str, int]:
        counts, uncut = self._read(batch)
        intercept, slopes, required = self._weights
        counts.add(slopes, scores)
        if intercept.any() or required is not None:
            # An empty cell gives no evidence, where a text that lacks every word does.
            is_filled = self._filled_rows(batch)[:, None]
            scores += is_filled * intercept
            if required is not None:
                met = np.zeros_like(scores)
                counts.add(required, met)
                scores[is_filled & (met < required.sum(0))] = -np.inf
        if self.model == "poisson":
            summed, _ = counts.summed(len(slopes))
            scores -= np.bincount(summed.rows(), log_factorials(summed.values), batch.rows)[:, None]
        return {self.columns[0]: uncut} if uncut else {}

    def split(self, batch: Batch) -> np.ndarray:
        evidence = np.zeros((batch.rows, len(self.rows)))
        self.add(batch, evidence)
        return evidence[:, None]

    def support(self, batch: Batch) -> np.ndarray:
        return self._filled_rows(batch)[:, None] * self.rows.sum()

    def _filled_rows(self, batch: Batch) -> np.ndarray:
        if self.vocabulary is None:
            return np.ones(batch.rows, bool)
        return np.fromiter(map(bool, batch.texts(self.columns[0])), bool, batch.rows)

    def _names(self, features: np.ndarray) -> list[str]:
        if self.vocabulary is None:
            return matrix_names(features)
        return list(map(self.vocabulary.__getitem__, features.tolist()))

    def words(self, batch: Batch) -> Words:
        counts, _ = self._read(batch)[0].summed(len(self.totals))
        evidence = counts.products(self._weights.slopes)
        return Words(counts.rows(), counts.ids, evidence, self._names)

    def forms(self) -> list[Form]:
        words = self._names(np.arange(len(self.totals)))
        return [WordWeights(self.columns[0], words, self._weights.slopes, self.totals)]

    def parameters(self, name: str) -> list[Line]:
        estimates = self._estimates()
        commonest_first = np.argsort(-self.totals.sum(1), kind="stable")
        return [
            Line(word, estimates[feature], self._fractions(feature))
            for word, feature in zip(self._names(commonest_first), commonest_first, strict=True)
        ]

    def workings(self, row: Batch) -> dict[str, list[Line]]:
        if not self._filled_rows(row).all():
            return {}
        (_, features, counts), _ = self._read(row)[0].summed(len(self.totals))
        _, absent, present, _ = self.curves
        logs = counts[:, None] * present[features]
        if self.model == "poisson":
            logs += absent[features] - log_factorials(counts)[:, None]
        lines = [
            Line(word, values, self._factors(feature, count))
            for word, values, feature, count in zip(
                self._names(features), logs, features, counts, strict=True
            )
        ]
        others = np.delete(absent, features, 0)
        if others.any():
            title = Plural("none of {count} other word", "none of {count} other words", len(others))
            lines.append(Line(str(title), others.sum(0), [""] * others.shape[1]))
        return {self.columns[0]: lines}
