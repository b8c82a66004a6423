"""The model of an intercept alone, beside any offset: what a GLM starts from, and is set against."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from leastwise.data.dataset import Dataset
from leastwise.data.partition import Split, membership
from leastwise.designs.spec import Spec
from leastwise.errors import DataError
from leastwise.fitters.glm.blocks import OutcomeBlocks
from leastwise.fitters.glm.kernels import CURVATURE, LOSS, SQUARES
from leastwise.formula import spell
from leastwise.runtime.arrays import Floats

MOST_STEPS, LONGEST_STEP = 200, 3.0


class NullModel:
    def __init__(self, dataset: Dataset, spec: Spec) -> None:
        self.dataset = dataset
        self.spec = spec
        self.blocks = OutcomeBlocks(dataset, spec)
        self._intercepts: dict[tuple[int, ...], Floats] = {}
        self.name = spell(spec.outcome)
        if not self.events(dataset.fitted):
            raise DataError(
                f"The target {self.name} {spec.family.one_sided}, so there is nothing to learn. Check its rows."
            )

    def events(self, cells: Sequence[int]) -> int:
        """The rows in these cells that say most: those of the rarer class, or those above 0."""
        return int(self.blocks.row_counts[:, list(cells)].sum(axis=1).min())

    def intercepts(self, cell_sets: Sequence[tuple[int, ...]]) -> Floats:
        """With no offset, each is the link of the mean. With one, Newton's method starts from the mean exposure."""
        if new := [cells for cells in cell_sets if cells not in self._intercepts]:
            members = membership(self.blocks.cells, new)
            weight, *totals = self.blocks.sums @ members
            found = self.spec.family.link.eta((totals / weight).T if len(totals) > 1 else totals[0] / weight)
            if self.spec.offset:
                exposures = [np.logaddexp.reduce(self.blocks.log_exposures[list(cells)]) for cells in new]
                found -= exposures - np.log(weight)
            for _ in range(MOST_STEPS if self.spec.offset else 0):
                (curvature,), (score,) = self.blocks.scores(found[None], members, (CURVATURE,))
                found += (step := np.clip(score / curvature, -LONGEST_STEP, LONGEST_STEP))
                if np.abs(step).max() < 1e-10:
                    break
            self._intercepts |= zip(new, found, strict=True)
        return np.array([self._intercepts[cells] for cells in cell_sets])

    def losses(self, splits: Sequence[Split]) -> Floats:
        """Three rows, with each split's held-out sums of deviances, of squared errors and of weights."""
        members = membership(self.blocks.cells, [split.test for split in splits])
        sums = np.zeros((2, len(splits)))
        intercepts = self.intercepts([split.train for split in splits])
        for first in range(0, len(splits), 4):  # a pass skips the rows that none of its fits counts
            some = np.s_[:, first : first + 4]
            coef = intercepts[first : first + 4].reshape(1, -1)
            sums[some] = self.blocks.scores(coef, members[some], (LOSS, SQUARES), False).totals
        return np.array([2 * sums[0], sums[1], self.blocks.sums[0] @ members])

    @cached_property
    def on_fitted(self) -> Floats:
        """The mean deviance and the mean squared error."""
        *sums, weight = self.losses([Split(self.dataset.fitted, self.dataset.fitted)])[:, 0]
        return np.array(sums) / weight

    @property
    def base_rate(self) -> float:
        """The mean target of the fitted rows, or the commonest class's share."""
        weight, *totals = self.blocks.sums[:, self.dataset.fitted].sum(axis=1)
        return float(max(totals) / weight)
