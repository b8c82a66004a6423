"""The one way in which statements and a table become a dataset."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np

from leastwise.api.notes import left_out_rows
from leastwise.api.request import ModelStatement, Request, with_absorbed
from leastwise.api.screening import screened
from leastwise.data.checks.copies import RepeatCheck, RowHasher
from leastwise.data.checks.revision import Revised
from leastwise.data.dataset import Dataset
from leastwise.data.kept import Reservoir, wanted_columns
from leastwise.data.moments.gather import TooWide
from leastwise.data.partition import Partition, label_count_error
from leastwise.data.row_cache import Recording
from leastwise.data.schemes import partition_rows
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
    request: Request, statements: list[ModelStatement], bases: Bases | None = None
) -> tuple[list[ModelStatement], Encoder, Selector, Partition]:
    """Place the folds and, unless they are given, the bases. Each statement's dates are replaced by their parts."""
    options = request.options
    passes = request.passes
    functions = request.options.functions or {}
    types = request.source.types
    locate = request.source.locate
    if passes.remote:  # workers get plain values, and not a way back to the table
        types = dict(types)
        locate = row_number
    specs = [statement.spec for statement in statements]
    selector = Selector.of(specs, types, request.weights, locate)
    partition = partition_rows(request.cv, options.test_share, options.seed, passes, selector, request.rows_before)
    if (originals := request.originals) is not None:
        if all(statement.bare for statement in statements):
            selector = replace(selector, copies=originals != np.arange(len(originals)))
        else:
            partition = partition.with_copies(originals)
    selector = replace(selector, assignment=partition)
    if bases is None:
        bases = Bases()
        if any(spec.products for spec in specs):
            specs, bases = place_bases(passes, specs, selector, Calculator(types, functions))
            statements = [replace(statement, spec=spec) for statement, spec in zip(statements, specs, strict=True)]
    return statements, Encoder(specs, Evaluator(types, functions, bases), request.source.sparse), selector, partition


def read(
    request: Request,
    state: Callable[[], list[ModelStatement]],
    need: Need = "either",
    bases: Bases | None = None,
    keeps: bool = False,
    screens: bool = False,
) -> tuple[Dataset, list[ModelStatement]]:
    """Make the main pass over the table, for the statements that `state` spells out.

    The pass may show that a column's type was misjudged from its first rows. Then `state` is called again.
    `keeps` says whether a few thousand rows are kept for intervals and effects.
    `screens` asks for the statements to come back with warnings about the data.
    """
    if request.options.solver is not None and request.options.solver.batch_size is not None:
        need = "rows"

    def attempt() -> tuple[Dataset, list[ModelStatement]]:
        stated = [reduce(with_absorbed, request.large_categories, statement) for statement in state()]
        statements, encoder, selector, partition = plan(request, stated, bases)
        specs = [statement.spec for statement in statements]
        seeks_leaks = screens and any(statement.uses_dot for statement in statements)
        reservoir = None
        if keeps or seeks_leaks:
            reservoir = Reservoir.of(specs, encoder.types, selector)
            selector = replace(selector, further=encoder.absorbed) if encoder.absorbed else selector
        passes = request.passes if specs[0].family == GAUSSIAN else _recording(request, specs, selector)
        needed = request.level_room if request.may_absorb else "gram" if request.large_categories else need
        repeats = None
        may_memorise = request.searches or any(statement.spec.smooths for statement in statements)
        minds_copies = seeks_leaks or may_memorise or partition.scheme != "none"
        if screens and minds_copies and not request.is_scan and request.originals is None:
            repeats = RepeatCheck(RowHasher.of(specs, encoder.types, selector))
        checked = request.checking(encoder, selector, passes, repeats if may_memorise else None)
        try:
            storage = collect(checked, encoder, selector, needed, reservoir)
        except TooWide as stop:
            request.absorb(stated[0], *stop.args)
            raise Revised from None
        if isinstance(passes, Recording):
            passes.replays = True
        dataset = Dataset(storage, partition, (passes, selector))
        if screens and dataset.fitted:
            statements = screened(request, dataset, statements, repeats)
        return dataset, statements

    dataset, statements = request.settled(attempt)
    labelled = dataset.partition.rows
    rows = request.source.rows
    if labelled is not None and rows not in (None, labelled):
        raise label_count_error(labelled, f"{rows:,}")
    if not dataset.fitted:
        raise _no_rows(dataset, request.source.label)
    return dataset, statements


def _recording(request: Request, specs: list[Spec], selector: Selector) -> Recording:
    """A GLM makes many passes, so the first keeps every column that any of them reads."""
    wanted = wanted_columns(specs, request.source.types, selector.plain)
    others = [name for name in (request.weights, *selector.assignment.columns) if name and name not in request.labels]
    wanted = wanted._replace(numbers=union([wanted.numbers, others]), coded=union([wanted.coded, request.labels]))
    return Recording(request.source, request.options.client, request.options.progress, wanted)


def _no_rows(dataset: Dataset, label: str) -> DataError:
    if dataset.storage.counts.any():
        return DataError("The test fraction takes every usable row. Lower it, or leave out test.")
    if not (reasons := list(left_out_rows(dataset.encoder))):
        return DataError(f"There are no rows in {label}. Check that it is the right table.")
    remedy = 'Use missing="fill", or leave those columns out.' if "with gaps" in reasons[-1] else "Check that column."
    return DataError(f"There are no usable rows in {label}. {' '.join(reasons)} {remedy}")
