"""Principal component analysis, from the same moments as a fit."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.api.notes import left_out_rows
from leastwise.api.options import Options
from leastwise.api.pipeline import read
from leastwise.api.request import ModelStatement, Request
from leastwise.designs.spec import Plain, Spec
from leastwise.errors import DataError, OptionError, listing
from leastwise.results.components import Components
from leastwise.routes.choice import new_fitter
from leastwise.selection.methods.projection import PCR, most_components
from leastwise.solvers.problem import Path
from leastwise.solvers.projection.components import principal_components

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class PCA(Components):
    """What `lw.pca` returns."""

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        from leastwise.report.plots.pca import plot_pca

        return plot_pca(self, ax)

    def __repr__(self) -> str:
        from leastwise.report.summary import summarise_pca

        return summarise_pca(self)


def pca(data: Any, components: int | None = None, standardize: bool = True) -> PCA:
    """The principal components of a table's number columns, over the rows with no gap in them."""
    method = PCR(components)
    request = Request(data, Options(cv=None, standardize=standardize))
    dataset, (statement,) = read(request, partial(_number_columns, request))
    whole = new_fitter(dataset, statement.spec, request.options.settings).whole(method)
    if not len(whole.active):
        raise DataError("No number column varies, so there are no principal components. Check the table's rows.")
    if components is not None and (np.ndim(components) or components > most_components(whole)):
        raise OptionError(f"components must be one number, at most {most_components(whole)} here; got {components!r}.")
    with dataset.quiet_blas():
        variances, loadings = principal_components(whole.problem, None if components is None else int(components))
    scores = whole.scores(Path(np.arange(len(loadings)), loadings))
    scores.plain.gap[:] = np.nan

    types = {name: request.source.types[name] for name in statement.spec.plain}
    notes = []
    if others := [name for name in request.source.names if name not in types]:
        notes.append(f"Left out {listing(others)}: only measured numbers take part.")
    notes += left_out_rows(dataset.encoder)
    unbiased = variances * whole.rows / (whole.rows - 1)
    shares = variances / whole.problem.diagonal.sum()
    return PCA(list(types), unbiased, shares, loadings, notes, types, scores, request.source)


def _number_columns(request: Request) -> list[ModelStatement]:
    source = request.source
    skipped = request.identifiers()
    names = [name for name in source.names if source.types[name].kind in ("number", "boolean") and name not in skipped]
    if not names:
        raise DataError(f"There are no number columns in {source.label}, so it has no principal components.")
    plain = Plain(source.names if len(names) == len(source.names) else names)
    return [ModelStatement("", Spec((), [plain], True, "drop_numbers"))]
