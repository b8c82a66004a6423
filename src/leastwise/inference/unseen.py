"""The error at levels and values that fitting never saw, such as a new patient's.

The kept rows are predicted as if their levels were new. No level's own effect then takes part, so their errors stand
for those of new levels.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leastwise.data.dataset import Dataset, FittedRows
from leastwise.data.hashing import cell_hashes
from leastwise.designs.levels import CALENDAR
from leastwise.designs.linear import Linear, stacked
from leastwise.designs.repeated import matches
from leastwise.designs.seen import known_levels
from leastwise.designs.spec import Spec, categories
from leastwise.fitters.scoring import Metrics
from leastwise.formula import columns_of
from leastwise.formula.terms import Category, Variable
from leastwise.inference.records import UnseenLevels
from leastwise.runtime.arrays import Floats, Ints
from leastwise.tables import Codes
from leastwise.tables.excerpt import Excerpt

WORTH_SAYING = 1.2
"""Times the held-out error."""
MANY_LEVELS = 10
"""A variable with fewer, such as sex or species, is taken to have shown them all."""
MINOR = 0.05
"""A variable is not named if its variance is under this share of the largest."""
LEVELS_TO_SPARE, MOST_INPUTS = 300, 100
NEW = "\0"


class _Forgetting:
    """What the kept rows' predictions lose when some variables are new."""

    def __init__(self, function: Linear, rows: FittedRows) -> None:
        self.function = function
        self.rows = rows
        self.levels: dict[Variable, Ints] = {
            variable: rows.batch.codes(*columns_of(variable)).codes for variable in known_levels(function)
        }
        """For each variable that can be new, each row's level. A row with none has -1."""
        if smooth := function.smooth:
            self.values = smooth.values(rows.batch, rows.evaluator, str, rows.used)
            self.total = smooth.at(self.values)
            for margin, numbers in zip(smooth.margins, self.values, strict=True):
                if margin.repeated and _stands_for_new(codes := matches(margin.repeated.edges, numbers)):
                    self.levels[margin.variable] = codes

    def loss(self, variables: Sequence[Variable]) -> Floats:
        table = self.rows.batch
        assert isinstance(table, Excerpt)
        names = columns_of([variable for variable in variables if isinstance(variable, Category)])
        new = dict.fromkeys(names, Codes(np.zeros(table.rows, np.int32), [NEW], [NEW]))
        own = Linear.of([part for part in self.function.coded if new.keys() & columns_of(categories(part.term))])
        lost = self.rows.apply(own) - own.apply(replace(table, levels=table.levels | new), self.rows.evaluator, str)
        if smooth := self.function.smooth:
            values = self.values.copy()
            for margin, numbers in zip(smooth.margins, values, strict=True):
                if margin.variable in variables and margin.repeated:
                    lost += margin.repeated.at(numbers)
                elif margin.variable in variables:
                    numbers[:] = np.nan
            lost += self.total - smooth.at(values) if names else 0.0
        return np.nan_to_num(lost)


def _stands_for_new(codes: Ints) -> bool:
    """Whether a number's values are like levels: most rows have one, and none is a spike that most of those share."""
    counts = np.bincount(codes + 1, minlength=2)
    return bool(2 * counts[0] < len(codes) and 2 * counts[1:].max() < counts[1:].sum())


def _was_held_out(codes: Ints, cells: Ints) -> bool:
    """Whether each level lies within one fold, so that the held-out error is already that of new ones."""
    return np.unique([codes, cells], axis=1).shape[1] == len(np.unique(codes))


def _describes(cells: np.ndarray, of_first_rows: np.ndarray) -> bool:
    """Whether an input varies far less within levels than it does between rows."""
    return bool(np.mean(cells != of_first_rows) < 0.2 * np.mean(cells != cells[::-1]))


def _optimism(codes: Ints, spec: Spec, rows: FittedRows) -> float:
    """How much further a new level lies from its prediction than a fitted one does, as in a regression on the levels.

    That has a coefficient for each input that never varies within them. The variable itself counts as the intercept.
    """
    _, first, places = np.unique(codes, return_index=True, return_inverse=True)
    count = len(first)
    nested = 1
    if MANY_LEVELS <= count <= LEVELS_TO_SPARE:
        inputs = (cell_hashes(rows.batch, rows.evaluator.types, name) for name in spec.inputs()[:MOST_INPUTS])
        nested = sum(_describes(cells, cells[first[places]]) for cells in inputs)
    nested = min(nested, count // 2)
    return ((count + nested) / (count - nested)) ** 0.5


def _has_many(variable: Variable, codes: Ints, rows: FittedRows) -> bool:
    if isinstance(variable, Category):
        labels = rows.batch.codes(*columns_of(variable)).labels
        if {label[:3].title() for label in labels} <= set(CALENDAR["month"]):
            return False
    return len(np.unique(codes[codes >= 0])) >= MANY_LEVELS


def unseen_levels(
    dataset: Dataset, spec: Spec, predictors: Sequence[Linear], metrics: Metrics
) -> tuple[UnseenLevels | None, Metrics]:
    """With the errors at unseen levels, which are None unless they are well above the held-out `metrics`."""
    family = spec.family
    errors: Metrics = {f"unseen_{name}": None for name in family.metrics if name != "auc"}
    held_out = metrics[f"cv_{family.error}"]
    has_intervals = held_out or len(spec.absorbed) < 2
    if (
        not (has_intervals and any(each.coded or each.smooth for each in predictors))
        or (rows := dataset.kept_rows()) is None
    ):
        return None, errors
    forgettings = [_Forgetting(function, rows) for function in predictors]

    def lost(variables: Sequence[Variable]) -> Floats:
        return np.array([forgetting.loss(variables) for forgetting in forgettings])

    is_grouped = dataset.partition.scheme in ("groups", "labels")
    levels = {
        variable: codes
        for forgetting in forgettings
        for variable, codes in forgetting.levels.items()
        if not (is_grouped and _was_held_out(codes, rows.cells))
    }
    if not levels:
        return None, errors
    shares = rows.weights / rows.weights.sum()
    optimism = {variable: _optimism(codes, spec, rows) for variable, codes in levels.items()}
    losses = np.array([lost([variable]) * optimism[variable] for variable in levels])
    unseen = UnseenLevels(list(levels), np.tensordot(losses * shares, losses, ((1, 2), (1, 2))), [])

    variances = zip(levels.items(), unseen.covariance.diagonal(), strict=True)
    many = {variable: variance for (variable, codes), variance in variances if _has_many(variable, codes, rows)}
    named = [variable for variable, variance in many.items() if variance > MINOR * max(many.values())]
    named.sort(key=many.__getitem__, reverse=True)
    if not named or not held_out:
        return unseen, errors
    target = rows.evaluate(spec.outcome)
    fitted = rows.eta(stacked(predictors), spec)

    def mean_losses(eta: Floats) -> Floats:
        return np.nan_to_num([family.squares(target, eta), family.deviance(target, eta)]) @ shares

    as_new = fitted - lost(named).T.reshape(fitted.shape) * optimism[named[0]]
    squares, deviance = mean_losses(as_new) - mean_losses(fitted)
    found = {
        "unseen_rmse": float(max((metrics["train_rmse"] or 0.0) ** 2 + squares, 0.0) ** 0.5),
        "unseen_deviance": float((metrics.get("deviance") or 0.0) + deviance),
    }
    if found[f"unseen_{family.error}"] > WORTH_SAYING * held_out:
        unseen.columns = columns_of(named)
        errors = {name: found[name] for name in errors}
    return unseen, errors
