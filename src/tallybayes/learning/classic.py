"""The textbook learner: it gives each column to a term, and counts every row once."""

from collections.abc import Collection
from dataclasses import replace as replace_fields
from functools import partial
from typing import NamedTuple, cast

import numpy as np
from msgspec.structs import replace

from tallybayes.checks.identifiers import find_identifiers, with_left_out_notes
from tallybayes.checks.leaks import notes_on_leaks
from tallybayes.data.batch import Batch, Binding
from tallybayes.data.containers import as_batch
from tallybayes.data.sampling import Sample, Sampler
from tallybayes.data.schema import COUNT_KINDS, NUMERIC_TYPES, Column
from tallybayes.data.source import Rows, Source
from tallybayes.errors import Message, Option, TallyError, translatable
from tallybayes.learning.runners import Runner
from tallybayes.learning.tally import Counting, Tally, count_new_table, tidied
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic, Settings
from tallybayes.model.training import Withheld, sample_size
from tallybayes.terms.classic.bag_of_words import BagOfWords
from tallybayes.terms.classic.base import ClassicTerm, without_columns
from tallybayes.terms.classic.categorical import Categorical
from tallybayes.terms.classic.counts import PRESENCE_KINDS, CountKind, Counts, CountTerm
from tallybayes.terms.classic.dependent import DependentCategories, named_parent
from tallybayes.terms.classic.gaussian import Gaussian
from tallybayes.terms.registry import CLASSIC_TERMS, AnyClassicTerm, AnyTerm
from tallybayes.text.tokenizer import Tokenizer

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
    draw = partial(draw_for_profile, source.rows, 0, 1)

    def counting_for(columns: list[Column]) -> Counting:
        return Counting(source.target, classic_terms(source, settings, runner, columns), draw=draw)

    count = count_new_table(source, runner, counting_for, rescale=not is_increment)
    model, notes = classic_model(count.tally, source, settings, count.left_out)
    model = without_identifiers(model)
    notes = with_left_out_notes(notes, model.schema.left_out)
    # A first increment is too little of the table to give advice on.
    return Learned(model, notes if is_increment else notes + classic_notes(model, source, runner))


def draw_for_profile(table_rows: int, seed: int, most_rate: float, rows: Rows) -> Sample:
    """One part's share of the rows that a model keeps for its profile."""
    return Sampler(sample_size(rows), table_rows, seed).draw(rows, most_rate)


def blank_terms(
    columns: list[Column],
    all_columns: list[Column],
    kinds: dict[str, str],
    settings: Classic,
    sample: Batch | None,
) -> list[ClassicTerm]:
    """Terms that have seen no rows, for some of a table's columns and the kinds that were given.

    If any is a text, a `sample` of the rows must show how it is to be split into words.
    """
    alpha, parents = settings.alpha, settings.parents
    categories, normals, bags = list[str](), list[str](), list[ClassicTerm]()
    counts: dict[CountKind, list[str]] = {}
    for column in columns:
        name, given = column.name, kinds.get(column.name)
        kind = cast(CountKind, given if given in COUNT_KINDS else "multinomial")
        if column.type == "category":
            categories.append(name)
        elif column.type in NUMERIC_TYPES:
            (counts.setdefault(kind, []) if given == kind else normals).append(name)
        elif column.type == "text" and sample:
            tokenizer = Tokenizer.suited_to(sample.texts(name), settings.stop_words)
            bags.append(BagOfWords([name], kind, alpha, tokenizer=tokenizer, vocabulary=[]))
        elif column.type == "counts":
            if (threshold := _threshold(kind, settings)) < 0:
                raise TallyError(
                    "negative-threshold",
                    "{option} cannot be negative for a sparse matrix, as every zero would be "
                    "present.\nUse 0 or more, or pass a dense array.",
                    option=Option("--binarize", "binarize"),
                )
            bags.append(BagOfWords([name], kind, alpha, threshold))
        else:
            raise TallyError(
                "classic-vector",
                "column {name:q} holds vectors, which only the tuned model reads.\n"
                "Use the tuned model, give each of the numbers a column of its own, or leave it "
                "out.",
                name=name,
            )
    terms: list[ClassicTerm] = [Categorical(categories, alpha, settings.unseen)]
    if categories and parents is not None:
        parent = named_parent(parents, all_columns)
        terms = [DependentCategories(categories, alpha, settings.unseen, parent=parent)]
    terms += [Counts(own, kind, alpha, _threshold(kind, settings)) for kind, own in counts.items()]
    return [term for term in (*terms, Gaussian(normals, settings.ddof), *bags) if term.columns]


