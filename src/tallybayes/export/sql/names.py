"""Names as a database sees them: the table's, its columns', and those that the query adds."""

import re
from itertools import count

from sqlglot import exp

from tallybayes.errors import TallyError, quoted
from tallybayes.export.sql.engine import ROW, Engine
from tallybayes.export.sql.trees import Node, name

_PART = r'"((?:[^"\0]|"")+)"|([^."\0][^.\0]*)'


def table_named(text: str) -> Node:
    """From table, schema.table or database.schema.table. A part may be in double quotes."""
    if not re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART})){{0,2}}", text):
        raise TallyError(
            f"cannot read {text!r} as the name of a table.\n"
            'Write table or schema.table, with "double quotes" around a part that holds a dot.'
        )
    parts = [name(bare or inner.replace('""', '"')) for inner, bare in re.findall(_PART, text)]
    places = dict(zip(("this", "db", "catalog"), reversed(parts), strict=False))
    return exp.Table(**places, alias=exp.TableAlias(this=exp.to_identifier(ROW)))


def check_columns(columns: list[str], engine: Engine) -> None:
    """Refuse names that the engine cannot hold, or would take for one column."""
    seen: dict[str, str] = {}
    for column in columns:
        if not column or "\0" in column:
            raise TallyError(
                f"{engine.title} cannot have a column named {column!r}.\n"
                "Rename the column, and train again."
            )
        if (twin := seen.setdefault(engine.name_key(column), column)) != column:
            raise TallyError(
                f"columns {quoted(twin)} and {quoted(column)} have the same name to "
                f"{engine.title}.\nRename one of them, and train again."
            )


def new_names(wanted: list[str], taken: list[str], engine: Engine) -> list[str]:
    """The wanted names, cut to fit, and numbered as `predict` does where they would clash."""
    keys, names = set(map(engine.name_key, taken)), []
    for stem in wanted:
        for number in count(1):
            suffix = f"_{number}" * (number > 1)
            room = engine.max_name_bytes and engine.max_name_bytes - len(suffix)
            candidate = stem.replace("\0", "").encode()[:room].decode(errors="ignore") + suffix
            if engine.name_key(candidate) not in keys:
                break
        keys.add(engine.name_key(candidate))
        names.append(candidate)
    return names
