"""A model's coefficients as they are shown: each of them, except that a large category takes one line."""

from collections import Counter
from typing import Any, NamedTuple

from leastwise.report.wording import without_levels
from leastwise.results.fitted import FittedModel

LARGE_CATEGORY = 25
"""In columns."""


class Estimates(NamedTuple):
    rows: list[dict[str, Any]]
    """From `model.coefficients()`."""
    large: dict[str, int]
    """The categories that are left out of those, and how many columns each has."""
    absorbed: dict[str, int]
    """The categories after the bar, and how many levels each has."""


def estimates_of(model: FittedModel) -> Estimates:
    table = model.coefficients()
    stems = [None if (stem := without_levels(name)) == name else stem for name in table["term"]]
    large = {stem: count for stem, count in Counter(stems).items() if stem and count > LARGE_CATEGORY}
    absorbed = {each.term: each.levels for each in model.account.absorbed if each.columns is None}
    return Estimates(table.filter([stem not in large for stem in stems]).to_dicts(), large, absorbed)
