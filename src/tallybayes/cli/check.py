"""The check command."""

from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from tallybayes.cli.console import note
from tallybayes.cli.options import (
    AS_TEXT,
    DETECT,
    LIKELIEST,
    Data,
    DecisionOptions,
    FileOptions,
    Jobs,
    Labels,
    ModelFile,
    PrintOptions,
)
from tallybayes.cli.reading import check_output_file, open_data, open_model, running
from tallybayes.cli.report import save_check_page
from tallybayes.errors import tr


def check(
    model: ModelFile,
    /,
    *data: Data,
    output: Annotated[
        Path | None,
        Parameter(alias="-o", metavar="FILE", help="Also write a page, ending in .html."),
    ] = None,
    target: Annotated[
        str | None,
        Parameter(metavar="COL", help="The labels. By default as in training, if there are any."),
    ] = None,
    labels: Labels = None,
    weight: Annotated[
        str | None, Parameter(metavar="COL", help="The row weights. By default, as in training.")
    ] = None,
    against: Annotated[
        str | None,
        Parameter(
            metavar="MODEL|COL",
            help="Compare with another saved model, or a column of any model's probabilities.",
        ),
    ] = None,
    by: Annotated[
        str | None, Parameter(metavar="COL", help="Also give the figures for each of its values.")
    ] = None,
    strict: Annotated[bool, Parameter(help="Exit with status 1 if anything failed.")] = False,
    printing: PrintOptions = AS_TEXT,
    decision: DecisionOptions = LIKELIEST,
    files: FileOptions = DETECT,
    jobs: Jobs = None,
) -> int:
    """See whether a saved model is still good on new rows, and what has drifted.

    For example:

        tallybayes check churn.json april.csv -o april.html
        tallybayes check new.json april.csv --against old.json --by region --strict
    """
    check_output_file(output, "page")
    saved = open_model(model)
    table = open_data(data, files, like=saved.schema, classes=saved.classes, labels=labels)
    with running(jobs) as runner:
        from tallybayes.data.spelling import match_names
        from tallybayes.evaluation.files import BesideInFiles, check_files
        from tallybayes.io.file_inputs import Roles

        beside, other = partial(BesideInFiles, names=table.names, files=table), None
        # What is no column, and has a file's extension, is a model even if the file is missing.
        is_column = against in match_names([against or ""], table.names)
        if against and not is_column and (Path(against).suffix or Path(against).is_file()):
            other, against = open_model(Path(against)), Path(against).name
        result = check_files(
            saved,
            table,
            Roles(target, weight),
            runner=runner,
            costs=decision.costs(),
            threshold=decision.thresholds(),
            against=against and beside(against, model=other),
            by=by and beside(by),
        )
    if output:
        save_check_page(result, output, model, data, decision)
    note(*result.messages)
    printing.show(result.blocks, result.as_dict)
    if output:
        note(tr("Saved {path}", path=output))
    return 1 if strict and result.failed else 0
