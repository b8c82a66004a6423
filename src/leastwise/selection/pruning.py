"""Backward elimination of a smooth model's terms, from its posterior alone.

With coefficients b in units of their priors' deviations and covariance S, holding a term g at 0 moves b by
-S[:, g] S[g, g]^-1 b[g]. What the term gains is Mallows' Cp: the rise in squared error, less twice the fall in
degrees of freedom, in units of the noise. A term goes only after every term that holds it.
"""

import heapq
from collections.abc import Collection, Iterator, Mapping
from itertools import combinations

import numpy as np

from leastwise.fitters.smooth.layout import Places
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

    def removal(term: Places) -> tuple[float, Floats, Floats]:
        own = places.get(term, [])
        rows = covariance[own] - removed[:, own].T @ removed
        values, vectors = np.linalg.eigh(rows[:, own])
        whiten = vectors.T / np.sqrt(np.abs(values) + RESOLVED)[:, None]
        spread = whiten @ rows
        scores = whiten @ coef[own]
        move = scores @ spread
        gain = scores @ scores + move @ (2 * coef - move) - 2 * (len(own) - np.vdot(spread, spread))
        charges = (len(term) > 1) and (1 if weak.isdisjoint(term) else WEAK_COST)
        return gain + of_levels.get(term, 0.0) - charge * charges, move, spread

    weak = set[int]()
    response = workspace.response
    target = response.observed / response.root
    alone = marginal_scores(workspace.values, target, response.root**2, bends=True) / (np.var(response.observed) or 1.0)
    weak.update(term[0] for term in left if len(term) == 1 and alone[term[0]] < WEAK and removal(term)[0] < WEAK)
    queue = sorted((-np.inf, term) for term in _free(left))
    while queue:
        _, term = heapq.heappop(queue)
        gain, move, spread = removal(term)
        if queue and gain > queue[0][0]:  # gains mostly rise as terms go, so only the least is worked out again
            heapq.heappush(queue, (gain, term))
            continue
        yield term, gain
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
