"""The model that users hold. Pictures and text load their libraries only when they are asked for."""

from typing import TYPE_CHECKING, Any

from leastwise.results.classes import FittedClasses
from leastwise.results.fitted import FittedModel
from leastwise.results.record import Function
from leastwise.runtime.files import Path

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from leastwise.report.changes import Check


class Model(FittedModel):
    """A fitted linear model. `lw.fit` and `lw.load` make them."""

    def curve(self, variable: str, by: str | None = None, *, data: Any = None, y: Any = None) -> "pl.DataFrame":
        """What the effects plot draws: at each `value`, the `effect` and its 95% band from `low` to `high`.

        An effect is the change from the average row's prediction, on the fitted scale, as the variable moves among the
        training rows or those of `data`. `observed` is the target's mean there. With `by`, there is a curve among the
        rows of each level of that variable, or around a few values of a number. A null value is a gap.
        """
        from leastwise.report.effects.curve_table import curve_table

        return curve_table(self, variable, by, data, y)

    def check(self, data: Any, y: Any = None) -> "Check":
        """What has changed since fitting: `.table` has a row for each variable, and `.ok` is false if any is flagged.

        If the rows have a target, their `.error` is set beside the `.held_out_error`.
        """
        from leastwise.report.changes import Check
        from leastwise.results.drift import find_changes

        return Check(
            **vars(find_changes(self.predictor, self.account, [each.measured for each in self.by_class], data, y))
        )

    def plot(self, kind: str = "fit", *, data: Any = None, y: Any = None, ax: "Axes | None" = None) -> "Figure":
        """Draw "fit", "residuals", "qq", "influence", "effects", "coefficients", "path", "cv" or "trace".

        "row" gives the reasons for the one row in `data`. A model of chances, counts or amounts also has "calibration"
        and "lift", and one of chances has "roc".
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


class ClassModel(FittedClasses, Model):
    """A multinomial model, which has a linear predictor for each class."""


def model_of(function: Function) -> type[Model]:
    return ClassModel if function.classes else Model
