"""Small tables whose weights count cases. Folds of their rows would hold out whole kinds of case, or one outcome."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from leastwise.api.request import Request
from leastwise.data.checks.revision import Revised
from leastwise.designs.expressions import Calculator
from leastwise.designs.spec import Spec, has_levels, union
from leastwise.errors import DataError
from leastwise.fitters.method import Method, PathMethod
from leastwise.formula import columns_of
from leastwise.formula.terms import Expression
from leastwise.runtime.arrays import Floats, Ints
from leastwise.tables.source import HEAD_ROWS, Batch
from leastwise.tables.sources.attached import repeated

MOST_CASES = 200_000
"""Of more cases than this, each row stands for several."""


def respect_counts(request: Request, specs: Sequence[Spec], methods: Sequence[Method | None]) -> None:
    """If a binomial target's weights count cases, see that validation holds out cases and not kinds of case.

    A frequency table is expanded to a row for each case, and a level's only row of trials is not held out.
    """
    source = request.source
    spec = specs[0]
    is_small = (source.rows or HEAD_ROWS) < HEAD_ROWS
    if request.weights is None or source.sparse or hasattr(request.cv, "__len__") or not is_small:
        return
    skipped = {*request.identifiers(), *request.reserved, *columns_of(spec.outcome)}
    labels = [name for name in source.names if source.types[name].kind != "number" and name not in skipped]
    names = union([*(each.inputs() for each in specs), labels])
    calculator = Calculator(
        {name: source.types[name] for name in columns_of(spec.outcome)}, request.options.functions or {}
    )
    target, counts, codes = request.passes.on_head(partial(_read, calculator, spec.outcome, request.weights, names))
    if not (np.isfinite(counts) & (counts == np.abs(counts).round())).all() or not (counts > 1).any():
        return
    if ((target > 0) & (target < 1)).any():
        needs_folds = any(isinstance(method, PathMethod) and not method.unpenalised for method in methods)
        if "cv" in request.options.defaulted and len(specs) * len(methods) == 1 and not needs_folds:
            _keep_lone_levels(request, spec, codes)
    elif codes and _is_frequency_table(list(codes.values()), target, counts):
        if source.distributed:
            raise DataError("The weights count cases, which must be expanded in memory. Pass the table's .compute().")
        _expand(request, counts)


def _read(
    calculator: Calculator, outcome: Expression, weights: str, names: Sequence[str], rows: Batch
) -> tuple[Floats, Floats, dict[str, Ints]]:
    """The target, the weights, and these columns' levels."""
    codes = {}
    for name in names:
        with suppress(DataError):  # the main pass reports a column that matters
            codes[name] = rows.codes(name).codes
    return calculator.evaluate(outcome, rows), rows.numbers(weights), codes


def _keep_lone_levels(request: Request, spec: Spec, codes: dict[str, Ints]) -> None:
    """For shares of trials. If the rows' own names are all that describes them, those are used too."""
    if not spec.terms and not spec.smooths and request.identifiers():
        request.uses_identifiers = True
        raise Revised
    for name in (name for factor in spec.factors if has_levels(factor) for name in columns_of(factor)):
        if request.cv is not None and len(np.unique(codes.get(name, [0, 0]))) == request.source.rows:
            request.cv = None
            request.notes.append(f"Each level of {name} has one row of trials, so none can be held out.")


def _is_frequency_table(codes: list[Ints], target: Floats, counts: Floats) -> bool:
    """Most cases are of a kind with both outcomes, and an outcome has few rows of each kind, or as many of every kind.

    In a survey, the number of such rows is what tells the kinds apart.
    """
    kinds = np.unique(codes, axis=1, return_inverse=True)[1].ravel()
    rows = np.array([np.bincount(kinds, target == outcome) for outcome in (0, 1)])
    is_tabulated = rows.max() <= 3 or (rows.shape[1] > 1 and not np.ptp(rows, axis=1).any())
    return bool(is_tabulated and 2 * counts[rows.min(axis=0)[kinds] > 0].sum() >= counts.sum())


def _expand(request: Request, counts: Floats) -> None:
    """The cases are shuffled, or the folds would be more alike than samples are."""
    assert request.weights is not None
    copies = np.ceil(counts / max(counts.sum() / MOST_CASES, 1)).astype(np.intp)
    rows = np.random.default_rng(request.options.seed % 2**64).permutation(np.arange(len(counts)).repeat(copies))
    request.reserved |= request.identifiers()
    request.read_from(repeated(request.source, rows, {request.weights: counts[rows] / copies[rows]}))
    request.notes.append(
        f"The weights count cases, so the {len(counts):,} rows were fitted and validated as {counts.sum():,.0f} cases."
    )
