import operator
import os

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import leastwise as lw
from leastwise.errors import DataError
from leastwise.tables import HEAD_ROWS, NUMBER, open_table, with_columns
from leastwise.tables.sources.dask import Parts, on_head

ROWS = 12_000
FRAME = pd.DataFrame({"x0": np.arange(ROWS, dtype=float), "g": ["a", "b", "c"] * (ROWS // 3)})


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**settings) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


def gather(source, client):
    def task(part):
        return [
            (os.getpid(), np.c_[batch.start + np.arange(batch.rows), batch.numbers("x0"), batch.numbers("<w>")])
            for batch in part.batches(["x0", "<w>"])
        ]

    results = Parts.of(with_columns(source, {"<w>": np.arange(ROWS)}), client).reduce(task, operator.add)
    assert np.array_equal(np.vstack([rows for _, rows in results]), np.tile(np.arange(ROWS)[:, None], 3))
    return [process for process, _ in results]


@pytest.mark.parametrize("kind", ["frame", "array", "csv", "parquet"])
def test_workers_see_every_row_once_in_order(client, tmp_path, monkeypatch, kind):
    monkeypatch.setattr("leastwise.tables.typed.KEEP_BYTES", 0)
    data = [tmp_path / "a", tmp_path / "b"]
    if kind == "frame":
        data = dd.from_pandas(FRAME, npartitions=7)
    elif kind == "array":
        data = da.from_array(np.tile(FRAME[["x0"]].to_numpy(), 2), chunks=(2500, 1))
    else:
        for path, frame in zip(data, (FRAME[:500], FRAME[500:]), strict=True):
            getattr(frame, f"to_{kind}")(path, index=False)
    source = open_table(data, client=client)
    processes = gather(source, client)
    assert len(processes) > 1 and os.getpid() not in processes
    assert source.rows == ROWS and source.distributed == (kind in ("frame", "array"))


def test_the_head_is_looked_at_on_a_worker(client):
    source = with_columns(open_table(dd.from_pandas(FRAME, npartitions=7), client=client), {"<w>": np.ones(ROWS)})
    assert source.types["g"].kind == "category"
    process, total = on_head(source, lambda head: (os.getpid(), head.numbers("x0") @ head.numbers("<w>")))
    assert process != os.getpid() and total == sum(range(HEAD_ROWS))


def test_our_errors_arrive_as_they_are(client):
    frame = pd.DataFrame({"x": ["1"] * (ROWS - 1) + ["oops"]})
    source = open_table(dd.from_pandas(frame, npartitions=3), client=client)
    with pytest.raises(DataError, match=r"^In row 12000, column 'x': 'oops'"):
        Parts.of(source, client).reduce(lambda part: [b.numbers("x") for b in part.batches(["x"])], operator.add)


def test_without_a_client(read):
    frame = dd.from_pandas(pd.concat([FRAME.assign(x0=-1.0), FRAME], ignore_index=True), npartitions=5)
    source = open_table(frame[frame.x0 >= 0])
    assert set(gather(source, None)) == {os.getpid()}
    assert read(source) == FRAME.to_dict("list")
    assert read(source, {"X0": NUMBER})["X0"] == source.head().numbers("x0").tolist() + list(range(HEAD_ROWS, ROWS))


@pytest.fixture(scope="module")
def sales():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: rng.normal(size=3000) for name in ("x", "a", "b", "c", "d")})
    frame = frame.assign(k=rng.integers(0, 40, 3000), w=rng.uniform(0.1, 9, 3000))
    return frame.assign(y=3 * frame.x + rng.normal(size=3000), fold=frame.k % 4, shop="shop " + frame.k.astype(str))


def rearranged(sales, how, folder):
    table = dd.from_pandas(sales, npartitions=8)
    if how == "parquet merge":  # the optimiser joins more of its files when fewer columns are read
        table.to_parquet(folder)
        table = dd.read_parquet(folder)
    if how.endswith("merge"):
        return table.merge(dd.from_pandas(pd.DataFrame({"k": range(40), "z": 1}), npartitions=5), on="k")
    return table.sort_values("k") if how == "sort" else table.shuffle("k")


