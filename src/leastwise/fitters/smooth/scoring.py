"""Fit a smooth GLM's layout by Fisher scoring, in which each step is a smooth fit to a working problem."""

from collections.abc import Sequence

import numpy as np

from leastwise.data.partition import Split
from leastwise.designs.linear import Linear, Stack
from leastwise.fitters.scoring import Losses, NullLosses, score_functions
from leastwise.fitters.smooth.estimate import SmoothEstimate
from leastwise.fitters.smooth.fitter import FINE, ROUGH, Estimates, SmoothFitter, Validated
from leastwise.fitters.smooth.layout import LONGEST_MOVE, Layout, Observations, add_up, toward
from leastwise.runtime.arrays import Floats

MOST_STEPS = 30
SETTLED_MOVE, LEAST_DECREMENT = 0.5, 0.05
"""A sample cannot show how rare values move, so passes go on until no main effect moves this far anywhere.
Under separation one always does, but the deviance stops falling."""


class SmoothGLM(SmoothFitter):
    has_working_weights = True

    def _with_holdout(self, layout: Layout, split: Split) -> tuple[Estimates, Estimates, float | None]:
        trained = self._on_cells(layout, split.train, True, ROUGH)
        layout.fitted = trained[0].predict(self.observations(self.sample), self.sample.variables)
        return trained, self._on_cells(layout, self.dataset.fitted, True, FINE), None

    def _on_cells(self, layout: Layout, cells: Sequence[int], every_row: bool, tolerance: float) -> Estimates:
        """Steps go on until one moves the linear predictor by less than the `tolerance`."""
        rows = self._sampled(cells)
        tensor = layout.tensor()
        fitted = layout.fitted
        needs_passes = every_row and not self.sample.complete
        for _ in range(MOST_STEPS):
            sums = add_up(layout, tensor, rows.working(fitted))
            estimate = SmoothEstimate.of(layout, sums, relearns=False, noise_steps=1)
            fitted, change = self._step(rows, fitted, estimate)
            if change < (ROUGH if needs_passes else tolerance):
                return [self._by_passes(estimate, cells, rows, tolerance) if needs_passes else estimate]
        self.converged = False
        return [estimate]

    def _step(self, rows: Observations, fitted: Floats, estimate: SmoothEstimate) -> tuple[Floats, float]:
        """The rows' next linear predictor, and the root mean square of its change."""
        moved = toward(fitted, estimate.predict(rows, self.sample.variables))
        return moved, float(np.average((moved - fitted) ** 2, weights=rows.working(fitted).weights) ** 0.5)

    def _by_passes(
        self, estimate: SmoothEstimate, cells: Sequence[int], rows: Observations, tolerance: float
    ) -> SmoothEstimate:
        """Fisher scoring on every row in the cells, from a fit to the sample's `rows`."""
        layout = estimate.layout
        for _ in range(MOST_STEPS):
            earlier = estimate
            (sums,) = self._sums(layout, [cells], self.linear(self.function(earlier)))
            estimate = SmoothEstimate.of(layout, sums, relearns=True, noise_steps=1)
            move = estimate.largest_move(earlier, self.sample.outermost)
            change = self._step(rows, earlier.predict(rows, self.sample.variables), estimate)[1]
            if change < tolerance and (move < SETTLED_MOVE or estimate.decrement(earlier) < LEAST_DECREMENT):
                return estimate
            estimate = estimate.part_way(earlier, LONGEST_MOVE / max(move, LONGEST_MOVE))
        self.converged = False
        return estimate

    def losses(self, validated: Validated, function: Linear | Stack, null: NullLosses) -> Losses:
        whole = score_functions(self.dataset, self.spec, [(function, self.dataset.fitted)])
        training = np.append(whole.deviances, whole.squares) / whole.weights
        if not validated.tests:
            return Losses(training, np.empty((0, 2)), null)
        tested = score_functions(self.dataset, self.spec, validated.tests)
        return Losses(training, np.column_stack([tested.deviances, tested.squares]), null, tested)
