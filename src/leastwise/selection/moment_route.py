"""Training problems and held-out errors from moments. Filling, changing basis and scaling are all linear maps."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from leastwise.features.columns import NUMBER, Columns
from leastwise.moments.moments import Moments, resolution
from leastwise.runtime.arrays import EPS, Floats, Ints
from leastwise.runtime.double import Double, like, rounded
from leastwise.runtime.jit import kernel
from leastwise.selection.route import Route
from leastwise.selection.training import NeedsDigits, Statistics, Training, View, inverse_scales
from leastwise.solvers.problem import Gram

LEAST_VARIANCE_SHARE = 1e-4
"""Below this share of the shifted mean square, centring in double precision costs too many digits."""


@kernel
def _centre_and_scale(
    sums: Floats, index: Ints, weight: float, mean: Floats, add: Floats, scale: Floats, out: Floats
) -> None:
    for i in range(len(out)):
        row, own = sums[index[i]], out[i]
        for j in range(len(own)):
            own[j] = row[np.uint64(index[j])]
        for j in range(len(own)):
            own[j] = (own[j] * (1.0 / weight) - mean[i] * mean[j] + add[i] * add[j]) * (scale[i] * scale[j])


class MomentRoute(Route):
    def __init__(self, moments: Moments, fitted: Sequence[int], can_refine: bool) -> None:
        self.moments, self.encoding, self.shift, self.counts = moments, moments.encoding, moments.shift, moments.counts
        self.final = moments.exact or not can_refine
        moments.remember(fitted)

    def raw_sums(self, cells: Sequence[int]) -> Floats:
        return rounded(self.moments.total(cells))[len(self.shift)]

    def target_sums(self, target: int) -> Floats:
        one = len(self.shift)
        return rounded(self.moments.gram)[:, [one, one, target], [one, target, target]].T

    def work(self) -> float:
        return 1e3 * self.encoding.size**2

    def squared_errors(self, index: Ints, weights: Floats, cells: Sequence[int]) -> tuple[Floats, Floats]:
        sums = self.moments.total(cells)
        if isinstance(sums, Double):
            products = (sums.take(index, 0).take(index, 1) @ weights) * weights
            return np.maximum(rounded(np.ones((1, len(index))) @ products)[0], 0.0), np.zeros(weights.shape[1])
        rounding = 4 * EPS * (sums.diagonal()[index] @ np.square(weights))
        if 2 * len(index) > len(sums):  # cheaper to spread the weights than to gather the matrix
            index, weights = np.arange(len(sums)), _spread(index, weights, len(sums))
        else:
            sums = sums.take(index, 0).take(index, 1)
        return np.maximum(np.einsum("ij,ij->j", sums @ weights, weights), 0.0), rounding

    def train(self, columns: Columns, view: View, cells: Sequence[int], shared: Statistics | None = None) -> Training:
        sums, one = self.moments.total(cells), len(self.shift)
        index, shift = self.layout(columns)
        rounding = resolution(sums)
        raw_sums, weight, mean = rounded(sums)[one].copy(), sums[one, one], sums[one][index]
        fill = mean / weight if shared is None else shared.fill
        empty = np.zeros(len(index), dtype=bool)
        if self.encoding.gaps and len(gappy := np.flatnonzero(columns.gap >= 0)):
            gaps = columns.gap[gappy]
            known = weight - sums[one][gaps]
            empty[gappy] = rounded(known) <= rounding * rounded(weight)
            if shared is None:
                fill[gappy] = mean[gappy] / (known + empty[gappy] * rounded(weight))
            mean[gappy] += fill[gappy] * sums[one][gaps]
            sums, index = _filled(sums, index, gappy, gaps, fill[gappy]), np.arange(len(index))
        mean = mean / weight
        centre, level = mean, mean + shift
        if changes := columns.changes(view.form, "stable"):
            sums, index, centre = sums.take(index, 0).take(index, 1), np.arange(len(index)), mean.copy()
            for at, whole_change in changes:
                change = like(sums, whole_change)
                sums[at] = change[1:].T @ sums[at]
                sums[:, at] = (change[1:].T @ sums[:, at].T).T
                centre[at] = (centre[at][None] @ change[1:])[0]
                level[at] = (level[at][None] @ change[1:])[0] + change[0]

        square = sums.diagonal()[index] / weight
        variance, square = rounded(square - centre * centre), rounded(square)
        idle = empty | (variance <= rounding * square)
        lost = variance < LEAST_VARIANCE_SHARE * square
        if (
            not self.final
            and lost.any()
            and lost[np.append(columns.role == NUMBER, columns.design.target is not None)].any()
        ):
            raise NeedsDigits
        scale = inverse_scales(columns, view, variance, rounded(level), idle)
        if shared is not None:
            scale = np.where(scale > 0, shared.inverse_scale, 0.0)
        statistics = Statistics(
            raw_sums,
            float(rounded(weight)),
            int(self.counts[list(cells)].sum()),
            shift,
            fill,
            mean,
            rounded(level),
            np.where(idle, 0.0, variance),
            scale,
        )
        # Rounding of the data, on the uncentred scale; then of double-double sums, on the scale they were taken.
        noise = EPS * scale * (2 * np.sqrt(np.abs(variance) + rounded(level) ** 2) + 32 * np.sqrt(np.abs(square)))
        add = like(centre, np.zeros(len(index))) if columns.design.intercept else level
        if isinstance(sums, Double):
            exact = sums.take(index, 0).take(index, 1) / weight - centre[:, None] * centre[None]
            if not columns.design.intercept:
                exact = exact + add[:, None] * add[None]
            exact = exact * scale[:, None] * scale if view.standardize else Double(*_masked(exact, scale))
            gram = Gram(exact.high[:-1, :-1].copy(), exact.high[-1, :-1].copy(), float(exact.high[-1, -1]))
            return Training(columns, view, statistics, gram, True, noise, exact)
        matrix = np.empty((columns.count, columns.count))
        _centre_and_scale(np.ascontiguousarray(sums), index, weight, centre, add, scale, matrix)
        last = (sums[index[-1]][index] / weight - centre[-1] * centre + add[-1] * add) * (scale[-1] * scale)
        return Training(columns, view, statistics, Gram(matrix, last[:-1], float(last[-1])), self.final, noise)


def _masked(matrix: Double, scale: Floats) -> tuple[Floats, Floats]:
    mask = np.outer(scale, scale)
    return matrix.high * mask, matrix.low * mask


def _filled(sums: Any, index: Ints, gappy: Ints, gaps: Ints, fill: Any) -> Any:
    """The sums of products of `index` columns, once each `gappy` one has gained `fill` times its gap indicator."""
    rows = sums.take(index, 0)
    rows[gappy] += sums.take(gaps, 0) * fill[:, None]
    matrix = rows.take(index, 1)
    matrix[:, gappy] += rows.take(gaps, 1) * fill
    return matrix


def _spread(index: Ints, weights: Floats, size: int) -> Floats:
    full = np.zeros((size, weights.shape[1]))
    if np.bincount(index).max() > 1:
        np.add.at(full, index, weights)
    else:
        full[index] = weights
    return full
