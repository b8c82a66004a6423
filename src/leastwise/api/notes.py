"""What a user should know about a fit: what was left out, filled or merged."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from leastwise.data.partition import Partition
from leastwise.designs.columns import GAP, Columns
from leastwise.designs.encoder import Encoder
from leastwise.errors import listing
from leastwise.formula import spell


class Particulars(NamedTuple):
    """What every kind of account is given."""

    formula: str
    call: str
    notes: list[str]
    warnings: list[str]
    weights: str | None
    metrics: dict[str, float | None]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def left_out_rows(encoder: Encoder) -> Iterator[str]:
    left_out = encoder.left_out
    for reason, words in (
        ("target", "with no target" + " or offset" * bool(encoder.offsets)),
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


def validation_words(partition: Partition, splits: int) -> str | None:
    if not splits:
        return None
    column = "".join(partition.columns)
    return {
        "loo": "leave-one-out validation",
        "groups": f"{splits}-fold validation by {column}",
        "time": f"validation on {count(splits, 'later period')} of {column}",
    }.get(partition.scheme, f"{splits}-fold validation")
