"""The ways of handing a task's rows to leastwise, each with the matching way for its peers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module

import polars as pl

from benchmarks.contest import Contest
from benchmarks.datasets import as_frame
from benchmarks.peers import Peer, readers
from benchmarks.problem import Problem
from benchmarks.settings import scratch
from benchmarks.tasks import Components, Task

INTERFACES = ("arrays", "pandas", "polars", "csv", "parquet", "command", "estimators")


def applies(task: Task, interface: str) -> bool:
    exceptions = {"arrays": not task.formula, "command": not isinstance(task, Components), "estimators": task.estimator}
    return bool(exceptions.get(interface, True))


def through(interface: str, task: Task, problem: Problem, peers: Sequence[Peer]) -> Contest:
    if interface == "arrays":
        return task.contest(problem, peers)
    if interface == "estimators":
        ours = Peer("leastwise", task.estimator, {"models": import_module("leastwise.sklearn")})
        return replace(task.contest(problem, peers), ours=ours.side(task.pose(problem)))
    problem = _as_table(interface, task, problem)
    if interface != "command":
        return task.contest(problem, peers)
    problem = task.pose(problem)
    sides = [peer.process(problem) for peer in peers]
    return Contest(task.command(problem), sides, partial(task.check, task, problem))


def _as_table(interface: str, task: Task, problem: Problem) -> Problem:
    frame, names = as_frame(problem), problem.names
    if task.se == "cluster" or "group" in (task.formula or ""):
        frame = frame.with_columns(group="g" + pl.Series(problem.groups).cast(pl.String))
    if interface == "command" and task.cv == "folds":
        frame = frame.with_columns(fold=problem.folds)
    if isinstance(task, Components):  # it takes every column, so the peer does too
        names = frame.columns
    if interface in ("pandas", "polars"):
        data = frame.to_pandas() if interface == "pandas" else frame
        return replace(problem, given=(data, "y ~ ."), reader=partial(readers.from_frame, data, names))
    path = scratch("table.parquet" if interface == "parquet" else "table.csv")
    (frame.write_parquet if interface == "parquet" else frame.write_csv)(path)
    return replace(problem, given=(path, "y ~ ."), reader=partial(readers.from_file, path, names))
