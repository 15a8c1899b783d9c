"""The tuned learner, from a table to a model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tallybayes.data.source import Source
from tallybayes.errors import Message
from tallybayes.learning.classic import Learned, model_of
from tallybayes.learning.runners import Runner
from tallybayes.learning.sample import Survey, survey
from tallybayes.learning.tally import tally_source
from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.binning import code_rows
from tallybayes.learning.tuned.column_evidence import ColumnEvidence, weigh_columns
from tallybayes.learning.tuned.corrections import learn_corrections
from tallybayes.learning.tuned.folds import TrainingRows, deal_into_folds
from tallybayes.learning.tuned.monotone import monotone_directions
from tallybayes.learning.tuned.text import affordable_rows, learn_texts
from tallybayes.learning.tuned.weights import WeightFit, as_scores
from tallybayes.model.settings import Tuned
from tallybayes.terms.base import Term


def learn_tuned(source: Source, settings: Tuned, runner: Runner) -> Learned:
    """Each stage is fitted to what the stages before it say about rows that they did not see."""
    # 1. One pass finds the classes and the identifiers, and draws a sample that fits in memory.
    table = survey(source, runner, _sample_size(source, runner))
    directions = monotone_directions(settings.monotone, source.columns, table.tally.classes)

    # 2. Related rows share a fold, and numbers and categories become small whole numbers.
    rows = deal_into_folds(table, runner.jobs)
    coded = code_rows(rows, table.columns, table.categories, directions)

    # 3. Histograms and densities give each row evidence from the other folds, and are weighted.
    columns = weigh_columns(rows, coded, naive=settings.pairs == 0)
    base, scores = columns.base, columns.base + columns.out_of_fold

    # 4. Texts are weighted likewise, beside the columns' evidence as a whole.
    texts: Sequence[Term] = []
    text_notes: list[Message] = []
    if any(column.type in ("text", "counts") for column in table.columns):
        fit = _fit_holding(columns, rows)
        texts, text_notes = learn_texts(table, rows, fit, settings, runner)
        if fit:
            columns, base, scores = columns.scaled(fit.weights[0][0]), fit.base, fit.scores

    # 5. Boosted interactions correct what is still wrong, for as long as held-out rows gain.
    stands_for = rows.weights * _table_over_sample(table, rows)[rows.labels]
    threads = Runner(runner.jobs)
    corrections = learn_corrections(
        rows, coded, columns, scores, stands_for, settings.pairs, threads
    )

    # 6. If the sample was not the whole table, a second pass adds every row to the tallies.
    tallied = columns.tallied_terms()
    if tallied and not rows.is_whole:
        classes = table.tally.classes
        tallied = tally_source(table.source, tallied, runner, classes, summarised=False).terms or []

    terms = [*tallied, *texts, *corrections.terms]
    tally = replace(table.tally, terms=terms, training=table.training())
    intercept = _intercept(table, rows, base + corrections.base, settings)
    has_evidence = bool(corrections.terms) or bool(np.ptp(scores, axis=0).any())
    notes = [*table.notes, *table.related.notes, *text_notes, *table.leak_notes()]
    model = model_of(tally, source, settings, table.left_out, intercept)
    return Learned(model, notes + _notes_on_fit(rows, has_evidence))


def _sample_size(source: Source, runner: Runner) -> int:
    size = int(np.clip(constants.SAMPLE_CELLS // len(source.columns), *constants.SAMPLE_ROWS))
    return affordable_rows(source, runner, size)


def _fit_holding(columns: ColumnEvidence, rows: TrainingRows) -> WeightFit | None:
    """A fit of all the rows, whose first stage is the columns' evidence. One class needs none."""
    if rows.classes == 1:
        return None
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
