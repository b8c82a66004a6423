"""Validate methods along their grids, and choose."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from leastwise.errors import OptionError
from leastwise.features.design import Design
from leastwise.runtime.arrays import Floats
from leastwise.runtime.threads import quiet_blas
from leastwise.selection.candidates import Candidates
from leastwise.selection.grids import families, growth
from leastwise.selection.methods import OLS, Method, Penalised
from leastwise.selection.partition import Split
from leastwise.selection.solving import Family, Settings, check_solver, joined
from leastwise.selection.study import Study
from leastwise.selection.training import NeedsDigits, Training
from leastwise.solvers.problem import Path

if TYPE_CHECKING:
    from leastwise.selection.leave_one_out import LeaveOneOut

MAX_GROWTH = 32
OLS_MARGIN = 0.02

Rule = Callable[["Curve"], Floats]
"""A score for each setting, where lower is better."""


@dataclass
class Curve:
    family: Family
    candidates: Candidates
    path: Path
    """On all the fitted rows."""
    errors: Floats
    """Weighted sums of squared held-out errors, by split and setting."""
    weights: Floats
    """The weight of each split's test rows."""
    problems: list[str]

    @property
    def whole(self) -> Training:
        return self.candidates.whole(self.family.method)

    def mse(self) -> Floats:
        return pooled(self.errors, self.weights)

    def standard_error(self) -> Floats:
        return standard_error(self.errors, self.weights)


def pooled(errors: Floats, weights: Floats) -> Floats:
    return errors.sum(axis=0) / weights.sum() if len(weights) else np.full(errors.shape[1], np.nan)


def standard_error(errors: Floats, weights: Floats) -> Floats:
    """Of the pooled error, from how the splits' mean errors vary."""
    if len(weights) < 2:
        return np.full(errors.shape[1], np.nan)
    with np.errstate(over="ignore", invalid="ignore"):
        spread = weights @ np.square(errors / weights[:, None] - pooled(errors, weights)) / weights.sum()
    return np.sqrt(spread / (len(weights) - 1))


