"""Arrays, frames and dicts; attached vectors; and reading by a model's types."""

import datetime as dt
import decimal
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import leastwise as lw
from leastwise.errors import DataError
from leastwise.tables import HEAD_ROWS, NUMBER, ColumnType, Table, open_table, with_columns

CATEGORY = ColumnType("category")
X = np.arange(12.0).reshape(4, 3)
COLUMNS = {
    "f": [0.5, None, 2.0],
    "i": [1, None, 3],
    "b": [True, None, False],
    "s": ["a", None, "b"],
    "d": [dt.date(1970, 1, 3), None, dt.date(1969, 12, 31)],
    "t": [dt.datetime(1970, 1, 1, 12, tzinfo=dt.UTC), None, dt.datetime(1970, 1, 2, tzinfo=dt.UTC)],
    "m": [decimal.Decimal("1.25"), None, decimal.Decimal("2.00")],
}
EXPECTED = COLUMNS | {"d": [2, None, -1], "t": [0.5, None, 1]}
FRAMES = {
    "dict": dict,
    "records": lambda columns: pl.DataFrame(columns).to_dicts(),
    "pandas": pd.DataFrame,
    "objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas on arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
    "arrow": pa.table,
}


def only(source):
    (batch,) = source.batches(source.names)
    return batch


def run(script):
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("repeats", [1, 50])
@pytest.mark.parametrize("frame", FRAMES)
def test_every_frame_gives_the_same_columns(read, frame, repeats):
    source = open_table(FRAMES[frame]({name: values * repeats for name, values in COLUMNS.items()}))
    kinds = [type.kind for type in source.types.values()]
    assert kinds == ["number", "number", "boolean", "category", "date", "date", "number"]
    expected = {name: values * repeats for name, values in EXPECTED.items()}
    assert read(source) == expected
    (part,) = pickle.loads(pickle.dumps(source.parts()))
    assert read(part) == expected
    assert next(source.batches(["s"])).original("s").to_list() == expected["s"]


def test_distinct_string_objects(read):
    cells = [None if index % 7 == 3 else f"level {index % 5}" for index in range(3000)]
    assert read(pd.DataFrame({0: cells}, dtype=object)) == {"0": cells}


def test_declared_categories_stay_categories(read):
    cells, order = ["2", None, "1"] * 30, ("3", "2", "1")
    frame = pd.DataFrame({"v": pd.Categorical(cells, order)})
    for table in (frame, pa.table(frame), pl.DataFrame({"v": cells}, {"v": pl.Enum(order)})):
        assert open_table(table).types["v"] == ColumnType("category", order)
        assert read(table) == {"v": cells}
    assert read(pl.DataFrame({"v": cells}, {"v": pl.Categorical})) == {"v": cells}
    assert read(frame[:1]) == {"v": ["2"]}


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_an_unusable_column_matters_only_when_read(read, frame):
    table = frame({"x": [1, 2], "bad": [[1], [2]]})
    assert len(dict(open_table(table).types)) == 2 and read(table, names=["x"]) == {"x": [1, 2]}
    with pytest.raises(DataError, match="'bad' holds"):
        read(table)


def test_floats_are_not_copied():
    for array in (X, X.astype(np.float32), np.asfortranarray(X)):
        source = with_columns(open_table(array), {"<y>": [1, 2, 3, 4]})
        batch = only(source)
        assert batch.matrix(source.names) is array
        assert np.shares_memory(batch.slice(1, 3).matrix(["x1", "x2"]), array)
        assert batch.matrix(["x2", "x0"]) is None
    for frame in (pd.DataFrame({"a": X[0]}), pl.DataFrame({"a": X[0]})):
        assert np.shares_memory(only(open_table(frame)).numbers("a"), frame["a"].to_numpy())


