"""Conclusions drawn from a large table's first rows are checked by the pass that reads them all.

So a table that its head describes truly is read once, and any other gives what it would give in another order.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from leastwise.data.passes import Gatherer, Passes
from leastwise.designs.spec import union
from leastwise.errors import LeastwiseError
from leastwise.tables.kinds.tally import Tally
from leastwise.tables.options import Table
from leastwise.tables.source import Batch, ColumnType
from leastwise.tables.sources.attached import add_to_tally, base_of

SOME_LEVELS = 100_000
"""The levels that are listed of a column that may not be used, so that memory stays bounded."""


class Revised(Exception):
    """All the rows have overturned what the first ones suggested, so the work must start again.

    Its arguments are any columns that are only in doubt as identifiers.
    """


class Check(Protocol):
    """A conclusion about the columns in `names`, to be tested against all their rows."""

    @property
    def names(self) -> Sequence[str]: ...

    def starter(self) -> Callable[[], Gatherer]: ...

    def overturned_by(self, found: Any) -> bool: ...


class _Together(Gatherer):
    def __init__(self, starts: Sequence[Callable[[], Gatherer]]) -> None:
        self.parts: list[Any] = [start() for start in starts]

    def add(self, batch: Batch) -> None:
        for part in self.parts:
            part.add(batch)

    def finish(self) -> "_Together":
        self.parts = [part.finish() for part in self.parts]
        return self

    def merge(self, later: "_Together") -> "_Together":
        merged = copy(self)
        merged.parts = [ours.merge(theirs) for ours, theirs in zip(self.parts, later.parts, strict=True)]
        return merged


@dataclass
class CheckedPasses(Passes):
    """Makes its `checks` during a pass, and raises `Revised` at the end of it if one fails."""

    checks: Sequence[Check] = ()
    inner: Passes = field(kw_only=True)

    def gather(self, names: Sequence[str], start: Callable[[], Gatherer], label: str) -> Any:
        checks = [check for check in self.checks if check.names]
        if not checks:
            return self.inner.gather(names, start, label)
        starts = [*(check.starter() for check in checks), start]
        columns = union([names, *(check.names for check in checks)])
        *found, result = self.inner.gather(columns, partial(_Together, starts), label).parts
        failed = [check.overturned_by(own) for check, own in zip(checks, found, strict=True)]
        if any(failed):
            raise Revised
        return result


def checked(passes: Passes, checks: Sequence[Check]) -> Passes:
    return CheckedPasses(passes.source, passes.client, passes.progress, checks, inner=passes)


def fails(passes: Passes, check: Check) -> bool:
    """Make a check in a pass of its own."""
    return bool(check.names) and check.overturned_by(passes.gather(check.names, check.starter(), "Checking"))


class _Tallies(Gatherer):
    def __init__(self, options: Table, types: Mapping[str, ColumnType], thorough: bool, most_levels: float) -> None:
        self.found = {name: Tally(options, type, thorough, most_levels) for name, type in types.items()}

    def add(self, batch: Batch) -> None:
        for name, tally in self.found.items():
            add_to_tally(tally, batch, name)

    def merge(self, later: "_Tallies") -> "_Tallies":
        merged = copy(self)
        merged.found = {name: tally.merge(later.found[name]) for name, tally in self.found.items()}
        return merged


def provisional(passes: Passes) -> list[str]:
    return base_of(passes.source).provisional()


class TypeCheck:
    """The types of those `names` that were judged by the head alone."""

    def __init__(
        self, passes: Passes, names: Sequence[str], thorough: bool = False, most_levels: float = SOME_LEVELS
    ) -> None:
        self.passes, self.thorough, self.most_levels = passes, thorough, most_levels
        self._source: Any = base_of(passes.source)
        types = self._source.types if self._source.revisable else {}
        self._wanted = [name for name in names if types.get(name)] if types else []  # asking has a column judged

    @property
    def names(self) -> Sequence[str]:
        open_names = set(provisional(self.passes)) if self._wanted else ()
        return [name for name in self._wanted if name in open_names]

    def starter(self) -> Callable[[], Gatherer]:
        types = {name: self._source.types[name] for name in self.names}
        return partial(_Tallies, self._source.options, types, self.thorough, self.most_levels)

    def overturned_by(self, found: _Tallies) -> bool:
        mixed = [name for name, tally in found.found.items() if tally.mixed]
        overturned = self._source.revise({name: tally for name, tally in found.found.items() if name not in mixed})
        return fails(self.passes, TypeCheck(self.passes, mixed, True, self.most_levels)) or overturned


def types_were_wrong(passes: Passes, error: LeastwiseError) -> bool:
    """Whether an error about a column came of judging it by the head. If so, the types are now revised."""
    open_names, message = provisional(passes), str(error)
    blamed = any(_mentions(message, name) for name in open_names)
    return blamed and fails(passes, TypeCheck(passes, open_names, thorough=True))


def _mentions(message: str, name: str) -> bool:
    spellings = {re.escape(name), re.escape(repr(name.strip()[:50])[1:-1])}
    return bool(re.search(rf"(?<!\w)(?:{'|'.join(spellings)})" + r"(?!\w)" * (len(name) < 50), message, re.IGNORECASE))
