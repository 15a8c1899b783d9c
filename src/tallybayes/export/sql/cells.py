"""Reading the table's cells: as numbers, and as lines of a look-up table, counted from 1."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from sqlglot import exp

from tallybayes.data.schema import Column
from tallybayes.data.spelling import Matcher
from tallybayes.data.values import Level
from tallybayes.export.sql.engine import ROW, Engine
from tallybayes.export.sql.steps import Steps
from tallybayes.export.sql.trees import Node, call, case, cast, integer, is_null, name

_MICROSECONDS_A_DAY = 86_400e6
# A space, a tab, line ends, a no-break space and a full-width space.
_SPACES = " \t\r\n\u00a0\u3000"


class Cells:
    def __init__(self, columns: list[Column], engine: Engine, steps: Steps) -> None:
        self._columns = {column.name: column for column in columns}
        self._engine, self._steps = engine, steps
        self._numbers: dict[tuple[str, str], Node] = {}

    def number(self, column: str, reading: str = "number") -> Node:
        """A column as a "number" (days, for a date), a "count", a "month" or a "weekday"."""
        if (column, reading) not in self._numbers:
            self._numbers[column, reading] = self._steps.define("x", self._read(column, reading))
        return self._numbers[column, reading]

    def _read(self, column: str, reading: str) -> Node:
        engine, cell = self._engine, _cell(column)
        if reading in ("month", "weekday"):
            return engine.read_calendar(cell, reading)
        if self._columns[column].type == "date":
            elapsed = cast(engine.read_microseconds(cell), "DOUBLE")
            day = engine.number(_MICROSECONDS_A_DAY)
            return exp.Div(this=elapsed, expression=day, typed=True)
        return engine.read_count(cell) if reading == "count" else engine.read_number(cell)

    def bin_line(self, x: Node, edges: list[float]) -> Node:
        """A line for each bin, and then one for NULL. A number on an edge goes below it."""
        line = self._engine.search(np.array(edges), x, self._steps) if edges else integer(1)
        return self._steps.define("bin", case([(is_null(x), integer(len(edges) + 2))], line))

    def level_line(self, column: str, levels: list[Level]) -> Node:
        """A line for each level, then one for any other value, and then one for NULL.

        Cells are compared as text, which suits a column of any type.
        """
        engine, fold = self._engine, self._columns[column].fold
        text = cast(_cell(column), "TEXT")
        if fold:
            text = call("LOWER", exp.Trim(this=text, expression=engine.text(_SPACES)))
        text = self._steps.define("text", text)
        known, lines = [], []
        for spelling, at in _spellings(levels, fold).items():
            if engine.holds_nul or "\0" not in spelling:
                value = engine.text(spelling)
                # Engines differ in which letters they can lower, so each does both sides.
                known.append(call("LOWER", value) if fold and not spelling.isascii() else value)
                lines.append(at + 1)
        found = engine.match(text, known, lines, len(levels) + 1)
        return self._steps.define("level", case([(is_null(text), integer(len(levels) + 2))], found))


def _cell(column: str) -> Node:
    return exp.Column(this=name(column), table=exp.to_identifier(ROW))


def _spellings(levels: list[Level], fold: bool) -> dict[str, int]:
    """The texts that a database may make of the levels, each with the level that it means."""
    matcher = Matcher(levels, fold)
    found: dict[str, int] = {}
    own = [(str(level), level) for level in levels]
    for text, value in own + [pair for level in levels for pair in _stored(level)]:
        # The model's own rule says what each means, so an ambiguous one means nothing.
        if meant := [at for at in matcher.find([text, value]).tolist() if at >= 0]:
            for spelling in _cases(text.strip(_SPACES)) if fold else [text]:
                found.setdefault(spelling, meant[0])
    if not any(isinstance(level, str) for level in levels):
        found |= dict.fromkeys(("nan", "NaN"), len(levels) + 1)
    return found


def _cases(text: str) -> Sequence[str]:
    return [text.lower()] if text.isascii() else [text, text.lower(), text.upper(), text.title()]


def _stored(level: Level) -> list[tuple[str, Any]]:
    """How a level reads once a typed column has held it, and the value that it then is."""
    word = str(level).lower()
    if word in ("true", "false"):
        digit = int(word == "true")
        return [(text, level) for text in (word, word.title(), f"{digit}", f"{digit}.0")]
    with suppress(ValueError, OverflowError):
        number = float(level)
        if number != int(number):
            # SQLite writes a double with 15 digits.
            return [(repr(number), number), (f"{number:.15g}", number)]
        whole = int(level) if word.isdecimal() else int(number)
        truth = [(str(bool(whole)).lower(), bool(whole))] if whole in (0, 1) else []
        return [(f"{whole}", whole), (f"{whole}.0", whole), *truth]
    return []
