"""Workbooks and JSON store numbers, and those are never read again as text."""

import datetime as dt
import json
import math
import zipfile

import pytest
import xlsxwriter
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise.errors import DataError
from leastwise.tables import open_table


@pytest.fixture
def workbook(tmp_path):
    def workbook(rows, merges=(), formats=()):
        with xlsxwriter.Workbook(path := tmp_path / "book.xlsx", {"default_date_format": "yyyy-mm-dd"}) as book:
            sheet = book.add_worksheet()
            for cells in merges:
                sheet.merge_range(cells, "")
            styles = {place: book.add_format({"num_format": format}) for place, format in enumerate(formats)}
            for line, row in enumerate(rows):
                for place, cell in enumerate(row):
                    sheet.write(line, place, cell, styles.get(place))
        return path

    return workbook


@pytest.fixture(params=["workbook", "lines", "array"])
def stored(request, workbook, save):
    def stored(values):
        records = [{"x": value} for value in values]
        if request.param == "workbook":
            return workbook([["x"], *([value] for value in values)])
        return save("\n".join(map(json.dumps, records)) if request.param == "lines" else json.dumps(records))

    return stored


@pytest.mark.parametrize("options", [{}, {"decimal": ","}])
def test_numbers_beside_decimal_commas(read, stored, options):
    assert read(stored([1.234, "2,5", None, 3.125, 4]), **options) == {"x": [1.234, 2.5, None, 3.125, 4]}


def test_a_model_of_decimal_commas_takes_stored_numbers_as_they_are(stored, save):
    model = lw.fit(save("x;y\n1,5;3\n2,5;5\n4;8\n", "train.csv"), "y", "ols", cv=None)
    assert_allclose(model.predict(stored([1.234, 2.125])), [2.468, 4.25])


def test_text_in_a_sheet_takes_its_decimal_mark_from_the_other_columns(read, workbook):
    assert read(workbook([["a", "b"], ["3.421", "2,5"], ["1.040", "7,25"]]))["a"] == [3421, 1040]
    assert read(workbook([["a", "b"], ["3.421", 2.5], ["1.040", 7.25]]))["a"] == [3.421, 1.04]


def test_durations_are_days(read, workbook):
    path = workbook([["long", "clock"], [1.5, 0.25], [0.5, 1.25], [70, 0.5]], formats=["[h]:mm", "h:mm"])
    assert read(path) == {"long": [1.5, 0.5, 70], "clock": [0.25, 1.25, 0.5]}
    assert {type.kind for type in open_table(path).types.values()} == {"number"}


