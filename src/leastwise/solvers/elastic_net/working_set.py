"""The elastic net on `RowProblem`: screen, solve, verify.

A working set holds the non-zero columns and those forecast to join them. A run of several alphas is solved on that set
alone, and one product with all the columns then shows up to which alpha every other column was right to stay at 0,
by the rule in `optimality`. The same product supplies the next forecast.
"""

from dataclasses import replace

import numpy as np

from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.solvers.elastic_net.active_set import gram_path
from leastwise.solvers.elastic_net.coordinate_descent import descent_path
from leastwise.solvers.elastic_net.dual_newton import dual_path
from leastwise.solvers.elastic_net.optimality import ACCEPTABLE, TOLERANCE, kkt_tolerances, shortfall, trend
from leastwise.solvers.problem import Gram, Path, Penalty
from leastwise.solvers.rows.block import ColumnBlock
from leastwise.solvers.rows.problem import RowProblem
from leastwise.solvers.rows.quick_product import LANES
from leastwise.solvers.rows.store import TILE, spans

RUN, REACH = LANES, 0.6
"""A run has at most this many alphas, and ends no lower than this fraction of the last one solved."""
NEAR = 0.97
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
    screen, working = _Screen(rows, penalty, l1_ratio), working or WorkingSet(rows, penalty, l1_ratio)
    coef, slope = start.copy(), np.zeros(len(start))
    gradients = (working.gradient(coef) if coef.any() else rows.cross)[None]
    seen = np.array([max(screen.entry_level(gradients[0], coef), alphas[0])] if len(alphas) else [])
    level = seen.max(initial=0.0)  # the last alpha solved; `gradients` has a row for each alpha `seen`
    solved = [Path(np.empty(0, np.intp), np.empty((0, 0)))]
    missed: Ints = np.empty(0, np.intp)
    room = np.empty((LANES, len(start)))
    done, worst, stalled = 0, 0.0, False
    while done < len(alphas):
        run = alphas[done : done + RUN]
        staged = bool(0 < run[0] * l1_ratio < REACH**2 * level * l1_ratio)  # a long way down is taken in steps
        run = np.array([REACH * level]) if staged else run[: max(1, np.count_nonzero(run >= REACH * level))]

        # Screen.
        scores = screen.scores(gradients, seen, run[-1])
        scores[missed] += scores.max(initial=0.0) + 1
        required = coef != 0
        if stalled:  # the set only grows until there is progress, so the loop ends
            required[working.block.columns] = True
        working.hold(required, scores, NEAR if run[-1] * l1_ratio > 0 else 0.0)

        # Solve, and verify. The first `good` alphas of the run hold for every column.
        columns = working.block.columns
        coefs, ratio = working.solve(run, coef[columns], slope[columns])
        residuals = working.residuals(coefs)
        fresh, error = room[: len(run)], rows.estimate(residuals, room)
        good, missed = (1, missed[:0]) if staged else screen.verify(fresh, error, residuals, run, columns, coefs)
        if good and not staged:
            kept = coefs[:good].any(axis=0)
            solved.append(Path(columns[kept], coefs[:good, kept].T))
            done, worst = done + good, max(worst, ratio)

        # Even a rejected solution is the best start for its own alpha.
        coef[columns], slope = coefs[min(good, len(run) - 1)], np.zeros(len(start))
        if good == len(run) > 1 and done < len(alphas):
            slope[columns] = (coefs[-1] - coefs[-2]) * trend(alphas, done)
        level, stalled = run[good - 1] if good else level, not good
        first = max(min(good, len(run) - 2), 0)
        gradients, seen = fresh[first:], run[first:]
    return replace(Path.joined(solved), warning=shortfall(worst))


