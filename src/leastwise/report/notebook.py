"""A model or a comparison as a notebook shows it: text and tables, with no script and no pass over the rows."""

from typing import TYPE_CHECKING

from leastwise.report.losses import loss_of, scored_winner
from leastwise.report.markup import render
from leastwise.report.overview import coefficient_table, overview
from leastwise.report.summary import TABLE_ROWS, TOP_TERMS, comparison_heading, comparison_remark
from leastwise.report.wording import method_label
from leastwise.results.fitted import FittedModel

if TYPE_CHECKING:
    from leastwise.results.comparison import Standings


def model_html(model: FittedModel) -> str:
    few = model.account.inference is not None and len(model.account.terms) < TABLE_ROWS
    table = coefficient_table(model, TABLE_ROWS) if few else None
    return render("notebook_model.html", table=table, **overview(model, TOP_TERMS))


def comparison_html(comparison: "Standings") -> str:
    loss = loss_of(comparison.best)
    rows = [(entry.formula, method_label(entry.method), *loss.of_entry(entry)) for entry in comparison.entries]
    words = {"heading": comparison_heading(comparison), "remark": comparison_remark(comparison)}
    return render("notebook_comparison.html", rows=rows, winner=scored_winner(comparison), **words)
