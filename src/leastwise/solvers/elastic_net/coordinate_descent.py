"""The elastic net on a `ColumnBlock`, by coordinate descent with Anderson extrapolation.

Minimises |y - Ab|^2 / 2 + sum(l1 |b| + l2 b^2 / 2) within bounds, and stops by the rule in `optimality`, checked on a
residual computed afresh. A sweep costs the non-zeros of its columns: the residual is kept as r + shift * root, so that
centring a sparse column changes only the number `shift`.
"""

import math
from typing import NamedTuple

import numpy as np

from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.jit import fast_kernel
from leastwise.solvers.elastic_net.optimality import (
    ACCEPTABLE,
    coordinate_minimum,
    kkt_tolerance,
    kkt_violation,
)
from leastwise.solvers.problem import Penalty
from leastwise.solvers.rows.block import ColumnBlock
from leastwise.solvers.rows.store import compressed

MEMORY = 5
"""Sweeps between extrapolations."""
QUICK = 40
"""An ACCEPTABLE KKT ratio within this many sweeps shows a well-conditioned problem, whose error is then as small."""
LOOK, MOVE_NON_ZEROS, MOVE_ALL = np.arange(3)  # for each plain integer, Numba would compile the sweep again


class BlockArrays(NamedTuple):
    """A = [dense', sparse - root mean'], where the sparse part is CSC. `mean` is 0 for the dense columns."""

    dense: Floats
    starts: Ints
    indices: Ints
    values: Floats
    mean: Floats
    root: Floats


class SweepState(NamedTuple):
    """An entry for each column."""

    coef: Floats
    step: Floats
    """A proposed change to `coef`."""
    curvature: Floats
    """G_jj."""
    factor: Floats
    low: Floats
    high: Floats


def descent_path(
    block: ColumnBlock,
    target: Floats,
    diagonal: Floats,
    alphas: Floats,
    l1_ratio: float,
    penalty: Penalty,
    start: Floats,
    sweeps: int,
    forcing: float = 0.0,
) -> tuple[Floats, float]:
    """The coefficients, a row for each alpha, and the worst KKT ratio.

    Each alpha gets at most `sweeps` sweeps, and stops early once its KKT ratio has fallen to `forcing` times the first.
    """
    if block.sparse is None:
        sparse: tuple[Ints, Ints, Floats] = np.zeros(1, np.uintp), np.empty(0, np.uint32), np.empty(0)
    else:
        sparse = compressed(block.sparse)
    columns = BlockArrays(block.dense, *sparse, np.append(np.zeros(len(block.dense)), block.mean), block.root)
    state = SweepState(*np.array([start, start, diagonal, penalty.factor, penalty.low, penalty.high], np.float64))
    coefs = np.empty((len(alphas), len(start)))
    worst = 0.0
    history = np.empty((MEMORY + 1, len(start)))
    system = np.empty((MEMORY, MEMORY + 1))
    residual, change = np.empty((2, len(target)))
    for index, alpha in enumerate(alphas):
        l1 = float(alpha * l1_ratio)
        l2 = float(alpha * (1 - l1_ratio))
        ratio = _descend(columns, target, state, l1, l2, sweeps, forcing, history, system, residual, change)
        coefs[index] = state.coef
        worst = max(worst, ratio)
    return coefs, worst


