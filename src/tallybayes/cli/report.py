"""The report command, and the page that check shares with it."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from tallybayes.cli.console import note, print_blocks
from tallybayes.cli.evaluate import FIVE_FOLDS, Compare, SplitOptions, experiment_on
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
from tallybayes.cli.reading import check_output_file
from tallybayes.display import Paragraph
from tallybayes.errors import Message, TallyError, tr

if TYPE_CHECKING:
    from tallybayes.evaluation.check import Check


def report(
    *data: Data,
    output: Annotated[Path, Parameter(alias="-o", help="The page to write, ending in .html.")],
    figures: Annotated[
        Path | None,
        Parameter(metavar="FOLDER", help="Also save each chart in this folder, as a PNG file."),
    ] = None,
    explain: Annotated[
        list[str] | None,
        Parameter(
            metavar="ROW",
            allow_leading_hyphen=True,
            help='Work out this row step by step, such as "age=30, plan=basic" or "(2, S)".',
        ),
    ] = None,
    markdown: Annotated[
        bool, Parameter(help="Also print the page's main tables and worked rows as Markdown.")
    ] = False,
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
        tallybayes report days.csv --classic -o days.html --explain "sky=sun, wind=weak"
    """
    _refuse_models(data)
    check_output_file(output, "page")
    settings = model.settings()
    with experiment_on(data, split, model, decision, files, jobs) as experiment:
        from tallybayes.evaluation.cross_validation import comparison
        from tallybayes.report.plots import make_folder, save_figures
        from tallybayes.report.report import report_on

        if figures:
            # Before the long work, in case it cannot be made.
            make_folder(figures)
        page = report_on(
            experiment,
            settings,
            steps=comparison(settings) if compare else [],
            title=_names(data),
            files=_files_read(*data, model.labels, split.test, model.stop_words, decision.loss),
            typed_rows=explain or (),
        )
    page.save(output)
    note(*page.messages)
    saved = [tr("Saved {path}", path=output)]
    if figures:
        note(*save_figures(page.figures, figures))
        saved.append(tr("Saved {count:files} in {path}", count=len(page.figures), path=figures))
    if markdown:
        print(page.to_markdown())
        note(*saved)
    else:
        print_blocks([Paragraph(page.verdict, *saved)])


def save_check_page(
    check: "Check", output: Path, model: Path, data: Sequence[str], decision: DecisionOptions
) -> None:
    from tallybayes.report.page import Report

    files = _files_read(*data, decision.loss)
    line = Message("model-file", "Model file: {name}", name=model.name)
    if model.is_file():
        digest = hashlib.sha256(model.read_bytes()).hexdigest()
        line = Message("model-file", "{file} (SHA-256 {digest})", file=line, digest=digest)
    Report.of_check(check, _names(data), [line, *files]).save(output)


def _refuse_models(data: Sequence[str]) -> None:
    from tallybayes.io.destinations import kind_of

    for path in map(Path, data):
        # Opening the table will say what is wrong with a path that cannot be read.
        with suppress(OSError):
            if path.is_file() and kind_of(path) == "model":
                raise TallyError(
                    "model-for-table",
                    "this is a saved model, and report trains its own from a table.\n"
                    "For a page on this model, run `tallybayes check MODEL DATA -o page.html`.",
                ).at(path)


def _names(paths: Sequence[str | Path | None]) -> str:
    """Without their folders, which are no business of whoever gets the page."""
    return ", ".join(Path(path).name for path in paths if path and path != "-")


def _files_read(*paths: str | Path | None) -> list[Message]:
    names = _names(paths)
    return [Message("files-read", "Files read: {names}", names=names)] if names else []
