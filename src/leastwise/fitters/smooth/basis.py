"""One variable's features, and how much of a term's prior variance each of them has.

A curve's prior is a Gaussian process over the knots. Its features are the eigenfunctions of Brownian motion, which are
ever faster waves. Other priors share them, with other spectra. Every feature has mean 0 and variance 1 over the rows.
"""

from typing import NamedTuple

import numpy as np

from leastwise.data.sample import Marginal
from leastwise.runtime.arrays import Floats, Ints

KNOTS, LEAST_KNOTS = 64, 24
EVEN_KNOTS = 8
"""Of those, the ones spread over the range rather than over the rows, so that thin tails can bend."""
KNOT_SHARE, KNOT_ROWS = 0.005, 10
"""Between knots lie this share of the rows, or this many if fewer, so that no knot serves to fit one outlier."""
CROWDED = 0.03
TAIL = 0.01
"""The central range leaves out this share of the rows at each end."""
FENCE, LONG_TAIL = 0.1, 0.5
"""In central ranges: how far beyond that range a tail starts, and how far a long one reaches."""
TAIL_KNOTS, MANY_ROWS = TAIL / 2.0 ** np.arange(4), 20_000
"""With that many rows, a long tail has further knots, with these shares of the rows beyond them."""
TAIL_ODDS = 2.0
"""The log odds, before its rows are heard, that a line runs on through a short tail, or stops at a long one."""
TAILS = (0, 1, 3, 4)
"""Among a number's five stretches: low strays, the low tail, the centre, the high tail and high strays."""
STRAY = 1.5
"""Values in a tail are strays from the first that is this many times as far across the range as the one before."""
REMOTE = 3.0
"""Strays that reach this many times the others' range keep a slope of their own, so they do not bend the end."""
END_SHARE = 0.1
"""The part of the range that shows which way a curve is going at its end."""
RANK_SHARE = 0.7
"""How far distance along a curve is measured by rank, rather than by value."""
SMOOTH_POWER, SURFACE_POWER = 2.5, 0.8
"""The spectra of the smooth prior, and of a surface's, are the Brownian one to these powers."""
SURFACE_FEATURES = 30
LARGEST_FEATURE = 4.0
"""In a surface, a feature that is larger than this on rare rows gets less of the prior variance."""


class Features(NamedTuple):
    table: Floats
    """By feature and slot."""
    spectrum: Floats


