"""Figures, names and lines of text, shared by the terminal, the notebook, the report and the plots."""

import math
import re
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from leastwise.designs.expressions import untransformed
from leastwise.errors import count, inert
from leastwise.formula import columns_of, spell
from leastwise.report.names import told_apart
from leastwise.results.fitted import FittedModel
from leastwise.results.record import Candidate

if TYPE_CHECKING:
    import polars as pl

WIDTH = 100
"""Of the terminal."""


def figure(value: float | None, digits: int = 4) -> str:
    """A number for a person: 28,412 or 0.5231 or 1.2e-09."""
    if value is None or math.isnan(value):
        return "-"
    if 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"


def ratio_figure(log: float | None) -> str:
    """The exponential of `log`, with enough digits to tell it from 1: 2.31 or 0.432 or 1.00029."""
    if log is None or math.isnan(log):
        return "-"
    zeros = min(-math.floor(math.log10(abs(log))) - 1, 9) if 0 < abs(log) < 0.1 else 0
    return figure(math.exp(log) if log < 700 else math.inf, 3 + zeros)


def p_figure(p: float | None) -> str:
    if p is None:
        return "-"
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def joined(separator: str, *pieces: str | None) -> str:
    """The pieces that are not empty."""
    return separator.join(filter(None, pieces))


def paragraph(text: str, first: str = "", most: int = 6) -> list[str]:
    """At most `most` lines for the terminal. The first begins with `first`, and the others are indented to match."""
    return textwrap.wrap(inert(text), WIDTH, initial_indent=first, subsequent_indent=" " * len(first), max_lines=most)


def aligned(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,), longest: int = 44) -> list[str]:
    """Rows of cells in columns. Those numbered in `left` are aligned left, and the rest right."""
    columns = []
    for place, column in enumerate(zip(*rows, strict=True)):
        cells = [cell if len(cell) <= longest else cell[: longest - 3] + "..." for cell in map(inert, column)]
        if len(set(cells)) < len(set(column)):
            cells = told_apart(column, longest)
        width = max(map(len, cells))
        columns.append([cell.ljust(width) if place in left else cell.rjust(width) for cell in cells])
    return [f"  {'  '.join(row)}".rstrip() for row in zip(*columns, strict=True)]


def short_formula(formula: str, longest: int) -> str:
    """The first terms that fit in `longest` characters."""
    if len(formula) <= longest:
        return formula
    depth = 0
    short = f"{formula[: longest - 3]}..."
    for token in re.finditer(r"""`(?:\\.|[^`])*`|"(?:\\.|[^"])*"|[()]|\s*\+""", formula):
        depth += (token[0] == "(") - (token[0] == ")")
        if depth == 0 and token[0].strip() == "+" and token.start() <= longest - len(" + ..."):
            short = f"{formula[: token.start()]} + ..."
    return short


def method_label(name: str) -> str:
    return {"mle": "no penalty", "ols": "OLS", "pcr": "PCR", "pls": "PLS"}.get(name, name.replace("_", " "))


def setting(chosen: FittedModel | Candidate) -> str:
    """Such as "alpha 0.52" or "7 components". It is empty for OLS."""
    if chosen.components is not None:
        return f"{chosen.components} component{'' if chosen.components == 1 else 's'}"
    if chosen.alpha is None:
        return ""
    if chosen.method != "elastic_net" or chosen.l1_ratio is None:
        return f"alpha {figure(chosen.alpha, 3)}"
    digits = 1 - math.floor(math.log10(1 - chosen.l1_ratio or 1))  # enough to tell it from 1
    return f"alpha {figure(chosen.alpha, 3)}, l1_ratio {chosen.l1_ratio:.{max(digits, 3)}g}"


def fit_name(model: FittedModel) -> str:
    """Such as "ridge, alpha 0.5" or "logistic regression, no penalty"."""
    kind = model.function.family.title
    return joined(", ", kind and f"{kind} regression", method_label(model.method), setting(model))


def smooth_size(model: FittedModel) -> str:
    """Such as "9 terms from 5 columns"."""
    terms = len(model.account.term_effects)
    return f"{count(terms, 'term')} from {count(len(model.function.types), 'column')}" if terms else "no terms"


def used_columns(model: FittedModel) -> int:
    return int(np.count_nonzero(np.atleast_2d(model.coef).any(axis=0)))


def class_in_term(table: "pl.DataFrame") -> "pl.DataFrame":
    """Coefficients of several classes are named as in "b:x"."""
    if "class" not in table:
        return table
    return table.with_columns(term=table["class"].cast(str) + ":" + table["term"]).drop("class")


def fitted_target(model: FittedModel) -> str:
    """As the formula has it, such as "log(price)"."""
    return spell(model.function.target)


def own_target(model: FittedModel) -> str:
    """Without any transform, such as "price"."""
    return spell(untransformed(model.function.target))


def outcome(model: FittedModel, target: str = "") -> str:
    """The `target`, or else the fitted one, with any modelled class: such as "churn = Yes" or "claims"."""
    target = target or fitted_target(model)
    if model.positive is None or (model.positive is True and target not in model.function.target_types):
        return target
    return f"{target} = {'true' if model.positive is True else model.positive}"


def scale_remark(model: FittedModel) -> str | None:
    """For a transformed target, which figures are on which scale."""
    fitted, own = fitted_target(model), own_target(model)
    if fitted == own:
        return None
    lead = "Effects and coefficients" if "own_train_rmse" in model.metrics else "Errors and effects"
    return f"{lead} are on the scale of {fitted}. predict gives the median of {own}, and score uses its units."


def offset_columns(model: FittedModel) -> list[str]:
    offset = model.function.linear.offset
    return [] if offset is None else columns_of(offset)
