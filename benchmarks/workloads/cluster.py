"""Scaling on a Dask cluster."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from unittest.mock import patch

import leastwise as lw
from benchmarks import datasets
from benchmarks.checks import agree
from benchmarks.contest import Contest, race
from benchmarks.settings import Settings, Unavailable, scratch
from benchmarks.table import Row
from benchmarks.timing import Side
from benchmarks.workloads.registry import workload

FILES = 8
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS"], "1")


@workload
def dask(name: str, settings: Settings) -> Iterator[Row]:
    """Two single-threaded workers against one: ridge CV on 494 polynomial terms of 2 million rows."""
    try:
        from distributed import Client, LocalCluster
    except ModuleNotFoundError as error:
        raise Unavailable("distributed is not installed") from error

    frame = datasets.as_frame(datasets.curved(settings.rows(2_000_000)))
    paths = []
    for number, part in enumerate(frame.iter_slices(-(-len(frame) // FILES))):
        paths.append(scratch(f"part-{number}.parquet"))
        part.write_parquet(paths[-1])

    with patch.dict(os.environ, ONE_THREAD), ExitStack() as stack:

        def side(title: str, workers: int) -> Side:
            cluster = LocalCluster(n_workers=workers, threads_per_worker=1, **LOOPBACK)
            client = stack.enter_context(Client(stack.enter_context(cluster), set_as_default=False))
            run = partial(lw.fit, paths, "y ~ poly(., 4)", lw.Ridge([1e-4, 1e-2]), cv=5, client=client)
            return Side(title, lambda: run, lambda model: model.coef)

        contest = Contest(
            side("two workers", 2),
            [side("one worker", 1)],
            lambda two, one: [agree("coefficients", two, one, 1e-10)],
            internal=True,
        )
        row = race(name, contest, settings, 1.6)
    yield row
