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
from tallybayes.data.values import as_level, sort_key
from tallybayes.errors import Message, TallyError

# A target with more distinct numbers than these is a quantity, unless each stands many times.
_FEW_FRACTIONS = 4
_FEW_INTEGERS = 50
_THOUSANDS = re.compile(r",(?=[0-9]{3}\b)|\.(?=[0-9]{3},)")


class Classified(NamedTuple):
    """The rows that count, which are those with a label and a weight above zero."""

    rows: Labelled
    # As in `Rows`.
    ids: np.ndarray
    groups: np.ndarray | None
    classes: list[Any]
    # The number of rows that were left out for having no label.
    unlabelled: int


def classify(rows: Rows, known: Sequence[Any], target: Column) -> Classified:
    """Code the labels: the known classes keep their places, and new ones follow."""
    assert rows.labels is not None
    codes, levels = rows.labels
    has_label = codes >= 0
    has_weight = np.True_ if rows.weights is None else rows.weights > 0
    unlabelled = 0
    if not (has_label.all() and has_weight.all()):
        unlabelled = int(np.count_nonzero(~has_label & has_weight))
        kept = np.flatnonzero(has_label & has_weight)
        rows, codes = rows.take(kept), codes[kept]
    seen_codes = np.flatnonzero(np.bincount(codes, minlength=len(levels))).tolist()
    seen_labels = [levels[code] for code in seen_codes]
    if len(seen_labels) > MAX_CLASSES:
        check_classes(seen_labels, len(codes), target)
    class_of_code = np.zeros(len(levels), np.int32)
    classes, class_of_code[seen_codes] = extended(known, seen_labels, target)
    weights = np.ones(len(codes)) if rows.weights is None else rows.weights
    labelled = Labelled(rows.batch, class_of_code.take(codes), weights, len(classes))
    return Classified(labelled, rows.ids, rows.groups, classes, unlabelled)


def extended(
    known: Sequence[Any], labels: Sequence[Any], target: Column
) -> tuple[list[Any], np.ndarray]:
    """The known classes followed by the new labels, sorted, and each label's place among them."""
    places = Matcher(known, target.fold).find(labels) if known else np.full(len(labels), -1)
    new = sorted(np.flatnonzero(places < 0).tolist(), key=lambda index: sort_key(labels[index]))
    places[new] = range(len(known), len(known) + len(new))
    return [*known, *(_plain(labels[index]) for index in new)], places


def _plain(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) else label


def tidy_classes(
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
            notes.append(spelling_note(target.name, mapping))
        is_text = any(isinstance(label, str) for label in labels[:known])
        labels[known:] = new if is_text else as_numbers(new)
    place = {label: index for index, label in enumerate(sorted(set(labels), key=sort_key))}
    return list(place), np.array([place[label] for label in labels], np.int64), notes


def as_numbers(labels: list[str]) -> list[Any]:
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
