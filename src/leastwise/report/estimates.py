"""A model's coefficients as they are shown: each of them, except that a large category takes one line."""

from collections import Counter

from leastwise.report.wording import class_in_term
from leastwise.results.fitted import FittedModel, without_levels

LARGE_CATEGORY = 25
"""In columns."""


class Estimates:
    def __init__(self, model: FittedModel) -> None:
        table = class_in_term(model.coefficients())
        stems = [None if (stem := without_levels(name)) == name else stem for name in table["term"]]
        self.large = {stem: count for stem, count in Counter(stems).items() if stem and count > LARGE_CATEGORY}
        """The categories that are left out of the `rows`, and how many columns each has."""
        self.rows = table.filter([stem not in self.large for stem in stems]).to_dicts()
        self.absorbed = {each.term: each.levels for each in model.account.absorbed if each.columns is None}
        """The categories after the bar, and how many levels each has."""
