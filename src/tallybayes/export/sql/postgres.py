"""What is particular to PostgreSQL."""

from collections.abc import Sequence

import numpy as np
from sqlglot import exp

from tallybayes.export.sql.engine import Engine, Stage
from tallybayes.export.sql.nodes import (
    Node,
    all_of,
    bracketed,
    call,
    cast,
    equal,
    first_not_null,
    integer,
    null,
    string,
)
from tallybayes.export.sql.selects import (
    ROW,
    SCORED,
    alias,
    beside,
    chained,
    fenced,
    select,
    variable,
)
from tallybayes.export.sql.steps import Steps

# PostgreSQL's just-in-time compiler takes minutes over a query much larger than this.
_MAX_COMPILED_NODES = 5000


class PostgreSQL(Engine):
    """Scores each row in a lateral subquery."""

    dialect, title = "postgres", "PostgreSQL"
    max_columns, max_name_bytes, holds_nul = 1664, 63, False
    _array_brackets = ("{", "}")

    def name_key(self, name: str) -> str:
        return name.encode()[: self.max_name_bytes].decode(errors="ignore")

    def holds_number(self, cell: Node) -> Node:
        return _has_type(cell, "{int2,int4,int8,float4,float8,numeric}")

    def holds_boolean(self, cell: Node, truth: bool) -> Node:
        is_spelled_so = equal(self.as_text(cell), string(str(truth).lower()))
        return all_of([_has_type(cell, "{bool}"), is_spelled_so])

    def stored_number(self, cell: Node) -> Node:
        # The query must compile for a column of any type, and only text casts to and from all.
        return super().stored_number(cast(cell, "TEXT"))

    def date_as_text(self, cell: Node) -> Node:
        # A cast would follow the session's DateStyle.
        unquoted = exp.JSONBExtractScalar(this=call("TO_JSONB", cell), expression=string("{}"))
        return self._exactly_compared(bracketed(unquoted))

    def map_texts(self, texts: Sequence[Node], stages: Sequence[Stage]) -> Node:
        return call("ARRAY", self._staged(texts, stages, lambda cell: cell))

    def map_characters(self, text: Node, stage: Stage) -> Node:
        characters = call("UNNEST", call("STRING_TO_ARRAY", text, null()))
        source = exp.Table(this=characters, alias=alias("letter"))
        mapped = call("ARRAY", select(stage(variable("letter")), source=source))
        return call("ARRAY_TO_STRING", mapped, string(""))

    def search(self, edges: np.ndarray, x: Node, steps: Steps) -> Node:
        starts = np.append(-np.inf, np.nextafter(edges, np.inf))
        return call("WIDTH_BUCKET", x, self._array(starts))

    def query(
        self, table: Node, layers: list[list[Node]], results: list[Node], added: list[Node]
    ) -> Node:
        scores = chained([fenced(select(*layer)) for layer in layers], results)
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


def _has_type(cell: Node, types: str) -> Node:
    # COALESCE turns a domain into the type beneath it.
    own_type = call("PG_TYPEOF", first_not_null(cell, null()))
    return equal(own_type, call("ANY", exp.Cast(this=string(types), to=exp.var("REGTYPE[]"))))