class _Screen:
    """Judges the columns that are at 0 from their gradients."""

    def __init__(self, rows: RowProblem, penalty: Penalty, l1_ratio: float) -> None:
        self.rows, self.l1_ratio, self.factor = rows, l1_ratio, penalty.factor
        self.up, self.down = penalty.high > 0, penalty.low < 0
        self.movable = self.up | self.down
        self.one_sided = bool((self.up != self.down).any())
        self.sd = np.sqrt(rows.diagonal)
        self.per_factor = self.movable / np.where(penalty.factor > 0, penalty.factor, np.inf)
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
            l1, margin, estimate = l1[suspects], margin[suspects], gradient[suspects]
            limit = l1 + kkt_tolerances(l1, self.sd[suspects], magnitudes[index], TOLERANCE)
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
    """The columns in play, and their Gram matrix while that is the better way to solve."""

    def __init__(self, rows: RowProblem, penalty: Penalty, l1_ratio: float) -> None:
        self.rows, self.penalty, self.l1_ratio = rows, penalty, l1_ratio
        self.block = rows.block(np.empty(0, np.intp))
        self.matrix: Floats | None = np.empty((0, 0)) if rows.store.sparse is None else None
        self.descent_is_slow = self.dual = False
        self.all_penalised = bool(penalty.factor[rows.diagonal > 0].all())

    def hold(self, required: Bools, scores: Floats, threshold: float) -> None:
        """Take in the `required` columns, and the best of those that score above `threshold`."""
        active = int(np.count_nonzero(required))
        intake = max(INTAKE, active)
        candidates = np.flatnonzero((scores > threshold) & ~required)
        if len(candidates) > intake:
            candidates = candidates[np.argpartition(scores[candidates], -intake)[-intake:]]
        wanted = required.copy()
        wanted[candidates] = True
        self._take(wanted, scores, active)

    def gradient(self, coef: Floats) -> Floats:
        """On all the columns."""
        return self.rows.cross - self.rows.times(coef)

    def residuals(self, coefs: Floats) -> Floats:
        """For each row of what `solve` last gave. The gradient is their product with the columns."""
        return self.rows.target - self.block.fitted(coefs)

    def _take(self, wanted: Bools, scores: Floats, active: int) -> None:
        dense = self.rows.store.sparse is None
        self.dual = dense and self.l1_ratio < 1 and active > DUAL * len(self.rows.used) and self.all_penalised
        if self.matrix is not None and dense and not self.dual and wanted.sum() <= GRAM_PREFERRED:
            self._exchange(wanted, scores, self.matrix)
        else:
            self.block, self.matrix = self.rows.block(np.flatnonzero(wanted)), None

    def _exchange(self, wanted: Bools, scores: Floats, matrix: Floats) -> None:
        """Put new dense columns in the places of the least promising old ones, so that only their products are new."""
        columns, dense = self.block.columns, self.block.dense
        spare = np.flatnonzero(~wanted[columns])
        wanted[columns] = False
        fresh = self.rows.block(np.flatnonzero(wanted))
        spare = np.sort(spare[np.argsort(scores[columns[spare]])[: len(fresh.columns)]])
        old, extra = len(columns), len(fresh.columns) - len(spare)
        places = np.concatenate([spare, old + np.arange(extra)])
        if extra:
            columns, dense = np.append(columns, fresh.columns[:extra]), np.vstack([dense, fresh.dense[:extra]])
            matrix, smaller = np.empty((old + extra, old + extra)), matrix
            matrix[:old, :old] = smaller
        columns[places], dense[places] = fresh.columns, fresh.dense
        products = fresh.dense @ dense.T
        matrix[places], matrix[:, places] = products, products.T
        self.block, self.matrix = ColumnBlock(columns, dense, None, fresh.mean, fresh.root), matrix

    def solve(self, run: Floats, start: Floats, slope: Floats) -> tuple[Floats, float]:
        """A row of coefficients for each alpha, and the worst KKT ratio. A method that stalls hands on to the next."""
        rows, columns = self.rows, self.block.columns
        penalty, fits = self.penalty.take(columns), len(columns) <= GRAM_LIMIT
        if self.dual and run[-1] > 0:
            sd = np.sqrt(rows.diagonal[columns])
            coefs, ratio = dual_path(self.block.dense, rows.target, sd, run, self.l1_ratio, penalty, start + slope)
            if ratio <= ACCEPTABLE:
                return coefs, ratio
        if self.matrix is None and not (fits and self.descent_is_slow):
            sweeps, diagonal = PATIENCE if fits else LAST_RESORT, rows.diagonal[columns]
            coefs, ratio = descent_path(
                self.block, rows.target, diagonal, run, self.l1_ratio, penalty, start, slope, sweeps
            )
            if ratio <= ACCEPTABLE or not fits:
                return coefs, ratio
            self.descent_is_slow, start = True, coefs[0]
        if self.matrix is None:
            self.matrix = self.block.gram()
        return gram_path(Gram(self.matrix, rows.cross[columns], rows.spread), run, self.l1_ratio, penalty, start)
