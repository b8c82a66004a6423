"""Propose blends, where a fit's residuals promise a gain from them.

Weighted sums are the directions in which the fit changes most: the principal components of its gradients, on whitened
numbers. If a surface over those sums alone comes near the fit, Gauss-Newton steps then tune their weights.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from leastwise.families import GAUSSIAN
from leastwise.fitters.smooth.blends import Blend
from leastwise.fitters.smooth.layout import Observations
from leastwise.fitters.smooth.workspace import Workspace
from leastwise.runtime.arrays import Floats

MOST_BLENDS, MOST_WEIGHTS = 3, 8
ROWS, GRADIENT_ROWS, SURFACE_COLUMNS = 6000, 1000, 300
STEP = 0.25
"""For gradients, in standard deviations."""
MOST_GAPS = 0.02
LEAST_PROMISE = 0.04
"""Of the noise, after a charge of two degrees of freedom for each weight."""
LEAST_SHARE, LEAST_COLUMN = 0.02, 0.001
"""Of the gradients' variance, for a direction; and of a sum's variance, for a column."""
NEAR, TUNING_STEPS, LEAST_PROGRESS = 2.0, 12, 0.01
STRIDE = 1.5
"""A step holds the surface still, and so falls short."""
RATIOS = 4
"""The strongest pairs of positive numbers are tried as ratios."""


def propose(workspace: Workspace, numbers: Sequence[int]) -> list[Blend]:
    bases = workspace.bases
    numbers = [place for place in numbers if bases[place].curved and bases[place].shares[-1] < MOST_GAPS]
    some = slice(None, None, max(workspace.rows // ROWS, 1))
    values = workspace.values[:, some]
    response = workspace.response
    root = response.root[some]
    centred = np.nan_to_num(values[numbers] - np.nanmean(workspace.values[numbers], axis=1, keepdims=True))
    sd = centred.std(axis=1)
    if len(numbers) < 2 or not sd.all():
        return []

    def promises(blended: Floats, weights: int) -> bool:
        fit = _surface(blended, response.residuals[some] / root, root)
        return fit.explained() > LEAST_PROMISE + 2 * weights / workspace.rows

    positive = {place for place in numbers if bases[place].knots[0] > 0}
    pairs = sorted(workspace.surfaces, key=lambda term: -workspace.components[term.component])
    ratios = [Blend(term.variables) for term in pairs if len(term.variables) == 2 and positive >= {*term.variables}]
    blends = [ratio for ratio in ratios[:RATIOS] if promises(ratio.at(values)[None], 2)]

    standard = centred / sd[:, None]
    correlation = standard @ standard.T / len(root) + 1e-3 * np.eye(len(numbers))
    factor = np.linalg.cholesky(correlation)
    white = np.linalg.solve(factor, standard)
    few = slice(None, None, max(len(root) // GRADIENT_ROWS, 1))
    slopes = [own * workspace.slopes(place, values[:, few], STEP * own) for place, own in zip(numbers, sd, strict=True)]
    directions = _principal(factor.T @ slopes * root[few])
    if directions.size and promises(directions @ white, directions.size):
        directions = _tuned(directions, white, response.observed[some] / root, root, response.noise)
        for weights in np.linalg.solve(factor.T, directions.T).T:
            kept, weights = _sparse(weights, correlation)
            weights = weights / sd[kept] / (weights[0] / sd[kept[0]])
            if len(kept) > 1:
                blends.append(Blend([numbers[each] for each in kept], [float(f"{weight:.3g}") for weight in weights]))
    return blends[:MOST_BLENDS]


def _principal(gradients: Floats) -> Floats:
    """A row for each direction."""
    values, vectors = np.linalg.eigh(gradients @ gradients.T)
    return vectors.T[values > LEAST_SHARE * values.sum()][::-1][:MOST_BLENDS]


def _surface(values: Floats, target: Floats, root: Floats) -> Workspace:
    """A coarse fit of one surface in all these variables."""
    places = range(len(values))
    ones = np.ones(len(root))
    zeros = [0] * len(values)
    rows = Observations(
        values, values[:0], target, root**2, 0 * ones, ones, GAUSSIAN, [None] * len(values), zeros, places
    )
    workspace = Workspace(rows, zeros, [True] * len(values))
    workspace.most_columns = SURFACE_COLUMNS
    return workspace.fit_surfaces([*combinations(places, 2), *combinations(places, 3)], 1 + (len(root) > 2000))


def _tuned(directions: Floats, white: Floats, target: Floats, root: Floats, noise: float) -> Floats:
    """Each step leaves the directions' span. A surface can follow any turn within it."""
    best = NEAR * noise
    chosen = directions
    for _ in range(TUNING_STEPS):
        sums = directions @ white
        fit = _surface(sums, target, root)
        if not (misfit := fit.response.misfit * fit.response.scale**2) < (1 - LEAST_PROGRESS) * best:
            break
        gradients = np.array([fit.slopes(place, sums, STEP) for place in range(len(sums))]) * fit.response.root
        turn = _principal(gradients)
        best = misfit if len(turn) == len(sums) else best
        chosen = directions = turn @ directions
        gradients = turn @ gradients
        sums = turn @ sums
        jacobian = (gradients[:, None] * (white - directions.T @ sums)).reshape(-1, len(target))
        gram = jacobian @ jacobian.T
        move = np.linalg.solve(
            gram + 1e-4 * len(target) * np.mean(gradients**2) * np.eye(len(gram)), jacobian @ fit.response.residuals
        )
        directions = np.linalg.qr((directions + STRIDE * move.reshape(len(sums), -1)).T)[0].T
    return chosen


def _sparse(weights: Floats, correlation: Floats) -> tuple[list[int], Floats]:
    """The few columns that best reproduce a sum, by backward elimination, and their weights. The largest is first."""
    kept = list(range(len(weights)))
    cross = correlation @ weights
    while True:
        inverse = np.linalg.inv(correlation[np.ix_(kept, kept)])
        weights = inverse @ cross[kept]
        losses = weights**2 / inverse.diagonal()
        if len(kept) == 1 or (len(kept) <= MOST_WEIGHTS and losses.min() > LEAST_COLUMN):
            order = np.argsort(-np.abs(weights), kind="stable")
            return [kept[place] for place in order], weights[order]
        del kept[losses.argmin()]
