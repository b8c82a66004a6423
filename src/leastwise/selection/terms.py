"""Learn a smooth model's layout from rows: for the terms that were stated, or for those that a search finds."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from leastwise.fitters.smooth.layout import Layout, Observations, Places
from leastwise.fitters.smooth.workspace import Workspace
from leastwise.runtime.threads import in_parallel
from leastwise.selection.blending import propose
from leastwise.selection.methods import Discover
from leastwise.selection.pruning import strongest_terms, weakest_first
from leastwise.selection.rounds import Search
from leastwise.selection.variables import curved, without_copies, without_weak_numbers

GROWTH_ROUNDS = 4
IDLE_GAIN, BLEND_GAIN = 0.005, 0.02
"""Of the error as users see it: terms that together gain less are dropped, and blends must gain more."""
WEIGHT_COST = 4.0
"""A blend's weights were chosen on these rows, so each is charged this many degrees of freedom."""
HEAD_START = 0.7
"""Blends that leave this share of the noise after one round need no rival."""
IDLE_COLUMNS = 0.002
"""Of the misfit: what the columns that a large model sheds before its last pass may add."""


def learn_stated(surfaces: Sequence[Places], rows: Observations, levels: Sequence[int], most_columns: int) -> Layout:
    interacting = [variable for surface in surfaces for variable in surface]
    workspace = Workspace(rows, levels, curved(rows, levels, interacting), most_columns)
    workspace.fit_surfaces(surfaces, GROWTH_ROUNDS).refit(2)
    return workspace.layout()


def learn_found(
    method: Discover, numbers: Sequence[int], problems: Sequence[Observations], levels: Sequence[int], most_columns: int
) -> list[Layout]:
    """For each predictor's rows. `numbers` are the variables that may be blended."""

    def learn(rows: Observations) -> tuple[Layout, dict[Places, float]]:
        search = _searched(method.order, numbers, rows, levels, most_columns)
        _drop_idle(search)
        gains = dict(weakest_first(search.workspace)) if method.max_terms else {}
        if search.workspace.is_costly:
            search.workspace.shed(IDLE_COLUMNS)
        return search.workspace.layout(), gains

    found = in_parallel(learn, problems)
    if not method.max_terms:
        return [layout for layout, _ in found]
    pooled = Counter[Places]()
    for _, gains in found:
        pooled.update(gains)
    kept = strongest_terms(pooled, method.max_terms)
    problems = [rows.blended(layout.blends) for rows, (layout, _) in zip(problems, found, strict=True)]
    return in_parallel(partial(_learn_only, kept, levels=levels, most_columns=most_columns), problems)


def _searched(order: int, numbers: Sequence[int], rows: Observations, levels: Sequence[int], most: int) -> Search:
    """With blends if the first round's residuals call for them, and they go on to win."""
    rows = without_copies(without_weak_numbers(rows, levels))
    plain = Search(order, rows, levels, most)
    if not (blends := propose(plain.workspace, numbers)):
        return plain.finish()
    blended = Search(order, rows.blended(blends), [*levels, *(0 for _ in blends)], most)
    weights = sum(len(blend.places) for blend in blends)

    def ratio() -> float:
        charge = WEIGHT_COST * weights * blended.workspace.response.variance / plain.workspace.rows
        return (blended.misfit + charge) / plain.misfit

    if ratio() < HEAD_START or ratio() > 1 - BLEND_GAIN:
        return (blended if ratio() < 1 else plain).finish()
    in_parallel(Search.finish, [plain, blended])
    return blended if ratio() ** rows.family.error_power < 1 - BLEND_GAIN else plain


def _drop_idle(search: Search) -> None:
    """A surface's gain is charged for the number of pairs that it was picked from.

    Time stays, and so does what describes the levels of a category. They matter for later rows and for new levels.
    """
    workspace = search.workspace
    if not workspace.grow():
        workspace.refit(1)
    spare = IDLE_GAIN / search.rows.family.error_power * workspace.total_misfit
    kept = {*search.rows.dates, *workspace.large.values, *dict(search.nested)}
    dropped = set()
    for term, gain in weakest_first(workspace, np.log1p(search.pairs) / 2, kept):
        if (spare := spare - max(gain, 0.0)) < 0:
            break
        dropped.add(term)
    if dropped:
        workspace.drop_terms(dropped)
        workspace.refit(1 if workspace.is_costly else 2)


def _learn_only(terms: Collection[Places], rows: Observations, levels: Sequence[int], most_columns: int) -> Layout:
    """The other variables are made constant."""
    places = range(len(rows.values))
    counts = [
        min(count, count if (place,) in terms else 1) for place, count in zip(places, [*levels, 0, 0, 0], strict=False)
    ]
    rows = rows.without([place for place in places if (place,) not in terms])
    return learn_stated(sorted(term for term in terms if len(term) > 1), rows, counts, most_columns)


def gain_over_lines(layout: Layout, rows: Observations, levels: Sequence[int]) -> float:
    """The share of the noise that the layout's bends and surfaces remove, on the rows that it was learnt from."""
    return 1 - layout.misfit / Workspace(without_weak_numbers(rows, levels), levels).response.misfit
