"""Robust and clustered covariances.

A row's scores q are its columns in a basis where the weighted mean of q q' is the identity. The bread is then the
identity too, and the covariance is the meat: sum(s s') / sum(w)^2, with s = w r q for a row, or its sum over a cluster.
For a GLM that mean is under the working weights, and r is the row's score.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.data.dataset import Dataset, FittedRows
from leastwise.designs.levels import distinct
from leastwise.designs.linear import Linear
from leastwise.designs.spec import Spec
from leastwise.errors import DataError
from leastwise.fitters.fitter import Estimate
from leastwise.runtime.arrays import EPS, Floats
from leastwise.selection.methods import OLS

PURPOSE = "Finding robust errors"
LEVERAGE_POWER = {"HC2": 0.5, "HC3": 1.0}
"""A residual is divided by this power of 1 - leverage."""


class Covariance(NamedTuple):
    """Of the coefficients on the scores, as `factor @ factor.T`."""

    factor: Floats
    dof: int
    kind: str


class ClusterSums(dict[str, Floats]):
    def __iadd__(self, other: "ClusterSums") -> "ClusterSums":
        for key, sums in other.items():
            self[key] = self[key] + sums if key in self else sums
        return self

    def __add__(self, other: "ClusterSums") -> "ClusterSums":
        return ClusterSums(self).__iadd__(other)


def sandwich(dataset: Dataset, estimate: Estimate, method: OLS, scores: Floats, dof: int) -> Covariance | str:
    """`scores` has each score's value at the origin, then its coefficients. A string says why there is no answer."""
    fold, locate = estimate.fold, dataset.rows(PURPOSE)[1].locate
    spec = fold.columns.spec
    at_origin = np.append(scores[0], fold.at_origin(estimate.path))
    functions = fold.transform.function(np.hstack([scores[1:], estimate.stable]), at_origin)
    if method.cluster is None:
        function = partial(_row_meat, functions, spec, fold.weight, LEVERAGE_POWER.get(method.se, 0.0))
        meat, exact_rows = dataset.reduce(function, PURPOSE, len(scores))
        if exact_rows:
            return (
                f"{method.se} errors are undefined: {locate(min(exact_rows))} has leverage 1, so the model fits it "
                'exactly (often the only row of a level). Leave that row out, or use se="HC1".'
            )
        return Covariance(
            _root(meat, fold.rows / max(dof, 1) if method.se == "HC1" else 1.0) / fold.weight, dof, method.se
        )

    by_cluster = partial(_cluster_sums, functions, spec, method.cluster)
    totals, unlabelled = dataset.reduce(by_cluster, PURPOSE, len(scores), [method.cluster])
    if unlabelled:
        where = locate(min(unlabelled))
        raise DataError(f"The cluster label at {where} is missing. Give every row one, or remove the row.")
    clusters, sums = len(totals), np.array(list(totals.values()))
    if clusters < 2:
        return "All rows are in one cluster, so clustered errors are undefined. Cluster by another column."
    correction = 1.0 if method.se == "HC0" else clusters / (clusters - 1) * (fold.rows - 1) / max(dof, 1)
    factor = _root(sums.T @ sums, correction) / fold.weight
    return Covariance(factor, clusters - 1, f"clustered ({clusters:,} clusters)")


def _root(meat: Floats, correction: float) -> Floats:
    values, vectors = np.linalg.eigh(meat[:-1, :-1])
    values[values < len(values) * EPS * values.max(initial=0.0)] = 0.0
    return vectors * np.sqrt(values * correction)


def _scores(functions: Linear, spec: Spec, rows: FittedRows) -> tuple[Floats, Floats, Floats]:
    """q, w r and the working weights, all 0 on unused rows. The fit is the last of `functions`, and is cleared."""
    scores = rows.apply(functions)
    scores[~rows.used] = 0.0
    target, offsets = (np.where(rows.used, values, 0.0) for values in (rows.evaluate(spec.outcome), rows.offsets(spec)))
    residuals, information = spec.family.scores(target, scores[:, -1] + offsets)
    scores[:, -1] = 0.0
    return scores, rows.weights * residuals, rows.weights * information


def _row_meat(
    functions: Linear, spec: Spec, weight: float, power: float, rows: FittedRows
) -> tuple[Floats | float, list[int]]:
    scores, residuals, working = _scores(functions, spec, rows)
    if power:
        slack = 1 - np.einsum("ij,ij->i", scores, scores) * (working / weight)
        if slack.min() < 1e-9:
            return 0.0, [rows.batch.start + int(slack.argmin())]
        residuals /= slack**power
    scores *= residuals[:, None]
    return scores.T @ scores, []


def _cluster_sums(functions: Linear, spec: Spec, cluster: str, rows: FittedRows) -> tuple[ClusterSums, list[int]]:
    from scipy.sparse import csr_array

    used, totals = np.flatnonzero(rows.used), ClusterSums()
    codes, _, keys = rows.batch.codes(cluster)
    if (codes[used] < 0).any():
        return totals, [rows.batch.start + int(used[codes[used].argmin()])]
    scores, residuals, _ = _scores(functions, spec, rows)
    found, places = distinct(codes[used], len(keys))
    sums = csr_array((residuals[used], (places, used)), (len(found), len(scores))) @ scores
    for code, own in zip(found.tolist(), sums, strict=True):
        totals[keys[code]] = totals[keys[code]] + own if keys[code] in totals else own
    return totals, []
