"""Warnings about the data itself, which hold whatever is fitted to it."""

from dataclasses import replace

import msgspec
import numpy as np

from leastwise.api.request import ModelStatement, Request
from leastwise.data.checks.copies import RepeatCheck, find_copies
from leastwise.data.checks.gap_marks import GapMarks, find_gap_marks
from leastwise.data.checks.leaks import find_leaks
from leastwise.data.checks.revision import Revised
from leastwise.data.dataset import Dataset
from leastwise.errors import listing
from leastwise.inference.diagnosis import leak_warning
from leastwise.runtime.arrays import Ints
from leastwise.runtime.threads import serial_blas
from leastwise.tables.options import option
from leastwise.tables.sources.attached import base_of

MARKS = "Some values look like marks for gaps"
SAFE_ROWS = 100
"""With more for each column, a plain fit cannot memorise copies."""


def screened(
    request: Request, dataset: Dataset, statements: list[ModelStatement], repeats: RepeatCheck | None
) -> list[ModelStatement]:
    """The statements with their warnings. The pass starts again for copies, and for a bare target's gap marks."""
    warnings = list(request.warnings)
    if marks := find_gap_marks(dataset, request.passes):
        base = base_of(request.source)
        may_read = (base.revisable or base.distributed) and request.options.missing != "error" and not request.warnings
        if may_read and all(statement.bare for statement in statements):
            _read_as_gaps(request, marks)
            raise Revised
        first = next(iter(next(iter(marks.values()))))
        warnings.append(
            f"{_suspected(marks)} They were fitted as numbers. If they are gaps, use {option('na', first)}."
        )
    has_few_rows = dataset.rows_fitted <= SAFE_ROWS * dataset.encoder.size
    if repeats and (repeats.has_repeats is not None or has_few_rows):
        request.originals = find_copies(dataset, request.passes, statements[0].spec, repeats)
        if request.originals is not None:
            _remark_on_copies(request, request.originals, all(statement.bare for statement in statements))
            raise Revised
    if not (warnings or request.notes or any(statement.uses_dot for statement in statements)):
        return statements
    return [
        replace(
            statement,
            notes=[*statement.notes, *request.notes],
            warnings=[*warnings, *statement.warnings, *_leaks(dataset, statement)],
        )
        for statement in statements
    ]


def _remark_on_copies(request: Request, originals: Ints, is_bare: bool) -> None:
    copies = f"{np.count_nonzero(originals != np.arange(len(originals))):,} rows are copies of earlier ones"
    if is_bare:
        treatment = "and were left out"
    elif hasattr(request.cv, "__len__"):  # labels, or "loo"
        treatment = "and were all fitted"
        request.warnings.append("Your folds may part rows from their copies, and then the held-out error is too low.")
    else:
        treatment = "and were all fitted, in the folds of those"
    request.notes.append(f"{copies}, {treatment}. If they are separate observations, count them with weights=.")


def _suspected(marks: GapMarks) -> str:
    places = [f"{mark} in {name} ({rows:,} rows)" for name, own in marks.items() for mark, rows in own.items()]
    return f"{MARKS}, as they lie far from all the others: {listing(places, 8)}."


def _read_as_gaps(request: Request, marks: GapMarks) -> None:
    types = {name: request.source.types[name] for name in request.source.names}
    for name, own in marks.items():
        types[name] = msgspec.structs.replace(types[name], na=(*types[name].na, *own))
    request.read_from(request.source.retyped(types))
    request.warnings.append(f"{_suspected(marks)} They were read as gaps. If they are real values, write a formula.")


def _leaks(dataset: Dataset, statement: ModelStatement) -> list[str]:
    if not statement.uses_dot or dataset.kept is None:
        return []
    with serial_blas():  # its threads would spin on, in the way of the fit
        names = find_leaks(dataset.kept.table, dataset.keeps_all, dataset.encoder.evaluator, statement.spec)
    return [leak_warning(names)] if names else []
