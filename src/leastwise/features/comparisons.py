"""Levels that a formula names in quotes, as in `I(city == "Oslo")`, must occur in the table."""

from collections.abc import Iterator, Mapping
from copy import copy
from functools import partial

import numpy as np

from leastwise.errors import FormulaError, listing
from leastwise.features.passes import Gatherer, Passes
from leastwise.formula.terms import Column, Expansion, Operation, Text, walk
from leastwise.tables import level_key
from leastwise.tables.source import Batch, ColumnType

SHOWN_LEVELS = 12


def compared_levels(tree: object, types: Mapping[str, ColumnType]) -> Iterator[tuple[str, str]]:
    """Each column that is compared with a quoted level, and that level."""
    for node in walk(tree):
        match node:
            case Operation(_, Column(name), Text(level)) | Operation(_, Text(level), Column(name)):
                if types[name].kind != "date":
                    yield name, level


class _Sightings(Gatherer):
    """Whether one level occurs, and a few of the others."""

    def __init__(self, name: str, key: str) -> None:
        self.name, self.key, self.seen = name, key, False
        self.examples: set[str] = set()

    def add(self, batch: Batch) -> None:
        codes, labels, keys = batch.codes(self.name)
        occurring = np.flatnonzero(np.bincount(codes + 1)[1:]).tolist()
        self.seen |= any(keys[code] == self.key for code in occurring)
        self.examples = set(sorted(self.examples | {labels[code] for code in occurring})[:SHOWN_LEVELS])

    def merge(self, later: "_Sightings") -> "_Sightings":
        merged = copy(self)
        merged.seen, merged.examples = self.seen or later.seen, self.examples | later.examples
        return merged


def check_compared_levels(reader: Passes, expansion: Expansion) -> None:
    source = reader.source
    for name, level in dict.fromkeys(compared_levels((expansion.target, expansion.terms), source.types)):
        start = partial(_Sightings, name, level_key(level, source.types[name]))
        found = start()
        if not source.distributed:
            found.add(source.head([name]))
        if not found.seen and not (found := reader.gather([name], start, "Finding levels")).seen:
            levels = listing([repr(label) for label in sorted(found.examples)], SHOWN_LEVELS)
            raise FormulaError(f"{level!r} is not a level of {name}, so no row equals it. Its levels include {levels}.")
