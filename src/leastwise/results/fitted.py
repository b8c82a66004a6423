"""A fitted model: its figures, tables and predictions."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np

from leastwise.designs.expressions import Functions
from leastwise.designs.linear import CodedPart, Linear
from leastwise.designs.seen import is_unseen
from leastwise.designs.selector import Selector
from leastwise.effects.records import Portrait
from leastwise.errors import OptionError
from leastwise.families import GAUSSIAN, Family
from leastwise.inference.records import Covariance, Inference, VariableEffect
from leastwise.inference.tests import quantile, two_sided
from leastwise.results import model_file
from leastwise.results.effects import Effects, TrainingRows
from leastwise.results.explanation import check_top, explanation, in_pieces
from leastwise.results.prediction import Predictor
from leastwise.results.record import Choice, FitSummary, Function, Record
from leastwise.results.surprises import RARE_GAPS
from leastwise.runtime.arrays import Floats
from leastwise.runtime.files import Path, refuse_overwrite
from leastwise.tables.source import Batch, Source
from leastwise.version import __version__

if TYPE_CHECKING:
    import polars as pl


class Description(NamedTuple):
    account: FitSummary
    variables: list[VariableEffect] | Callable[[], list[VariableEffect]] | None
    """Their effects, or what works them out when they are first asked for."""
    rows: TrainingRows | Portrait | None


class FittedModel:
    """All of a `Model` but its pictures and text, which are made from this."""

    def __init__(
        self,
        function: Function,
        choice: Choice,
        description: Description | Callable[[], Description],
        functions: Functions,
        source: Source | None = None,
        selector: Selector | None = None,
    ) -> None:
        self.function = function
        self.predictor = Predictor(function, functions)
        self._choice = choice
        self._description = description
        self.source = source
        """The table it was fitted on, for plots. It is a reference, and is never saved or pickled."""
        self.selector = selector
        """Which of that table's rows were fitted, and with what weight."""
        self.test_table: tuple[Any, Any] | None = None
        """Any other table that it was tested on, and its separate target. Like `source`, it is a reference."""

    def _described(self) -> Description:
        if not isinstance(description := self._description, Description):
            self._description = description = description()
        return description

    @property
    def account(self) -> FitSummary:
        return self._described().account

    @property
    def variables(self) -> list[VariableEffect] | None:
        """Those with an effect, largest first. A model first saved in version 1 has effects only by term."""
        if callable(variables := self._described().variables):
            self._description = self._described()._replace(variables=(variables := variables()))
        return variables

    @cached_property
    def measured(self) -> Effects:
        """The variables' sizes, curves and contributions."""
        rows = self._described().rows
        return Effects(self.function, self.account, self.predictor.evaluator, self.variables, self.unbounded, rows)

    @property
    def unbounded(self) -> list[str]:
        """The inputs that have a coefficient with no finite estimate, whose size is where the solver stopped."""
        names = [self.account.terms[place] for place in np.flatnonzero(np.isnan(self._choice.coef))]
        terms = "\n".join(map(without_levels, names))
        types = self.function.types if names else ()
        return [name for name in types if name in names or re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", terms)]

    @property
    def method(self) -> str:
        return self._choice.method

    @property
    def alpha(self) -> float | None:
        return self._choice.alpha

    @property
    def l1_ratio(self) -> float | None:
        return self._choice.l1_ratio

    @property
    def components(self) -> int | None:
        return self._choice.components

    @property
    def coef(self) -> Floats:
        """One for each of `terms`, in the data's own units."""
        return self._choice.coef.copy()

    @property
    def intercept(self) -> float:
        return np.nan if self._choice.intercept is None else self._choice.intercept

    @property
    def family(self) -> str | Family:
        """As `fit` takes it."""
        return self.function.family.as_argument

    def __getattr__(self, name: str) -> Any:
        """The family's own parameters are attributes too."""
        if name != "function" and name in (parameters := self.function.parameters):
            return parameters[name]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    @property
    def positive(self) -> bool | int | float | str | None:
        """The class whose chance a binomial model gives."""
        return self.function.positive

    @property
    def terms(self) -> list[str]:
        return list(self.account.terms)

    @property
    def formula(self) -> str:
        return self.account.formula

    @property
    def metrics(self) -> dict[str, Any]:
        """Errors are on the fitted scale. None marks a figure that was not asked for or is undefined."""
        return dict(self.account.metrics)

    @property
    def notes(self) -> list[str]:
        return list(self.account.notes)

    @property
    def trace(self) -> Floats | None:
        """The objective at each step of gradient descent."""
        return self.account.trace

    @property
    def path(self) -> "pl.DataFrame":
        """A row for each candidate that was tried."""
        columns = {"method": str, "alpha": float, "l1_ratio": float, "components": int, "nonzero": int}
        table = _table(self.account.path, columns | {"cv_mse": float, "cv_se": float, "cv_deviance": float})
        return table.drop({"cv_deviance"} - {f"cv_{metric}" for metric in self.function.family.metrics})

    def effects(self) -> "pl.DataFrame":
        """For each input variable, how far it typically moves the prediction, and its mean slope. Largest first."""
        rows: Sequence[msgspec.Struct] = self.account.term_effects
        if (variables := self.variables) is not None:
            listed = {effect.term for effect in variables}
            rows = variables + [
                VariableEffect(name, 0.0, None if type.kind == "category" else 0.0)
                for name, type in self.function.types.items()
                if name not in listed
            ]
        return _table(rows, {"term": str, "effect": float, "slope": float})

    def coefficients(self, level: float = 0.95) -> "pl.DataFrame":
        """Estimates; for an unpenalised fit their errors, tests and intervals; and under a link their ratios."""
        import polars as pl

        names, estimates = self._estimates()
        estimates[np.array(self.account.unestimated, np.intp) + 1] = np.nan
        columns: dict[str, Any] = {"term": names, "estimate": estimates}
        if inference := self.account.inference:
            errors = inference.std_errors
            statistic = estimates / np.where(inference.testable & (errors > 0), errors, np.nan)
            margin = _quantile(level, inference.dof) * errors
            columns |= {
                "std_error": errors,
                "statistic": statistic,
                "p_value": two_sided(statistic, inference.dof),
                "conf_low": estimates - margin,
                "conf_high": estimates + margin,
            }
        columns |= self.function.family.link.ratios(ratio=estimates)
        return pl.DataFrame(columns, nan_to_null=True)[int(not self.account.has_intercept) :]

    def _estimates(self) -> tuple[list[str], Floats]:
        """Their names and values, with the intercept first."""
        return ["Intercept", *self.account.terms], np.append(self.intercept, self.coef)

    def joint_tests(self) -> "pl.DataFrame":
        """For each term with several columns, the F test that all of its coefficients are 0."""
        tests = self._inference("joint tests").joint_tests
        return _table(tests, {"term": str, "df": int, "statistic": float, "p_value": float})

    @property
    def covariance(self) -> "pl.DataFrame":
        """Of the estimates that have a standard error, but for a large category's. A row and a column for each term."""
        import polars as pl

        names, _, covariance = self._covariance("covariance")
        matrix = (covariance.factor * covariance.signs) @ covariance.factor.T
        headings = (f"{name}_" if name == "term" else name for name in names)
        return pl.DataFrame({"term": pl.Series(names, dtype=pl.String), **dict(zip(headings, matrix, strict=True))})

    def test(self, restrictions: str, level: float = 0.95) -> dict[str, Any]:
        """The Wald test of linear restrictions such as "a = b, c = 0": its `statistic`, `df` and `p_value`.

        One restriction also has the `estimate` of its left side less its right, with an error and an interval.
        """
        from leastwise.inference.restrictions import read_restrictions, restriction_test

        names, estimates, covariance = self._covariance("tests")
        matrix, sides = read_restrictions(restrictions, names, ["Intercept", *self.account.terms])
        return restriction_test(matrix, sides, estimates, covariance, self._inference("tests"), _checked(level))

    def _covariance(self, wanted: str) -> tuple[list[str], Floats, Covariance]:
        if (covariance := self._inference(wanted).covariance) is None:
            raise OptionError(f"This model has no {wanted}, as it was saved by leastwise 0.1. Fit it again.")
        names, estimates = self._estimates()
        covariance.factor = covariance.factor.reshape(len(covariance.places), covariance.signs.size)
        return [names[place] for place in covariance.places], estimates[covariance.places], covariance

    @property
    def absorbed_parts(self) -> list[CodedPart]:
        coded = self.function.linear.coded
        return coded[len(coded) - len(self.account.absorbed) :]

    def absorbed(self) -> "pl.DataFrame":
        """Each absorbed `term`, `level` and `effect`. A term's effects have mean 0, and add to the `intercept`."""
        import polars as pl

        tables = []
        for record, part in zip(self.account.absorbed, self.absorbed_parts, strict=True):
            labels = pl.Series(record.labels or [key for (key,) in part.levels], dtype=pl.String)
            tables.append(pl.DataFrame({"term": record.term, "level": labels, "effect": part.coef[:-1, 0]}))
        if not tables:
            raise OptionError("This model absorbs no category. Put categories after a bar, as in 'y ~ x | g'.")
        return pl.concat(tables)

    def variance_inflation(self) -> "pl.DataFrame":
        """How many times larger each coefficient's variance is than if its column were unrelated to the others."""
        import polars as pl

        factors = self._inference("variance inflation").variance_inflation
        return pl.DataFrame({"term": pl.Series(self.terms, dtype=pl.String), "vif": factors}, nan_to_null=True)

    def _inference(self, wanted: str) -> Inference:
        if self.account.inference is None:
            raise OptionError(f"This model has no {wanted}. {self.account.why_no_inference}")
        return self.account.inference

    def predict(self, data: Any) -> Floats:
        """One value for each row, in order and in the target's own units. A dict of single values is one row."""
        return self.predictor.predict(data)

    def predict_interval(self, data: Any, level: float = 0.95) -> "pl.DataFrame":
        """Each row's prediction, and the range that its target falls in with a chance of `level`."""
        import polars as pl

        parts = [columns for *_, columns in self.predict_batches(self.predictor.open_in_order(data), level)]
        names = ("prediction", "low", "high")
        return pl.DataFrame({name: np.concatenate([[], *(part[name] for part in parts)]) for name in names})

    def predict_batches(
        self, source: Source, level: float | None = None, also: Sequence[str] = ()
    ) -> Iterator[tuple[Batch, Floats, dict[str, Floats]]]:
        """Each batch with the `also` columns, its values on the fitted scale, its predictions and any intervals."""
        spread = None if level is None else self._spread_for_intervals(level)
        for batch, values, variance in self.predictor.batches(source, also, spread):
            columns = {"prediction": values}
            if level is not None:
                columns["low"], columns["high"] = self._bounds(batch, values, variance, level)
            yield batch, values, {name: self.function.predictions(column) for name, column in columns.items()}

    def _spread_for_intervals(self, level: float) -> Linear | None:
        """None where intervals come from held-out errors. Without those, only least squares has a formula."""
        family = self.function.family
        spread = None
        if self.account.error_quantiles is None:
            if self.account.inference is None or family != GAUSSIAN or len(self.account.absorbed) > 1:
                raise OptionError(family.link.why_no_intervals)
            spread = self.account.inference.spread
        _checked(level)
        return spread

    def _bounds(self, batch: Batch, values: Floats, variance: Any, level: float) -> tuple[Floats, Floats]:
        """Of prediction intervals, on the fitted scale. `variance` is that of the `values`, if it is needed."""
        family = self.function.family
        if errors := self.account.error_quantiles:
            with np.errstate(divide="ignore"):
                low, high = family.link.eta(np.clip(errors.bounds(family.mean(values), level), *family.link.limits))
        else:
            inference = self._inference("prediction intervals")
            margin = _quantile(level, inference.dof) * np.sqrt(variance + inference.residual_variance)
            low, high = values - margin, values + margin
        if (lost := self._lost_variance(batch)).any():
            margin = _quantile(level, None) * np.sqrt(lost)
            low = np.where(lost > 0, values - np.hypot(values - low, margin), low)
            high = np.where(lost > 0, values + np.hypot(high - values, margin), high)
        return low, high

    def _lost_variance(self, batch: Batch) -> Floats:
        """For each row, that of the effects which it lacks for gaps that fitting seldom met, and unseen levels."""
        fences = self.predictor.fences
        lost = np.zeros(batch.rows)
        for place, values in fences.suspects(batch):
            if fences.gap_shares[place] < RARE_GAPS:
                sizes = (effect.size or 0.0 for effect in self.variables or () if effect.term == fences.names[place])
                lost += np.isnan(values) * next(sizes, 0.0) ** 2
        if unseen := self.account.unseen:
            is_new = np.array(list(is_unseen(self.function.linear, unseen.variables, batch, self.predictor.evaluator)))
            rows = is_new.any(axis=0)
            lost[rows] += unseen.variances(is_new[:, rows])
        return lost

    def residuals(self, data: Any, y: Any = None) -> Floats:
        """Each row's target less its prediction, in the target's own units. NaN where either is missing."""
        return self.predictor.residuals(data, y)

    def score(self, data: Any, y: Any = None) -> dict[str, Any]:
        """`rows`, `rmse`, `mae` and `r2`, in the target's own units, over the rows with a target and a prediction."""
        return self.predictor.score(data, y)

    def explain(self, data: Any, top: int | None = None) -> "pl.DataFrame":
        """For each row: `base`, what each variable adds to it, and `total`, the prediction on the fitted scale.

        With `top=3`, it gives instead the three variables that raise the prediction most, as `reason_1`, `amount_1`
        and so on. `top=-3` gives those that lower it.
        """
        check_top(top)
        shapley = self.measured.shapley
        batches = self.predictor.batches(self.predictor.open_in_order(data))
        return explanation(
            shapley, (each for batch, total, _ in batches for each in in_pieces(shapley, batch, total)), top
        )

    def save(self, path: Path) -> None:
        """Write one JSON file, whole or not at all. It holds no training rows."""
        refuse_overwrite(path, self.source.paths if self.source else ())
        header = model_file.FORMAT, model_file.VERSION, __version__
        record = Record(*header, self._choice, self.account, self.function, self.variables, self.measured.portrait())
        model_file.write_record(record, path)

    def __reduce__(self) -> tuple[Any, ...]:
        description = Description(self.account, self.variables, self.measured.portrait())
        return type(self), (self.function, self._choice, description, self.predictor.functions)


def without_levels(column: str) -> str:
    """The name of a column's term, such as g:x for g[a]:x."""
    return re.sub(r"\[.*?](?=:|$)", "", column, flags=re.DOTALL)


def _table(rows: Sequence[msgspec.Struct], schema: dict[str, Any]) -> "pl.DataFrame":
    import polars as pl

    return pl.DataFrame([msgspec.structs.astuple(row) for row in rows], schema, orient="row")


def _checked(level: float) -> float:
    if not isinstance(level, int | float) or not 0 < level < 1:
        raise OptionError(f"The level of an interval must be between 0 and 1, such as 0.95; got {level!r}.")
    return level


def _quantile(level: float, dof: int | None) -> float:
    return quantile((1 + _checked(level)) / 2, dof)
