"""What can be asked of a problem: how leastwise does it, who its peers are, and what makes the answers equal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

import leastwise as lw
from benchmarks.checks import Check, agree, no_worse
from benchmarks.contest import Contest
from benchmarks.peers import Peer
from benchmarks.problem import Fit, Problem
from benchmarks.processes import command
from benchmarks.settings import scratch
from benchmarks.timing import Side

METHODS = {kind.name: kind for kind in (lw.OLS, lw.MLE, lw.Ridge, lw.Lasso, lw.ElasticNet, lw.PCR, lw.PLS)}


@dataclass(frozen=True)
class Task:
    peers: Sequence[Peer]
    check: Callable[["Task", Problem, Any, Any], list[Check]]
    method: str = "ols"
    cv: str = "none"
    """One of "folds", "loo" and "none"."""
    l1_ratio: float | None = None
    se: str | None = None
    """A kind of standard error, or "cluster"."""
    solver: lw.GradientDescent | None = None
    formula: str | None = None
    estimator: str | None = None
    """The scikit-learn peer that `leastwise.sklearn` can stand in for."""

    def pose(self, problem: Problem) -> Problem:
        return problem if self.l1_ratio is None else problem.penalised(self.l1_ratio)

    def settings(self, problem: Problem) -> dict[str, Any]:
        """The method's arguments, which are also the command's flags."""
        settings = {
            "alpha": problem.alphas,
            "l1_ratio": self.l1_ratio if self.method == "elastic_net" else None,
            "se": None if self.se == "cluster" else self.se,
        }
        if self.se == "cluster":
            settings["cluster"] = "group" if problem.given else problem.groups
        return {name: value for name, value in settings.items() if value is not None}

    def fit(self, problem: Problem) -> lw.Model:
        data, target = problem.inputs
        model = lw.fit(
            data,
            self.formula or target,
            METHODS[self.method](**self.settings(problem)) if self.method in METHODS else self.method,
            family=problem.family,
            cv={"folds": problem.folds, "loo": "loo", "none": None}[self.cv],
            weights=problem.weights,
            standardize=problem.standardize,
            missing="fill",
            solver=self.solver,
        )
        if self.se:
            model.coefficients()  # inference may be put off until it is asked for
        return model

    def flags(self, problem: Problem) -> list[Any]:
        path, target = problem.inputs
        flags = ["fit", path, self.formula or target, "--method", self.method, "--no-standardize"]
        flags += ["--fold-column", "fold"] if self.cv == "folds" else ["--cv", self.cv]
        for name, value in self.settings(problem).items():
            flags += ["--" + name.replace("_", "-"), ",".join(map(str, np.atleast_1d(value)))]
        if self.solver:
            flags += ["--solver", "gd", *(["--batch-size", self.solver.batch_size] if self.solver.batch_size else [])]
        return flags

    def ours(self, problem: Problem) -> Side:
        return Side("leastwise", lambda: partial(self.fit, problem), partial(self.answer, problem))

    def command(self, problem: Problem) -> Side:
        saved = scratch("model.json")
        return command(*self.flags(problem), "--save", saved, finish=lambda _: self.answer(problem, lw.load(saved)))

    def answer(self, problem: Problem, model: lw.Model) -> Fit:
        coef, metrics = dict(zip(model.terms, model.coef.T, strict=True)), model.metrics
        return Fit(
            None if self.formula else np.array([coef[name] for name in problem.names]).T,
            model.intercept,
            model.alpha or 0.0,
            (metrics.get("cv_deviance") or metrics["cv_rmse"] ** 2) if self.cv != "none" else None,
            dict(model.path.select("components", "cv_mse").rows()),
            model.coefficients()["std_error"].to_numpy() if self.se else None,
            metrics["train_rmse"] ** 2,
        )

    def contest(self, problem: Problem, peers: Sequence[Peer] | None = None) -> Contest:
        problem = self.pose(problem)
        sides = [peer.side(problem) for peer in peers or self.peers]
        return Contest(self.ours(problem), sides, partial(self.check, self, problem))


@dataclass(frozen=True)
class Prediction(Task):
    """Predict the problem's own rows with a model that is already fitted."""

    intervals: bool = False

    def ours(self, problem: Problem) -> Side:
        model = self.fit(problem)
        run = partial(model.predict_interval if self.intervals else model.predict, problem.inputs[0])
        return Side("leastwise", lambda: run, self._values)

    def command(self, problem: Problem) -> Side:
        saved, output = scratch("model.json"), scratch("predictions.csv")
        self.fit(problem).save(saved)
        flags = ["predict", saved, problem.inputs[0], "-o", output, *(["--interval", 0.95] if self.intervals else [])]
        return command(*flags, finish=lambda _: self._values(pl.read_csv(output)))

    def _values(self, result: Any) -> np.ndarray:
        return result.select("low", "high").to_numpy() if self.intervals else np.ravel(result)


@dataclass(frozen=True)
class Components(Task):
    """Principal components of the whole table."""

    def ours(self, problem: Problem) -> Side:
        return Side("leastwise", lambda: lambda: lw.pca(problem.inputs[0], standardize=False).variances)


def same_objective(task: Task, problem: Problem, ours: Fit, theirs: Fit) -> list[Check]:
    """At our alpha, and if the peer chose another, at that one too by a further fit."""
    pairs = [(ours, ours.alpha)]
    if not np.isclose(ours.alpha, theirs.alpha, rtol=1e-6, atol=0):
        refit = replace(task, cv="none").fit(replace(problem, alphas=np.array([theirs.alpha])))
        pairs.append((replace(task, cv="none").answer(problem, refit), theirs.alpha))
    checks = [no_worse("objective", problem.objective(fit, at), problem.objective(theirs, at)) for fit, at in pairs]
    return [min(checks, key=lambda check: (check.passed, -check.gap))]


