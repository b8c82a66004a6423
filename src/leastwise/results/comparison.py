"""Formulas and methods side by side."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from leastwise.results.fitted import FittedModel
from leastwise.runtime.arrays import Floats

if TYPE_CHECKING:
    import polars as pl


class Entry(NamedTuple):
    formula: str
    method: str
    train_mse: float
    cv_mse: float
    cv_se: float
    """Of the `loss`."""
    deviance: float | None = None
    cv_deviance: float | None = None

    @property
    def loss(self) -> float:
        """What the best is chosen by."""
        return self.cv_mse if self.cv_deviance is None else self.cv_deviance


@dataclass(repr=False, eq=False)
class Standings:
    entries: list[Entry]
    """In the order given, with errors in the target's own units."""
    winner: int
    best: FittedModel
    target: str

    @property
    def losses(self) -> Floats:
        """A row for each entry: its mean loss on the training rows, and held out."""
        return np.array(
            [(each.train_mse if each.deviance is None else each.deviance, each.loss) for each in self.entries]
        )

    @property
    def scored_winner(self) -> int | None:
        """None where separation left every entry without a held-out error."""
        return None if np.isnan(self.entries[self.winner].cv_deviance or 0.0) else self.winner

    @property
    def table(self) -> "pl.DataFrame":
        import polars as pl

        table = pl.DataFrame(self.entries, list(Entry._fields), orient="row")
        return table.select(pl.exclude(pl.Null)).fill_nan(None)  # a metric that the family lacks is always None