def test_other_arrays(read, tmp_path, monkeypatch):
    monkeypatch.setattr("leastwise.tables.sources.arrays.CONVERTED_CELLS", 6)
    np.save(tmp_path / "x.npy", X)
    expected = {f"x{place}": X[:, place].tolist() for place in range(3)}
    for array in (X.astype(np.int8), X.astype(">f8"), X.tolist(), X.astype(object), X.astype(str), tmp_path / "x.npy"):
        assert read(array) == expected
    source = open_table(X.astype(int))
    assert [batch.matrix(source.names).dtype for batch in source.batches(source.names)] == [np.float64] * 2
    assert read([1, None]) == read(np.ma.array([1, 2], mask=[0, 1])) == {"x0": [1, None]}
    assert read(X, na=3, categorical="x1")["x0"] == [0, None, 6, 9]
    assert read({"a": 1, "b": "x", "c": None}) == {"a": [1], "b": ["x"], "c": [None]}


def test_sparse_input_is_made_canonical_and_left_alone():
    for dtype in (np.float64, np.int8):
        matrix = sparse.csr_matrix((np.array([100, 2, 100], dtype), [1, 0, 1], [0, 3, 3]), shape=(2, 2))
        source = open_table(matrix)
        result = only(source).matrix(source.names)
        assert source.sparse and result.has_canonical_format and result.toarray().tolist() == [[2, 200], [0, 0]]
        assert matrix.indices.tolist() == [1, 0, 1]


@pytest.mark.parametrize("bad", [3, {}, np.zeros((2, 2, 2)), X * 1j, [[1], [1, 2]], {"a": [1], "b": [1, 2]}])
def test_what_is_not_a_table(bad):
    with pytest.raises(DataError):
        open_table(bad)


def test_large_frames_come_in_batches_with_one_head(read, monkeypatch):
    for module in ("sources.frames", "typed"):
        monkeypatch.setattr(f"leastwise.tables.{module}.BATCH_ROWS", 7000)
    columns = {"x": list(range(15_000)), "g": [f"g{index // 4000}" for index in range(15_000)]}
    source = open_table(pd.DataFrame(columns, index=range(15_000, 0, -1)))
    assert read(source) == columns
    head = source.head()
    codes, labels, _ = head.codes("g")
    assert head.numbers("x").tolist() == columns["x"][:HEAD_ROWS]
    assert [labels[code] for code in codes] == columns["g"][:HEAD_ROWS]


def test_attached_columns(read, save, streamed):
    extra = {"<y>": pd.Series([1, 2, 3, 4], index=[3, 2, 1, 0]), "<fold>": pl.Series(list("abab")), "<w>": X[:, :1]}
    source = with_columns(open_table(X), extra)
    assert list(source.names) == ["x0", "x1", "x2"] and source.types["<fold>"] == CATEGORY
    assert read(source, names=list(extra)) == {"<y>": [1, 2, 3, 4], "<fold>": list("abab"), "<w>": [0, 3, 6, 9]}
    with pytest.raises(DataError, match="<w> has 2 values, but the array has 4 rows"):
        with_columns(open_table(X), {"<w>": [1, 2]})
    for length in (2, 4):
        with pytest.raises(DataError, match=f"<w> has {length} values"):
            read(with_columns(open_table(save("x\n1\n2\n3\n")), {"<w>": [1] * length}), names=["x", "<w>"])


def test_a_file_is_read_by_the_types_of_a_model(read, save):
    types = {"Pool QC": CATEGORY, "class": CATEGORY, "area": NUMBER, "air": ColumnType("boolean")}
    path = save("AIR;extra;area;Class;pool qc \nyes;x;1,5;020;\n0;y;NA;60;\n")
    assert read(path, types) == {"Pool QC": [None] * 2, "class": ["020", "60"], "area": [1.5, None], "air": [1, 0]}
    assert open_table(open_table(path), types).head().codes("class").keys == ["20", "60"]
    assert read({"class": [20.0]}, {"class": CATEGORY}) == {"class": ["20"]}
    with pytest.raises(DataError, match=r"no column 'areas'.*Did you mean 'area'"):
        open_table(path, {"areas": NUMBER})
    with pytest.raises(DataError, match="no column 'A'"):
        open_table({"a": [1]}, {"a": NUMBER, "A": NUMBER})
    for wrong in ({"v": ["big"]}, {"v": np.array(["2024-01-01"], "datetime64[D]")}):
        with pytest.raises(DataError, match="is not a number"):
            read(wrong, {"v": NUMBER})


