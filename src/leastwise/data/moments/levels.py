"""Give two scans the levels that one scan of both tables would have had.

Whether `A` and `a`, or `1` and `01`, are one level depends on all of a column's labels, so either scan may have decided
otherwise. Its levels are then renamed or merged, which is a linear map of its moments. They cannot be split.
"""

from collections.abc import Mapping
from copy import copy

import numpy as np
from msgspec.structs import replace

from leastwise.data.checks.comparisons import compared_levels
from leastwise.data.moments.moments import Moments
from leastwise.designs.encoder import Encoder
from leastwise.designs.evaluator import Evaluator
from leastwise.designs.spec import categories
from leastwise.errors import DataError
from leastwise.formula.terms import Category, Column, Factor
from leastwise.tables import ColumnType, level_key
from leastwise.tables.kinds.levels import find_codes


def _column(factor: Factor) -> str | None:
    match factor:
        case Category(Column(name)):
            return name
    return None


def joint_types(first: Encoder, second: Encoder) -> dict[str, ColumnType]:
    types = dict(first.types)
    others = second.types
    for name in types.keys() & others.keys():
        ours = types[name]
        theirs = others[name]
        order, na = (tuple(dict.fromkeys(pair)) for pair in (ours.order + theirs.order, ours.na + theirs.na))
        types[name] = replace(ours, order=order, na=na, widths=ours.widths and theirs.widths)
    labels: dict[str, set[str]] = {}
    for encoder in (first, second):
        for factor, spellings in encoder.spellings.items():
            if (column := _column(factor)) is not None and types[column].kind == "category":
                labels.setdefault(column, set()).update(*spellings.values())
    for name, own in labels.items():
        cased, padded = find_codes(own)
        types[name] = replace(types[name], cased=cased, padded=padded)
    return types


def with_types(moments: Moments, types: Mapping[str, ColumnType]) -> Moments:
    """The moments that reading the same rows with these types would have given."""
    old = moments.encoder
    encoder = moments.encoder.fresh()
    before = old.types
    encoder.evaluator = Evaluator(types, old.evaluator.functions, old.evaluator.bases)
    for name, _ in compared_levels((*encoder.derived, *encoder.coded, *encoder.targets), before):
        if (before[name].cased, before[name].padded) != (types[name].cased, types[name].padded):
            raise _cannot_add(name)

    renamed = copy(old)
    renamed.spellings = {factor: {} for factor in old.spellings}
    new_keys: dict[tuple[Factor, str | None], str] = {}
    for factor, spellings in old.spellings.items():
        column = _column(factor)
        for key, labels in spellings.items():
            new, *others = {key} if column is None else {level_key(label, types[column]) for label in labels}
            if others:
                raise _cannot_add(column or "")
            new_keys[factor, key] = new
            renamed.spellings[factor][new] = renamed.spellings[factor].get(new, frozenset()) | labels
    renamed.levels = {term: {} for term in old.levels}

    encoder, places = encoder.merge(renamed)
    for term, levels in old.levels.items():
        count = encoder.coded[term]
        for level, first in levels.items():
            new_level = tuple(map(new_keys.get, zip(categories(term), level, strict=True)))
            places[first : first + count] = encoder.number(encoder.levels[term], new_level, count) + np.arange(count)
    return Moments(encoder, moments.shift, _summed_into(moments.gram, places, encoder.size), moments.counts)


def _summed_into(gram: np.ndarray, places: np.ndarray, size: int) -> np.ndarray:
    """P' M P for each cell, where P sends raw column i to places[i]."""
    from scipy.sparse import csr_array

    move = csr_array((np.ones(len(places)), (places, np.arange(len(places)))), (size, len(places)))
    return np.stack([move @ (move @ matrix).T for matrix in gram])


def _cannot_add(name: str) -> DataError:
    return DataError(
        f"Together these tables show that letter case or padding zeros tell the levels of {name!r} apart, but one scan "
        "has merged such levels. Scan the files together, or scan first a table that holds the levels apart."
    )
