"""Natural cubic splines and Fourier waves, one output row for each column of the basis."""

from collections.abc import Sequence

import numpy as np

from leastwise.runtime.arrays import Floats


def spline_columns(x: Floats, knot_list: Sequence[float]) -> Floats:
    """The natural cubic splines that are 1 at one knot and 0 at the others, for every knot but the first.

    A coefficient is therefore the curve's height at its knot, above its height at the first.
    """
    knots = np.array(knot_list)
    steps = np.diff(knots)
    heights = np.eye(len(knots))
    slopes = np.diff(heights, axis=0) / steps[:, None]
    bands = np.diag(2 * (steps[:-1] + steps[1:])) + np.diag(steps[1:-1], 1) + np.diag(steps[1:-1], -1)
    bends = np.zeros_like(heights)  # second derivatives, which are 0 at both ends
    if len(knots) > 2:
        bends[1:-1] = np.linalg.solve(bands, 6 * np.diff(slopes, axis=0))
    piece = np.clip(np.searchsorted(knots, x) - 1, 0, len(steps) - 1)
    step = steps[piece]
    t = (x - knots[piece]) / step
    inside = np.clip(t, 0, 1)

    def bow(s: Floats, s_inside: Floats) -> Floats:  # s^3 - s, continued as a straight line past the ends
        return (s_inside * s_inside * (3 * s - 2 * s_inside) - s) * (step * step / 6)

    left, right = bow(1 - t, 1 - inside), bow(t, inside)
    out = np.empty((len(steps), len(x)))
    for row, (height, bend) in enumerate(zip(heights.T[1:], bends.T[1:], strict=True)):
        out[row] = height[piece] * (1 - t) + height[piece + 1] * t + bend[piece] * left + bend[piece + 1] * right
    return out


def fourier_columns(x: Floats, period: float, harmonics: int) -> Floats:
    """sin and cos of each harmonic. Their zeros are exact, so a wave that the data cannot see is a zero column."""
    out = np.empty((2 * harmonics, len(x)))
    for index in range(harmonics):
        turn = np.mod(np.mod(x, period) * (index + 1), period) / period
        out[2 * index] = np.where(np.mod(turn, 0.5) == 0, 0.0, np.sin(2 * np.pi * turn))
        out[2 * index + 1] = np.where(np.mod(turn, 0.5) == 0.25, 0.0, np.cos(2 * np.pi * turn))
    return out
