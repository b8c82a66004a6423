"""Columns that restate the target. They are found in the kept rows, so the family and the method play no part.

A column restates it if it puts the rows in the target's order, or if the target is a function of its level. Several do
if a line through them, or through their logs, leaves next to nothing. Two series that grow over time also lie close to
a line, but what that leaves drifts, where rounding and noise do not.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from leastwise.designs.expressions import Calculator, untransformed
from leastwise.designs.spec import Spec
from leastwise.formula import columns_of
from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.tables.excerpt import Excerpt

MOST_ROWS, LEAST_ROWS = 1_000, 30
"""With fewer, only an exact line counts."""
EXACT = 1e-6
"""What a line through any number of columns may leave, as a share of the target's spread."""
NEAR = 0.025
"""The same through one column."""
NEAR_TOGETHER = 0.01
"""The same through a few."""
FEW_COLUMNS = 3
MOST_COLUMNS = 300
MOST_LEVELS = 30
DRIFTING = 0.4
"""The correlation between the residuals of rows whose targets are neighbours."""
SMOOTH_STEPS = 0.7
"""Successive steps of a sorted target have a median log ratio of this size or less in a trend; a sample's is 1.1."""


def find_leaks(table: Excerpt, is_whole: bool, calculator: Calculator, spec: Spec) -> list[str]:
    """The spec's inputs that restate its target in these rows. An offset's columns may take part, but are not named."""
    target = calculator.evaluate(untransformed(spec.outcome), table)
    may_be_sorted = not (is_whole and _is_trend(target))
    order = np.argsort(target, kind="stable")[:: -(-len(target) // MOST_ROWS)]
    target = target[order]
    if target[0] == target[-1]:
        return []
    numbers: dict[str, Floats] = {}
    levels: dict[str, Ints] = {}
    for name in spec.inputs():
        if name in table.levels:
            levels[name] = np.unique(table.codes(name).codes[order], return_inverse=True)[1]
        else:
            numbers[name] = table.numbers(name)[order]
    names = np.array(list(numbers), dtype=object)
    values = np.array(list(numbers.values())).reshape(-1, len(target))
    with np.errstate(all="ignore"):
        is_date = np.array([calculator.types[name].kind == "date" for name in numbers], dtype=bool)
        alone = (_in_order(target, values) & ~is_date & may_be_sorted) | _near_a_line(target, values)
        found = {*names[alone], *(name for name, codes in levels.items() if _determines(codes, target))}
        levels = {name: codes for name, codes in levels.items() if name not in found and codes.max() < MOST_LEVELS}
        indicators = {
            (name, level): codes == level for name, codes in levels.items() for level in range(1, codes.max() + 1)
        }
        owners = np.array([*names[~alone], *(name for name, _ in indicators)], object)
        found.update(owners[_together(target, np.vstack([values[~alone], *indicators.values()]))])
        found.update(names[~alone][_together(_logs(target), _logs(values[~alone]))])
    found.difference_update(columns_of(spec.offset) if spec.offset else ())
    return [name for name in spec.inputs() if name in found]


def _logs(values: Floats) -> Floats:
    return np.log(np.where(values == 0, np.nan, np.abs(values)))


def _is_varied(target: Floats) -> bool:
    """Whether enough rows differ from the commonest value that chance would not sort them."""
    return len(target) >= LEAST_ROWS and len(target) - np.unique(target, return_counts=True)[1].max() >= 10


def _determines(codes: Ints, target: Floats) -> bool:
    """Whether there are several rows for each level, and they always share their target."""
    by_level = np.empty(codes.max() + 1)
    by_level[codes] = target
    return 3 * len(by_level) <= len(codes) and bool((by_level[codes] == target).all()) and _is_varied(target)


def _in_order(target: Floats, values: Floats) -> Bools:
    """The rows of `values` that never turn back as the sorted target rises, and that say nearly all about it."""
    starts = np.flatnonzero(np.append(True, target[1:] > target[:-1]))
    low, high = (extreme.reduceat(values, starts, axis=1) for extreme in (np.fmin, np.fmax))
    falls = np.fmax.accumulate(high, axis=1)[:, :-1] > low[:, 1:]
    rises = np.fmin.accumulate(low, axis=1)[:, :-1] < high[:, 1:]
    found = falls.any(axis=1) != rises.any(axis=1)
    for place in np.flatnonzero(found):
        known = ~np.isnan(values[place])
        own = target[known]
        ranks = np.searchsorted(own, own) + np.searchsorted(own, own, "right")
        groups = np.unique(values[place, known], return_inverse=True)[1]
        left = ranks - (np.bincount(groups, ranks) / np.bincount(groups))[groups]
        found[place] = _is_varied(own) and left.var() < 0.01 * ranks.var()
    return found


def _is_trend(target: Floats) -> bool:
    """Whether the sorted target rises in steps too even for a random sample."""
    with np.errstate(all="ignore"):
        changes = np.abs(np.diff(np.log(np.diff(np.sort(target)))))
    return bool(2 * np.count_nonzero(changes < SMOOTH_STEPS) > len(changes))


def _near_a_line(target: Floats, values: Floats) -> Bools:
    """The rows of `values` that lie close to a line with the target, on the scale of either or of its log."""
    found = np.zeros(len(values), dtype=bool)
    for own, others in product((target, _logs(target)), (values, _logs(values))):
        known = np.isfinite(others + own)
        count = known.sum(axis=1, keepdims=True)
        x, y = (np.where(known, each, 0.0) for each in (others, own))
        x, y = (np.where(known, each - each.sum(axis=1, keepdims=True) / count, 0.0) for each in (x, y))
        slopes = np.vecdot(x, y) / np.vecdot(x, x)
        explained = slopes * np.vecdot(x, y) / np.vecdot(y, y)
        for place in np.flatnonzero((explained > 1 - NEAR**2) & (count[:, 0] >= 5)):
            rows = known[place]
            if np.count_nonzero(~np.isnan(values[place])) <= 2 * rows.sum():
                found[place] |= _is_close(y[place, rows], (y[place] - slopes[place] * x[place])[rows], NEAR)
    return found


def _is_close(target: Floats, residuals: Floats, tolerance: float) -> bool:
    """Whether a line leaves next to nothing of a sorted target, or less than `tolerance` and no drift.

    The middle rows must be close too, so that a few huge ones do not decide.
    """
    middle = slice(len(target) // 20, len(target) - len(target) // 20)
    left = max(residuals[rows].std() / (target[rows].std() or target.std()) for rows in (slice(None), middle))
    drifts = residuals[1:] @ residuals[:-1] > DRIFTING * (residuals @ residuals)
    return bool(left < EXACT or (left < tolerance and not drifts and _is_varied(target)))


def _together(target: Floats, values: Floats) -> Sequence[int]:
    """The places of some rows of `values` through which a line gives the target, if there are any."""
    places, rows = _complete(target, values)
    if not 2 <= len(places) <= MOST_COLUMNS or rows.sum() < 2 * len(places) + 3:
        return []
    table = np.vstack([values[places][:, rows], target[rows]])
    table -= table.mean(axis=1, keepdims=True)
    table = np.nan_to_num(table / np.linalg.norm(table, axis=1, keepdims=True))
    chosen: list[int] = []
    for place, left in _forward_steps(table @ table.T):
        chosen.append(place)
        if left < EXACT**2 or (left < NEAR_TOGETHER**2 and len(chosen) <= FEW_COLUMNS + 1):
            coef = np.linalg.lstsq(table[chosen].T, table[-1])[0]
            matter = np.abs(coef) > 3 * math.sqrt(max(left, EXACT**2))
            tolerance = NEAR_TOGETHER if matter.sum() <= FEW_COLUMNS else 0
            if _is_close(table[-1], table[-1] - coef @ table[chosen], tolerance):
                return places[chosen][matter].tolist()
    return []


def _complete(target: Floats, values: Floats) -> tuple[Ints, Bools]:
    """The places of the columns with fewest gaps, as many as leave half the rows complete; and those rows."""
    known = np.isfinite(values)
    order = np.argsort(-known.sum(axis=1), kind="stable")
    complete = np.logical_and.accumulate(np.vstack([np.isfinite(target), known[order]]))
    count = np.count_nonzero(2 * complete[1:].sum(axis=1) >= complete[0].sum())
    return np.sort(order[:count]), complete[count]


def _forward_steps(correlations: Floats) -> Iterator[tuple[int, float]]:
    """Each column that forward selection takes, and the share of the last column's variance that is then left.

    Nothing is taken unless all the columns together leave little.
    """
    ridged = correlations[:-1, :-1] + EXACT**2 * np.eye(len(correlations) - 1)
    if not 1 - correlations[-1, :-1] @ np.linalg.solve(ridged, correlations[-1, :-1]) < NEAR_TOGETHER**2:
        return
    left = correlations.copy()
    while (useful := left.diagonal()[:-1] > 1e-10).any():
        place = int(np.where(useful, left[-1, :-1] ** 2 / left.diagonal()[:-1], -1.0).argmax())
        left -= np.outer(left[place], left[place] / left[place, place])
        yield place, float(left[-1, -1])
