"""One screen of plain text about a model, a comparison, a PCA or a table."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from leastwise.errors import count, inert
from leastwise.report.candidates import best_of_each, one_standard_error, why_chosen
from leastwise.report.drivers import OFFSET_ONLY, Drivers
from leastwise.report.estimates import Estimates
from leastwise.report.headline import Headline
from leastwise.report.losses import loss_of
from leastwise.report.scales import scale_of
from leastwise.report.wording import (
    WIDTH,
    aligned,
    figure,
    fit_name,
    method_label,
    offset_columns,
    p_figure,
    paragraph,
    scale_remark,
    setting,
    short_formula,
    smooth_size,
    used_columns,
)
from leastwise.results.comparison import Standings
from leastwise.results.components import Components
from leastwise.results.fitted import FittedModel

TOP_TERMS = 8
TOP_INTERACTIONS = 4
TABLE_ROWS = 16
"""Up to this many coefficients are shown for an unpenalised fit that won a search."""
MOST_ROWS = 200
"""The same for one that was asked for."""


def _paragraphs(texts: Sequence[str | None], first: str = "  ") -> list[str]:
    return [line for text in texts for line in paragraph(text or "", first)]


def _section(*lines: str) -> list[str]:
    """After a blank line, unless there are none."""
    return ["", *lines] if lines else []


def _notes(notes: Sequence[str | None]) -> list[str]:
    return _section("Notes", *_paragraphs(notes, "  - ")) if any(notes) else []


def summarise(model: FittedModel) -> str:
    account = model.account
    headline = Headline(model)
    lines = [*_heading(model), "", *paragraph(headline.loss.heading(headline.target, headline.predicted))]
    rows = headline.rows()
    for start, (_, _, remark) in zip(aligned([[name, figure(value)] for name, value, _ in rows]), rows, strict=True):
        lines += paragraph(remark, start + "  ") or [start]
    lines += _paragraphs(headline.warnings, "  WARNING: ")
    lines += paragraph(headline.glossary, "  ", 9)
    lines += _tried(model)

    drivers = Drivers(model, TOP_TERMS)
    remarks = _paragraphs([drivers.caution(headline.may_be_chance), *drivers.remarks, drivers.offset_remark])
    estimates = Estimates(model) if account.inference else None
    if estimates and (len(estimates.rows) <= TABLE_ROWS or len(best_of_each(model)) <= 1):
        lines += _coefficients(model, estimates)
        lines += _section(*_ranking(drivers), *remarks)
    else:
        lines += _section(*_effects(drivers, remarks))
        if estimates:
            lines.append("  For a table of estimates and standard errors, use model.coefficients().")
    lines += _notes([scale_remark(model), *(note for note in account.notes if note not in account.warnings)])
    return "\n".join(lines)


def _heading(model: FittedModel) -> list[str]:
    fit = f"{fit_name(model)}: {model.metrics['rows']:,} rows"
    if model.method == "smooth":
        shown = short_formula(formula := inert(model.formula), WIDTH)
        rest = "" if shown == formula else "; see model.formula"
        return [shown, f"{fit}, {smooth_size(model)}{rest}"]
    columns = count(len(model.terms), "column")
    if (kept := used_columns(model)) < len(model.terms):
        columns = f"{kept:,} of {columns}"
    return [*paragraph(model.formula, most=2), inert(f"{fit}, {columns}")]


def _tried(model: FittedModel) -> Iterator[str]:
    """Each method's best setting, and why the winner won."""
    loss = loss_of(model)
    chosen = (model.method, setting(model))
    tried = [(each, "<- chosen" if (each.method, setting(each)) == chosen else "") for each in best_of_each(model)]
    if simpler := one_standard_error(model):
        size = f" ({simpler.nonzero:,} columns)" if simpler.components is None else ""
        tried.append((simpler, f"simplest within one standard error{size}"))
    if len(tried) > 1:
        rows = [[method_label(each.method), figure(loss.shown(each.loss)), setting(each), mark] for each, mark in tried]
        yield from _section(inert(f"Tried (held-out {loss.title()})"), *aligned(rows, (0, 2, 3), 60))
    yield from paragraph(why_chosen(model), "  ")


def _effects(drivers: Drivers, remarks: list[str]) -> Iterator[str]:
    """The leading variables as a bar chart, with words beside it."""
    model = drivers.model
    scale = drivers.scale
    leading = drivers.leading
    if drivers.none and model.function.classes:
        yield "No term has any effect: every row gets the classes' shares."
        return
    if drivers.none:
        constant = figure(model.function.predictions(np.array([model.intercept])).item())
        yield OFFSET_ONLY if offset_columns(model) else f"No term has any effect: every prediction is {constant}."
        return
    yield from paragraph(f"What matters most ({scale.meaning(f'each {drivers.noun}')})")
    yield from remarks
    rows = [
        [each.term, scale.effect(each.size), "#" * max(round(16 * each.size / (leading[0].size or 1.0)), 1)]
        for each in leading
    ]
    starts = aligned(rows, (0, 2), 32)
    for start, driver in zip(starts, leading, strict=True):
        yield from paragraph(drivers.words(driver), start.ljust(max(map(len, starts)) + 2), 2) or [start]
    if drivers.smaller:
        yield f"  and {count(drivers.smaller, f'smaller {drivers.noun}')}"
    if blends := drivers.blends():
        yield from _section("Blends (variables made of several columns)", *_paragraphs(blends, "  - "))
    if rows := [[scale.effect(size), words] for words, size in drivers.interactions()[:TOP_INTERACTIONS]]:
        yield from _section("Strongest interactions", *aligned(rows, (1,), WIDTH - 12))


