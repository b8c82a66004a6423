"""A model's results in words and figures, shared by the terminal, the notebook and the report."""

import math
import re

from leastwise.designs.expressions import untransformed
from leastwise.formula import spell
from leastwise.report.losses import error_of, is_scored
from leastwise.results.fitted import FittedModel
from leastwise.results.record import Candidate


def method_label(name: str) -> str:
    if name == "mle":
        return "no penalty"
    return name.upper() if name in ("ols", "pcr", "pls") else name.replace("_", " ")


def figure(value: float | None, digits: int = 4) -> str:
    """A number for a person: 28,412 or 0.5231 or 1.2e-09."""
    if value is None or math.isnan(value):
        return "-"
    if 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"


def ratio_figure(log: float | None, digits: int = 3) -> str:
    """The exponential of `log`, with enough digits to tell it from 1: 2.31 or 0.432 or 1.00029."""
    if log is None or math.isnan(log):
        return "-"
    zeros = min(max(-math.floor(math.log10(abs(log))) - 1, 0), 9) if 0 < abs(log) < 1 else 0
    return figure(math.exp(log) if log < 700 else math.inf, digits + zeros)


def has_link(model: FittedModel) -> bool:
    """Its terms add up on a log scale, so they are shown as ratios."""
    return model.family != "gaussian"


def effect_figure(model: FittedModel, size: float) -> str:
    return f"×{ratio_figure(size)}" if has_link(model) else figure(size, 3)


def slope_figure(model: FittedModel, slope: float) -> str:
    return f"×{ratio_figure(slope)}" if has_link(model) else f"{'+' * (slope > 0)}{figure(slope)}"


def fitted_target(model: FittedModel) -> str:
    return spell(model.predictor.function.target)


def own_target(model: FittedModel) -> str:
    return spell(untransformed(model.predictor.function.target))


def setting(chosen: FittedModel | Candidate) -> str:
    """Such as "alpha 0.52" or "7 components". It is empty for OLS."""
    if chosen.components is not None:
        return f"{chosen.components} component{'s' * (chosen.components != 1)}"
    if chosen.alpha is None:
        return ""
    if chosen.method != "elastic_net" or chosen.l1_ratio is None:
        return f"alpha {figure(chosen.alpha, 3)}"
    digits = 2 - math.floor(math.log10(1 - chosen.l1_ratio or 1))  # enough to tell it from 1
    return f"alpha {figure(chosen.alpha, 3)}, l1_ratio {chosen.l1_ratio:.{max(digits - 1, 3)}g}"


def slope_words(model: FittedModel, slope: float | None, unit: str = "unit") -> str:
    return "" if slope is None else f"{slope_figure(model, slope)} per {unit}"


def share(change: float) -> str:
    """The size of a relative fall, or of a rise if it is negative."""
    return "over 99%" if 0.995 <= change < 1 else f"{abs(change):,.0%}"


def plain_error(model: FittedModel) -> float | None:
    """For a found model, the best plain one's error on the same held-out rows."""
    return error_of(model, "plain") if model.method == "smooth" else None


def against_plain(error: float, plain: float) -> str:
    change = 1 - error / plain if plain else 0.0
    if abs(change) < 0.005:
        return "about the same"
    return f"{share(change)} {'less' if change > 0 else 'more'}"


def short_formula(formula: str, longest: int) -> str:
    """The first terms that fit in `longest` characters."""
    if len(formula) <= longest:
        return formula
    depth, ends = 0, []
    for token in re.finditer(r"""`(?:\\.|[^`])*`|"(?:\\.|[^"])*"|[()]|\s*\+""", formula):
        depth += (token[0] == "(") - (token[0] == ")")
        if depth == 0 and token[0].strip() == "+":
            ends.append(token.start())
    end = max((end for end in ends if end <= longest - len(" + ...")), default=None)
    return f"{formula[: longest - 3]}..." if end is None else f"{formula[:end]} + ..."


def smooth_size(model: FittedModel) -> str:
    """Such as "9 terms from 5 columns"."""
    terms, columns = len(model.account.term_effects), len(model.predictor.function.types)
    return f"{terms:,} term{'s' * (terms != 1)} from {columns:,} column{'s' * (columns != 1)}" if terms else "no terms"


def best_of_each(model: FittedModel) -> list[Candidate]:
    """Each validated method's best candidate, in the order tried.

    A smooth model stands alone, since the plain candidates in its path may have been scored on other rows.
    """
    best: dict[str, Candidate] = {}
    for candidate in model.account.path[-1:] if model.method == "smooth" else model.account.path:
        rival = best.get(candidate.method)
        if is_scored(model, candidate) and (rival is None or (candidate.loss or 0.0) < (rival.loss or 0.0)):
            best[candidate.method] = candidate
    return list(best.values())


def one_standard_error(model: FittedModel) -> Candidate | None:
    """The simplest setting whose error is within one standard error of the chosen one's, if it is any simpler."""
    family = [
        c
        for c in model.account.path
        if (c.method, c.l1_ratio) == (model.method, model.l1_ratio) and is_scored(model, c)
    ]
    chosen = next((c for c in family if (c.alpha, c.components) == (model.alpha, model.components)), None)
    if chosen is None or chosen.cv_se is None or chosen.loss is None or chosen is not _least(family):
        return None
    simplest = next(c for c in family if (c.loss or 0.0) <= chosen.loss + chosen.cv_se)
    return simplest if (simplest.components or simplest.nonzero) < (chosen.components or chosen.nonzero) else None


def _least(candidates: list[Candidate]) -> Candidate:
    return min(candidates, key=lambda candidate: candidate.loss or 0.0)


def why_chosen(model: FittedModel) -> str | None:
    """Where it is not simply the candidate with the least error, or is OLS among others."""
    tried = best_of_each(model)
    if model.method == "ols" and len(tried) > 1:
        if _least(tried).method == "ols":
            return "OLS was kept because it has the least error, with no penalty."
        rival = method_label(_least(tried).method)
        return f"OLS was kept because it needs no penalty, and {rival}'s lead is too small to tell from chance."
    if model.method == "mle" and len(tried) > 1:
        if (rival := _least(tried).method) == "mle":
            return "The fit with no penalty was kept because it has the least error."
        return f"The fit with no penalty was kept, since {method_label(rival)}'s lead is too small to tell from chance."
    if model.alpha is not None and len(tried) == 1 and tried[0].alpha != model.alpha:
        return f"Its alpha is the largest whose error is within one standard error of the best, at {setting(tried[0])}."
    return None


def scale_remark(model: FittedModel) -> str | None:
    fitted, own = fitted_target(model), own_target(model)
    if fitted == own:
        return None
    lead = "Effects and coefficients" if "own_train_rmse" in model.metrics else "Errors and effects"
    return f"{lead} are on the scale of {fitted}. predict gives the median of {own}, and score uses its units."


def without_levels(column: str) -> str:
    """The name of a column's term, such as g:x for g[a]:x."""
    return re.sub(r"\[.*?](?=:|$)", "", column, flags=re.DOTALL)
