"""Cross-validation for squared loss at one precision: make each split's problem, solve it and score it."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from leastwise.data.dataset import Dataset
from leastwise.data.held import HeldRows
from leastwise.data.held_out import HeldOut, KeptColumns
from leastwise.data.moments.moments import Moments
from leastwise.data.partition import Split
from leastwise.designs.columns import Columns
from leastwise.designs.spec import Spec
from leastwise.designs.transform import Coding
from leastwise.fitters.fold import Fold
from leastwise.fitters.least_squares.from_moments import fold_from_moments
from leastwise.fitters.method import Grid, PathMethod, Settings
from leastwise.runtime import memory
from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.double import rounded
from leastwise.runtime.progress import Stage
from leastwise.runtime.threads import in_parallel
from leastwise.solvers.problem import Path

if TYPE_CHECKING:
    from leastwise.fitters.least_squares.from_rows import RowFolds

KEPT_BYTES, KEPT_COPIES = 150 << 20, 10
"""Memory for folds that a later grid will solve again: in bytes, or as a multiple of the held rows."""
KEPT_WEIGHTS = 1 << 19
"""Up to this many numbers for a grid, its folds' solutions are kept, and only the chosen one is applied to rows."""
LOSS_ERROR = 1e-7
"""The relative rounding error that a loss found from moments may have."""

Cells = tuple[int, ...]
FoldCache = dict[tuple[Coding, Cells], Fold | None]


class SplitScore(NamedTuple):
    """The held-out sums of squares of one grid on one split, and their likely rounding errors."""

    losses: Floats
    rounding: Floats
    warning: str | None
    held_out: Callable[[int], HeldOut] | None
    """Gives the kept rows' held-out predictions at a place in the grid."""


class Validation(NamedTuple):
    """One grid's path on all the fitted rows, and a row of held-out losses for each split."""

    path: Path
    losses: Floats
    warnings: list[str]
    held_out: list[Callable[[int], HeldOut]]


