"""Learning the terms for texts and sparse matrices, from the training rows."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple, Self, cast

import numpy as np
from msgspec import field
from msgspec.structs import asdict, replace

from tallybayes.data.batch import Batch
from tallybayes.data.sampling import Room
from tallybayes.data.schema import Column
from tallybayes.errors import Message
from tallybayes.learning.runners import Runner
from tallybayes.learning.sample import Survey
from tallybayes.learning.tally import tally_source
from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.column_evidence import ColumnEvidence
from tallybayes.learning.tuned.folds import TrainingRows, text_columns
from tallybayes.learning.tuned.text_linear import LinearModels, Targets
from tallybayes.learning.tuned.weights import WeightFit, as_scores
from tallybayes.model.settings import Tuned
from tallybayes.terms.base import Term
from tallybayes.terms.tuned.text import COUNTED_FAMILIES, NgramCounts, TunedText
from tallybayes.text.keyed_table import KeyedRows, KeyedTable, add_spans, best_left_out, sum_by
from tallybayes.text.ngrams import (
    LENGTHS,
    MATRIX_FAMILIES,
    TEXT_FAMILIES,
    Family,
    Features,
    Matrix,
    Opening,
    Texts,
)
from tallybayes.text.sparse_rows import matrix_rows
from tallybayes.text.tokenizer import Tokenizer


class WithTexts(NamedTuple):
    """The model once the texts have joined it. The columns' weights are rescaled to make room."""

    columns: ColumnEvidence
    texts: Sequence[Term]
    notes: list[Message]
    # By class, the score of a row with no evidence; and rows by classes of out-of-fold scores.
    base: np.ndarray
    scores: np.ndarray


def add_texts(
    table: Survey,
    counted: TrainingRows,
    rows: TrainingRows,
    columns: ColumnEvidence,
    settings: Tuned,
    runner: Runner,
) -> WithTexts:
    """`counted` is the whole sample, and `rows` is as much of it as there is room to score."""
    # The sample is on this machine, even where the table is on a cluster.
    threads = Runner(runner.jobs)

    # 1. Count each family of features in the sample, and then in the table if that has more rows.
    blanks = [_blank_term(column, counted, settings) for column in text_columns(table.columns)]
    texts = [_SampledColumn(blank, counted, rows, threads) for blank in blanks]
    terms = sampled = [text.term for text in texts]
    if sampled and not counted.is_whole:
        terms = _count_table(sampled, table, runner)
    notes = [note for term in terms for note in term.tidied(folded=set())[1]]
    if not terms or rows.classes == 1:  # There is nothing to weigh.
        return WithTexts(columns, terms, notes, columns.base, columns.base + columns.out_of_fold)

    # 2. Give each row naive Bayes evidence from the other folds. Rows outside the sample are in
    #    no fold, so they must be left out where they could be copies of those within it.
    are_unrelated = counted.observations.mean() > constants.INDEPENDENT_TEXTS
    views = np.concatenate(
        list(map(_SampledColumn.views, texts, terms if are_unrelated else sampled))
    )

    # 3. Weigh that evidence beside the columns', which is a single view. Its weights are already
    #    shrunk, so its ridge only keeps the arithmetic defined. Where the rows show nothing better,
    #    the texts' evidence is the classic model's.
    fit = WeightFit(rows.labels, rows.observations, rows.classes)
    view = np.ascontiguousarray(as_scores(columns.out_of_fold.T), np.float32)
    fit.add_stage(view[None], constants.LEAST_RIDGE, chance=0)
    ridge, chance = constants.TEXT_RIDGE, constants.TEXT_CHANCE_NATS
    fit.add_stage(views, ridge, chance, classic=np.concatenate(list(map(_classic_weights, terms))))

    # 4. Fit linear models beside it, and weigh everything again.
    targets = Targets.of(fit.errors().T, rows.labels, rows.observations)
    linear = [
        LinearModels.fit(text.scored, targets, rows, text.term.typical_value(0), threads)
        for text in texts
    ]
    linear_views = [_as_views(models.evidence) for models in linear]
    fit.add_stage(np.concatenate([views, *linear_views]), ridge, chance)
    terms = _weighted(terms, linear, *fit.weights[-2:])
    return WithTexts(columns.scaled(fit.weights[0][0]), terms, notes, fit.base, fit.scores)


def text_room(columns: list[Column]) -> Room | None:
    """What bounds a sample of these columns by the length of its texts, if it has any."""
    texts = text_columns(columns)
    return partial(_room_taken, texts) if texts else None


