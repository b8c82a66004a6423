"""Standard errors and joint tests of an unpenalised fit.

Let H be Fisher's information for a unit of weight, which for OLS is X'WX / sum(w). A root R, with R R' = H^-1, turns a
row x into *whitened* columns q = R'x, whose information is I. Every covariance is first found for the coefficients on
q, where it is well conditioned. It is kept as a factor F, with V = F diag(signs) F'.
"""

import math
from itertools import compress
from typing import NamedTuple

import numpy as np

from leastwise.errors import listing
from leastwise.fitters.fitter import Estimate
from leastwise.fitters.method import PathMethod
from leastwise.inference.records import Covariance, Inference, JointTest
from leastwise.inference.sandwich import Sandwich
from leastwise.inference.tests import wald_test
from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.double import Reals, rounded
from leastwise.selection.methods import OLS

LEAST_VARIANCE = 1e-14
"""As a share of the classical variance. Less is rounding."""
NEGATIVE = "is negative, as two-way clustering can make it. Cluster one way, or use more clusters"
VANISHING = "is 0, because the model's terms make the scores cancel. Use more clusters, or no clusters"


class InformationRoot(NamedTuple):
    """A fit's information, factorised, with what else its classical covariance and tests need."""

    root: Reals
    """R, with a column for each whitened column: its value at the columns' means, then its coefficients."""
    gram: Floats
    """The mean products of the centred columns, under the working weights."""
    dispersion: float
    """For OLS, the residual variance."""
    dof: int
    """The residual degrees of freedom."""
    uses_t: bool
    """Whether the dispersion was estimated, so that tests are t and F rather than z and chi-square."""
    testable: bool
    """False if the fit is exact to rounding."""


def needs_rows(method: PathMethod) -> bool:
    """Whether the method has robust standard errors, which take another pass over the rows."""
    return isinstance(method, OLS) and (method.se != "classical" or method.cluster is not None)


def standard_errors(
    estimate: Estimate, basis: InformationRoot, robust: Sandwich | None
) -> tuple[Inference, JointTest, list[str]]:
    """Inference by the `robust` covariance, or else by the classical one; the test that every slope is 0; and notes.

    A classical test of every slope has only its degrees of freedom, as the sums of squares give its statistic.
    """
    fold = estimate.fold
    columns = fold.columns
    assert estimate.solution is not None
    kept = estimate.solution.kept
    estimated = np.zeros(columns.count + 1, dtype=bool)  # the intercept, then each column
    estimated[0] = columns.spec.intercept and not columns.spec.absorbed
    estimated[kept + 1] = True
    if estimate.information is not None:
        estimated &= ~estimate.information.unbounded

    # Two factors: for the coefficients as they were solved for, and as the user sees them.
    solved = rounded(basis.root)
    reported = rounded(fold.transform.reported(basis.root[1:], solved[0]))
    inverse_diagonal = np.square(reported).sum(axis=1)
    inflation = np.where(estimated[1:], inverse_diagonal[1:] * _column_variances(estimate, basis.gram), np.nan)
    sd = math.sqrt(basis.dispersion / fold.weight)
    solved, reported = (factor * sd if robust is None else factor @ robust.factor for factor in (solved, reported))
    signs = np.ones(solved.shape[1]) if robust is None else robust.signs
    dof = (robust or basis).dof if basis.uses_t else None
    variances = np.square(reported) @ signs

    notes: list[str] = []
    if robust is not None and basis.testable:
        least = LEAST_VARIANCE * inverse_diagonal * sd**2
        names = ["Intercept", *columns.names]
        for cause, marked in (NEGATIVE, variances < -least), (VANISHING, abs(variances) <= least):
            if found := list(compress(names, marked & estimated)):
                notes += [
                    f"There is no standard error or p-value for {listing(found)}: the estimated variance {cause}."
                ]
        estimated &= variances > least

    def test(name: str, chosen: Ints) -> JointTest:
        if not (basis.testable and estimated[chosen + 1].all()):
            return JointTest(name, len(chosen))
        return wald_test(name, estimate.stable[chosen, 0], solved[chosen + 1], signs, dof)

    by_term = {span.index: kept[(kept >= span.at.start) & (kept < span.at.stop)] for span in columns.spans}
    positive_part = solved * (signs > 0)
    inference = Inference(
        "classical" if robust is None else robust.kind,
        dof,
        basis.dispersion,
        np.sqrt(np.where(estimated, variances, np.nan)),
        basis.testable,
        [test(columns.term_names[term], chosen) for term, chosen in by_term.items() if len(chosen) > 1],
        inflation,
        fold.transform.function(positive_part[1:], positive_part[0]),
        Covariance(reported[estimated], signs, np.flatnonzero(estimated).tolist()),
    )
    return inference, JointTest("", len(kept)) if robust is None else test("", kept), notes


def _column_variances(estimate: Estimate, gram: Floats) -> Floats:
    """The mean square of each column as it is reported, about its mean if there is an intercept."""
    variances = gram.diagonal().copy()
    for at, change in estimate.fold.columns.changes("raw", "stable"):
        variances[at] = np.einsum("ij,ij->j", change.high[1:], gram[at, at] @ change.high[1:])
    return variances
