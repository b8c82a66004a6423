"""What the databases do differently: numbers, look-ups, text and times."""

import math
from collections.abc import Sequence
from typing import ClassVar

from sqlglot import exp

from leastwise.errors import OptionError
from leastwise.results.sql.nodes import NULL, Sql, among, call, case, cast, op, search

_OFFSET = "(:[0-9.]+) ?(Z|[+-][0-9:]+)$"


class SqlDialect:
    """The ways that DuckDB and PostgreSQL share."""

    name: str
    double: str
    typeof: str
    fence: ClassVar[dict[str, int]] = {}
    """The clauses that stop the planner from copying a step's expressions into every place that uses them."""
    width: int | None = None
    """The most columns in a step. With a limit, the steps are in one or more subqueries for each row."""
    bound: float | None = None
    """If overflow and underflow abort a query, values are kept between 1 / bound and bound."""
    strict_casts = True
    """Whether text that is not a number is an error, rather than 0."""
    translates = True

    def number(self, value: float) -> Sql:
        if math.isnan(value):
            return cast(NULL, self.double)
        if math.isinf(value):
            return self._infinity(value)
        return exp.Literal(this=self._digits(float(value)), is_string=False)

    def _infinity(self, value: float) -> Sql:
        return cast("Infinity" if value > 0 else "-Infinity", self.double)

    def _digits(self, value: float) -> str:
        return repr(value)

    def without_nan(self, value: Sql) -> Sql:
        return call("NULLIF", value, cast("NaN", self.double))

    def to_number(self, stored: Sql) -> Sql:
        return self.without_nan(cast(stored, self.double))

    def is_finite(self, value: Sql) -> Sql:
        """NaN is above infinity where a database has it."""
        return op("<", call("ABS", value), self.number(math.inf))

    def log(self, function: str, value: Sql) -> Sql:
        return call("LN" if function == "log" else function.upper(), value)

    def pick(self, slot: Sql, values: Sequence[float]) -> Sql:
        """The value at a slot, counted from 1, or NULL at a NULL slot."""
        array = cast(exp.Array(expressions=list(map(self.number, values))), f"{self.double}[]")
        return exp.Bracket(this=exp.Tuple(expressions=[array]), expressions=[slot], offset=1)

    def to_text(self, stored: Sql) -> Sql:
        """Text that is compared letter by letter, whatever the column's collation."""
        return exp.Collate(this=cast(stored, "TEXT"), expression=exp.Identifier(this="C", quoted=True))

    def is_float(self, stored: Sql) -> Sql:
        type = call("LOWER", cast(call(self.typeof, stored), "TEXT"))
        return among(type, ["double", "float", "double precision", "real", "numeric"])

    def is_unusual(self, text: Sql) -> Sql:
        """Whether it has anything but printable ASCII."""
        return exp.RegexpLike(this=text, expression=exp.Literal.string("[^ -~]"))

    def without_offset(self, time: Sql) -> Sql:
        return call("REGEXP_REPLACE", time, _OFFSET, "\\1")

    def microseconds(self, time: Sql, clock: Sql, instant: bool) -> Sql:
        """Since 1970, of an ISO `time` whose text without any offset is `clock`."""
        local = self._epoch(cast(clock, "TIMESTAMP"))
        return (
            case((op("==", time, clock), local), otherwise=self._epoch(cast(time, "TIMESTAMPTZ"))) if instant else local
        )

    def _epoch(self, timestamp: Sql) -> Sql:
        return op("*", exp.Extract(this=exp.Var(this="EPOCH"), expression=timestamp), 1_000_000)

    def calendar(self, part: str, day: Sql) -> Sql:
        """The month or year of a whole number of days since 1970."""
        return call("DATE_PART", part, op("+", cast("1970-01-01", "DATE"), cast(day, "INTEGER")))


class DuckDb(SqlDialect):
    name, double, typeof = "duckdb", "DOUBLE", "TYPEOF"

    def _digits(self, value: float) -> str:
        """Without an exponent it would be a DECIMAL."""
        return repr(value) if "e" in repr(value) else f"{value!r}e0"

    def _epoch(self, timestamp: Sql) -> Sql:
        return call("EPOCH_US", timestamp)


class Postgres(SqlDialect):
    """A literal is NUMERIC, and becomes the nearest double on meeting one."""

    name, double, typeof = "postgres", "FLOAT8", "PG_TYPEOF"
    fence: ClassVar[dict[str, int]] = {"offset": 0}
    width = 1600
    bound = 1e100  # so that two values and a coefficient can be multiplied

    def log(self, function: str, value: Sql) -> Sql:
        if function == "log2":
            return op("/", call("LN", value), self.number(math.log(2)))
        return super().log(function, value)


class Sqlite(SqlDialect):
    """It has no NaN, arrays, regular expressions or type for times."""

    name, double, typeof = "sqlite", "REAL", "TYPEOF"
    fence: ClassVar[dict[str, int]] = {"limit": 1, "offset": 0}
    width = 1600
    strict_casts = translates = False

    def _infinity(self, value: float) -> Sql:
        return exp.Literal(this="9e999" if value > 0 else "-9e999", is_string=False)

    def _digits(self, value: float) -> str:
        """Its reader rounds twice, so the shortest spelling may give the next double. One of 18 digits does not."""
        return repr(value) if len(repr(value)) < 7 or value.is_integer() else f"{value:.17e}"

    def without_nan(self, value: Sql) -> Sql:
        return value

    def to_number(self, stored: Sql) -> Sql:
        return case((op("==", cast(stored, "NUMERIC"), stored), cast(stored, self.double)))

    def pick(self, slot: Sql, values: Sequence[float]) -> Sql:
        branches = list(enumerate(map(self.number, values), 1))
        starts = range(0, len(values), 12)
        return search(slot, [at + 1 for at in starts[1:]], [case(*branches[at : at + 12], of=slot) for at in starts])

    def to_text(self, stored: Sql) -> Sql:
        return cast(stored, "TEXT")

    def is_unusual(self, text: Sql) -> Sql:
        return op("glob", text, "*[^ -~]*")

    def without_offset(self, time: Sql) -> Sql:
        zoned = op("glob", time, "*:*[+-][0-9][0-9]:[0-9][0-9]")
        return case((zoned, call("SUBSTR", time, 1, op("-", call("LENGTH", time), 6))), otherwise=time)

    def microseconds(self, time: Sql, clock: Sql, instant: bool) -> Sql:
        """Its functions keep only milliseconds, so the fraction of a second is read apart."""
        seconds = call("STRFTIME", "%s", call("SUBSTR", clock, 1, 19))
        offset = op("-", call("STRFTIME", "%s", clock), call("STRFTIME", "%s", time))
        fraction = call("ROUND", op("*", cast(call("SUBSTR", clock, 20), self.double), 1_000_000))
        return op("+", op("*", op("-", seconds, offset) if instant else seconds, 1_000_000), fraction)

    def calendar(self, part: str, day: Sql) -> Sql:
        field = {"month": "%m", "year": "%Y"}[part]
        return cast(call("STRFTIME", field, op("*", day, 86_400), "unixepoch"), self.double)


DIALECTS = {"duckdb": DuckDb, "sqlite": Sqlite, "postgres": Postgres, "postgresql": Postgres}


def dialect_named(name: str) -> SqlDialect:
    if not isinstance(name, str) or name.lower() not in DIALECTS:
        raise OptionError(f"There is no SQL for the dialect {name!r}. Choose duckdb, sqlite or postgres.")
    return DIALECTS[name.lower()]()
