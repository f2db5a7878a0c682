"""Bayesian GAIL (Jeon, Seo and Kim, 2018), which learns a posterior over discriminators.

The posterior is approximated by K particles, each of which is the weight vector of one network.
Stein variational gradient descent (SVGD) updates them, and the policy receives their expected
reward. Training uses the loop in run_gail.py, with your functions from that file.

The exercises are at the end of the file.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from typing_extensions import Self

import run_gail
from common.arrays import Array
from common.backend import compiled, keras, tf
from common.demonstrations import Demonstrations
from common.demonstrations.experts import find_demonstrations
from common.environments import pendulum, training_environment
from common.environments.base import Environment
from common.exercises import expect_pair, expect_shape, relying_on
from common.learning import off_policy
from common.learning.absorbing import add_absorbing_state, compute_pair_statistics
from common.learning.config import DiscriminatorConfig, GAILConfig
from common.learning.discrete import get_agent_class
from common.learning.networks import Statistics
from common.reporting.records import DiscriminatorReport, Iteration
from common.robot_settings import ROBOT_SETTINGS
from common.settings import Count, PositiveFloat, apply_overrides, run_script
from labs.bayes.particles import Particles, median
from labs.bayes.plots import draw_posterior
from labs.gail.plots import PendulumRun

DEFAULT_DISCRIMINATOR_CONFIG = DiscriminatorConfig(learning_rate=4e-3, updates=5, batch_size=64)


@dataclass(frozen=True)
class Config(GAILConfig):
    """Train a policy against a posterior over discriminators."""

    env: str = "Pendulum-v1"
    """Pendulum-v1, Hopper, Walker2d, HalfCheetah, Ant or Humanoid. Each has its own defaults."""
    steps: Count = 100_000
    """The number of environment steps to train for."""
    discriminator: DiscriminatorConfig = DEFAULT_DISCRIMINATOR_CONFIG
    particles: Count = 5
    """K, the number of discriminators that approximate the posterior."""
    svgd: bool = True
    """Update the particles by SVGD. If disabled, they are trained as an independent ensemble."""
    evidence: PositiveFloat = 256
    """N, the effective number of labelled pairs, which scales the mean log-likelihood."""

    @classmethod
    def get_defaults(cls, env: str, learner: str | None = None) -> Self:
        config = super().get_defaults(env, learner)
        if env not in ROBOT_SETTINGS or config.learner == "sac":
            return config
        # The paper trains the robots on-policy.
        overrides = {"discriminator.updates": 5, "discriminator.learning_rate": 3e-3}
        return apply_overrides(config, overrides)


class SteinAdam(keras.optimizers.Adam):  # type: ignore[misc]
    """An Adam optimiser that replaces each particle's gradient with its SVGD direction."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config

    def apply(self, gradients: Any, trainable_variables: Any = None) -> None:
        """Apply one Adam update to the particles, along their SVGD directions if `config.svgd`.

        `gradients` and `trainable_variables` each have one entry, of shape (K, weights per
        network).
        """
        (gradient,) = gradients
        (positions,) = trainable_variables or self._trainable_variables
        evidence = self.config.evidence
        # The loss is averaged over the K particles too, so multiplying by K restores each gradient.
        scores = -evidence * self.config.particles * gradient
        if self.config.svgd:
            directions = compute_svgd_direction(tf.identity(positions), scores)
        else:
            directions = scores
        super().apply([-directions / evidence], [positions])


class Posterior(run_gail.Discriminator):
    """K discriminators that share the batch sampling and the loss of `run_gail.Discriminator`."""

    def __init__(
        self, input_statistics: Statistics, config: Config, rng: np.random.Generator
    ) -> None:
        self.particles = Particles(config.particles, input_statistics, config.hidden_sizes, rng)
        super().__init__(input_statistics, config, rng, network=self.particles)
        self.optimizer = SteinAdam(config)
        self.optimizer.build(self.particles.trainable_weights)
        self.targets = self.particles.tile_rows(self.targets)
        self.compute_logits = compiled(self.compute_particle_logits, xla=False)

    def compute_particle_logits(self, pairs: tf.Tensor) -> tf.Tensor:
        """Return every particle's logits, (K, batch), for `pairs`, (batch, pair size)."""
        logits = self.particles(self.particles.tile_rows(pairs))
        return tf.reshape(logits, (self.particles.particle_count, -1))

    def reward(self, pairs: Array) -> Array:
        logits = self.compute_logits(pairs.reshape(-1, pairs.shape[-1]))
        rewards = predictive_reward(logits, compute_gail_reward)
        rewards = expect_shape(rewards, logits.shape[1:], "predictive_reward")
        return np.asarray(rewards).reshape(pairs.shape[:-1])

    def train_step(self, pairs: tf.Tensor) -> DiscriminatorReport:
        """Update every particle once, on the same batch of `pairs`."""
        particles = self.particles
        result = run_gail.discriminator_step(
            particles,
            self.optimizer,
            particles.tile_rows(pairs),
            self.compute_classification_loss,
            self.compute_penalty,
        )
        loss, logits = expect_pair(result, [(), self.targets.shape], "discriminator_step")
        probabilities = tf.sigmoid(tf.reshape(logits, (particles.particle_count, -1)))
        expert_probs, policy_probs = tf.split(probabilities, 2, axis=1)
        return DiscriminatorReport(loss, tf.reduce_mean(expert_probs), tf.reduce_mean(policy_probs))


