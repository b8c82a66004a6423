"""The elastic net on a `ColumnBlock`, by coordinate descent with Anderson extrapolation.

Minimises |y - Ab|^2 / 2 + sum(l1 |b| + l2 b^2 / 2) within bounds, and stops by the rule in `optimality`, checked on a
residual computed afresh. A sweep costs the non-zeros of its columns: the residual is kept as r + shift * root, so that
centring a sparse column changes only the number `shift`.
"""

import math

import numpy as np

from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.jit import fast_kernel
from leastwise.solvers.elastic_net.optimality import GRACE, TOLERANCE, allowance, coordinate_minimum, pull, trend
from leastwise.solvers.problem import Penalty
from leastwise.solvers.rows.block import ColumnBlock
from leastwise.solvers.rows.store import compressed

MEMORY = 5
"""Sweeps between extrapolations."""
QUICK = 40
"""Reaching GRACE within this many sweeps shows a well-conditioned problem, whose error is as small as its pulls."""

# Rows of the table that the kernels share, with an entry for each column.
COEF, CURVATURE, MEAN, FACTOR, LOW, HIGH, STEP = range(7)
LOOK, MOVE_NON_ZEROS, MOVE_ALL = np.arange(3)  # for each plain integer, Numba would compile the sweep again

Columns = tuple[Floats, Ints, Ints, Floats]
"""The dense columns, then the starts, row numbers and values of the sparse ones."""


def descent_path(
    block: ColumnBlock,
    target: Floats,
    diagonal: Floats,
    alphas: Floats,
    l1_ratio: float,
    penalty: Penalty,
    start: Floats,
    slope: Floats,
    sweeps: int,
) -> tuple[Floats, float]:
    """The coefficients, a row for each alpha, and the worst pull as a multiple of its allowance.

    `start + slope` is a guess at the first solution. Each alpha gets at most `sweeps` sweeps.
    """
    sparse = block.sparse
    if sparse is None:
        parts: tuple[Ints, Ints, Floats] = np.zeros(1, np.uintp), np.empty(0, np.uint32), np.empty(0)
    else:
        parts = compressed(sparse)
    table = np.zeros((STEP + 1, len(start)))
    table[COEF], table[CURVATURE], table[MEAN, len(block.dense) :], table[STEP] = start, diagonal, block.mean, slope
    table[FACTOR], table[LOW], table[HIGH] = penalty.factor, penalty.low, penalty.high
    coefs, worst = np.empty((len(alphas), len(start))), 0.0
    history, work = np.empty((MEMORY + 1, len(start))), np.empty((2, len(target)))
    for index, alpha in enumerate(alphas):
        if index:
            before = coefs[index - 2] if index > 1 else start
            table[STEP] = (coefs[index - 1] - before) * trend(alphas, index)
        excess = _descend(
            (block.dense, *parts), block.root, target, table, float(alpha * l1_ratio), float(alpha * (1 - l1_ratio)),
            sweeps, history, np.empty((MEMORY, MEMORY + 1)), work,
        )  # fmt: skip
        coefs[index], worst = table[COEF], max(worst, excess)
    return coefs, worst


@fast_kernel
def _multiply(columns: Columns, root: Floats, table: Floats, coef: Floats, out: Floats) -> None:
    """out = A @ coef."""
    dense, starts, indices, values = columns
    shift = 0.0
    for j in range(len(coef)):
        shift += table[MEAN, j] * coef[j]
    for i in range(len(out)):
        out[i] = -shift * root[i]
    for j in range(len(coef)):
        b = coef[j]
        if b == 0:
            continue
        if j < len(dense):
            for i in range(len(out)):
                out[i] += b * dense[j, i]
        else:
            for k in range(starts[j - len(dense)], starts[j - len(dense) + 1]):
                out[indices[k]] += b * values[k]


@fast_kernel
def _sweep(
    columns: Columns, root: Floats, table: Floats, residual: Floats, l1: float, l2: float, size: float, mode: np.intp
) -> float:
    """Visit the columns in turn, and give the worst pull met as a multiple of its allowance."""
    dense, starts, indices, values = columns
    shift = excess = 0.0
    for j in range(table.shape[1]):
        b = table[COEF, j]
        if b == 0 and mode == MOVE_NON_ZEROS:
            continue
        first = last = starts[0]
        gradient = shift * table[MEAN, j]
        if j < len(dense):
            for i in range(len(residual)):
                gradient += dense[j, i] * residual[i]
        else:
            first, last = starts[j - len(dense)], starts[j - len(dense) + 1]
            for k in range(first, last):
                gradient += values[k] * residual[indices[k]]
        factor, curvature, low, high = table[FACTOR, j], table[CURVATURE, j], table[LOW, j], table[HIGH, j]
        force = abs(pull(gradient, b, l1 * factor, l2 * factor, low, high))
        allowed = allowance(l1 * factor, l2 * factor * abs(b), math.sqrt(curvature), size, TOLERANCE)
        if force > excess * allowed:
            excess = force / allowed
        if mode != LOOK and force > 0.5 * allowed:
            table[COEF, j] = coordinate_minimum(gradient, b, curvature, l1 * factor, l2 * factor, low, high)
            change = table[COEF, j] - b
            shift += change * table[MEAN, j]
            if j < len(dense):
                for i in range(len(residual)):
                    residual[i] -= change * dense[j, i]
            for k in range(first, last):
                residual[indices[k]] -= change * values[k]
    for i in range(len(residual)):
        residual[i] += shift * root[i]
    return excess


