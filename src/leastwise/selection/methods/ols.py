"""Ordinary least squares."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from leastwise.designs.transform import Coding
from leastwise.errors import OptionError
from leastwise.fitters.fold import Fold
from leastwise.fitters.least_squares.ols import solve_ols
from leastwise.fitters.method import Grid, PathMethod, Settings, Smoother
from leastwise.runtime.arrays import Floats
from leastwise.runtime.double import rounded
from leastwise.selection.methods.descent import descent_path
from leastwise.selection.methods.registry import registered
from leastwise.solvers.problem import Path

STANDARD_ERRORS = ("classical", "HC0", "HC1", "HC2", "HC3", "HAC")
MOST_LAGS = 100_000


@registered
@dataclass(frozen=True)
class OLS(PathMethod):
    """Ordinary least squares.

    se: "classical", "HC0" to "HC3", or "HAC" for Newey-West errors over so many `lags` of the rows as they are ordered.
    cluster: a column or a vector of labels, or a list of two.
    """

    name = "ols"
    unpenalised = True

    se: str = "classical"
    cluster: Any = None
    lags: int | None = None

    def __post_init__(self) -> None:
        spelt = {kind.lower(): kind for kind in STANDARD_ERRORS}.get(str(self.se or "classical").lower())
        if spelt is None:
            raise OptionError(f"se must be one of {', '.join(STANDARD_ERRORS)}; got {self.se!r}.")
        if self.cluster is not None and spelt in ("HC2", "HC3", "HAC"):
            raise OptionError(f"Clustered errors have no {spelt} form here. Leave out se, or use HC0 or HC1.")
        if self.lags is not None:
            if spelt != "HAC":
                raise OptionError('lags belongs to Newey-West errors. Add se="HAC", or --se HAC.')
            if isinstance(self.lags, bool) or not isinstance(self.lags, Integral) or not 0 <= self.lags <= MOST_LAGS:
                raise OptionError(f"lags must be a whole number from 0 to {MOST_LAGS:,}; got {self.lags!r}.")
        object.__setattr__(self, "se", spelt)

    @property
    def clusters(self) -> list[str]:
        """Once they are columns of the table."""
        return list(self.cluster or ())

    def coding(self, settings: Settings, has_gram: bool) -> Coding:
        if settings.solver is not None:
            return super().coding(settings, has_gram)._replace(baselines=True)
        if has_gram:  # a factorisation gives one answer in any basis and on any scale
            return Coding(True, "stable", False)
        return Coding(True, "standard", not settings.minimum_norm)

    def grids(self, whole: Fold, settings: Settings) -> list[Grid]:
        return [Grid(self, np.zeros(1))]

    def path(self, fold: Fold, grid: Grid, settings: Settings, start: Floats | None) -> Path | None:
        if settings.solver is not None:
            return descent_path(fold, grid, settings)
        solved = solve_ols(fold, settings)
        return solved[0] if solved else None

    def smoother(self, whole: Fold, grid: Grid, settings: Settings) -> Smoother | None:
        solved = solve_ols(whole, settings) if whole.transform.coding.form == "stable" else None
        if solved is None or (solution := solved[1]) is None:
            return None
        root = rounded(solution.root)
        projections = np.linalg.solve(root, rounded(solution.coef)).astype(np.float64)
        return Smoother(Path(solution.kept, root), projections, np.ones((len(root), 1)), 1e-3)


@registered
@dataclass(frozen=True)
class MLE(OLS):
    """The unpenalised fit of any family, with inference. For the Gaussian family it is OLS."""

    name = "mle"
