"""The elastic net on a Gram matrix, by an active-set Newton method.

Minimises b'Gb / 2 - c'b + sum(l1 |b| + l2 b^2 / 2) within bounds, and stops by the rule in `optimality`.

Once it is known which coefficients are free (not 0, not on a bound) and what their signs are, the objective is a
quadratic, and one solve with a Cholesky factor minimises it however ill-conditioned it is. The free set changes
little from one alpha to the next, so the factor is updated, not rebuilt. Each round admits the columns that violate the
KKT conditions, minimises while dropping those that run into 0 or a bound, and recomputes the gradient from scratch.
"""

import math
from typing import NamedTuple, cast

import numpy as np

from leastwise.runtime.arrays import EPS, Floats, Ints
from leastwise.runtime.jit import fast_kernel
from leastwise.runtime.strided import borrowed
from leastwise.solvers.elastic_net import cholesky
from leastwise.solvers.elastic_net.optimality import (
    ACCEPTABLE,
    kkt_tolerance,
    kkt_violation,
)
from leastwise.solvers.problem import Penalty

ROUNDS = 200
"""Newton rounds allowed for one alpha. Two or three are usual."""
JITTER = 16 * EPS
"""Added to the factor's diagonal, relatively. On a singular free set the step then runs along the null direction
until a coefficient reaches 0. The gradient never includes it, so it does not bias the answer."""
ZERO = cast(int, np.intp(0))  # given a plain 0, Numba compiles a callee for that literal and again for any integer


class Coordinates(NamedTuple):
    """An entry for each column of G."""

    factor: Floats
    low: Floats
    high: Floats
    coef: Floats
    gradient: Floats
    sd: Floats
    tolerance: Floats
    """The KKT violation that is accepted."""
    sign: Floats
    """1 or -1 for a column in the free set, otherwise 0."""
    last_gradient: Floats
    """At the last alpha solved."""
    gradient_change: Floats
    """Between the last two alphas solved."""


class FreeSet(NamedTuple):
    """The free columns and their Cholesky factor, as `cholesky` keeps them."""

    order: Ints
    upper: Floats
    factored_l2: Floats
    """For each column of G, the l2 at which it entered the factor."""
    added: Floats
    """For each column of G, the ridge and jitter on its diagonal entry."""


class NewtonScratch(NamedTuple):
    """Room for `_minimise`, with an entry for each position in the free set."""

    residual: Floats
    solved: Floats
    direction: Floats
    image: Floats
    """The factored matrix times the direction."""
    reach: Floats
    """The step along the direction at which a coefficient meets 0 or a bound."""


def quadratic_path(
    matrix: Floats, crosses: Floats, spread: float, alphas: Floats, l1_ratio: float, penalty: Penalty, start: Floats
) -> tuple[Floats, float]:
    """The coefficients, a row for each alpha, and the worst KKT ratio.

    `crosses` is one c for all the alphas, or a row for each. `start` is within the bounds, and the bounds hold any
    all-zero column at 0.
    """
    columns = len(start)
    coefs = np.empty((len(alphas), columns))
    ratio = _follow(
        np.require(matrix, np.float64, ["C", "W"]),
        np.array(crosses, np.float64, ndmin=2),
        math.sqrt(max(spread, 0.0)),
        np.array(alphas, np.float64),
        float(l1_ratio),
        np.array([penalty.factor, penalty.low, penalty.high, start], np.float64),
        cholesky.empty_factor(columns),
        np.zeros((13, columns)),
        np.empty((2, columns), np.uintp),
        coefs,
    )
    return coefs, ratio


