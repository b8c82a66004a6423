"""Standard errors and joint tests of an unpenalised fit.

A `root` R with R R' = H^-1 turns a row into scores q, whose mean q q' under the working weights is I. Every covariance
is first found for those scores, where it is well conditioned, and kept as a factor.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from leastwise.errors import listing
from leastwise.fitters.fitter import Estimate
from leastwise.fitters.method import PathMethod
from leastwise.inference.records import Covariance, Inference, JointTest
from leastwise.inference.sandwich import Sandwich
from leastwise.inference.tests import wald_test
from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.runtime.double import Reals, rounded
from leastwise.selection.methods import OLS

LEAST_VARIANCE = 1e-14
"""As a share of the classical variance. Less is rounding."""


class Whitened(NamedTuple):
    root: Reals
    """Each score as a function of a row: its value at the columns' means, then its coefficients."""
    gram: Floats
    """Of the centred columns, under the working weights."""
    dispersion: float
    dof: int
    uses_t: bool
    testable: bool


def needs_rows(method: PathMethod) -> bool:
    """Whether its standard errors take another pass."""
    return isinstance(method, OLS) and (method.se != "classical" or method.cluster is not None)


def standard_errors(
    estimate: Estimate, basis: Whitened, robust: Sandwich | None
) -> tuple[Inference, JointTest, list[str]]:
    """Also gives the test that every slope is 0, and notes."""
    fold, solution = estimate.fold, estimate.solution
    assert solution is not None
    columns, kept = fold.columns, solution.kept
    spread, reported = rounded(basis.root), rounded(fold.transform.reported(basis.root[1:], rounded(basis.root[0])))
    inflation = np.square(reported[1:]).sum(axis=1) * _reported_variances(estimate, basis.gram)
    estimated, sd = np.zeros(columns.count + 1, dtype=bool), math.sqrt(basis.dispersion / fold.weight)
    estimated[0], estimated[kept + 1] = columns.spec.intercept and not columns.spec.absorbed, True
    if estimate.information is not None:
        estimated &= ~estimate.information.unbounded
    inflation, notes = np.where(estimated[1:], inflation, np.nan), []
    if robust is None:
        reported, spread, signs, dof, kind = (
            reported * sd,
            spread * sd,
            np.ones(spread.shape[1]),
            basis.dof,
            "classical",
        )
    else:
        classical, (factor, signs, dof, kind, _) = np.square(reported).sum(axis=1) * sd**2, robust
        reported, spread = reported @ factor, spread @ factor
    variances, tests_dof = np.square(reported) @ signs, dof if basis.uses_t else None
    if robust is not None and basis.testable:
        notes = list(_no_variance(["Intercept", *columns.names], estimated, variances, LEAST_VARIANCE * classical))
        estimated &= variances > LEAST_VARIANCE * classical

    def test(name: str, chosen: Ints) -> JointTest:
        if not (basis.testable and estimated[chosen + 1].all()):
            return JointTest(name, len(chosen))
        return wald_test(name, estimate.stable[chosen, 0], spread[chosen + 1], signs, tests_dof)

    by_term = {span.index: kept[(kept >= span.at.start) & (kept < span.at.stop)] for span in columns.spans}
    tests = [test(columns.term_names[term], chosen) for term, chosen in by_term.items() if len(chosen) > 1]
    errors, places = np.sqrt(np.where(estimated, variances, np.nan)), np.flatnonzero(estimated)
    function = fold.transform.function(spread[1:] * (signs > 0), spread[0] * (signs > 0))
    covariance = Covariance(reported[places], signs, places.tolist())
    inference = Inference(
        kind, tests_dof, basis.dispersion, errors, basis.testable, tests, inflation, function, covariance
    )
    return inference, JointTest("", len(kept)) if robust is None else test("", kept), notes


def _no_variance(names: list[str], estimated: Bools, variances: Floats, least: Floats) -> Iterator[str]:
    causes = {
        "is negative, as two-way clustering can make it. Cluster one way, or use more clusters": variances < -least,
        "is 0, because the model's terms make the scores cancel. Use more clusters, or no clusters": abs(variances)
        <= least,
    }
    for cause, marked in causes.items():
        if found := [names[place] for place in np.flatnonzero(marked & estimated)]:
            yield f"There is no standard error or p-value for {listing(found)}: the estimated variance {cause}."


def _reported_variances(estimate: Estimate, gram: Floats) -> Floats:
    """The mean square of each column as it is reported, about its mean if there is an intercept."""
    variances = gram.diagonal().copy()
    for at, change in estimate.fold.columns.changes("raw", "stable"):
        variances[at] = np.einsum("ij,ij->j", change.high[1:], gram[at, at] @ change.high[1:])
    return variances
