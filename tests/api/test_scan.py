import numpy as np
import pandas as pd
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


@pytest.mark.filterwarnings("ignore:Levels that fitting never saw")
@pytest.mark.parametrize(
    "options",
    [{"weights": "w"}, {"cv": 3, "seed": 5, "test": 0.25}, {"cv": None, "missing": "drop"}, {"intercept": False}],
)
def test_like_carries_every_setting(tmp_path, options):
    lw.scan(TABLE[:73], FORMULA, **options).save(tmp_path / "first.scan")
    first = lw.load(tmp_path / "first.scan")
    total = first + lw.scan(TABLE[73:], like=first)
    assert_same(lw.fit(total, lw.Ridge(0.1)), lw.fit(TABLE, FORMULA, lw.Ridge(0.1), **options))


@pytest.mark.parametrize("options", [{"weights": WEIGHTS}, {"cv": FOLDS}])
def test_like_asks_for_vectors_again(options):
    with pytest.raises(lw.LeastwiseError, match=f"Give {next(iter(options))} here too"):
        lw.scan(TABLE, like=lw.scan(TABLE, FORMULA, **options))


def test_weighted_and_unweighted_scans_do_not_add():
    with pytest.raises(lw.LeastwiseError, match="different weights"):
        lw.scan(TABLE, FORMULA, weights="w") + lw.scan(TABLE, FORMULA)


def coded(levels):
    labels = np.resize(levels, 60)
    means = np.array([sum(map(ord, label.strip())) % 17 for label in labels])
    return pd.DataFrame({"g": labels, "x": np.sin(np.arange(60)), "y": means + np.cos(np.arange(60))})


@pytest.mark.parametrize("like", [False, True])
@pytest.mark.parametrize(
    "levels",
    [
        (["A", "B"], ["A", "a", "B"]),
        (["A", "a", "B"], ["A", "B"]),
        (["A", "B"], ["a", "B"]),
        (["A", "a", "B"], ["Oslo", "OSLO", "B"]),
        (["1", "x", "y"], ["01", "x", "y"]),
    ],
)
def test_added_scans_have_the_levels_of_the_whole_table(levels, like):
    one, two = map(coded, levels)
    first, whole = lw.scan(one, "y ~ g * x", cv=None), pd.concat([one, two])
    total = first + (lw.scan(two, like=first) if like else lw.scan(two, "y ~ g * x", cv=None))
    model, expected = lw.fit(total, "ols"), lw.fit(whole, "y ~ g * x", "ols")
    assert model.terms == expected.terms
    assert_allclose(model.predict(whole), expected.predict(whole), rtol=1e-9)


def test_levels_that_a_scan_has_merged_are_not_split():
    first, second = (lw.scan(coded(levels), "y ~ g") for levels in (["AABB", "aabb"], ["AaBb", "AAbb", "AABB"]))
    with pytest.raises(lw.LeastwiseError, match="Scan the files together"):
        first + second


@pytest.mark.parametrize("options", [{"cv": 10}, {"cv": 4}, {"seed": 0}, {"intercept": True}])
def test_a_setting_that_differs_from_the_scan_is_refused(options):
    scan = lw.scan(TABLE, FORMULA, cv=5, seed=2, intercept=False)
    assert lw.fit(scan, "ridge", cv=5, seed=2).metrics == lw.fit(scan, "ridge").metrics
    with pytest.raises(lw.LeastwiseError, match=next(iter(options))):
        lw.fit(scan, "ridge", **options)


def test_a_scan_takes_its_target_again():
    scan = lw.scan(TABLE, "y")
    assert lw.fit(scan, "y").metrics == lw.fit(scan, "Y", "auto").metrics == lw.fit(scan).metrics
    with pytest.raises(lw.LeastwiseError, match="This scan is of"):
        lw.fit(scan, "a")


@pytest.mark.parametrize("labels", [FOLDS % 3 + 1997, pd.Categorical(FOLDS % 3, categories=range(3000))])
def test_only_the_fold_labels_that_occur_get_cells(labels):
    assert len(lw.scan(TABLE, FORMULA, cv=labels).moments.counts) == 3
    assert lw.fit(TABLE, FORMULA, "ols", cv=labels).metrics == lw.fit(TABLE, FORMULA, "ols", cv=FOLDS % 3).metrics
