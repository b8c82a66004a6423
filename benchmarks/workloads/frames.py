"""Fits and predictions from tables in memory."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import leastwise as lw
from benchmarks import datasets
from benchmarks.checks import Check, agree, no_worse
from benchmarks.contest import Contest
from benchmarks.peers import Peer, find
from benchmarks.problem import Fit, Problem
from benchmarks.settings import Settings
from benchmarks.tasks import LASSO, same_objective
from benchmarks.timing import Side
from benchmarks.workloads.arrays import GLMNETS
from benchmarks.workloads.registry import raced

LEAST_ROWS = 2_000
"""Enough to show every level."""
GLUM = Peer("glum, one ridge fit", "glum_ridge.from_frame")
ONE_RIDGE = replace(LASSO, method="ridge", cv="none")


def _categories(settings: Settings) -> Problem:
    return datasets.from_mixed(datasets.mixed_frame(settings.rows(500_000, LEAST_ROWS)))


def predicts_as_well(ours: Any, theirs: Any, numbers: int = 10, every_level: bool = False) -> list[Check]:
    """For models with different objectives: their errors on fresh rows."""
    fresh = datasets.mixed_frame(100_000, numbers, 10**6, every_level).to_pandas()
    y = fresh.pop("y").to_numpy()
    return [no_worse("error on fresh rows", *(np.mean((y - own.predict(fresh)) ** 2) for own in (ours, theirs)), 1e-3)]


@raced(70)
def categories(settings: Settings) -> Contest:
    """500,000 rows, 10 numbers and 5 factors, lasso CV from the frame. glmnet is handed its sparse design."""
    return LASSO.contest(_categories(settings), GLMNETS)


@raced(1)
def categories_glum(settings: Settings) -> Contest:
    """The same lasso CV against one ridge fit by glum. The check is of our own ridge fit, made off the clock."""
    problem = _categories(settings)

    def check(_: Any, theirs: Any) -> list[Check]:
        ridge = replace(problem, alphas=np.array([theirs.alpha]))
        ours = ONE_RIDGE.answer(ridge, ONE_RIDGE.fit(ridge))
        return same_objective(ONE_RIDGE, ridge, ours, Fit(theirs.coef_, theirs.intercept_, theirs.alpha))

    return Contest(LASSO.ours(LASSO.pose(problem)), [GLUM.side(problem.inputs[0])], check)


@raced(1)
def categories_default(settings: Settings) -> Contest:
    """The same with our default grid, which grows until rare levels are fitted, checked on fresh rows."""
    frame = _categories(settings).inputs[0]
    return Contest(
        Side("leastwise", lambda: partial(lw.fit, frame, "y", "lasso")), [GLUM.side(frame)], predicts_as_well
    )


@raced(1)
def categories_every(settings: Settings) -> Contest:
    """The same where every level has an effect."""
    frame = datasets.mixed_frame(settings.rows(500_000, LEAST_ROWS), every_level=True).to_pandas()
    ours = Side("leastwise", lambda: partial(lw.fit, frame, "y", "lasso"))
    return Contest(ours, [GLUM.side(frame)], partial(predicts_as_well, every_level=True))


def _prediction(ours: Any, theirs: Any) -> Contest:
    """Both sides hold the same coefficients, and each predicts its own form of the same rows."""
    problem = replace(datasets.from_mixed(datasets.mixed_frame(20_000)), alphas=np.array([1e-3]))
    model = ONE_RIDGE.fit(problem)

    def pipeline() -> Callable[[], np.ndarray]:
        fit, frame = ONE_RIDGE.answer(problem, model), problem.inputs[0].drop(columns="y")
        return partial(find("pipelines.one_hot_model")(frame, fit.coef, fit.intercept).predict, theirs)

    return Contest(
        Side("leastwise", lambda: partial(model.predict, ours)),
        [Side("scikit-learn pipeline", pipeline)],
        lambda ours, theirs: [agree("predictions", ours, theirs, 1e-10)],
    )


def _new_rows(rows: int) -> Any:
    return datasets.mixed_frame(rows, seed=1).drop("y").to_pandas()


@raced(5)
def predict(settings: Settings) -> Contest:
    """Predict a million rows of the categories frame."""
    frame = _new_rows(settings.rows(1_000_000, LEAST_ROWS))
    return _prediction(frame, frame)


@raced(5)
def predict_one(settings: Settings) -> Contest:
    """Predict one row: a dict for leastwise, and a ready one-row frame for the pipeline."""
    frame = _new_rows(LEAST_ROWS)[:1]
    return _prediction(frame.to_dict("records")[0], frame)
