"""How peers get arrays from each kind of input."""

from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np


def from_frame(frame: Any, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    return frame[names].to_numpy(), frame["y"].to_numpy()


def from_file(path: Path, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Through Polars, the quickest reader that their users have."""
    import polars as pl

    read = pl.read_csv if path.suffix == ".csv" else pl.read_parquet
    return from_frame(read(path, columns=list({*names, "y"})), names)


def filled(X: np.ndarray, y: np.ndarray, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """The first `columns` get their means in their gaps, and indicators. That is done once, and not in each fold."""
    gaps = np.isnan(X[:, :columns])
    design = np.hstack([X, gaps])
    np.copyto(design[:, :columns], np.nanmean(X[:, :columns], axis=0), where=gaps)
    return design, y


def typed_parse(path: Any) -> None:
    """The least that a fit of the file costs: importing our libraries, and Polars' parse with the types given."""
    import polars as pl

    for library in ("numba", "scipy.linalg", "scipy.sparse", "typer"):
        import_module(library)
    types = pl.read_csv(path, n_rows=1000).schema
    pl.read_csv(path, schema={name: pl.Categorical if type == pl.String else type for name, type in types.items()})