@fast_kernel
def _refresh(matrix: Floats, cross: Floats, coef: Floats, gradient: Floats, used: Ints) -> None:
    """gradient = c - Gb, four rows of G at a time. `used` is room to list the non-zero columns."""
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
def _check(state: Coordinates, l1: float, l2: float, target_sd: float) -> float:
    """Set each column's tolerance, and give the KKT ratio."""
    magnitude = target_sd
    for j in range(len(state.coef)):
        magnitude += state.sd[j] * abs(state.coef[j])
    ratio = 0.0
    for j in range(len(state.coef)):
        b = state.coef[j]
        factor = state.factor[j]
        allowed = kkt_tolerance(l1 * factor + l2 * factor * abs(b), state.sd[j], magnitude)
        state.tolerance[j] = allowed
        violation = abs(kkt_violation(state.gradient[j], b, l1 * factor, l2 * factor, state.low[j], state.high[j]))
        if violation > ratio * allowed:
            ratio = violation / allowed
    return ratio if magnitude < math.inf else math.inf


@fast_kernel
def _admit(state: Coordinates, order: Ints, size: int, l1: float, l2: float, trend: float) -> int:
    """Append to `order` the free columns, and those that will be in violation if the gradient keeps its `trend`."""
    for j in range(len(state.coef)):
        if state.sign[j] == 0:
            b = state.coef[j]
            factor = state.factor[j]
            low = state.low[j]
            high = state.high[j]
            forecast = state.gradient[j] + trend * state.gradient_change[j]
            violation = kkt_violation(forecast, b, l1 * factor, l2 * factor, low, high)
            if abs(violation) > state.tolerance[j] or (b != 0 and low < b < high):
                state.sign[j] = 1.0 if (b if b != 0 else violation) > 0 else -1.0
                order[size] = j
                size += 1
    return size


@fast_kernel
def _edge(state: Coordinates, j: int, heading: float, l1: float) -> float:
    """Where a free coefficient that moves along `heading` stops being free."""
    bound = state.high[j] if heading > 0 else state.low[j]
    sign = state.sign[j]
    return 0.0 if (l1 * state.factor[j] > 0) & (sign * heading < 0) & (sign * bound < 0) else bound


@fast_kernel
def _minimise(
    state: Coordinates, free: FreeSet, scratch: NewtonScratch, size: int, l1: float, l2: float
) -> tuple[int, int]:
    """Minimise over the free columns, dropping those that reach an edge. Give the new size and the extra steps taken.

    The factor M may hold an earlier, larger l2 than the Hessian H does. It then preconditions conjugate gradients,
    which need no product with G because H = M - diag(surplus ridge), and M times the direction has a recurrence.
    """
    order = free.order
    upper = free.upper
    residual, solved, direction, image, reach = scratch
    for i in range(size):
        j = order[i]
        residual[i] = state.gradient[j] - state.factor[j] * (l2 * state.coef[j] + l1 * state.sign[j])
    previous = math.inf
    extra = 0
    while size > 0 and extra < 50:
        for i in range(size):
            solved[i] = residual[i]
        cholesky.solve(upper, size, solved)
        energy = 0.0
        for i in range(size):
            energy += residual[i] * solved[i]
        if not energy > 0:
            break
        carry = energy / previous
        curvature = 0.0
        nearest = math.inf
        for i in range(size):
            j = order[i]
            heading = direction[i] = solved[i] + carry * direction[i]
            image[i] = residual[i] + carry * image[i]
            solved[i] = image[i] - (free.factored_l2[j] - l2) * state.factor[j] * heading  # H times the direction
            curvature += heading * solved[i]
            reach[i] = abs((_edge(state, j, heading, l1) - state.coef[j]) / heading) if heading != 0 else math.inf
            nearest = min(nearest, reach[i])
        step = energy / curvature if energy < nearest * curvature else nearest
        previous = energy
        settled = True
        for i in range(size):
            state.coef[order[i]] += step * direction[i]
            residual[i] -= step * solved[i]
            settled &= abs(residual[i]) <= 0.5 * state.tolerance[order[i]]
        if nearest > step * (1 + 4 * EPS):
            if settled:
                break
            extra += 1
            continue
        previous = math.inf  # the free set changes, so conjugate gradients restart
        for i in range(size - 1, -1, -1):
            if reach[i] <= step * (1 + 4 * EPS):
                j = order[i]
                state.coef[j] = _edge(state, j, direction[i], l1)
                state.sign[j] = 0.0
                cholesky.delete(upper, size, i, solved)
                size -= 1
                for later in range(i, size):
                    order[later] = order[later + 1]
                    residual[later] = residual[later + 1]
    return size, extra


