"""The pipeline on a plain matrix and any number of targets, for callers that bring their own grids and scoring.

Columns are never scaled, a gap is an error, and least squares on dependent columns has the least norm.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from leastwise.errors import DataError
from leastwise.features.selector import Selected
from leastwise.fitting.options import Options
from leastwise.fitting.preparation import Job
from leastwise.model.estimate import Estimate, estimate, report
from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.double import Double, rounded
from leastwise.runtime.threads import quiet_blas
from leastwise.selection.methods import OLS, ElasticNet, Method, Ridge
from leastwise.selection.search import Curve, Search
from leastwise.selection.solving import Settings
from leastwise.selection.training import NeedsDigits, Training
from leastwise.solvers.problem import Gram
from leastwise.tables.source import Batch


@dataclass(frozen=True)
class Objective:
    intercept: bool
    positive: bool = False
    summed: bool = False
    """Alphas multiply sum(b^2) beside sum(w r^2), so they are not divided by the weight of the rows."""


def read_targets(
    matrix: Any, targets: Floats, weights: Floats | None, objective: Objective, cv: Any = None, wants_gram: bool = False
) -> Iterator["Target"]:
    """Make the one pass for every column of `targets`. Each is set up in its turn, so they need not all be held."""
    job = Job(matrix, Options(weights, cv, standardize=False, intercept=objective.intercept, progress=False))
    statements = [job.state(vector, f"y{place}") for place, vector in enumerate(np.ascontiguousarray(targets.T))]
    study = job.study(statements, "error", wants_gram=wants_gram)
    if len(study.splits) < len(study.partition.given) or (study.partition.labels and not study.data.counts.all()):
        raise DataError("A split has no row of weight above 0 to train on, or none to test on. Use other folds.")
    settings = Settings(standardize=False, shortest=True, summed_penalty=objective.summed)
    return (Target(Search(study, statement.design, settings, False), objective) for statement in statements)


class Target:
    def __init__(self, search: Search, objective: Objective) -> None:
        self.search, self.objective = search, objective
        self._bounds = (0.0, None) if objective.positive else None

    def top_alpha(self) -> float:
        """The least alpha at which the lasso keeps no column."""
        from leastwise.solvers.elastic_net.path import top_alpha

        method, candidates = Ridge(bounds=self._bounds), self.search.candidates
        try:
            whole = candidates.whole(method)
        except NeedsDigits:
            whole = self.search.exact.whole(method)
        penalty = candidates.penalty(method)
        assert penalty is not None
        return top_alpha(whole.problem, penalty)

    def least_squares(self) -> "Answer":
        method: Method = Ridge(0.0, bounds=self._bounds) if self.objective.positive else OLS()
        return Answer(self, self.search.curves([method])[0], 0)

    def trial(self, alphas: Floats, l1_ratio: float) -> "Trial":
        """Solve on all the rows and on each split. `alphas` may be in any order, and may repeat."""
        if self.objective.summed:
            alphas = alphas / self.search.target_sums([self.search.study.fitted])[0, 0]
        method = ElasticNet(alphas, l1_ratio, bounds=self._bounds) if l1_ratio else Ridge(alphas, bounds=self._bounds)
        (curve,) = self.search.curves([method])
        return Trial(self, curve, np.searchsorted(-curve.family.values, -alphas))

    def held_out_squares(self) -> tuple[Floats, Floats]:
        """For each split's test rows, the target's variance, and the mean square that it was worked out from."""
        weight, total, squares = self.search.target_sums([split.test for split in self.search.study.splits])
        return squares / weight - np.square(total / weight), squares / weight


@dataclass
class Trial:
    """One target along a sequence of alphas. Results have a column for each, in the order they were given."""

    target: Target
    curve: Curve
    places: Ints

    @property
    def doubts(self) -> Sequence[str]:
        """What solvers said on missing their tolerance."""
        return self.curve.problems

    def answer(self, place: int) -> "Answer":
        return Answer(self.target, self.curve, int(self.places[place]))

    def mean_squares(self) -> Floats:
        """The weighted mean of each split's squared errors."""
        return self.curve.errors[:, self.places] / self.curve.weights[:, None]

    def total_squares(self) -> Floats:
        """The weighted sum of all held-out squared errors."""
        return self.curve.errors.sum(axis=0)[self.places]

    def lines(self, split: int | None = None) -> Floats:
        """Intercepts (row 0) and coefficients, fitted to one split's training rows or to all the rows."""
        training, path = self.curve.whole, self.curve.path
        if split is not None:
            cells = self.target.search.study.splits[split].train
            training, path = self.curve.candidates.solve(self.curve.family, cells, {})
        coef = training.spread_out(*training.unscaled(path))
        return rounded(report(training, coef, training.centre))[:, self.places]

    def residuals_left_out(self, rows: int) -> Floats:
        """Under "loo", each row's residual from the fit to the others. NaN where the closed form does not give it."""
        search, curve = self.target.search, self.curve
        assert search.loo is not None
        closed = search.loo.closed_form(curve.candidates, curve.family, False)
        residuals = np.full((rows, len(self.places)), np.nan)
        if closed is None:
            return residuals

        def visit(batch: Batch, selected: Selected) -> tuple:
            own, refit = closed.held_out(batch, selected)
            own[refit | (selected.cells < 0)] = np.nan
            residuals[batch.start : batch.start + batch.rows] = own[:, self.places]
            return ()

        search.study.sum_over_rows("Leave-one-out", visit, max(closed.shrink.shape))
        return residuals


