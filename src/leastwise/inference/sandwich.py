"""Heteroskedasticity-consistent (HC0 to HC3), clustered and Newey-West covariances.

Each is bread @ meat @ bread. It is found for the whitened columns q of `errors.py`, whose bread is I / sum(w). A row's
score is w r q, where w is its weight and r its residual, or for a GLM the slope of its log likelihood in the linear
predictor.
"""

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from leastwise.data.dataset import Dataset, FittedRows
from leastwise.designs.linear import Linear
from leastwise.designs.spec import Spec
from leastwise.errors import DataError, OptionError, count
from leastwise.fitters.fitter import Estimate
from leastwise.fitters.fold import Fold
from leastwise.inference.meat import ClusteredMeat, ClusterTotals, NeweyWestMeat
from leastwise.runtime.arrays import EPS, Floats
from leastwise.selection.methods import OLS

PURPOSE = "Finding robust errors"
LEVERAGE_POWER = {"HC2": 0.5, "HC3": 1.0}
"""A residual is divided by this power of 1 - leverage."""
LEAST_SLACK = 1e-9
"""A leverage within this of 1 counts as 1."""

Meat = ClusteredMeat | NeweyWestMeat


class Sandwich(NamedTuple):
    """A robust covariance of the coefficients on the whitened columns: `factor @ diag(signs) @ factor.T`."""

    factor: Floats
    signs: Floats
    dof: int
    """For t and F tests."""
    kind: str
    """Its name in a summary."""
    correction: float
    """The small-sample multiple of the meat, which `factor` includes."""

    @classmethod
    def of(cls, meat: Meat, method: OLS, fold: Fold, dof: int) -> "Sandwich | str":
        """For a fit with `dof` residual degrees of freedom. A string says why there is no answer."""
        if isinstance(meat, NeweyWestMeat):
            matrix = meat.matrix
            correction = fold.rows / max(dof, 1) if method.se == "HC1" else 1.0
            kind = f"Newey-West ({count(meat.lags, 'lag')})" if method.se == "HAC" else method.se
        else:
            matrix, sizes = meat.matrix()
            if (clusters := min(sizes)) < 2:
                return "All rows are in one cluster, so clustered errors are undefined. Cluster by another column."
            correction = 1.0 if method.se == "HC0" else clusters / (clusters - 1) * (fold.rows - 1) / max(dof, 1)
            dof = clusters - 1
            kind = f"clustered ({' and '.join(f'{size:,}' for size in sizes)} clusters)"
        values, vectors = np.linalg.eigh(matrix)
        values[np.abs(values) < len(values) * EPS * np.abs(values).max(initial=0.0)] = 0.0
        factor = vectors * np.sqrt(np.abs(values) * correction) / fold.weight
        return cls(factor, np.where(values < 0, -1.0, 1.0), dof, kind, correction)


def leverage_adjusted(residuals: Floats, leverages: Floats, method: OLS) -> Floats:
    """The residuals that HC2 or HC3 uses. They are NaN at leverage 1."""
    slack = 1 - leverages
    return residuals / np.where(slack < LEAST_SLACK, np.nan, slack) ** LEVERAGE_POWER[method.se]


def lags_for(method: OLS, rows: int) -> int:
    """The lags of a Newey-West meat: those given, or else Newey and West's rule of thumb. Other kinds have none."""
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


def sandwich(
    dataset: Dataset, estimates: Sequence[Estimate], method: OLS, roots: Sequence[Floats], dof: int
) -> Sandwich | str:
    """The covariance that `method` asks for, by a pass, or why there is none. Each predictor has a root."""
    fold = estimates[0].fold
    if len(roots) > 1 and method.se in LEVERAGE_POWER:
        raise OptionError(f'{method.se} errors need one leverage for each row, which classes lack. Use se="HC1".')
    functions = [
        fold.transform.function(np.hstack([root[1:], each.stable]), np.append(root[0], fold.at_origin(each.path)))
        for each, root in zip(estimates, roots, strict=True)
    ]
    task = partial(_meat, functions, fold.columns.spec, method, fold.weight, lags_for(method, fold.rows))
    meat, faulty = dataset.reduce(task, PURPOSE, len(roots) ** 2 * len(roots[0]), method.clusters)
    if not faulty:
        return Sandwich.of(meat, method, fold, dof)
    where = dataset.rows(PURPOSE)[1].locate(min(faulty))
    if method.clusters:
        raise unlabelled(where)
    return leverage_one(method, where)


def _meat(
    functions: Sequence[Linear], spec: Spec, method: OLS, weight: float, lags: int, rows: FittedRows
) -> tuple[Meat, list[int]]:
    """The meat of a slice of rows, and the position of its first row that has leverage 1 or no cluster.

    Each of `functions` gives a row's whitened columns, and last its fitted value. `weight` is that of all the rows.
    """
    used = slice(None) if rows.used.all() else rows.used
    positions = rows.batch.start + np.flatnonzero(rows.used)
    weights = rows.weights[used]
    values = [rows.apply(function)[used] for function in functions]
    whitened = values[0][:, :-1]
    eta = np.column_stack([own[:, -1] for own in values]) if values[1:] else values[0][:, -1] + rows.offsets(spec)[used]
    residuals, information = spec.family.scores(rows.evaluate(spec.outcome)[used], eta)
    if method.se in LEVERAGE_POWER:
        leverages = np.einsum("ij,ij->i", whitened, whitened) * (weights * information / weight)
        residuals = leverage_adjusted(residuals, leverages, method)
    weighted = weights * np.atleast_2d(residuals.T)
    scores = reduce(np.add, (own[:, :-1] * share[:, None] for own, share in zip(values, weighted, strict=True)))
    if not method.clusters:
        return NeweyWestMeat.of(scores, lags), positions[np.isnan(weighted[0])][:1].tolist()
    ways = list(map(rows.batch.codes, method.clusters))
    codes = [way.codes[used] for way in ways]
    if (is_unlabelled := np.min(codes, axis=0) < 0).any():
        return ClusteredMeat([]), positions[is_unlabelled][:1].tolist()
    found, totals = ClusterTotals.of(codes, scores)
    labels = [np.array([way.keys[code] for code in own.tolist()]) for way, own in zip(ways, found, strict=True)]
    return ClusteredMeat([ClusterTotals(labels, totals)]), []
