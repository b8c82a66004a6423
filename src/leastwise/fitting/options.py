"""The keyword arguments that `fit`, `compare` and `scan` share, checked."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from numbers import Integral, Real
from typing import Any

from leastwise.errors import OptionError
from leastwise.features.expressions import Functions
from leastwise.selection.solving import Settings
from leastwise.solvers.descent.settings import GradientDescent

ROW_VALUES = ("weights", "cv", "test", "cluster", "column")
"""Arguments that may hold a value for each row, which a saved model must not show."""


@dataclass
class Options:
    weights: Any = None
    cv: Any = 10
    seed: int = 0
    test: Any = None
    standardize: bool = True
    intercept: bool = True
    missing: str = "auto"
    solver: Any = None
    functions: Functions | None = None
    client: Any = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        if self.missing not in ("auto", "fill", "drop", "error"):
            raise OptionError(f'missing must be "auto", "fill", "drop" or "error"; got {self.missing!r}.')
        if not isinstance(self.seed, Integral):
            raise OptionError(f"seed must be a whole number; got {self.seed!r}.")
        self.seed = int(self.seed)
        if self.solver is GradientDescent or self.solver == "gd":
            self.solver = GradientDescent()
        if self.solver is not None and not isinstance(self.solver, GradientDescent):
            raise OptionError(f"solver must be None or lw.GradientDescent(...); got {self.solver!r}.")
        if self.functions is not None and not (
            isinstance(self.functions, Mapping) and all(map(callable, self.functions.values()))
        ):
            raise OptionError('functions must map names to callables, as in functions={"bump": bump}.')
        if isinstance(self.test, Real) and not 0 < float(self.test) < 1:
            raise OptionError(f"test must be a fraction between 0 and 1, or other data; got {self.test!r}.")

    @property
    def test_share(self) -> float | None:
        return float(self.test) if isinstance(self.test, Real) else None

    @property
    def settings(self) -> Settings:
        return Settings(bool(self.standardize), self.solver, self.seed)

    def spelt(self) -> list[str]:
        """The arguments that differ from their defaults and change the answer, as Python."""
        return [part for part in _changed(self) if not part.startswith(("client=", "progress="))]


def _changed(settings: Any) -> list[str]:
    values = ((field, getattr(settings, field.name)) for field in fields(settings))
    return [
        f"{field.name}={as_python(value, field.name)}"
        for field, value in values
        if not (value is field.default or (isinstance(value, int | float | str) and value == field.default))
    ]


def as_python(value: Any, stand_in: str) -> str:
    """A value as it would be typed. Data and long values become the variable `stand_in`."""
    if is_dataclass(value):
        return f"lw.{type(value).__name__}({', '.join(_changed(value))})"
    if stand_in in ROW_VALUES and not isinstance(value, str | int | float | None):
        return stand_in
    if _is_literal(value) and (isinstance(value, str) or len(repr(value)) < 200):
        return repr(value)
    return stand_in


def _is_literal(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return len(value) <= 12 and all(map(_is_literal, value.items() if isinstance(value, dict) else value))
    return value is None or type(value) in (bool, int, float, str)
