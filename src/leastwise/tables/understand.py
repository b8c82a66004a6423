"""Decide from a column's first cells whether it holds numbers, truth values, dates or categories."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from leastwise.tables.columns import GLANCE, Column, Labels, Text, Unusable, Values
from leastwise.tables.convert import Reading, labels_of, parse
from leastwise.tables.date_columns import as_dates, in_given_format
from leastwise.tables.levels import find_codes
from leastwise.tables.numerals import is_gap, is_number, marks_shown
from leastwise.tables.options import Table, option, quoted
from leastwise.tables.samples import Sample, Verdict, count_cells, few
from leastwise.tables.source import NUMBER, ColumnType

_MEASURE = re.compile(r"[<>~≤≥]?\s*[-+]?[0-9][0-9.,]*+\s*[^\s0-9]{1,6}")


def _glance(column: Labels | Text) -> list[str]:
    return column.labels[:GLANCE] if isinstance(column, Labels) else column.first_cells


def decimal_mark(sample: Sample, options: Table) -> str:
    """The mark that the user gave, or else that the column shows, or else that its file shows."""
    column = sample.column
    if options.decimal or not isinstance(column, Labels | Text):
        return options.decimal or "."
    cells = _glance(column)
    if sample.decimal == "." and "," not in "".join(cells):
        return "."
    marks = marks_shown(cells)
    if not marks and (not sample.decimal or "," in "".join(cells)):
        marks = marks_shown(labels_of(column).labels)
    return marks[0] if marks else sample.decimal


def remembered_mark(type: ColumnType, sample: Sample, options: Table, alone: bool) -> str:
    """For a model's column: where its cells leave the mark open, the one that it was fitted with.

    A column that is not `alone` in its file has other evidence, and if that disagrees the user is asked.
    """
    mark, column = decimal_mark(sample, options), sample.column
    if options.decimal or type.decimal in ("", mark) or not isinstance(column, Labels | Text):
        return mark
    if marks_shown(labels_of(column).labels):
        return mark
    return type.decimal if alone or not mark else ""


def understand(samples: Sequence[Sample], options: Table, categorical: bool) -> Verdict:
    columns = [sample.column for sample in samples]
    declared = [column for column in columns if isinstance(column, Labels) and column.declared]
    if categorical or declared:
        cells = count_cells(samples, options.na)
        gaps = [cell for cell in cells if is_gap(cell)]
        if declared or len(gaps) == len(cells) or not all(is_gap(cell) or is_number(cell) for cell in cells):
            gaps = []
        order = tuple(cells) if declared and declared[0].ordered else ()
        return _category(list(cells), (*options.na, *gaps), order)
    if any(isinstance(column, Unusable) for column in columns):
        return Verdict(NUMBER)
    text = [sample for sample in samples if isinstance(sample.column, Labels | Text)]
    if (dated := in_given_format(samples, options)) is not None:
        return dated
    if not text:
        for column in columns:
            if isinstance(column, Values) and (_starts_filled(column) or not np.isnan(column.array).all()):
                return Verdict(ColumnType(column.kind, na=options.na))
        return Verdict(ColumnType("number", na=options.na), settled=False)
    if len(text) == len(samples) and all(_only_words(sample.column, options.na) for sample in text):
        return _words(samples, options)
    return _numbers(samples, options) or _words(samples, options)


def _starts_filled(column: Values) -> bool:
    return len(column.array) > 0 and column.array[0] == column.array[0]


def _numbers(samples: Sequence[Sample], options: Table) -> Verdict | None:
    """The verdict on a column with numbers in at least some cells, or with nothing in any."""
    type = ColumnType("number", na=options.na)
    values, strays, note = [], Counter[str](), ""
    for sample in samples:
        column = sample.column
        if isinstance(column, Values) and column.kind == "number":
            values.append(column.array)
        elif not isinstance(column, Unusable):
            text = labels_of(column) if isinstance(column, Values) else column
            glance = _glance(text)
            decimal = decimal_mark(sample, options)
            if options.decimal or decimal == ",":
                type = replace(type, decimal=decimal)
            parsed, stray = parse(text, Reading(type, decimal))
            values.append(parsed)
            strays.update(stray.cells)
            if decimal == "." and not options.decimal and "," in "".join(glance) and not marks_shown(glance):
                note = f"has commas that are read as grouping thousands. If they are not, use {option('decimal', ',')}."
    words = Counter({cell: count for cell, count in strays.items() if not is_number(cell)})
    numbers = sum(int(np.count_nonzero(part == part)) for part in values) + strays.total() - words.total()
    if not words or few(words.total(), numbers):
        return Verdict(type, settled=numbers > 0, note=note)
    # Many different numbers beside a few different words are measurements, however often the words occur.
    if numbers and len(np.unique(np.concatenate(values))) > max(12, 4 * len(words)) and len(words) <= 20:
        return Verdict(type)
    if numbers >= words.total() or (len(words) > 12 and all(map(_MEASURE.fullmatch, words))):
        example = next(iter(words))
        note = f"is read as categories, because of cells such as {quoted(example)}."
        if numbers:
            note += f" If those mark gaps among numbers, use {option('na', example[:60])}."
        return _category(list(count_cells(samples, options.na)), options.na)._replace(note=note)
    return None


def _only_words(column: Column, na: Sequence[str]) -> bool:
    """A quick way past the usual category column, which has no number to look for."""
    if not isinstance(column, Labels | Text) or not "".join(_glance(column)[:1])[:1].isalpha():
        return False
    labels = labels_of(column).labels
    if not all(label[0].isalpha() and not is_number(label) for label in labels):
        return False
    return not all(is_gap(label) or label in na for label in labels)


def _words(samples: Sequence[Sample], options: Table) -> Verdict:
    cells = count_cells(samples, options.na)
    filled = [cell for cell in cells if not is_gap(cell)]
    if len(filled) <= 12:
        lower = {cell.lower() for cell in filled}
        if lower <= {"true", "false"} or lower == {"t", "f"}:
            return Verdict(ColumnType("boolean", na=options.na))
    return as_dates(samples, cells, options) or _category(list(cells), options.na)


def _category(labels: Sequence[str], na: tuple[str, ...], order: tuple[str, ...] = ()) -> Verdict:
    cased, padded = find_codes(labels)
    note = "has levels that differ only in letter case. They look like codes, so they are kept apart." * cased
    return Verdict(ColumnType("category", order, cased, padded, na=na), note=note)
