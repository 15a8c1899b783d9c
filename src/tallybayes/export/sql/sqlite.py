"""What is particular to SQLite."""

import numpy as np
from sqlglot import exp

from tallybayes.export.sql.engine import SCORED, Engine, alias, beside, chained, fenced
from tallybayes.export.sql.trees import (
    FAN,
    Node,
    bracketed,
    call,
    case,
    cast,
    equal,
    integer,
    joined,
    minus,
    plus,
    runs,
    string,
    times,
)


class SQLite(Engine):
    """Has no lateral join, but a table function may read the row: the results pass as JSON."""

    dialect, title = "sqlite", "SQLite"
    max_columns = 2000
    _character, _greatest, _least = "CHAR", "MAX", "MIN"

    def number(self, value: float) -> Node:
        digits = self._digits(value, exact=True)
        return exp.Literal(this=digits + ".0" * digits.lstrip("-").isdigit(), is_string=False)

    def _factor(self, value: float) -> Node:
        # SQLite compares each bare constant with all before it, but not one in a function.
        return call("IFNULL", self.number(value), integer(0))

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
        selects = [fenced(exp.Select(expressions=layer)) for layer in layers]
        scores = exp.Subquery(this=chained(selects, [call("JSON_ARRAY", packed)]))
        return beside(table, exp.Table(this=call("JSON_EACH", scores), alias=alias(SCORED)), added)
