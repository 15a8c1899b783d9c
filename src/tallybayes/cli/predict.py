"""The predict command."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from tallybayes.cli.console import note, print_table, safe, shortened, terminal
from tallybayes.cli.options import (
    DETECT,
    Costs,
    Data,
    FileOptions,
    Jobs,
    ModelFile,
    Scheduler,
    Verbatim,
    numbers_by_label,
)
from tallybayes.cli.reading import check_target, open_data, open_model, running
from tallybayes.errors import counted

if TYPE_CHECKING:
    import polars as pl

_ROWS_ON_SCREEN = 1000
_CELL_WIDTH = 30


def predict(
    model: ModelFile,
    /,
    *data: Data,
    output: Annotated[
        Path | None,
        Parameter(
            alias="-o",
            help="A .csv, .xlsx or .parquet file. With a * in its name, one for each part.",
        ),
    ] = None,
    cost: Costs = None,
    reasons: Annotated[
        int,
        Parameter(
            help="Add this many of the strongest reasons to each row.",
            validator=validators.Number(gte=0, lte=100),
        ),
    ] = 0,
    verbatim: Verbatim = False,
    files: FileOptions = DETECT,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Add a prediction and each class's probability to every row.

    For example:

        tallybayes predict churn.json new.csv --reasons 3 -o scored.xlsx
    """
    from tallybayes.tables.output import check_output, write_table

    check_target(output, [model, *data])
    check_output(output)
    fitted, table = open_model(model), open_data(data, files)
    from tallybayes.prediction import FilePredictor, class_costs
    from tallybayes.tables.inputs import files_like

    costs = class_costs(fitted.classes, numbers_by_label(cost, "--cost"))
    predictor, typed = FilePredictor(fitted, costs, reasons), files_like(table, fitted)
    note(*typed.notes)
    on_screen = output is None and sys.stdout.isatty()
    with running(jobs, scheduler) as runner:
        if on_screen:
            shown, rows = _first_rows(predictor.frames(typed, runner))
        elif output is not None and "*" in output.name:
            predictor.write_apart(typed, runner, output, verbatim, [model, *data])
        else:
            write_table(predictor.frames(typed, runner), output, verbatim=verbatim)
    if on_screen:
        print_rows(shown, inputs=len(table.names))
        if rows > shown.height:
            note(f"These are the first {shown.height:,} of {rows:,} rows; -o or a pipe gets all.")
    elif output is not None:
        note(f"Wrote {counted(predictor.rows, 'row')} to {output}.")
    note(*predictor.remarks.notes())


def _first_rows(frames: Iterable["pl.DataFrame"]) -> tuple["pl.DataFrame", int]:
    import polars as pl

    kept, rows = [], 0
    for frame in frames:
        if rows < _ROWS_ON_SCREEN:
            kept.append(frame.head(_ROWS_ON_SCREEN - rows))
        rows += frame.height
    return pl.concat(kept, how="vertical_relaxed"), rows


def print_rows(frame: "pl.DataFrame", inputs: int) -> None:
    """Rows on a terminal. The columns after the first `inputs` are results, which come first
    when there is no room for all.
    """
    from rich.cells import cell_len

    columns = [
        [shortened(series.name, _CELL_WIDTH)]
        + [
            ""
            if cell is None
            else f"{cell:.4f}"
            if at >= inputs and isinstance(cell, float)
            else shortened(cell, _CELL_WIDTH if at < inputs else 2 * _CELL_WIDTH)
            for cell in series
        ]
        for at, series in enumerate(frame)
    ]
    room, kept = terminal().width + 2, list[int]()
    words_first = sorted(range(inputs, frame.width), key=lambda at: frame.dtypes[at].is_float())
    for at in [*words_first, *range(inputs)]:
        room -= max(cell_len(safe(cell)) for cell in columns[at]) + 2
        if room < 0 and kept:
            break
        kept.append(at)
    header, *rows = zip(*(columns[at] for at in sorted(kept)), strict=True)
    print_table(header, rows, left=range(len(kept)))
    if hidden := frame.width - len(kept):
        note(f"{counted(hidden, 'more column')} did not fit the screen; -o or a pipe gets all.")
