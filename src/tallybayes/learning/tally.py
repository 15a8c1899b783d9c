"""The tallies of all terms over some rows. They add, whatever classes each side has seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tallybayes.data.limits import MAX_CLASSES
from tallybayes.data.schema import Column
from tallybayes.data.source import Rows, Source
from tallybayes.errors import TallyError, counted, quoted
from tallybayes.kernels.tallies import regroup
from tallybayes.learning.labels import Classified, check_classes, classify, extended, tidy_classes
from tallybayes.learning.runners import Runner


@dataclass
class Tally:
    target: Column
    classes: list[Any]
    class_counts: np.ndarray
    rows: int
    unlabelled: int
    # None where no row has been seen.
    terms: list[Any] | None

    def regrouped(self, into: np.ndarray, classes: list[Any]) -> "Tally":
        size = len(classes)
        if size == len(into) and into.tolist() == list(range(size)):
            return replace(self, classes=classes)
        terms = self.terms and [term.regrouped(into, size) for term in self.terms]
        counts = regroup(self.class_counts, into, size)
        return replace(self, classes=classes, class_counts=counts, terms=terms)

    def merged(self, other: "Tally") -> "Tally":
        """Both tallies. Our classes keep their places, and our terms keep their settings."""
        ours, rows = self, self.rows + other.rows
        if self.classes != other.classes:
            place = {
                label: at for at, label in enumerate(dict.fromkeys(self.classes + other.classes))
            }
            classes = list(place)
            if len(classes) > MAX_CLASSES:
                check_classes(classes, rows, self.target)
            ours = self.regrouped(np.arange(len(self.classes)), classes)
            other = other.regrouped(np.array([place[it] for it in other.classes], int), classes)
        if ours.terms is None or other.terms is None:
            terms = other.terms if ours.terms is None else ours.terms
        else:
            terms = [a.merged(b) for a, b in zip(ours.terms, other.terms, strict=True)]
        counts, unlabelled = (
            ours.class_counts + other.class_counts,
            ours.unlabelled + other.unlabelled,
        )
        return Tally(self.target, ours.classes, counts, rows, unlabelled, terms)

    def with_classes(self, labels: Sequence[Any]) -> "Tally":
        """With room for classes that no row has yet."""
        classes, _ = extended(self.classes, labels, self.target)
        return self.regrouped(np.arange(len(self.classes)), classes)


def tally_classified(terms: Sequence[Any], known: int, target: Column, rows: Classified) -> Tally:
    labelled = rows.rows
    size = len(labelled.labels)
    if known and labelled.classes > known:
        terms = [term.regrouped(np.arange(known), labelled.classes) for term in terms]
    counts = np.bincount(labelled.labels, labelled.weights, labelled.classes).astype(float)
    tallies = [term.tally(labelled) for term in terms] if size else None
    return Tally(target, rows.classes, counts, size, rows.unlabelled, tallies)


def _tally_rows(terms: Sequence[Any], known: Sequence[Any], target: Column, rows: Rows) -> Tally:
    return tally_classified(terms, len(known), target, classify(rows, known, target))


def tally_source(
    source: Source, terms: Sequence[Any], runner: Runner, known: Sequence[Any] = ()
) -> Tally:
    """Tally every row. Terms that already have a class axis come with their `known` classes."""
    work = partial(_tally_rows, terms, known, source.target)
    return runner.reduce(work, Tally.merged, source, "Counting")


def tidied(
    tally: Tally, columns: Sequence[Column], known: int = 0, written: bool = False
) -> tuple[Tally, np.ndarray, list[str]]:
    """The tally with classes and values merged and sorted, where each class went, and notes."""
    if tally.terms is None:
        cause = (
            "has no label in any row"
            if tally.unlabelled
            else "has no rows with a weight above zero"
        )
        raise TallyError(
            f"there is nothing to learn from: the target {quoted(tally.target.name)} {cause}.\n"
            "Pass at least one row with a label."
        )
    classes, into, notes = tidy_classes(
        tally.classes, tally.class_counts, known, tally.target, written
    )
    check_classes(classes, tally.rows, tally.target)
    if tally.rows > 1 and abs(tally.class_counts.sum() - 1) < 0.02 and not known:
        raise TallyError(
            "the weights sum to about 1, so they look normalised, but a weight counts as a "
            f"number of rows.\nMultiply them by {tally.rows:,}, so that they average 1."
        )
    if tally.unlabelled:
        hint = " If a marker such as NA is a real label, pass --not-missing NA." * written
        notes.append(f"Left out {counted(tally.unlabelled, 'row')} with no label.{hint}")
    tally = tally.regrouped(into, classes)
    folded, terms = {column.name for column in columns if column.fold}, []
    for term in tally.terms or ():
        tidy, remarks = term.tidied(folded)
        terms.append(tidy)
        notes += remarks
    return replace(tally, terms=terms), into, notes
