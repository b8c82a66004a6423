"""Backward elimination of a smooth model's terms, from its posterior alone.

With coefficients b in units of their priors' deviations and covariance S, holding a term g at 0 moves b by
-S[:, g] S[g, g]^-1 b[g]. What the term gains is Mallows' Cp: the rise in squared error, less twice the fall in
degrees of freedom, in units of the noise. A term goes only after every term that holds it.

A GLM's working weights are near 0 on the rows that a term predicts best, so its rise is checked against the deviance.
"""

import heapq
from collections.abc import Collection, Iterator, Mapping
from itertools import combinations

import numpy as np

from leastwise.fitters.smooth.layout import Places
from leastwise.fitters.smooth.response import WorkingResponse
from leastwise.fitters.smooth.screen import marginal_scores
from leastwise.fitters.smooth.workspace import Workspace
from leastwise.runtime.arrays import Floats

WEAK, WEAK_COST = 15.0, 16
"""A variable that gains less than this, both alone and beside the others, multiplies a surface's charge by so much."""
RESOLVED = 1e-5
"""The least posterior variance, as a share of the prior's, that single precision resolves."""


def _parts(term: Places) -> set[Places]:
    return {part for size in range(1, len(term)) for part in combinations(term, size)}


def _free(terms: Collection[Places]) -> set[Places]:
    return set(terms).difference(*map(_parts, terms))


def weakest_first(
    workspace: Workspace, charge: float = 0.0, kept: Collection[int] = ()
) -> Iterator[tuple[Places, float]]:
    """Each term of the workspace's last fit, with what it gains once the earlier ones are gone, less a `charge`.

    The main effects of the `kept` variables stay.
    """
    fit = workspace.fit
    deviations = np.sqrt(workspace.fit_variances[fit.active])
    root = fit.root / deviations.astype(fit.root.dtype)
    covariance = root.T @ root
    removed = root[:0]  # the terms that have gone take removed' removed off the covariance
    coef = fit.coef[fit.active] / deviations
    owners = workspace.owners()
    places: dict[Places, list[int]] = {}
    for place, column in enumerate(fit.active.tolist()):
        places.setdefault(owners[column], []).append(place)
    of_levels = dict.fromkeys(places.keys() - {()}, 0.0)
    for level in np.setdiff1d(np.flatnonzero(fit.dof), fit.active):  # those that were eliminated count one by one
        dof = fit.dof[level]
        square = fit.coef[level] ** 2 / max(workspace.fit_variances[level] * (1 - dof), 1e-300)
        of_levels[owners[level]] = of_levels.get(owners[level], 0.0) + square * (2 - dof) - 2 * dof
    left = set(of_levels).union(*map(_parts, of_levels))
    left -= {(variable,) for variable in kept}

    def removal(term: Places) -> tuple[float, float, Floats, Floats]:
        """The rise in squared error, the rest of the gain, the move, and a root of the covariance that goes."""
        own = places.get(term, [])
        rows = covariance[own] - removed[:, own].T @ removed
        values, vectors = np.linalg.eigh(rows[:, own])
        whiten = vectors.T / np.sqrt(np.abs(values) + RESOLVED)[:, None]
        spread = whiten @ rows
        scores = whiten @ coef[own]
        move = scores @ spread
        charges = (len(term) > 1) and (1 if weak.isdisjoint(term) else WEAK_COST)
        rest = of_levels.get(term, 0.0) - 2 * (len(own) - np.vdot(spread, spread)) - charge * charges
        return scores @ scores + move @ (2 * coef - move), rest, move, spread

    weak = set[int]()
    response = workspace.response
    target = response.rows.target
    alone = marginal_scores(workspace.values, target, np.ones(len(target)), bends=True) / (target.var() or 1.0)
    weak.update(term[0] for term in left if len(term) == 1 and alone[term[0]] < WEAK and sum(removal(term)[:2]) < WEAK)
    moved = 0 * coef
    queue = sorted((-np.inf, term) for term in _free(left))
    while queue:
        _, term = heapq.heappop(queue)
        rise, rest, move, spread = removal(term)
        least = queue[0][0] if queue else np.inf
        if isinstance(response, WorkingResponse) and rise + rest <= least:
            before, after = (workspace.deviance_without(each * deviations) for each in (moved, moved + move))
            rise = max(rise, after - before)
        if rise + rest > least:  # gains mostly rise as terms go, so only the least is worked out again
            heapq.heappush(queue, (rise + rest, term))
            continue
        yield term, rise + rest
        moved += move
        left.remove(term)
        coef -= move
        removed = np.vstack([removed, spread])
        for part in sorted(_parts(term) & _free(left)):
            heapq.heappush(queue, (-np.inf, part))


def strongest_terms(gains: Mapping[Places, float], most: int) -> set[Places]:
    """Each step takes the term that gains most for each place that it and its missing parts would fill."""
    kept = set[Places]()
    while True:
        bundles = (({term} | _parts(term)) - kept for term in sorted(gains))
        if not (fitting := [bundle for bundle in bundles if 0 < len(bundle) <= most - len(kept)]):
            return kept
        kept |= max(fitting, key=lambda bundle: np.mean([gains[term] for term in sorted(bundle)]))
