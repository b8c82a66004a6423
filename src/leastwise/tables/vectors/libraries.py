"""Tell which library an object is from, and slice it, without importing any."""

import sys
from typing import Any


def comes_from(data: Any, module: str, *classes: str) -> bool:
    """`isinstance`, without importing a library that the caller has not."""
    library = sys.modules.get(module)
    return library is not None and isinstance(data, tuple([getattr(library, name, ()) for name in classes]))


def is_sparse(data: Any) -> bool:
    return comes_from(data, "scipy.sparse", "sparray", "spmatrix")


def cut(values: Any, first: int, stop: int) -> Any:
    """A run of a vector's rows, by position."""
    return values if first == 0 and stop >= len(values) else getattr(values, "iloc", values)[first:stop]
