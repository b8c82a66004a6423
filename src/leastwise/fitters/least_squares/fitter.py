"""The fitter for squared loss. It works in double precision, and again in double-double for a method that needs it."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from leastwise.data.dataset import Dataset
from leastwise.data.held_out import HeldOut
from leastwise.data.partition import Split
from leastwise.designs.spec import Spec
from leastwise.errors import LimitError, OptionError
from leastwise.fitters.fitter import Estimate, Fitter
from leastwise.fitters.fold import Fold
from leastwise.fitters.least_squares.estimate import final_estimate
from leastwise.fitters.least_squares.folds import Cells, Folds
from leastwise.fitters.least_squares.leave_one_out import MAX_REFITS, PURPOSE, ClosedForm, RowGroups, refit_partition
from leastwise.fitters.method import Curve, Grid, PathMethod, Settings
from leastwise.fitters.scoring import Errors, Losses, NullLosses, Test, twice
from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.threads import in_parallel
from leastwise.solvers.direct.ridge import shares_factorisation
from leastwise.solvers.problem import Path

Outcome = TypeVar("Outcome")
REFIT_BYTES = 1 << 28
COSTLY, OVERHEAD = 2_000_000, 10_000
"""In entries of the folds' Gram matrices: what is worth saving, and what any fold costs besides."""


