"""A fitted model: its figures, tables and predictions."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np

from leastwise.designs.expressions import Functions
from leastwise.designs.linear import CodedPart
from leastwise.designs.selector import Selector
from leastwise.errors import OptionError
from leastwise.families import GAUSSIAN, Family
from leastwise.inference.records import Covariance, Inference, VariableEffect
from leastwise.inference.tests import quantile, two_sided
from leastwise.results import model_file
from leastwise.results.prediction import Predictor
from leastwise.results.record import Account, Choice, Function, Record
from leastwise.results.surprises import RARE_GAPS
from leastwise.runtime.arrays import Floats
from leastwise.runtime.files import Path, refuse_overwrite
from leastwise.tables.source import Batch, Source
from leastwise.version import __version__

if TYPE_CHECKING:
    import polars as pl


class Explanation(NamedTuple):
    account: Account
    variables: list[VariableEffect] | Callable[[], list[VariableEffect]] | None
    """Their effects, or what works them out when they are first asked for."""


class FittedModel:
    """All of a `Model` but its pictures and text, which are made from this."""

    def __init__(
        self,
        function: Function,
        choice: Choice,
        explanation: Explanation | Callable[[], Explanation],
        functions: Functions,
        source: Source | None = None,
        selector: Selector | None = None,
    ) -> None:
        self.predictor, self._choice, self._explanation = Predictor(function, functions), choice, explanation
        self.source = source
        """The table it was fitted on, for plots. It is a reference, and is never saved or pickled."""
        self.selector = selector
        """Which of that table's rows were fitted, and with what weight."""

    def _explained(self) -> Explanation:
        if not isinstance(explanation := self._explanation, Explanation):
            self._explanation = explanation = explanation()
        return explanation

    @property
    def account(self) -> Account:
        return self._explained().account

    @property
    def variables(self) -> list[VariableEffect] | None:
        """Those with an effect, largest first. A model first saved in version 1 has effects only by term."""
        account, variables = self._explained()
        if callable(variables):
            self._explanation = Explanation(account, variables := variables())
        return variables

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
        return self.predictor.function.family.as_argument

    def __getattr__(self, name: str) -> Any:
        """The family's own parameters are attributes too."""
        if name != "predictor" and name in (parameters := self.predictor.function.parameters):
            return parameters[name]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    @property
    def positive(self) -> bool | int | float | str | None:
        """The class whose chance a binomial model gives."""
        return self.predictor.function.positive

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
        return table.drop("cv_deviance") if self.family == "gaussian" else table

    def effects(self) -> "pl.DataFrame":
        """For each input variable, how far it typically moves the prediction, and its mean slope. Largest first."""
        rows: Sequence[msgspec.Struct] = self.account.term_effects
        if (variables := self.variables) is not None:
            listed, types = {effect.term for effect in variables}, self.predictor.function.types
            idle = (name for name in types if name not in listed)
            rows = [
                *variables,
                *(VariableEffect(name, 0.0, None if types[name].kind == "category" else 0.0) for name in idle),
            ]
        return _table(rows, {"term": str, "effect": float, "slope": float})

    def coefficients(self, level: float = 0.95) -> "pl.DataFrame":
        """Estimates; for an unpenalised fit their errors, tests and intervals; and under a link their ratios."""
        import polars as pl

        account, inference = self.account, self.account.inference
        columns: dict[str, Any] = {
            "term": ["Intercept", *account.terms],
            "estimate": np.append(self.intercept, self.coef),
        }
        columns["estimate"][np.array(account.unestimated, np.intp) + 1] = np.nan
        if inference is not None:
            estimates, errors = columns["estimate"], inference.std_errors
            statistic = estimates / np.where(inference.testable & (errors > 0), errors, np.nan)
            margin = _quantile(level, inference) * errors
            columns |= {"std_error": errors, "statistic": statistic}
            columns["p_value"] = two_sided(statistic, inference.dof)
            columns |= {"conf_low": estimates - margin, "conf_high": estimates + margin}
        if self.family != "gaussian":
            with np.errstate(over="ignore"):
                columns["ratio"] = np.exp(columns["estimate"])
        return pl.DataFrame(columns, nan_to_null=True)[int(not account.has_intercept) :]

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
        names, estimates = ["Intercept", *self.account.terms], np.append(self.intercept, self.coef)
        covariance.factor = covariance.factor.reshape(len(covariance.places), covariance.signs.size)
        return [names[place] for place in covariance.places], estimates[covariance.places], covariance

    @property
    def absorbed_parts(self) -> list[CodedPart]:
        coded = self.predictor.function.linear.coded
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

        parts = [columns for _, columns in self.predict_batches(self.predictor.open_in_order(data), level)]
        return pl.DataFrame(
            {
                name: np.concatenate([np.empty(0), *(part[name] for part in parts)])
                for name in ("prediction", "low", "high")
            }
        )

    def predict_batches(
        self, source: Source, level: float | None = None, also: Sequence[str] = ()
    ) -> Iterator[tuple[Batch, dict[str, Floats]]]:
        """Predictions a batch at a time, with intervals if there is a `level`. Each batch holds the `also` columns."""
        function, errors = self.predictor.function, self.account.error_quantiles if level is not None else None
        inference = None if level is None or errors is not None else self._formula_for_intervals()
        level = level if level is None else _checked(level)
        for batch, values, variance in self.predictor.batches(source, also, inference.spread if inference else None):
            columns = {"prediction": function.predictions(values)}
            if level is not None:
                if errors is not None and function.family != GAUSSIAN:
                    low, high = errors.bounds(columns["prediction"], level)
                    with np.errstate(divide="ignore"):
                        low, high = function.family.link.eta(np.maximum([low, high], 0.0))
                elif errors is not None:
                    low, high = errors.bounds(values, level)
                else:
                    assert inference is not None and variance is not None
                    margin = _quantile(level, inference) * np.sqrt(variance + inference.residual_variance)
                    low, high = values - margin, values + margin
                if (lost := self._lost_variance(batch)).any():
                    margin = quantile((1 + level) / 2, None) * np.sqrt(lost)
                    low = np.where(lost > 0, values - np.hypot(values - low, margin), low)
                    high = np.where(lost > 0, values + np.hypot(high - values, margin), high)
                columns |= {"low": function.predictions(low), "high": function.predictions(high)}
            yield batch, columns

    def _lost_variance(self, batch: Batch) -> Floats:
        """For each row, that of the effects which it lacks for gaps that fitting seldom met."""
        fences = self.predictor.fences
        lost = np.zeros(batch.rows)
        for place, values in fences.suspects(batch):
            if fences.gap_shares[place] < RARE_GAPS:
                sizes = (effect.size or 0.0 for effect in self.variables or () if effect.term == fences.names[place])
                lost += np.isnan(values) * next(sizes, 0.0) ** 2
        return lost

    def _formula_for_intervals(self) -> Inference:
        if self.family == "binomial":
            raise OptionError("A yes/no target has no prediction interval: predict gives each row's chance. Use that.")
        if self.account.inference is None or self.family != "gaussian" or len(self.account.absorbed) > 1:
            raise OptionError(
                "This model has no prediction intervals. They come from held-out rows, and it was fitted with no cv "
                "or from a scan, or saved by leastwise 0.1. Fit it again on the rows, with a number of folds."
            )
        return self.account.inference

    def residuals(self, data: Any, y: Any = None) -> Floats:
        """Each row's target less its prediction, in the target's own units. NaN where either is missing."""
        return self.predictor.residuals(data, y)

    def score(self, data: Any, y: Any = None) -> dict[str, Any]:
        """`rows`, `rmse`, `mae` and `r2`, in the target's own units, over the rows with a target and a prediction."""
        return self.predictor.score(data, y)

    def save(self, path: Path) -> None:
        """Write one JSON file, whole or not at all. It holds no training rows."""
        refuse_overwrite(path, self.source.paths if self.source else ())
        header = model_file.FORMAT, model_file.VERSION, __version__
        record = Record(*header, self._choice, self.account, self.predictor.function, self.variables)
        model_file.write_record(record, path)

    def __reduce__(self) -> tuple[Any, ...]:
        explanation = Explanation(self.account, self.variables)
        return type(self), (self.predictor.function, self._choice, explanation, self.predictor.functions)


def _table(rows: Sequence[msgspec.Struct], schema: dict[str, Any]) -> "pl.DataFrame":
    import polars as pl

    return pl.DataFrame([msgspec.structs.astuple(row) for row in rows], schema, orient="row")


def _checked(level: float) -> float:
    if not isinstance(level, int | float) or not 0 < level < 1:
        raise OptionError(f"The level of an interval must be between 0 and 1, such as 0.95; got {level!r}.")
    return level


def _quantile(level: float, inference: Inference) -> float:
    return quantile((1 + _checked(level)) / 2, inference.dof)
