"""The scan file: a zip of one JSON description and the moments as a NumPy array. Nothing in it is pickled."""

import io
import zipfile
import zlib
from collections import Counter
from typing import Literal

import msgspec
import numpy as np

from leastwise.data.moments.moments import Moments
from leastwise.data.partition import Partition
from leastwise.designs.encoder import Encoder, GapOwner
from leastwise.designs.evaluator import Bases, Evaluator
from leastwise.designs.expressions import Functions
from leastwise.designs.levels import Level
from leastwise.designs.spec import Plain, Spec, gap_policy
from leastwise.formula import columns_of
from leastwise.formula.terms import Expression, Factor, Term
from leastwise.results import model_file
from leastwise.results.scan import ScanData, ScanSettings, rows_read
from leastwise.runtime.files import Path, atomic_write
from leastwise.tables.source import ColumnType
from leastwise.version import __version__

FORMAT = "leastwise-scan"
VERSION = model_file.VERSION


class _PlainNames(msgspec.Struct):
    plain: list[str]


class _SavedFolds(msgspec.Struct):
    scheme: Literal["none", "random", "labels", "groups", "time", "loo", "given"]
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
    terms: list[_PlainNames | Term]
    intercept: bool
    vector_target: bool
    missing: str
    notes: list[str]
    folds: _SavedFolds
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
    settings: ScanSettings | None = None
    ranges: np.ndarray | None = None
    offset: Expression | None = None
    """These three since version 2."""


def write_scan(scan: ScanData, path: Path) -> None:
    encoder = scan.moments.encoder
    folds = scan.partition
    description = _Description(
        FORMAT,
        VERSION,
        __version__,
        scan.formula,
        scan.spec.targets[0],
        [_PlainNames(list(term.names)) if isinstance(term, Plain) else term for term in scan.spec.terms],
        scan.spec.intercept,
        scan.vector_target,
        scan.missing,
        scan.notes,
        _SavedFolds(folds.scheme, folds.folds, folds.has_test, list(folds.columns), list(folds.labels)),
        dict(encoder.types),
        encoder.evaluator.bases,
        encoder.sparse,
        [(term, list(levels.items())) for term, levels in encoder.levels.items()],
        list(encoder.spellings.items()),
        [(owner, column, encoder.filled[owner]) for owner, column in encoder.gaps.items()],
        dict(encoder.left_out),
        encoder.log_weights,
        scan.moments.shift,
        scan.moments.counts.tolist(),
        scan.settings,
        None if np.isinf(encoder.ranges).any() else encoder.ranges,
        scan.spec.offset,
    )
    with atomic_write(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("scan.json", model_file.encode(description))
        with archive.open("moments.npy", "w", force_zip64=True) as member:
            np.save(member, scan.moments.gram, allow_pickle=False)


def read_scan(content: bytes, name: str, functions: Functions) -> ScanData:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            saved: _Description = model_file.decode(archive.read("scan.json"), _Description, FORMAT, VERSION, name)
            with archive.open("moments.npy") as member:
                gram = np.load(member, allow_pickle=False)
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, NotImplementedError) as failure:
        raise model_file.damaged(name, failure) from None
    if problem := _problem(saved):
        raise model_file.damaged(name, problem)
    saved.types = model_file.types_from_version_1(saved.types, saved.version)
    terms = [Plain(term.plain) if isinstance(term, _PlainNames) else term for term in saved.terms]
    spec = Spec((saved.target,), terms, saved.intercept, gap_policy(saved.missing), offset=saved.offset)
    encoder = Encoder([spec], Evaluator(saved.types, functions, saved.bases), saved.sparse)
    encoder.levels = {term: dict(levels) for term, levels in saved.levels}
    encoder.spellings = dict(saved.spellings)
    encoder.gaps = {owner: column for owner, column, _ in saved.gaps}
    encoder.filled = Counter({owner: rows for owner, _, rows in saved.gaps})
    encoder.left_out = Counter(saved.left_out)
    encoder.log_weights = saved.log_weights
    encoder.size += len(saved.gaps) + sum(len(levels) * encoder.coded.get(term, 0) for term, levels in saved.levels)
    partition = Partition(**msgspec.structs.asdict(saved.folds))
    if gram.dtype != np.float64 or gram.shape != (partition.cells, encoder.size, encoder.size):
        raise model_file.damaged(name, "its moments do not match its columns")
    if saved.ranges is None:  # unknown, whatever is added later
        encoder.widen(slice(None), np.array([[-np.inf], [np.inf]]))
    elif saved.ranges.size == encoder.ranges.size:
        encoder.ranges = saved.ranges.reshape(2, -1)
    else:
        raise model_file.damaged(name, "its ranges do not match its columns")
    moments = Moments(encoder, saved.shift, gram, np.array(saved.counts))
    settings = saved.settings or _settings_from_version_1(saved, spec, moments)
    return ScanData(saved.formula, spec, saved.vector_target, saved.missing, saved.notes, settings, partition, moments)


def _problem(saved: _Description) -> str | None:
    """What is amiss that the types of the fields do not show."""
    plain = [name for term in saved.terms if isinstance(term, _PlainNames) for name in term.plain]
    if unknown := {*plain, *columns_of([saved.target, saved.terms])}.difference(saved.types):
        return f"column {min(unknown)!r} has no type"
    keys = {key for _, levels in saved.levels for level, _ in levels for key in level if key is not None}
    if keys.difference(*(spellings for _, spellings in saved.spellings)):
        return "a level has no spelling"
    if saved.version > 1 and saved.settings is None:
        return "it lacks settings"
    if saved.offset is None and "offset" in model_file.functions_called(saved.formula):
        return "it lacks offset"
    if saved.shift.ndim != 1 or not np.isfinite(saved.shift).all():
        return "shift has a value that is not a number"
    return None


def _settings_from_version_1(saved: _Description, spec: Spec, moments: Moments) -> ScanSettings:
    """Version 1 kept no settings. The weights are the one column with a type and no other part to play."""
    others = set(saved.types) - {*spec.inputs(), *columns_of(saved.target), *saved.folds.columns}
    one = len(saved.shift)
    weighted = bool(others) or not np.array_equal(moments.gram[:, one, one], moments.counts)
    named = others - {"weights", "<weights>"}  # what a vector of weights was called
    return ScanSettings(weighted, min(named, default=None), 0, None, True, rows_read(moments))
