"""Whatever type a column is stored as, the query gives what `predict` does, or `to_sql` refuses."""

from decimal import Decimal
from functools import cache

import numpy as np
import polars as pl
import pytest
from databases import DIALECTS, Database, row_by_row

import leastwise as lw
from leastwise.cli import run
from leastwise.errors import OptionError

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")

COUNT = 12


@pytest.fixture(scope="module", params=DIALECTS)
def database(request):
    opened = Database(request.param)
    yield opened
    opened.connection.close()


def floats(rng):
    digits = rng.integers(-9999, 9999, COUNT - 4)
    return [0.1, 1e-5, 1e16, 1e6, *(float(f"{each}e{rng.integers(-12, 20)}") for each in digits)]


def times(rng):
    """At midnight, and at whole hours, seconds, milliseconds and microseconds."""
    steps = np.resize([86_400 * 10**6, 3_600 * 10**6, 10**6, 10**3, 1], COUNT)
    return pl.Series(rng.integers(-(10**15), 2 * 10**15, COUNT) // steps * steps).cast(pl.Datetime("us"))


def decimals(rng, scale):
    cells = [Decimal(int(rng.integers(-9999, 9999))).scaleb(-int(rng.integers(scale + 1))) for _ in range(COUNT)]
    return pl.Series(cells, dtype=pl.Decimal(30, scale))


STORED = {
    "double": lambda rng: pl.Series(floats(rng)),
    "computed double": lambda rng: pl.Series([0.3, 0.1 + 0.2, 2.0, *rng.normal(size=COUNT - 3)]),
    "single": lambda rng: pl.Series(floats(rng), dtype=pl.Float32),
    "integer": lambda rng: pl.Series(rng.integers(-500, 500, COUNT), dtype=pl.Int32),
    "long integer": lambda rng: pl.Series([7, *(2**62 + rng.permutation(COUNT - 1))]),
    "decimal": lambda rng: decimals(rng, 2),
    "long decimal": lambda rng: decimals(rng, 20),
    "boolean": lambda rng: pl.Series(rng.permutation(COUNT) % 2 == 0),
    "date": lambda rng: times(rng).dt.date(),
    "midnight": lambda rng: times(rng).dt.truncate("1d"),
    "timestamp": times,
    "zoned": lambda rng: times(rng).dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
    "time": lambda rng: times(rng).dt.time(),
    "duration": lambda rng: times(rng).to_physical().cast(pl.Duration("us")),
}


def fit(values, formula="y ~ v", missing="fill", **options):
    rows = pl.DataFrame({"v": pl.concat([values] * 2), "y": np.tile(np.cos(np.arange(len(values))), 2)})
    return lw.fit(lw.Table(rows, **options), formula, lw.Ridge(0.01), missing=missing, cv=None)


@cache
def drawn(storage, role, seed):
    """A model, and a column of its fitted values, unseen ones and a gap. An odd seed marks a value as a gap."""
    values = STORED[storage](np.random.default_rng(seed))
    options = {"categorical": ["v"]} if role == "category" else {}
    if seed % 2 and storage not in ("boolean", "duration", "long integer"):
        options["na"] = [str(values.to_numpy()[0]) if storage == "single" else values[0]]
    model = fit(values[:-2], "y ~ C(v)" if role == "levels" else "y ~ v", "drop" if seed == 3 else "fill", **options)
    gaps = pl.Series([None, np.nan] if values.dtype.is_float() else [None], dtype=values.dtype)
    return model, pl.DataFrame({"v": pl.concat([values, gaps])})


@pytest.mark.parametrize("seed", [0, 1, 3])
@pytest.mark.parametrize("role", ["value", "levels", "category"])
@pytest.mark.parametrize("storage", STORED)
def test_every_stored_type_in_every_role(database, storage, role, seed):
    database.check(*drawn(storage, role, seed))


@pytest.mark.parametrize("formula", ["y ~ v", "y ~ C(v)"])
@pytest.mark.parametrize("fitted_as", [pl.Boolean, pl.Int64], ids=str)
@pytest.mark.parametrize("stored_as", [pl.Boolean, pl.Int32, pl.Float32, pl.Decimal(5, 2)], ids=str)
def test_a_flag_stored_as_another_type(database, formula, fitted_as, stored_as):
    flags = pl.Series([1, 0, None, 1])
    database.check(fit(flags.cast(fitted_as), formula), pl.DataFrame({"v": flags.cast(stored_as)}))


def test_singles_that_pandas_declares_as_categories(database):
    rows = pl.DataFrame({"v": pl.Series([0.1, 0.2, 0.3] * 2, dtype=pl.Float32), "y": [1, 5, 2] * 2})
    model = lw.fit(rows.to_pandas().astype({"v": "category"}), "y ~ v", "ols", cv=None)
    database.check(model, rows, rows["y"].to_numpy())


def test_nan_among_levels_is_dropped(database):
    values = pl.Series([1.5, 2.0, np.nan])
    database.check(fit(values, missing="drop", categorical=["v"]), pl.DataFrame({"v": values}))


def test_a_mark_that_a_single_rounds_to_a_whole_number(database):
    values = pl.Series([1, 2, 1e8, 4], dtype=pl.Float32)
    model = fit(values, na=[99_999_999])
    database.check(model, pl.DataFrame({"v": values.cast(pl.Float64)}))
    if database.dialect != "sqlite":  # which has only doubles
        database.check(model, pl.DataFrame({"v": values}))


@cache
def of_times():
    values = times(np.random.default_rng(0)).dt.to_string("%Y-%m-%d %H:%M:%S")
    return fit(values, "y ~ I(v) + fourier(v, 1, 1) + weekday(v)")


def test_iso_text_in_each_of_its_forms(database):
    days = ["2024-01-31", "2024-2-9", "2000-02-29", "1969-12-1"]
    clocks = [" 9:00:00", "T17:30", " 23:59:59.9999999", "T00:00:01.25"]
    zones = ["", "Z", "-05", "+0530", "+01:00", " -03:30", " +0100"]
    cells = days + [day + clock + zone for day in days for clock in clocks for zone in zones]
    rows = pl.DataFrame({"v": [*cells, "", "missing", "#N/A", None]})
    expected = row_by_row(of_times(), rows)
    assert np.isfinite(expected).all()
    database.check(of_times(), rows, expected)


def test_other_text_for_a_time_is_null_and_spares_the_other_rows(database):
    impossible = ["2024-02-30", "2023-02-29 10:00", "1900-02-29", "2024-04-31", "2024-13-01", "0000-01-01"]
    clocks = ["24:00:00", "10:61", "05:00:00 PM", "05:00:00 EST", "05:00:00 Asia/Tokyo", "05:00:00+99", "05.30"]
    cells = [*impossible, *(f"2024-01-01 {clock}" for clock in clocks), "now", "2460000.5", "10:00", "2024-01-01"]
    predicted = database.predict(of_times(), pl.DataFrame({"v": cells}))
    assert np.array(cells)[np.isfinite(predicted)].tolist() == ["2024-01-01"]


@pytest.mark.parametrize(
    ("written", "options"),
    [
        ("%Y-%m-%d %I:%M:%S %p", {}),
        ("%d/%m/%Y %H:%M:%S", {}),
        ("%Y%m%dT%H%M%S", {}),
        ("%Y-%m-%d %H:%M:%S UTC", {"date_format": "%Y-%m-%d %H:%M:%S %Z"}),
        ("%Y-%d-%m %H:%M:%S", {"date_format": "%Y-%d-%m %H:%M:%S"}),
    ],
)
def test_dates_fitted_as_other_text_must_be_stored_as_dates(database, written, options):
    values = times(np.random.default_rng(1)).dt.truncate("1s")
    model = fit(values.dt.to_string(written), **options)
    with pytest.raises(OptionError, match=r"Store 'v' as DATE or TIMESTAMP.*typed=True"):
        model.to_sql("rows", database.dialect)
    database.check(model, pl.DataFrame({"v": values}), typed=True)


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["1.500", "2", "0,25"], {}),
        (["1.500", "2", "3"], {"decimal": ","}),
        (["1,500", "2", "0.25"], {}),
        (["$1500", "$2", "$0.25"], {}),
        (["1500", "2", "25%"], {}),
    ],
)
def test_numbers_fitted_as_other_text_must_be_stored_as_numbers(database, cells, options):
    model = fit(pl.Series(cells), **options)
    with pytest.raises(OptionError, match=r"Store 'v' as DOUBLE PRECISION.*typed=True"):
        model.to_sql("rows", database.dialect)
    database.check(model, pl.DataFrame({"v": [1500.0, 2.0, None]}), typed=True)


def test_text_under_a_decimal_comma_is_never_misread(database):
    model = fit(pl.Series(["1.500", "2", "0,25"]))
    assert np.isnan(database.predict(model, pl.DataFrame({"v": ["1.500", "0,25"]}), typed=True)).all()


def test_the_command_takes_typed(tmp_path, capfd):
    fit(pl.Series(["1,5", "2"])).save(tmp_path / "m.json")
    arguments = ["sql", str(tmp_path / "m.json"), "--table", "t"]
    assert run(arguments) == 2
    assert "--typed" in capfd.readouterr().err
    assert run([*arguments, "--typed"]) == 0
