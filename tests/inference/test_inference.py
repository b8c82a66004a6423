import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats.outliers_influence import variance_inflation_factor

import leastwise as lw

PENGUINS = pd.read_csv(lw.penguins()).dropna().reset_index(drop=True)
PENGUINS = PENGUINS.assign(w=np.random.default_rng(0).uniform(0.3, 3, len(PENGUINS)), nest=PENGUINS.index // 9)
FORMULA = "body_mass_g ~ species + sex + bill_length_mm + flipper_length_mm + species:bill_length_mm"
TABLE = ["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"]


def peer_fit(formula=FORMULA, weighted=True, **options):
    return smf.wls(formula, PENGUINS, weights=PENGUINS.w if weighted else 1.0).fit(use_t=True, **options)


def assert_same_table(model, peer):
    names = [name.replace("[T.", "[") for name in peer.params.index]
    expected = np.column_stack([peer.params, peer.bse, peer.tvalues, peer.pvalues, peer.conf_int()])
    assert_allclose(model.coefficients().to_pandas().set_index("term").loc[names, TABLE], expected, rtol=1e-8)
    assert len(model.coefficients()) == len(names)
    assert [model.metrics["f_statistic"], model.metrics["f_p_value"]] == pytest.approx(
        [peer.fvalue, peer.f_pvalue], rel=1e-7
    )


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("se", ["classical", "HC0", "HC1", "HC2", "HC3"])
def test_standard_errors(se, weighted):
    model = lw.fit(PENGUINS, FORMULA, lw.OLS(se), weights="w" if weighted else None)
    peer = peer_fit(weighted=weighted, cov_type="nonrobust" if se == "classical" else se)
    assert_same_table(model, peer)
    figures = [model.metrics[name] for name in ("r2", "adj_r2", "aic", "bic", "residual_sd")]
    assert_allclose(figures, [peer.rsquared, peer.rsquared_adj, peer.aic, peer.bic, peer.scale**0.5], rtol=1e-10)
    joint = peer.wald_test_terms(scalar=True).table.loc[["species", "species:bill_length_mm"]]
    assert model.joint_tests()["term"].to_list() == list(joint.index)
    assert_allclose(
        model.joint_tests()[["statistic", "p_value"]], joint[["statistic", "pvalue"]].astype(float), rtol=1e-8
    )


@pytest.mark.parametrize("cluster", ["nest", PENGUINS.nest.astype(str) + "x"])
def test_clustered_errors(cluster):
    model = lw.fit(PENGUINS, FORMULA, lw.OLS(cluster=cluster), weights="w")
    assert_same_table(model, peer_fit(cov_type="cluster", cov_kwds={"groups": PENGUINS.nest}))


@pytest.mark.parametrize("se", ["classical", "HC3"])
def test_no_intercept(se):
    formula = "body_mass_g ~ 0 + bill_length_mm + bill_depth_mm"
    model, peer = (
        lw.fit(PENGUINS, formula, lw.OLS(se)),
        peer_fit(formula, False, cov_type=se.replace("classical", "nonrobust")),
    )
    assert_same_table(model, peer)
    assert [model.metrics["r2"], model.metrics["adj_r2"]] == pytest.approx([peer.rsquared, peer.rsquared_adj])


def test_robust_errors_over_many_slices():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"x": rng.normal(size=90_000), "g": rng.integers(0, 500, 90_000)})
    table["y"] = table.x * rng.normal(1, 1, 90_000)
    for method, options in [
        (lw.OLS("HC3"), {"cov_type": "HC3"}),
        (lw.OLS(cluster="g"), {"cov_type": "cluster", "cov_kwds": {"groups": table.g}}),
    ]:
        assert_allclose(
            lw.fit(table, "y ~ x", method).coefficients()["std_error"],
            smf.ols("y ~ x", table).fit(**options).bse,
            rtol=1e-9,
        )


