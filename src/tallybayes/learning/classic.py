"""The textbook learner: it gives each column to a term, and counts every row once."""

from collections.abc import Collection
from dataclasses import replace as replace_fields
from functools import cache, partial
from typing import NamedTuple, cast

import numpy as np
from msgspec.structs import replace

from tallybayes.checks.identifiers import find_identifiers, with_left_out_notes
from tallybayes.checks.leaks import notes_on_leaks
from tallybayes.data.batch import Batch, Binding
from tallybayes.data.containers.arrays import ArrayBatch
from tallybayes.data.sampling import Sampler
from tallybayes.data.schema import Column
from tallybayes.data.source import Rows, Source
from tallybayes.errors import Message, Option, TallyError
from tallybayes.learning.runners import Runner
from tallybayes.learning.tally import Counting, Tally, count_new_table, tidied
from tallybayes.locale.wording import translatable
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic, Settings
from tallybayes.model.training import Withheld, draw_for_profile
from tallybayes.terms.classic.base import ClassicTerm, Setup, without_columns
from tallybayes.terms.registry import CLASSIC_TERMS, AnyClassicTerm, AnyTerm

_GLANCED_ROWS = 200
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


def learn_classic(
    source: Source, settings: Classic, runner: Runner, *, is_increment: bool = False
) -> Learned:
    """The textbook model of a table. The weights of one increment of many are never rescaled."""
    setup, draw = _setup(source, settings, runner), partial(draw_for_profile, source.rows, 0)

    def counting_for(columns: list[Column]) -> Counting:
        return Counting(source.target, _blank_terms(columns, setup), draw=draw)

    count = count_new_table(source, runner, counting_for, rescale=not is_increment)
    model, notes = classic_model(count.tally, source, settings, count.left_out)
    model = without_identifiers(model)
    notes = with_left_out_notes(notes, model.schema.left_out)
    # A first increment is too little of the table to give advice on.
    return Learned(model, notes if is_increment else notes + classic_notes(model, source, runner))


def without_identifiers(model: Model, before: Collection[str] = ()) -> Model:
    """The model with its identifiers' tallies withheld. `before` lists the earlier ones."""
    terms, schema = terms_of(model), model.schema
    distinct = [name for term in terms for name in term.distinct_columns(before)]
    if not (found := find_identifiers(schema, distinct, model.numberings, model.class_counts)):
        return model
    withheld = Withheld(
        [cast(AnyClassicTerm, term) for term in terms if found.keys() & term.columns],
        {name: tally for name, tally in model.numberings.items() if name in found},
    )
    return replace(
        model,
        schema=replace(schema, left_out=schema.left_out | found),
        terms=without_columns(terms, found),
        numberings={name: tally for name, tally in model.numberings.items() if name not in found},
        training=replace(model.training, withheld=withheld),
    )


def with_identifiers(model: Model) -> Model:
    """The reverse of `without_identifiers`, so that more rows can change the verdict."""
    if not (withheld := model.training.withheld):
        return model
    names = {name for term in withheld.terms for name in term.columns}
    terms = [*without_columns(terms_of(model), names), *withheld.terms]
    left_out = {name: why for name, why in model.schema.left_out.items() if name not in names}
    return replace(
        model,
        schema=replace(model.schema, left_out=left_out),
        terms=sorted(terms, key=lambda term: CLASSIC_TERMS.index(type(term))),
        numberings=model.numberings | withheld.numberings,
        training=replace(model.training, withheld=None),
    )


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


def terms_of(model: Model) -> list[ClassicTerm]:
    """The terms of a model that is known to be classic."""
    return cast(list[ClassicTerm], model.terms)


def classic_terms(source: Source, settings: Classic, runner: Runner) -> list[ClassicTerm]:
    """Terms for all of a table's columns, ready to be tallied."""
    return _blank_terms(source.columns, _setup(source, settings, runner))


def classic_model(
    tally: Tally, source: Source, settings: Classic, left_out: dict[str, str] | None = None
) -> Learned:
    """The model from the tally of `classic_terms`."""
    tally, _, notes = tidied(tally, source.columns, written=source.written)
    return Learned(model_of(tally, source, settings, left_out or {}), source.notes + notes)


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


def _first_rows(source: Source, runner: Runner) -> Batch:
    """A few rows, spread over the first part of the table that has any."""
    batch = _empty_row(source.columns)
    for part in source.parts:
        one_part = replace_fields(source, parts=[part])
        batch = runner.reduce(_spread_rows, Batch.joined, one_part, translatable("Sampling"))
        if batch.rows:
            break
    return batch


def _spread_rows(rows: Rows) -> Batch:
    if rows.batch.rows <= _GLANCED_ROWS:
        return rows.batch
    return Sampler(_GLANCED_ROWS, rows.batch.rows).draw(rows).rows().batch


def _empty_row(columns: list[Column]) -> Batch:
    return ArrayBatch(np.full((1, len(columns)), None), None).bound(Binding(columns))


def _setup(source: Source, settings: Classic, runner: Runner) -> Setup:
    sample = cache(partial(_first_rows, source, runner))
    return Setup(source.columns, source.kinds, settings, sample)


def _blank_terms(columns: list[Column], setup: Setup) -> list[ClassicTerm]:
    terms: list[ClassicTerm] = []
    for term_class in CLASSIC_TERMS:
        served = [column for column in columns if term_class.serves(column, setup)]
        if served:
            terms += term_class.for_columns(served, setup)
            columns = [column for column in columns if not term_class.serves(column, setup)]
    if columns:
        raise TallyError(
            "classic-vector",
            "column {name:q} holds vectors, which only the tuned model reads.\n"
            "Use the tuned model, give each of the numbers a column of its own, or leave it out.",
            name=columns[0].name,
        )
    return terms


def with_blank_columns(model: Model, columns: list[Column]) -> Model:
    """The classic model with empty tallies for these columns, which may have new types."""
    settings = cast(Classic, model.settings)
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
    left_out = {name: why for name, why in model.schema.left_out.items() if name not in retyped}
    schema = replace(model.schema, columns=all_columns, left_out=left_out)
    return replace(model, schema=schema, terms=terms)
