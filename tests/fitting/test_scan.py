import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import figures, messy_table

import leastwise as lw

TABLE, WEIGHTS, FOLDS = messy_table(rows=200)
TABLE = TABLE.assign(w=WEIGHTS).sort_values("b", ignore_index=True)
FORMULA = "y ~ a + b + g * c + h"


def assert_same(model, expected):
    assert model.terms == expected.terms
    assert_allclose(model.predict(TABLE), expected.predict(TABLE), rtol=1e-8)
    assert figures(model) == pytest.approx(figures(expected), rel=1e-8)


@pytest.mark.parametrize("method", ["auto", "ridge", "lasso", "pls", lw.Lasso(0.1)])
def test_scans_add_save_and_refit(tmp_path, method):
    parts = [slice(0, 4), slice(4, 90), slice(90, None)]
    total = sum(lw.scan(TABLE[part], FORMULA, weights="w", cv=FOLDS[part].astype(str)) for part in parts)
    total.save(tmp_path / "t.scan")
    expected = lw.fit(TABLE, FORMULA, method, weights="w", cv=FOLDS)
    assert total.rows == 200
    assert_same(lw.fit(total, method=method), expected)
    assert_same(lw.fit(lw.load(tmp_path / "t.scan"), method), expected)


def test_ols_inference_from_a_scan_of_arrays():
    x, y = TABLE[["a", "b", "c"]].to_numpy(), TABLE.y.to_numpy()
    first = lw.scan(x[:100], y[:100], missing="drop")
    model = lw.fit(first + lw.scan(x[100:], y[100:], missing="drop", like=first), "ols", cv=None)
    assert_allclose(model.coefficients().drop("term"), lw.fit(x, y, "ols").coefficients().drop("term"), rtol=1e-9)


def test_bases_must_be_shared():
    first = lw.scan(TABLE[::2], "y ~ poly(c, 3)", cv=FOLDS[::2])
    with pytest.raises(lw.LeastwiseError, match=r"different bases.*like="):
        first + lw.scan(TABLE[1::2], "y ~ poly(c, 3)", cv=FOLDS[1::2])
    both = first + lw.scan(TABLE[1::2], like=first, cv=FOLDS[1::2])
    assert_same(lw.fit(both, "ols"), lw.fit(TABLE, "y ~ poly(c, 3)", "ols", cv=FOLDS))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ c", {"method": lw.OLS("HC3")}),
        ("y ~ c", {"cv": "loo"}),
        ("y ~ c", {"weights": "w"}),
        ("y ~ a", {"method": "ols"}),
    ],
)
def test_what_needs_rows_says_so(formula, options):
    with pytest.raises(lw.LeastwiseError, match="needs the rows"):
        lw.fit(lw.scan(TABLE, formula), **options)


def test_digits_that_need_rows_are_flagged():
    x = np.sqrt(np.arange(50))
    with pytest.warns(lw.LeastwiseWarning, match="need the rows"):
        model = lw.fit(lw.scan(np.column_stack([x, 3 * x]), 2 * x + np.resize([1, -1], 50)), "ols")
    assert model.coef[1] == 0
    assert model.coef[0] == pytest.approx(np.polyfit(x, 2 * x + np.resize([1, -1], 50), 1)[0])


def test_a_damaged_scan(tmp_path):
    lw.scan(TABLE, FORMULA).save(path := tmp_path / "t.scan")
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(lw.LeastwiseError, match="damaged"):
        lw.load(path)
