"""Models that keep learning: adding rows to one, and joining several."""

import dataclasses
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, cast

import msgspec
import numpy as np
from msgspec.structs import replace

from tallybayes.checks.identifiers import with_left_out_notes
from tallybayes.data.input_schema import InputSchema
from tallybayes.data.schema import Column
from tallybayes.data.source import Rows, Source, match_classes
from tallybayes.data.spelling import Matcher, folded
from tallybayes.data.values import Level
from tallybayes.errors import Message, Option, TallyError, translatable
from tallybayes.kernels.tallies import regroup
from tallybayes.learning.classic import (
    Learned,
    blank_terms,
    draw_for_profile,
    empty_row,
    leaving_out,
    terms_of,
    with_identifiers,
    without_identifiers,
)
from tallybayes.learning.runners import Runner
from tallybayes.learning.tally import Counting, Tally, tidied
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic
from tallybayes.terms.base import Term
from tallybayes.terms.classic.base import without_columns
from tallybayes.terms.classic.categorical import Categorical, is_hash
from tallybayes.terms.tuned.histograms import CategoryHistograms

# These settings decide what is counted, so they cannot change once rows have been.
_COUNTING_SETTINGS = ("parents", "stop_words", "binarize")
# These only say how the counts are read, and the terms hold a copy.
_READING_SETTINGS = ("alpha", "unseen", "ddof")
# The name of a target that came with none.
_UNNAMED_TARGET = "y"
_RETRAIN_NOW = translatable(
    "Added {rows:rows} to the tallies; the bins, interactions and weights are kept. "
    "Retrain now if you can, to tune for {classes:list}."
)
_RETRAIN_LATER = translatable(
    "Added {rows:rows} to the tallies; the bins, interactions and weights are kept. Retrain "
    "when the rows have doubled or the data has drifted."
)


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
    rate = model.training.sample.rate if model.training.sample else 1
    draw = partial(draw_for_profile, source.rows, model.rows, rate)
    counting = Counting(source.target, model.terms, model.classes, list(model.numberings), draw)
    total = _added(_tally_of(model), counting.run(source, runner), model.schema)
    updated, notes = _with_tally(model, total, source.written)
    notes = source.notes + notes
    if isinstance(model.settings, Classic):
        return _judged_again(updated, left_out, notes)
    if model.settings.monotone and len(updated.classes) > 2:
        raise TallyError(
            "monotone-needs-two-classes",
            "this model has monotone columns, so it cannot learn a third class.\n"
            "Correct the new label, or train again without {option}.",
            option=Option("--monotone", "monotone"),
        )
    new_classes = [label for label in updated.classes if label not in model.classes]
    note = Message(
        "retrain",
        _RETRAIN_NOW if new_classes else _RETRAIN_LATER,
        rows=updated.rows - model.rows,
        classes=new_classes,
    )
    return Learned(updated, [*notes, note])


def _judged_again(model: Model, before: Collection[str], notes: list[Message]) -> Learned:
    """A classic model without the identifiers of all its rows. Those `before` were left out."""
    terms = [term.revealed() if isinstance(term, Categorical) else term for term in model.terms]
    model = without_identifiers(replace(model, terms=terms), before)
    new = {name: why for name, why in model.schema.left_out.items() if name not in before}
    values = {name: own for term in model.terms for name, own in term.categories().items()}
    hashed = [name for name in values if name in before and any(map(is_hash, values[name]))]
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


