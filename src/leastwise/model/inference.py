"""Standard errors and tests for OLS.

The `root` of the solution turns a row into scores q, with a leading 1 for the intercept, whose weighted mean of q q' is
the identity. Every covariance is first found for the scores, where it is well conditioned, as `factor @ factor.T`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.errors import DataError
from leastwise.features.columns import GAP
from leastwise.features.evaluator import Evaluator, Locate
from leastwise.features.levels import distinct
from leastwise.features.linear import Linear
from leastwise.features.selector import Selected
from leastwise.formula.terms import Expression
from leastwise.model.estimate import Estimate, report, settled
from leastwise.model.record import Inference, JointTest
from leastwise.runtime.arrays import EPS, Floats
from leastwise.runtime.double import like, rounded
from leastwise.selection.methods import OLS
from leastwise.tables.source import Batch

LEVERAGE_POWER = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}


class Undefined(Exception):
    """Says in plain words why a fit has no standard errors."""


class _ClusterSums(dict):
    def __iadd__(self, other: "_ClusterSums") -> "_ClusterSums":
        for key, sums in other.items():
            self[key] = self[key] + sums if key in self else sums
        return self

    def __add__(self, other: "_ClusterSums") -> "_ClusterSums":
        return _ClusterSums(self).__iadd__(other)


@dataclass
class _Sandwich:
    """Sums w r q over each cluster, or its outer product over rows. The last of `scores` is the prediction."""

    scores: Linear
    target: Expression
    weight: float
    power: float
    cluster: str | None
    evaluator: Evaluator
    locate: Locate

    def __call__(self, batch: Batch, rows: Selected) -> tuple[Any, list[int]]:
        used: Any = slice(None) if rows.used is None or rows.used.all() else rows.used
        values = self.scores.apply(batch, self.evaluator, self.locate, rows.used)[used]
        weights = 1.0 if rows.weights is None else rows.weights[used]
        pull = weights * (self.evaluator.evaluate(self.target, batch)[used] - values[:, -1])
        values[:, -1] = 0.0
        if self.power:
            gap = 1 - np.einsum("ij,ij->i", values, values) * (weights / self.weight)
            if gap.min() < 1e-9:
                return 0.0, [batch.start + int(np.arange(batch.rows)[used][gap.argmin()])]
            pull /= gap**self.power
        values *= pull[:, None]
        if self.cluster is None:
            return values.T @ values, []
        from scipy.sparse import csc_array

        codes, _, keys = batch.codes(self.cluster)
        if (codes[used] < 0).any():
            return _ClusterSums(), [batch.start + int(np.arange(batch.rows)[used][codes[used].argmin()])]
        found, places = distinct(codes[used], len(keys))
        sums = csc_array((np.ones(len(places)), places, np.arange(len(places) + 1))) @ values
        totals = _ClusterSums()
        for code, own in zip(found.tolist(), sums, strict=True):
            totals[keys[code]] = totals[keys[code]] + own if keys[code] in totals else own
        return totals, []


def check_defined(estimate: Estimate, method: Any) -> None:
    training = estimate.training
    if not isinstance(method, OLS):
        raise Undefined(
            f"The {method.name} method shrinks its coefficients on purpose, so the usual standard errors and "
            'p-values would mislead. Fit "ols" to get them.'
        )
    if estimate.candidates.settings.solver is not None:
        raise Undefined("Gradient descent gives no standard errors. Leave out solver to get them.")
    if (training.columns.role == GAP).any():
        raise Undefined(
            'Filled numbers make standard errors and p-values too confident, so none are given. Use missing="drop".'
        )
    if estimate.solution is None and np.count_nonzero(training.scale) >= training.statistics.rows:
        raise Undefined(
            "With as many columns as rows, this is the minimum-norm solution and has no standard errors. "
            "Use fewer terms, or a penalised method."
        )
    if estimate.solution is None:
        raise Undefined("This design is too large to factorise, so it has no standard errors. Use fewer columns.")
    if residual_dof(estimate) < 1:
        raise Undefined(
            "There are no residual degrees of freedom, as the model has a coefficient for every row, "
            "so standard errors are undefined. Use fewer terms or more rows."
        )
    if not training.problem.spread:
        raise Undefined("The target is constant, so standard errors, tests and R² are undefined.")


def residual_dof(estimate: Estimate) -> int:
    assert estimate.solution is not None
    return estimate.training.statistics.rows - len(estimate.solution.kept) - estimate.training.columns.design.intercept


def is_exact(estimate: Estimate) -> bool:
    """Whether the residuals are no more than the rounding of the data."""
    statistics = estimate.training.statistics
    sizes = np.sqrt(statistics.variance + statistics.level**2)
    return bool(estimate.mse**0.5 <= 2 * EPS * (sizes[-1] + np.abs(estimate.stable) @ sizes[:-1]))


def infer(estimate: Estimate, method: OLS) -> tuple[Inference, JointTest]:
    """Also gives the test that every slope is 0."""
    training, solution = estimate.training, estimate.solution
    assert solution is not None
    columns, weight, dof = training.columns, training.statistics.weight, residual_dof(estimate)
    lead, count = int(columns.design.intercept), len(solution.kept)
    root = like(solution.root, np.zeros((columns.count, lead + count)))
    root[:, lead:] = settled(training, solution, solution.root)
    first = np.eye(1, lead + count)[0] * lead
    variance = estimate.mse * weight / dof
    reported = rounded(report(training, root, first))
    inflation = np.square(reported[1:]).sum(axis=1) * _raw_variances(estimate)
    kind, spread = method.se, np.vstack([first, rounded(root)])
    if method.se == "classical" and method.cluster is None:
        reported, spread = (matrix * (variance / weight) ** 0.5 for matrix in (reported, spread))
    else:
        factor, dof, kind = _robust(estimate, method, spread, dof)
        reported, spread = reported @ factor, spread @ factor
    estimated = np.zeros(columns.count + 1, dtype=bool)
    estimated[0], estimated[solution.kept + 1] = lead, True
    testable = not is_exact(estimate)

    def test(name: str, chosen: np.ndarray) -> JointTest:
        return _wald(name, estimate.stable[chosen], spread[chosen + 1], dof, testable)

    tests = [
        test(columns.term_names[span.index], chosen)
        for span in columns.spans
        if len(chosen := solution.kept[(solution.kept >= span.at.start) & (solution.kept < span.at.stop)]) > 1
    ]
    inference = Inference(
        kind,
        dof,
        variance,
        np.where(estimated, np.linalg.norm(reported, axis=1), np.nan),
        testable,
        tests,
        np.where(estimated[1:], inflation, np.nan),
        training.linear(spread[1:], spread[0]),
    )
    if kind != "classical" or not count or not testable:
        return inference, test("", solution.kept)
    return inference, _f_test("", (training.problem.spread - estimate.mse) * weight / variance, count, dof)


def _raw_variances(estimate: Estimate) -> Floats:
    """The mean square of each reported column, about its mean if there is an intercept."""
    training = estimate.training
    variances = training.problem.diagonal.copy()
    for at, change in training.columns.changes("raw", "stable"):
        variances[at] = np.einsum("ij,ij->j", change.high[1:], training.problem.matrix[at, at] @ change.high[1:])
    return variances


def _robust(estimate: Estimate, method: OLS, scores: Floats, dof: int) -> tuple[Floats, int, str]:
    training, study = estimate.training, estimate.candidates.study
    rows, weight, target = training.statistics.rows, training.statistics.weight, training.columns.design.target
    assert target is not None
    purpose = "Finding robust errors"
    locate = study.access(purpose).selector.locate
    both = training.linear(np.column_stack([scores[1:], estimate.stable]), np.append(scores[0], training.centre))
    evaluator = training.columns.encoding.recipe.evaluator
    visit = _Sandwich(both, target, weight, LEVERAGE_POWER.get(method.se, 0.0), method.cluster, evaluator, locate)
    meat, faults = study.sum_over_rows(purpose, visit, len(scores), () if method.cluster is None else (method.cluster,))
    kind, correction = method.se, rows / dof if method.se == "HC1" else 1.0
    if faults and method.cluster is None:
        raise Undefined(
            f"{method.se} errors are undefined: {locate(min(faults))} has leverage 1, so the model fits it exactly "
            '(often the only row of a level). Leave that row out, or use se="HC1".'
        )
    if faults:
        raise DataError(
            f"The cluster label at {locate(min(faults))} is missing. Give every row one, or remove the row."
        )
    if method.cluster is not None:
        clusters, sums = len(meat), np.array(list(meat.values()))
        if clusters < 2:
            raise Undefined(
                "All rows are in one cluster, so clustered errors are undefined. Cluster by another column."
            )
        correction = 1.0 if method.se == "HC0" else clusters / (clusters - 1) * (rows - 1) / dof
        meat, dof, kind = sums.T @ sums, clusters - 1, f"clustered ({clusters:,} clusters)"
    values, vectors = np.linalg.eigh(meat[:-1, :-1])
    values[values < len(values) * EPS * values.max(initial=0.0)] = 0.0
    return vectors * (np.sqrt(values * correction) / weight), dof, kind


def _wald(name: str, coef: Floats, factor: Floats, dof: int, testable: bool) -> JointTest:
    """Undefined where the covariance `factor @ factor.T` is singular, as it is with too few clusters."""
    sizes = np.linalg.norm(factor, axis=1)
    if testable and len(coef) and sizes.all():
        scores, _, rank, _ = np.linalg.lstsq(factor / sizes[:, None], coef / sizes, rcond=1e-12)
        if rank == len(coef):
            return _f_test(name, float(scores @ scores), len(coef), dof)
    return JointTest(name, len(coef), None, None)


def _f_test(name: str, chi_square: float, count: int, dof: int) -> JointTest:
    from scipy.special import fdtrc

    statistic = max(chi_square, 0.0) / count
    return JointTest(name, count, statistic, float(fdtrc(count, dof, statistic)))
