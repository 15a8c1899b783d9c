"""Learning the terms for texts and sparse matrices, from the training rows."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple, Self, cast

import numpy as np
from msgspec import field
from msgspec.structs import asdict, replace

from tallybayes.data.batch import Batch
from tallybayes.data.sampling import Room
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
from tallybayes.learning.tuned.weights import WeightFit, as_scores
from tallybayes.model.settings import Tuned
from tallybayes.terms.base import Term
from tallybayes.terms.tuned.text import COUNTED_FAMILIES, ByView, NgramCounts, TunedText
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
from tallybayes.text.sparse_rows import matrix_rows, side_by_side
from tallybayes.text.tokenizer import Tokenizer

# FORWARD: these move to constants.py.
REPEATED_WORDS, INDEPENDENT_TEXTS, TEXT_CELLS, TYPICAL_VALUES = 1.5, 0.95, 600_000, 10_000
_HAS_CLASSIC = "classic" in WeightFit.add_stage.__annotations__


class _Family(NamedTuple):
    """One family of one column."""

    # The features of the whole sample, and of the rows that are scored.
    counted: KeyedRows
    scored: KeyedRows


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
        return [table.bounded(TEXT_CELLS)[0] for table in tables]


def learn_texts(
    table: Survey,
    rows: TrainingRows,
    fit: WeightFit | None,
    settings: Tuned,
    runner: Runner,
    counted: TrainingRows | None = None,
) -> tuple[list[Term], list[Message]]:
    """A term for each text column. Their views join the fit, which is None for a single class.

    `counted` is the whole sample, and `rows` is as much of it as there is room to score.
    """
    counted = counted or rows  # FORWARD
    # The sample is on this machine, even where the table is on a cluster.
    threads = Runner(runner.jobs)

    # 1. Count each family of features in the sample, and then in the table if that has more rows.
    columns = _text_columns(table.columns)
    terms = [_blank_term(column, counted, settings) for column in columns]
    sampled, by_column = zip(
        *(_count_sample(term, counted, rows, threads) for term in terms), strict=True
    )
    terms = list(sampled) if counted.is_whole else _count_table(sampled, table, runner)

    if fit is not None:
        # 2. Give each row naive Bayes evidence from the other folds. Rows outside the sample are in
        #    no fold, so they must be left out where they could be copies of those within it.
        independence = counted.observations.sum() / len(counted.labels)
        witnesses = terms if independence > INDEPENDENT_TEXTS else sampled
        views = np.concatenate(
            [
                _views(term, families, counted, rows, threads)
                for term, families in zip(witnesses, by_column, strict=True)
            ]
        )

        # 3. Weigh that evidence. Where the rows show nothing better, it is the classic model's.
        gate = constants.TEXT_RIDGE, constants.TEXT_CHANCE_NATS
        classic = np.concatenate(list(map(_classic_weights, terms)))
        fit.add_stage(views, *gate, **({"classic": classic} if _HAS_CLASSIC else {}))

        # 4. Fit linear models beside it, and weigh everything again.
        targets = Targets.of(_errors_by_class(fit), rows.labels, rows.observations)
        linear = [
            _cross_fit(term, families, targets, rows, threads)
            for term, families in zip(terms, by_column, strict=True)
        ]
        fit.add_stage(np.concatenate([views, *(models.views for models in linear)]), *gate)
        terms = _weighted(terms, linear, *fit.weights[-2:])
    return list(terms), [note for term in terms for note in term.tidied(folded=set())[1]]


def affordable_rows(source: Source, runner: Runner, rows: int) -> int:  # FORWARD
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


def text_room(columns: list[Column]) -> Room | None:
    """What bounds a sample of these columns by the length of its texts, if it has any."""
    texts = _text_columns(columns)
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
    scale = float(np.median(sizes[:: len(sizes) // TYPICAL_VALUES + 1])) if len(sizes) else 1.0
    return replace(term, features=rows.batch.width, scale=scale)


def _count_sample(
    term: TunedText, counted: TrainingRows, rows: TrainingRows, threads: Runner
) -> tuple[TunedText, list[_Family]]:
    """The term with the sample's tallies, and the features that went into them."""
    column = term.read(counted.batch)
    scored = column if len(rows.labels) == len(counted.labels) else term.read(rows.batch)

    def count(family: Family) -> tuple[NgramCounts, _Family, list[str]]:
        features = column.features(family)
        length = np.average(np.diff(features.rows.entries.bounds), weights=counted.observations)
        unit = float(term.unit / np.sqrt(1 + length))
        blank = NgramCounts(family, ByView(*constants.TEXT_SMOOTHING), unit, most_cells=TEXT_CELLS)
        counts = blank.tally(features.rows, counted.labels, counted.weights, counted.classes)
        held_out = features.rows if scored is column else scored.features(family).rows
        return (
            counts,
            _Family(features.rows, held_out),
            _commonest_phrases(column, family, features),
        )

    names = list(MATRIX_FAMILIES if term.features else TEXT_FAMILIES)
    if _repeats(column) < REPEATED_WORDS:
        names.remove("repeats")
    counts, families, listed = zip(*threads.map(count, names), strict=True)
    return replace(term, families=list(counts), listed=list(chain(*listed))), list(families)