def same_search(task: Task, problem: Problem, ours: Fit, theirs: Fit) -> list[Check]:
    """The peers stop early inside their folds, so their validation errors are only near ours."""
    tolerance = 1e-6 if task.cv == "loo" else 1e-2
    return [*same_objective(task, problem, ours, theirs), agree("CV error", ours.cv_mse, theirs.cv_mse, tolerance)]


def same_errors(task: Task, problem: Problem, ours: Fit, theirs: Fit) -> list[Check]:
    return [*same_objective(task, problem, ours, theirs), agree("standard errors", ours.std_errors, theirs.std_errors)]


def same_curve(task: Task, problem: Problem, ours: Fit, theirs: Fit) -> list[Check]:
    return [agree("CV errors", [ours.curve[size] for size in theirs.curve], list(theirs.curve.values()))]


def same_values(task: Task, problem: Problem, ours: np.ndarray, theirs: np.ndarray) -> list[Check]:
    return [agree("values", ours, theirs)]


def same_training_error(task: Task, problem: Problem, ours: Fit, theirs: Fit, tolerance: float = 1e-6) -> list[Check]:
    return [agree("training error", ours.train_mse, theirs.train_mse, tolerance)]


def good_choice(task: Task, problem: Problem, ours: Fit, theirs: Fit) -> list[Check]:
    """OLS is kept by "auto" when its error is within 2% of the best."""
    return [no_worse("CV error", ours.cv_mse, theirs.cv_mse, 0.02)]


def exact_fit(problem: Problem) -> Fit:
    """Least squares by NumPy's SVD."""
    means, mean = problem.X.mean(axis=0), problem.y.mean()
    coef = np.linalg.lstsq(problem.X - means, problem.y - mean, rcond=0)[0]
    return Fit(coef, mean - means @ coef)


def near_optimum(task: Task, problem: Problem, ours: Fit, theirs: Fit) -> list[Check]:
    """A peer that falls short has only saved itself time, so its gap is shown and has no limit."""
    best = problem.objective(exact_fit(problem))
    return [
        no_worse("above the optimum", problem.objective(ours), best, 1e-4),
        no_worse("the peer", problem.objective(theirs), best, np.inf),
    ]


CHOLESKY = Peer("scikit-learn Ridge (Cholesky)", "scikit_learn.normal_equations")
LINEAR_REGRESSION = Peer("scikit-learn LinearRegression", "scikit_learn.least_squares")
RIDGE_CV = Peer("scikit-learn RidgeCV", "scikit_learn.ridge_loo")
LASSO_CV = Peer("scikit-learn LassoCV", "scikit_learn.net_cv")
NET_CV = replace(LASSO_CV, name="scikit-learn ElasticNetCV")
GLMNET = Peer("glmnet", "glmnet.cross_validate", setup="glmnet.export")
SGD = Peer("scikit-learn StandardScaler and SGDRegressor", "sgd.descend", setup="sgd.tuned")

OLS = Task([CHOLESKY, LINEAR_REGRESSION], same_objective, estimator=LINEAR_REGRESSION.function)
HC3 = Task([Peer("statsmodels", "stats_models.robust", {"errors": "HC3"})], same_errors, se="HC3")
CLUSTER = Task([Peer("statsmodels", "stats_models.robust", {"errors": "cluster"})], same_errors, se="cluster")
# RidgeCV is far quicker by leave-one-out than by folds, so it keeps that, and only the objectives are comparable.
RIDGE = Task([RIDGE_CV], same_objective, "ridge", "folds", 0.0)
LOO = Task([RIDGE_CV], same_search, "ridge", "loo", 0.0, estimator=RIDGE_CV.function)
LASSO = Task([LASSO_CV], same_search, "lasso", "folds", 1.0, estimator=LASSO_CV.function)
ELASTIC_NET = Task([NET_CV], same_search, "elastic_net", "folds", 0.5, estimator=NET_CV.function)
AUTO = Task([Peer("scikit-learn RidgeCV and ElasticNetCV", "scikit_learn.every_method")], good_choice, "auto", "folds")
DESCENT = Task([SGD], near_optimum, solver=lw.GradientDescent())
MINIBATCH = Task([SGD], near_optimum, solver=lw.GradientDescent(batch_size=256))
PCA = Components([Peer("scikit-learn PCA", "pipelines.pca")], same_values)
PREDICT = Prediction([Peer("scikit-learn", "scikit_learn.predict", setup="scikit_learn.trained")], same_values)
INTERVALS = Prediction(
    [Peer("statsmodels", "stats_models.intervals", setup="stats_models.trained")], same_values, intervals=True
)
POLY = Task([Peer("scikit-learn", "pipelines.cubic")], same_training_error, formula="y ~ poly(x0, x1, x2, 3)")
SPLINE = Task(
    [Peer("statsmodels", "stats_models.formula", {"text": "y ~ cr(x0, df=6) + x1 + x2 - 1"})],
    partial(same_training_error, tolerance=1e-3),  # each side places its own knots
    formula="y ~ spline(x0, 5) + x1 + x2",
)
INTERACTION = Task(
    [Peer("statsmodels", "stats_models.formula", {"text": "y ~ x0 * group + x1 * x2"})],
    same_training_error,
    formula="y ~ x0 * group + x1 * x2",
)


def projection(method: str, sizes: Sequence[int]) -> Task:
    """PCR or PLS. leastwise validates every number of components, and the peer only `sizes`."""
    peer = Peer("scikit-learn GridSearchCV", f"pipelines.{method}", {"sizes": list(sizes)})
    return Task([peer], same_curve, method, "folds")
