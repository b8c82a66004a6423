"""`spell_level` and `level_key` in SQL, for the levels of one model.

Each database has its own way to write a stored number, boolean or time as text. They also differ in what they know of
Unicode, and SQLite knows nothing. So each character that could be a spelling of part of a known level is replaced by
name, and the database lowers the case of ASCII.
"""

import re
import string
import unicodedata
from collections.abc import Collection
from functools import cache

import numpy as np

from leastwise.results.sql.dialects import SqlDialect
from leastwise.results.sql.nodes import NULL, Sql, among, call, case, cast, is_null, op, without_last
from leastwise.results.sql.steps import SqlSteps
from leastwise.tables import ColumnType, level_key, spell_level
from leastwise.tables.kinds.numerals import is_plain, marked_numbers

NESTED_CALLS = 12
"""SQLite's parser has a stack of 100."""
_MARK = "\x1f"
"""It counts as a space, so none is left by the time that it is used."""
_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}|[0-9]{2}:[0-9]{2}:")
_STORED_DATE = re.compile(r"[0-9-]{10}( (?!00:00:00$)[0-9:]{8}([.][0-9]{6}|[.][0-9]{9})?)?")


def label_of(steps: SqlSteps, stored: Sql, labels: Collection[str], na: Collection[str]) -> Sql:
    """A name for a cell as `predict` spells it. It is exact for these `labels`, and empty for NaN or a marked number.

    SQLite has no booleans or times, so its 1, 0 and ISO text count as those if the `labels` show that they are.
    """
    dialect = steps.dialect
    text = dialect.to_text(stored)
    if numbers := list(filter(is_plain, labels)):
        label = _number_label(steps, stored, numbers, na)
    else:
        is_nan = op("and", dialect.is_stored_as(stored, "float", "decimal"), among(text, ["nan", "-nan", "NaN"]))
        label = steps.let(case((is_nan, ""), otherwise=text))
    if dialect.name == "sqlite" and {"true", "false"} & set(labels) and not {"1", "0"} & set(labels):
        label = steps.let(case(("1", "true"), ("0", "false"), of=label, otherwise=label))
    if times := list(filter(_TIME.match, labels)):
        is_time = dialect.is_stored_as(stored, "time")
        if dialect.name == "sqlite" and all(map(_STORED_DATE.fullmatch, times)):
            is_time = op("glob", stored, "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9][ T]*")
        label = steps.let(case((steps.let(is_time), _time_label(steps, label, times)), otherwise=label))
    return label


def unmarked_number(steps: SqlSteps, stored: Sql, number: Sql, na: Collection[str]) -> Sql:
    """A name for the `number` that is read from a column, or NULL where it is the value of a mark."""
    dialect = steps.dialect
    number = steps.let(number)
    if not (marks := marked_numbers(na)):
        return number
    is_marked = among(number, map(dialect.number, marks))
    if (narrow := marked_numbers(na, np.float32)) != marks:
        is_single = steps.let(dialect.is_stored_as(stored, "single"))
        is_marked = op("or", is_marked, op("and", is_single, among(number, map(dialect.number, narrow))))
    return steps.let(case((is_marked, NULL), otherwise=number))


def _without_zeros(text: Sql) -> Sql:
    """Less any zeros at the end of its fraction."""
    return case((op("like", text, "%.%"), call("RTRIM", call("RTRIM", text, "0"), ".")), otherwise=text)


def _number_label(steps: SqlSteps, stored: Sql, labels: Collection[str], na: Collection[str]) -> Sql:
    """A whole number has its digits, and a fraction is looked up by its value."""
    dialect = steps.dialect
    text = steps.let(dialect.to_text(stored))
    is_number = dialect.is_stored_as(stored, "float", "decimal", "duration")
    is_decimal = steps.let(dialect.is_stored_as(stored, "decimal"))
    number = unmarked_number(steps, stored, case((is_number, dialect.to_number(stored))), na)
    is_single = dialect.is_stored_as(stored, "float" if dialect.name == "sqlite" else "single")  # SQLite widens them
    is_whole = op("and", op("==", number, call("FLOOR", number)), op("<", call("ABS", number), dialect.number(2.0**63)))
    label = case((is_decimal, _without_zeros(text)), (is_whole, cast(cast(number, "BIGINT"), "TEXT")), otherwise="?")
    if singles := _fractions(dialect, labels, np.float32):
        label = case((steps.let(is_single), case(*singles, of=number, otherwise=label)), otherwise=label)
    label = case(*_fractions(dialect, labels, np.float64), of=number, otherwise=label)
    return steps.let(case((steps.let(is_number), case((is_null(number), ""), otherwise=label)), otherwise=text))


def _fractions(dialect: SqlDialect, labels: Collection[str], precision: type[np.floating]) -> list[tuple[Sql, str]]:
    """The value of each label that a float of this precision can have, apart from whole numbers."""
    with np.errstate(over="ignore"):
        values = {label: precision(label) for label in labels if not label.lstrip("-").isdigit()}
    return [(dialect.number(float(value)), label) for label, value in values.items() if label == spell_level(value)]


