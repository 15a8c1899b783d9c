"""Models that keep learning: adding rows to one, and joining several."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from tallybayes.data.known_categories import KnownCategories
from tallybayes.data.schema import Column
from tallybayes.data.source import Source, match_classes
from tallybayes.errors import Message, TallyError
from tallybayes.kernels.tallies import regroup
from tallybayes.learning.classic import (
    Learned,
    matching_term,
    terms_of,
    with_retyped_columns,
    without_columns,
    without_identifiers,
)
from tallybayes.learning.runners import Runner
from tallybayes.learning.tally import Tally, tally_source, tidied
from tallybayes.locale.wording import translatable
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic
from tallybayes.terms.base import Term
from tallybayes.terms.classic.base import ClassicTerm
from tallybayes.terms.classic.categorical import Categorical

# These settings decide what is counted, so they cannot change once rows have been.
_COUNTING_SETTINGS = ("parents", "stop_words", "binarize")
# The name of a target that came with none.
_UNNAMED_TARGET = "y"


def update(model: Model, source: Source, runner: Runner) -> Learned:
    """Add rows, which may bring new classes and categories."""
    learned = add_rows(model, source, runner)
    return without_identifiers(learned) if isinstance(model.settings, Classic) else learned


def add_rows(model: Model, source: Source, runner: Runner) -> Learned:
    """As `update`, but with any identifiers still in, so that more rows can change the verdict."""
    model = _retyped(model, source.columns)
    watched = list(model.numberings)
    added = tally_source(
        source,
        model.terms,
        runner,
        model.classes,
        watched=watched,
        values=KnownCategories(_categories(model.terms)),
    )
    updated, notes = _with_tally(model, _tally_of(model).merged(added), source.written)
    if not isinstance(model.settings, Classic):
        new_classes = [label for label in updated.classes if label not in model.classes]
        notes.append(_retraining_note(added.rows, new_classes))
    return Learned(updated, source.notes + notes)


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
    """The model with room for classes that it has no rows of yet."""
    return _with_tally(model, _tally_of(model).with_classes(labels)).model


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
    terms = [term.with_settings(settings) for term in terms_of(model)]
    return replace(model, settings=settings, terms=terms)


def merge(models: Sequence[Model], names: Sequence[str]) -> Learned:
    """Classic models trained apart, as one. `names` are for messages."""
    settled_columns = [
        column
        for model in models
        for column in model.schema.columns
        if column.name not in model.schema.unfilled
    ]
    models = [_retyped(model, settled_columns) for model in models]
    _check_mergeable(models, names)

    left_out = {name: reason for model in models for name, reason in model.schema.left_out.items()}
    first = replace(
        models[0],
        schema=replace(models[0].schema, left_out=left_out),
        terms=without_columns(terms_of(models[0]), left_out),
    )
    total = _tally_of(first)
    for model in models[1:]:
        tally = _tally_of(model)
        theirs = (matching_term(term, terms_of(model)) for term in terms_of(first))
        tally.terms = [_respelled(term, total.terms, model) for term in theirs]
        classes, into = match_classes(total.classes, model.classes, total.target.fold)
        total = total.merged(tally.regrouped(into, classes))
    return without_identifiers(_with_tally(first, total))


def _categories(terms: Sequence[Term]) -> dict[str, list[Any]]:
    return {name: values for term in terms for name, values in term.categories().items()}


def _respelled(term: ClassicTerm, earlier: Sequence[Term], model: Model) -> ClassicTerm:
    """A term of the model, with its categories in the known forms: a file's "true" may be True."""
    if not isinstance(term, Categorical):
        return term
    values = _categories(earlier)
    known, levels = KnownCategories(values), []
    for name, own in term.categories().items():
        fold = model.schema.binding.columns[name].fold
        forms = known.known_forms(name, own, fold) if values[name] else own
        # A model that tells two forms apart goes on doing so.
        levels.append(forms if len(set(forms)) == len(own) else own)
    return replace(term, levels=levels)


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
    return with_retyped_columns(model, list(changed.values()), model.settings)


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
