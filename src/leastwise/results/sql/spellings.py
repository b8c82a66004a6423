"""`level_key` in SQL, for the levels of one model.

Databases differ in what they know of Unicode, and SQLite knows nothing. So each character that could be a spelling
of part of a known level is replaced by name, and the database lowers the case of ASCII.
"""

import string
import unicodedata
from collections.abc import Collection
from functools import cache

from leastwise.results.sql.labels import label_of
from leastwise.results.sql.nodes import Sql, among, call, case, op
from leastwise.results.sql.steps import SqlSteps
from leastwise.tables import ColumnType, level_key

NESTED_CALLS = 12
"""SQLite's parser has a stack of 100."""
_MARK = "\x1f"
"""It counts as a space, so none is left by the time that it is used."""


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
    mark, fraction = call("SUBSTR", rest, 1, 1), call("SUBSTR", rest, 2)
    decimal_comma = op("and", op("==", mark, ","), op("!=", call("LENGTH", fraction), 3))
    is_numeral = op(
        "and",
        op("<", call("LENGTH", label), 40),
        op("!=", body, rest),
        op("or", among(mark, ["", "."]), decimal_comma),
        op("==", call("LTRIM", fraction, string.digits), ""),
    )
    if padded:
        whole = call("SUBSTR", label, 1, op("-", call("LENGTH", label), 2))
        return case((op("and", is_numeral, op("==", rest, ".0")), whole), otherwise=label)
    digits = call("LTRIM", call("SUBSTR", body, 1, op("-", call("LENGTH", body), call("LENGTH", rest))), "0")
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
