"""A fold's Gram matrix from the moments of its cells: G = T' M T."""

from collections.abc import Sequence

import numpy as np

from leastwise.data.moments.moments import Moments, resolution
from leastwise.designs.columns import Columns
from leastwise.designs.transform import Coding, Transform
from leastwise.fitters.fold import Fold
from leastwise.runtime.arrays import EPS, Floats, Ints
from leastwise.runtime.double import Double, Reals, like, rounded
from leastwise.runtime.jit import kernel
from leastwise.solvers.problem import Gram

LEAST_VARIANCE_SHARE = 1e-4
"""Below this share of the shifted mean square, centring in double precision costs too many digits."""


def fold_from_moments(
    moments: Moments, cells: Sequence[int], columns: Columns, coding: Coding, shared: Transform | None, refinable: bool
) -> Fold | None:
    """`shared` supplies the fills and scales. None if the moments are `refinable` and centring needs more digits."""
    sums, one, count = moments.total(cells), columns.encoder.one, columns.count
    weight = sums[one, one]
    raw_means = sums[one] / weight
    known_mean, empty = _known_means(raw_means, columns)
    shift = columns.shifts(moments.shift)
    transform = Transform.centring(columns, coding, shift, raw_means, known_mean, shared.fill if shared else None)

    index = columns.index  # of each column of u'FB in `sums`. Where FB only picks columns, nothing is copied.
    if len(columns.gappy) or columns.changes(coding.form, "stable"):
        sums, index = transform.to_columns(transform.to_columns(sums).T), np.arange(len(index))
    mean_square = sums.diagonal()[index] / weight
    variance, square = rounded(mean_square - transform.centre * transform.centre), rounded(mean_square)
    cancelled = variance < LEAST_VARIANCE_SHARE * square
    if refinable and cancelled.any() and (cancelled[count:].any() or cancelled[columns.is_number].any()):
        return None
    variance[variance <= resolution(sums) * square] = variance[empty] = 0.0
    transform.set_scales(variance, shared.scale if shared else None)

    # The rounding of the data, on the uncentred scale; then of the sums, on the scale at which they were taken.
    sizes = np.sqrt(variance + transform.level**2)
    noise = EPS * transform.scale * (2 * sizes + 32 * np.sqrt(np.abs(square)))
    rows = sum(map(moments.counts.item, cells))
    if isinstance(sums, Double):
        exact = _exact_gram(sums.take(index, 0).take(index, 1) / weight, transform)
        matrix = exact.high
        gram = Gram(matrix[:count, :count].copy(), matrix[count:, :count].copy(), matrix.diagonal()[count:].copy())
        return Fold(transform, gram, rows, float(rounded(weight)), noise, exact=exact)
    return Fold(transform, _gram(sums, index, float(rounded(weight)), transform), rows, float(weight), noise, refinable)


def _known_means(raw_means: Reals, columns: Columns) -> tuple[Reals, Ints]:
    """Each column's mean over the rows where it has no gap, and the columns that have no such rows."""
    means, gappy = raw_means[columns.index], columns.gappy
    if not len(gappy):
        return means, gappy
    known_share = 1 - raw_means[columns.gap[gappy]]
    empty = rounded(known_share) <= resolution(raw_means)
    means[gappy] = means[gappy] / (known_share + empty)
    return means, gappy[empty]


def _exact_gram(products: Double, transform: Transform) -> Double:
    centre = transform.centre
    gram = products - centre[:, None] * centre[None]
    if not transform.columns.spec.intercept:
        level = like(gram, transform.exact_level)
        gram = gram + level[:, None] * level[None]
    return gram * transform.scale[:, None] * transform.scale


def _gram(sums: Floats, index: Ints, weight: float, transform: Transform) -> Gram:
    """The covariances, or with no intercept the mean products about the data's 0."""
    count, targets = transform.columns.count, len(transform.columns.spec.targets)
    centre, scale = rounded(transform.centre), transform.scale
    level = np.zeros(len(index)) if transform.columns.spec.intercept else transform.level
    matrix, crosses, spreads = np.empty((count, count)), np.empty((targets, count)), np.empty(targets)
    _centre_and_scale(np.ascontiguousarray(sums), index, weight, centre, level, scale, matrix, crosses, spreads)
    return Gram(matrix, crosses, spreads)


@kernel
def _centre_and_scale(
    sums: Floats,
    index: Ints,
    weight: float,
    centre: Floats,
    level: Floats,
    scale: Floats,
    matrix: Floats,
    crosses: Floats,
    spreads: Floats,
) -> None:
    count = len(matrix)
    for i in range(len(index)):
        source, row = sums[index[i]], matrix[i] if i < count else crosses[i - count]
        for j in range(count):
            row[j] = source[np.uint64(index[j])]
        for j in range(count):
            row[j] = (row[j] * (1.0 / weight) - centre[i] * centre[j] + level[i] * level[j]) * (scale[i] * scale[j])
        if i >= count:
            spreads[i - count] = (source[index[i]] / weight - centre[i] * centre[i] + level[i] * level[i]) * scale[i]
