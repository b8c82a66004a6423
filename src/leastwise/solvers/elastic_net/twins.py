"""Give the lasso's effect to the earliest of duplicate or complementary columns.

Such twins are equal up to sign once standardised, and cost the same per unit of effect, so every way of sharing an
effect among them is optimal. They are found without comparing pairs: twins have the same inner product with anything.
"""

import numpy as np

from leastwise.runtime.arrays import Floats, Ints
from leastwise.solvers.problem import Path, Penalty, Problem

SAME = 1e-9
"""Correlations that differ by less than this are taken as equal."""


def favour_earliest(problem: Problem, penalty: Penalty, path: Path) -> Path:
    """`path`, with the same fitted values and penalty, and each effect on the earliest twin that no bound limits."""
    columns, group, unit = find_twins(problem, path.support, penalty.factor)
    return _merge(path, penalty, columns, group, unit) if len(columns) else path


def find_twins(problem: Problem, support: Ints, factor: Floats | None = None) -> tuple[Ints, Ints, Floats]:
    """The twins of these columns and themselves, each with its group and its signed standard deviation.

    With penalty factors, only those that cost the same per unit of effect.
    """
    none = np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0)
    if not len(support) or not problem.spread > 0:
        return none
    live = (problem.diagonal > 0).nonzero()[0]
    sd = np.sqrt(problem.diagonal[live])
    with_target = problem.cross[live] / (sd * problem.spread**0.5)
    used = np.zeros(len(problem.cross), bool)
    used[support] = True
    members, group = _split(np.arange(len(live)), np.zeros(len(live), np.intp), np.abs(with_target))
    relevant = np.isin(group, group[used[live[members]]])
    members = members[relevant]
    group = group[relevant]
    if not len(members):
        return none

    probes = np.zeros((len(used), 2))
    probes[live[members]] = np.random.default_rng(0).standard_normal((len(members), 2)) / sd[members, None]
    with_probes = problem.times(probes)[live] / sd[:, None]
    sign = np.where(with_probes[:, 0] < 0, -1.0, 1.0)
    keys = [sign * with_probes[:, 0], sign * with_probes[:, 1], sign * with_target]
    if factor is not None:
        keys.append(np.log(np.maximum(factor[live] / sd, np.finfo(float).tiny)))
    for key in keys:
        members, group = _split(members, group, key)
    return live[members], group, (sign * sd)[members]


def _split(members: Ints, group: Ints, key: Floats) -> tuple[Ints, Ints]:
    """Divide groups wherever `key` differs, and keep the members that are not left alone."""
    order = np.argsort(key[members])
    order = order[np.argsort(group[order], kind="stable")]
    members = members[order]
    group = np.cumsum((np.diff(group[order], prepend=-1) != 0) | (np.diff(key[members], prepend=-np.inf) > SAME))
    accompanied = np.bincount(group)[group] > 1
    return members[accompanied], group[accompanied]


def _merge(path: Path, penalty: Penalty, columns: Ints, group: Ints, unit: Floats) -> Path:
    """Move each group's effect, the sum of `unit * coef`, to its leader. Rises and falls may have different leaders."""
    order = np.lexsort((columns, group))
    columns = columns[order]
    group = group[order]
    unit = unit[order]
    support = np.union1d(path.support, columns)
    coef = path.over(support)
    place = np.searchsorted(support, columns)
    low, high = penalty.low[columns], penalty.high[columns]
    for heading in (1, -1):
        able = np.flatnonzero((low <= 0) & (high >= 0) & np.isinf(np.where(heading * unit > 0, high, low)))
        _, first, which = np.unique(group[able], return_index=True, return_inverse=True)
        leader = able[first[which]]
        later = able[able != leader]
        leader = leader[able != leader]
        moved = np.where(heading * unit[later, None] * coef[place[later]] > 0, coef[place[later]], 0.0)
        coef[place[later]] -= moved
        np.add.at(coef, place[leader], moved * (unit[later] / unit[leader])[:, None])
    kept = coef.any(axis=1)
    return Path(support[kept], coef[kept], path.warning, path.doubtful)
