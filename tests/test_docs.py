"""The examples in the docs and docstrings run, and print what they say."""

import doctest
import importlib
import pkgutil
import re
import shlex
import shutil
from pathlib import Path

import pytest

import tallybayes
from tallybayes.errors import tr
from tallybayes.locale import ENGLISH, LANGUAGE_VARIABLE, languages
from tallybayes.locale.choice import using_language

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "examples/README.md"])
LENIENT = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
EXAMPLE = re.compile(r"^```(console|pycon)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def text_of(page):
    return page.read_text("utf-8")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def language_of(page):
    """Translated pages are named as README.zh.md is, or stand in a folder such as docs/zh."""
    words = re.split(r"[./]", name_of(page))
    return next((word for word in words if word in languages()), ENGLISH)


def check_python(block, page, names):
    """Run a `pycon` block with the names that earlier blocks made, and add its own to them."""
    example = doctest.DocTestParser().get_doctest(block, names, page.name, str(page), 0)
    assert not doctest.DocTestRunner(optionflags=LENIENT).run(example, clear_globs=False).failed
    names.update(example.globs)


def check_commands(block, cli):
    """Run a `console` block. A command that is shown with an error must fail with it."""
    for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
        command, wanted = step.split("\n", 1)
        program, *arguments = shlex.split(command)
        assert program == "tallybayes"
        if wanted.startswith(tr("error: {message}", message="")):
            printed = cli(*arguments, status=2).err
        else:
            printed = cli(*arguments).out
        # A line of dots stands for any lines, or none.
        wanted = re.sub(r"(\s*^\.\.\.$)+\s*", "...", wanted, flags=re.MULTILINE)
        assert doctest.OutputChecker().check_output(wanted, printed, LENIENT), printed


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(text_of(page))], ids=name_of
)
def test_examples(page, cli, monkeypatch):
    shutil.copytree(ROOT / "examples", "examples")
    monkeypatch.setenv(LANGUAGE_VARIABLE, language_of(page))
    names = {}
    # Whatever language an example chooses is forgotten afterwards.
    with using_language(None):
        for syntax, block in EXAMPLE.findall(text_of(page)):
            if syntax == "pycon":
                check_python(block, page, names)
            else:
                check_commands(block, cli)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", text_of(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            assert anchor in anchors_of(target)


def test_docstrings():
    names = [module.name for module in pkgutil.walk_packages(tallybayes.__path__, "tallybayes.")]
    modules = [importlib.import_module(name) for name in names if "__main__" not in name]
    failed, tried = map(sum, zip(*map(doctest.testmod, modules), strict=True))
    assert tried
    assert not failed
