"""The shape of a text file: separators, headers, quotes and ragged rows."""

import csv
import gzip
import io
import random

import pytest

from leastwise.errors import DataError, LimitError, OptionError
from leastwise.tables import ColumnType, Table, open_table

CLEAN = "y,x,city\n1.5,2,Oslo\n2.5,,New York\n4,-7,Oslo\n"
EXPECTED = {"y": [1.5, 2.5, 4], "x": [2, None, -7], "city": ["Oslo", "New York", "Oslo"]}

SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN[:-1],
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "bare separators": CLEAN.replace("\n", '\n,,\n"","",""\n'),
    "trailing columns": CLEAN.replace("\n", ",,\r\n"),
    "trailing in rows": CLEAN.replace("o\n", "o, ,\n"),
    "trailing in header": CLEAN.replace("city", "city,"),
    "title": "Sales report\n" + CLEAN,
    "title with commas": "Sales, by city, 2024, final\n" + CLEAN,
    "title as wide as the table": "Sales, by city, final\n\n" + CLEAN,
    "padded title": "Sales,,\nSource:,survey,\n,,\n" + CLEAN,
    "comments": '# one, "two, three\n' * 300 + CLEAN,
    "commented header": "# " + CLEAN,
    "sep line": "sep=;\r\n" + CLEAN.replace(",", ";"),
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "spaces around quotes": CLEAN.replace("New York", ' "New York" ').replace("city", ' "city"'),
    "ctrl-z": CLEAN + "\x1a",
    "ctrl-z after the last cell": CLEAN[:-1] + "\x1a",
    "rule": CLEAN.replace("city\n", "city\n---,---,----\n"),
    "rules across": "=========\n" + CLEAN.replace("city\n", "city\n---------\n"),
    "no units": CLEAN.replace("city\n", "city\n-,-,-\n"),
    "lined up": "  y    x  city\n---  ---  ----\n1.5    2  Oslo\n2.5   NA  New York \r\n  4   -7  Oslo\n",
    "lined up below a title": 'Sales by city\n\ny   x city\n1.5 2 Oslo\n2.5 NA "New York"\n4  -7 Oslo\n',
    "lined up with decimal commas": 'y x city\n1,5 2 Oslo\n2,5 NA "New York"\n4,0 -7 Oslo\n',
    "lined up with tabs": "y\t\tx\tcity\n1.5\t2\t\tOslo\n2.5\tNA\t\tNew York\n4\t\t-7\tOslo\n",
    "tabs and spaces": 'y x\tcity\n1.5\t2 Oslo\n2.5 \t NA  "New York"\n4 -7 Oslo\n',
    "single spaces": 'y x city\n1.5 2 Oslo\n2.5  "New York"\n4 -7 Oslo\n',
    "spaces and a commented header": '# y x city\n1.5 2 Oslo\n2.5 nan "New York"\n4 -7 Oslo\n',
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("variant", SAME)
def test_reads_as_the_clean_file(read, save, variant):
    assert read(save(SAME[variant])) == EXPECTED


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("y;x\n1,5;2,25", {"y": [1.5], "x": [2.25]}),
        ("x\n1,5\n2\n3,25\n", {"x": [1.5, 2, 3.25]}),
        ("x\n1\n\n3\n\n\n", {"x": [1, None, 3]}),
        ('x\n1\n""\n', {"x": [1, None]}),
        ("city\nOslo\nParis, Texas\n", {"city": ["Oslo", "Paris, Texas"]}),
        ('a,b\n5" pipe,1\n"x ""y""",2\n6" pipe,3\n', {"a": ['5" pipe', 'x "y"', '6" pipe'], "b": [1, 2, 3]}),
        ('"a\n1","b,c"\n"x\ny",2\n', {"a\n1": ["x\ny"], "b,c": [2]}),
        (",x,x,x_2\n0,1,2,3\n", {"column_1": [0], "x": [1], "x_3": [2], "x_2": [3]}),
        ("a,b,\n1,2,3\n4,5,6\n", {"a": [1, 4], "b": [2, 5], "column_3": [3, 6]}),
        ('"a","b"\n"r1",1,2\n"r2",3,4\n', {"column_1": ["r1", "r2"], "a": [1, 3], "b": [2, 4]}),
        ("Title\nland,2019,2020\nA,1,2\nB,3,4\n", {"land": ["A", "B"], "2019": [1, 3], "2020": [2, 4]}),
        ("#,name\n1,a\n2,b\n", {"#": [1, 2], "name": ["a", "b"]}),
        ("#id,name\n1,a\n2,b\n", {"#id": [1, 2], "name": ["a", "b"]}),
        ("tag,n\n#a,1\n#b,2\n", {"tag": ["#a", "#b"], "n": [1, 2]}),
        ("a,b\nx^,1\n", {"a": ["x^"], "b": [1]}),
        ("a,b\nx;y,1\nz;w,2\n", {"a": ["x;y", "z;w"], "b": [1, 2]}),
        ("g,y\nTotal,1\nPart,2\nTotal,3\n", {"g": ["Total", "Part", "Total"], "y": [1, 2, 3]}),
        ('"a" "b"\n"1" 5 "x, \\"y\\""\n"2" NA "z"\n', {"column_1": [1, 2], "a": [5, None], "b": ['x, "y"', "z"]}),
        ('"a"\n"Fiat 128" 5\n"Volvo" 6\n', {"column_1": ["Fiat 128", "Volvo"], "a": [5, 6]}),
        ('"a" "b"\n"r" "u" "v"\n"s" "w" "z"\n', {"column_1": ["r", "s"], "a": ["u", "w"], "b": ["v", "z"]}),
        ("   a  b\n0  5  7\n1  6  8\n", {"column_1": [0, 1], "a": [5, 6], "b": [7, 8]}),
        ("full name\nAda Byron\nAlan Turing\n", {"full name": ["Ada Byron", "Alan Turing"]}),
        ("room\nHall 1\nHall 2\n", {"room": ["Hall 1", "Hall 2"]}),
        ("price\n1 200\n2 300\n", {"price": [1200, 2300]}),
        ("net price\n1 200\n300\n5\n", {"net price": [1200, 300, 5]}),
        ("a b\tc\nx y\t1\nz w\t2\n", {"a b": ["x y", "z w"], "c": [1, 2]}),
        ("a\tb\tc\n1\t\t3\n\t5\t6\n", {"a": [1, None], "b": [None, 5], "c": [3, 6]}),
        ("Source,survey\nland,2019,2020\nA,1,2\nB,3,4\n", {"land": ["A", "B"], "2019": [1, 3], "2020": [2, 4]}),
        ("a,b\n\n--,--\n1,2\n", {"a": [1], "b": [2]}),
        ("date of sale\n5 Jan 1970\n6 Jan 1970\n", {"date of sale": [4, 5]}),
        ("my share\n5 %\n6 %\n", {"my share": [0.05, 0.06]}),
        ('"x" "y"\n"1" 1,5 2\n"2" 2,5 3\n', {"column_1": [1, 2], "x": [1.5, 2.5], "y": [2, 3]}),
        ("a\t\tc d\n1\t5\t3 x\n2\t6\t4 y\n", {"a": [1, 2], "column_2": [5, 6], "c d": ["3 x", "4 y"]}),
        ("x\n-\n1\n", {"x": [None, 1]}),
        ("a,b\n", {"a": [], "b": []}),
    ],
)
def test_corners(read, save, content, expected):
    assert read(save(content)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "table.csv is empty"),
        ("\n ,\n", "is empty"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", r"line 3 of .*table.csv.*2 cells.*'5'.*column 'c'.*--separator"),
        ("a,b,c\n1,2\n4,5\n", "line 2 .*2 cells"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2 .*'3' comes after the last column, 'b'"),
        ('a,b\n"x\ny",2\n\n1,2,3\n4\n', "line 5 .*3 cells"),
        ("a  b  c\n1  2  3\n4     6\n7  8  9\n", "line 3 .*2 cells.*NA for a gap"),
        ("x\ty\n1\t2\t3\n4\t5\t6\n", "line 2 .*3 cells"),
        ("a b\n1 200\n2 300\n", "'1 200' may be one number or several.*--separator ' '"),
        ('a,b\n1,2\n3,"four\n5,6\n', "quotation mark in line 3"),
        ("g,y\nA,1\nB,2\nTotal,3\n\n", "line 4 .*column 'g': 'Total'.*--categorical g"),
        (b"a,b\n1,x\n2,caf\xe9\n", r"Line 3 .*not UTF-8.*encoding='cp1252'.*--encoding"),
        ("a,b\n1,2\n".encode("utf-16"), "--encoding"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "damaged or cut short"),
    ],
)
def test_refusals_name_the_place_and_the_remedy(read, save, content, message):
    with pytest.raises(DataError, match=message):
        read(save(content))


