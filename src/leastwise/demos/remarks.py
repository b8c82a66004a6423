"""Words for how a descent went, read from the points that are drawn."""

import numpy as np

from leastwise.solvers.minimize.minimize import Descent

NEAR = 0.025
"""Closer than this to a minimum, a dot looks to be on it."""
DIVERGES = "The step is too large: each jump overshoots further, and the run diverges."
WANDERS = "The step is too large: it wanders, until a jump lands so high that the run diverges."


def _zigzags(points: np.ndarray) -> bool:
    """Whether the last few moves turn back, in any coordinate."""
    moves = np.diff(points[-6:], axis=0)
    return bool((moves[1:] * moves[:-1] < -1e-18).any())


def _ending(run: Descent, bottom: float, name: str) -> str:
    if run.converged:
        return f"It has settled at {name}."
    if np.abs(run.points[-2:] - bottom).max() < NEAR:
        return f"It has all but settled at {name}."
    if not _zigzags(run.points):
        return f"The step is too small: it is still creeping towards {name}."
    if (np.diff(run.values) < 0).all():
        return f"It zigzags, and is still closing in on {name}."
    return "The step is too large: it is still bouncing from side to side."


def on_wells(run: Descent, lowest: float, ridge: float, other: float) -> str:
    """Of a curve with minima at `lowest` and `other`, and a `ridge` between them."""
    if run.value > 100 * abs(run.values[0]):
        return DIVERGES if (np.diff(run.values) > 0).all() else WANDERS
    in_lower = (run.points < ridge) == (lowest < ridge)
    bottom, name = (lowest, "the global minimum") if in_lower[-1] else (other, "a local minimum, not the lowest")
    jumps = np.count_nonzero(np.diff(in_lower))
    journeys = ["", "It jumped into the other valley. ", "It jumped into the other valley and back. "]
    journey = journeys[jumps] if jumps < len(journeys) else "It jumped to and fro between the valleys. "
    return journey + _ending(run, bottom, name)


def on_bowl(run: Descent) -> str:
    """Of a bowl whose bottom is at 0."""
    return DIVERGES if run.value > run.values[0] else _ending(run, 0.0, "the bottom")


def on_saddle(run: Descent) -> str:
    """Of a saddle at 0 that rises along w[0] and falls along w[1]."""
    if run.value > 0:
        return "It is still sliding towards the flat centre, which is no minimum."
    across = run.points[:, 0]
    if across[0] * across[1] < -NEAR:
        how = f"Its zigzags {'widen' if abs(across[-1]) > abs(across[0]) else 'die down'} as it falls"
    elif abs(across[1]) < NEAR:
        how = "It lands on the ridge in one step, and falls"
    else:
        how = f"It slows near the flat centre, then {'falls' if run.value < -1 else 'starts to fall'}"
    return f"{how} down one side. A saddle has no minimum, so the fall never ends."
