"""The one rule by which every sample picks its rows."""

import numpy as np
import pytest

from leastwise.data.draw import Draw, lowest

POSITIONS = np.arange(100_000)
DRAWS = [Draw(), Draw.seeded(7, 2), Draw(even=True)]


@pytest.mark.parametrize("draw", DRAWS)
def test_the_winners_of_the_parts_hold_the_winners_of_the_whole(draw):
    parts = np.split(POSITIONS, [10, 700, 60_001])
    by_count = np.concatenate([part[draw.by_count(part, 500)] for part in parts])
    expected = POSITIONS[draw.by_count(POSITIONS, 500)]
    assert len(expected) == 500 and np.array_equal(by_count[draw.by_count(by_count, 500)], expected)
    by_chance = np.concatenate([part[draw.by_chance(part, 500 / len(part))] for part in parts])
    assert np.array_equal(by_chance[draw.by_chance(by_chance, 0.005)], POSITIONS[draw.by_chance(POSITIONS, 0.005)])


@pytest.mark.parametrize("draw", DRAWS)
def test_each_row_wins_with_its_own_chance(draw):
    chances = np.array([0, 0.1, 1, 3])
    won = draw.by_chance(POSITIONS, np.resize(chances, len(POSITIONS))).reshape(-1, 4).mean(axis=0)
    assert won.tolist() == [0, pytest.approx(0.1, abs=0.01), 1, 1]


def test_an_even_draw_leaves_no_long_gap_and_follows_no_period():
    winners = POSITIONS[Draw(even=True).by_chance(POSITIONS, 0.01)]
    assert np.diff(winners).max() < 200
    assert all(np.bincount(winners % period).min() > 0.8 * 1000 / period for period in (2, 7, 10, 12))


def test_seeds_and_purposes_give_other_rows():
    draws = [Draw.seeded(0, 0), Draw.seeded(0, 1), Draw.seeded(1, 0)]
    assert sum(draw.by_count(POSITIONS, 100).astype(int) for draw in draws).astype(bool).sum() > 295


def test_ties_go_to_the_earlier_row():
    assert lowest(np.array([2, 1, 2, 0, 2]), 3).tolist() == [True, True, False, True, False]
