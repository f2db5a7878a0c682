"""Generative Adversarial Imitation Learning (Ho and Ermon, 2016). The exercises are at the end.

A discriminator learns to distinguish the expert's (observation, action) pairs from the policy's,
and the policy is rewarded for expert-like pairs. The environment's reward is only for evaluation.

Throughout, D = sigmoid(logit) is the probability that a pair is the EXPERT's.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from common.arrays import Array
from common.backend import compile_loop, compiled, keras, tf
from common.demonstrations import Demonstrations
from common.demonstrations.experts import find_demonstrations
from common.environments import training_environment
from common.environments.base import Environment
from common.exercises import Exercise, expect_pair, expect_shape, relying_on
from common.learning import off_policy
from common.learning.absorbing import add_absorbing_state, build_pairs, compute_pair_statistics
from common.learning.actor_critic import ActorCritic
from common.learning.adam import FusedAdam
from common.learning.config import GAILConfig as Config
from common.learning.discrete import get_agent_class
from common.learning.interfaces import Experience, PolicyLearner, RewardModel, Rollout
from common.learning.networks import Statistics, build_mlp
from common.learning.ppo import PPO
from common.learning.trpo import TRPO
from common.reporting.records import DiscriminatorReport, Iteration, PolicyReport
from common.settings import run_script
from labs.gail.plots import PendulumRun


class Discriminator:
    """A binary classifier of pairs. A pair is one row: an observation, followed by an action."""

    def __init__(
        self,
        input_statistics: Statistics,
        config: Config,
        rng: np.random.Generator,
        network: Any = None,
    ) -> None:
        self.config = config.discriminator
        self.rng = rng
        self.input_std = input_statistics.std
        self.network = network or build_mlp(input_statistics, config.hidden_sizes, 1, rng)
        self.optimizer = FusedAdam()
        self.optimizer.build(self.network.trainable_weights)
        result = discriminator_targets(self.config.batch_size)
        targets = expect_pair(result, [(self.config.batch_size, 1)] * 2, "discriminator_targets")
        self.targets = tf.concat(targets, axis=0)  # Expert rows come first, as in every batch.
        self.compute_logits = compiled(self.network, xla=False)
        self.run_train_steps = compile_loop(self.train_step, DiscriminatorReport)

    def reward(self, pairs: Array) -> Array:
        """Return the policy's rewards, of shape (...), for `pairs`, of shape (..., pair size)."""
        logits = self.compute_logits(pairs.reshape(-1, pairs.shape[-1]))
        rewards = expect_shape(imitation_reward(logits), logits.shape, "imitation_reward")
        return np.asarray(rewards).reshape(pairs.shape[:-1])

    def update(
        self, expert_pairs: Array, policy_pairs: Array, progress_remaining: float
    ) -> DiscriminatorReport:
        """Take `config.updates` gradient steps, on batches of half expert and half policy pairs."""
        sample_shape = (self.config.updates, self.config.batch_size)
        expert_batches = self.rng.choice(expert_pairs, sample_shape)
        policy_rows = policy_pairs.reshape(-1, policy_pairs.shape[-1])
        policy_batches = self.rng.choice(policy_rows, sample_shape)
        batches = np.concatenate([expert_batches, policy_batches], axis=1)
        self.optimizer.learning_rate = progress_remaining * self.config.learning_rate
        return DiscriminatorReport(*np.mean(self.run_train_steps(batches), axis=1))

    def train_step(self, pairs: tf.Tensor) -> DiscriminatorReport:
        loss_terms = (self.compute_classification_loss, self.compute_penalty)
        result = discriminator_step(self.network, self.optimizer, pairs, *loss_terms)
        loss, logits = expect_pair(result, [(), self.targets.shape], "discriminator_step")
        expert_probs, policy_probs = tf.split(tf.sigmoid(logits), 2)
        return DiscriminatorReport(loss, tf.reduce_mean(expert_probs), tf.reduce_mean(policy_probs))

    def compute_classification_loss(self, logits: tf.Tensor) -> tf.Tensor:
        return expect_shape(discriminator_loss(self.targets, logits), (), "discriminator_loss")

    def compute_penalty(self, pairs: tf.Tensor) -> tf.Tensor:
        penalty = gradient_penalty(self.network, pairs, tf.constant(self.input_std, tf.float32))
        return self.config.gradient_penalty * expect_shape(penalty, (), "gradient_penalty")


