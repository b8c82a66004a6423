"""What the databases do differently: numbers, look-ups, text and times."""

import math
from collections.abc import Callable, Collection
from typing import ClassVar, Literal

from sqlglot import exp

from leastwise.errors import OptionError
from leastwise.results.sql.nodes import NULL, Sql, among, call, case, cast, known, op, search, without_last

Storage = Literal["text", "boolean", "single", "float", "decimal", "duration", "time"]
Let = Callable[[Sql], Sql]

MICROSECONDS = 86_400e6
"""In a day."""
_OFFSET = "(:[0-9.]+) ?(Z|[+-][0-9:]+)$"
_DAY = "(0?[1-9]|1[0-2])-(0?[1-9]|1[0-9]|2[0-8])|(0?[13-9]|1[0-2])-(29|30)|(0?[13578]|1[02])-31"
_LEAP_YEAR = "[0-9]{2}(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00"
_CLOCK = "([01]?[0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?"
_ZONE = "Z|[+-](0[0-9]|1[0-5])(:?[0-5][0-9](:[0-5][0-9])?)?"
_ISO_TIME = f"^([0-9]{{4}}-({_DAY})|({_LEAP_YEAR})-0?2-29)([ T]{_CLOCK}( ?({_ZONE}))?)?$"
"""Only days that exist, since casting any other aborts the query."""


class SqlDialect:
    """The ways that DuckDB and PostgreSQL share."""

    name: str
    double: str
    types: ClassVar[dict[Storage, tuple[str, ...]]]
    """What the database calls the types of each kind."""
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

    def is_stored_as(self, stored: Sql, *kinds: Storage) -> Sql:
        """`to_sql` never sees the table, so the query asks for a column's type."""
        names = [name for kind in kinds for name in self.types.get(kind, ())]
        return self._has_type(stored, names) if names else exp.false()

    def _has_type(self, stored: Sql, names: list[str]) -> Sql:
        return among(call("TYPEOF", stored), names)

    def to_number(self, stored: Sql) -> Sql:
        """A double. A boolean is 0 or 1, and a duration is in days."""
        microseconds = cast(self._epoch(cast(cast(stored, "TEXT"), "INTERVAL")), self.double)
        days = op("/", microseconds, self.number(MICROSECONDS))
        return self.without_nan(case((self.is_stored_as(stored, "duration"), days), otherwise=self._double(stored)))

    def _double(self, stored: Sql) -> Sql:
        """DuckDB's own cast of a long decimal may miss the nearest double, and so a level or a mark."""
        by_text = cast(cast(stored, "TEXT"), self.double)
        return case((self.is_stored_as(stored, "decimal"), by_text), otherwise=cast(stored, self.double))

    def is_finite(self, value: Sql) -> Sql:
        """NaN is above infinity where a database has it."""
        return op("<", call("ABS", value), self.number(math.inf))

    def log(self, function: str, value: Sql) -> Sql:
        return call("LN" if function == "log" else function.upper(), value)

    def pick(self, slot: Sql, values: Collection[float]) -> Sql:
        """The value at a slot, counted from 1, or NULL at a NULL slot."""
        array = cast(exp.Array(expressions=list(map(self.number, values))), f"{self.double}[]")
        return exp.Bracket(this=exp.Tuple(expressions=[array]), expressions=[slot], offset=1)

    def to_text(self, stored: Sql) -> Sql:
        """Text that is compared letter by letter, whatever the column's collation."""
        return exp.Collate(this=cast(stored, "TEXT"), expression=exp.Identifier(this="C", quoted=True))

    def is_unusual(self, text: Sql) -> Sql:
        """Whether it has anything but printable ASCII."""
        return exp.RegexpLike(this=text, expression=exp.Literal.string("[^ -~]"))

    def iso_time(self, text: Sql, let: Let) -> Sql:
        """ISO text in a form that the database reads rightly, or else NULL. It would guess at other text."""
        in_microseconds = call("REGEXP_REPLACE", text, "([.][0-9]{6})[0-9]+", "\\1")  # cut, not rounded
        tidy = call("REGEXP_REPLACE", in_microseconds, " ([Z+-])", "\\1")
        is_iso = exp.RegexpLike(this=text, expression=exp.Literal.string(_ISO_TIME))
        return case((op("and", is_iso, op(">", text, "0001")), tidy))

    def without_offset(self, time: Sql) -> Sql:
        return call("REGEXP_REPLACE", time, _OFFSET, "\\1")

    def microseconds(self, time: Sql, clock: Sql, instant: bool) -> Sql:
        """Since 1970, of an ISO `time` whose text without any offset is `clock`."""
        local = self._epoch(cast(clock, "TIMESTAMP"))
        if not instant:
            return local
        return case((op("==", time, clock), local), otherwise=self._epoch(cast(time, "TIMESTAMPTZ")))

    def _epoch(self, timestamp: Sql) -> Sql:
        return op("*", exp.Extract(this=exp.Var(this="EPOCH"), expression=timestamp), 1_000_000)

    def calendar(self, part: str, day: Sql) -> Sql:
        """The month, year or day of the year of a whole number of days since 1970."""
        return call(
            "DATE_PART", part.replace("dayofyear", "doy"), op("+", cast("1970-01-01", "DATE"), cast(day, "INTEGER"))
        )


