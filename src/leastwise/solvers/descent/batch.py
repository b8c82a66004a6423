"""Batch gradient descent on a problem's moments, so that a step costs nothing for each row."""

from collections.abc import Iterator

import numpy as np

from leastwise.runtime.arrays import Floats
from leastwise.solvers.descent.curvature import measure
from leastwise.solvers.descent.diagnosis import diagnose_fit
from leastwise.solvers.descent.loop import State, follow
from leastwise.solvers.descent.momentum import Walker
from leastwise.solvers.descent.objective import PenalisedLoss, Uncentred
from leastwise.solvers.descent.settings import GradientDescent
from leastwise.solvers.descent.shortfall import flat_columns
from leastwise.solvers.direct.conditioning import Dependence, dependence
from leastwise.solvers.direct.shifted import CHOLESKY_LIMIT
from leastwise.solvers.problem import Gram, Path, Penalty
from leastwise.solvers.rows.problem import RowProblem

TOLERANCE = 1e-10
MAX_STEPS = 100_000


def descend(
    problem: Gram | RowProblem,
    alphas: Floats,
    l1_ratio: float,
    penalty: Penalty,
    settings: GradientDescent,
    *,
    means: Floats | None = None,
    target_mean: float = 0.0,
) -> Path:
    """Minimise b'Gb / 2 - c'b + spread / 2 + penalty(b) for every alpha at once, from b = 0.

    By default coordinate j steps by 1 / (L G_jj), where L is the largest eigenvalue of G scaled to a unit diagonal. A
    given step is used as it is. Kinks and bounds take proximal steps. An alpha is finished when every gradient that
    they leave unexplained is at most tol * sqrt(G_jj * spread). It is doubtful if dependent columns could
    still leave it well above the minimum.

    With `means`, the columns are uncentred, and the intercept is one more coordinate that starts from 0.
    """
    objective = centred = PenalisedLoss.of(problem, alphas, l1_ratio, penalty)
    if means is not None:
        objective = Uncentred.around(objective, means * objective.free, target_mean)
    tol = TOLERANCE if settings.tol is None else settings.tol
    unit = np.sqrt(problem.spread) or abs(target_mean) or 1.0
    walker = Walker(objective, *objective.start())
    run = follow(_states(walker, settings, tol * unit), settings.max_steps or MAX_STEPS)
    if warning := diagnose_fit(run, settings.step, lambda: _stable_step(objective, settings.momentum or 0.0)):
        reached = objective.kkt_violation(walker.coef, walker.gradient).max() / unit
        warning += f" The relative gradient reached {reached:.1e}, and tol is {tol:g}."
    size = len(problem.cross)
    path = Path(
        np.arange(size),
        run.point[:size],
        warning,
        trace=run.trace if len(alphas) == 1 else None,
        intercept=None if means is None else run.point[size],
    )
    if warning:
        return path
    flat = flat_columns(centred, path.coef, centred.gradient(path.coef), CHOLESKY_LIMIT)
    if flat.any() and dependence(problem, np.flatnonzero(flat.any(axis=1))) is not Dependence.NONE:
        return path.doubting(np.asarray(flat.any(axis=0)))
    return path


def _states(walker: Walker, settings: GradientDescent, tolerance: float) -> Iterator[State]:
    """Each state holds every alpha, and the sum of their objectives. An alpha that is finished stays as it is."""
    objective = walker.objective
    step = settings.step or _scaled_steps(objective)

    def move(coef: Floats, gradient: Floats, push: Floats | float = 0.0) -> Floats:
        if settings.step:
            return objective.proximal(coef - step * (gradient + objective.l2 * coef) + push, step, 0.0)
        # Solving for the ridge exactly lets one step size serve every alpha.
        return objective.proximal(coef - step * gradient + push, step, objective.l2)

    coef = walker.coef
    values = np.zeros(len(walker.age))
    finished = np.zeros(len(values), bool)
    while True:
        coef = np.where(finished, coef, walker.coef)
        values = np.where(finished, values, objective.value(walker.coef, walker.gradient))
        finished |= objective.kkt_violation(walker.coef, walker.gradient).max(axis=0, initial=0.0) <= tolerance
        yield State(coef, float(values.sum()), bool(finished.all()))
        if settings.momentum is None:
            walker.accelerate(move)
        else:
            after = move(walker.coef, walker.gradient, settings.momentum * walker.stride)
            walker.go_to(after, objective.gradient(after))


def _scaled_steps(objective: PenalisedLoss) -> Floats:
    scale = objective.free[:, None] / np.sqrt(objective.diagonal)
    largest = measure(lambda v: (scale * objective.times(scale * v[:, None]))[:, 0], objective.free).largest
    return 1 / ((largest or 1.0) * objective.diagonal)


def _stable_step(objective: PenalisedLoss, momentum: float) -> float:
    """For the stiffest alpha. A fixed momentum widens the stable range by 1 + momentum."""
    free = objective.free
    ridge = objective.l2.max(axis=1)
    curvature = measure(lambda v: free * (objective.times(v[:, None])[:, 0] + ridge * v), free)
    return (1 + momentum) * curvature.stable_step
