"""The shape of the package. The order of its layers is checked by import-linter."""

import ast
import graphlib
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import leastwise as lw

ROOT = Path(lw.__file__).parent
TREES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text("utf-8")
    )
    for path in ROOT.rglob("*.py")
}


def imports(tree):
    """Wherever they stand: at the top, inside a function, or for type checking."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield name if (name := f"{node.module}.{alias.name}") in TREES else node.module
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_no_modules_import_each_other_in_a_circle():
    graph = {name: set(imports(tree)) & set(TREES) for name, tree in TREES.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(TREES)


def test_only_the_namesakes_of_scikit_learn_share_a_class_name():
    homes = defaultdict(list)
    for name, tree in TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(name)
    assert {name for name, modules in homes.items() if len(modules) > 1} == {"Ridge", "Lasso", "ElasticNet"}


def test_no_package_hides_a_public_name():
    assert not {f"leastwise.{name}" for name in lw.__all__} & set(TREES)


def test_a_saved_model_predicts_without_the_fitting_libraries():
    saved = Path(__file__).parent / "results" / "saved"
    script = (
        f"import sys, leastwise as lw; lw.load({str(saved / 'v1' / 'ols-plain.model.json')!r})"
        f".predict({str(saved / 'rows.csv')!r}); print(sorted({{'numba', 'matplotlib'}} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