class DuckDb(SqlDialect):
    name = "duckdb"
    double = "DOUBLE"
    types: ClassVar = {
        "text": ("VARCHAR", "ENUM"),
        "single": ("FLOAT",),
        "float": ("FLOAT", "DOUBLE"),
        "decimal": ("DECIMAL",),
        "duration": ("INTERVAL",),
        "time": ("TIME", "TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS", "TIMESTAMP WITH TIME ZONE"),
    }

    def _has_type(self, stored: Sql, names: list[str]) -> Sql:
        return among(call("SPLIT_PART", call("TYPEOF", stored), "(", 1), names)

    def _digits(self, value: float) -> str:
        """Without an exponent it would be a DECIMAL."""
        return repr(value) if "e" in repr(value) else f"{value!r}e0"

    def _epoch(self, timestamp: Sql) -> Sql:
        return call("EPOCH_US", timestamp)


class Postgres(SqlDialect):
    """A literal is NUMERIC, and becomes the nearest double on meeting one."""

    name = "postgres"
    double = "FLOAT8"
    types: ClassVar = {
        "text": ("text", "varchar", "bpchar"),
        "boolean": ("boolean",),
        "single": ("real",),
        "float": ("real", "float8"),
        "decimal": ("numeric",),
        "duration": ("interval",),
        "time": ("time", "timestamp", "timestamptz"),
    }
    fence: ClassVar = {"offset": 0}
    width = 1600
    bound = 1e100  # so that two values and a coefficient can be multiplied

    def _has_type(self, stored: Sql, names: list[str]) -> Sql:
        """COALESCE gives a domain's base type."""
        return among(call("PG_TYPEOF", call("COALESCE", stored, NULL)), [cast(name, "REGTYPE") for name in names])

    def _double(self, stored: Sql) -> Sql:
        """By way of text, as a cast that some type lacks is refused even in a branch that is not taken."""
        text = cast(stored, "TEXT")
        return case(
            (self.is_stored_as(stored, "boolean"), cast(op("==", text, "true"), "INTEGER")),
            (self.is_stored_as(stored, "single"), cast(text, "REAL")),
            otherwise=cast(text, self.double),
        )

    def log(self, function: str, value: Sql) -> Sql:
        if function == "log2":
            return op("/", call("LN", value), self.number(math.log(2)))
        return super().log(function, value)


class Sqlite(SqlDialect):
    """It has no NaN, arrays, regular expressions or type for times."""

    name = "sqlite"
    double = "REAL"
    types: ClassVar = {"text": ("text",), "float": ("real",)}
    fence: ClassVar = {"limit": -1, "offset": 0}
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

    def pick(self, slot: Sql, values: Collection[float]) -> Sql:
        branches = list(enumerate(map(self.number, values), 1))
        starts = range(0, len(values), 12)
        return search(slot, [at + 1 for at in starts[1:]], [case(*branches[at : at + 12], of=slot) for at in starts])

    def to_text(self, stored: Sql) -> Sql:
        return cast(stored, "TEXT")

    def is_unusual(self, text: Sql) -> Sql:
        return op("glob", text, "*[^ -~]*")

    def iso_time(self, text: Sql, let: Let) -> Sql:
        """It needs two digits in each field and `+05:30` as an offset, and takes 30 February for a day in March."""
        for start in (5, 8, 11):
            before = call("SUBSTR", text, 1, start)
            rest = call("SUBSTR", text, start + 1)
            is_short = op("glob", op("||", rest, " "), "[0-9][^0-9]*")
            text = let(case((is_short, op("||", before, "0", rest)), otherwise=text))
        with_colon = op("||", without_last(text, 2), ":", call("SUBSTR", text, -2))
        in_hours = (op("glob", text, "*:*[+-][0-9][0-9]"), op("||", text, ":00"))
        text = let(case(in_hours, (op("glob", text, "*:*[+-][0-9][0-9][0-9][0-9]"), with_colon), otherwise=text))
        exists = op("==", call("DATE", call("SUBSTR", text, 1, 16), "+0 days"), call("SUBSTR", text, 1, 10))
        return case((op("and", known(call("DATE", text)), exists, op(">", text, "0001")), text))

    def without_offset(self, time: Sql) -> Sql:
        zoned = op("glob", time, "*:*[+-][0-9][0-9]:[0-9][0-9]")
        return case((zoned, without_last(time, 6)), otherwise=time)

    def microseconds(self, time: Sql, clock: Sql, instant: bool) -> Sql:
        """Its functions keep only milliseconds, so the fraction of a second is read apart."""
        seconds = call("STRFTIME", "%s", call("SUBSTR", clock, 1, 19))
        offset = op("-", call("STRFTIME", "%s", clock), call("STRFTIME", "%s", time))
        fraction = call("ROUND", op("*", cast(call("SUBSTR", clock, 20, 7), self.double), 1_000_000))
        return op("+", op("*", op("-", seconds, offset) if instant else seconds, 1_000_000), fraction)

    def calendar(self, part: str, day: Sql) -> Sql:
        field = {"month": "%m", "year": "%Y", "dayofyear": "%j"}[part]
        return cast(call("STRFTIME", field, op("*", day, 86_400), "unixepoch"), self.double)


DIALECTS = {"duckdb": DuckDb, "sqlite": Sqlite, "postgres": Postgres, "postgresql": Postgres}


def dialect_named(name: str) -> SqlDialect:
    if not isinstance(name, str) or name.lower() not in DIALECTS:
        raise OptionError(f"There is no SQL for the dialect {name!r}. Choose duckdb, sqlite or postgres.")
    return DIALECTS[name.lower()]()
