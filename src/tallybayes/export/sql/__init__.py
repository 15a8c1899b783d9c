"""A model as one SQL query, which scores a table inside its database."""

import math
from typing import Any

from sqlglot import exp

from tallybayes.errors import TallyError, listed, quoted
from tallybayes.export.sql.duckdb import DuckDB
from tallybayes.export.sql.engine import Engine
from tallybayes.export.sql.evidence import Scores
from tallybayes.export.sql.names import check_columns, new_names, table_named
from tallybayes.export.sql.postgres import PostgreSQL
from tallybayes.export.sql.sqlite import SQLite
from tallybayes.export.sql.steps import Steps
from tallybayes.export.sql.trees import (
    Node,
    above,
    at_most,
    call,
    case,
    cast,
    integer,
    minus,
    name,
    times,
    total,
)
from tallybayes.model.model import Model

# Below this log, a probability is written as 0: PostgreSQL raises an error on underflow.
_LOWEST_LOG = -700


def to_sql(model: Model, table: str, dialect: str) -> str:
    """A SELECT of the table's own columns, then `prediction`, then `p_<label>` for each class."""
    engine, source, steps = _engine_for(dialect), table_named(table), Steps()
    _refuse_text(model)
    check_columns(model.schema.used, engine)
    results = _decision(Scores(model, engine, steps).columns, model, engine, steps)
    layers = steps.layers(results)
    _refuse_width(max(len(model.schema.used) + len(results), *map(len, layers)), engine)

    winner, *probabilities = (engine.result(results, at) for at in range(len(results)))
    labels = _labels(model.classes, engine)
    prediction = case([(integer(k), label) for k, label in enumerate(labels)], of=winner)
    wanted = ["prediction", *(f"p_{label}" for label in model.classes)]
    names = new_names(
        wanted, [column.name for column in [*model.schema.columns, model.schema.target]], engine
    )
    added = [
        exp.Alias(this=value, alias=name(alias))
        for value, alias in zip([prediction, *probabilities], names, strict=True)
    ]
    query = engine.query(source, layers, results, added)
    return query.sql(engine.dialect, copy=False, pretty=True, max_text_width=100)


def _engine_for(dialect: str) -> Engine:
    engines = {"sqlite": SQLite, "duckdb": DuckDB, "postgres": PostgreSQL, "postgresql": PostgreSQL}
    if (kind := engines.get(str(dialect).lower())) is None:
        raise TallyError(
            f"there is no SQL dialect {quoted(dialect)}.\nUse sqlite, duckdb or postgres."
        )
    return kind()


def _decision(scores: list[Node], model: Model, engine: Engine, steps: Steps) -> list[Node]:
    """The position of the likeliest class, and then each class's probability."""
    number, define = engine.number, steps.define
    best = define("best", engine.greatest(scores))
    shares = []
    for score, base in zip(scores, model.base - model.base.max(), strict=True):
        gap = minus(score, best)
        # Where every class has probability zero, the prior decides.
        by_prior = at_most(best, number(-math.inf)), number(math.exp(base))
        by_score = above(gap, integer(_LOWEST_LOG)), call("EXP", gap)
        shares.append(define("share", case([by_prior, by_score], number(0))))
    top = define("top", exp.Div(this=number(1), expression=total(shares), typed=True))
    probabilities = [define("p", cast(times(share, top), "DOUBLE")) for share in shares]
    winner = case([(at_most(top, p), integer(k)) for k, p in enumerate(probabilities)])
    return [define("winner", winner), *probabilities]


def _labels(classes: list[Any], engine: Engine) -> list[Node]:
    """A column has one type, so mixed labels become text."""
    kinds = set(map(type, classes))
    if kinds == {bool}:
        return [exp.Boolean(this=label) for label in classes]
    if kinds == {int}:
        return list(map(integer, classes))
    if kinds <= {int, float}:
        return [cast(engine.number(label), "DOUBLE") for label in classes]
    return [engine.text(str(label)) for label in classes]


def _refuse_text(model: Model) -> None:
    used = [column for column in model.schema.columns if column.name not in model.schema.left_out]
    if any(column.type == "counts" for column in used):
        raise TallyError(
            "a model of a sparse matrix cannot be written as SQL.\n"
            "Train on a table with a column for each number."
        )
    if texts := [column.name for column in used if column.type == "text"]:
        raise TallyError(
            f"SQL cannot split text into words, and this model reads {listed(texts)} as text.\n"
            "Train without it (--ignore), or read it as categories (--kind COLUMN=categorical)."
        )


def _refuse_width(columns: int, engine: Engine) -> None:
    if columns > engine.max_columns:
        raise TallyError(
            f"this model needs {columns:,} columns in one SELECT, and {engine.title} allows "
            f"{engine.max_columns:,}.\nTrain with fewer columns or classes, or use DuckDB."
        )
