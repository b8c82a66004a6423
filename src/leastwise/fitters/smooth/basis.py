"""One variable's features, and how much of a term's prior variance each of them has.

A curve's prior is a Gaussian process over the knots. Its features are the eigenfunctions of Brownian motion, which are
ever faster waves. Other priors share them, with other spectra. Every feature has mean 0 and variance 1 over the rows.
"""

from typing import NamedTuple

import numpy as np

from leastwise.runtime.arrays import Floats, Ints

KNOTS, LEAST_KNOTS = 64, 24
EVEN_KNOTS = 8
"""Of those, the ones spread over the range rather than over the rows, so that thin tails can bend."""
KNOT_SHARE, KNOT_ROWS = 0.005, 10
"""Between knots lie this share of the rows, or this many if fewer, so that no knot serves to fit one outlier."""
CROWDED = 0.03
TAIL, FENCE = 0.01, 0.1
"""The line ends this share of the central range past these quantiles, so that a few far rows cannot tilt it."""
RANK_SHARE = 0.7
"""How far distance along a curve is measured by rank, rather than by value."""
SMOOTH_POWER = 2.5
"""The smooth prior's spectrum is the Brownian one to this power."""
SURFACE_FEATURES = 30
LARGEST_FEATURE = 4.0
"""In a surface, a feature that is larger than this on rare rows gets less of the prior variance."""


class Features(NamedTuple):
    table: Floats
    """By feature and slot."""
    spectrum: Floats