def test_polynomial_inference_is_for_the_plain_powers():
    model = lw.fit(PENGUINS, "body_mass_g ~ poly(bill_depth_mm, 2) + year", lw.OLS("HC2"))
    peer = peer_fit("body_mass_g ~ bill_depth_mm + I(bill_depth_mm**2) + year", False, cov_type="HC2")
    assert_allclose(model.coefficients()["std_error"], peer.bse, rtol=1e-8)
    expected = [variance_inflation_factor(peer.model.exog, column) for column in (1, 2, 3)]
    assert_allclose(model.variance_inflation()["vif"], expected, rtol=1e-7)


@pytest.mark.parametrize("se", ["classical", "HC1"])
def test_a_saved_model_keeps_its_inference_and_intervals(tmp_path, se):
    model = lw.fit(PENGUINS, FORMULA, lw.OLS(se), weights="w")
    model.save(tmp_path / "m.json")
    loaded, new = lw.load(tmp_path / "m.json"), PENGUINS[::40]
    assert loaded.coefficients().equals(model.coefficients())
    assert loaded.joint_tests().equals(model.joint_tests())
    peer = peer_fit(cov_type=se.replace("classical", "nonrobust")).get_prediction(new, weights=1.0).summary_frame(0.1)
    assert_allclose(loaded.predict_interval(new, 0.9), peer[["mean", "obs_ci_lower", "obs_ci_upper"]], rtol=1e-9)


def test_intervals_for_a_logged_target_are_in_its_units():
    model = lw.fit(PENGUINS, "log(body_mass_g) ~ flipper_length_mm", "ols")
    peer = peer_fit("np.log(body_mass_g) ~ flipper_length_mm", False).get_prediction(PENGUINS).summary_frame()
    assert_allclose(
        model.predict_interval(PENGUINS), np.exp(peer[["mean", "obs_ci_lower", "obs_ci_upper"]]), rtol=1e-10
    )
    errors = model.predict(PENGUINS) - PENGUINS.body_mass_g
    r2 = 1 - np.mean(errors**2) / PENGUINS.body_mass_g.var(ddof=0)
    expected = {"rows": len(PENGUINS), "rmse": np.sqrt(np.mean(errors**2)), "mae": errors.abs().mean(), "r2": r2}
    assert model.score(PENGUINS) == pytest.approx(expected)


SMALL = {
    "x": [1.0, 2, 3, 4, 6],
    "g": list("aaaab"),
    "one": [1] * 5,
    "gappy": [1, None, 2, 5, 3],
    "y": [1.0, 3, 2, 5, 4],
}


@pytest.mark.parametrize(
    ("formula", "method", "options", "reason"),
    [
        ("y ~ x", "ridge", {}, "shrinks"),
        ("y ~ gappy", "ols", {"missing": "fill"}, 'missing="drop"'),
        ("y ~ poly(x, 4)", "ols", {}, "no residual degrees of freedom"),
        ("y ~ poly(x, 4) + sin(x)", "ols", {}, "minimum-norm"),
        ("y ~ x", lw.OLS(cluster="one"), {}, "one cluster"),
        ("y ~ x + g", lw.OLS("HC3"), {}, "row 5 has leverage 1"),
        ("one ~ x", "ols", {}, "constant"),
        ("y ~ x", "ols", {"solver": lw.GradientDescent()}, "Gradient descent"),
    ],
)
def test_undefined_results_are_explained(formula, method, options, reason):
    model = lw.fit(SMALL, formula, method, **options)
    assert model.coefficients().columns == ["term", "estimate"]
    assert method == "ridge" or any(reason in note for note in model.notes)
    with pytest.raises(lw.LeastwiseError, match=reason):
        model.joint_tests()


def test_an_exact_fit_has_no_p_values():
    model = lw.fit({"x": SMALL["x"], "y": 0.1 * np.array(SMALL["x"])}, "y ~ x", "ols")
    assert model.coefficients()["p_value"].null_count() == 2
    assert model.metrics["f_statistic"] is model.metrics["aic"] is None


def test_too_few_clusters_leave_a_joint_test_undefined():
    model = lw.fit(PENGUINS, "body_mass_g ~ poly(bill_depth_mm, 4)", lw.OLS(cluster="island"))
    assert model.joint_tests().row(0) == ("poly(bill_depth_mm, 4)", 4, None, None)
