"""Text and plots of models of chances, counts and amounts."""

import html
import re

import msgspec
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import log_loss, mean_poisson_deviance, roc_auc_score, roc_curve

import leastwise as lw
from leastwise.families import FAMILIES
from leastwise.report.headline import Headline
from leastwise.report.losses import LOSSES
from leastwise.report.rows.influence import influence
from leastwise.report.rows.reading import read_rows
from leastwise.report.scales import SCALES
from leastwise.report.wording import figure, ratio_figure

ROWS = 300


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(1)
    x, z, g = random.normal(size=ROWS), random.normal(size=ROWS), random.choice(["a", "b", "c"], ROWS)
    years, eta = random.uniform(0.2, 9, ROWS), x + 0.5 * (g == "b")
    left = np.where(random.random(ROWS) < expit(1.5 * eta), "stayed", "left")
    return {
        "x": x,
        "z": z,
        "g": g,
        "years": years,
        "w": random.integers(1, 4, ROWS).astype(float),
        "fate": left,
        "claims": random.poisson(years * np.exp(0.5 * eta - 1)),
        "cost": random.gamma(3, np.exp(0.5 * eta)),
        "site": np.where((left == "stayed") & (np.arange(ROWS) < 20), "rare", "usual"),
    }


@pytest.fixture(scope="module")
def logistic(data):
    return lw.fit(data, "fate ~ x + z + g", "mle", weights="w", cv=3)


@pytest.fixture(scope="module")
def poisson(data):
    return lw.fit(data, "claims ~ x + z + offset(log(years))", "mle", family="poisson", cv=3)


def words(text):
    return " ".join(str(text).split())


def drawn(model, kind, **given):
    """The first line's points, and all the text."""
    ax = model.plot(kind, **given).axes[0]
    texts = [*ax.texts, *(ax.get_legend().get_texts() if ax.get_legend() else ()), ax.xaxis.label, ax.yaxis.label]
    return *ax.lines[0].get_data(), words(" ".join(text.get_text() for text in texts))


def with_metrics(model, **metrics):
    account = msgspec.structs.replace(model.account, metrics=model.metrics | metrics, steady_gain=True)
    explanation = model._described()._replace(account=account)
    return lw.Model(model.predictor.function, model._choice, explanation, {})


@pytest.mark.parametrize(("log", "shown"), [(np.log(2), "2"), (0.000291, "1.00029"), (-1.0, "0.368"), (900.0, "inf")])
def test_a_ratio_keeps_the_digits_that_tell_it_from_one(log, shown):
    assert ratio_figure(log) == shown


def test_a_yes_no_summary_names_the_class_and_gives_log_loss_auc_and_ratios(data, logistic):
    text, metrics = words(with_metrics(logistic, base_rate=0.265)), logistic.metrics
    train = log_loss(data["fate"] == "stayed", logistic.predict(data), sample_weight=data["w"])
    assert "logistic regression, no penalty" in text and "chance of fate = stayed (base rate 26.5%)" in text
    assert f"training {figure(train)}" in text and f"held-out AUC {figure(metrics['cv_auc'])}" in text
    assert f"less than always guessing the base rate, which scores {figure(metrics['baseline_deviance'] / 2)}" in text
    assert f"<0.001 {np.exp(logistic.coef[0]):.3g} " in text
    assert not re.search("RMSE|R²|mle", text + logistic._repr_html_())


def test_an_offset_is_named_and_not_ranked(data, poisson):
    text = words(poisson)
    assert f"training {figure(mean_poisson_deviance(data['claims'], poisson.predict(data)))}" in text
    assert "The offset log(years) was given" in text and "years (" not in text and "one rate for every row" in text
    with pytest.raises(lw.LeastwiseError, match="only in the offset"):
        poisson.curve("years")


@pytest.mark.parametrize(
    ("held_out", "baseline", "said"),
    [(0.5, 1.0, "50% less than"), (0.07, 0.08, "once chance is allowed for"), (1.2, 1.0, "20% worse than")],
)
def test_the_verdict_is_on_the_deviance_and_rare_events_need_more_evidence(logistic, held_out, baseline, said):
    headline = Headline(with_metrics(logistic, cv_deviance=held_out, baseline_deviance=baseline))
    assert said in headline.sentences()
    assert headline.may_be_chance == ("less" not in said) and bool(headline.warnings) == ("worse" in said)


def test_roc_is_scikit_learns_with_weights(data, logistic):
    truth = data["fate"] == "stayed", logistic.predict(data)
    x, y, text = drawn(logistic, "roc")
    assert_allclose([x, y], roc_curve(*truth, sample_weight=data["w"], drop_intermediate=False)[:2], atol=1e-12)
    assert f"AUC {roc_auc_score(*truth, sample_weight=data['w']):.3f}" in text
    assert "300 fitted rows, not held out; weighted" in text


def test_test_rows_are_drawn_where_there_are_some(data):
    model = lw.fit(data, "fate ~ x", "mle", test=0.3, cv=None)
    text = drawn(model, "roc")[2]
    assert f"{ROWS - model.metrics['rows']} held-out test rows" in text
    assert f"AUC {model.metrics['test_auc']:.3f}" in text


def test_lift_and_calibration_go_by_rate_and_exposure(data, poisson):
    expected = poisson.predict(data)
    order = np.argsort(-expected / data["years"])
    years, claims, expected = data["years"][order], data["claims"][order], expected[order]
    x, y, _ = drawn(poisson, "lift")
    assert_allclose([x[1:], y[1:]], [years.cumsum() / years.sum(), claims.cumsum() / claims.sum()])
    tenth = (10 * (1 - (years.cumsum() - years / 2) / years.sum())).astype(int)
    x, y, text = drawn(poisson, "calibration")
    assert_allclose([x, y], [np.bincount(tenth, each) / np.bincount(tenth, years) for each in (expected, claims)])
    assert "claims per exposure" in text