def test_the_stored_date_order_is_used_only_for_dates_written_alike(read):
    types = dict(open_table({"d": ["31/01/1970"]}).types)
    assert read({"d": ["02/01/1970", None]}, types) == {"d": [1, None]}
    assert read({"d": ["02/01/1970", "01/13/1970", "01/14/1970"]}, types) == {"d": [31, 12, 13]}
    with pytest.raises(DataError, match="01/13/1970"):
        read({"d": ["02/01/1970", "01/13/1970"]}, types)
    assert read({"d": ["1970-01-05"]}, types) == {"d": [4]}
    assert read({"d": [None]}, types) == {"d": [None]}
    for table, stored in (({"d": ["02-01-1970"]}, types), ({"d": ["02/01/1970"]}, {"d": ColumnType("date")})):
        with pytest.raises(DataError, match="--date-format"):
            read(table, stored)
    assert read({"d": ["02/01/1970"]}, types, date_format="%m/%d/%Y") == {"d": [31]}
    with pytest.raises(DataError, match="is not a date"):
        read({"d": [45000]}, types)


def test_columns_are_matched_by_position_only_without_names(read):
    named, unnamed = {"b": NUMBER, "a": CATEGORY}, open_table(X[:, :2]).types
    assert read(np.array([[1, 2]]), named) == {"b": [1], "a": ["2"]}
    assert read({"p": [1], "q": [2]}, unnamed) == read({"x1": [2], "x0": [1]}, unnamed) == {"x0": [1], "x1": [2]}
    marked = dict(open_table(Table(X[:, :2], na=3)).types)
    assert read([[3, 1]], marked) == {"x0": [None], "x1": [1]}
    for table, types in ((X, named), (X, unnamed), ({"p": [1]}, unnamed)):
        with pytest.raises(DataError, match="columns"):
            open_table(table, types)


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array, lambda array: array.astype(object)])
@pytest.mark.parametrize(("target", "used"), [(3, [0, 2]), (3, [0, 1]), (0, [1, 2, 3])])
def test_a_model_of_part_of_an_array_takes_the_part_or_the_whole(hold, target, used):
    array = np.random.default_rng(0).normal(size=(30, 4))
    array[:, target] = array[:, used] @ np.arange(1, len(used) + 1)
    model = lw.fit(hold(array), f"x{target} ~ " + " + ".join(f"x{place}" for place in used), "ols")
    for given in (array, array[:, used]):
        assert model.predict(hold(given)) == pytest.approx(array[:, target])
        assert model.predict(given[0]) == pytest.approx(array[:1, target])
    assert model.score(hold(array))["r2"] == pytest.approx(1)


def test_other_models_refuse_a_wider_array():
    array = np.random.default_rng(0).normal(size=(30, 3))
    counted_from_one = dict(zip(["x1", "x2", "x3"], array.T, strict=True))
    for model in (lw.fit(array[:, :2], array[:, 2], "ols"), lw.fit(counted_from_one, "x3 ~ x1 + x2", "ols")):
        with pytest.raises(DataError, match="has 3 columns"):
            model.predict(array)


def test_heavy_libraries_are_loaded_only_when_needed():
    run("""
import sys
import numpy as np
from leastwise.tables import open_table, with_columns
source = with_columns(open_table(np.eye(2)), {"y": [1, 2], "fold": ["a", "b"]})
source.head().codes("fold")
assert not {"polars", "pandas", "scipy", "numba"} & set(sys.modules)
sys.modules["pyarrow"] = None
import pandas as pd
head = open_table(pd.DataFrame({"g": ["a", None] * 50, "x": ["1", "?"] * 50})).head()
assert head.codes("g").labels == ["a"] and head.numbers("x")[0] == 1 and "polars" not in sys.modules
""")


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_child_reads_files_or_says_why_it_cannot(save):
    path = save("x\n1\n2\n")
    run(f"""
import os, signal
from leastwise.errors import LeastwiseError
from leastwise.tables import open_table

def rows_in_child():
    if not os.fork():
        signal.alarm(30)
        try:
            os._exit(open_table({path!r}).rows)
        except LeastwiseError as error:
            os._exit(100 + ("spawn" in str(error)))
    return os.waitstatus_to_exitcode(os.wait()[1])

assert rows_in_child() == 2
open_table({path!r})
assert rows_in_child() == 101
""")
