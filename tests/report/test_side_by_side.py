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
