"""Imports run one way, so each part of the package can be read without the later ones."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import tallybayes

PACKAGE = Path(tallybayes.__file__).parent
# Each layer may import only itself and those before it.
LAYERS = [
    *("errors locale version", "display", "kernels", "data", "io", "text", "checks", "terms"),
    *("decisions ranking", "model", "explain", "export", "learning", "prediction diagnosis"),
    *("file_prediction", "evaluation", "report", "assessment", "estimators", "__init__"),
    *("cli", "__main__"),
]
HEIGHT = {name: height for height, layer in enumerate(LAYERS) for name in layer.split()}


def imports_of(source):
    """Each name that some source imports, even within a function, with its module."""
    modules = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "a relative import hides its layer"
            modules += [f"{node.module}.{alias.name}" for alias in node.names]
    return modules


def upward_imports(source, layer):
    modules = imports_of(source)
    imported = {name.split(".")[1] for name in modules if name.startswith("tallybayes.")}
    return {name for name in imported if HEIGHT.get(name, HEIGHT["__init__"]) > HEIGHT[layer]}


def test_no_module_imports_a_higher_layer():
    found = {}
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if higher := upward_imports(path.read_text(encoding="utf-8"), layer):
            found[str(path.relative_to(PACKAGE))] = higher
    assert found == {}


def test_no_imports_form_a_circle():
    paths = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in PACKAGE.rglob("*.py")
    }
    graph = {}
    for module, path in paths.items():
        names = imports_of(path.read_text(encoding="utf-8"))
        homes = {name if name in paths else name.rpartition(".")[0] for name in names}
        graph[module] = homes & paths.keys() - {module}
    assert len(list(TopologicalSorter(graph).static_order())) == len(paths)


@pytest.mark.parametrize(
    ("source", "higher"),
    [
        ("def later():\n    from tallybayes.model.model import Model", {"model"}),
        ("from tallybayes import io, NaiveBayes", {"io", "NaiveBayes"}),
        ("import tallybayes.cli, tallybayes.errors", {"cli"}),
    ],
)
def test_an_upward_import_is_found(source, higher):
    assert upward_imports(source, "data") == higher
