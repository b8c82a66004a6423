"""Standard errors and joint tests of an unpenalised fit.

A `root` R with R R' = H^-1 turns a row into scores q, whose mean q q' under the working weights is I. Every covariance
is first found for those scores, where it is well conditioned, and kept as a factor.
"""

import math
from typing import NamedTuple

import numpy as np

from leastwise.data.dataset import Dataset
from leastwise.fitters.fitter import Estimate
from leastwise.fitters.method import PathMethod
from leastwise.inference.records import Inference, JointTest
from leastwise.inference.sandwich import sandwich
from leastwise.inference.tests import wald_test
from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.double import Reals, rounded
from leastwise.selection.methods import OLS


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
    dataset: Dataset, estimate: Estimate, method: OLS, basis: Whitened
) -> tuple[Inference, JointTest] | str:
    """Also gives the test that every slope is 0. A string says why there is no answer."""
    fold, solution, dof, kind = estimate.fold, estimate.solution, basis.dof, method.se
    assert solution is not None
    columns, kept = fold.columns, solution.kept
    scores, reported = rounded(basis.root), rounded(fold.transform.reported(basis.root[1:], rounded(basis.root[0])))
    inflation = np.square(reported[1:]).sum(axis=1) * _reported_variances(estimate, basis.gram)
    if needs_rows(method):
        if isinstance(covariance := sandwich(dataset, estimate, method, scores, dof), str):
            return covariance
        factor, dof, kind = covariance
        reported, spread = reported @ factor, scores @ factor
    else:
        sd = math.sqrt(basis.dispersion / fold.weight)
        reported, spread = reported * sd, scores * sd
    estimated, tests_dof = np.zeros(columns.count + 1, dtype=bool), dof if basis.uses_t else None
    estimated[0], estimated[kept + 1] = columns.spec.intercept, True
    if estimate.information is not None:
        estimated &= ~estimate.information.unbounded

    def test(name: str, chosen: Ints) -> JointTest:
        if not (basis.testable and estimated[chosen + 1].all()):
            return JointTest(name, len(chosen))
        return wald_test(name, estimate.stable[chosen, 0], spread[chosen + 1], tests_dof)

    by_term = {span.index: kept[(kept >= span.at.start) & (kept < span.at.stop)] for span in columns.spans}
    tests = [test(columns.term_names[term], chosen) for term, chosen in by_term.items() if len(chosen) > 1]
    errors = np.where(estimated, np.linalg.norm(reported, axis=1), np.nan)
    inflation, function = np.where(estimated[1:], inflation, np.nan), fold.transform.function(spread[1:], spread[0])
    inference = Inference(kind, tests_dof, basis.dispersion, errors, basis.testable, tests, inflation, function)
    return inference, JointTest("", len(kept)) if kind == "classical" else test("", kept)


def _reported_variances(estimate: Estimate, gram: Floats) -> Floats:
    """The mean square of each column as it is reported, about its mean if there is an intercept."""
    variances = gram.diagonal().copy()
    for at, change in estimate.fold.columns.changes("raw", "stable"):
        variances[at] = np.einsum("ij,ij->j", change.high[1:], gram[at, at] @ change.high[1:])
    return variances