class Search:
    def __init__(
        self, study: Study, design: Design, settings: Settings, progress: bool | None, rule: Rule = Curve.mse
    ) -> None:
        self.study, self.design, self.settings, self.progress, self.rule = study, design, settings, progress, rule
        self.candidates = Candidates(study, study.route, design, settings)
        self._exact: Candidates | None = None
        self.loo: LeaveOneOut | None = None
        self.weights, self.baseline = np.empty(0), np.nan
        """The weight of each split's test rows, and the held-out error of predicting the training mean."""
        if study.partition.scheme == "loo" and study.route.counts[0] > 1:
            from leastwise.selection import leave_one_out

            self.loo = leave_one_out.LeaveOneOut(self.candidates)
            self.weights, self.baseline = self.loo.weights, self.loo.baseline
        elif study.partition.scheme == "labels" and not study.splits:
            raise OptionError("The labels in cv put every usable row in one fold. Give at least two, or use cv=None.")
        elif study.splits:
            weight, total, squares = self.target_sums([split.test for split in study.splits])
            train_weight, train_total, _ = self.target_sums([split.train for split in study.splits])
            mean = train_total / train_weight
            self.weights = weight
            self.baseline = max(float((squares - mean * (2 * total - mean * weight)).sum() / weight.sum()), 0.0)

    def target_sums(self, sets: Sequence[Sequence[int]]) -> Floats:
        assert self.design.target is not None
        route = self.study.route
        sums = route.target_sums(route.encoding.recipe.targets[self.design.target])
        members = np.zeros((sums.shape[1], len(sets)))
        for place, cells in enumerate(sets):
            members[cells, place] = 1.0
        return sums @ members

    @property
    def exact(self) -> Candidates:
        if self._exact is None:
            self._exact = Candidates(self.study, self.study.refined, self.design, self.settings)
        return self._exact

    def curves(self, methods: Sequence[Method]) -> list[Curve]:
        with quiet_blas(self.study.route.work()):
            return self._curves(methods)

    def _curves(self, methods: Sequence[Method]) -> list[Curve]:
        for method in methods:
            check_solver(method, self.settings)
        try:
            start, planned = self.candidates, self._plan(self.candidates, methods)
        except NeedsDigits:
            start, planned = self.exact, self._plan(self.exact, methods)
        if not len(self.weights) and (len(planned) > 1 or len(planned[0].values) > 1):
            raise self._needs_validation(planned[0].method)
        curves = self._grown(start, planned)
        if short := [place for place, curve in enumerate(curves) if curve is None]:
            for place, curve in zip(short, self._grown(self.exact, [planned[place] for place in short]), strict=True):
                curves[place] = curve
        return [curve for curve in curves if curve is not None]

    def _plan(self, candidates: Candidates, methods: Sequence[Method]) -> list[Family]:
        return [f for method in methods for f in families(method, candidates.whole(method), candidates.penalty(method))]

    def _needs_validation(self, method: Method) -> OptionError:
        setting = "alpha" if isinstance(method, Penalised) else "components"
        setting += " and l1_ratio" if method.name == "elastic_net" else ""
        if self.study.partition.scheme == "none":
            return OptionError(
                f"With cv=None nothing can choose {method.name}'s settings. Give one {setting}, or a cv."
            )
        return OptionError(
            f"Every row is in one fold, so nothing can choose {method.name}'s settings. Give one {setting}."
        )

    def _evaluate(self, candidates: Candidates, wanted: list[Family]) -> list[Curve | None]:
        curves: list[Curve | None] = [None] * len(wanted)
        for place, outcome in enumerate(candidates.evaluate(wanted, self.study.splits, self.progress)):
            if outcome is not None:
                errors = outcome.errors if self.loo is None else self.loo.errors(candidates, wanted[place])
                curves[place] = Curve(wanted[place], candidates, outcome.path, errors, self.weights, outcome.problems)
        return curves

    def _grown(self, candidates: Candidates, planned: list[Family]) -> list[Curve | None]:
        """Evaluate, then extend each grid while its best setting is on an edge."""
        curves = self._evaluate(candidates, planned)
        for _ in range(MAX_GROWTH):
            due = []
            for place, curve in enumerate(curves):
                if curve is not None and curve.family.grows:
                    scores, penalty = self.rule(curve), candidates.penalty(curve.family.method)
                    values, after = growth(
                        curve.family, scores, curve.mse(), self.baseline, curve.whole, curve.path, penalty
                    )
                    due += [(place, curve, after, replace(curve.family, values=values))] * bool(len(values))
            if not due:
                break
            for (place, curve, after, _), more in zip(
                due, self._evaluate(candidates, [d[-1] for d in due]), strict=True
            ):
                curves[place] = more and (_concatenated(curve, more) if after else _concatenated(more, curve))
        return curves

    def choose(self, curves: list[Curve]) -> tuple[Curve, int]:
        """The best setting; but OLS, if it is within 2% of the best and a standard error of their differences."""
        if len(curves) == 1 and len(curves[0].family.values) == 1:
            return curves[0], 0
        scores = [np.nan_to_num(self.rule(curve), nan=np.inf) for curve in curves]
        winner = min(range(len(curves)), key=lambda place: scores[place].min())
        best, place = curves[winner], int(scores[winner].argmin())
        for ols in (curve for curve in curves if isinstance(curve.family.method, OLS)):
            excess = ols.errors - best.errors[:, [place]]
            loss = pooled(excess, self.weights)[0]
            if loss <= OLS_MARGIN * best.mse()[place] and not loss > standard_error(excess, self.weights)[0]:
                return ols, 0
        return best, place

    def errors_in_own_units(self, curve: Curve, place: int) -> tuple[float, Floats]:
        """The training error, and each split's sum of errors, for a transformed target in its own units."""
        family = replace(curve.family, values=curve.family.values[[place]], grows=False)
        splits = [Split(self.study.fitted, self.study.fitted), *self.study.splits]
        sums = curve.candidates.errors_in_own_units(family, splits)
        errors = sums[1:, None] if self.loo is None else self.loo.errors(curve.candidates, family, own_units=True)
        return sums[0] / curve.whole.statistics.weight, errors


def _concatenated(first: Curve, second: Curve) -> Curve:
    family = replace(first.family, values=np.append(first.family.values, second.family.values))
    path, errors = joined([first.path, second.path]), np.hstack([first.errors, second.errors])
    return Curve(family, first.candidates, path, errors, first.weights, first.problems + second.problems)
