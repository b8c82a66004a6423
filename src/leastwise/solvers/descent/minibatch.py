"""Minibatch descent over the rows, with variance reduction so that it converges, and no p x p matrix."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from leastwise.runtime.arrays import EPS, Floats
from leastwise.runtime.threads import in_parallel, serial_blas
from leastwise.solvers.descent.diagnosis import diagnose_fit
from leastwise.solvers.descent.loop import State, follow
from leastwise.solvers.descent.momentum import Walker
from leastwise.solvers.descent.objective import PenalisedLoss
from leastwise.solvers.descent.row_kernels import minibatches
from leastwise.solvers.descent.row_sampler import RowSampler
from leastwise.solvers.descent.settings import GradientDescent
from leastwise.solvers.descent.shortfall import flat_columns
from leastwise.solvers.problem import Path, Penalty
from leastwise.solvers.rows.problem import RowProblem

TOLERANCE = 1e-4
MAX_ROUNDS = 2_000
BATCH_SIZE = 32

_FLATTEST = 1e-6
"""The least curvature assumed, at unit variance, when a sample cannot show that it is greater."""
_RESOLVED = 1e-5
"""Below this, the estimate of the least curvature may be far too high."""
_PLAIN_ROUNDS = 3
"""Rounds before momentum starts. An easy problem is finished by then, and momentum would only slow it."""


def descend_rows(
    rows: RowProblem, alphas: Floats, l1_ratio: float, penalty: Penalty, settings: GradientDescent, seed: int
) -> Path:
    """Minimise sum(w (y - Z b)^2) / 2 + penalty(b) for each alpha in turn, by proximal SVRG with averaging.

    A *round* takes many minibatch steps, each correcting the exact gradient at the round's start, and then one pass for
    the exact gradient at their average. `max_steps` and the trace count rounds. An alpha is finished when the bound
    |gradient|^2 / (2 * least curvature) on its distance from the minimum is within tol of the objective. It is
    doubtful if the least curvature is too slight to estimate.
    """
    with serial_blas():  # its idle threads would spin against those of the passes
        sampler = RowSampler(rows)
        objective = PenalisedLoss.of(sampler, alphas, l1_ratio, penalty)
        rounds = _Rounds(sampler, settings, np.random.default_rng(seed))
        start = objective.only([0]).start()
        coef = np.empty((len(sampler.cross), len(alphas)))
        warning = None
        doubtful = np.zeros(len(alphas), bool)
        for index in range(len(alphas)):
            walker = Walker(objective.only([index]), *start)
            run = follow(rounds.states(walker), settings.max_steps or MAX_ROUNDS)
            if failure := diagnose_fit(run, settings.step, rounds.stable_step):
                warning = f"{failure} The relative gap may be {rounds.gap(walker):.1e}, and tol is {rounds.tol:g}."
            coef[:, index] = run.point[:, 0]
            start = walker.coef, walker.gradient
            if rounds.flattest < _RESOLVED:
                doubtful[index] = flat_columns(walker.objective, walker.coef, walker.gradient, _RESOLVED).any()
    path = Path(np.arange(len(coef)), coef, warning, trace=run.trace if len(alphas) == 1 else None)
    return path if warning else path.doubting(doubtful)


class _Rounds:
    """The sizes of a step, a batch and a round, and the rounds themselves."""

    def __init__(self, sampler: RowSampler, settings: GradientDescent, random: np.random.Generator) -> None:
        self.sampler = sampler
        self.settings = settings
        self.random = random
        self.tol = TOLERANCE if settings.tol is None else settings.tol
        self.momentum = float(settings.momentum or 0.0)
        curvature = sampler.curvature(sampler.unit, random)
        self.flattest = max(curvature.values[0] - curvature.errors[0], _FLATTEST)
        count = len(sampler.rows)
        columns = len(sampler.cross)
        # A step touches every coefficient, so a batch of sparse rows grows until its entries outnumber them.
        self.size = max(min(settings.batch_size or BATCH_SIZE, count), math.ceil(columns / sampler.row_entries))
        stiffness = curvature.largest + sampler.trace / self.size or 1.0
        self.step = np.full(columns, settings.step or (1 - self.momentum) / stiffness * sampler.unit**2)
        self.caution = 1.0
        """The share of the automatic step in use. A round that raises the objective halves it."""
        # A round is long enough to move along the flattest direction and to repay its pass, but no longer than a
        # pass, or the anchor goes stale. Where the first takes far fewer draws, two walks share them side by side.
        needed = max(10 * stiffness * self.size / self.flattest, 2048)
        wanted = min(max(needed, count / 5), max(count, 8192))
        self.walks = 2 if wanted >= 2 * needed else 1
        self.draws = self.size * max(math.ceil(wanted / self.walks / self.size), 4)

    def states(self, walker: Walker) -> Iterator[State]:
        automatic = self.settings.step is None
        delay = _PLAIN_ROUNDS if self.settings.momentum is None else math.inf
        while True:
            value = float(walker.objective.value(walker.coef, walker.gradient)[0])
            yield State(walker.coef, value, self.gap(walker) <= self.tol)
            rose = walker.accelerate(partial(self.round, walker.objective), delay, guarded=automatic)[0]
            if automatic:
                self.caution = max(self.caution / 2, 1e-3) if rose else min(1.2 * self.caution, 1.0)

    def round(self, objective: PenalisedLoss, anchor: Floats, gradient: Floats) -> Floats:
        step = self.caution * self.step
        l1, l2, low, high = (array[:, 0] for array in (objective.l1, objective.l2, objective.low, objective.high))
        start = anchor[:, 0]
        scale = self.sampler.scale
        rule = tuple(np.array([scale, start, gradient[:, 0], step, step * l1, 1 / (1 + step * l2), low, high]))

        def walk(random: np.random.Generator) -> tuple[Floats, Floats]:
            last = start.copy()
            moved = np.zeros(len(start))
            rows, weights = self.sampler.draw(self.draws, random)
            weights /= self.size
            minibatches(*self.sampler.table, rows, weights, self.size, self.momentum, rule, last, moved)
            return last, moved

        generators = self.random.spawn(self.walks) if self.walks > 1 else [self.random]
        last, moved = np.mean(in_parallel(walk, generators, 4 * self.draws * self.sampler.row_entries), axis=0)
        average = np.clip(start + moved, low, high)
        # An average would blur exact zeros and bounds.
        return np.where((last == 0) | (last == low) | (last == high), last, average)[:, None]

    def gap(self, walker: Walker) -> float:
        """Twice the bound on the objective's relative distance from its minimum, as the curvature is an estimate."""
        objective = walker.objective
        with np.errstate(all="ignore"):
            violation = objective.kkt_violation(walker.coef, walker.gradient)
            gap = np.sum(violation**2 / (self.flattest + objective.l2 / objective.diagonal))
            value = objective.value(walker.coef, walker.gradient)[0]
            return float(gap / max(value, 16 * EPS * self.sampler.spread)) if gap else 0.0

    def stable_step(self) -> float:
        """In mean square: a batch's own noise adds trace(G) / size to the largest curvature."""
        largest = self.sampler.curvature(np.sign(self.sampler.unit), self.random).largest
        noise = self.sampler.diagonal.sum() / self.size
        return 2 / (largest / (1 + self.momentum) + noise / (1 - self.momentum))
