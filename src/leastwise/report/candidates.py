"""Which of the settings that validation tried are worth naming, and why the chosen one won."""

from leastwise.report.losses import loss_of
from leastwise.report.wording import method_label, setting
from leastwise.results.fitted import FittedModel
from leastwise.results.record import Candidate


def same_grid(model: FittedModel, member: FittedModel | Candidate) -> list[Candidate]:
    """The candidates that differ from `member` only in their alpha or their number of components."""
    return [each for each in model.account.path if (each.method, each.l1_ratio) == (member.method, member.l1_ratio)]


def best_of_each(model: FittedModel) -> list[Candidate]:
    """Each validated method's best candidate, in the order tried.

    A smooth model stands alone, since the plain candidates in its path may have been scored on other rows.
    """
    held_out = loss_of(model).held_out
    best: dict[str, Candidate] = {}
    for each in model.account.path[-1:] if model.method == "smooth" else model.account.path:
        if held_out(each) is not None:
            best[each.method] = min(best.get(each.method, each), each, key=held_out)
    return list(best.values())


def one_standard_error(model: FittedModel) -> Candidate | None:
    """The simplest setting whose error is within one standard error of the chosen one's, if it is any simpler."""
    held_out = loss_of(model).held_out
    grid = [each for each in same_grid(model, model) if held_out(each) is not None]
    best = min(grid, key=held_out, default=None)
    if best is None or best.cv_se is None or (best.alpha, best.components) != (model.alpha, model.components):
        return None
    simplest = next(each for each in grid if held_out(each) <= held_out(best) + best.cv_se)
    return simplest if (simplest.components or simplest.nonzero) < (best.components or best.nonzero) else None


def why_chosen(model: FittedModel) -> str:
    """Empty unless an unpenalised fit won among others, or the winner does not have the least error."""
    tried = best_of_each(model)
    if model.alpha is not None and len(tried) == 1 and tried[0].alpha != model.alpha:
        return f"Its alpha is the largest whose error is within one standard error of the best, at {setting(tried[0])}."
    if len(tried) < 2:
        return ""
    best = min(tried, key=loss_of(model).held_out).method
    lead = f"{method_label(best)}'s lead is too small to tell from chance"
    if best == model.method:
        reasons = {
            "ols": "OLS was kept because it has the least error, with no penalty.",
            "mle": "The fit with no penalty was kept because it has the least error.",
        }
    else:
        reasons = {
            "ols": f"OLS was kept because it needs no penalty, and {lead}.",
            "mle": f"The fit with no penalty was kept, since {lead}.",
        }
    return reasons.get(model.method, "")
