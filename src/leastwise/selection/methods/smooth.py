"""The methods for `s` terms."""

from dataclasses import dataclass
from numbers import Integral

from leastwise.errors import OptionError
from leastwise.fitters.method import Method
from leastwise.formula.terms import MAX_ORDER
from leastwise.selection.methods.registry import registered


@registered
@dataclass(frozen=True)
class Smooth(Method):
    """The formula as written. Each `s` term gets its own smoothing from the data, and other terms are unpenalised."""

    name = "smooth"


@registered
@dataclass(frozen=True)
class Discover(Method):
    """Find the `s` terms, of up to `order` variables, among the formula's variables."""

    name = "discover"

    order: int = MAX_ORDER

    def __post_init__(self) -> None:
        if isinstance(self.order, bool) or not isinstance(self.order, Integral) or not 1 <= self.order <= MAX_ORDER:
            raise OptionError(f"order must be a whole number from 1 to {MAX_ORDER}; got {self.order!r}.")
