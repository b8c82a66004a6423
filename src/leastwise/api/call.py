"""The line of Python that reproduces a fit, run where the fit ran. It shows no row's values and no absolute path."""

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from leastwise.api.options import Options
from leastwise.tables import Table

ROW_VALUES = ("weights", "cv", "cluster", "column", "y")
"""Arguments that may hold a value for each row. Those become a variable of that name."""


def spell_call(function: str, arguments: Sequence[str], options: Options) -> str:
    keywords = _changed(options, skipped=("client", "progress"))
    return f"lw.{function}({', '.join([*arguments, *keywords])})"


def as_python(value: Any, name: str) -> str:
    """A value as it would be typed. Rows in memory, and functions, become the variable `name`."""
    if isinstance(value, np.ndarray) and name in ("data", *ROW_VALUES):
        return name
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, Table):
        return f"lw.Table({', '.join([as_python(value.path, name), *_changed(value, skipped=('path',))])})"
    if name in ("data", "test") and not isinstance(value, float):
        return _files(value) or name
    if is_dataclass(value):
        return f"lw.{type(value).__name__}({', '.join(_changed(value))})"
    if isinstance(value, float) and not math.isfinite(value):
        return f"float({str(value)!r})"
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    is_short = name == "cluster" and isinstance(value, list | tuple) and len(value) <= 2
    names_columns = is_short and all(isinstance(item, str) for item in value)
    if name in (*ROW_VALUES, "functions") and not names_columns:
        return name
    if isinstance(value, Mapping):
        items = (f"{as_python(key, name)}: {as_python(item, name)}" for key, item in value.items())
        return f"{{{', '.join(items)}}}"
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiu" and np.isfinite(value).all():
        return repr(value.tolist())
    if not np.iterable(value):
        return as_python(float(value), name)
    inner = ", ".join(as_python(item, name) for item in value)
    if isinstance(value, tuple):
        return f"({inner},)" if len(value) == 1 else f"({inner})"
    return f"[{inner}]"


def _changed(settings: Any, skipped: Sequence[str] = ()) -> list[str]:
    """The fields of a dataclass that differ from their defaults, as keyword arguments."""
    keywords = []
    for field in fields(settings):
        value = getattr(settings, field.name)
        if value is field.default or field.name in skipped:
            continue
        if type(value) is not type(field.default) or value != field.default:
            keywords.append(f"{field.name}={as_python(value, field.name)}")
    return keywords


def _files(data: Any) -> str | None:
    """None unless the table is files that can be opened again."""
    several = isinstance(data, list | tuple)
    given = data if several else [data]
    if not given or not all(isinstance(item, str | os.PathLike) for item in given):
        return None
    paths = [os.fsdecode(item) for item in given]
    if any(path == "-" or path.startswith(("/dev/std", "/dev/fd/", "/proc/self/fd/")) for path in paths):
        return None
    paths = [portable(path) for path in paths]
    return None if any(map(os.path.isabs, paths)) else repr(paths if several else paths[0])


def portable(path: str) -> str:
    """An absolute path or glob, as seen from the working folder or else from home."""
    if not os.path.isabs(path):
        return path
    with suppress(ValueError, OSError):  # another drive, or no working folder
        folder, name = os.path.split(path)
        real = os.path.join(os.path.realpath(folder), name)  # ".." follows the real folders, and not links
        near = os.path.relpath(real)
        from_home = os.path.relpath(real, os.path.realpath(os.path.expanduser("~")))
        if near.startswith(os.pardir) and not from_home.startswith(os.pardir):
            return os.path.join("~", from_home)
        return os.path.join(os.curdir, near) if near.startswith(("~", "-")) else near
    return path


def without_folders(notes: Sequence[str], paths: Sequence[str]) -> list[str]:
    """Notes on how files were read, with no absolute path in them."""
    shown = list(notes)
    for path in paths:
        shown = [note.replace(path, portable(path)) for note in shown]
    return shown
