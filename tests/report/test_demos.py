import html
import json
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from leastwise.demos.polynomials import noisy_cubic


def frame(frames, call):
    return next(each for each in frames if each["call"].endswith(call))


def scripts(page):
    """For each demo, the code before and after the call that the sliders set."""
    found = re.findall(r'<pre[^>]*>(.*?)<span class="call"></span>(.*?)</pre>', page.read_text("utf-8"), re.DOTALL)
    return [tuple(map(html.unescape, parts)) for parts in found]


def charts(page, demo):
    return json.loads(re.findall(r'json">(.*?)</script>', page.read_text("utf-8"))[demo])["charts"]


@pytest.mark.filterwarnings("ignore::leastwise.errors.ConvergenceWarning")
@pytest.mark.parametrize("demo", range(6))
def test_every_script_prints_every_number_in_its_caption(demo_page, demo_frames, capsys, demo):
    before, after = scripts(demo_page)[demo]
    for each in demo_frames[demo]:
        exec(before + each["call"] + after, {"__name__": "__main__"})
        printed = capsys.readouterr().out.strip()
        assert re.search(r"\d", printed) and each["verdict"].startswith(printed)
        assert not re.search(r"\d", each["verdict"].removeprefix(printed))


def test_the_python_on_the_page_gives_what_is_drawn(demo_page, demo_frames):
    codes = [before for before, _ in scripts(demo_page)]
    grid = {"x": np.linspace(-1, 1, 201)}
    cases = [
        ("(step=0.06, start=1.6)", 0, lambda result: result.values),
        ("(step=0.25, surface='round bowl')", -2, lambda result: result[0].points[:, 1]),
        ("(degree=12)", 0, lambda result: result.predict(grid)),
        ("(degree=5, mean_square=10)", 2, lambda result: result[2]),
        ("(alpha=0.01)", 1, lambda result: result[1].predict(grid)),
        ("(noise=2.0)", 1, lambda result: np.array([-7, 7]) * result[0].coef[1] / np.hypot(*result[0].coef)),
    ]
    for code, frames, (call, place, curve) in zip(codes, demo_frames, cases, strict=True):
        chosen, scope = frame(frames, call), {}
        exec(code + chosen["call"], scope)
        assert_allclose(chosen["marks"][0][place]["y"], curve(scope["result"]), atol=6e-4)
    assert demo_page.stat().st_size < 1e6


def plain_loop(f, slope, w, step, count):
    points = [np.array(w, dtype=float)]
    for _ in range(count):
        points.append(points[-1] - step * slope(points[-1]))
    return np.array(points), np.array([f(point) for point in points])


def setting_and_steps(each):
    return eval("dict(" + each["call"].partition("(")[2]), int(re.match(r"After (\d+)", each["verdict"])[1])


def quoted(name, caption):
    return pytest.approx(float(re.search(rf"{re.escape(name)} (\S+?)[.,]?( |$)", caption)[1]), rel=6e-3, abs=1e-12)


def test_every_caption_on_the_wells_agrees_with_a_plain_loop(demo_frames):
    left, ridge, right = np.sort(np.roots([4, 0, -4, 0.3]))
    for each in demo_frames[0]:
        (setting, count), caption = setting_and_steps(each), each["verdict"]
        well = np.polynomial.Polynomial([1, 0.3, -2, 0, 1])
        w, f = plain_loop(well, well.deriv(), setting["start"], setting["step"], count)
        assert_allclose(each["marks"][0][0]["x"], w.clip(-999, 999), atol=2e-3, rtol=1e-4)
        assert (w[-1], f[-1]) == (quoted("w =", caption), quoted("f(w) =", caption))
        diverged, still = abs(w[-1]) > 3, abs(f[-1] - f[-2]) < 1e-6
        there = min(abs(w[-1] - left), abs(w[-1] - right)) < 0.025
        turning, jumps = len(set(np.sign(np.diff(w[-6:])))) > 1, np.count_nonzero(np.diff(w < ridge))
        assert count == 40 or diverged or still
        truths = {
            "diverges": diverged,
            "has settled": still,
            "all but settled": there and not still,
            "creeping": not (there or turning or diverged),
            "bouncing": turning and not (there or diverged),
            "jumped": jumps > 0 and not diverged,
            "to and fro": jumps > 2 and not diverged,
            "global": w[-1] < ridge and (there or not turning),
            "local": w[-1] > ridge and (there or not turning),
        }
        assert {words: words in caption for words in truths} == truths, each["call"]


def test_every_caption_on_the_surfaces_agrees_with_a_plain_loop(demo_frames):
    surfaces = {"round bowl": [1, 1], "narrow bowl": [0.5, 8], "saddle": [1, -0.5]}
    for each in demo_frames[1]:
        (setting, count), caption = setting_and_steps(each), each["verdict"]
        a, step = np.array(surfaces[setting["surface"]]), setting["step"]
        bowl = a[1] > 0
        w, f = plain_loop(lambda w, a=a: a @ w**2, lambda w, a=a: 2 * a * w, [-2.6, 1.4 if bowl else 0.3], step, count)
        assert_allclose(each["marks"][1][0]["y"], f.clip(-999, 999), atol=2e-3)
        assert f[-1] == quoted("f(w) =", caption)
        there, limit = np.abs(w[-2:]).max() < 0.025, 1 / a.max()
        swinging = (w[-1] * w[-2] < -1e-12).any()
        if bowl:
            assert (1 / a.sum(), limit) == (quoted("here is", caption), quoted("limit is", caption))
        elif f[-1] < 0:
            assert np.argmax(f < 0) == quoted("at step", caption)
        truths = {
            "diverges": bowl and step > limit,
            "has settled": abs(f[-1] - f[-2]) < 1e-6,
            "all but settled": there and abs(f[-1] - f[-2]) >= 1e-6,
            "creeping": bowl and not there and step < limit and not swinging,
            "zigzags": swinging and not there and step < limit if bowl else step > limit / 2,
            "widen": not bowl and step > limit,
            "never ends": f[-1] < 0,
            "still sliding": not bowl and f[-1] > 0,
        }
        assert {words: words in caption for words in truths} == truths, each["call"]
    on_saddle = [each["verdict"] for each in demo_frames[1] if "saddle" in each["call"]]
    assert len(set(on_saddle)) == len(on_saddle) == 11


def test_the_best_degree_is_the_one_marked_and_praised(demo_page, demo_frames):
    best = 1 + np.argmin([each["marks"][1][1]["y"] for each in demo_frames[2]])
    assert charts(demo_page, 2)[1]["marks"][-1]["x"] == [best, best]
    assert [degree for degree, each in enumerate(demo_frames[2], 1) if "No degree" in each["verdict"]] == [best]


def test_random_curves_keep_one_axis_and_weights_stay_on_their_chart(demo_page, demo_frames):
    tallest = max(np.abs(mark["y"]).max() for each in demo_frames[4] for mark in each["marks"][1])
    assert tallest < charts(demo_page, 4)[1]["y"]["high"]
    fixed = [chart["y"] for chart in charts(demo_page, 3)]
    for each in demo_frames[3]:
        curves, swings = (
            all(y["low"] <= min(mark["y"]) and max(mark["y"]) <= y["high"] for mark in marks)
            for marks, y in zip(each["marks"], fixed, strict=True)
        )
        assert swings and curves != ("run off the chart" in each["verdict"])


def test_a_run_that_wanders_first_is_not_said_to_overshoot_at_each_jump(demo_frames):
    (verdict,) = (each["verdict"] for each in demo_frames[0] if "step=0.45, start=0.3" in each["call"])
    assert "wanders" in verdict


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
