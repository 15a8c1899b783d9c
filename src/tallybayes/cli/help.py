"""The help pages, in the user's language.

Commands are described in plain English, in their docstrings and parameters. Each text is looked
up in the catalogue when its page is drawn.
"""

import inspect
from collections.abc import Callable
from typing import NamedTuple

from cyclopts import App, Argument

from tallybayes.display.characters import wrapped
from tallybayes.locale import catalogue, languages
from tallybayes.locale.wording import tr, translatable

_EXAMPLES_FOLLOW = translatable("For example:")
_ARGUMENTS, _OPTIONS = translatable("Arguments"), translatable("Options")
_WIDEST_PAGE = 100
# A longer name gets a line of its own, above its description.
_WIDEST_NAME = 24


class _Entry(NamedTuple):
    name: str
    description: str
    is_required: bool = False


def command_names(app: App) -> list[str]:
    return [name for name in app if not name.startswith("-")]


def help_page(
    app: App, command: str | None, width: int, translate: Callable[[str], str] | None = None
) -> str:
    """The help for a command, or with None for the whole program."""
    translate, width = translate or catalogue().gettext, min(width, _WIDEST_PAGE)
    usage, sections = _of_program(app) if command is None else _of_command(app, command)
    summary, examples = _summary_and_examples(app[command].help if command else app.help)
    lines = [tr("Usage: {usage}", usage=f"tallybayes {usage} [OPTIONS]"), ""]
    lines += [*wrapped(translate(summary), width), "", tr(_EXAMPLES_FOLLOW), "", examples]
    names = [entry.name for entries in sections.values() for entry in entries]
    indent = 4 + max(len(name) for name in names if len(name) <= _WIDEST_NAME)
    for title, entries in sections.items():
        lines += ["", tr("{title}:", title=translate(title))]
        for name, english, is_required in entries:
            description = translate(english) if english else ""
            if is_required:
                description = tr("{description} Required.", description=description)
            beside = wrapped(description, max(width - indent, _WIDEST_NAME))
            first = beside.pop(0) if len(name) <= _WIDEST_NAME else ""
            lines.append((f"  {name}".ljust(indent) + first).rstrip())
            lines += [" " * indent + line for line in beside]
    return "\n".join(lines)


def _summary_and_examples(docstring: str) -> tuple[str, str]:
    summary, _, examples = inspect.cleandoc(docstring).partition(_EXAMPLES_FOLLOW)
    return " ".join(summary.split()), examples.strip("\n").rstrip()


def _common_entries() -> list[_Entry]:
    language = translatable("The language. By default, TALLYBAYES_LANG, or else the system's.")
    return [
        _Entry("--lang " + "|".join(languages()), language),
        _Entry("--help, -h", translatable("Show this help.")),
    ]


def _of_program(app: App) -> tuple[str, dict[str, list[_Entry]]]:
    commands = [
        _Entry(name, _summary_and_examples(app[name].help)[0]) for name in command_names(app)
    ]
    options = [*_common_entries(), _Entry("--version", translatable("Show the version."))]
    return "COMMAND", {translatable("Commands"): commands, _OPTIONS: options}


def _of_command(app: App, command: str) -> tuple[str, dict[str, list[_Entry]]]:
    """How it is called, and its entries under their titles."""
    arguments = app[command].assemble_argument_collection(
        default_parameter=app.default_parameter, parse_docstring=True
    )
    usage = command
    sections: dict[str, list[_Entry]] = {_ARGUMENTS: [], _OPTIONS: []}
    for argument in (own for own in arguments if own.show and not own.children):
        description, value = (
            " ".join((argument.parameter.help or "").split()),
            placeholder(argument),
        )
        if argument.is_var_positional() or argument.is_positional_only():
            sections[_ARGUMENTS].append(_Entry(value, description))
            once = f" {value}" if argument.required else f" [{value}]"
            usage += f" {value}..." if argument.is_var_positional() else once
        else:
            name = ", ".join(argument.names) + (
                "" if argument.resolved_hint is bool else f" {value}"
            )
            # An option stands under the name of its group, if we have given it one.
            group = argument.parameter.group[0].name  # type: ignore[index]
            entries = sections.setdefault(_OPTIONS if group == "Parameters" else group, [])
            entries.append(_Entry(name, description, argument.required))
    sections[_OPTIONS] += _common_entries()
    return usage, sections


def placeholder(argument: Argument) -> str:
    """The word that stands for an argument's value, such as MODEL or skip|count."""
    if choices := argument.get_choices():
        return "|".join(choices)
    metavar = argument.parameter.metavar
    if argument.field_info.is_keyword and not metavar:
        return {int: "N", float: "X"}.get(argument.resolved_hint, argument.field_info.name.upper())
    return metavar or argument.field_info.name.upper()
