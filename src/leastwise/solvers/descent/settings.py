"""The settings of gradient descent, and their checks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import TypeGuard

from leastwise.errors import OptionError


@dataclass(frozen=True)
class GradientDescent:
    """Fit by gradient descent. A setting left `None` is worked out from the problem."""

    step: float | None = None
    """The multiple of the gradient that a step subtracts. Giving one turns off the scaling of columns by the solver."""
    tol: float | None = None
    """Where to stop: the relative gradient (1e-10), or for minibatches the objective's relative gap (1e-4)."""
    max_steps: int | None = None
    momentum: float | None = None
    """The share of the previous move that each step repeats; 0 for none. By default it grows and restarts by itself."""
    batch_size: int | None = None
    """Rows in a minibatch. By default every step uses all rows, through their moments."""

    def __post_init__(self) -> None:
        _check_number("step", self.step, lambda step: step > 0, "a positive number")
        _check_number("tol", self.tol, lambda tol: tol >= 0, "a number, 0 or more")
        _check_number("momentum", self.momentum, lambda share: 0 <= share < 1, "at least 0 and below 1, such as 0.9")
        for name in ("max_steps", "batch_size"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, whole_number(name, getattr(self, name), least=1))


def whole_number(name: str, value: object, least: int) -> int:
    """The value as an int. A whole float such as 1e5 is accepted."""
    if _is_number(value) and value >= least and value == int(value):
        return int(value)
    raise OptionError(f"{name} must be a whole number, {least} or more; got {value!r}.")


def _is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _check_number(name: str, value: object, fits: Callable[[float], bool], wanted: str) -> None:
    if value is not None and not (_is_number(value) and fits(value)):
        raise OptionError(f"{name} must be {wanted}; got {value!r}. Leave it out to have it chosen for you.")
