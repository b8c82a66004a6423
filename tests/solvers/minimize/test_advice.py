import math
import re
import warnings

import numpy as np
import pytest

from leastwise import minimize
from leastwise.errors import ConvergenceWarning, DivergenceError

pytestmark = pytest.mark.filterwarnings("error")

WELLS = np.polynomial.Polynomial([1, 0.3, -2, 0, 1])
LIMITS = 2 / WELLS.deriv(2)(np.sort(WELLS.deriv().roots())[::2])


def wells(w):
    return (w**2 - 1) ** 2 + 0.3 * w


def saddle(w):
    return w[0] ** 2 - 0.5 * w[1] ** 2


def complaint(f, start, **settings):
    with pytest.raises((ConvergenceWarning, DivergenceError)) as caught:
        minimize(f, start, **settings)
    return str(caught.value)


def suggestion(message):
    return float(re.search(r"such as ([^,]+),", message)[1])


@pytest.mark.parametrize(
    ("f", "start", "step"),
    [
        *[(saddle, [-2.6, 0.3], step) for step in (0.01, 0.11, 0.5, 1.05, 5)],
        (lambda w: w[0] * w[1], [1, 0.5], 0.01),
        (lambda w: w[0] ** 2 + w[1], [1, 1], 0.1),
        (lambda w: w, 1, 0.1),
        (lambda w: w, 1, 1e-30),
        (lambda w: w**3, -1, 0.001),
        (lambda w: -np.log(w), 1, 0.1),
        (lambda w: -np.log(w), 1, None),
        (lambda w: -math.sqrt(w), 1, 0.1),
        (lambda w: 1 / w, 1, None),
    ],
)
def test_an_endless_fall_is_not_blamed_on_the_step(f, start, step):
    with pytest.raises(DivergenceError, match=r"without bound.*No step size will help") as caught:
        minimize(f, start, step=step, max_steps=40)
    assert caught.value.max_step is None and caught.value.result.steps <= 40


def test_a_far_minimum_is_no_endless_fall():
    assert minimize(lambda w: (np.log(w) - 140) ** 2, 1).w == pytest.approx(math.exp(140), rel=1e-4)
    assert "crawling" in complaint(lambda w: (w - 1e9) ** 2, 1e3, step=1e-3, max_steps=10)


def test_a_step_that_jumps_over_the_only_minimum_is_blamed():
    message = complaint(lambda w: w**3 - 3 * w, 3, step=0.2)
    assert "missed a local minimum at w = 1." in message
    assert minimize(lambda w: w**3 - 3 * w, 3, step=suggestion(message)).w == pytest.approx(1, abs=1e-4)


def test_a_run_towards_a_saddle_is_told_to_start_elsewhere():
    assert re.search("heading for a saddle.*Start somewhere else", complaint(saddle, [1, 0], step=0.01, max_steps=40))


def test_restarts_prefer_a_minimum_to_a_slow_endless_fall():
    with pytest.warns(ConvergenceWarning, match="runs diverged"):
        result = minimize(lambda w: w - 4 * np.exp(-(w**2)), 0.5, step=0.1, max_steps=200, restarts=8)
    assert result.converged and abs(result.w) < 0.2


@pytest.mark.parametrize("start", [-1.6, -0.4, 0.3, 1.6])
@pytest.mark.parametrize("step", [0.001, 0.01, 0.33, 0.45])
def test_the_limit_is_a_minimum_s_and_the_suggested_step_works(step, start):
    message = complaint(wells, start, step=step, max_steps=40)
    limit = float(re.search(r"stable step is (\S+) at the minimum", message)[1])
    assert np.abs(LIMITS - limit).min() < 1e-4
    assert ("too large" in message) == (step > limit) != ("larger step" in message)
    assert minimize(wells, start, step=suggestion(message), max_steps=100).converged


@pytest.mark.parametrize(
    ("f", "start", "step", "words"),
    [
        (wells, 0.3, 0.27, "0.2832 at the minimum, and step=0.27 overshoots.*dying down.*raise max_steps"),
        (lambda w: w**2, 1, 0.95, "is 1 at the minimum, and step=0.95 overshoots"),
        (lambda w: w**2, 1, 1, "step=1 is at the limit"),
        (lambda w: w**4, 3, 1, "step is 0.01852 at the start, and step=1 is too large"),
    ],
)
def test_a_step_is_too_large_only_past_the_limit_given(f, start, step, words):
    assert re.search(words, complaint(f, start, step=step, tol=1e-6, max_steps=40))


def test_looking_ahead_leaves_the_path_alone_and_survives_the_edge_of_a_domain():
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = minimize(lambda w: w**2 if w > 1 else np.nan, 3, step=0.01, max_steps=5)
    assert ["crawling" in str(warning.message) for warning in caught] == [True]
    np.testing.assert_allclose(result.points, 3 * 0.98 ** np.arange(6))
