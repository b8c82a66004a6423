"""scikit-learn's stochastic gradient descent, with its best settings."""

from typing import Any

from sklearn.linear_model import SGDRegressor

from benchmarks.peers.scikit_learn import normal_equations
from benchmarks.problem import Fit, Problem

GAP = 1e-4
MOST_EPOCHS = 100


def _estimator(schedule: dict[str, Any], epochs: int = 1) -> SGDRegressor:
    # The rows are in random order already, and reading them in place is quicker.
    return SGDRegressor(penalty=None, tol=None, shuffle=False, max_iter=epochs, **schedule)


def tuned(problem: Problem) -> dict[str, Any]:
    """The schedule that comes within GAP of the optimum in the fewest epochs, or else comes closest."""
    rows, columns = problem.X.shape
    schedules: list[dict[str, Any]] = [{"learning_rate": "invscaling", "eta0": 0.01, "power_t": 0.5}]
    schedules += [
        {"learning_rate": "constant", "eta0": step / columns, "average": start}
        for step in (0.003, 0.01, 0.03, 0.1)
        for start in (rows // 20, rows)
    ]
    models = [_estimator(schedule) for schedule in schedules]
    goal = problem.objective(normal_equations(problem)) * (1 + GAP)
    for epochs in range(1, MOST_EPOCHS + 1):
        values = []
        for schedule, model in zip(schedules, models, strict=True):
            model.partial_fit(problem.X, problem.y)
            values.append(problem.objective(Fit(model.coef_, model.intercept_[0])))
            if values[-1] <= goal:
                return {"schedule": schedule, "epochs": epochs}
    return {"schedule": schedules[values.index(min(values))], "epochs": MOST_EPOCHS}


def descend(problem: Problem, schedule: dict[str, Any], epochs: int) -> Fit:
    model = _estimator(schedule, epochs).fit(*problem.read())
    return Fit(model.coef_, model.intercept_[0])
