"""A table's moments as a value: added to others, saved, and fitted without the rows."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import msgspec
import numpy as np

from leastwise.errors import DataError, OptionError
from leastwise.features.design import Design
from leastwise.features.evaluator import Bases
from leastwise.features.expressions import Functions
from leastwise.features.selector import Policy
from leastwise.fitting.options import FOLDS, INTERCEPT, MISSING, NONE, SEED, Options
from leastwise.fitting.preparation import Job, Statement
from leastwise.fitting.scan_levels import joint_types, with_types
from leastwise.formula import columns_of, spell
from leastwise.moments.moments import Moments
from leastwise.runtime.files import Path
from leastwise.selection.methods import OLS, ByGroup, ByTime, Method
from leastwise.selection.partition import Partition
from leastwise.selection.study import Study
from leastwise.tables.names import similar_names
from leastwise.tables.source import ColumnType


class Settings(msgspec.Struct, frozen=True):
    """How a scan weighed and divided its rows."""

    weighted: bool
    weights: str | None
    """Their column, unless they were a vector."""
    seed: int
    test: float | None
    intercept: bool
    """As the argument was given. The formula may also remove the intercept."""
    rows_read: int
    """Those left out included."""


@dataclass(repr=False, eq=False)
class Scan:
    """What `lw.scan` returns. `a + b` is the scan of both tables, with every row in the fold that it had."""

    formula: str
    design: Design
    vector_target: bool
    missing: str
    notes: list[str]
    settings: Settings
    partition: Partition
    moments: Moments

    @property
    def rows(self) -> int:
        return int(self.moments.counts.sum())

    @property
    def policy(self) -> Policy:
        return "fill" if self.missing == "auto" else self.missing  # type: ignore[return-value]

    @property
    def types(self) -> dict[str, ColumnType]:
        assert self.design.target is not None
        names = [*self.design.inputs(), *([] if self.vector_target else columns_of(self.design.target))]
        return {name: self.moments.encoding.recipe.evaluator.types[name] for name in names}

    def predicts(self, target: Any) -> bool:
        """Whether `target` is this scan's formula, or the name of its target."""
        assert self.design.target is not None
        names = [self.formula, spell(self.design.target)]
        return isinstance(target, str) and bool(similar_names(target, names))

    def __repr__(self) -> str:
        return f"Scan({self.formula!r}, {self.rows:,} rows, {self.moments.encoding.size - 2:,} columns)"

    def __radd__(self, other: Any) -> "Scan":
        return self if other == 0 else NotImplemented  # lets sum() start

    def __add__(self, other: "Scan") -> "Scan":
        if not isinstance(other, Scan):
            return NotImplemented
        self._check_alike(other)
        labels = list(dict.fromkeys([*self.partition.labels, *other.partition.labels]))
        partition = replace(self.partition, folds=len(labels) or max(self.partition.folds, other.partition.folds))
        partition.labels = labels
        types = joint_types(self.moments.encoding, other.moments.encoding)
        ours, theirs = (with_types(scan._in_cells(partition), types) for scan in (self, other))
        settings = msgspec.structs.replace(self.settings, rows_read=self.settings.rows_read + other.settings.rows_read)
        notes = list(dict.fromkeys(self.notes + other.notes))
        return replace(self, settings=settings, partition=partition, moments=ours.merge(theirs), notes=notes)

    def _check_alike(self, other: "Scan") -> None:
        def traits(scan: Scan) -> dict[str, Any]:
            recipe, partition = scan.moments.encoding.recipe, scan.partition
            return {
                "columns": (list(recipe.plain), recipe.derived, recipe.coded, recipe.targets, recipe.sparse),
                "intercepts": scan.design.intercept,
                "column types": {name: own.kind for name, own in scan.types.items()},
                "clocks": {name: own.clock for name, own in scan.types.items() if own.kind == "date"},
                "weights": scan.settings.weighted,
                "bases": recipe.evaluator.bases,
                "rules for gaps": scan.policy,
                "folds": (partition.scheme, partition.has_test, bool(partition.labels) or partition.folds),
            }

        for (name, ours), theirs in zip(traits(self).items(), traits(other).values(), strict=True):
            if ours != theirs:
                raise DataError(
                    f"These scans have different {name}, so they cannot be added. "
                    "Scan the second table with like=first_scan, and no other setting."
                )
        if self.partition.scheme in ("groups", "time"):
            raise DataError(
                "Scans with ByGroup or ByTime folds cannot be added, as each placed its own groups or periods. "
                "Scan the files together, or give fold labels."
            )

    def _in_cells(self, partition: Partition) -> Moments:
        own, moments = self.partition, self.moments
        places = [partition.labels.index(label) for label in own.labels] or list(range(own.folds))
        places += [partition.folds] * own.has_test
        gram, counts = np.zeros((partition.cells, *moments.gram.shape[1:])), np.zeros(partition.cells, dtype=np.int64)
        gram[places], counts[places] = moments.gram, moments.counts
        return Moments(moments.encoding, moments.shift, gram, counts)

    def save(self, path: Path) -> None:
        """Write one file that `lw.load` reads back."""
        from leastwise.fitting.scan_file import write_scan

        write_scan(self, path)

    def design_for(self, options: Options) -> Design:
        if options.intercept and not self.settings.intercept and "intercept" not in options.defaulted:
            raise OptionError("This scan has no intercept. Leave out intercept, or scan the rows again with one.")
        if not options.intercept and self.design.intercept and self.moments.encoding.recipe.degrees:
            raise DataError("Dropping the intercept beside poly() needs the rows. Scan again with intercept=False.")
        return replace(self.design, intercept=self.design.intercept and bool(options.intercept))

    def study(self, options: Options, method: Method | None) -> Study:
        """The scan's moments, ready to be fitted with these options."""
        same_folds = options.cv is None or (isinstance(options.cv, Integral) and options.cv == self.partition.folds)
        fixed = {
            "weights": options.weights is not None,
            "test": options.test is not None,
            "missing": options.missing not in ("auto", self.missing),
            "seed": options.seed != self.settings.seed and options.solver is None,
            "cv": not same_folds,
            "batch_size": options.solver is not None and options.solver.batch_size is not None,
        }
        for name in (name for name, differs in fixed.items() if differs and name not in options.defaulted):
            raise OptionError(
                f"{name} needs the rows, and a scan holds only their moments. Set it in lw.scan, or fit on the data."
            )
        if isinstance(method, OLS) and self.missing == "auto" and self.moments.encoding.gaps:
            raise DataError(
                "OLS by name leaves out rows with gaps, which needs the rows: this scan has filled them. "
                'Scan again with missing="drop", or with missing="fill" to keep them.'
            )
        partition = replace(self.partition, scheme="none") if options.cv is None else self.partition
        return Study(replace(self.moments, _totals={}), partition, None)


