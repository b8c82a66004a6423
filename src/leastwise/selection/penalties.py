"""The user's penalty factors and bounds, as blocks of a model's columns."""

import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from leastwise.designs.columns import GAP, Columns
from leastwise.errors import OptionError
from leastwise.fitters.penalty import PenaltyBlock, by_column
from leastwise.formula import columns_of
from leastwise.runtime.arrays import Floats, Ints

ByTerm = float | Sequence[float] | np.ndarray | Mapping[str, float] | None


def read_penalty(factors: ByTerm, bounds: Any, columns: Columns, standardize: bool) -> list[PenaltyBlock]:
    try:
        if isinstance(bounds, Mapping):
            bounds = [{term: pair[side] for term, pair in bounds.items()} for side in range(2)]
        least, most = (None, None) if bounds is None else bounds
    except (TypeError, ValueError, IndexError):
        raise OptionError("bounds must be a pair (low, high), such as (0, None) for a non-negative fit.") from None
    blocks = [PenaltyBlock(at, factor=value) for at, value in _runs(factors, columns, 1.0, "penalty_factor")]
    blocks += [PenaltyBlock(at, low=value) for at, value in _runs(least, columns, -np.inf, "bounds")]
    blocks += [PenaltyBlock(at, high=value) for at, value in _runs(most, columns, np.inf, "bounds")]
    if blocks:
        _check(blocks, columns, standardize)
    return blocks


def _check(blocks: Sequence[PenaltyBlock], columns: Columns, standardize: bool) -> None:
    penalty = by_column(blocks, columns.count)
    low, high = penalty.low, penalty.high
    if not (np.isfinite(penalty.factor) & (penalty.factor >= 0)).all():
        raise OptionError("penalty_factor must be finite and not negative. Use 0 to leave a term unpenalised.")
    if (empty := ~(low <= high) | (low == np.inf) | (high == -np.inf)).any():
        raise OptionError(f"The bounds on {columns.names[empty.argmax()]} allow no value. Give (low, high) in order.")
    for at, _ in columns.polys:
        if standardize and (np.isfinite(low[at]).any() or np.isfinite(high[at]).any()):
            term = columns.term_names[columns.term[at.start]]
            raise OptionError(f"bounds on {term} apply to its plain powers, so they need standardize=False.")


def _runs(given: Any, columns: Columns, default: float, option: str) -> Iterator[tuple[slice | Ints, Floats]]:
    """The columns that a setting names, with their values."""
    if given is None:
        return
    if isinstance(given, Mapping):
        places = _places(columns)
        for name in sorted(given, key=lambda name: -len(places.get(_squeezed(name), ()))):  # a column beats its term
            if _squeezed(name) not in places:
                near = difflib.get_close_matches(str(name), [*columns.term_names, *columns.names], 3, 0.5)
                hint = ", ".join(dict.fromkeys(near or columns.term_names[:5]))
                raise OptionError(f"{option} names {name!r}, which is not a term of the model. Use names like {hint}.")
            yield np.array(places[_squeezed(name)], np.intp), _numbers([given[name]], default, option)
        return
    vector = _numbers([given] if np.ndim(given) == 0 else given, default, option)
    if np.ndim(given) == 0 or len(vector) == columns.count:
        yield slice(None), vector
    elif len(vector) == columns.term_count:
        not_gaps = np.flatnonzero(columns.role != GAP)
        yield not_gaps, vector[columns.term[not_gaps]]
    else:
        raise OptionError(
            f"{option} has {len(vector)} values, and the model has {columns.count} columns. "
            "Give one for each, or a dict by term."
        )


def _numbers(given: Iterable[Any], default: float, option: str) -> Floats:
    try:
        return np.array([default if value is None else float(value) for value in given])
    except (TypeError, ValueError):
        raise OptionError(f"{option} takes numbers: a vector of them, or a dict by term.") from None


def _squeezed(name: object) -> str:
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
