"""The commands that write a model: train, update and merge."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from tallybayes.cli.console import note, say, shortened
from tallybayes.cli.options import (
    DEFAULT_MODEL,
    DETECT,
    Data,
    FileOptions,
    Jobs,
    ModelFile,
    ModelOptions,
    ModelOutput,
    Scheduler,
)
from tallybayes.cli.reading import check_not_table, open_data, open_model, running
from tallybayes.errors import TallyError, counted, quoted

if TYPE_CHECKING:
    from tallybayes.learning.classic import Learned
    from tallybayes.model.model import Model

_NAMES_SHOWN = 8


def train(
    *data: Data,
    output: ModelOutput,
    model: ModelOptions = DEFAULT_MODEL,
    files: FileOptions = DETECT,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Learn a model from one or more tables.

    For example:

        tallybayes train customers.xlsx --target left -o churn.json
    """
    check_not_table(output, data)
    table = open_data(data, files)
    with running(jobs, scheduler) as runner:
        from tallybayes.io.file_inputs import with_file_source
        from tallybayes.learning.learners import learn

        settings = model.settings()
        learned = with_file_source(table, model.roles(), lambda it: learn(it, settings, runner))
    _finish(learned, output, chosen_by_name=model.target is None)


def update(
    model: ModelFile,
    /,
    *data: Data,
    output: ModelOutput,
    target: Annotated[
        str | None, Parameter(metavar="COL", help="The labels. By default, as in training.")
    ] = None,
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
    check_not_table(output, data)
    before, table = open_model(model), open_data(data, files)
    with running(jobs, scheduler) as runner:
        from tallybayes.io.file_inputs import Roles, with_file_source
        from tallybayes.learning import update as growing

        roles = Roles(target, weight)
        learned = with_file_source(
            table, roles, lambda source: growing.update(before, source, runner), before.schema
        )
    _finish(learned, output)


def merge(*models: ModelFile, output: ModelOutput) -> None:
    """Join classic models that were trained apart, as if trained on all their rows.

    For example:

        tallybayes merge north.json south.json -o all.json
    """
    if len(models) < 2:
        raise TallyError("merge needs two models or more.\nName the files that train wrote.")
    check_not_table(output, [])
    loaded = list(map(open_model, models))
    from tallybayes.learning import update as growing

    _finish(growing.merge(loaded, list(map(str, models))), output)


def _finish(learned: "Learned", output: Path, chosen_by_name: bool = False) -> None:
    from tallybayes.model.file import save_model

    model = learned.model
    save_model(model, output)
    note(*learned.notes)
    describe(model, chosen_by_name)
    by_kind: dict[str, list[str]] = {}
    for name, kind in (
        model.column_kinds | dict.fromkeys(model.schema.left_out, "left out")
    ).items():
        by_kind.setdefault(kind, []).append(name)
    for kind, names in by_kind.items():
        say(f"  {kind} ({len(names):,}): {_some(names)}")
    say(f"Saved {output}")


def describe(model: "Model", chosen_by_name: bool = False) -> None:
    """What the model predicts, and from how much."""
    from tallybayes.model.settings import Classic

    why = ", chosen by its name (--target names another)" if chosen_by_name else ""
    say(f"Target: {quoted(model.schema.target.name)}{why}")
    counts = Counter(dict(zip(model.classes, model.class_counts.tolist(), strict=True)))
    classes = [f"{shortened(label)} ({rows:,.10g})" for label, rows in counts.most_common()]
    say(f"{counted(model.rows, 'row')}, {counted(len(classes), 'class')}: {_some(classes)}")
    if isinstance(model.settings, Classic):
        learner = f"Classic model, alpha {model.settings.alpha:g}"
    else:
        pairs = {part for term in model.terms for part in term.parts() if len(part) > 1}
        learner = f"Tuned model, {counted(len(pairs), 'pair')}"
    say(f"{learner}, {counted(len(model.schema.used), 'column')}")


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(shortened(name, 60) for name in names[:_NAMES_SHOWN]) + more
