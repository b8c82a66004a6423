"""What is a number, a gap, a date or a level. The rules are the same in files and in memory."""

import csv
import datetime as dt
import io
import random

import pandas as pd
import polars as pl
import pytest

from leastwise.errors import DataError
from leastwise.tables import ColumnType, Table, find_column, level_key, open_table, spell_level


@pytest.fixture(params=["file", "dict", "pandas", "polars"])
def column(request, save):
    """A table with these text cells in its column v."""

    def table(cells):
        if request.param != "file":
            return {"dict": dict, "pandas": pd.DataFrame, "polars": pl.DataFrame}[request.param]({"v": cells})
        text = io.StringIO()
        csv.writer(text).writerows([("row", "v"), *enumerate(cells)])
        return save(text.getvalue())

    return table


def days(*date):
    return (dt.datetime(*date) - dt.datetime(1970, 1, 1)) / dt.timedelta(1)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "$5", "12%", "(5)", "−3", "-$1,000", "7-", "5 USD"], [1234.5, 5, 0.12, -5, -3, -1000, -7, 5]),
        (["1.234,5", "2,25", "1.000", "1 000,5", "1,5E-3"], [1234.5, 2.25, 1000, 1000.5, 0.0015]),
        (["1'000.5", "1,23,456", " 2 ", "７.５"], [1000.5, 123456, 2, 7.5]),
        ([".11019", "760.", "+1e3", "020", "-inf"], [0.11019, 760, 1000, 20, float("-inf")]),
        (["NA", "n/a", "NULL", "?", ".", "-", "#DIV/0!", "", "nan", "None", "1"], [None] * 10 + [1]),
        (["None", "NA", "Gd", "", " Gd "], ["None", "NA", "Gd", None, "Gd"]),
        (["TRUE", "false", "NA"], [1, 0, None]),
        (["T", "F"], [1, 0]),
        (["F", "F"], ["F", "F"]),
        (["0", "1", "2", "3+", "3+"], ["0", "1", "2", "3+", "3+"]),
        (["1.2.3", "1.10.2"], ["1.2.3", "1.10.2"]),
    ],
)
def test_cells(read, column, cells, expected):
    assert read(column(cells * 40))["v"] == expected * 40


