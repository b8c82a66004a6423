"""Yes/no targets, classes and counts."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import geometric_mean

import numpy as np
import polars as pl

from benchmarks import datasets, tasks
from benchmarks.checks import Check, agree
from benchmarks.contest import Contest
from benchmarks.peers import Peer, find
from benchmarks.problem import Fit, Problem
from benchmarks.real_tables import YES_NO, held_out_rows
from benchmarks.settings import Settings
from benchmarks.table import Row, capped, duration, megabytes, relative
from benchmarks.tasks import LASSO, Task
from benchmarks.timing import measure
from benchmarks.workloads.arrays import GLMNETS
from benchmarks.workloads.files import lasso_command
from benchmarks.workloads.found import default_fit, log_loss, score
from benchmarks.workloads.frames import LEAST_ROWS, ONE_RIDGE
from benchmarks.workloads.registry import raced, workload

GLUM = Peer("glum", "glum_poisson.path")


def _yes_no(problem: Problem) -> Problem:
    """The highest third are positive."""
    return replace(problem, y=(problem.y > np.quantile(problem.y, 2 / 3)) * 1.0, family="binomial")


def _tall(settings: Settings) -> Problem:
    return _yes_no(datasets.dense(settings.rows(200_000, LEAST_ROWS), 100, true=12))


@raced(6)
def logistic(settings: Settings) -> Contest:
    """200,000 x 100, a third positive, lasso CV."""
    return LASSO.contest(_tall(settings), GLMNETS)


def _same_estimates(task: Task, problem: Problem, ours: Fit, theirs: Fit) -> list[Check]:
    return [*tasks.same_objective(task, problem, ours, theirs), agree("coefficients", ours.coef, theirs.coef)]


@raced(2.5)
def logistic_mle(settings: Settings) -> Contest:
    """The same rows, one unpenalised fit. Only ours has standard errors."""
    peer = Peer("scikit-learn newton-cholesky", "scikit_learn.logistic")
    return Task([peer], _same_estimates, "mle", se="classical").contest(_tall(settings))


@raced(1)
def logistic_small(settings: Settings) -> Contest:
    """500 x 10, logistic lasso CV."""
    return LASSO.contest(_yes_no(datasets.dense(500, 10, true=5)), [tasks.GLMNET])


@raced(1)
def logistic_wide(settings: Settings) -> Contest:
    """500 x 20,000, logistic lasso CV."""
    return LASSO.contest(_yes_no(datasets.wide(settings)), GLMNETS)


@raced(1)
def logistic_sparse(settings: Settings) -> Contest:
    """20,000 x 50,000, 0.1% filled, logistic lasso CV."""
    return LASSO.contest(_yes_no(datasets.scattered(settings)), GLMNETS)


@raced(3)
def multinomial(settings: Settings) -> Contest:
    """50,000 x 50, five classes, multinomial lasso CV."""
    problem, random = datasets.dense(settings.rows(50_000, LEAST_ROWS), 50), np.random.default_rng(4)
    coef = random.normal(0, 0.7, (50, 5)) * (random.random((50, 5)) < 0.2)
    classes = (problem.X @ coef + random.gumbel(size=(len(problem.y), 5))).argmax(axis=1)
    return LASSO.contest(replace(problem, y=classes * 1.0, family="multinomial"), GLMNETS)


def _claims(settings: Settings) -> Problem:
    frame, random = datasets.mixed_frame(settings.rows(500_000, LEAST_ROWS)), np.random.default_rng(3)
    exposure, risk = random.uniform(0.1, 1, len(frame)), frame["y"].to_numpy()
    counts = random.poisson(exposure * np.exp(0.5 * (risk - risk.mean()) / risk.std() - 1))
    problem = datasets.from_mixed(frame.with_columns(y=pl.Series(counts, dtype=pl.Float64)))
    given = problem.inputs[0].assign(exposure=exposure), "y ~ . + offset(log(exposure))"
    return replace(problem, family="poisson", offset=np.log(exposure), given=given)


def _on_the_path(task: Task, problem: Problem, ours: Fit, theirs: list[Fit]) -> list[Check]:
    return tasks.same_objective(task, problem, ours, min(theirs, key=lambda fit: abs(fit.alpha - ours.alpha)))


@raced(3)
def claims(settings: Settings) -> Contest:
    """The categories frame with counts and an exposure, one Poisson ridge fit."""
    task = replace(ONE_RIDGE, l1_ratio=None, check=_on_the_path)
    return task.contest(replace(_claims(settings), alphas=np.array([1e-4])), [GLUM])


@raced(2)
def claims_lasso(settings: Settings) -> Contest:
    """The same rows, lasso CV against glum's one path."""
    return replace(LASSO, check=_on_the_path).contest(_claims(settings), [GLUM])


@workload
def yes_no(name: str, settings: Settings) -> Iterator[Row]:
    """Five real tables, a bare yes/no target: held-out log loss and time beside tuned LightGBM."""
    scores, tuned = [], find("boosting.tuned")
    for table in YES_NO:
        frame, target = table._replace(most_rows=settings.rows(10_000, 200)).read(settings), table.target
        frame[target] = frame[target] == max(frame[target])
        X, y, tests = (
            find("boosting.predictors")(frame, target),
            frame[target].to_numpy(),
            list(held_out_rows(len(frame))),
        )
        if not scores:
            default_fit(frame, target)
        ours = score(
            lambda rows, frame=frame, target=target: default_fit(frame[rows], target), frame, y, tests, log_loss
        )
        theirs = score(lambda rows, X=X, y=y: tuned(X[rows], y[rows], "binary"), X, y, tests, log_loss)
        scores.append((ours, theirs))
        notes = f"{duration(ours.seconds)} against {duration(theirs.seconds)}"
        yield Row(
            f"{name}, {table.name}",
            f"{ours.error:.4f}",
            f"LightGBM {theirs.error:.4f}",
            ours.error / theirs.error,
            notes=notes,
        )
    ratio = geometric_mean(ours.error / theirs.error for ours, theirs in scores)
    yield capped(f"{name}, geometric mean of the ratios", ratio, 1.03, "{:.3f}".format)
    seconds = [sum(each.seconds for each in side) for side in zip(*scores, strict=True)]
    yield relative(f"{name}, time in all", *seconds, "LightGBM", 0.5, duration)


@workload
def logistic_file_scaling(name: str, settings: Settings) -> Iterator[Row]:
    """Files of 500,000 and 5 million rows, logistic lasso CV: the growth in time and peak memory."""
    paths = (datasets.mixed_csv(times * settings.rows(500_000, LEAST_ROWS), "yes-no") for times in (1, 10))
    small, large = (measure(lasso_command(path, "--family", "binomial"), settings) for path in paths)
    yield relative(f"{name}, time", large.seconds, small.seconds, "a tenth", 11, duration)
    yield relative(f"{name}, memory", large.peak_bytes, small.peak_bytes, "a tenth", 1.2, megabytes)
