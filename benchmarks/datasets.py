"""Seeded data. Unless stated: Gaussian columns, neighbours correlated at 0.5, and a signal-to-noise ratio of 3."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from benchmarks.problem import Problem, deal_folds
from benchmarks.settings import Settings

SIGNAL_TO_NOISE = 3
FACTORS = {"f0": 1000, "f1": 200, "f2": 50, "f3": 12, "f4": 7}
"""Each factor's number of levels."""
GROUPS = 40
CHUNK = 500_000


def gaussian_columns(random: np.random.Generator, rows: int, columns: int, correlation: float = 0.5) -> np.ndarray:
    X = random.standard_normal((columns, rows))
    for column in range(1, columns):
        X[column] = correlation * X[column - 1] + np.sqrt(1 - correlation**2) * X[column]
    return np.ascontiguousarray(X.T)


def _few_coefficients(random: np.random.Generator, columns: int, true: int) -> np.ndarray:
    coef = np.zeros(columns)
    chosen = random.permutation(columns)[:true]
    coef[chosen] = random.choice([-1, 1], len(chosen)) * random.uniform(0.5, 1.5, len(chosen))
    return coef


def _noisy(random: np.random.Generator, signal: np.ndarray) -> np.ndarray:
    return signal + random.standard_normal(len(signal)) * signal.std() / np.sqrt(SIGNAL_TO_NOISE)


def from_arrays(X: Any, y: np.ndarray) -> Problem:
    groups = np.random.default_rng(2).permutation(len(y)) % GROUPS
    return Problem(X, y, deal_folds(len(y)), [f"x{column}" for column in range(X.shape[1])], groups=groups)


def dense(rows: int, columns: int, true: int = 10, correlation: float = 0.5) -> Problem:
    random = np.random.default_rng(0)
    X = gaussian_columns(random, rows, columns, correlation)
    return from_arrays(X, _noisy(random, X @ _few_coefficients(random, columns, true)))


def tall(settings: Settings) -> Problem:
    return dense(settings.rows(500_000), 100)


def wide(settings: Settings) -> Problem:
    return replace(dense(settings.rows(500, least=50), 20_000, true=30), standardize=True, depth=1e-2)


def scattered(settings: Settings, density: float = 1e-3) -> Problem:
    random = np.random.default_rng(0)
    shape = settings.rows(20_000), 50_000
    X = sparse.random_array(shape, density=density, format="csc", rng=random, data_sampler=random.standard_normal)
    problem = from_arrays(X, _noisy(random, X @ _few_coefficients(random, shape[1], 500)))
    return replace(problem, standardize=True, depth=0.05)


def curved(rows: int) -> Problem:
    """Eight columns and a cubic truth."""
    random = np.random.default_rng(0)
    X = gaussian_columns(random, rows, 8)
    signal = X[:, 0] - X[:, 1] * X[:, 2] + 0.5 * X[:, 3] ** 2 + 0.3 * X[:, 4] ** 3
    return replace(from_arrays(X, _noisy(random, signal)), folds=deal_folds(rows, 5))


def as_frame(problem: Problem) -> pl.DataFrame:
    return pl.DataFrame(problem.X, problem.names, orient="row").with_columns(y=problem.y)


def mixed_frame(rows: int, numbers: int = 10, seed: int = 0, every_level: bool = False) -> pl.DataFrame:
    """Numbers and factors with Zipf frequencies. Every seed draws from the same model, and shows every level."""
    truth, random = np.random.default_rng(0), np.random.default_rng([seed, 1])
    X = gaussian_columns(random, rows, numbers)
    signal = X @ _few_coefficients(truth, numbers, 5)
    columns: dict[str, Any] = {f"x{column}": X[:, column] for column in range(numbers)}
    for name, count in FACTORS.items():
        frequencies = 1 / np.arange(1, count + 1)
        codes = random.choice(count, rows, p=frequencies / frequencies.sum())
        codes[random.choice(rows, count, replace=False)] = np.arange(count)
        effects = truth.standard_normal(count) if every_level else _few_coefficients(truth, count, max(count // 10, 3))
        signal += effects[codes]
        levels = [f"L{level}" for level in range(count)]
        columns[name] = pl.Series(levels, dtype=pl.Enum(levels)).gather(codes)
    return pl.DataFrame(columns).with_columns(y=_noisy(random, signal))


def from_mixed(frame: pl.DataFrame) -> Problem:
    """leastwise gets the frame, in pandas; X is its sparse one-hot design."""
    numbers = frame.drop("y", *FACTORS)
    blocks, names = [sparse.csr_array(numbers.to_numpy())], numbers.columns
    for name, count in FACTORS.items():
        blocks.append(sparse.eye_array(count, format="csr")[frame[name].to_physical().to_numpy()])
        names += [f"{name}[{level}]" for level in frame[name].dtype.categories]
    X = sparse.hstack(blocks, format="csc")
    return Problem(X, frame["y"].to_numpy(), deal_folds(len(frame)), names, given=(frame.to_pandas(), "y"))


def mixed_csv(rows: int, kind: str = "mixed") -> Path:
    """A file with 20 numbers and the factors, written once into the user's cache folder.

    The `kind` may also be "yes-no" or "curved".
    """
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "leastwise-benchmarks")
    path = folder / f"{kind}-{rows}.csv"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        partial, chunks = path.with_suffix(".partial"), -(-rows // CHUNK)
        with partial.open("wb") as file:
            for chunk in range(chunks):
                frame = mixed_frame((rows + chunk) // chunks, 20, seed=chunk)
                y, x0, x1, x2 = map(pl.col, ("y", "x0", "x1", "x2"))
                frame = frame.with_columns(
                    {"mixed": y, "yes-no": y > 0, "curved": y + 2 * (2 * x0).sin() + x1 * x2}[kind]
                )
                frame.write_csv(file, include_header=not chunk, float_precision=6)
        partial.replace(path)
    return path
