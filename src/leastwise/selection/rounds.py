"""The search for interactions. Each round adds those that best explain what the terms so far have left."""

from collections.abc import Sequence

import numpy as np

from leastwise.fitters.smooth.layout import Observations, Places
from leastwise.fitters.smooth.levels import nested_variables
from leastwise.fitters.smooth.screen import InteractionScreen
from leastwise.fitters.smooth.workspace import Workspace
from leastwise.selection.variables import curved

MOST_INTERACTING = 100
MOSTLY_NESTED = 0.3
ROUNDS, BLENDED_ROUNDS, TERMS_A_ROUND = 8, 4, 10
LEAST_PROGRESS, COSTLY_PROGRESS = 0.005, 0.02
"""The search ends with a round that takes less than this share off the noise; or the second, once rounds are costly."""
LEAST_COST, MOST_COST = 0.05, 1.0
"""A found surface must raise the log marginal likelihood by the log of the number of pairs that it was picked from,
times the square of the pairs for each row, held within these limits."""


class Search:
    """It starts with every main effect, and one round."""

    def __init__(self, order: int, rows: Observations, levels: Sequence[int], most_columns: int) -> None:
        self.order = order
        self.rows = rows
        self.workspace = workspace = Workspace(rows, levels, curved(rows, levels), most_columns)
        effects = zip(workspace.main_effects(), workspace.bases, strict=True)
        strengths = np.array([np.square(effect) @ basis.shares for effect, basis in effects])
        interacting = np.argsort(-strengths, kind="stable")[: MOST_INTERACTING if order > 1 else 0]
        workspace.prepare_surfaces(sorted(interacting.tolist()))
        self.pairs = len(interacting) ** 2 / 2
        counts = [len(workspace.large.values.get(place, ())) or count for place, count in enumerate(levels)]
        self.nested = list(nested_variables(rows.values, counts, MOSTLY_NESTED))
        self._screen: InteractionScreen | None = None
        self._tried = set[Places]()
        self._left = 0
        if order > 1 and self._round():
            self._left = (BLENDED_ROUNDS if rows.blends else ROUNDS) - 1

    @property
    def misfit(self) -> float:
        return self.workspace.response.misfit

    def finish(self) -> "Search":
        while self._left:
            self._left = self._left - 1 if self._round() else 0
        return self

    def _may_add(self, term: Places) -> bool:
        """A triple would leave a constrained number too little freedom. A nested variable would repeat its levels."""
        is_constrained = len(term) > 2 and any(map(self.rows.directions.get, term))
        is_nested = any(set(pair) <= set(term) for pair in self.nested if self.workspace.bases[pair[1]].is_category)
        return not (term in self._tried or is_constrained or is_nested or self.rows.lets_trend_cancel(term))

    def _round(self) -> bool:
        """Whether it made progress."""
        workspace = self.workspace
        if self._screen is None or self._screen.root is not workspace.response.root:
            self._screen = InteractionScreen(workspace)
        gains = self._screen.gains(self.order)
        misfit = self.misfit
        new = sorted(filter(self._may_add, gains), key=lambda term: (-gains[term], term))[:TERMS_A_ROUND]
        for term in new:
            workspace.add_surface(term, max(gains[term] / workspace.rows, 0.002 * workspace.response.noise))
        self._tried.update(new)
        if not workspace.grow():
            return False
        least = np.log1p(self.pairs) * np.clip((self.pairs / workspace.rows) ** 2, LEAST_COST, MOST_COST)
        evidence = zip(workspace.surfaces, workspace.evidence(), strict=True)
        workspace.drop_terms({term.variables for term, gain in evidence if gain < least})
        survived = any(term.variables in new for term in workspace.surfaces)
        return survived and self.misfit < (1 - (COSTLY_PROGRESS if workspace.is_costly else LEAST_PROGRESS)) * misfit
