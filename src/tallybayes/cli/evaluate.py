"""The commands that test a model on held-out rows: evaluate and report."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

from tallybayes.cli.console import note, print_json, say
from tallybayes.cli.options import (
    DEFAULT_MODEL,
    DETECT,
    Costs,
    Data,
    FileOptions,
    Jobs,
    Json,
    ModelOptions,
    Verbatim,
    numbers_by_label,
)
from tallybayes.cli.reading import check_output_file, open_data, running
from tallybayes.errors import TallyError

if TYPE_CHECKING:
    from tallybayes.evaluation.candidates import Candidate
    from tallybayes.evaluation.splits import Splitting
    from tallybayes.evaluation.table import Table
    from tallybayes.learning.runners import Runner

Compare = Annotated[
    bool,
    Parameter(help="Run four models on the same splits, from counting values to the tuned one."),
]


@Parameter(name="*", group=Group("Splitting the rows"))
@dataclass(frozen=True, kw_only=True)
class SplitOptions:
    folds: int | None = None
    """Cross-validate on this many stratified folds. The default is 5."""
    train_fraction: float | None = None
    """Train on this share of the rows, such as 0.3, and test on the rest."""
    repeats: int = 1
    """Split this many times, each at random, and average."""
    test: Annotated[str | None, Parameter(metavar="FILE")] = None
    """Train on every row, and test on this file."""
    time: Annotated[str | None, Parameter(metavar="COL")] = None
    """Train on earlier rows and test on later ones, by this date or number."""
    seed: int = 0
    """The seed of the shuffle. The default is 0."""

    def splitting(self, group: str | None) -> "Splitting":
        from tallybayes.evaluation.splits import Splitting

        how = self.folds, self.train_fraction, self.repeats, group, self.time, self.seed
        return Splitting(*how, has_test=self.test is not None)


_FIVE_FOLDS = SplitOptions()


def evaluate(
    *data: Data,
    split: SplitOptions = _FIVE_FOLDS,
    compare: Compare = False,
    cost: Costs = None,
    output: Annotated[
        Path | None,
        Parameter(alias="-o", help="Write every row with its split and prediction to this file."),
    ] = None,
    json: Json = False,
    verbatim: Verbatim = False,
    model: ModelOptions = DEFAULT_MODEL,
    files: FileOptions = DETECT,
    jobs: Jobs = None,
) -> None:
    """Measure how well a model predicts rows that it has not seen.

    For example:

        tallybayes evaluate wine.csv --train-fraction 0.3 --repeats 100 --compare
    """
    from tallybayes.io.output import write_table

    check_output_file(output, "table", [*data, *filter(None, [split.test])])
    costs = numbers_by_label(cost, "--cost")
    with _opened(data, split, compare, model, files, jobs) as (table, splitting, steps, runner):
        from tallybayes.cli.scores import Preview, print_comparison, print_evaluation, print_heading
        from tallybayes.evaluation.cross_validation import Trial
        from tallybayes.evaluation.rows import with_cells

        trial = Trial(table, splitting, steps, runner, costs)
        preview = Preview(trial, wanted=trial.plan.splits == 1 and not json)
        predictions = preview.watching(trial.predictions(bool(output) or preview.wanted))
        if output:
            write_table(with_cells(trial, predictions), output, verbatim=verbatim)
        for _ in predictions:
            pass
    results = trial.results
    note(*dict.fromkeys(text for result in results for text in result.notes))
    if json:
        print_json([it.as_dict() for it in results] if compare else results[0].as_dict())
    else:
        print_heading(trial, chosen_by_name=model.target is None)
        if compare:
            print_comparison(trial)
        else:
            print_evaluation(results[0])
        preview.print()
    if output:
        note(f"Wrote the rows and their predictions to {output}.")


def report(
    *data: Data,
    output: Annotated[Path, Parameter(alias="-o", help="The page to write, ending in .html.")],
    split: SplitOptions = _FIVE_FOLDS,
    compare: Compare = False,
    cost: Costs = None,
    model: ModelOptions = DEFAULT_MODEL,
    files: FileOptions = DETECT,
    jobs: Jobs = None,
) -> None:
    """Write a page that shows how good the model is, where it errs, and what it learned.

    For example:

        tallybayes report customers.xlsx --target left -o churn.html
    """
    check_output_file(output, "page", [*data, *filter(None, [split.test])])
    costs = numbers_by_label(cost, "--cost")
    with _opened(data, split, compare, model, files, jobs) as (table, splitting, steps, runner):
        from tallybayes.report.report import report_on

        title = ", ".join(Path(path).name for path in data if path != "-")
        others = steps if compare else []
        page = report_on(table, splitting, model.settings(), runner, costs, others, title)
    page.save(output)
    note(*page.notes)
    say(page.verdict)
    say(f"Saved {output}")


@contextmanager
def _opened(
    data: tuple[str, ...],
    split: SplitOptions,
    compare: bool,
    model: ModelOptions,
    files: FileOptions,
    jobs: int | None,
) -> Iterator[tuple["Table", "Splitting", list["Candidate"], "Runner"]]:
    if split.test == "-" and "-" in data:
        raise TallyError("standard input can be read only once.\nName a file for --test.")
    training = open_data(data, files)
    test = None if split.test is None else open_data([split.test], files)
    with running(jobs) as runner:
        from tallybayes.evaluation.candidates import Candidate, comparison
        from tallybayes.evaluation.files import file_table

        settings, splitting = model.settings(), split.splitting(model.group)
        table = file_table(training, replace(model.roles(splitting.aside), group=None), runner, test)
        yield (
            table,
            splitting,
            comparison(settings) if compare else [Candidate.of(settings)],
            runner,
        )
