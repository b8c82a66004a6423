"""Smooth models of several classes. Each class is a yes/no problem, with the other classes' scores as its offset.

Terms are chosen against a rough first fit, which shows what each class is confused with. All the classes then take
half-steps of Fisher scoring together, since two that are confused would otherwise both correct one error.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from leastwise.data.dataset import FittedRows
from leastwise.data.draw import Draw
from leastwise.data.partition import Split
from leastwise.designs.linear import Stack
from leastwise.families import BINOMIAL
from leastwise.fitters.smooth.estimate import SmoothEstimate, SmoothFunction
from leastwise.fitters.smooth.fitter import FINE, ROUGH, Estimates, Learn
from leastwise.fitters.smooth.layout import Layout, Observations, Sums, add_up
from leastwise.fitters.smooth.scoring import MOST_STEPS, SmoothGLM
from leastwise.fitters.smooth.workspace import Workspace
from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.threads import in_parallel

PILOT = 0.5
"""The first fit is of straight lines, at this share of their strength. At full strength few rows would say anything."""
TO_CHOOSE, TO_FIT = 25.0, 250.0
"""A row of another class is drawn with this multiple of its chance of being taken for the class, and weighted up."""
LEAST_SHARE, LEAST_ROWS = 0.02, 500
DRAW = Draw.seeded(0, 3)


def one_class(rows: Observations, scores: Floats, place: int, positions: Ints, boost: float) -> Observations:
    """One class against the others, whose `scores` have a row for each class."""
    others = np.delete(scores, place, axis=0)
    top = others.max(axis=0)
    offsets = -top - np.log(np.exp(others - top).sum(axis=0))
    is_own = rows.target == place
    least = max(LEAST_SHARE, LEAST_ROWS / max(len(is_own), 1))
    chances = np.where(is_own, 1.0, np.clip(boost * BINOMIAL.mean(scores[place] + offsets), least, 1.0)).clip(max=1)
    changes = {"target": 1.0 * is_own, "weights": rows.weights / chances, "offsets": offsets, "start": scores[place]}
    return rows._replace(family=BINOMIAL, **changes).take(DRAW.by_chance(positions, chances))


def _class_sums(layouts: Sequence[Layout], rows: Observations, scores: Floats, positions: Ints) -> tuple[Sums, ...]:
    def of_class(place: int) -> Sums:
        own = one_class(rows, scores, place, positions, TO_FIT)
        return add_up(layouts[place], layouts[place].tensor(), own.working(own.first_guess()))

    return tuple(in_parallel(of_class, range(len(layouts)), 1e3 * scores.size))


def _slice_sums(
    layouts: Sequence[Layout], last: Stack, cells: Sequence[int], every: Observations, rows: FittedRows
) -> tuple[Sums, ...]:
    own = np.isin(rows.cells, cells)
    return _class_sums(layouts, every.take(own), rows.apply(last)[own].T, rows.batch.positions()[own])


class SmoothClasses(SmoothGLM):
    """What it learns is not a layout, but a first estimate for each class."""

    def _learnt(self, learn: Learn, cells: Sequence[int], serves_all: bool) -> Estimates:
        rows = self._distinct(cells, serves_all)[0]
        classes = range(self.spec.family.predictors)
        positions = np.arange(len(rows.target))

        def pilot(place: int) -> Floats:
            own = rows._replace(target=1.0 * (rows.target == place), family=BINOMIAL)
            workspace = Workspace(own, self.levels)
            workspace.refit(1)
            workspace.refit(1)
            return PILOT * workspace.response.fitted + (1 - PILOT) * np.log(np.average(own.target, weights=own.weights))

        def first_estimate(place: int) -> SmoothEstimate:
            layout = self._prepared(layouts[place], serves_all)
            sums = add_up(layout, layout.tensor(), by_class[place].working(layout.fitted))
            return SmoothEstimate.of(layout, sums, False, 1)

        scores = np.array(in_parallel(pilot, classes))
        by_class = [one_class(rows, scores, place, positions, TO_CHOOSE) for place in classes]
        layouts = learn(by_class, self.levels, self.most_columns)
        return in_parallel(first_estimate, classes)

    def _with_holdout(self, first: Any, split: Split) -> tuple[Estimates, Estimates, None]:
        trained = self._on_cells(first, split.train, True, ROUGH)
        return trained, self._on_cells(trained, self.dataset.fitted, True, FINE), None

    def _on_cells(self, estimates: Any, cells: Sequence[int], every_row: bool, tolerance: float) -> Estimates:
        """Steps go on until one takes less than the `tolerance` off the deviance, for each degree of freedom."""
        rows = self._sampled(cells)
        by_passes = every_row and not self.sample.complete
        layouts = [estimate.layout for estimate in estimates]
        for _ in range(MOST_STEPS):
            earlier = estimates
            functions = list(map(self.function, earlier))
            if by_passes:
                sums = self._pass(layouts, partial(_slice_sums, layouts, Stack([*map(self.linear, functions)]), cells))
            else:
                scores = np.array(in_parallel(lambda function: function.at(rows), functions, 1e4 * len(rows.target)))
                sums = _class_sums(layouts, rows, scores, np.arange(len(rows.target)))
            steps = zip(layouts, sums, earlier, strict=True)
            estimates = in_parallel(
                lambda own: SmoothEstimate.of(*own[:2], by_passes, 1).part_way(own[2], 0.5), [*steps]
            )
            decrement = sum(map(SmoothEstimate.decrement, estimates, earlier))
            if decrement < tolerance / 4 * sum(1 + estimate.fit.dof.sum() for estimate in estimates):
                return estimates
        self.converged = False
        return estimates

    def carried(self, functions: list[SmoothFunction], cells: Sequence[int]) -> list[SmoothFunction]:
        if self._time is None:
            return functions
        rows = self._sampled(cells)
        scores = np.array([function.at(rows) for function in functions])
        by_class = (one_class(rows, scores, place, np.arange(len(rows.target)), 1e300) for place in range(len(scores)))
        return list(map(self._carried, functions, by_class))
