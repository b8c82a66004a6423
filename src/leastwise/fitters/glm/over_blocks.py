"""The likelihoods of many folds at once, from passes over the encoded blocks."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from leastwise.designs.transform import Transform
from leastwise.fitters.glm.blocks import OutcomeBlocks
from leastwise.fitters.glm.kernels import CURVATURE, transformed
from leastwise.fitters.glm.quadratics import Quadratics
from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.runtime.threads import in_parallel
from leastwise.solvers.problem import Penalty

PASS_OVERHEAD, REMOTE_OVERHEAD = 3e6, 1e10
"""What a pass costs besides its fits, in operations: here, and on a cluster."""
LEAST_WINDOW, MOST_WINDOW = 3, 20
JITTER = 1e-11
OWN_HESSIANS = 3e6
"""Operations for one fold's Hessian, below which sharing one saves nothing."""


class BlockLikelihood(Quadratics):
    """A problem's coefficients are those of its transform's columns, and last any intercept.

    `members` has a column for each problem, with 1 for its training cells. Those of the first include all the others'.
    """

    def __init__(
        self,
        blocks: OutcomeBlocks,
        transforms: Sequence[Transform],
        members: Floats,
        penalties: Sequence[Penalty],
        l1_ratio: float,
    ) -> None:
        super().__init__(penalties, l1_ratio)
        self.blocks = blocks
        self.members = members
        self.totals = blocks.sums[0] @ members
        self.one = blocks.width - 1
        entries = [transform.entries() for transform in transforms]
        (self.places, self.raw_rows, _), self.values = entries[0], np.array([values for *_, values in entries])
        self.rows = blocks.rows
        self.starts = np.searchsorted(self.places, np.arange(self.size // blocks.predictors + 1))
        count = len(self.raw_rows)
        self.to_raw = csr_array((np.ones(count), (self.raw_rows, np.arange(count))), (blocks.size, count))
        one_fit = blocks.rows * blocks.predictors * (blocks.width / 4 + 2 * blocks.entries + 20)
        window = (REMOTE_OVERHEAD if blocks.remote else PASS_OVERHEAD) / (one_fit * len(transforms))
        self.window = int(np.clip(4 * window, LEAST_WINDOW, MOST_WINDOW))
        self.can_share = len(transforms) > 1 and blocks.rows * (blocks.width + 4 * blocks.entries) ** 2 > OWN_HESSIANS

    def raw(self, problems: np.ndarray, coef: Floats) -> Floats:
        """T b, with a column for each row b of `coef` and its problem."""
        return self.to_raw @ (coef[:, self.places] * self.values[problems]).T

    def scores(self, coef: Floats, live: Bools) -> tuple[Floats, Floats]:
        problems = live.nonzero()[0]
        (losses,), raw = self.blocks.scores(self.raw(problems, coef[live]), self.members.take(problems, axis=1))
        return losses / self.totals[problems], self.from_raw(problems, raw) / self.totals[problems, None]

    def from_raw(self, problems: np.ndarray, raw: Floats) -> Floats:
        """T' g, with a row for each column g of `raw`."""
        return np.add.reduceat(raw[self.raw_rows].T * self.values[problems], self.starts[:-1], axis=1)

    def renew(self, coef: Floats, problems: Bools, shared: bool, wanted: int = CURVATURE) -> None:
        if shared:
            cells = np.where(self.members[:, 0] > 0, np.arange(len(self.members)), -1)
            by_cell = self.blocks.moments(self.raw(np.arange(1), coef[:1]), cells[None])
            chosen = np.arange(len(problems))
        else:
            chosen = np.flatnonzero(problems)
            own = self.blocks.moments(
                self.raw(chosen, coef[chosen]), self.members.T[chosen].astype(np.intp) - 1, wanted
            )

        def fill(place: int) -> None:
            problem = chosen[place]
            matrix = self.hessians[chosen[place]]
            moments = np.tensordot(self.members[:, problem], by_cell, 1) if shared else own[place]
            transformed(moments, self.starts, self.raw_rows, self.values[problem] / self.totals[problem] ** 0.5, matrix)
            self.secants.pop(problem, None)
            self.weights[problem] = moments[self.one, self.one] / self.totals[problem]
            diagonal = matrix.reshape(-1)[:: len(matrix) + 1]
            np.maximum(diagonal, np.finfo(float).tiny, out=diagonal)

        in_parallel(fill, range(len(chosen)), 8.0 * len(chosen) * self.blocks.size**2)

    def movement(self, problem: int, step: Floats) -> tuple[float, float]:
        return self.blocks.movement(self.raw(np.array([problem]), step[None]), self.members[:, problem])


class ClassLikelihood(BlockLikelihood):
    """Of several classes. `layout` has a row for each, with its coefficients' places in the parent's order."""

    layout: Ints

    def raw(self, problems: np.ndarray, coef: Floats) -> Floats:
        return super().raw(problems.repeat(len(self.layout)), coef[:, self.layout].reshape(-1, self.layout.shape[1]))

    def from_raw(self, problems: np.ndarray, raw: Floats) -> Floats:
        gradient = super().from_raw(problems.repeat(len(self.layout)), raw).reshape(len(problems), -1)
        return gradient[:, np.argsort(self.layout, axis=None)]

    def renew(self, coef: Floats, problems: Bools, shared: bool, wanted: int = CURVATURE) -> None:
        """A shared Hessian is that of all the rows. It is singular, as adding to every class changes nothing."""
        count = len(self.layout)
        ones = self.one + self.blocks.size * np.arange(count)
        starts = np.append(0, (self.starts[1:] + len(self.raw_rows) * np.arange(count)[:, None]))
        rows = np.add.outer(ones - self.one, self.raw_rows).ravel()
        order = np.argsort(self.layout, axis=None)
        matrix = np.empty((self.size, self.size))
        for problem in range(len(problems)) if shared else np.flatnonzero(problems).tolist():
            if not (shared and problem):
                raw = self.raw(np.array([problem]), coef[[problem]])
                moments = self.blocks.class_moments(raw, self.members[:, problem]) / self.totals[problem]
            transformed(moments, starts, rows, np.tile(self.values[problem], count), matrix)
            diagonal = matrix.reshape(-1)[:: self.size + 1]
            diagonal[:] = np.maximum(diagonal, np.finfo(float).tiny) * (1 + JITTER * (wanted == CURVATURE))
            self.hessians[problem] = matrix[np.ix_(order, order)]
            self.weights[problem] = max(moments[ones, ones].sum() / 2, 1e-15)
            self.secants.pop(problem, None)
