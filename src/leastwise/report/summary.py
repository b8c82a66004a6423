"""One screen of plain text about a model, a comparison or a PCA."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.errors import inert
from leastwise.report.drivers import OFFSET_ONLY, Drivers
from leastwise.report.estimates import Estimates, estimates_of
from leastwise.report.glm_headline import headline_of
from leastwise.report.headline import CHANCE, Figure, Headline
from leastwise.report.links import (
    fit_name,
    link_name,
    moves,
    multiplied,
    offset_columns,
    offset_remark,
    outcome,
    predicted,
)
from leastwise.report.losses import RMSE, candidate_error, loss_of, scored_winner
from leastwise.report.wording import (
    best_of_each,
    effect_figure,
    figure,
    has_link,
    method_label,
    one_standard_error,
    ratio_figure,
    scale_remark,
    setting,
    short_formula,
    smooth_size,
    why_chosen,
)
from leastwise.results.fitted import FittedModel

if TYPE_CHECKING:
    from leastwise.results.comparison import Standings
    from leastwise.results.components import Components

WIDTH = 100
TOP_TERMS, TOP_INTERACTIONS = 8, 4
TABLE_ROWS, MOST_ROWS = 16, 200
"""Up to this many coefficients are shown for an unpenalised fit that won a search, and for one that was asked for."""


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
    account, headline = model.account, headline_of(model)
    lines = [*(_smooth_heading(model) if model.method == "smooth" else _heading(model)), ""]
    lines += [*paragraph(headline.heading), *_figures(headline.rows())]
    lines += [line for warning in headline.warnings for line in paragraph(warning, "  WARNING: ")]
    lines += paragraph(headline.glossary, "  ")
    lines += _tried(model)
    drivers = Drivers(model, TOP_TERMS)
    estimates = estimates_of(model) if account.inference else None
    if estimates and (len(estimates.rows) <= TABLE_ROWS or len(best_of_each(model)) <= 1):
        lines += [*_coefficients(model, estimates), *_categories(model, estimates), *_ranking(drivers, headline)]
    else:
        lines += _effects(drivers, headline)
        lines += ["  For a table of estimates and standard errors, use model.coefficients()."] * bool(estimates)
    notes = [note for note in account.notes if note not in account.warnings]
    return "\n".join(lines + _notes(list(filter(None, [scale_remark(model), *notes]))))


def _heading(model: FittedModel) -> list[str]:
    account = model.account
    chosen = fit_name(model)
    columns = f"{len(account.terms):,} column{'s' * (len(account.terms) != 1)}"
    if (kept := np.count_nonzero(model.coef)) < len(account.terms):
        columns = f"{kept:,} of {columns}"
    return [*paragraph(account.formula, most=2), inert(f"{chosen}: {account.metrics['rows']:,} rows, {columns}")]


def _smooth_heading(model: FittedModel) -> list[str]:
    shown = short_formula(formula := inert(model.formula), WIDTH)
    where = "; see model.formula" if has_link(model) else "; model.formula and the report have them all"
    rest = "" if shown == formula else where
    return [shown, f"{fit_name(model)}: {model.metrics['rows']:,} rows, {smooth_size(model)}{rest}"]


def _figures(figures: Sequence[Figure]) -> Iterator[str]:
    starts = aligned([[each.name, figure(each.value)] for each in figures])
    for start, each in zip(starts, figures, strict=True):
        yield from paragraph(each.remark, start + "  ") or [start]


def _tried(model: FittedModel) -> Iterator[str]:
    rows = [
        [
            method_label(c.method),
            figure(candidate_error(model, c)),
            setting(c),
            "<- chosen" * (c.method == model.method and setting(c) == setting(model)),
        ]
        for c in best_of_each(model)
    ]
    if simpler := one_standard_error(model):
        size = f" ({simpler.nonzero:,} columns)" if simpler.components is None else ""
        remark = f"simplest within one standard error{size}"
        rows.append(
            [
                method_label(simpler.method),
                figure(candidate_error(model, simpler)),
                setting(simpler),
                remark,
            ]
        )
    if len(rows) > 1:
        yield from ["", inert(f"Tried (held-out {loss_of(model).of(outcome(model))})"), *aligned(rows, (0, 2, 3), 60)]
    if why := why_chosen(model):
        yield from paragraph(why, "  ")


def _remarks(drivers: Drivers, headline: Headline) -> Iterator[str]:
    chance = [CHANCE] * (headline.may_be_chance and bool(drivers.leading))
    for remark in filter(None, [*chance, *drivers.remarks(), offset_remark(drivers.model)]):
        yield from paragraph(remark, "  ")


def _effects(drivers: Drivers, headline: Headline) -> Iterator[str]:
    model, leading = drivers.model, drivers.leading
    if drivers.none:
        same = f"No term has any effect: every prediction is {figure(_constant(model))}."
        yield from ["", OFFSET_ONLY if offset_columns(model) else same]
        return
    yield from [
        "",
        *paragraph(f"What matters most ({moves(model, f'each {drivers.noun}')})"),
    ]
    yield from _remarks(drivers, headline)
    bars = ["#" * max(round(16 * driver.size / (leading[0].size or 1.0)), 1) for driver in leading]
    starts = aligned(
        [[each.term, effect_figure(model, each.size), bar] for each, bar in zip(leading, bars, strict=True)], (0, 2), 32
    )
    for start, words in zip(starts, drivers.words(), strict=True):
        yield from paragraph(words, start.ljust(max(map(len, starts)) + 2), 2) or [start]
    if (rest := drivers.count - len(leading)) > 0:
        yield f"  and {rest:,} smaller {drivers.noun}{'s' * (rest > 1)}"
    if interactions := drivers.interactions(TOP_INTERACTIONS):
        rows = [[effect_figure(model, size), words] for words, size in interactions]
        yield from ["", "Strongest interactions", *aligned(rows, (1,), WIDTH - 12)]


def _constant(model: FittedModel) -> float:
    return model.predictor.function.predictions(np.array([model.intercept])).item()


def _ranking(drivers: Drivers, headline: Headline) -> Iterator[str]:
    """In a few lines, under a table of coefficients."""
    lines = list(_remarks(drivers, headline))
    if len(drivers.leading) > 1 or len(drivers.model.account.term_effects) > len(drivers.leading) > 0:
        sizes = (effect_figure(drivers.model, driver.size) for driver in drivers.leading)
        slopes = (f"; {words}" * words.endswith("average") for words in drivers.words())  # the table has the others
        ranked = ", ".join(map("{} ({}{})".format, (driver.term for driver in drivers.leading), sizes, slopes))
        lines[:0] = paragraph(f"What matters most, by {moves(drivers.model, 'it')}: {ranked}.")
    if lines:
        yield from ["", *lines]


def _coefficients(model: FittedModel, estimates: Estimates) -> Iterator[str]:
    inference = model.account.inference
    assert inference is not None
    rows, shown = [["term", "estimate", "std error", "p", "95% interval"]], ratio_figure if has_link(model) else figure
    for term, estimate, error, _, p, low, high, *_ in map(dict.values, estimates.rows[:MOST_ROWS]):
        chance = "<0.001" if p is not None and p < 0.001 else "-" if p is None else f"{p:.3f}"
        interval = "" if low is None else f"{shown(low)} to {shown(high)}"
        rows.append([term, figure(estimate), figure(error), chance, interval])
        if has_link(model):
            rows[-1].insert(4, shown(estimate))
    heading = f"Coefficients, with {inference.kind} standard errors"
    if not has_link(model):
        yield from ["", inert(heading), *aligned(rows, (0, 4))]
        return
    rows[0][4:] = ["ratio", "95% interval of ratio"]
    scales = f"Estimates are on the {link_name(model)} scale. A ratio multiplies {multiplied(model)}."
    yield from ["", *paragraph(f"{heading}. {scales}"), *aligned(rows, (0, 5))]


def _categories(model: FittedModel, estimates: Estimates) -> Iterator[str]:
    """What the table of coefficients leaves out."""
    if (rest := len(estimates.rows) - MOST_ROWS) > 0:
        yield f"  and {rest:,} more in model.coefficients()"
    tests = {test.term: test.p_value for test in model.account.inference.joint_tests} if model.account.inference else {}
    for name, count in estimates.large.items():
        joint = "" if (p := tests.get(name)) is None else f"; together p {'< 0.001' if p < 0.001 else f'= {p:.3f}'}"
        yield from paragraph(f"{name}: {count:,} columns, in model.coefficients(){joint}", "  ")
    for name, count in estimates.absorbed.items():
        yield from paragraph(f"{name}: {count:,} level{'s' * (count != 1)} absorbed", "  ")
    if (within := model.metrics.get("within_r2")) is not None:
        yield f"  Within R² {within:.3f}: the share that the terms explain of what the absorbed categories leave."


def comparison_heading(comparison: "Standings") -> str:
    best, validation = comparison.best, comparison.best.account.validation
    if not has_link(best):
        return f"Typical error in {comparison.target} (RMSE), {validation}"
    return f"Error in the {predicted(best)} as {loss_of(best).name}, {validation or 'not validated'}"


def comparison_remark(comparison: "Standings") -> str:
    """What its figures mean, where they are not RMSE."""
    loss = loss_of(comparison.best)
    unscored = loss is not RMSE and not all(math.isfinite(loss.of_entry(each)[1]) for each in comparison.entries)
    return loss.meaning + " A fit with no held-out error has separation: try it with a penalty." * unscored


def summarise_comparison(comparison: "Standings") -> str:
    rows, loss = [["formula", "method", "training", "held out", "", ""]], loss_of(comparison.best)
    best = scored_winner(comparison)
    for place, entry in enumerate(comparison.entries):
        train, held_out = loss.of_entry(entry)
        has_margin = held_out > 0 and math.isfinite(entry.cv_se)
        margin = f"± {figure(loss.margin(entry.loss, entry.cv_se), 2)}" if has_margin else ""
        errors = [figure(train), figure(held_out), margin]
        rows.append([entry.formula, method_label(entry.method), *errors, "<- best" * (place == best)])
    heading, remark = inert(comparison_heading(comparison)), paragraph(comparison_remark(comparison), "  ")
    return "\n".join([heading, *aligned(rows, (0, 1, 4, 5), 56), *remark])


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
