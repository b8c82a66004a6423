"""The scan file: a zip of one JSON description and the moments as a NumPy array. Nothing in it is pickled."""

import io
import zipfile
import zlib
from collections import Counter
from typing import Any

import msgspec
import numpy as np

from leastwise.features.design import Design, Plain
from leastwise.features.encoding import Encoding, GapOwner
from leastwise.features.evaluator import Bases, Evaluator
from leastwise.features.expressions import Functions
from leastwise.features.levels import Level
from leastwise.features.recipe import Recipe
from leastwise.fitting.scan import Scan, Settings, rows_read
from leastwise.formula import columns_of
from leastwise.formula.terms import Expression, Factor, Term
from leastwise.model import storage
from leastwise.moments.moments import Moments
from leastwise.runtime.files import Path, atomic_write
from leastwise.selection.partition import Partition
from leastwise.tables.source import ColumnType
from leastwise.version import __version__

FORMAT, VERSION = "leastwise-scan", 2


class _Run(msgspec.Struct):
    plain: list[str]


class _Folds(msgspec.Struct):
    scheme: Any
    folds: int
    has_test: bool
    columns: list[str]
    labels: list[str]


class _Description(msgspec.Struct):
    format: str
    version: int
    written_by: str
    formula: str
    target: Expression
    terms: list[_Run | Term]
    intercept: bool
    vector_target: bool
    missing: str
    notes: list[str]
    folds: _Folds
    types: dict[str, ColumnType]
    bases: Bases
    sparse: bool
    levels: list[tuple[Term, list[tuple[Level, int]]]]
    spellings: list[tuple[Factor, dict[str, frozenset[str]]]]
    gaps: list[tuple[GapOwner, int, int]]
    """Owner, raw column and number of rows."""
    left_out: dict[str, int]
    log_weights: float
    shift: np.ndarray
    counts: list[int]
    settings: Settings | None = None
    """Since version 2."""


def write_scan(scan: Scan, path: Path) -> None:
    encoding, design, partition = scan.moments.encoding, scan.design, scan.partition
    assert design.target is not None
    description = _Description(
        FORMAT,
        VERSION,
        __version__,
        scan.formula,
        design.target,
        [_Run(list(term.names)) if isinstance(term, Plain) else term for term in design.terms],
        design.intercept,
        scan.vector_target,
        scan.missing,
        scan.notes,
        _Folds(partition.scheme, partition.folds, partition.has_test, list(partition.columns), list(partition.labels)),
        dict(encoding.recipe.evaluator.types),
        encoding.recipe.evaluator.bases,
        encoding.recipe.sparse,
        [(term, list(levels.items())) for term, levels in encoding.levels.items()],
        list(encoding.spellings.items()),
        [(owner, column, encoding.filled[owner]) for owner, column in encoding.gaps.items()],
        dict(encoding.left_out),
        encoding.log_weights,
        scan.moments.shift,
        scan.moments.counts.tolist(),
        scan.settings,
    )
    with atomic_write(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("scan.json", storage.encode(description))
        with archive.open("moments.npy", "w", force_zip64=True) as member:
            np.save(member, scan.moments.gram, allow_pickle=False)


def read_scan(content: bytes, name: str, functions: Functions) -> Scan:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            saved: _Description = storage.decode(archive.read("scan.json"), _Description, FORMAT, VERSION, name)
            with archive.open("moments.npy") as member:
                gram = np.load(member, allow_pickle=False)
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, NotImplementedError) as failure:
        raise storage.damaged(name, failure) from None
    if saved.version == 1:
        saved.types = storage.types_from_version_1(saved.types)
    terms = [Plain(term.plain) if isinstance(term, _Run) else term for term in saved.terms]
    design = Design(saved.target, terms, saved.intercept)
    encoding = Encoding(Recipe([design], Evaluator(saved.types, functions, saved.bases), saved.sparse))
    encoding.levels = {term: dict(levels) for term, levels in saved.levels}
    encoding.spellings = dict(saved.spellings)
    encoding.gaps = {owner: column for owner, column, _ in saved.gaps}
    encoding.filled = Counter({owner: rows for owner, _, rows in saved.gaps})
    encoding.left_out, encoding.log_weights = Counter(saved.left_out), saved.log_weights
    encoding.size += len(saved.gaps) + sum(
        len(levels) * encoding.recipe.coded.get(term, 0) for term, levels in saved.levels
    )
    folds = saved.folds
    partition = Partition(
        folds.scheme, folds.folds, has_test=folds.has_test, columns=folds.columns, labels=folds.labels
    )
    if gram.dtype != np.float64 or gram.shape != (partition.cells, encoding.size, encoding.size):
        raise storage.damaged(name, "its moments do not match its columns")
    moments = Moments(encoding, saved.shift, gram, np.array(saved.counts))
    settings = saved.settings or _settings_from_version_1(saved, design, moments)
    return Scan(saved.formula, design, saved.vector_target, saved.missing, saved.notes, settings, partition, moments)


def _settings_from_version_1(saved: _Description, design: Design, moments: Moments) -> Settings:
    """Version 1 kept no settings. The weights are the one column with a type and no other part to play."""
    others = set(saved.types) - {*design.inputs(), *columns_of(saved.target), *saved.folds.columns}
    one = len(saved.shift)
    weighted = bool(others) or not np.array_equal(moments.gram[:, one, one], moments.counts)
    named = others - {"weights", "<weights>"}  # what a vector of weights was called
    return Settings(weighted, min(named, default=None), 0, None, True, rows_read(moments))
