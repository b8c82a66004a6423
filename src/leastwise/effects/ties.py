"""Levels that another column determines, such as "No internet service" in a column on backups."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from leastwise.runtime.arrays import group_sums
from leastwise.tables.excerpt import Excerpt

LEAST_ROWS, MOST_LEVELS = 10, 50


class Tie(NamedTuple):
    """A level of the `owner` that has the same rows as one level of each of the `members`."""

    owner: str
    members: list[str]
    row: int
    """One of them."""


def find_ties(table: Excerpt, names: Iterable[str]) -> list[Tie]:
    """The column with the fewest levels owns a tie, and then the one with the shortest name for it."""
    tickets = np.random.default_rng(0).random(table.rows)
    alike = defaultdict(list)
    for name in names:
        codes, labels, _ = table.codes(name)
        used, first, places, counts = np.unique(codes, True, True, True)
        totals = group_sums(places, tickets)
        for place in np.flatnonzero((counts >= LEAST_ROWS) & (len(used) <= MOST_LEVELS)):
            label = labels[used[place]] if used[place] >= 0 else ""
            alike[totals[place], first[place]].append((len(used), len(label), name))
    ties: list[Tie] = []
    for (_, row), columns in alike.items():
        (*_, owner), *others = sorted(columns, key=lambda column: column[:2])
        taken = {name for tie in ties for name in (tie.owner, *tie.members)}
        members = [name for levels, _, name in others if levels > 2 and name not in taken]
        if members and not any(owner in tie.members for tie in ties):
            ties.append(Tie(owner, members, row))
    return ties
