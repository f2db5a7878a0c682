"""The agents for discrete actions, which the kit represents as one-hot vectors."""

from collections.abc import Sequence

import numpy as np

from common.backend import keras, tf
from common.environments.base import Environment
from common.learning.actor_critic import ActorCritic
from common.learning.sac import SAC, compute_q_values


def sample_one_hot(logits: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
    """Sample from softmax(logits) by the Gumbel-max trick, given standard normal `noise`."""
    uniform = 0.5 * tf.math.erfc(-noise / np.sqrt(2))
    gumbel = -tf.math.log(-tf.math.log(tf.clip_by_value(uniform, 1e-20, 1 - 1e-7)))
    return tf.one_hot(tf.argmax(logits + gumbel, axis=1), logits.shape[1])


def _compute_expectation(log_probs: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """Average `values` under the action probabilities, from (batch, actions) to (batch,)."""
    return tf.reduce_sum(tf.exp(log_probs) * values, axis=1)


class CategoricalActorCritic(ActorCritic):
    """A softmax policy, and a value function."""

    outputs_per_action = 1
    output_activation = "argmax"

    def get_distribution(self, observations: tf.Tensor) -> Sequence[tf.Tensor]:
        return [tf.nn.log_softmax(self.actor(observations))]

    def sample_actions(self, observations: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        return sample_one_hot(self.actor(observations), noise)

    def evaluate_actions(self, observations: tf.Tensor, actions: tf.Tensor) -> list[tf.Tensor]:
        (log_probs,) = self.get_distribution(observations)
        action_log_probs = tf.reduce_sum(actions * log_probs, axis=1)
        entropies = -_compute_expectation(log_probs, log_probs)
        return [action_log_probs, entropies]

    def compute_kl(self, old: Sequence[tf.Tensor], observations: tf.Tensor) -> tf.Tensor:
        (old_log_probs,) = old
        (log_probs,) = self.get_distribution(observations)
        return tf.reduce_mean(_compute_expectation(old_log_probs, old_log_probs - log_probs))


class DiscreteSAC(SAC):
    """SAC with a softmax actor, whose expectations are exact sums (Christodoulou, 2019)."""

    outputs_per_action = 1
    output_activation = "argmax"

    @property
    def target_entropy(self) -> float:
        return 0.4 * float(np.log(self.action_size))

    def select_actions(
        self, observations: tf.Tensor, noise: tf.Tensor, use_random_actions: tf.Tensor
    ) -> tf.Tensor:
        logits = tf.where(use_random_actions, 0.0, self.actor(observations))
        return sample_one_hot(logits, noise)

    def estimate_q_values(
        self, critics: Sequence[keras.Model], observations: tf.Tensor, noise: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        log_probs = tf.nn.log_softmax(self.actor(observations))
        all_actions = tf.tile(tf.eye(self.action_size), (observations.shape[0], 1))
        repeated_observations = tf.repeat(observations, self.action_size, axis=0)
        q_values = compute_q_values(critics, repeated_observations, all_actions)
        min_q_values = tf.reshape(tf.reduce_min(q_values, axis=0), (-1, self.action_size))
        values = tf.stop_gradient(min_q_values)
        return _compute_expectation(log_probs, values), _compute_expectation(log_probs, log_probs)

    def compute_cloning_loss(self, observations: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        logits = self.actor(observations)
        return tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(actions, logits))


def get_agent_class(environment: Environment) -> type[ActorCritic]:
    return CategoricalActorCritic if environment.is_discrete else ActorCritic


def get_sac_class(environment: Environment) -> type[SAC]:
    return DiscreteSAC if environment.is_discrete else SAC