def _threshold(kind: CountKind, settings: Classic) -> float:
    return settings.binarize if kind in PRESENCE_KINDS else 0.0


def classic_terms(
    source: Source, settings: Classic, runner: Runner, columns: list[Column] | None = None
) -> list[ClassicTerm]:
    """Terms that are ready to be tallied, for these columns of a table or else for all."""
    columns = source.columns if columns is None else columns
    has_text = any(column.type == "text" for column in columns)
    sample = _first_rows(source, runner) if has_text else None
    return blank_terms(columns, source.columns, source.kinds, settings, sample)


def _first_rows(source: Source, runner: Runner) -> Batch:
    """A few rows, spread over the first part of the table that has any."""
    for part in source.parts:
        one_part = replace_fields(source, parts=[part])
        batch = runner.reduce(_spread_rows, Batch.joined, one_part, translatable("Sampling"))
        if batch.rows:
            return batch
    return empty_row(source.columns)


def _spread_rows(rows: Rows) -> Batch:
    if rows.batch.rows <= _GLANCED_ROWS:
        return rows.batch
    return Sampler(_GLANCED_ROWS, rows.batch.rows).draw(rows).rows().batch


def empty_row(columns: list[Column]) -> Batch:
    return as_batch(np.full((1, len(columns)), None)).bound(Binding(columns))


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


def terms_of(model: Model) -> list[ClassicTerm]:
    """The terms of a model that is known to be classic."""
    return cast(list[ClassicTerm], model.terms)


def classic_notes(model: Model, source: Source, runner: Runner) -> list[Message]:
    """Notes on leaks, on settings that changed nothing, and on columns that suit another kind."""
    terms, leaks, codes = terms_of(model), dict[str, float](), list[str]()
    for term in terms:
        leaks |= term.leaks(model.class_counts, model.rows)
        if isinstance(term, Gaussian):
            given = {name for name, kind in source.kinds.items() if kind}
            codes = term.coded_columns(given, partial(_first_rows, source, runner))
    notes = notes_on_leaks(leaks, model.schema.used, model.schema.target)
    is_used = {
        "parents": any(isinstance(one, DependentCategories) and one.columns[1:] for one in terms),
        "stop_words": "text" in (column.type for column in model.schema.columns),
        "binarize": any(isinstance(one, CountTerm) and one.threshold for one in terms),
    }
    for name, template in _IDLE_SETTINGS.items():
        if not is_used[name] and getattr(model.settings, name) != getattr(Classic(), name):
            option = Option(f"--{name.replace('_', '-')}", name)
            notes.append(Message("idle-setting", template, option=option))
    if codes:
        note = Message(
            "few-whole-values",
            "Fitted a normal density to {columns:list}, which may be codes: each has only a few "
            'whole values. To count each value instead, give the kind "categorical" with {option}.',
            columns=codes,
            option=Option("--kind", "kinds"),
        )
        notes.append(note)
    return notes


def without_identifiers(model: Model, before: Collection[str] = ()) -> Model:
    """The model with its identifiers' tallies withheld. `before` lists the earlier ones."""
    categories = (term for term in model.terms if isinstance(term, Categorical))
    distinct = [name for term in categories for name in term.distinct_columns(before)]
    found = find_identifiers(model.schema, distinct, model.numberings, model.class_counts)
    if not found:
        return model
    withheld = Withheld(
        [cast(AnyClassicTerm, term) for term in model.terms if found.keys() & term.columns],
        {name: tally for name, tally in model.numberings.items() if name in found},
    )
    model = replace(model, training=replace(model.training, withheld=withheld))
    return leaving_out(model, model.schema.left_out | found)


def leaving_out(model: Model, left_out: dict[str, str]) -> Model:
    """The classic model with no tallies of these columns, for these reasons."""
    return replace(
        model,
        schema=replace(model.schema, left_out=left_out),
        terms=without_columns(terms_of(model), left_out),
        numberings={name: kept for name, kept in model.numberings.items() if name not in left_out},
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
