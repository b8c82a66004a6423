"""The standard tables, with a bare target: error and time beside CatBoost, steering, and intervals."""

import time
import warnings
from collections.abc import Iterator
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np

import leastwise as lw
from benchmarks.peers import find
from benchmarks.real_tables import held_out_rows
from benchmarks.settings import Settings
from benchmarks.table import Row, capped, duration, relative
from benchmarks.workloads.found import Score, default_fit, log_loss, rmse, score
from benchmarks.workloads.registry import workload

NUMBERS = ["california", "house_sales", "pol", "kin8nm", "power_plant", "abalone", "energy_efficiency"]
YES_NO = ["adult", "credit_default", "phoneme", "spambase"]
CLASSES = ["dry_bean", "satimage"]


class Standard(NamedTuple):
    frame: Any
    """In pandas, with the target last."""
    y: np.ndarray
    """Classes are numbered from 0."""

    @classmethod
    def read(cls, name: str, settings: Settings) -> "Standard":
        import pandas as pd

        frame = pd.read_parquet(settings.file(f"standard/{name}.parquet"))
        target = frame.columns[-1]
        if name in NUMBERS:
            return cls(frame, frame[target].to_numpy(float))
        y = np.unique(frame[target].astype(str), return_inverse=True)[1]
        return cls(frame.assign(**{target: [f"class {code:02}" for code in y]}), y)

    @property
    def X(self) -> Any:
        return find("boosting.predictors")(self.frame, self.frame.columns[-1])

    def _score(self, fit: Any, X: Any, settings: Settings) -> Score:
        time.sleep(settings.pause)
        return score(fit, X, self.y, list(held_out_rows(len(X))), log_loss if self.y.dtype.kind == "i" else rmse)

    def ours(self, settings: Settings, *method: Any) -> tuple[Score, int]:
        """With the number of terms."""
        models = []

        def fit(rows: np.ndarray) -> lw.Model:
            models.append(default_fit(self.frame[rows], self.frame.columns[-1], *method))
            return models[-1]

        return self._score(fit, self.frame, settings), models[0].formula.count("s(")

    def theirs(self, settings: Settings, peer: str, *arguments: Any, **options: Any) -> Score:
        fit, X = find(peer), self.X
        return self._score(lambda rows: fit(X[rows], self.y[rows], *arguments, **options), X, settings)


def _beside_catboost(
    name: str, tables: list[str], settings: Settings, most: float, worst: float, time_share: float
) -> Iterator[Row]:
    scores = []
    for table in tables:
        standard = Standard.read(table, settings)
        if not scores:
            default_fit(standard.frame.sample(1000, random_state=0), standard.frame.columns[-1])
        (ours, terms), theirs = standard.ours(settings), standard.theirs(settings, "cat_boost.fit")
        scores.append((ours, theirs))
        row = relative(f"{name}, {table}", ours.error, theirs.error, "CatBoost", worst, "{:.4g}".format)
        row.notes = f"{duration(ours.seconds)} against {duration(theirs.seconds)}; {terms} terms"
        yield row
    ratio = geometric_mean(ours.error / theirs.error for ours, theirs in scores)
    yield capped(f"{name}, geometric mean of the ratios", ratio, most, "{:.3f}".format)
    seconds = [sum(each.seconds for each in side) for side in zip(*scores, strict=True)]
    yield relative(f"{name}, time in all", *seconds, "CatBoost", time_share, duration)


@workload
def standard_numbers(name: str, settings: Settings) -> Iterator[Row]:
    """Seven standard tables with a number for a target: RMSE and time beside CatBoost's defaults. Needs --data."""
    return _beside_catboost(name, NUMBERS, settings, 0.95, 1.05, 1.0)


@workload
def standard_yes_no(name: str, settings: Settings) -> Iterator[Row]:
    """The same for four with a yes/no target, in log loss."""
    return _beside_catboost(name, YES_NO, settings, 1.03, 1.15, 0.2)


@workload
def standard_classes(name: str, settings: Settings) -> Iterator[Row]:
    """The same for two with six or seven classes, and one with 26."""
    yield from _beside_catboost(name, CLASSES, settings, 1.1, 1.25, 1.0)
    yield from _beside_catboost(f"{name}, 26", ["letter"], settings, 1.7, 1.7, 1.0)


@workload
def steering(name: str, settings: Settings) -> Iterator[Row]:
    """The cost of a cap of 12 terms; and monotone curves beside tuned LightGBM's. Needs --data."""
    for table in ("house_sales", "california", "credit_default"):
        standard = Standard.read(table, settings)
        few, many = (standard.ours(settings, lw.Discover(max_terms=most))[0].error for most in (12, None))
        yield relative(f"{name}, {table}, 12 terms", few, many, "no cap", 1.06, "{:.4g}".format)
    rising = [f"PAY_{month}" for month in range(1, 7)]
    ours = standard.ours(settings, lw.Discover(increasing=rising, decreasing=["LIMIT_BAL"]))[0]
    signs = [(column in rising) - (column == "LIMIT_BAL") for column in standard.frame.columns[:-1]]
    theirs = standard.theirs(settings, "boosting.tuned", "binary", monotone_constraints=signs)
    yield relative(f"{name}, {table}, monotone", ours.error, theirs.error, "LightGBM", 1.01, "{:.4g}".format)


@workload
def intervals(name: str, settings: Settings) -> Iterator[Row]:
    """Three standard tables: the score of 90% intervals beside LightGBM's quantile models. Needs --data."""
    ratios = []
    for table in ("house_sales", "california", "abalone"):
        standard = Standard.read(table, settings)
        frame, y, X = *standard, standard.X
        (tested,) = held_out_rows(len(frame))
        with warnings.catch_warnings(action="ignore"):
            found = default_fit(frame[~tested], frame.columns[-1]).predict_interval(frame[tested], 0.9)
        ends = found.select("low", "high").to_numpy().T, find("boosting.interval")(X[~tested], y[~tested], X[tested])
        misses = [np.maximum(np.maximum(low - y[tested], y[tested] - high), 0) for low, high in ends]
        ours, theirs = (np.mean(high - low + 20 * miss) for (low, high), miss in zip(ends, misses, strict=True))
        ratios.append(ours / theirs)
        row = relative(f"{name}, {table}", ours, theirs, "LightGBM", 1.0, "{:.3g}".format)
        row.notes = f"covers {np.mean(misses[0] == 0):.1%}"
        yield row
    yield capped(f"{name}, geometric mean of the ratios", geometric_mean(ratios), 0.9, "{:.3f}".format)
