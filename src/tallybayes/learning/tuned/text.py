"""Learning the terms for texts and sparse matrices, from the training rows."""

from collections import deque
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tallybayes.data.schema import Column
from tallybayes.data.source import Source
from tallybayes.errors import Message
from tallybayes.learning.classic import first_rows
from tallybayes.learning.runners import Runner
from tallybayes.learning.sample import Survey
from tallybayes.learning.tally import tally_source
from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.folds import TrainingRows
from tallybayes.learning.tuned.text_linear import Targets, newton_step, support_vector_weights
from tallybayes.learning.tuned.text_views import out_of_fold_views
from tallybayes.learning.tuned.weights import WeightFit, as_scores
from tallybayes.model.settings import Tuned
from tallybayes.terms.base import Term
from tallybayes.terms.tuned import ngram_counts
from tallybayes.terms.tuned.ngram_counts import ByView, NgramCounts
from tallybayes.terms.tuned.text import COUNTED_FAMILIES, TunedText
from tallybayes.text.keyed_table import KeyedRows, KeyedTable, sum_by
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
from tallybayes.text.sparse_rows import matrix_rows, side_by_side
from tallybayes.text.tokenizer import Tokenizer


class _CountedFamily(NamedTuple):
    """One family of one column, in the training rows."""

    counts: NgramCounts
    # The features that at least two rows have. Only those can help a row that is held out.
    shared: KeyedRows
    # Views by scores by rows.
    views: np.ndarray
    listed: list[str]


@dataclass
class _LinearModels:
    """One column's two linear models."""

    # For each family, the keys of the features that have weights.
    keys: list[np.ndarray]
    # For each model, the features of all families by the classes.
    weights: list[np.ndarray]
    # Models by scores by rows.
    views: np.ndarray

    def corrections(self, model_weights: np.ndarray) -> list[KeyedTable]:
        """The weighted sum of the models, as a table for each family."""
        of_first, of_second = model_weights.astype(np.float32)
        weights = of_first * self.weights[0] + of_second * self.weights[1]
        if weights.shape[1] == 2:
            # Only the difference matters, and it takes half the cells.
            weights = weights - weights[:, :1]
        by_family = np.split(weights, np.cumsum(list(map(len, self.keys)))[:-1])
        tables = map(KeyedTable.of_array, self.keys, by_family)
        return [table.bounded(ngram_counts.MAX_CELLS)[0] for table in tables]


def learn_texts(
    table: Survey, rows: TrainingRows, fit: WeightFit | None, settings: Tuned, runner: Runner
) -> tuple[list[Term], list[Message]]:
    """A term for each text column. Their views join the fit, which is None for a single class."""
    # The sample is on this machine, even where the table is on a cluster.
    threads = Runner(runner.jobs)

    # 1. Count each family of features, and give each row naive Bayes evidence from the other folds.
    terms = [_blank_term(column, rows, settings) for column in _text_columns(table.columns)]
    counted = [_count_families(term, rows, threads) for term in terms]
    terms = list(map(_with_families, terms, counted))

    if fit is not None:
        # 2. Weigh that evidence.
        views = [family.views for families in counted for family in families]
        fit.add_stage(np.concatenate(views), constants.TEXT_RIDGE, constants.TEXT_CHANCE_NATS)

        # 3. Fit linear models beside it, and weigh everything again.
        targets = Targets.of(_errors_by_class(fit), rows.labels, rows.observations)
        linear = [
            _cross_fit(term, families, targets, rows, threads)
            for term, families in zip(terms, counted, strict=True)
        ]
        views += [models.views for models in linear]
        fit.add_stage(np.concatenate(views), constants.TEXT_RIDGE, constants.TEXT_CHANCE_NATS)
        terms = _weighted(terms, linear, *fit.weights[-2:])

    # 4. If the training rows were not the whole table, count every row.
    tallied: list[Term] = list(terms)
    if not rows.is_whole:
        tallied = list(tally_source(table.source, terms, runner, table.tally.classes).terms)
    tidied = [term.tidied(folded=set()) for term in tallied]
    return tallied, [note for _, notes in tidied for note in notes]


