"""A mark for gaps is found whatever type of number holds it, and whichever library."""

from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import leastwise as lw

MARKS = ["-999.9", "1e20", "9.96921e36", "-3.4e38", "1e-5", "-9999"]


def saved(path, write):
    write(path)
    return path


SOURCES = {
    "dict": lambda values, _: {"x0": values},
    "list": lambda values, _: {"x0": [*values]},
    "objects": lambda values, _: {"x0": values.astype(object)},
    "array": lambda values, _: values[:, None],
    "masked": lambda values, _: np.ma.masked_array(values[:, None]),
    "polars": lambda values, _: pl.DataFrame({"x0": values}),
    "lazy": lambda values, _: pl.LazyFrame({"x0": values}),
    "widened": lambda values, _: pl.DataFrame({"x0": values}).cast(pl.Float64),
    "arrow": lambda values, _: pa.table({"x0": values}),
    "pandas": lambda values, _: pd.DataFrame({"x0": values}),
    "nullable": lambda values, _: pd.DataFrame({"x0": values}, dtype="Float32"),
    "declared": lambda values, _: pd.DataFrame({"x0": values}, dtype="category"),
    "dask": lambda values, _: dd.from_pandas(pd.DataFrame({"x0": values}), npartitions=2),
    "parquet": lambda values, path: saved(path, pl.DataFrame({"x0": values}).write_parquet),
    "ipc": lambda values, path: saved(path, pl.DataFrame({"x0": values}).write_ipc),
    "npy": lambda values, path: saved(path.with_suffix(".npy"), lambda path: np.save(path, values[:, None])),
}


def gaps(column):
    return [place for place, cell in enumerate(column["x0"]) if cell is None]


@pytest.mark.parametrize("categorical", [[], ["x0"]], ids=["number", "category"])
@pytest.mark.parametrize("source", SOURCES)
def test_single_precision_in_every_source(read, tmp_path, source, categorical):
    table = SOURCES[source](np.array([1.5, *MARKS, -999.8], np.float32), tmp_path / "table")
    assert gaps(read(table, na=MARKS, categorical=categorical)) == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("categorical", [[], ["x0"]], ids=["number", "category"])
@pytest.mark.parametrize(
    ("values", "mark"),
    [
        (np.array([1, -999.9, 0], np.float16), "-999.9"),
        (pl.Series([1, -999.9, 0], dtype=pl.Float16), "-999.9"),
        (np.array([1, 99_999_999, 0], np.float32), "99999999"),
        (pd.Series([1, 99_999_999, 0], dtype="Float32"), "99999999"),
        (np.array([1, -128, 0], np.int8), "-128.0"),
        (np.array([1, 2**64 - 1, 0], np.uint64), str(2**64 - 1)),
        ([Decimal(1), Decimal("-999.90"), Decimal(0)], "-999.9"),
        *((pl.Series(["1", "-999.9", "0"]).cast(pl.Decimal(38, scale)), "-999.9") for scale in (1, 18, 23, 30)),
        *((pl.Series(["1", "-9999.99", "0"]).cast(pl.Decimal(38, scale)), "-9999.99") for scale in (17, 20, 25, 28)),
    ],
    ids=lambda value: str(getattr(value, "dtype", "")),
)
def test_other_types_of_number(read, values, mark, categorical):
    assert gaps(read({"x0": values}, na=[mark, "1e-50", "1e300"], categorical=categorical)) == [1]


def test_a_double_that_is_merely_near_a_mark_is_a_value(read):
    assert gaps(read({"x0": [1e8, -1000.0, -999.90001]}, na=["99999999", "-999.9"])) == []


def test_a_model_remembers_its_marks_for_other_types():
    x = np.array([1, 2, -999.9, 3], np.float32)
    model = lw.fit(lw.Table({"x": x, "y": [2, 4, 0, 6]}, na=["-999.9"]), "y ~ x", "ols", cv=None)
    assert model.coef == pytest.approx([2])
    for new in ({"x": x}, x[:, None], {"x": x[2]}, {"x": float(x[2])}, {"x": -999.9}):
        assert np.isnan(model.predict(new)).sum() == 1


def test_a_mark_among_the_ones_and_zeros_of_a_boolean():
    model = lw.fit(lw.Table({"x": [True, False] * 2, "y": [3, 1] * 2}, na=[-1]), "y ~ x", "ols", cv=None)
    assert model.predict({"x": [1, -1, 0]}) == pytest.approx([3, np.nan, 1], nan_ok=True)
