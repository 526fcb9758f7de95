"""Imports point one way, and nothing evaluates text."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import derive

PACKAGE = Path(derive.__file__).parent
LAYERS = [
    "__main__",
    "__init__",
    "cli",
    "api",
    "rendering",
    "data",
    "fitting",
    "codegen",
    "runtime",
    "checker",
    "inference",
    "estimation",
    "derivation",
    "models",
    "distributions",
    "printing",
    "display",
    "algebra",
    "ir",
    "syntax",
    "files",
    "limits",
    "errors",
]
ANNOTATIONS = ("annotation", "returns")
SOURCES = {
    path.relative_to(PACKAGE): ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py")
}


def get_layer(path):
    return path.parts[0].removesuffix(".py")


def iter_imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_nothing_above_it(layer):
    above = set(LAYERS[: LAYERS.index(layer)])
    violations = [
        f"{path}: {name}"
        for path, tree in SOURCES.items()
        for name in iter_imports(tree)
        if get_layer(path) == layer and name.startswith("derive.") and name.split(".")[1] in above
    ]
    assert violations == []


def get_module_name(path):
    return ".".join(("derive", *path.with_suffix("").parts)).removesuffix(".__init__")


def remove_typing_imports(tree):
    """Return `tree` without the imports whose names occur only in annotations."""
    annotations = (getattr(node, key, None) for node in ast.walk(tree) for key in ANNOTATIONS)
    in_annotations = {id(node) for each in filter(None, annotations) for node in ast.walk(each)}
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    used = {node.id for node in names if id(node) not in in_annotations}

    def is_needed(node):
        is_lazy = getattr(node, "is_lazy", False)
        return not is_lazy or any((alias.asname or alias.name) in used for alias in node.names)

    return ast.Module(list(filter(is_needed, tree.body)))


def build_import_graph():
    """Map each module to those that it imports when it runs, in functions and lazily too."""
    modules = {get_module_name(path): remove_typing_imports(tree) for path, tree in SOURCES.items()}

    def resolve(name):
        return name if name in modules else name.rpartition(".")[0]

    return {
        module: {resolve(name) for name in iter_imports(tree)} & modules.keys() - {module}
        for module, tree in modules.items()
    }


def test_modules_have_no_import_cycle():
    graph = build_import_graph()
    assert len(list(TopologicalSorter(graph).static_order())) == len(SOURCES)


def test_every_module_belongs_to_a_layer():
    assert {get_layer(path) for path in SOURCES} == set(LAYERS)


@pytest.mark.parametrize("layer", ["estimation", "inference", "models", "distributions"])
def test_derivation_code_does_not_import_latex_printer(layer):
    trees = [tree for path, tree in SOURCES.items() if get_layer(path) == layer]
    names = {name for tree in trees for name in iter_imports(tree)}
    printers = {name for name in names if name.startswith("derive.printing.")}
    assert {name for name in printers if not name.startswith("derive.printing.text.")} == set()


def test_syntax_does_not_import_sympy():
    trees = [tree for path, tree in SOURCES.items() if get_layer(path) == "syntax"]
    assert not [name for tree in trees for name in iter_imports(tree) if name.startswith("sympy")]


def test_no_text_is_evaluated():
    forbidden = {"eval", "sympify", "parse_expr", "parse_latex"}
    calls = [
        f"{path}:{node.lineno}"
        for path, tree in SOURCES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) in forbidden
    ]
    assert calls == []
