"""Learn a smooth model's layout from rows: for the terms that were stated, or for those that a search finds."""

from collections.abc import Sequence

import numpy as np

from leastwise.fitters.smooth.layout import Layout, Observations
from leastwise.fitters.smooth.screen import InteractionScreen, marginal_scores
from leastwise.fitters.smooth.workspace import FIRST_VARIANCE, MOST_TERM_COLUMNS, Workspace

MOST_LINES, MOST_CURVES, MOST_INTERACTING = 400, 48, 100
ROUNDS, TERMS_A_ROUND = 8, 10
GROWTH_ROUNDS = 4
LEAST_PROGRESS = 0.002
"""The search ends with a round that takes less than this share off the noise."""
COPY_VALUES, COPY_ROWS = 31, 50
"""A copy has at most this many values, and at least this many rows for each."""
LEAST_COST, MOST_COST = 0.05, 1.0
"""A found surface must raise the log marginal likelihood by the log of the number of pairs that it was picked from,
times the square of the pairs for each row, held within these limits."""


def learn_stated(
    surfaces: Sequence[tuple[int, ...]], rows: Observations, levels: Sequence[int], most_columns: int
) -> Layout:
    interacting = sorted({variable for surface in surfaces for variable in surface})
    workspace = Workspace(rows, levels, _curved(rows, levels, interacting), most_columns)
    workspace.prepare_surfaces(interacting)
    for surface in surfaces:
        workspace.add_surface(surface, FIRST_VARIANCE, max(MOST_TERM_COLUMNS, most_columns // len(surfaces)))
    for _ in range(GROWTH_ROUNDS):
        if not workspace.grow():
            break
    workspace.refit(2)
    return workspace.layout()


def learn_found(order: int, rows: Observations, levels: Sequence[int], most_columns: int) -> Layout:
    """Each round adds the interactions that best explain what the terms so far have left."""
    rows = _without_copies(_without_weak_numbers(rows, levels))
    workspace = Workspace(rows, levels, _curved(rows, levels), most_columns)
    if order < 2:
        return workspace.layout()
    strengths = [
        np.square(effect) @ basis.shares
        for effect, basis in zip(workspace.main_effects(), workspace.bases, strict=True)
    ]
    workspace.prepare_surfaces(sorted(np.argsort(np.negative(strengths), kind="stable")[:MOST_INTERACTING].tolist()))
    screen = InteractionScreen(workspace)
    tried = set[tuple[int, ...]]()
    pairs = len(screen.variables) ** 2 / 2
    least_evidence = np.log1p(pairs) * np.clip((pairs / workspace.rows) ** 2, LEAST_COST, MOST_COST)
    for _ in range(ROUNDS):
        screen = screen if screen.root is workspace.response.root else InteractionScreen(workspace)
        gains = screen.gains(order)
        misfit = workspace.response.misfit
        new = sorted(
            (term for term in gains.keys() - tried if not rows.lets_trend_cancel(term)),
            key=lambda term: (-gains[term], term),
        )[:TERMS_A_ROUND]
        for term in new:
            workspace.add_surface(term, max(gains[term] / workspace.rows, 0.002 * workspace.response.noise))
        tried.update(new)
        if not workspace.grow():
            break
        evidence = zip(workspace.surfaces, workspace.evidence(), strict=True)
        workspace.drop_surfaces([term for term, gain in evidence if gain < least_evidence])
        survived = any(term.variables in new for term in workspace.surfaces)
        if not survived or workspace.response.misfit > (1 - LEAST_PROGRESS) * misfit:
            break
    workspace.grow()
    return workspace.layout()


def gain_over_lines(layout: Layout, rows: Observations, levels: Sequence[int]) -> float:
    """The share of the noise that the layout's bends and surfaces remove, on the rows that it was learnt from."""
    return 1 - layout.misfit / Workspace(_without_weak_numbers(rows, levels), levels).response.misfit


def _without_weak_numbers(rows: Observations, levels: Sequence[int]) -> Observations:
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


def _without_copies(rows: Observations) -> Observations:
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


def _curved(rows: Observations, levels: Sequence[int], required: Sequence[int] = ()) -> list[bool]:
    """Of many numbers, only those may bend that best explain what straight lines leave."""
    curved = [not count for count in levels]
    if sum(curved) <= MOST_CURVES:
        return curved
    straight = Workspace(rows, levels, [False] * len(levels))
    varying = np.flatnonzero([len(basis.knots) > 1 for basis in straight.bases])
    root = straight.response.root
    scores = marginal_scores(rows.values[varying], straight.response.residuals / root, root**2, bends=True)
    chosen = {*varying[np.argsort(-scores, kind="stable")[:MOST_CURVES]].tolist(), *required}
    return [bends and place in chosen for place, bends in enumerate(curved)]
