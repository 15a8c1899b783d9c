"""Files as a dataset to split."""

from dataclasses import replace

from tallybayes.data.names import find_column
from tallybayes.data.source import Source
from tallybayes.errors import TallyError
from tallybayes.evaluation.dataset import Dataset, kinds_sparing
from tallybayes.evaluation.held_parts import may_be_held
from tallybayes.evaluation.parsed_copy import ParsedCopy
from tallybayes.io.file_inputs import Roles, with_file_source
from tallybayes.io.table_files import TableFiles
from tallybayes.learning.runners import Runner


def file_dataset(
    files: TableFiles,
    roles: Roles,
    runner: Runner,
    *,
    time: str | None = None,
    test: TableFiles | None = None,
) -> Dataset:
    """`time` names the column that orders the rows. It is read even if `roles` ignores it."""
    if time:
        time = find_column(time, files.names)
        ignore = [name for name in roles.ignore if find_column(name, files.names) != time]
        roles = replace(roles, ignore=ignore, kinds=kinds_sparing(roles.kinds, files.names, time))

    def surveyed(source: Source) -> Dataset:
        if time and time in (source.target.name, source.weight):
            raise TallyError(
                "cannot-split-by",
                "{name:q} is the target or the weight, so it cannot split the rows.\n"
                "Name another column.",
                name=time,
            )
        if may_be_held(source):
            return Dataset.of(source, runner, time)
        copied = replace(source, parts=ParsedCopy().of(source.parts))
        return replace(Dataset.of(copied, runner, time), opened=[source.parts])

    dataset = with_file_source(files, roles, surveyed)
    if test is None:
        return dataset
    return with_file_source(
        test, Roles(), lambda source: dataset.with_test(source, runner), dataset.schema()
    )
