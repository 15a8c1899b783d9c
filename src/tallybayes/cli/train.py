"""The commands that write a model: train, update and merge."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from tallybayes.cli.console import note, print_blocks
from tallybayes.cli.options import (
    DEFAULT_MODEL,
    DETECT,
    Data,
    FileOptions,
    Jobs,
    Labels,
    ModelFile,
    ModelOptions,
    ModelOutput,
    Scheduler,
)
from tallybayes.cli.reading import check_output_file, open_data, open_model, running
from tallybayes.display import Paragraph
from tallybayes.errors import TallyError, tr

if TYPE_CHECKING:
    from tallybayes.learning.classic import Learned


def train(
    *data: Data,
    output: ModelOutput,
    time: Annotated[
        str | None,
        Parameter(
            metavar="COL",
            help="The date or number that orders the rows. It gives no evidence, unless --kind "
            "names it, so this is the model that evaluate --time measures.",
        ),
    ] = None,
    model: ModelOptions = DEFAULT_MODEL,
    files: FileOptions = DETECT,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Learn a model from one or more tables.

    For example:

        tallybayes train customers.xlsx --target left -o churn.json
    """
    if model.classic and model.related not in (None, "none"):
        raise model.misplaced("related")
    check_output_file(output, "model")
    table = open_data(data, files, labels=model.labels, needs_labels=model.target is None)
    with running(jobs, scheduler) as runner:
        from tallybayes.io.file_inputs import with_file_source
        from tallybayes.learning.learners import learn

        settings, roles = model.settings(), model.roles()
        if time:
            from tallybayes.evaluation.files import roles_in_time

            roles = roles_in_time(table, roles, time)
        learned = with_file_source(table, roles, lambda source: learn(source, settings, runner))
    is_marked_in_file = table.sources[0].target is not None
    _finish(learned, output, chosen_by_name=model.target is None and not is_marked_in_file)


def update(
    model: ModelFile,
    /,
    *data: Data,
    output: ModelOutput,
    target: Annotated[
        str | None, Parameter(metavar="COL", help="The labels. By default, as in training.")
    ] = None,
    labels: Labels = None,
    weight: Annotated[
        str | None, Parameter(metavar="COL", help="The row weights. By default, as in training.")
    ] = None,
    files: FileOptions = DETECT,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Add rows to a saved model. They may bring new classes and categories.

    For example:

        tallybayes update churn.json march.csv -o churn.json
    """
    check_output_file(output, "model")
    before = open_model(model)
    table = open_data(data, files, like=before.schema, labels=labels)
    with running(jobs, scheduler) as runner:
        from tallybayes.io.file_inputs import Roles, with_file_source
        from tallybayes.learning.update import update as add_rows

        learned = add_rows(before, partial(with_file_source, table, Roles(target, weight)), runner)
    _finish(learned, output)


def merge(*models: ModelFile, output: ModelOutput) -> None:
    """Join classic models that were trained apart, as if trained on all their rows.

    For example:

        tallybayes merge north.json south.json -o all.json
    """
    if len(models) < 2:
        raise TallyError(
            "too-few-models", "merge needs two models or more.\nName the files that train wrote."
        )
    check_output_file(output, "model")
    loaded = list(map(open_model, models))
    from tallybayes.learning.update import merge as merge_models

    _finish(merge_models(loaded, list(map(str, models))), output)


def _finish(learned: "Learned", output: Path, chosen_by_name: bool = False) -> None:
    """Save the model, and say what it is."""
    from tallybayes.explain.description import columns_by_kind, headline
    from tallybayes.model.file import save_model

    model = learned.model
    save_model(model, output)
    note(*learned.notes)
    saved = tr("Saved {path}", path=output)
    print_blocks([Paragraph(*headline(model, chosen_by_name), *columns_by_kind(model), saved)])