def compute_svgd_direction(particles: tf.Tensor, scores: tf.Tensor) -> tf.Tensor:
    """Return each particle's SVGD direction, given the log posterior's gradients `scores`."""
    kernel_shape = (particles.shape[0], particles.shape[0])
    kernel, bandwidth = expect_pair(rbf_kernel(particles), [kernel_shape, ()], "rbf_kernel")
    directions = stein_direction(particles, scores, kernel, bandwidth)
    return expect_shape(directions, particles.shape, "stein_direction")


def compute_gail_reward(logits: tf.Tensor) -> tf.Tensor:
    """Return GAIL's reward for each entry of `logits`, which may have any shape."""
    column = tf.reshape(tf.cast(logits, tf.float32), (-1, 1))
    rewards = expect_shape(run_gail.imitation_reward(column), column.shape, "imitation_reward")
    return tf.reshape(rewards, np.shape(logits))


def create_trainer(
    environment: Environment,
    demonstrations: Demonstrations,
    config: Config,
    rng: np.random.Generator,
) -> tuple[keras.Model, Posterior, Iterator[Iteration]]:
    """Return the policy, the posterior and the training loop, which is a lazy iterator."""
    posterior = Posterior(compute_pair_statistics(demonstrations, environment), config, rng)
    reward_model = add_absorbing_state(posterior, environment, demonstrations, config)
    if config.learner == "sac":
        policy, loop = off_policy.create_trainer(
            environment, reward_model, demonstrations, config, rng
        )
        return policy, posterior, loop
    input_statistics = Statistics.from_rows(demonstrations.observations)
    agent = get_agent_class(environment)(environment, input_statistics, config.hidden_sizes, rng)
    learner = run_gail.create_policy_learner(agent, config, rng)
    loop = run_gail.train(environment, learner, reward_model, demonstrations, config, rng)
    return agent.policy, posterior, loop


def main(config: Config) -> None:
    """Train with the live plot. On the pendulum, also plot the posterior afterwards."""
    with relying_on(*run_gail.exercises(), rbf_kernel, stein_direction, predictive_reward):
        demonstrations = find_demonstrations(config.expert, config.env)
        with PendulumRun("bayes", config, demonstrations) as run:
            rng = np.random.default_rng(config.seed)
            env = training_environment(config.env, config.num_envs, rng, config.max_episode_steps)
            policy, posterior, loop = create_trainer(env, demonstrations, config, rng)
            run.follow(loop, policy, posterior.reward)
            if config.env == pendulum.NAME:
                draw_posterior(
                    run.output_directory, posterior.compute_logits, policy, demonstrations
                )


def rbf_kernel(particles: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the kernel matrix, exp(-d^2 / 2h^2) for particles at distance d, and its bandwidth.

    `particles` has shape (K, weights). The kernel has shape (K, K), and the bandwidth is the scalar
        h^2 = median(d^2) / (2 log(K + 1)) + 1e-8.
    The median is over all K * K pairs, including each particle's distance of 0 to itself. The given
    function `median` computes it. Use TensorFlow operations. K may be 1.
    """
    ### BEGIN SOLUTION
    differences = particles[:, None, :] - particles[None, :, :]
    squared_distances = tf.reduce_sum(tf.square(differences), axis=2)
    bandwidth = median(squared_distances) / (2 * np.log(particles.shape[0] + 1)) + 1e-8
    return tf.exp(-squared_distances / (2 * bandwidth)), bandwidth
    ### END SOLUTION


def stein_direction(
    particles: tf.Tensor, scores: tf.Tensor, kernel: tf.Tensor, bandwidth: tf.Tensor
) -> tf.Tensor:
    """Return each particle's update direction: up the log posterior, and away from its neighbours.

    `scores` holds the gradient of the log posterior at each particle. It has the shape of
    `particles`, (K, weights), and so has the result. `kernel` and `bandwidth`, which is h^2, come
    from `rbf_kernel`. Use TensorFlow operations. Hint: `kernel` is a constant, which no gradient
    tape can differentiate, so derive its gradient on paper, and mind the sign.
    """
    ### BEGIN SOLUTION
    attraction = kernel @ scores
    repulsion = tf.reduce_sum(kernel, axis=1, keepdims=True) * particles - kernel @ particles
    return (attraction + repulsion / bandwidth) / particles.shape[0]
    ### END SOLUTION


def predictive_reward(logits: tf.Tensor, reward: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    """Return the expectation of GAIL's reward under the posterior, for each pair.

    `logits` has shape (K, batch), with one row for each particle. The result has shape (batch,), in
    TensorFlow or NumPy. `reward` is your `imitation_reward`, and accepts logits of any shape.
    """
    ### BEGIN SOLUTION
    return tf.reduce_mean(reward(logits), axis=0)
    ### END SOLUTION


if __name__ == "__main__":
    run_script(main, Config)
