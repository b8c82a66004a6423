"""The model that users hold. Pictures and text load their libraries only when they are asked for."""

from typing import TYPE_CHECKING, Any

from leastwise.results.fitted import FittedModel
from leastwise.runtime.files import Path

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Model(FittedModel):
    """A fitted linear model. `lw.fit` and `lw.load` make them."""

    def curve(self, variable: str, by: str | None = None, *, data: Any = None, y: Any = None) -> "pl.DataFrame":
        """What the effects plot draws: at each `value`, the `effect` and its 95% band from `low` to `high`.

        An effect is the change from the average row's prediction, on the fitted scale. With `by`, there is a curve for
        each level of that variable, or a few values of a number, in the column `by`. A null value is a gap. Variables
        outside `s` terms take their range from the training rows, or from `data`.
        """
        from leastwise.report.effects.curve_table import curve_table

        return curve_table(self, variable, by, data, y)

    def plot(self, kind: str = "fit", *, data: Any = None, y: Any = None, ax: "Axes | None" = None) -> "Figure":
        """Draw "fit", "residuals", "qq", "influence", "effects", "coefficients", "path", "cv" or "trace".

        A model of chances, counts or amounts also has "calibration" and "lift", and one of chances has "roc".
        """
        from leastwise.report.plots.kinds import plot_model

        return plot_model(self, kind, data, y, ax)

    def report(self, path: Path, *, data: Any = None, y: Any = None) -> None:
        """Write one HTML file that works offline."""
        from leastwise.report.page import write_report

        write_report(self, path, data, y)

    def to_sql(self, table: str, dialect: str = "duckdb", *, column: str = "prediction", typed: bool = False) -> str:
        """A SELECT of the table's columns and the prediction, for "duckdb", "sqlite" or "postgres".

        `table` may be `schema.table`. The prediction is NULL where `predict` gives NaN or refuses the row.
        `typed` says that the table stores as numbers and dates what was fitted as text such as `1,5` or `31/01/2024`.
        """
        from leastwise.results.sql.query import write_query

        return write_query(self.predictor, table, dialect, column, typed)

    def __repr__(self) -> str:
        from leastwise.report.summary import summarise

        return summarise(self)

    def _repr_html_(self) -> str:
        from leastwise.report.notebook import model_html

        return model_html(self)
