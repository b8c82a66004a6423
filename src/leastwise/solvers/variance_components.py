"""Ridge regression whose penalties are learnt: a Gaussian prior on each coefficient, with variances found by REML.

With columns Z, and level indicators C that are too many to hold densely, it minimises

    |y - Z b - C u|^2 / noise + sum(b^2 / v) + sum(u^2 / s)

Each prior variance is a sum of components, v = tau @ spectra. The Fellner-Schall step multiplies a component by its
coefficients' squares over their effective degrees of freedom, so one that the data do not support goes to 0.

The levels may belong to several categories, so it is b that is eliminated. Conjugate gradients then find u, to a
relative residual of 1e-10, or of 1e-4 if the Gram matrix is in single precision.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from leastwise.runtime.arrays import Floats, Ints
from leastwise.runtime.blas import lapack
from leastwise.runtime.jit import kernel
from leastwise.runtime.threads import in_parallel
from leastwise.solvers.conjugate_gradients import conjugate_gradients
from leastwise.solvers.elimination import eliminate

LEAST_SIGNAL = 0.01
"""A column is left out if its prior variance is under this share of its estimate's sampling variance."""
CAUTION = 1.2
"""Degrees of freedom count this much, which smooths a little more than REML does."""
WEAK_CAUTION, STRONG_CAUTION, HALFWAY = 1.4, 0.65, 6.0
"""The same for a component that is understated once it is strong, and its degrees of freedom halfway."""
ROUNDING = 32
"""Roundings of its diagonal that are added to a matrix, so that it stays positive definite."""
SCORING_STEPS, MOST_STEPS = 3, 1000
LEAST_NOISE = 1e-10
SHARED_ORDER, FIRST_COLUMNS = 1000, 0.17
"""A factor this large is inverted as two tasks. Solving for this share of its columns costs as much as the rest."""
DENSE_LEVELS = 500
"""So few are treated as columns, which makes their degrees of freedom exact."""


class Group(NamedTuple):
    """Columns or levels whose prior variances are one component times a spectrum."""

    places: Ints
    spectrum: Floats


class LevelBlock(NamedTuple):
    """Sums over the rows in each level. Unlike the dense columns, the indicators are not centred."""

    cross: Floats
    """Z'WC."""
    weights: Floats
    pairs: Any
    """C'WC less its diagonal, as a sparse matrix."""
    sums: Floats
    """C'Wy."""


class NormalEquations(NamedTuple):
    """Sums for centred Z and y. The Gram matrix may be in single precision."""

    gram: np.ndarray
    cross: Floats
    squares: float
    weight: float
    rows: float
    levels: LevelBlock | None = None

    def with_levels_as_columns(self) -> "NormalEquations":
        assert self.levels is not None
        cross, weights, pairs, sums = self.levels
        own = pairs.toarray() + np.diag(weights) - np.outer(weights, weights / self.weight)
        gram = np.block([[self.gram, cross], [cross.T, own.astype(self.gram.dtype)]])
        return self._replace(gram=gram, cross=np.append(self.cross, sums), levels=None)


@dataclass
class Posterior:
    """Arrays have an entry for each dense column, then for each level."""

    coef: Floats
    dof: Floats
    """Effective degrees of freedom: 1 less the posterior variance's share of the prior's."""
    noise: float
    """Estimated from the residuals."""
    active: Ints
    root: np.ndarray
    """Lower triangular. Given the levels' effects, root' root is the posterior covariance of the `active` columns."""
    converged: bool
    """Whether the levels' effects reached their tolerance."""


def posterior(equations: NormalEquations, variances: Floats, noise: float, start: Floats | float = 0.0) -> Posterior:
    """`start` is a guess at the levels' effects."""
    if equations.levels and len(equations.levels.weights) <= DENSE_LEVELS:
        equations = equations.with_levels_as_columns()
    gram = equations.gram
    levels = equations.levels
    count = len(equations.cross)
    active = np.flatnonzero(variances[:count] * gram.diagonal() > LEAST_SIGNAL * noise)
    scale = np.sqrt(variances[active] / noise)
    inverse = _inverse_factor(gram, active, scale.astype(gram.dtype))
    coef, dof = np.zeros((2, len(variances)))
    dof[active] = np.maximum(1 - np.einsum("ij,ij->j", inverse, inverse), 1e-7)
    inverse *= scale.astype(gram.dtype)

    def solve(right: Floats) -> Floats:
        return (inverse @ right.astype(gram.dtype)) @ inverse

    converged = True
    if levels is None:
        coef[active] = solve(equations.cross[active])
        explained = 0.0
    else:
        ridge = noise / np.maximum(variances[count:], 1e-12 * noise)
        diagonal = levels.weights + ridge
        cross = levels.cross[active]

        def schur(effects: Floats) -> Floats:
            centred = levels.weights * (effects - levels.weights @ effects / equations.weight) + levels.pairs @ effects
            return centred + ridge * effects - solve(cross @ effects.astype(cross.dtype)) @ cross

        def solve_schur(right: Floats) -> Floats:
            nonlocal converged
            guess = np.zeros(len(right)) + start
            goal = (1e-4 if gram.dtype == np.float32 else 1e-10) * float(np.linalg.norm(right))
            step, _, converged = conjugate_gradients(
                schur, right - schur(guess), lambda residual: residual / diagonal, 1.0, goal, MOST_STEPS
            )
            return guess + step

        coef[active], effects = eliminate(solve, cross, solve_schur, equations.cross[active], levels.sums)
        coef[count:] = effects
        dof[count:] = levels.weights / diagonal
        explained = float(effects @ (levels.sums + ridge * effects))
    explained += float(coef[active] @ (equations.cross[active] + coef[active] / scale**2))
    residual = max(equations.squares - explained, 0.0) / max(equations.rows - 1 - dof.sum(), 1.0)
    inverse *= noise**0.5
    return Posterior(coef, dof, float(residual), active, inverse, converged)


