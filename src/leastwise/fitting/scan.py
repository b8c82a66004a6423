"""A table's moments as a value: added to others, saved, and fitted without the rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leastwise.errors import DataError, OptionError
from leastwise.features.design import Design
from leastwise.features.expressions import Functions
from leastwise.features.selector import Policy
from leastwise.fitting.options import Options
from leastwise.fitting.preparation import Job, Statement
from leastwise.formula import columns_of
from leastwise.moments.moments import Moments
from leastwise.runtime.files import Path
from leastwise.selection.methods import OLS, Method
from leastwise.selection.partition import Partition
from leastwise.selection.study import Study
from leastwise.tables.source import ColumnType


@dataclass(repr=False, eq=False)
class Scan:
    """What `lw.scan` returns. `a + b` is the scan of both tables, with every row in the fold that it had."""

    formula: str
    design: Design
    vector_target: bool
    missing: str
    notes: list[str]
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
        moments = self._in_cells(partition).merge(other._in_cells(partition))
        return replace(self, partition=partition, moments=moments, notes=list(dict.fromkeys(self.notes + other.notes)))

    def _check_alike(self, other: "Scan") -> None:
        def traits(scan: Scan) -> dict[str, Any]:
            recipe, partition = scan.moments.encoding.recipe, scan.partition
            return {
                "columns": (list(recipe.plain), recipe.derived, recipe.coded, recipe.targets, recipe.sparse),
                "intercepts": scan.design.intercept,
                "column types": {name: own.kind for name, own in scan.types.items()},
                "bases": recipe.evaluator.bases,
                "rules for gaps": scan.policy,
                "folds": (partition.scheme, partition.has_test, bool(partition.labels) or partition.folds),
            }

        for (name, ours), theirs in zip(traits(self).items(), traits(other).values(), strict=True):
            if ours != theirs:
                raise DataError(
                    f"These scans have different {name}, so they cannot be added. "
                    "Scan the second table with like=first_scan and the same options."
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
        if not options.intercept and self.design.intercept and self.moments.encoding.recipe.degrees:
            raise DataError("Dropping the intercept beside poly() needs the rows. Scan again with intercept=False.")
        return replace(self.design, intercept=self.design.intercept and bool(options.intercept))

    def study(self, options: Options, method: Method | None) -> Study:
        """The scan's moments, ready to be fitted with these options."""
        fixed = {
            "weights": options.weights is not None,
            "test": options.test is not None,
            "missing": options.missing not in ("auto", self.missing),
            "seed": options.seed != 0 and options.solver is None,
            "cv": options.cv is not None
            and not (isinstance(options.cv, int) and options.cv in (10, self.partition.folds)),
            "batch_size": options.solver is not None and options.solver.batch_size is not None,
        }
        for name in (name for name, given in fixed.items() if given):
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
    weights: Any = None,
    cv: Any = 10,
    seed: int = 0,
    test: float | None = None,
    intercept: bool = True,
    missing: str = "auto",
    functions: Functions | None = None,
    like: Scan | None = None,
    client: Any = None,
    progress: bool | None = None,
) -> Scan:
    """Read a table once and keep its moments. `like` reuses another scan's terms, column types and bases."""
    if like is not None:
        functions = functions or like.moments.encoding.recipe.evaluator.functions
    options = Options(weights, cv, seed, test, True, intercept, missing, None, functions, client, progress)
    if isinstance(cv, str) or (test is not None and options.test_share is None):
        raise OptionError('cv="loo" and separate test data need the rows, so a scan cannot use them. Give numbers.')
    job = Job(data, options, None if like is None else like.types)
    if like is None:
        statement = job.state(target)
    else:
        if like.vector_target:
            job.column(target, "y")
        elif target is not None and job.state(target).design.target != like.design.target:
            raise OptionError(f"like= is a scan of {like.formula!r}. Leave out the target, or leave out like.")
        statement = Statement(like.formula, like.design, False, like.vector_target)
    bases = None if like is None else like.moments.encoding.recipe.evaluator.bases
    policy: Any = "fill" if missing == "auto" else missing
    study = job.study([statement], policy, must_merge=True, bases=bases)
    assert isinstance(study.data, Moments)
    evaluator = study.data.encoding.recipe.evaluator
    evaluator.types = {name: evaluator.types[name] for name in study.access("A scan").selector.columns}  # not the table
    partition = replace(study.partition, rule=None, test_rule=None)
    notes = [*job.source.notes, *statement.notes]
    return Scan(
        statement.formula,
        statement.design,
        statement.vector_target,
        missing,
        notes,
        partition,
        replace(study.data, _totals={}),
    )
