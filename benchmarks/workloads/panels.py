"""Absorbed effects."""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

import leastwise as lw
from benchmarks import datasets, processes
from benchmarks.checks import agree
from benchmarks.contest import Contest
from benchmarks.peers import CORES
from benchmarks.settings import Settings, scratch
from benchmarks.table import Row, duration, megabytes, relative
from benchmarks.timing import Reading, Side, measure
from benchmarks.workloads.registry import raced, workload

ROWS, YEARS = 2_000_000, 10


def _frame(rows: int, moved: float = 0.2) -> pl.DataFrame:
    """A share `moved` of the rows are at a firm other than the worker's own."""
    random, firms = np.random.default_rng(0), max(rows // 200, 10)
    worker, year = np.divmod(np.arange(rows), YEARS)
    firm = np.where(
        random.random(rows) < moved, random.integers(firms, size=rows), random.integers(firms, size=rows)[worker]
    )
    ids = {"worker": worker, "firm": firm, "year": year}
    effects = sum(random.standard_normal(codes.max() + 1)[codes] for codes in ids.values())
    X = datasets.gaussian_columns(random, rows, 5) + 0.3 * effects[:, None]
    y = X @ [1, -0.8, 0.6, 0.4, -0.2] + effects + random.standard_normal(rows)
    return pl.DataFrame(ids | {f"x{place}": column for place, column in enumerate(X.T)} | {"y": y})


def _fit(frame: pl.DataFrame) -> Any:
    table = lw.fit(frame, "y ~ x0 + x1 + x2 + x3 + x4 | worker + firm + year", lw.OLS(cluster="firm")).coefficients()
    return table.filter(pl.col("term").str.contains(r"^x\d$")).select("estimate", "std_error").to_numpy().T


def _ours(frame: pl.DataFrame) -> Side:
    return Side("leastwise", lambda: partial(_fit, frame))


def _contest(frame: pl.DataFrame) -> Contest:
    frame.write_csv(path := scratch("panel.csv"))

    def fixest() -> Reading:
        (seconds,), *answer = processes.rscript("fixest.R", path, CORES)
        return Reading(seconds, answer)

    return Contest(
        _ours(frame),
        [Side("fixest", lambda: fixest)],
        # fixest's quick default only approximates the degrees of freedom.
        lambda ours, theirs: [agree("estimates", ours[0], theirs[0]), agree("errors", ours[1], theirs[1], 1e-4)],
    )


@raced(2)
def panel(settings: Settings) -> Contest:
    """2 million rows, 5 numbers, 200,000 workers, 10,000 firms and 10 years absorbed, clustered by firm."""
    return _contest(_frame(settings.rows(ROWS)))


@raced(1)
def panel_weak(settings: Settings) -> Contest:
    """The same when only 2% of rows link the firms."""
    return _contest(_frame(settings.rows(ROWS), 0.02))


def time_in_process(path: str, repeats: str) -> None:
    print(measure(_ours(pl.read_parquet(path)), Settings(repeats=int(repeats))).seconds)


@workload
def panel_scaling(name: str, settings: Settings) -> Iterator[Row]:
    """Ten times the panel's rows and levels: the growth in time, and in the process's peak memory."""
    program, readings = f"import sys, {__name__} as own; own.time_in_process(*sys.argv[1:])", []
    for times in (1, 10):
        _frame(times * settings.rows(ROWS)).write_parquet(path := scratch("panel.parquet"))
        readings.append(processes.run_process(sys.executable, "-c", program, path, settings.repeats))
    small, large = readings
    yield relative(f"{name}, time", float(large.answer), float(small.answer), "a tenth", 12, duration)
    yield relative(f"{name}, memory", large.peak_bytes, small.peak_bytes, "a tenth", 12, megabytes)
