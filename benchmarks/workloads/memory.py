"""The memory that a fit needs beyond its input. Linux only."""

import ctypes
import re
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

from benchmarks import datasets
from benchmarks.problem import Problem
from benchmarks.settings import Settings, Unavailable
from benchmarks.table import Row, megabytes, relative
from benchmarks.tasks import LASSO
from benchmarks.workloads.registry import workload

PROCESS = Path("/proc/self")


def _peak() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", (PROCESS / "status").read_text())[0])


def _rise(problem: Problem) -> int:
    LASSO.fit(problem)  # loads the compiled code
    with suppress(AttributeError):  # memory that glibc kept would hide the second fit's needs
        ctypes.CDLL(None).malloc_trim(0)
    (PROCESS / "clear_refs").write_text("5")  # resets the peak
    before = _peak()
    LASSO.fit(problem)
    return _peak() - before


def extra_memory(problem: Problem) -> int:
    """How far a lasso CV raises the resident memory of a fresh process that holds the data."""
    if not PROCESS.exists():
        raise Unavailable("needs Linux")
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_rise, LASSO.pose(replace(problem, standardize=True))).result()


@workload
def tall_memory(name: str, settings: Settings) -> Iterator[Row]:
    """Tall, extra memory against the size of X."""
    problem = datasets.tall(settings)
    yield relative(name, extra_memory(problem), problem.X.nbytes, "X", 0.2, megabytes)


@workload
def wide_memory(name: str, settings: Settings) -> Iterator[Row]:
    """Wide, extra memory against the size of X."""
    problem = datasets.wide(settings)
    yield relative(name, extra_memory(problem), problem.X.nbytes, "X", 1, megabytes)


@workload
def sparse_memory(name: str, settings: Settings) -> Iterator[Row]:
    """Sparse, the growth in extra memory when the non-zeros double."""
    once, twice = (extra_memory(datasets.scattered(settings, density)) for density in (1e-3, 2e-3))
    yield relative(name, twice, once, "half the non-zeros", 2, megabytes)
