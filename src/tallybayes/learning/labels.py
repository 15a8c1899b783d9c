"""Labels into classes."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tallybayes.data.labelled import Labelled
from tallybayes.data.limits import MAX_CLASSES
from tallybayes.data.schema import Column
from tallybayes.data.source import Rows
from tallybayes.data.spelling import Matcher, merged_spellings, spelling_note
from tallybayes.data.values import sort_key
from tallybayes.errors import TallyError, counted, listed, quoted

# A target with more distinct numbers than these is a quantity, unless each stands many times.
_FEW_FRACTIONS = 4
_FEW_INTEGERS = 50
_THOUSANDS = re.compile(r",(?=[0-9]{3}\b)|\.(?=[0-9]{3},)")


class Classified(NamedTuple):
    """The rows that count, which are those with a label and a weight above zero."""

    rows: Labelled
    ids: np.ndarray
    classes: list[Any]
    unlabelled: int
    groups: np.ndarray | None = None


def classify(rows: Rows, known: Sequence[Any], target: Column) -> Classified:
    """Code the labels: the known classes keep their places, and new ones follow."""
    assert rows.labels is not None
    codes, levels = rows.labels
    empty = codes < 0
    unlabelled = int(np.count_nonzero(empty if rows.weights is None else empty * rows.weights))
    if unlabelled or (rows.weights is not None and not rows.weights.all()):
        keep = np.flatnonzero(~empty if rows.weights is None else ~empty * rows.weights)
        rows, codes = rows.take(keep), codes[keep]
    seen = np.flatnonzero(np.bincount(codes, minlength=len(levels))).tolist()
    if len(seen) > MAX_CLASSES:
        check_classes([levels[at] for at in seen], len(codes), target)
    places = np.zeros(len(levels), np.int32)
    classes, places[seen] = extended(known, [levels[at] for at in seen], target)
    weights = np.ones(len(codes)) if rows.weights is None else rows.weights
    labelled = Labelled(rows.batch, places.take(codes), weights, len(classes))
    return Classified(labelled, rows.ids, classes, unlabelled, rows.groups)


def extended(
    known: Sequence[Any], labels: Sequence[Any], target: Column
) -> tuple[list[Any], np.ndarray]:
    """The known classes and then the new labels in order, and where each label stands."""
    places = Matcher(known, target.fold).find(labels) if known else np.full(len(labels), -1)
    new = sorted(np.flatnonzero(places < 0).tolist(), key=lambda at: sort_key(labels[at]))
    places[new] = range(len(known), len(known) + len(new))
    return [*known, *(_plain(labels[at]) for at in new)], places


def _plain(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) else label


def tidy_classes(
    classes: list[Any], counts: np.ndarray, known: int, target: Column, written: bool
) -> tuple[list[Any], np.ndarray, list[str]]:
    """The final classes, where each given one goes, and notes. `known` ones stay as they are."""
    labels, notes = list(classes), []
    if written:
        new = labels[known:]
        if target.fold and (mapping := merged_spellings(new, counts[known:])):
            new = [mapping.get(label, label) for label in new]
            notes.append(spelling_note(target.name, mapping))
        is_text = any(isinstance(label, str) for label in labels[:known])
        labels[known:] = new if is_text else _as_numbers(new)
    place = {label: at for at, label in enumerate(sorted(set(labels), key=sort_key))}
    return list(place), np.array([place[label] for label in labels], np.int64), notes


def _as_numbers(labels: list[str]) -> list[Any]:
    """Labels from a file are numbers if all of them can be written back unchanged."""
    for kind in (int, float):
        try:
            numbers = [kind(label) for label in labels]
        except ValueError:
            continue
        if list(map(str, numbers)) == labels and all(abs(number) < 2**63 for number in numbers):
            return numbers
    return labels


def check_classes(classes: list[Any], rows: int, target: Column) -> None:
    """Refuse a target that is a quantity, or that has too many classes."""
    place = f"the target {quoted(target.name)}"
    if any(isinstance(label, float) and np.isinf(label) for label in classes):
        raise TallyError(f"{place} holds infinity.\nUse a label, or an empty cell.")
    if len(classes) > _FEW_FRACTIONS and _is_quantity(classes, rows):
        raise TallyError(
            f"{place} is continuous: {len(classes):,} different numbers in {counted(rows, 'row')}"
            f", such as {listed(classes[:3])}.\nA classifier predicts labels: group the numbers "
            "into ranges, or name another target."
        )
    if len(classes) > MAX_CLASSES:
        raise TallyError(
            f"{place} has {len(classes):,} different labels, and the limit is {MAX_CLASSES:,}.\n"
            "Name another target, or group the rare labels."
        )


def _undressed(label: str) -> str:
    """Roughly the number in $1,200.50, 12% or 3,5. It only has to tell fractions from integers."""
    return _THOUSANDS.sub("", label.strip("$€£¥￥元% ")).replace(",", ".")


def _is_quantity(classes: list[Any], rows: int) -> bool:
    try:
        numbers = [float(_undressed(it) if isinstance(it, str) else it) for it in classes]
    except (TypeError, ValueError, OverflowError):
        return False
    many = len(classes) > _FEW_INTEGERS
    mostly_distinct = len(classes) > rows / 2
    if all(number.is_integer() for number in numbers):
        return many and mostly_distinct
    return many or mostly_distinct
