"""Methods by name, and the check of their settings."""

import difflib
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from leastwise.errors import OptionError
from leastwise.fitters.method import Method
from leastwise.runtime.arrays import Floats

GridSetting = float | Sequence[float] | np.ndarray | None
"""None is chosen by validation, a number is fixed, and a sequence is the grid."""
MethodType = TypeVar("MethodType", bound=type[Method])

METHODS: dict[str, type[Method]] = {}


def registered(method: MethodType) -> MethodType:
    METHODS[method.name] = method
    return method


def method_name(text: str) -> str:
    name = text.strip().lower().replace("-", "_").replace(" ", "_").replace("elasticnet", "elastic_net")
    if name == "auto" or name in METHODS:
        return name
    near = "".join(f" Did you mean {match!r}?" for match in difflib.get_close_matches(name, ["auto", *METHODS], 1))
    raise OptionError(f"There is no method {text!r}. Use auto, {', '.join(METHODS)}.{near}")


def read_method(method: object) -> Method | None:
    """A method from its name, its class or itself. None stands for "auto"."""
    if isinstance(method, Method):
        return method
    if isinstance(method, type) and issubclass(method, Method):
        return method()
    name = method_name(method if isinstance(method, str) else type(method).__name__ + " object")
    return None if name == "auto" else METHODS[name]()


def names_method(value: object) -> bool:
    try:
        read_method(value)
    except OptionError:
        return False
    return True


def grid_values(setting: GridSetting, name: str, least: float, most: float = np.inf, also: str = "") -> Floats | None:
    """A setting's distinct values in rising order, or None if validation is to find them."""
    if setting is None:
        return None
    try:
        values = np.unique(np.asarray(setting, dtype=np.float64))
    except (TypeError, ValueError):
        values = np.empty(0)
    if not len(values) or not (np.isfinite(values[-1]) and least <= values[0] and values[-1] <= most):
        allowed = f"of at least {least:g}" if most == np.inf else f"from {least:g} to {most:g}"
        raise OptionError(f"{name} must be a number {allowed}, a sequence of them, {also}or None; got {setting!r}.")
    return values
