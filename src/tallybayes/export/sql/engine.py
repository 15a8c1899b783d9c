"""What a database must provide: literals, texts, arrays of constants, and the query's frame."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import groupby
from string import ascii_lowercase, ascii_uppercase
from typing import NamedTuple

import numpy as np
from sqlglot import exp

from tallybayes.display import safe
from tallybayes.errors import TallyError
from tallybayes.export.sql.nodes import (
    Node,
    at_most,
    both_bits,
    bracketed,
    call,
    case,
    cast,
    concatenation,
    equal,
    groups,
    integer,
    minus,
    nested,
    plus,
    string,
    times,
    total,
)
from tallybayes.export.sql.selects import (
    SCORED,
    aliased,
    chained,
    fenced,
    select,
    subquery,
    variable,
)
from tallybayes.export.sql.steps import Steps

# Makes an expression of another, such as one stage in the cleaning of a text.
Stage = Callable[[Node], Node]

_ASCII_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)
_GLOB_PIECE = re.compile(r"\[[^]]+]|.")
_SUBSET_VARIABLES = "origin", "subset", "place", "weight", "cell"


class Places(NamedTuple):
    """What `Engine.subset_sums` reads from a whole number."""

    free_bits: Stage
    weight: Stage
    cell: Stage


class Engine(ABC):
    """What most engines do. A subclass holds what is particular to one."""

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

    def number(self, value: float) -> Node:
        """An exact double. Without an exponent it would be read as a decimal."""
        if math.isinf(value):
            return cast(string(str(value)), "DOUBLE")
        digits = repr(float(value))
        return exp.Literal(this=digits if "e" in digits else f"{digits}e0", is_string=False)

    def text(self, value: str) -> Node:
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
            return string(value)
        pieces = []
        for is_risky, characters in groupby(value, _is_risky):
            if is_risky:
                pieces += [call(self._character, integer(code)) for code in map(ord, characters)]
            else:
                pieces.append(string("".join(characters)))
        return concatenation(pieces)

    # Cells, whose type is not known until the query runs

    @abstractmethod
    def holds_number(self, cell: Node) -> Node:
        """Whether the cell is stored as a number."""

    @abstractmethod
    def holds_boolean(self, cell: Node, truth: bool) -> Node:
        """Whether the cell is this boolean, stored as such."""

    def stored_number(self, cell: Node) -> Node:
        """A cell that holds a number, as a double. NaN becomes NULL."""
        return call("NULLIF", cast(cell, "DOUBLE"), cast(string("NaN"), "DOUBLE"))

    def as_text(self, cell: Node) -> Node:
        """Any cell as a text that is compared exactly, whatever its column's collation."""
        return self._exactly_compared(cast(cell, "TEXT"))

    def date_as_text(self, cell: Node) -> Node:
        """As `as_text`, with a stored date written in ISO 8601."""
        return self.as_text(cell)

    def _exactly_compared(self, text: Node) -> Node:
        return exp.Collate(this=text, expression=exp.var(self._binary_collation))

    # Texts

    def position(self, text: Node, part: Node) -> Node:
        """Where the part first stands in the text, counted from 1; or 0."""
        return call(self._position, text, part)

    def matches(self, text: Node, *globs: str) -> Node:
        """Whether the whole text fits any of the patterns, which may use *, ? and [a-z]."""
        pattern = "|".join(map(_glob_as_regex, globs))
        return exp.RegexpLike(this=text, expression=self.text(pattern))

    @abstractmethod
    def map_texts(self, texts: Sequence[Node], stages: Sequence[Stage]) -> Node:
        """A list of the texts, each passed through the stages, which are written only once."""

    def item(self, listed: Node, index: int) -> Node:
        """One item of a list that the query has made, counted from 0."""
        return exp.Bracket(this=listed, expressions=[integer(index + 1)], offset=1)

    @abstractmethod
    def map_characters(self, text: Node, stage: Stage) -> Node:
        """The text with each of its characters passed through the stage."""

    def _staged(self, texts: Sequence[Node], stages: Sequence[Stage], result: Stage) -> Node:
        """A query with a row for each text, and a SELECT for each stage."""
        cell = variable("cell")
        selects = [fenced(select(aliased(stage(cell), cell))) for stage in stages]
        selects[0].from_(self._rows(texts, cell), copy=False)
        return chained(selects, [result(cell)], "stage")

    # Numbers

    def greatest(self, values: Sequence[Node]) -> Node:
        return nested(lambda group: call(self._greatest, *group), values)

    def month(self, days: Node) -> Node:
        """The month, from 1 for January, of a whole number of days since 1970."""
        date = plus(cast(string("1970-01-01"), "DATE"), cast(days, "INT"))
        return call("DATE_PART", string("month"), date)

    def element(self, values: np.ndarray, index: Node, exact: bool = False) -> Node:
        """One of a list of constants, counted from 1. Unless `exact`, its last bit may differ."""
        return exp.Bracket(this=bracketed(self._array(values)), expressions=[index], offset=1)

    def search(self, edges: np.ndarray, x: Node, steps: Steps) -> Node:
        """One more than the number of edges below x, by a binary search with a step for each bit.

        A CASE with a branch for each edge would take a wide model minutes to compile.
        """
        bits = len(edges).bit_length()
        padded = np.pad(edges, (0, len(edges)), constant_values=np.inf)
        # The place is counted from 1, among ranges that are halved at each step.
        place = integer(1)
        for bit in reversed(range(bits)):
            ranges = (len(edges) >> (bit + 1)) + 1
            middles = padded[2**bit - 1 :: 2 ** (bit + 1)][:ranges]
            if bit + 1 < bits:
                place = steps.define("half", place)
            is_lower_half = at_most(x, self.element(middles, place, exact=True))
            place = minus(times(integer(2), place), case([(is_lower_half, integer(1))], integer(0)))
        return place

    def look_up(self, key: Node, known: Sequence[Node], results: Sequence[int]) -> Node:
        """The result of the first known value that the key equals, or NULL."""
        return case(zip(known, map(integer, results), strict=True), of=key)

    def product(self, matrix: np.ndarray, vector: list[Node], steps: Steps) -> list[Node]:
        """A matrix of constants times a vector of values."""
        results = []
        for row in matrix.tolist():
            pairs = zip(row, vector, strict=True)
            addends = [times(self._factor(factor), value) for factor, value in pairs if factor]
            results.append(total(addends or [self.number(0)]))
        return results

    def subset_sums(
        self, starts: list[Node], places: Places, columns: np.ndarray, steps: Steps
    ) -> list[Node]:
        """For each column of constants, the sum of weight * column[cell] over the places.

        The places are each start plus each subset of its free bits.
        """
        start, subset, place, weight, cell = map(variable, _SUBSET_VARIABLES)
        free = places.free_bits(start)
        each_start = self._rows(starts, start)
        subsets, subset = self._series(free, subset)
        spread = select(aliased(plus(start, subset), place), source=each_start)
        spread.set("joins", [exp.Join(this=subsets, kind="CROSS")])
        spread.where(equal(both_bits(subset, free), subset), copy=False)
        weighed = select(aliased(places.weight(place), weight), aliased(places.cell(place), cell))
        sums = []
        for group in groups(list(columns)):
            addends = [call("SUM", times(weight, self.element(column, cell))) for column in group]
            query = chained([fenced(spread), fenced(weighed)], [self._list(addends)], "spread")
            listed = steps.define("sums", exp.Subquery(this=query))
            sums += [self.item(listed, index) for index in range(len(group))]
        return sums

    def _list(self, values: Sequence[Node]) -> Node:
        return exp.Array(expressions=list(values))

    def _rows(self, values: Sequence[Node], name: Node) -> Node:
        """A subquery with a row for each of the values."""
        return subquery(select(aliased(call("UNNEST", self._list(values)), name)), "listed")

    def _series(self, last: Node, name: Node) -> tuple[Node, Node]:
        """A table of the numbers from 0 to `last`, and its column."""
        numbers = call("GENERATE_SERIES", integer(0), last)
        return exp.Table(this=numbers, alias=exp.TableAlias(this=name)), name

    def _factor(self, value: float) -> Node:
        return self.number(value)

    def _array(self, values: np.ndarray) -> Node:
        """As one literal, a list is quick to write and to parse."""
        kind = exp.DataType(this=exp.DataType.Type["DOUBLE" if values.dtype.kind == "f" else "INT"])
        array = exp.DataType(this=exp.DataType.Type.ARRAY, expressions=[kind], nested=True)
        opening, closing = self._array_brackets
        items = ",".join(map(repr, values.tolist()))
        return exp.Cast(this=string(f"{opening}{items}{closing}"), to=array)

    # The query's frame

    def result(self, results: list[Node], index: int) -> Node:
        """How the outermost SELECT reads one of the results."""
        return exp.column(results[index].name, SCORED)

    @abstractmethod
    def query(
        self, table: Node, layers: list[list[Node]], results: list[Node], added: list[Node]
    ) -> Node:
        """The table's columns and then the `added` ones."""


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