def create_policy_learner(
    agent: ActorCritic, config: Config, rng: np.random.Generator
) -> PolicyLearner:
    if config.learner == "trpo":
        return TRPO(agent, config.trpo, PPO(agent, config.ppo, rng, objective=None))
    return PPO(agent, config.ppo, rng, objective=clipped_objective)


def initialise_models(
    environment: Environment,
    demonstrations: Demonstrations,
    config: Config,
    rng: np.random.Generator,
) -> tuple[PolicyLearner, RewardModel]:
    """Build the untrained learner and reward model, standardised with `demonstrations`."""
    input_statistics = Statistics.from_rows(demonstrations.observations)
    agent = get_agent_class(environment)(environment, input_statistics, config.hidden_sizes, rng)
    discriminator = Discriminator(compute_pair_statistics(demonstrations, environment), config, rng)
    reward_model = add_absorbing_state(discriminator, environment, demonstrations, config)
    return create_policy_learner(agent, config, rng), reward_model


def collect_transition(environment: Environment, agent: ActorCritic, noise: tf.Tensor) -> Rollout:
    """Step every environment once. `noise` is standard normal, of shape (num_envs, action size)."""
    observations = environment.observe()
    actions = agent.sample_actions(observations, noise)
    result = environment.step(actions)
    return Rollout(observations, actions, result.next_observations, result.terminated, result.done)


def train(
    environment: Environment,
    learner: PolicyLearner,
    discriminator: RewardModel,
    demonstrations: Demonstrations,
    config: Config,
    rng: np.random.Generator,
) -> Iterator[Iteration]:
    """Run the GAIL loop. Yield after each iteration, so that the caller can evaluate and plot."""
    agent = learner.agent
    expert_pairs = build_pairs(demonstrations, environment)
    step_function = partial(collect_transition, environment, agent)
    collect_rollout = compile_loop(step_function, Rollout, xla=environment.supports_xla)
    noise_shape = (config.rollout_steps, environment.num_envs, len(environment.action_low))
    steps_per_iteration = config.rollout_steps * environment.num_envs
    iteration_count = math.ceil(config.steps / steps_per_iteration)
    policy_report = PolicyReport()

    for iteration in range(1, iteration_count + 1):
        progress_remaining = 1 - (iteration - 1) / iteration_count  # Learning rate multiplier.

        noise = rng.standard_normal(noise_shape, np.float32)
        rollout = Rollout(*map(np.asarray, collect_rollout(noise)))

        policy_pairs = build_pairs(rollout, environment)
        rewards = discriminator.reward(policy_pairs)

        values, next_values = agent.estimate_values(rollout.observations, rollout.next_observations)

        end_flags = (rollout.terminated, rollout.done)
        advantages = gae(rewards, values, next_values, *end_flags, config.gamma, config.gae_lambda)
        advantages = np.asarray(expect_shape(advantages, rewards.shape, "gae"))

        if iteration % config.policy_interval == 0:
            returns = values + advantages
            experience = Experience.from_rollout_arrays(
                rollout.observations, rollout.actions, advantages, returns
            )
            policy_report = learner.update(experience, config.epochs, progress_remaining)

        discriminator_report = discriminator.update(expert_pairs, policy_pairs, progress_remaining)

        env_steps = iteration * steps_per_iteration
        yield Iteration(env_steps, policy_report, discriminator_report, rewards.mean())


def create_trainer(
    environment: Environment,
    demonstrations: Demonstrations,
    config: Config,
    rng: np.random.Generator,
) -> tuple[keras.Model, RewardModel, Iterator[Iteration]]:
    """Return the policy, the discriminator and the training loop, which is a lazy iterator."""
    learner, discriminator = initialise_models(environment, demonstrations, config, rng)
    if config.learner == "sac":  # SAC is off-policy, so it has its own policy and training loop.
        arguments = (environment, discriminator, demonstrations, config, rng)
        policy, loop = off_policy.create_trainer(*arguments)
        return policy, discriminator, loop
    loop = train(environment, learner, discriminator, demonstrations, config, rng)
    return learner.agent.policy, discriminator, loop


def exercises() -> list[Exercise]:
    """Return the exercises that GAIL needs in order to run, in this lab or a later one."""
    advanced: list[Exercise] = [discriminator_step, gradient_penalty, gae, clipped_objective]
    return [discriminator_targets, discriminator_loss, imitation_reward, *advanced]


