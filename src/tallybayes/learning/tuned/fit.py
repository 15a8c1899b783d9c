"""The tuned learner, from a table to a model."""

from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from tallybayes.checks.related_rows import RelatedRows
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
from tallybayes.learning.tuned.binning import code_rows
from tallybayes.learning.tuned.column_evidence import weigh_columns
from tallybayes.learning.tuned.corrections import learn_corrections
from tallybayes.learning.tuned.folds import TrainingRows, assign_folds, has_text
from tallybayes.learning.tuned.monotone import monotone_rules
from tallybayes.learning.tuned.subjects import choose_keys, remember_subjects
from tallybayes.learning.tuned.tables import tally_errors, tally_special_codes, terms_of
from tallybayes.learning.tuned.text import add_texts, text_room
from tallybayes.learning.tuned.weights import log_losses, probabilities_of
from tallybayes.model.held_out import HeldOut
from tallybayes.model.model import Model
from tallybayes.model.settings import Tuned
from tallybayes.terms.classic.categorical import Categorical
from tallybayes.terms.tuned.histograms import CategoryHistograms, NumberHistograms
from tallybayes.terms.tuned.student_t import StudentT


class _Fit(NamedTuple):
    model: Model
    notes: list[Message]
    # For each row of the sample that was held out, its loss as a row like the training rows: one
    # whose subject training has seen. NaN for the others.
    losses: np.ndarray


def learn_tuned(source: Source, settings: Tuned, runner: Runner) -> Learned:
    """`runner` reads the table, perhaps on a cluster. The sample is fitted on this machine."""
    # One pass finds the classes and the identifiers, and draws a sample that fits in memory.
    room = text_room(source.columns)
    table = survey(source, runner, _sample_size(source), related=settings.related, room=room)
    with runner.standing_threads() as threads:
        fit = _fit(table, table.related, settings, runner, threads)
        # Linking rows that are not equal is a guess, which must not cost the rows that come next.
        # Single columns could only learn subjects by heart, unless one of them names the subjects.
        can_gain = settings.pairs != 0 or len(table.related.key_columns or ()) == 1
        if settings.related == "auto" and can_gain and (unlinked := table.related.without_guess):
            # The most that a fit without the guess could gain is to be right on every linked row.
            at_best, labels = (
                fit.losses * (table.related.groups == unlinked.groups),
                table.sample.labels,
            )
            if _is_clearly_better(at_best, fit.losses, labels):
                rival = _fit(table, unlinked, settings, runner, threads)
                fit = rival if _is_clearly_better(rival.losses, fit.losses, labels) else fit
    model = fit.model
    if not table.is_whole or (table.categories and is_sparse(table.categories.counts)):
        model = _with_every_row(model, table.source, runner)
    return Learned(model, [*table.notes, *fit.notes, *table.leak_notes()])


def _with_every_row(model: Model, source: Source, runner: Runner) -> Model:
    """A second pass, which puts the whole table's counts in the histograms and densities."""
    kinds = NumberHistograms | CategoryHistograms | StudentT
    if not (tallied := [term for term in model.terms if isinstance(term, kinds)]):
        return model
    whole = tally_source(source, tallied, runner, model.classes).terms
    others = [term for term in model.terms if not isinstance(term, kinds)]
    return msgspec.structs.replace(model, terms=[*whole, *others]).with_settled_schema()


def _values_to_score(categories: Categorical | None, scored: TrainingRows) -> Categorical | None:
    """If the folds have no room for all values by classes, just the values that are scored."""
    if not (categories and is_sparse(categories.counts)):
        return categories
    blank = Categorical(categories.columns)
    return blank.tally(Rows(scored.batch, scored.labels, scored.weights, range(scored.classes)))


