"""A model as one SQL query, which scores a table inside its database.

The query is a chain of SELECTs that read the `cells`, add up the `evidence`, and turn the scores
into probabilities and a decision. An `engine` writes what differs between databases.
"""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sqlglot import exp

from tallybayes.data.spelling import unused_names
from tallybayes.data.values import Level
from tallybayes.decisions import Costs, DecisionRule, decision_rule
from tallybayes.errors import Message, TallyError
from tallybayes.export.exportable import ExportableForms, typed_labels
from tallybayes.export.sql import syntax
from tallybayes.export.sql.cells import CellReader
from tallybayes.export.sql.engine import Engine, engine_for
from tallybayes.export.sql.evidence import class_scores
from tallybayes.export.sql.syntax import Operand, Sql, call, case, cast, total
from tallybayes.model.model import Model

# Below this log, a probability is written as 0: PostgreSQL raises an error on underflow.
_LOWEST_LOG = -700
# One part of a table's name: in double quotes, or bare.
_NAME_PART = r'"((?:[^"\0]|"")+)"|([^."\0][^.\0]*)'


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
    engine, source = engine_for(dialect), table_named(table)
    rule = decision_rule(model.classes, costs, threshold=threshold)
    rule = rule.without_empty_classes(model.class_counts)
    forms = ExportableForms(model)
    _check_names(model.schema.used, engine)
    _check_width(len(model.schema.used) + 1 + len(model.classes), engine)

    cells = CellReader(model.schema, forms, engine)
    scores = class_scores(model.base, cells)
    probabilities = _normalised(scores, model.base, cells.faults, engine)
    results = [_decision(probabilities, rule, engine), *probabilities]
    _check_width(max(len(own.expressions) for own in engine.selects(results)), engine)

    chosen, *added = (engine.result(results, index) for index in range(len(results)))
    decisions = [_literal(label, engine) for label in typed_labels(rule.decisions(model.classes))]
    added.insert(0, case(enumerate(decisions), of=chosen))
    names = _added_names(model, engine)
    added = [value.named(name, quoted=True) for value, name in zip(added, names, strict=True)]
    query = engine.query(source, results, added)
    text = query.sql(engine.dialect, copy=False, pretty=True, max_text_width=100)
    return SqlQuery(text, cells.notes)


# From scores to a decision


def _normalised(
    scores: list[Sql], base: np.ndarray, faults: list[Sql], engine: Engine
) -> list[Sql]:
    """exp(score - best), divided by their sum. They are NULL if any of the faults holds."""
    best = engine.define("best", engine.greatest(scores))
    shares = []
    for score, log_prior in zip(scores, base - base.max(), strict=True):
        # Where every class has probability zero, the prior decides.
        by_prior = best <= engine.number(-math.inf), math.exp(log_prior)
        by_score = score - best > _LOWEST_LOG, call("EXP", score - best)
        shares.append(engine.define("share", case([by_prior, by_score], 0.0)))
    unreadable = [(syntax.any_of(faults), None)] if faults else []
    scale = engine.define("scale", case(unreadable, 1.0 / total(shares)))
    return [engine.define("p", cast(share * scale, "DOUBLE")) for share in shares]


def _decision(probabilities: list[Sql], rule: DecisionRule, engine: Engine) -> Sql:
    """The index of the decision that `rule.decide` picks: the first of the highest merit."""
    merits = [engine.define("merit", merit) for merit in _merits(probabilities, rule)]
    highest = engine.define("highest", engine.greatest(merits))
    branches = [(merit >= highest, index) for index, merit in enumerate(merits)]
    return engine.define("decision", case(branches))


def _merits(probabilities: list[Sql], rule: DecisionRule) -> list[Sql]:
    if rule.losses is not None:
        # A tiny probability times a small loss would underflow, which PostgreSQL does not allow.
        probabilities = [case([(p < 1e-200, 0.0)], p) for p in probabilities]
        if rule.miss_costs is not None:
            return list(map(Sql.__mul__, probabilities, rule.miss_costs))
        return [total(map(Sql.__mul__, probabilities, -losses)) for losses in rule.losses.T]
    merits = list(probabilities)
    if rule.threshold is not None:
        index, least = rule.threshold
        merits[index] = case([(merits[index] >= least, 2.0), (merits[index] < least, -1.0)])
    return merits


def _literal(label: Level, engine: Engine) -> Operand:
    if isinstance(label, float):
        return cast(engine.number(label), "DOUBLE")
    return engine.text(label) if isinstance(label, str) else label


# Names as a database sees them


def table_named(text: str) -> exp.Table:
    """From table, schema.table or database.schema.table. A part may be in double quotes."""
    if not re.fullmatch(rf"(?:{_NAME_PART})(?:\.(?:{_NAME_PART})){{0,2}}", text):
        raise TallyError(
            "sql-table-name",
            "cannot read {text!r} as the name of a table.\n"
            'Write table or schema.table, with "double quotes" around a part that holds a dot.',
            text=text,
        )
    parts = [bare or inner.replace('""', '"') for inner, bare in re.findall(_NAME_PART, text)]
    names = (exp.to_identifier(part, quoted=True) for part in reversed(parts))
    table, schema, database = next(names), next(names, None), next(names, None)
    return exp.table_(table, schema, database, alias=syntax.ROW)


def _added_names(model: Model, engine: Engine) -> list[str]:
    """Cut to fit, and numbered as `predict` does where they would clash."""

    def cut_to_fit(stem: str, suffix: str) -> str:
        room = engine.max_name_bytes and engine.max_name_bytes - len(suffix)
        return stem.replace("\0", "").encode()[:room].decode(errors="ignore") + suffix

    wanted = ["prediction", *(f"p_{label}" for label in model.classes)]
    taken = [column.name for column in [*model.schema.columns, model.schema.target]]
    return unused_names(wanted, taken, key=engine.name_key, join=cut_to_fit)


def _check_names(columns: list[str], engine: Engine) -> None:
    """Refuse names that the engine cannot hold, or would take for one column."""
    seen: dict[str, str] = {}
    for column in columns:
        if not column or "\0" in column:
            raise TallyError(
                "sql-column-name",
                "{engine} cannot have a column named {name!r}.\n"
                "Rename the column, and train again.",
                engine=engine.title,
                name=column,
            )
        if (twin := seen.setdefault(engine.name_key(column), column)) != column:
            raise TallyError(
                "sql-same-name",
                "columns {first:q} and {second:q} have the same name to {engine}.\n"
                "Rename one of them, and train again.",
                first=twin,
                second=column,
                engine=engine.title,
            )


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
