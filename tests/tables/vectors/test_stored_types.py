"""A value that is stored as a number, a date or a duration keeps its value and its kind."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from leastwise.errors import DataError
from leastwise.tables import ColumnType, Table, open_table

COMMAS = {"v": ColumnType("number", decimal=",")}
OBJECTS = [list, lambda cells: np.array(cells, object), lambda cells: pd.Series(cells, dtype=object)]
IDS = [2**60, 2**60 + 1, None, 2**60 + 2, -(2**60) - 1]
DECIMAL_IDS = [None if value is None else Decimal(f"{value}.00") for value in IDS]


def levels(table, **options):
    codes, labels, _ = open_table(Table(table, **options)).head().codes("v")
    assert all(type(label) is str for label in labels)
    return [labels[code] if code >= 0 else None for code in codes]


@pytest.mark.parametrize("repeats", [1, 30])
@pytest.mark.parametrize("hold", OBJECTS)
def test_stored_numbers_among_text_keep_their_values(read, hold, repeats):
    cells = [1.234, "2,5", Decimal("5.678"), "1.234", 7, None, dt.timedelta(hours=27), -1.5e-7] * repeats
    expected = {"v": [1.234, 2.5, 5.678, 1234, 7, None, 1.125, -1.5e-7] * repeats}
    table = {"v": hold(cells)}
    assert read(table) == read(table, COMMAS) == read(table, decimal=",") == expected
    assert read(table, na=5.678)["v"][2] is None
    assert levels(table, categorical="v")[:5] == ["1.234", "2,5", "5.678", "1.234", "7"]


@pytest.mark.parametrize("hold", [*OBJECTS, pl.Series, pa.array, pd.Categorical])
def test_decimals_are_not_read_by_the_mark_of_a_model(read, hold):
    assert read({"v": hold([Decimal("1.234"), None])}, COMMAS) == {"v": [1.234, None]}


def test_a_stored_number_is_no_evidence_of_a_mark(read):
    assert read({"v": [0.5, "1.500"]}, COMMAS) == {"v": [0.5, 1500]}


@pytest.mark.parametrize("hold", OBJECTS)
def test_stored_dates_among_text_keep_their_values(read, hold):
    stored = dt.datetime(1970, 1, 2)
    assert read({"v": hold([stored, "13/01/1970", dt.date(1970, 2, 1), "NA"])}) == {"v": [1, 12, 31, None]}
    assert read({"v": hold([stored, "1970-01-02"])}, date_format="%Y-%d-%m") == {"v": [1, 31]}
    assert read({"v": hold([stored, "NA"])}) == {"v": [1, None]}
    assert read({"v": hold([stored, dt.date(1900, 1, 1)])}, na="1900-01-01") == {"v": [1, None]}
    with pytest.raises(DataError, match=r"'1\.5' is not a date"):
        read({"v": hold([stored, stored, "1970-01-05", 1.5])})


def test_true_and_one_are_two_levels():
    assert levels({"v": [1, True, "a", "b", "c"]}, categorical="v")[:2] == ["1", "true"]


@pytest.mark.parametrize("categorical", [(), "v"])
@pytest.mark.parametrize(
    "column",
    [
        IDS * 20,
        DECIMAL_IDS,
        pd.Series(IDS, dtype="Int64"),
        pd.Series(IDS, dtype="int64[pyarrow]"),
        pd.Series(IDS * 20, dtype=object),
        pl.Series(IDS),
        pl.Series(IDS, dtype=pl.Int128),
        pl.Series(DECIMAL_IDS),
        pa.array(DECIMAL_IDS),
        np.ma.array([value or 0 for value in IDS], mask=[value is None for value in IDS]),
    ],
)
def test_long_identifiers_stay_apart(column, categorical):
    assert levels({"v": column}, categorical=categorical)[:5] == [value and str(value) for value in IDS]


@pytest.mark.parametrize("hold", [np.asarray, list, pd.Series, pl.Series, pa.array, lambda v: pd.Series(v).tolist()])
def test_nanoseconds_are_kept(read, hold):
    durations = np.array([100, 999, -250, "NaT"], "timedelta64[ns]")
    *days, gap = read({"v": hold(durations)})["v"]
    assert np.multiply(days, 86_400e9) == pytest.approx([100, 999, -250], rel=1e-12) and gap is None
    table = {"v": hold(np.datetime64("2024-01-31", "ns") + durations)}
    expected = ["2024-01-31 00:00:00.000000100", "2024-01-31 00:00:00.000000999", "2024-01-30 23:59:59.999999750", None]
    assert levels(table) == levels(table, categorical="v") == expected


@pytest.mark.parametrize(
    ("values", "first"),
    [
        (np.array([1.5, 9], object), 1.5),
        (np.array(["a", "b"]), "a"),
        (np.array([True, False]), 1),
        (np.array([1, 2], "datetime64[D]").astype("datetime64[ns]"), 1),
        (np.array([36, 2], "timedelta64[h]"), 1.5),
    ],
)
def test_a_masked_value_of_any_type_is_a_gap(read, values, first):
    masked = np.ma.array(values, mask=[False, True])
    for table in (masked, masked[:, None], {"x0": masked}, {"x0": list(masked)}):
        assert read(table) == {"x0": [first, None]}


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("format", ["dok", "lil", "coo", "dia", "bsr", "csc"])
def test_every_sparse_format(read, format, kind):
    matrix = getattr(sparse, f"{format}_{kind}")(np.array([[0, 2], [3, 0]]))
    assert read(matrix) == {"x0": [0, 3], "x1": [2, 0]}
