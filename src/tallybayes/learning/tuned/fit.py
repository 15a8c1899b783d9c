"""The tuned learner, from a table to a model."""

from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from tallybayes.checks.related_rows import RelatedRows, find_related_rows
from tallybayes.data.hashing import are_distinct
from tallybayes.data.schema import NUMERIC_TYPES
from tallybayes.data.source import Rows, Source
from tallybayes.errors import Message
from tallybayes.kernels.tallies import is_sparse
from tallybayes.learning.classic import Learned, model_of
from tallybayes.learning.runners import Runner
from tallybayes.learning.sample import Survey, survey
from tallybayes.learning.tally import tally_source
from tallybayes.learning.tuned import constants
from tallybayes.learning.tuned.binning import CodedRows, code_rows
from tallybayes.learning.tuned.column_evidence import weigh_columns
from tallybayes.learning.tuned.corrections import learn_corrections
from tallybayes.learning.tuned.folds import TrainingRows, assign_folds, text_columns
from tallybayes.learning.tuned.monotone import monotone_rules
from tallybayes.learning.tuned.subjects import choose_keys, have_many_mates, with_subjects
from tallybayes.learning.tuned.tables import table_terms, tally_errors, tally_special_codes
from tallybayes.learning.tuned.telling_words import (
    columns_with_telling_words,
    judged_rows,
    read_as_text,
)
from tallybayes.learning.tuned.text import add_texts, text_room
from tallybayes.learning.tuned.weights import log_losses, probabilities_of
from tallybayes.model.held_out import HeldOut
from tallybayes.model.model import Model
from tallybayes.model.settings import Tuned
from tallybayes.terms.base import Term
from tallybayes.terms.classic.categorical import Categorical
from tallybayes.terms.tuned.histograms import CategoryHistograms, NumberHistograms
from tallybayes.terms.tuned.student_t import StudentT


class _Fit(NamedTuple):
    model: Model
    notes: list[Message]
    # Each sampled row's held-out loss, supposing that training has seen its subject. It is NaN for
    # the rows that no booster held out.
    losses: np.ndarray
    # Some of those rows, by their places in the sample, and their probabilities.
    held: tuple[np.ndarray, np.ndarray]
    # True if the model is clearly too sure of the related rows that it learned from.
    is_too_sure: bool = False


def learn_tuned(source: Source, settings: Tuned, runner: Runner) -> Learned:
    """`runner` reads the table, perhaps on a cluster. The sample is fitted on this machine."""
    table, fit = _survey_and_fit(source, settings, runner)
    # A model of single columns is for a scorecard, which has no lines for words.
    worded = settings.pairs != 0 and columns_with_telling_words(source, table.sample, *fit.held)
    if worded:
        table, fit = _survey_and_fit(read_as_text(source, worded), settings, runner)
    model = fit.model
    if not table.is_whole or (table.categories and is_sparse(table.categories.counts)):
        model = _with_every_row(model, table.source, runner)
    return Learned(model, [*table.notes, *fit.notes, *table.leak_notes()])


def _survey_and_fit(source: Source, settings: Tuned, runner: Runner) -> tuple[Survey, _Fit]:
    # One pass finds the classes and the identifiers, and draws a sample that fits in memory.
    room = text_room(source.columns)
    table = survey(source, runner, _sample_size(source), related=settings.related, room=room)
    with runner.standing_threads() as threads:
        fit = _fit(table, table.related, settings, runner, threads)
        if unlinked := _links_to_try_instead(table, fit, settings):
            rival = _fit(table, unlinked, settings, runner, threads)
            if _is_clearly_better(rival.losses, fit.losses, table.sample.labels):
                return table, rival
    return table, fit


