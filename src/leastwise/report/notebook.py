"""A model or a comparison as a notebook shows it: text and tables, with no script and no pass over the rows."""

from leastwise.report.drivers import Drivers
from leastwise.report.headline import Headline
from leastwise.report.losses import loss_of
from leastwise.report.markup import render
from leastwise.report.summary import TABLE_ROWS, TOP_TERMS
from leastwise.report.wording import class_in_term
from leastwise.results.comparison import Standings
from leastwise.results.fitted import FittedModel


def model_html(model: FittedModel) -> str:
    has_table = model.account.inference is not None and len(model.account.terms) < TABLE_ROWS
    return render(
        "notebook_model.html",
        model=model,
        headline=Headline(model),
        drivers=Drivers(model, TOP_TERMS),
        table=class_in_term(model.coefficients()) if has_table else None,
    )


def comparison_html(comparison: Standings) -> str:
    return render("notebook_comparison.html", comparison=comparison, loss=loss_of(comparison.best))
