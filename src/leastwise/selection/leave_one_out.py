"""Leave-one-out errors: in closed form for OLS and ridge, and by refitting otherwise.

With leverage h, a row's held-out residual is its residual over 1 - h. Errors are summed in groups of rows, which play
the part of folds; on small data each row is its own group.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.errors import LimitError
from leastwise.features.design import categories
from leastwise.features.evaluator import Evaluator, Locate
from leastwise.features.expressions import in_own_units, untransformed
from leastwise.features.linear import CodedPart, Linear, PlainPart
from leastwise.features.selector import Selected
from leastwise.formula.terms import Expression
from leastwise.runtime.arrays import EPS, Bools, Floats, Ints
from leastwise.runtime.double import rounded
from leastwise.selection.candidates import Candidates
from leastwise.selection.methods import OLS, Penalised
from leastwise.selection.partition import Partition, Split
from leastwise.selection.penalties import scaled_penalty
from leastwise.selection.solving import Family, least_squares_path, root_of
from leastwise.selection.training import NeedsDigits, Training
from leastwise.solvers.direct.spectrum import Spectrum
from leastwise.solvers.problem import Path
from leastwise.tables.source import Batch

MAX_REFITS = 2_000
PURPOSE = "Leave-one-out"
REFIT_BYTES = 1 << 28


def _group_sums(values: Floats, start: int, groups: int) -> Floats:
    sums = np.zeros((groups, *values.shape[1:]))
    places = np.arange(start, start + groups) % groups
    for first in range(0, len(values), groups):
        run = values[first : first + groups]
        sums[places[: len(run)]] += run
    return sums


def _weights(rows: Selected) -> Floats:
    return np.where(rows.used, 1.0 if rows.weights is None else rows.weights, 0.0)  # type: ignore[arg-type]


@dataclass
class _ClosedForm:
    """Holds only what a worker needs. Each setting's fit is sum(shrink * projection * direction)."""

    directions: Linear
    projection: Floats
    shrink: Floats
    rarity: Linear | None
    """For each category, one over the weight of the row's level."""
    constant: float
    intercept: bool
    weight: float
    least_gap: float
    groups: int
    target: Expression
    own_units: bool
    evaluator: Evaluator
    locate: Locate

    def held_out(self, batch: Batch, rows: Selected) -> tuple[Floats, Bools]:
        """Each row's held-out residual by setting, and the rows that need a refit instead."""
        weights, idle = _weights(rows), ~rows.used  # type: ignore[operator]
        scores = self.directions.apply(batch, self.evaluator, self.locate, rows.used)
        scores[idle] = 0.0
        residuals = scores @ (self.shrink * -self.projection[:, None])
        residuals += np.where(idle, 0.0, self.evaluator.evaluate(self.target, batch) - self.constant)[:, None]
        gap = np.square(scores, out=scores) @ self.shrink
        gap *= -weights[:, None] / self.weight
        gap += 1 - weights[:, None] * (self.intercept / self.weight)
        refit = gap.min(axis=1) < self.least_gap
        if self.rarity is not None:  # a level's only row leaves it unseen, which the closed form does not know
            refit |= self.rarity.apply(batch, self.evaluator, self.locate, rows.used).max(axis=1) * weights > 1 - 1e-9
        gap[refit] = 1.0
        residuals /= gap
        return residuals, refit

    def __call__(self, batch: Batch, rows: Selected) -> tuple[Floats, list[int]]:
        residuals, refit = self.held_out(batch, rows)
        if self.own_units:
            fitted, actual = (self.evaluator.evaluate(y, batch) for y in (self.target, untransformed(self.target)))
            residuals = actual[:, None] - in_own_units(self.target, fitted[:, None] - residuals)
        residuals[refit | ~rows.used] = 0.0  # type: ignore[operator]
        errors = np.square(residuals, out=residuals)
        if rows.weights is not None:
            errors *= rows.weights[:, None]
        return _group_sums(errors, batch.start, self.groups), (batch.start + np.flatnonzero(refit)).tolist()


def _census(
    target: Expression, mean: float, weight: float, groups: int, evaluator: Evaluator, batch: Batch, rows: Selected
) -> tuple[Floats, float, list[int]]:
    weights, used = _weights(rows), np.flatnonzero(rows.used)  # type: ignore[arg-type]
    errors = (evaluator.evaluate(target, batch)[used] - mean) / np.maximum(1 - weights[used] / weight, 1e-300)
    positions = (batch.start + used).tolist() if groups == MAX_REFITS else []
    return _group_sums(weights, batch.start, groups), float(weights[used] @ errors**2), positions


def _own_cells(positions: Ints, batch: Batch) -> Ints:
    cells = np.zeros(batch.rows, dtype=np.int32)
    inside = np.flatnonzero((positions >= batch.start) & (positions < batch.start + batch.rows))
    cells[positions[inside] - batch.start] = inside + 1
    return cells


