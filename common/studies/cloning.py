"""The behavioural cloning baseline of a study, which takes no environment steps."""

from typing import Any

import numpy as np

from common.backend import tf
from common.demonstrations import Demonstrations
from common.environments import make_environment
from common.learning.cloning import CloningConfig, clone
from common.learning.discrete import get_agent_class
from common.normalization import Statistics
from common.studies.trials import TrialResult, run_full_evaluation

CLONING_CONFIG = CloningConfig(updates=8000, batch_size=256, learning_rate=3e-3)


def run_cloning_trial(config: Any, demonstrations: Demonstrations) -> TrialResult:
    environment = make_environment(config.env, num_envs=1, seed=0)
    rng = np.random.default_rng(config.seed)

    def compute_loss(actions: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        """Return the cross-entropy for discrete actions, and otherwise the squared error."""
        errors = -actions * outputs if environment.is_discrete else tf.square(actions - outputs)
        return tf.reduce_mean(tf.reduce_sum(errors, axis=1))

    observations = demonstrations.observations
    input_statistics = Statistics.from_rows(observations)
    agent = get_agent_class(environment)(environment, input_statistics, config.hidden_sizes, rng)
    clone(agent, observations, demonstrations.actions, compute_loss, CLONING_CONFIG, rng)
    return TrialResult([run_full_evaluation(agent.policy, config, demonstrations)])
