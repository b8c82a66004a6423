"""Correct digits on NIST's certified linear regressions."""

import json
import warnings
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

import leastwise as lw
from benchmarks.processes import rscript
from benchmarks.settings import Settings, Unavailable
from benchmarks.table import line, print_headings

CERTIFIED_DIGITS = 15
REQUIRED = {"coef": 12, "se": 10, "residual_sd": 10, "r2": 10}
"""The digits that leastwise must get, in the order of an `Answer`."""

Answer = tuple[Any, Any, Any, Any]


class Dataset(NamedTuple):
    path: Path
    degree: int | None
    intercept: bool

    def formula(self, poly_options: str = "") -> str:
        terms = f"poly(x, {self.degree}{poly_options})" if (self.degree or 1) > 1 else "."
        return f"y ~ {terms}" + ("" if self.intercept else " - 1")

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """The design, with its column of ones first, and the target."""
        values = np.loadtxt(self.path, delimiter=",", skiprows=1)
        X = values[:, 1:] ** np.arange(1, self.degree + 1) if self.degree else values[:, 1:]
        return np.column_stack([np.ones(len(X)), X]) if self.intercept else X, values[:, 0]

    def spread(self, coef: np.ndarray) -> tuple[float, float]:
        """The residual SD and R² that go with some coefficients."""
        X, y = self.arrays()
        rss, tss = np.sum((y - X @ coef) ** 2), np.sum((y - self.intercept * y.mean()) ** 2)
        return np.sqrt(rss / (len(y) - len(coef))), 1 - rss / tss


def _leastwise(data: Dataset) -> Answer:
    model = lw.fit(data.path, data.formula(), "ols")
    table = model.coefficients()
    return table["estimate"], table["std_error"].to_numpy(), model.metrics["residual_sd"], model.metrics["r2"]


def _scikit_learn(data: Dataset) -> Answer:
    from sklearn.linear_model import LinearRegression

    X, y = data.arrays()
    model = LinearRegression(fit_intercept=data.intercept).fit(X[:, int(data.intercept) :], y)
    coef = np.append(model.intercept_, model.coef_) if data.intercept else model.coef_
    return coef, None, *data.spread(coef)


def _statsmodels(data: Dataset) -> Answer:
    from statsmodels.regression.linear_model import OLS

    X, y = data.arrays()
    result = OLS(y, X).fit()
    return result.params, result.bse, np.sqrt(result.scale), result.rsquared


def _qr(data: Dataset) -> Answer:
    X, y = data.arrays()
    Q, R = np.linalg.qr(X)
    coef = solve_triangular(R, Q.T @ y)
    sd, r2 = data.spread(coef)
    return coef, sd * np.linalg.norm(solve_triangular(R, np.eye(len(R))), axis=1), sd, r2


def _lm(data: Dataset) -> Answer:
    coef, errors, (sd, r2) = rscript("lm.R", data.path, data.formula(", raw = TRUE"))
    return coef, errors, sd, r2


SOLVERS: dict[str, Callable[[Dataset], Answer]] = {
    "leastwise": _leastwise,
    "scikit-learn": _scikit_learn,
    "statsmodels": _statsmodels,
    "plain QR": _qr,
    "R's lm": _lm,
}


def digits(values: Any, certified: str | list[str], scale: float) -> float:
    """The worst log relative error. Where the certified value is 0, the error is relative to `scale`."""
    worst = Decimal(10) ** -CERTIFIED_DIGITS
    for value, text in zip(np.atleast_1d(values), np.atleast_1d(certified), strict=True):
        if not np.isfinite(value):
            return 0.0
        truth = Decimal(str(text))
        worst = max(worst, abs(Decimal(float(value)) - truth) / (abs(truth) or Decimal(scale)))
    return max(0.0, -float(worst.log10()))


def _scores(solver: Callable[[Dataset], Answer], data: Dataset, entry: dict[str, Any]) -> Iterator[float | None]:
    with warnings.catch_warnings(action="ignore"):
        answer = solver(data)
    for values, key in zip(answer, REQUIRED, strict=True):
        yield None if values is None else digits(values, entry[key], data.arrays()[1].std())


def print_digits(settings: Settings) -> bool:
    """Print the table, and say whether leastwise has the digits that it must."""
    certified = settings.file("nist/certified.json")
    names = ["leastwise"] if settings.ours_only else list(SOLVERS)
    print("Correct digits: worst coefficient / worst standard error / residual SD / R².")
    print("Where the certified value is 0, digits are counted against the standard deviation of y.\n")
    print_headings(["Set", *names])
    sound = True
    for title, entry in json.loads(certified.read_text()).items():
        data, cells = Dataset(certified.with_name(f"{title}.csv"), entry["degree"], entry["intercept"]), [title]
        for name in names:
            try:
                scores = list(_scores(SOLVERS[name], data, entry))
            except (ModuleNotFoundError, Unavailable):
                if name == "leastwise":
                    raise
                cells.append("missing")
                continue
            cells.append(" / ".join("–" if score is None else f"{score:.1f}" for score in scores))
            needs = zip(scores, REQUIRED.values(), strict=True)
            if name == "leastwise" and any((score or 0) < least for score, least in needs):
                sound, cells[-1] = False, f"**FAILED** {cells[-1]}"
        print(line(cells), flush=True)
    return sound
