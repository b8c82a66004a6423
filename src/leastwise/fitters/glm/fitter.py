"""The fitter for every family but the Gaussian."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from leastwise.data.dataset import Dataset
from leastwise.data.held_out import HeldOut
from leastwise.data.partition import Split, membership
from leastwise.designs.spec import Spec
from leastwise.designs.transform import Coding
from leastwise.errors import OptionError
from leastwise.fitters.fitter import Estimate, Fitter
from leastwise.fitters.fold import Fold
from leastwise.fitters.glm.information import with_information
from leastwise.fitters.glm.kernels import CURVATURE, LOSS, SQUARES
from leastwise.fitters.glm.null import NullModel
from leastwise.fitters.glm.paths import BlockPaths, ClassFold, LinkedFold, RowPaths, Solved, Training, held_outcomes
from leastwise.fitters.least_squares.folds import Cells, Folds
from leastwise.fitters.least_squares.ols import independent_columns
from leastwise.fitters.method import Curve, Grid, PathMethod, Settings
from leastwise.fitters.scoring import Losses, NullLosses, Test, score_functions
from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.double import rounded
from leastwise.runtime.progress import Stage
from leastwise.runtime.threads import in_parallel
from leastwise.solvers.newton import FINAL_TOLERANCE, PATH_TOLERANCE
from leastwise.solvers.problem import Diagonal, Gram, Path
from leastwise.solvers.rows.problem import RowProblem

MOST_CLASS_COEFFICIENTS, MOST_UNASKED = 2500, 500
"""Of an unpenalised fit of several classes: in all, and where "auto" tries it. With more, it is seldom finite."""
ALPHAS_A_STAGE = 25
"""Between reports of progress."""

Key = tuple[int, float | None]
"""A method, by identity, and an l1_ratio."""


class GLM(Fitter):
    """Folds take their fills and scales from the main pass, and their fits from Newton's method on the cached rows."""

    validates_any_method = is_costly = True

    def __init__(self, dataset: Dataset, spec: Spec, settings: Settings) -> None:
        super().__init__(dataset, spec, settings)
        self.null = NullModel(dataset, spec)
        self._folds = Folds(dataset, False, spec, settings)
        self.blocks = self.null.blocks
        self._folds.refinable = False
        self.splits, self.why_unusable = self.usable(dataset.splits)
        self.has_classes = self.blocks.has_classes
        self._trainings: dict[tuple[Coding, Cells], Training] = {}
        self._growing: dict[Key, tuple[float, BlockPaths | RowPaths]] = {}
        """The last alpha of each path that may be continued, and its solver."""
        self._solved: dict[tuple[Key, float, Cells], tuple[Solved, int]] = {}
        self._methods: dict[int, PathMethod] = {}
        """Kept so that no identity in a key is reused."""

    @cached_property
    def _null_losses(self) -> Floats:
        return self.null.losses(self.splits)

    @property
    def test_weights(self) -> Floats:
        return self._null_losses[2]

    @property
    def baseline_losses(self) -> Floats:
        return self._null_losses[0]

    def on_split(self, split: Split) -> "GLM":
        if self.why_unusable or not self.events(split.train):
            return self
        other = copy(self)
        other.splits = [split]
        other._growing = {}
        other._null_losses = self.null.losses(other.splits)
        return other

    def can_fit(self, method: PathMethod, is_asked: bool = True) -> bool:
        if not method.unpenalised or not self.spec.terms:
            return True
        fold = self._folds.whole(method)
        classes = self.blocks.predictors
        has_room = classes == 1 or classes * self.blocks.size <= (MOST_CLASS_COEFFICIENTS if is_asked else MOST_UNASKED)
        return self._folds.has_gram and has_room and fold is not None and len(fold.active) < fold.rows

    def whole(self, method: PathMethod) -> LinkedFold:
        return self._training(method, self.dataset.fitted).fold

    def _training(self, method: PathMethod, cells: Cells) -> Training:
        key = method.coding(self.settings, self._folds.has_gram), cells
        if key not in self._trainings:
            fold = self._folds.whole(method) if cells == self.dataset.fitted else self._folds.fold(method, cells)
            assert fold is not None
            intercept = self.null.intercepts([cells])[0] * self.spec.intercept
            independent = independent_columns(fold) if method.unpenalised and self._folds.has_gram else None
            at_null = self._at_null(LinkedFold(**vars(fold)), cells, intercept)
            self._trainings[key] = Training(at_null, cells, intercept, independent)
        return self._trainings[key]

    def _at_null(self, fold: LinkedFold, cells: Cells, intercept: Any) -> LinkedFold:
        """A training fold of moments keeps its own target, which only serves to tell its columns apart."""
        classes = self.blocks.predictors
        if isinstance(fold.problem, RowProblem) and classes == 1:
            outcomes = held_outcomes(self.blocks, fold)
            (scores,), (curvatures,) = outcomes.values(CURVATURE, np.full((1, len(outcomes.target)), intercept))
            return replace(fold, problem=fold.problem.with_target(scores), curvature=fold.problem.root**2 @ curvatures)
        if cells != self.dataset.fitted and classes == 1:
            return fold
        coef = np.zeros((self.blocks.size, classes))
        coef[fold.columns.one] = intercept
        totals, raw = self.blocks.scores(coef, membership(self.blocks.cells, [cells]), (CURVATURE,))
        cross = _on_columns(fold, raw)
        spread = self.null.on_fitted[0]
        if isinstance(fold.problem, Gram) and classes == 1:
            return replace(
                fold, problem=fold.problem.with_targets(cross, spread), curvature=totals.item() / fold.weight
            )
        problem = Diagonal(cross, spread, np.tile(fold.problem.diagonal, classes))
        order = np.tile(fold.for_solver(np.arange(fold.columns.count)), classes)
        changes: dict[str, Any] = {
            "problem": problem,
            "order": order,
            "curvature": 2 * totals.item() / fold.weight / classes,
        }
        return ClassFold(**vars(fold) | changes, single=fold)

    def paths(self, grid: Grid, cell_sets: Sequence[Cells], start: Path | None = None) -> BlockPaths | RowPaths:
        if not self.can_fit(grid.method):
            raise OptionError(
                '"mle" needs fewer columns than rows, and few enough to factorise. '
                'Use "ridge" or "lasso", or fewer terms.'
            )
        self.null.intercepts(cell_sets)
        folds = in_parallel(lambda cells: self._training(grid.method, cells), cell_sets, self.dataset.storage.work())
        kind = RowPaths if isinstance(folds[0].fold.problem, RowProblem) else BlockPaths
        return kind(self.blocks, folds, grid, start)

    def _follow(
        self, grid: Grid, cell_sets: Sequence[Cells], tolerance: float, start: Path | None = None
    ) -> list[Solved]:
        key = (id(grid.method), grid.l1_ratio)
        alphas = grid.values
        self._methods[id(grid.method)] = grid.method
        last, paths = self._growing.get(key, (0.0, None)) if grid.grows else (0.0, None)
        if paths is None or alphas[0] >= last:
            paths = self.paths(grid, cell_sets, start)
        if grid.grows and (not last or alphas[0] < last):
            self._growing[key] = alphas[-1], paths
        runs = []
        with Stage(self.dataset.progress, "Fitting", len(alphas), "alphas") as stage:
            for first in range(0, len(alphas), ALPHAS_A_STAGE):
                runs.append(paths.follow(alphas[first : first + ALPHAS_A_STAGE], tolerance))
                stage.advance(len(alphas[first : first + ALPHAS_A_STAGE]))
        solved = [Solved(Path.joined([run.path for run in own]), own[-1].separated) for own in zip(*runs, strict=True)]
        for cells, own in zip(cell_sets, solved, strict=True):
            self._solved |= {(key, alpha, cells): (own, place) for place, alpha in enumerate(alphas.tolist())}
        return solved

    def evaluate(self, grids: Sequence[Grid]) -> list[Curve]:
        with self.dataset.quiet_blas():
            return list(map(self._curve, grids))

    def _curve(self, grid: Grid) -> Curve:
        """A fit with no finite optimum has no held-out loss. If that is so of all the rows, no fold is tried."""
        fitted = self.dataset.fitted
        trains = [split.train for split in self.splits]
        whole = None
        folds = []
        if not trains or grid.method.unpenalised:
            (whole,) = self._follow(grid, [fitted], FINAL_TOLERANCE if len(grid.values) == 1 else PATH_TOLERANCE)
        if trains and not (whole and whole.separated):
            start = whole and whole.path
            first, *folds = self._follow(grid, [fitted, *trains], PATH_TOLERANCE, start)
            whole = whole or first
        assert whole is not None
        sums = np.full((2, len(self.splits), len(grid.values)), np.nan)
        for place, (split, solved) in enumerate(zip(self.splits, folds, strict=False)):
            sums[:, place] = self._losses(self._training(grid.method, split.train).fold, solved.path, split.test)
            if solved.separated:
                sums[:, place, grid.values == 0 if grid.values[-1] == 0 else slice(None)] = np.nan
        warnings = [solved.path.warning for solved in (whole, *folds) if solved.path.warning]
        return Curve(grid, whole.path, sums[0], self.test_weights, warnings, squares=sums[1], separated=whole.separated)

    def raw(self, whole: LinkedFold, path: Path) -> Floats:
        """The path's functions on the raw columns."""
        fold, path = whole.by_predictor(path)
        support, coef = fold.transform.stable(fold.support(path), path.coef)
        index, weights = fold.transform.to_raw(support, coef, fold.at_origin(path))
        raw = np.zeros((self.blocks.size, path.coef.shape[1]))
        np.add.at(raw, index, rounded(weights))
        return raw

    def _losses(self, fold: LinkedFold, path: Path, cells: Cells) -> Floats:
        """The sums of deviances and of squared errors over these cells."""
        members = membership(self.blocks.cells, [cells]).repeat(path.coef.shape[1], axis=1)
        totals = self.blocks.scores(self.raw(fold, path), members, (LOSS, SQUARES), gradient=False).totals
        return np.maximum(totals * [[2.0], [1.0]], 0.0)

    def gradient(self, curve: Curve) -> Floats:
        fold = self.whole(curve.grid.method)
        path = curve.path.take([-1])
        raw = self.blocks.scores(self.raw(fold, path), membership(self.blocks.cells, [self.dataset.fitted])).gradient
        return _on_columns(fold.by_predictor(path)[0], raw)

    def estimate(self, grid: Grid, places: int | Ints, path: Path | None = None) -> Estimate:
        fold = self.whole(grid.method)
        fitted = self.dataset.fitted
        one = grid.only(np.atleast_1d(places))
        with self.dataset.quiet_blas():
            known = self._solved.get(((id(grid.method), grid.l1_ratio), one.values.item(), fitted))
            if path is not None and known and len(grid.values) == 1 and (not self.splits or grid.method.unpenalised):
                solved = Solved(path, known[0].separated)
            else:
                (solved,) = self._follow(one, [fitted], FINAL_TOLERANCE, known and known[0].path.take([known[1]]))
            loss, squares = self._losses(fold, solved.path, fitted) / fold.weight
        single, path = fold.by_predictor(solved.path)
        if self.blocks.predictors > 1 and path.intercept is not None and not grid.method.unpenalised:
            path = replace(path, intercept=path.intercept - single.reported(path)[0].mean())  # as glmnet does
        found = [_estimate(single, path.take([place]), loss) for place in range(self.blocks.predictors)]
        found = [replace(each, squares=squares, separated=solved.separated) for each in found]
        if grid.method.unpenalised and fold.least_squares is not None:
            likelihood = BlockPaths(self.blocks, [self._training(grid.method, fitted)], one).likelihood()
            at = np.append(solved.path.dense(len(fold.problem.diagonal)), fold.at_origin(solved.path))
            with self.dataset.quiet_blas():
                found = with_information(found, fold.least_squares[1], likelihood, at[: likelihood.size])
        return replace(found[-1], classes=found) if len(found) > 1 else found[0]

    def _fits(self, grid: Grid, splits: Sequence[Split]) -> Iterator[tuple[LinkedFold, Path, Cells]]:
        """For one setting: each split's fold, its solution and its test cells."""
        key = id(grid.method), grid.l1_ratio
        alpha = grid.values.item()
        if new := [train for train, _ in splits if (key, alpha, train) not in self._solved]:
            self._follow(grid, [self.dataset.fitted, *new], PATH_TOLERANCE)
        for train, test in splits:
            solved, place = self._solved[key, alpha, train]
            yield self._training(grid.method, train).fold, solved.path.take([place]), test

    def refit(self, grid: Grid, splits: Sequence[Split]) -> tuple[float, list[Test]]:
        with self.dataset.quiet_blas():
            fits = list(self._fits(grid, splits))
            loss = sum(self._losses(*fit)[0, 0] for fit in fits)
        weight = self.blocks.sums[0] @ membership(self.blocks.cells, [split.test for split in splits])
        return loss / weight.sum(), [(fold.fitted_function(path), test) for fold, path, test in fits]

    def _tests(self, curve: Curve, place: int) -> list[Test]:
        splits = self.splits if np.isfinite(curve.mean_loss()[place]) else []
        return [(fold.fitted_function(path), test) for fold, path, test in self._fits(curve.grid.only([place]), splits)]

    def held_out(self, curve: Curve, place: int) -> HeldOut:
        rows = self.dataset.kept_rows()
        kept = self.dataset.kept
        parts = []
        if rows is not None and kept is not None:
            target = rows.evaluate(self.spec.outcome)
            offsets = rows.offsets(self.spec)
            for function, cells in self._tests(curve, place):
                at = np.flatnonzero(np.isin(rows.cells, cells))
                eta = function.apply(kept.table.take(at), rows.evaluator, str) + offsets[at]
                parts.append(HeldOut(target[at], self.spec.family.mean(eta)))
        return HeldOut.joined(parts)

    def null_losses(self, fold: Fold, splits: Sequence[Split]) -> NullLosses:
        sums = self._null_losses if splits is self.splits else self.null.losses(splits)
        return NullLosses(self.null.on_fitted, sums[:2].T, sums[2], self.null.on_fitted[1], self.null.base_rate)

    def losses(self, estimate: Estimate, curve: Curve, place: int) -> Losses:
        assert curve.squares is not None and estimate.squares is not None
        held_out = np.column_stack([curve.losses[:, place], curve.squares[:, place]])
        tests = self._tests(curve, place) if self.has_classes or "auc" in self.spec.family.metrics else []
        scores = score_functions(self.dataset, self.spec, tests) if tests else None
        null = self.null_losses(estimate.fold, self.splits)
        return Losses(np.append(estimate.loss, estimate.squares), held_out, null, scores)

    def usable(self, splits: Sequence[Split]) -> tuple[list[Split], str | None]:
        """Early periods with nothing to learn from are skipped."""
        finite = [split for split in splits if self.events(split.train)]
        if len(finite) == len(splits) or (finite and self.dataset.partition.scheme == "time"):
            return finite, None
        rows = f"row {self.spec.family.events} of {self.null.name}"
        return [], f"Every {rows} is in one fold, so the other folds have nothing to learn from."

    def events(self, cells: Sequence[int]) -> int:
        return self.null.events(cells)


def _on_columns(fold: Fold, raw: Floats) -> Floats:
    """One fit's summed gradient on the raw columns, as a mean gradient on the solver's."""
    places, rows, values = fold.transform.entries()
    gradients = (np.bincount(places, own[rows] * values)[: fold.columns.count] for own in raw.T)
    return np.concatenate(list(map(fold.for_solver, gradients))) / fold.weight


def _estimate(fold: Fold, path: Path, loss: Floats) -> Estimate:
    coef = fold.transform.unscaled(fold.support(path), path.coef)
    reported = fold.reported(path)
    stable = rounded(fold.columns.convert(coef, fold.transform.coding.form, "stable")[1])
    return Estimate(fold, path, None, stable, reported[1:] + 0.0, reported[0], loss, False)
