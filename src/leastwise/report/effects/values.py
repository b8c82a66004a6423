"""A curve's values as people write them, and which of them the bulk of the rows have."""

import numpy as np

from leastwise.effects.records import EffectCurve, ValueAxis
from leastwise.report.wording import figure
from leastwise.runtime.arrays import Bools, Floats

DAY = 86_400_000
GAP = "(missing)"
TAIL = 0.01
FEW_ROWS = 10


def as_dates(days: Floats) -> np.ndarray:
    """To the millisecond, with NaT for a gap."""
    dates = np.rint(np.nan_to_num(days) * DAY).astype(np.int64).astype("datetime64[ms]")
    return np.where(np.isnan(days), np.datetime64("NaT", "ms"), dates)


def labels(axis: ValueAxis) -> list[str]:
    if axis.names is not None:
        return [GAP if name is None else name for name in axis.names]
    if axis.kind == "date":
        known = axis.numbers[~axis.gaps]
        is_daily = not (known % 1).any() or np.ptp(known) > 7
        dates = np.datetime_as_string(as_dates(axis.numbers), "D" if is_daily else "m")
        return [GAP if date == "NaT" else date.replace("T", " ") for date in dates.tolist()]
    return [GAP if np.isnan(number) else figure(number, 5) for number in axis.numbers]


def bulk(curve: EffectCurve) -> Bools:
    """Leaves out a number's outer 1% of rows on each side, and a level or gap that very few rows have."""
    rows = curve.rows.sum(axis=0)
    common = rows >= min(FEW_ROWS, rows.sum() / FEW_ROWS, np.sort(rows)[-2:][0])
    if not curve.along.continuous:
        return common
    gaps = curve.along.gaps
    below = np.cumsum(rows * ~gaps)
    central = np.abs(below - rows / 2 - below[-1] / 2) < (0.5 - TAIL) * below[-1]
    return np.where(gaps, common, central | (np.count_nonzero(central & ~gaps) < 2))
