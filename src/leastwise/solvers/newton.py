"""Penalised likelihoods along a path of alphas, by proximal Newton steps with Hessians that are seldom renewed.

Each problem minimises loss(b) + alpha * sum(factor * (l1_ratio |b| + (1 - l1_ratio) b^2 / 2)) within bounds. With the
exact downhill gradient g at b, and any positive H, a step goes to the minimum of the penalised quadratic

    -g'(x - b) + (x - b)'H(x - b) / 2

Only the true solution is its own step's end, so a stale H slows the steps and changes no answer. Several problems and
a window of alphas share each pass over the rows, and each problem's alphas share its H. A step that raises the
objective is shortened. A fit is done when its distance from the solution in H's norm, judged from how fast its steps
shrink, is below tolerance * sqrt(2 loss). On a path, only what may show in a held-out loss counts.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from leastwise.runtime.arrays import Bools, Floats
from leastwise.solvers.problem import Penalty

PATH_TOLERANCE, FINAL_TOLERANCE = 3e-7, 1e-10
MOST_STEPS = 200
WINDOW_REACH, STALE, STALE_WITH_SECANTS = 0.35, 0.12, 2.0
"""Root mean square changes in the linear predictor: across a window, and from where H was taken."""
SLOW = 0.35
"""A step that is more than this share of the one before shows that H is poor."""
RECESSION, ENOUGH_STEPS = 1e-8, 30
"""Each step under separation takes a factor e off some rows' losses. So many fit them exactly, and those that are left
may together move no row the wrong way by more than this."""


class Likelihood(Protocol):
    """Several problems on one table. Arrays are indexed by problem, then by alpha, then by coefficient."""

    window: int
    """The most alphas that are worth solving together."""
    rows: int
    can_share: bool
    """The first problem's coefficients can give every problem an H, for the price of one."""
    weights: Floats
    """For each problem, the mean weight that its H gives a row."""

    def scores(self, coef: Floats, live: Bools) -> tuple[Floats, Floats]:
        """The loss and the gradient of each of the `live` fits, in order."""

    def renew(self, coef: Floats, problems: Bools, shared: bool) -> None:
        """Take these problems' H at their coefficients, or if `shared` every problem's at those of the first."""

    def steps(self, alphas: Floats, coef: Floats, gradient: Floats, live: Bools) -> tuple[Floats, Floats]:
        """The ends of the steps of the `live` fits, and the quadratic's gradients there. The others stay."""

    def movement(self, problem: int, step: Floats) -> tuple[float, float]:
        """The most that a step moves a row's linear predictor: against the row's target, and at all."""


class Point(NamedTuple):
    """Every problem's solution at one alpha."""

    alpha: float
    coef: Floats
    gradient: Floats
    loss: Floats


@dataclass
class _Window:
    """Each fit's best point so far, and the trial that is to be evaluated next."""

    alphas: Floats
    coef: Floats
    gradient: Floats
    loss: Floats
    objective: Floats
    trial: Floats
    live: Bools
    length: Floats
    """The share of its step that the trial takes."""
    size: Floats
    """Of the last whole step with the present H, in its norm. Infinite if there was none."""


