"""An absorbed fit as a whole: its estimate, its function, and its errors on held-out rows."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from leastwise.data.dataset import Dataset, mean_losses
from leastwise.data.held_out import HeldOut
from leastwise.data.partition import Split
from leastwise.designs.expressions import in_own_units, untransformed
from leastwise.designs.levels import Level
from leastwise.designs.linear import CodedPart, Linear
from leastwise.designs.spec import Spec
from leastwise.errors import LimitError
from leastwise.fitters.absorbed.panel import PanelChunk, PanelRows
from leastwise.fitters.absorbed.within import Within
from leastwise.fitters.fitter import Estimate
from leastwise.fitters.fold import Fold
from leastwise.fitters.scoring import Errors
from leastwise.runtime.arrays import Floats, group_sums
from leastwise.runtime.double import rounded
from leastwise.solvers.problem import Gram, Path

HELD_OUT_ROWS = 20_000


class AbsorbedFit:
    """`fold` holds the other terms, coded for OLS. With `prunes`, rows alone in a level are dropped."""

    def __init__(self, dataset: Dataset, spec: Spec, fold: Fold, clusters: Sequence[str], prunes: bool) -> None:
        if not isinstance(fold.problem, Gram):
            raise LimitError(
                "The terms before '|' have too many columns. Move large categories after it, or use fewer."
            )
        self.dataset = dataset
        self.spec = spec
        self.base = fold
        self.panel = PanelRows(dataset, spec, fold, clusters, prunes)
        self.within = Within(self.panel, dataset.fitted, probes=True)
        self.splits = [
            split for split in dataset.splits if all(np.isin(self.panel.cells, side).any() for side in split)
        ]

    @cached_property
    def levels(self) -> list[list[Level]]:
        return [term.levels() for term in self.panel.terms]

    @cached_property
    def effects(self) -> list[tuple[Floats, Floats]]:
        """For each term, its levels' effects and shares."""
        return self.within.by_term(self.within.level_effects())

    @cached_property
    def estimate(self) -> Estimate:
        """Of the other terms. Its fold is of the within columns, and its intercept leaves each term's mean at 0."""
        within = self.within
        transform = self.base.transform
        stable = within.coef[:, None]
        solution = within.solution
        at_origin = rounded(transform.target_origin) + sum(shares @ own for own, shares in self.effects)
        reported = rounded(transform.reported(stable, at_origin))
        path = Path(np.arange(len(stable)), stable, intercept=at_origin - transform.level[:-1] @ stable)
        loss = np.maximum(solution.residual, 0.0)
        if loss[0] < 1e-6 * within.fold.problem.spread:  # the subtraction has cost it digits
            loss = np.array([self.squares(within, self.dataset.fitted)[0] / within.fold.weight])
        return Estimate(within.fold, path, solution, stable, reported[1:] + 0.0, reported[0], loss, False)

    def with_levels(self, function: Linear, by_term: Sequence[tuple[Floats, Floats]]) -> Linear:
        """Adds these values for the fitted levels of each term. An unseen level gets their mean."""
        for term, levels, (values, shares) in zip(self.spec.absorbed, self.levels, by_term, strict=True):
            if not (seen := shares > 0).all():
                levels = [level for level, is_seen in zip(levels, seen.tolist(), strict=True) if is_seen]
            table = np.concatenate([values[seen], (shares @ values)[None]])[:, None]
            function.coded.append(CodedPart(term, levels, table, np.zeros(values.shape[1:])))
        return function

    def function(self) -> Linear:
        return self.with_levels(
            self.estimate.function(), [(own - shares @ own, shares) for own, shares in self.effects]
        )

    def squares(self, within: Within, cells: Sequence[int], own_units: bool = False) -> tuple[float, HeldOut]:
        """A fit's weighted squared errors on these cells, and some of their rows."""
        effects = within.level_effects()
        weights = self.panel.weights_in(cells)
        origin = float(rounded(self.base.transform.target_origin)[0])
        step = len(weights) // HELD_OUT_ROWS | 1

        def score(item: PanelChunk) -> tuple[float, HeldOut]:
            own = weights[item.at]
            errors = within.residuals(item, effects)[own > 0]
            target = item.values[own > 0, -1] + origin
            rows = HeldOut(target, target - errors)
            if own_units:
                errors = in_own_units(self.spec.outcome, rows.target) - in_own_units(self.spec.outcome, rows.predicted)
            return float(own[own > 0] @ errors**2), HeldOut(*(values[::step].copy() for values in rows))

        sums, parts = zip(*self.panel.each(score), strict=True)
        return sum(sums), HeldOut.joined(parts)

    @cached_property
    def validation(self) -> tuple[Floats, Floats, HeldOut]:
        """Each split's held-out sum of squares, on the fitted scale and in the target's own units; and some rows."""
        sums = np.zeros((2, len(self.splits)))
        parts = []
        transformed = self.is_transformed
        for place, split in enumerate(self.splits):
            within = Within(self.panel, split.train)
            sums[:, place], rows = self.squares(within, split.test)
            sums[1, place] = self.squares(within, split.test, True)[0] if transformed else sums[0, place]
            parts.append(rows)
        return sums[0], sums[1], HeldOut.joined(parts)

    @property
    def is_transformed(self) -> bool:
        return self.spec.outcome != untransformed(self.spec.outcome) and not self.spec.offset

    def baselines(self, own_units: bool = False) -> tuple[Floats, Floats]:
        """For each split, or with none for the fitted rows: the squared errors of the training mean, and the weight."""
        cells = self.dataset.partition.cells
        fitted = self.dataset.fitted
        weights = self.panel.weights_in(range(cells))
        origin = rounded(self.base.transform.target_origin)

        def add_up(item: PanelChunk) -> Floats:
            target = item.values[:, -1]
            own = np.maximum(self.panel.cells[item.at], 0)
            if own_units:
                target = in_own_units(self.spec.outcome, target + origin) - in_own_units(self.spec.outcome, origin)
            return np.array([group_sums(own, weights[item.at] * target**power, cells) for power in range(3)])

        sums = np.sum(list(self.panel.each(add_up)), axis=0)
        splits = self.splits or [Split(fitted, fitted)]
        return mean_losses(sums, splits), np.array([sums[0, list(split.test)].sum() for split in splits])

    def errors_in_own_units(self) -> Errors:
        train = self.squares(self.within, self.dataset.fitted, True)[0] / self.within.fold.weight
        losses, weights = self.baselines(own_units=True)
        return Errors(train, self.validation[1][:, None], weights[: len(self.splits)], losses.sum() / weights.sum())
