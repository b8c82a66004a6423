import numpy as np

import leastwise as lw
from leastwise.runtime.progress import Stage


def test_terms_are_ranked_by_effect_and_not_by_coefficient():
    rng = np.random.default_rng(0)
    table = {"tiny": rng.normal(0, 1e-4, 500), "large": rng.normal(0, 1e3, 500), "g": np.resize(list("ab"), 500)}
    table["y"] = 1e4 * table["tiny"] + 0.005 * table["large"] + 6 * (table["g"] == "a") + rng.normal(size=500)
    model = lw.fit(table, "y", "lasso")
    assert model.effects()["term"].to_list() == ["large", "g", "tiny"]
    coef = dict(zip(model.terms, model.coef, strict=True))
    expected = [
        coef["large"] * table["large"].std(),
        (coef["g[a]"] - coef["g[b]"]) / 2,
        coef["tiny"] * table["tiny"].std(),
    ]
    np.testing.assert_allclose(model.effects()["effect"], expected)
    assert str(model).index("  large") < str(model).index("  tiny")


def test_the_summary_fits_a_screen_and_gives_the_baseline():
    model = lw.fit(lw.penguins(), "body_mass_g ~ .")
    lines = str(model).splitlines()
    assert len(lines) <= 30
    assert max(map(len, lines)) <= 100
    held_out, baseline = model.metrics["cv_rmse"], model.metrics["baseline_rmse"]
    assert f"{held_out:.4g}  63% less than always guessing the average, which misses by {baseline:.4g}" in str(model)
    assert all(
        words in str(model) for words in ("OLS", "ridge", "elastic net", "<- chosen", "one standard error", "no target")
    )


def test_the_summary_names_the_scale_and_overfitting():
    rng = np.random.default_rng(1)
    summary = str(lw.fit({"x": rng.normal(size=20), "y": rng.lognormal(size=20)}, "log(y) ~ poly(x, 9)", "ols"))
    assert "in log(y), where" in summary
    assert "median of y" in summary
    assert "far below held-out" in summary


def test_progress_shows_only_when_wanted(capsys, monkeypatch):
    monkeypatch.setattr("leastwise.runtime.progress.PATIENCE", 0)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    with Stage(None, "Reading", 10, "rows") as stage:
        stage.advance(4)
    assert capsys.readouterr().err == ""
    with Stage(True, "Reading", 10, "rows") as stage:
        stage._timer.join()
        stage.advance(4)
    assert "4 rows" in capsys.readouterr().err
