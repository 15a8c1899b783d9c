"""Every message is translated. `python tools/translations.py` updates the catalogues."""

import ast
import gettext
import io
import re
import runpy
from pathlib import Path
from string import Formatter
from types import SimpleNamespace

import pytest
from babel.messages import mofile

from tallybayes.errors import NOUNS
from tallybayes.locale import FOLDER

translations = SimpleNamespace(
    **runpy.run_path(Path(__file__).parents[2] / "tools/translations.py")
)
PACKAGE, is_translated = translations.PACKAGE, translations.is_translated
read_catalogue, template_uses = translations.read_catalogue, translations.template_uses

every_language = pytest.mark.parametrize(
    "path", sorted({FOLDER / "zh.po", *FOLDER.glob("*.po")}), ids=lambda path: path.stem
)


@pytest.fixture(scope="module")
def messages():
    return translations.extract()


def forms(text):
    return [text] if isinstance(text, str) else list(text)


def fields(template):
    """A template's fields and flags. A language may write a count without our noun."""
    found = {
        (name, "," if spec in NOUNS else spec)
        for _, name, spec, _ in Formatter().parse(template)
        if name is not None
    }
    return found | set(re.findall(r"--[a-z]+(?:-[a-z]+)*", template))


def hidden_templates(source):
    """The lines on which a template is made in a way that extraction cannot see."""
    module = ast.parse(source)
    plain_strings = {
        ast.unparse(target)
        for node in ast.walk(module)
        if isinstance(node, ast.Assign) and holds_plain_text(node.value)
        for target in node.targets
    }

    def is_hidden(argument):
        match argument:
            case ast.IfExp():
                return is_hidden(argument.body) or is_hidden(argument.orelse)
            case ast.Subscript():
                return is_hidden(argument.value)
            case ast.Name():
                return argument.id in plain_strings
            case ast.Call(func=ast.Attribute(attr=method)):
                return hasattr(str, method)
        return argument is None or isinstance(argument, ast.JoinedStr | ast.BinOp)

    return [use.line for use in template_uses(module) if any(map(is_hidden, use.arguments))]


def holds_plain_text(value):
    match value:
        case ast.Dict(values=items) | ast.List(elts=items) | ast.Tuple(elts=items):
            return any(map(holds_plain_text, items))
    return isinstance(value, ast.JoinedStr) or any(translations.literals(value))


@pytest.mark.parametrize(
    ("source", "hidden"),
    [
        ('tr("a {b}", b=1)', False),
        ('T = translatable("a"); tr(T)', False),
        ('Message("kind", "a" if b else "c")', False),
        ('tr(f"a {b}")', True),
        ('Message("kind", "a" + b)', True),
        ('tr("a {}".format(b))', True),
        ('TallyError("only a text")', True),
        ('T = "a"; TallyError("kind", T)', True),
        ('T = {1: "a"}; tr(T[1])', True),
    ],
)
def test_a_template_that_is_not_a_literal_is_noticed(source, hidden):
    assert bool(hidden_templates(source)) == hidden


def test_every_template_is_a_literal():
    places = [
        f"{path.relative_to(PACKAGE)}:{line}"
        for path in sorted(PACKAGE.rglob("*.py"))
        for line in hidden_templates(path.read_text("utf-8"))
    ]
    assert not places, "\n".join(places)


def test_extraction_finds_each_kind_of_message(messages):
    for text in ("note: {message}", "{count} row", "Print JSON.", "The decimal mark.", "Columns"):
        assert text in messages
    assert any(file.endswith(".html") for message in messages for file, _ in message.locations)


def test_no_message_advises_single_quotes(messages):
    """Windows' cmd passes them on as part of the word."""
    texts = [text for message in messages for text in forms(message.id)]
    assert [text for text in texts if re.search(r"(^|[\s=(])'\S.*'", text)] == []


def test_a_new_language_is_one_file(messages, tmp_path):
    path = tmp_path / "fr.po"
    assert translations.update(path, messages) == len(messages)
    empty = 'msgid "Print JSON."\nmsgstr ""'
    path.write_text(path.read_text("utf-8").replace(empty, empty[:-1] + 'En JSON."'), "utf-8")
    assert translations.update(path, messages) == len(messages) - 1
    compiled = gettext.GNUTranslations(io.BytesIO(path.with_suffix(".mo").read_bytes()))
    assert compiled.gettext("Print JSON.") == "En JSON."


@every_language
def test_every_message_is_translated(path, messages):
    done = {message.id for message in read_catalogue(path) if is_translated(message)}
    left = [message.id for message in messages if message.id and message.id not in done]
    assert not left, f"{len(left)} messages have no translation, such as {left[:5]}"


@every_language
def test_translations_keep_their_fields_and_flags(path):
    wrong = [
        message.id
        for message in read_catalogue(path)
        if message.id and is_translated(message)
        if fields(forms(message.id)[-1]) != fields(forms(message.string)[-1])
    ]
    assert not wrong


@every_language
def test_the_compiled_catalogue_is_current(path):
    def contents(file):
        return {str(entry.id): entry.string for entry in mofile.read_mo(file) if entry.id}

    fresh = io.BytesIO()
    mofile.write_mo(fresh, read_catalogue(path))
    saved = path.with_suffix(".mo").read_bytes()
    assert contents(io.BytesIO(saved)) == contents(io.BytesIO(fresh.getvalue()))
