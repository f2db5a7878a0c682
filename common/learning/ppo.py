"""Proximal policy optimisation (PPO; Schulman et al., 2017)."""

from collections.abc import Callable

import numpy as np

from common.arrays import Array
from common.backend import compile_loop, compiled, tf
from common.exercises import expect_shape
from common.learning.actor_critic import ActorCritic
from common.learning.adam import FusedAdam
from common.learning.config import PPOConfig
from common.learning.interfaces import Experience
from common.learning.reports import PolicyReport

Objective = Callable[[tf.Tensor, tf.Tensor, float], tf.Tensor]
"""Maps probability ratios, advantages and the clip range to the scalar that PPO maximises."""


def standardize_values(values: Array) -> Array:
    return np.asarray((values - values.mean()) / (values.std() + 1e-6))


class PPO:
    """A `PolicyLearner` whose minibatch updates keep the policy close to the rollout's policy."""

    def __init__(
        self,
        agent: ActorCritic,
        config: PPOConfig,
        rng: np.random.Generator,
        objective: Objective | None,
    ) -> None:
        """If `objective` is None, only the critic is trained."""
        self.agent = agent
        self.config = config
        self.rng = rng
        self.objective = objective or (lambda *_: 0.0)
        self.weights = agent.critic_weights + (agent.actor.trainable_weights if objective else [])
        self.optimizer = FusedAdam(global_clipnorm=config.max_grad_norm)
        self.optimizer.build(self.weights)
        self.evaluate_actions = compiled(agent.evaluate_actions, xla=False)
        self.run_train_steps = compile_loop(self.train_step, PolicyReport, xla=agent.use_xla)

    def update(
        self, experience: Experience, epochs: int, progress_remaining: float
    ) -> PolicyReport:
        row_count = len(experience.advantages)
        minibatch_size = min(self.config.minibatch_size, row_count)
        rows_per_epoch = row_count - row_count % minibatch_size
        permutations = [self.rng.permutation(row_count)[:rows_per_epoch] for _ in range(epochs)]
        minibatch_indices = np.reshape(permutations, (-1, minibatch_size))

        old_log_probs, _ = self.evaluate_actions(experience.observations, experience.actions)
        experience = experience._replace(advantages=standardize_values(experience.advantages))
        columns = [*experience, np.asarray(old_log_probs)]

        self.optimizer.learning_rate = progress_remaining * self.config.learning_rate
        reports = self.run_train_steps([column[minibatch_indices] for column in columns])
        return PolicyReport(*np.mean(reports, axis=1))

    def train_step(self, minibatch: list[tf.Tensor]) -> PolicyReport:
        observations, actions, advantages, returns, old_log_probs = minibatch
        config = self.config
        with tf.GradientTape() as tape:
            log_probs, entropies = self.agent.evaluate_actions(observations, actions)
            ratios = tf.exp(log_probs - old_log_probs)
            objective = self.objective(ratios, advantages, config.clip_range)
            objective = expect_shape(objective, (), "PPO's objective")
            value_errors = self.agent.predict_values(observations) - returns
            value_loss = tf.reduce_mean(tf.square(value_errors))
            entropy = tf.reduce_mean(entropies)
            loss = config.vf_coef * value_loss - objective - config.ent_coef * entropy
        gradients = tape.gradient(loss, self.weights)
        self.optimizer.apply_gradients(zip(gradients, self.weights, strict=True))

        is_clipped = tf.abs(ratios - 1) > config.clip_range
        variances = tf.math.reduce_variance([value_errors, returns], axis=1)
        return PolicyReport(
            policy_loss=loss,
            approx_kl=tf.reduce_mean(ratios - 1 - (log_probs - old_log_probs)),
            clip_fraction=tf.reduce_mean(tf.cast(is_clipped, tf.float32)),
            entropy=entropy,
            explained_variance=1 - tf.math.divide_no_nan(variances[0], variances[1]),
        )
