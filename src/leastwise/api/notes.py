"""What a user should know about a fit: what was left out, filled or merged."""

from collections.abc import Iterator

import numpy as np

from leastwise.designs.columns import GAP, Columns
from leastwise.designs.encoder import Encoder
from leastwise.errors import count, listing
from leastwise.formula import spell
from leastwise.routes.result import Result

FEW_EVENTS = 100


def left_out_rows(encoder: Encoder) -> Iterator[str]:
    left_out = encoder.left_out
    for reason, words in (
        ("target", "with no target or offset" if encoder.offsets else "with no target"),
        ("weight", "of weight 0"),
        ("time", "with no time"),
    ):
        if left_out[reason]:
            yield f"Left out {count(left_out[reason], 'row')} {words}."
    if left_out["gaps"]:
        where = [
            key.removeprefix("gaps in ") for key, rows in left_out.most_common() if rows and key.startswith("gaps in ")
        ]
        yield f"Left out {count(left_out['gaps'], 'row')} with gaps in {listing(where)}."


def data_notes(columns: Columns) -> Iterator[str]:
    encoder = columns.encoder
    yield from left_out_rows(encoder)
    rows = {encoder.gaps[owner]: number for owner, number in encoder.filled.items()}
    filled = sorted(
        (-rows[columns.raw[at]], columns.term_names[columns.term[at]]) for at in np.flatnonzero(columns.role == GAP)
    )
    if filled:
        terms = listing([f"{name} ({-number:,})" for number, name in filled])
        yield f"Filled gaps with the mean, and added a [missing] indicator, in {terms}."
    for factor in dict.fromkeys(factor for span in columns.level_spans for factor in span.term):
        if merged := [
            " = ".join(map(repr, sorted(own))) for own in encoder.spellings.get(factor, {}).values() if len(own) > 1
        ]:
            yield f"In {spell(factor)}, spellings of one level were merged: {listing(sorted(merged), 3, '; ')}."


def validation_words(result: Result, splits: int) -> str:
    """How the error was measured, on so many `splits`."""
    partition = result.dataset.partition
    column = "".join(partition.columns)
    rows = result.dataset.tested_rows(result.splits) or 0
    length = ""
    if partition.horizon:
        unit = " days" if result.dataset.encoder.types[column].kind == "date" else ""
        length = f", each of {partition.horizon:g}{unit}"
    if result.repeated and splits == 1:
        which = {
            "time": f"the latest {rows:,} rows by {column}",
            "groups": f"{rows:,} rows in whole groups of {column}",
        }
        words = f"validation on {which.get(partition.scheme, f'{rows:,} rows')} kept out of {result.repeated}"
    else:
        words = {
            "loo": "leave-one-out validation",
            "groups": f"{splits}-fold validation by {column}",
            "time": f"validation on {count(splits, 'later period')} of {column}{length}",
        }.get(partition.scheme, f"{splits}-fold validation")
        words += f", repeating {result.repeated} in each" if result.repeated else ""
    events = result.events(list({cell for split in result.splits for cell in split.test})) if result.events else rows
    if events < min(FEW_EVENTS, 0.1 * rows):
        words += f", with only {count(events, 'row')} {result.spec.family.events}"
    return words
