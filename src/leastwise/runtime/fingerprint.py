"""A digest of everything that Numba compiles into a kernel: its code, its callees, and the constants that they read."""

import hashlib
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.extending import is_jitted


def fingerprint(function: Any) -> str:
    packages = {_package(__name__), _package(function.__module__)}
    return hashlib.sha256("\n".join(_Walk(packages).describe(function)).encode()).hexdigest()


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


class _Walk:
    """Follows functions and modules inside `packages`, and only names those outside."""

    def __init__(self, packages: set[str]) -> None:
        self.packages = packages
        self.seen: dict[FunctionType, int] = {}

    def describe(self, value: Any) -> Iterator[str]:
        if is_jitted(value):
            yield from self.describe((sorted(value.targetoptions.items()), value.py_func))
        elif isinstance(value, FunctionType) and _package(value.__module__) in self.packages:
            yield from self._function(value)
        elif isinstance(value, CodeType):
            yield value.co_code.hex()
            yield from self.describe((value.co_names, value.co_varnames, value.co_consts))
        elif isinstance(value, tuple | list):
            yield f"{len(value)} items"
            for item in value:
                yield from self.describe(item)
        elif isinstance(value, set | frozenset):
            yield repr(sorted(map(repr, value)))
        elif isinstance(value, np.ndarray):
            yield f"{value.dtype} {value.shape} {value.tobytes().hex()}"
        elif hasattr(value, "__wrapped__"):  # an intrinsic
            yield from self.describe(value.__wrapped__)
        elif isinstance(value, ModuleType | FunctionType):
            yield value.__name__
        else:
            yield repr(value)

    def _function(self, function: FunctionType) -> Iterator[str]:
        if function in self.seen:
            yield f"function {self.seen[function]}"
            return
        self.seen[function] = len(self.seen)
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        yield from self.describe((function.__code__, function.__defaults__, closure))
        names = sorted(set(_names(function.__code__)))
        scopes = [function.__globals__]
        for scope in scopes:  # grows by each module of ours, as in `cholesky.solve`
            for value in (scope[name] for name in names if name in scope):
                yield from self.describe(value)
                ours = isinstance(value, ModuleType) and _package(value.__name__) in self.packages
                if ours and not any(vars(value) is known for known in scopes):
                    scopes.append(vars(value))


def _names(code: CodeType) -> Iterator[str]:
    """The globals and attributes that the code and its inner functions mention."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
