"""Cheap scores for what a smooth model has left in its residuals r.

A candidate column z has the score s = sum(w z r), whose variance if nothing is left is q = sum((w z r)^2). Summed over
a term's leading columns, s^2 - q is tested against its standard error, and (s^2 - q) / sum(w z^2) estimates the gain.
"""

from collections.abc import Sequence

import numpy as np

from leastwise.fitters.smooth.workspace import Workspace
from leastwise.runtime.arrays import Floats

LEADING_FEATURES = 6
LEAST_PAIR_SCORE, LEAST_TRIPLE_SCORE = 0.0, 2.0
"""In standard errors. They are lenient, since a term that turns out to be idle is smoothed away."""
EXTENDED_PAIRS, PAIR_COLUMNS = 8, 24
TRIPLE_DISCOUNT = 0.7
BINS = 8


def marginal_scores(values: Floats, residuals: Floats, weights: Floats, bends: bool) -> Floats:
    """For each row of `values`, the squares that its line explains; or with `bends`, a step function of its ranks."""
    scores = np.zeros(len(values))
    weighted = weights * (residuals - np.average(residuals, weights=weights))
    for place, row in enumerate(values):
        known = ~np.isnan(row)
        if bends and known.any():
            cuts = np.sort(row[known])[np.arange(1, BINS) * np.count_nonzero(known) // BINS]
            bins = np.where(known, np.searchsorted(cuts, row), BINS)
            scores[place] = np.sum(np.bincount(bins, weighted) ** 2 / np.maximum(np.bincount(bins, weights), 1e-300))
        elif known.any():
            centred = np.where(known, row - row[known].mean(), 0.0)
            scores[place] = (centred @ weighted) ** 2 / (weights @ centred**2 or 1.0)
    return scores


class InteractionScreen:
    """Among the variables that the workspace has prepared for surfaces."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.variables = list(workspace.surface_features)
        self.root = workspace.response.root
        leading = [
            (place, row, variance)
            for place, features in enumerate(workspace.surface_features.values())
            for row, variance in enumerate(features.spectrum[:LEADING_FEATURES])
        ]
        columns = [workspace.product([self.variables[place]], [row]) for place, row, _ in leading]
        self.features = self._columns(columns, [variance for *_, variance in leading])
        self.squares = np.square(self.features)
        self.weights = np.square(self.root, dtype=np.float32)
        self.owners = np.eye(len(self.variables), dtype=np.float32)[[place for place, *_ in leading]]
        weighted = self.squares * np.sqrt(self.weights)
        self.norms = weighted @ weighted.T

    def _columns(self, columns: Sequence[Sequence[tuple[int, int]]], spectrum: Sequence[float] | Floats) -> np.ndarray:
        matrix = self.workspace.matrix(columns, np.ones(self.workspace.rows))
        matrix *= np.sqrt(spectrum, dtype=np.float32)[:, None]
        return matrix

    def gains(self, order: int) -> dict[tuple[int, ...], float]:
        """The fall in the sum of squares that each promising term of up to `order` variables may bring."""
        workspace = self.workspace
        owners = self.owners
        variables = self.variables
        residuals = (workspace.response.residuals * self.root).astype(np.float32)
        spread = self.squares * np.abs(residuals)
        parts = self._parts((self.features * residuals) @ self.features.T, spread @ spread.T, self.norms)
        excess, variance, gain = (owners.T @ part @ owners for part in parts)
        promising = np.nonzero(np.triu(excess > LEAST_PAIR_SCORE * np.sqrt(variance), 1))
        gains: dict[tuple[int, ...], float]
        gains = {(variables[a], variables[b]): float(gain[a, b]) for a, b in zip(*promising, strict=True)}

        pairs = [term for term in workspace.surfaces if len(term.variables) == 2] if order > 2 else []
        for term in sorted(pairs, key=lambda term: -workspace.components[term.component])[:EXTENDED_PAIRS]:
            columns = [workspace.product(term.variables, features) for features in term.features[:PAIR_COLUMNS]]
            pair = self._columns(columns, term.spectrum[:PAIR_COLUMNS])
            squares = np.square(pair)
            variances, norms = np.split(np.vstack([squares * residuals**2, squares * self.weights]) @ self.squares.T, 2)
            parts = self._parts((pair * residuals) @ self.features.T, variances, norms)
            excess, variance, gain = (part.sum(axis=0) @ owners for part in parts)
            for place in np.flatnonzero(excess > LEAST_TRIPLE_SCORE * np.sqrt(variance)):
                if variables[place] not in term.variables:
                    gains[tuple(sorted((*term.variables, variables[place])))] = TRIPLE_DISCOUNT * float(gain[place])
        return gains

    def _parts(self, scores: np.ndarray, variances: np.ndarray, norms: np.ndarray) -> tuple[Floats, Floats, Floats]:
        """For each column: s^2 - q, its variance, and the gain."""
        excess = np.square(scores, dtype=np.float64) - variances
        return excess, 2 * np.square(variances, dtype=np.float64), excess / (norms + 2e-4 * self.workspace.rows)
