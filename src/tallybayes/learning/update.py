"""Models that keep learning: adding rows to one, and joining several."""

import dataclasses
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from tallybayes.checks.identifiers import with_left_out_notes
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.schema import Column
from tallybayes.data.source import Rows, Source, match_classes
from tallybayes.data.spelling import Matcher, folded
from tallybayes.data.values import Coded, Level, code_objects
from tallybayes.errors import Message, Option, TallyError
from tallybayes.kernels.tallies import regroup
from tallybayes.learning.classic import (
    Learned,
    terms_of,
    with_blank_columns,
    with_identifiers,
    without_identifiers,
)
from tallybayes.learning.runners import Runner
from tallybayes.learning.tally import Counting, Tally, tidied
from tallybayes.locale.wording import translatable
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic
from tallybayes.model.training import draw_for_profile
from tallybayes.terms.base import Term
from tallybayes.terms.classic.base import ClassicTerm, without_columns
from tallybayes.terms.classic.categorical import Categorical

# These settings decide what is counted, so they cannot change once rows have been.
_COUNTING_SETTINGS = ("parents", "stop_words", "binarize")
# The name of a target that came with none.
_UNNAMED_TARGET = "y"


# Runs some work on the new rows, once they are read by the rules of a schema.
NewRows = Callable[[Callable[[Source], Learned], InputSchema], Learned]


def update(model: Model, with_new_rows: NewRows, runner: Runner) -> Learned:
    """Add rows, which may bring new classes and categories. Their weights are never rescaled."""
    left_out = model.schema.left_out
    if model.training.withheld:
        whole = with_identifiers(model)
        # New rows need not have the columns that were left out, which then stay out for good.
        with suppress(TallyError):
            return with_new_rows(partial(_add_rows, whole, left_out, runner), whole.schema)
    return with_new_rows(partial(_add_rows, model, left_out, runner), model.schema)


def _add_rows(model: Model, left_out: Collection[str], runner: Runner, source: Source) -> Learned:
    model = _retyped(model, source.columns)
    draw = partial(draw_for_profile, source.rows, model.rows)
    counting = Counting(source.target, model.terms, model.classes, list(model.numberings), draw)
    added = counting.run(source.mapped(_KnownCategories(model.terms).respelled), runner)
    updated, notes = _with_tally(model, _tally_of(model).merged(added), source.written)
    notes = source.notes + notes
    if isinstance(model.settings, Classic):
        return _judged_again(updated, left_out, notes)
    new_classes = [label for label in updated.classes if label not in model.classes]
    return Learned(updated, [*notes, _retraining_note(added.rows, new_classes)])


def _judged_again(model: Model, before: Collection[str], notes: list[Message]) -> Learned:
    """A classic model without the identifiers of all its rows. Those `before` were left out."""
    model = replace(model, terms=[term.revealed() for term in terms_of(model)])
    model = without_identifiers(model, before)
    new = {name: why for name, why in model.schema.left_out.items() if name not in before}
    categories = (term for term in model.terms if isinstance(term, Categorical))
    hashed = [name for term in categories for name in term.hashed_columns() if name in before]
    return Learned(model, with_left_out_notes(notes, new) + _partly_known_notes(hashed))


def _partly_known_notes(names: list[str]) -> list[Message]:
    note = Message(
        "partly-known",
        "Kept {names:list}, which one model had taken for an identifier and saved without its "
        "values. To count them all, train on all the rows, or give each model's column a kind with "
        "{option}.",
        names=names,
        option=Option("--kind", "kinds"),
    )
    return [note] if names else []


def _retraining_note(rows: int, new_classes: list[Any]) -> Message:
    if new_classes:
        return Message(
            "retrain",
            "Added {rows:rows} to the tallies; the bins, interactions and weights are kept. "
            "Retrain now if you can, to tune for {classes:list}.",
            rows=rows,
            classes=new_classes,
        )
    return Message(
        "retrain",
        "Added {rows:rows} to the tallies; the bins, interactions and weights are kept. Retrain "
        "when the rows have doubled or the data has drifted.",
        rows=rows,
    )


def with_classes(model: Model, labels: Sequence[Any]) -> Model:
    """A classic model with room for classes that it has no rows of yet."""
    whole = with_identifiers(model)
    whole = _with_tally(whole, _tally_of(whole).with_classes(labels)).model
    return without_identifiers(whole, model.schema.left_out)


