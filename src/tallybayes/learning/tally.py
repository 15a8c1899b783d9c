"""Counting a table: each part is tallied, the tallies are merged, and the total is tidied."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import add
from typing import Any, NamedTuple

import numpy as np

from tallybayes.checks import identifiers
from tallybayes.checks.identifiers import Numberings, merge_numberings, tally_numberings
from tallybayes.data import limits
from tallybayes.data.hashing import shuffled_ranks
from tallybayes.data.limits import MAX_CLASSES
from tallybayes.data.sampling import Sample
from tallybayes.data.schema import Column
from tallybayes.data.source import Rows, Source, as_numbers
from tallybayes.data.spelling import merged_spellings, spelling_notes
from tallybayes.data.values import as_level, sort_key
from tallybayes.errors import Message, Option, TallyError, translatable
from tallybayes.kernels.tallies import regroup
from tallybayes.learning.runners import Runner
from tallybayes.model.training import Training
from tallybayes.terms.base import Term
from tallybayes.terms.classic.categorical import positions_in

# Weights that sum to 1 within this much are shares. It allows for shares that were rounded.
_SHARE_TOLERANCE = 0.02
# So many rows cannot really weigh less than one row does, so their weights are some of the shares.
_MANY_ROWS = 10
# A file may have a few more rows than its estimate.
_ESTIMATE_MARGIN = 0.8
# A target with more distinct numbers than these is a quantity, unless each stands many times.
_FEW_FRACTIONS = 4
_FEW_INTEGERS = 50
_THOUSANDS = re.compile(r",(?=[0-9]{3}\b)|\.(?=[0-9]{3},)")


@dataclass
class Tally:
    """Everything that one pass learns from some rows."""

    target: Column
    classes: list[Any]
    # The summed weight of each class.
    class_counts: np.ndarray
    # The rows that were counted, whatever their weights, and those that had no label.
    rows: int
    unlabelled: int
    # Empty while no row has been counted.
    terms: Sequence[Term]
    numberings: Numberings = field(default_factory=dict)
    training: Training = field(default_factory=Training)
    # Random cells of the columns that `Counting.spot_checked` names.
    spot_checks: dict[str, list[Any]] = field(default_factory=dict)

    def regrouped(self, into: np.ndarray, classes: list[Any]) -> "Tally":
        """With class k moved to place `into[k]` among `classes`."""
        size = len(classes)
        if into.tolist() == list(range(size)):
            return replace(self, classes=classes)
        terms = [term.regrouped(into, size) for term in self.terms]
        counts = regroup(self.class_counts, into, size)
        training = self.training.regrouped(into, size)
        return replace(self, classes=classes, class_counts=counts, terms=terms, training=training)

    def merged(self, later: "Tally") -> "Tally":
        """Both tallies. Our classes keep their places, and our terms keep their settings."""
        ours, theirs = self, later
        if self.classes != later.classes:
            classes = list(dict.fromkeys(self.classes + later.classes))
            if len(classes) > MAX_CLASSES:
                check_classes(classes, self.rows + later.rows, self.target)
            ours, theirs = (
                one.regrouped(positions_in(classes, one.classes), classes) for one in (self, later)
            )
        unlabelled = ours.unlabelled + theirs.unlabelled
        if not (ours.rows and theirs.rows):
            return replace(ours if ours.rows else theirs, unlabelled=unlabelled)
        return Tally(
            self.target,
            ours.classes,
            ours.class_counts + theirs.class_counts,
            ours.rows + theirs.rows,
            unlabelled,
            [own.merged(other) for own, other in zip(ours.terms, theirs.terms, strict=True)],
            merge_numberings(ours.numberings, theirs.numberings),
            ours.training.merged(theirs.training),
            {name: cells + theirs.spot_checks[name] for name, cells in ours.spot_checks.items()},
        )


@dataclass(frozen=True)
class Counting:
    """What a pass tallies in each part of a table."""

    target: Column
    terms: Sequence[Term]
    # The classes for which the terms have an axis already.
    known: Sequence[Any] = ()
    # The columns to tally as possible row numbers.
    watched: Sequence[str] = ()
    # Gives a part's share of a sample, if one is wanted.
    draw: Callable[[Rows], Sample] | None = None
    # Columns with too many values to count, of which the cells in a share of the rows are kept.
    spot_checked: Sequence[str] = ()
    spot_check_rate: float = 0.0

    def run(self, source: Source, runner: Runner) -> Tally:
        return runner.reduce(self.tally, Tally.merged, source, translatable("Counting"))

    def tally(self, part: Rows) -> Tally:
        rows = part.with_classes(self.known, self.target.fold).counted()
        size, classes = len(rows.labels), list(rows.levels)
        if len(classes) > MAX_CLASSES:
            check_classes(classes, size, self.target)
        unlabelled = 0 if size == len(part.labels) else int(np.count_nonzero(part.weights)) - size
        counts = np.bincount(rows.labels, rows.weights, len(classes)).astype(float)
        tally = Tally(self.target, classes, counts, size, unlabelled, [])
        if not size:
            return tally
        terms = self.terms
        if 0 < len(self.known) < len(classes):
            terms = [term.regrouped(np.arange(len(self.known)), len(classes)) for term in terms]
        tally.terms = [term.tally(rows) for term in terms]
        tally.numberings = tally_numberings(rows, self.watched, screen=not self.known)
        if self.draw:
            tally.training = Training(sample=self.draw(rows))
        if self.spot_checked:
            batch = rows.batch.take(np.flatnonzero(shuffled_ranks(rows.ids) < self.spot_check_rate))
            coded = {name: batch.categories(name) for name in self.spot_checked}
            for name, (codes, levels) in coded.items():
                tally.spot_checks[name] = [levels[code] for code in codes[codes >= 0].tolist()]
        return tally


def tally_source(
    source: Source, terms: Sequence[Term], runner: Runner, known: Sequence[Any] = ()
) -> Tally:
    """Tally every row. Terms that already have a class axis come with their `known` classes."""
    return Counting(source.target, terms, known).run(source, runner)


class FirstCount(NamedTuple):
    """What the first pass over a table found."""

    tally: Tally
    # The table for any later pass, with its weights as they were counted.
    source: Source
    # The columns that were counted, and the identifiers that had too many values to be.
    columns: list[Column]
    left_out: dict[str, str]


def count_new_table(
    source: Source,
    runner: Runner,
    counting_for: Callable[[list[Column]], Counting],
    rescale: bool = True,
) -> FirstCount:
    """Tally a table for a new model. With `rescale`, weights that sum to 1 come to average 1.

    This is one pass, unless its result shows that it should have been made another way.
    """
    watched = identifiers.candidates(source, "number")
    suspects = _endless_columns(source, runner)
    columns = [column for column in source.columns if column.name not in suspects]
    rate = identifiers.spot_check_rate(max(source.rows, 1))
    counting = replace(
        counting_for(columns), watched=watched, spot_checked=suspects, spot_check_rate=rate
    )
    tally = counting.run(source, runner)
    left_out = {
        name: identifiers.DISTINCT_VALUES
        for name, cells in tally.spot_checks.items()
        if identifiers.seldom_repeats(cells, rate)
    }
    rescaled = _with_shares_rescaled(source, tally) if rescale else None
    if rescaled or len(left_out) < len(suspects):
        source = rescaled or source
        columns = [column for column in source.columns if column.name not in left_out]
        tally = replace(counting_for(columns), watched=watched).run(source, runner)
    return FirstCount(replace(tally, spot_checks={}), source, columns, left_out)


def _endless_columns(source: Source, runner: Runner) -> list[str]:
    """In a long table, the categories that nearly all differ in its first part.

    These are only spot-checked, which saves counting millions of values only to drop them.
    """
    if source.rows <= _ESTIMATE_MARGIN * limits.MAX_VALUES:
        return []
    if not (names := identifiers.candidates(source, "category")):
        return []
    first_part = replace(source, parts=[next(iter(source.parts))])
    work = partial(identifiers.nearly_distinct, names)
    return runner.reduce(work, add, first_part, translatable("Sampling"))


def _with_shares_rescaled(source: Source, tally: Tally) -> Source | None:
    """The source with weights that average 1, if its tally shows that they are shares.

    A weight counts rows, so smoothing would drown weights that sum to 1, such as AdaBoost's.
    """
    total = float(tally.class_counts.sum())
    sums_to_one = tally.rows > 1 and abs(total - 1) < _SHARE_TOLERANCE
    if not (sums_to_one or (tally.rows >= _MANY_ROWS and total < 1)):
        return None
    factor = tally.rows / total
    return source.mapped(lambda rows: replace(rows, weights=rows.weights * factor))


def tidied(
    tally: Tally, columns: Sequence[Column], known_count: int = 0, written: bool = False
) -> tuple[Tally, np.ndarray, list[Message]]:
    """The tally with classes and values merged and sorted, where each class went, and notes."""
    if not tally.rows:
        raise TallyError(
            "no-labels" if tally.unlabelled else "no-weights",
            "there is nothing to learn from: no row has both a label in the target {name:q} and a "
            "weight above zero.\nPass at least one such row.",
            name=tally.target.name,
        )
    classes, into, notes = _tidy_classes(
        tally.classes, tally.class_counts, known_count, tally.target, written
    )
    check_classes(classes, tally.rows, tally.target)
    if tally.unlabelled:
        notes.append(_unlabelled_note(tally.unlabelled, written))
    tally = tally.regrouped(into, classes)
    folded = {column.name for column in columns if column.fold}
    tidy = [term.tidied(folded) for term in tally.terms]
    notes += [note for _, own in tidy for note in own]
    return replace(tally, terms=[term for term, _ in tidy]), into, notes


def _tidy_classes(
    classes: list[Any], counts: np.ndarray, known: int, target: Column, written: bool
) -> tuple[list[Any], np.ndarray, list[Message]]:
    """The final classes, sorted; the place of each given one among them; and notes.

    Labels that were `written` in a file have their spellings merged, and become numbers where they
    can. The first `known` classes are a model's own, and stay as they are.
    """
    labels, notes = list(classes), []
    if written:
        new = labels[known:]
        if target.fold and (mapping := merged_spellings(new, counts[known:])):
            new = [mapping.get(label, label) for label in new]
            notes += spelling_notes(target.name, mapping)
        is_text = any(isinstance(label, str) for label in labels[:known])
        labels[known:] = new if is_text else as_numbers(new)
    place = {label: index for index, label in enumerate(sorted(set(labels), key=sort_key))}
    return list(place), np.array([place[label] for label in labels], np.int64), notes


def _unlabelled_note(rows: int, written: bool) -> Message:
    if not written:
        return Message("no-label", "Left out {rows:rows} with no label.", rows=rows)
    return Message(
        "no-label",
        "Left out {rows:rows} with no label. If a marker such as NA is a real label, pass "
        "{option}.",
        rows=rows,
        option=Option("--not-missing NA", 'not_missing=["NA"]'),
    )


# Labels that cannot be classes


def check_classes(classes: list[Any], rows: int, target: Column) -> None:
    """Refuse a target that is a quantity, mixes types, or has too many classes."""
    if any(isinstance(label, float) and np.isinf(label) for label in classes):
        raise TallyError(
            "infinite-label",
            "the target {name:q} holds infinity.\nUse a label, or an empty cell.",
            name=target.name,
        )
    if twins := _text_and_value(classes):
        raise TallyError(
            "mixed-labels",
            "the target {name:q} holds both the value {value} and the text {text:q}.\n"
            "Give all the labels one type.",
            name=target.name,
            text=twins[0],
            value=twins[1],
        )
    if len(classes) > _FEW_FRACTIONS and _is_quantity(classes, rows):
        raise TallyError(
            "continuous-target",
            "the target {name:q} is continuous: {count:,} different numbers in {rows:rows}, such "
            "as {examples:list}.\nA classifier predicts labels: group the numbers into ranges, or "
            "name another target.",
            name=target.name,
            count=len(classes),
            rows=rows,
            examples=classes[:3],
        )
    if len(classes) > MAX_CLASSES:
        raise TallyError(
            "too-many-classes",
            "the target {name:q} has {count:,} different labels, and the limit is {limit:,}.\n"
            "Name another target, or group the rare labels.",
            name=target.name,
            count=len(classes),
            limit=MAX_CLASSES,
        )


def _text_and_value(classes: list[Any]) -> tuple[str, Any] | None:
    """Two labels such as "0" and 0, which look the same but would be two classes."""
    texts = [label for label in classes if isinstance(label, str)]
    values = [label for label in classes if not isinstance(label, str)] if texts else []
    spellings = {str(value): value for value in values}
    spellings |= {str(as_level(value)): value for value in values}
    spellings |= {f"{value}.0": value for value in values if type(value) is int}
    return next(
        ((text, spellings[text.strip()]) for text in texts if text.strip() in spellings), None
    )


def _bare_number(label: Any) -> float:
    """Roughly the number in $1,200.50, 12% or 3,5. It only has to tell fractions from integers."""
    if isinstance(label, str):
        label = _THOUSANDS.sub("", label.strip("$€£¥￥元% ")).replace(",", ".")
    return float(label)


def _is_quantity(classes: list[Any], rows: int) -> bool:
    try:
        numbers = [_bare_number(label) for label in classes]
    except (TypeError, ValueError, OverflowError):
        return False
    many = len(classes) > _FEW_INTEGERS
    mostly_distinct = len(classes) > rows / 2
    if all(number.is_integer() for number in numbers):
        return many and mostly_distinct
    return many or mostly_distinct
