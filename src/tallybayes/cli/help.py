"""The help pages, in the user's language.

Commands are described in plain English, in their docstrings and parameters. Each text is looked
up in the catalogue when its page is drawn.
"""

import inspect
from collections.abc import Callable

from tallybayes.cli.app import COMMANDS, parser, placeholder
from tallybayes.display import wrapped
from tallybayes.errors import tr, translatable
from tallybayes.locale import languages

_PROGRAM = """Naive Bayes for real tables.

For example:

    tallybayes train wine.csv -o wine.json
    tallybayes predict wine.json new.csv
"""
_EXAMPLES_FOLLOW = translatable("For example:")
_WIDEST_PAGE = 100
# A longer name gets a line of its own, above its description.
_WIDEST_NAME = 24

Translate = Callable[[str], str]
# Under each title, the description of each name.
_Sections = dict[str, dict[str, str]]


def help_page(command: str | None, width: int, translate: Translate) -> str:
    """The help for a command, or with None for the whole program."""
    width = min(width, _WIDEST_PAGE)
    usage, sections = _of_command(command, translate) if command else _of_program(translate)
    sections[tr("Options")] |= {
        "--lang " + "|".join(languages()): tr(
            "The language. By default, TALLYBAYES_LANG, or else the system's."
        ),
        "--help, -h": tr("Show this help."),
    }
    summary, examples = _summary_and_examples(command)
    lines = [tr("Usage: {usage}", usage=f"tallybayes {usage} [OPTIONS]"), ""]
    lines += [*wrapped(translate(summary), width), "", tr(_EXAMPLES_FOLLOW), "", examples]
    lengths = (len(name) for entries in sections.values() for name in entries)
    indent = 4 + max(length for length in lengths if length <= _WIDEST_NAME)
    for title, entries in sections.items():
        lines += ["", tr("{title}:", title=title)]
        for name, description in entries.items():
            beside = wrapped(description, max(width - indent, _WIDEST_NAME))
            first = beside.pop(0) if len(name) <= _WIDEST_NAME else ""
            lines.append((f"  {name}".ljust(indent) + first).rstrip())
            lines += [" " * indent + line for line in beside]
    return "\n".join(lines)


def _summary_and_examples(command: str | None) -> tuple[str, str]:
    docstring = inspect.cleandoc(parser(command).help) if command else _PROGRAM
    summary, _, examples = docstring.partition(_EXAMPLES_FOLLOW)
    return " ".join(summary.split()), examples.strip("\n")


def _of_program(translate: Translate) -> tuple[str, _Sections]:
    summaries = {name: translate(_summary_and_examples(name)[0]) for name in COMMANDS}
    options = {"--version": tr("Show the version.")}
    return "COMMAND", {tr("Commands"): summaries, tr("Options"): options}


def _of_command(command: str, translate: Translate) -> tuple[str, _Sections]:
    """How it is called, and what it takes."""
    arguments = parser(command).assemble_argument_collection(parse_docstring=True)
    usage = command
    sections: _Sections = {tr("Arguments"): {}, tr("Options"): {}}
    for argument in (own for own in arguments if own.show and not own.children):
        text, value = (
            translate(" ".join(str(argument.parameter.help).split())),
            placeholder(argument),
        )
        if not argument.field_info.is_keyword:
            sections[tr("Arguments")][value] = text
            once = f" {value}" if argument.required else f" [{value}]"
            usage += f" {value}..." if argument.is_var_positional() else once
            continue
        name = ", ".join(argument.names) + ("" if argument.resolved_hint is bool else f" {value}")
        if argument.required:
            text = tr("{description} Required.", description=text)
        title = translate(argument.parameter.group[0].name)  # type: ignore[index]
        sections.setdefault(title, {})[name] = text
    return usage, sections
