import html
import io
import re

import matplotlib
import numpy as np
import pytest
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise.report.wording import figure, short_formula


@pytest.fixture(scope="module")
def rides():
    random = np.random.default_rng(0)
    hour, work, heat = random.integers(0, 24, 1500), random.random(1500) < 0.6, random.uniform(0, 30, 1500)
    rush = np.exp(-((hour - 8) ** 2) / 3) + np.exp(-((hour - 17) ** 2) / 3)
    count = 100 * rush * (0.4 + work) + (heat - 15) * (1 + hour / 6) + random.normal(0, 5, 1500)
    return {"hour": hour, "work": work, "heat": heat, "count": count}


@pytest.fixture(scope="module")
def found(rides):
    return lw.fit(rides, "count")


@pytest.fixture(scope="module")
def saved(found, tmp_path_factory):
    found.save(path := tmp_path_factory.mktemp("smooth") / "model.json")
    return lw.load(path)


def report(model, folder):
    model.report(folder / "report.html")
    return (folder / "report.html").read_text("utf-8")


def test_the_summary_sets_the_plain_error_beside_the_found_one(saved):
    text = str(saved)
    assert re.search(rf"best plain model +{figure(saved.metrics['plain_rmse'])} ", text)
    assert saved.account.validation in text and "0 columns" not in text and "ridge" not in text
    assert "#  peaks at 8 and 17" in text and "the effect of hour depends on work" in text
    assert max(map(len, text.splitlines())) <= 100
    shown = saved._repr_html_()
    assert figure(saved.metrics["plain_rmse"]) in shown and "peaks at 8 and 17" in shown and "0 of 0" not in shown


@pytest.mark.parametrize(
    ("truth", "words"),
    [
        (lambda x: x, "#  rises$"),
        (lambda x: -x, "#  falls$"),
        (lambda x: np.minimum(x, 4), r"rises, then levels off near [34]\b"),
        (lambda x: -np.maximum(x, 6), r"level until about [56]\S*, then falls"),
        (lambda x: np.clip(x, 4, 6), r"rises between [34]\S* and [56]"),
        (lambda x: -np.abs(x - 6.5), r"rises until 6\S*, then falls"),
        (lambda x: np.abs(x - 3.5), r"falls until 3\S*, then rises"),
        (lambda x: np.where(x > 9.96, 0, x), "rises, except at its extremes"),
        (lambda x: np.sin(3 * x), "goes up and down"),
        (lambda x: x + 2.5 * np.sin(3 * x), "rises overall"),
    ],
)
def test_the_words_follow_the_curve(truth, words):
    random = np.random.default_rng(0)
    x = random.uniform(0, 10, 1000)
    summary = str(lw.fit({"x": x, "y": truth(x) + random.normal(0, 0.05, 1000)}, "y ~ s(x)", cv=None))
    assert re.search(words, summary, re.MULTILINE)


def test_a_gap_that_matters_is_named_and_drawn_apart(rides):
    gaps = np.arange(1500) % 5 == 0
    data = {"x": np.where(gaps, np.nan, rides["heat"]), "y": np.where(gaps, 90, rides["heat"]) + rides["hour"]}
    model = lw.fit(data, "y ~ s(x)", cv=None)
    assert "#  rises; higher where it is missing" in str(model)
    _, line, ring, *_ = model.plot("effects").axes[0].lines
    assert ring.get_xdata()[0] > line.get_xdata().max() and ring.get_ydata()[0] == model.curve("x")["effect"][-1]


def test_a_long_formula_is_cut_between_terms():
    assert short_formula("y ~ s(a) + s(`b + c`) + I(d + e) + f", 24) == "y ~ s(a) + ..."
    assert short_formula("y ~ s(a) + I(d + e) + s(long)", 26) == "y ~ s(a) + I(d + e) + ..."
    assert short_formula("y ~ s(a)", 24) == "y ~ s(a)"


