"""Least squares on what the absorbed categories leave of each column (Frisch, Waugh and Lovell)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from leastwise.fitters.absorbed.panel import PanelChunk, PanelRows
from leastwise.fitters.least_squares.ols import on_all_columns, solve_ols
from leastwise.fitters.method import Settings
from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.double import rounded
from leastwise.runtime.jit import fast_kernel
from leastwise.solvers.absorb import LevelSystem
from leastwise.solvers.problem import Gram

ABSORBED = 1e-9
"""A column that keeps less than this share of its standard deviation has none left."""


@fast_kernel
def _add_by_level(codes: Ints, start: int, weights: Floats, values: Floats, sums: Floats) -> None:
    for row in range(len(values)):
        level = np.uintp(start + codes[row])
        weight = weights[row]
        for column in range(np.uintp(values.shape[1])):
            sums[level, column] += weight * values[row, column]


@fast_kernel
def _subtract(codes: Ints, start: int, effects: Floats, values: Floats) -> None:
    for row in range(len(values)):
        level = np.uintp(start + codes[row])
        for column in range(np.uintp(values.shape[1])):
            values[row, column] -= effects[level, column]


class Within:
    """The fit to the rows in some cells. With `probes`, it also finds a random null vector of the categories."""

    def __init__(self, panel: PanelRows, cells: Sequence[int], probes: bool = False) -> None:
        self.panel = panel
        self.weights = panel.weights_in(cells)
        base = panel.fold
        self.system = LevelSystem(panel.codes, panel.counts, self.weights)
        count = base.columns.count
        starts = self.system.starts
        weight = float(self.weights.sum())
        rows = int(np.count_nonzero(self.weights))
        sums = np.zeros((starts[-1], count + 1))
        squares = np.zeros(count + 1)
        for at, values in panel.spool:
            for codes, start in zip(panel.codes, starts, strict=False):
                _add_by_level(codes[at], start, self.weights[at], values, sums)
            squares[-1] += self.weights[at] @ np.square(values[:, -1])
        squares[:-1] = weight * base.transform.variance[:-1] * base.scale**2
        self.spread = max(float(squares[-1] / weight - (sums[: starts[1], -1].sum() / weight) ** 2), 0.0)
        """The target's variance."""
        self.null = np.random.default_rng(0).standard_normal(starts[-1]) * (probes and len(starts) > 2)
        if self.null.any():
            sums = np.column_stack([sums, self.system.times(self.null)])
            squares = np.append(squares, weight)
        self.effects = self.system.solve(sums, squares)
        """For each level, and each column and the target."""
        if self.null.any():
            self.null = self.null - self.effects[:, -1]
            self.effects = self.effects[:, :-1].copy()

        def products(item: PanelChunk) -> Floats:
            left = self.left(item)
            left *= np.sqrt(self.weights[item.at])[:, None]
            return left.T @ left

        matrix = reduce(np.add, panel.each(products)) / weight
        self.is_absorbed = matrix.diagonal() <= ABSORBED**2 * squares[: count + 1] / weight
        matrix[self.is_absorbed] = matrix[:, self.is_absorbed] = 0.0
        transform = replace(base.transform)
        transform.set_scales(base.transform.variance, base.transform.scale)
        transform.active = base.active[~self.is_absorbed[base.active]]
        gram = Gram(matrix[:-1, :-1].copy(), matrix[-1, :-1].copy(), matrix[-1, -1])
        noise = base.noise * np.sqrt(matrix.diagonal() / np.maximum(base.transform.variance, 1e-300))
        self.fold = replace(base, transform=transform, problem=gram, rows=rows, weight=weight, noise=noise)
        self.fold.refinable = False
        self.fold.exact = None
        self.fold.least_squares = None
        solved = solve_ols(replace(self.fold, rows=max(rows, count + 1)), Settings())
        assert solved is not None and solved[1] is not None
        self.solution = solved[1]
        self.coef: Floats = rounded(on_all_columns(self.fold, self.solution, self.solution.coef))[:, 0]

    def left(self, item: PanelChunk) -> Floats:
        """The columns and the target, less their effects."""
        return self._less(item.values.copy(), item.at, self.effects)

    def _less(self, values: Floats, at: slice, effects: Floats) -> Floats:
        """Subtract, in place, the `effects` of the levels of the rows `at`."""
        for codes, start in zip(self.panel.codes, self.system.starts, strict=False):
            _subtract(codes[at], start, effects, values)
        return values

    def by_term(self, values: Floats) -> list[tuple[Floats, Floats]]:
        """Values for each level, and the levels' shares of the weight, for each term as it was stated."""
        starts = self.system.starts
        shares = self.system.weights / self.fold.weight
        spans = (slice(*starts[place : place + 2]) for place in np.argsort(self.panel.order))
        return [(values[span], shares[span]) for span in spans]

    def level_effects(self) -> Floats:
        """Of the fit. A level with no rows here has its category's mean."""
        effects = self.effects @ np.append(-self.coef, 1.0)
        for own, shares in self.by_term(effects):
            own[shares == 0] = shares @ own
        return effects

    def residuals(self, item: PanelChunk, effects: Floats) -> Floats:
        """On any rows, given the `level_effects`."""
        found = (item.values @ np.append(-self.coef, 1.0))[:, None]
        return self._less(found, item.at, effects[:, None])[:, 0]
