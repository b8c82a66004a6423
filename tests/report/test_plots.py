import io

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.backends import backend_registry
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise.report.plots.kinds import KINDS
from leastwise.report.plots.style import save_figure


@pytest.fixture(autouse=True)
def headless():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def descended(table):
    return lw.fit(table, "y ~ x + z", lw.Ridge([1.0, 0.1, 0.01]), solver=lw.GradientDescent())


def test_path_cv_and_trace(descended, table):
    X = np.column_stack([table["x"], table["z"]])
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    alphas, slopes = descended.plot("path").axes[0].lines[0].get_data()
    expected = [np.linalg.solve(X.T @ X / 150 + alpha * np.eye(2), X.T @ table["y"] / 150)[0] for alpha in alphas]
    assert_allclose(slopes, expected, rtol=1e-6)
    curve, chosen = descended.plot("cv").axes[0].lines[:2]
    assert_allclose(curve.get_data(), [descended.path["alpha"], descended.path["cv_mse"].sqrt()])
    assert_allclose(chosen.get_xydata(), [[descended.alpha, descended.metrics["cv_rmse"]]])
    assert_allclose(descended.plot("trace").axes[0].lines[0].get_ydata(), descended.trace)


def test_a_long_trace_keeps_its_step_numbers(table, monkeypatch):
    monkeypatch.setattr("leastwise.solvers.descent.loop.MAX_KEPT", 64)
    monkeypatch.setattr("leastwise.report.plots.search_plots.MOST_STEPS", 50)
    with pytest.warns(lw.LeastwiseWarning):
        model = lw.fit(table, "y ~ x", "ols", cv=None, solver=lw.GradientDescent(1e-4, max_steps=1000))
    steps, values = model.plot("trace").axes[0].lines[0].get_data()
    assert (steps[0], steps[-1], len(model.trace)) == (0, 1000, 1001) and len(steps) <= 50
    assert_allclose(values, model.trace[steps])


def test_cv_of_one_setting_is_set_against_the_mean(ols):
    widths = [bar.get_width() for bar in ols.plot("cv").axes[0].patches]
    assert_allclose(widths, [ols.metrics["cv_rmse"], ols.metrics["baseline_rmse"]])


@pytest.mark.parametrize(
    ("kind", "remedy"),
    [("path", "lasso"), ("cv", "cv=10"), ("trace", "GradientDescent"), ("effects", "alpha"), ("pie", "residuals, qq")],
)
def test_a_plot_that_does_not_apply_names_the_remedy(table, kind, remedy):
    with pytest.raises(lw.LeastwiseError, match=remedy):
        lw.fit(table, "y ~ x", lw.Lasso(1e6), cv=None).plot(kind)


def test_every_kind_draws_on_given_axes_and_leaves_matplotlib_alone(descended):
    before = dict(matplotlib.rcParams)
    for kind in (kind for kind in KINDS if kind not in ("calibration", "roc", "lift", "row")):
        figure = Figure()
        ax = figure.subfigures(1, 2)[0].add_subplot()
        assert descended.plot(kind, ax=ax) is figure
        assert figure.axes == [ax] and ax.lines
    assert descended.plot()._repr_png_().startswith(b"\x89PNG")
    assert dict(matplotlib.rcParams) == before and not pyplot.get_fignums()
    with pytest.raises(lw.LeastwiseError, match="one Matplotlib Axes"):
        descended.plot(ax=Figure().subplots(2))


def test_figures_reach_pyplot_when_shown_or_when_it_opens_windows(ols, monkeypatch):
    shown = []
    monkeypatch.setattr(pyplot, "show", lambda: shown.append(pyplot.gcf()))
    (figure := ols.plot("cv")).show()
    assert shown == [figure]
    monkeypatch.setattr(backend_registry, "resolve_backend", lambda name: (name, "tk"))
    assert ols.plot("cv") is pyplot.gcf()


@pytest.mark.parametrize(
    ("kind", "name"),
    [("fit", "Actual $y^{$"), ("effects", "$x^{$ ("), ("coefficients", "g[$x^{$]"), ("path", "_$z\\x07")],
)
def test_names_stay_text(hostile, kind, name):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        hostile.plot(kind).savefig(svg := io.StringIO(), format="svg")
    assert f">{name}" in svg.getvalue() and "<script" not in svg.getvalue()


def test_saving_goes_by_the_extension_and_writes_nothing_otherwise(ols, tmp_path):
    figure = ols.plot("cv")
    with pytest.raises(lw.LeastwiseError, match=r"\.png, \.svg or \.pdf"):
        save_figure(figure, tmp_path / "picture.txt")
    assert not list(tmp_path.iterdir())
    for name, start in [("a.PNG", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.pdf", b"%PDF")]:
        save_figure(figure, tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
