"""The keyword arguments that `fit`, `compare` and `scan` share, checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from leastwise.designs.expressions import Functions
from leastwise.errors import OptionError
from leastwise.families import read_family
from leastwise.fitters.method import Settings
from leastwise.solvers.descent.settings import GradientDescent


class Default:
    """An argument's default value, told apart from the same value given by the caller. A scan supplies its own."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __repr__(self) -> str:
        return repr(self.value)


FOLDS: Any = Default(10)
SEED: Any = Default(0)
INTERCEPT: Any = Default(True)
MISSING: Any = Default("auto")
NONE: Any = Default(None)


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
    family: Any = "auto"

    def __post_init__(self) -> None:
        self.defaulted = {name for name, value in vars(self).items() if type(value) is Default}
        for name in self.defaulted:
            setattr(self, name, getattr(self, name).value)
        self.stated_family = read_family(self.family)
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
