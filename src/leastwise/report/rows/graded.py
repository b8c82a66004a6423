"""Every row's outcome summed by its prediction, in bounded memory, for calibration, ROC and lift."""

from dataclasses import dataclass, field

import numpy as np

from leastwise.families import BINOMIAL, Family
from leastwise.fitters.ranking import Ranking
from leastwise.runtime.arrays import Floats


@dataclass
class Graded:
    """Under a log link, a row's size is its weight times its exposure, exp(offset), and it is ranked by its rate."""

    family: Family
    rows: int = 0
    weighted: bool = False
    ranking: Ranking = field(default_factory=lambda: Ranking([]))

    def add(self, eta: Floats, offsets: Floats, target: Floats, weights: Floats) -> None:
        eta, offsets, target, weights = (each[weights > 0] for each in (eta, offsets, target, weights))
        self.rows += len(eta)
        self.weighted |= bool((weights != 1).any())
        if self.family == BINOMIAL:
            self.ranking += Ranking.of(eta, target, weights)
        else:  # taking the offset off again leaves rounding, which must not split ties
            self.ranking += Ranking(
                [np.array([(eta - offsets).round(10), weights * target, weights * np.exp(offsets)])]
            )

    def totals(self) -> tuple[Floats, Floats, Floats]:
        """For each distinct prediction, from the highest: that chance or rate, the outcomes' sum and the rows' size."""
        scores, outcomes, others = self.ranking.table()[:, ::-1]
        return self.family.mean(scores), outcomes, outcomes + others if self.family == BINOMIAL else others
