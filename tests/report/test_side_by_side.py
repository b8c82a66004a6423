import numpy as np
import pytest
import statsmodels.api as sm

import leastwise as lw

ODD = "a_b%<i>|&"


@pytest.fixture(scope="module")
def fits():
    random = np.random.default_rng(0)
    table = {ODD: random.normal(size=300), "g": np.arange(300) % 30, "x": random.normal(size=300)}
    table["y"] = table[ODD] + random.normal(size=300)
    return table, [lw.fit(table, f"y ~ `{ODD}`{rest}", "ols") for rest in ("", " + x | g", " + C(g)")]


def test_estimates_stand_over_their_errors(fits):
    table, models = fits
    expected = sm.OLS(table["y"], sm.add_constant(table[ODD])).fit()
    lines = [line.split() for line in str(lw.table(models)).splitlines()]
    place = next(place for place, line in enumerate(lines) if line[0] == ODD)
    assert [lines[place][1], lines[place + 1][0]] == [f"{expected.params[1]:.4f}***", f"({expected.bse[1]:.4f})"]
    assert ["g", "effects", "yes", "yes"] in lines


def test_names_stay_text(fits):
    table = lw.table(dict(zip(["50%", "<b>", "c"], fits[1], strict=True)))
    assert r"a\_b\%\textless{}i\textgreater{}\textbar{}\&" in table.to_latex() and r"50\%" in table.to_latex()
    assert "a_b%&lt;i&gt;|&amp;" in table.to_html() and "<b>" not in table.to_html()
    assert r"a\_b%&lt;i&gt;\|&amp;" in table.to_markdown()


def test_a_large_category_takes_one_line_of_the_summary(fits):
    shown = str(fits[1][2])
    assert "std error" in shown and "C(g): 29 columns" in shown and "C(g)[" not in shown


@pytest.mark.parametrize("models", [[], ["m.json"], "m.json", None])
def test_only_models_are_taken(models):
    with pytest.raises(lw.LeastwiseError, match="fitted model"):
        lw.table(models)


def test_weights_offsets_and_likelihoods_are_shown(fits):
    x = fits[0]["x"]
    rng = np.random.default_rng(1)
    table = {"x": x, "w": rng.uniform(1, 3, 300), "n": rng.poisson(np.exp(x))}
    models = [
        lw.fit(table, "n ~ x", "ols", weights="w"),
        lw.fit(table, "n ~ x", "ols", weights=table["w"]),
        lw.fit(table, "n ~ x + offset(log(w))", "mle", family="poisson"),
    ]
    weighted = sm.WLS(table["n"], sm.add_constant(x), table["w"]).fit()
    counts = sm.GLM(table["n"], sm.add_constant(x), sm.families.Poisson(), exposure=table["w"]).fit()
    foot = {name: cells for name, *cells in lw.table(models).foot}
    assert foot["Weights"] == ["w", "yes", ""]
    assert foot["Offset"] == ["", "", "log(w)"]
    assert foot["Log-likelihood"] == [f"{peer.llf:,.1f}" for peer in (weighted, weighted, counts)]
    assert foot["AIC"] == [f"{peer.aic:,.1f}" for peer in (weighted, weighted, counts)]


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("β₁ ≥ λΔ", r"$\beta$$_1$ $\geq$ $\lambda$$\Delta$"),
        ("gro\u0308ße", "größe"),
        ("東", r"\ifdefined\Umathchar 東\else{[U+6771]}\fi{}"),
        ("ą", r"\ifdefined\Umathchar ą\else{[U+0105]}\fi{}"),
    ],
)
def test_latex_has_only_what_pdflatex_can_set(fits, name, written):
    assert f" & {written} \\\\" in lw.table({name: fits[1][0]}).to_latex()
