"""What the variables' contributions to the training rows show: which cancel, and how each is spread."""

import math
from collections.abc import Sequence

import numpy as np

from leastwise.effects.records import Usual
from leastwise.effects.shapley import Shapley
from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.tables.excerpt import Excerpt
from leastwise.tables.source import Batch

OPERATIONS, LEAST_ROWS = 1 << 23, 200
LEADING = 20
"""Cancelling is looked for among this many of the largest contributions, and the sum of the rest."""
LEAST_INFLATION = 4.0
LEAST_CORRELATION = 0.3
"""Two contributions move together if both have this variance inflation factor, and they have this correlation."""
CANCELLING = 1.5
"""They cancel if the largest one's standard deviation is this many times that of their sum."""
PARTLY, BIAS = -0.5, 0.06
"""A correlation, and a share of the predictions' standard deviation."""
TAIL = 0.005


def affordable(shapley: Shapley, table: Excerpt) -> np.ndarray:
    """Some of the rows, or all."""
    count = min(max(OPERATIONS // shapley.cost, LEAST_ROWS), table.rows)
    return np.sort(np.random.default_rng(0).permutation(table.rows)[:count])


def cancelling_groups(names: Sequence[str], values: Floats, weights: Floats) -> list[tuple[str, ...]]:
    """Tied variables whose contributions are each far larger than their sum. The largest of a group comes first.

    Variables that only partly cancel are a group too, if drawing them apart moves the base off the mean prediction.
    """
    means = np.average(values, axis=1, weights=weights)
    values = (values - means[:, None]) * np.sqrt(weights / weights.sum())
    sizes = np.linalg.norm(values, axis=1)
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > 1e-12 * sizes.max(initial=0.0))]
    if len(order) < 2:
        return []
    members = np.split(order, range(1, min(len(order), LEADING + 1)))
    leading = np.array([values[own].sum(axis=0) for own in members])
    covariances = leading @ leading.T
    sizes = np.sqrt(np.maximum(covariances.diagonal(), np.finfo(float).tiny))
    correlations = covariances / sizes / sizes[:, None]
    roots, vectors = np.linalg.eigh(correlations)
    inflated = np.square(vectors) @ (1 / np.maximum(roots, 1e-9)) > LEAST_INFLATION  # the inverse's diagonal
    groups = []
    for places in _connected((np.abs(correlations) > LEAST_CORRELATION) & inflated & inflated[:, None]):
        for rest in (places[first:] for first in range(len(places))):  # the largest may stand on their own
            if sizes[rest].max() ** 2 > CANCELLING**2 * max(covariances[np.ix_(rest, rest)].sum(), 0.0):
                groups.append(rest)
                break
    is_free = ~np.isin(np.arange(len(members)), np.concatenate([[], *groups]))
    for places in _connected((correlations < PARTLY) & is_free & is_free[:, None]):
        if abs(sum(means[members[place]].sum() for place in places)) > BIAS * math.sqrt(abs(covariances.sum())):
            groups.append(places)
    return [tuple(names[variable] for place in group for variable in members[place]) for group in groups]


def _connected(linked: Bools) -> list[Ints]:
    """The sets of two or more that links join."""
    reached = np.linalg.matrix_power(linked | np.eye(len(linked), dtype=bool), len(linked))
    return [np.flatnonzero(own) for own in np.unique(reached, axis=0)[::-1] if own.sum() > 1]


def has_gap(batch: Batch, name: str, is_category: bool) -> Bools:
    return batch.codes(name).codes < 0 if is_category else np.isnan(batch.numbers(name))


def any_of(shapley: Shapley, marks: dict[str, Bools]) -> Floats:
    """For each variable, the number of rows that are marked in any of its columns."""
    own = ([marks[name] for name in columns if name in marks] for columns in shapley.columns.values())
    return np.array([np.count_nonzero(np.any(each, axis=0)) if each else 0 for each in own], np.float64)


def usual(shapley: Shapley, table: Excerpt, values: Floats) -> Usual:
    """Each row counts once, as new rows do."""
    mean = values.mean(axis=1)
    distance = np.abs(values - mean[:, None]).mean(axis=1)
    low, high = np.quantile(values, [TAIL, 1 - TAIL], axis=1, keepdims=True, method="nearest")
    gaps = {name: has_gap(table, name, name not in table.values) for name in (*table.values, *table.levels)}
    if isinstance(table.block, np.ndarray):
        is_gap = np.isnan(table.block)
        gaps |= {table.plain[place]: is_gap[:, place] for place in np.flatnonzero(is_gap.any(axis=0)).tolist()}
    bulk = values.clip(low, high).std(axis=1)
    return Usual(table.rows, mean, values.std(axis=1), bulk, distance, any_of(shapley, gaps) / table.rows)
