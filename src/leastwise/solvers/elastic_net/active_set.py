"""The elastic net on a Gram matrix, by an active-set Newton method with coordinate descent for easy stretches.

Minimises b'Gb / 2 - c'b + sum(l1 |b| + l2 b^2 / 2) within bounds, and stops by the rule in `optimality`.

Once it is known which coefficients are free (not 0, not on a bound) and what their signs are, the objective is a
quadratic, and one solve with a Cholesky factor minimises it however ill-conditioned it is. The free set changes
little from one alpha to the next, so the factor is updated, not rebuilt. Each round admits the columns that are pulled
away from 0 or a bound, minimises while dropping those that run into one, and recomputes the gradient from scratch.
"""

import math
from typing import Any

import numpy as np

from leastwise.runtime.arrays import EPS, Floats, Ints
from leastwise.runtime.jit import fast_kernel
from leastwise.solvers.elastic_net import cholesky
from leastwise.solvers.elastic_net.optimality import GRACE, TOLERANCE, allowance, coordinate_minimum, pull
from leastwise.solvers.problem import Gram, Penalty

ROUNDS = 200
"""Newton rounds allowed for one alpha. Two or three are usual."""
JITTER = 16 * EPS
"""Added to the factor's diagonal, relatively. On a singular free set the step then runs along the null direction
until a coefficient reaches 0. The gradient never includes it, so it does not bias the answer."""
STAGE, STAGE_TOLERANCE = 0.5, 0.02
"""A long way down in alpha is taken in loosely solved stages, which keeps the free set small."""
ZERO: Any = np.intp(0)  # given a plain 0, Numba would compile a callee for that literal and then again for any integer

# Rows of the table that the kernels share, with an entry for each column of G.
COEF, GRADIENT, FACTOR, LOW, HIGH, SD, ALLOWED, SIGN, RIDGE, ADDED, EARLIER, FORECAST = range(12)
# Further rows, with an entry for each position in the factor.
RESIDUAL, SOLVED, DIRECTION, IMAGE, REACH, SPARE = range(12, 18)


def gram_path(gram: Gram, alphas: Floats, l1_ratio: float, penalty: Penalty, start: Floats) -> tuple[Floats, float]:
    """The coefficients, a row for each alpha, and the worst pull as a multiple of its allowance.

    `start` is within the bounds, and the bounds hold any all-zero column at 0.
    """
    columns = len(start)
    table = np.zeros((SPARE + 1, columns))
    table[COEF], table[FACTOR], table[LOW], table[HIGH] = start, penalty.factor, penalty.low, penalty.high
    coefs = np.empty((len(alphas), columns))
    excess = _follow(
        np.require(gram.matrix, np.float64, ["C", "W"]),
        np.array(gram.cross, np.float64),
        math.sqrt(max(gram.spread, 0.0)),
        np.array(alphas, np.float64),
        float(l1_ratio),
        table,
        cholesky.empty_factor(columns),
        np.empty(columns, np.uintp),
        np.empty(columns, np.uintp),
        coefs,
    )
    return coefs, excess


@fast_kernel
def _refresh(matrix: Floats, cross: Floats, table: Floats, used: Ints) -> None:
    """gradient = c - Gb, four rows of G at a time."""
    coef, gradient = table[COEF], table[GRADIENT]
    count = 0
    for j in range(len(cross)):
        gradient[j] = cross[j]
        used[count] = j
        count += coef[j] != 0
    for i in range(0, count, 4):
        j0 = used[i]
        j1, b1 = (used[i + 1], coef[used[i + 1]]) if i + 1 < count else (j0, 0.0)
        j2, b2 = (used[i + 2], coef[used[i + 2]]) if i + 2 < count else (j0, 0.0)
        j3, b3 = (used[i + 3], coef[used[i + 3]]) if i + 3 < count else (j0, 0.0)
        b0 = coef[j0]
        for j in range(len(cross)):
            gradient[j] -= b0 * matrix[j0, j] + b1 * matrix[j1, j] + b2 * matrix[j2, j] + b3 * matrix[j3, j]


@fast_kernel
def _check(table: Floats, l1: float, l2: float, tolerance: float, target_sd: float) -> tuple[float, int]:
    """Set each allowance. Give the worst pull as a multiple of it, and how many columns are non-zero or pulled."""
    size = target_sd
    for j in range(table.shape[1]):
        size += table[SD, j] * abs(table[COEF, j])
    excess, busy = 0.0, 0
    for j in range(table.shape[1]):
        b, factor = table[COEF, j], table[FACTOR, j]
        allowed = allowance(l1 * factor, l2 * factor * abs(b), table[SD, j], size, tolerance)
        table[ALLOWED, j] = allowed
        force = abs(pull(table[GRADIENT, j], b, l1 * factor, l2 * factor, table[LOW, j], table[HIGH, j]))
        busy += (b != 0) | (force > allowed)
        if force > excess * allowed:
            excess = force / allowed
    return (excess if size < math.inf else math.inf), busy


