"""One design on one route: its training problems, their solutions and their held-out errors."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.features.columns import Columns
from leastwise.features.design import Design
from leastwise.features.evaluator import Evaluator, Locate
from leastwise.features.expressions import in_own_units, untransformed
from leastwise.features.linear import Linear
from leastwise.features.selector import Selected
from leastwise.formula.terms import Expression
from leastwise.runtime.arrays import Floats
from leastwise.runtime.progress import Stage
from leastwise.runtime.threads import in_parallel
from leastwise.selection.methods import Method, Penalised
from leastwise.selection.moment_route import MomentRoute
from leastwise.selection.partition import Split
from leastwise.selection.penalties import read_penalty
from leastwise.selection.route import Route
from leastwise.selection.solving import Family, Settings, solve, view_for
from leastwise.selection.study import Study
from leastwise.selection.training import NeedsDigits, Training, View
from leastwise.solvers.problem import Path, Penalty
from leastwise.tables.source import Batch

KEPT_BYTES = 150 << 20
"""Training problems that may be solved again are kept, while one for every split fits in this."""
SCORE_ERROR = 1e-7


@dataclass
class Outcome:
    """A family's path on all the fitted rows, and its weighted sum of squared errors for each split and setting."""

    path: Path
    errors: Floats
    problems: list[str] = field(default_factory=list)


class Candidates:
    """With `shared`, every fold takes its scales, fills and divisor from all the rows, as leave-one-out defines."""

    def __init__(self, study: Study, route: Route, design: Design, settings: Settings, shared: bool = False) -> None:
        self.study, self.route, self.design, self.settings, self.shared = study, route, design, settings, shared
        self.direct = isinstance(route, MomentRoute)
        self._present = route.raw_sums(study.fitted) > 0
        self._columns: dict[bool, Columns] = {}
        self._penalties: dict[int, Penalty] = {}
        self._trainings: dict[tuple[View, tuple[int, ...]], Training] = {}
        self._starts: dict[tuple[int, Any, tuple[int, ...]], Floats] = {}
        room = KEPT_BYTES // 4 if study.streamed else KEPT_BYTES
        self._keeps = self.direct and 8 * len(study.splits) * route.encoding.size**2 < room

    def columns(self, baselines: bool) -> Columns:
        baselines &= bool(self.route.encoding.levels)
        if baselines not in self._columns:
            self._columns[baselines] = Columns(self.design, self.route.encoding, self._present, baselines)
        return self._columns[baselines]

    def penalty(self, method: Method) -> Penalty | None:
        if not isinstance(method, Penalised):
            return None
        if id(method) not in self._penalties:
            self._penalties[id(method)] = read_penalty(method, self.columns(False), self.settings.standardize)
        return self._penalties[id(method)]

    def whole(self, method: Method) -> Training:
        return self._training(method, self.study.fitted, self._trainings)

    def _training(self, method: Method, cells: tuple[int, ...], kept: dict[Any, Training]) -> Training:
        view = view_for(method, self.settings, self.direct)
        if (view, cells) not in kept:
            shared = self.whole(method).statistics if self.shared and cells != self.study.fitted else None
            kept[view, cells] = self.route.train(self.columns(view.baselines), view, cells, shared)
        return kept[view, cells]

    def solve(self, family: Family, cells: tuple[int, ...], kept: dict[Any, Training]) -> tuple[Training, Path]:
        training = self._training(family.method, cells, self._trainings if cells == self.study.fitted else kept)
        if isinstance(family.method, Penalised) and (self.shared or self.settings.summed_penalty):
            ratio = self.whole(family.method).statistics.weight / training.statistics.weight
            family = replace(family, values=family.values * ratio)
        key = (id(family.method), family.l1_ratio, cells)
        path = solve(training, family, self.penalty(family.method), self.settings, self._starts.get(key))
        if family.grows and family.l1_ratio:
            self._starts[key] = training.spread_out(path.support, path.coef[:, -1:])[:, 0]
        return training, path

    def evaluate(self, families: list[Family], splits: Sequence[Split], progress: bool | None) -> list[Outcome | None]:
        """Solve on all the rows and on each split. None marks a family that needs more digits."""
        short: set[int] = set()
        keeps = self._keeps and any(family.grows for family in families)
        for family in families:
            self.whole(family.method), self.penalty(family.method)  # made here, so that threads only read them

        def run(split: Split) -> list[Any]:
            kept = self._trainings if keeps else {}
            results: list[Any] = [None] * len(families)
            for place, family in enumerate(families):
                try:
                    if place not in short:
                        results[place] = self._score(family, split, kept)
                except NeedsDigits:
                    short.add(place)
            stage.advance()
            return results

        with Stage(progress, "Validating", len(splits) + 1, "folds") as stage:
            paths, *scored = in_parallel(run, [Split(self.study.fitted, ()), *splits], self.route.work())
        outcomes: list[Outcome | None] = [None] * len(families)
        for place in set(range(len(families))) - short:
            shape = (len(splits), len(families[place].values))
            errors, rounding = (np.array([row[place][part] for row in scored]).reshape(shape) for part in range(2))
            if self.route.final or (rounding.sum(axis=0) <= SCORE_ERROR * errors.sum(axis=0)).all():
                problems = [paths[place].problem, *(row[place][2] for row in scored)]
                outcomes[place] = Outcome(paths[place], errors, [problem for problem in problems if problem])
        return outcomes

    def _score(self, family: Family, split: Split, kept: dict[Any, Training]) -> Any:
        training, path = self.solve(family, split.train, kept)
        if not split.test:
            return path
        if self.study.has_rows and _basis_too_weak(training):
            study = self.study.repartitioned(self.study.partition.only(split), self.design)
            training, path = Candidates(study, study.refined, self.design, self.settings).solve(family, (0,), {})
            return (*study.refined.squared_errors(*training.residual_vectors(path), (1,)), None)
        return (*self.route.squared_errors(*training.residual_vectors(path), split.test), path.problem)

    def errors_in_own_units(self, family: Family, splits: Sequence[Split]) -> Floats:
        """Each split's weighted squared error, with a transformed target's predictions inverted. It takes a pass."""

        def predictor(split: Split) -> Linear:
            training, path = self.solve(family, split.train, {})
            return training.predictor(training.spread_out(*training.stable(path))[:, 0])

        assert self.design.target is not None
        tests = list(
            zip(in_parallel(predictor, splits, self.route.work()), [split.test for split in splits], strict=True)
        )
        purpose, recipe = "Scoring in the target's units", self.route.encoding.recipe
        locate = self.study.access(purpose).selector.locate
        visit = partial(_own_unit_errors, tests, self.design.target, recipe.evaluator, locate)
        return self.study.sum_over_rows(purpose, visit, recipe.one + 1)[0]


