"""The help pages, in the user's language.

Commands are described in plain English, in their docstrings and parameters. Each text is looked
up in the catalogue when its page is drawn, and `help_texts` lists them all for translators.
"""

import inspect
from collections.abc import Iterator
from typing import NamedTuple

from cyclopts import App, Argument

from tallybayes.display.characters import text_width, wrapped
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


class _Page(NamedTuple):
    """A help page, in English."""

    usage: str
    summary: str
    examples: list[str]
    sections: dict[str, list[_Entry]]


def command_names(app: App) -> list[str]:
    return [name for name in app if not name.startswith("-")]


def help_page(app: App, command: str | None, width: int) -> str:
    """The help for a command, or with None for the whole program."""
    page = _program_page(app) if command is None else _command_page(app, command)
    width = min(width, _WIDEST_PAGE)
    lines = [tr("Usage: {usage}", usage=page.usage), ""]
    lines += wrapped(_translated(page.summary), width)
    lines += ["", tr(_EXAMPLES_FOLLOW), "", *page.examples]
    names = [entry.name for entries in page.sections.values() for entry in entries]
    name_width = max(len(name) for name in names if len(name) <= _WIDEST_NAME)
    for title, entries in page.sections.items():
        lines += ["", tr("{title}:", title=_translated(title))]
        for entry in entries:
            lines += _entry_lines(entry, name_width, width)
    return "\n".join(lines)


def help_texts(app: App) -> Iterator[tuple[str, str]]:
    """Every text that a help page translates, with the command or option that it describes."""
    for page in [_program_page(app), *(_command_page(app, name) for name in command_names(app))]:
        yield page.summary, page.usage
        for title, entries in page.sections.items():
            yield title, page.usage
            yield from ((entry.description, entry.name) for entry in entries)


def _translated(text: str) -> str:
    return catalogue().gettext(text) if text else ""


def _entry_lines(entry: _Entry, name_width: int, width: int) -> list[str]:
    description = _translated(entry.description)
    if entry.is_required:
        description = tr("{description} Required.", description=description)
    name = f"  {entry.name}".ljust(name_width + 2) + "  "
    indent = " " * (name_width + 4)
    first, *rest = wrapped(description, max(width - len(indent), _WIDEST_NAME))
    if text_width(name) > len(indent):
        return [name.rstrip(), *(indent + line for line in (first, *rest))]
    return [name + first, *(indent + line for line in rest)]


def _summary_and_examples(docstring: str) -> tuple[str, list[str]]:
    summary, _, examples = inspect.cleandoc(docstring).partition(_EXAMPLES_FOLLOW)
    return " ".join(summary.split()), examples.strip("\n").rstrip().splitlines()


def _common_entries() -> list[_Entry]:
    language = translatable("The language. By default, TALLYBAYES_LANG, or else the system's.")
    return [
        _Entry("--lang " + "|".join(languages()), language),
        _Entry("--help, -h", translatable("Show this help.")),
    ]


def _program_page(app: App) -> _Page:
    commands = [
        _Entry(name, _summary_and_examples(app[name].help)[0]) for name in command_names(app)
    ]
    version = _Entry("--version", translatable("Show the version."))
    sections = {translatable("Commands"): commands, _OPTIONS: [*_common_entries(), version]}
    return _Page("tallybayes COMMAND [OPTIONS]", *_summary_and_examples(app.help), sections)


def _command_page(app: App, command: str) -> _Page:
    collection = app[command].assemble_argument_collection(
        default_parameter=app.default_parameter, parse_docstring=True
    )
    usage = ["tallybayes", command]
    sections: dict[str, list[_Entry]] = {_ARGUMENTS: [], _OPTIONS: []}
    for argument in collection:
        if not argument.show or argument.children:
            continue
        description = " ".join((argument.parameter.help or "").split())
        if argument.is_positional_only() or argument.is_var_positional():
            usage.append(_in_usage(argument))
            sections[_ARGUMENTS].append(_Entry(placeholder(argument), description))
        else:
            entry = _Entry(_option_name(argument), description, argument.required)
            sections.setdefault(_section_title(argument), []).append(entry)
    sections[_OPTIONS] += _common_entries()
    summary, examples = _summary_and_examples(app[command].help)
    return _Page(" ".join([*usage, "[OPTIONS]"]), summary, examples, sections)


def _section_title(argument: Argument) -> str:
    """An option stands under the name of its group, if we have given it one."""
    (group,) = argument.parameter.group  # type: ignore[misc]
    return _OPTIONS if group.name == "Parameters" else group.name  # type: ignore[union-attr]


def placeholder(argument: Argument) -> str:
    """The word that stands for an argument's value, such as MODEL or skip|count."""
    if choices := argument.get_choices():
        return "|".join(choices)
    metavar = argument.parameter.metavar
    if argument.field_info.is_keyword and not metavar:
        return {int: "N", float: "X"}.get(argument.resolved_hint, argument.field_info.name.upper())
    return metavar or argument.field_info.name.upper()


def _in_usage(argument: Argument) -> str:
    if argument.is_var_positional():
        return f"{placeholder(argument)}..."
    return placeholder(argument) if argument.required else f"[{placeholder(argument)}]"


def _option_name(argument: Argument) -> str:
    names = ", ".join(argument.names)
    takes_value = argument.resolved_hint is not bool
    return f"{names} {placeholder(argument)}" if takes_value else names
