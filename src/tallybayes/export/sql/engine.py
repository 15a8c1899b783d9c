"""What a database must provide: literals, texts, arrays of constants, and the query's frame."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from string import ascii_lowercase, ascii_uppercase
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from tallybayes.display import safe
from tallybayes.errors import TallyError
from tallybayes.export.exportable import groups
from tallybayes.export.sql import syntax
from tallybayes.export.sql.syntax import Node, Operand, Sql, call, case, cast, select, variable

# Makes an expression of another, such as one stage in the cleaning of a text.
Stage = Callable[[Sql], Sql]

_ASCII_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)
_GLOB_PIECE = re.compile(r"\[[^]]+]|.")
# A space, a tab, line ends, a no-break space and a full-width space.
_SPACES = " \t\r\n\u00a0\u3000"
_BEYOND_PRINTABLE_ASCII = "*[^ -~]*"
# Fills out replacements of different lengths. Those are in lower case, so never end in it.
_PADDING = "X"


class Places(NamedTuple):
    """What `Engine.subset_sums` reads from a whole number."""

    free_bits: Stage
    weight: Stage
    cell: Stage


class Engine(syntax.Steps, ABC):
    """The steps of one query, as most engines write them. `dialects.py` has the differences."""

    dialect: str
    title: str
    max_columns: float = math.inf
    max_name_bytes: int | None = None
    holds_nul = True
    # The text that a cast reads as infinity.
    infinity_text = "Infinity"
    _binary_collation = '"C"'
    _character, _position, _greatest = "CHR", "STRPOS", "GREATEST"
    _array_brackets = ("[", "]")

    # Literals and names

    def name_key(self, name: str) -> str:
        """Names with the same key are one name to the engine."""
        return name.translate(_ASCII_LOWER)

    def number(self, value: float) -> Sql:
        """An exact double, which may be infinite."""
        if math.isinf(value):
            return cast("-" * int(value < 0) + self.infinity_text, "DOUBLE")
        return Sql(syntax.node(float(value)))

    def text(self, value: str) -> Sql:
        """Any text. What a terminal, a driver or a server setting might act on is spelled out."""
        if "\0" in value and not self.holds_nul:
            raise TallyError(
                "sql-nul",
                "{engine} cannot hold the NUL character in {value!r}.\n"
                "Remove it from the data, and train again.",
                engine=self.title,
                value=value,
            )
        if not _is_risky(value):
            return Sql(syntax.node(value))
        pieces: list[Operand] = []
        for is_risky, run in groupby(value, _is_risky):
            if is_risky:
                pieces += [call(self._character, code) for code in map(ord, run)]
            else:
                pieces.append("".join(run))
        return syntax.concatenation(pieces)

    # Cells, whose type is not known until the query runs

    @abstractmethod
    def holds_number(self, cell: Sql) -> Sql:
        """Whether the cell is stored as a number."""

    @abstractmethod
    def holds_boolean(self, cell: Sql, truth: bool) -> Sql:
        """Whether the cell is this boolean, stored as such."""

    def stored_number(self, cell: Sql) -> Sql:
        """A cell that holds a number, as a double. NaN becomes NULL."""
        return call("NULLIF", cast(cell, "DOUBLE"), cast("NaN", "DOUBLE"))

    def as_text(self, cell: Sql) -> Sql:
        """Any cell as a text that is compared exactly, whatever its column's collation."""
        collation = exp.var(self._binary_collation)
        return Sql(exp.Collate(this=cast(cell, "TEXT").node, expression=collation))

    def date_as_text(self, cell: Sql) -> Sql:
        """As `as_text`, with a stored date written in ISO 8601."""
        return self.as_text(cell)

    # Texts

    def position(self, text: Sql, part: Operand) -> Sql:
        """Where the part first stands in the text, counted from 1; or 0."""
        return call(self._position, text, part)

    def matches(self, text: Sql, *globs: str) -> Sql:
        """Whether the whole text fits any of the patterns, which may use *, ? and [a-z]."""
        return syntax.binary(exp.RegexpLike, text, self.text("|".join(map(_glob_as_regex, globs))))

    def trimmed(self, text: Sql) -> Sql:
        return call("TRIM", text, self.text(_SPACES))

    def unless_marker(self, text: Sql, markers: Iterable[str]) -> Sql:
        """The text, or NULL if it is one of the markers once trimmed."""
        return case([(self.trimmed(text).is_in(map(self.text, markers)), None)], text)

    def translated(self, text: Sql, replacements: Mapping[str, str]) -> Sql:
        """With each character replaced as listed. Printable ASCII is passed straight on."""
        width = max(map(len, replacements.values()))
        sources = self.text("".join(replacements))
        targets = self.text("".join(new.ljust(width, _PADDING) for new in replacements.values()))

        def replacement(character: Sql) -> Sql:
            place = self.position(sources, character)
            target = targets.part((place - 1) * width + 1, width)
            if min(map(len, replacements.values())) < width:
                target = call("RTRIM", target, _PADDING)
            return case([(place > 0, target)], character)

        is_unusual = self.matches(text, _BEYOND_PRINTABLE_ASCII)
        return case([(is_unusual, self._map_characters(text, replacement))], text)

    @abstractmethod
    def _map_characters(self, text: Sql, stage: Stage) -> Sql:
        """The text with each of its characters passed through the stage."""

    @abstractmethod
    def map_texts(self, texts: Sequence[Sql], stages: Sequence[Stage]) -> Sql:
        """A list of the texts, each passed through the stages, which are written only once."""

    def item(self, listed: Sql, index: int) -> Sql:
        """One item of a list that the query has made, counted from 0."""
        return Sql(exp.Bracket(this=listed.node, expressions=syntax.nodes([index + 1]), offset=1))

    def _staged(self, texts: Sequence[Sql], stages: Sequence[Stage], result: Stage) -> Node:
        """A query with a row for each text, and a SELECT for each stage."""
        cell = variable("cell")
        selects = [self._fenced(select(stage(cell).named("cell"))) for stage in stages]
        selects[0].from_(self._rows(texts, "cell"), copy=False)
        return syntax.chained(selects, [result(cell)], "stage")

    # Numbers

    def greatest(self, values: Sequence[Operand]) -> Sql:
        return syntax.nested(lambda group: call(self._greatest, *group), values)

    def month(self, days: Sql) -> Sql:
        """The month, from 1 for January, of a whole number of days since 1970."""
        return call("DATE_PART", "month", cast("1970-01-01", "DATE") + cast(days, "INT"))

    def element(self, values: np.ndarray, index: Sql, exact: bool = False) -> Sql:
        """One of a list of constants, counted from 1. Unless `exact`, its last bit may differ."""
        array = exp.Paren(this=self._array(values).node)
        return Sql(exp.Bracket(this=array, expressions=[index.node], offset=1))

    def search(self, edges: np.ndarray, x: Sql) -> Sql:
        """One more than the number of edges below x, by a binary search with a step for each bit.

        A CASE with a branch for each edge would take a wide model minutes to compile.
        """
        bits = len(edges).bit_length()
        padded = np.pad(edges, (0, len(edges)), constant_values=np.inf)
        # The place is counted from 1, among ranges that are halved at each step.
        place = Sql(syntax.node(1))
        for bit in reversed(range(bits)):
            ranges = (len(edges) >> (bit + 1)) + 1
            middles = padded[2**bit - 1 :: 2 ** (bit + 1)][:ranges]
            if bit + 1 < bits:
                place = self.define("half", place)
            place = 2 * place - case([(x <= self.element(middles, place, exact=True), 1)], 0)
        return place

    def look_up(self, key: Sql, results: Sequence[tuple[Operand, int]]) -> Sql:
        """The result that is paired with the key, or NULL."""
        return case(results, of=key)

    def product(self, matrix: np.ndarray, vector: list[Sql]) -> list[Sql]:
        """A matrix of constants times a vector of values."""
        results = []
        for row in matrix.tolist():
            pairs = zip(row, vector, strict=True)
            addends = [self._factor(factor) * value for factor, value in pairs if factor]
            results.append(syntax.total(addends or [0.0]))
        return results

    def subset_sums(self, starts: list[Sql], places: Places, columns: np.ndarray) -> list[Sql]:
        """For each column of constants, the sum of weight * column[cell] over the places.

        The places are each start plus each subset of its free bits.
        """
        start, place, weight, cell = map(variable, ("origin", "place", "weight", "cell"))
        free = places.free_bits(start)
        subsets, subset = self._series(free, "subset")
        spread = select(
            (start + subset).named("place"),
            source=self._rows(starts, "origin"),
            where=subset.masked(free).equals(subset),
        )
        weighed = select(places.weight(place).named("weight"), places.cell(place).named("cell"))
        selects = [self._fenced(syntax.cross_join(spread, subsets)), self._fenced(weighed)]
        sums = []
        for group in groups(list(columns), syntax.GROUP_SIZE):
            addends = [call("SUM", weight * self.element(column, cell)) for column in group]
            query = syntax.chained(selects, [self._list(addends)], "spread")
            listed = self.define("sums", Sql(exp.Subquery(this=query)))
            sums += [self.item(listed, index) for index in range(len(group))]
        return sums

    def _list(self, values: Sequence[Sql]) -> Sql:
        return Sql(exp.Array(expressions=syntax.nodes(values)))

    def _rows(self, values: Sequence[Sql], name: str) -> Node:
        """A subquery with a row for each of the values."""
        return select(call("UNNEST", self._list(values)).named(name)).subquery("listed", copy=False)

    def _series(self, last: Sql, name: str) -> tuple[Node, Sql]:
        """A table of the numbers from 0 to `last`, and its column."""
        return syntax.table(call("GENERATE_SERIES", 0, last), name), variable(name)

    def _factor(self, value: float) -> Sql:
        return self.number(value)

    def _array(self, values: np.ndarray) -> Sql:
        """As one literal, a list is quick to write and to parse."""
        kind = exp.DataType(this=exp.DataType.Type["DOUBLE" if values.dtype.kind == "f" else "INT"])
        array = exp.DataType(this=exp.DataType.Type.ARRAY, expressions=[kind], nested=True)
        items = ",".join(map(repr, values.tolist())).join(self._array_brackets)
        return Sql(exp.Cast(this=syntax.node(items), to=array))

    # The query's frame

    def _fenced(self, query: Node) -> Node:
        """An offset stops the optimiser from pasting a value's formula into each of its uses."""
        return query.offset(0, copy=False)

    def result(self, results: list[Sql], index: int) -> Sql:
        """How the outermost SELECT reads one of the results."""
        return Sql(exp.column(results[index].node.name, syntax.SCORED))

    @abstractmethod
    def query(self, source: Node, results: list[Sql], added: list[Sql]) -> Node:
        """The columns of the user's table, and then the `added` ones, which read the results."""


def _is_risky(text: str) -> bool:
    return "\\" in text or safe(text) != text


def _glob_as_regex(glob: str) -> str:
    """Without backslashes, whose meaning in a string depends on a server's settings.

    >>> _glob_as_regex("[+-].?*")
    '^[+-][.].'
    """
    wildcards = {"*": ".*", "?": "."}
    pieces = [
        wildcards.get(piece, f"[{piece}]" if piece in ".+$()" else piece)
        for piece in _GLOB_PIECE.findall(glob.strip("*"))
    ]
    start = "" if glob.startswith("*") else "^"
    end = "" if glob.endswith("*") else "$"
    return start + "".join(pieces) + end
