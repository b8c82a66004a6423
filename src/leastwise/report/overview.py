"""What the report and the notebook say about a model, as plain values for their templates."""

import math
from typing import Any, NamedTuple

import numpy as np

from leastwise.report.phrases import phrases
from leastwise.report.plots.parts import leading_columns, ranked_variables
from leastwise.report.wording import (
    against_baseline,
    against_plain,
    best_of_each,
    figure,
    fitted_target,
    method_label,
    plain_error,
    scale_remark,
    setting,
    short_formula,
    smooth_size,
)
from leastwise.results.fitted import FittedModel

NAMED_VARIABLES = 3
FORMULA_LENGTH = 110


class Cell(NamedTuple):
    shown: str
    value: float | None
    """What it sorts by."""


def overview(model: FittedModel, most_effects: int) -> dict[str, Any]:
    account, is_smooth = model.account, model.method == "smooth"
    effects, columns = account.effects[:most_effects], f"{np.count_nonzero(model.coef):,} of {len(account.terms):,}"
    return {
        "account": account,
        "is_smooth": is_smooth,
        "formula": short_formula(account.formula, FORMULA_LENGTH if is_smooth else 300),
        "target": fitted_target(model),
        "method": ", ".join(filter(None, [method_label(model.method), setting(model)])),
        "size": smooth_size(model) if is_smooth else f"{columns} columns used",
        "quality": _quality(model),
        "drivers": _drivers(model),
        "figures": _figures(model),
        "effects": effects,
        "words": [words for _, words in phrases(model, effects)] if is_smooth else None,
        "scale": scale_remark(model),
        "tried": [
            (method_label(best.method), setting(best), math.sqrt(best.cv_mse or 0.0), best.method == model.method)
            for best in best_of_each(model)
        ],
    }


def _quality(model: FittedModel) -> str:
    metrics, target = model.metrics, fitted_target(model)
    held_out = metrics["cv_rmse"] is not None
    error = metrics["cv_rmse"] if held_out else metrics["train_rmse"]
    sentences = [
        f"On {'rows it has not seen' if held_out else 'the rows it was fitted on'}, the model typically misses "
        f"{target} by {figure(error)}: {against_baseline(error, metrics['baseline_rmse'])}."
    ]
    if (plain := plain_error(model)) is not None:
        sentences.append(
            f"The best plain model misses the same rows by {figure(plain)}, "
            f"so the found terms miss by {against_plain(error, plain)}."
        )
    if metrics["test_rmse"] is not None:
        sentences.append(f"On test rows that took no part in fitting, it misses by {figure(metrics['test_rmse'])}.")
    elif not held_out:
        sentences.append("That figure is not validated, so expect larger errors on new rows.")
    return " ".join(sentences)


def _drivers(model: FittedModel) -> str:
    uses = [own for own, _ in ranked_variables(model)]
    if not (names := list(dict.fromkeys(name for own in uses for name in own))):
        return "No term has any effect, so every row gets the same prediction."
    first, *others = names[:NAMED_VARIABLES]
    sentence = f"The prediction depends {'most' if others else 'only'} on {first}"
    sentence += f", followed by {' and '.join(others)}." if others else "."
    effect = model.account.effects[0]
    if effect.slope and effect.term == first and sum(first in own for own in uses) == 1:  # one straight line
        change = f"{figure(abs(effect.slope))} {'more' if effect.slope > 0 else 'less'} {fitted_target(model)}"
        sentence += f" {'All else equal, one' if others else 'One'} more unit of {first} goes with {change}."
    if model.method == "smooth":
        leading = phrases(model, model.account.effects[:NAMED_VARIABLES])
        if interactions := [words for subject, words in leading if not subject]:
            sentence += f" {interactions[0][0].upper()}{interactions[0][1:]}."
    return sentence


def _figures(model: FittedModel) -> list[tuple[str, str]]:
    names = {
        "cv_rmse": "held-out RMSE",
        "plain_rmse": "best plain model",
        "test_rmse": "test RMSE",
        "baseline_rmse": "RMSE of the mean",
        "train_rmse": "training RMSE",
        "r2": "training R²",
    }
    return [(name, figure(value)) for key, name in names.items() if (value := model.metrics.get(key)) is not None]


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
