"""The few strongest pieces of each row's evidence, in words."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple
from unicodedata import category

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.display import Bar, shortened
from tallybayes.errors import tr
from tallybayes.explain.cell_names import shown_cell
from tallybayes.kernels.tallies import ratio
from tallybayes.model.model import Model, once_per_model
from tallybayes.terms.base import Words
from tallybayes.terms.forms import WordWeights

# Weaker evidence than this is rounding.
_WEAKEST = 1e-9
_NO_WORD = -1
# A mark or a word such as "of" tells a reader little, so it ranks as if it were only this strong.
_FILLER_SHARE = 0.5
# Such a word is at least this share of all the words, and is spread over the classes with this
# share of the greatest entropy: of two classes, neither uses it three times as often as the other.
_COMMON, _EVEN = 0.002, 0.8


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


def log_odds(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """The difference of two logs, where two probabilities of zero are a tie."""
    return np.subtract(ours, theirs, out=np.zeros(ours.shape), where=ours != theirs)


def two_sided_bars(
    odds: np.ndarray, against: object, favoured: object, width: int
) -> list[tuple[str, list[Bar]]]:
    """Two columns of a table, each under its label. Negative log odds are bars in the first."""
    shares = (odds / (np.abs(odds[np.isfinite(odds)]).max(initial=0) or 1)).tolist()
    columns = []
    for label, sign in ((against, -1), (favoured, 1)):
        bars = [Bar(max(sign * share, 0), width, against=sign < 0) for share in shares]
        columns.append((tr("for {label}", label=shortened(label, width)), bars))
    return columns


class _Candidates(NamedTuple):
    """Possible reasons, each of one column in one row, and perhaps of one of its words."""

    rows: np.ndarray
    columns: np.ndarray
    word_ids: np.ndarray
    strengths: np.ndarray

    def take(self, entries: np.ndarray) -> "_Candidates":
        return _Candidates(*(field[entries] for field in self))


def find_reasons(
    model: Model,
    batch: Batch,
    contributions: np.ndarray,
    training_rows: np.ndarray,
    words: Mapping[str, Words],
    sides: tuple[np.ndarray, np.ndarray],
    count: int,
    against: bool,
) -> ReasonTable:
    """Each row's `count` strongest columns and words, from its contributions by column.

    `sides` are each row's label and its rival, as places among the classes.
    """
    places = model.by_column.places
    every_row = np.arange(batch.rows)
    strengths = log_odds(*(contributions[every_row, :, side] for side in sides))
    of_words = [_word_candidates(places[name,], words[name], sides, strengths) for name in words]
    sizes = np.abs(strengths) if against else strengths
    best = (-sizes).argsort(1, kind="stable")[:, :count]
    rows, ranks = (sizes[every_row[:, None], best] > _WEAKEST).nonzero()
    columns = best[rows, ranks]
    found = _Candidates(rows, columns, np.full(len(rows), _NO_WORD), strengths[rows, columns])
    if words:
        found = _Candidates(*map(np.concatenate, zip(found, *of_words, strict=True)))
        found, ranks = _best_with_words(model, found, words, count, against)
    texts = _texts(model, batch, found, words)
    support = training_rows[found.rows, found.columns]
    is_word = found.word_ids != _NO_WORD
    return ReasonTable(found.rows, ranks, texts, found.strengths, support, is_word)


def _word_candidates(
    column: int, words: Words, sides: tuple[np.ndarray, np.ndarray], strengths: np.ndarray
) -> _Candidates:
    """A text's words. What its column keeps in `strengths` is the evidence of the absent words."""
    entries = np.arange(len(words.rows))
    of_words = log_odds(*(words.evidence[entries, side[words.rows]] for side in sides))
    with np.errstate(invalid="ignore"):
        rest = strengths[:, column] - np.bincount(words.rows, of_words, len(strengths))
    strengths[:, column] = np.where(np.isnan(rest), 0, rest)
    return _Candidates(words.rows, np.full(len(entries), column), words.ids, of_words)


