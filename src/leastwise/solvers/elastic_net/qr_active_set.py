"""The elastic net on a `Root`, by an active-set method on a QR factorisation: slow, but it never forms G.

Minimises |t - R b|^2 / 2 + sum(l1 |b| + l2 b^2 / 2) within bounds. The ridge is further rows, A = [R; diag(sqrt(l2))].
The free columns are kept independent, A_F = Q T. With their signs s fixed, the minimum and its residual are

    b_F = T^-1 (Q'u - w),    r = (u - Q Q'u) + Q w,    where T'w = l1 s, and u is t less the other columns' fit.

So r and the gradient A'r do not suffer from the cancellation in A b, however large b is. Columns are freed one at a
time, as in Lawson and Hanson's method, until no KKT violation is above `TOLERANCE` and the rounding of A'r.
"""

import numpy as np
from scipy.linalg import qr_delete, solve_triangular

from leastwise.runtime.arrays import EPS, Floats, Ints
from leastwise.solvers.direct.root import Root, independent_part
from leastwise.solvers.elastic_net.optimality import TOLERANCE, kkt_violations
from leastwise.solvers.problem import Path, Penalty

STEPS = 100
"""Allowed for each column. Two or three are usual."""
MOST_WORK = 2e10
"""Entries of R and Q that may be read for one alpha."""
UNFINISHED = (
    "The penalised fit stopped short of its minimum. The columns are nearly dependent: use a larger alpha or a "
    "smaller l1_ratio."
)


def qr_path(root: Root, alphas: Floats, l1_ratio: float, penalty: Penalty) -> Path:
    """Solutions for descending `alphas`, each warm-started from the one before."""
    penalty = penalty.take(root.columns)
    coef = np.clip(0.0, penalty.low, penalty.high)
    coefs = []
    warning = None
    for alpha in alphas:
        method = _ActiveSet(root, alpha * l1_ratio, alpha * (1 - l1_ratio), penalty, coef)
        if warning or not method.minimise():
            warning = UNFINISHED
        coef = method.coef
        coefs.append(coef)
    return Path(root.columns, np.column_stack(coefs), warning)


