"""One screen of plain text about a model, a comparison or a PCA."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.errors import inert, listing
from leastwise.report.phrases import phrases
from leastwise.report.wording import (
    against_baseline,
    against_plain,
    best_of_each,
    figure,
    fitted_target,
    method_label,
    one_standard_error,
    plain_error,
    scale_remark,
    setting,
    short_formula,
    slope_words,
    smooth_size,
)
from leastwise.results.fitted import FittedModel

if TYPE_CHECKING:
    from leastwise.results.comparison import Standings
    from leastwise.results.components import Components

WIDTH = 100
TOP_TERMS = 8
TABLE_ROWS = 16
"""Up to this many coefficients, OLS shows them all."""


def aligned(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,), longest: int = 44) -> list[str]:
    """Rows of cells in columns. Those numbered in `left` are aligned left, and the rest right."""
    cells = [
        [cell if len(cell) <= longest else cell[: longest - 3] + "..." for cell in map(inert, row)] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    padded = (
        [cell.ljust(widths[place]) if place in left else cell.rjust(widths[place]) for place, cell in enumerate(row)]
        for row in cells
    )
    return [("  " + "  ".join(row)).rstrip() for row in padded]


def paragraph(text: str, first: str = "", most: int = 6) -> list[str]:
    return textwrap.wrap(inert(text), WIDTH, initial_indent=first, subsequent_indent=" " * len(first), max_lines=most)


def _notes(notes: Sequence[str]) -> list[str]:
    return ["", "Notes", *(line for note in notes for line in paragraph(note, "  - "))] if notes else []


def summarise(model: FittedModel) -> str:
    account = model.account
    lines = [*(_smooth_heading(model) if model.method == "smooth" else _heading(model)), ""]
    lines += _errors(model)
    lines += _tried(model)
    lines += _coefficients(model) if account.inference and len(account.terms) < TABLE_ROWS else _effects(model)
    return "\n".join(lines + _notes(list(filter(None, [scale_remark(model), *account.notes]))))


def _heading(model: FittedModel) -> list[str]:
    account = model.account
    chosen = ", ".join(filter(None, [method_label(model.method), setting(model)]))
    columns = f"{len(account.terms):,} column{'s' * (len(account.terms) != 1)}"
    if (kept := np.count_nonzero(model.coef)) < len(account.terms):
        columns = f"{kept:,} of {columns}"
    return [*paragraph(account.formula, most=2), inert(f"{chosen}: {account.metrics['rows']:,} rows, {columns}")]


def _smooth_heading(model: FittedModel) -> list[str]:
    shown = short_formula(formula := inert(model.formula), WIDTH)
    rest = "" if shown == formula else "; model.formula and the report have them all"
    return [shown, f"smooth: {model.metrics['rows']:,} rows, {smooth_size(model)}{rest}"]


def _errors(model: FittedModel) -> list[str]:
    metrics, rows = model.metrics, []
    baseline, r2 = metrics["baseline_rmse"], "" if metrics["r2"] is None else f"R² {metrics['r2']:.4f}"
    if metrics["cv_rmse"] is not None:
        rows.append(["held out", figure(metrics["cv_rmse"]), against_baseline(metrics["cv_rmse"], baseline)])
    if (plain := plain_error(model)) is not None:
        remark = f"on the same rows; the found terms miss by {against_plain(metrics['cv_rmse'], plain)}"
        rows.append(["best plain model", figure(plain), remark])
    if metrics["test_rmse"] is not None:
        rows.append(["test rows", figure(metrics["test_rmse"]), "never used in fitting or choosing"])
    if metrics["cv_rmse"] is None:
        r2 = ", ".join(filter(None, [r2, against_baseline(metrics["train_rmse"], baseline)]))
    rows.append(["training", figure(metrics["train_rmse"]), r2])
    heading = f"Typical error in {fitted_target(model)} (RMSE), {model.account.validation or 'not validated'}"
    return [*paragraph(heading), *aligned(rows, (0, 2), 80)]


def _tried(model: FittedModel) -> Iterator[str]:
    rows = [
        [
            method_label(c.method),
            figure(math.sqrt(c.cv_mse or 0.0)),
            setting(c),
            "<- chosen" * (c.method == model.method),
        ]
        for c in best_of_each(model)
    ]
    if simpler := one_standard_error(model):
        remark = f"simplest within one standard error ({simpler.nonzero:,} columns)"
        rows.append(
            [
                method_label(simpler.method),
                figure(math.sqrt(simpler.cv_mse or 0.0)),
                setting(simpler),
                remark,
            ]
        )
    if len(rows) > 1:
        yield from ["", "Tried (held-out RMSE)", *aligned(rows, (0, 2, 3), 60)]


def _effects(model: FittedModel) -> Iterator[str]:
    effects = model.account.effects
    if not effects:
        yield from ["", f"No term has any effect: every prediction is {figure(model.intercept)}."]
        return
    yield from ["", "What matters most (how far each term typically moves the prediction)"]
    leading = effects[:TOP_TERMS]
    sizes = [[figure(effect.size, 3), "#" * max(round(16 * effect.size / effects[0].size), 1)] for effect in leading]
    if model.method == "smooth":
        starts = aligned(sizes, (1,))
        for start, phrase in zip(starts, phrases(model, leading), strict=True):
            yield from paragraph(": ".join(filter(None, phrase)), start.ljust(max(map(len, starts)) + 2), 2)
    else:
        rows = [[effect.term, *size, slope_words(effect.slope)] for effect, size in zip(leading, sizes, strict=True)]
        yield from aligned(rows, (0, 2, 3))
    if len(effects) > TOP_TERMS:
        yield f"  and {len(effects) - TOP_TERMS:,} smaller term{'s' * (len(effects) > TOP_TERMS + 1)}"


def _coefficients(model: FittedModel) -> Iterator[str]:
    inference = model.account.inference
    assert inference is not None
    rows = [["term", "estimate", "std error", "p", "95% interval"]]
    for term, estimate, error, _, p, low, high in model.coefficients().iter_rows():
        chance = "<0.001" if p is not None and p < 0.001 else "-" if p is None else f"{p:.3f}"
        rows.append(
            [term, figure(estimate), figure(error), chance, "" if low is None else f"{figure(low)} to {figure(high)}"]
        )
    yield from ["", inert(f"Coefficients, with {inference.kind} standard errors"), *aligned(rows, (0, 4))]
    if len(effects := model.account.effects) > 1:
        ranked = listing([f"{effect.term} ({figure(effect.size, 3)})" for effect in effects])
        yield from ["", *paragraph(f"What matters most, by how far it typically moves the prediction: {ranked}.")]


def summarise_comparison(comparison: "Standings") -> str:
    rows = [["formula", "method", "training", "held out", "", ""]]
    for place, entry in enumerate(comparison.entries):
        held_out = math.sqrt(entry.cv_mse)
        margin = f"± {figure(entry.cv_se / (2 * held_out), 2)}" if held_out and math.isfinite(entry.cv_se) else ""
        errors = [figure(math.sqrt(entry.train_mse)), figure(held_out), margin]
        rows.append([entry.formula, method_label(entry.method), *errors, "<- best" * (place == comparison.winner)])
    heading = f"Typical error in {comparison.target} (RMSE), {comparison.best.account.validation}"
    return "\n".join([inert(heading), *aligned(rows, (0, 1, 4, 5), 56)])


def summarise_pca(pca: "Components") -> str:
    rows = [["component", "variance", "share", "so far", "largest loadings"]]
    for place, so_far in enumerate(np.cumsum(pca.shares)[:10]):
        loadings = pca.loadings[:, place]
        largest = ", ".join(
            f"{pca.columns[column]} {loadings[column]:+.2f}" for column in np.argsort(-np.abs(loadings))[:3]
        )
        rows.append(
            [str(place + 1), figure(pca.variances[place]), f"{pca.shares[place]:.1%}", f"{so_far:.1%}", largest]
        )
    heading = f"{len(pca.variances):,} principal components of {len(pca.columns):,} columns"
    return "\n".join([heading, *aligned(rows, (4,), 70), *_notes(pca.notes)])


def summarise_table(found: dict[str, Any]) -> str:
    rows, columns = [["column", "kind", "gaps", "levels", "values", ""]], found["columns"]
    for column in columns:
        counts = (f"{column[name]:,}" if column[name] else "" for name in ("gaps", "levels"))
        verdict = f"left out: {column['left_out']}" if column["left_out"] else ""
        rows.append([column["column"], column["kind"], *counts, column["values"], verdict])
    heading = f"{found['table']}: {found['rows'] or 0:,} rows, {len(columns):,} columns"
    problems = [column["problem"] for column in columns if column["problem"]]
    return "\n".join([inert(heading), "", *aligned(rows, (0, 1, 4, 5), 48), *_notes([*problems, *found["notes"]])])
