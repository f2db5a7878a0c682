"""Tests the energy distance, and the choice of the policy that a run saves."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from common.backend import keras
from common.demonstrations import Demonstrations
from common.environments import make_environment
from common.learning.evaluation import Evaluator
from common.learning.reports import Iteration, PolicyReport
from common.learning.selection import PolicySelector, compute_energy_distance
from common.reporting.run import Run
from common.settings import RunConfig


@given(st.integers(0, 2**30), st.floats(-3, 3))
def test_energy_distance_equals_scipy_in_one_dimension(seed, shift):
    rng = np.random.default_rng(seed)
    first = rng.normal(size=(30, 1))
    second = rng.normal(shift, 2, size=(40, 1))
    expected = stats.energy_distance(first[:, 0], second[:, 0]) ** 2
    assert compute_energy_distance(first, second) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("shifts", "expected_steps"), [([3, 0, 0], 2), ([3, 0, 1], 1), ([0, 3, 0.05], 2)]
)
@given(seed=st.integers(0, 2**30))
def test_selector_keeps_latest_checkpoint_unless_clearly_farther(shifts, expected_steps, seed):
    rng = np.random.default_rng(seed)
    selector = PolicySelector(rng.normal(size=(5000, 3)))
    for env_steps, shift in enumerate(shifts):
        selector.add_checkpoint(env_steps, [], rng.normal(shift, size=(5000, 3)))
    assert selector.select_checkpoint().env_steps == expected_steps


def test_run_saves_policy_from_before_collapse(tmp_path, capsys):
    pumping_gains = np.float32([[0], [0], [1]])  # pushes in the direction of motion
    policy = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1, use_bias=False)])

    def set_gains():
        for env_steps, gain in ((2000, 0), (4000, 5)):
            policy.set_weights([gain * pumping_gains])
            yield Iteration(env_steps, PolicyReport())

    policy.set_weights([0 * pumping_gains])
    episodes = Evaluator(policy, make_environment("Pendulum-v1", 20, seed=1)).evaluate(1)
    config = RunConfig(steps=4000, out=tmp_path, live_plot=False)
    with Run("gail", config, Demonstrations(episodes.pairs, observation_size=3)) as run:
        run.follow(set_gains(), policy)
    (saved_gains,) = keras.saving.load_model(tmp_path / "policy.keras").get_weights()
    assert saved_gains[2, 0] == 0
    assert "is the policy after 2,000 steps" in capsys.readouterr().out