def _fit(
    table: Survey, related: RelatedRows, settings: Tuned, runner: Runner, threads: Runner
) -> _Fit:
    """Each stage is fitted to what the stages before it say about rows that they did not see."""
    single_columns = settings.pairs == 0

    # 1. Related rows share a fold, and numbers and categories become small whole numbers.
    counted, scored = _deal_and_code(table, related, settings, threads)
    rows = scored.rows

    # 2. Histograms and densities give each row evidence from the other folds, and are weighted.
    columns = weigh_columns(counted, scored, single_columns)

    # 3. Texts are weighted likewise, beside the columns' evidence as a whole.
    columns, texts, text_notes, base, scores = add_texts(
        table, counted.rows, rows, columns, settings, runner
    )

    # 4. The errors are tallied by special code, by day, and by pairs of many-valued columns.
    code_tables, scores = tally_special_codes(scored, scores)
    error_tables, scores = tally_errors(scored, columns.histograms, scores, single_columns)

    # 5. Boosted trees correct the rest, for as long as held-out rows gain.
    trees = learn_corrections(scored, columns.histograms, scores, settings.pairs, threads)

    # 6. The model is the sum of the terms and an intercept.
    # The fit weighed each class by its observations, so the classes' true weights are put back.
    tables = table_terms([*error_tables, *code_tables, *trees.tables], scored)
    terms = [*columns.terms(scored), *texts, *tables, *trees.terms]
    prior_shift = np.log(rows.units * rows.scale_to_table)
    held_scores, held = trees.held_out + prior_shift, slice(len(trees.held_out))
    held_out = _held_out_figures(rows, held_scores)
    model = _model(table, settings, terms, base + trees.base + prior_shift, held_out)

    # 7. Subjects that were held out together are recognised when they come back.
    has_subjects = related.key_columns and have_many_mates(counted.rows)
    may_come_back = has_subjects and settings.related == "auto" and rows.classes > 1
    if may_come_back:
        has_room = len(counted.rows.labels) * rows.classes <= constants.MAX_VIEW_ENTRIES
        coded = counted if has_room else scored
        if keys := choose_keys(coded, table.columns, related, single_columns):
            model, held_scores = with_subjects(model, keys, coded, rows.order[held], held_scores)

    losses = np.full(len(table.sample.labels), np.nan)
    losses[rows.order[held]] = log_losses(held_scores, rows.labels[held])
    notes = [*related.notes, *columns.notes, *text_notes, *_notes_on_fit(rows, held_scores)]
    some = slice(judged_rows(rows.classes))
    fit = _Fit(model, notes, losses, (rows.order[held][some], probabilities_of(held_scores[some])))
    if may_come_back:
        # Weights that suit strangers can make a subject's own words count far too much. Then even
        # the training rows do better on half the scores, and rows that come back do no better.
        whole, halved = _losses_of_mates(losses, model, rows, held)
        if _is_clearly_better(halved, whole, table.sample.labels):
            return fit._replace(losses=whole, is_too_sure=True)
    return fit


def _losses_of_mates(
    losses: np.ndarray, model: Model, rows: TrainingRows, held: slice
) -> np.ndarray:
    """The losses twice, where the rows that have mates get the model's scores, and half of them."""
    follows_mate = np.diff(rows.groups[held]) == 0
    mates = np.flatnonzero(np.append(follows_mate, False) | np.append(False, follows_mate))
    scores, both = np.empty((len(mates), rows.classes)), np.tile(losses, (2, 1))
    model.score(rows.sample.take(rows.order[mates]), scores)
    both[:, rows.order[mates]] = [
        log_losses(own, rows.labels[mates]) for own in (scores, scores / 2)
    ]
    return both


