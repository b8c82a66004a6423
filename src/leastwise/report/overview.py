"""What the report and the notebook say about a model, as plain values for their templates."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastwise.report.drivers import Drivers
from leastwise.report.effects.parts import leading_columns
from leastwise.report.glm_headline import headline_of
from leastwise.report.headline import CHANCE
from leastwise.report.links import fit_name, link_name, moves, multiplied, outcome
from leastwise.report.losses import candidate_error, loss_of
from leastwise.report.wording import (
    best_of_each,
    effect_figure,
    figure,
    has_link,
    method_label,
    ratio_figure,
    scale_remark,
    setting,
    short_formula,
    slope_figure,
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
    headline, drivers = headline_of(model), Drivers(model, most_effects)
    columns, target = f"{np.count_nonzero(model.coef):,} of {len(account.terms):,}", outcome(model)
    chance = f" {CHANCE}" * (headline.may_be_chance and bool(drivers.leading))
    return {
        "account": account,
        "is_smooth": is_smooth,
        "formula": short_formula(account.formula, FORMULA_LENGTH if is_smooth else 300),
        "target": target,
        "method": fit_name(model),
        "size": smooth_size(model) if is_smooth else f"{columns} columns used",
        "quality": headline.sentences(),
        "warnings": headline.warnings,
        "drivers": drivers.sentences() + chance,
        "figures": headline.tiles(),
        "glossary": headline.glossary,
        "effects": drivers.leading,
        "effect_count": drivers.count,
        "effects_meaning": _effects_meaning(model, drivers.noun),
        "effect_figure": partial(effect_figure, model),
        "slope_figure": partial(slope_figure, model),
        "ratios": _ratios_meaning(model) if has_link(model) else None,
        "multiplied": multiplied(model) if has_link(model) else None,
        "loss": loss_of(model).name,
        "words": drivers.words() if is_smooth else None,
        "why_chosen": why_chosen(model),
        "scale": scale_remark(model),
        "tried": [
            (method_label(best.method), setting(best), candidate_error(model, best), best.method == model.method)
            for best in best_of_each(model)
        ],
    }


def _effects_meaning(model: FittedModel, noun: str) -> str:
    if has_link(model):
        effect, slope = moves(model, f"that {noun}"), "×1 is no change. A ratio per unit is the factor"
    else:
        effect, slope = (
            f"how far that {noun} typically moves the prediction of {outcome(model)}",
            "A slope is the change",
        )
    return (
        f"An effect is {effect}, as it goes from one row's value to another's. {slope} for one more unit, or day, "
        "averaged over the rows. These are associations in the data, and need not be causes."
    )


def _ratios_meaning(model: FittedModel) -> str:
    start = " The intercept's is the value that the others multiply." * model.account.has_intercept
    return (
        f"A ratio multiplies {multiplied(model)}, for one more unit or for that level; 1 is no change.{start} "
        f"An estimate is the same on the {link_name(model)} scale."
    )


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
    logs: tuple[str, ...] = ()
    if has_link(model):
        table, logs = table.with_columns(ratio=table["estimate"]), ("ratio", "conf_low", "conf_high")
        names = {"ratio": "Ratio", **{name: names[name] for name in ("conf_low", "conf_high", "p_value", "estimate")}}
    columns = [name for name in names if name in table.columns]
    rows = [
        (row["term"], [_cell(name, row[name], name in logs) for name in columns]) for row in table.iter_rows(named=True)
    ]
    return [names[name] for name in columns], rows


def _cell(column: str, value: float | None, as_ratio: bool) -> Cell:
    if as_ratio:
        return Cell(ratio_figure(value), value)
    if column == "p_value" and value is not None:
        return Cell("<0.001" if value < 0.001 else f"{value:.3f}", value)
    return Cell(figure(value), value)
