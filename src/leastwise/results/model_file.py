"""The model file: versioned JSON that holds data only."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, compress
from typing import Any

import msgspec
import numpy as np

from leastwise.designs.evaluator import lone_poly, width
from leastwise.designs.linear import Linear
from leastwise.designs.smooth import SmoothPart
from leastwise.designs.spec import categories, numerics
from leastwise.effects.records import EffectCurve, Portrait
from leastwise.errors import ModelFileError
from leastwise.families.binomial import CUTOFFS
from leastwise.formula import columns_of
from leastwise.formula.terms import MAX_ORDER, Category, Date, Outcome, SmoothTerm, Spline
from leastwise.inference.records import LOG_ODDS, Inference
from leastwise.results.record import Choice, FitSummary, Function, Record
from leastwise.runtime.files import Path, atomic_write
from leastwise.tables.names import ArrayTypes
from leastwise.tables.source import ColumnType

FORMAT, VERSION = "leastwise-model", 3
SERIOUS_IN_VERSION_1 = ("The target is reproduced exactly", "Training error is far below")
ADDED = {
    2: """Record.variables Function.ranges Function.family Function.parameters Function.positive Function.undetermined
        FitSummary.warnings FitSummary.steady_gain FitSummary.held_out_rows FitSummary.cancelling
        FitSummary.error_quantiles FitSummary.unestimated FitSummary.absorbed FitSummary.weights
        FitSummary.standardized FitSummary.ridge Linear.smooth Linear.offset Candidate.cv_deviance
        Inference.covariance _SavedScan.settings _SavedScan.ranges _SavedScan.offset""",
    3: """ColumnType.order ColumnType.cased ColumnType.padded ColumnType.date_format ColumnType.na ColumnType.decimal
        ColumnType.clock ColumnType.widths ColumnType.first_year ColumnType.dressed Function.gap_shares
        Function.target_range FitSummary.unseen Margin.repeated Margin.carried SmoothPart.series
        Record.portrait Record.classes Function.classes Outcome.others Outcome.chosen FitSummary.spreads
        FitSummary.decisions ErrorQuantiles.whole Function.floor""",
}
"""The fields of a model or scan that each version began to require. An older file gets their defaults."""
BARE_NUMBER = {"kind": "number"}
"""The type of an array's column, of which there may be millions."""
METRICS = (
    "rows r2 train_rmse cv_rmse baseline_rmse test_rmse",
    "deviance cv_deviance baseline_deviance test_deviance base_rate",
    "own_train_rmse own_cv_rmse own_baseline_rmse own_test_rmse",
    "residual_sd adj_r2 f_statistic f_p_value",
    "aic bic",
)
"""Every model has the first group, and all or none of each other one."""


