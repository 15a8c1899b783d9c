"""The export command."""

from typing import Annotated

from cyclopts import Parameter

from tallybayes.cli.options import ModelFile
from tallybayes.cli.reading import open_model


def export(
    model: ModelFile,
    /,
    *,
    sql: Annotated[str, Parameter(metavar="DIALECT", help="sqlite, duckdb or postgres.")],
    table: Annotated[str, Parameter(metavar="NAME", help="The table to score.")],
) -> None:
    """Print a query that scores a table inside a database.

    For example:

        tallybayes export churn.json --sql postgres --table customers > score.sql
    """
    fitted = open_model(model)
    from tallybayes.export.sql import to_sql

    print(to_sql(fitted, table, sql))
