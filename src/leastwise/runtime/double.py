"""Double-double arrays: each number is an unevaluated sum `high + low`, good to about 32 digits.

`Double` follows NumPy's operators, so one piece of algebra serves both precisions.
"""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from leastwise.runtime.arrays import Floats


def _exact_sum(a: Any, b: Any) -> tuple[Any, Any]:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _halves(a: Any) -> tuple[Any, Any]:
    spread = 134217729.0 * a  # 2^27 + 1
    high = spread - (spread - a)
    return high, a - high


def _exact_product(a: Any, b: Any) -> tuple[Any, Any]:
    product = a * b
    a1, a2 = _halves(a)
    b1, b2 = _halves(b)
    return product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2


class Double:
    __slots__ = ("high", "low")
    __array_ufunc__ = None  # makes `array * Double` defer to us

    def __init__(self, high: Any, low: Any = None) -> None:
        self.high: Floats = np.asarray(high, dtype=np.float64)
        self.low: Floats = np.zeros(self.high.shape) if low is None else np.asarray(low)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.high.shape

    @property
    def T(self) -> "Double":
        return Double(self.high.T, self.low.T)

    def __len__(self) -> int:
        return len(self.high)

    def copy(self) -> "Double":
        return Double(self.high.copy(), self.low.copy())

    def diagonal(self) -> "Double":
        return Double(self.high.diagonal(), self.low.diagonal())

    def take(self, index: Any, axis: int) -> "Double":
        return Double(self.high.take(index, axis), self.low.take(index, axis))

    def __getitem__(self, index: Any) -> "Double":
        return Double(self.high[index], self.low[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        value = widen(value)
        self.high[index] = value.high
        self.low[index] = value.low

    def __neg__(self) -> "Double":
        return Double(-self.high, -self.low)

    def __add__(self, other: Any) -> "Double":
        other = widen(other)
        total, error = _exact_sum(self.high, other.high)
        return Double(*_exact_sum(total, error + (self.low + other.low)))

    def __sub__(self, other: Any) -> "Double":
        return self + -other

    def __rsub__(self, other: Any) -> "Double":
        return -self + other

    def __mul__(self, other: Any) -> "Double":
        other = widen(other)
        product, error = _exact_product(self.high, other.high)
        error = error + (self.high * other.low + self.low * other.high)
        high = product + error
        return Double(high, error - (high - product))

    def __truediv__(self, other: Any) -> "Double":
        other = widen(other)
        first = self.high / other.high
        return Double(*_exact_sum(first, (self - other * first).high / other.high))

    def __rtruediv__(self, other: Any) -> "Double":
        return widen(other) / self

    def __matmul__(self, other: Any) -> "Double":
        """The product of two matrices. Zeros on the left cost nothing."""
        from leastwise.runtime.double_kernels import add_matrix_product

        other = widen(other)
        product = Double(np.zeros((len(self), other.shape[1])))
        a, a_low, b, b_low = (
            np.require(part, None, ["C", "W"]) for part in (self.high, self.low, other.high, other.low)
        )
        add_matrix_product(a, a_low, b, b_low, product.high, product.low)
        return Double(*_exact_sum(product.high, product.low))

    def __rmatmul__(self, other: Any) -> "Double":
        return widen(other) @ self

    __radd__ = __add__
    __rmul__ = __mul__


Reals = Floats | Double
"""Numbers in either precision."""


def widen(value: Any) -> Double:
    return value if isinstance(value, Double) else Double(value)


def rounded(value: Any) -> Floats:
    return value.high if isinstance(value, Double) else value


def stacked(parts: Sequence[Reals]) -> Reals:
    """`np.concatenate`, in double-double if any part is."""
    if Double not in map(type, parts):
        return np.concatenate(cast("Sequence[Floats]", parts))
    wide = [widen(part) for part in parts]
    return Double(np.concatenate([part.high for part in wide]), np.concatenate([part.low for part in wide]))


def like(model: Any, value: Any) -> Any:
    """`value` in the precision of `model`."""
    return widen(value) if isinstance(model, Double) else rounded(value)