def fellner_schall(
    components: Floats, spectra: Floats, variances: Floats, fit: Posterior, understated: Sequence[int] = ()
) -> Floats:
    """The next value of each component. `spectra` has a row for each, over the columns of `variances`."""
    count = spectra.shape[1]
    precision = np.divide(1.0, variances[:count], out=np.zeros(count), where=fit.dof[:count] > 0)
    squares = spectra @ np.square(fit.coef[:count] * precision)
    dof = spectra @ (fit.dof[:count] * precision)
    graded = STRONG_CAUTION + (WEAK_CAUTION - STRONG_CAUTION) / (1 + components * dof / HALFWAY)
    caution = np.where(np.isin(np.arange(len(dof)), understated), graded, CAUTION)
    return components * squares / np.maximum(caution * dof, 1e-300)


def relearn(
    equations: NormalEquations, variances: Floats, noise: float, groups: Sequence[Group], knows_noise: bool
) -> tuple[Floats, float]:
    """The variances and the noise, with each group's component found afresh by Fisher scoring from a wide prior."""
    variances = variances.copy()
    for places, spectrum in groups:
        variances[places] = spectrum
    effects: Floats | float = 0.0
    for _ in range(SCORING_STEPS):
        fit = posterior(equations, variances, noise, effects)
        effects = fit.coef[len(equations.cross) :]
        noise = noise if knows_noise else max(fit.noise, LEAST_NOISE)
        for places, _ in groups:
            dof = fit.dof[places]
            if dof.any():
                squares = np.sum(fit.coef[places] ** 2 / variances[places])
                scored = 1 + (squares - dof.sum()) / (dof @ dof)
                variances[places] *= max(scored, 0.1 * squares / dof.sum(), 1e-12)  # a step may overshoot 0
    return variances, noise


@kernel
def _fill_lower(gram: np.ndarray, active: Ints, scale: np.ndarray, jitter: float, matrix: np.ndarray) -> None:
    for i in range(len(active)):
        row = gram[active[i]]
        for j in range(i + 1):
            matrix[i, j] = row[np.uintp(active[j])] * scale[j] * scale[i]
        matrix[i, i] = matrix[i, i] * (1 + jitter) + 1


def _inverse_factor(gram: np.ndarray, active: Ints, scale: np.ndarray) -> np.ndarray:
    """L^-1, where L L' = I + diag(scale) G diag(scale) on the active columns."""
    size = len(active)
    letter = "s" if gram.dtype == np.float32 else "d"
    jitter = ROUNDING * float(np.finfo(gram.dtype).eps)
    while size:
        matrix = np.zeros((size, size), gram.dtype)
        _fill_lower(gram, active, scale, jitter, matrix)
        if not lapack(f"{letter}potrf", "U", size, matrix, size) or jitter > 1:  # LAPACK sees the transpose
            return _inverted(matrix, letter)
        jitter *= 16
    return np.empty((0, 0), gram.dtype)


def _inverted(lower: np.ndarray, letter: str) -> np.ndarray:
    """In place."""
    size = len(lower)
    if size < SHARED_ORDER:
        lapack(f"{letter}trtri", "U", "N", size, lower, size)
        return lower
    count = int(FIRST_COLUMNS * size)
    first = np.eye(count, size, dtype=lower.dtype)
    rest = lower[count:, count:].copy()
    calls: list[tuple[Any, ...]] = [
        (f"{letter}trtrs", "U", "T", "N", size, count, lower, size, first, size),
        (f"{letter}trtri", "U", "N", len(rest), rest, len(rest)),
    ]
    in_parallel(lambda call: lapack(*call), calls)
    lower[:, :count] = first.T
    lower[count:, count:] = rest
    return lower
