"""scikit-learn's stochastic gradient descent, with its best settings."""

from typing import Any

from sklearn.linear_model import SGDRegressor
from sklearn.preprocessing import StandardScaler

from benchmarks.peers.scikit_learn import normal_equations
from benchmarks.problem import Fit, Problem

GAP = 1e-4
MOST_EPOCHS = 100


def _estimator(schedule: dict[str, Any], epochs: int = 1) -> SGDRegressor:
    # The rows are in random order already, and reading them in place is quicker.
    return SGDRegressor(penalty=None, tol=None, shuffle=False, max_iter=epochs, **schedule)


def _unscaled(model: SGDRegressor, scaler: StandardScaler) -> Fit:
    coef = model.coef_ / scaler.scale_
    return Fit(coef, model.intercept_[0] - scaler.mean_ @ coef)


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
    scaler = StandardScaler()
    X = scaler.fit_transform(problem.X)
    for epochs in range(1, MOST_EPOCHS + 1):
        values = []
        for schedule, model in zip(schedules, models, strict=True):
            model.partial_fit(X, problem.y)
            values.append(problem.objective(_unscaled(model, scaler)))
            if values[-1] <= goal:
                return {"schedule": schedule, "epochs": epochs}
    return {"schedule": schedules[values.index(min(values))], "epochs": MOST_EPOCHS}


def descend(problem: Problem, schedule: dict[str, Any], epochs: int) -> Fit:
    (X, y), scaler = problem.read(), StandardScaler()
    return _unscaled(_estimator(schedule, epochs).fit(scaler.fit_transform(X), y), scaler)
