"""How far each term moves the prediction."""

import numpy as np

from leastwise.designs.columns import NUMBER
from leastwise.fitters.fitter import Estimate
from leastwise.inference.records import Effect
from leastwise.runtime.arrays import EPS


def term_effects(estimate: Estimate) -> list[Effect]:
    """Largest first. A term's variance is b'Gb over its own columns."""
    fold, transform, columns = estimate.fold, estimate.fold.transform, estimate.fold.columns
    coef = transform.unscaled(fold.support(estimate.path), estimate.path.coef)[:, 0]
    variances = np.bincount(columns.term, coef**2 * transform.variance[:-1], columns.term_count)
    slopes: list[float | None] = [None] * columns.term_count
    for place in np.flatnonzero(columns.role == NUMBER).tolist():
        slopes[columns.term[place]] = float(estimate.coef[place, 0])
    for span in columns.spans:
        at = span.at
        if at.stop - at.start > 1:  # add the covariances among its columns
            scaled = np.zeros(columns.count)
            np.divide(coef[at], fold.scale[at], out=scaled[at], where=fold.scale[at] > 0)
            scaled = fold.for_solver(scaled)
            mean = 0.0 if columns.spec.intercept else transform.level[at] @ coef[at]
            together = scaled @ fold.problem.times(scaled) - mean**2
            variances[span.index] += together - coef[at] ** 2 @ transform.variance[at]
            slopes[span.index] = None
    sizes = np.sqrt(np.maximum(variances, 0.0))
    ranked = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > EPS * sizes.max(initial=0.0))].tolist()
    return [Effect(columns.term_names[term], float(sizes[term]), slopes[term]) for term in ranked]
