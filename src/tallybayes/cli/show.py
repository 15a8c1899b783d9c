"""The show command: which columns matter, and what each one says."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from tallybayes.cli.console import note
from tallybayes.cli.options import AS_TEXT, ModelFile, PrintOptions
from tallybayes.cli.reading import check_output_file, open_model
from tallybayes.errors import TallyError, tr


def show(
    model: ModelFile,
    column: Annotated[
        str | None, Parameter(metavar="COL", help="Show this column's table or curve.")
    ] = None,
    second_column: Annotated[
        str | None, Parameter(metavar="COL2", help="Show what the two columns say together.")
    ] = None,
    /,
    *,
    plot: Annotated[
        Path | None,
        Parameter(metavar="FILE", help="Also draw the column or pair, as PNG, SVG or PDF."),
    ] = None,
    printing: PrintOptions = AS_TEXT,
) -> None:
    """Rank a model's columns, or show what one column or a pair says.

    For example:

        tallybayes show wine.json
        tallybayes show wine.json alcohol
        tallybayes show wine.json alcohol proline --plot pair.png
    """
    columns = [name for name in (column, second_column) if name is not None]
    if plot is not None and not columns:
        raise TallyError(
            "nothing-to-plot", "--plot draws one column or a pair.\nName them after the model."
        )
    check_output_file(plot, "picture")
    fitted = open_model(model)
    from tallybayes.explain.description import describe

    description = describe(fitted, *columns)
    if plot is not None:
        from tallybayes.report.plots import plot_effect, save_figure

        font_notes = save_figure(plot_effect(fitted, *description.columns), plot)
        note(*font_notes, tr("Saved {path}", path=plot))
    printing.show(description.blocks, description.as_dict)
