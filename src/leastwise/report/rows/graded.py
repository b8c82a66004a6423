"""Every row's outcome summed by its prediction, in bounded memory, for calibration, ROC and lift."""

from leastwise.fitters.ranking import Ranking
from leastwise.report.scales import EffectScale
from leastwise.runtime.arrays import Floats


class Graded:
    """A row's size is its weight. Under a log link that is times its exposure, and it is ranked by its rate."""

    def __init__(self, scale: EffectScale) -> None:
        self.scale = scale
        self.rows = 0
        self.weighted = False
        self._sums = Ranking([])

    def add(self, eta: Floats, offsets: Floats, target: Floats, weights: Floats) -> None:
        eta, offsets, target, weights = (each[weights > 0] for each in (eta, offsets, target, weights))
        self.rows += len(eta)
        self.weighted |= bool((weights != 1).any())
        self._sums += Ranking(self.scale.graded(eta, offsets, target, weights))

    def totals(self) -> Floats:
        """For each distinct prediction, from the highest: its eta, the outcomes' sum and the rows' size."""
        return self._sums.table()[:, ::-1]

    def can_rank(self) -> bool:
        """Whether the rows have something to find, and are not all at the greatest mean that there is."""
        _, outcomes, sizes = self.totals()
        return bool(outcomes.any() and (outcomes / self.scale.link.limits[1] < sizes).any())
