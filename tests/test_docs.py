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

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md"), ROOT / "examples" / "README.md"])
LENIENT = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
EXAMPLE = re.compile(r"^```(console|pycon)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def text_of(page):
    return page.read_text("utf-8")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(text_of(page))], ids=lambda page: page.name
)
def test_examples(page, cli):
    shutil.copytree(ROOT / "examples", "examples")
    names = {}
    for language, block in EXAMPLE.findall(text_of(page)):
        if language == "pycon":
            example = doctest.DocTestParser().get_doctest(block, names, page.name, str(page), 0)
            runner = doctest.DocTestRunner(optionflags=LENIENT)
            assert not runner.run(example, clear_globs=False).failed
            names = example.globs
            continue
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, wanted = step.split("\n", 1)
            program, *arguments = shlex.split(command)
            assert program == "tallybayes"
            printed = cli(*arguments).out
            # A line of dots stands for any lines, or none.
            wanted = re.sub(r"\s*^\.\.\.$\s*", "...", wanted, flags=re.MULTILINE)
            assert doctest.OutputChecker().check_output(wanted, printed, LENIENT), printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings
            ]


def test_docstrings():
    found = pkgutil.walk_packages(tallybayes.__path__, "tallybayes.")
    modules = [importlib.import_module(it.name) for it in found if "__main__" not in it.name]
    failed, tried = map(sum, zip(*map(doctest.testmod, modules), strict=True))
    assert tried
    assert not failed