@pytest.mark.parametrize(
    "format",
    [
        *("%d/%m/%Y", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%Y-%m-%d", "%B %d, %Y", "%d-%b-%y", "%d/%m/%y"),
        *("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S.%f+00:00", "%m/%d/%Y %I:%M %p", "%a, %d %b %Y %H:%M:%S GMT"),
    ],
)
def test_dates(read, column, format):
    times = [(2024, 1, day, *((15, 30) if "%M" in format else ())) for day in range(1, 32)]
    table = column([dt.datetime(*time).strftime(format) for time in times] + ["NA"])
    assert open_table(table).types["v"].kind == "date"
    assert read(table)["v"] == [days(*time) for time in times] + [None]


def test_a_date_column_may_mix_forms_that_leave_no_doubt(read, column):
    table = column(["1/31/2024", "2/1/2024 6:00", "2024-02-03", "2024-02-03T02:00+02:00"])
    assert read(table)["v"] == [days(2024, 1, 31), days(2024, 2, 1, 6), days(2024, 2, 3), days(2024, 2, 3)]


def test_ambiguous_dates_ask(read, column):
    table = column(["01/02/2024", "03/04/2024"])
    with pytest.raises(DataError, match=r"'01/02/2024'.*date_format='%d/%m/%Y'.*--date-format"):
        read(table)
    assert read(table, date_format="%m/%d/%Y")["v"] == [days(2024, 1, 2), days(2024, 3, 4)]
    with pytest.raises(DataError, match="'01/13/2024' is not a date"):
        read(column(["13/01/2024", "14/01/2024", "01/13/2024"]))
    assert read(column(["20240131"]), date_format="%Y%m%d")["v"] == [days(2024, 1, 31)]


def test_rows_past_the_head_settle_what_it_cannot(read, save, streamed, monkeypatch):
    monkeypatch.setattr("leastwise.tables.formats.text.BLOCK_BYTES", 1 << 16)
    table = read(save("n,day,late\n" + "1,01/02/2024,\n" * 15_000 + "2.5,13/02/2024,word\n"))
    assert (table["n"][-1], table["day"][0], table["late"][-1]) == (2.5, days(2024, 2, 1), "word")


def test_a_stray_word_is_an_error_only_in_a_column_that_is_used(read, save):
    path = save("x,y\n" + "1,2\n" * 11_000 + "oops,2\n")
    assert len(read(path, names=["y"])["y"]) == 11_001
    with pytest.raises(DataError, match=r"line 11002 of .*table.csv, column 'x': 'oops'.*--na oops.*--categorical x"):
        read(path)
    assert read(path, na="oops")["x"][-1] is None
    assert read(path, categorical=["X"])["x"][-2:] == ["1", "oops"]


def test_numbers_are_never_silently_categories(read, column):
    with pytest.raises(DataError, match="'unknown' is not a number"):
        read(column([str(index) for index in range(30)] + ["unknown"] * 60))
    source = open_table(column(["1", "2", "3", "3+", "3+"]))
    assert source.types["v"].kind == "category" and "read as categories" in source.notes[0]


MEASURED = [f"{10 + index / 10:.1f}" for index in range(90)]


@pytest.mark.parametrize(
    ("cells", "named"),
    [
        (MEASURED + [f"{cell} p" for cell in MEASURED[:27]], "'10.0 p', '10.1 p'"),
        ([*MEASURED, "13.3*"], r"'13.3\*'"),
        (MEASURED + ["<5"] * 40, "'<5'"),
        (MEASURED + [f"{cell} (est)" for cell in MEASURED] * 2, r"'10.0 \(est\)'"),
        (MEASURED + [f"ca. {cell}" for cell in MEASURED[:30]], "'ca. 10.0'"),
        (["1.5", "2.5", "3.5", "4.5 e", "5.5 e"], "'4.5 e', '5.5 e'"),
        (["3", "4", "5", "12 kg", "13 kg"], "'12 kg'"),
        ([f"{index} kg" for index in range(30)], "'0 kg'"),
        ([f"{index}g" for index in range(30)], "'0g'"),
        ([f"{index} m2" for index in range(30)], "'0 m2'"),
        (["$5", "€5", "7"], r"currencies.*'\$5', '€5'"),
        (["5 USD", "C$5"], "currencies"),
    ],
)
def test_flags_units_and_mixed_currencies_are_refused(read, column, cells, named):
    with pytest.raises(DataError, match=f"'v'.*{named}.*--categorical v") as error:
        read(column(cells))
    assert "--na" not in str(error.value) and "delete" not in str(error.value)
    assert read(column(cells), categorical="v")["v"] == cells


def test_flags_matter_only_in_a_column_that_is_used(read):
    assert read({"x": ["1", "2"], "v": ["$5", "€5"]}, names=["x"]) == {"x": [1, 2]}


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "1a", "2", "2b"] * 5,
        ["1st", "2nd", "3rd", *(f"{place}th" for place in range(4, 21))],
        [f"{year}{letter}" for year in range(1, 10) for letter in "abc"],
        ["2", "3", "4", "5more"] * 5,
        ["36 months", "60 months"],
        ["<18", "18-25", "26-64", "65+"],
        [f"Room {number}" for number in range(30)],
        [f"{1000 + index} A{letter}" for index, letter in enumerate("ABCDEFGHJKLMNPRS")],
    ],
)
def test_levels_may_hold_digits(read, column, cells):
    assert read(column(cells))["v"] == cells


@pytest.mark.parametrize("error", ["#SPILL!", "#CALC!", "#FIELD!", "#BLOCKED!", "#CONNECT!", "#GETTING_DATA"])
def test_spreadsheet_errors_are_gaps(read, column, error):
    assert read(column(["1", error, error]))["v"] == [1, None, None]


def test_width_makes_no_level():
    def key(label, **fields):
        return level_key(label, ColumnType("category", **fields))

    assert [key(label) for label in ("ＡＢ１", "０２０", "ｶﾞｽ", "m²", "①")] == ["ab1", "20", "ガス", "m²", "①"]
    assert key("Ａ", widths=True) != key("A", widths=True)
    assert not open_table({"v": ["Ａ", "A", "B"]}).types["v"].cased


