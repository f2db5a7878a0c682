"""Self-checks for the `dagger` lab's exercises, with inputs small enough to verify by hand."""

import numpy as np


def test_mix_actions_uses_one_coin_per_row(mix_actions):
    result = mix_actions(np.ones((2, 1)), np.zeros((2, 1)), np.array([[0.1], [0.9]]), 0.3)
    assert np.shape(result) == (2, 1), "There must be one action for each row."
    assert np.allclose(result, [[1], [0]]), "A low coin is the expert's turn, a high one ours."


def test_aggregate_appends_rollout_rows(aggregate):
    result = aggregate(np.zeros((2, 4)), np.ones((3, 4)), np.full((3, 1), 2.0))
    assert np.shape(result) == (5, 4), "Two old rows and three new ones make five."
