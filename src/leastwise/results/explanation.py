"""Each row's prediction, as a base and what each variable adds to it."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.effects.shapley import Shapley
from leastwise.errors import OptionError
from leastwise.runtime.arrays import Floats
from leastwise.runtime.threads import in_parallel
from leastwise.tables.source import Batch, slices

if TYPE_CHECKING:
    import polars as pl

PIECE_NUMBERS = 1 << 24
MOST_REASONS = 1000


def contributions(shapley: Shapley, batch: Batch, total: Floats) -> Floats:
    """A row for each variable. A row of the table with no prediction has none."""
    out = np.zeros((len(shapley.names), batch.rows))

    def add(part: Batch) -> None:
        shapley.add(part, out[:, part.start - batch.start :][:, : part.rows])

    in_parallel(add, slices(batch, shapley.slice_rows), 20.0 * batch.rows * shapley.cost)
    out[:, np.flatnonzero(np.isnan(total))] = np.nan
    return out


def in_pieces(shapley: Shapley, batch: Batch, total: Floats) -> Iterator[tuple[Floats, Floats]]:
    """The `contributions` and totals of so few rows at a time that memory stays flat."""
    for part in slices(batch, max(PIECE_NUMBERS // shapley.cost, 256)):
        own = total[part.start - batch.start :][: part.rows]
        yield contributions(shapley, part, own), own


def check_top(top: Any) -> None:
    if top is not None and (
        isinstance(top, bool) or not isinstance(top, int | np.integer) or not 0 < abs(int(top)) <= MOST_REASONS
    ):
        raise OptionError(
            f"Give a number of reasons from 1 to {MOST_REASONS:,}, such as 3 for those that raise the prediction most, "
            f"or -3 for those that lower it; got {top!r}."
        )


def explanation(shapley: Shapley, pieces: Iterable[tuple[Floats, Floats]], top: int | None) -> "pl.DataFrame":
    import polars as pl

    frames = [_every(shapley, *piece) if top is None else _reasons(shapley, piece[0], top) for piece in pieces]
    if not frames:
        return explanation(shapley, [(np.empty((len(shapley.names), 0)), np.empty(0))], top)
    return pl.concat(frames, rechunk=False)


def _every(shapley: Shapley, values: Floats, total: Floats) -> "pl.DataFrame":
    import polars as pl

    columns = {"base": np.full(len(total), shapley.base)}
    for name, own in zip(shapley.names, values, strict=True):
        while name in columns or name == "total":
            name += "_"
        columns[name] = own
    return pl.DataFrame(columns | {"total": total})


def _reasons(shapley: Shapley, values: Floats, top: int) -> "pl.DataFrame":
    """Null once no further variable moves the prediction that way."""
    import polars as pl

    names = pl.Series([*shapley.names, None], dtype=pl.String)
    sign = np.sign(top)
    left = np.vstack([np.zeros(values.shape[1]), np.nan_to_num(sign * values)]).T.copy()
    rows = np.arange(len(left))
    columns = {}
    for rank in range(1, abs(top) + 1):
        best = left.argmax(axis=1)
        columns[f"reason_{rank}"] = names.gather(best - 1)
        columns[f"amount_{rank}"] = pl.Series(np.where(best, sign * left[rows, best], np.nan), nan_to_null=True)
        left[rows, best] = 0.0
    return pl.DataFrame(columns)