def _deal_and_code(
    table: Survey, related: RelatedRows, settings: Tuned, threads: Runner
) -> tuple[CodedRows, CodedRows]:
    """The rows that are counted, and as many of them as there is room to score for every class."""
    columns, classes = table.source.columns, table.tally.classes
    monotone = monotone_rules(settings.monotone, columns, table.sample.batch, classes)
    rows = assign_folds(table, related, threads)
    most_scores = constants.MAX_TEXT_SCORES if text_columns(table.columns) else constants.MAX_SCORES
    to_score, categories = rows.draw_by_class(most_scores // rows.classes), table.categories
    if categories and is_sparse(categories.counts):
        # The folds have no room for all values by classes, so they know only the scored values.
        some = rows.take(to_score)
        labelled = Rows(some.batch, some.labels, some.weights, range(rows.classes))
        categories = Categorical(categories.columns).tally(labelled)
    counted = code_rows(rows, table.columns, categories, monotone, settings.pairs == 0)
    return counted, counted.take(to_score)


def _held_out_figures(rows: TrainingRows, scores: np.ndarray) -> HeldOut | None:
    """From the scores of the first rows, which are the ones held out."""
    held = slice(len(scores))
    size = float(rows.observations[held].sum())
    return HeldOut.of(probabilities_of(scores), rows.labels[held], rows.table_weights[held], size)


def _model(
    table: Survey, settings: Tuned, terms: list[Term], base: np.ndarray, held_out: HeldOut | None
) -> Model:
    """The intercept is added to the log prior, so that a row with no evidence scores `base`."""
    training = msgspec.structs.replace(table.training(), held_out=held_out)
    tally = replace(table.tally, terms=terms, training=training)
    log_prior = np.log(settings.prior_of(tally.classes, tally.class_counts))
    intercept = base - np.logaddexp.reduce(base) - log_prior
    return model_of(tally, table.source, settings, table.left_out, intercept)


def _links_to_try_instead(table: Survey, fit: _Fit, settings: Tuned) -> RelatedRows | None:
    """Fewer links, if a second fit with those could be clearly better.

    Linking rows that are not equal is a guess, and can hide what the rows teach. And a fit with no
    links learns how far to trust a subject's own rows.
    """
    if fit.is_too_sure:
        return find_related_rows(table.sample, table.columns, search=False)
    related, unlinked = table.related, table.related.without_guess
    if settings.related != "auto" or unlinked is None:
        return None
    # A model of single columns cannot learn subjects by heart, unless one column names them.
    if settings.pairs == 0 and len(related.key_columns or ()) != 1:
        return None
    # At best, the second fit has no loss on the rows that the guess linked.
    at_best = fit.losses * (related.groups == unlinked.groups)
    return unlinked if _is_clearly_better(at_best, fit.losses, table.sample.labels) else None


def _is_clearly_better(losses: np.ndarray, than: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the saving is beyond chance, and worth serving strangers less well.

    It is judged on the rows that both fits held out.
    """
    in_both = ~np.isnan(losses + than)
    savings = (than - losses)[in_both]
    if len(savings) < constants.FEW_ROWS:
        return False
    by_chance = constants.CLEARLY_BETTER_ERRORS * savings.std() / np.sqrt(len(savings))
    prior_losses = -np.log(np.bincount(labels) / len(labels))[labels[in_both]]
    gain_on_prior = (prior_losses - losses[in_both]).mean()
    return savings.mean() > max(by_chance, constants.COST_OF_STRANGERS * gain_on_prior)


def _with_every_row(model: Model, source: Source, runner: Runner) -> Model:
    """A second pass, which puts the whole table's counts in the histograms and densities."""
    kinds = NumberHistograms | CategoryHistograms | StudentT
    if not (tallied := [term for term in model.terms if isinstance(term, kinds)]):
        return model
    whole = tally_source(source, tallied, runner, model.classes).terms
    others = [term for term in model.terms if not isinstance(term, kinds)]
    return msgspec.structs.replace(model, terms=[*whole, *others]).with_settled_schema()


def _sample_size(source: Source) -> int:
    cells_in_row = sum(
        1 if column.type in NUMERIC_TYPES else column.length or constants.CATEGORY_CELLS
        for column in source.columns
    )
    return int(np.clip(constants.SAMPLE_CELLS // cells_in_row, *constants.SAMPLE_ROWS))


def _notes_on_fit(rows: TrainingRows, held_scores: np.ndarray) -> list[Message]:
    if rows.classes == 1:
        return []
    if rows.effective_size < constants.FEW_ROWS:
        note = Message(
            "few-rows",
            "With under {fewest:,} distinct rows there is little to tune on, so every column has "
            "some weight. The classic model gives the textbook answer.",
            fewest=constants.FEW_ROWS,
        )
        return [note]
    if np.ptp(held_scores, axis=0).any():
        return []
    if are_distinct(rows.groups):
        note = Message(
            "no-evidence",
            "No column predicts the target better than chance, so every row gets the prior.",
        )
    else:
        note = Message(
            "no-evidence",
            "For new subjects, no column predicts the target better than chance, so they get the "
            "prior.",
        )
    return [note]