class Folds:
    """Makes and solves training problems. A result of None asks the caller to try again in double-double.

    With `shared`, every fold takes its fills, scales and the loss's divisor from all the rows, as leave-one-out does.
    """

    def __init__(self, dataset: Dataset, refined: bool, spec: Spec, settings: Settings, shared: bool = False) -> None:
        self.dataset = dataset
        self.spec = spec
        self.settings = settings
        self.shared = shared
        self.storage = dataset.refined() if refined else dataset.storage
        self.has_gram = isinstance(self.storage, Moments)
        self.refinable = self.has_gram and not refined
        self._present = self.storage.raw_sums(dataset.fitted) > 0
        self._columns: dict[bool, Columns] = {}
        self._row_folds: dict[int, RowFolds] = {}
        self._kept: FoldCache = {}
        self._kept_columns = dataset.kept and KeptColumns(dataset.kept, self.storage, dataset.selector)
        self._ends: dict[Hashable, dict[float, Floats]] = {}

    def whole(self, method: PathMethod) -> Fold | None:
        return self._fold(method, self.dataset.fitted, self._kept)

    def fold(self, method: PathMethod, cells: Cells) -> Fold | None:
        return self._fold(method, cells, {})

    def _fold(self, method: PathMethod, cells: Cells, cache: FoldCache) -> Fold | None:
        coding = method.coding(self.settings, self.has_gram)
        if (coding, cells) not in cache:
            whole = self.whole(method) if self.shared and cells != self.dataset.fitted else None
            columns = self._columns_for(coding)
            shared = whole.transform if whole else None
            if isinstance(self.storage, HeldRows):
                cache[coding, cells] = self._row_folds[id(columns)].fold(cells, coding, shared)
            else:
                cache[coding, cells] = fold_from_moments(self.storage, cells, columns, coding, shared, self.refinable)
        return cache[coding, cells]

    def _columns_for(self, coding: Coding) -> Columns:
        baselines = coding.baselines and bool(self.storage.encoder.levels)
        if baselines not in self._columns:
            self._columns[baselines] = columns = Columns(self.spec, self.storage.encoder, self._present, baselines)
            if isinstance(self.storage, HeldRows):
                from leastwise.fitters.least_squares.from_rows import RowFolds

                self._row_folds[id(columns)] = RowFolds(self.storage, columns)
        return self._columns[baselines]

    def solve(self, grid: Grid, cells: Cells, cache: FoldCache | None = None) -> tuple[Fold, Path] | None:
        method = grid.method
        whole = self.whole(grid.method)
        fold = whole if cells == self.dataset.fitted else self._fold(method, cells, {} if cache is None else cache)
        if whole is None or fold is None:
            return None
        if not len(fold.active):
            return fold, Path(np.empty(0, np.int64), np.empty((0, len(self.spec.targets) * len(grid.values))))
        # Warm start from where an earlier grid ended. Planned grids share their ends across methods.
        ends = self._ends.setdefault((id(method), grid.l1_ratio, cells) if grid.planned is None else cells, {})
        l1 = grid.values * (grid.l1_ratio or 0.0)
        sparser = [level for level in ends if level >= l1[0] > 0]
        start = ends[min(sparser)] if sparser else None
        path = method.path(fold, self.for_mean_loss(grid, fold, whole), self.settings, start)
        if path is None:
            return None
        if grid.grows and grid.l1_ratio:
            ends[l1[-1]] = Path(path.support, path.coef[:, -1:]).dense(fold.columns.count)[:, 0]
        return fold, path

    def for_mean_loss(self, grid: Grid, fold: Fold, whole: Fold) -> Grid:
        """Rescale the penalties for solvers, which always divide the loss by the fold's own weight."""
        if self.settings.summed_loss:
            return grid.method.rescaled(grid, 1 / fold.weight)
        return grid.method.rescaled(grid, whole.weight / fold.weight) if self.shared else grid

    def validate(self, grids: Sequence[Grid]) -> list[Validation | None]:
        """Solve on all the rows and on each split, each on its own thread."""
        dataset = self.dataset
        splits = self.dataset.splits
        failed = {place for place, grid in enumerate(grids) if self.whole(grid.method) is None}
        paths: dict[int, Path] = {}
        keeps, keeps_factorisations = self._keeps(grids)

        def run(split: Split) -> dict[int, SplitScore]:
            cache = self._kept if keeps else {}
            scores = {}
            for place, grid in enumerate(grids):
                solved = None if place in failed else self.solve(grid, split.train, cache)
                if solved is None:
                    failed.add(place)
                elif split.test:
                    scores[place] = self._score(grid, split, *solved)
                    if keeps and not keeps_factorisations:
                        solved[0].problem.cache.clear()
                        solved[0].problem.factorisations.clear()
                else:
                    paths[place] = solved[1]
            stage.advance()
            return scores

        with Stage(dataset.progress, "Validating", len(splits) + 1, "folds") as stage:
            _, *scored = in_parallel(run, [Split(dataset.fitted, ()), *splits], self.storage.work())
        return [
            None if place in failed else self._gathered(paths[place], [scores[place] for scores in scored])
            for place in range(len(grids))
        ]

    def _keeps(self, grids: Sequence[Grid]) -> tuple[bool, bool]:
        """Whether to keep the folds for later grids; and their factorisations, which can be far larger than rows."""
        storage = self.storage
        splits = len(self.dataset.splits)
        size = self.dataset.encoder.size
        room = KEPT_BYTES // 4 if self.dataset.streamed else KEPT_BYTES
        if not isinstance(storage, HeldRows):
            return any(grid.grows for grid in grids) and 8 * splits * size**2 < room, True
        entries = storage.dense.size + (0 if storage.sparse is None else storage.sparse.nnz)
        fits = 8 * splits * entries <= max(room, min(8 * KEPT_COPIES * entries, memory.budget() / 8))
        factorised = 8 * size * (4 * len(storage.cells) + size)
        return fits and any(grid.planned is not None for grid in grids), splits * factorised < room

    def _gathered(self, path: Path, scores: list[SplitScore]) -> Validation | None:
        losses = np.empty((0, path.coef.shape[1]))
        if scores:
            losses = np.array([score.losses for score in scores])
            rounding = sum(score.rounding for score in scores)
            if self.refinable and (rounding > LOSS_ERROR * losses.sum(axis=0)).any():
                return None
        warnings = [path.warning, *(score.warning for score in scores)]
        held_out = [score.held_out for score in scores if score.held_out]
        return Validation(path, losses, [warning for warning in warnings if warning], held_out)

    def _score(self, grid: Grid, split: Split, fold: Fold, path: Path) -> SplitScore:
        storage = self.storage
        test = split.test
        kept = self._kept_columns
        if self.dataset.has_rows and _basis_too_weak(fold):
            dataset = self.dataset.repartitioned(self.dataset.partition.only(split), rebased=self.spec)
            folds = Folds(dataset, True, self.spec, self.settings)
            solved = folds.solve(grid, dataset.fitted)
            assert solved is not None
            fold, path = solved
            storage = folds.storage
            test = (1,)
            kept = None  # a test cell has no kept rows
        index, weights = fold.residuals(path)
        target = int(fold.columns.targets[0])
        held_out: Callable[[int], HeldOut] | None = None
        if kept and weights.size * len(self.dataset.splits) > KEPT_WEIGHTS:
            held_out = kept.held_out(index, weights, test, target).at
        elif kept:
            held_out = partial(_held_out_at, kept, index, weights, test, target)
        return SplitScore(*storage.sums_of_squares(index, weights, test), path.warning, held_out)


def _held_out_at(kept: KeptColumns, index: Ints, weights: Floats, cells: Cells, target: int, place: int) -> HeldOut:
    return kept.held_out(index, weights[:, [place]], cells, target).at(0)


def _basis_too_weak(fold: Fold) -> bool:
    """Whether OLS on this fold needs polynomial bases of its own.

    A basis suits the rows that placed it. At high degree, holding out a far point can leave its columns too nearly
    dependent even for double-double. OLS is the same in any basis, so the fold may simply be refitted in another.
    """
    if fold.transform.coding.form != "stable" or not fold.columns.polys or fold.exact is None:
        return False
    if fold.least_squares is None or (solution := fold.least_squares[1]) is None:
        return False
    if any(map(fold.columns.in_polynomial, solution.dependencies)):
        return True
    return bool((fold.noise[solution.kept] @ np.abs(rounded(solution.root))).max(initial=0.0) > 1e-4)