def test_ragged_rows_are_found_when_their_columns_are_not_read(read, save, streamed):
    with pytest.raises(DataError, match="line 12002 "):
        read(save("a,b\n" + "1,2\n" * 12_000 + "1,2,3\n1\n"), names=["a"])


def test_options_settle_refusals(read, save):
    assert read(save("g,y\nA,1\nTotal,1\n"), categorical="g")["g"] == ["A", "Total"]
    assert read(save("a b\n1 2\n"), separator=" ") == {"a": [1], "b": [2]}
    for encoding in ("cp1252", "utf-16", "utf-8-sig"):
        assert read(save("é;b\ncafé;1\n".encode(encoding)), encoding=encoding) == {"é": ["café"], "b": [1]}
    with pytest.raises(DataError, match="not ascii text"):
        read(save("é\n1\n"), encoding="ascii")


@pytest.mark.parametrize("bad", [{"separator": ";;"}, {"decimal": ";"}, {"encoding": "hex"}, {"date_format": "dmy"}])
def test_bad_options(bad):
    with pytest.raises(OptionError):
        Table("table.csv", **bad)


def test_notes(save):
    notes = " ".join(open_table(save("a,a\n1,2\n,\n3,4\n")).notes)
    assert "'a_2'" in notes and "Skipped 1 row" in notes
    assert "taken as the column names" in open_table(save("2019,2020\n3,4\n")).notes[0]