def affordable_rows(source: Source, runner: Runner, rows: int) -> int:
    """As many rows for the sample, or fewer if the table's first texts are long."""
    if not (columns := _text_columns(source.columns)):
        return rows
    batch = first_rows(source, runner)
    if columns[0].type == "counts":
        size = batch.counts().nnz * constants.BYTES_PER_COUNT
    else:
        texts = (text for column in columns for text in batch.texts(column.name))
        size = len("".join(texts).encode("utf-8", "replace"))
    row_bytes, budget = max(size / max(batch.rows, 1), 1), constants.SAMPLE_TEXT_BYTES
    # A large table is streamed, and its parts need their share of memory.
    room = budget if row_bytes * source.rows < 4 * budget else budget // 2
    return min(rows, max(int(room / row_bytes), constants.FEWEST_TEXTS))


def _text_columns(columns: list[Column]) -> list[Column]:
    return [column for column in columns if column.type in ("text", "counts")]


def _blank_term(column: Column, rows: TrainingRows, settings: Tuned) -> TunedText:
    unit = float(rows.weights.sum() / rows.observations.sum(dtype=float))
    term = TunedText([column.name], [], rows.class_weights, unit, Opening(*constants.OPENING))
    if column.type == "text":
        texts = rows.batch.texts(column.name)
        tokenizer = Tokenizer.suited_to(texts, settings.stop_words, punctuation=True)
        return replace(term, tokenizer=tokenizer)
    sizes = np.abs(matrix_rows(rows.batch, rows.batch.width).check(signed=True).values)
    sizes = sizes[sizes > 0]
    scale = float(np.median(sizes[:: len(sizes) // 10_000 + 1])) if len(sizes) else 1.0
    return replace(term, features=rows.batch.width, scale=scale)


def _count_families(term: TunedText, rows: TrainingRows, threads: Runner) -> list[_CountedFamily]:
    count = partial(_count_family, term.read(rows.batch), term.unit, rows)
    return list(threads.map(count, list(MATRIX_FAMILIES if term.features else TEXT_FAMILIES)))


def _count_family(
    column: Texts | Matrix, row_unit: float, rows: TrainingRows, family: Family
) -> _CountedFamily:
    features = column.features(family)
    entries, uses = features.rows.entries, features.rows.uses()
    length = np.average(np.diff(entries.bounds), weights=rows.observations)
    smoothing = ByView(*constants.TEXT_SMOOTHING)
    counts = NgramCounts(family, smoothing, unit=float(row_unit / np.sqrt(1 + length)))

    shared = features.rows.with_features(uses > 1)
    row_masses = sum_by(entries.rows(), entries.values, len(rows.labels))
    views = _as_views(out_of_fold_views(counts, shared, row_masses, rows))
    if rows.is_whole:
        counts = counts.tally(features.rows, rows.labels, rows.weights, rows.classes)
    listed = []
    if isinstance(column, Texts) and family in COUNTED_FAMILIES:
        listed = _commonest_phrases(column, family, features, uses)
    return _CountedFamily(counts, shared, views, listed)


def _commonest_phrases(
    texts: Texts, family: Family, features: Features, uses: np.ndarray
) -> list[str]:
    """What displays list. That is no phrase that was used once, or holds an edge of the text."""
    fewest_uses = 2 if LENGTHS[family] > 1 else 1
    common = np.flatnonzero(uses >= fewest_uses)
    common = common[np.argsort(-uses[common], kind="stable")[: constants.LISTED_PHRASES]]
    ids = features.rows.entries.ids
    an_entry = np.empty(len(uses), np.int64)
    an_entry[ids] = np.arange(len(ids))
    phrases = texts.phrases(family, features, an_entry[common])
    is_inside_text = phrases[:, 1] - phrases[:, 0] == LENGTHS[family]
    return texts.as_lists(phrases[is_inside_text])


def _with_families(term: TunedText, families: list[_CountedFamily]) -> TunedText:
    listed = [phrase for family in families for phrase in family.listed]
    return replace(term, families=[family.counts for family in families], listed=listed)


def _as_views(evidence: np.ndarray) -> np.ndarray:
    """From views by rows by classes, to the centred layout that a `WeightFit` takes."""
    views = np.ascontiguousarray(as_scores(evidence.swapaxes(1, 2), axis=1), np.float32)
    if views.shape[1] > 1:
        views -= views.mean(1, keepdims=True)
    return views


def _errors_by_class(fit: WeightFit) -> np.ndarray:
    errors = fit.errors().T
    return errors * [-1, 1] if fit.score_count == 1 else np.ascontiguousarray(errors)


def _cross_fit(
    term: TunedText,
    families: list[_CountedFamily],
    targets: Targets,
    rows: TrainingRows,
    threads: Runner,
) -> _LinearModels:
    """Fit both models without each fold in turn, to score that fold, and then on all the rows."""
    kept = _commonest_features([family.shared for family in families], rows.classes)
    widths = [len(keys) for _, keys in kept]
    matrix = side_by_side([entries for entries, _ in kept], widths)
    shape, typical_value = (sum(widths), rows.classes), term.families[0].unit / term.unit
    evidence = np.zeros((2, len(rows.labels), rows.classes))

    def fit_without(fold: slice) -> list[np.ndarray]:
        others = targets.without(fold)
        models = [
            newton_step(matrix, others, shape, typical_value),
            support_vector_weights(matrix, others, shape),
        ]
        for weights, scores in zip(models, evidence, strict=True):
            matrix.of_rows(fold).add(weights, scores[fold])
        return models

    no_rows = slice(0, 0)
    # Only the last fit, which is on all the rows, is kept.
    (weights,) = deque(threads.map(fit_without, [*rows.folds, no_rows]), maxlen=1)
    return _LinearModels([keys for _, keys in kept], weights, _as_views(evidence))


def _commonest_features(families: list[KeyedRows], classes: int) -> list[KeyedRows]:
    """As many features as the linear models have room for."""
    most = constants.LINEAR_WEIGHTS // classes
    if sum(len(family.keys) for family in families) <= most:
        return families
    uses = [family.uses() for family in families]
    too_rare = np.partition(np.concatenate(uses), -most - 1)[-most - 1]
    return [
        family.with_features(own > too_rare) for family, own in zip(families, uses, strict=True)
    ]


def _weighted(
    terms: list[TunedText], linear: list[_LinearModels], first: np.ndarray, second: np.ndarray
) -> list[TunedText]:
    """The terms with the weights of both stages. The second holds the first's views again."""
    of_views = iter((first + second[: len(first)]).reshape(-1, 2).tolist())
    of_models = second[len(first) :].reshape(-1, 2)
    weighted = []
    for term, models, model_weights in zip(terms, linear, of_models, strict=True):
        tables = models.corrections(model_weights)
        families = [
            replace(counts, weights=ByView(*next(of_views)), corrections=corrections)
            for counts, corrections in zip(term.families, tables, strict=True)
        ]
        weighted.append(replace(term, families=_worth_keeping(families, term.independent_rows)))
    return weighted


def _worth_keeping(families: list[NgramCounts], rows: float) -> list[NgramCounts]:
    """The families that give evidence, and the first, which says what words are known."""
    useful = [any(counts.weights) or len(counts.corrections.codes) > 0 for counts in families]
    if not any(useful) and rows < constants.FEW_ROWS:
        # A few rows can prove nothing, so their words get the benefit of the doubt.
        return [replace(families[0], weights=ByView(1 / (rows + 1), 0.0))]
    return [families[0], *compress(families[1:], useful[1:])]