@fast_kernel
def _sweep(matrix: Floats, table: Floats, l1: float, l2: float) -> None:
    """One pass of coordinate descent that keeps the gradient up to date."""
    gradient = table[GRADIENT]
    for j in range(len(gradient)):
        b, factor, low, high = table[COEF, j], table[FACTOR, j], table[LOW, j], table[HIGH, j]
        if abs(pull(gradient[j], b, l1 * factor, l2 * factor, low, high)) > 0.5 * table[ALLOWED, j]:
            table[COEF, j] = coordinate_minimum(gradient[j], b, matrix[j, j], l1 * factor, l2 * factor, low, high)
            change = table[COEF, j] - b
            for k in range(len(gradient)):
                gradient[k] -= change * matrix[j, k]


@fast_kernel
def _admit(table: Floats, order: Ints, size: int, l1: float, l2: float, trend: float) -> int:
    """Append to `order` the free columns, and those that the gradient will pull free if it keeps its `trend`."""
    for j in range(table.shape[1]):
        if table[SIGN, j] == 0:
            b, factor, low, high = table[COEF, j], table[FACTOR, j], table[LOW, j], table[HIGH, j]
            forecast = table[GRADIENT, j] + trend * table[FORECAST, j]
            force = pull(forecast, b, l1 * factor, l2 * factor, low, high)
            if abs(force) > table[ALLOWED, j] or (b != 0 and low < b < high):
                table[SIGN, j] = 1.0 if (b if b != 0 else force) > 0 else -1.0
                order[size] = j
                size += 1
    return size


@fast_kernel
def _edge(table: Floats, j: int, heading: float, l1: float) -> float:
    """Where a free coefficient that moves along `heading` stops being free."""
    bound = table[HIGH, j] if heading > 0 else table[LOW, j]
    sign = table[SIGN, j]
    return 0.0 if (l1 * table[FACTOR, j] > 0) & (sign * heading < 0) & (sign * bound < 0) else bound


@fast_kernel
def _minimise(upper: Floats, order: Ints, size: int, table: Floats, l1: float, l2: float) -> tuple[int, int]:
    """Minimise over the free columns, dropping those that reach an edge. Give the new size and the extra steps taken.

    The factor M may hold an earlier, larger l2 than the Hessian H does. It then preconditions conjugate gradients,
    which need no product with G because H = M - diag(stale), and M times the direction follows its own recurrence.
    """
    residual, solved, direction, image = table[RESIDUAL], table[SOLVED], table[DIRECTION], table[IMAGE]
    for i in range(size):
        j = order[i]
        residual[i] = table[GRADIENT, j] - table[FACTOR, j] * (l2 * table[COEF, j] + l1 * table[SIGN, j])
    previous, extra = math.inf, 0
    while size > 0 and extra < 50:
        for i in range(size):
            solved[i] = residual[i]
        cholesky.solve(upper, size, solved)
        energy = 0.0
        for i in range(size):
            energy += residual[i] * solved[i]
        if not energy > 0:
            break
        carry, curvature, nearest = energy / previous, 0.0, math.inf
        for i in range(size):
            j = order[i]
            heading = direction[i] = solved[i] + carry * direction[i]
            image[i] = residual[i] + carry * image[i]
            solved[i] = image[i] - (table[RIDGE, j] - l2) * table[FACTOR, j] * heading  # H times the direction
            curvature += heading * solved[i]
            reach = abs((_edge(table, j, heading, l1) - table[COEF, j]) / heading) if heading != 0 else math.inf
            table[REACH, i] = reach
            nearest = reach if reach < nearest else nearest
        step = energy / curvature if energy < nearest * curvature else nearest
        previous, settled = energy, True
        for i in range(size):
            table[COEF, order[i]] += step * direction[i]
            residual[i] -= step * solved[i]
            settled &= abs(residual[i]) <= 0.5 * table[ALLOWED, order[i]]
        if nearest > step * (1 + 4 * EPS):
            if settled:
                break
            extra += 1
            continue
        previous = math.inf
        for i in range(size - 1, -1, -1):
            if table[REACH, i] <= step * (1 + 4 * EPS):
                j = order[i]
                table[COEF, j] = _edge(table, j, direction[i], l1)
                table[SIGN, j] = 0.0
                cholesky.delete(upper, size, i, table[SPARE])
                size -= 1
                for later in range(i, size):
                    order[later], residual[later] = order[later + 1], residual[later + 1]
    return size, extra


