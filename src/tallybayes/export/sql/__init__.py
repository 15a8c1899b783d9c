"""A model as one SQL query, which scores a table inside its database.

The query is a chain of SELECTs (`steps`) that read the cells (`cells`), add up the evidence
(`tables`, `curves`), and turn the scores into probabilities and a decision (`scores`). What differs
between databases is in `engine` and its three subclasses.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from sqlglot import exp

from tallybayes.data.values import Level
from tallybayes.decisions import Costs, decision_rule
from tallybayes.errors import Message, TallyError
from tallybayes.export.exportable import exportable_forms, typed_labels
from tallybayes.export.sql.cells import CellReader
from tallybayes.export.sql.duckdb import DuckDB
from tallybayes.export.sql.engine import Engine
from tallybayes.export.sql.names import check_columns, new_names, table_named
from tallybayes.export.sql.nodes import Node, case, cast, integer, quoted_name
from tallybayes.export.sql.postgres import PostgreSQL
from tallybayes.export.sql.scores import class_scores, decision, normalised
from tallybayes.export.sql.selects import aliased
from tallybayes.export.sql.sqlite import SQLite
from tallybayes.export.sql.steps import Steps
from tallybayes.model.model import Model

_ENGINES: dict[str, Engine] = {
    "sqlite": SQLite(),
    "duckdb": DuckDB(),
    "postgres": PostgreSQL(),
    "postgresql": PostgreSQL(),
}


class SqlQuery(NamedTuple):
    """A query, and what its user should know of categories that it may not match."""

    text: str
    notes: list[Message]


def write_query(
    model: Model,
    table: str,
    dialect: str,
    *,
    costs: Costs | None = None,
    threshold: Mapping[Any, float] | None = None,
) -> SqlQuery:
    """A SELECT of the table's own columns, then `prediction`, then `p_<label>` for each class."""
    engine, source = _engine_for(dialect), table_named(table)
    rule = decision_rule(model.classes, costs, threshold=threshold)
    rule = rule.without_empty_classes(model.class_counts)
    forms = exportable_forms(model)
    check_columns(model.schema.used, engine)
    _check_width(len(model.schema.used) + 1 + len(model.classes), engine)

    steps = Steps()
    cells = CellReader(model.schema, forms, engine, steps)
    scores = class_scores(model.base, forms, cells, engine, steps)
    probabilities = normalised(scores, model.base, cells.faults, engine, steps)
    results = [decision(probabilities, rule, engine, steps), *probabilities]
    layers = steps.layers(results)
    _check_width(max(map(len, layers)), engine)

    query = engine.query(source, layers, results, _added_columns(model, results, engine))
    text = query.sql(engine.dialect, copy=False, pretty=True, max_text_width=100)
    return SqlQuery(text, cells.notes)


def _engine_for(dialect: str) -> Engine:
    if (engine := _ENGINES.get(str(dialect).lower())) is None:
        raise TallyError(
            "no-such-dialect",
            "there is no SQL dialect {name:q}.\nUse sqlite, duckdb or postgres.",
            name=dialect,
        )
    return engine


def _added_columns(model: Model, results: list[Node], engine: Engine) -> list[Node]:
    chosen, *probabilities = (engine.result(results, index) for index in range(len(results)))
    labels = [_literal(label, engine) for label in typed_labels(model.classes)]
    prediction = case([(integer(index), label) for index, label in enumerate(labels)], of=chosen)
    wanted = ["prediction", *(f"p_{label}" for label in model.classes)]
    taken = [column.name for column in [*model.schema.columns, model.schema.target]]
    names = map(quoted_name, new_names(wanted, taken, engine))
    return list(map(aliased, [prediction, *probabilities], names))


def _literal(label: Level, engine: Engine) -> Node:
    if isinstance(label, bool):
        return exp.Boolean(this=label)
    if isinstance(label, int):
        return integer(label)
    return cast(engine.number(label), "DOUBLE") if isinstance(label, float) else engine.text(label)


def _check_width(columns: int, engine: Engine) -> None:
    if columns > engine.max_columns:
        raise TallyError(
            "sql-too-wide",
            "this model needs {columns:columns} in one SELECT, and {engine} allows {most:,}.\n"
            "Train with fewer columns or classes, or use DuckDB.",
            columns=columns,
            engine=engine.title,
            most=engine.max_columns,
        )
