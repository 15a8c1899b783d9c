"""Files as a table to split."""

from dataclasses import replace

from tallybayes.data.inputs import find_column
from tallybayes.data.source import Source
from tallybayes.errors import TallyError, quoted
from tallybayes.evaluation.table import Table, kinds_sparing
from tallybayes.io.file_inputs import Roles, with_file_source
from tallybayes.io.reader import TableFiles
from tallybayes.learning.runners import Runner


def file_table(
    files: TableFiles, roles: Roles, runner: Runner, test: TableFiles | None = None
) -> Table:
    """Files as a table. `roles.aside` names the column that splits the rows, if any."""
    aside = [find_column(name, files.names) for name in roles.aside]
    ignore = [name for name in roles.ignore if find_column(name, files.names) not in aside]
    roles = replace(roles, ignore=ignore, kinds=kinds_sparing(roles.kinds, files.names, aside))

    def prepared(source: Source) -> Table:
        for name in set(aside) - {column.name for column in source.columns}:
            raise TallyError(
                f"{quoted(name)} is the target or the weight, so it cannot split the rows.\n"
                "Name another column."
            )
        return Table.of(source, runner, aside)

    table = with_file_source(files, roles, prepared)
    if test is None:
        return table
    return with_file_source(test, Roles(), lambda it: table.with_test(it, runner), table.schema())
