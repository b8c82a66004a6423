"""The classes of a target, from a count over all its rows."""

import operator
from collections import Counter
from functools import partial

import numpy as np

from leastwise.api.request import Request
from leastwise.designs.encoder import preferred_label
from leastwise.designs.levels import ranks
from leastwise.errors import DataError, LimitError, count, listing
from leastwise.formula.terms import Category, Column, Expression, Operation, Outcome
from leastwise.results.record import Label
from leastwise.tables import count_codes, spell_level
from leastwise.tables.kinds.numerals import is_gap, is_number
from leastwise.tables.options import option
from leastwise.tables.source import Batch

MOST_CLASSES, LEAST_ROWS = 100, 5
POSITIVE = ("true", "1", "yes")
OPPOSITES = {"no": "yes", "n": "y"}


def _spellings(name: str, is_category: bool, batch: Batch) -> Counter[tuple[str, str]]:
    """The rows of each key and label."""
    if not is_category:
        values = batch.numbers(name)
        numbers, sizes = np.unique(values[~np.isnan(values)], return_counts=True)
        if len(numbers) > MOST_CLASSES:
            raise _too_many(name)
        return Counter({(spell_level(number),) * 2: int(rows) for number, rows in zip(numbers, sizes, strict=True)})
    codes, labels, keys = batch.codes(name)
    counts = count_codes(codes)
    used = np.flatnonzero(counts).tolist()
    if len({keys[code] for code in used}) > 2 * MOST_CLASSES:
        raise _too_many(name)
    return Counter({(keys[code], labels[code]): int(counts[code]) for code in used})


def _too_many(name: str) -> LimitError:
    return LimitError(
        f"The target {name!r} has over {MOST_CLASSES} classes. Merge the rarer ones, or choose another column."
    )


def find_classes(request: Request, column: Column, is_stated: bool) -> Outcome:
    """Unless the multinomial family `is_stated`, classes that may be mistakes are errors."""
    name = column.name
    kind = request.source.types[name].kind
    if kind == "date":
        raise DataError(
            f"The target {name!r} holds dates, which are not classes. Name it in categorical to make them so."
        )
    task = partial(_spellings, name, kind == "category")
    request.passes.on_head(task)  # so that too many are refused at once
    found = request.passes.reduce([name], task, operator.add, "Finding classes") or Counter()
    keys = dict.fromkeys(key for key, _ in found)
    labels = {key: preferred_label(label for other, label in found if other == key) for key in keys}
    marks = [label for label in labels.values() if is_gap(label)]
    if len(labels) > 2 and len(labels) - len(marks) <= 2 and not is_stated:
        labels = {key: label for key, label in labels.items() if label not in marks}
    if len(labels) < 2:
        raise DataError(f"The target {name} has only one class, so there is nothing to learn. Check the column.")
    if len(labels) > MOST_CLASSES:
        raise _too_many(name)
    rows = {label: sum(found[pair] for pair in found if pair[0] == key) for key, label in labels.items()}
    if len(labels) > 2:
        _check(name, rows, is_stated, request.cv is not None)
    order = (
        ranks(Category(column), labels, request.source.types)
        if kind == "category"
        else {key: float(key) for key in keys}
    )
    is_pair = len(labels) == 2
    negative, positive, *others = (
        labels[key]
        for key in sorted(labels, key=lambda key: (is_pair and labels[key].casefold() in POSITIVE, order[key]))
    )
    return Outcome(name, positive, negative, tuple(others))


def _check(name: str, rows: dict[str, int], is_stated: bool, is_validated: bool) -> None:
    words = [label for label in rows if not is_number(label)]
    is_mostly_numbers = 2 * sum(map(rows.__getitem__, words)) < sum(rows.values())
    if not is_stated and (suspects := words if is_mostly_numbers else list(filter(is_gap, words))):
        raise DataError(
            f"The target {name!r} has {listing(suspects)}, which may mark gaps. "
            f"If so, use {option('na', suspects[0])}. "
            f'To fit each value as a class, use family="multinomial" or --family multinomial.'
        )
    if is_validated and (
        rare := [f"{label} ({count(rows[label], 'row')})" for label in rows if rows[label] < LEAST_ROWS]
    ):
        raise DataError(
            f"A class needs {LEAST_ROWS} rows to be validated, and {name!r} has {listing(rare)}. "
            f"Correct any misspelt one. Merge the others, or leave them out with the na option."
        )


def _typed(label: str, kind: str) -> Label:
    if kind == "category":
        return label
    value = float(label)
    return bool(value) if kind == "boolean" else int(value) if value.is_integer() else value


def class_labels(request: Request, target: Outcome) -> list[Label]:
    return [_typed(label, request.source.types[target.name].kind) for label in target.labels]


def positive_class(request: Request, target: Expression) -> Label:
    """As the table writes it."""
    if isinstance(target, Outcome):
        return _typed(target.positive, request.source.types[target.name].kind)
    if not isinstance(target, Column) or request.source.types[target.name].kind != "boolean":
        return True if isinstance(target, Operation) and target.operator not in "+-*/^" else 1
    return request.passes.on_head(partial(_written_as, target.name))


def _written_as(name: str, batch: Batch) -> bool | str:
    """A file's "Yes" or "Y", which a "No" also shows. Anything else is True."""
    known = np.flatnonzero(~np.isnan(batch.numbers(name)))
    cell = str(batch.original(name)[int(known[0])]).strip() if len(known) else ""
    word = OPPOSITES.get(cell.lower(), cell.lower())
    if word not in OPPOSITES.values():
        return True
    return word.upper() if cell.isupper() else word if cell.islower() else word.title()