def with_settings(model: Model, settings: Classic) -> Model:
    """A classic model's tallies, to be read with other smoothing or another prior."""
    if settings == model.settings:
        return model
    for name in _COUNTING_SETTINGS:
        if getattr(settings, name) != getattr(model.settings, name):
            raise TallyError(
                "setting-changed",
                "{name} has changed since the model was trained, and it decides what is counted.\n"
                "Set it back, or train a new model with fit.",
                name=name,
            )
    whole = with_identifiers(model)
    terms = [term.with_settings(settings) for term in terms_of(whole)]
    return without_identifiers(
        replace(whole, settings=settings, terms=terms), model.schema.left_out
    )


def merge(models: Sequence[Model], names: Sequence[str]) -> Learned:
    """Classic models trained apart, as one. `names` are for messages."""
    before = {name for model in models for name in model.schema.left_out}
    models = list(map(with_identifiers, models))
    settled_columns = [
        column
        for model in models
        for column in model.schema.columns
        if column.name not in model.schema.unfilled
    ]
    models = [_retyped(model, settled_columns) for model in models]
    _check_mergeable(models, names)

    # Where an identifier's tallies are gone, the models that hold most of the rows decide.
    rows = sum(model.rows for model in models)
    left_out = {name: why for model in models for name, why in model.schema.left_out.items()}
    kept = [
        name
        for name in left_out
        if sum(model.rows for model in models if name in model.schema.left_out) < rows / 2
    ]
    left_out = {name: why for name, why in left_out.items() if name not in kept}
    first, *others = (_with_left_out(model, left_out) for model in models)

    total = _tally_of(first)
    for model in others:
        tally, known = _tally_of(model), _KnownCategories(total.terms)
        theirs = (_matching_term(term, terms_of(model)) for term in terms_of(first))
        tally.terms = [known.respelled_term(term, model.schema) for term in theirs]
        classes, into = match_classes(total.classes, model.classes, total.target.fold)
        total = total.merged(tally.regrouped(into, classes))
    merged, notes = _with_tally(first, total)
    return _judged_again(merged, before, notes + _partly_known_notes(kept))


def _with_left_out(model: Model, left_out: dict[str, str]) -> Model:
    """A classic model that leaves out just these columns. Any that comes back has seen nothing."""
    own = model.schema.left_out
    if back := [model.schema.binding.columns[name] for name in own if name not in left_out]:
        # Its sample of rows may lack them too.
        model = with_blank_columns(model.without_rows(), back)
    return replace(
        model,
        schema=replace(model.schema, left_out=left_out),
        terms=without_columns(terms_of(model), left_out),
        numberings={name: kept for name, kept in model.numberings.items() if name not in left_out},
    )


def _matching_term(term: ClassicTerm, others: Sequence[ClassicTerm]) -> ClassicTerm:
    """Another model's term for the same columns, with those in the same order."""
    twins = (other for other in others if type(other) is type(term))
    return next(twin for twin in twins if term.columns[0] in twin.columns).select(term.columns)


class _KnownCategories:
    """A model's categories. New rows may come in another container than its training rows did.

    A frame's True is a file's "true". Both must be counted as the one category that it knows.
    """

    def __init__(self, terms: Sequence[Term]) -> None:
        columns = (column for term in terms for column in term.categories().items())
        self._values = {name: known for name, known in columns if known}
        self._matchers: dict[str, Matcher] = {}

    def respelled(self, rows: Rows) -> Rows:
        """The rows, with each category that the model knows in the form that it knows."""
        batch, changed = rows.batch, {}
        for name in self._values:
            codes, levels = batch.categories(name)
            forms = self._known_forms(name, levels, batch.column(name).fold)
            if forms != list(levels):
                new_codes, new_levels = code_objects(forms)
                coded = Coded(np.append(new_codes, np.int32(-1))[codes], new_levels)
                changed[batch.binding.positions[name]] = coded
        if not changed:
            return rows
        batch = batch.take(slice(None))
        batch.known_codes |= changed
        return dataclasses.replace(rows, batch=batch)

    def respelled_term(self, term: ClassicTerm, schema: InputSchema) -> ClassicTerm:
        """Likewise for a term of another model, which has this schema."""
        if not isinstance(term, Categorical):
            return term
        levels = []
        for name, own in term.categories().items():
            fold = schema.binding.columns[name].fold
            forms = self._known_forms(name, own, fold) if name in self._values else own
            # A model that tells two forms apart goes on doing so.
            levels.append(forms if len(set(forms)) == len(own) else own)
        return replace(term, levels=levels)

    def _known_forms(self, name: str, levels: Sequence[Any], fold: bool) -> list[Any]:
        known = self._values[name]
        if name not in self._matchers:
            self._matchers[name] = Matcher(known, fold)
        places = self._matchers[name].find(levels).tolist()
        return [
            level if place < 0 or _only_spelt_apart(level, known[place]) else known[place]
            for level, place in zip(levels, places, strict=True)
        ]