def _repeats(column: Texts | Matrix) -> float:
    """How often a text says each of its words, on average."""
    entries, keys = column.occurrences("repeats")
    amounts = entries.summed(len(keys))[0].values
    return amounts.sum() / max(len(amounts), 1)


def _views(
    term: TunedText,
    families: list[_Family],
    counted: TrainingRows,
    rows: TrainingRows,
    threads: Runner,
) -> np.ndarray:
    """Two views of each family, by scores by rows."""

    def of_family(index: int) -> np.ndarray:
        counts, (features, scored) = term.families[index], families[index]
        return _as_views(out_of_fold_views(term, counts, features, counted, scored, rows.folds))

    return np.concatenate(list(threads.map(of_family, list(range(len(families))))))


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
    telling = features.shared() if counted.is_whole else features
    entries, keys = telling if scored is features else scored
    total = counts.counts.of_keys(telling.keys)
    cells, spans = total.cells_of(telling, labels), total.spans(keys)
    amounts, bounds = telling.entries.weighted(weights), telling.entries.bounds

    views = np.zeros((2, len(entries.bounds) - 1, classes))
    for fold, held_out in zip(counted.folds, folds, strict=True):
        own = slice(bounds[fold.start], bounds[fold.stop])
        left = total.values - sum_by(cells[own], amounts[own], len(total.codes) + 1)[:-1]
        others = replace(
            counts,
            counts=total.with_values(np.maximum(left, 0)),
            masses=counts.masses - sum_by(labels[fold], masses[fold], classes),
        )
        other_rows = term.independent_rows - weights[fold].sum() / term.unit
        for view, evidence in zip(views, others.views(other_rows), strict=True):
            add_spans(*entries.of_rows(held_out), spans, total.classes, evidence, view[held_out])
    return views


def _commonest_phrases(texts: Texts | Matrix, family: Family, features: Features) -> list[str]:
    """For displays. Phrases that were used once, or that hold an edge of the text, are left out."""
    if isinstance(texts, Matrix) or family not in COUNTED_FAMILIES:
        return []
    uses = features.rows.uses()
    fewest_uses = 2 if LENGTHS[family] > 1 else 1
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

    Its smoothing lies between that of the two views, and it counts each occurrence as 1.
    """
    weights = np.zeros((len(term.families), 2))
    plain = -1 if term.families[-1].family == "repeats" else 0
    weights[plain] = term.unit / term.families[plain].unit / 2
    return weights.ravel()


def _errors_by_class(fit: WeightFit) -> np.ndarray:
    errors = fit.errors().T
    return errors * [-1, 1] if fit.score_count == 1 else np.ascontiguousarray(errors)


def _cross_fit(
    term: TunedText,
    families: list[_Family],
    targets: Targets,
    rows: TrainingRows,
    threads: Runner,
) -> _LinearModels:
    """Fit both models without each fold in turn, to score that fold, and then on all the rows."""
    kept = _commonest_features([family.scored.shared() for family in families], rows.classes)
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
    uses = [family.uses() for family in families]
    too_rare = best_left_out(np.concatenate(uses), most)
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
        # The first family says which words are known, so it stays even if it gives no evidence.
        useful = [own for own in families[1:] if any(own.weights) or len(own.corrections.codes)]
        if not (_HAS_CLASSIC or useful or any(families[0].weights)) and term.independent_rows < 25:
            families[0].weights = ByView(1 / (term.independent_rows + 1), 0.0)  # FORWARD
        weighted.append(replace(term, families=[families[0], *useful]))
    return weighted


def _count_table(terms: Sequence[TunedText], table: Survey, runner: Runner) -> list[TunedText]:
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
