"""Zones, two-digit years and the spellings of dates."""

import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import leastwise as lw
from leastwise.errors import DataError
from leastwise.report.rows.reading import read_rows
from leastwise.results.model_file import types_from_version_1
from leastwise.tables import ColumnType, Table, open_table

MIDNIGHTS = pd.Series(pd.date_range("2024-03-01", periods=70, tz="Europe/Berlin"))  # summer time begins among them
PLAIN = MIDNIGHTS.dt.tz_localize(None)
SATURDAYS = 5.0 * (PLAIN.dt.day_of_week == 5).to_numpy()
HOLDERS = {
    "pandas": lambda times: times,
    "objects": lambda times: times.astype(object),
    "polars": pl.Series,
    "arrow": pa.array,
    "pandas on arrow": lambda times: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(times))),
    "datetimes": lambda times: [time.to_pydatetime() for time in times],
    "text": lambda times: [time.isoformat() for time in times],
    "polars text": lambda times: pl.Series([time.strftime("%d %b %Y %H:%M %z") for time in times]),
    "both": lambda times: [time if time.day % 2 else time.isoformat() for time in times],
}


def days(*date):
    return (dt.datetime(*date) - dt.datetime(1970, 1, 1)) / dt.timedelta(1)


def in_days(times):
    return [days(*time.timetuple()[:6]) for time in times]


def head(cells, types=None, **options):
    return open_table(Table({"v": cells}, **options), types).head()


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/St_Johns", dt.timezone(dt.timedelta(hours=5.5))])
@pytest.mark.parametrize("holder", HOLDERS)
def test_a_zoned_time_has_an_instant_and_a_clock(holder, zone):
    if holder == "polars" and not isinstance(zone, str):
        zone = "Asia/Kolkata"  # Polars has no such offset
    times = PLAIN.dt.tz_localize(zone)
    instants = times.dt.tz_convert(None)
    batch = head(HOLDERS[holder](times))
    assert batch.numbers("v").tolist() == in_days(instants)
    assert batch.slice(1, 70).clock("v").tolist() == in_days(PLAIN)[1:]
    for read_as in (batch, head(HOLDERS[holder](times), {"v": ColumnType("date")})):
        codes, labels, _ = read_as.codes("v")
        assert labels[codes[0]] == "2024-03-01"
    old = head(HOLDERS[holder](times), {"v": ColumnType("date", clock="utc")})
    codes, labels, _ = old.codes("v")
    assert old.clock("v").tolist() == in_days(instants) and labels[codes[0]] == str(instants[0])


def test_one_instant_in_two_zones_has_two_clocks():
    time = dt.datetime(2024, 1, 1, 23, tzinfo=dt.UTC)
    times = [time, time.astimezone(ZoneInfo("Asia/Tokyo"))]
    naive_first = pl.Series(["2024-01-01 23:00", "2024-01-02 08:00+09:00"])
    for cells in (times, [*times, "NA"], pd.Series(times * 40), naive_first):
        assert head(cells).clock("v")[:2].tolist() == [days(2024, 1, 1, 23), days(2024, 1, 2, 8)]


@pytest.mark.parametrize("container", ["pandas", "parquet", "csv", "dask"])
def test_the_weekday_is_the_local_one(container, tmp_path):
    table = frame = pd.DataFrame({"day": MIDNIGHTS, "y": SATURDAYS})
    if container == "parquet":
        pq.write_table(pa.table(frame), table := tmp_path / "rows")
    elif container == "csv":
        frame.to_csv(table := tmp_path / "rows", index=False)
    elif container == "dask":
        table = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=2)
    model = lw.fit(table, "y ~ day", "ols")
    assert dict(zip(model.terms, model.coef, strict=True))["weekday(day)[Sat]"] == pytest.approx(5)
    assert model.predict({"day": ["2024-06-07", "2024-06-08"]}) == pytest.approx([0, 5], abs=1e-8)


@pytest.mark.parametrize(
    "terms",
    ["fourier(day, 7, 2)", 'I(day >= "2024-04-10")', 'I(day == "2024-03-02")', "C(day)", "sin(day)", "own(day)"],
)
def test_calendar_terms_follow_the_clock(terms):
    functions = {"own": lambda day: day % 7}
    zoned, plain = (lw.design({"day": day}, terms, functions=functions) for day in (MIDNIGHTS, PLAIN))
    assert zoned[1] == plain[1] and np.array_equal(zoned[0], plain[0])