def test_limits(read, save, streamed):
    with pytest.raises(LimitError, match="100,000"):
        open_table(save("a," * 100_000 + "a\n"))
    with pytest.raises(LimitError, match=r"line 2 .*16 MB"):
        open_table(save(gzip.compress(b"a,b\n" + b"1" * 17_000_000, 1)))


def test_an_open_quote_does_not_swallow_a_large_file(read, save, streamed, monkeypatch):
    monkeypatch.setattr("leastwise.tables.formats.records.MAX_LINE", 5000)
    with pytest.raises(LimitError, match="line 202 "):
        read(save("a,b\n" + "1,2\n" * 200 + '1,"x\n' + "1,2\n" * 5000))


@pytest.mark.parametrize("seed", range(16))
def test_whatever_the_csv_module_writes_is_read_back_whole_and_in_parts(read, save, streamed, seed):
    rng = random.Random(seed)
    pieces = ["a", "é", " ", ",", ";", "\t", "|", '"', '""', "\n", "\n\n", "#"]
    rows = [[f"w{''.join(rng.choices(pieces, k=rng.randrange(5)))}z", rng.gauss(0, 1e3), "x"] for _ in range(400)]
    text = io.StringIO()
    quoting, ending = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]), rng.choice(["\n", "\r\n"])
    writer = csv.writer(text, delimiter=",;\t|"[seed % 4], quoting=quoting, lineterminator=ending)
    writer.writerow(["text", "value", "last"])
    lines = []
    for row in rows:
        text.write(ending * (rng.random() < 0.1) + " " * (seed >= 8))
        lines.append(text.getvalue().count("\n") + 1)
        writer.writerow(row)
    source = open_table(save(text.getvalue()))
    expected = dict(zip(source.names, map(list, zip(*rows, strict=True)), strict=True))
    assert read(source) == expected
    assert source.rows == 400
    assert source.locate(333).startswith(f"line {lines[333]} of ")
    parts = [read(part) for part in source.parts()]
    assert len(parts) > 2
    assert {name: [cell for part in parts for cell in part[name]] for name in expected} == expected


def test_lined_up_columns_are_read_whole_and_in_parts(read, save, streamed):
    values = range(-500, 2500)
    source = open_table(save("Títle\n    x   g\n" + "".join(f'{x:5}   "a  {x % 3}" \r\n' for x in values) + "\x1a"))
    assert read(source) == {"x": list(values), "g": [f"a  {x % 3}" for x in values]}
    assert len(parts := source.parts()) > 2
    assert [x for part in parts for x in read(part)["x"]] == list(values)
    assert source.locate(2000).startswith("line 2003 ")


def test_gaps_in_one_column_keep_their_places_across_blocks(read, save, streamed):
    values = [None if index % 3 else index for index in range(3001)]
    assert read(save("x\n" + "".join(f"{'' if value is None else value}\n" for value in values))) == {"x": values}


def test_original_is_as_written(save):
    source = open_table(save("id,x\n007,1\n1.50,2\n"), {"X": ColumnType("number")})
    batch = next(source.batches(["id", "X"]))
    assert batch.original("id").to_list() == ["007", "1.50"]
    assert batch.slice(1, 2).original("X").to_list() == ["2"]
