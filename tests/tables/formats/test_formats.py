"""Formats, several files, streaming, and what is said about a table."""

import bz2
import datetime as dt
import gc
import gzip
import io
import os
import pickle
import threading

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from leastwise.errors import DataError
from leastwise.tables import HEAD_ROWS, open_table
from leastwise.tables.describe import describe

ROWS = 12_000
COLUMNS = {
    "x": np.random.default_rng(0).normal(size=ROWS).tolist(),
    "^g.*$": [None if index % 11 == 0 else f"g{index // 1000}" for index in range(ROWS)],
}


def written(method, **options):
    buffer = io.BytesIO()
    getattr(pl.DataFrame(COLUMNS), method)(buffer, **options)
    return buffer.getvalue()


FORMATS = {
    "csv": lambda: written("write_csv"),
    "csv.bz2": lambda: bz2.compress(written("write_csv")),
    "parquet": lambda: written("write_parquet", row_group_size=5000),
    "arrow": lambda: written("write_ipc"),
    "jsonl": lambda: written("write_ndjson"),
    "jsonl.gz": lambda: gzip.compress(written("write_ndjson"), 1),
    "json": lambda: written("write_json"),
}


@pytest.mark.parametrize("kept", [True, False])
@pytest.mark.parametrize("format", FORMATS)
def test_formats_agree_whole_and_in_parts(read, save, monkeypatch, format, kept):
    if not kept:
        monkeypatch.setattr("leastwise.tables.typed.KEEP_BYTES", 0)
        for module in ("formats.text", "formats.json_lines"):
            monkeypatch.setattr(f"leastwise.tables.{module}.BLOCK_BYTES", 1 << 16)
    path = save(FORMATS[format](), f"[a].{format}")
    source = open_table(path)
    assert source.paths == [path] and source.expected_rows() in (None, pytest.approx(ROWS, 0.2))
    assert source.head().numbers("x").tolist() == COLUMNS["x"][:HEAD_ROWS]
    assert read(source) == COLUMNS
    assert sum(batch.rows for batch in source.batches([])) == source.rows == ROWS
    for part in pickle.loads(pickle.dumps(source.parts())):
        assert read(part) == {name: cells[part.start : part.start + part.rows] for name, cells in COLUMNS.items()}
    assert part.start + part.rows == ROWS


@pytest.mark.parametrize("format", ["parquet", "arrow", "jsonl", "json", "csv.bz2"])
def test_a_file_cut_short_is_refused(read, save, format):
    with pytest.raises(DataError, match=r"cut\.bin"):
        read(save(FORMATS[format]()[:20_001], "cut.bin"))


def test_json_lines(read, save):
    path = save('{"a": 1, "c": [1]}\n\n{"b": "x", "a": 2.5}\n{"a": "NA"}\n{"a": "oops"}')
    assert read(path, names=["a", "b"], na="oops") == {"a": [1, 2.5, None, None], "b": [None, "x", None, None]}
    with pytest.raises(DataError, match=r"line 5 .*'oops'"):
        read(path, names=["a"])
    with pytest.raises(DataError, match="'c' holds"):
        read(path, names=["c"])


def test_workbooks(read, tmp_path):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        book.add_worksheet("Blank")
        sheet = book.add_worksheet("Data")
        sheet.write(1, 1, "A title")
        sheet.write_row(3, 1, ["x", "day", "ok", 2020])
        sheet.write_row(4, 1, [1.2345678901234e-12, dt.date(1970, 1, 3), True, "a"])
        sheet.write_row(6, 1, ["NA", dt.date(1970, 2, 1), False, "b"])
        totals = book.add_worksheet("Totals")
        for row, cells in enumerate([["g", "y"], ["a", 1], ["Total", 1]]):
            totals.write_row(row, 0, cells)
    expected = {"x": [1.2345678901234e-12, None], "day": [2, 31], "ok": [1, 0], "2020": ["a", "b"]}
    assert read(path) == read(path, sheet="data") == read(path, sheet="2") == expected
    source = open_table(path)
    assert "--sheet Totals" in source.notes[0] and source.locate(1).startswith("line 7 ")
    assert read(pickle.loads(pickle.dumps(source.parts()[0]))) == expected
    for sheet, message in (("Totals", "row of totals"), ("Blank", "is empty"), (9, "Its sheets are 'Blank'")):
        with pytest.raises(DataError, match=message):
            read(path, sheet=sheet)


def test_files_are_matched_by_name_and_each_read_in_its_own_way(read, save, tmp_path):
    first = save("x,day,g\n1.5,01/02/1970,1\n", "part-2.csv")
    save("G;X;day;more\na;2,5;13/01/1970;0\nb;3;14/01/1970;0\n", "part-10.csv")
    source = open_table(str(tmp_path / "part-*.csv"))
    expected = {"x": [1.5, 2.5, 3], "day": [31, 12, 13], "g": ["1", "a", "b"]}
    assert read(source) == expected and "'more'" in source.notes[0]
    assert [read(part)["x"] for part in source.parts()] == [[1.5], [2.5, 3]]
    assert source.locate(2).startswith("line 3 of") and source.locate(2).endswith("part-10.csv")
    lacking = [first, save("x\n7\n", "other.csv")]
    assert read(lacking, names=["x"]) == {"x": [1.5, 7]}
    with pytest.raises(DataError, match=r"no column 'g' in .*other.csv"):
        read(lacking, names=["g"])


def test_one_file_of_words_does_not_turn_numbers_into_categories(read, save):
    with pytest.raises(DataError, match=r"line 2 of .*b.csv, column 'x'"):
        read([save("x\n1\n2\n3\n", "a.csv"), save("x\noops\n", "b.csv")])


def test_missing_files(save, tmp_path):
    save("x\n1\n", "houses.csv")
    for name, message in (("house.csv", "Did you mean .*houses.csv"), ("*.tsv", "No file matches"), ("", "folder")):
        with pytest.raises(DataError, match=message):
            open_table(tmp_path / name)


def test_standard_input_can_be_read_twice_and_leaves_nothing(read, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"x\n1\n")))
    source = open_table("-")
    assert read(source) == read(source) == read(io.StringIO("x\n1\n")) == {"x": [1]}
    (path,) = source.paths
    del source
    gc.collect()
    assert not os.path.exists(path)


def test_an_abandoned_reading_leaves_no_thread(save, streamed):
    source = open_table(save("x\n" + "1\n" * 20_000))
    batches = source.batches(["x"])
    assert next(batches).rows < 2000
    del batches
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("leastwise-read")]


def test_describe(save):
    rows = describe(open_table(save("x,g,d,bad\n1.5,b,2024-01-02,1\nNA,B ,,2\n-2,cat,2024-03-04,oops\n"))).rows()
    assert rows[:3] == [
        ("x", "number", 1, None, "-2 to 1.5", None),
        ("g", "category", 0, 2, "b, cat", None),
        ("d", "date", 1, None, "2024-01-02 to 2024-03-04", None),
    ]
    assert rows[3][1] == "unreadable" and "'oops'" in rows[3][5]
