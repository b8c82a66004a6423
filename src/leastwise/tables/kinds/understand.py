"""Decide from the tally of a column's cells whether it holds numbers, truth values, dates or categories."""

from collections.abc import Callable, Iterable

from leastwise.errors import listing
from leastwise.tables.kinds.convert import Reading
from leastwise.tables.kinds.date_columns import as_dates, in_given_format
from leastwise.tables.kinds.levels import find_codes, joint_order
from leastwise.tables.kinds.numerals import is_gap, is_number
from leastwise.tables.kinds.tally import Tally
from leastwise.tables.kinds.verdicts import Verdict, few
from leastwise.tables.options import option, quoted
from leastwise.tables.source import NUMBER, ColumnType, Kind

FEW_LEVELS = 12
_WORDS = ("word", "measure", "prefixed", "date", "stored date")
_STORED_KINDS: tuple[Kind, ...] = ("number", "date", "boolean")


def understand(tally: Tally, name: str, categorical: bool, file_mark: Callable[[str], str]) -> Verdict:
    """`file_mark` gives the decimal mark that the rest of a file shows, for numbers that fit both."""
    na = tally.options.na
    counts = tally.counts
    if categorical or tally.orders:
        return _declared(tally)
    if tally.unusable:
        return Verdict(NUMBER)
    numbers = counts["number"]
    words = sum(counts[sort] for sort in _WORDS)
    if dated := in_given_format(tally, numbers + words):
        return dated
    if not numbers and not words and tally.stored:
        return Verdict(ColumnType(next(kind for kind in _STORED_KINDS if kind in tally.stored), na=na))
    if flagged := _flagged(tally, numbers, words):
        problem = (
            f"holds numbers with flags or units, such as {', '.join(map(quoted, flagged[:3]))}. "
            "Move those to a column of their own, so that the numbers stand alone in one unit. "
            f"If the column holds categories, use {option('categorical', name)}."
        )
        return Verdict(ColumnType("number", na=na), problem=problem)
    if not words or few(words, numbers):
        return _numbers(tally, name, file_mark)
    examples = sorted(set().union(*tally.examples.values(), *tally.days.by_file().values()))
    # Many different numbers beside a few different words are measurements, however often the words occur.
    if len(tally.values) > max(FEW_LEVELS, 4 * len(examples)) and len(examples) <= 20:
        return _numbers(tally, name, file_mark)
    if numbers >= words or (counts["measure"] == words and len(examples) > FEW_LEVELS):
        note = "is read as categories"
        if examples:
            note += f", because of cells such as {quoted(examples[0])}"
        if examples and numbers and not counts["measure"]:
            note += f". If those mark gaps among numbers, use {option('na', examples[0][:60])}"
        return _category(tally, na)._replace(note=f"{note}.")
    if not numbers and counts["word"] == words:
        lower = {cell.lower() for cell in examples}
        if lower <= {"true", "false"} or lower == {"t", "f"}:
            return Verdict(ColumnType("boolean", na=na))
    return as_dates(tally, numbers + words) or _category(tally, na)


def mixed_currencies(examples: Iterable[str]) -> str:
    """The problem with a column if it has several currencies, given one cell in each."""
    cells = list(map(quoted, sorted(examples)))
    if len(cells) < 2:
        return ""
    return f"mixes currencies, as in {listing(cells, 3)}. Convert them to one currency."


def overturns(new: Verdict, old: Verdict, tally: Tally) -> bool:
    """Whether the rows of `tally`, which were read by the `old` verdict, must be read again."""
    if (new.type, new.problem) != (old.type, old.problem):
        return True
    doubtful = {file for file, _ in tally.doubtful}
    for file, used in tally.readings:
        right = new.readings.get(file, used)
        if new.type.kind == "date" and used.type != right.type:
            return True
        if new.type.kind == "number" and used.decimal != right.decimal and (used.decimal or file in doubtful):
            return True
    return False


def _flagged(tally: Tally, numbers: int, words: int) -> list[str]:
    """Some cells such as `13.3 p`, if the column holds measurements with flags or units rather than levels."""
    measures = tally.counts["measure"]
    prefixed = tally.counts["prefixed"]
    cells = tally.examples.get("measure", set())
    units = tally.units.get("measure", set())
    if prefixed and numbers >= words and len(tally.values) > FEW_LEVELS:  # alone, `Room 5` is a name
        measures += prefixed
        cells = cells | tally.examples["prefixed"]
        units = units | tally.units["prefixed"]
    if not measures or numbers + measures < words - measures:
        return []
    many = len(tally.values) + len(cells) > FEW_LEVELS
    if len(units) > FEW_LEVELS:  # as in postcodes
        are_levels = not few(words, numbers)
    elif numbers:
        are_levels = tally.all_codes and not many and not few(words, numbers)
    else:
        are_levels = not many or (tally.all_codes and len(units) > 1)
    return [] if are_levels else sorted(cells)


def _numbers(tally: Tally, name: str, file_mark: Callable[[str], str]) -> Verdict:
    options = tally.options
    note = ""
    doubtful = {file for file, _ in tally.doubtful}
    marks = {
        file: options.decimal or (shown[0] if shown else file_mark(file))
        for file, shown in tally.marks.items()
        if shown or file in doubtful
    }
    decimal = options.decimal or ("," if "," in marks.values() else "")
    type = ColumnType("number", na=options.na, decimal=decimal, dressed=tally.dressed and decimal != ",")
    grouped = [file for file, mark in tally.doubtful if mark == "," and marks[file] == "." and not tally.marks[file]]
    if grouped and not options.decimal:
        note = f"has commas that are read as grouping thousands. If they are not, use {option('decimal', ',')}."
    if problem := mixed_currencies(map(min, tally.currencies.values())):
        problem += f" If the column holds categories, use {option('categorical', name)}."
    readings = {file: Reading(type, mark) for file, mark in marks.items()}
    return Verdict(type, bool(tally.counts["number"] or tally.stored), note, problem, readings)


def _declared(tally: Tally) -> Verdict:
    na = tally.options.na
    if tally.orders:
        order = joint_order(tally.orders - {()})
        return _category(tally, na, tuple(label for label in order if label not in na))
    cells = tally.levels.difference(na)
    gaps = sorted(cell for cell in cells if is_gap(cell))
    among_numbers = bool(gaps) and len(gaps) < len(cells) and all(is_gap(cell) or is_number(cell) for cell in cells)
    return _category(tally, (*na, *gaps) if among_numbers else na)


def _category(tally: Tally, na: tuple[str, ...], order: tuple[str, ...] = ()) -> Verdict:
    cased, padded = find_codes(tally.levels.difference(tally.options.na))
    note = "has levels that differ only in letter case. They look like codes, so they are kept apart." if cased else ""
    return Verdict(ColumnType("category", order, cased, padded, na=na), note=note)
