"""The partitions of a Dask collection, with their rows in the same order every time that they are computed.

Folds, and vectors such as a target, go by a row's position. Dask does not promise one: its shuffle on disk appends
rows as threads finish, and its optimiser divides a table differently for each choice of columns.
"""

import zlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastwise.errors import DataError, OptionError
from leastwise.tables.kinds.levels import joint_order
from leastwise.tables.vectors.libraries import comes_from, is_sparse

_WRITE = "shuffle-partition-"
"""How Dask names the tasks that append to a shuffle on disk."""
_MOVES = ("shuffle", "join", "merge")
_SAMPLED_ROWS = 64


def later(function: Callable[..., Any], *fixed: Any) -> Any:
    """A delayed call. Dask neither hashes nor looks inside the `fixed` leading arguments."""
    try:
        import dask
    except ImportError:
        raise OptionError("A cluster needs Dask. Install it with: pip install 'leastwise[dask]'") from None
    return dask.delayed(partial(function, *fixed), pure=False, traverse=False)


def compute(client: Any, values: Sequence[Any]) -> Sequence[Any]:
    import dask

    return dask.compute(*values, scheduler=client)


class Partitions(NamedTuple):
    delayed: list[Any]
    lengths: list[int]
    moved: bool
    """A shuffle or a merge has moved rows between partitions."""
    unordered: bool
    """Dask itself would give the rows in any order."""
    client: Any

    @classmethod
    def of(cls, collection: Any, client: Any) -> "Partitions":
        lengths = None
        if comes_from(collection, "dask.array", "Array"):
            delayed = list((collection.rechunk({1: -1}) if collection.ndim == 2 else collection).to_delayed().flat)
            lengths = None if np.isnan(collection.shape[0]) else list(collection.chunks[0])
        else:  # `simplify` drops unused columns; only the later stages of optimisation depend on which are left
            delayed = collection.simplify().to_delayed(optimize_graph=False)
        graph = dict(delayed[0].dask)
        names = {str(key[0] if isinstance(key, tuple) else key) for key in graph}
        moved = any(word in name for name in names if "rechunk" not in name for word in _MOVES)
        if unordered := any(name.startswith(_WRITE) for name in names):
            delayed = _written_in_turn(graph, delayed)
        if lengths is None:
            prints = compute(client, [later(_fingerprint)(partition) for partition in delayed])
            delayed = [later(_unchanged, own)(partition) for own, partition in zip(prints, delayed, strict=True)]
            lengths = [rows for rows, _ in prints]
        return cls(delayed, lengths, moved, unordered, client)

    def as_array(self, dtype: Any) -> Any:
        import dask.array as da

        pairs = zip(self.delayed, self.lengths, strict=True)
        return da.concatenate([da.from_delayed(later(np.asarray)(part), (rows,), dtype) for part, rows in pairs])

    def fetch(self) -> Any:
        return concatenate(*compute(self.client, self.delayed))


def check_paired(name: str, table: Partitions | None, vector: Partitions | None) -> None:
    """Refuse a vector whose rows may not come in the table's order. None stands for one that is not in Dask."""
    unordered = [bool(each and each.unordered) for each in (table, vector)]
    divided_apart = table and vector and (table.moved or vector.moved) and table.lengths != vector.lengths
    if unordered[0] != unordered[1] or divided_apart:
        raise DataError(
            f"{name} cannot be paired with the table's rows, since their order after a Dask shuffle or merge is not "
            f"fixed. Make {name} a column of the table, or call persist() on the table before taking both from it."
        )


def concatenate(*parts: Any) -> Any:
    """Arrays, sparse matrices or pandas objects end to end. pandas would drop a category whose levels differ."""
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    if is_sparse(parts[0]):
        from scipy import sparse

        return sparse.vstack(parts, format="csr")
    import pandas as pd

    frames = list(map(pd.DataFrame, parts))
    whole = pd.concat(frames)
    for place, dtype in enumerate(frames[0].dtypes):
        if isinstance(dtype, pd.CategoricalDtype):
            whole.isetitem(place, _join_categoricals([frame.iloc[:, place] for frame in frames]))
    return whole if parts[0].ndim == 2 else whole.iloc[:, 0]


def _join_categoricals(parts: Sequence[Any]) -> Any:
    """pandas categoricals end to end, whatever levels each has."""
    import pandas as pd

    parts = [pd.Categorical(part) for part in parts]
    levels = {str(level): level for part in parts for level in part.categories}
    order = joint_order({tuple(map(str, part.categories)) for part in parts})
    places = {label: place for place, label in enumerate(order)}
    codes = [np.array([*(places[str(level)] for level in part.categories), -1])[part.codes] for part in parts]
    return pd.Categorical.from_codes(np.concatenate(codes), [levels[label] for label in order])


def _written_in_turn(graph: dict[Any, Any], partitions: Sequence[Any]) -> list[Any]:
    """Each write to a shuffle on disk waits for the one before, so rows keep their order as in other shuffles."""
    from dask.delayed import Delayed
    from dask.highlevelgraph import HighLevelGraph

    tasks = dict(graph)
    for key in graph:
        if isinstance(key, tuple) and key[0].startswith(_WRITE) and key[1] > 0:
            tasks[key] = (lambda _earlier, written: written, (key[0], key[1] - 1), graph[key])
    layer = f"in-turn-{partitions[0].key[0]}"
    ordered = HighLevelGraph.from_collections(layer, tasks)
    return [Delayed(partition.key, ordered, layer=layer) for partition in partitions]


def _fingerprint(partition: Any) -> tuple[int, int]:
    """The number of rows, and a checksum of a few. Numbers are rounded, as two machines may differ in the last bit."""
    rows = partition.shape[0]
    places = np.linspace(0, rows - 1, min(rows, _SAMPLED_ROWS)).astype(int)
    if hasattr(partition, "iloc"):
        sample = partition.iloc[places]
        sample = sample.to_frame() if sample.ndim == 1 else sample
        text = str(sample.select_dtypes(["string", "category", "datetime", "bool"]).to_numpy().tolist())
        numbers = sample.select_dtypes("number", ["timedelta", "complex"]).to_numpy(np.float64, na_value=np.nan)
    elif isinstance(partition, np.ndarray) and partition.dtype.kind in "fiub":
        text, numbers = "", partition[places].astype(np.float64)
    else:
        return rows, 0
    leading_bits = np.nan_to_num(numbers + 0.0).view(np.uint64) >> np.uint64(32)
    return rows, zlib.crc32(text.encode(errors="replace") + leading_bits.tobytes())


def _unchanged(fingerprint: tuple[int, int], partition: Any) -> Any:
    if _fingerprint(partition) != fingerprint:
        raise DataError(
            "The Dask collection gave other rows, or the same rows in another order, when it was computed again. "
            "Call persist() on it first, or write it to files."
        )
    return partition
