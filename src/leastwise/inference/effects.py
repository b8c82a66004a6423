"""How far each term moves the prediction, and which terms cannot be told apart."""

from collections.abc import Iterator, Sequence

import numpy as np

from leastwise.designs.columns import NUMBER
from leastwise.errors import listing
from leastwise.fitters.fitter import Estimate
from leastwise.formula import columns_of
from leastwise.inference.records import Effect
from leastwise.runtime.arrays import EPS, Floats, Ints
from leastwise.runtime.double import rounded
from leastwise.solvers.rows.problem import RowProblem

LEADING = 20
"""Among so many of the largest contributions, and the sum of the rest, some may be found to cancel."""
ENOUGH_ROWS = 5_000
"""To see that by, where each row costs a product with all of them."""
MOST_TWINS = 200
LEAST_INFLATION, LEAST_CORRELATION, CANCELLING = 10.0, 0.3, 1.5


def _covariances(estimate: Estimate, groups: Ints, count: int, most_rows: float = np.inf) -> Floats:
    """Of what `count` groups of columns add to the prediction: B'GB. A column of group -1 is left out."""
    fold, transform = estimate.fold, estimate.fold.transform
    support = fold.support(estimate.path)
    inside = groups[support] >= 0
    blocks = np.zeros((fold.columns.count, count))
    blocks[support[inside], groups[support][inside]] = estimate.path.coef[inside, 0]
    means = (transform.level[: len(blocks)] * fold.scale) @ blocks * (not fold.columns.spec.intercept)
    if fold.exact is not None and count == 1:  # large coefficients may cancel
        at = support[inside]
        products = rounded(blocks[at].T @ (fold.exact.take(at, 0).take(at, 1) @ blocks[at]))
    elif isinstance(fold.problem, RowProblem):
        products = fold.problem.covariances(fold.for_solver(blocks), most_rows)
    else:
        products = (blocks := fold.for_solver(blocks)).T @ fold.problem.times(blocks)
    return products - np.outer(means, means)


def joint_size(estimate: Estimate, terms: Sequence[str]) -> float:
    """The standard deviation of what these terms add together."""
    columns = estimate.fold.columns
    chosen = np.isin(columns.term, [columns.term_names.index(term) for term in terms])
    return max(_covariances(estimate, chosen - 1, 1).item(), 0.0) ** 0.5


def term_effects(estimate: Estimate) -> list[Effect]:
    """Largest first. A term's variance is b'Gb over its own columns."""
    fold, transform, columns = estimate.fold, estimate.fold.transform, estimate.fold.columns
    coef = transform.unscaled(fold.support(estimate.path), estimate.path.coef)[:, 0]
    variances = np.bincount(columns.term, coef**2 * transform.variance[:-1], columns.term_count)
    slopes: list[float | None] = [None] * columns.term_count
    for place in np.flatnonzero(columns.role == NUMBER).tolist():
        slopes[columns.term[place]] = float(estimate.coef[place, 0])
    for span in columns.spans:
        if span.at.stop - span.at.start > 1:
            slopes[span.index] = None
            if variances[span.index]:
                variances[span.index] = _covariances(estimate, (columns.term == span.index) - 1, 1).item()
    sizes = np.sqrt(np.maximum(variances, 0.0))
    ranked = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > EPS * sizes.max(initial=0.0))].tolist()
    return [Effect(columns.term_names[term], float(sizes[term]), slopes[term]) for term in ranked]


def cancelling_variables(estimate: Estimate, effects: Sequence[Effect]) -> list[str]:
    """Variables that move together, and whose contributions are each far larger than their sum."""
    if len(effects) < 2:
        return []
    units, members = _units(estimate, effects)
    leading = min(len(members), LEADING + 1)
    groups = np.minimum(units, LEADING)[estimate.fold.columns.term]
    covariances = _covariances(estimate, groups, leading, ENOUGH_ROWS)
    sizes = np.sqrt(np.maximum(covariances.diagonal(), np.finfo(float).tiny))
    correlations = covariances / sizes / sizes[:, None]
    values, vectors = np.linalg.eigh(correlations)
    inflated = np.square(vectors) @ (1 / np.maximum(values, 1e-9)) > LEAST_INFLATION
    linked = (np.abs(correlations) > LEAST_CORRELATION) & inflated & inflated[:, None]
    cancelling = np.zeros(leading, dtype=bool)
    for group in np.unique(np.linalg.matrix_power(linked, leading), axis=0):  # each row marks a connected group
        places = np.flatnonzero(group)[np.argsort(-sizes[group])]
        for rest in (places[first:] for first in range(len(places))):  # the largest may stand on their own
            if sizes[rest[0]] ** 2 > CANCELLING**2 * max(covariances[np.ix_(rest, rest)].sum(), 0.0):
                cancelling[rest] = True
                break
    return [name for unit, names in enumerate(members) if cancelling[min(unit, LEADING)] for name in names]


def _units(estimate: Estimate, effects: Sequence[Effect]) -> tuple[Ints, list[list[str]]]:
    """Terms that share variables make one unit. Gives each term's unit or -1, and their variables, largest first."""
    columns = estimate.fold.columns
    places = {name: place for place, name in enumerate(columns.term_names)}
    made = {span.index: [name for factor in span.term for name in columns_of(factor)] for span in columns.spans}
    together: dict[str, dict[str, None]] = {}
    for effect in (effect for effect in effects if places[effect.term] in made):
        joined = {other: None for name in made[places[effect.term]] for other in together.get(name, [name])}
        together |= dict.fromkeys(joined, joined)
    units, members = np.full(columns.term_count, -1), dict[tuple[str, ...], int]()
    for effect in effects:
        first = (made.get(place := places[effect.term]) or [effect.term])[0]
        units[place] = members.setdefault(tuple(together.get(first, [first])), len(members))
    return units, list(map(list, members))


def twin_notes(estimate: Estimate) -> Iterator[str]:
    """Names the columns with coefficient 0 that are the same as one with an effect, up to sign and units."""
    from leastwise.solvers.elastic_net.twins import find_twins

    fold, path = estimate.fold, estimate.path
    used = path.support[path.coef[:, 0] != 0]
    twins, group, _ = find_twins(fold.problem, used)
    in_model, found = twins if fold.order is None else fold.order[twins], []
    for own in (group == each for each in np.unique(group[np.isin(twins, used)])[:MOST_TWINS]):
        chosen, others = (np.sort(in_model[own & (np.isin(twins, used) == side)]) for side in (True, False))
        if len(chosen) and len(others := others[fold.columns.term[others] != fold.columns.term[chosen[0]]]):
            found.append(
                f"{fold.columns.names[chosen[0]]} stands for {listing([fold.columns.names[at] for at in others])}"
            )
    if found:
        yield (
            "Some columns are identical but for sign or units. The lasso kept one, and any would do as well: "
            f"{listing(found, 20, '; ')}."
        )