def _room_taken(columns: list[Column], batch: Batch) -> np.ndarray:
    """Each row's share of the text that a sample may hold."""
    if columns[0].type == "counts":
        sizes = np.diff(batch.counts().indptr) * constants.BYTES_PER_COUNT
    else:
        by_column = [batch.texts(column.name) for column in columns]
        sizes = np.sum(
            [[len(text.encode("utf-8", "replace")) for text in texts] for texts in by_column], 0
        )
    return np.minimum(sizes / constants.SAMPLE_TEXT_BYTES, 1 / constants.FEWEST_TEXTS)


def _blank_term(column: Column, rows: TrainingRows, settings: Tuned) -> TunedText:
    unit = float(rows.weights.sum() / rows.observations.sum(dtype=float))
    term = TunedText([column.name], [], rows.class_weights, unit, Opening(*constants.OPENING))
    if column.type == "text":
        texts = rows.batch.texts(column.name)
        tokenizer = Tokenizer.suited_to(texts, settings.stop_words, punctuation=True)
        return replace(term, tokenizer=tokenizer)
    sizes = np.abs(matrix_rows(rows.batch, rows.batch.width).check(signed=True).values)
    sizes = sizes[sizes > 0]
    typical = sizes[:: len(sizes) // constants.TYPICAL_VALUES + 1] if len(sizes) else 1.0
    return replace(term, features=rows.batch.width, scale=float(np.median(typical)))


class _SampledColumn:
    """One column's features in the sample, family by family, and a term with their tallies."""

    def __init__(
        self, blank: TunedText, counted: TrainingRows, rows: TrainingRows, threads: Runner
    ) -> None:
        self._counted, self._folds, self._threads = counted, rows.folds, threads
        column = blank.read(counted.batch)
        names = list(MATRIX_FAMILIES if blank.features else TEXT_FAMILIES)
        said, keys = column.occurrences("repeats")
        if said.values.sum() <= constants.REPEATED_WORDS * len(said.summed(len(keys))[0].ids):
            names.remove("repeats")
        features = list(threads.map(column.features, names))
        self._features = self.scored = [family.rows for family in features]
        if len(rows.labels) < len(counted.labels):
            self.scored = [own.rows for own in threads.map(blank.read(rows.batch).features, names)]

        def tally(family: int) -> NgramCounts:
            own, smoothing = self._features[family], constants.TEXT_SMOOTHING
            length = np.average(np.diff(own.entries.bounds), weights=counted.observations)
            unit = float(blank.unit / np.sqrt(1 + length))
            counts = NgramCounts(names[family], smoothing, unit, most_cells=constants.TEXT_CELLS)
            return counts.tally(own, counted.labels, counted.weights, counted.classes)

        listed = list(chain(*map(partial(_commonest_phrases, column), names, features)))
        families = list(threads.map(tally, range(len(names))))
        self.term = replace(blank, families=families, listed=listed)

    def views(self, term: TunedText) -> np.ndarray:
        """Two views of each family of a term that has counted the sample, and perhaps more."""

        def of_family(family: int) -> np.ndarray:
            own = term.families[family], self._features[family], self._counted, self.scored[family]
            return _as_views(out_of_fold_views(term, *own, self._folds))

        return np.concatenate(list(self._threads.map(of_family, range(len(self.scored)))))


def out_of_fold_views(
    term: TunedText,
    counts: NgramCounts,
    features: KeyedRows,
    counted: TrainingRows,
    scored: KeyedRows,
    folds: list[slice],
) -> np.ndarray:
    """The sharp and the smooth view of the `scored` rows, as views by rows by classes.

    `counts` holds the `features` of the `counted` rows. Each fold's are taken out of it in turn.
    """
    labels, weights, classes = counted.labels, counted.weights, counted.classes
    masses = sum_by(features.entries.rows(), features.entries.values, len(labels)) * weights
    # Most features stand in one row alone, and so can tell no other row anything.
    telling = features.with_features(features.uses() > 1) if counted.is_whole else features
    entries, keys = telling if scored is features else scored
    total, _ = counts.counts.where(np.isin(counts.counts.cell_keys, telling.keys))
    cells, spans = total.cells_of(telling, labels), total.spans(keys)
    amounts, bounds = telling.entries.weighted(weights), telling.entries.bounds

    views = np.zeros((2, len(entries.bounds) - 1, classes))
    for fold, held_out in zip(counted.folds, folds, strict=True):
        own = slice(bounds[fold.start], bounds[fold.stop])
        left = total.values - sum_by(cells[own], amounts[own], len(total.codes) + 1)[:-1]
        others = replace(
            counts,
            counts=KeyedTable(total.codes, np.maximum(left, 0)),
            masses=counts.masses - sum_by(labels[fold], masses[fold], classes),
        )
        other_rows = term.independent_rows - weights[fold].sum() / term.unit
        for view, evidence in zip(views, others.views(other_rows), strict=True):
            add_spans(entries.of_rows(held_out), spans, total.classes, evidence, view[held_out])
    return views


def _commonest_phrases(texts: Texts | Matrix, family: Family, features: Features) -> list[str]:
    """For displays. Phrases that hold an edge of the text are left out.

    So are those used once, which may be somebody's name, but for the words of a tiny table.
    """
    if isinstance(texts, Matrix) or family not in COUNTED_FAMILIES:
        return []
    uses = features.rows.uses()
    is_tiny = len(texts.tokens.bounds) <= constants.TINY_TABLE
    fewest_uses = 1 if is_tiny and LENGTHS[family] == 1 else 2
    common = np.flatnonzero(uses >= fewest_uses)
    common = common[np.argsort(-uses[common], kind="stable")[: constants.LISTED_PHRASES]]
    ids = features.rows.entries.ids
    an_entry = np.empty(len(uses), np.int64)
    an_entry[ids] = np.arange(len(ids))
    phrases = texts.phrases(family, features, an_entry[common])
    is_inside_text = phrases[:, 1] - phrases[:, 0] == LENGTHS[family]
    return texts.as_lists(phrases[is_inside_text])


def _as_views(evidence: np.ndarray) -> np.ndarray:
    """From views by rows by classes, to the centred layout that a `WeightFit` takes."""
    views = np.ascontiguousarray(as_scores(evidence.swapaxes(1, 2), axis=1), np.float32)
    if views.shape[1] > 1:
        views -= views.mean(1, keepdims=True)
    return views


def _classic_weights(term: TunedText) -> np.ndarray:
    """The weights of a term's views that come nearest to the classic model.

    That is the smooth view of the words, with each occurrence counting as 1.
    """
    # Smoothing by a gives log(1 + n / a), where the classic model has log(1 + n). Over the counts
    # of a small table, the first is about 1 / sqrt(a) of the second.
    weights, to_classic = np.zeros((len(term.families), 2)), np.sqrt(constants.TEXT_SMOOTHING[1])
    plain = -1 if term.families[-1].family == "repeats" else 0
    weights[plain, 1] = to_classic / term.typical_value(plain)
    return weights.ravel()


def _weighted(
    terms: list[TunedText], linear: list[LinearModels], first: np.ndarray, second: np.ndarray
) -> list[TunedText]:
    """The terms with the weights of both stages. The second holds the first's views again."""
    of_views = iter((first + second[: len(first)]).reshape(-1, 2).tolist())
    of_models = second[len(first) :].reshape(-1, 2)
    weighted = []
    for term, models, model_weights in zip(terms, linear, of_models, strict=True):
        tables = models.corrections(model_weights)
        families = [
            replace(counts, weights=tuple(next(of_views)), corrections=corrections)
            for counts, corrections in zip(term.families, tables, strict=True)
        ]
        # The first family says which words are known, so it stays even if it gives no evidence.
        useful = [own for own in families[1:] if any(own.weights) or len(own.corrections.codes)]
        weighted.append(replace(term, families=[families[0], *useful]))
    return weighted


class _RankedCounts(NgramCounts):
    """A tally that keeps the same features in whatever order the rows come.

    To keep those that lead so far would favour the first rows. So the features are ranked
    beforehand: by their totals in the sample, and then by their keys.
    """

    sample: KeyedTable = field(default_factory=KeyedTable)
    # Features of this merit or less have been pooled.
    floor: float = -np.inf

    def merged(self, other: Self) -> Self:
        return NgramCounts.merged(replace(self, floor=max(self.floor, other.floor)), other)

    def with_counts(self, counts: KeyedTable) -> Self:
        totals = self.sample.totals(counts.cell_keys)
        merits = np.where(totals > 0, totals, -counts.cell_keys)
        floor = max(self.floor, best_left_out(merits, self.most_cells))
        counts, rest = counts.where(merits > floor)
        return replace(self, counts=counts, pooled=self.pooled + rest, floor=floor)


def _count_table(terms: list[TunedText], table: Survey, runner: Runner) -> list[TunedText]:
    """The terms with the tallies of every row, in place of the sample's."""

    def ranked(counts: NgramCounts) -> NgramCounts:
        return _RankedCounts(**asdict(counts), sample=counts.counts)

    def filled(counts: NgramCounts, full: NgramCounts) -> NgramCounts:
        return replace(counts, counts=full.counts, masses=full.masses, pooled=full.pooled)

    blanks = [replace(term, families=list(map(ranked, term.families))) for term in terms]
    tallied = tally_source(table.source, blanks, runner, table.tally.classes).terms
    return [
        replace(full, families=list(map(filled, term.families, full.families)))
        for term, full in zip(terms, cast(list[TunedText], tallied), strict=True)
    ]
