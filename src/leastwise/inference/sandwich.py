"""Robust, clustered and Newey-West covariances.

A row's scores q are its columns in a basis where the weighted mean of q q' is the identity. The bread is then the
identity too, and the covariance is the meat of s = w r q, over sum(w)^2. For a GLM that mean is under the working
weights, and r is the row's score.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.data.dataset import Dataset, FittedRows
from leastwise.designs.linear import Linear
from leastwise.designs.spec import Spec
from leastwise.errors import DataError
from leastwise.fitters.fitter import Estimate
from leastwise.inference.meat import ClusterSums, Groups, LagSums
from leastwise.runtime.arrays import EPS, Floats
from leastwise.selection.methods import OLS

PURPOSE = "Finding robust errors"
LEVERAGE_POWER = {"HC2": 0.5, "HC3": 1.0}
"""A residual is divided by this power of 1 - leverage."""
LEAST_SLACK = 1e-9


class Sandwich(NamedTuple):
    """The covariance of the coefficients on the scores is `factor @ diag(signs) @ factor.T`."""

    factor: Floats
    signs: Floats
    dof: int
    kind: str
    correction: float = 1.0

    @classmethod
    def classical(cls, size: int, variance: float, weight: float, dof: int) -> "Sandwich":
        return cls(np.eye(size) * (variance / weight) ** 0.5, np.ones(size), dof, "classical")

    @classmethod
    def of(cls, sums: ClusterSums | LagSums, method: OLS, rows: int, weight: float, dof: int) -> "Sandwich | str":
        """`dof` is the rows less the coefficients that count. A string says why there is no answer."""
        if isinstance(sums, LagSums):
            meat, correction = sums.meat, rows / max(dof, 1) if method.se == "HC1" else 1.0
            kind = f"Newey-West ({sums.lags:,} lag{'s' * (sums.lags != 1)})" if method.se == "HAC" else method.se
        else:
            meat, counts = sums.meat()
            if (clusters := min(counts)) < 2:
                return "All rows are in one cluster, so clustered errors are undefined. Cluster by another column."
            correction = 1.0 if method.se == "HC0" else clusters / (clusters - 1) * (rows - 1) / max(dof, 1)
            dof, kind = clusters - 1, f"clustered ({' and '.join(f'{count:,}' for count in counts)} clusters)"
        values, vectors = np.linalg.eigh(meat)
        values[np.abs(values) < len(values) * EPS * np.abs(values).max(initial=0.0)] = 0.0
        factor = vectors * np.sqrt(np.abs(values) * correction) / weight
        return cls(factor, np.where(values < 0, -1.0, 1.0), dof, kind, correction)


def lags_for(method: OLS, rows: int) -> int:
    """Where none are given, by Newey and West's rule of thumb."""
    if method.se != "HAC":
        return 0
    return int(4 * (rows / 100) ** (2 / 9)) if method.lags is None else method.lags


def leverage_one(method: OLS, where: str) -> str:
    return (
        f"{method.se} errors are undefined: {where} has leverage 1, so the model fits it exactly (often the only row "
        'of a level). Leave that row out, or use se="HC1".'
    )


def unlabelled(where: str) -> DataError:
    return DataError(f"The cluster label at {where} is missing. Give every row one, or remove the row.")


def sandwich(dataset: Dataset, estimate: Estimate, method: OLS, scores: Floats, dof: int) -> Sandwich | str:
    """`scores` has each score's value at the origin, then its coefficients."""
    fold, locate = estimate.fold, dataset.rows(PURPOSE)[1].locate
    at_origin = np.append(scores[0], fold.at_origin(estimate.path))
    functions = fold.transform.function(np.hstack([scores[1:], estimate.stable]), at_origin)
    function = partial(_meat, functions, fold.columns.spec, method, fold.weight, lags_for(method, fold.rows))
    sums, faulty = dataset.reduce(function, PURPOSE, len(scores), method.clusters)
    if faulty and method.clusters:
        raise unlabelled(locate(min(faulty)))
    return (
        leverage_one(method, locate(min(faulty))) if faulty else Sandwich.of(sums, method, fold.rows, fold.weight, dof)
    )


def _meat(
    functions: Linear, spec: Spec, method: OLS, weight: float, lags: int, rows: FittedRows
) -> tuple[ClusterSums | LagSums, list[int]]:
    """Also gives the position of any row that has leverage 1, or no cluster. The fit is the last of `functions`."""
    used = slice(None) if rows.used.all() else rows.used
    values, weights, faulty = rows.apply(functions)[used], rows.weights[used], np.zeros(1, dtype=bool)
    eta = values[:, -1] + rows.offsets(spec)[used]
    residuals, information = spec.family.scores(rows.evaluate(spec.outcome)[used], eta)
    scores, residuals = values[:, :-1], weights * residuals
    if method.se in LEVERAGE_POWER:
        slack = 1 - np.einsum("ij,ij->i", scores, scores) * (weights * information / weight)
        faulty = slack < LEAST_SLACK
        residuals /= np.maximum(slack, LEAST_SLACK) ** LEVERAGE_POWER[method.se]
    scores, sums = scores * residuals[:, None], ClusterSums([])
    if clusters := [rows.batch.codes(name) for name in method.clusters]:
        faulty = np.any([each.codes[used] < 0 for each in clusters], axis=0)
    if clusters and not faulty.any():
        found, totals = Groups.of([each.codes[used] for each in clusters], scores)
        keys = [np.array([each.keys[code] for code in own.tolist()]) for each, own in zip(clusters, found, strict=True)]
        sums.pieces.append(Groups(keys, totals))
    positions = (rows.batch.start + np.flatnonzero(rows.used)[np.flatnonzero(faulty)[:1]]).tolist()
    return sums if clusters else LagSums.of(scores, lags), positions
