"""From chances to classes, and the mistakes that this made on held-out rows."""

from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.errors import OptionError
from leastwise.families.binomial import CUTOFFS
from leastwise.formula.terms import Outcome
from leastwise.results.record import FitSummary, Function, Label
from leastwise.runtime.arrays import Floats, Ints, has_value

if TYPE_CHECKING:
    import polars as pl

NO = {"yes": "no", "y": "n"}
NO_CLASSES = (
    'This model predicts a number, and not a class. For classes, fit it with family="binomial" or "multinomial".'
)


def classes_of(function: Function) -> list[Label] | None:
    positive = function.positive
    if positive is None:
        return list(function.classes) or None
    if isinstance(function.target, Outcome):
        negative = function.target.negative
        if isinstance(positive, str):
            return [negative, positive]
        return [int(value) if (value := float(negative)).is_integer() else value, positive]
    if isinstance(positive, str):
        word = NO[positive.lower()]
        return [word.upper() if positive.isupper() else word if positive.islower() else word.title(), positive]
    return [type(positive)(0), positive]


def check_cutoff(function: Function, cutoff: Any) -> list[Label]:
    """It gives the classes."""
    if (classes := classes_of(function)) is None:
        raise OptionError(NO_CLASSES)
    if not isinstance(cutoff, Real) or not 0 <= float(cutoff) <= 1:
        raise OptionError(f"A cutoff is a chance from 0 to 1, such as 0.3; got {cutoff!r}.")
    if len(classes) > 2 and cutoff != 0.5:
        raise OptionError(f"A cutoff divides two classes, and this model has {len(classes)}. Leave it out.")
    return classes


def _labels(classes: list[Label]) -> np.ndarray:
    return np.array(classes, object if isinstance(classes[0], str) else None)


def decide(function: Function, chances: Floats, cutoff: float = 0.5) -> np.ndarray:
    """None for a row with no prediction."""
    classes = check_cutoff(function, cutoff)
    labels = _labels(classes)[places_of(chances, cutoff)]
    return labels if (known := has_value(chances)).all() else np.where(known, labels.astype(object), None)  # type: ignore[call-overload]


def places_of(chances: Floats, cutoff: float = 0.5) -> Ints:
    """Of the predicted classes."""
    if chances.ndim == 2 and chances.shape[1] > 2:
        return chances.argmax(axis=1)
    return ((chances if chances.ndim == 1 else chances[:, 1]) >= cutoff).astype(np.intp)


def _held_out(account: FitSummary) -> Ints:
    if not account.decisions:
        raise OptionError(
            "This model has no counts of held-out rows: it was not validated, has separation, or was saved by "
            "leastwise 0.2. Fit it again with a number of folds, and under separation with a penalty."
        )
    return np.array(account.decisions)


def confusion(counts: Ints, cutoff: float = 0.5) -> Ints:
    """By actual and predicted class, from a family's `decisions`."""
    if len(counts) > 2:
        return counts
    first = np.abs(CUTOFFS - cutoff).argmin()
    return np.column_stack([counts[:, :first].sum(axis=1), counts[:, first:].sum(axis=1)])


def confusion_table(function: Function, account: FitSummary, cutoff: float) -> "pl.DataFrame":
    import polars as pl

    labels = pl.Series(check_cutoff(function, cutoff), strict=False)
    counts = confusion(_held_out(account), cutoff)
    actual, predicted = np.indices(counts.shape).reshape(2, -1)
    return pl.DataFrame({"actual": labels[actual], "predicted": labels[predicted], "rows": counts.ravel()})


def cutoff_table(function: Function, account: FitSummary) -> "pl.DataFrame":
    """At each hundredth; and for a rare class, at the thousandths and below that its chances reach."""
    import polars as pl

    if len(check_cutoff(function, 0.5)) > 2:
        raise OptionError("Cutoffs are for two classes. Use model.confusion(), or predict one class against the rest.")
    wrong, right = np.cumsum(_held_out(account)[:, ::-1], axis=1)[:, ::-1]
    rate = right[0] / (right[0] + wrong[0])
    steps = np.rint(CUTOFFS * 10_000)
    is_shown = (
        (steps % 100 == 0) | ((rate < 0.02) & (steps % 10 == 0) & (steps < 1000)) | ((rate < 0.002) & (steps < 100))
    )
    with np.errstate(invalid="ignore"):
        shares = {
            "precision": right / (right + wrong),
            "recall": right / right[0],
            "false_positive_rate": wrong / wrong[0],
        }
    table = pl.DataFrame({"cutoff": CUTOFFS, "flagged": right + wrong, **shares}, nan_to_null=True)
    return table.filter(is_shown & (CUTOFFS > 0) & (CUTOFFS < 1))
