"""The table's columns, read as the types that the model knows them by."""

import datetime
import math
from collections.abc import Mapping, Sequence
from functools import cache

from leastwise.results.sql.dialects import MICROSECONDS
from leastwise.results.sql.labels import key_of, label_of, unmarked_number
from leastwise.results.sql.nodes import NULL, Sql, among, call, case, cast, is_null, known, op
from leastwise.results.sql.steps import SqlSteps, stored_column
from leastwise.tables import ColumnType, spell_level
from leastwise.tables.kinds.numerals import GAPS, TRUTH, is_plain, read_number
from leastwise.tables.kinds.stored import date_days

GAP_WORDS = ("", *sorted(GAPS))
_BITS = TRUTH | {"1": 1.0, "1.0": 1.0, "0": 0.0, "0.0": 0.0}


class SqlInputs:
    def __init__(self, steps: SqlSteps, types: Mapping[str, ColumnType]) -> None:
        self.steps = steps
        self.dialect = steps.dialect
        self.types = types
        self.readable: list[Sql] = []
        """Conditions that fail where a cell is neither a value nor a gap."""
        self.calendar = cache(self._calendar)
        self._number = cache(self._read_number)
        self._key = cache(lambda name, *keys: key_of(steps, stored_column(name), types[name], keys))

    def number(self, name: str, on_clock: bool = False) -> Sql:
        """A double, or NULL at a gap. A date is in days since 1970, of its instant or `on_clock`."""
        type = self.types[name]
        return self._number(name, on_clock and type.kind == "date" and type.clock == "local")

    def _read_number(self, name: str, on_clock: bool) -> Sql:
        kind = self.types[name].kind
        if kind == "date":
            return self._days(name, on_clock)
        return self._bit(name) if kind == "boolean" else self._double(name)

    def gap(self, name: str) -> Sql:
        """Whether the column is missing."""
        return is_null(self._key(name) if self.types[name].kind == "category" else self.number(name))

    def level(self, name: str, keys: Sequence[str]) -> tuple[Sql, list[Sql]]:
        """What identifies the column's level, and its value for each of these keys."""
        type = self.types[name]
        if type.kind == "category":
            holdable = [NULL if "\0" in key and self.dialect.name == "postgres" else key for key in keys]
            return self._key(name, *keys), holdable
        if type.kind == "date":
            return self.number(name, True), [self.moment(datetime.datetime.fromisoformat(key)) for key in keys]
        values = [_BITS.get(key) if type.kind == "boolean" else read_number(key, ".") for key in keys]
        numbers = [NULL if value is None else self.dialect.number(value) for value in values]
        if not any(value is not None and 2**53 <= abs(value) < math.inf for value in values):
            return self.number(name), numbers
        # A double cannot tell long identifiers apart, so those go by their digits.
        number = self.number(name)
        digits = self._key(name, *keys)
        is_long = op(">=", call("ABS", number), self.dialect.number(2.0**53))
        is_identifier = op("and", is_long, op("==", call("LTRIM", digits, "-0123456789"), ""))
        exact = [(own, key) for own, value, key in zip(numbers, values, keys, strict=True) if spell_level(value) == key]
        level = case((is_identifier, digits), (known(number), case(*exact, of=number, otherwise="")))
        return self.steps.let(level), list(keys)

    def moment(self, time: datetime.datetime, on_clock: bool = True) -> Sql:
        return self.dialect.number(date_days(time, local=on_clock))

    def _calendar(self, name: str, part: str) -> Sql:
        """As `calendar_numbers` gives it."""
        clock = self.number(name, True)
        number = self.dialect.number
        day = call("FLOOR", clock)
        if part == "hour":  # to the nearest millisecond first
            hours = op("/", op("+", op("*", op("-", clock, day), 86_400_000), number(0.5)), 3_600_000)
            value = case((op(">=", hours, 23), 23), otherwise=call("FLOOR", hours))
        elif part == "time":
            value = op("/", call("FLOOR", op("+", op("*", op("-", clock, day), 86_400), number(0.5))), 3600)
        elif part == "weekday":
            value = op("-", op("+", day, 4), op("*", 7, call("FLOOR", op("/", op("+", day, 3), number(7)))))
        else:
            value = self.dialect.calendar(part, day)
        return self.steps.let(cast(value, self.dialect.double))

    def _word(self, name: str, text: Sql) -> Sql:
        """A name for a cell's text, trimmed, or NULL at one of the model's marks."""
        word = call("TRIM", text)
        marks = self.types[name].na
        return self.steps.let(case((among(word, marks), NULL), otherwise=word) if marks else word)

    def _checked(self, word: Sql, value: Sql) -> Sql:
        """A cell that could not be read must not pass for a gap, and be filled."""
        value = self.steps.let(value)
        self.readable.append(op("or", known(value), among(call("LOWER", call("COALESCE", word, "")), GAP_WORDS)))
        return value

    def _double(self, name: str) -> Sql:
        type = self.types[name]
        stored = stored_column(name)
        text = self.dialect.to_text(stored)
        value = self.dialect.to_number(stored)
        if words := [mark for mark in type.na if not is_plain(mark)]:
            value = case((among(call("TRIM", text), words), NULL), otherwise=value)
        if type.decimal == ",":  # the text 1.500 would be misread
            value = case((self.dialect.is_stored_as(stored, "text"), NULL), otherwise=value)
        if type.decimal == "," or not self.dialect.strict_casts:
            value = self._checked(self._word(name, text), value)
        return unmarked_number(self.steps, stored, value, type.na)

    def _bit(self, name: str) -> Sql:
        """By way of text, which suits booleans, numbers and words alike."""
        word = self._word(name, label_of(self.steps, stored_column(name), ["0", "1"], self.types[name].na))
        bits = [(among(call("LOWER", word), [spelt for spelt in _BITS if _BITS[spelt] == bit]), bit) for bit in (0, 1)]
        return self._checked(word, cast(case(*bits), self.dialect.double))

    def _days(self, name: str, on_clock: bool) -> Sql:
        """By way of ISO text, which shows whether there is a zone."""
        type = self.types[name]
        stored = stored_column(name)
        word = text = self._word(name, self.dialect.to_text(stored))
        if type.na and not (type.date_format and self.dialect.name == "sqlite"):  # a stored time has its own spelling
            word = self._word(name, label_of(self.steps, stored, type.na, ()))
        time = self.steps.let(case((known(word), self.dialect.iso_time(text, self.steps.let))))
        clock = self.steps.let(self.dialect.without_offset(time))
        elapsed = cast(self.dialect.microseconds(time, clock, not on_clock), self.dialect.double)
        return self._checked(word, op("/", elapsed, self.dialect.number(MICROSECONDS)))
