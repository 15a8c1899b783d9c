"""The predict command."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from tallybayes.cli.console import note
from tallybayes.cli.options import (
    DETECT,
    LIKELIEST,
    WHOLE,
    Data,
    DecisionOptions,
    FileOptions,
    Jobs,
    ModelFile,
    Scheduler,
    Verbatim,
    between,
)
from tallybayes.cli.reading import check_output_file, open_data, open_model, running
from tallybayes.errors import tr


def predict(
    model: ModelFile,
    /,
    *data: Data,
    output: Annotated[
        Path | None,
        Parameter(
            alias="-o",
            metavar="FILE",
            help="A .csv, .xlsx or .parquet file. With a * in its name, one for each part.",
        ),
    ] = None,
    top: Annotated[
        int | None,
        WHOLE,
        Parameter(
            metavar="K",
            help="Write only the K likeliest labels and their probabilities.",
        ),
    ] = None,
    abstain: Annotated[
        float | None,
        Parameter(metavar="P", help="Leave the prediction empty where its probability is below P."),
    ] = None,
    reasons: Annotated[
        int,
        WHOLE,
        Parameter(
            help="Add this many of the strongest reasons to each row.", validator=between(0, 100)
        ),
    ] = 0,
    reasons_for: Annotated[
        str | None,
        Parameter(
            metavar="LABEL",
            allow_leading_hyphen=True,
            help="Give the reasons for this label, with their strengths, whatever the prediction.",
        ),
    ] = None,
    verbatim: Verbatim = False,
    decision: DecisionOptions = LIKELIEST,
    files: FileOptions = DETECT,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Add a prediction and each class's probability to every row.

    For example:

        tallybayes predict churn.json new.csv --reasons 3 -o scored.xlsx
        tallybayes predict topics.json tickets.csv --top 3 --abstain 0.6
    """
    check_output_file(output, "table")
    fitted = open_model(model)
    from tallybayes.cli.predict_table import first_rows, print_scored_rows
    from tallybayes.file_prediction import FilePredictor
    from tallybayes.io.file_inputs import files_like
    from tallybayes.io.output import write_table
    from tallybayes.prediction import PROBABILITIES_AT_A_TIME

    rule = decision.rule(fitted.classes, abstain, top).without_empty_classes(fitted.class_counts)
    predictor = FilePredictor(fitted, rule, reasons, reasons_for)
    table = open_data(data, files, like=fitted.schema, classes=fitted.classes)
    typed = files_like(table, fitted.schema, PROBABILITIES_AT_A_TIME // len(fitted.classes))
    note(*typed.notes)
    on_screen = output is None and sys.stdout.isatty()
    with running(jobs, scheduler) as runner:
        if on_screen:
            shown = first_rows(predictor.frames(typed, runner))
        elif output is not None and "*" in output.name:
            predictor.write_apart(typed, runner, output, verbatim)
        else:
            frames = predictor.frames(typed, runner)
            write_table(frames, output, verbatim=verbatim, numeric=typed.numeric)
    if on_screen:
        print_scored_rows(shown, predictor.rows, len(table.names), fitted, rule)
    elif output is not None:
        note(tr("Wrote {rows:rows} to {path}.", rows=predictor.rows, path=output))
    note(*predictor.remarks.notes())
