"""What the inference of a GLM needs of its own: the dispersion, the likelihood, and a warning of separation."""

import math
from functools import partial

import numpy as np

from leastwise.designs.spec import Spec
from leastwise.errors import listing
from leastwise.families import Family
from leastwise.fitters.fitter import Estimate, Fitter
from leastwise.fitters.method import Grid
from leastwise.fitters.scoring import Metrics, total_over_rows
from leastwise.inference.errors import InformationRoot
from leastwise.runtime.arrays import Floats

OVERDISPERSED = 1.5


def likelihood_metrics(fitter: Fitter, estimate: Estimate, dof: int) -> Metrics:
    """Pearson's dispersion; and AIC and BIC, where the family has a likelihood with no scale."""
    fold = estimate.fold
    spec = estimate.fold.columns.spec
    metrics: Metrics = dict.fromkeys(("dispersion", "aic", "bic"))
    saturated = 0.0
    if not fitter.has_classes:  # which show no dispersion, and have a saturated likelihood of 1
        pearson, saturated = total_over_rows(fitter.dataset, spec, estimate.function(), partial(_sums, spec.family))
        metrics["dispersion"] = float(pearson) / dof if dof > 0 else None
    if math.isfinite(deviance := float(estimate.loss[0] * fold.weight - 2 * saturated)):
        count = fold.rows - dof + spec.family.estimated_parameters
        metrics |= {"aic": deviance + 2 * count, "bic": deviance + math.log(fold.rows) * count}
    return metrics


def _sums(family: Family, target: Floats, eta: Floats, weights: Floats) -> Floats:
    """Pearson's statistic, and the log likelihood where each mean is its target."""
    scores, information = family.scores(target, eta)
    return np.array([weights @ (scores**2 / np.maximum(information, 1e-300)), family.saturated(target, weights)])


def whitened_glm(estimate: Estimate, metrics: Metrics, dof: int) -> InformationRoot:
    assert estimate.information is not None
    (matrix, root, _) = estimate.information
    family = estimate.fold.columns.spec.family
    gram = matrix[1:, 1:] - np.outer(matrix[0, 1:], matrix[0, 1:]) / (matrix[0, 0] or 1.0)
    if not family.has_dispersion:
        return InformationRoot(root, gram, 1.0, dof, False, True)
    is_exact = estimate.loss[0] <= 1e-14 * estimate.fold.problem.spread
    return InformationRoot(root, gram, metrics["dispersion"] or 0.0, dof, True, not is_exact)


def dispersion_notes(spec: Spec, kind: str, metrics: Metrics) -> list[str]:
    dispersion = metrics.get("dispersion") or 0.0
    if spec.family.has_dispersion or kind != "classical" or dispersion < OVERDISPERSED:
        return []
    return [
        f"The target varies {dispersion:.3g} times as much as the {spec.family.name} family assumes, so these standard "
        'errors are too small. Use se="HC1", or --se HC1.'
    ]


def separation_warning(estimate: Estimate, grid: Grid, is_smooth: bool = False) -> str:
    columns = estimate.fold.columns
    if estimate.information is not None:
        places = np.flatnonzero(
            np.any([each.information.unbounded[1:] for each in estimate.by_predictor if each.information], axis=0)
        )
        which = ""
    else:
        free = estimate.fold.penalty(grid.penalty).factor * grid.values.min() == 0
        order = np.arange(columns.count) if estimate.fold.order is None else estimate.fold.order
        places = np.sort(order[free])
        which = "some of the unpenalised columns "
    names = listing([columns.names[place] for place in places], 8)
    limit = columns.spec.family.at_limit
    remedy = "Use s(...)" if is_smooth else 'Use "ridge"'
    return (
        f"Separation: {which}{names} can predict some rows perfectly, so there is no finite estimate or p-value for "
        f"them. Those rows get {limit}, which new rows will not bear out. {remedy}, or remove or merge such terms."
    )
