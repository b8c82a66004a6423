"""The report: one HTML file that works offline."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.errors import DataError
from leastwise.report.effects.parts import Panel, leading_panels, smooth_terms
from leastwise.report.effects.phrases import phrases
from leastwise.report.effects.shapes import needs_rows
from leastwise.report.markup import write_page
from leastwise.report.overview import coefficient_table, overview
from leastwise.report.plots import search_plots, style
from leastwise.report.plots.effects import draw_effect
from leastwise.report.plots.grade_plots import can_rank
from leastwise.report.plots.kinds import OF_ROWS, why_not
from leastwise.report.rows.reading import PlottedRows, read_rows
from leastwise.report.wording import best_of_each, has_link
from leastwise.results.fitted import FittedModel
from leastwise.runtime.files import Path, refuse_overwrite

MOST_EFFECTS = 10
MOST_CURVES = 10
MOST_TRIPLES = 3
MOST_COEFFICIENTS = 2_000
SIZE = (4.6, 3.3)
DIAGNOSTICS = {
    "fit": "The closer the points lie to the line, the better the fit.",
    "residuals": "An even band is good. A bend suggests a missing curve, and a fan a log target.",
    "qq": "Points that leave the line at the ends are larger misses than a normal curve expects.",
    "influence": "Rows far to the right and far from 0 pull the fit the most. Check them for mistakes.",
}
GLM_DIAGNOSTICS = {
    "calibration": "Rows are grouped by their prediction. Points near the dashed line mean that predictions can be "
    "taken at face value.",
    "roc": "Flag rows from the highest chance down. The nearer the curve gets to the top left, the more are found for "
    "few false alarms.",
    "lift": "How much of the total you reach by starting with the highest predictions. Lift is how many times better "
    "that is than picking at random.",
    "residuals": "Points should average 0 throughout. A bend suggests a missing curve, and a fan another family.",
    "influence": DIAGNOSTICS["influence"],
}


class Image(NamedTuple):
    title: str
    source: str
    caption: str


def write_report(model: FittedModel, path: Path, data: Any, y: Any) -> None:
    data = None if data is None else model.predictor.open(data)
    refuse_overwrite(path, [file for table in (model.source, data) if table is not None for file in table.paths])
    cancelling = set(model.account.cancelling)
    panels = [panel for panel in leading_panels(model, MOST_CURVES) if cancelling.isdisjoint(panel.varied)]
    rows, no_rows = _rows(model, data, y, panels)
    drawn = [panel for panel in panels if rows is not None or not needs_rows(model, panel)]
    shapes = [_image(partial(draw_effect, model=model, rows=rows, panel=panel)) for panel in drawn]
    diagnostics = [
        _image(partial(OF_ROWS[kind], model=model, rows=rows), how)
        for kind, how in (GLM_DIAGNOSTICS if has_link(model) else DIAGNOSTICS).items()
        if rows is not None and _is_worth_drawing(model, rows, kind)
    ]
    account = model.account
    searches = [
        (len(account.path) > 1 and best_of_each(model), search_plots.plot_cv, "Error on rows left out of each fit."),
        (account.trail, search_plots.plot_path, "How the largest coefficients change as the model gets simpler."),
        (account.trace is not None, search_plots.plot_trace, "The objective after each step."),
    ]
    write_page(
        path,
        "report",
        no_rows=no_rows,
        set_aside=_set_aside(model, rows),
        shapes=shapes,
        undrawn=len(drawn) < len(panels),
        triples=_triples(model),
        diagnostics=diagnostics,
        searches=[_image(partial(plot, model), how) for possible, plot, how in searches if possible],
        table=coefficient_table(model, MOST_COEFFICIENTS),
        most=MOST_COEFFICIENTS,
        **overview(model, MOST_EFFECTS),
    )


def _is_worth_drawing(model: FittedModel, rows: PlottedRows, kind: str) -> bool:
    if why_not(model, kind) or (kind == "residuals" and model.positive is not None):
        return False
    return kind not in ("roc", "lift") or can_rank(model, rows)


def _set_aside(model: FittedModel, rows: PlottedRows | None) -> list[str]:
    """A note on the test rows, which the count of fitted rows leaves out."""
    if model.metrics.get("test_rmse") is None:
        return []
    which = f"Test rows ({rows.test_rows:,})" if rows is not None and rows.test_rows else "Test rows"
    fitted = model.metrics["rows"]
    return [f"{which} took no part in fitting or choosing, and are not among the {fitted:,} rows fitted."]


def _triples(model: FittedModel) -> list[tuple[str, float]]:
    """The largest terms of three variables in words, since no picture shows them."""
    terms = smooth_terms(model)
    effects = [effect for effect in model.account.term_effects if len(terms.get(effect.term, ())) == 3][:MOST_TRIPLES]
    return [(words, effect.size) for (_, words), effect in zip(phrases(model, effects), effects, strict=True)]


def _rows(model: FittedModel, data: Any, y: Any, panels: list[Panel]) -> tuple[PlottedRows | None, str]:
    """The rows, or why there are none. Only a fault in data that the user passed is an error."""
    if data is not None or y is not None:
        return read_rows(model, data, y, panels), ""
    if model.source is None:
        return None, "A loaded or scanned model holds no rows."
    try:
        return read_rows(model, None, None, panels), ""
    except (DataError, OSError) as error:
        return None, f"The training table could not be read again. {error}"


def _image(draw: Callable[[Axes], object], caption: str = "") -> Image:
    """As SVG whose text the browser sets, so that names in any script show. Inside <img> it can run nothing."""
    figure, buffer = Figure(SIZE, facecolor="white"), io.BytesIO()
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "leastwise", "svg.image_inline": True}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support", UserWarning)
        draw(ax := style.axes(figure.add_subplot()))
        style.fit_alone(ax)
        figure.savefig(buffer, format="svg", dpi=170, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    source = f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    return Image(str(ax.get_label()), source, caption)
