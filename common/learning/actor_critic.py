"""The agent: an actor that chooses actions, and a critic that estimates values."""

from collections.abc import Sequence

import numpy as np

from common.arrays import Array
from common.backend import compiled, tf
from common.environments.base import Environment
from common.learning.networks import Statistics, build_deterministic_policy, build_mlp

INITIAL_LOG_STD = -0.3  # The policy's std is in units of half the action range.
LOG_STD_RANGE = (-3.0, 0.7)


def gaussian_log_prob(samples: tf.Tensor, means: tf.Tensor, log_stds: tf.Tensor) -> tf.Tensor:
    """Return the log density of independent normal variables, summed over the last axis."""
    deviations = (samples - means) * tf.exp(-log_stds)
    return tf.reduce_sum(-0.5 * tf.square(deviations) - log_stds - 0.5 * np.log(2 * np.pi), -1)


class ActorCritic:
    """A Gaussian policy whose std depends on the observation, and a value function."""

    outputs_per_action = 2  # A mean and a log std.
    output_activation = "hard_tanh"
    use_xla = True

    def __init__(
        self,
        environment: Environment,
        input_statistics: Statistics,
        hidden_sizes: Sequence[int],
        rng: np.random.Generator,
    ) -> None:
        low = environment.action_low
        high = environment.action_high
        self.action_center = (high + low) / 2
        self.action_half_range = (high - low) / 2
        self.input_statistics = input_statistics
        output_size = self.outputs_per_action * len(low)
        self.actor = build_mlp(input_statistics, hidden_sizes, output_size, rng, output_gain=0.01)
        self.critic = build_mlp(input_statistics, hidden_sizes, 1, rng)
        self.critic_weights = self.critic.trainable_weights
        self.policy = build_deterministic_policy(self.actor, self.output_activation, low, high)
        """The deterministic policy (clipped mean action), evaluated and saved as `policy.keras`."""
        self._predict_values = compiled(self.predict_values, xla=False)

    def get_distribution(self, observations: tf.Tensor) -> Sequence[tf.Tensor]:
        """Return the actions' means and log standard deviations, each (batch, action size)."""
        means, log_stds = tf.split(self.actor(observations), 2, axis=1)
        log_stds = tf.clip_by_value(log_stds + INITIAL_LOG_STD, *LOG_STD_RANGE)
        means = means * self.action_half_range + self.action_center
        return means, log_stds + np.log(self.action_half_range)

    def sample_actions(self, observations: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        """Sample actions, given standard normal `noise` of shape (batch, action size)."""
        means, log_stds = self.get_distribution(observations)
        return means + tf.exp(log_stds) * noise

    def evaluate_actions(self, observations: tf.Tensor, actions: tf.Tensor) -> list[tf.Tensor]:
        """Return log pi(action | observation) and the policy's entropy, each (batch,)."""
        means, log_stds = self.get_distribution(observations)
        entropies = tf.reduce_sum(log_stds + 0.5 * np.log(2 * np.pi * np.e), axis=1)
        return [gaussian_log_prob(actions, means, log_stds), entropies]

    def compute_kl(self, old: Sequence[tf.Tensor], observations: tf.Tensor) -> tf.Tensor:
        """Return the mean KL(old || current), where `old` is a result of `get_distribution`."""
        old_means, old_log_stds = old
        means, log_stds = self.get_distribution(observations)
        second_moments = tf.exp(2 * old_log_stds) + tf.square(old_means - means)
        divergences = log_stds - old_log_stds + 0.5 * (second_moments * tf.exp(-2 * log_stds) - 1)
        return tf.reduce_mean(tf.reduce_sum(divergences, axis=1))

    def predict_values(self, observations: tf.Tensor) -> tf.Tensor:
        """Return the discounted return that the critic expects from each observation: (batch,)."""
        return tf.squeeze(self.critic(observations), axis=1)

    def estimate_values(self, *observations: Array) -> Array:
        """Run `predict_values` on each NumPy array, from (T, num_envs, size) to (T, num_envs)."""
        stacked = np.stack(observations)
        values = self._predict_values(stacked.reshape(-1, stacked.shape[-1]))
        return np.asarray(values).reshape(stacked.shape[:-1])
