"""Nesterov's momentum with restarts, around any move that lowers a least-squares objective."""

from collections.abc import Callable

import numpy as np

from leastwise.runtime.arrays import Bools, Floats
from leastwise.solvers.descent.objective import PenalisedLoss


class Walker:
    """An iterate, its gradient and its last move, with a column for each alpha. A step costs one product with G."""

    def __init__(self, objective: PenalisedLoss, coef: Floats, gradient: Floats) -> None:
        self.objective = objective
        self.coef = coef
        self.gradient = gradient
        self.stride = np.zeros_like(coef)
        self.gradient_stride = np.zeros_like(coef)
        self.age = np.zeros(coef.shape[1])
        """Steps since the momentum last restarted."""

    def go_to(self, coef: Floats, gradient: Floats) -> None:
        self.stride = coef - self.coef
        self.gradient_stride = gradient - self.gradient
        self.coef = coef
        self.gradient = gradient

    def accelerate(self, move: Callable[[Floats, Floats], Floats], delay: float = 0.0, guarded: bool = False) -> Bools:
        """Move from a point ahead, by a share of the last stride that grows from 0 once `delay` steps have passed.

        `move` takes a point and the loss's gradient there, and gives a better point. If the objective would rise, stay
        and restart. So momentum never makes a stable step unstable. A rise without momentum is the move's own fault:
        it is returned, and undone only if `guarded`.
        """
        age = np.maximum(self.age - delay, 0.0)
        share = age / (age + 3)
        ahead = self.coef + share * self.stride
        coef = move(ahead, self.gradient + share * self.gradient_stride)  # the gradient is linear
        gradient = self.objective.gradient(coef)
        rose = ~(self.objective.change(self.coef, self.gradient, coef, gradient) <= 0)
        self.age += 1
        if np.count_nonzero(rose):
            undone = rose & ((share > 0) | guarded)
            self.age[rose] = 0.0
            coef = np.where(undone, self.coef, coef)
            gradient = np.where(undone, self.gradient, gradient)
            rose &= share == 0
        self.go_to(coef, gradient)
        return rose