def _ranking(drivers: Drivers) -> list[str]:
    """The leading variables in a sentence, to go under a table of coefficients."""
    ranked = []
    for driver in drivers.leading:
        slope = f"; {words}" if (words := drivers.mean_slope(driver)) else ""  # the table has the others
        ranked.append(f"{driver.term} ({drivers.scale.effect(driver.size)}{slope})")
    if len(ranked) > 1 or len(drivers.model.account.term_effects) > len(ranked) > 0:
        return paragraph(f"What matters most, by {drivers.scale.meaning('it')}: {', '.join(ranked)}.")
    return []


def _coefficients(model: FittedModel, estimates: Estimates) -> Iterator[str]:
    """A table of them, and then a line for each thing that it leaves out."""
    scale = scale_of(model)
    inference = model.account.inference
    assert inference is not None
    rows = [["term", "estimate", "std error", "p", *scale.interval_headings]]
    for term, estimate, error, _, p, low, high, *_ in map(dict.values, estimates.rows[:MOST_ROWS]):
        rows.append([term, figure(estimate), figure(error), p_figure(p), *scale.interval_cells(estimate, low, high)])
    against = f" against {model.function.classes[0]}" if model.function.classes else ""
    yield from _section(*scale.table_heading(f"Coefficients{against}, with {inference.kind} standard errors"))
    yield from aligned(rows, (0, len(rows[0]) - 1))

    if (rest := len(estimates.rows) - MOST_ROWS) > 0:
        yield f"  and {rest:,} more in model.coefficients()"
    tests = {} if against else {test.term: test.p_value for test in inference.joint_tests}
    for name, columns in estimates.large.items():
        joint = "" if (p := tests.get(name)) is None else f"; together p {'< 0.001' if p < 0.001 else f'= {p:.3f}'}"
        yield from paragraph(f"{name}: {columns:,} columns, in model.coefficients(){joint}", "  ")
    for name, levels in estimates.absorbed.items():
        yield from paragraph(f"{name}: {count(levels, 'level')} absorbed", "  ")
    if (within := model.metrics.get("within_r2")) is not None:
        yield f"  Within R² {within:.3f}: the share that the terms explain of what the absorbed categories leave."


def summarise_comparison(comparison: Standings) -> str:
    loss = loss_of(comparison.best)
    rows = [["formula", "method", "training", "held out", "", ""]]
    for place, (train, held_out) in enumerate(loss.shown(comparison.losses)):
        entry = comparison.entries[place]
        has_margin = held_out > 0 and math.isfinite(entry.cv_se)
        margin = f"± {figure(loss.margin(entry.loss, entry.cv_se), 2)}" if has_margin else ""
        mark = "<- best" if place == comparison.scored_winner else ""
        rows.append([entry.formula, method_label(entry.method), figure(train), figure(held_out), margin, mark])
    remark = paragraph(loss.comparison_remark(comparison), "  ")
    heading = inert(loss.heading(comparison.target, loss.predicted))
    return "\n".join([heading, *aligned(rows, (0, 1, 4, 5), 56), *remark])


def summarise_pca(pca: Components) -> str:
    rows = [["component", "variance", "share", "so far", "largest loadings"]]
    for place, so_far in enumerate(np.cumsum(pca.shares)[:10]):
        loadings = pca.loadings[:, place]
        largest = ", ".join(f"{pca.columns[at]} {loadings[at]:+.2f}" for at in np.argsort(-abs(loadings))[:3])
        rows.append(
            [f"{place + 1}", figure(pca.variances[place]), f"{pca.shares[place]:.1%}", f"{so_far:.1%}", largest]
        )
    heading = f"{len(pca.variances):,} principal components of {len(pca.columns):,} columns"
    return "\n".join([heading, *aligned(rows, (4,), 70), *_notes(pca.notes)])


def summarise_table(found: dict[str, Any]) -> str:
    """What `leastwise inspect` prints."""
    columns = found["columns"]
    rows = [["column", "kind", "gaps", "levels", "values", ""]]
    for column in columns:
        counts = (f"{column[name]:,}" if column[name] else "" for name in ("gaps", "levels"))
        verdict = f"left out: {column['left_out']}" if column["left_out"] else ""
        rows.append([column["column"], column["kind"], *counts, column["values"], verdict])
    heading = f"{found['table']}: {found['rows'] or 0:,} rows, {len(columns):,} columns"
    notes = _notes([column["problem"] for column in columns] + found["notes"])
    return "\n".join([inert(heading), "", *aligned(rows, (0, 1, 4, 5), 48), *notes])
