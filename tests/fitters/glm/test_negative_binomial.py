import duckdb
import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from scipy import stats

import leastwise as lw

FORMULA = "y ~ x + z + offset(log(years))"


def counts(theta, rows=1500, seed=0, effect=lambda x: 0.5 * x):
    rng = np.random.default_rng(seed)
    x, z, years = rng.uniform(-2, 2, rows), rng.normal(size=rows), rng.uniform(0.5, 3, rows)
    mean = years * np.exp(0.7 + effect(x) - 0.3 * z)
    y = rng.negative_binomial(theta, theta / (theta + mean))
    return pl.DataFrame({"x": x, "z": z, "years": years, "y": y}), mean


def peer_arguments(table):
    return table["y"].to_numpy(), sm.add_constant(table.select("x", "z").to_numpy())


@pytest.mark.parametrize("theta", [0.1, 2, 20])
def test_estimates_theta_and_likelihood_match_statsmodels(theta):
    table, _ = counts(theta)
    model = lw.fit(table, FORMULA, "mle", family="negbin")
    peer = sm.NegativeBinomial(*peer_arguments(table), exposure=table["years"].to_numpy())
    peer = peer.fit(peer.fit(disp=0, maxiter=200).params, method="newton", tol=1e-12, disp=0)
    np.testing.assert_allclose([model.intercept, *model.coef, 1 / model.theta], peer.params, rtol=1e-6)
    assert model.metrics["aic"] == pytest.approx(peer.aic, rel=1e-10)
    assert f"{peer.llf:,.1f}" in str(lw.table(model)).replace("\N{MINUS SIGN}", "-")
    assert model.family == "negbin"


def test_a_fixed_theta_gives_the_errors_of_a_glm():
    table, _ = counts(2)
    model = lw.fit(table, FORMULA, "mle", family="negbin:3")
    family = sm.families.NegativeBinomial(alpha=1 / 3)
    peer = sm.GLM(*peer_arguments(table), family, exposure=table["years"].to_numpy()).fit(tol=1e-13)
    np.testing.assert_allclose(model.coefficients()["std_error"], peer.bse, rtol=1e-6)
    assert model.metrics["aic"] == pytest.approx(peer.aic, rel=1e-10)
    assert model.family == lw.NegativeBinomial(3)


def test_weights_count_rows():
    table, _ = counts(2, rows=300)
    times = np.arange(300) % 3 + 1
    weighted = lw.fit(table.with_columns(w=times), FORMULA, "mle", family="negbin", weights="w")
    repeated = lw.fit(table[np.repeat(np.arange(300), times)], FORMULA, "mle", family="negbin")
    np.testing.assert_allclose([weighted.theta, *weighted.coef], [repeated.theta, *repeated.coef], rtol=1e-6)


def test_counts_with_too_little_spread_get_the_poisson_fit():
    table, mean = counts(2)
    table = table.with_columns(y=mean.round())
    model = lw.fit(table, FORMULA, "mle", family="negbin")
    assert model.theta == 1e6
    np.testing.assert_allclose(model.coef, lw.fit(table, FORMULA, "mle", family="poisson").coef, rtol=1e-5)


@pytest.mark.parametrize(
    ("terms", "method", "effect"),
    [
        ("x + z", "lasso", np.positive),
        ("x + z", "ridge", np.positive),
        ("s(x) + z", "auto", lambda x: np.sin(2 * x)),
        (".", "discover", lambda x: np.sin(2 * x)),
    ],
)
def test_every_method_finds_the_mean_and_theta(terms, method, effect):
    table, mean = counts(3, rows=4000, effect=effect)
    model = lw.fit(table, f"y ~ {terms} + offset(log(years))", method, family="negbin")
    predicted = model.predict(table)
    assert np.sqrt(np.mean(np.log(predicted / mean) ** 2)) < 0.08
    assert model.theta == pytest.approx(3, rel=0.12)

    def likelihood(theta):
        return stats.nbinom.logpmf(table["y"], theta, theta / (theta + predicted)).sum()

    assert likelihood(model.theta) > max(likelihood(model.theta * 1.02), likelihood(model.theta / 1.02))


def test_it_is_saved_reported_and_written_as_sql(tmp_path):
    table, _ = counts(2, rows=400)
    model = lw.fit(table, FORMULA, "mle", family="negbin")
    model.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert (loaded.theta, loaded.family) == (model.theta, "negbin")
    np.testing.assert_array_equal(loaded.predict(table), model.predict(table))
    rows = duckdb.connect()
    rows.register("counts", table.to_pandas())
    in_sql = rows.sql(model.to_sql("counts", dialect="duckdb")).fetchall()
    np.testing.assert_allclose([row[-1] for row in in_sql], model.predict(table), rtol=1e-12)
    model.report(tmp_path / "report.html")
    assert f"binomial (theta {model.theta:.4g})" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("theta", [0, -1, np.inf, np.nan, "2", True])
def test_a_bad_theta_is_refused(theta):
    with pytest.raises(lw.LeastwiseError, match="above 0"):
        lw.NegativeBinomial(theta)
