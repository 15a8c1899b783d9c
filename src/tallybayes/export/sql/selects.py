"""The SELECT statements that frame a query's expressions."""

from sqlglot import exp

from tallybayes.export.sql.nodes import Node, integer, quoted_name

# What the query calls the user's table, and its own results.
ROW, SCORED = "tallybayes_row", "scored"


def table_cell(column: str) -> Node:
    """A cell of the user's table."""
    return exp.Column(this=quoted_name(column), table=exp.to_identifier(ROW))


def variable(name: str) -> Node:
    """A name that is local to a subquery or a lambda, and so is no value of the query's steps."""
    return exp.to_identifier(name)


def alias(name: str) -> Node:
    return exp.TableAlias(this=exp.to_identifier(name))


def aliased(value: Node, name: Node) -> Node:
    return exp.Alias(this=value, alias=name)


def subquery(query: Node, name: str) -> Node:
    return exp.Subquery(this=query, alias=alias(name))


def select(*values: Node, source: Node = None) -> Node:
    query = exp.Select(expressions=list(values))
    return query if source is None else query.from_(source, copy=False)


def fenced(query: Node) -> Node:
    """An offset stops the optimiser from pasting a value's formula into each of its uses."""
    return query.offset(integer(0), copy=False)


def chained(selects: list[Node], results: list[Node], stem: str = "tallybayes") -> Node:
    """A SELECT of the results, where each of the other SELECTs reads the one before."""
    query = select(*results)
    names = [f"{stem}_{number}" for number in range(1, len(selects) + 1)]
    for name, step, reader in zip(names, selects, [*selects[1:], query], strict=True):
        known_as = alias(SCORED) if reader is query else None
        reader.from_(exp.Table(this=exp.to_identifier(name), alias=known_as), copy=False)
        query.with_(alias(name), step, copy=False)
    return query


def beside(table: Node, scores: Node, added: list[Node]) -> Node:
    """The table's own columns, and the added ones, which read the scores of the same row."""
    own = exp.Column(this=exp.Star(), table=exp.to_identifier(ROW))
    joins = [exp.Join(this=scores, kind="CROSS")]
    return exp.Select(expressions=[own, *added], joins=joins).from_(table, copy=False)