def _best_with_words(
    model: Model,
    found: _Candidates,
    words: Mapping[str, Words],
    count: int,
    against: bool,
) -> tuple[_Candidates, np.ndarray]:
    """Each row's best candidates, and their ranks."""
    sizes = np.abs(found.strengths) if against else found.strengths
    order, ranks = _ranked(found.rows, sizes)
    # Spelling words is slow, so only those are looked at that could come in for a filler.
    least = np.zeros(found.rows.max(initial=0) + 1)
    last = order[ranks == count - 1]
    least[found.rows[last]] = _FILLER_SHARE * sizes[last]
    order = order[sizes[order] >= least[found.rows[order]]]
    found, sizes = found.take(order), sizes[order]
    for name, common in _common_words(model).items():
        is_own = found.columns == model.by_column.places[name,]
        (entries,) = np.nonzero(is_own & (found.word_ids != _NO_WORD))
        distinct, places = np.unique(found.word_ids[entries], return_inverse=True)
        is_filler = [_is_filler(phrase, common) for phrase in words[name].names(distinct)]
        sizes[entries] *= np.where(is_filler, _FILLER_SHARE, 1)[places]
    order, ranks = _ranked(found.rows, sizes)
    return found.take(order[ranks < count]), ranks[ranks < count]


def _ranked(rows: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The entries of any size, row by row from the largest, and each one's rank in its row."""
    order = np.flatnonzero(sizes > _WEAKEST)
    order = order[np.lexsort((-sizes[order], rows[order]))]
    return order, np.arange(len(order)) - np.searchsorted(rows[order], rows[order])


@once_per_model
def _common_words(model: Model) -> dict[str, set[str]]:
    """For each text column, the words that every class uses all the time, as its tallies show."""
    found = {}
    texts = (
        name for name in model.schema.used if model.schema.binding.columns[name].type == "text"
    )
    for form in (form for name in texts for form in model.forms_by_column[name]):
        if isinstance(form, WordWeights):
            uses = form.counts[:, form.counts.any(0)]
            shares = uses / uses.sum(0)
            shares = ratio(shares, shares.sum(1, keepdims=True), 0)
            entropies = -(shares * np.log(np.where(shares > 0, shares, 1))).sum(1)
            is_even = entropies >= _EVEN * np.log(max(uses.shape[1], 2))
            is_common = uses.sum(1) >= _COMMON * uses.sum()
            found[form.column] = {form.words[at] for at in np.flatnonzero(is_common & is_even)}
    return found


def _is_filler(phrase: str, common: set[str]) -> bool:
    """True if a word or phrase is made only of marks and common words.

    >>> [_is_filler(text, {"of", "的", "了"}) for text in (", of", "of fun", "的了", "的士")]
    [True, False, True, False]
    """

    def says_little(token: str) -> bool:
        return token in common or all(category(character)[0] in "PZ" for character in token)

    # Chinese and Japanese phrases have no spaces, and each character may be a token.
    return all(
        says_little(word) or (not word.isascii() and all(map(says_little, word)))
        for word in phrase.split()
    )


def _texts(
    model: Model, batch: Batch, found: _Candidates, words: Mapping[str, Words]
) -> np.ndarray:
    texts = np.empty(len(found.rows), object)
    for column in set(found.columns.tolist()):
        (entries,), part = np.nonzero(found.columns == column), model.by_column.parts[column]
        if part and part[0] in words:
            texts[entries] = _word_texts(part[0], words[part[0]], found.word_ids[entries])
            continue
        # A column is at most one reason of a row.
        rows = batch if len(entries) == batch.rows else batch.take(found.rows[entries])
        if not part:
            assert model.known_subjects is not None
            alike = model.known_subjects.alike(rows)
            texts[entries] = [_subject_text(counts, model.classes) for counts in alike]
        elif batch.column(part[0]).type == "vector":
            texts[entries] = part[0]
        else:
            texts[entries] = [f"{part[0]} = {shown_cell(cell)}" for cell in rows.cells(part[0])]
    return texts


def _subject_text(counts: np.ndarray, classes: list[Any]) -> str:
    """From the classes of the training rows that a row is like.

    >>> [_subject_text(np.array(counts), ["bad", "good"]) for counts in ([12, 0], [1, 3])]
    ['like 12 training rows, all bad', 'like 4 training rows, 75% good']
    """
    label, share = shortened(classes[counts.argmax()]), counts.max() / counts.sum()
    rows = max(round(counts.sum()), 1)
    if share < 1:
        # Rounded down, so that only all of them are 100%.
        share = np.floor(100 * share + 1e-9) / 100
        return tr(
            "like {rows:,} training rows, {share:.0%} {label}", rows=rows, share=share, label=label
        )
    if rows == 1:
        return tr("like 1 training row, {label}", label=label)
    return tr("like {rows:,} training rows, all {label}", rows=rows, label=label)


def _word_texts(column: str, words: Words, ids: np.ndarray) -> np.ndarray:
    distinct, places = np.unique(ids, return_inverse=True)
    texts = [f"{column}: {word}" for word in words.names(distinct[distinct != _NO_WORD])]
    if _NO_WORD in distinct:
        texts.insert(0, tr("{column}: the words it lacks", column=column))
    return np.array(texts, object)[places]
