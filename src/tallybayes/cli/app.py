"""The parser: its commands, and its errors in our own words.

Each command imports the library only when it runs, so that help is instant.
"""

from collections.abc import Callable, Sequence
from typing import Literal, get_args, get_origin

import cyclopts
from cyclopts import App, Argument, CycloptsError, Parameter

import tallybayes
from tallybayes.cli import check, diagnose, evaluate, explain, export, predict, report, show, train
from tallybayes.cli.help import command_names, placeholder
from tallybayes.cli.reading import sparing_inputs
from tallybayes.errors import Message, TallyError, not_found
from tallybayes.locale.wording import joined

app = App(
    name="tallybayes",
    help="""Naive Bayes for real tables.

    For example:

        tallybayes train wine.csv -o wine.json
        tallybayes predict wine.json new.csv
    """,
    version=lambda: tallybayes.__version__,
    # Help is drawn by `cli.help`, which translates it.
    help_flags=[],
    default_parameter=Parameter(negative=(), allow_leading_hyphen=False),
    result_action="return_value",
    exit_on_error=False,
    print_error=False,
    suppress_keyboard_interrupt=False,
)

_COMMANDS: list[Callable[..., int | None]] = [
    train.train,
    predict.predict,
    evaluate.evaluate,
    check.check,
    explain.explain,
    show.show,
    report.report,
    diagnose.diagnose,
    train.update,
    train.merge,
    export.export,
]
for command in _COMMANDS:
    app.command(sparing_inputs(command))


def run_command(arguments: Sequence[str]) -> int:
    """Parse the arguments and run their command, which may return an exit status."""
    try:
        return app(list(arguments)) or 0
    except CycloptsError as fault:
        command = " ".join(["tallybayes", *(fault.command_chain or ())])
        raise TallyError(
            "usage", "{fault}\nSee `{command} --help`.", fault=_described(fault), command=command
        ) from None


def _described(fault: CycloptsError) -> Message:
    match fault:
        case cyclopts.UnknownCommandError(unused_tokens=[word, *_], app=cyclopts.App() as app):
            if word.startswith("-"):
                return Message("no-command", "name a command before {option}.", option=word)
            return Message(
                "no-such-command",
                "there is no command {name:q}.\nUse one of these: {commands}.",
                name=word,
                commands=joined(command_names(app)),
            )
        case cyclopts.UnknownOptionError(token=token, argument_collection=arguments):
            flags = [name for argument in arguments for name in argument.names if "--" in name]
            return not_found("option", token.keyword or token.value, [*flags, "--lang"]).message
        case cyclopts.MissingArgumentError(argument=Argument() as argument, keyword=None):
            return Message("missing-argument", "{name} is required.", name=_name(argument))
        case cyclopts.MissingArgumentError(keyword=flag):
            return Message(
                "missing-value",
                "{name} needs a value. If the value starts with a minus sign, write {name}=VALUE.",
                name=flag,
            )
        case cyclopts.CoercionError(
            argument=Argument() as argument, token=cyclopts.Token() as token
        ):
            return _wrong_value(_name(argument), token.value, fault.target_type)
        case cyclopts.ValidationError(
            argument=Argument() as argument, __cause__=TallyError() as cause
        ):
            return cause.at(_name(argument)).message
        case cyclopts.RepeatArgumentError(token=token):
            return Message("repeated-option", "{name} is given twice.", name=token.keyword)
        case cyclopts.UnusedCliTokensError(unused_tokens=words):
            return Message("extra-arguments", "there is no use for {words:list}.", words=words)
    return Message("bad-arguments", "the arguments cannot be read: {reason}", reason=fault)


def _name(argument: Argument) -> str:
    return argument.name if argument.field_info.is_keyword else placeholder(argument)


def _wrong_value(name: str, value: str, wanted: object) -> Message:
    fields = {"name": name, "value": value}
    if get_origin(wanted) is Literal:
        return Message(
            "wrong-value",
            "{name} cannot be {value:q}. Use one of {choices:list}.",
            choices=get_args(wanted),
            **fields,
        )
    if wanted is int:
        return Message("wrong-value", "{name} needs a whole number, not {value:q}.", **fields)
    if wanted is float:
        return Message("wrong-value", "{name} needs a number, not {value:q}.", **fields)
    return Message("wrong-value", "{name} cannot be {value:q}.", **fields)
