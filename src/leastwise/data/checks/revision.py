"""Conclusions drawn from a large table's first rows are checked by the pass that reads them all.

So a table that its head describes truly is read once, and any other gives what it would give in another order.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from leastwise.data.passes import Findings, Gatherer, Passes, Starter
from leastwise.designs.spec import union
from leastwise.errors import LeastwiseError
from leastwise.tables import Batch
from leastwise.tables.kinds.tally import Tally
from leastwise.tables.sources.attached import add_to_tally, base_of

SOME_LEVELS = 100_000
"""The levels that are listed of a column that may not be used, so that memory stays bounded."""


class Revised(Exception):
    """All the rows have overturned what the first ones suggested, so the work must start again.

    Its arguments are any columns that are only in doubt as identifiers.
    """


class PassCheck(Protocol):
    """A conclusion about the columns in `names`, to be tested against all their rows."""

    @property
    def names(self) -> Sequence[str]: ...

    def starter(self) -> Starter: ...

    def overturned_by(self, found: Any) -> bool: ...


class _Together(Findings, Gatherer):
    """Several gatherers that share one pass."""

    def add(self, batch: Batch) -> None:
        for gatherer in self.values():
            gatherer.add(batch)

    def finish(self) -> Findings:
        return Findings({place: gatherer.finish() for place, gatherer in self.items()})


@dataclass
class CheckedPasses(Passes):
    """Makes its `checks` during a pass, and raises `Revised` at the end of it if one fails."""

    checks: Sequence[PassCheck] = ()
    inner: Passes = field(kw_only=True)

    def gather(self, names: Sequence[str], start: Starter, label: str) -> Any:
        checks = [check for check in self.checks if check.names]
        starts = [*(check.starter() for check in checks), start]
        columns = union([names, *(check.names for check in checks)])
        together = self.inner.gather(columns, lambda: _Together(enumerate(each() for each in starts)), label)
        *found, result = together.values()
        failed = [check.overturned_by(own) for check, own in zip(checks, found, strict=True)]
        if any(failed):
            raise Revised
        return result


def checked(passes: Passes, checks: Sequence[PassCheck]) -> Passes:
    return CheckedPasses(passes.source, passes.client, passes.progress, checks, inner=passes)


def fails(passes: Passes, check: PassCheck) -> bool:
    """Whether all the rows overturn a check, which is made in a pass of its own."""
    return bool(check.names) and check.overturned_by(passes.gather(check.names, check.starter(), "Checking"))


class _Tallies(Findings, Gatherer):
    """A `Tally` for each column."""

    def add(self, batch: Batch) -> None:
        for name, tally in self.items():
            add_to_tally(tally, batch, name)


@dataclass
class TypeCheck:
    """A `PassCheck` of the types of those `columns` that were judged by the head alone."""

    passes: Passes
    columns: Sequence[str]
    thorough: bool = False
    most_levels: float = SOME_LEVELS

    def __post_init__(self) -> None:
        self._source: Any = base_of(self.passes.source)
        types = self._source.types  # looking a column up has it judged
        self.columns = [name for name in self.columns if types.get(name)] if self._source.revisable else []

    @property
    def names(self) -> Sequence[str]:
        provisional = set(self._source.provisional())
        return [name for name in self.columns if name in provisional]

    def starter(self) -> Starter:
        tally = partial(Tally, self._source.options, thorough=self.thorough, most_levels=self.most_levels)
        types = {name: self._source.types[name] for name in self.names}
        return lambda: _Tallies({name: tally(type) for name, type in types.items()})

    def overturned_by(self, found: Findings) -> bool:
        mixed = [name for name, tally in found.items() if tally.mixed]
        overturned = self._source.revise({name: tally for name, tally in found.items() if name not in mixed})
        return fails(self.passes, TypeCheck(self.passes, mixed, True, self.most_levels)) or overturned


def types_were_wrong(passes: Passes, error: LeastwiseError) -> bool:
    """Whether an error about a column came of judging it by the head. If so, the types are now revised."""
    provisional = base_of(passes.source).provisional()
    blamed = any(_mentions(str(error), name) for name in provisional)
    return blamed and fails(passes, TypeCheck(passes, provisional, thorough=True))


def _mentions(message: str, name: str) -> bool:
    spellings = {re.escape(name), re.escape(repr(name.strip()[:50])[1:-1])}
    end = r"(?!\w)" if len(name) < 50 else ""  # a message cuts a long name short
    return bool(re.search(rf"(?<!\w)(?:{'|'.join(spellings)}){end}", message, re.IGNORECASE))
