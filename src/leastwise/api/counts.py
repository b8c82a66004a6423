"""Small tables whose weights count cases. Folds of their rows would hold out whole kinds of case, or one outcome."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from leastwise.api.job import Job
from leastwise.designs.expressions import Calculator
from leastwise.designs.spec import Spec, has_levels, union
from leastwise.errors import DataError
from leastwise.fitters.method import Method, PathMethod
from leastwise.formula import columns_of
from leastwise.runtime.arrays import Floats, Ints
from leastwise.tables.source import HEAD_ROWS, Batch
from leastwise.tables.sources.attached import repeated

MOST_CASES = 200_000
"""Of more cases than this, each row stands for several."""


def respect_counts(job: Job, specs: Sequence[Spec], methods: Sequence[Method | None]) -> None:
    """For a binomial target with weights. A frequency table is expanded, and a level's only row is not held out."""
    if job.source.distributed or job.source.sparse or hasattr(job.cv, "__len__"):
        return
    assert job.weights is not None
    rows = job.source.head(job.source.names)
    counts = rows.numbers(job.weights)
    if (
        rows.rows >= HEAD_ROWS
        or not (np.isfinite(counts) & (counts == np.abs(counts).round())).all()
        or not (counts > 1).any()
    ):
        return
    target = Calculator(job.source.types, job.options.functions or {}).evaluate(specs[0].outcome, rows)
    if ((target > 0) & (target < 1)).any():
        needs_folds = any(isinstance(method, PathMethod) and not method.unpenalised for method in methods)
        if "cv" in job.options.defaulted and len(specs) * len(methods) == 1 and not needs_folds:
            _skip_validation(job, specs[0], rows)
    elif _is_frequency_table(_kinds(job, specs, rows), target, counts):
        _expand(job, counts)


def _skip_validation(job: Job, spec: Spec, rows: Batch) -> None:
    for name in (name for factor in spec.factors if has_levels(factor) for name in columns_of(factor)):
        if job.cv is not None and len(np.unique(rows.codes(name).codes)) == rows.rows:
            job.cv = None
            job.notes.append(f"Each level of {name} has one row of trials, so none can be held out.")


def _kinds(job: Job, specs: Sequence[Spec], rows: Batch) -> Ints:
    """A number for each kind of case: by the model's inputs, and the table's other categories."""
    types = job.source.types
    skipped = {*job.identifiers(), *job.reserved, *columns_of(specs[0].outcome)}
    labels = [name for name in job.source.names if types[name].kind != "number" and name not in skipped]
    codes: list[Ints] = [np.zeros(rows.rows, np.int32)]
    for name in union([*(spec.inputs() for spec in specs), labels]):
        with suppress(DataError):  # the main pass reports a column that matters
            codes.append(rows.codes(name).codes)
    return np.unique(codes, axis=1, return_inverse=True)[1].ravel()


def _is_frequency_table(kinds: Ints, target: Floats, counts: Floats) -> bool:
    """No kind of case has an outcome twice, and most cases are of a kind with both. A survey's rows are otherwise."""
    by_outcome = np.array([np.bincount(kinds, target == outcome) for outcome in (0, 1)])
    return bool(by_outcome.max() == 1 and 2 * counts[by_outcome.min(axis=0)[kinds] > 0].sum() >= counts.sum())


def _expand(job: Job, counts: Floats) -> None:
    """The cases are shuffled, or the folds would be more alike than samples are."""
    assert job.weights is not None
    copies = np.ceil(counts / max(counts.sum() / MOST_CASES, 1)).astype(np.intp)
    rows = np.random.default_rng(job.options.seed % 2**64).permutation(np.arange(len(counts)).repeat(copies))
    job.reserved |= job.identifiers()
    job.read_from(repeated(job.source, rows, {job.weights: counts[rows] / copies[rows]}))
    job.notes.append(
        f"The weights count cases, so the {len(counts):,} rows were fitted and validated as {counts.sum():,.0f} cases."
    )
