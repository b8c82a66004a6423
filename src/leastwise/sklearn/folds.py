"""A splitter's output, as rounds that each take one pass over the rows.

A pass keeps moments for each set of rows that play the same part in all its splits. Test sets that overlap would double
the number of those sets with every split, so they go in separate rounds. Ordinary K-fold is one round.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import KFold, PredefinedSplit

from leastwise.data.schemes import Splits
from leastwise.errors import OptionError
from leastwise.runtime.arrays import Ints
from leastwise.sklearn.inputs import Inputs

MOST_SPLITS = 50
"""In one round."""

Pair = tuple[Ints, Ints]


class Round(NamedTuple):
    inputs: Inputs
    cv: Ints | Splits
    """A fold label for each row, or the splits themselves."""
    taken: Ints | None = None
    """The caller's row for each of these, if they are a copy."""

    def tests(self) -> Iterator[Ints]:
        """Each split's test rows, as the caller numbers them."""
        if isinstance(self.cv, Splits):
            return (test if self.taken is None else self.taken[test] for _, test in self.cv.pairs)
        return (np.flatnonzero(self.cv == fold) for fold in range(self.cv.max() + 1))


def rounds(splitter: Any, inputs: Inputs, metadata: Mapping[str, Any]) -> Iterator[Round]:
    """In the splitter's order. A round is on `inputs` itself, unless its split lists a row twice."""
    if type(splitter) is KFold and not splitter.shuffle and splitter.n_splits <= min(inputs.rows, MOST_SPLITS):
        folds = np.arange(splitter.n_splits, dtype=np.int32)
        yield Round(inputs, folds.repeat(inputs.rows // len(folds) + (folds < inputs.rows % len(folds))))
        return
    if (
        type(splitter) is PredefinedSplit
        and len(splitter.test_fold) == inputs.rows
        and splitter.test_fold.min() >= 0
        and 2 <= len(splitter.unique_folds) <= MOST_SPLITS
    ):
        yield Round(inputs, np.searchsorted(splitter.unique_folds, splitter.test_fold).astype(np.int32))
        return
    waiting: list[Pair] = []
    labels = np.full(inputs.rows, -1, np.int32)
    for train, test in pairs(splitter, inputs.X, inputs.y, metadata):
        repeats = has_repeats((train, test), inputs.rows)
        if waiting and (repeats or len(waiting) == MOST_SPLITS or labels[test].max() >= 0):
            yield _round(inputs, waiting, labels)
            waiting = []
            labels = np.full_like(labels, -1)
        if repeats:
            rows = np.concatenate([train, test])
            sides = np.arange(len(train)), np.arange(len(train), len(rows))
            yield Round(inputs.take(rows), Splits([sides], len(rows)), rows)
        else:
            labels[test] = len(waiting)
            waiting.append((train, test))
    if waiting:
        yield _round(inputs, waiting, labels)


def pairs(splitter: Any, X: Any, y: Any, metadata: Mapping[str, Any]) -> Iterator[Pair]:
    """Each split's training and test rows, as positions."""
    count = 0
    for count, pair in enumerate(splitter.split(X, y, **metadata), 1):
        train, test = (np.flatnonzero(side) if side.dtype == bool else side for side in map(np.asarray, pair))
        if not len(train) or not len(test):
            raise OptionError(f"Split {count} of cv has no rows to train on, or none to test on. Use other folds.")
        yield train, test
    if not count:
        raise OptionError("cv gave no splits. If it is a generator, it has been used up: pass a list.")


def on_rows(metadata: Mapping[str, Any], rows: Ints, count: int) -> dict[str, Any]:
    """Metadata with a value for each of `count` rows is cut down with the rows."""
    return {name: np.asarray(own)[rows] if np.shape(own)[:1] == (count,) else own for name, own in metadata.items()}


def has_repeats(pair: Pair, rows: int) -> bool:
    """Whether either side lists a row more than once, as a bootstrap sample does."""
    for side in pair:
        listed = np.zeros(rows, dtype=bool)
        listed[side] = True
        if np.count_nonzero(listed) < len(side):
            return True
    return False


def _round(inputs: Inputs, splits: list[Pair], labels: Ints) -> Round:
    """Labels are cheaper, and say the same if each split trains on exactly the other splits' test rows."""
    complete = labels.min() >= 0 and all(
        len(train) + len(test) == inputs.rows and (labels[train] != fold).all()
        for fold, (train, test) in enumerate(splits)
    )
    return Round(inputs, labels if complete else Splits(splits, inputs.rows))
