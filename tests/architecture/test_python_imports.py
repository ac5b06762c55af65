"""The packages of the `rocefuzz` command form layers, and its modules have no import cycle."""

import ast
import graphlib
import importlib.util
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2] / "triage"
#: A package imports only from those before it.
LAYERS = [
    "support",
    "reports",
    "render",
    "running",
    "corpus",
    "findings",
    "campaign",
    "slurm",
    "captures",
    "export",
    "comparison",
    "exec",
    "commands",
]
FILES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in SOURCE.glob("rocefuzz/**/*.py")
}


def imports_of(path):
    """Our modules that a file imports, also within a function."""
    package = ".".join(path.parent.relative_to(SOURCE).parts)
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                yield f"{base}.{alias.name}" if f"{base}.{alias.name}" in FILES else base


@pytest.fixture(scope="module")
def graph():
    return {name: FILES.keys() & set(imports_of(path)) for name, path in FILES.items()}


def test_no_modules_import_each_other(graph):
    assert "rocefuzz.slurm.fuzzing" in graph["rocefuzz.slurm.task"]
    graphlib.TopologicalSorter(graph).prepare()


def test_only_the_entry_points_lie_outside_the_packages():
    names = {name.split(".")[1] for name in FILES if "." in name}
    assert names == {*LAYERS, "cli", "compiler", "__main__"}


@pytest.mark.parametrize("depth, layer", enumerate(LAYERS))
def test_a_package_uses_only_those_below_it(graph, depth, layer):
    members = [name for name in graph if name.split(".")[1:2] == [layer]]
    used = {other.split(".")[1] for name in members for other in graph[name] if "." in other}
    assert members and used <= set(LAYERS[: depth + 1])
