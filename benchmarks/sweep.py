"""Every feature through every interface, on shapes that the named workloads do not use."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from benchmarks import tasks
from benchmarks.contest import race
from benchmarks.datasets import dense
from benchmarks.interfaces import INTERFACES, applies, through
from benchmarks.peers import readers
from benchmarks.problem import Problem
from benchmarks.settings import Settings
from benchmarks.table import Row, guarded, line
from benchmarks.tasks import Task

TARGET = 2
FEATURES = {
    "ols": tasks.OLS,
    "hc3": tasks.HC3,
    "cluster": tasks.CLUSTER,
    "ridge": tasks.RIDGE,
    "loo": tasks.LOO,
    "lasso": tasks.LASSO,
    "elastic-net": tasks.ELASTIC_NET,
    "auto": tasks.AUTO,
    "pcr": tasks.projection("pcr", [2, 6, 12]),
    "pls": tasks.projection("pls", [1, 2, 4]),
    "pca": tasks.PCA,
    "gd": tasks.DESCENT,
    "minibatch": tasks.MINIBATCH,
    "poly": tasks.POLY,
    "spline": tasks.SPLINE,
    "interaction": tasks.INTERACTION,
    "predict": tasks.PREDICT,
    "intervals": tasks.INTERVALS,
}
THREADED = ("lasso", "elastic-net", "auto")
"""Their peers can run folds on threads."""
FORKED = ("pcr", "pls")
"""Their peers can run folds in a pool of processes, which pays only once it has been started."""

Maker = Callable[[Settings, Task], Problem]


def _small(settings: Settings, task: Task) -> Problem:
    return dense(800, 3 if task.formula else 15)


def _large(settings: Settings, task: Task, rows: int = 60_000, correlation: float = 0.5) -> Problem:
    return dense(settings.rows(rows), 3 if task.formula else 40, correlation=correlation)


def _fortran(settings: Settings, task: Task) -> Problem:
    problem = _large(settings, task)
    return replace(problem, X=np.asfortranarray(problem.X))


def _float32(settings: Settings, task: Task) -> Problem:
    problem = _large(settings, task)
    return replace(problem, X=problem.X.astype(np.float32), y=problem.y.astype(np.float32))


def _weighted(settings: Settings, task: Task) -> Problem:
    problem = _large(settings, task)
    return replace(problem, weights=np.random.default_rng(3).uniform(0.2, 5, len(problem.y)))


def _with_gaps(settings: Settings, task: Task, columns: int = 10) -> Problem:
    problem = _large(settings, task)
    X, y = problem.X, problem.y
    X[:, :columns][np.random.default_rng(3).random((len(y), columns)) < 0.05] = np.nan
    fill = partial(readers.filled, X, y, columns)
    names = problem.names + [f"{name}[missing]" for name in problem.names[:columns]]
    return replace(problem, X=fill()[0], names=names, given=(X, y), reader=fill)


def _near_square(settings: Settings, task: Task) -> Problem:
    rows = settings.rows(400, least=60)
    return dense(rows, rows * 4 // 5)


SHAPES: dict[str, Maker] = {"small": _small, "large": _large}
VARIANTS: dict[str, Maker] = {
    "correlation-0.95": partial(_large, correlation=0.95),
    "fortran": _fortran,
    "float32": _float32,
    "weights": _weighted,
    "missing": _with_gaps,
    "n-near-p": _near_square,
    "ten-times": partial(_large, rows=600_000),
}


def cases() -> Iterator[tuple[str, str, str]]:
    """Each one's feature, interface and shape."""
    for shape, feature, interface in product(SHAPES, FEATURES, INTERFACES):
        if applies(FEATURES[feature], interface):
            yield feature, interface, shape
    yield from product(["ols", "ridge", "lasso"], ["arrays"], VARIANTS)


def _run(feature: str, interface: str, shape: str, settings: Settings) -> list[Row]:
    task = FEATURES[feature]
    peers = list(task.peers)
    if shape != "small" and (feature in THREADED or (feature in FORKED and interface != "command")):
        peers.append(peers[0].on_all_cores())
    if interface == "command":  # start-up swamps the differences between one library's options
        peers = peers[-1:] if feature in THREADED else peers[:1]
    contest = through(interface, task, (SHAPES | VARIANTS)[shape](settings, task), peers)
    return [race(f"{feature}/{interface}/{shape}", contest, settings, TARGET)]


def sweep(filters: Sequence[str], settings: Settings) -> list[Row]:
    """The cases whose names hold every one of `filters`: failures first, then by rising ratio."""
    settings = replace(settings, slow=0.25, pause=0.1)
    rows = []
    for case in cases():
        name = "/".join(case)
        if all(text in name for text in filters):
            rows += guarded(name, partial(_run, *case, settings))
            print(line(rows[-1].cells()[:4]), file=sys.stderr)
    return sorted(rows, key=lambda row: (not row.failed, row.ratio or 0))
