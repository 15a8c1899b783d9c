"""Reading the `monotone` setting against a table."""

from typing import Any, NamedTuple

from tallybayes.data.batch import Batch
from tallybayes.data.schema import NUMERIC_TYPES, Column
from tallybayes.data.spelling import Matcher, find_column
from tallybayes.data.values import Level
from tallybayes.errors import Option, TallyError, not_found

_OPTION = Option("--monotone", "monotone")


class Monotone(NamedTuple):
    # For a number or date: +1 if higher values may only favour the second class, else -1.
    directions: dict[str, int]
    # For ordered categories: the values, from the least to the most in favour of that class.
    ladders: dict[str, list[Level]]


def monotone_rules(
    wanted: dict[str, Level], columns: list[Column], sample: Batch, classes: list[Any]
) -> Monotone:
    if wanted and len(classes) != 2:
        raise TallyError(
            "monotone-needs-two-classes",
            "{option} needs a target with two classes, and this one has {count:,}.\n"
            "Join the labels into two, or leave {option} out.",
            option=_OPTION,
            count=len(classes),
        )
    types = {column.name: column.type for column in columns}
    rules = Monotone({}, {})
    for given_name, label in wanted.items():
        is_position = (
            given_name not in types and given_name.isdecimal() and int(given_name) < len(columns)
        )
        name = (
            columns[int(given_name)].name
            if is_position
            else find_column(given_name, list(types), _OPTION)
        )
        order = sample.category_order(name) if types[name] == "category" else None
        if types[name] not in NUMERIC_TYPES and not order:
            raise TallyError(
                "monotone-needs-numbers",
                "{option}: column {name:q} does not hold numbers or dates, so its values have no "
                "order.\nWrite them as numbers or as an ordered categorical, or leave the column "
                "out of {option}.",
                option=_OPTION,
                name=name,
            )
        place = Matcher(classes, fold=True).find([label])[0]
        if place < 0:
            raise not_found("label", label, classes, _OPTION)
        direction = 1 if place == 1 else -1
        if order:
            rules.ladders[name] = order[::direction]
        else:
            rules.directions[name] = direction
    return rules
