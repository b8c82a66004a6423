"""The least-squares problem on one set of training rows, and the way back from its solutions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.designs.columns import Columns
from leastwise.designs.linear import Linear
from leastwise.designs.transform import Transform
from leastwise.fitters.penalty import PenaltyBlock, by_column
from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.double import Double, rounded
from leastwise.solvers.direct.least_squares import Solution
from leastwise.solvers.problem import Gram, Path, Penalty
from leastwise.solvers.rows.problem import RowProblem


@dataclass
class Fold:
    transform: Transform
    problem: Gram | RowProblem
    rows: int
    weight: float
    noise: Floats
    """The rounding in each model column and target, as a root mean square on the solver's scale."""
    refinable: bool = False
    """The moments are in double precision, and a pass in double-double would give more digits."""
    exact: Double | None = None
    """T' M T in double-double, with the targets last."""
    order: Ints | None = None
    """The model column for each of the solver's, where they differ."""
    least_squares: tuple[Path, Solution | None] | None = None
    """OLS, once it has been solved."""
    curvature: float = 1.0
    """The loss's Hessian is about this multiple of G."""

    @property
    def columns(self) -> Columns:
        return self.transform.columns

    @property
    def scale(self) -> Floats:
        return self.transform.scale[: self.columns.count]

    @property
    def active(self) -> Ints:
        """The model columns that take part."""
        return self.transform.active

    @property
    def predictor_unit(self) -> float:
        """The natural size of the linear predictor."""
        return float(np.sqrt(self.transform.variance[-1])) or 1.0

    def is_spent(self, baseline: float, gradient: Callable[[], Floats]) -> bool:
        """Whether the `gradient` at some alpha is too small for a solver to resolve."""
        return False

    def for_solver(self, values: np.ndarray) -> np.ndarray:
        return values if self.order is None else values[self.order]

    def support(self, path: Path) -> Ints:
        """The model column for each row of a path's coefficients."""
        return path.support if self.order is None else self.order[path.support]

    def penalty(self, blocks: Sequence[PenaltyBlock]) -> Penalty:
        """On the solver's scale, and in its order."""
        penalty = by_column(blocks, self.columns.count)
        if blocks:
            scale = np.where(self.scale > 0, self.scale, 1.0)
            penalty = Penalty(penalty.factor, penalty.low / scale, penalty.high / scale)
        return penalty if self.order is None else penalty.take(self.order)

    def drift(self, path: Path) -> Floats:
        """How far each intercept that descent reached is from the best one for its slopes."""
        if path.intercept is None:
            return np.zeros(path.coef.shape[1])
        level = self.transform.level
        count = self.columns.count
        slopes = self.transform.unscaled(self.support(path), path.coef)
        return path.intercept - (level[count] - level[:count] @ slopes)

    def at_origin(self, path: Path) -> Floats:
        """What each of a path's fits predicts at the transform's origin."""
        origins = rounded(self.transform.target_origin)
        origins = origins.repeat(path.coef.shape[1] // len(origins))
        return origins if path.intercept is None else origins + self.drift(path)

    def scores(self, path: Path) -> Linear:
        """The path's columns as centred functions of a row."""
        support, coef = self.transform.stable(self.support(path), path.coef)
        return self.transform.function(Path(support, coef).dense(self.columns.count), 0.0)

    def fitted_function(self, path: Path) -> Linear:
        """Of a path with one setting."""
        support, coef = self.transform.stable(self.support(path), path.coef)
        return self.transform.function(Path(support, coef).dense(self.columns.count)[:, 0], self.at_origin(path)[0])

    def residuals(self, path: Path) -> tuple[Ints, Floats]:
        """Raw columns, and the weights on them that give prediction less target for each of a path's columns."""
        support, coef = self.transform.stable(self.support(path), path.coef)
        count = self.columns.count
        targets = len(self.columns.targets)
        both = np.zeros((len(support) + targets, coef.shape[1]))
        both[: len(support)] = coef
        for target, run in enumerate(both[len(support) :].reshape(targets, targets, -1)):
            run[target] = -1.0
        support = np.concatenate([support, np.arange(count, count + targets)])
        index, weights = self.transform.to_raw(support, both, self.drift(path))
        return index, rounded(weights)

    def reported(self, path: Path) -> Floats:
        """Intercepts (row 0) and coefficients in the data's units."""
        coef = self.transform.unscaled(self.support(path), path.coef)
        return rounded(self.transform.reported(coef, self.at_origin(path)))
