"""Numbers that act as levels: their values recur with effects of their own, or they describe a category's levels."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from leastwise.designs.repeated import edges_of, matches, recurring
from leastwise.fitters.smooth.basis import KNOTS
from leastwise.runtime.arrays import Floats, Ints, group_sums

REPEATS = 4
"""The rows that a value must occur in, to have an effect of its own."""
MOST_VALUES = 3000
"""Of all the numbers together."""
LEAST_SCORE = 8.0
"""The `level_score` at which a number's values are tried."""
MANY_LEVELS = 10
ORDERED = 0.35
"""The correlation between the effects of neighbouring values."""


def level_score(codes: Ints, residuals: Floats, root: Floats) -> tuple[float, float]:
    """How far levels' mean residuals vary beyond what their rows explain: in standard errors, and as a variance."""
    by_row = root * residuals
    scores, squares, weights = (group_sums(codes + 1, each)[1:] for each in (by_row, by_row**2, root**2))
    weights = np.maximum(weights, 1e-300)
    excess = np.sum((scores**2 - squares) / weights)
    return float(excess / (np.sqrt(2 * np.sum((squares / weights) ** 2)) or 1.0)), float(excess / weights.sum())


def is_ordered_grid(values: Floats, knots: Floats, effect: Floats) -> bool:
    """Whether a number takes a few evenly spaced values whose effects go with their neighbours', as hours' do.

    Its curve has a knot at each, and no new value is likely to lie between them.
    """
    grid = np.unique(values[~np.isnan(values)])
    if len(grid) > KNOTS or np.ptp(np.diff(grid)) > 1e-6 * np.ptp(grid):
        return False
    bends = effect - np.polynomial.Polynomial.fit(knots, effect, 1)(knots)
    return len(grid) < MANY_LEVELS or bool(bends[1:] @ bends[:-1] > ORDERED * bends @ bends)


def promising_values(
    values: Floats, residuals: Iterable[tuple[int, Floats]], root: Floats
) -> tuple[dict[int, Floats], dict[int, float]]:
    """Given some variables' residuals: the repeated values that are worth trying, and a guess at their variances."""
    found = []
    for variable, own in residuals:
        if len(repeated := recurring(values[variable], REPEATS, MOST_VALUES)):
            found.append((*level_score(matches(edges_of(repeated), values[variable]), own, root), variable, repeated))
    chosen = {}
    variances = {}
    room = MOST_VALUES
    for score, variance, variable, repeated in sorted(found, key=lambda each: -each[0]):
        if score > LEAST_SCORE and len(repeated) <= room:
            chosen[variable] = repeated
            variances[variable] = variance
            room -= len(repeated)
    return chosen, variances


def nested_variables(values: Floats, levels: Sequence[int], tolerance: float = 0.0) -> Iterator[tuple[int, int]]:
    """Those that vary, but not within the many levels of a category, as a height within a patient; each with that.

    They may differ within a level a `tolerance` times as often as between levels.
    """
    for category, count in enumerate(levels):
        if MANY_LEVELS <= count <= values.shape[1] / 2:
            _, first, codes = np.unique(values[category], return_index=True, return_inverse=True)
            for place, own in enumerate(np.nan_to_num(values, nan=np.inf)):
                within, between = (np.count_nonzero(own != own[other][codes]) for other in (first, np.roll(first, 1)))
                if levels[place] < count and between > within <= tolerance * between:
                    yield place, category
