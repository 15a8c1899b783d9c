"""The few strongest pieces of each row's evidence, in words."""

import datetime as dt
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tallybayes.errors import tr
from tallybayes.terms.base import Words

if TYPE_CHECKING:
    from tallybayes.model.explanation import Explanation

# Weaker evidence than this is rounding.
_WEAKEST = 1e-9
_NO_WORD = -1


class Reason(NamedTuple):
    """One column's or word's evidence for a label over its rival, in nats. Negative is against.

    `training_rows` had this value. For a word, they are all the rows that had a text.
    """

    text: str
    strength: float
    training_rows: float


class ReasonTable(NamedTuple):
    """The reasons of many rows: entry i is reason number `ranks[i]`, from 0, of row `rows[i]`."""

    rows: np.ndarray
    ranks: np.ndarray
    texts: np.ndarray
    strengths: np.ndarray
    training_rows: np.ndarray
    is_word: np.ndarray

    def by_row(self, rows: int) -> list[list[Reason]]:
        fields = (self.texts, self.strengths, self.training_rows)
        reasons = list(map(Reason, *(values.tolist() for values in fields)))
        bounds = np.searchsorted(self.rows, np.arange(rows + 1)).tolist()
        return [reasons[start:stop] for start, stop in pairwise(bounds)]


def shown_cell(cell: Any) -> str:
    """A cell as its owner would write it."""
    if cell is None:
        return tr("(empty)")
    if isinstance(cell, dt.datetime) and cell.time() == dt.time():
        return str(cell.date())
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        is_year = 1900 <= cell <= 2100 and cell == int(cell)
        return f"{cell:.0f}" if is_year else f"{cell:,.12g}"
    return str(cell)


def log_odds(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """The difference of two logs, where two probabilities of zero are a tie."""
    return np.subtract(ours, theirs, out=np.zeros(ours.shape), where=ours != theirs)


def find_reasons(
    explanation: "Explanation", chosen: np.ndarray, rivals: np.ndarray, count: int, against: bool
) -> ReasonTable:
    """From an explanation by column: each row's `count` strongest columns and words."""
    rows, columns, word_ids, strengths = _candidates(explanation, chosen, rivals, count, against)
    sizes = np.abs(strengths) if against else strengths
    order = np.flatnonzero(sizes > _WEAKEST)
    order = order[np.lexsort((-sizes[order], rows[order]))]
    ranks = np.arange(len(order)) - np.searchsorted(rows[order], rows[order])
    kept = order[ranks < count]
    rows, columns, word_ids = rows[kept], columns[kept], word_ids[kept]
    texts = np.empty(len(kept), object)
    for column in np.unique(columns):
        entries = np.flatnonzero(columns == column)
        (name,) = explanation.parts[column]
        if name in explanation.words_by_column:
            texts[entries] = _word_texts(name, explanation.words_by_column[name], word_ids[entries])
        else:
            cells = explanation.batch.take(rows[entries]).cells(name)
            texts[entries] = [f"{name} = {shown_cell(cell)}" for cell in cells]
    training_rows = explanation.training_rows[rows, columns]
    is_word = word_ids != _NO_WORD
    return ReasonTable(rows, ranks[ranks < count], texts, strengths[kept], training_rows, is_word)


def _candidates(
    explanation: "Explanation", chosen: np.ndarray, rivals: np.ndarray, count: int, against: bool
) -> list[np.ndarray]:
    """Rows, columns, word numbers and strengths: of all words, and each row's best columns."""
    every_row, contributions = np.arange(len(chosen)), explanation.contributions
    strengths = log_odds(contributions[every_row, :, chosen], contributions[every_row, :, rivals])
    found = []
    for name, words in explanation.words_by_column.items():
        column, entries = explanation.parts.index((name,)), np.arange(len(words.rows))
        of_words = log_odds(
            words.evidence[entries, chosen[words.rows]], words.evidence[entries, rivals[words.rows]]
        )
        found.append((words.rows, np.full(len(entries), column), words.ids, of_words))
        # What the column still holds is the evidence of the words that are absent.
        with np.errstate(invalid="ignore"):
            rest = strengths[:, column] - np.bincount(words.rows, of_words, len(chosen))
        strengths[:, column] = np.where(np.isnan(rest), 0, rest)
    best = np.argsort(-(np.abs(strengths) if against else strengths), 1, kind="stable")[:, :count]
    rows, columns = every_row.repeat(best.shape[1]), best.ravel()
    found.append((rows, columns, np.full(len(rows), _NO_WORD), strengths[rows, columns]))
    return [np.concatenate(field) for field in zip(*found, strict=True)]


def _word_texts(column: str, words: Words, ids: np.ndarray) -> np.ndarray:
    distinct, places = np.unique(ids, return_inverse=True)
    texts = [f"{column}: {word}" for word in words.names(distinct[distinct != _NO_WORD])]
    if _NO_WORD in distinct:
        texts.insert(0, tr("{column}: the words it lacks", column=column))
    return np.array(texts, object)[places]
