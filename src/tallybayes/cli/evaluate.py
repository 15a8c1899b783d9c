"""The evaluate command, and the options and steps that report shares with it."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

from tallybayes.cli.console import note
from tallybayes.cli.options import (
    AS_TEXT,
    DEFAULT_MODEL,
    DETECT,
    LIKELIEST,
    WHOLE,
    Data,
    DecisionOptions,
    FileOptions,
    Jobs,
    ModelOptions,
    PrintOptions,
    Verbatim,
)
from tallybayes.cli.reading import check_output_file, open_data, running
from tallybayes.errors import TallyError, tr

if TYPE_CHECKING:
    from tallybayes.evaluation.cross_validation import Experiment

Compare = Annotated[
    bool,
    Parameter(help="Run four models on the same splits, from counting values to the tuned one."),
]


@Parameter(name="*", group=Group("Splitting the rows"))
@dataclass(frozen=True, kw_only=True)
class SplitOptions:
    folds: Annotated[int | None, WHOLE] = None
    """Cross-validate on this many stratified folds. The default is 5."""
    train_fraction: float | None = None
    """Train on this share of the rows, such as 0.3, and test on the rest."""
    repeats: Annotated[int, WHOLE] = 1
    """Split this many times, each at random, and average."""
    test: Annotated[str | None, Parameter(metavar="FILE")] = None
    """Train on every row, and test on this file."""
    time: Annotated[str | None, Parameter(metavar="COL")] = None
    """Train on earlier rows and test on later ones, by this date or number."""
    seed: Annotated[int, WHOLE] = 0
    """The seed of the shuffle. The default is 0."""


FIVE_FOLDS = SplitOptions()


@contextmanager
def experiment_on(
    data: tuple[str, ...],
    split: SplitOptions,
    model: ModelOptions,
    decision: DecisionOptions,
    files: FileOptions,
    jobs: int | None,
) -> Iterator["Experiment"]:
    """The files, ready to split. A progress bar shows the work until the block ends."""
    if split.test == "-" and "-" in data:
        raise TallyError(
            "stdin-twice", "standard input can be read only once.\nName a file for --test."
        )
    training = open_data(data, files, labels=model.labels, needs_labels=model.target is None)
    test = None if split.test is None else open_data([split.test], files)
    with running(jobs) as runner:
        from tallybayes.evaluation.cross_validation import Experiment
        from tallybayes.evaluation.files import file_dataset
        from tallybayes.evaluation.splits import Splitting

        splitting = Splitting(**asdict(split), group=model.group, related=model.related or "auto")
        dataset = file_dataset(training, model.roles(), runner, splitting, test)
        yield Experiment(dataset, splitting, runner, decision.rule(dataset.classes))


def evaluate(
    *data: Data,
    split: SplitOptions = FIVE_FOLDS,
    compare: Compare = False,
    output: Annotated[
        Path | None,
        Parameter(
            alias="-o",
            metavar="FILE",
            help="Write every row with its split, prediction and probabilities to this file.",
        ),
    ] = None,
    printing: PrintOptions = AS_TEXT,
    verbatim: Verbatim = False,
    model: ModelOptions = DEFAULT_MODEL,
    decision: DecisionOptions = LIKELIEST,
    files: FileOptions = DETECT,
    jobs: Jobs = None,
) -> None:
    """Measure how well a model predicts rows that it has not seen.

    For example:

        tallybayes evaluate wine.csv --train-fraction 0.3 --repeats 100 --compare
    """
    check_output_file(output, "table")
    settings = model.settings()
    with experiment_on(data, split, model, decision, files, jobs) as experiment:
        from tallybayes.cli.evaluate_tables import Answers, comparison_blocks
        from tallybayes.evaluation.cross_validation import Candidate, comparison
        from tallybayes.io.output import write_table

        candidates = comparison(settings) if compare else [Candidate.of(settings)]
        answers = Answers(experiment, candidates, writes=bool(output), previews=not printing.json)
        if output:
            write_table(answers.rows(), output, verbatim=verbatim)
        deque(answers.lots, maxlen=0)

    results, chosen_by_name = answers.results, experiment.dataset.target_chosen_by_name
    # The steps of a comparison find the same leak, each with its own figure.
    leaks = [said for said in results[-1].messages if said.kind == "leak"]
    notes = [said for own in results for said in own.messages if not leaks or said.kind != "leak"]
    note(*dict.fromkeys(notes + leaks))
    if compare:
        blocks = comparison_blocks(results, candidates, chosen_by_name, model)
        printing.show(lambda: blocks + answers.preview, lambda: [own.as_dict() for own in results])
    else:
        (result,) = results
        printing.show(lambda: result.blocks(chosen_by_name) + answers.preview, result.as_dict)
    if output:
        note(tr("Wrote the rows and their predictions to {path}.", path=output))