class Basis:
    """`values` are a row of a sample. A category has `levels` of them, and a number has 0.

    The `marginal` of all the rows adds what the sample has missed. A number with a `period` wraps round.
    """

    def __init__(
        self,
        values: Floats,
        weights: Floats,
        levels: int,
        marginal: Marginal | None,
        curved: bool,
        knots: int,
        period: float = 0.0,
    ) -> None:
        self.is_category = levels > 0
        self.knots = np.empty(0)
        self.period = period
        self._levels = levels
        every_value, every_weight = marginal.completed(values, weights) if marginal else (values, weights)
        if not self.is_category:
            self._place_knots(np.sort(every_value[~np.isnan(every_value)]), curved, knots)
        self.curved = curved and len(self.knots) > (1 if period else 2)
        self.shares = self._shares(every_value, every_weight)
        self.sampled = (self._shares(values, weights) if marginal else self.shares) > 0
        """The slots that have rows in the sample."""

    def _place_knots(self, known: Floats, curved: bool, most: int) -> None:
        known = known if len(known) else np.zeros(1)
        edges = known[[0, -1]].repeat(3) if self.period else _edges(known)
        self.edges = edges
        """Of its five stretches."""
        lengths = np.diff(edges)
        is_short = lengths[[1, 3]] * (1 + 2 * FENCE) <= (LONG_TAIL - FENCE) * lengths[2]
        self.slopes = np.array([0.0, is_short[0], 1.0, is_short[1], 0.0])
        """Of its line in each stretch, as a share of that in the centre."""
        if not curved:
            self.knots = np.unique(edges)
            return
        known = known[(known >= edges[1]) & (known <= edges[4])]
        if len(knots := _distinct(known)) > most:
            quantiles = known[np.linspace(0, len(known) - 1, most - EVEN_KNOTS + 2).astype(np.intp)]
            beyond = (TAIL_KNOTS * len(known)).astype(np.intp)
            in_tails = np.array([known[beyond], known[-1 - beyond]])[~is_short & (len(known) >= MANY_ROWS)].ravel()
            knots = _spaced(np.unique([*quantiles, *in_tails, *np.linspace(known[0], known[-1], EVEN_KNOTS)]))
        self.knots = np.unique(np.append(_thinned(knots, known), edges[[0, -1]]))

    def _shares(self, values: Floats, weights: Floats) -> Floats:
        """Of the weight, by slot. A value between two knots is shared between them."""
        if self.is_category:
            return np.bincount(values.astype(np.intp), weights, self._levels + 1) / weights.sum()
        count = len(self.knots)
        position = np.where(np.isnan(values), count, np.interp(values, self.knots, np.arange(count)))
        slot = position.astype(np.intp)
        past = (position - slot) * weights
        shares = np.bincount(slot, weights - past, count + 2) + np.bincount(slot + 1, past, count + 2)
        return shares[:-1] / weights.sum()

    @property
    def slots(self) -> int:
        return len(self.shares)

    def linear(self) -> list[Features]:
        """What a plain model would have, in groups that each share a prior variance.

        A category has its levels. A number has its line and gap indicator, and then a slope for each of its `tails`.
        """
        if self.is_category:
            groups = [self.indicators()]
        else:
            lines = np.vstack([self._line(self.slopes), self._gap()])
            groups = [Features(lines, np.ones(len(lines)) / max(len(lines), 1))]
            groups += [Features(self._line(np.eye(5)[tail]), np.ones(1)) for tail in self.tails]
        return [group for group in groups if len(group.table)]

    @property
    def tails(self) -> list[int]:
        """The stretches in which the rows decide whether the line runs on."""
        return [tail for tail in TAILS if self.curved and self.edges[tail] < self.edges[tail + 1]]

    def is_remote(self, tail: int) -> bool:
        return bool(self.edges[tail + 1] - self.edges[tail] > REMOTE * (self.edges[4] - self.edges[1]))

    def settle_tails(self, coef: Floats, variances: Floats) -> None:
        """Run the line on through each tail by the chance that it does so, rather than staying level there.

        `coef` are for the line and then each tail's own slope, whose `variances` follow. With those two choices alone,
        rows that support the line carry it to their end, and no outlier can tilt it or bend it further.
        """
        line, *units = (self._unit(slopes) for slopes in (self.slopes, *np.eye(5)[self.tails]))
        slope = coef[0] * line
        for tail, unit, own, variance in zip(self.tails, units, coef[1:], variances, strict=True):
            found = slope * self.slopes[tail] + own * unit
            odds = slope * (found - slope / 2) / (variance * unit**2) + TAIL_ODDS * (2 * self.slopes[tail] - 1)
            self.slopes[tail] = (1 + np.tanh(odds / 2)) / 2

    def _heights(self, slopes: Floats) -> Floats:
        """Centred, by slot, with these slopes in the five stretches and the range without strays as the unit."""
        stretches = self.knots[:, None].clip(self.edges[:-1], self.edges[1:]) - self.edges[:-1]
        heights = stretches / (self.edges[4] - self.edges[1]) @ slopes
        return np.append(heights - np.average(heights, weights=self.shares[:-1]), 0.0)

    def _unit(self, slopes: Floats) -> float:
        """What standardising multiplies those heights by."""
        return float(np.square(self._heights(slopes)) @ self.shares) ** -0.5

    def _line(self, slopes: Floats) -> Floats:
        has_line = len(self.knots) > 1 and not self.period
        return self._standardised(self._heights(slopes)) if has_line else np.empty((0, self.slots))

    def _gap(self) -> Floats:
        if not 0 < self.shares[-1] < 1 - 1e-12:
            return np.empty((0, self.slots))
        return self._standardised((np.arange(self.slots) == self.slots - 1) - self.shares[-1])

    def _standardised(self, feature: Floats) -> Floats:
        return feature[None] / np.sqrt(np.square(feature) @ self.shares)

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
            spectrum = spectrum**SURFACE_POWER / np.sum(spectrum**SURFACE_POWER)
            if len(gap := self._gap()):
                table = np.vstack([table, gap])
                spectrum = np.append(spectrum, min(self.shares[-1], 0.2))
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
        low, high = self.edges[2:4]
        return (np.clip(self.knots, low, high) - low) / (high - low)

    def _ranks(self) -> Floats:
        shares = self.shares[:-1] / (self.shares[:-1].sum() or 1.0)
        return np.cumsum(shares) - shares / 2

    def _waves(self, times: Floats) -> Features:
        """The eigenfunctions, under the rows' shares, of centred Brownian motion at these times. A gap gets 0.

        With a period it is a Brownian bridge, which ends where it began, and the times are the knots themselves.
        """
        if len(times) < 2:
            return Features(np.empty((0, self.slots)), np.empty(0))
        shares = self.shares[:-1] / self.shares[:-1].sum()
        times = self.knots / self.period if self.period else times
        covariance = -np.abs(times[:, None] - times)
        if self.period:
            covariance *= 1 + covariance
        means = covariance @ shares
        covariance += means @ shares - means - means[:, None]
        root = np.sqrt(shares + 1e-3 / len(shares))
        values, vectors = np.linalg.eigh(covariance * root * root[:, None])
        kept = np.flatnonzero(values > 1e-10 * values[-1])[::-1]
        table = np.zeros((len(kept), self.slots))
        table[:, :-1] = vectors[:, kept].T / root
        return Features(table, values[kept] / values[kept].sum())

    def extended(self, slots: Floats, most_rise: float) -> tuple[Floats, Floats]:
        """The knots and the rows of `slots`, with one more knot beyond each end. Shares and effects come first.

        With a period, each new knot is the other end's. Otherwise only the main effect differs from its own end's.
        """
        knots = self.knots
        last = len(knots) - 1
        if self.period:
            before, after = knots[-1] - self.period, max(knots[0] + self.period, knots[-1] + 1e-6)
            slots = slots[:, [last, *range(last + 1), 0, -1]]
            before = min(before, knots[0] - 1e-6)
        else:
            before, after, rise = self._beyond(slots[1], most_rise)
            slots = slots[:, [0, *range(last + 1), last, -1]]
            slots[1, [0, -2]] += rise
        slots[0, [0, -2]] = 0.0
        return np.concatenate([[before], knots, [after]]), slots

    def _beyond(self, effect: Floats, most_rise: float) -> tuple[float, float, Floats]:
        """A point beyond each end, and how far a number's main effect rises to each of those."""
        knots = self.knots
        span = np.full(2, (knots[-1] - knots[0]) or max(abs(knots[0]), 1.0))
        rise = np.zeros(2)
        for line in self._line(self.slopes):
            along_line = (line * effect) @ self.shares * self._unit(self.slopes) * span[0] / np.ptp(self.edges[1:5])
            if knots[0] == self.edges[1]:
                rise[0] = _onward(-along_line, (knots[1:] - knots[0]) / span[0], effect[0] - effect[1:-1])
            if knots[-1] == self.edges[4]:
                rise[1] = _onward(along_line, (knots[-1] - knots[-2::-1]) / span[1], effect[-2] - effect[-3::-1])
        kept = np.where(rise > most_rise, most_rise / np.maximum(rise, 1e-300), 1.0)
        before, after = span * kept
        return knots[0] - before, knots[-1] + after, rise * kept