class LeaveOneOut:
    def __init__(self, candidates: Candidates) -> None:
        route, study, target = candidates.route, candidates.study, candidates.design.target
        assert target is not None
        self.rows = int(route.counts[list(study.fitted)].sum())
        self.can_refit = self.rows <= MAX_REFITS
        self.groups = MAX_REFITS if self.can_refit else 200
        recipe = route.encoding.recipe
        weight, total, _ = route.target_sums(recipe.targets[target])[:, list(study.fitted)].sum(axis=1)
        mean = route.shift[recipe.targets[target]] + total / weight
        visit = partial(_census, target, mean, weight, self.groups, recipe.evaluator)
        weights, baseline, self.positions = study.sum_over_rows(PURPOSE, visit, 1)
        self.filled = weights > 0
        self.weights, self.baseline = weights[self.filled], baseline / weight

    def errors(self, candidates: Candidates, family: Family, own_units: bool = False) -> Floats:
        """Weighted squared errors, by group and setting."""
        closed = self.closed_form(candidates, family, own_units)
        if closed is None:
            errors, refits = np.zeros((self.groups, len(family.values))), self.positions
        else:
            width = max(candidates.route.encoding.recipe.one, *closed.shrink.shape)
            errors, refits = candidates.study.sum_over_rows(PURPOSE, closed, width)
        if (count := self.rows if closed is None else len(refits)) > MAX_REFITS:
            raise LimitError(
                f'cv="loo" would refit {family.method.name} {count:,} times here, and the limit is {MAX_REFITS:,}. '
                "Use a number of folds, such as cv=10."
            )
        step = max(REFIT_BYTES // (16 * candidates.route.encoding.size**2), 4) if candidates.direct else MAX_REFITS
        for first in range(0, len(refits), step):
            positions = np.array(refits[first : first + step])
            np.add.at(errors, positions % self.groups, _refit(candidates, family, positions, own_units))
        return errors[self.filled]

    def closed_form(self, candidates: Candidates, family: Family, own_units: bool) -> _ClosedForm | None:
        method, whole = family.method, candidates.whole(family.method)
        penalty = candidates.penalty(method)
        active: Ints = np.arange(whole.columns.count)
        if isinstance(method, OLS) and candidates.direct:
            solution = least_squares_path(whole, candidates.settings)[1]
            if solution is None:
                return None
            active, directions, least_gap = solution.kept, rounded(solution.root), 1e-3
            projection = np.asarray(np.linalg.solve(directions, rounded(solution.coef)), np.float64)
            shrink = np.ones((len(active), 1))
        elif isinstance(method, Penalised) and penalty and not (family.l1_ratio or penalty.bounded):
            found = _ridge_spectrum(whole, family.values, scaled_penalty(penalty, whole).factor)
            if found is None:
                return None
            spectrum, rounding = found
            directions, projection, shrink = spectrum.directions, spectrum.projection, spectrum.shrinkage(family.values)
            least_gap = max(1e-8, 1e6 * rounding)  # so that 1 - h keeps six digits
        else:
            return None
        target, study = candidates.design.target, candidates.study
        assert target is not None
        return _ClosedForm(
            whole.linear(whole.spread_out(*whole.stable(Path(active, directions))), 0.0),
            projection,
            shrink,
            _rarity(whole),
            whole.centre,
            candidates.design.intercept,
            whole.statistics.weight,
            least_gap,
            self.groups,
            target,
            own_units,
            candidates.route.encoding.recipe.evaluator,
            study.access(PURPOSE).selector.locate,
        )


def _ridge_spectrum(whole: Training, alphas: Floats, factor: Floats) -> tuple[Spectrum, float] | None:
    """A spectrum that is good for all these alphas, and the rounding of the leverages that it gives."""
    from leastwise.solvers.direct.ridge import ridge_path, ridge_spectrum
    from leastwise.solvers.direct.singular import singular_spectrum

    problem, least = whole.problem, alphas.min(keepdims=True)
    if not whole.scale.any() or (spectrum := ridge_spectrum(problem, factor)) is None:
        return None
    if whole.final and ridge_path(problem, least, factor).doubtful is not None and (root := root_of(whole)):
        spectrum = singular_spectrum(root, factor)
        return spectrum, EPS * spectrum.inflation(problem.diagonal, least) ** 0.5
    return spectrum, EPS * spectrum.inflation(problem.diagonal, least)


def _rarity(whole: Training) -> Linear | None:
    spans, none = whole.columns.level_spans, np.empty(0)
    parts = []
    for place, span in enumerate(spans):
        table = np.zeros((len(span.levels) + 1, 1, len(spans)))
        table[:-1, 0, place] = 1 / np.maximum(whole.statistics.raw_sums[span.counters], 1e-300)
        parts.append(CodedPart(categories(span.term), span.levels, table, none))
    return Linear(np.zeros(len(spans)), PlainPart([], none, none, none), [], parts) if spans else None


def _refit(candidates: Candidates, family: Family, positions: Ints, own_units: bool) -> Floats:
    """Read the rows again with each of these in a cell of its own, and validate as usual."""
    cells = range(len(positions) + 1)
    splits = [Split(tuple(other for other in cells if other != cell), (cell,)) for cell in cells[1:]]
    partition: Partition = replace(
        candidates.study.partition, scheme="given", folds=len(cells), rule=partial(_own_cells, positions), given=splits
    )
    study, family = candidates.study.repartitioned(partition), replace(family, grows=False)

    def attempt(route: Any) -> Floats:
        own = Candidates(study, route, candidates.design, candidates.settings, shared=True)
        if own_units:
            return own.errors_in_own_units(family, study.splits)[:, None]
        (outcome,) = own.evaluate([family], study.splits, study.access(PURPOSE).reader.progress)
        if outcome is None:
            raise NeedsDigits
        return outcome.errors

    try:
        return attempt(study.route)
    except NeedsDigits:
        return attempt(study.refined)
