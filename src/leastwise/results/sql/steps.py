"""Named values, each computed once for a row, and the chain of SELECTs that computes them.

A value is computed in the step after the last one that it uses, and is passed on for as long as it is needed.
Only the first step reads the table, so no name of ours can meet one of the table's.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from sqlglot import exp

from leastwise.results.sql.dialects import SqlDialect
from leastwise.results.sql.nodes import Sql, call, case, identifier, op

ROW = "t"


class NamedValue(NamedTuple):
    value: Sql
    uses: set[int]
    step: int


def _reference(number: int) -> Sql:
    return exp.column(f"v{number}")


def _uses(value: Sql) -> set[int]:
    nodes = value.walk(prune=lambda node: isinstance(node, exp.Subquery))
    return {int(node.name[1:]) for node in nodes if isinstance(node, exp.Column) and not node.table}


def stored_column(name: str) -> Sql:
    """It is qualified, as SQLite takes an unknown name on its own for text."""
    return exp.Column(this=identifier(name), table=exp.to_identifier(ROW))


class SqlSteps:
    def __init__(self, dialect: SqlDialect) -> None:
        self.dialect = dialect
        self._named: list[NamedValue] = []
        self._bounded: dict[str, Sql] = {}

    def let(self, value: Sql) -> Sql:
        """A name for a value, which may use the table's columns or other names, but not both."""
        if isinstance(value, exp.Column) and not value.table:
            return value
        uses = _uses(value)
        self._named.append(NamedValue(value, uses, 1 + max((self._named[used].step for used in uses), default=0)))
        return _reference(len(self._named) - 1)

    def bounded(self, value: Sql) -> Sql:
        """A name for a number that is safe to multiply: one beyond the database's `bound` becomes 0 or infinite."""
        value = self.let(value)
        bound = self.dialect.bound
        number = self.dialect.number
        if bound is None:
            return value
        if value.name not in self._bounded:
            size = call("ABS", value)
            tiny, huge = op("<", size, number(1 / bound)), op(">", size, number(bound))
            limited = case((tiny, 0), (huge, op("*", value, number(math.inf))), otherwise=value)
            self._bounded[value.name] = self.let(limited)
        return self._bounded[value.name]

    def total(self, summands: Sequence[Sql]) -> Sql:
        """A name for their sum. If they need more names than a step can hold, they are split among subqueries."""
        groups: list[list[Sql]] = [[]]
        held: set[int] = set()
        for summand in summands:
            if self.dialect.width is not None:
                needed = self._needed(_uses(summand))
                if len(held) + len(needed - held) > self.dialect.width and groups[-1]:
                    groups.append([])
                    held = set()
                held |= needed
            groups[-1].append(summand)
        sums = [op("+", *group) for group in groups]
        return self.let(sums[0] if len(sums) == 1 else op("+", *map(self._subquery, sums)))

    def select(self, table: Sql, values: Mapping[str, Sql]) -> Sql:
        """The table's columns, and the values under their names."""
        table.set("alias", exp.TableAlias(this=exp.to_identifier(ROW)))
        columns: list[Sql] = [exp.Column(this=exp.Star(), table=exp.to_identifier(ROW))]
        is_chained = self.dialect.width is None
        for name, value in values.items():
            columns.append(exp.Alias(this=value if is_chained else self._subquery(value), alias=identifier(name)))
        if is_chained:
            return self._chain(list(values.values()), table, columns)
        return exp.Select(expressions=columns).from_(table, copy=False)

    def as_table(self, select: Sql) -> Sql:
        """Its values are computed once, however often they are used."""
        for clause, rows in self.dialect.fence.items():
            getattr(select, clause)(rows, copy=False)
        return exp.Subquery(this=select)

    def _subquery(self, value: Sql) -> Sql:
        return exp.Subquery(this=self._chain([value], None, [value]))

    def _needed(self, numbers: Iterable[int]) -> set[int]:
        needed = set[int]()
        new = set(numbers)
        while new:
            needed |= new
            new = {used for number in new for used in self._named[number].uses} - needed
        return needed

    def _chain(self, values: Sequence[Sql], table: Sql, outputs: list[Sql]) -> Sql:
        """The steps that lead to some values. The rows of a `table` travel through them whole, as one struct."""
        live = set[int]().union(*map(_uses, values))
        by_step = defaultdict(set)
        for number in self._needed(live):
            by_step[self._named[number].step].add(number)
        selects = [exp.Select(expressions=outputs)]
        for step in range(len(by_step), 0, -1):
            new = by_step[step]
            columns = [
                exp.alias_(self._named[number].value, f"v{number}", copy=False) if number in new else _reference(number)
                for number in sorted(live)
            ]
            live = (live - new).union(*(self._named[number].uses for number in new))
            if table is not None:
                row = call("STRUCT_PACK", exp.Columns(this=exp.Star(), unpack=True))
                columns.insert(0, exp.alias_(row, ROW) if step == 1 else exp.column(ROW))
            selects[-1].from_(f"step{step}", copy=False)
            selects.append(self.as_table(exp.Select(expressions=columns)).this)
        if table is not None:
            selects[-1].from_(table, copy=False)
        for step, select in enumerate(reversed(selects[1:]), 1):
            selects[0].with_(f"step{step}", select, copy=False)
        return selects[0]
