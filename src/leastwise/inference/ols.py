"""Inference for an unpenalised fit, and the likelihood figures of OLS."""

import math

import numpy as np

from leastwise.designs.columns import GAP
from leastwise.designs.family import GAUSSIAN
from leastwise.fitters.fitter import Estimate, Fitter
from leastwise.fitters.least_squares.ols import on_all_columns
from leastwise.fitters.method import PathMethod, Settings
from leastwise.fitters.scoring import Metrics
from leastwise.inference.errors import Whitened, standard_errors
from leastwise.inference.glm import likelihood_metrics, whitened_glm
from leastwise.inference.records import Inference
from leastwise.inference.tests import f_test
from leastwise.runtime.arrays import EPS
from leastwise.runtime.double import like
from leastwise.selection.methods import OLS
from leastwise.solvers.problem import Gram


def infer(fitter: Fitter, estimate: Estimate, method: PathMethod) -> tuple[Inference | str, Metrics]:
    """The inference, or in plain words why there is none; and the further metrics of an unpenalised fit."""
    is_gaussian = fitter.spec.family == GAUSSIAN
    if not isinstance(method, OLS):
        shrinks, plain = (
            f"The {method.name} method shrinks its coefficients on purpose",
            "ols" if is_gaussian else "mle",
        )
        return f'{shrinks}, so the usual standard errors and p-values would mislead. Fit "{plain}" to get them.', {}
    metrics = (
        _likelihood(estimate) if is_gaussian else likelihood_metrics(fitter.dataset, estimate, _residual_dof(estimate))
    )
    if reason := _why_undefined(estimate, fitter.settings):
        return reason, metrics
    basis = _whitened(estimate) if is_gaussian else whitened_glm(estimate, metrics, _residual_dof(estimate))
    if isinstance(found := standard_errors(fitter.dataset, estimate, method, basis), str):
        return found, metrics
    inference, overall = found
    if not is_gaussian:
        return inference, metrics
    if inference.kind == "classical" and overall.df and inference.testable:
        explained = (estimate.fold.problem.spread - float(estimate.loss[0])) * estimate.fold.weight
        overall = f_test("", explained / basis.dispersion, overall.df, basis.dof)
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
    if _residual_dof(estimate) < 1 and fold.columns.spec.family.has_dispersion:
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


def _whitened(estimate: Estimate) -> Whitened:
    fold, solution, dof = estimate.fold, estimate.solution, _residual_dof(estimate)
    assert solution is not None and isinstance(fold.problem, Gram)
    lead = int(fold.columns.spec.intercept)
    root = like(solution.root, np.zeros((fold.columns.count + 1, lead + len(solution.kept))))
    root[1:, lead:] = on_all_columns(fold, solution, solution.root)
    root[0, :lead] = 1.0  # the intercept's score is the constant 1
    variance = float(estimate.loss[0]) * fold.weight / dof
    return Whitened(root, fold.problem.matrix, variance, dof, True, not _is_exact(estimate))
