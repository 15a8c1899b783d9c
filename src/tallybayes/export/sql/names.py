"""Names as a database sees them: the table's, its columns', and those that the query adds."""

import re

from sqlglot import exp

from tallybayes.data.names import unused_names
from tallybayes.errors import TallyError
from tallybayes.export.sql.engine import Engine
from tallybayes.export.sql.nodes import Node, quoted_name
from tallybayes.export.sql.selects import ROW, alias

# One part of a table's name: in double quotes, or bare.
_PART = r'"((?:[^"\0]|"")+)"|([^."\0][^.\0]*)'


def table_named(text: str) -> Node:
    """From table, schema.table or database.schema.table. A part may be in double quotes."""
    if not re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART})){{0,2}}", text):
        raise TallyError(
            "sql-table-name",
            "cannot read {text!r} as the name of a table.\n"
            'Write table or schema.table, with "double quotes" around a part that holds a dot.',
            text=text,
        )
    parts = [bare or inner.replace('""', '"') for inner, bare in re.findall(_PART, text)]
    places = zip(("this", "db", "catalog"), map(quoted_name, reversed(parts)), strict=False)
    return exp.Table(**dict(places), alias=alias(ROW))


def check_columns(columns: list[str], engine: Engine) -> None:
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


def new_names(wanted: list[str], taken: list[str], engine: Engine) -> list[str]:
    """The wanted names, cut to fit, and numbered as `predict` does where they would clash."""

    def cut_to_fit(stem: str, suffix: str) -> str:
        room = engine.max_name_bytes and engine.max_name_bytes - len(suffix)
        return stem.replace("\0", "").encode()[:room].decode(errors="ignore") + suffix

    return unused_names(wanted, taken, key=engine.name_key, join=cut_to_fit)
