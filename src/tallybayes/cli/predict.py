"""The predict command."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
# With more classes, the screen shows only the probability of each row's prediction.
_CLASSES_ON_SCREEN = 4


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
    from tallybayes.io.output import check_output, write_table

    check_target(output, [model, *data])
    check_output(output)
    fitted, table = open_model(model), open_data(data, files)
    from tallybayes.io.file_inputs import files_like
    from tallybayes.prediction import FilePredictor, class_costs

    costs = class_costs(fitted.classes, numbers_by_label(cost, "--cost"))
    predictor, typed = FilePredictor(fitted, costs, reasons), files_like(table, fitted.schema)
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
        _print_rows(shown, len(table.names), fitted.classes)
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


def _print_rows(frame: "pl.DataFrame", inputs: int, classes: list[Any]) -> None:
    """Rows on a terminal. Results come first when there is no room for every column."""
    import polars as pl
    from rich.cells import cell_len

    width, shares = frame.width, frame.columns[inputs + 1 : inputs + 1 + len(classes)]
    if len(classes) > _CLASSES_ON_SCREEN:
        chosen = map(pl.Series(classes, strict=False).to_list().index, frame.to_series(inputs))
        own = [row[inputs + 1 + at] for row, at in zip(frame.iter_rows(), chosen, strict=True)]
        frame = frame.drop(pl.selectors.by_name(shares[1:]))
        frame.replace_column(inputs + 1, pl.Series(shares[0], own))
    names = frame.columns
    names[inputs + 1] = "probability" if len(classes) > _CLASSES_ON_SCREEN else shares[0]
    columns = [
        [shortened(names[at], _CELL_WIDTH)]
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
    for at in [*range(inputs, frame.width), *range(inputs)]:
        room -= max(cell_len(safe(cell)) for cell in columns[at]) + 2
        if room < 0 and kept:
            break
        kept.append(at)
    header, *rows = zip(*(columns[at] for at in sorted(kept)), strict=True)
    print_table(header, rows, left=range(len(kept)))
    if hidden := width - len(kept):
        note(f"{counted(hidden, 'more column')} did not fit the screen; -o or a pipe gets all.")