def test_decimal_marks(read, save):
    assert read(save("a;b\n1,234;0,5\n1.234;2\n"))["a"] == [1.234, 1234]
    assert read(save("a;b\n1.234;0.5\n"))["a"] == [1.234]
    source = open_table(save('a,b\n"1,234",1\n'))
    assert read(source)["a"] == [1234] and "thousands" in source.notes[0]
    with pytest.raises(DataError, match=r"'1,234' may be 1234 or 1.234.*--decimal"):
        read(save("a;b\n1,234;1\n"))
    assert read(save("a;b\n1,234;1\n"), decimal=",")["a"] == [1.234]
    with pytest.raises(DataError, match=r"line 3.*'2.5' does not suit"):
        read(save("a;b\n1,5;1\n2.5;1\n"))


def test_numbers_are_correctly_rounded(read, column):
    rng = random.Random(0)
    cells = [f"{rng.randrange(10**22)}.{rng.randrange(10**9)}e{rng.randrange(-300, 280)}" for _ in range(300)]
    for mark in ".,":
        assert read(column([cell.replace(".", mark) for cell in cells]))["v"] == [float(cell) for cell in cells]


def test_gap_marks_are_kept_in_the_type(read, column):
    source = open_table(Table(column(["1", "-999", "-999.0"]), na=-999))
    assert read(source)["v"] == [1, None, None]
    assert read({"v": [-999, 2]}, {"v": source.types["v"]})["v"] == [None, 2]
    assert read(column(["1", "NA", "020"]), categorical="v")["v"] == ["1", None, "020"]


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["Oslo", "oslo", "OSLO ", "Zürich", "Zu\u0308rich", "New  York", "New York"], 3),
        (["McDonald", "MCDONALD", "no", "No"], 2),
        (["A", "a", "Aa"], 3),
        (["AaBb", "AAbb", "aabb"], 3),
        (["1", "01", "1.0", "1.10", "1.1"], 4),
    ],
)
def test_spellings_of_a_level_share_a_key(column, cells, levels):
    source = open_table(Table(column(cells), categorical="v"))
    _, labels, keys = source.head().codes("v")
    assert len(set(keys)) == levels
    assert list(keys) == [level_key(label, source.types["v"]) for label in labels]


def test_numbers_as_levels(column):
    codes, labels, _ = open_table(column(["1", "1.0", "NA", "9007199254740993", "9007199254740992"])).head().codes("v")
    assert [labels[code] if code >= 0 else None for code in codes] == [
        *("1", "1", None, "9007199254740993", "9007199254740992")
    ]
    spelt = [spell_level(value) for value in (1.0, 2.5, True, dt.datetime(2024, 1, 2), "x")]
    assert spelt == ["1", "2.5", "true", "2024-01-02", "x"]
    assert len({level_key(label, ColumnType("category")) for label in ("020", "20", "20.0", "20,0")}) == 1


def test_find_column():
    assert find_column(" saleprice", ["SalePrice", "x"]) == "SalePrice"
    assert find_column("a", ["A", "a"]) == "a"
    with pytest.raises(DataError, match="Did you mean 'AB' or 'Ab'"):
        find_column("ab", ["AB", "Ab"])
    with pytest.raises(DataError, match=r"no column 'SalPrice' in f.csv. Did you mean 'SalePrice'"):
        find_column("SalPrice", ["SalePrice", "x"], "f.csv")


@pytest.mark.parametrize("gap", [0, 3000])
@pytest.mark.parametrize("in_file", [False, True])
def test_a_model_refuses_mixed_currencies_too(read, save, streamed, in_file, gap):
    def table(*last):
        cells = ["$5", *["7"] * gap, *last]
        return save("\n".join(["v", *cells])) if in_file else {"v": cells}

    types = {"v": ColumnType("number")}
    with pytest.raises(DataError, match=r"'v'.*mixes currencies, as in '\$5', '€6'"):
        read(table("€6"), types)
    assert read(table("6 USD"), types)["v"][-1] == 6
    assert read(table("€0"), types, na="€0")["v"][-1] is None
