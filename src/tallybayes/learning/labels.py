"""Labels into classes."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from tallybayes.data.limits import MAX_CLASSES
from tallybayes.data.schema import Column
from tallybayes.data.source import Rows, as_numbers
from tallybayes.data.spelling import merged_spellings, spelling_note
from tallybayes.data.values import as_level, sort_key
from tallybayes.errors import Message, TallyError

# A target with more distinct numbers than these is a quantity, unless each stands many times.
_FEW_FRACTIONS = 4
_FEW_INTEGERS = 50
_THOUSANDS = re.compile(r",(?=[0-9]{3}\b)|\.(?=[0-9]{3},)")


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


def classify(rows: Rows, known: Sequence[Any], target: Column) -> Rows:  # FORWARD
    return rows.with_classes(known, target.fold)
