"""The few strongest pieces of each row's evidence, in words."""

from collections.abc import Mapping
from typing import Any, NamedTuple, cast
from unicodedata import category

import numpy as np

from tallybayes.data.batch import Batch
from tallybayes.data.values import spelled
from tallybayes.display import Bar, shortened
from tallybayes.errors import tr
from tallybayes.explain.cell_names import shown_cell
from tallybayes.kernels.tallies import ratio
from tallybayes.model.attribution import mean_size
from tallybayes.model.model import Model, once_per_model
from tallybayes.terms.base import Columns, Words
from tallybayes.terms.forms import Gap, LookupTable, Reading, WordWeights
from tallybayes.terms.plain import FormReader
from tallybayes.terms.tuned.histograms import NumberHistograms

# Weaker evidence than this is rounding.
_WEAKEST = 1e-9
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
    """The reasons of many rows, as flat arrays with an entry for each reason."""

    rows: np.ndarray
    # Its column's place among the parts, and whether it is only one word of that column.
    places: np.ndarray
    is_word: np.ndarray
    texts: np.ndarray
    strengths: np.ndarray
    # What it is ranked by.
    sizes: np.ndarray

    @property
    def ranks(self) -> np.ndarray:
        return _ranks(self.rows)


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


def find_reasons(
    model: Model,
    batch: Batch,
    parts: list[Columns],
    contributions: np.ndarray,
    words_by_column: Mapping[str, Words],
    sides: tuple[np.ndarray, np.ndarray],
    count: int,
    against: bool,
) -> ReasonTable:
    """Each row's `count` strongest columns and words, in order, from its contributions by column.

    `sides` are each row's label and its rival, as places among the classes.
    """
    every_row, size_of = np.arange(batch.rows), np.abs if against else np.positive
    by_column = log_odds(*(contributions[every_row, :, side] for side in sides))
    tables = []
    for name, words in words_by_column.items():
        place, entries = parts.index((name,)), np.arange(len(words.rows))
        strengths = log_odds(*(words.evidence[entries, side[words.rows]] for side in sides))
        kept, texts, sizes = _leading_words(model, name, words, size_of(strengths), count)
        places, is_word = np.full(len(kept), place), np.ones(len(kept), bool)
        tables.append(ReasonTable(words.rows[kept], places, is_word, texts, strengths[kept], sizes))
        # The column keeps only the evidence of the words that are absent.
        with np.errstate(invalid="ignore"):
            rest = by_column[:, place] - np.bincount(words.rows, strengths, batch.rows)
        by_column[:, place] = np.where(np.isnan(rest), 0, rest)

    sizes = size_of(by_column)
    best = (-sizes).argsort(1, kind="stable")[:, :count]
    rows, ranks = (sizes[every_row[:, None], best] > _WEAKEST).nonzero()
    places, texts = best[rows, ranks], np.empty(len(rows), object)
    for place in set(places.tolist()):
        (entries,) = np.nonzero(places == place)
        texts[entries] = _part_texts(model, parts[place], batch, rows[entries])
    strengths, is_word = by_column[rows, places], np.zeros(len(rows), bool)
    found = ReasonTable(rows, places, is_word, texts, strengths, size_of(strengths))
    if not tables:
        return found
    found = ReasonTable(*map(np.concatenate, zip(found, *tables, strict=True)))
    order = np.lexsort((-found.sizes, found.rows))
    kept = order[_ranks(found.rows[order]) < count]
    return ReasonTable(*(field[kept] for field in found))


def _leading_words(
    model: Model, name: str, words: Words, sizes: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The entries of a column's words that may be among their row's best, their texts and sizes."""
    order = np.flatnonzero(sizes > _WEAKEST)
    order = order[np.lexsort((-sizes[order], words.rows[order]))]
    # Spelling words is slow, so only those are looked at that could come in for a filler.
    least = np.zeros(words.rows.max(initial=0) + 1)
    last = order[_ranks(words.rows[order]) == count - 1]
    least[words.rows[last]] = _FILLER_SHARE * sizes[last]
    kept = order[sizes[order] >= least[words.rows[order]]]
    distinct, which = np.unique(words.ids[kept], return_inverse=True)
    phrases, sizes = words.names(distinct), sizes[kept]
    if (common := _common_words(model).get(name)) is not None:
        sizes *= np.where([_is_filler(word, common) for word in phrases], _FILLER_SHARE, 1)[which]
    return kept, np.array([f"{name}: {word}" for word in phrases], object)[which], sizes


def _ranks(rows: np.ndarray) -> np.ndarray:
    """For entries that are sorted by their rows, each one's place in its row."""
    return np.arange(len(rows)) - np.searchsorted(rows, rows)


@once_per_model
def _common_words(model: Model) -> dict[str, set[str]]:
    """For each text, the words that every class uses all the time, as its tallies show."""
    found = {}
    texts = [column.name for column in model.schema.columns if column.type == "text"]
    for form in (form for name in texts for form in model.forms_by_column.get(name, ())):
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


def _part_texts(model: Model, part: Columns, batch: Batch, rows: np.ndarray) -> list[str] | str:
    """What a part is called as a reason of some rows, each of which is listed once."""
    if len(rows) < batch.rows:
        batch = batch.take(rows)
    if not part:
        assert model.known_subjects is not None
        return [_subject_text(own, model.classes) for own in model.known_subjects.alike(batch)]
    (name,) = part
    if batch.column(name).type in ("text", "counts"):
        return tr("{column}: the words it lacks", column=name)
    if batch.column(name).type == "vector":
        return name
    texts = [f"{name} = {shown_cell(cell)}" for cell in batch.cells(name)]
    if gap := _leading_gaps(model).get(name):
        sizes, other = FormReader(batch).numbers(name, gap), gap.to
        for row in np.flatnonzero(~np.isnan(sizes)):
            size = spelled(sizes[row])
            texts[row] = tr(
                "{cell} (gap to {other}: {size})", cell=texts[row], other=other, size=size
            )
    return texts


def gaps_of(model: Model) -> list[tuple[str, str]]:
    """The two columns of each gap that the model reads."""
    binned = (term for term in model.terms if isinstance(term, NumberHistograms))
    readings = ((one.column, one.quantity) for term in binned for one in term.features)
    return [(name, own.to) for name, own in readings if isinstance(own, Gap)]


@once_per_model
def _leading_gaps(model: Model) -> dict[str, Gap]:
    """For each column that says most by one of its gaps, that gap."""
    strongest: dict[str, tuple[float, Reading]] = {}
    for term in model.terms:
        if isinstance(term, NumberHistograms) and gaps_of(model):
            for feature, form in zip(
                term.features, cast(list[LookupTable], term.forms()), strict=True
            ):
                size = float(mean_size(form.evidence, form.counts.sum(1), model.class_counts))
                if size > strongest.get(feature.column, (0,))[0]:
                    strongest[feature.column] = size, feature.quantity
    return {name: own for name, (_, own) in strongest.items() if isinstance(own, Gap)}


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
