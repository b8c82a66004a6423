"""Which hundred years a column's two-digit years lie in."""

from collections.abc import Iterable

import numpy as np

USUAL_FIRST_YEAR = 1970
"""Where the hundred years begin for Polars."""
OPEN = 0
"""The `first_year` of a column that does not settle it. A two-digit year is then an error."""

_DOUBTFUL = range(40, 70)
"""Years that end a run of birth dates in one century as plausibly as a run of due dates in the next."""


def is_short(format: str) -> bool:
    """Whether a format leaves out the century."""
    return "%C" not in format and any(field in format for field in ("%y", "%-y", "%D", "%x"))


def span_of(years: Iterable[int]) -> tuple[int, int] | None:
    """The first and last year that these two-digit years stand for, or None if that is in doubt.

    On a dial of 100 years, they begin after the widest gap. It must be over half of the dial, or else a quarter of
    it and more than twice any other gap.
    """
    dial = np.unique(list(years))
    gaps = np.diff(dial, append=dial[0] + 100)
    widest = int(gaps.argmax())
    if gaps[widest] <= 50 and (gaps[widest] < 25 or gaps[widest] <= 2 * np.sort(gaps)[-2]):
        return None
    first, last = int(dial[(widest + 1) % len(dial)]), int(dial[widest])
    if first > last:
        return 1900 + first, 2000 + last
    if last in _DOUBTFUL:
        return None
    century = 2000 if last < _DOUBTFUL.start else 1900
    return century + first, century + last


def agrees(span: tuple[int, int], full_years: set[int]) -> bool:
    """Whether a span is also the reading nearest to the years that a column writes in full."""
    if not full_years:
        return True
    first_year = first_year_around(min(full_years), max(full_years))
    return first_year <= span[0] and span[1] < first_year + 100


def first_year_around(first: int, last: int) -> int:
    """Where the hundred years centred on a span begin, so that new data gets the nearest reading."""
    return (first + last + 1) // 2 - 50
