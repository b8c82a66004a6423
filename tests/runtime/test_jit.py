import importlib
import os
import pkgutil
import subprocess
import sys

import pytest
from numba.extending import is_jitted

import leastwise
from leastwise.runtime.fingerprint import _Walk, fingerprint

SOURCES = {
    "__init__.py": "",
    "constants.py": "import numpy as np\nSTEP = 1\nTABLE = np.array([10, 20])\nUNUSED = 5\n",
    "callees.py": """
from numba import types
from numba.extending import intrinsic
from leastwise.runtime.jit import fast_kernel, kernel
from toy.constants import STEP, TABLE

def constant(number):
    @intrinsic
    def load(_context):
        return types.int64(), lambda context, *_: context.get_constant(types.int64, number + 1000)
    return load

load = constant(100)

@kernel
def inner(x):
    return x + STEP + TABLE[0] + load()

@kernel
def middle(x, times=1):
    return inner(x) * times

@kernel
def unrelated(x):
    return x - 7
""",
    "caller.py": """
from leastwise.runtime.jit import kernel
from toy import callees

@kernel
def outer(x):
    return callees.middle(x)
""",
}


def run(code, folder, **environment):
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "NUMBA_CACHE_DIR": str(folder / "cache")} | environment
    environment["PYTHONPATH"] = os.pathsep.join([str(folder), os.path.dirname(leastwise.__path__[0])])
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.fixture
def edit(tmp_path):
    (tmp_path / "toy").mkdir()
    for name, text in SOURCES.items():
        (tmp_path / "toy" / name).write_text(text)

    def replace(name, old, new):
        path = tmp_path / "toy" / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    return replace


def test_a_cached_kernel_is_used_until_something_in_it_changes(tmp_path, edit):
    code = "from toy.caller import outer; print(outer(0), len(outer.stats.cache_hits))"
    assert run(code, tmp_path) == ["1111", "0"]
    edit("constants.py", "UNUSED = 5", "UNUSED = 6")
    edit("callees.py", "x - 7", "x - 8")
    assert run(code, tmp_path) == ["1111", "1"]
    edit("constants.py", "STEP = 1", "STEP = 2")
    assert run(code, tmp_path) == ["1112", "0"]


def test_every_kind_of_ingredient_changes_the_fingerprint(tmp_path, edit, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def current():
        try:
            return fingerprint(importlib.import_module("toy.caller").outer)
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
                del sys.modules[name]

    seen = [current()]
    assert current() == seen[0]
    for change in [
        ("callees.py", "x + STEP", "x - STEP"),
        ("callees.py", "times=1", "times=2"),
        ("callees.py", "constant(100)", "constant(200)"),
        ("callees.py", "number + 1000", "number + 2000"),
        ("callees.py", "@kernel\ndef inner", "@fast_kernel\ndef inner"),
        ("constants.py", "[10, 20]", "[30, 20]"),
    ]:
        edit(*change)
        assert current() not in seen, change
        seen.append(current())


def test_no_fingerprint_depends_on_an_address():
    names = [module.name for module in pkgutil.walk_packages(leastwise.__path__, "leastwise.")]
    modules = [importlib.import_module(name) for name in names if not name.endswith("__main__")]
    kernels = {value for module in modules for value in vars(module).values() if is_jitted(value)}
    assert len(kernels) > 30
    for compiled in kernels:
        assert not [part for part in _Walk({"leastwise"}).describe(compiled) if " at 0x" in part]


def test_a_fit_leaves_the_process_as_it_was(tmp_path):
    code = """
import gc, os, signal, sys, warnings
import dask, matplotlib, numba, numpy as np, polars, scipy.linalg, scipy.special, sklearn.linear_model, threadpoolctl
from numba.core import event

def state():
    return (
        dict(os.environ), repr(dask.config.config), sklearn.get_config(), np.geterr(), list(warnings.filters),
        {name: value for name, value in vars(numba.config).items() if name.isupper()},
        {kind: list(listeners) for kind, listeners in event._registered.items() if listeners},
        threadpoolctl.threadpool_info(), gc.get_threshold(), sys.getrecursionlimit(), sys.getswitchinterval(),
        signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM),
    )

def compile_from_text():
    scope = {}
    exec("def double(x): return 2 * x", scope)
    return numba.njit(scope["double"])(21)

import dask.array
dask.array.ones(1).compute()  # Dask loads more of its settings on first use
compile_from_text()
before = state()
import leastwise as lw, leastwise.sklearn
X = np.random.default_rng(0).normal(size=(20_000, 30))
lw.fit(dask.array.from_array(X, (5000, 30)), X[:, 0] + X[::-1, 1], "ols")
leastwise.sklearn.Ridge().fit(X, X[:, 0])
changes = [pair for pair in zip(before, state()) if pair[0] != pair[1]]
assert not changes, changes
print(compile_from_text())
"""
    assert run(code, tmp_path, NUMBA_CACHE_DIR=os.environ.get("NUMBA_CACHE_DIR", "")) == ["42"]


def test_compiling_is_announced_once(tmp_path, edit):
    code = """
import sys
sys.stderr = sys.stdout
from toy import callees
callees.inner(0), callees.unrelated(0)
"""
    assert run(code, tmp_path).count("compiling") == 1
    assert run(code, tmp_path) == []


def test_disabling_the_jit_affects_only_the_users_code(tmp_path):
    code = """
import numba, numpy as np, leastwise as lw
x = np.arange(20.0)[:, None]
print(round(lw.fit(x, 3 * x[:, 0] + np.tile([1, -1, -1, 1], 5), "ols").coef[0], 9))
print(numba.config.DISABLE_JIT, type(numba.njit(lambda: 0)).__name__)
"""
    assert run(code, tmp_path, NUMBA_DISABLE_JIT="1") == ["3.0", "1", "function"]
