"""Fits from dense and sparse arrays."""

from dataclasses import replace
from functools import partial

import numpy as np

import leastwise as lw
from benchmarks import datasets, tasks
from benchmarks.checks import agree
from benchmarks.contest import Contest
from benchmarks.datasets import tall
from benchmarks.interfaces import through
from benchmarks.peers import Peer
from benchmarks.problem import Fit, Problem
from benchmarks.settings import Settings
from benchmarks.tasks import GLMNET, LASSO, LASSO_CV, OLS
from benchmarks.timing import Side
from benchmarks.workloads.registry import raced

LASSO_CVS = [LASSO_CV, LASSO_CV.on_all_cores()]
GLMNETS = [GLMNET, GLMNET.on_all_cores()]


def optional(*peers: Peer) -> list[Peer]:
    return [replace(peer, optional=True) for peer in peers]


@raced(60)
def tall_lasso(settings: Settings) -> Contest:
    """500,000 x 100, lasso CV."""
    return LASSO.contest(tall(settings), LASSO_CVS + optional(*GLMNETS))


@raced(100)
def tall_ridge(settings: Settings) -> Contest:
    """Tall, ridge CV."""
    return tasks.RIDGE.contest(tall(settings), [tasks.RIDGE_CV, *GLMNETS])


@raced(20)
def tall_loo(settings: Settings) -> Contest:
    """Tall, ridge by leave-one-out."""
    return tasks.LOO.contest(tall(settings))


@raced(2.5)
def tall_ols(settings: Settings) -> Contest:
    """Tall, one OLS fit."""
    return OLS.contest(tall(settings), [tasks.CHOLESKY, *optional(tasks.LINEAR_REGRESSION)])


@raced(25)
def tall_hc3(settings: Settings) -> Contest:
    """Tall, OLS with HC3 errors."""
    return tasks.HC3.contest(tall(settings))


@raced(at_most=2)
def tall_auto(settings: Settings) -> Contest:
    """Tall, "auto" against our own lasso, both with default settings."""
    problem = tall(settings)

    def side(method: str) -> Side:
        run = partial(lw.fit, problem.X, problem.y, method)
        return Side(f"our {method}", lambda: run, partial(tasks.AUTO.answer, problem))

    return Contest(side("auto"), [side("lasso")], partial(tasks.good_choice, tasks.AUTO, problem), internal=True)


@raced(at_most=5)
def tall_refined(settings: Settings) -> Contest:
    """Tall, OLS with two almost equal columns against our own plain OLS."""
    plain = tall(settings)
    hard = replace(plain, X=plain.X.copy())
    hard.X[:, -1] = hard.X[:, 0] + 1e-6 * hard.X[:, -1]
    # Cross-products alone keep about 4 digits here, so agreeing to 7 shows that the fit was refined.
    return Contest(
        OLS.ours(hard),
        [replace(OLS.ours(plain), name="our plain OLS")],
        lambda ours, _: [agree("coefficients against an SVD", ours.coef, tasks.exact_fit(hard).coef, 1e-7)],
        internal=True,
    )


@raced(40)
def tall_pcr(settings: Settings) -> Contest:
    """Tall, PCR with every number of components against a grid search over 10 of them."""
    task = tasks.projection("pcr", range(10, 101, 10))
    return task.contest(tall(settings), [task.peers[0].on_all_cores(), *optional(*task.peers)])


@raced(2)
def tall_gd(settings: Settings) -> Contest:
    """Tall, batch gradient descent to within 1e-4 of the optimum."""
    return tasks.DESCENT.contest(tall(settings))


@raced(2)
def tall_minibatch(settings: Settings) -> Contest:
    """Tall, minibatch gradient descent to within 1e-4 of the optimum."""
    return tasks.MINIBATCH.contest(tall(settings))


@raced(40)
def tall_sklearn(settings: Settings) -> Contest:
    """Tall, through leastwise.sklearn.LassoCV."""
    return through("estimators", LASSO, tall(settings), LASSO_CVS)


@raced(4)
def wide(settings: Settings) -> Contest:
    """500 x 20,000, lasso CV."""
    return LASSO.contest(datasets.wide(settings), GLMNETS)


@raced(1)
def wide_path(settings: Settings) -> Contest:
    """Wide, one lasso path.

    leastwise solves a whole path only to validate it. Here one split trains and tests on every row, which picks the
    last alpha, so our time includes the scoring and the final fit as well as the path.
    """
    from leastwise.sklearn import LassoCV

    problem = replace(datasets.wide(settings), standardize=False).penalised(1.0)
    rows = np.arange(len(problem.y))
    run = partial(LassoCV(alphas=problem.alphas, cv=[(rows, rows)]).fit, problem.X, problem.y)
    ours = Side("leastwise", lambda: run, lambda model: Fit(model.coef_, model.intercept_, model.alpha_))
    celer = Peer("celer", "celer_path.path", setup="celer_path.centred")
    return Contest(ours, [celer.side(problem)], partial(tasks.same_objective, LASSO, problem))


@raced(2)
def sparse(settings: Settings) -> Contest:
    """20,000 x 50,000, 0.1% filled, lasso CV."""
    return LASSO.contest(datasets.scattered(settings), GLMNETS)


def _diabetes() -> Problem:
    from sklearn.datasets import load_diabetes

    X, y = load_diabetes(return_X_y=True)
    return datasets.from_arrays(np.ascontiguousarray(X / X.std(axis=0)), y)


@raced(1)
def small(settings: Settings) -> Contest:
    """The diabetes table, 442 x 10, lasso CV."""
    return LASSO.contest(_diabetes(), [LASSO_CV, GLMNET])


@raced(1)
def small_ols(settings: Settings) -> Contest:
    """The diabetes table, one OLS fit."""
    return OLS.contest(_diabetes())
