"""The modules import one another in one direction."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import ermopt

LAYERS = "instances", "formulations", "solvers"


def imports_that_run(node):
    if isinstance(node, ast.ImportFrom):
        yield node
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports_that_run(child)


def test_there_is_no_import_circle():
    root, imports = Path(ermopt.__file__).parent, {}
    folders = [
        root,
        *(Path(__import__(f"ermopt.{n}", fromlist=[n]).__file__).parent for n in LAYERS),
    ]
    for name, folder in zip(["ermopt", *(f"ermopt.{n}" for n in LAYERS)], folders, strict=True):
        for path in folder.rglob("*.py"):
            module = ".".join([name, *path.relative_to(folder).with_suffix("").parts])
            nodes = list(imports_that_run(ast.parse(path.read_text("utf-8"))))
            imports[module] = {
                m for n in nodes for a in n.names for m in (n.module, f"{n.module}.{a.name}")
            }
    assert "ermopt.formulations.problems.problem" in imports["ermopt.solvers.solve"]
    TopologicalSorter(imports).prepare()
