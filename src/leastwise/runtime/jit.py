"""The one way kernels are compiled: without the GIL, cached on disk, and announced the first time."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])


def _compiler(**options: Any) -> Callable[[Function], Function]:
    def compile_lazily(function: Function) -> Function:
        compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
        with suppress(RuntimeError):  # neither the package nor the user's cache folder is writable
            compiled.enable_caching()
        return cast(Function, compiled)

    return compile_lazily


kernel = _compiler()
"""IEEE arithmetic in the order written, which compensated sums need."""

fast_kernel = _compiler(fastmath={"reassoc", "contract", "nsz"})
"""May reorder sums and fuse products so that loops vectorise. NaN and infinity keep their meaning."""


class _Announcer(event.Listener):
    announced = False

    def on_start(self, compilation: Any) -> None:
        if not self.announced and compilation.data["dispatcher"].py_func.__module__.startswith("leastwise."):
            self.announced = True
            print("leastwise: compiling for this machine; this takes a few seconds, once.", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
