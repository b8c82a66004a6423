"""What a family and an offset mean to a reader: what is predicted, and what an effect multiplies."""

import re

import numpy as np

from leastwise.formula import columns_of, spell
from leastwise.report.wording import fitted_target, has_link, method_label, setting, without_levels
from leastwise.results.fitted import FittedModel

ODDS = "Odds are the chance of yes over the chance of no: doubling them takes 20% to 33%, or 50% to 67%."


def outcome(model: FittedModel) -> str:
    """Such as "churn = Yes" or "claims"."""
    target, positive = fitted_target(model), model.positive
    if positive is None or (positive is True and target not in model.predictor.function.target_types):
        return target
    return f"{target} = {'true' if positive is True else positive}"


def predicted(model: FittedModel) -> str:
    """Such as "chance of churn = Yes" or "expected claims"."""
    return f"{'expected' if model.positive is None else 'chance of'} {outcome(model)}"


def multiplied(model: FittedModel) -> str:
    """What a ratio is of."""
    return f"the {'odds of' if model.family == 'binomial' else 'expected'} {outcome(model)}"


def link_name(model: FittedModel) -> str:
    return "log odds" if model.family == "binomial" else "log mean"


def change_label(model: FittedModel) -> str:
    """For an axis of effects."""
    if not has_link(model):
        return f"Change in {fitted_target(model)}"
    return f"{'Odds ratio for' if model.family == 'binomial' else 'Ratio of expected'} {outcome(model)}"


def moves(model: FittedModel, subject: str) -> str:
    """What the size of an effect says."""
    if not has_link(model):
        return f"how far {subject} typically moves {fitted_target(model)}"
    return f"how much {subject} typically multiplies or divides {multiplied(model)}"


def fit_name(model: FittedModel) -> str:
    """Such as "ridge, alpha 0.5" or "logistic regression, no penalty"."""
    kind = model.predictor.function.family.title
    return ", ".join(filter(None, [kind and f"{kind} regression", method_label(model.method), setting(model)]))


def offset_columns(model: FittedModel) -> list[str]:
    offset = model.predictor.function.linear.offset
    return [] if offset is None else columns_of(offset)


def offset_remark(model: FittedModel) -> str | None:
    function = model.predictor.function
    if function.linear.offset is None:
        return None
    given = f"The offset {spell(function.linear.offset)} was given and not learnt, so it is not ranked"
    if function.family.link.name == "log":
        return f"{given}. Ratios compare rows of the same exposure."
    return f"{given}. It is added to the {link_name(model) if has_link(model) else 'prediction'}."


def guess(model: FittedModel) -> str:
    """What the baseline does."""
    function = model.predictor.function
    if function.linear.offset is not None:
        return (
            "guessing one rate for every row"
            if function.family.link.name == "log"
            else "guessing from the offset alone"
        )
    return f"always guessing the {'average' if model.positive is None else 'base rate'}"


def is_separated(model: FittedModel) -> bool:
    return bool(np.isnan(model.coef).any())


def unbounded_columns(model: FittedModel) -> list[str]:
    """The inputs that have a coefficient with no finite estimate, whose fitted size is where the solver stopped."""
    names = [model.account.terms[place] for place in np.flatnonzero(np.isnan(model.coef))]
    if not names:
        return []
    terms = "\n".join(without_levels(name) for name in names)
    types = model.predictor.function.types
    return [name for name in types if name in names or re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", terms)]
