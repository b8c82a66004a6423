"""The elastic net on `RowProblem`: screen, solve, verify.

A working set holds the non-zero columns and those forecast to join them. A run of several alphas is solved on that set
alone, and one product with all the columns then shows up to which alpha every other column was right to stay at 0,
by the rule in `optimality`. The same product supplies the next forecast.
"""

from dataclasses import replace

import numpy as np

from leastwise.runtime.arrays import Bools, Floats, Ints, reciprocal
from leastwise.solvers.elastic_net.active_set import quadratic_path
from leastwise.solvers.elastic_net.coordinate_descent import descent_path
from leastwise.solvers.elastic_net.dual_newton import dual_path
from leastwise.solvers.elastic_net.optimality import ACCEPTABLE, kkt_tolerances, shortfall
from leastwise.solvers.problem import Path, Penalty
from leastwise.solvers.rows.problem import RowProblem
from leastwise.solvers.rows.quick_product import LANES
from leastwise.solvers.rows.store import TILE, spans

RUN, REACH = LANES, 0.6
"""A run has at most this many alphas, and ends no lower than this fraction of the last one solved."""
NEAR = 0.99
"""A column joins the set when its gradient is forecast to reach this fraction of its threshold."""
INTAKE = 100
"""At most this many join at once, or as many as there are non-zero columns."""
GRAM_PREFERRED, GRAM_LIMIT = 2500, 6000
"""Sizes of set up to which a Gram matrix is the first choice for dense columns, and the remedy for slow descent."""
DUAL = 2
"""Non-zero columns for each row, past which an elastic net is solved for its residual instead."""
PATIENCE, LAST_RESORT = 200, 5000
"""Sweeps for one alpha when that remedy is at hand, and when it is not."""


def rows_path(
    rows: RowProblem,
    alphas: Floats,
    l1_ratio: float,
    penalty: Penalty,
    start: Floats,
    working: "WorkingSet | None" = None,
) -> Path:
    """`start` is within the bounds, and the bounds hold any all-zero column at 0. `working` may have another loss."""
    screen = _Screen(rows, penalty, l1_ratio)
    working = working or WorkingSet(rows, penalty, l1_ratio)
    coef = start.copy()
    gradients = (working.gradient(coef) if coef.any() else rows.cross)[None]
    seen = np.array([max(screen.entry_level(gradients[0], coef), alphas[0])] if len(alphas) else [])
    level = seen.max(initial=0.0)  # the last alpha solved; `gradients` has a row for each alpha `seen`
    solved = [Path(np.empty(0, np.intp), np.empty((0, 0)))]
    missed: Ints = np.empty(0, np.intp)
    room = np.empty((LANES, len(start)))
    done = 0
    worst = 0.0
    stalled = False
    while done < len(alphas):
        run = alphas[done : done + RUN]
        run = run[: max(1, np.count_nonzero(run >= REACH * level))]

        # Screen.
        scores = screen.scores(gradients, seen, run[-1])
        scores[missed] += scores.max(initial=0.0) + 1
        required = coef != 0
        if stalled:  # the set only grows until there is progress, so the loop ends
            required[working.block.columns] = True
        working.hold(required, scores, NEAR if run[-1] * l1_ratio > 0 else 0.0)

        # Solve, and verify. The first `good` alphas of the run hold for every column.
        columns = working.block.columns
        coefs, ratio = working.solve(run, coef[columns])
        residuals = working.residuals(coefs)
        fresh = room[: len(run)]
        error = rows.estimate(residuals, room)
        good, missed = screen.verify(fresh, error, residuals, run, columns, coefs)
        if good:
            kept = coefs[:good].any(axis=0)
            solved.append(Path(columns[kept], coefs[:good, kept].T))
            done += good
            worst = max(worst, ratio)

        # Even a rejected solution is the best start for its own alpha.
        coef[columns] = coefs[min(good, len(run) - 1)]
        level = run[good - 1] if good else level
        stalled = not good
        first = max(min(good, len(run) - 2), 0)
        gradients = fresh[first:]
        seen = run[first:]
    return replace(Path.joined(solved), warning=shortfall(worst))


