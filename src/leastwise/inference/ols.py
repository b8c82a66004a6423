"""Inference for an unpenalised fit, and the likelihood figures of OLS."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.designs.columns import GAP
from leastwise.families import GAUSSIAN
from leastwise.fitters.fitter import Estimate, Fitter
from leastwise.fitters.least_squares.ols import on_all_columns
from leastwise.fitters.method import PathMethod, Settings
from leastwise.fitters.scoring import Metrics
from leastwise.inference.errors import InformationRoot, needs_rows, standard_errors
from leastwise.inference.glm import likelihood_metrics, whitened_glm
from leastwise.inference.records import Inference, JointTest
from leastwise.inference.sandwich import sandwich
from leastwise.inference.tests import f_test
from leastwise.runtime.arrays import EPS
from leastwise.runtime.double import like, rounded
from leastwise.selection.methods import OLS
from leastwise.solvers.problem import Gram


class Inferred(NamedTuple):
    found: Inference | str
    """A string says in plain words why there is none."""
    metrics: Metrics
    """The further ones of an unpenalised fit."""
    notes: Sequence[str] = ()


def inference_notes(found: Inference | str, spread: float) -> list[str]:
    """For an unpenalised fit of a target with this mean square."""
    if isinstance(found, str):
        return [found if spread else "The target is constant, so R², standard errors and tests are undefined."]
    exact = "The fit is exact to rounding, so t statistics, p-values, AIC and BIC are undefined."
    return [] if found.testable else [exact]


def infer(fitter: Fitter, estimate: Estimate, method: PathMethod) -> list[Inferred]:
    """For each predictor."""
    estimates = estimate.by_predictor
    if not isinstance(method, OLS):
        reason = (
            f"The {method.name} method shrinks its coefficients on purpose, so the usual standard errors and p-values "
            f'would mislead. Fit "{fitter.spec.family.unpenalised}" to get them.'
        )
        return [Inferred(reason, {})] * len(estimates)
    fold = estimate.fold
    dof = _residual_dof(estimate)
    if fitter.spec.family == GAUSSIAN:
        metrics = gaussian_metrics(estimate, dof, fold.problem.spread, fold.columns.encoder.log_weights)
        whiten = partial(whitened, dof=dof)
    else:
        metrics = likelihood_metrics(fitter, estimate, dof)
        whiten = partial(whitened_glm, metrics=metrics, dof=dof)
    if why := why_undefined(estimate, fitter.settings, dof):
        return [Inferred(why, metrics)] * len(estimates)
    bases = list(map(whiten, estimates))
    roots = [rounded(basis.root) for basis in bases]
    robust = sandwich(fitter.dataset, estimates, method, roots, dof) if needs_rows(method) else None
    if isinstance(robust, str):
        return [Inferred(robust, metrics)] * len(estimates)
    found = [Inferred("It is the reference class.", metrics)] if estimate.classes else []
    for each, basis in list(zip(estimates, bases, strict=True))[len(found) :]:
        inference, overall, notes = standard_errors(each, basis, robust)
        if "f_statistic" in metrics:
            metrics |= overall_test(each, inference, overall, fold.problem.spread)
        found.append(Inferred(inference, metrics, notes))
    return found


def overall_test(estimate: Estimate, inference: Inference, robust: JointTest, spread: float) -> Metrics:
    """That every slope is 0. A classical test comes from the `spread` that they explain."""
    test = robust
    if inference.kind == "classical" and robust.df and inference.testable:
        explained = (spread - float(estimate.loss[0])) * estimate.fold.weight
        test = f_test("", explained / inference.residual_variance, robust.df, inference.dof)
    return {"f_statistic": test.statistic, "f_p_value": test.p_value}


def why_undefined(estimate: Estimate, settings: Settings, dof: int) -> str | None:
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
    if dof < 1 and fold.columns.spec.family.has_dispersion:
        return (
            "There are no residual degrees of freedom, as the model has a coefficient for every row, "
            "so standard errors are undefined. Use fewer terms or more rows."
        )
    return None if fold.problem.spread else "The target is constant, so standard errors, tests and R² are undefined."


def _residual_dof(estimate: Estimate) -> int:
    fold = estimate.fold
    columns = len(estimate.solution.kept if estimate.solution else fold.active) + fold.columns.spec.intercept
    return fold.rows - columns * max(len(estimate.classes) - 1, 1)


def _is_exact(estimate: Estimate) -> bool:
    """Whether the residuals are no more than the rounding of the data."""
    transform = estimate.fold.transform
    sizes = np.sqrt(transform.variance + transform.level**2)
    return bool(estimate.loss[0] ** 0.5 <= 2 * EPS * (sizes[-1] + np.abs(estimate.stable[:, 0]) @ sizes[:-1]))


def gaussian_metrics(estimate: Estimate, dof: int, spread: float, log_weights: float) -> Metrics:
    """AIC and BIC count the coefficients, and not the variance."""
    metrics: Metrics = dict.fromkeys(("residual_sd", "adj_r2", "f_statistic", "f_p_value", "aic", "bic"))
    fold = estimate.fold
    mse = float(estimate.loss[0])
    if dof <= 0:
        return metrics
    rows = fold.rows
    metrics["residual_sd"] = math.sqrt(mse * fold.weight / dof)
    metrics["adj_r2"] = 1 - mse / spread * (rows - fold.columns.spec.intercept) / dof if spread else None
    if not _is_exact(estimate):
        deviance = rows * (math.log(2 * math.pi * mse * fold.weight / rows) + 1) - log_weights
        metrics |= {"aic": deviance + 2 * (rows - dof), "bic": deviance + math.log(rows) * (rows - dof)}
    return metrics


def whitened(estimate: Estimate, dof: int) -> InformationRoot:
    fold = estimate.fold
    solution = estimate.solution
    assert solution is not None and isinstance(fold.problem, Gram)
    lead = int(fold.columns.spec.intercept and not fold.columns.spec.absorbed)
    root = like(solution.root, np.zeros((fold.columns.count + 1, lead + len(solution.kept))))
    root[1:, lead:] = on_all_columns(fold, solution, solution.root)
    root[0, :lead] = 1.0  # the intercept's score is the constant 1
    variance = float(estimate.loss[0]) * fold.weight / dof
    return InformationRoot(root, fold.problem.matrix, variance, dof, True, not _is_exact(estimate))
