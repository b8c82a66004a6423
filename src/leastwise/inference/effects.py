"""How far each term moves the prediction, and which terms cannot be told apart."""

from collections.abc import Iterator, Sequence

import numpy as np

from leastwise.designs.columns import NUMBER, Columns
from leastwise.errors import listing
from leastwise.fitters.fitter import Estimate
from leastwise.formula import columns_of
from leastwise.inference.records import Effect
from leastwise.runtime.arrays import EPS, Bools, Floats, Ints
from leastwise.runtime.double import rounded
from leastwise.solvers.rows.problem import RowProblem

LEADING = 20
"""Cancelling is looked for among this many of the largest contributions, and the sum of the rest."""
ENOUGH_ROWS = 5_000
"""A sample of this size serves to find the covariances of those contributions, if there is no Gram matrix."""
MOST_TWINS = 200
"""Sets of identical columns that a note counts."""
LEAST_INFLATION = 10.0
LEAST_CORRELATION = 0.3
"""Two contributions move together if both have this variance inflation factor, and they have this correlation."""
CANCELLING = 1.5
"""They cancel if the largest one's standard deviation is this many times that of their sum."""


def _covariances(estimate: Estimate, groups: Ints, count: int, most_rows: float = np.inf) -> Floats:
    """The covariance matrix, over the rows, of what `count` groups of columns each add to the prediction.

    It is B'GB, where column k of B holds the coefficients of group k. `groups` is -1 for a column that is in none.
    """
    fold = estimate.fold
    support = fold.support(estimate.path)
    inside = groups[support] >= 0
    at = support[inside]
    B = np.zeros((fold.columns.count, count))
    B[at, groups[at]] = estimate.path.coef[inside, 0]
    if fold.exact is not None and count == 1:  # large coefficients may cancel
        products = rounded(B[at].T @ (fold.exact.take(at, 0).take(at, 1) @ B[at]))
    elif isinstance(fold.problem, RowProblem):
        products = fold.problem.covariances(fold.for_solver(B), most_rows)
    else:
        products = fold.for_solver(B).T @ fold.problem.times(fold.for_solver(B))
    if fold.columns.spec.intercept:  # the columns are then centred
        return products
    means = (fold.transform.level[: len(B)] * fold.scale) @ B
    return products - np.outer(means, means)


def _variance(estimate: Estimate, chosen: Bools) -> float:
    """Of what the chosen columns add to the prediction."""
    return max(_covariances(estimate, np.where(chosen, 0, -1), 1).item(), 0.0)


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


def cancelling_variables(estimate: Estimate, effects: Sequence[Effect]) -> list[str]:
    """Collinear variables whose contributions to the prediction are each far larger than their sum."""
    if len(effects) < 2:
        return []
    by_term, members = _variable_groups(estimate.fold.columns, effects)
    leading = min(len(members), LEADING + 1)
    groups = np.minimum(by_term, LEADING)[estimate.fold.columns.term]
    covariances = _covariances(estimate, groups, leading, ENOUGH_ROWS)
    sizes = np.sqrt(np.maximum(covariances.diagonal(), np.finfo(float).tiny))
    correlations = covariances / sizes / sizes[:, None]
    values, vectors = np.linalg.eigh(correlations)
    inflated = np.square(vectors) @ (1 / np.maximum(values, 1e-9)) > LEAST_INFLATION  # the inverse's diagonal
    linked = (np.abs(correlations) > LEAST_CORRELATION) & inflated & inflated[:, None]
    cancelling = np.zeros(leading, dtype=bool)
    for connected in np.unique(np.linalg.matrix_power(linked, leading), axis=0):
        places = np.flatnonzero(connected)[np.argsort(-sizes[connected])]
        for first in range(len(places)):  # the largest may stand on their own
            rest = places[first:]
            if sizes[rest[0]] ** 2 > CANCELLING**2 * max(covariances[np.ix_(rest, rest)].sum(), 0.0):
                cancelling[rest] = True
                break
    return [name for group, names in enumerate(members) if cancelling[min(group, LEADING)] for name in names]


def _variable_groups(columns: Columns, effects: Sequence[Effect]) -> tuple[Ints, list[tuple[str, ...]]]:
    """Group the terms that share variables, such as x, x^2 and x:z, in the order of their largest effects.

    Gives each term's group, or -1 if it has no effect, and each group's variables.
    """
    variables = {columns.term_names[span.index]: columns_of(span.term) for span in columns.spans}
    together: dict[str, tuple[str, ...]] = {}
    for effect in effects:
        joined = dict.fromkeys(other for name in variables.get(effect.term, ()) for other in together.get(name, [name]))
        together |= dict.fromkeys(joined, tuple(joined))
    groups: dict[tuple[str, ...], int] = {}
    by_term = {}
    for effect in effects:
        first = variables.get(effect.term, [effect.term])[0]
        by_term[effect.term] = groups.setdefault(together.get(first, (first,)), len(groups))
    return np.array([by_term.get(name, -1) for name in columns.term_names]), list(groups)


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