class _ActiveSet:
    def __init__(self, root: Root, l1: float, l2: float, penalty: Penalty, start: Floats) -> None:
        self.root = root
        self.low = penalty.low
        self.high = penalty.high
        self.l1 = l1 * penalty.factor
        self.ridge = np.sqrt(l2 * penalty.factor)
        self.height = len(root.matrix) + (len(start) if l2 else 0)
        self.norms = np.hypot(np.linalg.norm(root.matrix, axis=0), self.ridge)
        self.noise = root.noise + 16 * EPS * self.ridge
        self.coef = start.copy()
        self.sign = np.sign(start)
        inside = np.flatnonzero((start != 0) & (self.low < start) & (start < self.high))
        self.basis, upper, kept = independent_part(self._columns(inside), self.noise[inside])
        self.free = inside[kept]
        self.upper = upper[:, kept]

    def minimise(self) -> bool:
        """False if the steps run out."""
        work = 0
        for _ in range(STEPS * len(self.coef)):
            work += self.root.matrix.size + self.basis.size
            if work > MOST_WORK:
                break
            held = self.coef.copy()
            held[self.free] = 0.0
            remainder = np.append(self.root.target - self.root.matrix @ held, -self.ridge * held)[: self.height]
            inside, outside = self._split(remainder)
            slope = self._solve((self.l1 * self.sign)[self.free], "T")
            best = self._solve(inside - slope)
            if (blocked := self._move(self.free, best - self.coef[self.free], 1.0)) is not None:
                self._drop(blocked)
            elif not self._admit(slope, outside):
                return True
        return False

    def _admit(self, slope: Floats, outside: Floats) -> bool:
        """Free the column with the worst KKT violation, if there is one. The residual is Q slope + outside."""
        residual = self.basis @ slope + outside
        rows = len(self.root.matrix)
        gradient = residual[:rows] @ self.root.matrix
        if self.height > rows:
            gradient += self.ridge * residual[rows:]
        allowed = TOLERANCE * self.l1 + 8 * EPS * self.norms * np.linalg.norm(residual)
        violation = kkt_violations(gradient, self.coef, self.l1, self.low, self.high)
        violation[self.free] = 0.0
        violators = np.flatnonzero(np.abs(violation) > allowed)
        strength = np.abs(violation[violators]) / self.norms[violators]
        strength = (strength / strength.max(initial=0.0)).astype(np.float32)  # so that the earliest twin wins
        for j in violators[np.argsort(-strength, kind="stable")]:
            inside, own = self._split(self._columns(np.array([j]))[:, 0])
            shares, heading = self._solve(inside), np.sign(violation[j])  # column j = A_F shares + own
            dependent = np.linalg.norm(own) <= self.noise[j] + self.noise[self.free] @ np.abs(shares)
            self.sign[j] = np.sign(self.coef[j]) or heading
            # The same violation again, without the part that is only the rounding of a dependent column.
            fall = heading * (inside @ slope + (0.0 if dependent else own @ outside) - self.l1[j] * self.sign[j])
            if fall <= allowed[j] + TOLERANCE * self.l1[self.free] @ np.abs(shares) * dependent:
                continue
            if dependent:  # trading it for the free columns changes only the penalty, until one reaches an edge
                blocked = self._move(np.append(self.free, j), heading * np.append(-shares, 1.0), np.inf)
                if blocked is None:
                    continue
                if blocked == len(self.free):
                    return True
                self._drop(blocked)
                inside, own = self._split(self._columns(np.array([j]))[:, 0])
            length = np.linalg.norm(own)
            self.upper = np.block([[self.upper, inside[:, None]], [np.zeros(len(inside)), length]])
            self.basis = np.column_stack([self.basis, own / length])
            self.free = np.append(self.free, j)
            return True
        return False

    def _move(self, columns: Ints, direction: Floats, most: float) -> int | None:
        """Go at most `most` times `direction`. Give the position of the first column to meet an edge, if any."""
        coef = self.coef[columns]
        sign = self.sign[columns]
        edge = np.where(direction > 0, self.high[columns], self.low[columns])
        edge[(self.l1[columns] > 0) & (sign * direction < 0) & (sign * np.sign(edge) < 0)] = 0.0
        reach = np.divide(edge - coef, direction, out=np.full(len(coef), np.inf), where=direction != 0)
        step = reach.min(initial=most)
        if step < np.inf:
            self.coef[columns] = np.clip(coef + step * direction, self.low[columns], self.high[columns])
        if step == most:
            return None
        blocked = int(reach.argmin())
        self.coef[columns[blocked]] = edge[blocked]
        return blocked

    def _drop(self, position: int) -> None:
        self.free = np.delete(self.free, position)
        basis, upper = qr_delete(self.basis, self.upper, position, which="col", check_finite=False)
        self.basis = basis[:, : len(self.free)]
        self.upper = upper[: len(self.free)]

    def _columns(self, columns: Ints) -> Floats:
        rows = len(self.root.matrix)
        matrix = np.zeros((self.height, len(columns)))
        matrix[:rows] = self.root.matrix[:, columns]
        if self.height > rows:
            matrix[rows + columns, np.arange(len(columns))] = self.ridge[columns]
        return matrix

    def _split(self, vector: Floats) -> tuple[Floats, Floats]:
        """Q'v, and the part of v outside the span of Q. Projecting twice makes it orthogonal in floating point."""
        inside = vector @ self.basis
        if len(self.free) == self.height:
            return inside, np.zeros(self.height)
        outside = vector - self.basis @ inside
        again = outside @ self.basis
        return inside + again, outside - self.basis @ again

    def _solve(self, right: Floats, trans: str = "N") -> Floats:
        return solve_triangular(self.upper, right, trans=trans, check_finite=False) if len(right) else right
