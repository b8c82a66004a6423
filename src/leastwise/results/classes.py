"""A model of several classes. Each class's score is described as a model of its own, and these are joined."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
import numpy as np

from leastwise.inference.records import Covariance, Effect, VariableEffect
from leastwise.results.class_effects import ClassEffects
from leastwise.results.fitted import FittedModel
from leastwise.results.record import ClassRecord, Label, Record
from leastwise.runtime.arrays import Floats
from leastwise.tables.source import Batch

if TYPE_CHECKING:
    import polars as pl

Sized = TypeVar("Sized", Effect, VariableEffect)


def pooled_effects(by_class: Sequence[Iterable[Sized]], kind: type[Sized]) -> list[Sized]:
    """The root mean square over the classes, largest first."""
    squares: dict[str, float] = {}
    for effect in (effect for effects in by_class for effect in effects):
        squares[effect.term] = squares.get(effect.term, 0.0) + (effect.size or 0.0) ** 2 / len(by_class)
    return [kind(term, squares[term] ** 0.5, None) for term in sorted(squares, key=lambda term: -squares[term])]


class FittedClasses(FittedModel):
    @cached_property
    def _views(self) -> list[FittedModel]:
        described = enumerate(self._described().classes)
        return [FittedModel(self.function.of_class(place), *own, self.predictor.functions) for place, own in described]

    @property
    def by_class(self) -> Sequence[FittedModel]:
        _ = self.measured  # which gives them their shared groups
        return self._views

    @cached_property
    def variables(self) -> list[VariableEffect]:
        return pooled_effects([view.variables or () for view in self._views], VariableEffect)

    @cached_property
    def measured(self) -> ClassEffects:
        by_class = [view.measured for view in self._views]
        return ClassEffects(self.function, self.account, self.variables, by_class)

    @property
    def unbounded(self) -> list[str]:
        return list(dict.fromkeys(name for view in self._views for name in view.unbounded))

    @property
    def coef(self) -> Floats:
        """A row for each class."""
        return np.array([view.coef for view in self._views])

    @property
    def intercept(self) -> Any:
        return np.array([view.intercept for view in self._views])

    @property
    def estimated(self) -> list[tuple[Label, FittedModel]]:
        """The classes, but for the one that an unpenalised fit measures against."""
        return list(zip(self.function.classes, self._views, strict=True))[self.method == "mle" :]

    def joined(self, table_of: Callable[[FittedModel], "pl.DataFrame"]) -> "pl.DataFrame":
        import polars as pl

        return pl.concat([_with_class(table_of(view), label) for label, view in self.estimated], how="diagonal_relaxed")

    def coefficients(self, level: float = 0.95) -> "pl.DataFrame":
        return self.joined(lambda view: view.coefficients(level))

    def joint_tests(self) -> "pl.DataFrame":
        self._inference("joint tests")
        return self.joined(FittedModel.joint_tests)

    def variance_inflation(self) -> "pl.DataFrame":
        self._inference("variance inflation")
        return self.joined(FittedModel.variance_inflation)

    def _estimates(self) -> tuple[list[str], Floats]:
        parts = [(label, *view._estimates()) for label, view in self.estimated]
        return [f"{label}:{name}" for label, names, _ in parts for name in names], np.hstack(
            [each[2] for each in parts]
        )

    def _covariance(self, wanted: str) -> tuple[list[str], Floats, Covariance]:
        self._inference(wanted)
        parts = [(label, *view._covariance(wanted)) for label, view in self.estimated]
        names = [f"{label}:{name}" for label, own, *_ in parts for name in own]
        factor = np.vstack([each[3].factor for each in parts])
        return names, np.hstack([each[2] for each in parts]), Covariance(factor, parts[0][3].signs, [])

    def explanation(self, batches: Iterable[tuple[Batch, Floats]], top: int | None) -> "pl.DataFrame":
        """Each row of the table has a row for each class."""
        import polars as pl

        def of_batch(given: list[tuple[Batch, Floats]]) -> pl.DataFrame:
            tables = [
                _with_class(view.explanation([(batch, scores[:, place]) for batch, scores in given], top), label)
                for place, (label, view) in enumerate(zip(self.function.classes, self.by_class, strict=True))
            ]
            names = dict.fromkeys(name for table in tables for name in table.columns)
            tables = [table.with_columns(**dict.fromkeys(names.keys() - table.columns, 0.0)) for table in tables]
            order = sorted(names, key=lambda name: name == "total")
            table = pl.concat([table.select(map(table.get_column, order)) for table in tables])
            return table[np.arange(len(table)).reshape(len(tables), -1).T.ravel()]

        return pl.concat([of_batch([pair]) for pair in batches] or [of_batch([])], rechunk=False)

    def _record(self) -> Record:
        wanted = self.measured.saved_curves()
        classes = [
            ClassRecord(
                view._choice,
                view.account.term_effects,
                view.account.inference,
                view.variables,
                view.measured.portrait(wanted),
            )
            for view in self.by_class
        ]
        return msgspec.structs.replace(super()._record(), classes=classes)


def _with_class(table: "pl.DataFrame", label: Label) -> "pl.DataFrame":
    import polars as pl

    table = table.rename({"class": "class_"}, strict=False)
    return table.insert_column(0, pl.Series("class", [label]).new_from_index(0, len(table)))
