"""exp and log1p as polynomials, to a few roundings. Unlike the library's, they let a kernel's loop vectorise."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from leastwise.runtime.jit import inline_kernel

LN2 = math.log(2)
BIAS = 2.0**52 + 1023


@intrinsic
def _power_of_two(_context: Any, _biased: Any) -> Any:
    """2^k from the float k + BIAS, whose low bits are then the exponent's."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], context.get_value_type(types.int64))
        return builder.bitcast(builder.shl(bits, context.get_constant(types.int64, 52)), arguments[0].type)

    return types.float64(types.float64), generate


@inline_kernel
def exp(x: float) -> float:
    """For x up to 700, as 2^k exp(r) with |r| <= ln(2) / 2. Below -700 it gives exp(-700)."""
    x = -700.0 if x < -700.0 else x
    k = np.floor(x * (1 / LN2) + 0.5)
    r = x - k * LN2
    total = 1 / 362880 + r * (1 / 3628800 + r * (1 / 39916800 + r * (1 / 479001600)))
    total = 1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * total)))
    total = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * total))))
    return total * _power_of_two(k + BIAS)


@inline_kernel
def log1p(x: float) -> float:
    """For x from 0 to 1, as 2 atanh(s), after halving 1 + x if that brings it nearer 1."""
    halved = np.floor(x + 0.58578644)  # 1 from sqrt(2) - 1 on
    s = (x - halved) / (x + 2 + halved)
    t = s * s
    total = 1 / 11 + t * (1 / 13 + t * (1 / 15 + t * (1 / 17 + t * (1 / 19))))
    total = 1 + t * (1 / 3 + t * (1 / 5 + t * (1 / 7 + t * (1 / 9 + t * total))))
    return 2 * s * total + LN2 * halved