def test_the_plots_draw_the_numbers_of_curve_with_no_rows(saved):
    panels = {ax.get_title("left"): ax for ax in saved.plot("effects").axes}
    curve = saved.curve("hour")
    assert_allclose(panels["hour"].lines[1].get_xydata(), curve["value", "effect"].to_numpy())
    assert_allclose(panels["hour"].lines[2].get_xydata(), curve["value", "observed"].to_numpy())

    ax, lines = panels["hour by work"], saved.curve("hour", "work").partition_by("by")
    assert [text.get_text() for text in ax.get_legend().texts] == ["false", "true"]
    for line, own in zip(ax.lines[1:], lines, strict=False):
        assert_allclose(line.get_xydata(), own["value", "effect"].to_numpy())


def test_a_strong_triple_is_put_in_words(tmp_path):
    random = np.random.default_rng(0)
    a, b, c = random.uniform(-1, 1, (3, 1000))
    model = lw.fit({"a": a, "b": b, "c": c, "y": a * b * c + random.normal(0, 0.02, 1000)}, "y ~ s(a, b, c)", cv=None)
    assert re.search(r"the effect of \w depends on \w and \w together", str(model))
    assert "also depends on" in model.plot("effects").axes[0].texts[0].get_text()
    assert "term of three variables" in report(model, tmp_path)


def test_every_other_plot_draws_or_says_why_not(found):
    for kind in ("fit", "residuals", "qq"):
        assert found.plot(kind).axes[0].lines
    widths = [bar.get_width() for bar in found.plot("cv").axes[0].patches]
    assert widths == [found.metrics[name] for name in ("cv_rmse", "plain_rmse", "baseline_rmse")]
    for kind in ("influence", "coefficients", "path", "trace"):
        with pytest.raises(lw.LeastwiseError, match=r'Plot "(effects|residuals)"'):
            found.plot(kind)


def test_a_mixed_model_draws_its_effects_without_rows(rides, tmp_path):
    model = lw.fit(rides, "count ~ s(hour) + heat")
    assert len(model.plot("effects").axes) == 2 and model.plot("coefficients") and model.plot("cv")
    model.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert [ax.get_title("left") for ax in loaded.plot("effects").axes] == ["hour", "heat"]
    assert "leaves out the diagnostics." in report(loaded, tmp_path)
    curve = loaded.curve("hour")
    outline = loaded.plot("effects").axes[0].collections[0].get_paths()[0].vertices[:, 1]
    assert set(outline) == {*curve["low"], *curve["high"]}


def test_the_report_has_the_whole_formula_and_the_curves(saved, tmp_path):
    text = report(saved, tmp_path)
    assert f"<pre>{saved.formula}</pre>" in html.unescape(text)
    assert 'alt="hour by work"' in text and "shapes of" not in text and 'id="coefficients"' not in text


def test_names_stay_text(rides, tmp_path):
    levels = np.where(rides["work"], "$x^{$", "<img src=x>\x07")
    data = {"<b>$h^{$": rides["hour"], "g": levels, "_$z^{$": rides["heat"], "$y^{$": rides["count"]}
    model = lw.fit(data, "$y^{$")
    assert model.method == "smooth" and "\x07" not in str(model)
    for markup in (report(model, tmp_path), model._repr_html_()):
        assert "<b>" not in markup and "<img src=x" not in markup and "&lt;b&gt;$h^{$" in markup
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        model.plot("effects").savefig(svg := io.StringIO(), format="svg")
    assert ">Change in $y^{$" in svg.getvalue() and ">$x^{$" in svg.getvalue()


def test_a_comparison_draws_smooth_models(rides):
    comparison = lw.compare(rides, ["count ~ hour + heat", "count ~ s(hour) + s(heat)"])
    assert len(comparison.plot().axes[0].get_yticklabels()) == 2 and "smooth" in str(comparison)
