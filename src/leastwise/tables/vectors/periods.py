"""pandas periods as Arrow stores them: a count of periods since 1970, and a frequency."""

import json
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastwise.runtime.arrays import Ints

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_UNITS = {"M": "M", "D": "D", "h": "h", "min": "m", "s": "s", "ms": "ms", "us": "us", "ns": "ns"}
_OLD_NAMES = {"A": "Y", "H": "h", "T": "min", "S": "s", "L": "ms", "U": "us", "N": "ns"}


def period_starts(ordinals: Ints, metadata: str) -> NDArray[Any] | None:
    """When each period begins, or None if the frequency is unknown. `Q-MAR` is quarters of a year ending in March."""
    name, _, end = re.sub("^[0-9]+", "", json.loads(metadata)["freq"]).partition("-")
    name = _OLD_NAMES.get(name, name)
    if name in ("Y", "Q"):
        months = ordinals * (12 if name == "Y" else 3) + _MONTHS.index(end or "DEC") - 11
        return months.astype("datetime64[M]")
    if name == "W":
        return (7 * ordinals + _WEEKDAYS.index(end or "SUN") - 10).astype("datetime64[D]")
    if name == "B":
        weeks, days = np.divmod(ordinals + 3, 5)
        return (7 * weeks + days - 3).astype("datetime64[D]")
    return ordinals.astype(f"datetime64[{_UNITS[name]}]") if name in _UNITS else None
