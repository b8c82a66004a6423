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
    """The problem on these cells, or None if the moments are `refinable` and centring needs more digits.

    A `shared` transform supplies the fills and scales.
    """
    sums = moments.total(cells)
    one = columns.encoder.one
    count = columns.count
    weight = sums[one, one]
    raw_means = sums[one] / weight
    known_mean, empty = _known_means(raw_means, columns)
    shift = columns.shifts(moments.shift)
    transform = Transform.centring(columns, coding, shift, raw_means, known_mean, shared.fill if shared else None)

    index = columns.index  # of each column of u'FB in `sums`. Where FB only picks columns, nothing is copied.
    if len(columns.gappy) or columns.changes(coding.form, "stable"):
        sums = transform.to_columns(transform.to_columns(sums).T)
        index = np.arange(len(index))
    mean_square = sums.diagonal()[index] / weight
    variance = rounded(mean_square - transform.centre * transform.centre)
    square = rounded(mean_square)
    cancelled = variance < LEAST_VARIANCE_SHARE * square
    if refinable and cancelled.any() and (cancelled[count:].any() or cancelled[columns.is_number].any()):
        return None
    variance[variance <= resolution(sums) * square] = variance[empty] = 0.0
    transform.set_scales(variance, shared.scale if shared else None)

    # The rounding of the data, on the uncentred scale; then of the sums, on the scale at which they were taken.
    sizes = np.sqrt(variance + transform.level**2)
    noise = EPS * transform.scale * (2 * sizes + 32 * np.sqrt(np.abs(square)))
    rows = sum(map(moments.counts.item, cells))
    total = float(rounded(weight))
    exact = _exact_gram(sums.take(index, 0).take(index, 1) / weight, transform) if isinstance(sums, Double) else None
    matrix = _gram(rounded(sums), index, total, transform) if exact is None else exact.high
    gram = Gram(matrix[:count, :count].copy(), matrix[count:, :count].copy(), matrix.diagonal()[count:])
    return Fold(transform, gram, rows, total, noise, refinable, exact=exact)


def _known_means(raw_means: Reals, columns: Columns) -> tuple[Reals, Ints]:
    """Each column's mean over the rows where it has no gap, and the columns that have no such rows."""
    means = raw_means[columns.index]
    gappy = columns.gappy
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


def _gram(sums: Floats, index: Ints, weight: float, transform: Transform) -> Floats:
    """The scaled covariances of the columns and targets, or with no intercept their mean products."""
    level = transform.level * (not transform.columns.spec.intercept)
    matrix = np.empty((len(index), len(index)))
    _centre_and_scale(
        np.ascontiguousarray(sums), index, weight, rounded(transform.centre), level, transform.scale, matrix
    )
    return matrix


@kernel
def _centre_and_scale(
    sums: Floats, index: Ints, weight: float, centre: Floats, level: Floats, scale: Floats, matrix: Floats
) -> None:
    for i in range(len(index)):
        source = sums[index[i]]
        row = matrix[i]
        for j in range(len(row)):
            row[j] = source[np.uint64(index[j])]
        for j in range(len(row)):
            row[j] = (row[j] * (1.0 / weight) - centre[i] * centre[j] + level[i] * level[j]) * (scale[i] * scale[j])
