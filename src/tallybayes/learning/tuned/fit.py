"""The tuned learner, from a table to a model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tallybayes.data.schema import NUMERIC_TYPES
from tallybayes.data.source import Source
from tallybayes.errors import Message
from tallybayes.learning.classic import Learned, model_of
from tallybayes.learning.runners import Runner
from tallybayes.learning.sample import Survey, survey
from tallybayes.learning.tally import tally_source
from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.binning import CodedRows, code_rows
from tallybayes.learning.tuned.column_evidence import ColumnEvidence, weigh_columns
from tallybayes.learning.tuned.corrections import learn_corrections
from tallybayes.learning.tuned.folds import (
    TrainingRows,
    assign_folds,
    has_text,
    spread_over_classes,
)
from tallybayes.learning.tuned.monotone import monotone_directions
from tallybayes.learning.tuned.text import affordable_rows, learn_texts
from tallybayes.learning.tuned.weights import WeightFit, as_scores
from tallybayes.model.settings import Tuned
from tallybayes.terms.base import Term


def learn_tuned(source: Source, settings: Tuned, runner: Runner) -> Learned:
    """`runner` reads the table, perhaps on a cluster. The sample is fitted on this machine."""
    with runner.standing_threads() as threads:
        return _learn(source, settings, runner, threads)


def _learn(source: Source, settings: Tuned, runner: Runner, threads: Runner) -> Learned:
    """Each stage is fitted to what the stages before it say about rows that they did not see."""
    # 1. One pass finds the classes and the identifiers, and draws a sample that fits in memory.
    table = survey(source, runner, _sample_size(source, runner))
    directions = monotone_directions(settings.monotone, source.columns, table.tally.classes)

    # 2. Related rows share a fold, and numbers and categories become small whole numbers.
    counted = code_rows(assign_folds(table, threads), table.columns, table.categories, directions)
    scored = _affordable_to_score(counted, table)
    rows = scored.rows

    # 3. Histograms and densities give each row evidence from the other folds, and are weighted.
    columns = weigh_columns(counted, scored, naive=settings.pairs == 0)

    # 4. Texts are weighted likewise, beside the columns' evidence as a whole.
    columns, texts, text_notes, base, scores = _add_texts(table, rows, columns, settings, runner)

    # 5. Boosted interactions correct what is still wrong, for as long as held-out rows gain.
    #    `pairs` is the most of them.
    table_weights = rows.weights * _table_over_sample(table, rows)[rows.labels]
    corrections = learn_corrections(scored, columns, scores, table_weights, settings.pairs, threads)

    # 6. If the sample was not the whole table, a second pass adds every row to the tallies.
    tallied = columns.tallied_terms()
    if tallied and not table.is_whole:
        classes = table.tally.classes
        tallied = tally_source(table.source, tallied, runner, classes, summarised=False).terms or []

    # 7. The model is the sum of the terms and an intercept.
    terms = [*tallied, *texts, *corrections.terms]
    tally = replace(table.tally, terms=terms, training=table.training())
    intercept = _intercept(table, rows, base + corrections.base, settings)
    model = model_of(tally, source, settings, table.left_out, intercept)

    has_evidence = bool(corrections.terms) or bool(np.ptp(scores, axis=0).any())
    notes = [*table.notes, *table.related.notes, *text_notes, *table.leak_notes()]
    return Learned(model, notes + _notes_on_fit(rows, has_evidence))


def _affordable_to_score(counted: CodedRows, table: Survey) -> CodedRows:
    """Every row of the sample is tallied, but the later steps hold arrays of rows by classes."""
    most_scores = constants.MAX_TEXT_SCORES if has_text(table) else constants.MAX_SCORES
    return counted.take(
        spread_over_classes(counted.rows.labels, most_scores // counted.rows.classes)
    )


def _sample_size(source: Source, runner: Runner) -> int:
    cells_in_row = sum(
        1 if column.type in NUMERIC_TYPES else constants.CATEGORY_CELLS for column in source.columns
    )
    size = int(np.clip(constants.SAMPLE_CELLS // cells_in_row, *constants.SAMPLE_ROWS))
    return affordable_rows(source, runner, size)


class _WithTexts(NamedTuple):
    """The model once the texts have joined it. The columns' weights are rescaled to make room."""

    columns: ColumnEvidence
    texts: Sequence[Term]
    notes: list[Message]
    # By class, the score of a row with no evidence; and rows by classes of out-of-fold scores.
    base: np.ndarray
    scores: np.ndarray


def _add_texts(
    table: Survey, rows: TrainingRows, columns: ColumnEvidence, settings: Tuned, runner: Runner
) -> _WithTexts:
    base, scores = columns.base, columns.base + columns.out_of_fold
    if not has_text(table):
        return _WithTexts(columns, [], [], base, scores)
    # With one class there is nothing to weigh.
    fit = _fit_of_columns(columns, rows) if rows.classes > 1 else None
    texts, notes = learn_texts(table, rows, fit, settings, runner)
    if fit is None:
        return _WithTexts(columns, texts, notes, base, scores)
    columns_weight = fit.weights[0][0]
    return _WithTexts(columns.scaled(columns_weight), texts, notes, fit.base, fit.scores)


def _fit_of_columns(columns: ColumnEvidence, rows: TrainingRows) -> WeightFit:
    """A fit of all the rows, whose first stage is the columns' evidence as a single view."""
    fit = WeightFit(rows.labels, rows.observations, rows.classes)
    view = np.ascontiguousarray(as_scores(columns.out_of_fold.T), np.float32)
    # Its weights are already shrunk, so the ridge only keeps the arithmetic defined.
    fit.add_stage(view[None], ridge=1e-3, chance=0)
    return fit


def _table_over_sample(table: Survey, rows: TrainingRows) -> np.ndarray:
    """By class, how much of the table's weight a unit of the training rows' weight stands for."""
    return np.ones(rows.classes) if rows.is_whole else table.tally.class_counts / rows.class_weights


def _intercept(table: Survey, rows: TrainingRows, base: np.ndarray, settings: Tuned) -> np.ndarray:
    """What is added to the model's log prior.

    The fit weighed each class by its observations, so the classes' true weights are put back here.
    """
    log_shares = base + np.log(rows.units * _table_over_sample(table, rows))
    log_shares -= np.logaddexp.reduce(log_shares)
    return log_shares - np.log(settings.prior_of(table.tally.classes, table.tally.class_counts))


def _notes_on_fit(rows: TrainingRows, has_evidence: bool) -> list[Message]:
    if rows.classes == 1:
        return []
    if rows.class_observations.sum() < constants.FEW_ROWS:
        note = Message(
            "few-rows",
            "With under {fewest:,} distinct rows there is little to tune on, so every column has "
            "some weight. The classic model gives the textbook answer.",
            fewest=constants.FEW_ROWS,
        )
        return [note]
    if not has_evidence:
        return [
            Message(
                "no-evidence",
                "No column predicts the target better than chance, so every row gets the prior.",
            )
        ]
    return []
