"""Soft actor-critic (SAC; Haarnoja et al., 2018), which learns from a replay buffer."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from common.arrays import Array
from common.backend import compile_loop, compiled, keras, tf
from common.environments.base import Environment
from common.learning.actor_critic import gaussian_log_prob
from common.learning.adam import FusedAdam
from common.learning.config import SACConfig
from common.learning.networks import Statistics, build_deterministic_policy, build_mlp
from common.learning.replay import Transitions
from common.learning.reports import PolicyReport

LOG_STD_RANGE = (-5.0, 2.0)


class Batch(NamedTuple):
    """The input of one update: transitions, and standard normal noise for sampling actions."""

    transitions: Transitions
    noise: tf.Tensor
    next_noise: tf.Tensor


class SAC:
    """A squashed Gaussian actor, two Q-networks with target networks, and a tuned temperature."""

    outputs_per_action = 2  # A mean and a log std.
    output_activation = "tanh"

    def __init__(
        self,
        environment: Environment,
        input_statistics: Statistics,
        hidden_sizes: Sequence[int],
        gamma: float,
        config: SACConfig,
        rng: np.random.Generator,
        expert_row_count: int = 0,
        bc_coef: float = 0.0,
        action_std: Array | None = None,
        has_expert_transitions: bool = True,
    ) -> None:
        """Build the networks and their optimizers.

        The first `expert_row_count` rows of each batch must be the expert's. They add a cloning
        loss with the weight `bc_coef`. The expert's `action_std` scales that loss and sets the
        target entropy. Without `has_expert_transitions`, those rows do not train the Q-networks.
        """
        self.environment = environment
        self.gamma = gamma
        self.config = config
        self.rng = rng
        self.expert_row_count = expert_row_count
        self.first_transition_row = 0 if has_expert_transitions else expert_row_count
        self.bc_coef = bc_coef
        low = environment.action_low
        high = environment.action_high
        self.action_center = (high + low) / 2
        self.action_half_range = (high - low) / 2
        self.action_size = len(low)
        self.action_scale = self.action_half_range if action_std is None else action_std

        build_network = partial(
            build_mlp, hidden_sizes=hidden_sizes, rng=rng, activation="relu", output_gain=0.1
        )
        actor_output_size = self.outputs_per_action * self.action_size
        self.actor = build_network(input_statistics, output_size=actor_output_size)
        self.policy = build_deterministic_policy(self.actor, self.output_activation, low, high)
        pair_statistics = Statistics(
            np.append(input_statistics.mean, self.action_center),
            np.append(input_statistics.std, self.action_half_range),
        )
        self.critics = [
            build_network(pair_statistics, output_size=1, rms_norm=config.rms_norm)
            for _ in range(2)
        ]
        self.target_critics = [keras.models.clone_model(critic) for critic in self.critics]
        for target, critic in zip(self.target_critics, self.critics, strict=True):
            target.set_weights(critic.get_weights())
        self.log_alpha = keras.Variable(np.float32(np.log(config.initial_alpha)))

        self.actor_weights = [*self.actor.trainable_weights, self.log_alpha]
        self.critic_weights = get_trainable_weights(self.critics)
        self.actor_optimizer = FusedAdam(config.learning_rate)
        self.critic_optimizer = FusedAdam(config.learning_rate)
        self.actor_optimizer.build(self.actor_weights)
        self.critic_optimizer.build(self.critic_weights)
        self._run_env_step = compiled(self._step_environment, xla=environment.supports_xla)
        self._run_train_steps = compile_loop(self.train_step, PolicyReport)

    @property
    def alpha(self) -> tf.Tensor:
        return tf.stop_gradient(tf.exp(self.log_alpha))

    @property
    def target_entropy(self) -> float:
        return float(np.sum(np.log(self.action_scale / self.action_half_range) - 1))

    def sample_noise(self, *shape: int) -> Array:
        return self.rng.standard_normal((*shape, self.action_size), np.float32)

    def sample_actions(
        self, observations: tf.Tensor, noise: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Return actions, (batch, action size), and their log probabilities, (batch,)."""
        means, log_stds = tf.split(self.actor(observations), 2, axis=1)
        log_stds = tf.clip_by_value(log_stds, *LOG_STD_RANGE)
        samples = means + tf.exp(log_stds) * noise
        squashed = tf.tanh(samples)
        log_jacobians = tf.reduce_sum(tf.math.log(1 - tf.square(squashed) + 1e-6), axis=1)
        actions = self.action_center + self.action_half_range * squashed
        return actions, gaussian_log_prob(samples, means, log_stds) - log_jacobians

    def select_actions(
        self, observations: tf.Tensor, noise: tf.Tensor, use_random_actions: tf.Tensor
    ) -> tf.Tensor:
        """Sample from the policy, or uniformly if `use_random_actions` is true."""
        unit_uniform = tf.math.erf(noise / np.sqrt(2))  # Uniformly distributed on [-1, 1].
        random_actions = self.action_center + self.action_half_range * unit_uniform
        policy_actions, _ = self.sample_actions(observations, noise)
        return tf.where(use_random_actions, random_actions, policy_actions)

    def collect_transitions(self, use_random_actions: bool) -> Transitions:
        """Step every environment once, and return the transitions with the true rewards."""
        noise = self.sample_noise(self.environment.num_envs)
        transitions = self._run_env_step(noise, np.array(use_random_actions))
        return Transitions(*map(np.asarray, transitions))

    def _step_environment(self, noise: tf.Tensor, use_random_actions: tf.Tensor) -> Transitions:
        observations = self.environment.observe()
        actions = self.select_actions(observations, noise, use_random_actions)
        result = self.environment.step(actions)
        return Transitions(
            observations, actions, result.true_rewards, result.next_observations, result.terminated
        )

    def update(self, batches: Transitions, progress_remaining: float = 1.0) -> PolicyReport:
        """Take a gradient step per batch. Each array of `batches` is (batches, batch size, ...)."""
        for optimizer in self.actor_optimizer, self.critic_optimizer:
            optimizer.learning_rate = progress_remaining * self.config.learning_rate
        noise = self.sample_noise(*batches.rewards.shape)
        next_noise = self.sample_noise(*batches.rewards.shape)
        reports = self._run_train_steps(Batch(batches, noise, next_noise))
        return PolicyReport(*np.mean(reports, axis=1))

    def train_step(self, batch: Batch) -> PolicyReport:
        self._update_critics(batch)
        self._update_target_critics()
        return self._update_actor(batch)

    def _update_critics(self, batch: Batch) -> None:
        observations, actions, rewards, next_observations, terminated = batch.transitions
        next_values, next_log_probs = self.estimate_q_values(
            self.target_critics, next_observations, batch.next_noise
        )
        if self.config.backup_entropy:
            next_values -= self.alpha * next_log_probs
        td_targets = rewards + self.gamma * (1 - terminated) * next_values
        with tf.GradientTape() as tape:
            td_errors = compute_q_values(self.critics, observations, actions) - td_targets
            q_loss = tf.reduce_mean(tf.square(td_errors[:, self.first_transition_row :]))
        gradients = tape.gradient(q_loss, self.critic_weights)
        self.critic_optimizer.apply_gradients(zip(gradients, self.critic_weights, strict=True))

    def _update_target_critics(self) -> None:
        target_weights = get_trainable_weights(self.target_critics)
        for target_weight, weight in zip(target_weights, self.critic_weights, strict=True):
            target_weight.assign_add(self.config.tau * (weight - target_weight))

    def _update_actor(self, batch: Batch) -> PolicyReport:
        """Take one gradient step for the actor and for the temperature."""
        observations = batch.transitions.observations
        with tf.GradientTape() as tape:
            values, log_probs = self.estimate_q_values(self.critics, observations, batch.noise)
            entropy = -tf.reduce_mean(log_probs)
            # The temperature rises while the entropy is below its target.
            alpha_loss = self.log_alpha * tf.stop_gradient(entropy - self.target_entropy)
            actor_loss = alpha_loss - tf.reduce_mean(values) - self.alpha * entropy
            if self.expert_row_count:
                expert_observations = observations[: self.expert_row_count]
                expert_actions = batch.transitions.actions[: self.expert_row_count]
                bc_loss = self.compute_cloning_loss(expert_observations, expert_actions)
                actor_loss += self.bc_coef * bc_loss
        gradients = tape.gradient(actor_loss, self.actor_weights)
        self.actor_optimizer.apply_gradients(zip(gradients, self.actor_weights, strict=True))
        return PolicyReport(policy_loss=actor_loss, entropy=entropy)

    def estimate_q_values(
        self, critics: Sequence[keras.Model], observations: tf.Tensor, noise: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Sample an action for each of `observations`.

        Return the minimum Q-value over `critics` and the log probability, both (batch,).
        """
        actions, log_probs = self.sample_actions(observations, noise)
        return tf.reduce_min(compute_q_values(critics, observations, actions), axis=0), log_probs

    def compute_cloning_loss(self, observations: tf.Tensor, actions: tf.Tensor) -> tf.Tensor:
        errors = (self.policy(observations) - actions) / self.action_scale
        return tf.reduce_mean(tf.reduce_sum(tf.square(errors), axis=1))


def compute_q_values(
    critics: Sequence[keras.Model], observations: tf.Tensor, actions: tf.Tensor
) -> tf.Tensor:
    """Return each critic's Q-value for each (observation, action) pair: (critics, batch)."""
    pairs = tf.concat([observations, actions], axis=1)
    return tf.stack([critic(pairs)[:, 0] for critic in critics])


def get_trainable_weights(models: Sequence[keras.Model]) -> list[keras.Variable]:
    return [weight for model in models for weight in model.trainable_weights]
