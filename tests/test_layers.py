"""Data moves one way, and so do imports. `docs/architecture.md` explains the order."""

import ast
from pathlib import Path

import cafe_adapters

PACKAGE = Path(cafe_adapters.__file__).parent
MAY_NOT_IMPORT = {
    "design": "adapters execution rating store analysis reporting tracking",
    "files": "design adapters execution rating store analysis reporting tracking",
    "store": "adapters execution rating analysis reporting tracking",
    "adapters": "rating store analysis reporting tracking",
    "execution": "analysis reporting tracking",
    "rating": "reporting tracking",
    "analysis": "files adapters execution rating store reporting tracking",
    "reporting": "adapters execution tracking",
    "tracking": "adapters execution",
}
JOINERS = "study result human review audit comparison diagnosis cli"


def imports(node):
    """The modules that a file imports when it runs, which leaves out those only for typing."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from imports(child)


def test_no_import_runs_against_the_flow():
    wrong = []
    for file in PACKAGE.rglob("*.py"):
        layer = file.relative_to(PACKAGE).parts[0]
        barred = f"{MAY_NOT_IMPORT[layer]} {JOINERS}".split() if layer in MAY_NOT_IMPORT else []
        for name in imports(ast.parse(file.read_text(encoding="utf-8"))):
            top, second, *_ = f"{name}.".split(".")
            if (top == "cafe_adapters" and second in barred) or (
                top == "mlflow" and layer != "tracking"
            ):
                wrong.append(f"{file.relative_to(PACKAGE)} imports {name}")
    assert wrong == []