def _only_spelt_apart(value: Any, known: Level) -> bool:
    """Spellings such as "Pro" and "pro" are counted apart, and merged later into the commonest."""
    if not (isinstance(value, str) and isinstance(known, str)):
        return False
    return value == known or folded(value) == folded(known)


def _check_mergeable(models: Sequence[Model], names: Sequence[str]) -> None:
    for model, name in zip(models, names, strict=True):
        if not isinstance(model.settings, Classic):
            raise TallyError(
                "merge-tuned",
                "{name} is a tuned model, and only classic models merge exactly.\n"
                "Train on all the rows at once, or add rows with update.",
                name=name,
            )
    first = models[0]
    for model, name in zip(models[1:], names[1:], strict=True):
        if difference := _setting_difference(first, model) or _column_difference(first, model):
            raise TallyError(
                "models-differ",
                "{first} and {second} do not fit together: {difference}.\n"
                "Train both with the same columns, kinds and settings.",
                first=names[0],
                second=name,
                difference=difference,
            )


def _setting_difference(first: Model, second: Model) -> Message | None:
    for name, ours in msgspec.structs.asdict(first.settings).items():
        if ours != (theirs := getattr(second.settings, name)):
            template = translatable("{name} is {ours} in one and {theirs} in the other")
            return Message("setting", template, name=name, ours=ours, theirs=theirs)
    ours, theirs = first.schema.target.name, second.schema.target.name
    if first.schema.named and ours != theirs and _UNNAMED_TARGET not in (ours, theirs):
        return Message(
            "target", "one predicts {ours:q} and the other {theirs:q}", ours=ours, theirs=theirs
        )
    return None


def _column_difference(first: Model, second: Model) -> Message | None:
    our_types, their_types = (
        {column.name: column.type for column in model.schema.columns} for model in (first, second)
    )
    if unshared := our_types.keys() ^ their_types.keys():
        return Message("columns", "only one has {names:list}", names=sorted(unshared))
    for name in our_types:
        # A column that one model left out has no kind there, and then any kind fits.
        ours, theirs = first.column_kinds.get(name), second.column_kinds.get(name)
        if ours == theirs:
            ours, theirs = our_types[name], their_types[name]
        if ours and theirs and ours != theirs:
            template = translatable("column {name:q} is {ours} in one and {theirs} in the other")
            return Message("kind", template, name=name, ours=ours, theirs=theirs)
    if first.width != second.width:
        template = translatable("they have {ours:,} and {theirs:,} columns")
        return Message("width", template, ours=first.width, theirs=second.width)
    return None


def _retyped(model: Model, columns: Sequence[Column]) -> Model:
    """A classic model with these types for its columns that have had no value yet."""
    current = model.schema.binding.columns
    changed = {
        column.name: column
        for column in columns
        if column.name in model.schema.unfilled and column.type != current[column.name].type
    }
    if not changed or not isinstance(model.settings, Classic):
        return model
    return with_blank_columns(model, list(changed.values()))


def _tally_of(model: Model) -> Tally:
    return Tally(
        target=model.schema.target,
        classes=model.classes,
        class_counts=model.class_counts,
        rows=model.rows,
        unlabelled=0,
        terms=model.terms,
        numberings=model.numberings,
        training=model.training,
    )


def _with_tally(model: Model, tally: Tally, written: bool = False) -> Learned:
    """The model with a larger tally, whose first classes are the model's own."""
    known = len(model.classes)
    tally, into, notes = tidied(tally, model.schema.columns, known, written)
    updated = replace(
        model,
        classes=tally.classes,
        class_counts=tally.class_counts,
        intercept=regroup(model.intercept, into[:known], len(tally.classes)),
        rows=tally.rows,
        terms=list(tally.terms),
        numberings=tally.numberings,
        training=tally.training,
    )
    return Learned(updated.with_settled_schema(), notes)
