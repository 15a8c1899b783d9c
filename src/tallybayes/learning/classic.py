"""The textbook learner: it gives each column to a term, and counts every row once."""

from collections.abc import Collection, Sequence
from dataclasses import replace as replace_fields
from functools import cache, partial
from typing import NamedTuple, cast

import numpy as np
from msgspec.structs import replace

from tallybayes.checks.identifiers import (
    columns_to_watch,
    endless_identifiers,
    find_identifiers,
    left_out_notes,
)
from tallybayes.checks.leaks import notes_on_leaks
from tallybayes.data.arrays import ArrayBatch
from tallybayes.data.batch import Batch, Binding
from tallybayes.data.schema import Column
from tallybayes.data.source import Rows, Source
from tallybayes.errors import Message, Option
from tallybayes.learning.runners import Runner
from tallybayes.learning.tally import Tally, tally_source, tidied
from tallybayes.locale.wording import translatable
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic, Settings
from tallybayes.terms.classic.base import ClassicTerm, Setup
from tallybayes.terms.registry import CLASSIC_TERMS, AnyTerm

_GLANCED_ROWS = 200
_GOLDEN_RATIO = (1 + 5**0.5) / 2
_IDLE_SETTINGS = {
    "parents": translatable("{option} changed nothing, as it needs two columns of categories."),
    "stop_words": translatable("{option} changed nothing, as no column is read as text."),
    "binarize": translatable(
        '{option} changed nothing, as no column of numbers has the kind "bernoulli".'
    ),
}


class Learned(NamedTuple):
    model: Model
    # What the user should hear about this training.
    notes: list[Message]


def learn_classic(source: Source, settings: Classic, runner: Runner) -> Learned:
    """The textbook model of a table, without its identifiers."""
    model, notes = without_identifiers(count_classic(source, settings, runner))
    return Learned(model, notes + classic_notes(model, source, runner))


def count_classic(source: Source, settings: Classic, runner: Runner) -> Learned:
    """The model with any identifiers still in, so that more rows can change the verdict."""
    left_out = endless_identifiers(source)
    columns = [column for column in source.columns if column.name not in left_out]
    terms = _blank_terms(columns, _setup(source, settings, runner))
    tally = tally_source(source, terms, runner, watched=columns_to_watch(source))
    model, notes = _model_from(tally, source, settings, left_out)
    return Learned(model, notes + left_out_notes(left_out))


def without_identifiers(learned: Learned) -> Learned:
    model, notes = learned
    distinct = [name for term in terms_of(model) for name in term.distinct_columns()]
    if not (found := find_identifiers(model.numberings, distinct, model.schema.kinds)):
        return learned
    model = replace(
        model,
        schema=replace(model.schema, left_out=model.schema.left_out | found),
        terms=without_columns(terms_of(model), found),
        numberings={name: kept for name, kept in model.numberings.items() if name not in found},
    )
    return Learned(model, notes + left_out_notes(found))


def classic_notes(model: Model, source: Source, runner: Runner) -> list[Message]:
    """Notes on leaks, on settings that changed nothing, and on columns that suit another kind."""
    terms, settings = terms_of(model), cast(Classic, model.settings)
    leaks: dict[str, float] = {}
    for term in terms:
        leaks |= term.leaks(model.class_counts, model.rows)
    notes = notes_on_leaks(leaks, model.schema.used, model.schema.target)
    used = {name for term in terms for name in term.optional_settings()}
    for name, template in _IDLE_SETTINGS.items():
        if name not in used and getattr(settings, name) != getattr(Classic(), name):
            option = Option(f"--{name.replace('_', '-')}", name)
            notes.append(Message("idle-setting", template, option=option))
    setup = _setup(source, settings, runner)
    return notes + [note for term in terms for note in term.advice(setup)]


def without_columns(terms: Sequence[ClassicTerm], names: Collection[str]) -> list[ClassicTerm]:
    """The terms with these columns taken out, less any term that then has none."""
    remaining = []
    for term in terms:
        if columns := [name for name in term.columns if name not in names]:
            remaining.append(term if columns == term.columns else term.select(columns))
    return remaining


