"""Errors and notes. Each is a value with a kind and fields, and is worded only when shown.

A template is a `str.format` string with named fields, and these formats besides Python's own:

    {name:q}       a user's name or cell, in quotes and cut short
    {names:list}   the first few of many, quoted, and how many more there are
    {notes:join}   phrases with commas between them, unquoted
    {count:rows}   a number with its noun, "1 row" or "1,200 rows"; see `NOUNS`

Templates must be literals in a call to `tr`, `translatable`, `Plural`, `Message` or `TallyError`,
because that is how they are found for translation.
"""

import errno
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from string import Formatter
from typing import Any

from tallybayes.locale import catalogue

_LONGEST_QUOTE = 60
_MOST_LISTED = 8

_on_command_line = False


class Message:
    """A note, or the content of an error. `str` words it for the current language and interface.

    Code tells messages apart by `kind` and reads their `fields`; it never matches their text.
    A field may be another message, an `Option` or a `Plural`.

    >>> note = Message("no-label", "Left out {rows:rows} with no label.", rows=1200)
    >>> note.kind, note.fields["rows"], str(note)
    ('no-label', 1200, 'Left out 1,200 rows with no label.')
    """

    def __init__(self, kind: str, template: str, /, **fields: Any) -> None:
        self.kind, self.template, self.fields = kind, template, fields

    def __str__(self) -> str:
        return tr(self.template, **self.fields)

    def __repr__(self) -> str:
        return f"<{self.kind}: {self}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Message) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(self.kind)


class TallyError(ValueError):
    """Bad input. The message says where, what was found, and what to do.

    Attributes
    ----------
    kind : str
        A name for the fault that is the same in every language.
    fields : dict
        The names and values that the message speaks of.

    Examples
    --------
    >>> from tallybayes import NaiveBayes
    >>> try:
    ...     NaiveBayes().fit([[1.0], [float("inf")]], ["a", "b"])
    ... except TallyError as error:
    ...     print(error)
    column "x0" holds infinity.
    Use a finite number, or an empty cell.
    """

    def __init__(self, kind: str, template: str, /, **fields: Any) -> None:
        super().__init__(kind, template)
        self.kind, self.template, self.fields = kind, template, fields

    @property
    def message(self) -> Message:
        return Message(self.kind, self.template, **self.fields)

    def __str__(self) -> str:
        return str(self.message)

    def at(self, place: object) -> "TallyError":
        """The same fault, said to be in a file, a line or an option."""
        fields = self.fields | {"place": place, "fault": self.message}
        return TallyError(self.kind, "{place}: {fault}", **fields)


class TallyWarning(UserWarning):
    """Something worth knowing about a result, such as a column that was left out.

    Examples
    --------
    >>> import warnings
    >>> from tallybayes import NaiveBayes
    >>> model = NaiveBayes().fit([["sun"], ["rain"]], ["walk", "stay"])
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     _ = model.predict([["snow"]])  # Training saw no snow.
    >>> caught[0].category.__name__
    'TallyWarning'
    """


# Wording, in the current language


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


def quoted(value: object) -> str:
    """A user's name or cell for a message: in quotes, and short."""
    text = str(value)
    short = text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."
    return tr('"{text}"', text=short)


def joined(items: Iterable[object], limit: int | None = None, word: Callable = str) -> str:
    """Items with commas between them, and how many more there are past the limit."""
    items = list(items)
    shown = tr(", ").join(map(word, items[:limit]))
    if limit is None or len(items) <= limit:
        return shown
    return tr("{shown} and {more:,} more", shown=shown, more=len(items) - limit)


def listed(values: Iterable[object], limit: int = _MOST_LISTED) -> str:
    """The first few values, quoted, and how many more there are."""
    return joined(values, limit, quoted)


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


# Errors that many places raise

_NOT_FOUND = {
    "column": translatable("there is no column {name:q}.\n{advice}"),
    "label": translatable("there is no label {name:q}.\n{advice}"),
    "sheet": translatable("there is no sheet {name:q}.\n{advice}"),
    "kind": translatable("there is no kind {name:q}.\n{advice}"),
    "option": translatable("there is no option {name:q}.\n{advice}"),
}
# Our own names are few, so all are listed. A user's may be thousands.
_FIXED_SETS = ("kind", "option")


def not_found(noun: str, name: object, known: Iterable[object], place: object = "") -> TallyError:
    """The error for a misspelt column, label or sheet, with the nearest name."""
    names = [str(item) for item in known]
    if nearest := get_close_matches(str(name), names, n=1):
        advice = Message("nearest-name", "Did you mean {name:q}?", name=nearest[0])
    elif noun in _FIXED_SETS:
        advice = Message("known-names", "There is: {names}.", names=listed(names, len(names)))
    else:
        advice = Message("known-names", "There is: {names:list}.", names=names)
    error = TallyError(f"no-such-{noun}", _NOT_FOUND[noun], name=name, advice=advice)
    return error.at(place) if place else error


# Python words the system's errors only in English.
_SYSTEM_REASONS = {
    errno.EACCES: translatable("Permission denied"),
    errno.EISDIR: translatable("Is a directory"),
    errno.EEXIST: translatable("File exists"),
    errno.ENAMETOOLONG: translatable("File name too long"),
    errno.ENOENT: translatable("No such file or directory"),
    errno.ENOSPC: translatable("No space left on device"),
    errno.ENOTDIR: translatable("Not a directory"),
    errno.EPERM: translatable("Operation not permitted"),
    errno.EROFS: translatable("Read-only file system"),
}


def system_reason(error: OSError) -> str:
    """Why the system refused, in the current language if the reason is a common one.

    >>> system_reason(OSError(errno.ENOSPC, "disk full"))
    'No space left on device'
    """
    if error.errno in _SYSTEM_REASONS:
        return tr(_SYSTEM_REASONS[error.errno])
    return error.strerror or str(error)
