"""The textbook learner: one term for each column, each of weight 1."""

from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from tallybayes.checks.identifiers import (
    endless_identifiers,
    identifiers,
    left_out_notes,
    watch_for_row_numbers,
    without,
)
from tallybayes.data.schema import Column
from tallybayes.data.source import Source
from tallybayes.learning.runners import Runner
from tallybayes.learning.tally import Tally, tally_source, tidied
from tallybayes.model.model import Model
from tallybayes.model.settings import Classic, Settings
from tallybayes.terms.classic.bag_of_words import BagOfWords
from tallybayes.terms.classic.categorical import Categorical
from tallybayes.terms.classic.counts import Counts
from tallybayes.terms.classic.gaussian import Gaussian

_COUNT_KINDS = ("multinomial", "complement", "bernoulli", "poisson")


class Learned(NamedTuple):
    model: Model
    # What the user should hear about this training.
    notes: list[str]


def learn_classic(source: Source, settings: Classic, runner: Runner) -> Learned:
    return without_identifiers(count_classic(source, settings, runner))


def count_classic(source: Source, settings: Classic, runner: Runner) -> Learned:
    """The model with any identifiers still in, so that more rows can change the verdict."""
    left_out = endless_identifiers(source)
    columns = [column for column in source.columns if column.name not in left_out]
    terms = [*blank_terms(columns, source.kinds, settings), *watch_for_row_numbers(source)]
    tally, _, notes = tidied(tally_source(source, terms, runner), columns, written=source.written)
    model = model_of(tally, source, settings, left_out)
    return Learned(model, source.notes + notes + left_out_notes(left_out))


def without_identifiers(learned: Learned) -> Learned:
    model, notes = learned
    if not (found := identifiers(model.terms, model.schema.kinds)):
        return learned
    schema = replace(model.schema, left_out=model.schema.left_out | found)
    model = replace(model, terms=without(model.terms, found), schema=schema)
    return Learned(model, notes + left_out_notes(found))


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
        terms=[term for term in tally.terms or () if term.columns],
    ).with_settled_schema()
    model.base  # noqa: B018  A prior that does not fit the classes is refused now.
    return model


def blank_terms(columns: list[Column], kinds: dict[str, str], settings: Classic) -> list[Any]:
    groups: dict[str, list[str]] = {kind: [] for kind in ("category", "number", *_COUNT_KINDS)}
    bags = []
    for column in columns:
        kind: Any = kinds.get(column.name)
        if column.type in ("text", "counts"):
            model: Any = kind if kind in _COUNT_KINDS else "multinomial"
            bags.append(
                BagOfWords(
                    [column.name], model, settings.alpha, [] if column.type == "text" else None
                )
            )
        elif column.type == "category":
            groups["category"].append(column.name)
        else:
            groups[kind if kind in _COUNT_KINDS else "number"].append(column.name)
    terms = [
        Categorical(groups.pop("category"), settings.alpha, settings.unseen),
        Gaussian(groups.pop("number"), settings.ddof),
        *(Counts(names, kind, settings.alpha) for kind, names in groups.items() if names),  # type: ignore[arg-type]
    ]
    return [term for term in terms if term.columns] + bags
