"""SciPy's BLAS and LAPACK, callable from cached kernels without the GIL.

Every argument of a routine is an address, as in Fortran: `array.ctypes.data` for an array, `by_reference(x)` for a
scalar. Matrices are column-major, so a C-ordered array is its own transpose.
"""

import ctypes
from functools import cache
from typing import Any

import llvmlite.binding
import numpy as np
import scipy
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

UPPER, LOWER, PLAIN, TRANSPOSED, RIGHT = (ord(letter) for letter in "ULNTR")


# Builds of SciPy whose record lacks this entry have 32-bit integers.
_WIDE = scipy.show_config("dicts")["Build Dependencies"]["blas"].get("cython blas ilp64")
INTEGER = np.dtype(np.int64 if _WIDE else np.int32)
"""The type of every integer that a routine takes, in arrays too."""
_C_INTEGER = ctypes.c_int64 if _WIDE else ctypes.c_int32


def routine(library: str, name: str, arguments: int) -> Any:
    """Bind `name` from "blas" or "lapack". The symbol is looked up in each process, so callers can be cached."""
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    llvmlite.binding.add_symbol(f"leastwise_{name}", address)
    return types.ExternalFunction(f"leastwise_{name}", types.void(*[types.uintp] * arguments))


@intrinsic
def by_reference(_context: Any, value: Any) -> Any:
    """The address of a stack copy of a float, or of an integer or letter code as an `INTEGER`."""
    stored = types.float64 if isinstance(value, types.Float) else from_dtype(INTEGER)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        slot = cgutils.alloca_once_value(builder, context.cast(builder, arguments[0], signature.args[0], stored))
        return builder.ptrtoint(slot, context.get_value_type(types.uintp))

    return types.uintp(value), generate


dsyrk = routine("blas", "dsyrk", 10)
dgemm = routine("blas", "dgemm", 13)
dtrsv = routine("blas", "dtrsv", 8)
dtrsm = routine("blas", "dtrsm", 11)
dpotrf = routine("lapack", "dpotrf", 5)


@cache
def _foreign(name: str, arguments: int) -> Any:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)


def lapack(name: str, *arguments: str | int | float | np.ndarray) -> int:
    """Call a LAPACK routine from Python and give its `info`. Unlike SciPy's own wrappers, this releases the GIL."""
    info = _C_INTEGER()
    addresses: list[Any] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            addresses.append(argument.ctypes.data)
        elif isinstance(argument, str):
            addresses.append(argument.encode())
        elif isinstance(argument, float):
            addresses.append(ctypes.byref(ctypes.c_double(argument)))
        else:
            addresses.append(ctypes.byref(_C_INTEGER(argument)))
    _foreign(name, len(addresses) + 1)(*addresses, ctypes.byref(info))
    return info.value
