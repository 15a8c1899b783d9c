"""All that differs between databases: literals, reading cells, arrays, and the query's frame."""

import math
import re
from collections.abc import Sequence
from functools import reduce
from string import ascii_lowercase, ascii_uppercase

import numpy as np
from sqlglot import exp

from tallybayes.errors import TallyError, quoted
from tallybayes.model.sql.steps import Steps
from tallybayes.model.sql.trees import (
    FAN,
    Node,
    at_most,
    bracketed,
    call,
    case,
    cast,
    equal,
    integer,
    joined,
    minus,
    nested,
    plus,
    runs,
    string,
    times,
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


class DuckDB(Engine):
    """Passes each row along as one struct, since a lateral join would lose the rows' order."""

    dialect, title = "duckdb", "DuckDB"

    def read_microseconds(self, cell: Node) -> Node:
        return call("EPOCH_US", cast(cell, "TIMESTAMP"))

    def query(
        self, table: Node, layers: list[list[Node]], results: list[Node], added: list[Node]
    ) -> Node:
        selects = [exp.Select(expressions=[exp.column(ROW), *layer]) for layer in layers]
        selects[0].from_(table, copy=False)
        _fenced(selects[-1])
        return _chained(selects, [call("UNNEST", exp.column(ROW)), *added])


class PostgreSQL(Engine):
    """Scores each row in a lateral subquery."""

    dialect, title = "postgres", "PostgreSQL"
    max_columns, max_name_bytes, holds_nul = 1664, 63, False
    _brackets = "{}"

    def name_key(self, name: str) -> str:
        return name.encode()[: self.max_name_bytes].decode(errors="ignore")

    def read_count(self, cell: Node) -> Node:
        # A boolean has no cast to a double, so go by way of text.
        text = cast(cell, "TEXT")
        digits = [(string("true"), string("1")), (string("false"), string("0"))]
        return self.read_number(case(digits, text, of=text))

    def read_microseconds(self, cell: Node) -> Node:
        seconds = exp.Extract(this=exp.var("EPOCH"), expression=cast(cell, "TIMESTAMP"))
        return times(seconds, integer(10**6))

    def search(self, edges: np.ndarray, x: Node, steps: Steps) -> Node:
        starts = np.append(-np.inf, np.nextafter(edges, np.inf))
        return call("WIDTH_BUCKET", x, self._array(starts))

    def query(
        self, table: Node, layers: list[list[Node]], results: list[Node], added: list[Node]
    ) -> Node:
        scores = _chained([_fenced(exp.Select(expressions=it)) for it in layers], results)
        return _beside(table, exp.Lateral(this=exp.Subquery(this=scores), alias=_as(SCORED)), added)


class SQLite(Engine):
    """Has no lateral join, but a table function may read the row: the results pass as JSON."""

    dialect, title = "sqlite", "SQLite"
    max_columns = 2000
    _character, _greatest, _least = "CHAR", "MAX", "MIN"

    def number(self, value: float) -> Node:
        digits = self._digits(value, exact=True)
        return exp.Literal(this=digits + ".0" * digits.lstrip("-").isdigit(), is_string=False)

    def _digits(self, value: float, exact: bool) -> str:
        # SQLite can misread the shortest spelling of a double by one bit.
        return (f"{value:.17g}" if exact else repr(value)).replace("inf", "9e999")

    def read_number(self, cell: Node) -> Node:
        # A bare cast would make 0 of any text, such as the '' of an imported empty cell.
        number = cast(cell, "DOUBLE")
        is_integer = equal(cast(cell, "INT"), cell)
        return case([(exp.Or(this=equal(number, cell), expression=is_integer), number)])

    def read_microseconds(self, cell: Node) -> Node:
        fraction = cast(joined(string("0"), call("SUBSTR", cell, integer(20))), "DOUBLE")
        whole = times(self._formatted(cell, "%s"), integer(10**6))
        return plus(whole, call("ROUND", times(fraction, integer(10**6))))

    def read_calendar(self, cell: Node, reading: str) -> Node:
        if reading == "month":
            return self._formatted(cell, "%m")
        from_sunday = self._formatted(cell, "%w")
        return case([(integer(0), integer(7))], from_sunday, of=from_sunday)

    def _formatted(self, cell: Node, code: str) -> Node:
        without_zone = call("SUBSTR", cell, integer(1), integer(19))
        return cast(call("STRFTIME", string(code), without_zone), "INT")

    def element(self, values: np.ndarray, index: Node, exact: bool = False) -> Node:
        """There are no arrays, so cut from a text of even columns. As bytes, that takes no scan."""
        items = [self._digits(value, exact) for value in values.tolist()]
        width = max(map(len, items)) + 1
        packed = cast(string("".join(item.ljust(width) for item in items)), "VARBINARY")
        # A character is two bytes in a UTF-16 database.
        size = call("LENGTH", cast(string(" " * width), "VARBINARY"))
        start = plus(times(bracketed(minus(index, integer(1))), size), integer(1))
        kind = "DOUBLE" if values.dtype.kind == "f" else "INT"
        return cast(call("SUBSTR", packed, start, size), kind)

    def result(self, results: list[Node], at: int) -> Node:
        path = string(f"$[{at // FAN}][{at % FAN}]")
        return call("JSON_EXTRACT", exp.column("value", SCORED), path)

    def query(
        self, table: Node, layers: list[list[Node]], results: list[Node], added: list[Node]
    ) -> Node:
        packed = call("JSON_ARRAY", *(call("JSON_ARRAY", *run) for run in runs(results)))
        selects = [_fenced(exp.Select(expressions=layer)) for layer in layers]
        scores = exp.Subquery(this=_chained(selects, [call("JSON_ARRAY", packed)]))
        return _beside(table, exp.Table(this=call("JSON_EACH", scores), alias=_as(SCORED)), added)


def engine_for(dialect: str) -> Engine:
    engines = {"sqlite": SQLite, "duckdb": DuckDB, "postgres": PostgreSQL, "postgresql": PostgreSQL}
    if (kind := engines.get(str(dialect).lower())) is None:
        raise TallyError(
            f"there is no SQL dialect {quoted(dialect)}.\nUse sqlite, duckdb or postgres."
        )
    return kind()


def _as(name: str) -> Node:
    return exp.TableAlias(this=exp.to_identifier(name))


def _fenced(select: Node) -> Node:
    """An offset stops the optimiser from pasting a value's formula into each of its uses."""
    return select.offset(integer(0), copy=False)


def _chained(selects: list[Node], results: list[Node]) -> Node:
    """A SELECT of the results, where each of the others reads the one before."""
    query = exp.Select(expressions=results)
    steps = [f"tallybayes_{number}" for number in range(1, len(selects) + 1)]
    for step, select, reader in zip(steps, selects, [*selects[1:], query], strict=True):
        alias = _as(SCORED) if reader is query else None
        reader.from_(exp.Table(this=exp.to_identifier(step), alias=alias), copy=False)
        query.with_(_as(step), select, copy=False)
    return query


def _beside(table: Node, scores: Node, added: list[Node]) -> Node:
    own = exp.Column(this=exp.Star(), table=exp.to_identifier(ROW))
    joins = [exp.Join(this=scores, kind="CROSS")]
    return exp.Select(expressions=[own, *added], joins=joins).from_(table, copy=False)
