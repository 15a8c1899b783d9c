"""What is particular to DuckDB."""

import numpy as np
from sqlglot import exp

from tallybayes.export.sql.engine import ROW, Engine, chained, fenced
from tallybayes.export.sql.steps import Steps
from tallybayes.export.sql.trees import FAN, Node, above, call, cast, integer, plus


class DuckDB(Engine):
    """Passes each row along as one struct, since a lateral join would lose the rows' order."""

    dialect, title = "duckdb", "DuckDB"

    def read_microseconds(self, cell: Node) -> Node:
        return call("EPOCH_US", cast(cell, "TIMESTAMP"))

    def search(self, edges: np.ndarray, x: Node, steps: Steps) -> Node:
        edge = exp.to_identifier("edge")
        is_below = exp.Lambda(this=above(x, edge), expressions=[edge], colon=True)
        return plus(call("LEN", call("LIST_FILTER", self._array(edges), is_below)), integer(1))

    def match(self, text: Node, known: list[Node], lines: list[int], otherwise: int) -> Node:
        if len(known) <= FAN:
            return super().match(text, known, lines, otherwise)
        # A CASE with thousands of branches takes minutes.
        place = call("LIST_POSITION", call("LIST_VALUE", *known), text)
        return call("COALESCE", self.element(np.array(lines), place), integer(otherwise))

    def product(self, matrix: np.ndarray, vector: list[Node], steps: Steps) -> list[Node]:
        listed = steps.define("vector", call("LIST_VALUE", *vector))
        return [call("LIST_DOT_PRODUCT", self._array(line), listed) for line in matrix]

    def query(
        self, table: Node, layers: list[list[Node]], results: list[Node], added: list[Node]
    ) -> Node:
        selects = [exp.Select(expressions=[exp.column(ROW), *layer]) for layer in layers]
        selects[0].from_(table, copy=False)
        fenced(selects[-1])
        return chained(selects, [call("UNNEST", exp.column(ROW)), *added])