@fast_kernel
def _follow(
    matrix: Floats,
    crosses: Floats,
    target_sd: float,
    alphas: Floats,
    l1_ratio: float,
    given: Floats,
    upper: Floats,
    room: Floats,
    index_room: Ints,
    coefs: Floats,
) -> float:
    """Fill `coefs` along the path, and give the worst KKT ratio.

    The rows of `given` are the penalty factors, the two bounds and the start.
    """
    # The tuples are made here because passing them in from Python would cost a small problem a fifth of its time.
    given = borrowed(given)
    room = borrowed(room)
    upper = borrowed(upper)
    matrix = borrowed(matrix)
    cross = crosses[0]
    columns = len(cross)
    order = index_room[0]
    used = index_room[1]
    state = Coordinates(given[0], given[1], given[2], given[3], room[0], room[1], room[2], room[3], room[4], room[5])
    free = FreeSet(order, upper, room[6], room[7])
    scratch = NewtonScratch(room[8], room[9], room[10], room[11], room[12])

    _refresh(matrix, cross, state.coef, state.gradient, used)
    for j in range(columns):
        state.sd[j] = math.sqrt(abs(matrix[j, j]))
        state.last_gradient[j] = state.gradient[j]
    size = held = ZERO  # the columns in the free set, and how many of them the factor holds
    stale_steps = ZERO
    jitter = JITTER
    oldest_l2 = worst = 0.0
    last = before_last = math.inf
    for index, alpha in enumerate(alphas):
        l1 = alpha * l1_ratio
        l2 = alpha * (1 - l1_ratio)
        trend = (last - alpha) / (before_last - last)  # the lasso's gradient is piecewise linear in alpha
        trend = trend if 0 < trend < 2 else 0.0
        ratio = _check(state, l1, l2, target_sd)

        least = math.inf
        idle = 0
        for _ in range(ROUNDS):
            # Rounding can leave G slightly indefinite, and chasing the last digits would then run off along a null
            # direction. A jitter that had to grow measures that rounding.
            idle += 0.5 * least < ratio <= ACCEPTABLE * jitter / JITTER
            least = min(least, ratio)
            if ratio <= 1 or idle > 2:
                break
            size = _admit(state, order, size, l1, l2, trend)
            if oldest_l2 > l2 and (oldest_l2 > 8 * l2 or stale_steps > 8 + size // 16):
                held = 0
            while held < size and jitter < 1:
                if held == 0:
                    oldest_l2 = l2
                    stale_steps = 0
                for i in range(held, size):
                    j = order[i]
                    free.factored_l2[j] = l2
                    free.added[j] = l2 * state.factor[j] + jitter * matrix[j, j]
                if cholesky.extend(upper, order, held, size, matrix, free.added):
                    held = size
                else:
                    held = 0
                    jitter = 8 * jitter
            if held < size:  # G is not a Gram matrix at all: it overflowed
                break
            size, extra = _minimise(state, free, scratch, size, l1, l2)
            held = size
            stale_steps += extra
            trend = 0.0
            _refresh(matrix, cross, state.coef, state.gradient, used)
            ratio = _check(state, l1, l2, target_sd)

        before_last = last
        last = alpha
        for j in range(columns):
            state.gradient_change[j] = state.gradient[j] - state.last_gradient[j]
            state.last_gradient[j] = state.gradient[j]
            coefs[index, j] = state.coef[j]
        worst = max(worst, ratio)
        if index + 1 < len(crosses):
            for j in range(columns):
                state.gradient[j] += crosses[index + 1, j] - cross[j]
                state.last_gradient[j] = state.gradient[j]
            cross = crosses[index + 1]
    return worst