@fast_kernel
def _multiply(columns: BlockArrays, coef: Floats, out: Floats) -> None:
    """out = A @ coef."""
    dense, starts, indices, values, mean, root = columns
    shift = 0.0
    for j in range(len(coef)):
        shift += mean[j] * coef[j]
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
    columns: BlockArrays, state: SweepState, residual: Floats, l1: float, l2: float, magnitude: float, mode: np.intp
) -> float:
    """Visit the columns in turn, and give the worst KKT ratio met on the way."""
    dense, starts, indices, values, mean, root = columns
    shift = ratio = 0.0
    for j in range(len(state.coef)):
        b = state.coef[j]
        if b == 0 and mode == MOVE_NON_ZEROS:
            continue
        first = last = starts[0]
        gradient = shift * mean[j]
        if j < len(dense):
            for i in range(len(residual)):
                gradient += dense[j, i] * residual[i]
        else:
            first, last = starts[j - len(dense)], starts[j - len(dense) + 1]
            for k in range(first, last):
                gradient += values[k] * residual[indices[k]]
        factor = state.factor[j]
        curvature = state.curvature[j]
        low = state.low[j]
        high = state.high[j]
        violation = abs(kkt_violation(gradient, b, l1 * factor, l2 * factor, low, high))
        allowed = kkt_tolerance(l1 * factor + l2 * factor * abs(b), math.sqrt(curvature), magnitude)
        if violation > ratio * allowed:
            ratio = violation / allowed
        if mode != LOOK and violation > 0.5 * allowed:
            state.coef[j] = coordinate_minimum(gradient, b, curvature, l1 * factor, l2 * factor, low, high)
            change = state.coef[j] - b
            shift += change * mean[j]
            if j < len(dense):
                for i in range(len(residual)):
                    residual[i] -= change * dense[j, i]
            for k in range(first, last):
                residual[indices[k]] -= change * values[k]
    for i in range(len(residual)):
        residual[i] += shift * root[i]
    return ratio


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
    step[:] = 0.0
    for a in range(MEMORY - 1):
        share = system[a, MEMORY] / system[a, a] / total
        for j in range(len(step)):
            step[j] += share * (history[a + 1, j] - history[MEMORY, j])


@fast_kernel
def _try_step(columns: BlockArrays, state: SweepState, residual: Floats, change: Floats, l1: float, l2: float) -> None:
    """Take the step, cut short for each coefficient at 0 and at its bounds, if that lowers the objective."""
    rise = 0.0
    for j in range(len(state.coef)):
        b = state.coef[j]
        low = state.low[j]
        high = state.high[j]
        moved = b + state.step[j]
        moved = moved if moved * b > 0 else 0.0
        moved = min(max(moved, low), high)
        state.step[j] = moved - b
        rise += state.factor[j] * (moved - b) * ((l1 if b > 0 else -l1) + l2 * (moved + b) / 2)
    _multiply(columns, state.step, change)
    for i in range(len(residual)):
        rise += change[i] * (change[i] / 2 - residual[i])
    if rise < 0:
        for j in range(len(state.coef)):
            moved = state.coef[j] + state.step[j]
            low = state.low[j]
            high = state.high[j]
            state.coef[j] = min(max(moved, low), high)
        for i in range(len(residual)):
            residual[i] -= change[i]


@fast_kernel
def _descend(
    columns: BlockArrays,
    target: Floats,
    state: SweepState,
    l1: float,
    l2: float,
    limit: int,
    forcing: float,
    history: Floats,
    system: Floats,
    residual: Floats,
    change: Floats,
) -> float:
    """Solve for one alpha in about `limit` sweeps at most, and give the KKT ratio. The last four arrays are room."""
    coef = state.coef
    sweeps = 0
    ratio = math.inf
    enough = 0.0
    while True:
        _multiply(columns, coef, residual)
        magnitude = 0.0
        for i in range(len(residual)):
            residual[i] = target[i] - residual[i]
            magnitude += target[i] * target[i]
        magnitude = math.sqrt(magnitude)
        for j in range(len(coef)):
            magnitude += math.sqrt(state.curvature[j]) * abs(coef[j])
        goal = ACCEPTABLE if sweeps <= QUICK else 1.0
        if sweeps:
            ratio = _sweep(columns, state, residual, l1, l2, magnitude, LOOK)
            if ratio <= goal or sweeps >= limit:
                return ratio
        phase = 0
        for _ in range(200):  # then the residual is computed afresh
            ratio = _sweep(columns, state, residual, l1, l2, magnitude, MOVE_NON_ZEROS if phase else MOVE_ALL)
            sweeps += 1
            enough = forcing * ratio if sweeps == 1 else enough
            if ratio <= enough and not phase:
                return ratio
            if ratio <= (ACCEPTABLE if sweeps <= QUICK else 1.0):
                break
            for j in range(len(coef)):
                history[phase, j] = coef[j]
            phase += 1
            if phase > MEMORY:
                _extrapolate(history, system, state.step)
                _try_step(columns, state, residual, change, l1, l2)
                phase = 0