def scan(
    data: Any,
    target: Any = None,
    *,
    weights: Any = NONE,
    cv: Any = FOLDS,
    seed: int = SEED,
    test: float | None = NONE,
    intercept: bool = INTERCEPT,
    missing: str = MISSING,
    functions: Functions | None = None,
    like: Scan | None = None,
    client: Any = None,
    progress: bool | None = None,
) -> Scan:
    """Read a table once and keep its moments.

    `like` is a scan that this table continues. Its terms, column types, bases and settings are reused.
    """
    options = Options(weights, cv, seed, test, True, intercept, missing, None, functions, client, progress)
    if isinstance(options.cv, str) or (options.test is not None and options.test_share is None):
        raise OptionError('cv="loo" and separate test data need the rows, so a scan cannot use them. Give numbers.')
    if like is None:
        job = Job(data, options)
        return _scan(job, job.state(target), None)

    job = Job(data, _inherited(options, like), like.types, like.settings.rows_read)
    if like.vector_target:
        if target is None:
            raise OptionError("like= is a scan of a separate target vector. Give this table's too, as in scan(X, y).")
        job.column(target, "y")
    elif target is not None and not like.predicts(target) and job.state(target).design.target != like.design.target:
        raise OptionError(f"like= is a scan of {like.formula!r}. Leave out the target, or leave out like.")
    design = like.design_for(options)
    statement = Statement(like.formula, design, False, like.vector_target)
    bases = like.moments.encoding.recipe.evaluator.bases
    found = _scan(job, statement, bases)
    # These rows may show that letter case or padding is a code, and then they must be read with those levels apart.
    types = joint_types(like.moments.encoding, found.moments.encoding)
    if any(types[name].cased > own.cased or types[name].padded > own.padded for name, own in like.types.items()):
        job.source = job.source.retyped({name: types[name] for name in like.types})
        found = _scan(job, statement, bases)
    return found


def _inherited(options: Options, like: Scan) -> Options:
    """The options, with the earlier scan's setting wherever the caller gave none."""
    settings, partition = like.settings, like.partition
    earlier: dict[str, Any] = {
        "weights": settings.weights,
        "cv": partition.folds if partition.scheme == "random" else None,
        "seed": settings.seed,
        "test": settings.test,
        "missing": like.missing,
        "intercept": settings.intercept,
    }
    if partition.scheme == "groups":
        earlier["cv"] = ByGroup(partition.columns[0], partition.folds)
    elif partition.scheme == "time":
        earlier["cv"] = ByTime(partition.columns[0], partition.folds - 1)
    for_each_row = {
        "weights": settings.weighted and settings.weights is None,
        "cv": partition.scheme in ("labels", "given"),
        "test": partition.has_test and settings.test is None,
    }
    for name in (name for name, needed in for_each_row.items() if needed and name in options.defaulted):
        raise OptionError(f"The scan in like= was given {name}, and does not hold its values. Give {name} here too.")
    functions = options.functions or like.moments.encoding.recipe.evaluator.functions
    return replace(options, functions=functions, **{name: earlier[name] for name in options.defaulted & set(earlier)})


def _scan(job: Job, statement: Statement, bases: Bases | None) -> Scan:
    options = job.options
    policy: Any = "fill" if options.missing == "auto" else options.missing
    study = job.study([statement], policy, must_merge=True, bases=bases)
    assert isinstance(study.data, Moments)
    evaluator = study.data.encoding.recipe.evaluator
    evaluator.types = {name: evaluator.types[name] for name in study.access("A scan").selector.columns}  # not the table
    settings = Settings(
        weighted=job.weights is not None,
        weights=job.weights if isinstance(options.weights, str) else None,
        seed=options.seed,
        test=options.test_share,
        intercept=bool(options.intercept),
        rows_read=rows_read(study.data),
    )
    return Scan(
        statement.formula,
        statement.design,
        statement.vector_target,
        options.missing,
        job.notes(statement),
        settings,
        replace(study.partition, rule=None, test_rule=None),
        replace(study.data, _totals={}),
    )


def rows_read(moments: Moments) -> int:
    left_out = moments.encoding.left_out
    return int(moments.counts.sum()) + sum(left_out[reason] for reason in ("time", "weight", "target", "gaps"))
