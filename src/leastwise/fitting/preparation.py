"""From a user's data and formulas to a study: read the formulas, place the folds and bases, and make the pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from leastwise.errors import DataError, FormulaError, LeastwiseError, LimitError, OptionError, listing
from leastwise.features.comparisons import check_compared_levels
from leastwise.features.crowding import LevelCheck
from leastwise.features.design import Design, Plain, union
from leastwise.features.encoding import MAX_LEVELS
from leastwise.features.evaluator import Bases, Evaluator
from leastwise.features.expressions import Calculator
from leastwise.features.identifiers import Identifiers
from leastwise.features.passes import Passes
from leastwise.features.recipe import Recipe
from leastwise.features.revision import Revised, TypeCheck, checked, types_were_wrong
from leastwise.features.selector import Policy, Selector
from leastwise.features.survey import place_bases
from leastwise.fitting.call import without_folders
from leastwise.fitting.options import Options
from leastwise.formula import parse, quote
from leastwise.formula.terms import Column
from leastwise.model.notes import left_out_rows
from leastwise.moments.choice import collect
from leastwise.moments.held import Held
from leastwise.moments.moments import Moments
from leastwise.selection.methods import ByGroup, ByTime
from leastwise.selection.partition import label_count_error
from leastwise.selection.schemes import partition_rows
from leastwise.selection.study import Access, Study
from leastwise.tables import find_column, open_table, with_columns
from leastwise.tables.names import ArrayNames
from leastwise.tables.source import Source, row_number
from leastwise.tables.sources.attached import check_aligned, fetched

Result = TypeVar("Result")


@dataclass
class Statement:
    """One model as the user stated it."""

    formula: str
    design: Design
    uses_dot: bool = False
    vector_target: bool = False
    notes: list[str] = field(default_factory=list)


class Job:
    """A table, with the vectors that were passed beside it attached as columns."""

    def __init__(self, data: Any, options: Options, types: Any = None, rows_before: int = 0) -> None:
        self.options, self.source = options, open_table(data, types, options.client)
        self.rows_before = rows_before
        self._data = data
        self.reserved: dict[str, str] = {}
        """Columns that `.` skips, each with the reason."""
        self._identifiers: dict[str, str] | None = None
        self._finder = Identifiers()
        self._stated: list[tuple[Statement, Callable[[], Statement]]] = []
        self.weights = None if options.weights is None else self.column(options.weights, "weights", "it is the weight")
        self.cv = options.cv
        check_aligned(data, self.cv, "cv")
        if isinstance(self.cv, ByGroup):
            self.cv = replace(self.cv, column=self.column(self.cv.column, "groups", "it defines the folds"))
        elif isinstance(self.cv, ByTime):
            self.cv = replace(self.cv, column=self.column(self.cv.column, "times"))
        elif hasattr(self.cv, "__len__") and not isinstance(self.cv, str):
            self.cv = fetched("cv", self.cv, self.source)

    @property
    def reader(self) -> Passes:
        return Passes(self.source, self.options.client, self.options.progress)

    def settled(self, work: Callable[[], Result]) -> Result:
        """Do `work`. Whenever all the rows overturn what the head suggested, read the formulas again and repeat it."""
        again = False
        while True:
            try:
                if again:
                    self._identifiers = None
                    for statement, read in self._stated:
                        vars(statement).update(vars(read()))
                return work()
            except Revised as revised:
                self._finder.doubts.update(revised.args)
            except LimitError:  # it may come of a column that all the rows show to be an identifier
                if not self._finder.doubt_used_text():
                    raise
            except LeastwiseError as error:
                if not types_were_wrong(self.reader, error):
                    raise
            again = True

    def stated(self, read: Callable[[], Statement]) -> Statement:
        """What `read` makes of the columns' types. It is updated in place if those are revised."""
        self._stated.append((self.settled(read), read))
        return self._stated[-1][0]

    def checking(self, recipe: Recipe, selector: Selector) -> Passes:
        """The reader for the main pass, which must be made inside `settled`."""
        self._finder.watch(selector.columns)
        names = union([selector.columns, list(self.reserved), self._finder.names])  # clusters are read only later
        types = TypeCheck(self.reader, names, most_levels=MAX_LEVELS)
        return checked(self.reader, [LevelCheck(self.reader, recipe, selector), types, self._finder])

    def column(self, given: Any, role: str, reason: str | None = None) -> str:
        """The name of a column that the user gave by name or as a vector."""
        if isinstance(given, str):
            name = find_column(given, self.source.names, self.source.label)
            if reason is not None:
                self.reserved[name] = reason
        else:
            check_aligned(self._data, given, role)
            name = role if role not in self.source.types else f"<{role}>"
            self.source = with_columns(self.source, {name: given})
        if role == "weights" and self.source.types[name].kind not in ("number", "boolean"):
            raise DataError(f"The weights in {name!r} are not numbers. Name a number column, or pass a vector.")
        return name

    def state(self, target: Any, role: str = "y", needs_target: bool = True) -> Statement:
        """`target` is a formula, a column's name or a vector."""
        if target is None:
            raise OptionError("Name what to predict: a column, a formula such as 'y ~ a + b', or a vector.")
        if isinstance(target, str) and (not needs_target or ("~" in target and target not in self.source.types)):
            return self.stated(partial(self._read, target, needs_target))
        name = self.column(target, role)
        vector = not isinstance(target, str)
        if (
            vector
            and isinstance(self.source.names, ArrayNames)
            and not self.reserved
            and self.source.types[name].kind == "number"
        ):
            terms: list[Any] = [Plain(self.source.names)] if len(self.source.names) else []
            return Statement(f"{name} ~ .", Design(Column(name), terms, bool(self.options.intercept)), False, True)
        return self.stated(lambda: replace(self._read(f"{quote(name)} ~ .", True), vector_target=vector))

    def _read(self, text: str, needs_target: bool) -> Statement:
        formula, types = parse(text, self.options.functions or ()), self.source.types
        left_out: dict[str, str] = {}
        if formula.uses_dot:
            named = formula.named_columns(types)
            left_out = {name: why for name, why in (self.identifiers() | self.reserved).items() if name not in named}
        skipped = (self._identifiers or {}) | self.reserved
        expansion = formula.expand(
            types, [name for name in self.source.names if name not in skipped] if formula.uses_dot else []
        )
        if needs_target and expansion.target is None:
            raise FormulaError(f"{text!r} has no target. Put it before the ~, as in 'y ~ a + b'.")
        check_compared_levels(self.reader, expansion)
        design = Design.of(expansion)
        design.intercept &= bool(self.options.intercept)
        if not design.terms and not design.intercept:
            raise FormulaError(f"{text!r} has no terms and no intercept, so there is nothing to fit. Add a term.")
        notes = [f"Left out {listing([f'{name} ({why})' for name, why in left_out.items()], 8)}."] if left_out else []
        return Statement(text, design, formula.uses_dot and not isinstance(self.source.names, ArrayNames), False, notes)

    def notes(self, statement: Statement) -> list[str]:
        return [*without_folders(self.source.notes, self.source.paths), *statement.notes]

    def identifiers(self) -> dict[str, str]:
        if self._identifiers is None:
            self._identifiers = self._finder.find(self.reader, self.source.names)
        return self._identifiers

    def prepare(
        self, statements: Sequence[Statement], policy: Policy, bases: Bases | None = None
    ) -> tuple[Recipe, Selector]:
        """Place the folds and, unless given, the bases. Each statement's dates are replaced by their parts."""
        options, reader, types = self.options, self.reader, self.source.types
        if reader.remote:  # workers get plain values, and not a way back to the table
            types = dict(types)
        designs, functions = [statement.design for statement in statements], options.functions or {}
        selector = Selector.of(
            designs, types, self.weights, policy, row_number if reader.remote else self.source.locate
        )
        selector.assignment = partition_rows(
            self.cv, options.test_share, options.seed, reader, selector, self.rows_before
        )
        if bases is None:
            designs, bases = place_bases(reader, designs, selector, Calculator(types, functions))
            for statement, design in zip(statements, designs, strict=True):
                statement.design = design
        return Recipe(designs, Evaluator(types, functions, bases), self.source.sparse), selector

    def study(
        self,
        statements: Sequence[Statement],
        policy: Policy,
        *,
        wants_gram: bool = False,
        must_merge: bool = False,
        bases: Bases | None = None,
    ) -> Study:
        solver, reader = self.options.solver, self.reader
        wants_rows = solver is not None and solver.batch_size is not None
        route = {"wants_gram": wants_gram, "wants_rows": wants_rows, "must_merge": must_merge}

        def read() -> tuple[Selector, Moments | Held]:
            recipe, selector = self.prepare(statements, policy, bases)
            return selector, collect(self.checking(recipe, selector), recipe, selector, **route)

        selector, data = self.settled(read)
        partition: Any = selector.assignment
        if partition.rows is not None and self.source.rows not in (None, partition.rows):
            raise label_count_error(partition.rows, f"{self.source.rows:,}")
        if not partition.fitted(data.counts):
            raise _no_rows(self.source, list(left_out_rows(data.encoding)), bool(data.counts.any()))
        return Study(data, partition, Access(reader, selector))


def _no_rows(source: Source, reasons: list[str], all_tested: bool) -> DataError:
    if all_tested:
        return DataError("The test fraction takes every usable row. Lower it, or leave out test.")
    if not reasons:
        return DataError(f"There are no rows in {source.label}. Check that it is the right table.")
    remedy = 'Use missing="fill", or leave those columns out.' if "with gaps" in reasons[-1] else "Check that column."
    return DataError(f"There are no usable rows in {source.label}. {' '.join(reasons)} {remedy}")
