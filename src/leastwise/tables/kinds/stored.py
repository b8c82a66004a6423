"""Single values that were stored rather than written: their kind, their value and their spelling."""

import datetime
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastwise.runtime.arrays import Floats
from leastwise.tables.kinds.levels import spell_level
from leastwise.tables.source import Kind

DATES = (datetime.date, np.datetime64)
DURATIONS = (datetime.timedelta, np.timedelta64)
GAP_TYPES = ("NoneType", "NAType", "NaTType", "MaskedConstant")
"""The names of the types that libraries have for a gap."""

_DAY = datetime.timedelta(days=1)
_EPOCH = datetime.datetime(1970, 1, 1)


class Stored(str):
    """The label of a fraction, duration or date that lies among text, and keeps its value however text is read.

    Its letters show no decimal mark: 1.234 is `1234e-3`. It equals no text, so it is never merged with any.
    """

    value: Any
    kind: Kind
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stored) and str(self) == str(other)

    def __ne__(self, other: object) -> bool:
        return not self == other


def _stored(letters: str, value: Any, kind: Kind) -> Stored:
    label = Stored(letters)
    label.value = value
    label.kind = kind
    return label


def any_stored(labels: Iterable[str]) -> bool:
    return Stored in set(map(type, labels))


def as_label(value: Any) -> str:
    """A cell as a label, which is empty for a gap."""
    if type(value) is str:
        return value.strip()
    if isinstance(value, Stored):
        return value
    if type(value).__name__ in GAP_TYPES or (value.is_nan() if isinstance(value, Decimal) else value != value):
        return ""
    if type(value).__name__ == "Period":
        value = value.start_time
    if isinstance(value, DATES):
        zone = value.strftime("%z") if isinstance(value, datetime.datetime) else ""
        return _stored(_spell_clock(value) + zone, value, "date")
    if isinstance(value, DURATIONS):
        value = duration_days(value)
    if isinstance(value, float | np.floating | Decimal) and "." in (spelt := _spell_number(value)):
        negative, digits, exponent = Decimal(spelt).as_tuple()
        sign = "-" if negative else ""
        return _stored(f"{sign}{''.join(map(str, digits))}e{exponent}", value, "number")
    return _spell_number(value).strip()


def shown(label: str) -> str:
    """A label as people write it."""
    if not isinstance(label, Stored):
        return label
    return _spell_number(label.value) if label.kind == "number" else _spell_clock(label.value)


def _spell_number(value: Any) -> str:
    """A decimal is spelt as the equal float or integer is, and otherwise with every digit."""
    if not isinstance(value, Decimal):
        return spell_level(value)
    if np.isfinite(float(value)) and value == value.to_integral_value():
        return str(int(value))
    if float(value) in (0, np.inf, -np.inf) or Decimal(repr(float(value))) == value:
        return spell_level(float(value))
    return format(value, "f").rstrip("0")


def _spell_clock(time: Any) -> str:
    if isinstance(time, np.datetime64) and time != time.astype("datetime64[us]"):
        return str(time).replace("T", " ")
    return spell_level(time.replace(tzinfo=None) if isinstance(time, datetime.datetime) else time)


def in_days(times: NDArray[Any]) -> Floats:
    """Durations in days, or dates in days since 1970, with NaN for gaps."""
    whole = times.astype("datetime64[us]" if times.dtype.kind == "M" else "timedelta64[us]", copy=False)
    days = whole.view("timedelta64[us]") / np.timedelta64(1, "D")
    if np.datetime_data(times.dtype)[0] in ("ns", "ps", "fs", "as"):
        fine = np.flatnonzero((days > -64) & (days < 64))  # beyond that, a double does not resolve a nanosecond
        days[fine] += (times[fine] - whole[fine]) / np.timedelta64(1, "us") / 86_400e6
    return days


def duration_days(duration: Any) -> float:
    duration = duration.to_numpy() if hasattr(duration, "to_numpy") else duration  # pandas keeps nanoseconds
    return duration / _DAY if isinstance(duration, datetime.timedelta) else float(in_days(np.array([duration]))[0])


def date_days(time: Any, local: bool = False) -> float:
    """Days since 1970: of the instant, or on the `local` clock that the time was written in."""
    if isinstance(time, np.datetime64):
        return float(in_days(np.array([time]))[0])
    if not isinstance(time, datetime.datetime):
        return float(time.toordinal() - _EPOCH.toordinal())
    clock = datetime.datetime.combine(time.date(), time.time()) - _EPOCH
    offset = None if local else time.utcoffset()
    return (clock - offset if offset else clock) / _DAY
