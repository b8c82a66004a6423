"""What a page shows of a model's held-out decisions."""

from typing import Any

import numpy as np

from leastwise.results.decisions import confusion
from leastwise.results.fitted import FittedModel

SHARES_FOUND = (0.95, 0.9, 0.8, 0.6, 0.4, 0.2)


def confusion_rows(model: FittedModel) -> list[tuple[Any, list[int]]]:
    """Each actual class, with its rows by predicted class."""
    if not (model.account.decisions and model.classes):
        return []
    return list(zip(model.classes, confusion(np.array(model.account.decisions)).tolist(), strict=True))


def cutoff_rows(model: FittedModel) -> list[dict[str, Any]]:
    """The cutoff of 0.5, and the highest ones that find some round shares of the positive rows."""
    if len(model.account.decisions) != 2:
        return []
    rows = model.cutoffs().to_dicts()
    wanted = {
        max((row["cutoff"] for row in rows if (row["recall"] or 0) >= share), default=0.5) for share in SHARES_FOUND
    }
    return [row for row in rows if row["cutoff"] in {*wanted, 0.5} and row["flagged"]]