def _time_label(steps: SqlSteps, text: Sql, labels: Collection[str]) -> Sql:
    """On its own clock, and with no time of day at midnight."""
    clock = steps.let(call("REPLACE", call("RTRIM", steps.dialect.without_offset(text), "Z"), "T", " "))
    clock = steps.let(_without_zeros(clock))
    padded = [(label.rstrip("0"), label) for label in labels if re.search(r"[.][0-9]{6}$", label)]
    is_midnight = op("like", clock, "% 00:00:00")
    return case((is_midnight, call("SUBSTR", clock, 1, 10)), otherwise=case(*padded, of=clock, otherwise=clock))


@cache
def _respellable() -> list[str]:
    """The characters that a key may spell otherwise, apart from ASCII's capitals."""
    letters = (letter for letter in map(chr, range(0x1F000)) if not " " <= letter <= "~")
    return [c for c in letters if c.isspace() or c.casefold() != c or unicodedata.decomposition(c)]


def _replacements(keys: Collection[str], type: ColumnType) -> dict[str, str]:
    """Single characters come first, and then letters whose accents are written apart."""
    joined = " ".join(["", *keys, ""])
    searched = joined + unicodedata.normalize("NFD", joined)
    letters = set(searched)
    variants = {letter: level_key(letter, type) or " " for letter in _respellable()}
    found = {old: new for old, new in variants.items() if new != old and new[0] in letters and new in searched}
    apart = {}
    for letter in sorted(set(joined)):
        parts = unicodedata.normalize("NFD", letter)
        if len(parts) > 1 and unicodedata.category(parts[-1]).startswith("M"):
            apart[parts] = letter
            if parts[0].isascii() and not type.cased:
                apart[parts[0].upper() + parts[1:]] = letter
    return found | dict(sorted(apart.items(), key=lambda pair: -len(pair[0])))


def _respelt(steps: SqlSteps, label: Sql, replacements: dict[str, str]) -> Sql:
    calls = [("REPLACE", old, new) for old, new in replacements.items()]
    if steps.dialect.translates:
        single = {old: new for old, new in replacements.items() if len(old) == len(new) == 1}
        calls = [("TRANSLATE", "".join(single), "".join(single.values())), *(c for c in calls if c[1] not in single)]
    for start in range(0, len(calls), NESTED_CALLS):
        changed = label
        for function, old, new in calls[start : start + NESTED_CALLS]:
            changed = call(function, changed, old, new)
        label = steps.let(case((steps.dialect.is_unusual(label), changed), otherwise=label))
    return label


def _numeral_key(steps: SqlSteps, label: Sql, padded: bool) -> Sql:
    sign = call("SUBSTR", label, 1, 1)
    body = steps.let(case((among(sign, "+-"), call("SUBSTR", label, 2)), otherwise=label))
    rest = steps.let(call("LTRIM", body, string.digits))
    mark = call("SUBSTR", rest, 1, 1)
    fraction = call("SUBSTR", rest, 2)
    decimal_comma = op("and", op("==", mark, ","), op("!=", call("LENGTH", fraction), 3))
    is_numeral = op(
        "and",
        op("<", call("LENGTH", label), 40),
        op("!=", body, rest),
        op("or", among(mark, ["", "."]), decimal_comma),
        op("==", call("LTRIM", fraction, string.digits), ""),
    )
    if padded:
        return case((op("and", is_numeral, op("==", rest, ".0")), without_last(label, 2)), otherwise=label)
    digits = call("LTRIM", without_last(body, call("LENGTH", rest)), "0")
    key = op(
        "||",
        case(("-", "-"), of=sign, otherwise=""),
        call("COALESCE", call("NULLIF", digits, ""), "0"),
        call("RTRIM", call("RTRIM", op("||", ".", fraction), "0"), "."),
    )
    return case((is_numeral, key), otherwise=label)


def key_of(steps: SqlSteps, stored: Sql, type: ColumnType, keys: Collection[str]) -> Sql:
    """A name for a column's level key, or NULL at a gap. It is exact for every spelling of these `keys`."""
    gaps = sorted({"", *(level_key(mark, type) for mark in type.na)})
    keys = [*keys, *gaps]
    label = call("TRIM", _respelt(steps, label_of(steps, stored, keys, type.na), _replacements(keys, type)))
    if any(" " in key for key in keys):  # of a run of marked spaces, only the first is left
        label = call("REPLACE", call("REPLACE", call("REPLACE", label, " ", " " + _MARK), _MARK + " ", ""), _MARK, "")
    label = steps.let(label if type.cased else call("LOWER", label))
    if any(key.lstrip("+-")[:1].isdigit() for key in keys):
        label = _numeral_key(steps, label, type.padded)
    for gap in gaps:
        label = steps.let(call("NULLIF", label, gap))
    return label
