"""The commands. Each imports the library when it runs, so that help is instant."""

from collections.abc import Callable

from cyclopts import App, Parameter

from tallybayes.cli import check, evaluate, explain, export, predict, report, show, train


def _version() -> str:
    from importlib.metadata import version

    return version("tallybayes")


app = App(
    name="tallybayes",
    help="""Naive Bayes for real tables.

    For example:

        tallybayes train wine.csv -o wine.json
        tallybayes predict wine.json new.csv
    """,
    version=_version,
    # Help is drawn by `cli.help`, which translates it.
    help_flags=[],
    default_parameter=Parameter(negative=(), allow_leading_hyphen=False),
    result_action="return_value",
    exit_on_error=False,
    print_error=False,
    suppress_keyboard_interrupt=False,
)

_COMMANDS: list[Callable[..., None]] = [
    train.train,
    predict.predict,
    evaluate.evaluate,
    check.check,
    explain.explain,
    show.show,
    report.report,
    train.update,
    train.merge,
    export.export,
]
for command in _COMMANDS:
    app.command(command)
