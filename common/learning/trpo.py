"""Trust region policy optimization (TRPO; Schulman et al., 2015).

The actor's weights are handled as one flat vector, and so are its gradients and update steps.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from common.backend import compiled, tf
from common.learning.actor_critic import ActorCritic
from common.learning.config import TRPOConfig
from common.learning.interfaces import Experience, PolicyLearner
from common.learning.ppo import standardize_values
from common.learning.reports import PolicyReport

MatrixVectorProduct = Callable[["tf.Tensor"], "tf.Tensor"]
BACKTRACK_RATIO = 0.7
"""The factor by which the line search shortens a rejected step."""
MAX_BACKTRACKS = 12


def conjugate_gradients(
    product: MatrixVectorProduct, target: tf.Tensor, iteration_count: int
) -> tf.Tensor:
    """Approximately solve A x = `target` for a positive definite A, given `product(v)` = A v."""

    def run_iteration(x: tf.Tensor, residual: tf.Tensor, direction: tf.Tensor) -> list[tf.Tensor]:
        direction_product = product(direction)
        squared_error = _dot(residual, residual)
        step_size = tf.math.divide_no_nan(squared_error, _dot(direction, direction_product))
        residual -= step_size * direction_product
        beta = tf.math.divide_no_nan(_dot(residual, residual), squared_error)
        return [x + step_size * direction, residual, residual + beta * direction]

    initial_state = [tf.zeros_like(target), target, target]
    solution, _, _ = tf.while_loop(
        lambda *_: True, run_iteration, initial_state, maximum_iterations=iteration_count
    )
    return solution


def _dot(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(left * right)


def flatten_tensors(tensors: list[tf.Tensor]) -> tf.Tensor:
    return tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], axis=0)


class TRPO:
    """A `PolicyLearner` that takes one natural gradient step per update, within a KL limit.

    `critic_learner` trains the critic.
    """

    def __init__(
        self, agent: ActorCritic, config: TRPOConfig, critic_learner: PolicyLearner
    ) -> None:
        self.agent = agent
        self.config = config
        self.critic_learner = critic_learner
        self.weights = [weight.value for weight in agent.actor.trainable_weights]
        self._run_train_step = compiled(self.train_step, xla=agent.use_xla)

    def update(
        self, experience: Experience, epochs: int, progress_remaining: float
    ) -> PolicyReport:
        max_kl = np.float32(progress_remaining * self.config.max_kl)
        advantages = standardize_values(experience.advantages)
        improvement, kl = self._run_train_step(experience._replace(advantages=advantages), max_kl)
        report = self.critic_learner.update(experience, epochs, progress_remaining)
        policy_loss = report.policy_loss - float(improvement)
        return report._replace(policy_loss=policy_loss, approx_kl=float(kl))

    def train_step(self, experience: Experience, max_kl: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Step along the natural gradient. Return the objective's change and the KL divergence."""
        observations, actions, advantages, _ = experience
        old_log_probs, _ = self.agent.evaluate_actions(observations, actions)
        old_distribution = self.agent.get_distribution(observations)

        def compute_objective() -> tf.Tensor:
            log_probs, entropies = self.agent.evaluate_actions(observations, actions)
            ratios = tf.exp(log_probs - old_log_probs)
            return tf.reduce_mean(ratios * advantages + self.config.ent_coef * entropies)

        def compute_kl() -> tf.Tensor:
            return self.agent.compute_kl(old_distribution, observations)

        def compute_damped_product(vector: tf.Tensor) -> tf.Tensor:
            subsample = observations[:: self.config.fisher_stride]
            product = self.compute_fisher_vector_product(subsample, vector)
            return product + self.config.cg_damping * vector

        with tf.GradientTape() as tape:
            old_objective = compute_objective()
        gradient = flatten_tensors(tape.gradient(old_objective, self.weights))

        direction = conjugate_gradients(compute_damped_product, gradient, self.config.cg_iterations)
        # To second order, a step v has the KL divergence v F v / 2, and F direction = gradient.
        step = direction * tf.sqrt(tf.math.divide_no_nan(2 * max_kl, _dot(direction, gradient)))
        self._run_line_search(
            step, lambda: (compute_objective() > old_objective) & (compute_kl() <= max_kl)
        )
        return compute_objective() - old_objective, compute_kl()

    def _run_line_search(self, step: tf.Tensor, is_acceptable: Callable[[], tf.Tensor]) -> None:
        """Apply the largest fraction of `step` for which `is_acceptable()` holds, if any."""
        old_weights = flatten_tensors(self.weights)

        def try_fraction(fraction: tf.Tensor, _: tf.Tensor) -> list[tf.Tensor]:
            self.set_flat_weights(old_weights + fraction * step)
            return [fraction * BACKTRACK_RATIO, is_acceptable()]

        _, is_accepted = tf.while_loop(
            cond=lambda _, is_accepted: ~is_accepted,
            body=try_fraction,
            loop_vars=[tf.constant(1.0), tf.constant(False)],
            maximum_iterations=MAX_BACKTRACKS,
        )
        self.set_flat_weights(tf.where(is_accepted, flatten_tensors(self.weights), old_weights))

    def set_flat_weights(self, vector: tf.Tensor) -> None:
        segments = tf.split(vector, [weight.shape.num_elements() for weight in self.weights])
        for weight, segment in zip(self.weights, segments, strict=True):
            weight.assign(tf.reshape(segment, weight.shape))

    def compute_fisher_vector_product(
        self, observations: tf.Tensor, vector: tf.Tensor
    ) -> tf.Tensor:
        """Return the product of the Fisher matrix and `vector`, without forming the matrix.

        The Fisher matrix is the Hessian of the KL divergence on `observations`, at the current
        weights.
        """
        distribution = self.agent.get_distribution(observations)
        with tf.GradientTape() as outer_tape:
            with tf.GradientTape() as inner_tape:
                kl = self.agent.compute_kl(distribution, observations)
            kl_gradient = flatten_tensors(inner_tape.gradient(kl, self.weights))
            directional_derivative = _dot(kl_gradient, vector)
        return flatten_tensors(outer_tape.gradient(directional_derivative, self.weights))
