"""What is particular to SQLite, to DuckDB and to PostgreSQL."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from sqlglot import exp

from tallybayes.export.exportable import groups
from tallybayes.export.sql import syntax
from tallybayes.export.sql.engine import Engine, Places, Stage
from tallybayes.export.sql.syntax import Node, Operand, Sql, call, cast, select, table, variable

_SECONDS_A_DAY = 86_400
# Up to this many edges, DuckDB compares them all sooner than it compiles a binary search.
_MOST_SCANNED = 256
# PostgreSQL's just-in-time compiler takes minutes over a query much larger than this.
_MAX_COMPILED_NODES = 5000


class SQLite(Engine):
    """Has no lateral join, but a table function may read the row: the results pass as JSON."""

    dialect, title = "sqlite", "SQLite"
    max_columns = 2000
    infinity_text = "9e999"
    _binary_collation = "BINARY"
    _character, _position, _greatest = "CHAR", "INSTR", "MAX"

    def _factor(self, value: float) -> Sql:
        # SQLite compares each bare constant with all before it, but not one in a function.
        return call("IFNULL", value, 0)

    def holds_number(self, cell: Sql) -> Sql:
        return call("TYPEOF", cell).is_in(["integer", "real"])

    def holds_boolean(self, cell: Sql, truth: bool) -> Sql:
        """SQLite stores a boolean as the number 0 or 1."""
        return self.holds_number(cell) & cell.equals(int(truth))

    def stored_number(self, cell: Sql) -> Sql:
        return cast(cell, "DOUBLE")

    def matches(self, text: Sql, *globs: str) -> Sql:
        return syntax.any_of(syntax.binary(exp.Glob, text, self.text(glob)) for glob in globs)

    def map_texts(self, texts: Sequence[Sql], stages: Sequence[Stage]) -> Sql:
        listed = self._staged(texts, stages, partial(call, "JSON_GROUP_ARRAY"))
        return Sql(exp.Subquery(this=listed))

    def item(self, listed: Sql, index: int) -> Sql:
        return call("JSON_EXTRACT", listed, f"$[{index}]")

    def _list(self, values: Sequence[Sql]) -> Sql:
        return call("JSON_ARRAY", *values)

    def _rows(self, values: Sequence[Sql], name: str) -> Node:
        items = table(call("JSON_EACH", self._list(values)))
        return select(variable("value").named(name), source=items).subquery("listed", copy=False)

    def _series(self, last: Sql, name: str) -> tuple[Node, Sql]:
        """The keys of a JSON list of zeros. ZEROBLOB and HEX make a text of any length."""
        more_zeros = call("HEX", call("ZEROBLOB", last)).replaced({"00": ",0"})
        zeros = syntax.concatenation(["[0", more_zeros, "]"])
        return table(call("JSON_EACH", zeros), name), Sql(exp.column("key", name))

    def _map_characters(self, text: Sql, stage: Stage) -> Sql:
        """A recursive query moves one character at a time from `rest` to `done`."""
        done, rest, walk = variable("done"), variable("rest"), table(variable("walk"))
        start = select(Sql(syntax.node("")).named("done"), text.named("rest"))
        moved = syntax.concatenation([done, stage(rest.part(1, 1))]), rest.part(2)
        advance = select(*moved, source=walk, where=rest > "")
        recursion = exp.Union(this=start, expression=advance, distinct=False)
        end = select(done, source=walk, where=rest.equals(""))
        end.with_(syntax.alias("walk"), recursion, recursive=True, copy=False)
        return Sql(exp.Subquery(this=end))

    def month(self, days: Sql) -> Sql:
        return cast(call("STRFTIME", "%m", days * _SECONDS_A_DAY, "unixepoch"), "INT")

    def element(self, values: np.ndarray, index: Sql, exact: bool = False) -> Sql:
        """There are no arrays, so cut from a text of even columns. As bytes, that takes no scan."""
        digits = map("{:.17g}".format if exact else repr, values.tolist())
        items = [item.replace("inf", self.infinity_text) for item in digits]
        width = max(map(len, items)) + 1
        packed = cast("".join(item.ljust(width) for item in items), "VARBINARY")
        # A character is two bytes in a UTF-16 database.
        size = cast(" " * width, "VARBINARY").length()
        kind = "DOUBLE" if values.dtype.kind == "f" else "INT"
        return cast(packed.part((index - 1) * size + 1, size), kind)

    def result(self, results: list[Sql], index: int) -> Sql:
        group, place = divmod(index, syntax.GROUP_SIZE)
        return call("JSON_EXTRACT", Sql(exp.column("value", syntax.SCORED)), f"$[{group}][{place}]")

    def query(self, source: Node, results: list[Sql], added: list[Sql]) -> Node:
        packed = self._list(list(map(self._list, groups(results, syntax.GROUP_SIZE))))
        selects = [self._fenced(select(*layer)) for layer in self.layers(results)]
        scores = Sql(exp.Subquery(this=syntax.chained(selects, [self._list([packed])])))
        return _beside(source, table(call("JSON_EACH", scores), syntax.SCORED), added)


class DuckDB(Engine):
    """Passes each row along as one struct, since a lateral join would lose the rows' order."""

    dialect, title = "duckdb", "DuckDB"

    def holds_number(self, cell: Sql) -> Sql:
        types = "DOUBLE", "FLOAT", "DECIMAL(*)", "*INT", "*INTEGER"
        return self.matches(call("TYPEOF", cell), *types)

    def holds_boolean(self, cell: Sql, truth: bool) -> Sql:
        is_spelled_so = self.as_text(cell).equals(str(truth).lower())
        return call("TYPEOF", cell).equals("BOOLEAN") & is_spelled_so

    def map_texts(self, texts: Sequence[Sql], stages: Sequence[Stage]) -> Sql:
        mapped = call("LIST_VALUE", *texts)
        for stage in stages:
            mapped = _each(mapped, "cell", stage)
        return mapped

    def _map_characters(self, text: Sql, stage: Stage) -> Sql:
        return call("ARRAY_TO_STRING", _each(call("STRING_SPLIT", text, ""), "letter", stage), "")

    def search(self, edges: np.ndarray, x: Sql) -> Sql:
        if len(edges) > _MOST_SCANNED:
            return super().search(edges, x)
        return call("LEN", _those(self._array(edges), "edge", lambda edge: edge < x)) + 1

    def look_up(self, key: Sql, results: Sequence[tuple[Operand, int]]) -> Sql:
        if len(results) <= syntax.GROUP_SIZE:
            return super().look_up(key, results)
        # A CASE with thousands of branches takes minutes.
        known, found = zip(*results, strict=True)
        return self.element(np.array(found), call("LIST_POSITION", call("LIST_VALUE", *known), key))

    def product(self, matrix: np.ndarray, vector: list[Sql]) -> list[Sql]:
        listed = self.define("vector", call("LIST_VALUE", *vector))
        return [call("LIST_DOT_PRODUCT", self._array(row), listed) for row in matrix]

    def subset_sums(self, starts: list[Sql], places: Places, columns: np.ndarray) -> list[Sql]:
        def spread(start: Sql) -> Sql:
            free = places.free_bits(start)
            candidates = call("GENERATE_SERIES", 0, free)
            subsets = _those(candidates, "subset", lambda own: own.masked(free).equals(own))
            return _each(subsets, "subset", lambda subset: start + subset)

        spread_starts = _each(call("LIST_VALUE", *starts), "origin", spread)
        listed = self.define("places", call("FLATTEN", spread_starts))
        weights = self.define("weights", _each(listed, "place", places.weight))
        cells = self.define("cells", _each(listed, "place", places.cell))
        chosen = (_each(cells, "cell", partial(self.element, column)) for column in columns)
        return [call("LIST_DOT_PRODUCT", weights, values) for values in chosen]

    def query(self, source: Node, results: list[Sql], added: list[Sql]) -> Node:
        row = variable(syntax.ROW)
        selects = [select(row, *layer) for layer in self.layers(results)]
        selects[0].from_(source, copy=False)
        self._fenced(selects[-1])
        return syntax.chained(selects, [call("UNNEST", row), *added])


