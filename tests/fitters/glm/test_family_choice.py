"""The family follows the target, whichever way it is coded and whichever penalty is asked for."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import leastwise as lw

RNG = np.random.default_rng(0)
X = RNG.normal(size=600)
YES = RNG.random(600) < 1 / (1 + np.exp(-2 * X))
NOTE = "was fitted by squared loss"


def coded(low, high):
    return {"x": X, "y": np.where(YES, high, low)}


@pytest.mark.parametrize("pair", [(False, True), (0, 1), (1, 2), (-1.0, 1.0)])
@pytest.mark.parametrize(
    ("method", "cv"), [("auto", 10), ("auto", None), ("lasso", 5), ("elastic_net", 5), (lw.Ridge(1e-4), None)]
)
def test_two_classes_get_a_logistic_model(pair, method, cv, tmp_path):
    table = coded(*pair)
    lw.fit(table, "y ~ x", method, cv=cv).save(tmp_path / "m.json")
    model, peer = lw.load(tmp_path / "m.json"), sm.Logit(YES, sm.add_constant(X)).fit(disp=0)
    assert model.family == "binomial" and model.positive == pair[1]
    assert_allclose(model.predict(table), peer.predict(), atol=0.02)
    assert model.score(table)["log_loss"] == pytest.approx(-peer.llf / 600, rel=0.01)
    assert model.score({"x": X}, table["y"]) == model.score(table)


def test_any_other_pair_is_a_number_unless_the_family_is_given():
    table = coded(36, 60)
    model = lw.fit(table, "y ~ x")
    assert model.family == "gaussian" and any("only ever 36 or 60" in note for note in model.notes)
    asked = lw.fit(table, "y ~ x", "mle", family="binomial")
    assert asked.positive == 60 and "y = 60" in str(asked)
    assert_allclose(asked.coef, sm.Logit(YES, sm.add_constant(X)).fit(disp=0).params[1:], rtol=1e-7)
    with pytest.raises(lw.LeastwiseError, match="36, 60, and a row has '48'"):
        asked.score({"x": [0.0], "y": [48]})


@pytest.mark.parametrize("levels", [900, 1100])
def test_every_route_of_squared_loss_has_the_same_note(levels):
    g = np.arange(6000) % levels
    table = {"x": np.resize(X, 6000), "g": [f"g{level}" for level in g], "y": np.resize(YES, 6000) + 1}
    models = [
        lw.fit(table, "y ~ x + g", "ols", cv=None),
        lw.fit(table, "y ~ x | g"),
        lw.fit(table, "y ~ x", "pcr"),
        lw.fit(table, "y ~ x", "ridge", cv="loo"),
        lw.fit(lw.scan(table, "y ~ x")),
    ]
    assert all(model.family == "gaussian" and sum(NOTE in note for note in model.notes) == 1 for model in models)


def test_a_third_value_past_the_first_rows_makes_it_a_number():
    y = np.append(np.resize(YES + 1, 20_000), 3)
    model = lw.fit({"x": np.resize(X, len(y)), "y": y}, "y ~ x")
    assert model.family == "gaussian" and not any(NOTE in note for note in model.notes)


def test_a_skipped_fit_has_its_reason():
    with pytest.warns(lw.LeastwiseWarning):
        separated = lw.fit({"x": X, "y": X > 0}, "y ~ .")
    wide = lw.fit(RNG.normal(size=(40, 60)), YES[:40])
    assert any("no finite optimum, as the terms separate the target in all" in n for n in separated.notes)
    assert "The unpenalised fit was skipped: it has too many columns." in wide.notes
