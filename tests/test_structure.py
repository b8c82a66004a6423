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


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def names_defined(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self":
            yield node.attr


def foreign_private_names(tree, ours):
    """In imports, attributes, keywords and calls such as `getattr`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            paths = [f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".") for alias in node.names]
            for path in (path for path in paths if not path.startswith("leastwise")):
                if path.startswith("numba.core") or any(map(is_private, path.split("."))):
                    yield path
            continue
        names = []
        if isinstance(node, ast.Attribute):
            names = [node.attr]
        elif isinstance(node, ast.keyword):
            names = [node.arg or ""]
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr", "setattr"):
            names = [argument.value for argument in node.args[1:2] if isinstance(argument, ast.Constant)]
        yield from (name for name in names if is_private(name) and name not in ours)


def test_only_the_runtime_uses_other_libraries_private_names():
    documented = {"_asdict", "_field_defaults", "_fields", "_make", "_replace", "_exit"}  # named tuples, and os
    outside = {name: tree for name, tree in TREES.items() if not name.startswith("leastwise.runtime.")}
    ours = documented.union(*map(names_defined, outside.values()))
    assert not [(module, name) for module, tree in outside.items() for name in foreign_private_names(tree, ours)]
    offender = ast.parse("from a._b import c; import d._e; f._g(_h=1); getattr(i, '_j'); from k import _l")
    assert set(foreign_private_names(offender, ours)) == {"a._b.c", "d._e", "_g", "_h", "_j", "k._l"}


def test_no_package_hides_a_public_name():
    assert not {f"leastwise.{name}" for name in lw.__all__} & set(TREES)


def test_a_saved_model_predicts_without_the_fitting_libraries():
    saved = Path(__file__).parent / "results" / "saved"
    script = (
        f"import sys, leastwise as lw; lw.load({str(saved / 'v1' / 'ols-plain.model.json')!r})"
        f".predict({str(saved / 'rows.csv')!r}); print(sorted({{'numba', 'matplotlib'}} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
