"""Standard errors, tests and likelihood figures for OLS.

The solution's `root` R has R R' = G^-1, so it turns a row into scores q with a weighted mean q q' of I.
Every covariance is first found for those scores, where it is well conditioned, and kept as a factor.
"""

import math

import numpy as np

from leastwise.data.dataset import Dataset
from leastwise.designs.columns import GAP
from leastwise.fitters.fitter import Estimate
from leastwise.fitters.least_squares.ols import on_all_columns
from leastwise.fitters.method import PathMethod, Settings
from leastwise.inference.records import Inference, JointTest
from leastwise.inference.sandwich import sandwich
from leastwise.inference.tests import f_test, wald_test
from leastwise.runtime.arrays import EPS, Floats, Ints
from leastwise.runtime.double import like, rounded
from leastwise.selection.methods import OLS
from leastwise.solvers.problem import Gram

Metrics = dict[str, float | None]


def needs_rows(method: PathMethod) -> bool:
    """Whether its standard errors take another pass."""
    return isinstance(method, OLS) and (method.se != "classical" or method.cluster is not None)


def infer(
    dataset: Dataset, estimate: Estimate, method: PathMethod, settings: Settings
) -> tuple[Inference | str, Metrics]:
    """The inference, or in plain words why there is none; and the further metrics of an unpenalised fit."""
    if not isinstance(method, OLS):
        shrinks = f"The {method.name} method shrinks its coefficients on purpose"
        return f'{shrinks}, so the usual standard errors and p-values would mislead. Fit "ols" to get them.', {}
    metrics = _likelihood(estimate)
    found = _why_undefined(estimate, settings) or _standard_errors(dataset, estimate, method)
    if isinstance(found, str):
        return found, metrics
    inference, overall = found
    return inference, metrics | {"f_statistic": overall.statistic, "f_p_value": overall.p_value}


def _why_undefined(estimate: Estimate, settings: Settings) -> str | None:
    fold = estimate.fold
    if settings.solver is not None:
        return "Gradient descent gives no standard errors. Leave out solver to get them."
    if (fold.columns.role == GAP).any():
        return 'Filled numbers make standard errors and p-values too confident, so none are given. Use missing="drop".'
    if estimate.solution is None and len(fold.active) >= fold.rows:
        return (
            "With as many columns as rows, this is the minimum-norm solution and has no standard errors. "
            "Use fewer terms, or a penalised method."
        )
    if estimate.solution is None:
        return "This design is too large to factorise, so it has no standard errors. Use fewer columns."
    if _residual_dof(estimate) < 1:
        return (
            "There are no residual degrees of freedom, as the model has a coefficient for every row, "
            "so standard errors are undefined. Use fewer terms or more rows."
        )
    return None if fold.problem.spread else "The target is constant, so standard errors, tests and R² are undefined."


def _residual_dof(estimate: Estimate) -> int:
    fold = estimate.fold
    return fold.rows - len(estimate.solution.kept if estimate.solution else fold.active) - fold.columns.spec.intercept


def _is_exact(estimate: Estimate) -> bool:
    """Whether the residuals are no more than the rounding of the data."""
    transform = estimate.fold.transform
    sizes = np.sqrt(transform.variance + transform.level**2)
    return bool(estimate.loss[0] ** 0.5 <= 2 * EPS * (sizes[-1] + np.abs(estimate.stable[:, 0]) @ sizes[:-1]))


def _likelihood(estimate: Estimate) -> Metrics:
    """AIC and BIC count the coefficients, and not the variance."""
    metrics: Metrics = dict.fromkeys(("residual_sd", "adj_r2", "f_statistic", "f_p_value", "aic", "bic"))
    fold, mse, dof = estimate.fold, float(estimate.loss[0]), _residual_dof(estimate)
    if dof <= 0:
        return metrics
    rows, spread = fold.rows, fold.problem.spread
    metrics["residual_sd"] = math.sqrt(mse * fold.weight / dof)
    metrics["adj_r2"] = 1 - mse / spread * (rows - fold.columns.spec.intercept) / dof if spread else None
    if not _is_exact(estimate):
        deviance = rows * (math.log(2 * math.pi * mse * fold.weight / rows) + 1) - fold.columns.encoder.log_weights
        metrics |= {"aic": deviance + 2 * (rows - dof), "bic": deviance + math.log(rows) * (rows - dof)}
    return metrics


def _standard_errors(dataset: Dataset, estimate: Estimate, method: OLS) -> tuple[Inference, JointTest] | str:
    """Also gives the test that every slope is 0."""
    fold, solution = estimate.fold, estimate.solution
    assert solution is not None
    columns, kept, mse, dof = fold.columns, solution.kept, float(estimate.loss[0]), _residual_dof(estimate)
    variance, lead = mse * fold.weight / dof, int(columns.spec.intercept)

    # Each score as a function of a row. The intercept's is the constant 1.
    root = like(solution.root, np.zeros((columns.count, lead + len(kept))))
    root[:, lead:] = on_all_columns(fold, solution, solution.root)
    at_origin = np.eye(1, lead + len(kept))[0] * lead
    scores, reported = np.vstack([at_origin, rounded(root)]), rounded(fold.transform.reported(root, at_origin))
    inflation = np.square(reported[1:]).sum(axis=1) * _reported_variances(estimate)

    kind = method.se
    if needs_rows(method):
        if isinstance(covariance := sandwich(dataset, estimate, method, scores, dof), str):
            return covariance
        factor, dof, kind = covariance
        reported, spread = reported @ factor, scores @ factor
    else:
        sd = math.sqrt(variance / fold.weight)
        reported, spread = reported * sd, scores * sd
    testable = not _is_exact(estimate)

    def test(name: str, chosen: Ints) -> JointTest:
        if not testable:
            return JointTest(name, len(chosen))
        return wald_test(name, estimate.stable[chosen, 0], spread[chosen + 1], dof)

    by_term = {span.index: kept[(kept >= span.at.start) & (kept < span.at.stop)] for span in columns.spans}
    tests = [test(columns.term_names[term], chosen) for term, chosen in by_term.items() if len(chosen) > 1]
    estimated = np.zeros(columns.count + 1, dtype=bool)
    estimated[0], estimated[kept + 1] = lead, True
    errors = np.where(estimated, np.linalg.norm(reported, axis=1), np.nan)
    inflation = np.where(estimated[1:], inflation, np.nan)
    function = fold.transform.function(spread[1:], spread[0])
    inference = Inference(kind, dof, variance, errors, testable, tests, inflation, function)
    if kind == "classical" and len(kept) and testable:
        return inference, f_test("", (fold.problem.spread - mse) * fold.weight / variance, len(kept), dof)
    return inference, test("", kept)


def _reported_variances(estimate: Estimate) -> Floats:
    """The mean square of each column as it is reported, about its mean if there is an intercept."""
    gram = estimate.fold.problem
    assert isinstance(gram, Gram)
    variances = gram.diagonal.copy()
    for at, change in estimate.fold.columns.changes("raw", "stable"):
        variances[at] = np.einsum("ij,ij->j", change.high[1:], gram.matrix[at, at] @ change.high[1:])
    return variances
