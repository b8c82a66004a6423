"""Formulas and methods side by side."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from leastwise.results.fitted import FittedModel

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
    def table(self) -> "pl.DataFrame":
        import polars as pl

        table = pl.DataFrame(self.entries, list(Entry._fields), orient="row")
        return (table.drop("deviance", "cv_deviance") if self.best.family == "gaussian" else table).fill_nan(None)