def terms_of(model: Model) -> list[ClassicTerm]:
    """The terms of a model that is known to be classic."""
    return cast(list[ClassicTerm], model.terms)


def classic_terms(source: Source, settings: Classic, runner: Runner) -> list[ClassicTerm]:
    """Terms for all of a table's columns, ready to be tallied."""
    return _blank_terms(source.columns, _setup(source, settings, runner))


def classic_model(tally: Tally, source: Source, settings: Classic) -> Learned:
    """The model from the tally of `classic_terms`."""
    return _model_from(tally, source, settings, {})


def _model_from(
    tally: Tally, source: Source, settings: Classic, left_out: dict[str, str]
) -> Learned:
    tally, _, notes = tidied(tally, source.columns, written=source.written)
    return Learned(model_of(tally, source, settings, left_out), source.notes + notes)


def model_of(
    tally: Tally,
    source: Source,
    settings: Settings,
    left_out: dict[str, str],
    intercept: np.ndarray | None = None,
) -> Model:
    """A tidied tally as a model."""
    model = Model(
        settings=settings,
        schema=source.schema(left_out),
        classes=tally.classes,
        class_counts=tally.class_counts,
        intercept=np.zeros(len(tally.classes)) if intercept is None else intercept,
        rows=tally.rows,
        terms=[cast(AnyTerm, term) for term in tally.terms if term.columns],
        numberings=tally.numberings,
        training=tally.training,
    ).with_settled_schema()
    model.base  # noqa: B018  A prior that does not fit the classes is refused now.
    return model


def first_rows(source: Source, runner: Runner) -> Batch:
    """A few rows, spread over the first part of the table that has any."""
    batch = _empty_row(source.columns)
    for part in source.parts:
        one_part = replace_fields(source, parts=[part])
        batch = runner.reduce(_spread_rows, Batch.joined, one_part, translatable("Sampling"))
        if batch.rows:
            break
    return batch


def _spread_rows(rows: Rows) -> Batch:
    count = rows.batch.rows
    if count <= _GLANCED_ROWS:
        return rows.batch
    # Steps of the golden ratio spread evenly, yet never fall in step with a pattern in the table.
    fractions = np.arange(_GLANCED_ROWS) * _GOLDEN_RATIO % 1
    return rows.batch.take(np.sort(fractions * count).astype(np.int64))


def _empty_row(columns: list[Column]) -> Batch:
    return ArrayBatch(np.full((1, len(columns)), None), None).bound(Binding(columns))


def _setup(source: Source, settings: Classic, runner: Runner) -> Setup:
    sample = cache(partial(first_rows, source, runner))
    return Setup(source.columns, source.kinds, settings, sample)


def _blank_terms(columns: list[Column], setup: Setup) -> list[ClassicTerm]:
    terms: list[ClassicTerm] = []
    for term_class in CLASSIC_TERMS:
        served = [column for column in columns if term_class.serves(column, setup)]
        if served:
            terms += term_class.for_columns(served, setup)
            columns = [column for column in columns if not term_class.serves(column, setup)]
    return terms


def with_retyped_columns(model: Model, columns: list[Column], settings: Classic) -> Model:
    """The classic model with new types for these columns, which have had no value yet."""
    retyped = {column.name: column for column in columns}
    all_columns = [retyped.get(column.name, column) for column in model.schema.columns]
    nothing = Rows(_empty_row(columns), np.zeros(1, np.int32), np.ones(1), model.classes)
    terms = without_columns(terms_of(model), retyped)
    for term in _blank_terms(columns, Setup(all_columns, {}, settings, lambda: nothing.batch)):
        term_classes = list(map(type, terms))
        if type(term) in term_classes and not term.one_column:
            index = term_classes.index(type(term))
            terms[index] = terms[index].select(terms[index].columns + term.columns)
        else:
            terms.append(term.tally(nothing))
    return replace(model, schema=replace(model.schema, columns=all_columns), terms=terms)


def matching_term(term: ClassicTerm, others: Sequence[ClassicTerm]) -> ClassicTerm:
    """Another model's term for the same columns, with those in the same order."""
    twins = (other for other in others if type(other) is type(term))
    return next(twin for twin in twins if term.columns[0] in twin.columns).select(term.columns)