class _Screen:
    """Judges the columns that are at 0 from their gradients."""

    def __init__(self, rows: RowProblem, penalty: Penalty, l1_ratio: float) -> None:
        self.rows = rows
        self.l1_ratio = l1_ratio
        self.factor = penalty.factor
        self.up, self.down = penalty.high > 0, penalty.low < 0
        self.movable = self.up | self.down
        self.one_sided = bool((self.up != self.down).any())
        self.sd = np.sqrt(rows.diagonal)
        self.per_factor = self.movable * reciprocal(penalty.factor)
        self.unpenalised = np.flatnonzero(self.movable & (penalty.factor == 0))

    def _slope(self, gradient: Floats, columns: Ints | slice = slice(None)) -> Floats:
        """|gradient|, or 0 where a bound stops the coefficient from following it."""
        if self.one_sided:
            return np.maximum(gradient * self.up[columns], -gradient * self.down[columns])
        return np.abs(gradient)

    def entry_level(self, gradient: Floats, coef: Floats) -> float:
        """The largest alpha at which a penalised coefficient would leave 0."""
        levels = (self._slope(gradient) * self.per_factor)[coef == 0]
        return float(levels.max(initial=0.0)) / self.l1_ratio if self.l1_ratio else 0.0

    def scores(self, gradients: Floats, seen: Floats, end: float) -> Floats:
        """How near each column comes to its threshold by the alpha `end`, given its gradients at the alphas `seen`."""
        if not end * self.l1_ratio > 0:
            # Only a bound holds a column at 0 here, and one whose gradient is small may soon leave it.
            scaled = gradients[-1] * self.movable / np.where(self.movable, self.sd, 1.0)
            inward = np.where(self._slope(scaled) > 0, 1, -1) * np.abs(scaled)
            return (inward + 0.25 * scaled.std()) * self.movable
        forecast = gradients[-1]
        if len(seen) > 1 and seen[-2] > seen[-1]:
            steps = min((seen[-1] - end) / (seen[-2] - seen[-1]), 2 * RUN)
            forecast = forecast + steps * (forecast - gradients[-2])  # the lasso's gradient is piecewise linear
        scores = self._slope(forecast) / end
        for gradient, alpha in zip(gradients, seen, strict=True):
            np.maximum(scores, self._slope(gradient) / alpha, out=scores)
        scores = scores * self.per_factor / self.l1_ratio
        scores[self.unpenalised] = scores.max(initial=0.0) + 1
        return scores

    def verify(
        self, gradients: Floats, error: Floats, residuals: Floats, run: Floats, columns: Ints, coefs: Floats
    ) -> tuple[int, Ints]:
        """How many alphas of the run are solved, and the columns outside the set that spoil the next.

        `gradients` are estimates, each right to `error` times the norm of its residual.
        """
        outside = self.movable.copy()
        outside[columns] = False
        magnitudes = self.rows.spread**0.5 + np.abs(coefs) @ self.sd[columns]
        for index, (gradient, residual) in enumerate(zip(gradients, residuals, strict=True)):
            l1 = run[index] * self.l1_ratio * self.factor
            margin = error * np.linalg.norm(residual)
            suspects = np.flatnonzero(outside & (self._slope(gradient) + margin > l1))
            if not len(suspects):
                continue
            l1 = l1[suspects]
            margin = margin[suspects]
            estimate = gradient[suspects]
            limit = l1 + kkt_tolerances(l1, self.sd[suspects], magnitudes[index])
            slope = self._slope(estimate, suspects)
            violated = slope - margin > limit
            if not violated.any() and margin.any():
                violated = self._slope(self._exact(suspects, residual), suspects) > limit
            if violated.any():
                return index, suspects[violated]
        return len(run), np.empty(0, np.intp)

    def _exact(self, columns: Ints, residual: Floats) -> Floats:
        gradient = np.empty(len(self.sd))
        for span in spans(len(columns), TILE // len(residual)):
            block = self.rows.block(columns[span])
            gradient[block.columns] = block.transposed_times(residual[:, None])[:, 0]
        return gradient[columns]


class WorkingSet:
    """The columns in play, and the problem on them alone."""

    def __init__(self, rows: RowProblem, penalty: Penalty, l1_ratio: float) -> None:
        self.rows = rows
        self.penalty = penalty
        self.l1_ratio = l1_ratio
        self.block = rows.block(np.empty(0, np.intp))
        self.descent_is_slow = False

    def hold(self, required: Bools, scores: Floats, threshold: float) -> None:
        """Take in the `required` columns, and the best of those that score above `threshold`."""
        intake = max(INTAKE, int(np.count_nonzero(required)))
        candidates = np.flatnonzero((scores > threshold) & ~required)
        if len(candidates) > intake:
            candidates = candidates[np.argpartition(scores[candidates], -intake)[-intake:]]
        self.block = self.rows.block(np.union1d(np.flatnonzero(required), candidates))

    def gradient(self, coef: Floats) -> Floats:
        """On all the columns."""
        return self.rows.cross - self.rows.times(coef)

    def residuals(self, coefs: Floats) -> Floats:
        """For each row of what `solve` last gave. The gradient is their product with the columns."""
        return self.rows.target - self.block.fitted(coefs)

    def solve(self, run: Floats, start: Floats) -> tuple[Floats, float]:
        """A row of coefficients for each alpha, and the worst KKT ratio. A method that stalls hands on to the next."""
        rows = self.rows
        columns = self.block.columns
        penalty = self.penalty.take(columns)
        diagonal = rows.diagonal[columns]
        is_strictly_convex = self.l1_ratio < 1 and run[-1] > 0 and penalty.factor.all()
        if rows.store.sparse is None and is_strictly_convex and np.count_nonzero(start) > DUAL * len(rows.used):
            coefs, ratio = dual_path(self.block.dense, rows.target, diagonal**0.5, run, self.l1_ratio, penalty, start)
            if ratio <= ACCEPTABLE:
                return coefs, ratio
        fits = len(columns) <= GRAM_LIMIT
        prefers_gram = rows.store.sparse is None and len(columns) <= GRAM_PREFERRED
        if not (prefers_gram or (fits and self.descent_is_slow)):
            sweeps = PATIENCE if fits else LAST_RESORT
            coefs, ratio = descent_path(self.block, rows.target, diagonal, run, self.l1_ratio, penalty, start, sweeps)
            if ratio <= ACCEPTABLE or not fits:
                return coefs, ratio
            self.descent_is_slow = True
            start = coefs[0]
        return quadratic_path(self.block.gram(), rows.cross[columns], rows.spread, run, self.l1_ratio, penalty, start)
