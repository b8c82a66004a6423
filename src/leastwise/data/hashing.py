"""64-bit hashes of cells and rows. Equal values get equal hashes in any batch, thread or worker."""

import zlib
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from leastwise.data.draw import GOLDEN
from leastwise.tables import Batch, ColumnType


def text_hashes(keys: Sequence[str]) -> np.ndarray:
    texts = (key.encode(errors="replace") for key in keys)
    return np.array([zlib.crc32(text) << 32 | zlib.crc32(text[::-1]) for text in texts], np.uint64)


def cell_hashes(batch: Batch, types: Mapping[str, ColumnType], name: str) -> np.ndarray:
    """A number's is its own bits."""
    if types[name].kind != "category":
        return batch.numbers(name).view(np.uint64)
    codes, _, keys = batch.codes(name)
    return np.append(text_hashes(keys), np.uint64(GOLDEN))[codes]


def row_hashes(rows: int, columns: Iterable[np.ndarray]) -> np.ndarray:
    """From the hashes of the rows' cells."""
    hashes = np.zeros(rows, np.uint64)
    for column in columns:
        hashes ^= column
        hashes ^= hashes >> 32
        hashes *= GOLDEN
        hashes ^= hashes >> 29
    return hashes
