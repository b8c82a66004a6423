"""The user's penalty factors and bounds, as one number for each of a model's columns."""

import difflib
from collections.abc import Mapping
from typing import Any

import numpy as np

from leastwise.errors import OptionError
from leastwise.features.columns import GAP, Columns
from leastwise.formula import columns_of
from leastwise.runtime.arrays import Floats
from leastwise.selection.methods import Penalised
from leastwise.selection.training import Training
from leastwise.solvers.problem import Penalty


def read_penalty(method: Penalised, columns: Columns, standardize: bool) -> Penalty:
    """Bounds stay in the data's units here."""
    bounds: Any = (None, None) if method.bounds is None else method.bounds
    try:
        if isinstance(bounds, Mapping):
            bounds = [{term: pair[side] for term, pair in bounds.items()} for side in range(2)]
        least, most = bounds
    except (TypeError, ValueError, IndexError):
        raise OptionError("bounds must be a pair (low, high), such as (0, None) for a non-negative fit.") from None
    factor = _by_column(method.penalty_factor, columns, 1.0, "penalty_factor")
    low, high = _by_column(least, columns, -np.inf, "bounds"), _by_column(most, columns, np.inf, "bounds")
    if not (np.isfinite(factor) & (factor >= 0)).all():
        raise OptionError("penalty_factor must be finite and not negative. Use 0 to leave a term unpenalised.")
    if (empty := ~(low <= high) | (low == np.inf) | (high == -np.inf)).any():
        raise OptionError(f"The bounds on {columns.names[empty.argmax()]} allow no value. Give (low, high) in order.")
    for at, _ in columns.polys if standardize else ():
        if np.isfinite(low[at]).any() or np.isfinite(high[at]).any():
            term = columns.term_names[columns.term[at.start]]
            raise OptionError(f"bounds on {term} apply to its plain powers, so they need standardize=False.")
    return Penalty(factor, low, high)


def scaled_penalty(penalty: Penalty, training: Training) -> Penalty:
    if penalty.bounded:
        scale = np.where(training.scale > 0, training.scale, 1.0)
        penalty = Penalty(penalty.factor, penalty.low / scale, penalty.high / scale)
    return penalty if training.order is None else penalty.take(training.order)


def _by_column(given: Any, columns: Columns, default: float, option: str) -> Floats:
    values = np.full(columns.count, default)
    if given is None:
        return values
    if isinstance(given, Mapping):
        places = _places(columns)
        for name in sorted(given, key=lambda name: -len(places.get(_squeezed(name), ()))):  # a column beats its term
            if _squeezed(name) not in places:
                near = difflib.get_close_matches(str(name), [*columns.term_names, *columns.names], 3, 0.5)
                hint = ", ".join(dict.fromkeys(near or columns.term_names[:5]))
                raise OptionError(f"{option} names {name!r}, which is not a term of the model. Use names like {hint}.")
            values[places[_squeezed(name)]] = _numbers([given[name]], default, option)[0]
        return values
    vector = _numbers([given] if np.ndim(given) == 0 else given, default, option)
    if np.ndim(given) == 0 or len(vector) == columns.count:
        values[:] = vector
    elif len(vector) == columns.term_count:
        values[columns.role != GAP] = vector[columns.term[columns.role != GAP]]
    else:
        raise OptionError(
            f"{option} has {len(vector)} values, and the model has {columns.count} columns. "
            "Give one for each, or a dict by term."
        )
    return values


def _numbers(given: Any, default: float, option: str) -> Floats:
    try:
        return np.array([default if value is None else float(value) for value in given])
    except (TypeError, ValueError):
        raise OptionError(f"{option} takes numbers: a vector of them, or a dict by term.") from None


def _squeezed(name: Any) -> str:
    return str(name).replace(" ", "").replace("`", "")


def _places(columns: Columns) -> dict[str, list[int]]:
    """The columns that each name stands for: a column, a term, or the one table column that a term is made from."""
    by_term: dict[str, list[int]] = {}
    for place in np.flatnonzero(columns.role != GAP).tolist():
        by_term.setdefault(_squeezed(columns.term_names[columns.term[place]]), []).append(place)
    by_source: dict[str, list[int]] = {}
    for span in columns.spans:
        if len(span.term) == 1 and len(sources := columns_of(span.term[0])) == 1:
            by_source.setdefault(_squeezed(sources[0]), []).extend(range(span.at.start, span.at.stop))
    return by_source | {_squeezed(name): [place] for place, name in enumerate(columns.names)} | by_term