@fast_kernel
def _entry_level(table: Floats) -> float:
    """The largest l1 at which a penalised coefficient would leave 0."""
    level = 0.0
    for j in range(table.shape[1]):
        if table[COEF, j] == 0 and table[FACTOR, j] > 0:
            force = abs(pull(table[GRADIENT, j], 0.0, 0.0, 0.0, table[LOW, j], table[HIGH, j]))
            if force > level * table[FACTOR, j]:
                level = force / table[FACTOR, j]
    return level


@fast_kernel
def _follow(
    matrix: Floats,
    cross: Floats,
    target_sd: float,
    alphas: Floats,
    l1_ratio: float,
    table: Floats,
    upper: Floats,
    order: Ints,
    used: Ints,
    coefs: Floats,
) -> float:
    """Fill `coefs` along the path, choosing at each alpha between sweeps and Newton rounds by their expected cost."""
    columns = len(cross)
    _refresh(matrix, cross, table, used)
    for j in range(columns):
        table[SD, j] = math.sqrt(abs(matrix[j, j]))
        table[EARLIER, j] = table[GRADIENT, j]
    size = held = stale_steps = index = ZERO
    jitter, sweeps_per_digit, factored_l2, worst = JITTER, 2.5, 0.0, 0.0
    last = before_last = math.inf
    while index < len(alphas):
        alpha, tolerance, ahead = alphas[index], TOLERANCE, len(alphas) - index
        if alpha * l1_ratio > 0 and alpha < STAGE * last:
            level = _entry_level(table) / l1_ratio
            stage = STAGE * (level if level < last else last)
            if STAGE * stage > alpha:
                alpha, tolerance, ahead = stage, STAGE_TOLERANCE, 1
        l1, l2 = alpha * l1_ratio, alpha * (1 - l1_ratio)
        trend = (last - alpha) / (before_last - last)  # the lasso's gradient is piecewise linear in alpha
        trend = trend if 0 < trend < 2 else 0.0
        excess, busy = _check(table, l1, l2, tolerance, target_sd)

        # Costs are counted in sweeps, and a factorisation is shared among the alphas ahead.
        factoring = (busy - held * (held / (busy + 1.0)) ** 2) / ahead + (0.1 * busy if l2 > 0 else 0.0)
        newton = 3 + busy * (factoring / 25 + (8 if l2 > 0 else 3)) / columns
        digits = -math.log10(tolerance)
        if excess > 1 and sweeps_per_digit * digits < newton:
            sweeps = 0
            while excess > 1 and sweeps < 2 * newton:
                _sweep(matrix, table, l1, l2)
                excess, busy = _check(table, l1, l2, tolerance, target_sd)
                sweeps += 1
            sweeps_per_digit = sweeps / digits * (2 if excess > 1 else 1)
            for i in range(size):
                table[SIGN, order[i]] = 0.0
            size, held, trend = 0, 0, 0.0
            _refresh(matrix, cross, table, used)
            excess, busy = _check(table, l1, l2, tolerance, target_sd)

        least, idle = math.inf, 0
        for _ in range(ROUNDS):
            # Rounding can leave G slightly indefinite, and chasing the last digits would then run off along a null
            # direction. A jitter that had to grow measures that rounding.
            idle += 0.5 * least < excess <= GRACE * jitter / JITTER
            least = excess if excess < least else least
            if excess <= 1 or idle > 2:
                break
            size = _admit(table, order, size, l1, l2, trend)
            if factored_l2 > l2 and (factored_l2 > 8 * l2 or stale_steps > 8 + size // 16):
                held = 0
            while held < size and jitter < 1:
                if held == 0:
                    factored_l2, stale_steps = l2, 0
                for i in range(held, size):
                    j = order[i]
                    table[RIDGE, j] = l2
                    table[ADDED, j] = l2 * table[FACTOR, j] + jitter * matrix[j, j]
                if cholesky.extend(upper, order, held, size, matrix, table[ADDED]):
                    held = size
                else:
                    held, jitter = 0, 8 * jitter
            if held < size:  # G is not a Gram matrix at all: it overflowed
                break
            size, extra = _minimise(upper, order, size, table, l1, l2)
            held, stale_steps, trend = size, stale_steps + extra, 0.0
            _refresh(matrix, cross, table, used)
            excess, busy = _check(table, l1, l2, tolerance, target_sd)

        before_last, last = last, alpha
        for j in range(columns):
            table[FORECAST, j] = table[GRADIENT, j] - table[EARLIER, j]
            table[EARLIER, j] = table[GRADIENT, j]
            coefs[index, j] = table[COEF, j]
        if tolerance == TOLERANCE:
            worst = excess if excess > worst else worst
            index += 1
    return worst