def test_residuals_are_the_familys(data, poisson):
    mean, claims = poisson.predict(data), data["claims"]
    assert_allclose(drawn(poisson, "residuals")[:2], [mean, (claims - mean) / np.sqrt(mean)])
    assert_allclose(drawn(poisson, "fit")[:2], [mean, claims])
    assert_allclose(np.mean(drawn(poisson, "qq")[1] ** 2), mean_poisson_deviance(claims, mean))


@pytest.mark.parametrize("alpha", [0.0, 0.1])
def test_influence_uses_working_weights(data, alpha):
    model = lw.fit(data, "fate ~ x + z", lw.Ridge(alpha) if alpha else "mle", cv=None)
    chance, columns = model.predict(data), np.column_stack([np.ones(ROWS), data["x"], data["z"]])
    weights, penalty = chance * (1 - chance), ROWS * alpha * np.diag(columns.var(axis=0))
    hat = weights * np.diag(columns @ np.linalg.solve(columns.T * weights @ columns + penalty, columns.T))
    found = influence(model, read_rows(model, None, None))
    assert_allclose(found.hat, hat, rtol=1e-6)
    assert_allclose(found.standardised, ((data["fate"] == "stayed") - chance) / np.sqrt(weights * (1 - hat)), rtol=1e-6)


def test_curves_and_their_axes_are_ratios(data, logistic):
    curve, row = logistic.curve("x"), logistic.coefficients().row(1, named=True)
    distance = curve["value"].to_numpy() - np.average(data["x"], weights=data["w"])
    assert_allclose(curve["ratio"], row["ratio"] ** distance)
    assert_allclose(curve["ratio_high"][-1], np.exp(row["conf_high"] * distance[-1]))
    axis = logistic.plot("effects").axes[0].yaxis
    assert_allclose(
        [float(each.get_text()[1:].replace(",", "")) for each in axis.get_ticklabels()], np.exp(axis.get_ticklocs())
    )


def test_shares_have_no_class_and_so_no_log_loss(data):
    model = lw.fit(data | {"share": expit(data["x"] + data["z"])}, "share ~ x", "mle", family="binomial", cv=3)
    model.predictor.function.positive = None
    assert f"held out {figure(model.metrics['cv_deviance'])}" in words(model) and "og loss" not in words(model)
    assert "Deviance residual" in drawn(model, "qq")[2]


def test_a_comparison_is_by_log_loss(data):
    comparison = lw.compare(data, ["fate ~ x", "fate ~ z"], "mle", cv=3)
    losses = comparison.table["cv_deviance"].to_numpy() / 2
    for text in (repr(comparison), comparison._repr_html_()):
        assert "as log loss" in text and all(figure(loss) in text for loss in losses)
    assert_allclose(comparison.plot().axes[0].lines[1].get_xdata(), losses)


def test_the_search_is_drawn_in_deviance(data):
    model = lw.fit(data, "cost ~ x + z", "lasso", family="gamma", cv=3)
    _, errors, text = drawn(model, "cv")
    assert_allclose(errors, model.path["cv_deviance"])
    assert "Held-out deviance for cost" in text and f"held out {figure(model.metrics['cv_deviance'])}" in words(model)


def test_separation_is_not_passed_off_as_an_effect(data, tmp_path):
    with pytest.warns(Warning, match="Separation"):
        model = lw.fit(data, "fate ~ x + site", "mle", cv=3)
    assert "no finite effect to rank for site" in words(model) and "not validated" in words(model)
    assert "no finite estimate" in drawn(model, "coefficients")[2]
    for kind in ("influence", "cv"):
        with pytest.raises(lw.LeastwiseError, match="separation"):
            model.plot(kind)
    with pytest.warns(Warning, match="Separation"):
        assert "<- best" not in repr(lw.compare(data, "fate ~ x + site", "mle", cv=3))
    model.report(path := tmp_path / "report.html")
    assert 'role="alert">Separation' in path.read_text("utf-8")


def test_a_loaded_model_reports_on_given_rows(data, logistic, tmp_path):
    logistic.save(tmp_path / "model.json")
    loaded, unweighted = lw.load(tmp_path / "model.json"), {name: data[name] for name in data if name != "w"}
    assert repr(loaded) == repr(logistic)
    assert "given rows, held out only if they are new; unweighted" in drawn(loaded, "lift", data=unweighted)[2]
    loaded.report(path := tmp_path / "report.html", data=data)
    page = html.unescape(path.read_text("utf-8"))
    assert all(f'alt="{title}"' in page for title in ("Calibration", "ROC curve", "Lift")) and "RMSE" not in page
    assert f">{ratio_figure(logistic.coef[0])}<" in page


@pytest.mark.parametrize(
    ("name", "kind", "why"),
    [
        ("ols", "lift", "squared loss"),
        ("poisson", "roc", "yes/no"),
        ("logistic", "qq", "never normal"),
        ("logistic", "trace", "only squared loss"),
    ],
)
def test_a_plot_that_makes_no_sense_says_why(request, name, kind, why):
    with pytest.raises(lw.LeastwiseError, match=why):
        request.getfixturevalue(name).plot(kind)


def test_every_link_has_a_scale_and_every_family_a_loss():
    assert set(SCALES) == {type(family.link) for family in FAMILIES.values()}
    assert {family.error for family in FAMILIES.values()} == set(LOSSES)
