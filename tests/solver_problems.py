"""Small regression problems in every form that the solvers take, and independent checks of their answers."""

import numpy as np
from scipy import sparse

from leastwise.solvers.problem import Gram, Penalty
from leastwise.solvers.rows.problem import RowProblem
from leastwise.solvers.rows.store import RowStore

KINDS = ["plain", "correlated", "square", "wide", "spectra", "powers", "one_hot", "scales"]
FORMS = ["gram", "dense", "sparse", "mixed"]


def correlated(rng, rows, columns, rho):
    x = rng.standard_normal((rows, columns))
    for j in range(1, columns):
        x[:, j] = rho * x[:, j - 1] + (1 - rho**2) ** 0.5 * x[:, j]
    return x


def table(kind, seed=0):
    """X, y, and whether to standardise."""
    rng = np.random.default_rng(seed)
    if kind == "spectra":
        peaks = np.exp(-(((np.linspace(0, 1, 120) - rng.random((12, 1))) / 0.15) ** 2))
        x = rng.random((40, 12)) @ peaks + 1e-3 * rng.standard_normal((40, 120))
    elif kind == "powers":
        x = rng.standard_normal((150, 1)) ** np.arange(1, 26)
        return x, np.sin(2 * x[:, 0]) + 0.1 * rng.standard_normal(150), True
    elif kind == "one_hot":
        x = np.hstack([np.eye(levels)[rng.zipf(1.5, 200) % levels] for levels in (25, 6, 2)] + [np.zeros((200, 1))])
    else:
        shapes = {"correlated": (120, 40, 0.95), "square": (50, 44, 0.5), "wide": (30, 260, 0.7)}
        x = correlated(rng, *shapes.get(kind, (80, 12, 0.5))) + 1
    signal = x @ (rng.standard_normal(x.shape[1]) * (rng.random(x.shape[1]) < 0.4))
    y = signal + 0.3 * (signal.std() + 0.1) * rng.standard_normal(len(x))
    if kind == "scales":
        x *= np.logspace(-10, 10, x.shape[1])
    return x, y, kind not in ("one_hot", "scales")


class Case:
    """A table with uneven weights and a fifth of its rows held out. `z` and `y` are explicit, for the oracles."""

    def __init__(self, x, y, standardize=True, intercept=True):
        self.x = x
        weights = np.random.default_rng(1).uniform(0.5, 2, len(y)) * (np.arange(len(y)) % 5 > 0)
        self.weights = weights / weights.sum()
        values = x.astype(float)
        means = self.weights @ values
        sd = np.sqrt(self.weights @ (values - means) ** 2)
        varies = np.ptp(values[weights > 0], axis=0) > 0
        self.centre = means * intercept
        self.inverse_scale = varies / (np.where(varies, sd, 1.0) if standardize else 1.0)
        self.z = (values - self.centre) * self.inverse_scale
        self.y = y - intercept * (self.weights @ y)
        self.a, self.b = self.z * np.sqrt(self.weights)[:, None], self.y * np.sqrt(self.weights)
        self.columns = x.shape[1]

    def form(self, name):
        if name == "gram":
            return Gram(self.a.T @ self.a, self.a.T @ self.b, self.b @ self.b)
        split = {"dense": self.columns, "sparse": 0, "mixed": self.columns // 3}[name]
        store = RowStore(
            self.x[:, :split] if split else None, sparse.csr_array(self.x[:, split:]) if split < self.columns else None
        )
        return RowProblem(store, self.weights, self.y, self.centre, self.inverse_scale)

    def penalty(self, factor=1.0, low=-np.inf, high=np.inf):
        return Penalty(*(np.full(self.columns, value, float) for value in (factor, low, high)))

    def coef(self, path):
        assert path.warning is None
        return path.dense(self.columns)

    def held_out_error(self, coef):
        return np.mean((self.y[:, None] - self.z @ coef)[self.weights == 0] ** 2, axis=0)

    def assert_same_fit(self, coef, expected, tolerance=1e-6):
        """Compare on every row, held-out ones too, in a way that the scales of the columns do not affect."""
        fitted = self.z @ expected
        gap = np.linalg.norm(self.z @ coef - fitted, axis=0)
        assert (gap <= tolerance * (np.linalg.norm(fitted, axis=0) + 1e-3 * np.linalg.norm(self.y))).all()

    def assert_optimal(self, coef, alphas, l1_ratio, penalty):
        """The Karush-Kuhn-Tucker conditions, from the rows."""
        sd = np.linalg.norm(self.a, axis=0)
        live = sd > 0
        assert not coef[~live].any()
        for b, alpha in zip(coef.T, alphas, strict=True):
            assert ((penalty.low <= b) & (b <= penalty.high))[live].all()
            l1, l2 = alpha * l1_ratio * penalty.factor, alpha * (1 - l1_ratio) * penalty.factor
            gradient = self.a.T @ (self.b - self.a @ b) - l2 * b
            most = np.where(b == penalty.high, np.inf, np.where(b < 0, -l1, l1))
            least = np.where(b == penalty.low, -np.inf, np.where(b > 0, l1, -l1))
            slack = 2e-7 * (l1 + l2 * np.abs(b)) + 1e-13 * sd * (np.linalg.norm(self.b) + sd @ np.abs(b))
            assert ((least - slack <= gradient) & (gradient <= most + slack))[live].all()
