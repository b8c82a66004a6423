"""Found features: error and time beside tuned LightGBM, harm to the plain model, and the honesty of `cv_rmse`."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import leastwise as lw
from benchmarks import datasets, processes
from benchmarks.peers import find
from benchmarks.real_tables import BIKE, TEN, UNSEEN, RealTable, held_out_rows
from benchmarks.settings import Settings, scratch
from benchmarks.table import Row, capped, duration, megabytes, relative
from benchmarks.timing import Side, measure
from benchmarks.workloads.frames import LEAST_ROWS
from benchmarks.workloads.registry import workload

SEEDS, COLUMNS, FRESH_ROWS = 100, 30, 20_000


class Score(NamedTuple):
    error: float
    seconds: float
    """Of one fit."""


def default_fit(table: Any, target: str, *method: Any) -> lw.Model:
    with warnings.catch_warnings(action="ignore"):
        return lw.fit(table, target, *method)


def rmse(predicted: np.ndarray, y: np.ndarray) -> float:
    return float(np.sqrt(np.mean((predicted - y) ** 2)))


def log_loss(predicted: np.ndarray, y: np.ndarray) -> float:
    """The true class's chance counts as at least 0.001."""
    chances = np.where(y, predicted, 1 - predicted) if predicted.ndim == 1 else predicted[np.arange(len(y)), y]
    return float(-np.log(np.clip(chances, 0.001, 1)).mean())


def score(
    fit: Callable[[Any], Any], X: Any, y: np.ndarray, tests: Sequence[np.ndarray], loss: Callable[..., float] = rmse
) -> Score:
    """`fit` takes a mask of training rows, and gives a model that predicts rows of X."""
    predictions, seconds = [], 0.0
    for tested in tests:
        start = time.perf_counter()
        model = fit(~tested)
        seconds += time.perf_counter() - start
        with warnings.catch_warnings(action="ignore"):
            predictions.append(model.predict(X[tested]))
    return Score(
        loss(np.concatenate(predictions), np.concatenate([y[tested] for tested in tests])), seconds / len(tests)
    )


def _ours(frame: Any, target: str, tests: Sequence[np.ndarray], terms: str = "") -> Score:
    return score(lambda rows: default_fit(frame[rows], target + terms), frame, frame[target].to_numpy(), tests)


def _error(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"


def _scoreboard(name: str, tables: Sequence[RealTable], most: float, settings: Settings) -> Iterator[Row]:
    default_fit(lw.penguins(), "body_mass_g")
    scores, tuned = [], find("boosting.tuned")
    for table in tables:
        frame = table.read(settings)
        X, y = find("boosting.predictors")(frame, table.target), frame[table.target].to_numpy()
        tests = list(held_out_rows(len(frame)))
        time.sleep(settings.pause)
        ours, plain = (_ours(frame, table.target, tests, terms) for terms in ("", " ~ ."))
        time.sleep(settings.pause)
        theirs = score(lambda rows, X=X, y=y: tuned(X[rows], y[rows]), X, y, tests)
        scores.append((ours, theirs))
        row = relative(f"{name}, {table.name}", ours.error, theirs.error, "LightGBM", 1.15, _error)
        row.notes = f"{duration(ours.seconds)} against {duration(theirs.seconds)}; y ~ . {_error(plain.error)}"
        yield row
    ratio = geometric_mean(ours.error / theirs.error for ours, theirs in scores)
    yield capped(f"{name}, geometric mean of the ratios", ratio, most, "{:.3f}".format)
    seconds = [sum(each.seconds for each in side) for side in zip(*scores, strict=True)]
    yield relative(f"{name}, time in all", *seconds, "LightGBM", 0.5, duration)
    worst = max(ours.seconds / theirs.seconds for ours, theirs in scores)
    yield capped(f"{name}, worst ratio of times", worst, 2, "{:.2f}".format)


@workload
def scoreboard(name: str, settings: Settings) -> Iterator[Row]:
    """Ten real tables, a bare target: held-out RMSE and time beside tuned LightGBM. Needs --data."""
    return _scoreboard(name, TEN, 0.99, settings)


@workload
def scoreboard_unseen(name: str, settings: Settings) -> Iterator[Row]:
    """The same on twenty more tables."""
    return _scoreboard(name, UNSEEN, 1.03, settings)


@workload
def no_harm(name: str, settings: Settings) -> Iterator[Row]:
    """The ten tables over five folds and three seeds: a bare target against y ~ . Needs --data."""
    for table in TEN:
        frame = table.read(settings)
        tests = [tested for seed in range(3) for tested in held_out_rows(len(frame), seed, every_fold=True)]
        found, plain = (_ours(frame, table.target, tests, terms).error for terms in ("", " ~ ."))
        yield relative(f"{name}, {table.name}", found, plain, "y ~ .", 1.02, _error)


@workload
def coverage(name: str, settings: Settings) -> Iterator[Row]:
    """The ten tables: how many fresh rows 90% intervals cover, in all and by third of prediction. Needs --data."""
    for terms in ("", " ~ ."):
        shares = []
        for table in TEN:
            frame = table.read(settings)
            with warnings.catch_warnings(action="ignore"):
                found = pl.concat(
                    default_fit(frame[~tested], table.target + terms)
                    .predict_interval(frame[tested], 0.9)
                    .with_columns(y=frame[table.target].to_numpy()[tested])
                    for tested in held_out_rows(len(frame))
                )
            covered = found.sort("prediction").select(pl.col("y").is_between("low", "high")).to_numpy()
            shares.append((covered.mean(), min(third.mean() for third in np.array_split(covered, 3))))
            yield Row(f"{name}, {table.name}{terms}", f"{shares[-1][0]:.1%}", notes=f"worst third {shares[-1][1]:.1%}")
        mean, worst = np.mean(shares, axis=0)[0], np.min(shares, axis=0)[1]
        yield Row(f"{name}, mean{terms}", f"{mean:.1%}", target="88 to 92%", met=0.88 <= mean <= 0.92)
        yield Row(f"{name}, worst third{terms}", f"{worst:.1%}", target="≥ 80%", met=worst >= 0.8)


TRUTHS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "noise": lambda X: np.zeros(len(X)),
    "line": lambda X: X[:, :5] @ np.array([1, -0.8, 0.6, 0.4, -0.2]),
    "curved": lambda X: 2 * np.sin(1.5 * X[:, 0]) + np.abs(X[:, 1]) + X[:, 2] * X[:, 3] + X[:, 4],
}


