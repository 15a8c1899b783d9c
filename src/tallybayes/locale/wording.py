"""Turns a template and its fields into a sentence, in the current language.

A template is a `str.format` string with named fields, and these formats besides Python's own:

    {name:q}       a user's name or cell, in quotes and cut short
    {names:list}   the first few of many, quoted, and how many more there are
    {notes:join}   phrases with commas between them, unquoted
    {count:rows}   a number with its noun, "1 row" or "1,200 rows"; see `NOUNS`

Templates must be literals in a call to `tr`, `translatable`, `Plural`, `Message` or `TallyError`,
because that is how they are found for translation.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from string import Formatter
from typing import Any

from tallybayes.locale import catalogue

_LONGEST_QUOTE = 60
_MOST_LISTED = 8

_on_command_line = False


@contextmanager
def naming_flags() -> Iterator[None]:
    """Within this block, an `Option` is worded as its flag."""
    global _on_command_line
    before, _on_command_line = _on_command_line, True
    try:
        yield
    finally:
        _on_command_line = before


@dataclass(frozen=True)
class Option:
    """A setting as each interface spells it, such as Option("--folds", "folds")."""

    flag: str
    parameter: str

    def __str__(self) -> str:
        return self.flag if _on_command_line else self.parameter


@dataclass(frozen=True)
class Plural:
    """A phrase that depends on a number, such as Plural("{count} pair", "{count} pairs", 3)."""

    one: str
    many: str
    count: float = 0

    def __str__(self) -> str:
        whole = int(self.count) if self.count % 1 == 0 else 2
        return catalogue().ngettext(self.one, self.many, whole).format(count=f"{self.count:,.12g}")


NOUNS = {
    "rows": Plural("{count} row", "{count} rows"),
    "columns": Plural("{count} column", "{count} columns"),
    "classes": Plural("{count} class", "{count} classes"),
    "values": Plural("{count} value", "{count} values"),
    "cells": Plural("{count} cell", "{count} cells"),
    "lines": Plural("{count} line", "{count} lines"),
    "files": Plural("{count} file", "{count} files"),
    "words": Plural("{count} word", "{count} words"),
}


def translatable(template: str) -> str:
    """Marks text for translation where it is defined. Pass it to `tr` where it is shown."""
    return template


def tr(template: str, /, **fields: Any) -> str:
    """The template in the current language, with its fields filled in."""
    return _Wording().vformat(catalogue().gettext(template), (), fields)


def quoted(value: object, limit: int = _LONGEST_QUOTE) -> str:
    """A user's name or cell for a message: in quotes, and short."""
    text = str(value)
    return tr('"{text}"', text=text if len(text) <= limit else f"{text[:limit]}...")


def joined(phrases: Iterable[object], limit: int | None = None) -> str:
    """Phrases with commas between them, and how many more there are past the limit."""
    phrases = list(phrases)
    shown = tr(", ").join(map(str, phrases[:limit]))
    if limit is None or len(phrases) <= limit:
        return shown
    return tr("{shown} and {more:,} more", shown=shown, more=len(phrases) - limit)


def listed(values: Iterable[object], limit: int = _MOST_LISTED) -> str:
    """The first few values, quoted, and how many more there are."""
    return joined(map(quoted, values), limit)


class _Wording(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec == "q":
            return quoted(value)
        if format_spec == "list":
            return listed(value)
        if format_spec == "join":
            return joined(value, _MOST_LISTED)
        if noun := NOUNS.get(format_spec):
            return str(Plural(noun.one, noun.many, value))
        return format(value, format_spec)