@pytest.mark.parametrize("how", ["shuffle", "merge", "parquet merge", "sort"])
def test_vectors_follow_their_rows_through_a_shuffle(sales, tmp_path, how):
    def fit(table):
        method = lw.OLS(cluster=table["shop"])
        return lw.fit(table[["x", "a", "b"]], table["y"], method, weights=table["w"], cv=table["fold"])

    model, expected = fit(rearranged(sales, how, tmp_path)), fit(sales)
    root = np.sqrt(sales.w.to_numpy())
    slopes = np.linalg.lstsq(np.c_[sales[["x", "a", "b"]], np.ones(3000)] * root[:, None], sales.y * root)[0]
    assert model.coef[0] == pytest.approx(slopes[0])
    assert model.metrics["cv_rmse"] == pytest.approx(expected.metrics["cv_rmse"])
    np.testing.assert_allclose(model.coefficients()["std_error"], expected.coefficients()["std_error"])


def test_a_shuffle_on_a_cluster(sales, client):
    with client.as_current():
        table = rearranged(sales, "shuffle", None)
        model = lw.fit(table[["x"]], table["y"], "ols", client=client)
    assert model.coef[0] == pytest.approx(np.polyfit(sales.x, sales.y, 1)[0])


@pytest.mark.parametrize("lengths", [None, True])
def test_arrays_follow_their_rows_through_a_shuffle(sales, lengths):
    table, slope = rearranged(sales, "shuffle", None), np.polyfit(sales.x, sales.y, 1)[0]
    y = table["y"].to_dask_array(lengths)
    assert lw.fit(table[["x"]], y, "ols").coef[0] == pytest.approx(slope)
    assert lw.fit(table[["x"]].to_dask_array(lengths), y, "ols").coef[0] == pytest.approx(slope)


def test_a_shuffled_table_has_the_same_folds_every_time(sales):
    table = rearranged(sales, "shuffle", None)
    assert len({lw.fit(table, "y ~ x", "ols").metrics["cv_rmse"] for _ in range(3)}) == 1


def test_rows_that_cannot_be_paired_are_refused(sales):
    table = rearranged(sales, "shuffle", None)
    for data, y in ((table[["x"]], table["y"].compute()), (table[["x"]].compute(), table["y"])):
        with pytest.raises(DataError, match=r"y cannot be paired.*persist"):
            lw.fit(data, y)
    kept = table.persist()
    assert lw.fit(kept[["x"]], kept["y"].compute(), "ols").coef[0] == pytest.approx(3, abs=0.1)


def test_passes_that_disagree_are_refused(sales):
    table = dd.from_pandas(sales, npartitions=2).map_partitions(lambda part: part.sample(frac=1))
    with pytest.raises(DataError, match="in another order"):
        lw.fit(table, "y ~ x")


@pytest.mark.parametrize("rows", [20, 6000])
def test_partitions_may_declare_different_levels(rows):
    codes = np.repeat([10, 2, 7, 30], rows)
    frame = pd.DataFrame({"g": codes, "y": codes % 3 + np.resize([-1.0, 1.0], len(codes))})
    model = lw.fit(dd.from_pandas(frame, npartitions=4).astype({"g": "category"}), "y ~ g", "ols")
    assert model.predictor.function.types["g"].order == ("2", "7", "10", "30")
    np.testing.assert_allclose(model.predict({"g": [10, 2, 7, 30]}), [1, 2, 1, 0], atol=1e-9)


def test_a_target_from_a_long_chain_of_steps_stays_with_its_rows():
    """Dask fuses such a chain, and cuts its name so short that those of two partitions can be the same."""
    x = np.random.default_rng(0).normal(size=900)
    y = da.from_array(3 * x, 3).map_blocks(np.copy, token="a_step_with_a_long_name" * 5)
    assert lw.fit(da.from_array(x[:, None], 3), y, "ols", cv=None).coef[0] == pytest.approx(3)
