"""Models side by side, as a paper sets them: estimates over their standard errors."""

import html
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from leastwise.errors import OptionError, inert
from leastwise.formula import spell
from leastwise.report.estimates import Estimates
from leastwise.report.latex import latex
from leastwise.report.losses import loss_of
from leastwise.report.wording import aligned, fit_name, fitted_target, joined
from leastwise.results.fitted import FittedModel

STARS = (0.1, 0.05, 0.01)
LEGEND = "Standard errors are in brackets. * p < 0.1, ** p < 0.05, *** p < 0.01."


class SideBySide:
    """Print it, or write it as Markdown, LaTeX or HTML. Names stay text in each."""

    def __init__(self, models: Mapping[str, FittedModel], digits: int) -> None:
        self.head = [["", *models], ["", *map(fitted_target, models.values())]]
        shown = list(map(Estimates, models.values()))
        pairs = [{row["term"]: _pair(row, digits) for row in each.rows} for each in shown]
        self.body = []
        for term in _keys(pairs):
            estimates, errors = zip(*(own.get(term, ("", "")) for own in pairs), strict=True)
            self.body.append([term, *estimates])
            if any(errors):
                self.body.append(["", *errors])

        names_methods = any(model.method != "ols" for model in models.values())
        facts = [_facts(model, names_methods) for model in models.values()]
        self.foot = []
        for block in (list(map(_effects, shown)), facts):
            for label in _keys(block):
                cells = [own.get(label, "") for own in block]
                if any(cells) or label == "Standard errors":
                    self.foot.append([label, *cells])

    def __repr__(self) -> str:
        lines = aligned([*self.head, *self.body, *self.foot], range(len(self.head[0])), 80)
        for place in (len(self.head) + len(self.body), len(self.head)):
            lines.insert(place, "  " + "-" * (max(map(len, lines)) - 2))
        return "\n".join([*lines, f"  {LEGEND}"])

    def to_markdown(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"([\\`*_\[\]|~$])", r"\\\1", html.escape(inert(text), quote=False))

        head = [joined(" ", *cells) for cells in zip(*self.head, strict=True)]
        lines = [f"| {' | '.join(map(escaped, row))} |" for row in (head, *self.body, *self.foot)]
        lines.insert(1, "|:--" + "|:-:" * (len(head) - 1) + "|")
        return "\n".join([*lines, "", escaped(LEGEND)])

    def to_latex(self) -> str:
        """A `tabular` that needs no package."""

        def cell(text: str, is_figure: bool) -> str:
            if is_figure and (parts := re.fullmatch(r"(-?)([\d.,]+(?:e[-+]\d+)?)(\**)", text)):
                sign, number, stars = parts.groups()
                return (sign and "$-$") + number + (stars and f"$^{{{stars}}}$")
            return latex(inert(text))

        width = len(self.head[0])
        lines = [rf"\begin{{tabular}}{{l{'c' * (width - 1)}}}", r"\hline"]
        for part in (self.head, self.body, self.foot):
            for row in part:
                cells = (cell(text, place > 0 and part is not self.head) for place, text in enumerate(row))
                lines.append(" & ".join(cells) + r" \\")
            lines.append(r"\hline")
        legend = rf"\multicolumn{{{width}}}{{l}}{{\footnotesize {latex(LEGEND)}}} \\"
        return "\n".join([*lines, legend, r"\end{tabular}"])

    def to_html(self) -> str:
        def rows(part: Iterable[Sequence[str]], tag: str) -> Iterator[str]:
            for name, *cells in ([html.escape(inert(text)) for text in row] for row in part):
                others = "".join(f'<{tag} style="text-align:center">{text}</{tag}>' for text in cells)
                yield f'<tr><th style="text-align:left">{name}</th>{others}</tr>'

        legend = f'<tfoot><tr><td colspan="{len(self.head[0])}">{html.escape(LEGEND)}</td></tr></tfoot>'
        lines = ["<table>", "<thead>", *rows(self.head, "th"), "</thead>"]
        for part in (self.body, self.foot):
            lines += ["<tbody>", *rows(part, "td"), "</tbody>"]
        return "\n".join([*lines, legend, "</table>"])

    _repr_html_ = to_html


def table(models: Sequence[FittedModel] | Mapping[str, FittedModel] | FittedModel, digits: int = 3) -> SideBySide:
    """Set models side by side. A dict names the columns. `digits` is the least number of significant digits."""
    if not isinstance(models, Mapping):
        listed = models if isinstance(models, Iterable) else [models]
        models = {f"({number})": model for number, model in enumerate(listed, 1)}
    if not models or not all(isinstance(model, FittedModel) for model in models.values()):
        raise OptionError("A table takes one fitted model or more, as in lw.table([first, second]).")
    if any(model.method == "smooth" for model in models.values()):
        raise OptionError("A model with s terms has curves, which a table cannot show. Fit a formula without them.")
    if not isinstance(digits, int) or not 1 <= digits <= 15:
        raise OptionError(f"digits must be a whole number from 1 to 15; got {digits!r}.")
    return SideBySide({str(name): model for name, model in models.items()}, digits)


def _keys(mappings: Iterable[Mapping]) -> Iterable[str]:
    """Of them all, in the order first seen."""
    return dict.fromkeys(chain(*mappings))


def _effects(estimates: Estimates) -> dict[str, str]:
    """A line for each category whose levels are not listed."""
    names = (re.sub(r"^C\(([^(),]*)\)$", r"\1", name) for name in estimates.large | estimates.absorbed)
    return {f"{name} effects": "yes" for name in names}


def _facts(model: FittedModel, names_method: bool) -> dict[str, str]:
    """The last lines of a model's column, each empty if it does not apply."""
    metrics = model.metrics
    offset = model.function.linear.offset
    has_vector = re.search(r"\bweights=weights\b", model.account.call)

    def figure(value: float | None, places: int) -> str:
        return "" if value is None else f"{value:,.{places}f}"

    return {
        "Method": fit_name(model) if names_method else "",
        "Standard errors": model.account.inference.kind if model.account.inference else "",
        "Weights": model.account.weights or ("yes" if has_vector else ""),
        "Offset": "" if offset is None else spell(offset),
        "Rows": f"{metrics['rows']:,}",
        "R²": figure(loss_of(model).others.get("r2"), 3),
        "Within R²": figure(metrics.get("within_r2"), 3),
        "Log-likelihood": figure(_log_likelihood(metrics), 1),
        "AIC": figure(metrics.get("aic"), 1),
    }


def _log_likelihood(metrics: Mapping[str, Any]) -> float | None:
    """For k coefficients and n rows, AIC = 2 k - 2 L and BIC = k log n - 2 L."""
    if metrics.get("aic") is None or metrics.get("bic") is None:
        return None
    count = round((metrics["bic"] - metrics["aic"]) / (math.log(metrics["rows"]) - 2))
    return count - metrics["aic"] / 2


def _pair(row: Mapping[str, Any], digits: int) -> tuple[str, str]:
    """An estimate and its error, to the same decimal place."""
    estimate = row["estimate"]
    error = row.get("std_error")
    p_value = row.get("p_value")
    if estimate is None:
        return "no estimate", ""
    size = error if error and p_value is not None else abs(estimate) or 1.0
    places = digits - 1 - math.floor(math.log10(size))
    form = f",.{max(places, 0)}f" if -9 < places < digits + 6 else f".{digits - 1}e"
    stars = "*" * sum(p_value is not None and p_value < level for level in STARS)
    return f"{estimate:{form}}{stars}", "" if error is None else f"({error:{form}})"
