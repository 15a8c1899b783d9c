"""What is particular to DuckDB."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from sqlglot import exp

from tallybayes.export.sql.engine import Engine, Places, Stage
from tallybayes.export.sql.nodes import (
    GROUP_SIZE,
    Node,
    above,
    all_of,
    both_bits,
    call,
    equal,
    integer,
    plus,
    string,
)
from tallybayes.export.sql.selects import ROW, chained, fenced, select, variable
from tallybayes.export.sql.steps import Steps


class DuckDB(Engine):
    """Passes each row along as one struct, since a lateral join would lose the rows' order."""

    dialect, title = "duckdb", "DuckDB"

    def holds_number(self, cell: Node) -> Node:
        types = "DOUBLE", "FLOAT", "DECIMAL(*)", "*INT", "*INTEGER"
        return self.matches(call("TYPEOF", cell), *types)

    def holds_boolean(self, cell: Node, truth: bool) -> Node:
        is_spelled_so = equal(self.as_text(cell), string(str(truth).lower()))
        return all_of([equal(call("TYPEOF", cell), string("BOOLEAN")), is_spelled_so])

    def map_texts(self, texts: Sequence[Node], stages: Sequence[Stage]) -> Node:
        mapped = call("LIST_VALUE", *texts)
        for stage in stages:
            mapped = _each(mapped, "cell", stage)
        return mapped

    def map_characters(self, text: Node, stage: Stage) -> Node:
        characters = call("STRING_SPLIT", text, string(""))
        return call("ARRAY_TO_STRING", _each(characters, "letter", stage), string(""))

    def search(self, edges: np.ndarray, x: Node, steps: Steps) -> Node:
        is_below = _function("edge", lambda edge: above(x, edge))
        return plus(call("LEN", call("LIST_FILTER", self._array(edges), is_below)), integer(1))

    def look_up(self, key: Node, known: Sequence[Node], results: Sequence[int]) -> Node:
        if len(known) <= GROUP_SIZE:
            return super().look_up(key, known, results)
        # A CASE with thousands of branches takes minutes.
        place = call("LIST_POSITION", call("LIST_VALUE", *known), key)
        return self.element(np.array(results), place)

    def product(self, matrix: np.ndarray, vector: list[Node], steps: Steps) -> list[Node]:
        listed = steps.define("vector", call("LIST_VALUE", *vector))
        return [call("LIST_DOT_PRODUCT", self._array(row), listed) for row in matrix]

    def subset_sums(
        self, starts: list[Node], places: Places, columns: np.ndarray, steps: Steps
    ) -> list[Node]:
        def spread(start: Node) -> Node:
            free = places.free_bits(start)
            is_subset = _function("subset", lambda subset: equal(both_bits(subset, free), subset))
            subsets = call("LIST_FILTER", call("GENERATE_SERIES", integer(0), free), is_subset)
            return _each(subsets, "subset", lambda subset: plus(start, subset))

        spread_starts = _each(call("LIST_VALUE", *starts), "origin", spread)
        listed = steps.define("places", call("FLATTEN", spread_starts))
        weights = steps.define("weights", _each(listed, "place", places.weight))
        cells = steps.define("cells", _each(listed, "place", places.cell))
        chosen = (_each(cells, "cell", partial(self.element, column)) for column in columns)
        return [call("LIST_DOT_PRODUCT", weights, values) for values in chosen]

    def query(
        self, table: Node, layers: list[list[Node]], results: list[Node], added: list[Node]
    ) -> Node:
        selects = [select(exp.column(ROW), *layer) for layer in layers]
        selects[0].from_(table, copy=False)
        fenced(selects[-1])
        return chained(selects, [call("UNNEST", exp.column(ROW)), *added])


def _each(listed: Node, parameter: str, body: Stage) -> Node:
    return call("LIST_TRANSFORM", listed, _function(parameter, body))


def _function(parameter: str, body: Stage) -> Node:
    argument = variable(parameter)
    return exp.Lambda(this=body(argument), expressions=[argument], colon=True)
