"""The table's columns, read as the types that the model knows them by."""

import datetime
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from leastwise.results.sql.nodes import NULL, Sql, among, call, case, cast, is_null, known, op
from leastwise.results.sql.spellings import key_of
from leastwise.results.sql.steps import SqlSteps, stored_column
from leastwise.tables.kinds.numerals import TRUTH, read_number
from leastwise.tables.kinds.stored import date_days
from leastwise.tables.source import ColumnType

MICROSECONDS = 86_400e6
"""In a day."""
GAP_WORDS = ("", "na", "n/a", "nan", "null", "none", "?", ".", "-")
_BITS = TRUTH | {"1": 1.0, "1.0": 1.0, "0": 0.0, "0.0": 0.0}


class SqlInputs:
    def __init__(self, steps: SqlSteps, types: Mapping[str, ColumnType]) -> None:
        self.steps, self.dialect, self.types = steps, steps.dialect, types
        self.readable: list[Sql] = []
        """Conditions that fail where a cell is neither a value nor a gap."""
        self._read: dict[Any, Sql] = {}

    def number(self, name: str, on_clock: bool = False) -> Sql:
        """A double, or NULL at a gap. A date is in days since 1970, of its instant or `on_clock`."""
        type = self.types[name]
        on_clock = on_clock and type.kind == "date" and type.clock == "local"
        if (name, on_clock) not in self._read:
            read = {"date": lambda name: self._days(name, on_clock), "boolean": self._bit}.get(type.kind, self._double)
            self._read[name, on_clock] = read(name)
        return self._read[name, on_clock]

    def gap(self, name: str) -> Sql:
        """Whether the column is missing."""
        return is_null(self._key(name, ()) if self.types[name].kind == "category" else self.number(name))

    def level(self, name: str, keys: Sequence[str]) -> tuple[Sql, list[Sql]]:
        """What identifies the column's level, and its value for each of these keys."""
        type = self.types[name]
        if type.kind == "category":
            holdable = [NULL if "\0" in key and self.dialect.name == "postgres" else key for key in keys]
            return self._key(name, keys), holdable
        if type.kind == "date":
            return self.number(name, True), [self.moment(datetime.datetime.fromisoformat(key)) for key in keys]
        values = [_BITS.get(key) if type.kind == "boolean" else read_number(key, ".") for key in keys]
        if any(value is not None and 2**53 <= abs(value) < 2**63 for value in values):  # identifiers keep every digit
            return self._key(name, keys), list(keys)
        return self.number(name), [NULL if value is None else self.dialect.number(value) for value in values]

    def moment(self, time: datetime.datetime, on_clock: bool = True) -> Sql:
        return self.dialect.number(date_days(time, local=on_clock))

    def calendar(self, name: str, part: str) -> Sql:
        """As `calendar_numbers` gives it."""
        if (name, part) in self._read:
            return self._read[name, part]
        clock, number = self.number(name, True), self.dialect.number
        day = call("FLOOR", clock)
        if part == "hour":  # to the nearest millisecond first
            hours = op("/", op("+", op("*", op("-", clock, day), 86_400_000), number(0.5)), 3_600_000)
            value = case((op(">=", hours, 23), 23), otherwise=call("FLOOR", hours))
        elif part == "weekday":
            value = op("-", op("+", day, 4), op("*", 7, call("FLOOR", op("/", op("+", day, 3), number(7)))))
        else:
            value = self.dialect.calendar(part, day)
        return self._read.setdefault((name, part), self.steps.let(cast(value, self.dialect.double)))

    def _key(self, name: str, keys: Collection[str]) -> Sql:
        if (wanted := (name, frozenset(keys))) not in self._read:
            self._read[wanted] = key_of(self.steps, stored_column(name), self.types[name], keys)
        return self._read[wanted]

    def _text(self, name: str) -> Sql:
        return call("TRIM", self.dialect.to_text(stored_column(name)))

    def _unmarked(self, name: str, value: Sql) -> Sql:
        marks = self.types[name].na
        return case((among(self._text(name), marks), NULL), otherwise=value) if marks else value

    def _checked(self, name: str, value: Sql) -> Sql:
        """A cell that could not be read must not pass for a gap, and be filled."""
        word = call("LOWER", call("COALESCE", self._unmarked(name, self._text(name)), ""))
        value = self.steps.let(value)
        self.readable.append(op("or", known(value), self.steps.let(among(word, GAP_WORDS))))
        return value

    def _double(self, name: str) -> Sql:
        value = self._unmarked(name, self.dialect.to_number(stored_column(name)))
        if not self.dialect.strict_casts:
            value = self._checked(name, value)
        for mark in self.types[name].na:
            if (marked := read_number(mark, ".")) is not None:
                value = call("NULLIF", value, self.dialect.number(marked))
        return self.steps.let(value)

    def _bit(self, name: str) -> Sql:
        """By way of text, which suits booleans, numbers and words alike."""
        word = self.steps.let(call("LOWER", self._unmarked(name, self._text(name))))
        bits = [(among(word, [spelt for spelt in _BITS if _BITS[spelt] == bit]), bit) for bit in (0, 1)]
        return self._checked(name, cast(case(*bits), self.dialect.double))

    def _days(self, name: str, on_clock: bool) -> Sql:
        """By way of ISO text, which shows whether there is a zone. A database would guess at any other form."""
        written = self._text(name)
        time = self.steps.let(self._unmarked(name, case((op("like", written, "____-__-__%"), written))))
        clock = self.steps.let(self.dialect.without_offset(time))
        elapsed = cast(self.dialect.microseconds(time, clock, not on_clock), self.dialect.double)
        return self._checked(name, op("/", elapsed, self.dialect.number(MICROSECONDS)))
