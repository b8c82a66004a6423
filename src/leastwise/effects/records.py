"""What a saved model keeps of its effects, in place of the rows. These fields are part of its format."""

from typing import Literal

import msgspec
import numpy as np

from leastwise.runtime.arrays import Bools, Floats

Kind = Literal["number", "date", "calendar", "ordered", "levels"]


class ValueAxis(msgspec.Struct):
    """The values at which a variable is drawn, in order. A gap, if there is one, is the last."""

    name: str
    kind: Kind
    numbers: np.ndarray
    """Days since 1970 for a date, and places for a category. NaN is a gap."""
    names: list[str | None] | None
    """For values that are not shown as numbers or dates."""

    @property
    def continuous(self) -> bool:
        return self.kind in ("number", "date", "calendar")

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def gaps(self) -> Bools:
        return np.isnan(self.numbers)

    @property
    def positions(self) -> Floats:
        return self.numbers if self.continuous else np.arange(float(len(self)))

    def only(self, places: np.ndarray) -> "ValueAxis":
        return ValueAxis(self.name, self.kind, self.numbers[places], self.names and [self.names[at] for at in places])


class EffectCurve(msgspec.Struct):
    """Each table has a row for each value of `across`, or just one, and a column for each value of `along`."""

    along: ValueAxis
    across: ValueAxis | None
    effect: np.ndarray
    """The change from the average row's prediction, on the fitted scale. NaN where there are no rows."""
    rows: np.ndarray
    """How many lie nearest to each value."""
    is_map: bool = False
    """Each value is a cell's middle, and the effect is that of both variables. It has none of the tables below."""
    reach: np.ndarray | None = None
    """Of the 95% band, on each side."""
    own: np.ndarray | None = None
    """The part of `effect` that belongs to a repeated value alone."""
    observed: np.ndarray | None = None
    """The target's mean, on the same scale and centred alike."""
    dots: np.ndarray | None = None
    """The same over wider stretches, for a picture: their positions and their means."""
    left_out: int = 0
    """How many rarer values of `across` have no line."""
    drawn_with: list[str] = []
    """The columns that determine its other levels."""

    @property
    def names(self) -> list[str]:
        return [axis.name for axis in (self.along, self.across) if axis is not None]


class Usual(msgspec.Struct):
    """How each variable's contribution is spread over some training rows."""

    rows: int
    mean: np.ndarray
    sd: np.ndarray
    bulk_sd: np.ndarray
    """With the outer 0.5% of the rows on each side drawn in."""
    distance: np.ndarray
    """The mean distance from `mean`."""
    gaps: np.ndarray
    """The share of the rows with a gap."""


class Portrait(msgspec.Struct):
    groups: list[tuple[str, ...]]
    """Variables whose effects cancel, largest first. Each group counts as one."""
    means: list[np.ndarray] | None
    """For each piece of the function, the averages that Shapley values need."""
    usual: Usual | None
    curves: list[EffectCurve]
    is_sampled: bool
    """The curves' counts are scaled up from a sample."""
    is_weighted: bool
