"""A new penalised method is one class."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import messy_table

import leastwise as lw
from leastwise.cli import run
from leastwise.designs.columns import NUMBER
from leastwise.fitters.penalty import PenaltyBlock
from leastwise.selection.methods.penalised import Penalised
from leastwise.selection.methods.registry import METHODS, registered


@dataclass(frozen=True)
class LevelLasso(Penalised):
    name = "level_lasso"

    def l1_ratios(self, whole):
        return [1.0]

    def penalty(self, whole, settings):
        return [PenaltyBlock(np.flatnonzero(whole.columns.role == NUMBER), factor=0.0)]


@pytest.fixture(autouse=True)
def registration():
    registered(LevelLasso)
    yield
    del METHODS["level_lasso"]


def test_it_is_validated_saved_and_reported(tmp_path):
    messy_table()[0].to_csv(data := tmp_path / "t.csv", index=False)
    outputs = ["--save", str(tmp_path / "m.json"), "--report", str(tmp_path / "r.html")]
    assert run(["fit", str(data), "y ~ c + g + h", "--method", "level-lasso", *outputs]) == 0
    model, expected = lw.load(tmp_path / "m.json"), lw.fit(data, "y ~ c + g + h", lw.Lasso(penalty_factor={"c": 0}))
    assert (model.method, model.alpha) == ("level_lasso", pytest.approx(expected.alpha))
    assert_allclose(model.coef, expected.coef)
    assert "level lasso" in (tmp_path / "r.html").read_text()
