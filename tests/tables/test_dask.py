import operator
import os

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

from leastwise.errors import DataError
from leastwise.tables import HEAD_ROWS, NUMBER, open_table, with_columns
from leastwise.tables.dask import on_head, reduce_on_cluster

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

    results = reduce_on_cluster(with_columns(source, {"<w>": np.arange(ROWS)}), client, task, operator.add)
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
        reduce_on_cluster(source, client, lambda part: [b.numbers("x") for b in part.batches(["x"])], operator.add)


def test_without_a_client(read):
    frame = dd.from_pandas(pd.concat([FRAME.assign(x0=-1.0), FRAME], ignore_index=True), npartitions=5)
    source = open_table(frame[frame.x0 >= 0])
    assert set(gather(source, None)) == {os.getpid()}
    assert read(source) == FRAME.to_dict("list")
    assert read(source, {"X0": NUMBER})["X0"] == source.head([]).numbers("x0").tolist() + list(range(HEAD_ROWS, ROWS))
