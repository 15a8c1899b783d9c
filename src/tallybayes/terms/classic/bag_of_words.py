"""A text as a bag of words, or a sparse matrix as a bag of features."""

from functools import cached_property
from itertools import repeat
from typing import Self

import numpy as np
from msgspec.structs import replace

from tallybayes.data import limits
from tallybayes.data.batch import Batch
from tallybayes.data.labelled import Labelled
from tallybayes.errors import quoted
from tallybayes.kernels.tallies import blank, regroup
from tallybayes.kernels.validation import require, require_array
from tallybayes.terms.base import ClassicTerm, Line, Profile, Words
from tallybayes.terms.classic.frequencies import CountKind, Frequencies, frequencies, log_factorials
from tallybayes.terms.classic.value_counts import ByValue
from tallybayes.terms.forms import (
    Form,
    WordWeights,
)
from tallybayes.text.entries import Entries, matrix_entries, matrix_names
from tallybayes.text.tokens import tokenize


class BagOfWords(ClassicTerm, tag="bag"):
    """Holds one column. A word that training never saw gives no evidence."""

    model: CountKind = "multinomial"
    alpha: float = 1.0
    # None for a matrix, whose features are known by position.
    vocabulary: list[str] | None = None
    # Summed counts; for bernoulli, the rows that hold the word.
    totals: np.ndarray = blank()
    # The rows that have a text.
    rows: np.ndarray = blank()
    # The summed counts of rare words that there was no room to keep.
    pooled: float = 0.0

    def width(self) -> int:
        return len(self.totals) if self.vocabulary is None else 1

    def kind(self, name: str) -> str:
        return self.model

    def tally(self, rows: Labelled) -> Self:
        if self.vocabulary is None:
            words, size = None, len(self.totals) or rows.batch.width
            entries, weights = matrix_entries(rows.batch, size), rows.weights
        else:
            entries, words, filled = self._read(rows.batch)
            size, weights = len(words), rows.weights * filled
        if self.model == "bernoulli":
            entries = entries.present(size)
        totals = entries.totals(size, rows.labels, rows.weights, rows.classes)
        texts = np.bincount(rows.labels, weights, rows.classes)
        return replace(self, vocabulary=words, totals=totals, rows=texts, pooled=0.0)

    def merged(self, other: Self) -> Self:
        both = replace(self, rows=self.rows + other.rows, pooled=self.pooled + other.pooled)
        if self.vocabulary is None or other.vocabulary is None:
            return replace(both, totals=self.totals + other.totals)
        ours, theirs = (
            ByValue(self.vocabulary, self.totals),
            ByValue(other.vocabulary, other.totals),
        )
        return both._holding(ours.joined(theirs))

    def regrouped(self, into: np.ndarray, classes: int) -> Self:
        totals, rows = (regroup(tally, into, classes) for tally in (self.totals, self.rows))
        return replace(self, totals=totals, rows=rows)

    def tidied(self, folded: set[str]) -> tuple[Self, list[str]]:
        if self.vocabulary is None:
            return self, []
        tidy = self._holding(ByValue(self.vocabulary, self.totals).sorted())
        note = (
            f"Column {quoted(self.columns[0])} has over {limits.MAX_VALUES:,} distinct words, so "
            f"the rarest, used {tidy.pooled:,.0f} times in all, were pooled and give no evidence."
        )
        return tidy, [note] if tidy.pooled else []

    def select(self, names: list[str]) -> Self:
        return self

    def _holding(self, table: ByValue) -> Self:
        (words, totals), rest = table.bounded()
        return replace(
            self, vocabulary=words, totals=totals, pooled=self.pooled + float(rest.sum())
        )

    def check(self, classes: int) -> None:
        require(len(self.columns) == 1, "a bag of words has one column")
        require(0 <= self.alpha < np.inf, "alpha is negative")
        require(self.totals.ndim == 2, "a table has the wrong shape")
        size = len(self.totals if self.vocabulary is None else self.vocabulary)
        require_array(self.totals, (size, classes))
        require_array(self.rows, (classes,))

    @cached_property
    def _frequencies(self) -> Frequencies:
        return frequencies(self.model, self.totals, self.rows[None], self.alpha)

    @cached_property
    def _index(self) -> dict[str, int]:
        return {word: at for at, word in enumerate(self.vocabulary or ())}

    @cached_property
    def _slopes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The evidence of a text with no words, and what each word adds to it.

        The third table marks the words whose absence rules a class out, which no sum can undo.
        """
        _, absent, slopes, _ = self._frequencies.curves()
        if self.model in ("multinomial", "complement"):
            return np.zeros(slopes.shape[1]), slopes, np.zeros((0, 0))
        needed = np.isinf(absent)
        absent = np.where(needed, 0, absent)
        slopes = slopes - absent if self.model == "bernoulli" else slopes
        return absent.sum(0), slopes, needed * 1.0 if needed.any() else np.zeros((0, 0))

    def _read(self, batch: Batch) -> tuple[Entries, list[str], np.ndarray]:
        texts = batch.texts(self.columns[0])
        tokens = tokenize(texts)
        filled = np.fromiter(map(bool, texts), bool, len(texts))
        return Entries(tokens.bounds, tokens.ids, np.ones(len(tokens.ids))), tokens.words(), filled

    def _entries(self, batch: Batch) -> tuple[Entries, np.ndarray | bool]:
        """The batch in the model's own features, and which rows have a text."""
        filled: np.ndarray | bool = True
        if self.vocabulary is None:
            entries = matrix_entries(batch, len(self.totals))
        else:
            (bounds, ids, _), words, texts = self._read(batch)
            found = np.fromiter(map(self._index.get, words, repeat(-1)), np.int32, len(words))[ids]
            entries, filled = (
                Entries(bounds, np.maximum(found, 0), (found >= 0) * 1.0),
                texts[:, None],
            )
        return entries.present(len(self.totals)) if self.model == "bernoulli" else entries, filled

    def add(self, batch: Batch, scores: np.ndarray) -> dict[str, int]:
        entries, filled = self._entries(batch)
        empty, slopes, needed = self._slopes
        entries.add(slopes, scores)
        if empty.any():
            scores += filled * empty
        if needed.size:
            held = np.zeros_like(scores)
            entries.add(needed, held)
            scores[filled & (held < needed.sum(0))] = -np.inf
        if self.model == "poisson":
            logs = log_factorials(entries.gathered(len(slopes)).values)
            scores -= np.bincount(entries.rows(), logs, batch.rows)[:, None]
        return {}

    def split(self, batch: Batch) -> np.ndarray:
        evidence = np.zeros((batch.rows, len(self.rows)))
        self.add(batch, evidence)
        return evidence[:, None]

    def support(self, batch: Batch) -> np.ndarray:
        return np.full((batch.rows, 1), self.rows.sum()) * self._entries(batch)[1]

    def _counted(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Row, feature and count of each distinct known word in each row."""
        entries = self._entries(batch)[0].gathered(len(self.totals))
        known = slice(None) if entries.values.all() else np.flatnonzero(entries.values)
        return entries.rows()[known], entries.ids[known], entries.values[known]

    def _names(self, features: np.ndarray) -> list[str]:
        if self.vocabulary is None:
            return matrix_names(features)
        return list(map(self.vocabulary.__getitem__, features.tolist()))

    def words(self, batch: Batch) -> Words:
        rows, features, counts = self._counted(batch)
        evidence = self._slopes[1].take(features, 0)
        evidence *= counts[:, None]
        return Words(rows, features, evidence, self._names)

    def forms(self) -> list[Form]:
        profile = self.profile(0)
        return [WordWeights(self.columns[0], profile.axes[0], profile.evidence, profile.counts)]

    def profile(self, part: int) -> Profile:
        names = self._names(np.arange(len(self.totals)))
        return Profile([names], self.totals, self._slopes[1], repeated=True)

    def parameters(self, name: str) -> list[Line]:
        estimates = self._frequencies.estimates()
        order = np.argsort(-self.totals.sum(1), kind="stable")
        return [
            Line(word, estimates[at], self._frequencies.fractions(at))
            for word, at in zip(self._names(order), order, strict=True)
        ]

    def workings(self, row: Batch) -> dict[str, list[Line]]:
        if not np.all(self._entries(row)[1]):
            return {}
        _, features, counts = self._counted(row)
        _, absent, present, _ = self._frequencies.curves()
        logs = counts[:, None] * present[features]
        if self.model == "poisson":
            logs += absent[features] - log_factorials(counts)[:, None]
        lines = [
            Line(word, values, self._frequencies.factors(at, count))
            for word, values, at, count in zip(
                self._names(features), logs, features, counts, strict=True
            )
        ]
        rest = np.delete(absent, features, 0)
        if rest.any():
            lines.append(
                Line(f"none of {len(rest):,} other words", rest.sum(0), [""] * rest.shape[1])
            )
        return {self.columns[0]: lines}