class Answer:
    """One setting, fitted to all the rows."""

    def __init__(self, target: Target, curve: Curve, place: int) -> None:
        self._found: Estimate = estimate(target.search, curve, place)
        self._alpha, self._l1_ratio = float(curve.family.values[place]), curve.family.l1_ratio or 0.0
        self._positive = target.objective.positive
        self.coef, self.intercept = self._found.coef, self._found.intercept
        self.doubts: Sequence[str] = [curve.path.problem] if curve.path.problem else []
        self.solves = 1 + (self._found.candidates is not target.search.candidates)
        """2 if double precision was not enough, and the problem was solved again from exact moments."""

    def duality_gap(self) -> float:
        """A bound on how far the objective is above its minimum; with no penalty, the gradient's squared norm.

        The dual point is the residual, shrunk until it is feasible. With g = c - Gb, r'Wy is mse + b'g.
        """
        training, mse = self._found.training, self._found.mse
        coef, problem = training.for_solver(self.coef), training.problem
        l1, l2 = self._alpha * self._l1_ratio, self._alpha * (1 - self._l1_ratio)
        with quiet_blas(self._found.candidates.route.work()):
            slope = problem.cross - problem.times(coef) - l2 * coef
        pull = np.maximum(slope, 0.0) if self._positive else np.abs(slope)
        if not l1:
            pull = np.where(coef > 0, slope, pull)
            return float(pull @ pull / (2 * l2 or 1.0))
        shrink = l1 / max(pull.max(), l1)
        gap = (1 - shrink) ** 2 * (mse + l2 * coef @ coef) / 2 + l1 * np.abs(coef).sum() - shrink * coef @ slope
        return max(float(gap), 0.0)

    def spectrum(self) -> "Spectrum | None":
        """None if the matrix has both too many rows and too many columns to have been factorised."""
        training = self._found.training
        problem = training.problem
        if not isinstance(problem, Gram):
            from leastwise.solvers.direct.compression import compress

            if (small := compress(problem, np.ones(len(self.coef)))) is None:
                return None
            problem = small.gram
        return Spectrum(training, problem.matrix)


class Spectrum:
    """The singular values of sqrt(W) X, centred if there is an intercept. It holds no rows, and waits to be asked."""

    def __init__(self, training: Training, matrix: Floats) -> None:
        self._weight = training.statistics.weight
        self._work: Any = partial(_roots, matrix)
        if training.exact is not None:
            self._work = partial(_exact_roots, training.exact, training.noise, np.flatnonzero(training.scale))

    @cached_property
    def values(self) -> Floats:
        """Descending, with one for each independent column."""
        return self._work() * self._weight**0.5

    def __getstate__(self) -> dict[str, Floats]:
        return {"values": self.values}  # and not the matrix


def _roots(matrix: Floats) -> Floats:
    from leastwise.solvers.direct.spectrum import eigenpairs

    return np.sqrt(eigenpairs(matrix)[0])


def _exact_roots(matrix: Double, noise: Floats, active: Ints) -> Floats:
    """From the triangular factor, whose condition number is that of X and not its square."""
    from leastwise.solvers.direct.exact_least_squares import exact_least_squares

    upper = exact_least_squares(matrix, noise, active)[1]
    return np.asarray(np.linalg.svd(upper[:, :-1], compute_uv=False), np.float64)