def test_elapsed_time_follows_the_instant():
    table = {"start": MIDNIGHTS[:-1], "end": MIDNIGHTS[1:]}
    matrix, names = lw.design(table, 'start + abs(end - start) + I(start >= "2024-03-01T23:30Z")')
    columns = dict(zip(names, matrix.T, strict=True))
    assert columns["start[trend]"].tolist() == in_days(MIDNIGHTS[:-1].dt.tz_convert(None))
    assert columns["abs(end - start)"].min() == pytest.approx(23 / 24)
    assert matrix[:3, -1].tolist() == [0, 0, 1]


def test_the_parts_are_chosen_on_the_clock():
    fortnight = pd.date_range("2024-03-20 01:30", periods=15, tz="Europe/Berlin")  # 14 days in UTC
    assert "weekday(day)[Sat]" in lw.design({"day": fortnight}, "day")[1]


def test_plots_follow_the_clock():
    model = lw.fit({"day": MIDNIGHTS, "y": SATURDAYS}, "y ~ day", "ols")
    rows = read_rows(model, None, None)
    assert rows.sample.frame.clock("day").tolist() == in_days(PLAIN)
    assert model.curve("weekday(day)")["effect"].to_list() == pytest.approx(
        5.0 * (np.arange(7) == 5) - SATURDAYS.mean(), abs=1e-8
    )


@pytest.mark.parametrize("hold", [list, pl.Series])
@pytest.mark.parametrize("years", [range(1955, 1994), range(1970, 2026), range(1935, 2006), (1999, 2001), (2024,)])
@pytest.mark.parametrize(
    ("format", "given"),
    [("%m/%d/%y", False), ("%d%b%y", False), ("%A %d-%b-%y", False), ("%y%m%d", True), ("%D", True)],
)
def test_two_digit_years_stay_together(read, hold, years, format, given):
    times = [dt.date(year, 3, 17) for year in years]
    for ordered in (times, times[::-1]):
        table = {"v": hold([time.strftime(format) for time in ordered])}
        assert read(table, date_format=format if given else None)["v"] == in_days(ordered)


@pytest.mark.parametrize("years", [range(1920, 2015), range(1941, 1966), (1930, 1960, 1990)])
def test_an_open_century_asks(read, years):
    times = [dt.date(year, 3, 17) for year in years]
    table = {"v": [time.strftime("%m/%d/%y") for time in times]}
    with pytest.raises(DataError, match=r"two-digit year.*first_year=1930.*--first-year"):
        read(table)
    assert read(table, first_year=1920)["v"] == in_days(times)


def test_full_years_can_cast_doubt_on_short_ones(read):
    assert read({"v": ["03/17/2028", "03/17/30"]})["v"] == [days(2028, 3, 17), days(2030, 3, 17)]
    with pytest.raises(DataError, match="'03/17/30' has a two-digit year"):
        read({"v": ["03/17/1928", "03/17/30"]})


def test_the_edges_of_the_hundred_years(read):
    cells = ["31/12/29 23:00 -0500", "01/01/30 00:30 +0100"]
    assert read({"v": cells}, first_year=1930)["v"] == [days(2030, 1, 1, 4), days(1929, 12, 31, 23, 30)]
    assert read({"v": ["Mar-55", "Mar-93"]}, date_format="%b-%y")["v"] == [days(1955, 3, 1), days(1993, 3, 1)]
    with pytest.raises(DataError, match="not a date"):
        read({"v": ["28/02/00", "29/02/00"]}, first_year=1900)


def test_a_model_keeps_its_century(read, tmp_path):
    years = np.arange(55, 94)
    model = lw.fit({"born": [f"03/17/{year}" for year in years], "y": years}, "y ~ I(born)", "ols")
    assert any("1955 to 1993" in note for note in model.notes)
    model.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    for cell, expected in (("03/17/60", 60), ("03/17/05", 105), ("17 Mar 40", 40)):
        assert loaded.predict({"born": [cell]}) == pytest.approx([expected], abs=0.01)
    table = {"v": ["03/17/55", "03/17/93"]}
    for old, version in ((ColumnType("date", date_format="%m/%d/%y"), 1), (ColumnType("date", clock="utc"), 3)):
        assert read(table, types_from_version_1({"v": old}, version))["v"] == [days(2055, 3, 17), days(1993, 3, 17)]
    assert read(table, {"v": ColumnType("date")})["v"] == [days(1955, 3, 17), days(1993, 3, 17)]