class Basis:
    """`values` are a row of a sample. A category has `levels` of them, and a number has 0."""

    def __init__(self, values: Floats, weights: Floats, levels: int, curved: bool = True, knots: int = KNOTS) -> None:
        self.is_category, self.knots = levels > 0, np.empty(0)
        if self.is_category:
            self.shares = np.bincount(values.astype(np.intp), weights, levels + 1) / weights.sum()
            return
        known = np.sort(values[~np.isnan(values)])
        known = known if len(known) else np.zeros(1)
        self.range = float(known[0]), float(known[-1])
        distinct = known[np.append(True, known[1:] > known[:-1])]
        self.fences = _fences(known) if len(distinct) > 12 else self.range
        if not curved:
            self.knots = np.unique([*self.range, *self.fences])
        elif len(distinct) <= knots:
            self.knots = distinct
        else:
            quantiles = known[np.linspace(0, len(known) - 1, knots - EVEN_KNOTS + 2).astype(np.intp)]
            self.knots = _spaced(np.unique(np.append(quantiles, np.linspace(*self.range, EVEN_KNOTS))))
        if curved:
            self.knots = _thinned(self.knots, known)
        self.curved = curved and len(self.knots) > 2
        self.shares = self._interpolated_shares(values, weights)

    def _interpolated_shares(self, values: Floats, weights: Floats) -> Floats:
        count, gaps = len(self.knots), np.isnan(values)
        position = np.where(gaps, count, np.interp(values, self.knots, np.arange(count)))
        slot = position.astype(np.intp)
        past = (position - slot) * weights
        shares = np.bincount(slot, weights - past, count + 2) + np.bincount(slot + 1, past, count + 2)
        return shares[:-1] / weights.sum()

    @property
    def slots(self) -> int:
        return len(self.shares)

    def lines(self) -> Floats:
        """A number's straight line and its gap indicator, where it has them."""
        rows = []
        if len(self.knots) > 1:
            fenced = self._fenced()
            rows.append(np.append(fenced - np.average(fenced, weights=self.shares[:-1]), 0.0))
        if 0 < self.shares[-1] < 1 - 1e-12:
            rows.append((np.arange(self.slots) == self.slots - 1) - self.shares[-1])
        table = np.reshape(rows, (-1, self.slots))
        return table / np.sqrt(np.square(table) @ self.shares)[:, None]

    def curve(self) -> Features:
        """A number's waves."""
        if not self.curved:
            return Features(np.empty((0, self.slots)), np.empty(0))
        return self._waves(RANK_SHARE * self._ranks() + (1 - RANK_SHARE) * self._fenced())

    def indicators(self, most: int | None = None) -> Features:
        """A category's levels, commonest first. The spectrum gives each level's effect the same prior variance."""
        order: Ints = np.argsort(-self.shares, kind="stable")[: np.count_nonzero(self.shares)][:most]
        order = order[self.shares[order] < 1 - 1e-12]
        variances = self.shares[order] * (1 - self.shares[order])
        table = (np.arange(self.slots) == order[:, None]) - self.shares[order, None]
        table[:, self.shares == 0] = 0.0
        return Features(table / np.sqrt(variances)[:, None], variances / (1 - self.shares @ self.shares or 1.0))

    def for_surfaces(self, effect: Floats, effect_share: float) -> Features:
        """Features for products, by falling prior variance.

        Interactions mostly make a main effect stronger or weaker, so its own shape, `effect`, has a share of the prior.
        """
        if self.is_category:
            table, spectrum = self.indicators(SURFACE_FEATURES if self.slots <= 1000 else 0)
        else:
            table, spectrum = self._waves(self._ranks())
            if 0 < self.shares[-1] < 1 - 1e-12:
                table, spectrum = np.vstack([table, self.lines()[-1]]), np.append(spectrum, min(self.shares[-1], 0.2))
        root = table * np.sqrt(spectrum)[:, None]
        if (variance := np.square(effect) @ self.shares) > 0:
            root = np.vstack([root, effect * np.sqrt(effect_share / variance)])
        values, vectors = np.linalg.eigh((root * self.shares) @ root.T)
        leading = np.flatnonzero(values > 1e-7)[::-1][:SURFACE_FEATURES]
        root = vectors[:, leading].T @ root / np.sqrt(values.sum() or 1.0)
        root *= np.minimum(1, LARGEST_FEATURE / np.abs(root).max(axis=1, keepdims=True))
        spectrum = np.square(root) @ self.shares
        order = np.argsort(-spectrum, kind="stable")
        return Features(root[order] / np.sqrt(spectrum[order])[:, None], spectrum[order])

    def _fenced(self) -> Floats:
        """The knots on a scale from 0 to 1."""
        low, high = self.fences
        return (np.clip(self.knots, low, high) - low) / (high - low)

    def _ranks(self) -> Floats:
        shares = self.shares[:-1] / (self.shares[:-1].sum() or 1.0)
        return np.cumsum(shares) - shares / 2

    def _waves(self, times: Floats) -> Features:
        """The eigenfunctions, under the rows' shares, of centred Brownian motion at these times. A gap gets 0."""
        if len(times) < 2:
            return Features(np.empty((0, self.slots)), np.empty(0))
        shares = self.shares[:-1] / self.shares[:-1].sum()
        covariance = -np.abs(times[:, None] - times)
        means = covariance @ shares
        covariance += means @ shares - means - means[:, None]
        root = np.sqrt(shares + 1e-3 / len(shares))
        values, vectors = np.linalg.eigh(covariance * root * root[:, None])
        kept = np.flatnonzero(values > 1e-10 * values[-1])[::-1]
        table = np.zeros((len(kept), self.slots))
        table[:, :-1] = vectors[:, kept].T / root
        return Features(table, values[kept] / values[kept].sum())

    def extended(self, effect: Floats) -> tuple[Floats, Floats]:
        """A knot one range beyond each end, and how far a number's main effect rises to each along its line."""
        low, high = self.range
        span, line = (high - low) or max(abs(low), 1.0), self.lines()[:1]
        rise = np.zeros(2)
        if len(self.knots) > 1:
            slope = (line[0] * effect) @ self.shares * (line[0, -2] - line[0, 0]) / (self.fences[1] - self.fences[0])
            rise = slope * span * np.array([-1.0 * (self.fences[0] <= low), self.fences[1] >= high])
        return np.concatenate([[low - span], self.knots, [high + span]]), rise


def _spaced(knots: Floats) -> Floats:
    """Without a knot that all but touches the one before. Distance by rank would let the curve jump between them."""
    gaps = np.diff(knots)
    return np.delete(knots, 2 + np.flatnonzero(gaps[1:-1] < CROWDED * np.minimum(gaps[:-2], gaps[2:])))


def _thinned(knots: Floats, known: Floats) -> Floats:
    least, reached = min(int(KNOT_SHARE * len(known)), KNOT_ROWS), np.searchsorted(known, knots, "right").tolist()
    kept = [0]
    for place in range(1, len(knots)):
        if reached[place] - reached[kept[-1]] >= least or place == len(knots) - 1:
            kept.append(place)
    return knots[kept]


def _fences(known: Floats) -> tuple[float, float]:
    low, high = known[int(TAIL * len(known))], known[-1 - int(TAIL * len(known))]
    if low == high:
        return float(known[0]), float(known[-1])
    margin = FENCE * (high - low)
    return float(max(low - margin, known[0])), float(min(high + margin, known[-1]))
