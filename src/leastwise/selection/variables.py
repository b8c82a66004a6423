"""Which variables take part in a smooth model, where there are too many or some repeat others."""

from collections.abc import Sequence

import numpy as np

from leastwise.fitters.smooth.layout import Observations
from leastwise.fitters.smooth.screen import marginal_scores
from leastwise.fitters.smooth.workspace import Workspace

MOST_LINES, MOST_CURVES = 400, 48
COPY_VALUES, COPY_ROWS = 31, 50
"""A copy has at most this many values, and at least this many rows for each."""


def without_weak_numbers(rows: Observations, levels: Sequence[int]) -> Observations:
    """Of very many numbers, all but those that say most about the target alone are made constant."""
    numbers = np.flatnonzero(np.equal(levels, 0))
    if len(numbers) <= MOST_LINES:
        return rows
    working = rows.working(rows.first_guess())
    scores = [marginal_scores(rows.values[numbers], working.target, working.weights, bends) for bends in (False, True)]
    best_rank = np.minimum(*(np.argsort(np.argsort(-each, kind="stable")) for each in scores))
    return rows.without(
        numbers[np.argsort(best_rank, kind="stable")[min(MOST_LINES, len(rows.target) // 2) :]].tolist()
    )


def strongest(rows: Observations, most: int) -> Observations:
    """All but the variables whose steps say most about the target are made constant."""
    if len(rows.values) <= most:
        return rows
    scores = marginal_scores(rows.values, rows.target, rows.weights, bends=True)
    return rows.without(np.argsort(-scores, kind="stable")[most:].tolist())


def without_copies(rows: Observations) -> Observations:
    """A variable that only relabels an earlier one, as weekday(t) may, is made constant. They would split an effect."""
    copies = []
    seen = set[bytes]()
    most = min(COPY_VALUES, len(rows.target) // COPY_ROWS)
    for place, row in enumerate(rows.values):
        if len(np.unique(row[: 8 * COPY_VALUES])) > most:
            continue
        _, first, codes = np.unique(row, return_index=True, return_inverse=True)
        if 1 < len(first) <= most:
            if (grouping := first[codes].tobytes()) in seen:
                copies.append(place)
            seen.add(grouping)
    return rows.without(copies)


def curved(rows: Observations, levels: Sequence[int], required: Sequence[int] = ()) -> list[bool]:
    """Of many numbers, only those may bend that best explain what straight lines leave."""
    may_bend = [not count for count in levels]
    if sum(may_bend) <= MOST_CURVES:
        return may_bend
    straight = Workspace(rows, levels, [False] * len(levels))
    varying = np.flatnonzero([len(basis.knots) > 1 for basis in straight.bases])
    root = straight.response.root
    scores = marginal_scores(rows.values[varying], straight.response.residuals / root, root**2, bends=True)
    chosen = {*varying[np.argsort(-scores, kind="stable")[:MOST_CURVES]].tolist(), *required}
    return [bends and place in chosen for place, bends in enumerate(may_bend)]