@pytest.mark.parametrize("hold", [list, pl.Series])
@pytest.mark.parametrize(
    ("cell", "time"),
    [
        ("04JAN2021:00:00:00", (2021, 1, 4)),
        ("04JAN21:13:45", (2021, 1, 4, 13, 45)),
        ("04jan2021:13:45:10.500", (2021, 1, 4, 13, 45, 10, 500_000)),
        ("4JAN21", (2021, 1, 4)),
        ("JAN2021", (2021, 1, 1)),
        ("2021JAN04", (2021, 1, 4)),
        ("04-JAN-21 01.45.10.000000 PM", (2021, 1, 4, 13, 45, 10)),
        ("04/Jan/2021:13:45:10 +0100", (2021, 1, 4, 12, 45, 10)),
        ("5 Sept 2024", (2024, 9, 5)),
        ("05SEPT2024", (2024, 9, 5)),
        ("Sept. 5, 2024", (2024, 9, 5)),
        ("Sept 2024", (2024, 9, 1)),
        ("Thurs, 5th of September 2024", (2024, 9, 5)),
        ("August 1st, 2024 at 1:45 PM", (2024, 8, 1, 13, 45)),
        ("1/1/24", (2024, 1, 1)),
    ],
)
def test_spellings(read, hold, cell, time):
    assert read({"v": hold([cell, None])}) == {"v": [days(*time), None]}


@pytest.mark.parametrize("hold", [list, pl.Series])
def test_zone_names(read, hold):
    format = "%a %b %d %H:%M %Z %Y"
    cells = hold([f"Mon Jan 01 12:00 {zone} 2024" for zone in ("EST", "CEST", "UTC", "+03", "GMT-02:00")])
    batch = head(cells, date_format=format)
    assert batch.numbers("v").tolist() == [days(2024, 1, 1, hour) for hour in (17, 10, 12, 9, 14)]
    assert batch.clock("v").tolist() == [days(2024, 1, 1, 12)] * 5
    old = {"v": ColumnType("date", date_format=format, clock="utc")}
    assert read({"v": cells}, old)["v"] == [days(2024, 1, 1, 12)] * 5
    for zone in ("CST", "IST", "Europe/Berlin"):
        with pytest.raises(DataError, match="names a time zone"):
            read({"v": hold([f"Mon Jan 01 12:00 {zone} 2024"])}, date_format=format)


def test_the_verdict_does_not_depend_on_the_order_of_rows():
    cells = [f"unknown {index}" for index in range(12)] + ["5 Jan 2024"] + PLAIN.dt.strftime("%F").tolist() * 5
    types = [open_table({"v": ordered}).types["v"] for ordered in (cells, cells[::-1])]
    assert types == [ColumnType("date", date_format="%Y-%m-%d")] * 2


@pytest.mark.parametrize(
    ("format", "step"),
    [
        ("%Y%m%dT%H%M%S", "s"),
        ("%Y%m%dT%H%M%SZ", "s"),
        ("%Y%m%dT%H%M%S.%f", "ms"),
        ("%Y%m%dT%H%M%S,%f", "ms"),
        ("%Y%m%dT%H%M", "m"),
        ("%Y%m%dT%H", "h"),
        ("%Y%m%d %H%M%S", "s"),
        ("%Y%m%dT%H:%M:%S", "s"),
        ("%Y%m%d %H:%M:%S", "s"),
        ("%Y-%m-%dT%H%M%S", "s"),
        ("%Y-%m-%dT%H", "h"),
        ("%Y-%m-%d %H:%M:%S,%f", "ms"),
        ("%Y-%jT%H:%M", "m"),
        ("%Y%jT%H%M%S", "s"),
        ("%G-W%V-%u", "D"),
        ("%GW%V%u", "D"),
        ("%G-W%V-%uT%H:%M", "m"),
    ],
)
def test_each_form_of_iso_8601(read, save, format, step):
    times = np.random.default_rng(0).integers(0, 2 * 10**12, 200).astype("datetime64[ms]").astype(f"datetime64[{step}]")
    cells = [time.strftime(format) for time in times.astype("datetime64[us]").tolist()]
    expected = (times - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
    for table in ({"t": cells}, save("t;y\n" + "".join(f"{cell};1\n" for cell in cells))):
        assert read(table)["t"] == pytest.approx(expected, abs=1e-10)


def test_an_iso_week_is_its_monday(read):
    assert read({"t": ["1970-W02", "1970W01"]}) == {"t": [4, -3]}


@pytest.mark.parametrize("offset", ["-06", "-0600", "-06:00"])
def test_the_basic_format_keeps_its_instant_and_its_clock(offset):
    batch = open_table({"t": [f"19700102T180000{offset}", f"19700103T060000{offset}"]}).head()
    assert batch.numbers("t").tolist() == [2, 2.5]
    assert batch.clock("t").tolist() == [1.75, 2.25]


@pytest.mark.parametrize(
    "cells", [["2014-001", "2014-002"], ["99887766T554433", "99887766T554434"], ["20140624", "20140625"]]
)
def test_codes_that_resemble_iso_dates_are_not_dates(cells):
    assert open_table({"t": cells}).types["t"].kind != "date"
