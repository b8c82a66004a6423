"""Polars queries that may give their rows in another order on each run. Folds and predictions go by position."""

import re

import polars as pl

_STEP = re.compile(r"^\s*([A-Z][A-Z_]+)\b", re.MULTILINE)
_STEADY_WORDS = """
    DF PYTHON PROJECT ESTIMATED SELECTION SELECT WITH_COLUMNS FILTER FROM SLICE ROW ROW_INDEX RENAME UNNEST EXPLODE
    UNION HCONCAT PLAN END CACHE
"""
_STEADY_STEPS = frozenset(_STEADY_WORDS.split())
_UNORDERED = r"maintain_order: false|\.(?:unique|value_counts|mode)\("
_UNSTEADY = re.compile(rf"{_UNORDERED}|\.(?:shuffle|sample|top_k|bottom_k|sort_by)\w*\(|random", re.IGNORECASE)
_DECIDING = re.compile(rf"(?P<unordered>{_UNORDERED})|SORT BY (?P<keys>.*)|\.sort\w*\(|RIGHT PLAN|PLAN 0")
_KEYS = re.compile(r'(?:\[[a-z_]+: .*\] )?\[((?:col\("[^"]*"\)(?:, )?)+)\]')


def is_repeatable(query: pl.LazyFrame) -> bool:
    """Whether every run gives the same rows in the same order. A step that is not known to is taken not to."""
    plan = query.explain(optimized=False)
    return set(_STEP.findall(plan)) <= _STEADY_STEPS and not _UNSTEADY.search(re.sub(r'"[^"]*"|SCAN \[.*', "", plan))


def run_once(query: pl.LazyFrame) -> tuple[pl.DataFrame, bool]:
    """A query's rows, with ties in its own order broken by their values; and whether it had no order at all."""
    frame = query.collect(engine="in-memory")  # the streaming engine's joins interleave their rows by chance
    plan = query.explain(optimized=False)  # the steps from last to first, with a join's left side before its right
    step = _DECIDING.search(plan)
    values = [pl.nth(place) for place, dtype in enumerate(frame.dtypes) if _sortable(dtype)]
    if step is None or not values:
        return frame, False
    if step["unordered"]:
        # A join may be told to keep its right side's order. The plan does not show that, but a second run does.
        if "JOIN" in plan[: step.start()] and _same_order(frame, query.collect(engine="in-memory")):
            return frame, False
        return frame.sort(values), True
    keys = _KEYS.fullmatch(step["keys"] or "")
    if keys and re.search(_UNORDERED, plan[step.end() :]) and plan.lstrip().startswith("SORT BY"):
        names = re.findall(r'col\("([^"]*)"\)', keys[1])
        if "maintain_order: true" not in step[0] and set(names) <= set(frame.columns):
            return frame.sort([pl.struct(pl.selectors.by_name(names)).rle_id(), *values]), False
    return frame, False


def _sortable(dtype: pl.DataType) -> bool:
    return not (dtype.is_nested() or dtype.is_extension() or dtype in (pl.Object, pl.Null))


def _same_order(first: pl.DataFrame, second: pl.DataFrame) -> bool:
    """Whether two runs have one order. Sums of floats may differ slightly, so any other columns decide."""
    exact = [name for name, dtype in first.schema.items() if _sortable(dtype) and not dtype.is_float()]
    return all(first[name].equals(second[name]) for name in exact or first.columns)
