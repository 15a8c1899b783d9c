"""What is particular to PostgreSQL."""

import numpy as np
from sqlglot import exp

from tallybayes.export.sql.engine import ROW, SCORED, Engine, alias, beside, chained, fenced
from tallybayes.export.sql.steps import Steps
from tallybayes.export.sql.trees import Node, call, case, cast, equal, integer, string, times

# PostgreSQL's just-in-time compiler takes minutes over a query much larger than this.
_MAX_COMPILED_NODES = 5000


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
        scores = chained([fenced(exp.Select(expressions=it)) for it in layers], results)
        lateral = exp.Lateral(this=exp.Subquery(this=scores), alias=alias(SCORED))
        query = beside(table, lateral, added)
        if sum(1 for _ in scores.walk()) > _MAX_COMPILED_NODES:
            # Both always hold, but the planner then expects too few rows to start its compiler.
            row = exp.column(ROW)
            hints = (
                equal(call("NUM_NULLS", row), integer(0)),
                equal(call("NUM_NONNULLS", row), integer(1)),
            )
            query.where(*hints, copy=False)
        return query
