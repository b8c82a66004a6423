"""Principal component analysis, from the same moments as a fit."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.errors import DataError, OptionError, listing
from leastwise.features.design import Design, Plain
from leastwise.features.evaluator import Bases, Evaluator
from leastwise.features.linear import Linear
from leastwise.features.passes import slices
from leastwise.fitting.options import Options
from leastwise.fitting.preparation import Job, Statement
from leastwise.model.notes import left_out_rows
from leastwise.runtime.arrays import Floats
from leastwise.runtime.threads import quiet_blas
from leastwise.selection.candidates import Candidates
from leastwise.selection.grids import most_components
from leastwise.selection.methods import PCR
from leastwise.selection.training import NeedsDigits
from leastwise.solvers.problem import Path
from leastwise.solvers.projection.components import principal_components
from leastwise.tables import open_table
from leastwise.tables.source import ColumnType, Source

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(repr=False, eq=False)
class PCA:
    columns: list[str]
    variances: Floats
    """Of each component's scores, with divisor n - 1."""
    shares: Floats
    """Each component's share of the total variance."""
    loadings: Floats
    """A row for each of `columns`, and a unit-length column for each component."""
    notes: list[str]
    types: dict[str, ColumnType]
    scores: Linear
    source: Source

    def transform(self, data: Any) -> Floats:
        """A row of scores for each row, which is NaN if the row has a gap."""
        source, evaluator = open_table(data, self.types), Evaluator(self.types, {}, Bases())
        parts = (part for batch in source.batches(self.columns) for part in slices(batch, 1 << 14))
        scores = [self.scores.apply(part, evaluator, source.locate) for part in parts]
        return np.concatenate([np.empty((0, len(self.variances))), *scores])

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        from leastwise.report.plots.pca import plot_pca

        return plot_pca(self, ax)

    def __repr__(self) -> str:
        from leastwise.report.summary import summarise_pca

        return summarise_pca(self)


def _number_columns(job: Job) -> Statement:
    types, skipped = job.source.types, job.identifiers()
    names = [name for name in job.source.names if types[name].kind in ("number", "boolean") and name not in skipped]
    if not names:
        raise DataError(f"There are no number columns in {job.source.label}, so it has no principal components.")
    return Statement(
        "", Design(None, [Plain(job.source.names if len(names) == len(job.source.names) else names)], True)
    )


def pca(data: Any, components: int | None = None, standardize: bool = True) -> PCA:
    """The principal components of a table's number columns, over the rows with no gap in them."""
    method = PCR(components)
    job = Job(data, Options(cv=None, standardize=standardize))
    statement = job.stated(partial(_number_columns, job))
    study = job.study([statement], "drop_numbers")
    types, design, names = job.source.types, statement.design, list(statement.design.plain)
    try:
        whole = Candidates(study, study.route, design, job.options.settings).whole(method)
    except NeedsDigits:
        whole = Candidates(study, study.refined, design, job.options.settings).whole(method)
    if not whole.scale.any():
        raise DataError("No number column varies, so there are no principal components. Check the table's rows.")
    if components is not None and (np.ndim(components) or components > most_components(whole)):
        raise OptionError(f"components must be one number, at most {most_components(whole)} here; got {components!r}.")
    with quiet_blas(study.route.work()):
        variances, loadings = principal_components(whole.problem, None if components is None else int(components))
    scores = whole.linear(whole.unscaled(Path(np.arange(len(names)), loadings))[1], 0.0)
    scores.plain.gap[:] = np.nan
    notes = list(left_out_rows(study.route.encoding))
    own_types = {name: types[name] for name in names}
    if others := [name for name in job.source.names if name not in own_types]:
        notes.insert(0, f"Left out {listing(others)}: only measured numbers take part.")
    rows, shares = whole.statistics.rows, variances / whole.problem.diagonal.sum()
    return PCA(names, variances * rows / (rows - 1), shares, loadings, notes, own_types, scores, job.source)
