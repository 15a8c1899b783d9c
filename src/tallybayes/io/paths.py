"""Paths as users type them, and places in files as messages name them."""

import glob
import os
from collections.abc import Iterable

from tallybayes.errors import Message

StrPath = str | os.PathLike[str]
# A file's name, or a phrase such as "sales.csv, line 812".
Place = str | Message
STANDARD_INPUT = "-"


def expand_wildcards(paths: Iterable[StrPath]) -> list[str]:
    """Replace each pattern with * or ? by its matches in order, as Windows shells do not.

    A file that has such a name is itself. So is a pattern with no match, to be reported as absent.
    """
    expanded = []
    for given in paths:
        path = os.fspath(given)
        is_pattern = ("*" in path or "?" in path) and not os.path.lexists(path)
        # Square brackets are common in the names of downloads, so they stand for themselves.
        matches = glob.glob(path.replace("[", "[[]"), recursive=True) if is_pattern else []  # noqa: PTH207
        expanded += sorted(matches) or [path]
    return expanded


def line_place(file: Place, line: int) -> Message:
    return Message("line", "{file}, line {line}", file=file, line=line)


def row_place(file: Place, row: int) -> Message:
    return Message("row", "{file}, row {row}", file=file, row=row)
