"""A fitted model: its figures, tables and predictions."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np

from leastwise.designs.expressions import Functions
from leastwise.designs.linear import CodedPart
from leastwise.designs.selector import Selector
from leastwise.effects.records import Portrait
from leastwise.errors import OptionError
from leastwise.families import Family
from leastwise.inference.records import Covariance, Inference, VariableEffect
from leastwise.inference.tests import quantile, two_sided
from leastwise.results import decisions, model_file
from leastwise.results.effects import Effects, TrainingRows
from leastwise.results.explanation import check_top, explanation, in_pieces
from leastwise.results.prediction import Predictor
from leastwise.results.ranges import Ranges, checked_chance, checked_chances
from leastwise.results.record import Choice, FitSummary, Function, Label, Record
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
    classes: Sequence[tuple[Choice, "Description"]] = ()

    @classmethod
    def of(cls, record: Record) -> "Description":
        classes = []
        for each in record.classes:
            account = msgspec.structs.replace(record.account, term_effects=each.term_effects, inference=each.inference)
            classes.append((each.choice, cls(account, each.variables, each.portrait)))
        return cls(record.account, record.variables, record.portrait, classes)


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
    def by_class(self) -> Sequence["FittedModel"]:
        """A model of each linear predictor."""
        return [self]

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
    def positive(self) -> Label | None:
        """The class whose chance a binomial model gives."""
        return self.function.positive

    @property
    def classes(self) -> list[Label] | None:
        """In the order of `predict`'s columns. A binomial model has the negative one, then the `positive`."""
        return decisions.classes_of(self.function)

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
        matrix, sides = read_restrictions(restrictions, names, self._estimates()[0])
        return restriction_test(matrix, sides, estimates, covariance, self._inference("tests"), checked_chance(level))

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

    def predict_class(self, data: Any, cutoff: float = 0.5) -> np.ndarray:
        """Each row's likeliest class; or of two, the later one where its chance is at least `cutoff`."""
        decisions.check_cutoff(self.function, cutoff)
        return decisions.decide(self.function, self.predict(data), cutoff)

    def confusion(self, cutoff: float = 0.5) -> "pl.DataFrame":
        """The held-out `rows` of each `actual` and `predicted` class."""
        return decisions.confusion_table(self.function, self.account, cutoff)

    def cutoffs(self) -> "pl.DataFrame":
        """For two classes, the held-out rows that each `cutoff` has `flagged`, and how many of them rightly."""
        return decisions.cutoff_table(self.function, self.account)

    def ranges(self, data: Any) -> Ranges:
        return Ranges(self.predictor, self.account, lambda: self.variables or (), data)

    def predict_interval(self, data: Any, level: float = 0.95) -> "pl.DataFrame":
        """Each row's prediction, and the range that its target falls in with a chance of `level`."""
        ranges = self.ranges(data)
        return ranges.table(("prediction", "low", "high"), ranges.intervals(level))

    def predict_quantile(self, data: Any, quantiles: float | Sequence[float]) -> "pl.DataFrame":
        """For each chance, such as 0.9, a column `q0.9` of the values that targets stay below with that chance."""
        chances = checked_chances(quantiles)
        ranges = self.ranges(data)
        return ranges.table([f"q{chance}" for chance in chances], ranges.quantiles(chances))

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

        def batches() -> Iterator[tuple[Batch, Floats]]:  # a model that cannot explain says so before it reads
            for batch, total, _ in self.predictor.batches(self.predictor.open_in_order(data)):
                yield batch, total

        return self.explanation(batches(), top)

    def explanation(self, batches: Iterable[tuple[Batch, Floats]], top: int | None) -> "pl.DataFrame":
        """Of some batches, with their values on the fitted scale."""
        shapley = self.measured.shapley
        return explanation(
            shapley, (each for batch, total in batches for each in in_pieces(shapley, batch, total)), top
        )

    def _record(self) -> Record:
        header = model_file.FORMAT, model_file.VERSION, __version__
        return Record(*header, self._choice, self.account, self.function, self.variables, self.measured.portrait())

    def save(self, path: Path) -> None:
        """Write one JSON file, whole or not at all. It holds no training rows."""
        refuse_overwrite(path, self.source.paths if self.source else ())
        model_file.write_record(self._record(), path)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.function, self._choice, Description.of(self._record()), self.predictor.functions)


def without_levels(column: str) -> str:
    """The name of a column's term, such as g:x for g[a]:x."""
    return re.sub(r"\[.*?](?=:|$)", "", column, flags=re.DOTALL)


def _table(rows: Sequence[msgspec.Struct], schema: dict[str, Any]) -> "pl.DataFrame":
    import polars as pl

    return pl.DataFrame([msgspec.structs.astuple(row) for row in rows], schema, orient="row")


def _quantile(level: float, dof: int | None) -> float:
    return quantile((1 + checked_chance(level)) / 2, dof)