def _basis_too_weak(training: Training) -> bool:
    """Whether OLS on this fold needs polynomial bases of its own.

    A basis suits the rows that placed it. At high degree, holding out a far point can leave its columns too nearly
    dependent even for double-double. OLS is the same in any basis, so the fold may simply be refitted in another.
    """
    if training.view.form != "stable" or not training.columns.polys or training.least_squares is None:
        return False
    solution = training.least_squares[1]
    if solution is None or training.exact is None:
        return False
    lost = any(at.start <= place < at.stop for at, _ in training.columns.polys for place in solution.dependencies)
    return lost or bool((training.noise[solution.kept] @ np.abs(solution.root.high)).max(initial=0.0) > 1e-4)


def _own_unit_errors(
    tests: list[tuple[Linear, tuple[int, ...]]],
    target: Expression,
    evaluator: Evaluator,
    locate: Locate,
    batch: Batch,
    rows: Selected,
) -> tuple[Floats]:
    truth, sums = evaluator.evaluate(untransformed(target), batch), np.zeros(len(tests))
    for place, (linear, cells) in enumerate(tests):
        if (tested := np.isin(rows.cells, cells)).any():
            errors = (truth - in_own_units(target, linear.apply(batch, evaluator, locate, tested)))[tested]
            with np.errstate(over="ignore"):
                sums[place] = np.sum(errors**2 * (1.0 if rows.weights is None else rows.weights[tested]))
    return (sums,)
