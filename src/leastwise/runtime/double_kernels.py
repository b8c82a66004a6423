"""Error-free steps of double-double arithmetic, for use inside kernels compiled without fastmath."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from leastwise.runtime.arrays import Floats
from leastwise.runtime.jit import kernel


@intrinsic
def fma(_context: Any, _a: Any, _b: Any, _c: Any) -> Any:
    """a * b + c with one rounding."""
    number = types.float64
    return number(number, number, number), lambda _context, builder, _signature, values: builder.fma(*values)


@kernel
def exact_sum(a: float, b: float) -> tuple[float, float]:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


@kernel
def exact_product(a: float, a_low: float, b: float, b_low: float) -> tuple[float, float]:
    product = a * b
    return product, fma(a, b_low, fma(a_low, b, fma(a, b, -product)))


@kernel
def add_multiple(a: float, a_low: float, x: Floats, x_low: Floats, y: Floats, y_low: Floats) -> None:
    """y += a * x, over the length of x."""
    for j in range(len(x)):
        product, error = exact_product(a, a_low, x[j], x_low[j])
        total, carry = exact_sum(y[j], product)
        rest = y_low[j] + (carry + error)
        y[j] = total + rest
        y_low[j] = rest - (y[j] - total)


@kernel
def add_matrix_product(a: Floats, a_low: Floats, b: Floats, b_low: Floats, c: Floats, c_low: Floats) -> None:
    for i in range(a.shape[0]):
        for k in range(a.shape[1]):
            if a[i, k] != 0.0:
                add_multiple(a[i, k], a_low[i, k], b[k], b_low[k], c[i], c_low[i])
