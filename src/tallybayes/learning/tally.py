"""The tallies of all terms over some rows. They add, whatever classes each side has seen."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from tallybayes.checks.numbering import Numberings, merge_numberings, tally_numberings
from tallybayes.data.known_categories import KnownCategories
from tallybayes.data.limits import MAX_CLASSES
from tallybayes.data.schema import Column
from tallybayes.data.source import Rows, Source, match_classes
from tallybayes.errors import Message, Option, TallyError
from tallybayes.kernels.tallies import regroup
from tallybayes.learning.labels import check_classes, tidy_classes
from tallybayes.learning.runners import Runner
from tallybayes.locale.wording import translatable
from tallybayes.model.training import Training
from tallybayes.terms.base import Term

# Weights that sum to 1 within this much are shares. It allows for shares that were rounded.
_SHARE_TOLERANCE = 0.02
# So many rows cannot really weigh less than one row does, so their weights are some of the shares.
_MANY_ROWS = 10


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
        ours, theirs = self._aligned(later)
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
        )

    def _aligned(self, other: "Tally") -> tuple["Tally", "Tally"]:
        """Both tallies over the same classes: ours, and then those that only the other has."""
        if self.classes == other.classes:
            return self, other
        classes = list(dict.fromkeys(self.classes + other.classes))
        if len(classes) > MAX_CLASSES:
            check_classes(classes, self.rows + other.rows, self.target)
        ours = self.regrouped(np.arange(len(self.classes)), classes)
        return ours, other.regrouped(ours.places_of(other.classes), classes)

    def places_of(self, labels: Sequence[Any]) -> np.ndarray:
        """The index of each label among the classes."""
        place = {label: index for index, label in enumerate(self.classes)}
        return np.array([place[label] for label in labels], np.int64)

    def with_classes(self, labels: Sequence[Any]) -> "Tally":
        """With room for classes that no row has yet."""
        classes, _ = match_classes(self.classes, labels, self.target.fold)
        return self.regrouped(np.arange(len(self.classes)), classes)


def tally_source(
    source: Source,
    terms: Sequence[Term],
    runner: Runner,
    known: Sequence[Any] = (),
    *,
    watched: Sequence[str] = (),
    summarised: bool = True,
    values: KnownCategories | None = None,
) -> Tally:
    """Tally every row. Weights that sum to 1 are rescaled to average 1.

    Terms that already have a class axis come with their `known` classes. The `watched` columns are
    tallied as possible row numbers. If `summarised`, a few rows are kept for the model's summary.
    Categories are counted in the form that they have among the known `values`.
    """
    table_rows = source.rows if summarised else None
    values = values or KnownCategories({})
    work = partial(_tally_part, terms, values, known, source.target, watched, table_rows)
    stage = translatable("Counting")
    tally = runner.reduce(work, Tally.merged, source, stage)
    if rescaled := with_shares_rescaled(source, tally):
        return runner.reduce(work, Tally.merged, rescaled, stage)
    return tally


def _tally_part(
    terms: Sequence[Term],
    values: KnownCategories,
    known: Sequence[Any],
    target: Column,
    watched: Sequence[str],
    table_rows: int | None,
    rows: Rows,
) -> Tally:
    rows = values.respelled(rows).with_classes(known, target.fold)
    tally = tally_classified(terms, len(known), target, rows, watched)
    tally.training = Training.drawn(rows.counted(), table_rows)
    return tally


def tally_classified(
    terms: Sequence[Term], known_count: int, target: Column, rows: Rows, watched: Sequence[str] = ()
) -> Tally:
    """The tally of one part. The terms have an axis for the first `known_count` classes, if any."""
    counted = rows.counted()
    size = len(counted.labels)
    if rows.classes > MAX_CLASSES:
        check_classes(list(rows.levels), size, target)
    if known_count and rows.classes > known_count:
        terms = [term.regrouped(np.arange(known_count), rows.classes) for term in terms]
    unlabelled = 0 if counted is rows else int(np.count_nonzero(rows.weights)) - size
    counts = np.bincount(counted.labels, counted.weights, rows.classes).astype(float)
    tally = Tally(target, list(rows.levels), counts, size, unlabelled, [])
    if size:
        tally.terms = [term.tally(counted) for term in terms]
        tally.numberings = tally_numberings(counted.batch, watched)
    return tally


def with_shares_rescaled(source: Source, tally: Tally) -> Source | None:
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
        raise _nothing_to_learn(tally)
    classes, into, notes = tidy_classes(
        tally.classes, tally.class_counts, known_count, tally.target, written
    )
    check_classes(classes, tally.rows, tally.target)
    if tally.unlabelled:
        notes.append(_unlabelled_note(tally.unlabelled, written))
    tally = tally.regrouped(into, classes)
    folded = {column.name for column in columns if column.fold}
    terms = []
    for term in tally.terms:
        tidy_term, term_notes = term.tidied(folded)
        terms.append(tidy_term)
        notes += term_notes
    return replace(tally, terms=terms), into, notes


def _nothing_to_learn(tally: Tally) -> TallyError:
    if tally.unlabelled:
        return TallyError(
            "no-labels",
            "there is nothing to learn from: the target {name:q} has no label in any row.\n"
            "Pass at least one row with a label.",
            name=tally.target.name,
        )
    return TallyError(
        "no-weights",
        "there is nothing to learn from: the target {name:q} has no rows with a weight above "
        "zero.\nPass at least one row with a label.",
        name=tally.target.name,
    )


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
