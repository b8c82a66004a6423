"""Which of some dependent columns gives way. Usually it is the later one."""

import numpy as np

from leastwise.designs.spec import numerics
from leastwise.fitters.fold import Fold
from leastwise.runtime.arrays import Floats, Ints, reciprocal

SAME = 1e-9


def nested_columns(fold: Fold, gram: Floats) -> dict[int, str]:
    """The columns of main effects that are constant within a category's levels, each with that category's name.

    All of such a column's variance lies between the levels: sum(G_lj^2 / p_l) = G_jj, over levels l with shares p_l.
    Of two categories that are each constant within the other, the later gives way.
    """
    columns = fold.columns
    found = dict[int, str]()
    is_main = np.ones(columns.term_count, dtype=bool)
    variances = gram.diagonal()
    is_main[[span.index for span in columns.spans if len(span.term) > 1]] = False
    categories = [span for span in columns.level_spans if len(span.term) == 1 and not numerics(span.term)]
    for span in sorted(categories, key=lambda span: -len(span.kept)):
        if span.at.start in found:
            continue
        shares = fold.transform.raw_means[span.counters[span.kept]]
        crosses = gram[span.at]
        between = reciprocal(shares) @ np.square(crosses)
        if columns.spec.intercept and (rest := 1 - shares.sum()) > 1e-12:  # the baseline's
            between += np.square(crosses.sum(axis=0)) / rest
        varies = np.bincount(columns.term, between < (1 - SAME) * variances, columns.term_count) > 0
        varies[span.index] = True
        nested = np.flatnonzero((is_main & ~varies)[columns.term] & (variances > 0))
        found = dict.fromkeys(nested.tolist(), columns.term_names[span.index]) | found
    return found


def elimination_order(fold: Fold, gram: Floats) -> Ints:
    """The active columns, with nested main effects last, and an interaction's baseline last among its own."""
    rank = np.arange(fold.columns.count, dtype=np.float64)
    for span in fold.columns.level_spans:
        if span.at_baseline.any():
            rank[span.at][span.at_baseline.repeat(span.raw.shape[1])] = span.at.stop - 0.5
    rank[list(nested_columns(fold, gram))] = len(rank)
    return fold.active[np.argsort(rank[fold.active], kind="stable")]
