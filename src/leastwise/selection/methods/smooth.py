"""The methods for `s` terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from leastwise.errors import OptionError
from leastwise.fitters.method import Method
from leastwise.formula.terms import MAX_ORDER
from leastwise.selection.methods.registry import registered


@dataclass(frozen=True, kw_only=True)
class Shaped(Method):
    """The prediction may only rise with the `increasing` columns, and only fall with the `decreasing` ones."""

    increasing: Sequence[str] = ()
    decreasing: Sequence[str] = ()

    def __post_init__(self) -> None:
        for setting in ("increasing", "decreasing"):
            given = getattr(self, setting)
            names = (
                tuple(given) if np.iterable(given) and not isinstance(given, str) else () if given is None else (given,)
            )
            if not all(isinstance(name, str) for name in names):
                raise OptionError(f'{setting} takes a list of columns, such as ["age"]; got {given!r:.60}.')
            object.__setattr__(self, setting, names)
        for name in set(self.increasing) & set(self.decreasing):
            raise OptionError(f"{name!r} cannot be both increasing and decreasing. Choose one.")

    @property
    def directions(self) -> dict[str, int]:
        return dict.fromkeys(self.increasing, 1) | dict.fromkeys(self.decreasing, -1)


@registered
@dataclass(frozen=True)
class Smooth(Shaped):
    """The formula as written. Each `s` term gets its own smoothing from the data, and other terms are unpenalised."""

    name = "smooth"


@registered
@dataclass(frozen=True)
class Discover(Shaped):
    """Find up to `max_terms` `s` terms of up to `order` variables, among the formula's and any `blends` of them."""

    name = "discover"

    order: int = MAX_ORDER
    max_terms: int | None = None
    blends: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if not _is_count(self.order) or self.order > MAX_ORDER:
            raise OptionError(f"order must be a whole number from 1 to {MAX_ORDER}; got {self.order!r}.")
        if self.max_terms is not None and not _is_count(self.max_terms):
            raise OptionError(f"max_terms must be a whole number of at least 1, or None; got {self.max_terms!r}.")
        if not isinstance(self.blends, bool | np.bool_):
            raise OptionError(f"blends must be True or False; got {self.blends!r}.")


def _is_count(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1
