"""Numbers, truth values and gaps as people write them in a cell."""

import re
from collections.abc import Iterable

import numpy as np
from numpy.typing import DTypeLike

_GAP_WORDS = r"""
    na n/a n.a. n.a nan -nan nat null none nil missing ? . .. ... - -- --- – — − \n <na> <null> (null) (blank)
    #n/a #na #div/0! #value! #ref! #num! #name? #null! #spill! #calc! #field! #blocked! #connect! #busy! #unknown!
    #getting_data #external! #python! #timeout! #error!
"""
GAPS = frozenset(_GAP_WORDS.split())
TRUTH = {"true": 1.0, "t": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "f": 0.0, "no": 0.0, "n": 0.0}

_PLAIN = re.compile(r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)", re.IGNORECASE)
_MONEY = r"(?:(?:US|R|A|C|NZ|HK)?\$|[¢£¥\u20a0-\u20bf]|USD|EUR|GBP|CHF|JPY)"
_DRESSED = re.compile(
    rf"(?P<before>(?:[-+(]|{_MONEY}|\s){{0,5}})(?P<digits>[0-9.,](?:[0-9.,'’\s]*[0-9.,])?)"
    rf"(?:[eE](?P<exponent>[+-]?[0-9]{{1,4}}))?(?P<after>(?:[-)%]|{_MONEY}|\s){{0,5}})"
)
_CURRENCIES = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥"}
_SIGNS = {("", ""): "", ("+", ""): "", ("-", ""): "-", ("", "-"): "-", ("(", ")"): "-"}
_TYPOGRAPHY = str.maketrans("−–‒‑‐－＋．，％０１２３４５６７８９", "------+.,%0123456789")


def _digits(mark: str, grouping: str) -> re.Pattern[str]:
    """Whole part and fraction. Groups are of three digits, or of two before the last as in India."""
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{grouping}'’\s][0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}"
    return re.compile(rf"(?=.*[0-9])({grouped}|[0-9]*)(?:[{mark}]([0-9]*))?")


_DIGITS = {".": _digits(".", ","), ",": _digits(",", ".")}


def is_gap(cell: str) -> bool:
    """Whether a trimmed cell stands for no value, in a column of numbers or dates."""
    return not cell or cell.lower() in GAPS


def read_number(cell: str, decimal: str) -> float | None:
    """The number in a trimmed cell. With no `decimal` mark, only a cell that can be read one way has a value."""
    if not decimal:
        point, comma = read_number(cell, "."), read_number(cell, ",")
        if point is None:
            return comma
        return point if comma in (None, point) else None
    if len(cell) > 400:
        return None
    if _PLAIN.fullmatch(cell) and (decimal == "." or "." not in cell):
        return float(cell)
    dressed = _DRESSED.fullmatch(cell.translate(_TYPOGRAPHY))
    if dressed is None or not (digits := _DIGITS[decimal].fullmatch(dressed["digits"])):
        return None
    before, after = (re.sub(r"[^-+()]", "", side) for side in dressed.group("before", "after"))
    sign = _SIGNS.get((before, after))
    if sign is None:
        return None
    whole, fraction = digits.groups("")
    exponent = int(dressed["exponent"] or 0)
    if "%" in dressed["after"]:
        exponent -= 2
    return float(f"{sign}0{''.join(filter(str.isdigit, whole))}.{fraction}e{exponent}")


def marked_numbers(na: Iterable[str], dtype: DTypeLike = np.float64) -> list[float]:
    """The values that the `na` marks stand for, in a column stored as `dtype`.

    Single precision is often widened on its way here, so -999.9 always stands for -999.9000244140625 too. A mark that
    rounds to a whole number, as 99999999 does, may meet real values, so that counts only in a narrow column.
    """
    marks = np.array([value for mark in na if (value := read_number(mark, ".")) is not None])
    with np.errstate(all="ignore"):
        single = marks.astype(np.float32)
        unmistakable = single[(single % 1 != 0) | (np.abs(single) >= 2.0**53)]
        rounded = np.append(unmistakable, marks.astype(dtype if np.dtype(dtype).kind == "f" else float))
    return sorted({*marks.tolist(), *rounded[np.isfinite(rounded) & (rounded != 0)].tolist()})


def is_plain(cell: str) -> bool:
    """Whether a number is written as any program reads it."""
    return bool(_PLAIN.fullmatch(cell))


def read_either_mark(cell: str) -> float | None:
    """The number in a trimmed cell with a decimal point, or else with a decimal comma."""
    value = read_number(cell, ".")
    return read_number(cell, ",") if value is None else value


def is_number(cell: str) -> bool:
    return read_either_mark(cell) is not None


def currency(cell: str) -> str:
    """The currency of a number, spelt one way, or "" if it has none."""
    found = re.search(_MONEY, cell)
    return _CURRENCIES.get(found[0], found[0]) if found else ""


def marks_shown(cells: Iterable[str]) -> list[str]:
    """The decimal marks that these cells prove, in order of appearance. `1,5` proves one; `1,234` does not."""
    marks: list[str] = []
    for cell in cells:
        if "," in cell or "." in cell:
            fits = [mark for mark in ".," if read_number(cell.strip(), mark) is not None]
            if len(fits) == 1 and fits[0] not in marks:
                marks += fits
    return marks
