"""What a lesson's code defines and computes, so that tests can question it."""

import ast
from pathlib import Path
from types import SimpleNamespace

import nbformat


def variables_of(lesson):
    """Every variable of the untouched notebook with this name, after a full-size run."""
    names = {"__name__": "__main__"}
    path = Path(__file__).parents[2] / "notebooks" / f"{lesson}.ipynb"
    for cell in nbformat.read(path, as_version=4).cells:
        if cell.cell_type == "code":
            exec(cell.source, names)
    return SimpleNamespace(**names)


def definitions(source, assignments=False):
    """The code of each top-level function and class, without the annotations of functions."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
    found = {node.name: node for node in tree.body if hasattr(node, "name")}
    if assignments:
        found |= {ast.unparse(n.targets[0]): n for n in tree.body if isinstance(n, ast.Assign)}
    return {name: ast.unparse(node) for name, node in found.items()}