def _with_lambda(function: str, listed: Sql, parameter: str, body: Stage) -> Sql:
    # In DuckDB 1.4, a column of the user's table hides a parameter of the same name.
    argument = variable(f"tallybayes_{parameter}")
    applied = exp.Lambda(this=body(argument).node, expressions=[argument.node], colon=True)
    return call(function, listed, Sql(applied))


_each, _those = partial(_with_lambda, "LIST_TRANSFORM"), partial(_with_lambda, "LIST_FILTER")


class PostgreSQL(Engine):
    """Scores each row in a lateral subquery."""

    dialect, title = "postgres", "PostgreSQL"
    max_columns, max_name_bytes, holds_nul = 1664, 63, False
    _array_brackets = ("{", "}")

    def name_key(self, name: str) -> str:
        return name.encode()[: self.max_name_bytes].decode(errors="ignore")

    def holds_number(self, cell: Sql) -> Sql:
        return self._has_type(cell, "{int2,int4,int8,float4,float8,numeric}")

    def holds_boolean(self, cell: Sql, truth: bool) -> Sql:
        return self._has_type(cell, "{bool}") & self.as_text(cell).equals(str(truth).lower())

    def _has_type(self, cell: Sql, types: str) -> Sql:
        # COALESCE turns a domain into the type beneath it.
        own_type = call("PG_TYPEOF", syntax.coalesce(cell, None))
        listed = Sql(exp.Cast(this=syntax.node(types), to=exp.var("REGTYPE[]")))
        return own_type.equals(call("ANY", listed))

    def stored_number(self, cell: Sql) -> Sql:
        # The query must compile for a column of any type, and only text casts to and from all.
        return super().stored_number(cast(cell, "TEXT"))

    def date_as_text(self, cell: Sql) -> Sql:
        # A cast would follow the session's DateStyle.
        return self.as_text(syntax.binary(exp.JSONBExtractScalar, call("TO_JSONB", cell), "{}"))

    def map_texts(self, texts: Sequence[Sql], stages: Sequence[Stage]) -> Sql:
        return call("ARRAY", Sql(self._staged(texts, stages, lambda cell: cell)))

    def _map_characters(self, text: Sql, stage: Stage) -> Sql:
        letters = table(call("UNNEST", call("STRING_TO_ARRAY", text, None)), "letter")
        mapped = call("ARRAY", Sql(select(stage(variable("letter")), source=letters)))
        return call("ARRAY_TO_STRING", mapped, "")

    def search(self, edges: np.ndarray, x: Sql) -> Sql:
        starts = np.append(-np.inf, np.nextafter(edges, np.inf))
        return call("WIDTH_BUCKET", x, self._array(starts))

    def query(self, source: Node, results: list[Sql], added: list[Sql]) -> Node:
        selects = [self._fenced(select(*layer)) for layer in self.layers(results)]
        scores, row, hint = syntax.chained(selects, results), variable(syntax.ROW), None
        if sum(1 for _ in scores.walk()) > _MAX_COMPILED_NODES:
            # Both always hold, but the planner then expects too few rows to start its compiler.
            hint = call("NUM_NULLS", row).equals(0) & call("NUM_NONNULLS", row).equals(1)
        lateral = exp.Lateral(this=exp.Subquery(this=scores), alias=syntax.alias(syntax.SCORED))
        return _beside(source, lateral, added, hint)


def _beside(source: Node, scores: Node, added: list[Sql], where: Sql | None = None) -> Node:
    """The table's own columns, and the added ones, which read the scores of the same row."""
    own = Sql(exp.Column(this=exp.Star(), table=exp.to_identifier(syntax.ROW)))
    return syntax.cross_join(select(own, *added, source=source, where=where), scores)


ENGINES: dict[str, type[Engine]] = {
    "sqlite": SQLite,
    "duckdb": DuckDB,
    "postgres": PostgreSQL,
    "postgresql": PostgreSQL,
}
