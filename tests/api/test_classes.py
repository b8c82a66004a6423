"""Targets of several classes, against statsmodels, scikit-learn and the conditions of an optimum."""

import pickle

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from databases import DIALECTS, Database
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn import linear_model

import leastwise as lw
import leastwise.sklearn
from leastwise.cli import run
from leastwise.errors import DataError, LimitError, OptionError

LABELS = np.array(["ant", "bee", "cat's"])


def animals(rows=900, seed=0, bend=0.0):
    """With the true chances."""
    rng = np.random.default_rng(seed)
    x, z, idle = rng.normal(size=(3, rows))
    g = rng.choice(["p", "q", "r"], rows)
    chances = softmax(np.column_stack([0 * x, x + (g == "q") + bend * np.sin(3 * z), z - x / 2 - bend * (x**2 - 1)]), 1)
    codes = (rng.random((rows, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    columns = {"x": x, "z": 10 + 3 * z, "idle": idle, "g": g, "w": rng.integers(1, 4, rows), "y": LABELS[codes]}
    return pl.DataFrame(columns), chances


TABLE = animals()[0]
CODES = np.searchsorted(LABELS, TABLE["y"].to_numpy().astype(str))
X = TABLE.select("x", "z", "idle").to_numpy()


@pytest.fixture(scope="module", params=["mle", "lasso", "found"])
def model(request):
    if request.param == "found":
        return lw.fit(animals(1500, bend=2.0)[0].drop("w"), "y")
    return lw.fit(TABLE, "y ~ x + z + idle + g", request.param)


@pytest.mark.parametrize(("se", "peer"), [("classical", "nonrobust"), ("HC0", "HC0")])
def test_maximum_likelihood_matches_statsmodels(se, peer):
    model = lw.fit(TABLE, "y ~ x + z + idle", lw.MLE(se=se))
    expected = sm.MNLogit(CODES, sm.add_constant(X)).fit(disp=0, tol=1e-12, cov_type=peer)
    table = model.coefficients()
    assert table["class"].to_list() == ["bee"] * 4 + ["cat's"] * 4
    assert_allclose(table["estimate"], expected.params.T.ravel(), rtol=1e-7)
    assert_allclose(table["std_error"], expected.bse.T.ravel(), rtol=1e-6)
    assert_allclose(model.covariance.drop("term").to_numpy(), expected.cov_params(), rtol=1e-5, atol=1e-10)
    assert_allclose(model.predict(TABLE), expected.predict(), rtol=1e-7)
    assert_allclose([model.metrics["aic"], model.metrics["bic"]], [expected.aic, expected.bic])
    contrast = np.eye(8)[1] - np.eye(8)[5]
    difference = contrast @ expected.params.T.ravel()
    statistic = difference**2 / (contrast @ expected.cov_params() @ contrast)
    assert model.test("`bee:x` = `cat's:x`")["statistic"] == pytest.approx(statistic, rel=1e-5)


def test_two_classes_asked_for_as_multinomial_give_the_binomial_chances():
    table = TABLE.filter(pl.col("y") != "ant")
    both, one = (lw.fit(table, "y ~ x + g", "mle", family=family) for family in ("multinomial", "binomial"))
    assert both.classes == one.classes
    assert_allclose(both.predict(table)[:, 1], one.predict(table), rtol=1e-8)
    assert both.confusion(0.3).equals(one.confusion(0.3))


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("by_newton", [True, False])
def test_a_penalised_fit_meets_the_conditions_of_its_optimum(l1_ratio, by_newton, route, monkeypatch):
    monkeypatch.setattr("leastwise.fitters.glm.paths.MOST_FOR_NEWTON", 1000 * by_newton)
    method = lw.ElasticNet(0.02, l1_ratio) if l1_ratio else lw.Ridge(0.02)
    model = lw.fit(TABLE, "y ~ x + z + idle", method, weights="w", standardize=False, cv=None)
    shares = TABLE["w"].to_numpy() / TABLE["w"].sum()
    residuals = model.residuals(TABLE) * shares[:, None]
    slack = residuals.T @ X - 0.02 * (1 - l1_ratio) * model.coef
    assert model.coef.any()
    assert_allclose(residuals.sum(axis=0), 0, atol=1e-7)
    assert_allclose(slack[model.coef != 0], 0.02 * l1_ratio * np.sign(model.coef[model.coef != 0]), atol=1e-6)
    assert np.abs(slack).max() < 0.02 * l1_ratio + 1e-6
    assert_allclose(model.predict(TABLE), softmax(X @ model.coef.T + model.intercept, 1))


def test_held_out_figures_are_those_of_refitting():
    folds = np.arange(TABLE.height) % 3
    method = lw.Lasso(0.01)
    model = lw.fit(TABLE, "y ~ x + z + g", method, cv=folds)
    chances = np.empty((TABLE.height, 3))
    for fold in range(3):
        refitted = lw.fit(TABLE.filter(folds != fold), "y ~ x + z + g", method, cv=None)
        chances[folds == fold] = refitted.predict(TABLE.filter(folds == fold))
    assert model.metrics["cv_deviance"] == pytest.approx(-2 * np.log(chances[np.arange(900), CODES]).mean(), 1e-4)
    assert_array_equal(model.confusion()["rows"], np.bincount(3 * CODES + chances.argmax(axis=1)))


def test_cutoffs_count_the_held_out_rows():
    table = TABLE.with_columns(y=pl.col("y") == "bee")
    folds = np.arange(table.height) % 3
    chances = np.empty(table.height)
    for fold in range(3):
        chances[folds == fold] = lw.fit(table.filter(folds != fold), "y ~ x", "mle").predict(
            table.filter(folds == fold)
        )
    model = lw.fit(table, "y ~ x", "mle", cv=folds)
    actual, flagged = table["y"].to_numpy(), chances >= 0.3
    row = model.cutoffs().filter(cutoff=0.3).row(0)
    assert row == pytest.approx(
        (0.3, flagged.sum(), actual[flagged].mean(), flagged[actual].mean(), flagged[~actual].mean())
    )
    assert_array_equal(model.confusion(0.3)["rows"], np.bincount(2 * actual + flagged))
    assert_array_equal(model.predict_class(table, 0.3), model.predict(table) >= 0.3)
    assert model.score(table)["accuracy"] == pytest.approx(np.mean(model.predict_class(table) == actual))


@pytest.mark.parametrize("pair", [("No", "Yes"), ("N", "Y"), (0, 1), (1, 2), (-1, 1), ("stay", "go")])
def test_two_classes_come_back_as_the_table_writes_them(pair, tmp_path):
    table = TABLE.with_columns(y=np.array(pair)[1 * (CODES == 1)])
    table.write_csv(tmp_path / "t.csv")
    labels = lw.fit(tmp_path / "t.csv", "y ~ x", "mle").predict_class(table)
    assert set(labels) == set(pair)
    assert np.mean(labels == table["y"].to_numpy()) > 0.65


def test_a_search_comes_near_the_true_chances():
    model = lw.fit(animals(6000, bend=2.0)[0].drop("w"), "y")
    fresh, chances = animals(20_000, 1, bend=2.0)
    assert model.method == "smooth"
    assert np.mean((chances * np.log(chances / model.predict(fresh))).sum(axis=1)) < 0.015
    assert model.metrics["cv_deviance"] == pytest.approx(model.score(fresh)["deviance"], rel=0.07)
    assert set(model.effects()["term"][:2]) == {"x", "z"}


def test_a_streamed_file_and_a_stated_smooth_formula(tmp_path, monkeypatch):
    table = animals(6000, bend=2.0)[0]
    table.write_csv(tmp_path / "t.csv")
    whole = lw.fit(table, "y ~ s(x) + s(z) + g", weights="w")
    monkeypatch.setattr("leastwise.data.sample.SAMPLE_ROWS", 2500)
    sampled = lw.fit(tmp_path / "t.csv", "y ~ s(x) + s(z) + g", weights="w")
    fresh, chances = animals(5000, 1, bend=2.0)
    for model in whole, sampled:
        assert np.mean((chances * np.log(chances / model.predict(fresh))).sum(axis=1)) < 0.015


def test_it_is_saved_whole(model, tmp_path):
    model.save(tmp_path / "m.json")
    for loaded in lw.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(loaded.predict(TABLE), model.predict(TABLE))
        assert repr(loaded) == repr(model)
        assert loaded.explain(TABLE[:5]).equals(model.explain(TABLE[:5]))
        assert loaded.curve("x").equals(model.curve("x"))
        assert loaded.coefficients().equals(model.coefficients())
        assert loaded.confusion().equals(model.confusion())


def test_reasons_add_up_to_each_score(model):
    table = model.explain(TABLE[:20])
    assert table["class"].to_list() == list(LABELS) * 20
    assert_allclose(table.drop("class", "total").sum_horizontal(), table["total"], atol=1e-9)
    assert_allclose(softmax(table["total"].to_numpy().reshape(20, 3), 1), model.predict(TABLE[:20]))
    assert model.explain(TABLE[:2], top=1).columns == ["class", "reason_1", "amount_1"]


def test_a_straight_curve_has_the_slope_of_its_coefficient():
    model = lw.fit(TABLE, "y ~ x + z", "mle")
    for place in (1, 2):
        curve = model.curve("x").filter(pl.col("class") == LABELS[place])
        assert np.polyfit(curve["value"], curve["effect"], 1)[0] == pytest.approx(model.coef[place, 0])


def test_check_passes_fresh_rows_and_flags_a_shift(model):
    fresh = animals(seed=4, bend=2.0 * (model.method == "smooth"))[0]
    assert model.check(fresh).ok
    assert list(model.check(fresh.with_columns(pl.col("x") + 2).drop("y")).reasons) == ["x"]


def test_pictures_and_the_page(model, tmp_path):
    assert "held-out rows" in " ".join(
        text.get_text() for text in model.plot().findobj(lambda each: hasattr(each, "get_text"))
    )
    assert [text.get_text() for text in model.plot("effects").axes[0].get_legend().get_texts()] == list(LABELS)
    for kind in ("fit", "effects", "calibration", "cv"):
        model.plot(kind, data=TABLE)
    model.plot("row", data=TABLE[3])
    with pytest.raises(OptionError, match="several classes"):
        model.plot("roc")
    model.report(tmp_path / "r.html")
    assert f"<strong>{model.confusion()['rows'][0]}</strong>" in (tmp_path / "r.html").read_text()
    assert "right class" in model._repr_html_()


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize("dialect", DIALECTS)
def test_sql_gives_the_class_and_its_chances(model, dialect):
    rows = TABLE[:40].with_columns(x=pl.Series([None, 1e4, -1e4, *TABLE["x"][3:40]]), place=np.arange(40))
    database = Database(dialect)
    database.store(rows)
    names, found = database.run(f"SELECT * FROM ({model.to_sql('rows', dialect)}) AS q ORDER BY place")
    database.connection.close()
    assert names[-4:] == ["prediction", *(f"chance[{label}]" for label in LABELS)]
    assert [row[-4] for row in found] == list(model.predict_class(rows))
    assert_allclose(np.array([row[-3:] for row in found], float), model.predict(rows), rtol=1e-9, atol=1e-12)


def test_the_command(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TABLE.write_csv("t.csv")
    model.save("m.json")
    assert run(["predict", "m.json", "t.csv", "-o", "p.csv", "--explain"]) == 0
    table = pl.read_csv("p.csv")
    assert table["prediction"].to_list() == list(model.predict_class(TABLE))
    assert_allclose(table[:, 1:4].to_numpy(), model.predict(TABLE))
    assert_allclose(table["total"], model.explain(TABLE)["total"].to_numpy().reshape(-1, 3).max(axis=1))
    assert run(["fit", "t.csv", "y ~ x", "--json", "--test", "0.2"]) == 0
    assert '"classes"' in capsys.readouterr().out


def test_whole_numbers_are_classes_only_on_request():
    codes = np.array([10, 2, 7])[CODES]
    assert lw.fit(X, codes, "ridge").family == "gaussian"
    model = lw.fit(X, codes, "mle", family="multinomial")
    assert model.classes == [2, 7, 10]
    assert_allclose(model.predict(X)[:, [2, 0, 1]], lw.fit(X, LABELS[CODES], "mle").predict(X), rtol=1e-7)
    assert model.score(X, codes)["accuracy"] == pytest.approx(np.mean(model.predict_class(X) == codes))


@pytest.mark.parametrize(
    ("labels", "error", "words"),
    [
        (["a", "b", "c"] * 299 + ["a", "bb", "bb"], DataError, r"bb \(2 rows\)"),
        (["a", "b", "c", "?"] * 225, DataError, "may mark gaps"),
        ([f"k{place % 150}" for place in range(900)], LimitError, "over 100 classes"),
    ],
)
def test_classes_that_cannot_be_fitted_are_named(labels, error, words):
    with pytest.raises(error, match=words):
        lw.fit(TABLE.with_columns(y=pl.Series(labels)), "y")


def test_a_separated_class_is_handled_as_two_classes_are():
    table = TABLE.with_columns(y=pl.when(pl.col("x") > 1).then(pl.lit("dog")).otherwise("y"))
    with pytest.warns(lw.LeastwiseWarning, match="[Ss]eparat"):
        model = lw.fit(table, "y ~ x + z", "mle")
    estimates = model.coefficients().filter(term="x")
    assert estimates["estimate"].is_null().to_list() == [False, False, True]
    rest = lw.fit(table.filter(pl.col("y") != "dog"), "y ~ x + z", "mle").coefficients().filter(term="x")
    assert_allclose(estimates[:2].select("estimate", "std_error"), rest.select("estimate", "std_error"), rtol=1e-4)
    chosen = lw.fit(table, "y ~ x + z")
    assert chosen.method != "mle"
    assert np.mean((chosen.predict_class(table) == "dog") == (table["x"] > 1).to_numpy()) > 0.99


@pytest.mark.parametrize("C", [0.05, np.inf])
def test_the_estimator_matches_scikit_learn(C):
    ours = leastwise.sklearn.LogisticRegression(C=C).fit(X, LABELS[CODES])
    peer = linear_model.LogisticRegression(C=min(C, 1e12), solver="newton-cg", tol=1e-10).fit(X, LABELS[CODES])
    assert_allclose(ours.coef_, peer.coef_, atol=1e-5)
    assert_allclose(ours.intercept_, peer.intercept_, atol=1e-4)
    assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("legacy", [True, False])
def test_the_validated_estimator_matches_scikit_learn(legacy):
    settings = {"Cs": [0.001, 0.1], "l1_ratios": (0.0,), "scoring": "neg_log_loss", "use_legacy_attributes": legacy}
    ours = leastwise.sklearn.LogisticRegressionCV(**settings).fit(X, CODES)
    peer = linear_model.LogisticRegressionCV(solver="newton-cg", tol=1e-10, **settings).fit(X, CODES)
    assert_allclose(ours.C_, peer.C_)
    assert_allclose(ours.coef_, peer.coef_, atol=1e-5)
    for name in ("scores_", "coefs_paths_"):
        own, other = (getattr(each, name)[2] if legacy else getattr(each, name) for each in (ours, peer))
        assert_allclose(own, other, atol=1e-4)