@pytest.mark.parametrize("error", ["#SPILL!", "#CALC!", "#DIV/0!", "#NEWER!"])
def test_an_error_value_is_a_gap(read, workbook, tmp_path, error):
    path = workbook([["x", "g"], [1, "a"], [777, 777], [3, "b"]])
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(changed := tmp_path / "errors.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"><v>777<", f' t="e"><v>{error}<'.encode()))
    assert read(changed) == {"x": [1, None, 3], "g": ["a", None, "b"]}


def test_merged_cells_share_their_value(read, workbook):
    rows = [["Title"], ["g", "a", "b"], ["north", 1, 2], [None, 3], ["south", 5, 6], [None, 7]]
    expected = {"g": ["north", "north", "south", "south"], "a": [1, 3, 5, 7], "b": [2, 3, 6, 6]}
    assert read(workbook(rows, ["A1:C1", "A3:A4", "A5:A6", "B4:C4", "C5:C6"])) == expected


def open_document(tmp_path, rows):
    spaces = (
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    table = f'<office:spreadsheet><table:table table:name="S">{rows}</table:table></office:spreadsheet>'
    with zipfile.ZipFile(path := tmp_path / "book.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml", f"<office:document-content {' '.join(spaces)}>{table}</office:document-content>"
        )
    return path


def test_merged_cells_of_an_open_document(read, tmp_path):
    def row(word, number, span=1):
        text = f'office:value-type="string" table:number-rows-spanned="{span}"><text:p>{word}</text:p>'
        first = f"<table:table-cell {text}</table:table-cell>" if word else "<table:covered-table-cell/>"
        second = f'<table:table-cell office:value-type="float" office:value="{number}"/>'
        return (
            f'<table:table-row><table:table-cell table:number-columns-repeated="2"/>{first}{second}</table:table-row>'
        )

    blank = '<table:table-row table:number-rows-repeated="3"><table:table-cell/></table:table-row>'
    rows = blank + row("g", 2020) + row("a", 1, span=2) + row("", 2) + row("b", 3)
    path = open_document(tmp_path, rows)
    assert read(path) == {"g": ["a", "a", "b"], "2020": [1, 2, 3]}


def test_cells_merged_for_looks_add_no_rows_or_columns(read, workbook):
    rows = [["a", None, "b"], [1, None, 2], [], [3, None, 4]]
    assert read(workbook(rows, ["A1:B1", "A2:B3", "C2:C3", "A4:B4"])) == {"a": [1, 3], "b": [2, 4]}


@pytest.mark.parametrize(
    ("header", "merges", "names"),
    [
        ([["id", "Size", None, "y"], [None, "w", "h"]], ["A1:A2", "B1:C1", "D1:D2"], ["id", "w", "h", "y"]),
        ([["id", "y", "Size"], [None, None, "w", "h"]], ["A1:A2", "B1:B2", "C1:D1"], ["id", "y", "w", "h"]),
        ([["id", "Sales", None, "y"], [None, 2019, 2020]], ["B1:C1"], ["id", "2019", "2020", "y"]),
        ([["In", None, "Out"], ["a", "b", "a", "b"]], ["A1:B1", "C1:D1"], ["In a", "In b", "Out a", "Out b"]),
        ([["id", "Size", None, "y"]], ["B1:C1"], ["id", "Size", "Size_2", "y"]),
    ],
)
def test_merged_headings(read, workbook, header, merges, names):
    found = read(workbook([*header, [1, 2, 3, 4], [5, 6, 7, 8], [9, 8, 7, 6]], merges))
    assert found == dict(zip(names, [[1, 5, 9], [2, 6, 8], [3, 7, 7], [4, 8, 6]], strict=True))


def test_a_merged_label_still_marks_totals(workbook):
    with pytest.raises(DataError, match="row of totals"):
        open_table(workbook([["g", "h", "y"], ["a", "b", 1], ["Total", None, 1]], ["A3:B3"]))


def test_a_sheet_with_no_header(read, workbook):
    path = workbook([[], [None, dt.date(1970, 1, 2), 1.5], [None, dt.date(1970, 1, 3), 2]])
    assert read(path) == {"x0": [1, 2], "x1": [1.5, 2]}
    path = workbook([[1, 2], [3, 1]])
    with pytest.raises(DataError, match="--no-header"):
        read(path)
    assert read(path, header=False) == {"x0": [1, 3], "x1": [2, 1]}
    assert read(path, header=True) == {"1": [3], "2": [1]}


def test_json_as_python_writes_it(read, save):
    records = [{"x": value, "g": "NaN"} for value in (1.5, math.nan, math.inf, -math.inf)]
    for text in (
        "\n".join(map(json.dumps, records)) + "\r\n\x1a",
        "\r".join(map(json.dumps, records)),
        json.dumps(records),
    ):
        assert read(save(text), names=["x"]) == {"x": [1.5, None, math.inf, -math.inf]}


@pytest.mark.parametrize("base", [2**60, 2**63, 10**25, 10**45])
@pytest.mark.parametrize("gap", [[], [None]])
def test_long_integers_in_json_keep_every_digit(read, save, base, gap):
    ids = [base, base + 1, 7, *gap]
    path = save("\n".join(json.dumps({"id": each}) for each in ids))
    expected = [each and str(each) for each in ids]
    assert read(path, categorical="id") == {"id": expected}
    assert next(open_table(path).batches(["id"])).original("id").cast(str).to_list() == expected


def test_a_key_that_comes_late_is_a_column(read, save, streamed):
    path = save('{"a": 1}\n' * 12_000 + '{"a": 2, "b": 3}\n')
    assert read(path)["b"] == [None] * 12_000 + [3]


@pytest.mark.parametrize("comments", ["# exported today\n", "\ufeff// a, b\r\n\r\n# " + "long " * 100 + "\r\n", "#\r"])
@pytest.mark.parametrize("records", ['{"x": 1}\n{"x": 2}\n', '[{"x": 1},\n{"x": 2}]'])
def test_comments_above_json(read, save, comments, records):
    assert read(save(comments + records)) == {"x": [1, 2]}
    line = comments.count("\n") + 2
    with pytest.raises(DataError, match=f"Line {line} of .* is not valid JSON"):
        read(save(comments + records.replace("2", "two")))


@pytest.fixture
def shown_as(tmp_path):
    def shown_as(format, values, **options):
        with xlsxwriter.Workbook(path := tmp_path / "book.xlsx", options) as book:
            book.add_worksheet().write_column(0, 0, ["t", *values], book.add_format({"num_format": format}))
        return path

    return shown_as


@pytest.mark.parametrize("from_1904", [False, True])
@pytest.mark.parametrize("format", ["h:mm", "h:mm:ss AM/PM", "mm:ss", "[h]:mm"])
@pytest.mark.parametrize("days", [[-0.25, 0.5, -1.75], [0.25, 1.25, 40.5], [1.25, 2, 60.5], [-0.5, -0.25]], ids=str)
def test_a_time_is_its_stored_number_of_days(read, shown_as, from_1904, format, days):
    assert read(shown_as(format, days, date_1904=from_1904)) == {"t": days}


@pytest.mark.parametrize("days", [[-20_000, -400, -3_000], [-20_000, 0, 15, 20_000]], ids=str)
def test_dates_before_1900_are_their_stored_numbers(read, shown_as, days):
    path = shown_as("yyyy-mm-dd", days)
    assert read(path) == {"t": days}
    assert "dates before 1900" in open_table(path).notes[0]


@pytest.mark.parametrize("from_1904", [False, True])
def test_dates_from_excels_first_year_on_stay_dates(read, shown_as, from_1904):
    dates = [dt.date(1904, 1, 5), dt.date(1970, 1, 2)]
    assert read(shown_as("yyyy-mm-dd", dates, date_1904=from_1904)) == {"t": [-24_103, 1]}


def test_long_and_negative_times_of_an_open_document(read, tmp_path):
    cell = '<table:table-row><table:table-cell office:value-type="time" office:time-value="{}"/></table:table-row>'
    rows = "".join(map(cell.format, ["PT06H00M00S", "-PT06H00M00S", "PT30H00M00S"]))
    assert read(open_document(tmp_path, rows), header=False) == {"x0": [0.25, -0.25, 1.25]}


@pytest.mark.parametrize("result", [b"<v>0</v>", b"<v/>", b"<v></v>", b""])
def test_an_uncalculated_formula_is_an_error_if_its_column_is_used(read, workbook, tmp_path, result):
    path = workbook([["x", "twice"], [1, 2], [2, "=2*A3"], [3, "=2*A4"]])
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(changed := tmp_path / "formulas.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"</f><v>0</v>", b"</f>" + result))
    assert read(changed, names=["x"]) == {"x": [1, 2, 3]}
    with pytest.raises(DataError, match=r"line 3 of .*'twice' has a formula that was never calculated"):
        read(changed)


def test_a_formula_may_come_to_zero(read, tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "x")
        sheet.write_formula("A2", "=1-1", None, 0)
        sheet.write_formula("A3", "=1+1", None, 2)
    assert read(path) == {"x": [0, 2]}
