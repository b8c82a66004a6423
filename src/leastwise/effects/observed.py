"""The target's own mean along a variable, to set beside its effect."""

from collections.abc import Sequence

import numpy as np

from leastwise.effects.rows import Rows
from leastwise.effects.sweeps import Sweep
from leastwise.families.links import Link
from leastwise.runtime.arrays import Floats, Ints, group_sums

LEAST_ROWS = 5
"""Fewer are pooled with their neighbours, or left out, so that a saved model gives away no row's target."""
DOTS, DOT_ROWS = 30, 20


def _pools(sizes: Ints, ordered: int, least: float) -> Ints:
    """A number for each value. The first `ordered` share one with their neighbours, until they have `least` rows."""
    pools = np.arange(len(sizes))
    first = held = 0
    for place in range(ordered):
        if held >= least and sizes[place:ordered].sum() >= least:
            first, held = place, 0
        pools[place] = first
        held += sizes[place]
    return pools


def observed(sweep: Sweep, rows: Rows, lines: Sequence[Ints], link: Link) -> tuple[Floats, Floats | None]:
    """For each line and value, on the link's scale and centred. A lone line along a number has dots too."""
    count = len(sweep.axis)
    ordered = int(np.count_nonzero(~sweep.axis.gaps)) * sweep.axis.continuous
    summands = rows.weights * np.array([np.ones(len(rows.target)), rows.target, link.mean(rows.offsets), sweep.numbers])

    def pooled(own: Ints, least: float) -> tuple[Floats, Ints]:
        """For each value, its pool's rows, weight, mean and middle; and its pool."""
        places = sweep.places[own]
        pools = _pools(np.bincount(places, minlength=count), ordered, least)
        weight, *totals = (group_sums(pools[places], each[own], count) for each in summands)
        with np.errstate(all="ignore"):
            target, expected, middle = np.divide(totals, weight)
            mean = link.eta(target) - link.eta(expected)
        sizes = np.bincount(pools[places], minlength=count)
        return np.array([sizes, weight, np.where(np.isfinite(mean), mean, np.nan), middle])[:, pools], pools

    wide = [pooled(own, max(len(own) / DOTS if ordered > DOTS else 0, DOT_ROWS)) for own in lines]
    sizes, weights, means, middles = np.hstack([table[:, np.unique(pools)] for table, pools in wide])
    centre = np.nansum(weights * means) / (weights[~np.isnan(means)].sum() or np.nan)
    narrow = (pooled(own, LEAST_ROWS)[0] for own in lines)
    table = np.array([np.where(own[0] >= LEAST_ROWS, own[2] - centre, np.nan) for own in narrow])
    drawn = (sizes >= LEAST_ROWS) & ~np.isnan(middles + means)
    return table, np.array([middles, means - centre])[:, drawn] if ordered and len(lines) == 1 else None
