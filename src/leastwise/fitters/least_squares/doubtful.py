"""Solve again, from a square root of the problem, the settings that a solver could not vouch for.

The Gram matrix squares the condition number. A square root comes from the rows, or from moments in double-double.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from leastwise.fitters.fold import Fold
from leastwise.runtime.arrays import Floats
from leastwise.runtime.double import Double
from leastwise.solvers.direct.root import Root, root_of_moments, root_of_rows
from leastwise.solvers.problem import Gram, Path

TOO_FEW_DIGITS = (
    "The columns are so nearly dependent that the fit may be far from its minimum, and more digits cannot be had from "
    "a scan or from a table this large. Use a larger alpha, fewer components or fewer columns."
)


def exact_moments(fold: Fold, target: int) -> tuple[Double, Floats]:
    """[G c; c' y'Wy] for one target, and the rounding of its columns."""
    assert fold.exact is not None
    chosen = np.append(np.arange(fold.columns.count), fold.columns.count + target)
    return fold.exact.take(chosen, 0).take(chosen, 1), fold.noise[chosen]


def root_of(fold: Fold, target: int) -> Root | None:
    """One target's square root. None for moments in double precision, and for rows too large to copy."""
    problem = fold.problem.by_target()[target]
    if (key := ("root", target)) not in fold.problem.cache:
        if not isinstance(problem, Gram):
            fold.problem.cache[key] = root_of_rows(problem)
        elif fold.exact is not None:
            fold.problem.cache[key] = root_of_moments(*exact_moments(fold, target), fold.active)
    return fold.problem.cache.get(key)


def from_root(fold: Fold, solve: Callable[[Root, Floats], Path], target: int, values: Floats) -> Path | None:
    root = root_of(fold, target)
    return None if root is None else solve(root, values)


def resolved(fold: Fold, path: Path, values: Floats, again: Callable[[int, Floats], Path | None]) -> Path | None:
    """Replace the doubtful solutions in `path` by those of `again(target, values)`, or warn if that gives none.

    None if there are doubts and the fold can still be summed in double-double.
    """
    if path.doubtful is None:
        return path
    if fold.refinable:
        return None
    parts = []
    for target, doubtful in enumerate(path.doubtful.reshape(-1, len(values))):
        own = path.take(target * len(values) + np.arange(len(values)))
        if doubtful.any():
            better = again(target, values[doubtful])
            own = replace(own, warning=own.warning or TOO_FEW_DIGITS) if better is None else own.amended(better)
        parts.append(own)
    return Path.joined(parts)
