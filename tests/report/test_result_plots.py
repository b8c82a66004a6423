"""The plots of a comparison, a PCA and a descent."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise.demos.polynomials import noisy_cubic


def test_wild_errors_in_a_sweep_are_pinned_to_the_edge():
    degrees = [1, 2, 3, 10, 25]
    comparison = lw.compare(noisy_cubic(32, 0), [f"y ~ poly(x, {d})" for d in degrees], ["ols", lw.Ridge(0.01)])
    held = comparison.table["cv_mse"].sqrt().to_numpy()[::2]
    ax = comparison.plot().axes[0]
    x, shown = ax.lines[1].get_data()
    assert x.tolist() == degrees and ax.get_xlabel() == "k in y ~ poly(x, k)"
    assert_allclose(shown[:3], held[:3])
    assert held[-1] > 100 and shown[-1] < ax.get_ylim()[1] < 5
    assert 25 in ax.lines[2].get_xdata() and "off the scale" in [text.get_text() for text in ax.get_legend().texts]


def test_other_formulas_each_get_a_row(table):
    comparison = lw.compare(table, formulas := ["y ~ z", "y ~ x", "y ~ x + g"], "ols")
    ax = comparison.plot().axes[0]
    assert [label.get_text() for label in ax.get_yticklabels()] == formulas
    assert_allclose(ax.lines[0].get_data(), [comparison.table["train_mse"].sqrt(), range(3)])
    assert_allclose(ax.lines[1].get_data(), [comparison.table["cv_mse"].sqrt(), range(3)])


def test_pca_shows_shares_and_scores(table):
    pca = lw.pca(table)
    shares, scores = pca.plot().axes
    variances = np.linalg.eigvalsh(np.corrcoef([table[name] for name in "xzy"]))[::-1]
    assert_allclose([bar.get_height() for bar in shares.patches], 100 * variances / 3)
    assert_allclose(scores.lines[0].get_xydata(), pca.transform(table)[:, :2])
    assert len(lw.pca(table, 1).plot().axes) == 1


def test_descent_in_one_dimension_follows_the_curve_where_it_is_defined():
    result = lw.minimize(lambda w: w - math.log(w), 6.0)
    curve, path = result.plot().axes[0].lines[:2]
    x, y = curve.get_data()
    assert x.min() < 0 and np.isnan(y[x < 0]).all()
    assert_allclose(y[x > 0], x[x > 0] - np.log(x[x > 0]))
    assert_allclose(path.get_data(), [result.points, result.values])


def test_descent_in_two_dimensions_crosses_true_contours():
    result = lw.minimize(lambda w: w[0] ** 2 + 4 * w[1] ** 2, [2.0, 1.0], step=0.1)
    ax = result.plot().axes[0]
    assert_allclose(ax.lines[0].get_xydata(), result.points)
    contours = ax.collections[0]
    assert_allclose(contours.get_paths()[5].vertices ** 2 @ [1, 4], contours.levels[5], rtol=0.01)


def test_descent_in_more_dimensions_and_one_that_diverges():
    result = lw.minimize(lambda w: w @ w, size=4, step=0.1)
    assert_allclose(result.plot().axes[0].lines[0].get_ydata(), result.values)
    with pytest.raises(lw.LeastwiseError) as caught:
        lw.minimize(lambda w: w**4, 3.0, step=1.0)
    assert caught.value.result.plot()._repr_png_()
