"""What a database must provide: literals, reading cells, arrays, and the query's frame."""

import math
import re
from collections.abc import Sequence
from functools import reduce
from string import ascii_lowercase, ascii_uppercase

import numpy as np
from sqlglot import exp

from tallybayes.errors import TallyError
from tallybayes.export.sql.steps import Steps
from tallybayes.export.sql.trees import (
    Node,
    at_most,
    bracketed,
    call,
    case,
    cast,
    integer,
    joined,
    minus,
    nested,
    string,
    times,
    total,
)

# What the query calls the user's table, and its own results.
ROW, SCORED = "tallybayes_row", "scored"
# Characters that a terminal, a driver or a server setting might not take literally.
_UNSAFE = re.compile(r"([\x00-\x1f\x7f-\x9f\\])")
_ASCII_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)


class Engine:
    """What most engines do."""

    dialect: str
    title: str
    max_columns: float = math.inf
    max_name_bytes: int | None = None
    holds_nul = True
    _character, _greatest, _least = "CHR", "GREATEST", "LEAST"
    _brackets = "[]"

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
        if "\0" in value and not self.holds_nul:
            raise TallyError(
                f"{self.title} cannot hold the NUL character in {value!r}.\n"
                "Remove it from the data, and train again."
            )
        pieces = [
            call(self._character, integer(ord(piece))) if at % 2 else string(piece)
            for at, piece in enumerate(_UNSAFE.split(value))
            if piece
        ]
        return nested(lambda run: bracketed(reduce(joined, run)), pieces or [string("")])

    def greatest(self, values: Sequence[Node]) -> Node:
        return nested(lambda run: call(self._greatest, *run), values)

    def least(self, first: Node, second: Node) -> Node:
        return call(self._least, first, second)

    def read_number(self, cell: Node) -> Node:
        return call("NULLIF", cast(cell, "DOUBLE"), cast(string("NaN"), "DOUBLE"))

    def read_count(self, cell: Node) -> Node:
        """A number, or a boolean as 0 or 1."""
        return self.read_number(cell)

    def read_microseconds(self, cell: Node) -> Node:
        """Since 1970, by the clock on the wall."""
        raise NotImplementedError

    def read_calendar(self, cell: Node, reading: str) -> Node:
        """The month from January, or the weekday from Monday, counted from 1."""
        part = "month" if reading == "month" else "isodow"
        return call("DATE_PART", string(part), cast(cell, "TIMESTAMP"))

    def element(self, values: np.ndarray, index: Node, exact: bool = False) -> Node:
        """One of a list of constants, counted from 1. Unless `exact`, its last bit may differ."""
        return exp.Bracket(this=bracketed(self._array(values)), expressions=[index], offset=1)

    def search(self, edges: np.ndarray, x: Node, steps: Steps) -> Node:
        """One more than the number of edges below x, by a binary search with a step for each bit.

        A CASE with a branch for each edge would take a wide model minutes to compile.
        """
        padded, place = np.pad(edges, (0, len(edges)), constant_values=np.inf), integer(1)
        for bit in reversed(range(len(edges).bit_length())):
            middles = padded[2**bit - 1 :: 2 ** (bit + 1)][: (len(edges) >> bit + 1) + 1]
            if bit + 1 < len(edges).bit_length():
                place = steps.define("half", place)
            is_below = at_most(x, self.element(middles, place, exact=True))
            place = minus(times(integer(2), place), case([(is_below, integer(1))], integer(0)))
        return place

    def match(self, text: Node, known: list[Node], lines: list[int], otherwise: int) -> Node:
        """The line of the first known text that this one equals."""
        return case(zip(known, map(integer, lines), strict=True), integer(otherwise), of=text)

    def product(self, matrix: np.ndarray, vector: list[Node], steps: Steps) -> list[Node]:
        """A matrix of constants times a vector of values."""
        return [
            total([times(self._factor(it), vector[at]) for at, it in enumerate(line) if it])
            for line in matrix.tolist()
        ]

    def _factor(self, value: float) -> Node:
        return self.number(value)

    def _array(self, values: np.ndarray) -> Node:
        """As one literal, a list is quick to write and to parse."""
        kind = exp.DataType(this=exp.DataType.Type["DOUBLE" if values.dtype.kind == "f" else "INT"])
        array = exp.DataType(this=exp.DataType.Type.ARRAY, expressions=[kind], nested=True)
        items = ",".join(map(repr, values.tolist()))
        return exp.Cast(this=string(items.join(self._brackets)), to=array)

    def result(self, results: list[Node], at: int) -> Node:
        """How the outermost SELECT reads one of the results."""
        return exp.column(results[at].name, SCORED)

    def query(
        self, table: Node, layers: list[list[Node]], results: list[Node], added: list[Node]
    ) -> Node:
        """The table's columns and then the `added` ones."""
        raise NotImplementedError


def alias(name: str) -> Node:
    return exp.TableAlias(this=exp.to_identifier(name))


def fenced(select: Node) -> Node:
    """An offset stops the optimiser from pasting a value's formula into each of its uses."""
    return select.offset(integer(0), copy=False)


def chained(selects: list[Node], results: list[Node]) -> Node:
    """A SELECT of the results, where each of the others reads the one before."""
    query = exp.Select(expressions=results)
    steps = [f"tallybayes_{number}" for number in range(1, len(selects) + 1)]
    for step, select, reader in zip(steps, selects, [*selects[1:], query], strict=True):
        known_as = alias(SCORED) if reader is query else None
        reader.from_(exp.Table(this=exp.to_identifier(step), alias=known_as), copy=False)
        query.with_(alias(step), select, copy=False)
    return query


def beside(table: Node, scores: Node, added: list[Node]) -> Node:
    own = exp.Column(this=exp.Star(), table=exp.to_identifier(ROW))
    joins = [exp.Join(this=scores, kind="CROSS")]
    return exp.Select(expressions=[own, *added], joins=joins).from_(table, copy=False)
