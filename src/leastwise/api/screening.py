"""Warnings about the data itself, which hold whatever is fitted to it."""

from dataclasses import replace

import msgspec

from leastwise.api.request import ModelStatement, Request
from leastwise.data.checks.gap_marks import GapMarks, find_gap_marks
from leastwise.data.checks.leaks import find_leaks
from leastwise.data.checks.revision import Revised
from leastwise.data.dataset import Dataset
from leastwise.errors import listing
from leastwise.inference.diagnosis import leak_warning
from leastwise.runtime.threads import serial_blas
from leastwise.tables.options import option
from leastwise.tables.sources.attached import base_of

MARKS = "Some values look like marks for gaps"


def screened(request: Request, dataset: Dataset, statements: list[ModelStatement]) -> list[ModelStatement]:
    """The statements with their warnings. A bare target has gap marks read as gaps, and the pass starts again."""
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
    if not (warnings or request.notes or any(statement.uses_dot for statement in statements)):
        return statements
    return [
        replace(statement, notes=[*statement.notes, *request.notes], warnings=[*warnings, *_leaks(dataset, statement)])
        for statement in statements
    ]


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
    is_whole = dataset.kept.table.rows == dataset.storage.counts[list(dataset.fitted)].sum()
    with serial_blas():  # its threads would spin on, in the way of the fit
        names = find_leaks(dataset.kept.table, is_whole, dataset.encoder.evaluator, statement.spec)
    return [leak_warning(names)] if names else []
