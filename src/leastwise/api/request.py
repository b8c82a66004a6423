"""One call's table, with the vectors passed beside it attached as columns, and its formulas read against it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

from leastwise.api.call import without_folders
from leastwise.api.options import Options
from leastwise.data.checks.comparisons import check_compared_levels
from leastwise.data.checks.crowding import LevelCheck
from leastwise.data.checks.identifiers import Identifiers
from leastwise.data.checks.revision import PassCheck, Revised, TypeCheck, checked, fails, types_were_wrong
from leastwise.data.checks.target_values import TargetValues
from leastwise.data.passes import Passes
from leastwise.data.schemes import ByGroup, ByTime
from leastwise.data.storage import Need
from leastwise.designs.encoder import MAX_LEVELS, Encoder
from leastwise.designs.selector import Selector
from leastwise.designs.spec import GapPolicy, Plain, Spec, union
from leastwise.errors import DataError, FormulaError, LeastwiseError, LimitError, OptionError, listing
from leastwise.fitters.method import Method
from leastwise.formula import parse, quote
from leastwise.formula.terms import Column, Term
from leastwise.runtime.arrays import Ints
from leastwise.selection.methods import OLS, Discover, Smooth
from leastwise.tables import ColumnType, find_column, open_table, with_columns
from leastwise.tables.names import ArrayNames, similar_names
from leastwise.tables.source import Source
from leastwise.tables.sources.attached import base_of, check_aligned, fetched

Done = TypeVar("Done")
LARGE_CATEGORY = 100
DENSE_BESIDE = range(400, 1001)
"""So many columns of other levels would be dense beside an absorbed category, which costs more than a larger matrix."""


class Target(NamedTuple):
    """What the user asked to predict, as a formula."""

    formula: str
    vector: str | None = None
    """The name of its column, if it was passed beside the table."""
    bare: bool = False
    """Only a column or some arithmetic was named, which leaves the features to us."""


@dataclass
class ModelStatement:
    """One model as the user stated it."""

    formula: str
    spec: Spec
    uses_dot: bool = False
    vector_target: bool = False
    notes: Sequence[str] = ()
    bare: bool = False
    written: Spec | None = None
    """As it was stated, if its large categories have since been absorbed."""
    warnings: Sequence[str] = ()
    weights: str | None = None
    """For a scan, their column."""


def without_smooths(statement: ModelStatement, holder: str) -> ModelStatement:
    if statement.spec.smooths:
        raise FormulaError(f"{holder} cannot hold s terms, whose columns are learnt while fitting. Use spline(x, 5).")
    return without_absorbed(statement, holder)


def without_absorbed(statement: ModelStatement, holder: str) -> ModelStatement:
    if statement.spec.absorbed:
        raise FormulaError(f"{holder} cannot absorb categories. Write them as terms, as in y ~ x + C(g), or use fit.")
    return statement


def with_absorbed(statement: ModelStatement, term: Term) -> ModelStatement:
    spec = statement.spec
    if term not in spec.terms:  # all the rows have shown its column to be something else
        return statement
    absorbed = replace(spec, terms=[other for other in spec.terms if other != term], absorbed=(*spec.absorbed, term))
    return replace(statement, spec=absorbed, written=statement.written or spec)


class Request:
    """A user's table and options. Random folds are drawn as if the table followed `rows_before` others."""

    def __init__(
        self, data: Any, options: Options, types: Mapping[str, ColumnType] | None = None, rows_before: int = 0
    ) -> None:
        self.data = data
        self.options = options
        self.rows_before = rows_before
        self.source = open_table(data, types, options.client)
        self.reserved: dict[str, str] = {}
        """Columns that `.` skips, each with the reason."""
        self.labels: list[str] = []
        """Columns that name groups or clusters."""
        self.ordered: set[str] = set()
        """Columns that a method holds to one direction. They are amounts, whatever they look like."""
        self.notes: list[str] = []
        self.warnings: list[str] = []
        """Like the `notes`, on how the table came to be read."""
        self.uses_identifiers = self.is_scan = self.may_absorb = self.searches = False
        self.originals: Ints | None = None
        """Once copies are found: for each row, the position of the first that it is a copy of, or else its own."""
        self.target_values: TargetValues | None = None
        self.large_categories: list[Term] = []
        """Terms that a pass has shown to have so many levels that they are absorbed, if the call `may_absorb`."""
        self.level_room: Need = "few levels"
        self._finder = Identifiers()
        self._identifiers: dict[str, str] | None = None
        self.weights = None if options.weights is None else self._weights(options.weights)
        self.cv = self._folds(options.cv)

    @property
    def passes(self) -> Passes:
        return Passes(self.source, self.options.client, self.options.progress)

    def read_from(self, source: Source) -> None:
        """Go on with another reading of the table, whose types are settled."""
        self.notes += without_folders(
            [note for note in self.source.notes if note not in source.notes], self.source.paths
        )
        self.source = source
        self.target_values = None
        self._finder = Identifiers()

    def column(self, given: Any, role: str, reason: str | None = None) -> str:
        """The name of a column that the user gave by name or as a vector."""
        if isinstance(given, str):
            name = find_column(given, self.source.names, self.source.label)
            if reason is not None:
                self.reserved[name] = reason
            return name
        check_aligned(self.data, given, role)
        name = role if role not in self.source.types else f"<{role}>"
        self.source = with_columns(self.source, {name: given})
        return name

    def _label(self, given: Any, role: str, reason: str) -> str:
        self.labels.append(self.column(given, role, reason))
        return self.labels[-1]

    def _weights(self, given: Any) -> str:
        name = self.column(given, "weights", "it is the weight")
        if self.source.types[name].kind not in ("number", "boolean"):
            raise DataError(f"The weights in {name!r} are not numbers. Name a number column, or pass a vector.")
        return name

    def _folds(self, cv: Any) -> Any:
        if isinstance(cv, ByGroup):
            return replace(cv, column=self._label(cv.column, "groups", "it defines the folds"))
        if isinstance(cv, ByTime):
            return replace(cv, column=self.column(cv.column, "times"))
        if hasattr(cv, "__len__") and not isinstance(cv, str):
            check_aligned(self.data, cv, "cv")
            return fetched("cv", cv, self.source)
        return cv

    def _ordered(self, given: str) -> str:
        name = self.column(given, "column")
        if self.source.types[name].kind not in ("number", "boolean"):
            raise OptionError(f"{name!r} is not a number, so it has no direction. Code it as numbers in their order.")
        self.ordered.add(name)
        return name

    def resolved(self, method: Method | None) -> Method | None:
        """With the table's own names for the columns that it names."""
        if isinstance(method, Smooth | Discover):
            increasing, decreasing = (list(map(self._ordered, each)) for each in (method.increasing, method.decreasing))
            return replace(method, increasing=increasing, decreasing=decreasing)
        if isinstance(method, OLS) and method.cluster is not None:
            given = method.cluster
            is_several = isinstance(given, list | tuple) and all(
                len(given) <= 2 or each in self.source.types if isinstance(each, str) else hasattr(each, "__len__")
                for each in given[:3]
            )
            if is_several and not 1 <= len(given) <= 2:
                raise OptionError(f"cluster takes one column or two; got {len(given):,}.")
            roles = zip(given if is_several else [given], ("cluster", "cluster2"), strict=False)
            names = (self._label(each, role, "it defines the clusters") for each, role in roles)
            return replace(method, cluster=tuple(dict.fromkeys(names)))
        return method

    def target(self, given: Any) -> Target:
        """From a formula, a column's name, a call such as log(y), or a vector."""
        if given is None:
            raise OptionError("Name what to predict: a column, a formula such as 'y ~ a + b', or a vector.")
        if isinstance(given, str) and "~" in given and given not in self.source.types:
            return Target(given)
        if isinstance(given, str) and re.match(r"\s*\w+\(", given) and not similar_names(given, self.source.names):
            return Target(f"{given.strip()} ~ .", bare=True)
        name = self.column(given, "y")
        return Target(f"{quote(name)} ~ .", None if isinstance(given, str) else name, bare=isinstance(given, str))

    def absorbs(self, target: Target) -> bool:
        return "|" in target.formula and parse(target.formula, self.options.functions or ()).absorbed is not None

    def statement(self, target: Target, gaps: GapPolicy, needs_target: bool = True) -> ModelStatement:
        """The formula spelt out against the columns, as they are now understood."""
        text = target.formula
        source = self.source
        intercept = bool(self.options.intercept)
        is_array = isinstance(source.names, ArrayNames)
        if target.vector and is_array and not self.reserved and source.types[target.vector].kind != "date":
            whole_array = Spec((Column(target.vector),), [Plain(source.names)] if source.names else [], intercept, gaps)
            return ModelStatement(text, whole_array, vector_target=True)

        formula = parse(text, self.options.functions or ())
        notes = []
        warnings = []
        dot = []
        if formula.uses_dot:
            skipped = {
                name: why for name, why in self.identifiers().items() if name not in self.ordered
            } | self.reserved
            dot = [name for name in source.names if name not in skipped]
            named = formula.named_columns(source.types) if skipped or self._finder.codes else ()
            if left_out := [f"{name} ({why})" for name, why in skipped.items() if name not in named]:
                notes.append(f"Left out {listing(left_out, 8)}.")
            codes = [name for name in self._finder.codes if name not in {*skipped, *named, *self.ordered}]
            if codes and target.bare:
                text += "".join(f" - {name} + C({name})" for name in map(quote, codes))
                formula = parse(text)
                notes.append(f"Read as labels, not as amounts: {listing(codes, 8)}.")
            elif codes:
                first = quote(codes[0])
                warnings.append(
                    f"Fitted as amounts, though they look like labels: {listing(codes, 8)}. "
                    f"For a category, write '. - {first} + C({first})'."
                )
        expansion = formula.expand(source.types, dot)
        if needs_target and expansion.target is None:
            raise FormulaError(f"{text!r} has no target. Put it before the ~, as in 'y ~ a + b'.")
        check_compared_levels(self.passes, expansion)
        spec = Spec.of(expansion, intercept, gaps)
        spec.floor = target.bare and self.options.stated_family is None
        spec.intercept |= bool(spec.absorbed)  # they span it
        if not spec.terms and not spec.smooths and not spec.intercept:
            raise FormulaError(f"{text!r} has no terms and no intercept, so there is nothing to fit. Add a term.")
        return ModelStatement(
            text,
            spec,
            formula.uses_dot and not is_array,
            target.vector is not None,
            notes,
            target.bare,
            warnings=warnings,
        )

    def absorb(self, statement: ModelStatement, encoder: Encoder) -> None:
        """The pass has met too many columns. Absorb the largest term from now on, if it is a category on its own."""
        spec = statement.spec
        sizes = {term: len(levels) * encoder.coded[term] for term, levels in encoder.levels.items()}
        term = max(sizes, key=sizes.__getitem__, default=())
        is_plain = spec.intercept and not spec.smooths and (statement.written or not spec.absorbed)
        is_alone = term in spec.terms and len(term) == 1 and spec.factors.count(term[0]) == 1
        others = sum(sizes.values()) - sizes.get(term, 0)
        if self.level_room == "few levels" and not self.large_categories and others in DENSE_BESIDE:
            self.level_room = "more levels"
        elif is_plain and is_alone and sizes[term] >= LARGE_CATEGORY:
            self.large_categories.append(term)
        else:
            self.may_absorb = False

    def identifiers(self) -> dict[str, str]:
        if self._identifiers is None:
            self._identifiers = self._finder.find(self.passes, self.source.names)
        return {} if self.uses_identifiers else self._identifiers

    def checking(
        self, encoder: Encoder, selector: Selector, passes: Passes, further: PassCheck | None = None
    ) -> Passes:
        """For the main pass: it checks against all the rows what was concluded from the first ones."""
        checks: list[PassCheck] = [self.target_values] if self.target_values and self.target_values.names else []
        if further:
            checks.append(further)
        if not (base_of(self.source).revisable or encoder.coded or checks):
            return passes
        self._finder.watch(selector.columns)
        read_later = [*self.reserved, *encoder.absorbed]
        names = union([selector.columns, read_later, self._finder.names])
        types = TypeCheck(self.passes, names, most_levels=MAX_LEVELS)
        return checked(passes, [LevelCheck(self.passes, encoder, selector), types, self._finder, *checks])

    def settled(self, work: Callable[[], Done]) -> Done:
        """The one place that reads again: do `work` until the rows no longer overturn what it assumed of them."""
        while True:
            try:
                return work()
            except Revised as revised:
                self._finder.doubts.update(revised.args)
            except LimitError:  # it may come of a column that all the rows show to be an identifier
                if not self._finder.doubt_used_text():
                    raise
            except LeastwiseError as error:
                if types_were_wrong(self.passes, error):
                    self.target_values = None
                elif not (self.target_values and fails(self.passes, self.target_values)):
                    raise
            self._identifiers = None
