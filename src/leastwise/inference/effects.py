"""How far each term moves the prediction, and which terms cannot be told apart."""

from collections.abc import Iterator, Sequence

import numpy as np

from leastwise.designs.columns import NUMBER
from leastwise.errors import listing
from leastwise.fitters.fitter import Estimate
from leastwise.inference.records import Effect
from leastwise.runtime.arrays import EPS, Bools, group_sums
from leastwise.runtime.double import rounded
from leastwise.solvers.rows.problem import RowProblem

MOST_TWINS = 200
"""Sets of identical columns that a note counts."""


def _variance(estimate: Estimate, chosen: Bools) -> float:
    """Of what the chosen columns add to the prediction. It is b'Gb, where b holds their coefficients."""
    fold = estimate.fold
    support = fold.support(estimate.path)
    at = support[chosen[support]]
    b = np.zeros((fold.columns.count, 1))
    b[at] = estimate.path.coef[chosen[support], :1]
    if fold.exact is not None:  # large coefficients may cancel
        product = rounded(b[at].T @ (fold.exact.take(at, 0).take(at, 1) @ b[at]))
    elif isinstance(fold.problem, RowProblem):
        product = np.square(fold.problem.fitted(fold.for_solver(b))).sum(keepdims=True)
    else:
        product = fold.for_solver(b).T @ fold.problem.times(fold.for_solver(b))
    if not fold.columns.spec.intercept:  # the columns are then not centred
        product = product - np.square((fold.transform.level[: len(b)] * fold.scale) @ b)
    return max(product.item(), 0.0)


def joint_size(estimate: Estimate, terms: Sequence[str]) -> float:
    """The standard deviation, over the rows, of what these terms add to the prediction together."""
    columns = estimate.fold.columns
    chosen = np.isin(columns.term, [columns.term_names.index(term) for term in terms])
    return _variance(estimate, chosen) ** 0.5


def term_effects(estimate: Estimate) -> list[Effect]:
    """Each term that moves the prediction, with the standard deviation of what it adds. The largest comes first."""
    fold = estimate.fold
    transform = fold.transform
    columns = fold.columns
    coef = transform.unscaled(fold.support(estimate.path), estimate.path.coef)[:, 0]
    variances = np.bincount(columns.term, coef**2 * transform.variance[:-1], columns.term_count)
    slopes: list[float | None] = [None] * columns.term_count
    for place in np.flatnonzero(columns.role == NUMBER).tolist():
        slopes[columns.term[place]] = float(estimate.coef[place, 0])
    for span in columns.spans:
        if span.at.stop - span.at.start > 1:
            slopes[span.index] = None
            if variances[span.index]:
                variances[span.index] = _variance(estimate, columns.term == span.index)
    sizes = np.sqrt(np.maximum(variances, 0.0))
    moving = np.count_nonzero(sizes > EPS * sizes.max(initial=0.0))
    ranked = np.argsort(-sizes, kind="stable")[:moving].tolist()
    return [Effect(columns.term_names[term], float(sizes[term]), slopes[term]) for term in ranked]


def term_means(estimate: Estimate) -> dict[str, float]:
    """What each term adds to the prediction, on average over all the fitted rows."""
    transform = estimate.fold.transform
    columns = estimate.fold.columns
    support, coef = transform.stable(estimate.fold.support(estimate.path), estimate.path.coef)
    means = group_sums(columns.term[support], coef[:, 0] * rounded(transform.mean)[support], columns.term_count)
    return dict(zip(columns.term_names, means.tolist(), strict=True))


def twin_notes(estimate: Estimate) -> Iterator[str]:
    """A note on the columns that a lasso left out although they equal one that it kept, up to sign and units."""
    from leastwise.solvers.elastic_net.twins import find_twins

    fold = estimate.fold
    columns = fold.columns
    selected = estimate.path.support[estimate.path.coef[:, 0] != 0]
    twins, sets, _ = find_twins(fold.problem, selected)
    is_selected = np.isin(twins, selected)
    places = twins if fold.order is None else fold.order[twins]
    found = []
    for each in np.unique(sets[is_selected])[:MOST_TWINS]:
        chosen = places[(sets == each) & is_selected].min()
        left_out = np.sort(places[(sets == each) & ~is_selected])
        if others := [columns.names[place] for place in left_out if columns.term[place] != columns.term[chosen]]:
            found.append(f"{columns.names[chosen]} stands for {listing(others)}")
    if found:
        yield (
            "Some columns are identical but for sign or units. The lasso kept one, and any would do as well: "
            f"{listing(found, 20, '; ')}."
        )
