"""Levels that a formula names in quotes, as in `I(city == "Oslo")`, must occur in the table."""

import operator
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from leastwise.data.passes import Passes
from leastwise.errors import FormulaError
from leastwise.formula.terms import Column, Expansion, Operation, Text, walk
from leastwise.tables import Batch, ColumnType, count_codes, level_key

SHOWN_LEVELS = 12


def compared_levels(tree: object, types: Mapping[str, ColumnType]) -> Iterator[tuple[str, str]]:
    """Each column that is compared with a quoted level, and that level."""
    for node in walk(tree):
        match node:
            case Operation(_, Column(name), Text(level)) | Operation(_, Text(level), Column(name)):
                if types[name].kind != "date":
                    yield name, level


def _sample_levels(name: str, wanted: str, batch: Batch) -> dict[str, str]:
    """The labels, by key, of the `wanted` level if it occurs, and of the first few others."""
    codes, labels, keys = batch.codes(name)
    occurring = {keys[code]: labels[code] for code in np.flatnonzero(count_codes(codes)).tolist()}
    return {key: occurring[key] for key in [*sorted(occurring)[:SHOWN_LEVELS], wanted] if key in occurring}


def check_compared_levels(passes: Passes, expansion: Expansion) -> None:
    types = passes.source.types
    for name, level in dict.fromkeys(compared_levels((expansion.target, expansion.terms, expansion.offset), types)):
        key = level_key(level, types[name])
        sample = partial(_sample_levels, name, key)
        if key in passes.on_head(sample):
            continue
        if key not in (found := passes.reduce([name], sample, operator.or_, "Finding levels") or {}):
            levels = ", ".join(repr(found[other]) for other in sorted(found)[:SHOWN_LEVELS])
            raise FormulaError(f"{level!r} is not a level of {name}, so no row equals it. Its levels include {levels}.")
