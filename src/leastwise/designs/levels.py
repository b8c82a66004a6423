"""The levels of a category, or of a product of categories, in one batch."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from leastwise.designs.expressions import Calculator
from leastwise.formula import spell_term
from leastwise.formula.terms import Category, Column, DatePart, Factor, Term
from leastwise.runtime.arrays import Bools, Floats, Ints
from leastwise.tables import Batch, Codes, ColumnType, spell_level

Level = tuple[str | None, ...]
"""One key for each category of a term. None is the level of gaps."""
Unseen = dict[str, set[str]]
"""For each term, the labels of levels that fitting never saw."""

CALENDAR = {
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
}


class Levels(NamedTuple):
    codes: Ints
    """Indices into the lists, where -1 is the last entry."""
    keys: list[Level]
    labels: list[Level]

    def occurring(self, rows: np.ndarray | None = None) -> Ints:
        seen = np.zeros(len(self.keys), dtype=bool)
        seen[(self.codes if rows is None else self.codes[rows]).astype(np.intp)] = True
        return np.flatnonzero(seen)

    def note_unseen(self, factors: Term, is_new: Bools, used: Bools | None, unseen: Unseen | None) -> None:
        """Add the labels of the levels that are marked as new, if any of the `used` rows has them."""
        if unseen is not None and is_new.any():
            occurring = self.occurring(used)
            for code in occurring[is_new[occurring]]:
                label = ":".join(label or "(missing)" for label in self.labels[code])
                unseen.setdefault(spell_term(factors), set()).add(label)


def term_levels(factors: Term, batch: Batch, calculator: Calculator) -> Levels:
    """A product's levels are only the combinations that occur, so it never outgrows the rows."""
    levels = []
    for factor in factors:
        codes, labels, keys = factor_codes(factor, batch, calculator)
        levels.append(Levels(codes, list(zip([*keys, None])), list(zip([*labels, None]))))
    return reduce(_combine, levels)


def _combine(first: Levels, second: Levels) -> Levels:
    width = len(second.keys)
    joint = (first.codes % len(first.keys)).astype(np.int64) * width + second.codes % width
    found, codes = distinct(joint, len(first.keys) * width)
    pairs = [divmod(code, width) for code in found.tolist()]
    return Levels(
        codes,
        [first.keys[a] + second.keys[b] for a, b in pairs],
        [first.labels[a] + second.labels[b] for a, b in pairs],
    )


def distinct(codes: Ints, bound: int) -> tuple[Ints, Ints]:
    """The sorted distinct values of codes in range(bound), and each code's place among them."""
    if bound > 4 * len(codes) + 1000:
        return np.unique(codes, return_inverse=True)
    seen = np.zeros(bound, dtype=bool)
    seen[codes] = True
    return np.flatnonzero(seen), (np.cumsum(seen, dtype=np.int32) - 1)[codes]


def factor_codes(factor: Factor, batch: Batch, calculator: Calculator) -> Codes:
    match factor:
        case Category(Column(name)):
            return batch.codes(name)
        case Category(expression):
            return _number_codes(calculator.evaluate(expression, calculator.on_clock(expression, batch)))
    assert isinstance(factor, DatePart)
    numbers = calendar_numbers(factor, batch)
    if factor.part in CALENDAR:
        return Codes(np.nan_to_num(numbers - 1, nan=-1).astype(np.int64), CALENDAR[factor.part], CALENDAR[factor.part])
    return _number_codes(numbers)


def _number_codes(numbers: Floats) -> Codes:
    values, codes = np.unique(numbers, return_inverse=True)
    labels = [spell_level(value) for value in values[~np.isnan(values)].tolist()]
    return Codes(np.where(codes < len(labels), codes, -1), labels, labels)


def calendar_numbers(date: DatePart, batch: Batch) -> Floats:
    """The hour from 0, the weekday from Monday's 1, the month or day of the year from 1, or the year. NaN for a gap."""
    clock = batch.clock(date.name)
    known = np.isfinite(clock)
    clock = np.where(known, clock, 0.0)
    days = np.floor(clock).astype(np.int64)
    numbers: np.ndarray
    if date.part == "hour":
        numbers = hours_of_day(clock)
    elif date.part == "time":
        numbers = np.floor(clock % 1 * 86_400 + 0.5) / 3600
    elif date.part == "dayofyear":
        numbers = days + 1 - days.astype("datetime64[D]").astype("datetime64[Y]").astype("datetime64[D]").astype(int)
    elif date.part == "weekday":
        numbers = (days + 3) % 7 + 1  # 1970 began on a Thursday
    else:
        months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
        numbers = months % 12 + 1 if date.part == "month" else months // 12 + 1970
    return np.where(known, numbers, np.nan)


def hours_of_day(days: Floats) -> Ints:
    """A whole hour is not exact as a fraction of a day, so times are first rounded to the millisecond."""
    return np.minimum(np.rint(days % 1 * 86_400_000).astype(np.int64) // 3_600_000, 23)


def ranks(factor: Factor, labels: Mapping[str, str], types: Mapping[str, ColumnType]) -> dict[str | None, int]:
    """Each key's place: declared order first, then numbers by value, then text, then the level of gaps."""
    declared: Sequence[str] = ()
    match factor:
        case Category(Column(name)):
            declared = types[name].order
        case DatePart(_, part):
            declared = CALENDAR.get(part, ())
    places = {label: place for place, label in enumerate(declared)}

    def order(key: str) -> tuple[int, float, str]:
        label = labels[key]
        is_number = label.removeprefix("-").replace(".", "", 1).isdecimal()
        return places.get(label, len(places)), float(label) if is_number else np.inf, label

    return {key: place for place, key in enumerate([*sorted(labels, key=order), None])}