def main(config: Config) -> None:
    """Train a policy with GAIL. A `Run` evaluates the policy, plots curves and saves results."""
    with relying_on(*exercises()):
        demonstrations = find_demonstrations(config.expert, config.env)
        with PendulumRun("gail", config, demonstrations) as run:
            rng = np.random.default_rng(config.seed)
            env = training_environment(config.env, config.num_envs, rng, config.max_episode_steps)
            policy, discriminator, loop = create_trainer(env, demonstrations, config, rng)
            run.follow(loop, policy, discriminator.reward)


def discriminator_targets(batch_size: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the target values of D for a batch of expert pairs and a batch of policy pairs.

    The result is `(expert_targets, policy_targets)`, each of shape (batch_size, 1), in TensorFlow
    or NumPy. Hint: D is the probability that a pair is the expert's.
    """
    # YOUR CODE HERE
    raise NotImplementedError("Task 2a")


def discriminator_loss(targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """Return the binary cross-entropy between `targets` and D, averaged over the batch.

    Both arguments have shape (batch, 1). The result is a scalar, finite even at logits of +-100.
    Use TensorFlow operations: the gradient flows through this function.
    Hint: in float32, D rounds to exactly 1 at a logit of 17, so work from the logits themselves.
    """
    # YOUR CODE HERE
    raise NotImplementedError("Task 2b")


def imitation_reward(logits: tf.Tensor) -> tf.Tensor:
    """Return the policy's reward for each pair, -log(1 - D). Expert-like pairs earn more.

    The result has the shape of `logits`, in TensorFlow or NumPy, and is finite at logits of +-100.
    Hint: write 1 - D in terms of the logit, and simplify on paper first.
    """
    # YOUR CODE HERE
    raise NotImplementedError("Task 2c")


def discriminator_step(
    network: keras.Model,
    optimizer: keras.Optimizer,
    pairs: tf.Tensor,
    error: Callable[[tf.Tensor], tf.Tensor],
    penalty: Callable[[tf.Tensor], tf.Tensor],
) -> tuple[tf.Tensor, tf.Tensor]:
    """Update all of the network's trainable weights by one step of `optimizer`, to lower the loss.

    The loss is the sum of two scalars: `error` of the network's logits, and `penalty` of the pairs.
    Both depend on the weights. Return `(loss, logits)` as they were before the step: a scalar,
    and a tensor of shape (batch, 1). Use TensorFlow operations.
    """
    # YOUR CODE HERE
    raise NotImplementedError("Task 2e")


def gradient_penalty(network: keras.Model, pairs: tf.Tensor, input_std: tf.Tensor) -> tf.Tensor:
    """Return the squared Euclidean norm of the logit's gradient, averaged over the batch.

    The gradient is with respect to a row of `pairs`, (batch, size), and is taken per standard
    deviation: multiply its entries by `input_std`, (size,). The result is a scalar. Use TensorFlow
    operations: the caller differentiates the result with respect to the network's weights.
    """
    with tf.GradientTape() as tape:
        tape.watch(pairs)
        logits = network(pairs)
    slopes = tape.gradient(logits, pairs) * input_std
    return tf.reduce_mean(tf.reduce_sum(tf.square(slopes), axis=1))


def gae(
    rewards: Array,
    values: Array,
    next_values: Array,
    terminated: Array,
    done: Array,
    gamma: float,
    gae_lambda: float,
) -> Array:
    """Return the generalised advantage estimate of each step, as the handout defines it.

    All arrays, and the result, are NumPy arrays of shape (T, num_envs). `done` is 1 at an episode's
    last step, and 0 elsewhere. A truncated episode still has a future, so its last step bootstraps
    from `next_values`. A `terminated` one has none. Neither takes credit from the next episode.
    """
    td_errors = rewards + gamma * (1 - terminated) * next_values - values
    decay = gamma * gae_lambda * (1 - done)
    advantages: Array = np.array(td_errors)
    for t in reversed(range(len(advantages) - 1)):
        advantages[t] += decay[t] * advantages[t + 1]
    return advantages


def clipped_objective(ratios: tf.Tensor, advantages: tf.Tensor, clip_range: float) -> tf.Tensor:
    """Return the clipped surrogate objective, which PPO maximises, averaged over the batch.

    `ratios` holds each action's new probability divided by its old one. Both tensors are (batch,),
    and `clip_range` is the handout's epsilon. The result is a scalar. Use TensorFlow operations.
    """
    clipped_ratios = tf.clip_by_value(ratios, 1 - clip_range, 1 + clip_range)
    return tf.reduce_mean(tf.minimum(ratios * advantages, clipped_ratios * advantages))


if __name__ == "__main__":
    run_script(main, Config)
# gailkit release ea887ab23381