def _simulated(truth: str, rows: int, random: np.random.Generator) -> pl.DataFrame:
    X = datasets.gaussian_columns(random, rows, COLUMNS)
    return pl.DataFrame(X, orient="row").with_columns(y=TRUTHS[truth](X) + random.standard_normal(rows))


@workload
def honesty(name: str, settings: Settings) -> Iterator[Row]:
    """100 seeds of noise, a line and a curved truth in 30 columns: the mean cv_rmse against the error on fresh rows."""
    seeds = max(round(SEEDS * settings.scale), 2)
    for truth in TRUTHS:
        fresh = _simulated(truth, FRESH_ROWS, np.random.default_rng(SEEDS))
        for rows, most in ((200, 1.1), (5000, 1.03)):
            results = []
            for seed in range(seeds):
                model = default_fit(_simulated(truth, rows, np.random.default_rng([seed, rows])), "y")
                results.append((model.metrics["cv_rmse"], model.score(fresh)["rmse"], model.method != "smooth"))
            told, true, plain = np.mean(results, axis=0)
            row = relative(f"{name}, {truth}, {rows:,} rows", told, true, "fresh rows", most, _error)
            row.target, row.notes = f"0.97x to {most}x", f"plain model kept in {plain:.0%}"
            row.met = 0.97 <= told / true <= most and (truth != "line" or plain >= 0.95)
            yield row


def bare_against_plain(name: str, path: Path, settings: Settings) -> Iterator[Row]:
    found, plain = (measure(processes.command("fit", path, target), settings) for target in ("y", "y ~ ."))
    yield relative(name, found.seconds, plain.seconds, "y ~ .", 3, duration)
    yield capped(f"{name}, peak memory", found.peak_bytes, 1e9, megabytes)


@workload
def found_file(name: str, settings: Settings) -> Iterator[Row]:
    """The command on the file of 2 million rows with a curved truth: a bare target against y ~ ."""
    return bare_against_plain(name, datasets.mixed_csv(settings.rows(2_000_000, LEAST_ROWS), "curved"), settings)


@workload
def found_predict(name: str, settings: Settings) -> Iterator[Row]:
    """The bike model: one row's prediction and many rows' reasons beside LightGBM's, and its size. Needs --data."""
    frame = BIKE.read(settings)
    model, X = default_fit(frame, BIKE.target), find("boosting.predictors")(frame, BIKE.target)
    booster, record = find("boosting.tuned")(X, frame[BIKE.target].to_numpy()), frame[:1].to_dict("records")[0]
    ours, theirs = (
        measure(Side(name, lambda run=run: run), settings).seconds
        for run in (partial(model.predict, record), partial(booster.predict, X[:1]))
    )
    yield relative(f"{name}, one row", ours, theirs, "LightGBM", 0.1, duration)
    rows = frame[:10_000]
    ours, theirs = (
        measure(Side(name, lambda run=run: run), settings).seconds
        for run in (partial(model.explain, rows), partial(booster.predict, X[:10_000], pred_contrib=True))
    )
    yield relative(f"{name}, reasons for 10,000 rows", ours, theirs, "LightGBM", 0.1, duration)
    model.save(scratch("bike.json"))
    yield capped(f"{name}, saved size", scratch("bike.json").stat().st_size, 1e6, megabytes)
