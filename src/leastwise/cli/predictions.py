"""The table that `leastwise predict` writes."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from leastwise.results.decisions import decide
from leastwise.results.fitted import FittedModel
from leastwise.runtime.arrays import Floats
from leastwise.runtime.progress import Stage
from leastwise.tables import find_column
from leastwise.tables.source import Batch


class PredictionTable:
    """Kept columns, the prediction, any interval or chances, and any reasons."""

    def __init__(
        self, model: FittedModel, data: Any, keep: Sequence[str], level: float | None, explains: bool, top: int | None
    ) -> None:
        self.model = model
        self.explains = explains
        self.top = top
        ranges = None if level is None else model.ranges(data)
        self.source = source = ranges.source if ranges else model.predictor.open(data)
        self.kept = list(dict.fromkeys(find_column(name, source.names, source.label) for name in keep))
        self.batches = (
            ranges.intervals(level, self.kept)
            if ranges and level is not None
            else model.predictor.batches(source, self.kept)
        )
        self.empty = self._added([], model.predictor.no_rows, np.empty((3, 0)) if ranges else None)
        self.headings = [f"{name}_kept" if name in self.empty else name for name in self.kept]

    def _added(self, batches: list[Batch], fitted: Floats, intervals: Floats | None) -> pl.DataFrame:
        function = self.model.function
        predicted = function.predictions(fitted)
        if intervals is not None:
            frame = pl.DataFrame(dict(zip(("prediction", "low", "high"), intervals, strict=True)))
        elif function.classes:
            kind = pl.Series(function.classes, strict=False).dtype
            chances = {f"chance[{label}]": own for label, own in zip(function.classes, predicted.T, strict=True)}
            frame = pl.DataFrame({"prediction": pl.Series(decide(function, predicted).tolist(), dtype=kind), **chances})
        else:
            frame = pl.DataFrame({"prediction": predicted})
        if not self.explains:
            return frame
        reasons = self.model.explanation([(batch, fitted) for batch in batches], self.top)
        if function.classes:  # for the predicted class
            reasons = reasons[np.arange(len(frame)) * len(function.classes) + predicted.argmax(axis=1)].drop("class")
        return frame.hstack(reasons.rename({name: f"{name}_" for name in frame.columns}, strict=False))

    def frames(self, shows_progress: bool) -> Iterator[pl.DataFrame]:
        with Stage(None if shows_progress else False, "Predicting", self.source.expected_rows(), "rows") as stage:
            for batch, fitted, intervals in self.batches:
                kept = dict(zip(self.headings, map(batch.original, self.kept), strict=True))
                yield pl.DataFrame(kept | self._added([batch], fitted, intervals).to_dict())
                stage.advance(batch.rows)
        if not stage.done:
            yield pl.DataFrame(schema=dict.fromkeys(self.headings, pl.String) | dict(self.empty.schema))