class Header(msgspec.Struct):
    format: str = ""
    version: int = 0
    written_by: str = ""


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, ArrayTypes):
        return dict.fromkeys(value, BARE_NUMBER)
    if isinstance(value, Mapping | Sequence):
        return dict(value) if isinstance(value, Mapping) else list(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")


def _array(_type: Any, value: Any) -> np.ndarray:
    return np.array(value, dtype=np.float64)  # null becomes NaN


def encode(value: Any) -> bytes:
    return msgspec.json.encode(value, enc_hook=_plain)


def decode(content: bytes, type: Any, kind: str, version: int, name: str) -> Any:
    """Read JSON that starts with a `Header` of this `kind`."""
    try:
        header = msgspec.json.decode(content, type=Header)
        if header.format != kind:
            raise ModelFileError(f"{name} is not a leastwise model or scan. Give a file that save() or --save wrote.")
        if header.version > version:
            raise ModelFileError(
                f"{name} has format version {header.version}, newer than this release's {version}. Upgrade leastwise."
            )
        written = msgspec.json.decode(content)
        if header.version < 3 and isinstance(function := written.get("function"), dict):
            _function_from_version_2(function)
        value = msgspec.convert(written, type, dec_hook=_array)
        fields = set(_fields([value], [written]))
    except (msgspec.MsgspecError, RecursionError, UnicodeDecodeError, OverflowError) as failure:
        raise damaged(name, failure) from None
    if absent := {field for field, is_written in fields if not is_written} - _not_yet_added(header, fields):
        raise damaged(name, f"it lacks {min(absent).partition('.')[2]}")
    return value


def _function_from_version_2(function: dict[str, Any]) -> None:
    """It had one predictor, and a field for the power, which was null unless the family's name left it open."""
    if "linear" in function:
        function["predictors"] = [function.pop("linear")]
    if "power" in function:
        power = function.pop("power") or {"poisson": 1, "gamma": 2}.get(str(function.get("family")))
        function["parameters"] = {} if power is None else {"power": power}


def _fields(values: list[Any], written: list[Any]) -> Iterator[tuple[str, bool]]:
    """Each field of the records in these decoded values, and whether the file has it or a default stood in.

    Like values are taken together, as a model may have a million levels or terms.
    """
    for kind in set(map(type, values)):
        if not issubclass(kind, list | tuple | dict | msgspec.Struct):
            continue
        chosen = [type(value) is kind and raw != BARE_NUMBER for value, raw in zip(values, written, strict=True)]
        own = list(compress(values, chosen))
        raws = list(compress(written, chosen))
        if kind is dict:
            yield from _fields(*(list(chain.from_iterable(map(dict.values, each))) for each in (own, raws)))
        elif not issubclass(kind, msgspec.Struct):
            yield from _fields(*(list(chain.from_iterable(each)) for each in (own, raws)))
        elif own:
            yield from _record_fields(own, raws)


def _record_fields(records: list[msgspec.Struct], written: list[Any]) -> Iterator[tuple[str, bool]]:
    in_order = isinstance(written[0], list)
    for place, field in enumerate(msgspec.structs.fields(records[0])):
        key = place if in_order else field.encode_name
        present = [place < len(raw) if in_order else key in raw for raw in written]
        for is_written in set(present):
            yield f"{type(records[0]).__name__}.{field.encode_name}", is_written
        values = [getattr(record, field.name) for record in compress(records, present)]
        yield from _fields(values, [raw[key] for raw in compress(written, present)])


def _not_yet_added(header: Header, fields: set[tuple[str, bool]]) -> set[str]:
    """The fields that did not exist when a file was written."""
    later = {field for version, added in ADDED.items() if version > header.version for field in added.split()}
    late = set(ADDED[2].split()) - {"Linear.smooth", "_SavedScan.settings"}
    if header.written_by == "0.1.0" and not any((field, True) in fields for field in late):
        return later.union(ADDED[2].split())  # version 2 had few of its fields until 0.2.0 was released
    return later


def damaged(name: str, cause: Any) -> ModelFileError:
    return ModelFileError(f"{name} is damaged or is not a saved model ({cause}). Restore it from a copy, or fit again.")


def read_file(path: Path) -> bytes:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            return file.read()
    except OSError as failure:
        raise ModelFileError(f"Cannot read {os.fspath(path)}: {failure.strerror}. Check the path.") from None


def write_record(record: Record, path: Path) -> None:
    content = encode(record)
    with atomic_write(path) as file:
        file.write(content + b"\n")


def read_record(content: bytes, name: str) -> Record:
    record: Record = decode(content, Record, FORMAT, VERSION, name)
    record.function.types = types_from_version_1(record.function.types, record.version)
    record.function.target_types = types_from_version_1(record.function.target_types, record.version)
    if record.version == 1:
        record.account.standardized = "standardize=False" not in record.account.call
        record.account.warnings = [note for note in record.account.notes if note.startswith(SERIOUS_IN_VERSION_1)]
    try:
        _check(record)
    except (ValueError, LookupError, TypeError) as failure:
        raise damaged(name, failure) from None
    return record


def types_from_version_1(types: Mapping[str, ColumnType], version: int) -> dict[str, ColumnType]:
    """Version 1 took calendar parts from UTC, read two-digit years from 1970 on, and kept full-width letters apart.

    A file of a later `version` that was saved again from it has all of that but the year.
    """

    def migrated(type: ColumnType) -> ColumnType:
        if type.kind == "date" and (version == 1 or type.clock == "utc"):
            return msgspec.structs.replace(type, clock="utc", first_year=type.first_year or 1970)
        if type.kind == "category" and version == 1:
            return msgspec.structs.replace(type, clock="utc", widths=True)
        return type

    return {name: migrated(type) for name, type in types.items()}


def _expect(array: np.ndarray, shape: tuple[int, ...], what: str, finite: bool = True) -> None:
    if array.shape != shape and (array.size or np.prod(shape)):
        raise ValueError(f"{what} has the wrong number of values")
    if finite and not np.isfinite(array).all():
        raise ValueError(f"{what} has a value that is not a number")


def _check(record: Record) -> None:
    """Whatever prediction or display indexes must fit together."""
    count = len(record.account.terms)
    trail = record.account.trail
    _check_classes(record)
    for linear in record.function.predictors:
        _check_linear(linear, record.function, ())
    _check_metrics(record.account, record.function)
    _check_nulls(record)
    if record.function.family.parameters != record.function.parameters:
        raise ValueError("the family lacks a parameter")
    if record.function.undetermined is not None:
        _check_linear(record.function.undetermined, record.function, (), finite=False)
    coded = record.function.linear.coded[::-1]
    for absorbed, part in zip(record.account.absorbed[::-1], coded[: len(record.account.absorbed)], strict=True):
        if len(absorbed.labels or part.levels) != len(part.levels):
            raise ValueError("an absorbed category does not match its levels")
    if not all(0 <= place < count for place in record.account.unestimated):
        raise ValueError("a column with no estimate is not among the terms")
    if record.function.ranges is not None:
        _expect(record.function.ranges, (2, len(record.function.types)), "ranges", finite=False)
    if record.function.gap_shares is not None:
        _expect(record.function.gap_shares, (len(record.function.types),), "gap_shares")
    if record.function.target_range is not None:
        _expect(record.function.target_range, (2,), "target_range")
    if record.account.ridge is not None:
        _expect(record.account.ridge, (count,), "ridge")
    if (unseen := record.account.unseen) is not None:
        _expect(unseen.covariance, (len(unseen.variables),) * 2, "the covariance of unseen levels")
        if not set(columns_of(unseen.variables)) <= set(record.function.types):
            raise ValueError("an unseen level's column has no type")
    for spread in record.account.spreads:
        _check_smooth(spread.smooth)
        if not set(columns_of([margin.variable for margin in spread.smooth.margins])) <= set(spread.types):
            raise ValueError("a column of the spread has no type")
    for errors in filter(None, [record.account.error_quantiles, *(each.errors for each in record.account.spreads)]):
        _expect(errors.quantiles, LOG_ODDS.shape, "quantiles")
        for values in (errors.centres, errors.scales):
            _expect(values, (errors.centres.size or 1,), "the scale of errors")
    if trail is not None:
        _expect(trail.coef, (len(trail.terms), trail.settings.size), "trail")
    _check_estimates(record.choice, record.account.inference, record.portrait, record)
    for each in record.classes:
        _check_estimates(each.choice, each.inference, each.portrait, record)


def _check_classes(record: Record) -> None:
    function = record.function
    count = function.family.predictors
    labels = function.target.labels if isinstance(function.target, Outcome) else ()
    counts = {len(each) for each in (function.classes, record.classes)}
    if (
        len(function.predictors) != count
        or counts != {count if count > 1 else 0}
        or (count > 1 and len(labels) != count)
    ):
        raise ValueError("the predictors do not match the classes")
    if record.account.decisions:
        shape = (count, count) if count > 2 else (2, len(CUTOFFS))
        _expect(np.array(record.account.decisions), shape, "decisions")


def _check_estimates(choice: Choice, inference: Inference | None, portrait: Portrait | None, record: Record) -> None:
    count = len(record.account.terms)
    _expect(choice.coef, (count,), "coef", finite=choice.method != "mle")
    for curve in portrait.curves if portrait else ():
        _check_curve(curve)
    if inference is not None:
        _expect(inference.std_errors, (count + 1,), "std_errors", finite=False)
        _expect(inference.variance_inflation, (count,), "variance_inflation", finite=False)
        if inference.covariance is not None:
            factor, signs, places = msgspec.structs.astuple(inference.covariance)
            _expect(factor, (len(places), signs.size), "covariance")
            if not all(0 <= place <= count for place in places):
                raise ValueError("the covariance does not match the terms")
        _check_linear(inference.spread, record.function, (inference.spread.base.size,))


def _check_curve(curve: EffectCurve) -> None:
    for axis in (curve.along, curve.across):
        if axis is not None:
            _expect(axis.numbers, (axis.numbers.size if axis.names is None else len(axis.names),), "an axis", False)
    shape = (1 if curve.across is None else len(curve.across), len(curve.along))
    if not all(shape) or (curve.is_map and curve.across is None):
        raise ValueError("a curve has no values")
    for table in (curve.effect, curve.rows, curve.reach, curve.own, curve.observed):
        if table is not None:
            _expect(table, shape, "a curve", finite=table is curve.rows)
    if curve.dots is not None:
        _expect(curve.dots, (2, curve.dots.size // 2), "a curve's dots")


def _check_metrics(account: FitSummary, function: Function) -> None:
    metrics = account.metrics
    for place, group in enumerate(map(str.split, METRICS)):
        if (absent := set(group) - set(metrics)) and (place == 0 or len(absent) < len(group)):
            raise ValueError(f"metrics lacks {min(absent)}")
    if not isinstance(metrics["rows"], int):
        raise ValueError("rows is not a count")
    losses = ["train_rmse", "baseline_rmse"]
    if "deviance" in function.family.metrics:
        losses += ["deviance", "baseline_deviance"]
    losses += ["cv_rmse"] if metrics.get("plain_rmse") is not None else []
    if unknown := [name for name in losses if metrics.get(name) is None]:
        raise ValueError(f"{unknown[0]} is not a number")


def functions_called(formula: str) -> list[str]:
    unquoted = re.sub(r"""`[^`]*`|"[^"]*"|'[^']*'""", "", formula)
    return re.findall(r"([\w.]+)\(", unquoted)


def _check_nulls(record: Record) -> None:
    """A part that may be null must be there if the rest of the file speaks of it."""
    function = record.function
    inference = record.account.inference
    calls = functions_called(record.account.formula)
    needs = {
        "offset": ("offset" in calls, function.linear.offset),
        "smooth": ("s" in calls and "s" not in function.functions, function.linear.smooth),
        "positive": (isinstance(function.target, Outcome) and "auc" in function.family.metrics, function.positive),
        "inference": (record.account.why_no_inference is None, inference),
        "dof": (inference is not None and function.family.has_dispersion, inference and inference.dof),
        "intercept": (record.choice.method != "mle", record.choice.intercept),
    }
    for name, (is_needed, part) in needs.items():
        if is_needed and part is None:
            raise ValueError(f"it lacks {name}")


def _check_linear(linear: Linear, function: Function, further: tuple[int, ...], finite: bool = True) -> None:
    count = len(linear.plain.names)
    axes = dict(function.bases.axes)
    knots = dict(function.bases.knots)
    _expect(linear.base, further, "base")
    _expect(linear.plain.shift, (count,), "shift")
    _expect(linear.plain.coef, (count, *further), "coef")
    _expect(linear.plain.gap, (count, *further), "gap", finite=False)
    terms = [part.term for part in linear.with_offset] + [part.term for part in linear.coded]
    factors = [factor for term in terms for factor in term]
    if linear.smooth is not None:
        _check_smooth(linear.smooth)
        factors += [margin.variable for margin in linear.smooth.margins]
    if unknown := {*linear.plain.names, *(name for factor in factors for name in columns_of(factor))} - set(
        function.types
    ):
        raise ValueError(f"column {min(unknown)!r} has no type")
    for factor in factors:
        if isinstance(factor, Date | SmoothTerm) or (
            isinstance(factor, Spline) and len(set(knots[factor])) != factor.df + 1
        ):
            raise ValueError("a term does not match its basis")
    for part in linear.derived:
        poly = lone_poly(part.term)
        short = poly and any(min(len(axes[e].nodes), len(axes[e].gains)) < poly.degree for e in poly.expressions)
        if short or not part.term or categories(part.term):
            raise ValueError("a term does not match its basis")
        _expect(part.shift, (width(part.term),), "shift")
        _expect(part.coef, (width(part.term), *further), "coef")
        _expect(part.gap, further, "gap")
    for coded in linear.coded:
        if not categories(coded.term) or set(map(len, coded.levels)) - {len(categories(coded.term))}:
            raise ValueError("a term's levels do not match its categories")
        _expect(coded.coef, (len(coded.levels) + 1, width(numerics(coded.term)), *further), "coef", finite)
        _expect(coded.gap, further, "gap")


def _check_smooth(smooth: SmoothPart) -> None:
    """The kernels index these arrays unchecked."""
    for margin in smooth.margins:
        count = len(margin.levels) if isinstance(margin.variable, Category) else margin.knots.size
        _expect(margin.knots, (0 if isinstance(margin.variable, Category) else count,), "knots")
        if not count or count != margin.knots.size + len(margin.levels) or len(margin.labels) != len(margin.levels):
            raise ValueError("a variable of an s term has no knots or levels, or both")
        if (np.diff(margin.knots) <= 0).any():
            raise ValueError("knots are out of order")
        for values in (margin.shares, margin.effect, margin.error):
            _expect(values, (count + 1,), "a curve")
        _expect(margin.features, (margin.features.size // (count + 1), count + 1), "features")
        if margin.carried and count < 4:
            raise ValueError("a trend has too few knots")
        if margin.repeated is not None:
            for values in msgspec.structs.astuple(margin.repeated):
                _expect(values, (margin.repeated.values.size,), "repeated values")
    for surface in smooth.surfaces:
        if not 2 <= len(surface.margins) == len(surface.features) <= MAX_ORDER or min(surface.margins) < 0:
            raise ValueError("a surface does not match its variables")
        if len(set(surface.margins)) < len(surface.margins):
            raise ValueError("a surface repeats a variable")
        for place, rows in zip(surface.margins, surface.features, strict=True):
            _expect(surface.coef, (len(rows),), "coef")
            margin = smooth.margins[place]
            if not rows or not 0 <= min(rows) <= max(rows) < margin.features.size // margin.effect.size:
                raise ValueError("a surface does not match its features")
