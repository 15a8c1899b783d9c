"""The parser: its commands, and its errors in our own words.

Only the command that is named is imported, and it imports the library only when it runs.
"""

from collections.abc import Sequence
from importlib import import_module
from typing import Literal, get_args, get_origin

import cyclopts
from cyclopts import App, Argument, CycloptsError, Parameter

from tallybayes.cli.reading import refuse_replacing_inputs
from tallybayes.errors import Message, TallyError, joined, not_found

# In the order of the help. Each is the function of that name, in a module of `cli`.
COMMANDS = (
    *("train", "predict", "evaluate", "check", "explain", "show", "report", "diagnose"),
    *("update", "merge", "export"),
)
_MODULE_OF = {"update": "train", "merge": "train"}


def parser(command: str) -> App:
    """The parser of one command's arguments. Help is drawn by `cli.help`, which translates it."""
    module = import_module(f"tallybayes.cli.{_MODULE_OF.get(command, command)}")
    return App(
        default_command=getattr(module, command),
        default_parameter=Parameter(negative=(), allow_leading_hyphen=False),
        group_parameters="Options",
        help_flags=[],
        version_flags=[],
        exit_on_error=False,
        print_error=False,
    )


def run_command(command: str, arguments: Sequence[str]) -> int:
    """Parse a command's arguments and run it. It may return an exit status."""
    if command not in COMMANDS:
        fault = Message(
            "no-such-command",
            "there is no command {name:q}.\nUse one of these: {commands}.",
            name=command,
            commands=joined(COMMANDS),
        )
        if command.startswith("-"):
            fault = Message("no-command", "name a command before {option}.", option=command)
        raise _usage_error(fault, "tallybayes")
    try:
        function, given, _ = parser(command).parse_args(arguments)
    except CycloptsError as error:
        raise _usage_error(_described(error), f"tallybayes {command}") from None
    refuse_replacing_inputs(command, given.arguments)
    return function(*given.args, **given.kwargs) or 0


def _usage_error(fault: Message, command: str) -> TallyError:
    return TallyError("usage", "{fault}\nSee `{command} --help`.", fault=fault, command=command)


def _described(fault: CycloptsError) -> Message:
    match fault:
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
        case cyclopts.CoercionError(argument=Argument() as own, token=cyclopts.Token() as token):
            return _wrong_value(_name(own), token.value, fault.target_type)
        case cyclopts.ValidationError(argument=Argument() as own, __cause__=TallyError() as cause):
            return cause.at(_name(own)).message
        case cyclopts.RepeatArgumentError(token=token):
            return Message("repeated-option", "{name} is given twice.", name=token.keyword)
        case cyclopts.UnusedCliTokensError(unused_tokens=words):
            return Message("extra-arguments", "there is no use for {words:list}.", words=words)
    return Message("bad-arguments", "the arguments cannot be read: {reason}", reason=fault)


def _name(argument: Argument) -> str:
    return argument.name if argument.field_info.is_keyword else placeholder(argument)


def placeholder(argument: Argument) -> str:
    """The word that stands for an argument's value, such as MODEL or skip|count."""
    if choices := argument.get_choices():
        return "|".join(choices)
    by_type = {int: "N", float: "X"}.get(argument.resolved_hint)
    return argument.parameter.metavar or by_type or argument.field_info.name.upper()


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
