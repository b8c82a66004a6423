"""Real databases behind one interface, for the tests of `to_sql`."""

import datetime
import decimal
import os
import sqlite3

import duckdb
import numpy as np
import polars as pl
import psycopg
import pytest
from numpy.testing import assert_allclose

from leastwise.errors import DataError

DIALECTS = ["duckdb", "sqlite", "postgres"]
TYPES = {
    pl.Float64: "DOUBLE PRECISION",
    pl.Float32: "REAL",
    pl.Int64: "BIGINT",
    pl.Int32: "INTEGER",
    pl.Boolean: "BOOLEAN",
    pl.String: "TEXT",
    pl.Date: "DATE",
    pl.Datetime: "TIMESTAMP",
    pl.Time: "TIME",
    pl.Duration: "INTERVAL",
}


def quote(name):
    return '"' + name.replace('"', '""') + '"'


def for_sqlite(cell):
    """It has no type for times, durations or decimals."""
    if isinstance(cell, datetime.timedelta):
        return cell / datetime.timedelta(days=1)
    if isinstance(cell, decimal.Decimal):
        return int(cell) if cell % 1 == 0 else float(cell)
    return str(cell) if isinstance(cell, datetime.date | datetime.time) else cell


class Database:
    """Its tables are temporary, so workers that share a server do not meet. Its zone is not UTC."""

    def __init__(self, dialect):
        self.dialect = dialect
        if dialect == "sqlite":
            self.connection = sqlite3.connect(":memory:")
            return
        if dialect == "duckdb":
            self.connection = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
        elif "LEASTWISE_POSTGRES" in os.environ:
            self.connection = psycopg.connect(os.environ["LEASTWISE_POSTGRES"], autocommit=True)
            self.connection.execute("SET jit = off")
        else:
            pytest.skip("set LEASTWISE_POSTGRES to a PostgreSQL connection string, or use .ci/run, which starts one")
        self.connection.execute("SET TIME ZONE 'Asia/Tokyo'")

    def store(self, frame, name="rows"):
        def type_of(dtype):
            if dtype == pl.Decimal:
                return f"DECIMAL({dtype.precision}, {dtype.scale})"
            return "TIMESTAMPTZ" if getattr(dtype, "time_zone", None) else TYPES[dtype.base_type()]

        table, columns = quote(name), ", ".join(f"{quote(c)} {type_of(dtype)}" for c, dtype in frame.schema.items())
        self.connection.execute(f"DROP TABLE IF EXISTS {table}")
        self.connection.execute(f"CREATE TEMPORARY TABLE {table} ({columns})")
        if self.dialect == "duckdb":
            self.connection.from_arrow(frame.to_arrow()).query("given", f"INSERT INTO {table} SELECT * FROM given")
        elif self.dialect == "sqlite":
            rows = [list(map(for_sqlite, row)) for row in frame.rows()]
            self.connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * frame.width)})", rows)
        else:
            with self.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in frame.rows():
                    copy.write_row(row)

    def run(self, query):
        """The headings and the rows."""
        cursor = self.connection.execute(query)
        return [column[0] for column in cursor.description], cursor.fetchall()

    def predict(self, model, frame, **options):
        self.store(frame.with_columns(place=np.arange(frame.height)))
        query = model.to_sql("rows", self.dialect, **options)
        values = [value for (value,) in self.run(f"SELECT prediction FROM ({query}) AS q ORDER BY place")[1]]
        assert all(value is None or (type(value) is float and np.isfinite(value)) for value in values)
        return np.array(values, float)

    def check(self, model, frame, expected=None, **options):
        expected = model.predict(frame) if expected is None else expected
        assert np.isfinite(expected).any()
        assert_allclose(self.predict(model, frame, **options), expected, rtol=1e-9, atol=1e-11)


def row_by_row(model, frame):
    """The predictions, with NaN for a row that is refused or overflows."""

    def one(row):
        try:
            return model.predict(frame[row])[0]
        except DataError:
            return np.nan

    values = np.array([one(row) for row in range(frame.height)])
    return np.where(np.isfinite(values), values, np.nan)
