"""The user's function and gradient, seen as checked functions of one flat vector."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from leastwise.errors import OptionError
from leastwise.runtime.arrays import EPS, Floats
from leastwise.solvers.descent.curvature import Curvature, measure

_CHECKED = 100
"""Coordinates on which a supplied gradient is checked."""


class OutOfDomain(OptionError):
    """The function or its gradient has no value at a point that descent needs."""


def real_array(value: object, complaint: str) -> Floats:
    """A float64 copy of real numbers of any type."""
    try:
        array = np.asarray(value)
        if array.dtype.kind in "biuf" or (array.dtype.kind == "O" and value is not None):
            return array.astype(np.float64)
    except (TypeError, ValueError):
        pass
    raise OptionError(f"{complaint}; got {value!r:.60}.")


def reach(point: Floats) -> float:
    """The length against which a distance from this point is small or large."""
    return max(float(np.abs(point).max()), 1.0)


def rounding(value: float) -> float:
    """A difference from this value that may be only rounding."""
    return 16 * EPS * abs(value)


class UserFunction:
    def __init__(self, f: Callable[..., Any], gradient: Callable[..., Any] | None, shape: tuple[int, ...]) -> None:
        if not callable(f) or not (gradient is None or callable(gradient)):
            raise OptionError("f and gradient must be functions of the point, as in minimize(lambda w: w**2, 3.0).")
        self.f = f
        self.supplied = gradient
        self.shape = shape

    def shaped(self, point: Floats) -> Any:
        """A copy in the shape of the user's start: a number or an array."""
        return point.reshape(self.shape).copy()[()]

    def describe(self, point: Floats) -> str:
        return "w = " + np.array2string(np.asarray(self.shaped(point)), precision=6, threshold=6, separator=", ")

    def strict_value(self, point: Floats) -> float:
        value = self.f(self.shaped(point))
        if isinstance(value, float):
            return float(value)
        array = real_array(value, "f must return one real number")
        if array.size != 1:
            raise OptionError(f"f must return one number, but returned shape {array.shape}. Sum or average it.")
        return array.item()

    def value(self, point: Floats) -> float:
        """As NumPy would give it: where the `math` module raises an error, infinity or NaN."""
        try:
            return self.strict_value(point)
        except OverflowError:
            return math.inf
        except OptionError:
            raise
        except (ValueError, ZeroDivisionError):
            return math.nan

    def gradient(self, point: Floats) -> Floats:
        gradient = self.raw_gradient(point)
        if np.isnan(gradient).any():
            source = "gradient returned NaN at" if self.supplied else "f returned NaN or infinity right beside"
            raise OutOfDomain(f"{source} {self.describe(point)}. Descent needs a smooth function: start elsewhere.")
        return gradient

    def raw_gradient(self, point: Floats) -> Floats:
        if self.supplied is None:
            return np.array([self.slope(point, index) for index in range(len(point))])
        gradient = real_array(self.supplied(self.shaped(point)), "gradient must return real numbers")
        if gradient.shape != self.shape and not gradient.size == point.size == 1:
            raise OptionError(
                f"gradient returned shape {gradient.shape}, but the point has shape {self.shape}. "
                "Return one derivative for each variable."
            )
        return gradient.ravel()

    def slope(self, point: Floats, index: int, spacing: float = EPS ** (1 / 3)) -> float:
        """A central difference, drawn in if it would leave the function's domain."""
        above, below = point.copy(), point.copy()
        for shrink in (1.0, 1e-3, 1e-6):
            half = shrink * spacing * max(abs(point[index]), 1.0)
            above[index], below[index] = point[index] + half, point[index] - half
            rise = self.value(above) - self.value(below)
            if math.isfinite(rise):
                return rise / (above[index] - below[index])
        return math.nan

    def curvature(self, point: Floats) -> Curvature:
        half = EPS**0.25 * reach(point)

        def times(direction: Floats) -> Floats:
            ends = point + half * direction, point - half * direction
            if not all(math.isfinite(self.value(end)) for end in ends):
                return np.full(len(point), math.nan)
            return (self.raw_gradient(ends[0]) - self.raw_gradient(ends[1])) / (2 * half)

        with np.errstate(all="ignore"):
            return measure(times, np.ones(len(point)))

    def check_start(self, point: Floats) -> None:
        """Check that f has a value here, and that a supplied gradient agrees with central differences."""
        value = self.strict_value(point)
        if not math.isfinite(value):
            shown = "NaN" if math.isnan(value) else "infinity"
            raise OptionError(f"f returned {shown} at the start, {self.describe(point)}. Start where it has a value.")
        if self.supplied is None:
            return
        gradient = self.gradient(point)
        for index in np.sort(np.random.default_rng(0).permutation(len(point))[:_CHECKED]):
            # The spread of three spacings shows how far the differences themselves can be trusted.
            slopes = [self.slope(point, index, spacing) for spacing in (1e-5, 1e-7, 1e-4)]
            doubt = 4 * np.ptp(slopes) + 1e5 * rounding(value) + 1e-6 * np.abs(gradient).max()
            if abs(gradient[index] - slopes[0]) > 1e-3 * abs(slopes[0]) + doubt:
                raise OptionError(
                    f"gradient does not match f at {self.describe(point)}: for variable {index} it gives "
                    f"{gradient[index]:.6g}, and central differences give {slopes[0]:.6g}. Correct it, or leave it out."
                )
