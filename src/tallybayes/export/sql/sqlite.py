"""What is particular to SQLite."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from sqlglot import exp

from tallybayes.export.sql.engine import Engine, Stage
from tallybayes.export.sql.nodes import (
    GROUP_SIZE,
    Node,
    above,
    all_of,
    any_of,
    bracketed,
    call,
    cast,
    concatenated,
    concatenation,
    equal,
    groups,
    integer,
    is_in,
    minus,
    plus,
    replaced,
    string,
    substring,
    times,
)
from tallybayes.export.sql.selects import (
    SCORED,
    alias,
    aliased,
    beside,
    chained,
    fenced,
    select,
    subquery,
    variable,
)

_SECONDS_A_DAY = 86_400


class SQLite(Engine):
    """Has no lateral join, but a table function may read the row: the results pass as JSON."""

    dialect, title = "sqlite", "SQLite"
    max_columns = 2000
    infinity_text = "9e999"
    _binary_collation = "BINARY"
    _character, _position, _greatest = "CHAR", "INSTR", "MAX"

    def number(self, value: float) -> Node:
        digits = self._digits(value, exact=True)
        if digits.lstrip("-").isdigit():
            digits += ".0"
        return exp.Literal(this=digits, is_string=False)

    def _factor(self, value: float) -> Node:
        # SQLite compares each bare constant with all before it, but not one in a function.
        return call("IFNULL", self.number(value), integer(0))

    def _digits(self, value: float, exact: bool) -> str:
        # SQLite can misread the shortest spelling of a double by one bit.
        return (f"{value:.17g}" if exact else repr(value)).replace("inf", self.infinity_text)

    def holds_number(self, cell: Node) -> Node:
        return is_in(call("TYPEOF", cell), [string("integer"), string("real")])

    def holds_boolean(self, cell: Node, truth: bool) -> Node:
        """SQLite stores a boolean as the number 0 or 1."""
        return all_of([self.holds_number(cell), equal(cell, integer(int(truth)))])

    def stored_number(self, cell: Node) -> Node:
        return cast(cell, "DOUBLE")

    def matches(self, text: Node, *globs: str) -> Node:
        return any_of([exp.Glob(this=text, expression=self.text(glob)) for glob in globs])

    def map_texts(self, texts: Sequence[Node], stages: Sequence[Stage]) -> Node:
        return exp.Subquery(this=self._staged(texts, stages, partial(call, "JSON_GROUP_ARRAY")))

    def item(self, listed: Node, index: int) -> Node:
        return call("JSON_EXTRACT", listed, string(f"$[{index}]"))

    def _list(self, values: Sequence[Node]) -> Node:
        return call("JSON_ARRAY", *values)

    def _rows(self, values: Sequence[Node], name: Node) -> Node:
        items = exp.Table(this=call("JSON_EACH", self._list(values)))
        return subquery(select(aliased(variable("value"), name), source=items), "listed")

    def _series(self, last: Node, name: Node) -> tuple[Node, Node]:
        """The keys of a JSON list of zeros. ZEROBLOB and HEX make a text of any length."""
        more_zeros = replaced(call("HEX", call("ZEROBLOB", last)), {"00": ",0"})
        zeros = concatenation([string("[0"), more_zeros, string("]")])
        table = exp.Table(this=call("JSON_EACH", zeros), alias=exp.TableAlias(this=name))
        return table, exp.Column(this=variable("key"), table=name)

    def map_characters(self, text: Node, stage: Stage) -> Node:
        """A recursive query moves one character at a time from `rest` to `done`."""
        done, rest = variable("done"), variable("rest")
        walk = exp.Table(this=variable("walk"))
        start = select(aliased(string(""), done), aliased(text, rest))
        moved = concatenated(done, stage(substring(rest, 1, 1))), substring(rest, 2)
        advance = select(*moved, source=walk).where(above(rest, string("")), copy=False)
        recursion = exp.Union(this=start, expression=advance, distinct=False)
        end = select(done, source=walk).where(equal(rest, string("")), copy=False)
        return exp.Subquery(this=end.with_(alias("walk"), recursion, recursive=True, copy=False))

    def month(self, days: Node) -> Node:
        seconds = times(days, integer(_SECONDS_A_DAY))
        return cast(call("STRFTIME", string("%m"), seconds, string("unixepoch")), "INT")

    def element(self, values: np.ndarray, index: Node, exact: bool = False) -> Node:
        """There are no arrays, so cut from a text of even columns. As bytes, that takes no scan."""
        items = [self._digits(value, exact) for value in values.tolist()]
        width = max(map(len, items)) + 1
        packed = cast(string("".join(item.ljust(width) for item in items)), "VARBINARY")
        # A character is two bytes in a UTF-16 database.
        size = call("LENGTH", cast(string(" " * width), "VARBINARY"))
        start = plus(times(bracketed(minus(index, integer(1))), size), integer(1))
        return cast(substring(packed, start, size), "DOUBLE" if values.dtype.kind == "f" else "INT")

    def result(self, results: list[Node], index: int) -> Node:
        group, place = divmod(index, GROUP_SIZE)
        return call("JSON_EXTRACT", exp.column("value", SCORED), string(f"$[{group}][{place}]"))

    def query(
        self, table: Node, layers: list[list[Node]], results: list[Node], added: list[Node]
    ) -> Node:
        packed = self._list([self._list(group) for group in groups(results)])
        selects = [fenced(select(*layer)) for layer in layers]
        scores = exp.Subquery(this=chained(selects, [self._list([packed])]))
        return beside(table, exp.Table(this=call("JSON_EACH", scores), alias=alias(SCORED)), added)
