"""`minimize`, with a result that can draw itself."""

from functools import wraps
from typing import TYPE_CHECKING, Any

from leastwise.solvers.descent.diagnosis import Diverged
from leastwise.solvers.minimize import minimize as solver

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class MinimizeResult(solver.Descent):
    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the path over the function."""
        from leastwise.report.plots.descent import plot_descent

        return plot_descent(self, ax)


@wraps(solver.minimize, assigned=("__doc__",))
def minimize(*arguments: Any, **options: Any) -> MinimizeResult:
    try:
        return MinimizeResult(**vars(solver.minimize(*arguments, **options)))
    except Diverged as error:
        if error.result is not None:
            error.result = MinimizeResult(**vars(error.result))
        raise
