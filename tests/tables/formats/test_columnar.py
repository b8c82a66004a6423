"""Parquet and Arrow files, and lazy Polars queries."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import leastwise as lw
from leastwise.errors import DataError
from leastwise.tables import open_table

ROWS = pl.LazyFrame({"g": np.arange(600) % 200, "x": np.sin(np.arange(600.0)), "y": np.cos(np.arange(600.0) ** 2)})
MEANS = ROWS.group_by("g").mean()


@pytest.fixture(params=["to_parquet", "to_feather"])
def write(request, tmp_path, monkeypatch):
    monkeypatch.setenv("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "")  # so that it is put back afterwards
    monkeypatch.delenv("POLARS_IGNORE_TIMEZONE_PARSE_ERROR")

    def write(columns):
        getattr(pd.DataFrame(columns), request.param)(tmp_path / "rows")
        return tmp_path / "rows"

    return write


def test_periods_are_dates(read, write):
    frequencies = ["Y", "Y-JUN", "Q", "Q-MAR", "M", "2M", "W", "W-WED", "D", "h", "min", "s", "ms"]
    columns = {f: pd.PeriodIndex(["1965-05-17 10:30", None, "2024-11-03 00:00"], freq=f) for f in frequencies}
    starts = {name: periods.start_time for name, periods in columns.items()}
    path = write(columns)
    assert {type.kind for type in open_table(path).types.values()} == {"date"}
    assert read(path) == read(pa.table(pd.DataFrame(columns))) == read(starts)
    assert read({"M": list(columns["M"])})["M"] == read(starts)["M"]
    assert str(open_table(path).head().original("M")[0]) == "1965-05-01 00:00:00"


@pytest.mark.parametrize("ordered", [True, False])
def test_categories_keep_their_order(read, write, ordered):
    size = pd.Categorical(["high", "low", None, "high"], ["low", "mid", "high"], ordered)
    path = write({"size": size, "dose": pd.Categorical([2.5, 10, 2.5, None], ordered=ordered)})
    source = open_table(path)
    assert source.types["size"].order == ("low", "mid", "high")
    assert read(source) == {"size": ["high", "low", None, "high"], "dose": ["2.5", "10", "2.5", None]}
    assert source.head().original("dose").to_list() == [2.5, 10, 2.5, None]


def test_a_name_that_looks_like_a_glob(read, write, tmp_path):
    path = write({"size": pd.Categorical(["high", "low"], ["low", "high"])}).rename(tmp_path / "rows[1]")
    assert open_table(path).types["size"].order == ("low", "high")


def test_without_pyarrow_a_lost_order_is_reported(write, monkeypatch):
    path = write({"size": pd.Categorical(["high", "low"], ["low", "high"], ordered=True)})
    monkeypatch.setattr("leastwise.tables.formats.columnar.find_spec", lambda name: None)
    assert "install pyarrow" in open_table(path).notes[0]


def test_a_zone_that_is_an_offset(read, write):
    path = write({"t": pd.to_datetime(["1970-01-03 00:00+05:30", None]), "x": [1, 2]})
    source = open_table(path)
    assert read(source) == {"t": [42.5 / 24, None], "x": [1, 2]}
    assert source.head().clock("t")[0] == 2
    assert source.head().original("t").to_list() == ["1970-01-03T00:00:00+05:30", None]
    worker = "import pickle, sys; print(next(pickle.load(sys.stdin.buffer).batches(['t'])).clock('t')[0])"
    fresh = {name: value for name, value in os.environ.items() if "TIMEZONE" not in name}
    part = pickle.dumps(source.parts()[0])
    result = subprocess.run([sys.executable, "-c", worker], input=part, capture_output=True, env=fresh)
    assert result.stdout.strip() == b"2.0", result.stderr


def test_a_file_that_changes_between_passes(read, write, streamed):
    source = open_table(write({"x": [1.0, 2.0, 3.0]}))
    assert read(source) == {"x": [1, 2, 3]}
    write({"x": [3.0, 2.0, 1.0, 0.0]})
    with pytest.raises(DataError, match="has changed"):
        read(source)


@pytest.mark.parametrize(
    "query",
    [
        MEANS,
        ROWS.unique(),
        MEANS.join(ROWS.select("g", z="x"), on="g"),
        ROWS.join(MEANS.select("g", z="x"), on="g", how="left"),
        MEANS.with_columns(odd=pl.col("g") % 2).sort("odd"),
    ],
)
def test_a_query_gives_the_same_fit_on_every_run(query):
    first, *others = (lw.fit(query, "y ~ x", "ols").metrics["cv_rmse"] for _ in range(3))
    assert others == pytest.approx([first] * 2, rel=1e-12)


@pytest.mark.parametrize("query", [ROWS.select(pl.col("x").shuffle()), pl.concat([MEANS, MEANS])])
def test_two_passes_agree(read, query):
    source = open_table(query)
    assert read(source) == read(source)


@pytest.mark.parametrize(
    "query",
    [
        MEANS.sort("x", descending=True),
        MEANS.sort(-pl.col("x")).select("g"),
        ROWS.reverse().group_by("g", maintain_order=True).mean(),
        ROWS.reverse().join(MEANS, on="g", maintain_order="left"),
        MEANS.join(ROWS.reverse(), on="g", maintain_order="right"),
    ],
)
def test_an_order_that_a_query_asks_for_is_kept(read, query):
    assert read(query)["g"] == query.collect()["g"].to_list()


def test_plain_scans_are_streamed(tmp_path):
    ROWS.sink_parquet(tmp_path / "random.parquet")
    ROWS.sink_csv(tmp_path / "rows.csv")
    for scan in (pl.scan_parquet(tmp_path / "random.parquet"), pl.scan_csv(tmp_path / "rows.csv")):
        query = pl.concat([scan, scan]).filter(pl.col("x") > 0).with_columns(random=pl.col("x") * 2).drop("g")
        assert not open_table(scan).in_memory and not open_table(query.with_row_index().head(9)).in_memory