@fast_kernel
def _extrapolate(history: Floats, system: Floats, step: Floats) -> None:
    """The step from the last iterate to the affine combination of iterates whose combined change is least."""
    for a in range(MEMORY):
        for b in range(a, MEMORY):
            product = 0.0
            for j in range(len(step)):
                product += (history[a + 1, j] - history[a, j]) * (history[b + 1, j] - history[b, j])
            system[a, b] = system[b, a] = product
        system[a, a] *= 1 + 1e-12
        system[a, MEMORY] = 1.0
    for a in range(MEMORY):  # Gauss-Jordan, which needs no pivoting on a positive definite matrix
        for b in range(MEMORY):
            multiple = system[b, a] / system[a, a] if b != a else 0.0
            for k in range(MEMORY + 1):
                system[b, k] -= multiple * system[a, k]
    total = 0.0
    for a in range(MEMORY):
        total += system[a, MEMORY] / system[a, a]
    for j in range(len(step)):
        step[j] = 0.0
    for a in range(MEMORY - 1):
        share = system[a, MEMORY] / system[a, a] / total
        for j in range(len(step)):
            step[j] += share * (history[a + 1, j] - history[MEMORY, j])


@fast_kernel
def _try_step(columns: Columns, root: Floats, table: Floats, work: Floats, l1: float, l2: float) -> None:
    """Take the step, cut short for each coefficient at 0 and at its bounds, if that lowers the objective."""
    residual, change = work[0], work[1]
    rise = 0.0
    for j in range(table.shape[1]):
        b, low, high = table[COEF, j], table[LOW, j], table[HIGH, j]
        moved = b + table[STEP, j]
        moved = moved if moved * b > 0 else 0.0
        moved = low if moved < low else high if moved > high else moved
        table[STEP, j] = moved - b
        rise += table[FACTOR, j] * (moved - b) * ((l1 if b > 0 else -l1) + l2 * (moved + b) / 2)
    _multiply(columns, root, table, table[STEP], change)
    for i in range(len(residual)):
        rise += change[i] * (change[i] / 2 - residual[i])
    if rise < 0:
        for j in range(table.shape[1]):
            moved, low, high = table[COEF, j] + table[STEP, j], table[LOW, j], table[HIGH, j]
            table[COEF, j] = low if moved < low else high if moved > high else moved
        for i in range(len(residual)):
            residual[i] -= change[i]


@fast_kernel
def _descend(
    columns: Columns,
    root: Floats,
    target: Floats,
    table: Floats,
    l1: float,
    l2: float,
    limit: int,
    history: Floats,
    system: Floats,
    work: Floats,
) -> float:
    coef, residual = table[COEF], work[0]
    sweeps, excess = 0, math.inf
    while True:
        _multiply(columns, root, table, coef, residual)
        size = 0.0
        for i in range(len(residual)):
            residual[i] = target[i] - residual[i]
            size += target[i] * target[i]
        size = math.sqrt(size)
        for j in range(len(coef)):
            size += math.sqrt(table[CURVATURE, j]) * abs(coef[j])
        goal = GRACE if sweeps <= QUICK else 1.0
        if sweeps:
            excess = _sweep(columns, root, table, residual, l1, l2, size, LOOK)
            if excess <= goal or sweeps >= limit:
                return excess
        else:
            _try_step(columns, root, table, work, l1, l2)
        phase = 0
        for _ in range(200):  # then the residual is computed afresh
            excess = _sweep(columns, root, table, residual, l1, l2, size, MOVE_NON_ZEROS if phase else MOVE_ALL)
            sweeps += 1
            if excess <= (GRACE if sweeps <= QUICK else 1.0):
                break
            for j in range(len(coef)):
                history[phase, j] = coef[j]
            phase += 1
            if phase > MEMORY:
                _extrapolate(history, system, table[STEP])
                _try_step(columns, root, table, work, l1, l2)
                phase = 0
