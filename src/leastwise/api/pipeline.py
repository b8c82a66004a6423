"""The one way in which statements and a table become a dataset."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

from leastwise.api.job import Job, Statement, absorbable, with_absorbed
from leastwise.api.notes import left_out_rows
from leastwise.api.screening import screened
from leastwise.data.checks.revision import Revised
from leastwise.data.dataset import Dataset
from leastwise.data.kept import Keeper, wanted_columns
from leastwise.data.moments.gather import TooWide
from leastwise.data.partition import Partition, label_count_error
from leastwise.data.schemes import partition_rows
from leastwise.data.stash import Recording
from leastwise.data.storage import Need, collect
from leastwise.data.survey import place_bases
from leastwise.designs.encoder import Encoder
from leastwise.designs.evaluator import Bases, Evaluator
from leastwise.designs.expressions import Calculator
from leastwise.designs.selector import Selector
from leastwise.designs.spec import Spec, union
from leastwise.errors import DataError
from leastwise.families import GAUSSIAN
from leastwise.tables.source import row_number


def plan(
    job: Job, statements: list[Statement], bases: Bases | None = None
) -> tuple[list[Statement], Encoder, Selector, Partition]:
    """Place the folds and, unless they are given, the bases. Each statement's dates are replaced by their parts."""
    options, passes, functions = job.options, job.passes, job.options.functions or {}
    types, locate = job.source.types, job.source.locate
    if passes.remote:  # workers get plain values, and not a way back to the table
        types, locate = dict(types), row_number
    specs = [statement.spec for statement in statements]
    selector = Selector.of(specs, types, job.weights, locate)
    partition = partition_rows(job.cv, options.test_share, options.seed, passes, selector, job.rows_before)
    selector = replace(selector, assignment=partition)
    if bases is None:
        bases = Bases()
        if any(spec.products for spec in specs):
            specs, bases = place_bases(passes, specs, selector, Calculator(types, functions))
            statements = [replace(statement, spec=spec) for statement, spec in zip(statements, specs, strict=True)]
    return statements, Encoder(specs, Evaluator(types, functions, bases), job.source.sparse), selector, partition


def read(
    job: Job,
    state: Callable[[], list[Statement]],
    need: Need = "either",
    bases: Bases | None = None,
    keeps: bool | None = False,
    screens: bool = False,
) -> tuple[Dataset, list[Statement]]:
    """Make the main pass for what `state` gives. That is called again if the pass changes a column's type.

    If it `keeps`, some rows are kept for intervals and effects. With None, that is done if they will be of use.
    If it `screens`, the statements come back with warnings about the data.
    """
    if job.options.solver is not None and job.options.solver.batch_size is not None:
        need = "rows"

    def attempt() -> tuple[Dataset, list[Statement]]:
        stated = [reduce(with_absorbed, job.large_categories, statement) for statement in state()]
        statements, encoder, selector, partition = plan(job, stated, bases)
        specs = [statement.spec for statement in statements]
        has_use = partition.scheme != "none" or any(spec.smooths or spec.products for spec in specs)
        has_use = has_use or any(len(term) > 1 for spec in specs for term in spec.absorbed)
        seeks_leaks = screens and any(statement.uses_dot for statement in statements)
        keeper = (
            Keeper.of(specs, encoder.types, selector) if keeps or seeks_leaks or (keeps is None and has_use) else None
        )
        passes = job.passes if specs[0].family == GAUSSIAN else _recording(job, specs, selector)
        needed = "few levels" if job.may_absorb else "gram" if job.large_categories else need
        try:
            storage = collect(job.checking(encoder, selector, passes), encoder, selector, needed, keeper)
        except TooWide as stop:
            term = absorbable(stated[0], *stop.args)
            job.may_absorb = term is not None
            job.large_categories += [term] if term else []
            raise Revised from None
        if isinstance(passes, Recording):
            passes.replays = True
        dataset = Dataset(storage, partition, (passes, selector))
        return dataset, screened(job, dataset, statements) if screens and dataset.fitted else statements

    dataset, statements = job.settled(attempt)
    labelled, rows = dataset.partition.rows, job.source.rows
    if labelled is not None and rows not in (None, labelled):
        raise label_count_error(labelled, f"{rows:,}")
    if not dataset.fitted:
        raise _no_rows(dataset, job.source.label)
    return dataset, statements


def _recording(job: Job, specs: list[Spec], selector: Selector) -> Recording:
    """A GLM makes many passes, so the first keeps every column that any of them reads."""
    wanted = wanted_columns(specs, job.source.types, selector.plain)
    others = [name for name in (job.weights, *selector.assignment.columns) if name and name not in job.labels]
    wanted = wanted._replace(numbers=union([wanted.numbers, others]), coded=union([wanted.coded, job.labels]))
    return Recording(job.source, job.options.client, job.options.progress, wanted)


def _no_rows(dataset: Dataset, label: str) -> DataError:
    if dataset.storage.counts.any():
        return DataError("The test fraction takes every usable row. Lower it, or leave out test.")
    if not (reasons := list(left_out_rows(dataset.encoder))):
        return DataError(f"There are no rows in {label}. Check that it is the right table.")
    remedy = 'Use missing="fill", or leave those columns out.' if "with gaps" in reasons[-1] else "Check that column."
    return DataError(f"There are no usable rows in {label}. {' '.join(reasons)} {remedy}")