def with_classes(model: Model, labels: Sequence[Any]) -> Model:
    """A classic model with room for classes that it has no rows of yet."""
    classes, _ = match_classes(model.classes, labels, model.schema.target.fold)
    if classes == model.classes:
        return model
    whole = with_identifiers(model)
    tally = _tally_of(whole).regrouped(np.arange(len(model.classes)), classes)
    return without_identifiers(_with_tally(whole, tally).model, model.schema.left_out)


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
    whole, terms = with_identifiers(model), []
    for term in whole.terms:
        own = [name for name in _READING_SETTINGS if hasattr(term, name)]
        terms.append(replace(term, **{name: getattr(settings, name) for name in own}))
    whole = replace(whole, settings=settings, terms=terms)
    return without_identifiers(whole, model.schema.left_out)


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
    kinds = {name: kind for model in models for name, kind in model.column_kinds.items()}
    used = {
        one.name: one
        for model in models
        for one in model.schema.columns
        if one.name in model.column_kinds
    }
    columns = [used[name] for name in models[0].schema.binding.names if name not in left_out]
    first, *others = (_laid_out(model, columns, kinds, left_out) for model in models)

    total = _tally_of(first)
    for model in others:
        classes, into = match_classes(total.classes, model.classes, total.target.fold)
        total = _added(total, _tally_of(model).regrouped(into, classes), model.schema)
    merged, notes = _with_tally(first, total)
    return _judged_again(merged, before, notes + _partly_known_notes(kept))


def _added(tally: Tally, later: Tally, schema: InputSchema) -> Tally:
    """Both tallies. The later rows may have come in another container than the earlier ones.

    A frame's True is a file's "true". Both must be counted as the one category that is known.
    """
    terms = map(partial(_in_known_forms, schema), tally.terms, later.terms)
    return tally.merged(dataclasses.replace(later, terms=list(terms)))


def _in_known_forms(schema: InputSchema, known: Term, term: Term) -> Term:
    if isinstance(term, CategoryHistograms):
        return replace(term, values=_in_known_forms(schema, known, term.values))
    if not isinstance(term, Categorical):
        return term
    spellings = {}
    for (name, ours), theirs in zip(known.categories().items(), term.levels, strict=True):
        if new := list(set(theirs).difference(ours)):
            places = Matcher(ours, schema.binding.columns[name].fold).find(new).tolist()
            spellings[name] = {
                str(value): ours[place]
                for value, place in zip(new, places, strict=True)
                if place >= 0 and not _only_spelt_apart(value, ours[place])
            }
    return term.respelled(spellings) if any(spellings.values()) else term


def _only_spelt_apart(value: Any, known: Level) -> bool:
    """Spellings such as "Pro" and "pro" are counted apart, and merged later into the commonest."""
    return isinstance(value, str) and isinstance(known, str) and folded(value) == folded(known)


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
    our_columns, their_columns = first.schema.binding.columns, second.schema.binding.columns
    if unshared := our_columns.keys() ^ their_columns.keys():
        return Message("columns", "only one has {names:list}", names=sorted(unshared))
    for name in our_columns:
        # A column that one model left out has no kind there, and then any kind fits.
        ours, theirs = first.column_kinds.get(name), second.column_kinds.get(name)
        if ours == theirs:
            ours, theirs = our_columns[name].type, their_columns[name].type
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
    blanked = replace(model, terms=without_columns(terms_of(model), changed))
    used = [changed.get(name, current[name]) for name in model.schema.used]
    return _laid_out(blanked, used, model.column_kinds, model.schema.left_out)


def _laid_out(
    model: Model, columns: list[Column], kinds: dict[str, str], left_out: dict[str, str]
) -> Model:
    """A classic model with the terms that training gives these columns, in this order.

    A column that it had no tallies of has seen nothing, and may have a new type.
    """
    if model.schema.left_out.keys() - left_out.keys():
        model = model.without_rows()  # Its sample of rows may lack a column that comes back.
    owners = {name: term for term in terms_of(model) for name in term.columns}
    new = {column.name: column for column in columns if column.name not in owners}
    schema = replace(model.schema, columns=list((model.schema.binding.columns | new).values()))
    nothing = Rows(empty_row(columns), np.zeros(1, np.int32), np.ones(1), model.classes)
    settings, terms = cast(Classic, model.settings), []
    for blank in blank_terms(columns, schema.columns, kinds, settings, nothing.batch):
        own = next((owners[name] for name in blank.columns if name in owners), None)
        terms.append(own.select(blank.columns) if own else blank.tally(nothing))
    return leaving_out(replace(model, schema=schema, terms=terms), left_out)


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
