"""What the names in a formula refer to."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property

from leastwise.errors import DataError
from leastwise.formula.terms import CALENDAR_PARTS
from leastwise.formula.tokens import quote
from leastwise.formula.tree import Syntax
from leastwise.tables import find_column
from leastwise.tables.source import ColumnType

_CONSTANTS = {"pi": math.pi, "np.pi": math.pi, "math.pi": math.pi, "TRUE": 1.0, "True": 1.0, "FALSE": 0.0, "False": 0.0}


class Scope:
    """A table's columns, and the few constants that no column hides."""

    def __init__(self, types: Mapping[str, ColumnType], functions: Collection[str] = ()) -> None:
        self.types = types
        self.term_calls = {"s", "offset", *CALENDAR_PARTS}.difference(functions)
        """Calls that make a term, unless the user has supplied a function of that name."""

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        """Saves a search of the whole table for each name typed in another case."""
        index = defaultdict(list)
        for name in self.types:
            index[name.casefold()].append(name)
        return index

    def constant(self, node: Syntax) -> float | None:
        """The value of a number or a named constant."""
        if node.kind == "number":
            return float(node.value)
        if node.kind == "name" and node.value in _CONSTANTS and node.value.casefold() not in self._by_folded_name:
            return _CONSTANTS[node.value]
        return None

    def column(self, node: Syntax) -> str:
        """The table's own spelling of a name."""
        if node.value in self.types:
            return node.value
        try:
            return find_column(node.value, self._by_folded_name.get(node.value.casefold()) or list(self.types))
        except DataError as error:
            raise node.error(self._quoting_advice(node) or str(error)) from None

    def _quoting_advice(self, node: Syntax) -> str | None:
        """Recognise a piece of a name such as `price-2020`, which an operator has cut in two."""
        for name in self.types:
            if node.value in name and name in node.formula[max(node.stop - len(name), 0) : node.start + len(name)]:
                return f"There is no column {node.value!r}. For the column {name!r}, write {quote(name)}."
        return None
