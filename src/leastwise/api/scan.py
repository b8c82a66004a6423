"""Read a table once and keep its moments, to be fitted without the rows."""

from dataclasses import replace
from numbers import Integral
from typing import Any

from leastwise.api.call import without_folders
from leastwise.api.families import asks_for_link, with_family
from leastwise.api.options import FOLDS, INTERCEPT, MISSING, NONE, SEED, Options
from leastwise.api.pipeline import read
from leastwise.api.request import ModelStatement, Request, without_smooths
from leastwise.api.screening import MARKS
from leastwise.data.dataset import Dataset
from leastwise.data.moments.levels import joint_types
from leastwise.data.moments.moments import Moments
from leastwise.data.schemes import ByGroup, ByTime
from leastwise.designs.encoder import Encoder
from leastwise.designs.expressions import Functions
from leastwise.designs.spec import gap_policy
from leastwise.errors import DataError, OptionError
from leastwise.fitters.method import Method
from leastwise.formula import quote
from leastwise.formula.terms import Column
from leastwise.inference.diagnosis import LEAK
from leastwise.results.scan import ScanData, ScanSettings, rows_read
from leastwise.runtime.files import Path


class Scan(ScanData):
    """What `lw.scan` returns."""

    def save(self, path: Path) -> None:
        """Write one file that `lw.load` reads back."""
        from leastwise.results.scan_file import write_scan

        write_scan(self, path)

    def statement(self, options: Options) -> ModelStatement:
        if options.intercept and not self.settings.intercept and "intercept" not in options.defaulted:
            raise OptionError("This scan has no intercept. Leave out intercept, or scan the rows again with one.")
        if not options.intercept and self.spec.intercept and self.moments.encoder.degrees:
            raise DataError("Dropping the intercept beside poly() needs the rows. Scan again with intercept=False.")
        spec = replace(self.spec, intercept=self.spec.intercept and bool(options.intercept))
        warnings = [note for note in self.notes if note.startswith((LEAK, MARKS))]
        notes = [note for note in self.notes if note not in warnings]
        statement = ModelStatement(self.formula, spec, vector_target=self.vector_target, notes=notes, warnings=warnings)
        return replace(statement, weights=self.settings.weights)

    def dataset(self, options: Options, method: Method | None) -> Dataset:
        """The scan's moments, ready to be fitted with these options."""
        if asks_for_link(options):
            raise OptionError("A scan's moments serve squared loss only. Fit this family on the data itself.")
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
        if method is not None and method.unpenalised and self.missing == "auto" and self.moments.encoder.gaps:
            raise DataError(
                "OLS by name leaves out rows with gaps, which needs the rows: this scan has filled them. "
                'Scan again with missing="drop", or with missing="fill" to keep them.'
            )
        partition = replace(self.partition, scheme="none") if options.cv is None else self.partition
        return Dataset(replace(self.moments, _totals={}), partition)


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
        request = Request(data, options)
        request.is_scan = True
        wanted = request.target(target)
        gaps = gap_policy(options.missing)
        dataset, (statement,) = read(
            request, lambda: [_scannable(request, request.statement(wanted, gaps))], "moments", screens=True
        )
        return _scan_of(request, dataset, statement)

    request = Request(data, _inherited(options, like), like.types, like.settings.rows_read)
    _check_target(request, target, like)
    stated = like.statement(options)
    statement = replace(stated, spec=replace(stated.spec, gaps=gap_policy(request.options.missing)), notes=())
    bases = like.moments.encoder.evaluator.bases
    dataset, (screened,) = read(request, lambda: [statement], "moments", bases, screens=True)
    # These rows may show that letter case or padding is a code, and then they must be read with those levels apart.
    types = joint_types(like.moments.encoder, _detached(dataset))
    if any(types[name].cased > own.cased or types[name].padded > own.padded for name, own in like.types.items()):
        request.source = request.source.retyped({name: types[name] for name in like.types})
        dataset, _ = read(request, lambda: [statement], "moments", bases)
    return _scan_of(request, dataset, screened)


def _scannable(request: Request, statement: ModelStatement) -> ModelStatement:
    if isinstance(target := statement.spec.outcome, Column) and request.source.types[target.name].kind == "category":
        raise OptionError(
            f"The target {target.name!r} holds text, and a scan's moments serve squared loss only. "
            f'Fit the data itself, or scan I({quote(target.name)} == "level").'
        )
    return without_smooths(with_family(request, [statement], [None])[0], "A scan")


def _check_target(request: Request, target: Any, like: Scan) -> None:
    if like.vector_target:
        if target is None:
            raise OptionError("like= is a scan of a separate target vector. Give this table's too, as in scan(X, y).")
        request.column(target, "y")
    elif target is not None and not like.predicts(target):
        wanted = request.target(target)
        if request.settled(lambda: request.statement(wanted, "fill")).spec.targets != like.spec.targets:
            raise OptionError(f"like= is a scan of {like.formula!r}. Leave out the target, or leave out like.")


def _inherited(options: Options, like: Scan) -> Options:
    """The options, with the earlier scan's setting wherever the caller gave none."""
    settings = like.settings
    partition = like.partition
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
    functions = options.functions or like.moments.encoder.evaluator.functions
    return replace(options, functions=functions, **{name: earlier[name] for name in options.defaulted & set(earlier)})


def _detached(dataset: Dataset) -> Encoder:
    """The dataset's encoder, holding the types of its own columns rather than a way back to the table."""
    evaluator = dataset.encoder.evaluator
    evaluator.types = {name: evaluator.types[name] for name in dataset.rows("A scan")[1].columns}
    return dataset.encoder


def _scan_of(request: Request, dataset: Dataset, statement: ModelStatement) -> Scan:
    options = request.options
    moments = dataset.storage
    assert isinstance(moments, Moments)
    settings = ScanSettings(
        weighted=request.weights is not None,
        weights=request.weights if isinstance(options.weights, str) else None,
        seed=options.seed,
        test=options.test_share,
        intercept=bool(options.intercept),
        rows_read=rows_read(moments),
    )
    return Scan(
        statement.formula,
        statement.spec,
        statement.vector_target,
        options.missing,
        [*statement.warnings, *without_folders(request.source.notes, request.source.paths), *statement.notes],
        settings,
        replace(dataset.partition, rule=None, test_rule=None),
        Moments(_detached(dataset), moments.shift, moments.gram, moments.counts),
    )
