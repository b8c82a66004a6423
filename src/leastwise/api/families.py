"""Which family a call fits, and which class of a yes/no target."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.api.counts import respect_counts
from leastwise.api.job import Job, Statement
from leastwise.data.dataset import Dataset, FittedRows
from leastwise.designs.encoder import preferred_label
from leastwise.designs.expressions import Calculator, many_classes, untransformed
from leastwise.designs.levels import ranks
from leastwise.errors import DataError, OptionError
from leastwise.families import BINOMIAL, GAUSSIAN, Family
from leastwise.fitters.method import Method
from leastwise.formula import columns_of, spell
from leastwise.formula.terms import Category, Column, Expression, Operation, Outcome
from leastwise.selection.methods import MLE, Discover, Smooth
from leastwise.selection.methods.penalised import Penalised
from leastwise.tables.kinds.numerals import is_gap
from leastwise.tables.source import Batch

POSITIVE = ("true", "1", "yes")
_OPPOSITES = {"no": "yes", "n": "y"}


def with_family(job: Job, statements: list[Statement], methods: Sequence[Method | None]) -> list[Statement]:
    """The statements share a target. A guess that it is only 0 or 1 comes from the first rows: see `confirmed`."""
    statements = [_with_outcome(job, statement) for statement in statements]
    family, specs = job.options.stated_family, [statement.spec for statement in statements]
    transformed = next((spec.outcome for spec in specs if spec.outcome != untransformed(spec.outcome)), None)
    if isinstance(specs[0].outcome, Outcome):
        if family not in (None, BINOMIAL):
            raise OptionError(
                f"The target {specs[0].outcome.name!r} holds text, which only the binomial family predicts. "
                "Leave out family."
            )
        family = BINOMIAL
    elif family is None:
        has_offset = any(spec.offset for spec in specs)
        likely = has_offset or any(_suits_likelihood(job, method, statements) for method in methods)
        family = BINOMIAL if likely and not transformed and _starts_binary(job, specs[0].outcome) else GAUSSIAN
    if family == GAUSSIAN:
        return statements
    if transformed:
        raise OptionError(
            f"The {family.name} family has a link of its own, so its target is not transformed. "
            f"Write {spell(untransformed(transformed))} in place of {spell(transformed)}."
        )
    if family == BINOMIAL:
        respect_counts(job, specs, methods)
    return [replace(statement, spec=replace(statement.spec, family=family)) for statement in statements]


def confirmed(
    job: Job, dataset: Dataset, statements: list[Statement], methods: Sequence[Method | None]
) -> list[Statement]:
    """Once all the rows are read: with squared loss after all, if the guess was wrong."""
    spec = statements[0].spec
    if spec.family == GAUSSIAN:
        return statements
    if job.options.stated_family is None and not isinstance(spec.outcome, Outcome):
        if dataset.reduce(partial(_other_values, spec.outcome), "Checking", 1, slice_rows=1 << 22)[0]:
            return [replace(statement, spec=replace(statement.spec, family=GAUSSIAN)) for statement in statements]
        if any(statement.spec.offset for statement in statements):
            raise OptionError(
                f"{spell(spec.outcome)} is only ever 0 or 1, and has an offset, so it may be counts. "
                'Give family="poisson", "binomial" or "gaussian".'
            )
    for method in methods:
        _check_supported(job, spec.family, method)
    return statements


def _suits_likelihood(job: Job, method: Method | None, statements: list[Statement]) -> bool:
    options = job.options
    is_loo = isinstance(options.cv, str) and options.cv.lower() == "loo"
    if options.solver is not None or is_loo or statements[0].spec.absorbed:
        return False
    if method is None:
        return options.cv is not None or any(statement.spec.smooths for statement in statements)
    return isinstance(method, MLE | Smooth | Discover)


def _check_supported(job: Job, family: Family, method: Method | None) -> None:
    lack, remedy = None, ""
    if job.options.solver is not None:
        lack, remedy = "Gradient descent fits squared loss", "Leave out solver"
    elif isinstance(job.options.cv, str):
        lack, remedy = 'cv="loo" has a closed form for squared loss', "Use a number of folds"
    elif method is not None and not isinstance(method, MLE | Penalised | Smooth | Discover):
        lack = f'"{method.name}" is a method for squared loss'
        remedy = 'Use "mle" for the unpenalised fit' if method.unpenalised else 'Use "ridge" or "lasso"'
    if lack:
        raise OptionError(f"{lack}, and this model is of the {family.name} family. {remedy}.")


def _starts_binary(job: Job, target: Expression) -> bool:
    names = columns_of(target)
    calculator = Calculator({name: job.source.types[name] for name in names}, job.options.functions or {})
    return job.passes.on_head(names, partial(_is_binary, calculator, target))


def _is_binary(calculator: Calculator, target: Expression, batch: Batch) -> bool:
    values = calculator.evaluate(target, batch)
    return not (np.abs(values * (1 - values).clip(-1, 1)) > 0).any()


def _other_values(target: Expression, rows: FittedRows) -> tuple[int]:
    values = rows.evaluate(target)[rows.cells >= 0]
    return (int(np.count_nonzero((values != 0) & (values != 1))),)


def _spellings(name: str, batch: Batch) -> set[tuple[str, str]]:
    """The keys and labels of a few of the levels that occur."""
    codes, labels, keys = batch.codes(name)
    return {(keys[code], labels[code]) for code in np.flatnonzero(np.bincount(codes + 1)[1:])[:100].tolist()}


def _with_outcome(job: Job, statement: Statement) -> Statement:
    """A target of text becomes its two classes. Any third that comes later is an error then."""
    spec, source = statement.spec, job.source
    if not isinstance(column := spec.outcome, Column) or source.types[column.name].kind != "category":
        return statement
    task = partial(_spellings, column.name)
    found = job.passes.on_head([column.name], task)
    if len({key for key, label in found if not is_gap(label)}) < 2:
        found = job.passes.reduce([column.name], task, operator.or_, "Finding classes") or set()
    labels = {key: preferred_label(label for other, label in found if other == key) for key in dict(found)}
    if len(labels) > 2:
        labels = {key: label for key, label in labels.items() if not is_gap(label)}
    if len(labels) > 2:
        raise many_classes(column.name, sorted(labels.values()))
    if len(labels) < 2:
        raise DataError(f"The target {column.name} has only one class, so there is nothing to learn. Check the column.")
    order = ranks(Category(column), labels, source.types)
    negative, positive = map(
        labels.get, sorted(labels, key=lambda key: (labels[key].casefold() in POSITIVE, order[key]))
    )
    outcome = Outcome(column.name, str(positive), str(negative))
    return replace(
        statement, spec=replace(spec, targets=(Operation("-", outcome, spec.offset) if spec.offset else outcome,))
    )


def positive_class(job: Job, target: Expression) -> bool | int | str:
    """As the table writes it."""
    if isinstance(target, Outcome):
        return target.positive
    if not isinstance(target, Column) or job.source.types[target.name].kind != "boolean":
        return True if isinstance(target, Operation) and target.operator not in "+-*/^" else 1
    return job.passes.on_head([target.name], partial(_written_as, target.name))


def _written_as(name: str, batch: Batch) -> bool | str:
    """A file's "Yes" or "Y", which a "No" also shows. Anything else is True."""
    known = np.flatnonzero(~np.isnan(batch.numbers(name)))
    cell = str(batch.original(name)[int(known[0])]).strip() if len(known) else ""
    word = _OPPOSITES.get(cell.lower(), cell.lower())
    if word not in _OPPOSITES.values():
        return True
    return word.upper() if cell.isupper() else word if cell.islower() else word.title()
