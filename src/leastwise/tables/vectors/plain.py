"""Columns from NumPy arrays and Python lists."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastwise.runtime.arrays import Floats
from leastwise.tables.kinds.columns import Column, Labels, Unusable, Values, from_objects, relabel
from leastwise.tables.kinds.stored import DATES, DURATIONS, GAP_TYPES, as_label, date_days, duration_days, in_days

_REAL = (int, float, np.integer, np.floating, Decimal, type(None))
_NESTED = (list, tuple, dict, set, np.ndarray, complex)


def from_numpy(array: NDArray[Any]) -> Column:
    array = unmasked(array)
    kind = array.dtype.kind
    if kind in "fiub":
        return Values(array, "boolean" if kind == "b" else "number")
    if kind == "M":
        return from_times(array)
    if kind == "m":
        return Values(in_days(array))
    return from_list(array.tolist()) if kind in "OUST" else Unusable(f"{array.dtype} values")


def unmasked(array: Any) -> NDArray[Any]:
    """A plain array, with a gap for each value that was masked."""
    values = np.asarray(array)
    if values.dtype.kind == "c" or not np.ma.is_masked(array):
        return values
    if values.dtype.kind in "fMm":
        return np.where(array.mask, values.dtype.type(None), values)  # NaN or NaT
    return np.array(array.tolist(), object)


def from_times(instants: NDArray[Any], clock: NDArray[Any] | None = None) -> Values:
    """A date column. `clock` has the same times as their zone shows them, if they have one."""
    if clock is None:
        return Values(in_days(instants), "date", exact=partial(_fine_times, instants))
    return Values(in_days(instants), "date", in_days(clock), partial(_fine_times, clock))


def _fine_times(times: NDArray[Any]) -> Labels | None:
    if ((times == times.astype("datetime64[ms]")) | np.isnat(times)).all():
        return None
    distinct, codes = np.unique(times, return_inverse=True)
    return relabel(codes, map(as_label, distinct))


def from_integers(rounded: Floats, cells: Callable[[], Sequence[Any]]) -> Values:
    """Integers that became floats to hold their gaps."""
    return Values(rounded, exact=lambda: from_objects(cells()) if (np.abs(rounded) >= 2.0**53).any() else None)


def _all(types: set[type], classes: tuple[type, ...]) -> bool:
    return all(issubclass(each, classes) for each in types)


def from_list(values: Sequence[Any]) -> Column:
    types = set(map(type, values))
    if gaps := {each for each in types if each.__name__ in GAP_TYPES}:
        values = [None if type(value) in gaps else value for value in values]
        types = set(map(type, values))
    if any(issubclass(each, _NESTED) for each in types):
        return Unusable("lists, records or complex numbers")
    if types & {bool, np.bool_} and types <= {bool, np.bool_, type(None)}:
        return Values(np.array(values, np.float64), "boolean")
    if _all(types, _REAL) and np.timedelta64 not in types:
        return _from_numbers(values, types)
    if _all(types, (*DURATIONS, type(None))):
        return Values(np.array([np.nan if value is None else duration_days(value) for value in values]))
    if _all(types, (*DATES, type(None))):
        return _from_dates(values)
    try:
        return from_objects(values)
    except TypeError:
        return Unusable("objects that are neither numbers nor text")


def _from_numbers(values: Sequence[Any], types: set[type]) -> Column:
    array = np.array(values)
    if array.dtype.kind in "iu":
        return Values(array)
    try:
        array = array.astype(np.float64) if array.dtype == object else array
    except OverflowError:
        return Unusable("integers too large for floating point")
    except ValueError:
        return Unusable("signalling NaNs")
    if Decimal in types:
        return Values(array, exact=partial(from_objects, values))
    return from_integers(array, partial(list, values))


def _from_dates(times: Sequence[Any]) -> Values:
    def days(local: bool) -> Floats:
        return np.array([np.nan if time is None else date_days(time, local) for time in times])

    zoned = any(getattr(time, "tzinfo", None) for time in times)
    return Values(days(False), "date", days(True) if zoned else None, partial(from_objects, times))
