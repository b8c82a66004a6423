import base64
import html
import re
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.report import page
from leastwise.report.wording import figure


def report(model, folder, **given):
    model.report(folder / "report.html", **given)
    return (folder / "report.html").read_text("utf-8")


def words(markup):
    return html.unescape(re.sub(r"<[^>]*>", "", markup))


def test_the_report_answers_first_and_holds_no_rows(ols, table, tmp_path):
    text = report(ols, tmp_path)
    opening = words(text[text.index("<header>") : text.index("</header>")])
    for name in ("cv_rmse", "baseline_rmse"):
        assert figure(ols.metrics[name]) in opening
    assert f"one more unit of x goes with {figure(ols.coef[0])} more y" in opening
    assert ols.account.call in words(text) and text.count("<img") == 8 and "One row's reasons" in text
    assert not any(f"{value:.6f}" in text for value in table["y"])


def test_no_slope_is_quoted_for_a_variable_in_several_terms(table):
    assert "one more unit" not in lw.fit(table, "y ~ x + x:z", "ols")._repr_html_()


def test_without_rows_the_report_says_what_it_left_out(loaded, table, tmp_path):
    text = report(loaded, tmp_path)
    assert "holds no rows" in text and "data=" in text and text.count("<img") == 3 and "g[Oak]" in text
    with pytest.raises(lw.LeastwiseError, match="no column"):
        loaded.report(tmp_path / "other.html", data={"x": table["x"]})
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


def test_an_input_is_never_overwritten(ols, table, tmp_path):
    pl.DataFrame(table).write_csv(path := tmp_path / "table.csv")
    for attempt in (lambda: ols.report(path, data=path), lambda: lw.fit(path, "y", "ols").report(path)):
        with pytest.raises(lw.LeastwiseError, match="overwrite"):
            attempt()


def test_rows_that_cannot_be_drawn_do_not_stop_the_report(table, tmp_path):
    first = np.arange(150) == 0
    model = lw.fit(table | {"x": np.where(first, np.inf, table["x"])}, "y ~ log(x)", "ols", weights=~first)
    assert re.search("could not be read again. Column .* is infinite", report(model, tmp_path))


def test_a_long_coefficient_table_is_capped_and_says_so(monkeypatch, tmp_path):
    monkeypatch.setattr(page, "MOST_COEFFICIENTS", 30)
    X = np.random.default_rng(0).normal(size=(80, 1200))
    lw.fit(X, X[:, 1111], lw.Ridge(1.0), cv=None).save(tmp_path / "wide.json")
    text = report(lw.load(tmp_path / "wide.json"), tmp_path)
    terms = re.findall(r'<td class="name">(.*?)</td><td data-value', text)
    assert (terms[:2], len(terms)) == (["Intercept", "x1111"], 31)
    assert "Only the 30 leading columns of 1,200" in text


def test_pictures_are_sound_svg_in_any_script(table, tmp_path, recwarn):
    text = report(lw.fit({"面積\x00<&": table["x"], "y": table["y"]}, "y", "ols"), tmp_path)
    pictures = [ElementTree.fromstring(base64.b64decode(found)) for found in re.findall(r'base64,([^"]*)"', text)]
    assert "面積\\x00<&" in "".join(pictures[0].itertext()) and not recwarn


def test_notebook_views_hold_the_figures_and_keep_names_as_text(ols, hostile, table):
    assert figure(ols.coefficients()["std_error"][1]) in words(ols._repr_html_())
    shown = hostile._repr_html_()
    assert "<script" not in shown and "<script>alert(1)</script>" in words(shown)
    comparison = lw.compare(table | {"<b>": table["x"]}, ["y ~ z", "y ~ `<b>`"], "ols")
    (best,) = re.findall(r'<tr class="chosen">.*', comparison._repr_html_())
    assert "&lt;b&gt;" in best and figure(comparison.best.metrics["cv_rmse"]) in best


@pytest.mark.filterwarnings("error::leastwise.LeastwiseWarning")
def test_drawing_gives_no_prediction_warnings(tmp_path):
    """The row that is left out for its gap lies far outside the fitted ones, and has a level of its own."""
    x = np.arange(40.0)
    table = {"x": [*x, 1e4], "z": [*np.sin(x), None], "g": [*"ab" * 20, "c"], "y": [*np.cos(x), 0]}
    model = lw.fit(table, "y ~ x + z + g", "ols")
    model.report(tmp_path / "report.html")
    model.plot("residuals", data=table)
    with pytest.warns(lw.LeastwiseWarning, match="far outside"):
        model.predict(table)
