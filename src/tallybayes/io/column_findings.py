"""The guesses about columns that a user may want to overrule, as phrases for one note."""

import re
from collections.abc import Container, Iterator, Mapping

from tallybayes.data.column_types import MANY_VALUES, CellProfile, holds_codes
from tallybayes.data.schema import NUMERIC_TYPES, Column
from tallybayes.errors import Message, translatable
from tallybayes.io.column_rules import ColumnRule
from tallybayes.io.options import DATE_ORDER, DECIMAL, KIND, MISSING, ReadOptions

_WITH_UNIT = re.compile(r" *[-+]?[0-9][0-9.,]* ?[^\d\s]{1,5} *")
_PHRASES = {
    "decimal-commas": (translatable("decimal commas in {names:list} ({option})"), DECIMAL),
    "thousands-commas": (
        translatable("commas as thousands separators in {names:list} ({option})"),
        DECIMAL,
    ),
    "some-percent": (
        translatable(
            "a percent sign in only some cells of {names:list}, where 12% is 0.12 but 12 is 12"
        ),
        None,
    ),
    "dmy": (translatable("day first in {names:list} ({option})"), DATE_ORDER),
    "mdy": (translatable("month first in {names:list} ({option})"), DATE_ORDER),
    "ymd": (translatable("year first in {names:list} ({option})"), DATE_ORDER),
    "placeholders": (
        translatable("placeholders such as - or None as missing in {names:list} ({option})"),
        KIND,
    ),
    "codes": (translatable("codes, not numbers, in {names:list} ({option})"), KIND),
    "words-among-values": (
        translatable("words among values, so categories, in {names:list} ({option})"),
        MISSING,
    ),
    "units": (
        translatable(
            "numbers with units, so categories, in {names:list} (remove the units to use them as "
            "numbers)"
        ),
        None,
    ),
}


def column_findings(
    rules: Mapping[str, ColumnRule],
    profiles: Mapping[str, CellProfile],
    detected: Container[str],
    options: ReadOptions,
) -> list[Message]:
    names_by_kind: dict[str, list[str]] = {}
    for name, profile in profiles.items():
        column = rules[name].column
        if column.type in NUMERIC_TYPES:
            kinds = list(_style_guesses(column, profile, options))
        else:
            is_guess = column.type == "category" and name in detected
            kinds = list(_why_not_numbers(profile)) if is_guess else []
        for kind in kinds:
            names_by_kind.setdefault(kind, []).append(name)
    return [
        Message(kind, _PHRASES[kind][0], names=names, option=_PHRASES[kind][1])
        for kind, names in names_by_kind.items()
    ]


def _style_guesses(column: Column, profile: CellProfile, options: ReadOptions) -> Iterator[str]:
    counts = profile.counts
    if column.type == "number" and not options.decimal:
        if column.decimal == "," and counts["whole"] < counts["number"]:
            yield "decimal-commas"
        elif counts["."] == counts[","] and "," in (profile.unclear_number or ""):
            yield "thousands-commas"
    if column.type == "number" and 0 < counts["percent"] < counts["number"]:
        yield "some-percent"
    if column.date_order and not options.date_order and counts["clear"] < counts["date"]:
        yield column.date_order
    if counts["placeholder"]:
        yield "placeholders"


def _why_not_numbers(profile: CellProfile) -> Iterator[str]:
    """Why a column that a user may think of as numbers is read as categories."""
    counts = profile.counts
    values = counts["number"] + counts["date"]
    if holds_codes(profile):
        if len(profile.values) >= MANY_VALUES or counts["dotted_code"]:
            yield "codes"
    elif len(profile.values) >= 5 and counts["filled"] / 2 < values < counts["filled"]:
        yield "words-among-values"
    elif len(profile.sample) >= MANY_VALUES and all(map(_WITH_UNIT.fullmatch, profile.sample)):
        yield "units"