class LeastSquares(Fitter):
    """`shared` gives every fold the fills, scales and divisor of all the rows."""

    has_cheap_paths = True

    def __init__(self, dataset: Dataset, spec: Spec, settings: Settings, shared: bool = False) -> None:
        super().__init__(dataset, spec, settings)
        self._double = Folds(dataset, False, spec, settings, shared)
        self._refined: dict[int, PathMethod] = {}
        """The methods that have needed double-double, by identity."""
        is_loo = dataset.partition.scheme == "loo" and dataset.storage.counts[0] > 1
        self._row_groups = RowGroups(dataset, spec.targets[0]) if is_loo else None
        self.is_costly = not is_loo and max(dataset.encoder.size**2, OVERHEAD) * len(dataset.splits) > COSTLY
        if dataset.partition.scheme == "labels" and not dataset.splits:
            raise OptionError("The labels in cv put every usable row in one fold. Give at least two, or use cv=None.")

    def on_split(self, split: Split) -> "LeastSquares":
        if not self.is_costly:
            return self
        dataset = copy(self.dataset)
        dataset.splits = [split]
        other = LeastSquares(dataset, self.spec, self.settings)
        other.is_costly = True
        return other

    @cached_property
    def _double_double(self) -> Folds:
        return Folds(self.dataset, True, self.spec, self.settings, self._double.shared)

    def _precisely(self, method: PathMethod, attempt: Callable[[Folds], Outcome | None]) -> Outcome:
        """The one place where precision is raised. An attempt gives None if it needs more digits."""
        with self.dataset.quiet_blas():
            outcome = None if id(method) in self._refined else attempt(self._double)
            if outcome is None:
                self._refined[id(method)] = method
                outcome = attempt(self._double_double)
        assert outcome is not None
        return outcome

    @cached_property
    def test_weights(self) -> Floats:
        return self._weights(self.splits) if self._row_groups is None else self._row_groups.weights

    def _weights(self, splits: Sequence[Split]) -> Floats:
        tests = [split.test for split in splits]
        return self.dataset.target_sums(self.spec.targets[0], tests)[0] if tests else np.empty(0)

    @cached_property
    def baseline_losses(self) -> Floats:
        if self._row_groups is not None:
            return self._row_groups.baseline
        return self.dataset.baseline(self.spec.targets[0], self.dataset.splits)

    @property
    def validates_any_method(self) -> bool:
        return self._row_groups is None or self._row_groups.rows <= MAX_REFITS

    def whole(self, method: PathMethod) -> Fold:
        return self._precisely(method, lambda folds: folds.whole(method))

    def solves_at_once(self, grid: Grid) -> bool:
        if grid.l1_ratio:
            return self.dataset.encoder.size**2 < OVERHEAD
        return shares_factorisation(self.whole(grid.method).problem)

    def solve(self, grid: Grid, cells: Cells) -> tuple[Fold, Path]:
        return self._precisely(grid.method, lambda folds: folds.solve(grid, cells))

    def evaluate(self, grids: Sequence[Grid]) -> list[Curve]:
        rough = [place for place, grid in enumerate(grids) if id(grid.method) not in self._refined]
        with self.dataset.quiet_blas():
            found = dict(zip(rough, self._double.validate([grids[place] for place in rough]), strict=True))
            if short := [place for place in range(len(grids)) if found.get(place) is None]:
                self._refined |= {id(grids[place].method): grids[place].method for place in short}
                found |= zip(short, self._double_double.validate([grids[place] for place in short]), strict=True)
            curves = []
            for place, grid in enumerate(grids):
                validation = found[place]
                assert validation is not None
                losses = validation.losses
                parts = validation.held_out
                if self._row_groups is not None:
                    losses, parts = self._left_out(grid, False)
                held_out = [partial(_held_out, parts, at) for at in range(len(grid.values) if parts else 0)]
                curves.append(
                    Curve(grid, validation.path, losses, self.test_weights, validation.warnings, list(held_out))
                )
        return curves

    def estimate(self, grid: Grid, places: int | Ints, path: Path | None = None) -> Estimate:
        targets = np.arange(len(self.spec.targets))
        was_refined = id(grid.method) in self._refined
        if self.settings.solver is not None and len(grid.values) > 1:
            path = None  # descent keeps a trace only for a single setting

        def attempt(folds: Folds) -> Estimate | None:
            refined = folds is not self._double
            if path is not None and refined == was_refined:
                fold = folds.whole(grid.method)
                chosen = path if len(grid.values) == 1 else path.take(targets * len(grid.values) + places)
            else:
                distinct, own_places = np.unique(places, return_inverse=True)
                if (solved := folds.solve(grid.only(distinct), self.dataset.fitted)) is None:
                    return None
                fold = solved[0]
                chosen = solved[1].take(targets * len(distinct) + own_places)
            return None if fold is None else final_estimate(folds, fold, chosen, refined)

        return self._precisely(grid.method, attempt)

    def gradient(self, curve: Curve) -> Floats:
        whole = self.whole(curve.grid.method)
        return whole.problem.cross - whole.problem.times(curve.path.take([-1]).dense(whole.columns.count)[:, 0])

    def held_out(self, curve: Curve, place: int) -> HeldOut:
        return curve.held_out[place]() if curve.held_out else HeldOut.joined([])

    def null_losses(self, fold: Fold, splits: Sequence[Split]) -> NullLosses:
        if splits is self.splits:
            losses = self.baseline_losses
            weights = self.test_weights
        else:
            losses = self.dataset.baseline(self.spec.targets[0], splits)
            weights = self._weights(splits)
        return NullLosses(twice(fold.transform.variance[-1]), twice(losses), weights, fold.problem.spread)

    def losses(self, estimate: Estimate, curve: Curve, place: int) -> Losses:
        null = self.null_losses(estimate.fold, self.splits)
        return Losses(twice(estimate.loss[0]), twice(curve.losses[:, place]), null)

    def test_loss(self, estimate: Estimate) -> float | None:
        if (cell := self.dataset.partition.test_cell) is None:
            return None
        storage = (self._double_double if estimate.refined else self._double).storage
        squares, _ = storage.sums_of_squares(*estimate.fold.residuals(estimate.path), [cell])
        return float(squares[0] / storage.raw_sums([cell])[storage.encoder.one])

    def refit(self, grid: Grid, splits: Sequence[Split]) -> tuple[float, list[Test]]:
        def attempt(folds: Folds) -> tuple[float, list[Test]] | None:
            def on_split(split: Split) -> tuple[float, Test] | None:
                if (solved := folds.solve(grid, split.train)) is None:
                    return None
                fold, path = solved
                squares, _ = folds.storage.sums_of_squares(*fold.residuals(path), split.test)
                return float(squares[0]), (fold.fitted_function(path), split.test)

            found = list(filter(None, in_parallel(on_split, splits, folds.storage.work())))
            if len(found) < len(splits):
                return None
            return sum(squares for squares, _ in found) / self._weights(splits).sum(), [test for _, test in found]

        return self._precisely(grid.method, attempt)

    def errors_in_own_units(self, grid: Grid) -> Errors:
        errors = super().errors_in_own_units(grid)
        if self._row_groups is None:
            return errors
        inflation = (self._row_groups.rows / (self._row_groups.rows - 1)) ** 2  # exact if the weights are equal
        return Errors(errors.train, self._left_out(grid, True)[0], self.test_weights, errors.baseline * inflation)

    def closed_form(self, grid: Grid) -> ClosedForm | None:
        """For leave-one-out, if the method has one."""
        whole, _ = self.solve(grid.only([0]), self.dataset.fitted)
        smoother = grid.method.smoother(whole, self._double.for_mean_loss(grid, whole, whole), self.settings)
        return None if smoother is None else ClosedForm(whole, smoother)

    def _left_out(self, grid: Grid, own_units: bool) -> tuple[Floats, list[Callable[[int], HeldOut]]]:
        """Losses by group of rows, and what gives the kept rows' predictions.

        They come in closed form where it holds, and otherwise by refitting without each row.
        """
        row_groups = self._row_groups
        closed = self.closed_form(grid)
        size = self.dataset.encoder.size
        assert row_groups is not None
        kept = self.dataset.kept_rows()
        parts: list[Callable[[int], HeldOut]] = [partial(closed.held_out, kept)] if closed and kept else []
        if closed is None:
            losses = np.zeros((row_groups.groups, len(self.spec.targets) * len(grid.values)))
            refits = row_groups.positions
        else:
            function = partial(closed.losses, row_groups.groups, own_units)
            losses, refits = self.dataset.reduce(function, PURPOSE, max(self.dataset.encoder.one, closed.width))
        if (count := row_groups.rows if closed is None else len(refits)) > MAX_REFITS:
            raise LimitError(
                f'cv="loo" would refit {grid.method.name} {count:,} times here, and the limit is {MAX_REFITS:,}. '
                "Use a number of folds, such as cv=10."
            )
        step = max(REFIT_BYTES // (16 * size**2), 4) if self._double.has_gram else MAX_REFITS
        fixed = grid.only(np.arange(len(grid.values)))
        for first in range(0, len(refits), step):
            positions = np.array(refits[first : first + step])
            dataset = self.dataset.repartitioned(refit_partition(self.dataset.partition, positions))
            fitter = LeastSquares(dataset, self.spec, self.settings, shared=True)
            if own_units:
                own = fitter.errors_in_own_units(fixed).losses
            else:
                (curve,) = fitter.evaluate([fixed])
                own = curve.losses
                if curve.held_out:
                    parts.append(partial(_held_out_of, curve.held_out))
            np.add.at(losses, positions % row_groups.groups, own)
        return losses[row_groups.filled], parts


def _held_out(parts: Sequence[Callable[[int], HeldOut]], place: int) -> HeldOut:
    return HeldOut.joined([part(place) for part in parts])


def _held_out_of(by_setting: Sequence[Callable[[], HeldOut]], place: int) -> HeldOut:
    return by_setting[place]()
