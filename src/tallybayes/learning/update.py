"""Models that keep learning: adding rows to one, and joining several."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from tallybayes.checks.identifiers import without
from tallybayes.checks.row_numbers import Serials
from tallybayes.data.arrays import ArrayBatch
from tallybayes.data.batch import Binding
from tallybayes.data.labelled import Labelled
from tallybayes.data.schema import Column
from tallybayes.data.source import Source
from tallybayes.errors import TallyError, counted, listed, quoted
from tallybayes.kernels.tallies import regroup
from tallybayes.learning.classic import Learned, blank_terms, without_identifiers
from tallybayes.learning.labels import extended
from tallybayes.learning.runners import Runner
from tallybayes.learning.tally import Tally, tally_source, tidied
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic, Tuned
from tallybayes.terms.classic.bag_of_words import BagOfWords


def update(model: Model, source: Source, runner: Runner) -> Learned:
    """Add rows, which may bring new classes and categories."""
    learned = add_rows(model, source, runner)
    return without_identifiers(learned) if isinstance(model.settings, Classic) else learned


def add_rows(model: Model, source: Source, runner: Runner) -> Learned:
    model = _retyped(model, source.columns)
    more = tally_source(source, model.terms, runner, model.classes)
    grown, notes = _holding(model, _tally_of(model).merged(more), source.written)
    if isinstance(model.settings, Tuned):
        new = [label for label in grown.classes if label not in model.classes]
        notes.append(
            f"Added {counted(more.rows, 'row')} to the tallies; the bins, pairs and weights are "
            "kept. Retrain when the rows have doubled or the data has drifted"
            + (f", and now if you can, to tune for {listed(new)}." if new else ".")
        )
    return Learned(grown, source.notes + notes)


def with_classes(model: Model, labels: Sequence[Any]) -> Model:
    """The model with room for classes that it has no rows of yet."""
    return _holding(model, _tally_of(model).with_classes(labels)).model


def merge(models: Sequence[Model], names: Sequence[str]) -> Learned:
    """Classic models trained apart, as one. `names` are for messages."""
    for model, name in zip(models, names, strict=True):
        if not isinstance(model.settings, Classic):
            raise TallyError(
                f"{name} is a tuned model, and only classic models merge exactly.\n"
                "Train on all the rows at once, or add rows with update."
            )
    filled = [
        it
        for model in models
        for it in model.schema.columns
        if it.name not in model.schema.unfilled
    ]
    models = [_retyped(model, filled) for model in models]
    for model, name in zip(models[1:], names[1:], strict=True):
        if difference := _difference(models[0], model):
            raise TallyError(
                f"{names[0]} and {name} do not fit together: {difference}.\n"
                "Train both with the same columns, kinds and settings."
            )
    left_out = {name: reason for model in models for name, reason in model.schema.left_out.items()}
    first, *others = (replace(it, terms=without(it.terms, left_out)) for it in models)
    total = _tally_of(first)
    for other in others:
        classes, into = extended(total.classes, other.classes, total.target)
        theirs = _tally_of(replace(other, terms=[_like(term, other) for term in first.terms]))
        total = total.merged(theirs.regrouped(into, classes))
    return without_identifiers(
        _holding(replace(first, schema=replace(first.schema, left_out=left_out)), total)
    )


def with_settings(model: Model, settings: Classic) -> Model:
    """A classic model's tallies, to be read with other smoothing or another prior."""
    changes = {name: getattr(settings, name) for name in ("alpha", "unseen", "ddof")}
    terms = [
        replace(term, **{name: it for name, it in changes.items() if hasattr(term, name)})
        for term in model.terms
    ]
    return model if settings == model.settings else replace(model, settings=settings, terms=terms)


def _retyped(model: Model, columns: Sequence[Column]) -> Model:
    """The model with these types for its columns that have had no value yet."""
    old = {it.name: it for it in model.schema.columns if it.name in model.schema.unfilled}
    new = {it.name: it for it in columns if old.get(it.name, it).type != it.type}
    if not new or not isinstance(model.settings, Classic):
        return model
    fresh, terms = list(new.values()), without(model.terms, new)
    empty = ArrayBatch(np.full((1, len(fresh)), None), None).bound(Binding(fresh))
    nothing = Labelled(empty, np.zeros(1, np.int32), np.ones(1), len(model.classes))
    for term in blank_terms(fresh, {}, model.settings):
        twins = [at for at, it in enumerate(terms) if type(it) is type(term)]
        if twins and not isinstance(term, BagOfWords):
            terms[twins[0]] = terms[twins[0]].select(terms[twins[0]].columns + term.columns)
        else:
            terms.append(term.tally(nothing))
    columns = [new.get(it.name, it) for it in model.schema.columns]
    return replace(model, schema=replace(model.schema, columns=columns), terms=terms)


def _difference(a: Model, b: Model) -> str | None:
    for field, ours in msgspec.structs.asdict(a.settings).items():
        if ours != (theirs := getattr(b.settings, field)):
            return f"{field} is {ours} in one and {theirs} in the other"
    if (
        a.schema.named
        and a.schema.target.name != b.schema.target.name
        and "y" not in (a.schema.target.name, b.schema.target.name)
    ):
        return f"one predicts {quoted(a.schema.target.name)} and the other {quoted(b.schema.target.name)}"
    if odd := {it.name for it in a.schema.columns} ^ {it.name for it in b.schema.columns}:
        return f"only one has {listed(sorted(odd))}"
    types = {column.name: column.type for column in b.schema.columns}
    for column in a.schema.columns:
        ours, theirs = a.column_kinds.get(column.name), b.column_kinds.get(column.name)
        if ours == theirs:
            ours, theirs = column.type, types[column.name]
        if ours and theirs and ours != theirs:
            return f"column {quoted(column.name)} is {ours} in one and {theirs} in the other"
    return f"they have {a.width:,} and {b.width:,} columns" if a.width != b.width else None


def _like(term: Any, model: Model) -> Any:
    """The model's term for the same columns as `term`, in the same order."""
    twins: list[Any] = [it for it in model.terms if type(it) is type(term)]
    if isinstance(term, Serials):
        return twins[0] if twins else Serials([])
    return next(it for it in twins if term.columns[0] in it.columns).select(term.columns)


def _tally_of(model: Model) -> Tally:
    return Tally(model.schema.target, model.classes, model.class_counts, model.rows, 0, model.terms)


def _holding(model: Model, tally: Tally, written: bool = False) -> Learned:
    """The model with a larger tally, whose first classes are the model's own."""
    known = len(model.classes)
    tally, into, notes = tidied(tally, model.schema.columns, known, written)
    grown = replace(
        model,
        classes=tally.classes,
        class_counts=tally.class_counts,
        intercept=regroup(model.intercept, into[:known], len(tally.classes)),
        rows=tally.rows,
        terms=[term for term in tally.terms or () if term.columns],
    )
    return Learned(grown.with_settled_schema(), notes)
