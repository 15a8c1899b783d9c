"""Reading the `monotone` setting against a table."""

from typing import Any

from tallybayes.data.names import find_column
from tallybayes.data.schema import NUMERIC_TYPES, Column
from tallybayes.data.spelling import Matcher
from tallybayes.data.values import Level
from tallybayes.errors import Option, TallyError, not_found

_OPTION = Option("--monotone", "monotone")


def monotone_directions(
    wanted: dict[str, Level], columns: list[Column], classes: list[Any]
) -> dict[str, int]:
    """For each named column: +1 if higher values may only favour the second class, else -1."""
    if wanted and len(classes) != 2:
        raise TallyError(
            "monotone-needs-two-classes",
            "{option} needs a target with two classes, and this one has {count:,}.\n"
            "Join the labels into two, or leave {option} out.",
            option=_OPTION,
            count=len(classes),
        )
    types = {column.name: column.type for column in columns}
    directions = {}
    for given_name, label in wanted.items():
        is_position = (
            given_name not in types and given_name.isdecimal() and int(given_name) < len(columns)
        )
        name = (
            columns[int(given_name)].name
            if is_position
            else find_column(given_name, list(types), _OPTION)
        )
        if types[name] not in NUMERIC_TYPES:
            raise TallyError(
                "monotone-needs-numbers",
                "{option}: column {name:q} does not hold numbers or dates, so its values have no "
                "order.\nWrite them as numbers, or leave the column out of {option}.",
                option=_OPTION,
                name=name,
            )
        place = Matcher(classes, fold=True).find([label])[0]
        if place < 0:
            raise not_found("label", label, classes, _OPTION)
        directions[name] = 1 if place == 1 else -1
    return directions
