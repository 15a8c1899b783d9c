"""The check command."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from tallybayes.cli.console import note, print_blocks, print_json
from tallybayes.cli.options import (
    DETECT,
    LIKELIEST,
    Data,
    DecisionOptions,
    FileOptions,
    Jobs,
    Json,
    ModelFile,
)
from tallybayes.cli.reading import check_output_file, open_data, open_model, running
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
    weight: Annotated[
        str | None, Parameter(metavar="COL", help="The row weights. By default, as in training.")
    ] = None,
    json: Json = False,
    decision: DecisionOptions = LIKELIEST,
    files: FileOptions = DETECT,
    jobs: Jobs = None,
) -> None:
    """See whether a saved model is still good on new rows, and what has drifted.

    For example:

        tallybayes check churn.json april.csv -o april.html
    """
    check_output_file(output, "page", [model, *data])
    saved = open_model(model)
    table = open_data(data, files, like=saved.schema, classes=saved.classes)
    costs, threshold = decision.costs(), decision.thresholds()
    with running(jobs) as runner:
        from tallybayes.evaluation.monitoring.check_files import check_files
        from tallybayes.io.file_inputs import Roles

        result = check_files(saved, table, Roles(target, weight), runner, costs, threshold)
    if output:
        from tallybayes.report.check_page import check_page

        title = ", ".join(Path(path).name for path in data if path != "-")
        check_page(result, title).save(output)
    note(*result.messages)
    if json:
        print_json(result.as_dict())
    else:
        print_blocks(result.blocks())
    if output:
        note(tr("Saved {path}", path=output))
