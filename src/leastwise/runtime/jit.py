"""The one way kernels are compiled: without the GIL, cached on disk, and announced the first time.

This module alone builds on Numba's internals, which is why pyproject.toml bounds its version.
"""

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import FunctionType
from typing import Any, TypeVar, cast

from numba.core import config
from numba.core.caching import FunctionCache
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from leastwise.runtime.fingerprint import fingerprint

Compiled = TypeVar("Compiled", bound=Callable[..., Any])


class _Cache(FunctionCache):
    """Numba notices changes only to a kernel's own file, though callees and constants are compiled into it too."""

    def __init__(self, compiled: Any) -> None:
        super().__init__(compiled.py_func)
        self.compiled = compiled

    def _index_key(self, signature: Any, codegen: Any) -> tuple:
        return (*super()._index_key(signature, codegen), fingerprint(self.compiled))


@cache
def _announce() -> None:
    print("leastwise: compiling for this machine; this takes a few seconds, once.", file=sys.stderr)


class _AnnouncedCompiler(Compiler):
    def define_pipelines(self) -> Any:
        _announce()
        return super().define_pipelines()


class _OnOtherThreads:
    """True on every thread but the one that made it."""

    def __init__(self) -> None:
        self.thread = threading.get_ident()

    def __bool__(self) -> bool:
        return threading.get_ident() != self.thread


class _Kernel(CPUDispatcher):
    """Compiled even under NUMBA_DISABLE_JIT, since intrinsics cannot run as Python."""

    def enable_caching(self) -> None:
        self._cache = _Cache(self)

    def compile(self, signature: Any) -> Any:
        with global_compiler_lock:
            config.reload_config()
            if not (disabled := config.DISABLE_JIT):
                return super().compile(signature)
            config.DISABLE_JIT = _OnOtherThreads()  # Numba's own `np.empty` and the like obey it too
            try:
                return super().compile(signature)
            finally:
                config.DISABLE_JIT = disabled


# CPython maps and unmaps a small piece of stack whenever a call crosses the end of the last, and Numba's deep recursion
# does that endlessly. A frame this large gets a piece with as much room again above it.
_Kernel.compile.__code__ = _Kernel.compile.__code__.replace(co_stacksize=(1 << 16) + 1)


def _compiler(**options: Any) -> Callable[[Compiled], Compiled]:
    options |= {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

    def compile_lazily(function: Compiled) -> Compiled:
        compiled = _Kernel(function, locals={}, targetoptions=dict(options), pipeline_class=_AnnouncedCompiler)
        with suppress(RuntimeError):  # neither the package nor the user's cache folder is writable
            compiled.enable_caching()
        return cast(Compiled, compiled)

    return compile_lazily


kernel = _compiler()
"""IEEE arithmetic in the order written, which compensated sums need."""

_REORDER = {"reassoc", "contract", "nsz"}

fast_kernel = _compiler(fastmath=_REORDER)
"""May reorder sums and fuse products so that loops vectorise. NaN and infinity keep their meaning."""

inline_kernel = _compiler(fastmath=_REORDER, forceinline=True)
"""A `fast_kernel` on numbers, to be compiled into its callers' loops."""


def rebound(function: Any, label: str, **names: Any) -> Any:
    """A copy of a function or a kernel's source, in which these global names have other values.

    The `label` tells it from other copies, in the cache and among the symbols of compiled code.
    """
    source = getattr(function, "py_func", function)
    copy = FunctionType(source.__code__, source.__globals__ | names)
    copy.__qualname__ += label
    return copy