class NewtonPath:
    """Follows falling alphas from `start`, and can be continued. `sizes` are the columns' standard deviations.

    An intercept's is 0, so its steps alone raise no suspicion of separation.
    If the likelihood `has_hessians`, they serve for the start.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        penalties: Sequence[Penalty],
        l1_ratio: float,
        start: Floats,
        sizes: Floats,
        has_hessians: bool = False,
    ) -> None:
        self.likelihood = likelihood
        self.l1_ratio = l1_ratio
        self.sizes = sizes
        self.factor, self.low, self.high = (
            np.array([getattr(each, name) for each in penalties])[:, None] for name in ("factor", "low", "high")
        )
        count = len(start)
        start = np.clip(start, self.low[:, 0], self.high[:, 0])
        loss, gradient = likelihood.scores(start[:, None], np.ones((count, 1), dtype=bool))
        self.history = [Point(math.nan, start, gradient, loss)]
        self.scale = loss.copy()
        self.anchor = self.history[0]
        """Where each problem's H was taken."""
        self.shared = likelihood.can_share
        self.width = likelihood.window
        self.rate = np.full(count, 0.5)
        """How much each problem's steps have lately shrunk."""
        self.separated, self.stalled = np.zeros((2, count), dtype=bool)
        """The problem has no finite solution; it ran out of steps."""
        self._renewed = has_hessians

    def follow(self, alphas: Floats, tolerance: float = PATH_TOLERANCE) -> Floats:
        solutions = np.empty((len(self.scale), len(alphas), self.factor.shape[2]))
        done = 0
        while done < len(alphas):
            window = self._opened(alphas[done : done + self.width])
            self._solve(window, tolerance, done + len(window.alphas) < len(alphas))
            solutions[:, done : done + len(window.alphas)] = window.coef
            done += len(window.alphas)
            for place in range(len(window.alphas))[-3:]:
                at = np.s_[:, place]
                self.history.append(Point(window.alphas[place], window.coef[at], window.gradient[at], window.loss[at]))
            self.history = self.history[-3:]
        return solutions

    def _penalty(self, alphas: Floats, coef: Floats) -> Floats:
        sizes = np.abs(coef)
        return alphas * (self.factor * sizes * (self.l1_ratio + (1 - self.l1_ratio) / 2 * sizes)).sum(axis=2)

    def _distances(self, coef: Floats, gradient: Floats, point: Point) -> Floats:
        """About the weighted root mean square change in the linear predictor, from the two ends' gradients."""
        products = _inner(coef - point.coef[:, None], point.gradient[:, None] - gradient)
        return np.sqrt(np.abs(products) / self.likelihood.weights[:, None])

    def _opened(self, alphas: Floats) -> _Window:
        """The first trials are steps from coefficients and gradients that are extrapolated along the path."""
        last = self.history[-1]
        if not self._renewed:
            self._renew(last, np.ones(len(last.loss), dtype=bool), self.shared)
        known = [point for point in self.history if point.alpha > 0][-3 if len(alphas) <= 4 else -2 :]
        shares = _lagrange([point.alpha for point in known], alphas)
        known = known if len(shares.T) > 1 else [last]
        coef, gradient = (shares @ np.stack([point[field] for point in known], axis=1) for field in (1, 2))
        live = np.ones((len(last.loss), len(alphas)), dtype=bool)
        trial, gradient = self.likelihood.steps(alphas, np.clip(coef, self.low, self.high), gradient, live)
        count = max(int(np.count_nonzero(np.cumsum(self._distances(trial, gradient, last)[0] > WINDOW_REACH) == 0)), 1)
        coef, gradient, loss = (np.repeat(values[:, None], count, axis=1) for values in last[1:])
        objective = loss + self._penalty(alphas[:count], coef)
        ones = np.ones(loss.shape)
        return _Window(alphas[:count], coef, gradient, loss, objective, trial[:, :count], ones > 0, ones, np.inf * ones)

    def _renew(self, point: Point, problems: Bools, shared: bool) -> None:
        self.likelihood.renew(point.coef, problems, shared)
        kept = ~(problems | shared)[:, None]
        coef, gradient = (np.where(kept, self.anchor[field], point[field]) for field in (1, 2))
        self.anchor = Point(math.nan, coef, gradient, point.loss)
        self._renewed = True

    def _solve(self, window: _Window, tolerance: float, continues: bool) -> None:
        slow = np.zeros(len(self.scale), dtype=bool)
        renewals = 0
        for count in range(MOST_STEPS):
            worse = self._evaluate(window)
            if not count:  # the last alpha's solution stands in, but its loss and gradient are only the quadratic's
                window.objective[worse] = np.inf
                window.length[worse] = 0.0
            renewals += self._renew_if_poor(window, slow | (worse.any(axis=1) & (count > 0)), count == 0, continues)
            ends, gradient = self.likelihood.steps(window.alphas, window.coef, window.gradient, window.live)
            step = ends - window.coef
            size = np.sqrt(np.abs(_inner(step, window.gradient - gradient)))

            goal = tolerance * np.sqrt(2 * np.maximum(window.loss, 1e-4 * self.scale[:, None]) + 1e-8 * self._weights)
            ratio = np.where(window.live & ~worse & (size > goal), size / np.maximum(window.size, 1e-300), 0.0)
            self.rate = np.where(ratio.any(axis=1), np.maximum(ratio.max(axis=1), self.rate / 2), self.rate)
            rate = np.clip(2 * self.rate, 0.05, 0.8)[:, None]
            at_rounding = (size < 1e3 * goal) & (ratio > 0.9) & (tolerance < PATH_TOLERANCE) & (count > 4)
            error = size if tolerance < PATH_TOLERANCE else self._effect_on_loss(window, step, size)
            done = window.live & (window.length > 0) & ((error * rate / (1 - rate) <= goal) | at_rounding)
            receding = self._check_separation(window, done, ends, step, count)
            slow = ((ratio > SLOW) & ~done & (size > 10 * goal)).any(axis=1) | receding

            window.loss -= done * _inner(step, window.gradient + gradient) / 2
            window.coef[done] = ends[done]
            window.gradient[done] = gradient[done]
            window.live &= ~done
            if not window.live.any():
                break
            window.trial = window.coef + window.length[..., None] * step
            window.size = np.where(window.length == 1, size, np.inf)
        self.stalled |= window.live.any(axis=1)
        self.width = max(len(window.alphas) // 2, 1) if renewals > 1 else min(self.width + 2, self.likelihood.window)

    def _effect_on_loss(self, window: _Window, step: Floats, size: Floats) -> Floats:
        """About what a step does to a held-out loss, over sqrt(2 loss): as to the training loss, and by chance."""
        first_order = np.abs(_inner(step, window.gradient)) / np.sqrt(np.maximum(2 * window.loss, 1e-300))
        return np.minimum(size, 2 * first_order + size * max(10 / self.likelihood.rows**0.5, 0.02))

    @property
    def _weights(self) -> Floats:
        return self.likelihood.weights[:, None]

    def _evaluate(self, window: _Window) -> Bools:
        """Accept the trials that do not raise the objective, and give the others."""
        loss = np.zeros(window.loss.shape)
        gradient = np.zeros(window.coef.shape)
        loss[window.live], gradient[window.live] = self.likelihood.scores(window.trial, window.live)
        objective = loss + self._penalty(window.alphas, window.trial)
        slack = 1e-9 * window.objective + 1e-12 * (self.scale[:, None] + self._weights)
        better = window.live & (objective <= window.objective + slack)
        window.coef[better] = window.trial[better]
        window.gradient[better] = gradient[better]
        window.loss[better] = loss[better]
        window.objective[better] = objective[better]
        worse = window.live & ~better
        window.length = np.where(worse, window.length / 4, np.minimum(4 * window.length + (window.length == 0), 1.0))
        return worse

    def _renew_if_poor(self, window: _Window, slow: Bools, first: bool, continues: bool) -> bool:
        """H is renewed where the fits have moved far from it, or are `slow`. Gives whether it was for that."""
        if not (first or slow.any() or len(window.alphas) == 1):
            return False
        problems = np.arange(len(slow))
        live = window.live.any(axis=1)
        middle = np.argmax(2 * np.cumsum(window.live, axis=1) > window.live.sum(axis=1)[:, None], axis=1)
        point = Point(math.nan, *(values[problems, middle] for values in (window.coef, window.gradient, window.loss)))
        distances = self._distances(point.coef[:, None], point.gradient[:, None], self.anchor)[:, 0]
        moved = distances > (STALE if continues or len(window.alphas) > 1 or self.l1_ratio else STALE_WITH_SECANTS)
        shared = self.shared and bool(moved[0])
        renewed = live & (shared | (slow & (distances > 0)) | (moved & (not self.shared)))
        if renewed.any():
            self.shared &= shared or bool(2 * renewed.sum() < len(renewed))
            self._renew(point, renewed, shared)
            window.size[renewed | shared] = np.inf
        return bool((renewed & slow).any())

    def _check_separation(self, window: _Window, done: Bools, ends: Floats, step: Floats, count: int) -> Bools:
        """Where the loss falls for ever, steps stay long as they stop mattering. Changes `done` and `ends`.

        A step that moves no row against its target proves it, and is then followed until those rows are fitted exactly.
        Gives the problems whose steps are long and prove nothing yet.
        """
        receding = np.zeros(len(done), dtype=bool)
        if count < 8 and not done.any():
            return receding
        free = window.alphas[:, None] * self.factor == 0
        is_long = (np.abs(step) * self.sizes[:, None] * free).max(axis=2) > 1e-3
        suspects = window.live & (done | (count >= 8)) & is_long
        for problem, place in zip(*np.nonzero(suspects), strict=True):
            bound = np.where(step[problem, place] > 0, self.high[problem, 0], self.low[problem, 0])
            direction = step[problem, place] * (free[problem, place] & np.isinf(bound))
            wrong, most = self.likelihood.movement(problem, direction)
            if most > 0.01 and wrong / most * max(ENOUGH_STEPS - count, 1) <= RECESSION:
                ends[problem, place] += direction / min(most, 1.0) * max(ENOUGH_STEPS - count, 0)
                done[problem, place] = self.separated[problem] = True
            elif most > 0.01:
                done[problem, place] = False
                receding[problem] = True
        return receding


def _inner(first: Floats, second: Floats) -> Floats:
    """For each problem and alpha."""
    return np.einsum("fap,fap->fa", first, second)


def _lagrange(known: Sequence[float], wanted: Floats) -> Floats:
    """For each wanted alpha, the weights on the known ones that extrapolate in log alpha. One column if none will."""
    if len(set(known)) < max(len(known), 2) or wanted[-1] <= 0:
        return np.ones((len(wanted), 1))
    nodes = np.log(known)
    places = np.log(wanted)
    if not 0 < nodes[-1] - places[0] < 2.5 * (nodes[-2] - nodes[-1]):
        return np.ones((len(wanted), 1))
    return np.vander(places - nodes[-1], len(nodes)) @ np.linalg.inv(np.vander(nodes - nodes[-1]))
