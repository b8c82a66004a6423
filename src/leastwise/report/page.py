"""The report: one HTML file that works offline."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

from leastwise.effects.ranking import MOST_DRIVERS
from leastwise.errors import DataError
from leastwise.report.candidates import best_of_each, why_chosen
from leastwise.report.decisions import confusion_rows, cutoff_rows
from leastwise.report.drivers import Drivers
from leastwise.report.effects.levels import leading_coefficients
from leastwise.report.headline import Headline
from leastwise.report.markup import write_page
from leastwise.report.plots import search_plots, style
from leastwise.report.plots.effects import draw_effect, leading_curves
from leastwise.report.plots.kinds import OF_ROWS, why_not
from leastwise.report.plots.waterfall import draw_row, example_row
from leastwise.report.rows.reading import PlottedRows, read_rows
from leastwise.results.fitted import FittedModel
from leastwise.runtime.files import Path, refuse_overwrite

MOST_TRIPLES = 3
MOST_COEFFICIENTS = 2_000
SIZE = (4.6, 3.3)


class Image(NamedTuple):
    title: str
    source: str
    caption: str


def write_report(model: FittedModel, path: Path, data: Any, y: Any) -> None:
    data = None if data is None else model.predictor.open(data)
    refuse_overwrite(path, [file for table in (model.source, data) if table is not None for file in table.paths])
    rows, no_rows = _rows(model, data, y)
    effects, curves = leading_curves(model, data, y)
    shapes = [_image(draw_effect, model=model, effects=effects, curve=curve) for curve in curves if curve]
    row = example_row(model, data) if effects.can_explain else None
    headline = Headline(model)
    diagnostics = [
        _image(OF_ROWS[kind], how, model=model, rows=rows)
        for kind, how in headline.loss.diagnostics.items()
        if rows is not None and not why_not(model, kind) and (kind not in ("roc", "lift") or rows.graded.can_rank())
    ]
    account = model.account
    tried = best_of_each(model)
    searches = [
        (len(account.path) > 1 and tried, search_plots.plot_cv, "Error on rows left out of each fit."),
        (account.trail, search_plots.plot_path, "How the largest coefficients change as the model gets simpler."),
        (account.trace is not None, search_plots.plot_trace, "The objective after each step."),
    ]
    drivers = Drivers(model, MOST_DRIVERS)
    write_page(
        path,
        "report",
        model=model,
        headline=headline,
        drivers=drivers,
        no_rows=no_rows,
        set_aside=_set_aside(model, rows),
        shapes=shapes,
        undrawn=len(shapes) < len(curves),
        example=[_image(draw_row, model=model, row=row)] if row and drivers.leading else [],
        triples=drivers.interactions(3)[:MOST_TRIPLES],
        diagnostics=diagnostics,
        tried=tried,
        why_chosen=why_chosen(model),
        searches=[_image(plot, how, model=model) for possible, plot, how in searches if possible],
        table=leading_coefficients(model, MOST_COEFFICIENTS),
        confusion=confusion_rows(model),
        cutoffs=cutoff_rows(model),
        most=MOST_COEFFICIENTS,
    )


def _set_aside(model: FittedModel, rows: PlottedRows | None) -> list[str]:
    """A note on the test rows, which the count of fitted rows leaves out."""
    if model.metrics.get("test_rmse") is None:
        return []
    which = f"Test rows ({rows.test_rows:,})" if rows is not None and rows.test_rows else "Test rows"
    return [
        f"{which} took no part in fitting or choosing, and are not among the {model.metrics['rows']:,} rows fitted."
    ]


def _rows(model: FittedModel, data: Any, y: Any) -> tuple[PlottedRows | None, str]:
    """The rows, or why there are none. Only a fault in data that the user passed is an error."""
    is_given = data is not None or y is not None
    if not is_given and model.source is None:
        return None, "A loaded or scanned model holds no rows."
    try:
        return read_rows(model, data, y), ""
    except (DataError, OSError) as error:
        if is_given:
            raise
        return None, f"The training table could not be read again. {error}"


def _image(draw: Callable, caption: str = "", **arguments: Any) -> Image:
    """As SVG whose text the browser sets, so that names in any script show. Inside <img> it can run nothing."""
    figure = Figure(SIZE, facecolor="white")
    buffer = io.BytesIO()
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "leastwise", "svg.image_inline": True}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support", UserWarning)
        ax = style.axes(figure.add_subplot())
        draw(ax=ax, **arguments)
        style.fit_alone(ax)
        figure.savefig(buffer, format="svg", dpi=170, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    source = f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    return Image(str(ax.get_label()), source, caption)
