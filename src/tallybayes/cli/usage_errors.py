"""The parser's errors as our own, so that they are translated and name a remedy."""

from typing import Literal, get_args, get_origin

import cyclopts
from cyclopts import Argument, CycloptsError

from tallybayes.cli.help import command_names, placeholder
from tallybayes.errors import Message, TallyError, not_found
from tallybayes.locale.wording import joined


def usage_error(fault: CycloptsError) -> TallyError:
    """What is wrong with the arguments, and where the help for them is."""
    command = " ".join(["tallybayes", *(fault.command_chain or ())])
    return TallyError(
        "usage", "{fault}\nSee `{command} --help`.", fault=_described(fault), command=command
    )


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
            return needs_value(str(flag))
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


def needs_value(flag: str) -> Message:
    return Message(
        "missing-value",
        "{name} needs a value. If the value starts with a minus sign, write {name}=VALUE.",
        name=flag,
    )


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
