"""What the report and the notebook say about a model, as plain values for their templates."""

import math
from typing import Any, NamedTuple

import numpy as np

from leastwise.report.drivers import Drivers
from leastwise.report.headline import CHANCE, Headline
from leastwise.report.plots.parts import leading_columns
from leastwise.report.wording import (
    best_of_each,
    figure,
    fitted_target,
    method_label,
    scale_remark,
    setting,
    short_formula,
    smooth_size,
    why_chosen,
)
from leastwise.results.fitted import FittedModel

FORMULA_LENGTH = 110


class Cell(NamedTuple):
    shown: str
    value: float | None
    """What it sorts by."""


def overview(model: FittedModel, most_effects: int) -> dict[str, Any]:
    account, is_smooth = model.account, model.method == "smooth"
    headline, drivers = Headline(model), Drivers(model, most_effects)
    columns, target = f"{np.count_nonzero(model.coef):,} of {len(account.terms):,}", fitted_target(model)
    chance = f" {CHANCE}" * (headline.may_be_chance and bool(drivers.leading))
    return {
        "account": account,
        "is_smooth": is_smooth,
        "formula": short_formula(account.formula, FORMULA_LENGTH if is_smooth else 300),
        "target": target,
        "method": ", ".join(filter(None, [method_label(model.method), setting(model)])),
        "size": smooth_size(model) if is_smooth else f"{columns} columns used",
        "quality": headline.sentences(),
        "warnings": headline.warnings,
        "drivers": drivers.sentences() + chance,
        "figures": headline.tiles(),
        "glossary": headline.glossary,
        "effects": drivers.leading,
        "effect_count": drivers.count,
        "effects_meaning": (
            f"An effect is how far that {drivers.noun} typically moves the prediction of {target}, as it goes from one "
            "row's value to another's. A slope is the change for one more unit, or day, averaged over the rows. "
            "These are associations in the data, and need not be causes."
        ),
        "words": drivers.words() if is_smooth else None,
        "why_chosen": why_chosen(model),
        "scale": scale_remark(model),
        "tried": [
            (method_label(best.method), setting(best), math.sqrt(best.cv_mse or 0.0), best.method == model.method)
            for best in best_of_each(model)
        ],
    }


def coefficient_table(model: FittedModel, most: int) -> tuple[list[str], list[tuple[str, list[Cell]]]]:
    """Headings, and for each term its cells. Past `most` columns, only the leading ones, largest first."""
    table, lead = model.coefficients(), int(model.account.has_intercept)
    if len(model.account.terms) > most:
        table = table[[*range(lead), *(leading_columns(model, most) + lead).tolist()]]
    names = {
        "estimate": "Estimate",
        "std_error": "Std error",
        "p_value": "p",
        "conf_low": "95% low",
        "conf_high": "95% high",
    }
    columns = [name for name in names if name in table.columns]
    rows = [(row["term"], [_cell(name, row[name]) for name in columns]) for row in table.iter_rows(named=True)]
    return [names[name] for name in columns], rows


def _cell(column: str, value: float | None) -> Cell:
    if column == "p_value" and value is not None:
        return Cell("<0.001" if value < 0.001 else f"{value:.3f}", value)
    return Cell(figure(value), value)
