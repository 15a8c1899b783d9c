"""A tool for translators, which brings the catalogues in `locale/` up to date. It needs Babel.

    python tools/translations.py         # every language that has a .po file
    python tools/translations.py fr      # start a new language

It finds the messages in the source, the help pages and the report's templates. It adds the new ones
to each `.po` file, drops those that are gone, and compiles the `.mo` file that the program reads.
Run it, fill in the empty `msgstr` lines, and run it again.
"""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jinja2
from babel.messages import Catalog, Message, mofile, pofile
from jinja2.ext import extract_from_ast

from tallybayes.cli.app import COMMANDS
from tallybayes.cli.help import help_page
from tallybayes.locale import FOLDER

PACKAGE = FOLDER.parent
# The callables that take templates, and the positions of those arguments.
TEMPLATE_POSITIONS = {
    "tr": (0,),
    "translatable": (0,),
    "Message": (1,),
    "TallyError": (1,),
    "Plural": (0, 1),
}


class TemplateUse(NamedTuple):
    """A call that takes a template, or the singular and plural of one."""

    line: int
    # An argument that the call lacks is None.
    arguments: list[ast.expr | None]


def template_uses(module: ast.Module) -> Iterator[TemplateUse]:
    for call in ast.walk(module):
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name):
            given = dict(enumerate(call.args))
            if positions := TEMPLATE_POSITIONS.get(call.func.id):
                yield TemplateUse(call.lineno, [given.get(position) for position in positions])


def literals(argument: ast.expr | None) -> list[str]:
    """The text of a string literal, or of both sides of `"a" if test else "b"`."""
    match argument:
        case ast.Constant(value=str() as text):
            return [text]
        case ast.IfExp(body=first, orelse=second):
            return literals(first) + literals(second)
    return []


def _in_python(path: Path) -> Iterator[str | tuple[str, ...]]:
    uses = template_uses(ast.parse(path.read_text("utf-8")))
    for use in sorted(uses, key=lambda use: use.line):
        for forms in zip(*map(literals, use.arguments), strict=False):
            yield forms[0] if len(forms) == 1 else forms


def _in_page(path: Path) -> Iterator[str]:
    page = jinja2.Environment().parse(path.read_text("utf-8"))
    for _, _, texts in extract_from_ast(page, gettext_functions=["tr"], babel_style=False):
        if isinstance(texts, tuple) and texts[0]:
            yield texts[0]


def _in_help(command: str | None) -> list[str]:
    """The texts that a help page looks up when it is drawn."""
    texts = []

    def record(text: str) -> str:
        texts.append(text)
        return text

    help_page(command, 80, record)
    return texts


def extract() -> Catalog:
    """Every message, with the files that use it."""
    found = Catalog()
    for pattern, messages_in in (("*.py", _in_python), ("*.html", _in_page)):
        for path in sorted(PACKAGE.rglob(pattern)):
            for message in filter(None, messages_in(path)):
                found.add(message, locations=[(path.relative_to(PACKAGE).as_posix(), 0)])
    for command in [None, *COMMANDS]:
        for text in _in_help(command):
            found.add(text, auto_comments=[f"Help for {command or 'tallybayes'}"])
    return found


def read_catalogue(path: Path) -> Catalog:
    with path.open("rb") as file:
        return pofile.read_po(file, abort_invalid=True)


def is_translated(message: Message) -> bool:
    forms = message.string if message.pluralizable else [message.string]
    return all(forms or [""]) and not message.fuzzy


def update(path: Path, messages: Catalog) -> int:
    """Update one `.po` file and compile it. Returns how many messages are left to translate."""
    if path.exists():
        catalogue = read_catalogue(path)
    else:
        catalogue = Catalog(path.stem, project="tallybayes", header_comment="", fuzzy=False)
    catalogue.update(messages, no_fuzzy_matching=True, update_creation_date=False)
    for message in catalogue:
        # Babel takes the percent sign in "{share:.0%} of" for an old-style format.
        message.flags.discard("python-format")
    with path.open("wb") as file:
        pofile.write_po(file, catalogue, width=100, ignore_obsolete=True, include_lineno=False)
    with path.with_suffix(".mo").open("wb") as file:
        mofile.write_mo(file, catalogue)
    return sum(not is_translated(message) for message in catalogue if message.id)


def main(codes: list[str]) -> None:
    messages = extract()
    for path in [FOLDER / f"{code}.po" for code in codes] or sorted(FOLDER.glob("*.po")):
        print(f"{path}: {len(messages):,} messages, {update(path, messages):,} left to translate")


if __name__ == "__main__":
    main(sys.argv[1:])
