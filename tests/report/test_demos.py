import html
import re

import numpy as np
from numpy.testing import assert_allclose

from leastwise.demos.polynomials import noisy_cubic


def frame(frames, call):
    return next(each for each in frames if each["call"].endswith(call))


def test_the_python_on_the_page_gives_what_is_drawn(demo_page, demo_frames):
    codes = re.findall(r"<pre>(.*?)<span", demo_page.read_text("utf-8"), re.DOTALL)
    grid = {"x": np.linspace(-1, 1, 201)}
    cases = [
        ("(step=0.06, start=1.6)", 0, lambda result: result.values),
        ("(step=0.25, surface='round bowl')", -2, lambda result: result.points[:, 1]),
        ("(degree=12)", 0, lambda result: result.predict(grid)),
        ("(degree=5, mean_square=10)", 2, lambda result: result[2]),
        ("(alpha=0.01)", 1, lambda result: result[1].predict(grid)),
        ("(noise=2.0)", 1, lambda result: np.array([-15, 15]) * result[0].coef[1] / np.hypot(*result[0].coef)),
    ]
    for code, frames, (call, place, curve) in zip(codes, demo_frames, cases, strict=True):
        chosen, scope = frame(frames, call), {}
        exec(html.unescape(code) + chosen["call"], scope)
        assert_allclose(chosen["marks"][0][place]["y"], curve(scope["result"]), atol=6e-4)
    assert demo_page.stat().st_size < 1e6


def test_descent_shows_every_outcome(demo_frames):
    wells, bowls = (" ".join(each["verdict"] for each in frames) for frames in demo_frames[:2])
    assert all(outcome in wells for outcome in ["too small", "too large", "diverges", "a local", "the global"])
    assert all(outcome in bowls for outcome in ["settles at the bottom", "overshoots", "no minimum"])
    path = frame(demo_frames[1], "(step=0.11, surface='narrow bowl')")["marks"][0][-2]
    assert_allclose(path["y"], 1.4 * (1 - 2 * 0.11 * 8) ** np.arange(41), atol=6e-4)


def test_higher_degrees_fit_better_and_predict_worse(demo_frames):
    train, test = np.array([[mark["y"][0] for mark in each["marks"][1]] for each in demo_frames[2]]).T
    assert len(train) == 25 and (np.diff(train) <= 0).all() and test.argmin() == 2 and test[-1] > test[2] + 1
    data = noisy_cubic(32, seed=0)
    expected = np.polyval(np.polyfit(data["x"], data["y"], 3), np.linspace(-1, 1, 201))
    assert_allclose(demo_frames[2][2]["marks"][0][0]["y"], expected, atol=6e-4)


def test_random_curves_have_the_stated_mean_square(demo_frames):
    for mark in frame(demo_frames[3], "(degree=3, mean_square=500)")["marks"][0]:
        assert_allclose(np.mean(np.polyfit(np.linspace(-1, 1, 81), mark["y"], 3) ** 2), 500, rtol=1e-4)


def test_the_lasso_reaches_zero_and_pca_follows_the_noise(demo_frames):
    kept = [np.count_nonzero(each["marks"][1][1]["y"]) for each in demo_frames[4]]
    assert kept[0] > 15 and kept[-1] == 0
    pca, pls, ridge = (mark["y"][0] for mark in frame(demo_frames[5], "(noise=2.0)")["marks"][1])
    assert pca > 0.95 and pls < 0.5 and ridge < 0.25
