"""How the prediction moves as one or two variables change and the others stay at typical values."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from leastwise.designs.levels import CALENDAR, ranks, term_levels
from leastwise.formula import spell
from leastwise.formula.terms import Category, Column, DatePart
from leastwise.report.plots.parts import Panel, Part, is_calendar, total, variables
from leastwise.report.plots.rows import PlottedRows
from leastwise.report.wording import figure
from leastwise.results.fitted import FittedModel
from leastwise.runtime.arrays import Floats
from leastwise.tables.source import Codes

MOST_LINES = 6
CURVE_POINTS = 200
CALENDAR_DAYS = {"weekday": np.arange(4.0, 11.0), "month": np.arange(14.0, 365.0, 30.0)}
"""A day of 1970 for each level."""


@dataclass
class Variable:
    """The values at which one variable is tried."""

    name: str
    kind: Literal["number", "date", "ordered", "levels"]
    labels: list[str]
    numbers: Floats | None
    codes: Codes | None
    counts: np.ndarray
    """Of rows, for each level. It is empty for a number or date."""
    seen: Floats
    """A number's or date's values in the rows."""

    @property
    def continuous(self) -> bool:
        return self.kind in ("number", "date")

    def __len__(self) -> int:
        return len(self.labels if self.numbers is None else self.numbers)

    def only(self, places: np.ndarray) -> "Variable":
        return replace(
            self,
            labels=[self.labels[place] for place in places] if self.labels else [],
            numbers=None if self.numbers is None else self.numbers[places],
            codes=self.codes and self.codes._replace(codes=self.codes.codes[places]),
            counts=self.counts[places] if len(self.counts) else self.counts,
        )

    def typical(self, most: int) -> "Variable":
        """The commonest levels, or for a number its median alone or with its 10th and 90th percentiles."""
        if not self.continuous:
            return self.only(np.sort(np.argsort(-self.counts, kind="stable")[:most]))
        values = np.unique(np.quantile(self.seen, [0.5] if most == 1 else [0.1, 0.5, 0.9], method="nearest"))
        spelt = [str(np.datetime64(int(v), "D")) if self.kind == "date" else figure(v, 5) for v in values]
        return replace(self, labels=spelt, numbers=values)


class EffectShape(NamedTuple):
    along: Variable
    across: Variable | None
    """It has a line for each of its values."""
    values: Floats
    """A row for each line: the change from the average row's prediction, on the fitted scale."""
    holds_others: bool


def shape(model: FittedModel, rows: PlottedRows, panel: Panel) -> EffectShape:
    evaluator, sample = model.predictor.evaluator, rows.sample
    factors = [factor for part in panel.parts for factor in part.term]
    found = {spell(f): _calendar(f, model, rows) for f in factors if isinstance(f, DatePart) and is_calendar(f)}
    names = dict.fromkeys(name for part in panel.parts for name in variables(part) if name not in found)
    found |= {name: _column(name, model, rows) for name in names}
    along, *rest = sorted((found.pop(name) for name in panel.varied), key=lambda v: (not v.continuous, -len(v)))
    across = rest[0].typical(MOST_LINES) if rest else None
    lines = len(across) if across else 1
    line, step = np.divmod(np.arange(lines * len(along)), len(along))
    grid = [along.only(step), *([across.only(line)] if across else [])]
    grid += [other.typical(1).only(0 * step) for other in found.values()]
    frame = sample.frame.tried_at(
        len(step),
        {each.name: each.numbers for each in grid if each.numbers is not None},
        {each.name: each.codes for each in grid if each.codes is not None},
    )
    values = total([_own_calendar(part) for part in panel.parts], frame, evaluator)
    usual = np.ma.average(np.ma.masked_invalid(total(panel.parts, sample.frame, evaluator)), weights=sample.weights)
    return EffectShape(along, across, values.reshape(lines, -1) - np.ma.filled(usual, 0.0), bool(found))


def _own_calendar(part: Part) -> Part:
    """The term with each weekday or month read from a column of its own, so that it can vary alone."""
    term = tuple(DatePart(spell(f), f.part) if isinstance(f, DatePart) and is_calendar(f) else f for f in part.term)
    return msgspec.structs.replace(part, term=term)


def _calendar(factor: DatePart, model: FittedModel, rows: PlottedRows) -> Variable:
    labels, codes = CALENDAR[factor.part], term_levels((factor,), rows.sample.frame, model.predictor.evaluator).codes
    counts = np.bincount(codes + 1, rows.sample.weights, len(labels) + 1)[1:]
    whole = Variable(spell(factor), "ordered", list(labels), CALENDAR_DAYS[factor.part], None, counts, np.empty(0))
    return whole.only(np.flatnonzero(counts)) if counts.any() else whole


def _column(name: str, model: FittedModel, rows: PlottedRows) -> Variable:
    frame, types = rows.sample.frame, model.predictor.function.types
    if name in frame.levels:
        return _levels(name, model, rows)
    seen = frame.clock(name)[~np.isnan(frame.clock(name))]
    distinct, counts = np.unique(seen if len(seen) else [0.0], return_counts=True)
    if len(distinct) <= 2 and types[name].kind == "number":
        return Variable(name, "levels", [figure(v, 5) for v in distinct], distinct, None, counts * 1.0, np.empty(0))
    grid = np.linspace(distinct[0], distinct[-1], CURVE_POINTS)
    kind: Literal["date", "number"] = "date" if types[name].kind == "date" else "number"
    return Variable(name, kind, [], grid, None, np.empty(0), seen if len(seen) else distinct)


def _levels(name: str, model: FittedModel, rows: PlottedRows) -> Variable:
    frame, types = rows.sample.frame, model.predictor.function.types
    codes, labels, keys = frame.codes(name)
    first_spelling: dict[str | None, int] = {}
    merged = np.array([*(first_spelling.setdefault(key, code) for code, key in enumerate(keys)), -1])[codes]
    used, first, places = np.unique(merged, return_index=True, return_inverse=True)
    rank = ranks(Category(Column(name)), dict(zip(keys, labels, strict=True)), types)
    order = np.argsort([rank[keys[code] if code >= 0 else None] for code in used])
    ordered = bool(types[name].order) or (types[name].kind != "category" and len(used) > 2)
    return Variable(
        name,
        "ordered" if ordered else "levels",
        [labels[code] if code >= 0 else "(missing)" for code in used],
        frame.clock(name)[first] if name in frame.values else None,
        Codes(used, labels, keys),
        np.bincount(places, rows.sample.weights),
        np.empty(0),
    ).only(order)
