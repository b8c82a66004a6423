"""The influence plot, against hat matrices and refits that leave a row out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA

import leastwise as lw

WEIGHTS = np.where(np.arange(150) % 10, 1.0 + np.arange(150) % 4, 0.0)


def drawn(model, **given):
    """Leverage, standardised residuals, and the words on the picture."""
    ax = model.plot("influence", **given).axes[0]
    words = [*ax.texts, *(ax.get_legend().texts if ax.get_legend() else ()), ax.xaxis.label]
    return *ax.lines[0].get_data(), " ".join(text.get_text() for text in words).replace("\n", " ")


def hat_of(columns, weights):
    root = np.sqrt(weights)[:, None] * np.column_stack([np.ones(len(weights)), columns])
    return np.diag(root @ np.linalg.pinv(root))[weights > 0]


@pytest.mark.parametrize(
    ("formula", "method", "options"),
    [
        ("y ~ poly(x, 3) + g * gappy", "ols", {}),
        ("y ~ g + poly(x, 3) + gappy + g:gappy + x:z", lw.Ridge(0.1), {}),
        ("y ~ poly(x, 3) + g", lw.Ridge(0.1), {"standardize": False}),
        ("y ~ 0 + spline(x, 4) + gappy + g", lw.Ridge(0.1), {}),
        ("y ~ g + x + z", lw.Ridge(1.0, penalty_factor={"x": 0, "g": 3}), {}),
        ("y ~ poly(x, 4) + g + gappy", lw.ElasticNet(0.1, 0.8), {}),
        ("y ~ poly(x, 4) + g + gappy", lw.Lasso(0.05), {}),
        ("y ~ x:h + gappy:h + `a b` + poly(`a b`, 2) + g", lw.Ridge(0.1), {}),
        ("y ~ 1", lw.Ridge(0.1), {}),
    ],
    ids=["ols", "ridge", "unscaled", "no intercept", "factors", "elastic net", "lasso", "shared names", "mean"],
)
def test_leverage_is_how_far_a_rows_target_moves_its_own_prediction(table, formula, method, options):
    data = table | {"gappy": np.where(np.arange(150) % 9, table["z"], np.nan), "a b": table["z"] ** 3}
    data["h"] = [("u", "v", None, "u")[row % 4] for row in range(150)]

    def fitted(y):
        return lw.fit(data | {"y": y}, formula, method, weights=WEIGHTS, cv=None, missing="fill", **options)

    model = fitted(table["y"])
    hat = np.zeros(150)
    hat[WEIGHTS > 0] = drawn(model)[0]
    for row in (1, 9, 77):
        moved = fitted(table["y"] + 1e-3 * (np.arange(150) == row)).predict(data) - model.predict(data)
        assert hat[row] == pytest.approx(moved[row] / 1e-3, rel=1e-4)


def test_cooks_distance_is_what_a_weighted_refit_moves(table):
    data = table | {"w": WEIGHTS, "y": table["y"] + 500 * (WEIGHTS == 0)}
    model = lw.fit(data, "y ~ x + z + g", "ols", weights="w", cv=None)
    X, root = lw.design(data, "y ~ x + z + g")[0], np.sqrt(WEIGHTS)
    fits = [X @ np.linalg.lstsq(X * own[:, None], data["y"] * own)[0] for own in root * (1 - np.eye(150))]
    variance = WEIGHTS @ (data["y"] - model.predict(data)) ** 2 / (135 - 5)
    cook = (fits - model.predict(data)) ** 2 @ WEIGHTS / (5 * variance)
    hat, standardised, words = drawn(model)
    assert_allclose(standardised**2 * hat / (5 * (1 - hat)), cook[WEIGHTS > 0], rtol=1e-6)
    assert f"row {cook.argmax() + 1}: {cook.max():.2g}" in words and "less 15 of weight 0" in words


def test_given_rows_bring_their_weights_or_the_plot_says_not(table, tmp_path):
    lw.fit(table | {"w": WEIGHTS}, "y ~ x", "ols", weights="w").save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    assert_allclose(drawn(model, data=table | {"w": WEIGHTS})[0], hat_of(table["x"], WEIGHTS))
    assert "unweighted" in drawn(model, data=table)[2]
    assert len(drawn(model, data=table | {"w": 0 * WEIGHTS})[0]) == 0


def test_test_rows_have_no_influence(table):
    model = lw.fit(table, "y ~ x + z", "ols", test=0.3)
    hat = drawn(model)[0]
    assert len(hat) == model.metrics["rows"] < 150 and hat.sum() == pytest.approx(3)


def test_a_row_with_a_level_to_itself_stands_out(table):
    own = np.arange(150) == 40
    data = table | {"g": np.where(own, "Yew", table["g"]), "y": table["y"] - 30 * own}
    assert "alone: row 41" in drawn(lw.fit(data, "y ~ x + g", "ols", cv=None))[2]
    model = lw.fit(data, "y ~ x + z + g", lw.Lasso(0.01), cv=None)
    without = lw.fit(data, "y ~ x + z + g", lw.Lasso(0.01), cv=None, weights=~own)
    with pytest.warns(lw.LeastwiseWarning, match="never saw"):
        missed = (data["y"] - without.predict(data))[40]
    hat, standardised, words = drawn(model)
    assert (data["y"] - model.predict(data))[40] / (1 - hat[40]) == pytest.approx(missed, rel=0.05)
    assert standardised.argmin() == 40 and words.split("row ")[1].startswith("41:")


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("width", [8, 90])
def test_pcr_and_pls_take_leverage_from_their_scores(width, standardize):
    random = np.random.default_rng(0)
    X = random.normal(size=(40, width)) * random.uniform(1, 9, width)
    y, seen = X[:, 0] + random.normal(size=40), X / X.std(axis=0) if standardize else X
    pls = PLSRegression(3, scale=False).fit(seen, y).x_scores_
    for method, scores in [(lw.PCR(3), PCA(3).fit_transform(seen)), (lw.PLS(3), pls)]:
        hat, _, words = drawn(lw.fit(X, y, method, cv=None, standardize=standardize))
        assert_allclose(hat, hat_of(scores, np.ones(40)), rtol=1e-6)
        assert "Leverage on the components" in words


def test_a_very_wide_fit_takes_leverage_from_its_leading_terms():
    X = sparse.random_array((40, 1200), density=0.2, format="csr", rng=0)
    hat, _, words = drawn(lw.fit(X, X @ np.arange(1200.0), lw.Ridge(1.0), cv=None))
    assert "Leverage on the 10 leading terms" in words and 1 < hat.sum() < 11


def test_the_house_that_is_known_to_sway_ames_is_named_first(public_data):
    hat, standardised, words = drawn(lw.fit(public_data / "ames.csv", "SalePrice ~ .", "lasso"))
    assert words.split("row ")[1].startswith("1,499:") and hat[1498] > 0.5 and standardised[1498] < -5
