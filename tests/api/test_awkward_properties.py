"""What must hold on nearly empty columns, on long sorted tables, on both routes and in every container."""

import datetime
import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Naive, awkward_table, figures, label_splits, refit_mse

import leastwise as lw
from leastwise.tables import HEAD_ROWS

pytestmark = pytest.mark.filterwarnings("ignore:Levels that fitting never saw", "ignore:.*would need the rows")

seeds = st.integers(0, 10**6)
unique_fits = st.sampled_from([lw.Ridge(0.1), lw.Ridge(1e-4), lw.ElasticNet(0.03, 0.5), lw.PLS(2)])


def assert_same(model, expected, table, tolerance=1e-7):
    assert model.terms == expected.terms
    assert_allclose(model.predict(table), expected.predict(table), rtol=tolerance, atol=tolerance)
    assert (model.metrics["cv_rmse"] or 0) == pytest.approx(expected.metrics["cv_rmse"] or 0, rel=tolerance)


def on_rows(*arguments, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("leastwise.data.storage.Shape.suits_moments", lambda shape, size: False)
        return lw.fit(*arguments, **options)


@given(seed=seeds, method=unique_fits, weighted=st.booleans())
def test_validation_is_a_refit(route, seed, method, weighted):
    table, weights, folds = awkward_table(seed)
    weights = weights if weighted else None
    model = lw.fit(table, "y", method, weights=weights, cv=folds)
    naive, x = Naive(model.method, model.alpha, model.l1_ratio, model.components), table.drop(columns="y")
    assert model.path["cv_mse"][0] == pytest.approx(refit_mse(naive, x, table.y, label_splits(folds), weights), 1e-6)
    assert_allclose(model.predict(table), naive.fit(x, table.y, weights).predict(x), rtol=1e-6)


@given(seeds, unique_fits, st.sampled_from(["poly(twice, 2) + poly(same, 3)", "g:once + g:few", "log(same + 1):a"]))
def test_the_route_changes_nothing(seed, method, terms):
    table, weights, folds = awkward_table(seed)
    call = (table, f"y ~ a + {terms}", method)
    assert_same(on_rows(*call, weights=weights, cv=folds), lw.fit(*call, weights=weights, cv=folds), table)


@given(seed=seeds, method=unique_fits)
def test_sparsity_and_column_order_change_nothing(route, seed, method):
    table, weights, folds = awkward_table(seed)
    x, y = table.drop(columns=["g", "y"]).to_numpy(), table.y.to_numpy()
    expected = lw.fit(x, y, method, weights=weights, cv=folds)
    assert_same(lw.fit(scipy.sparse.csc_array(x), y, method, weights=weights, cv=folds), expected, x)
    backwards = lw.fit(x[:, ::-1], y, method, weights=weights, cv=folds)
    assert_allclose(backwards.predict(x[:, ::-1]), expected.predict(x), rtol=1e-7)


@given(seed=seeds)
@settings(max_examples=6)
def test_the_solver_changes_nothing(route, seed):
    table, weights, folds = awkward_table(seed)
    call = (table, "y", lw.ElasticNet(0.05, 0.5))
    descended = lw.fit(*call, weights=weights, cv=folds, solver=lw.GradientDescent())
    assert_same(descended, lw.fit(*call, weights=weights, cv=folds), table, 1e-6)


@given(seed=seeds, method=unique_fits, power=st.integers(-20, 20), offset=st.sampled_from([0, 1, -1000]))
def test_units_change_nothing(route, seed, method, power, offset):
    table, _, folds = awkward_table(seed)
    moved = table.assign(**{name: (table[name] + offset) * 2.0**power for name in ("once", "same", "in_one_fold")})
    plain, other = (lw.fit(each, "y", method, cv=folds) for each in (table, moved))
    assert_allclose(other.predict(moved), plain.predict(table), rtol=1e-7)
    assert other.metrics["cv_rmse"] == pytest.approx(plain.metrics["cv_rmse"], rel=1e-7)


@given(seed=seeds, method=unique_fits)
def test_whole_weights_are_repeated_rows(route, seed, method):
    table, _, folds = awkward_table(seed)
    weights = np.random.default_rng(seed).integers(0, 4, len(table))
    repeated = table.loc[table.index.repeat(weights)]
    expected = lw.fit(repeated, "y", method, cv=folds.repeat(weights))
    assert_same(lw.fit(table, "y", method, weights=weights, cv=folds), expected, repeated)


@given(seeds, unique_fits, st.integers(10, 50), st.sampled_from([None, 0.2]))
@example(651, lw.Ridge(0.1), 10, None)  # a fold with no known value, whose sums are rounding alone
def test_added_scans_are_the_whole_table(seed, method, cut, test):
    table, weights, _ = awkward_table(seed)
    table, options = table.assign(w=weights), {"weights": "w", "cv": 3, "seed": seed, "test": test}
    formula = "y ~ a + g + once + same + few + in_one_fold"
    first = lw.scan(table[:cut], formula, **options)
    model = lw.fit(first + lw.scan(table[cut:], like=first), method)
    expected = lw.fit(table, formula, method, **options)
    assert_same(model, expected, table, 1e-6)
    assert figures(model) == pytest.approx(figures(expected), rel=1e-6)


def containers(table, folder):
    frame = pl.from_pandas(table)
    frame.write_csv(folder / "t.csv")
    frame.write_csv(folder / "european.csv", separator=";", decimal_comma=True)
    frame.write_parquet(folder / "t.parquet")
    frame.write_ipc(folder / "t.arrow")
    frame.write_ndjson(folder / "t.jsonl")
    frame.write_excel(folder / "t.xlsx")
    (folder / "t.json").write_text(json.dumps(frame.to_dicts(), default=str))
    for part in range(3):
        frame.slice(20 * part, 20).write_csv(folder / f"part-{part}.csv")
    files = ["t.csv", "european.csv", "t.parquet", "t.arrow", "t.jsonl", "t.xlsx", "t.json", "part-*.csv"]
    in_memory = [frame, frame.lazy(), pa.table(table), frame.to_dict(as_series=False), frame.to_dicts()]
    return [
        *in_memory,
        table.convert_dtypes(),
        dd.from_pandas(table, npartitions=4),
        *(folder / name for name in files),
    ]


@given(seed=seeds)
@settings(max_examples=3)
def test_every_container_gives_the_same_model(route, tmp_path, seed):
    table, weights, _ = awkward_table(seed)
    rng = np.random.default_rng(seed)
    days = [datetime.datetime(2024, 1, 1) + datetime.timedelta(int(day)) for day in rng.integers(0, 50, len(table))]
    table = table.assign(w=weights, day=days, flag=rng.random(len(table)) < 0.5, count=rng.integers(0, 9, len(table)))
    expected = lw.fit(table, "y ~ .", lw.Ridge(0.1), weights="w")
    for container in containers(table, tmp_path):
        model = lw.fit(container, "y ~ .", lw.Ridge(0.1), weights="w")
        assert_same(model, expected, table)
        assert_allclose(expected.predict(container), expected.predict(table), rtol=1e-12)


@given(seed=seeds, method=unique_fits)
def test_a_prediction_depends_on_its_row_alone(route, tmp_path, seed, method):
    table, weights, _ = awkward_table(seed)
    model, new = lw.fit(table, "y", method, weights=weights, cv=None), awkward_table(seed + 1)[0]
    model.save(tmp_path / "m.json")
    alone = [lw.load(tmp_path / "m.json").predict(new[row : row + 1])[0] for row in range(0, len(new), 9)]
    assert_array_equal(alone, model.predict(new)[::9])


def long_table(seed):
    """Sorted by any column, its first rows say something else about that column than the whole does."""
    rng, rows = np.random.default_rng(seed), 3 * (HEAD_ROWS + 1000)
    table = pl.DataFrame(
        {
            "gene": rng.choice(["AA", "Aa", "aa"], rows),
            "code": rng.choice(["01", "1", "x"], rows, p=[0.5, 0.25, 0.25]),
            "size": rng.choice(["1", "2", "large"], rows),
            "rare": pl.Series(np.where(rng.random(rows) < 0.6, np.nan, rng.normal(size=rows))).fill_nan(None),
            "customer_id": rng.permutation(rows) // 3,
            "wave": 0,
        }
    ).with_columns(wave=pl.int_range(pl.len()).over("customer_id"))
    effect = (table["gene"] == "Aa") + 2.0 * (table["code"] == "1") + 3.0 * (table["size"] == "large")
    return table.with_columns(y=effect + rng.normal(size=rows))


@pytest.mark.parametrize("container", ["frame", "csv", "streamed", "dask"])
@pytest.mark.parametrize(("seed", "by"), list(enumerate(["gene", "code", "size", "rare", "wave"])))
def test_sorting_the_rows_changes_nothing(tmp_path, monkeypatch, container, seed, by):
    table = long_table(seed)
    expected, data = lw.fit(table, "y ~ .", lw.Ridge(1e-3), cv=None), table.sort(by, "customer_id")
    if container == "streamed":
        monkeypatch.setattr("leastwise.tables.typed.KEEP_BYTES", 0)
        monkeypatch.setattr("leastwise.tables.formats.text.BLOCK_BYTES", 1 << 16)
    if container == "dask":
        data = dd.from_pandas(data.to_pandas(), npartitions=3)
    elif container != "frame":
        data.write_csv(data := tmp_path / "t.csv")
    model = lw.fit(data, "y ~ .", lw.Ridge(1e-3), cv=None)
    assert {"gene[Aa]", "code[01]", "size[large]", "customer_id"} <= set(model.terms)
    assert_same(model, expected, table)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_fee_known_once_beside_a_large_category(weighted):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"g": [f"g{code}" for code in rng.integers(0, 3000, 12_000)], "x": rng.normal(size=12_000)})
    table = table.assign(fee=pd.Series([37.3], [11_000]), y=table.x + rng.normal(size=12_000))
    options = {"weights": rng.uniform(0.5, 2, 12_000) if weighted else None, "cv": 2}
    model = lw.fit(table, "y ~ g + x + fee", lw.Ridge(0.01), **options)
    assert model.coef[model.terms.index("fee")] == 0
    assert_same(model, lw.fit(lw.scan(table, "y ~ g + x + fee", **options), lw.Ridge(0.01)), table)


def test_columns_known_twice_in_a_wide_array():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(150, 330))
    y = x[:, 20] + rng.normal(size=150)
    for column in range(10):
        x[rng.permutation(150)[2:], column] = np.nan
    assert_same(lw.fit(x, y, lw.Ridge(0.5)), lw.fit(lw.scan(x, y), lw.Ridge(0.5)), x)
