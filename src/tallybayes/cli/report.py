"""The report command."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from tallybayes.cli.console import note, say
from tallybayes.cli.evaluate import FIVE_FOLDS, Compare, OpenedTables, SplitOptions
from tallybayes.cli.options import (
    DEFAULT_MODEL,
    DETECT,
    LIKELIEST,
    Data,
    DecisionOptions,
    FileOptions,
    Jobs,
    ModelOptions,
)
from tallybayes.cli.reading import check_output_file, running
from tallybayes.errors import tr


def report(
    *data: Data,
    output: Annotated[Path, Parameter(alias="-o", help="The page to write, ending in .html.")],
    figures: Annotated[
        Path | None,
        Parameter(metavar="FOLDER", help="Also save each chart in this folder, as a PNG file."),
    ] = None,
    split: SplitOptions = FIVE_FOLDS,
    compare: Compare = False,
    model: ModelOptions = DEFAULT_MODEL,
    decision: DecisionOptions = LIKELIEST,
    files: FileOptions = DETECT,
    jobs: Jobs = None,
) -> None:
    """Write a page that shows how good the model is, where it errs, and what it learned.

    For example:

        tallybayes report customers.xlsx --target left -o churn.html
        tallybayes report wine.csv --classic -o wine.html --figures charts
    """
    check_output_file(output, "page", split.inputs(data))
    tables = OpenedTables.of(data, split, files)
    with running(jobs) as runner:
        from tallybayes.evaluation.candidates import comparison
        from tallybayes.report.figure_folder import make_folder, save_figures
        from tallybayes.report.report import report_on

        settings, splitting = model.settings(), split.splitting(model.group)
        dataset = tables.dataset(model, splitting, runner)
        rule = decision.rule(dataset.classes)
        if figures:
            # Before the long work, in case it cannot be made.
            make_folder(figures)
        title = ", ".join(Path(path).name for path in data if path != "-")
        steps = comparison(settings) if compare else []
        page = report_on(dataset, splitting, settings, runner, rule, steps, title)
    page.save(output)
    note(*page.messages)
    say(page.verdict)
    say(tr("Saved {path}", path=output))
    if figures:
        note(*save_figures(page.figures, figures))
        say(tr("Saved {count:files} in {path}", count=len(page.figures), path=figures))
