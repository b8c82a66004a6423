"""Block elimination, which is how every solver deals with a category of many levels.

The equations P a + C b = first and C'a + R b = second leave, once a is eliminated, the Schur complement's

    (R - C' P^-1 C) b = second - C' P^-1 first,    and then    a = P^-1 (first - C b)

No two levels of a category share a row, so their block P is diagonal, and costs nothing to invert.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.runtime.arrays import Floats
from leastwise.solvers.conjugate_gradients import Operator


def eliminate(
    solve_pivot: Operator, cross: Any, solve_schur: Operator, first: Floats, second: Floats
) -> tuple[Floats, Floats]:
    """a and b. `solve_pivot` multiplies by the inverse of P, and `solve_schur` by that of the Schur complement."""
    rest = solve_schur(second - cross.T @ solve_pivot(first))
    return solve_pivot(first - cross @ rest), rest


@dataclass
class CrossTables:
    """The normal equations of a category's levels and some other columns. C and R may be sparse."""

    diagonal: Floats
    """Of P."""
    cross: Any
    """C, with a row for each level."""
    rest: Any
    """R."""

    def products(self, on_levels: Floats, on_rest: Floats) -> tuple[Floats, Floats]:
        """The left sides of the two equations, for vectors a and b."""
        return self.diagonal * on_levels + self.cross @ on_rest, on_levels @ self.cross + self.rest @ on_rest

    def schur(self, inverse: Floats) -> Any:
        """The Schur complement, where P^-1 has the diagonal `inverse`. Levels at which that is 0 are left out."""
        levels = np.flatnonzero(inverse)
        scaled = self.cross[levels] * np.sqrt(inverse[levels, None])
        return self.rest - scaled.T @ scaled
