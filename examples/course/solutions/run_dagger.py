"""DAgger (Ross, Gordon and Bagnell, 2011): the expert labels the states that the policy visits."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from common.arrays import Array
from common.backend import compiled, keras, tf
from common.demonstrations import PENDULUM_EXPERT, load_demonstrations
from common.environments import training_environment
from common.environments.pendulum import HORIZON
from common.exercises import expect_shape, relying_on
from common.learning.actor_critic import ActorCritic
from common.learning.cloning import CloningConfig, clone
from common.learning.networks import Statistics
from common.reporting.records import Iteration, PolicyReport
from common.reporting.run import Run
from common.settings import Count, Fraction, RunConfig, run_script

EXPERT_POLICY = PENDULUM_EXPERT.with_name("pendulum_expert.keras")


@dataclass(frozen=True)
class Config(RunConfig):
    """Train a policy on the pendulum with DAgger."""

    steps: Count = 10_000
    """The number of environment steps to train for, rounded up to a whole number of rounds."""
    episodes: Count = 10
    """The number of episodes collected in each round."""
    decay: Fraction = 0.5
    """The decay factor of beta, the probability of the expert's action: decay ** i in round i."""
    updates: Count = 500
    """The number of gradient steps in each round."""


def compute_squared_error(labels: tf.Tensor, predictions: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.square(labels - predictions))


def make_agent(config: Config, rng: np.random.Generator) -> ActorCritic:
    """Create an untrained agent. DAgger does not use its critic."""
    environment = training_environment(config.env, 1, rng)
    return ActorCritic(environment, Statistics.neutral(3), (64, 64), rng)


def train(
    agent: ActorCritic, dataset: Array, config: Config, rng: np.random.Generator
) -> Iterator[Iteration]:
    """Run DAgger from the initial `dataset`, and yield an `Iteration` after each fit of `agent`.

    Each round collects a rollout, labels it with the expert's actions, and adds it to the dataset.
    """
    environment = training_environment(config.env, config.episodes, rng)
    observe = compiled(environment.observe, xla=False)
    step = compiled(environment.step, xla=False)
    expert = compiled(keras.saving.load_model(EXPERT_POLICY), xla=False)
    policy = compiled(agent.policy, xla=False)
    cloning_config = CloningConfig(updates=config.updates)
    steps = 0
    beta = 1.0

    while True:
        clone(agent, dataset[:, :3], dataset[:, 3:], compute_squared_error, cloning_config, rng)
        loss = float(compute_squared_error(dataset[:, 3:], policy(dataset[:, :3])))
        yield Iteration(steps, PolicyReport(loss))
        if steps >= config.steps:
            return

        beta *= config.decay
        rows = []
        for _ in range(HORIZON):
            observations = observe()
            coins = rng.random((config.episodes, 1), np.float32)
            expert_actions = expert(observations).numpy()
            policy_actions = policy(observations).numpy()
            mixed = mix_actions(expert_actions, policy_actions, coins, beta)
            actions = expect_shape(mixed, coins.shape, "mix_actions")
            step(actions)
            rows.append(np.hstack([observations, actions]))

        rollout = np.vstack(rows)
        aggregated = aggregate(dataset, rollout, expert(rollout[:, :3]).numpy())
        expected_shape = (len(dataset) + len(rollout), 4)
        dataset = expect_shape(aggregated, expected_shape, "aggregate").numpy()
        steps += len(rollout)


def main(config: Config) -> None:
    with relying_on(mix_actions, aggregate):
        rng = np.random.default_rng(config.seed)
        demonstrations = load_demonstrations(config.expert, config.env)
        notes = (*demonstrations.notes, "Only the first episode is used.")
        demonstrations = replace(demonstrations, pairs=demonstrations.pairs[:HORIZON], notes=notes)
        agent = make_agent(config, rng)
        with Run("dagger", config, demonstrations) as run:
            run.follow(train(agent, demonstrations.pairs, config, rng), agent.policy)


def mix_actions(expert_actions: Array, policy_actions: Array, coins: Array, beta: float) -> Array:
    """Select the expert's action in rows whose coin is below `beta`, and else the policy's.

    The three arrays and the result are (n, 1). The coins are uniform between 0 and 1.
    """
    ### BEGIN SOLUTION
    return np.where(coins < beta, expert_actions, policy_actions)
    ### END SOLUTION


def aggregate(dataset: Array, rollout: Array, labels: Array) -> Array:
    """Return the next round's dataset, (m + n, 4), with the old rows first.

    A row of `dataset` (m, 4) or `rollout` (n, 4) is an observation and then an action.
    `labels` (n, 1) is what the expert would have done at each row of `rollout`.
    """
    ### BEGIN SOLUTION
    labelled = np.hstack([rollout[:, :3], labels])
    return np.vstack([dataset, labelled])
    ### END SOLUTION


if __name__ == "__main__":
    run_script(main, Config)