def _fit(
    table: Survey, related: RelatedRows, settings: Tuned, runner: Runner, threads: Runner
) -> _Fit:
    """Each stage is fitted to what the stages before it say about rows that they did not see."""
    source, classes, naive = table.source, table.tally.classes, settings.pairs == 0

    # 1. Related rows share a fold, and numbers and categories become small whole numbers.
    monotone = monotone_rules(settings.monotone, source.columns, table.sample.batch, classes)
    dealt = assign_folds(table, related, threads)
    most_scores = constants.MAX_TEXT_SCORES if has_text(table) else constants.MAX_SCORES
    to_score = dealt.spread_over_classes(most_scores // dealt.classes)
    categories = _values_to_score(table.categories, dealt.take(to_score))
    counted = code_rows(dealt, table.columns, categories, monotone, round_edges=naive)
    scored = counted.take(to_score)
    rows = scored.rows
    table_weights = rows.weights * _table_over_sample(table, rows)[rows.labels]

    # 2. Histograms and densities give each row evidence from the other folds, and are weighted.
    columns = weigh_columns(counted, scored, naive)

    # 3. Texts are weighted likewise, beside the columns' evidence as a whole.
    columns, texts, text_notes, base, scores = add_texts(
        table, dealt, rows, columns, settings, runner
    )

    # 4. The errors are tallied by special code, by day, and by pairs of many-valued columns.
    codes, scores = tally_special_codes(scored, scores, table_weights)
    tables, scores = tally_errors(scored, columns.histograms, scores, table_weights, naive)

    # 5. Boosted trees correct the rest, for as long as held-out rows gain.
    trees = learn_corrections(
        scored, columns.histograms, scores, table_weights, settings.pairs, threads
    )
    tables += [*codes, *columns.linear_tables(scored, table_weights), *trees.tables]

    # 6. The model is the sum of the terms and an intercept.
    # The fit weighed each class by its observations, so the classes' true weights are put back.
    to_table = np.log(rows.units * _table_over_sample(table, rows))
    held_scores, held = trees.held_out + to_table, slice(len(trees.held_out))
    held_out = HeldOut.of(
        probabilities_of(held_scores),
        rows.labels[held],
        table_weights[held],
        float(rows.observations[held].sum()),
    )
    tally = replace(
        table.tally,
        terms=[*columns.tallied_terms(), *texts, *terms_of(tables, scored), *trees.terms],
        training=msgspec.structs.replace(table.training(), held_out=held_out),
    )
    intercept = _intercept(table, base + trees.base + to_table, settings)
    model = model_of(tally, source, settings, table.left_out, intercept)

    # 7. Subjects that were held out together are recognised when they come back.
    places = rows.order[held]
    if related.key_columns and settings.related == "auto" and rows.classes > 1:
        has_room = dealt.order.size * dealt.classes <= constants.MAX_VIEW_ENTRIES
        coded = counted if has_room else scored
        if keys := choose_keys(coded, table.columns, related, naive):
            known, held_scores = remember_subjects(keys, coded, model, places, held_scores)
            model = msgspec.structs.replace(model, terms=[*model.terms, *known])

    losses = np.full(len(table.sample.labels), np.nan)
    losses[places] = log_losses(held_scores, rows.labels[held])
    has_evidence = bool(np.ptp(held_scores, axis=0).any())
    notes = [*related.notes, *columns.notes, *text_notes, *_notes_on_fit(rows, has_evidence)]
    return _Fit(model, notes, losses)


def _is_clearly_better(losses: np.ndarray, than: np.ndarray, labels: np.ndarray) -> bool:
    """On the rows that both fits held out: by two standard errors, and by a part of its gain."""
    in_both = ~np.isnan(losses + than)
    gains = (than - losses)[in_both]
    if len(gains) < constants.FEW_ROWS:
        return False
    of_prior = -np.log(np.bincount(labels) / len(labels))[labels[in_both]]
    worth_giving_up = constants.COST_OF_STRANGERS * (of_prior - losses[in_both]).mean()
    return gains.mean() > max(2 * gains.std() / np.sqrt(len(gains)), worth_giving_up)


def _sample_size(source: Source) -> int:
    cells_in_row = sum(
        1 if column.type in NUMERIC_TYPES else column.length or constants.CATEGORY_CELLS
        for column in source.columns
    )
    return int(np.clip(constants.SAMPLE_CELLS // cells_in_row, *constants.SAMPLE_ROWS))


def _table_over_sample(table: Survey, rows: TrainingRows) -> np.ndarray:
    """By class, how much of the table's weight a unit of the training rows' weight stands for."""
    return np.ones(rows.classes) if rows.is_whole else table.tally.class_counts / rows.class_weights


def _intercept(table: Survey, base: np.ndarray, settings: Tuned) -> np.ndarray:
    """What is added to the model's log prior, so that a row with no evidence scores `base`."""
    log_shares = base - np.logaddexp.reduce(base)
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
    if not has_evidence and not are_distinct(rows.groups):
        note = Message(
            "no-evidence",
            "For new subjects, no column predicts the target better than chance, so they get the "
            "prior.",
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