def _onward(along_line: float, distances: Floats, rises: Floats) -> float:
    """The rise over one more range: the gentler of the line's and the end's own, and 0 unless they go the same way.

    `rises` are from each knot to the end, nearest first, and their `distances` are shares of the range.
    """
    slopes = (rises / distances)[: np.searchsorted(distances, END_SHARE) + 1]
    return min(along_line, slopes[-1], key=abs) if (slopes * np.sign(along_line) > 0).all() else 0.0


def _distinct(known: Floats) -> Floats:
    return known[np.append(True, known[1:] > known[:-1])]


def _spaced(knots: Floats) -> Floats:
    """Without a knot that all but touches the one before. Distance by rank would let the curve jump between them."""
    gaps = np.diff(knots)
    return np.delete(knots, 2 + np.flatnonzero(gaps[1:-1] < CROWDED * np.minimum(gaps[:-2], gaps[2:])))


def _thinned(knots: Floats, known: Floats) -> Floats:
    least = min(int(KNOT_SHARE * len(known)), KNOT_ROWS)
    reached = np.searchsorted(known, knots, "right").tolist()
    kept = [0]
    for place in range(1, len(knots)):
        if reached[place] - reached[kept[-1]] >= least or place == len(knots) - 1:
            kept.append(place)
    return knots[kept]


def _edges(known: Floats) -> Floats:
    """Of the five stretches of some sorted values. Any but the centre may have no length."""
    rows = max(int(TAIL * len(known)), 1)
    if len(_distinct(known)) <= 12 or (low := known[rows]) == (high := known[-1 - rows]):
        return known[[0, -1]].repeat(3)

    def reach(tail: Floats, opposite: float) -> float:
        distances = np.abs(tail - opposite)
        return tail[np.append(distances[1:] > STRAY * distances[:-1], True).argmax()]

    first, last = reach(known[rows::-1], high), reach(known[-1 - rows :], low)
    margin = FENCE * (high - low)
    return np.array([known[0], first, max(low - margin, first), min(high + margin, last), last, known[-1]])
