"""Off-policy GAIL (after Kostrikov et al., 2019): SAC with the discriminator's reward.

Every transition is stored in a replay buffer and used in many updates. Its reward is recomputed
by the current discriminator each time that it is sampled.
"""

import math
from collections.abc import Iterator

import numpy as np

from common.backend import keras
from common.demonstrations import Demonstrations
from common.environments.base import Environment
from common.learning.absorbing import build_pairs
from common.learning.config import GAILConfig
from common.learning.discrete import get_sac_class
from common.learning.interfaces import RewardModel
from common.learning.replay import ReplayBuffer, Transitions
from common.learning.reports import Iteration, PolicyReport
from common.learning.sac import SAC
from common.normalization import Statistics

DISCRIMINATOR_POOL_SIZE = 1024
"""The number of transitions sampled per iteration from each buffer, to train the discriminator."""


def create_trainer(
    environment: Environment,
    discriminator: RewardModel,
    demonstrations: Demonstrations,
    config: GAILConfig,
    rng: np.random.Generator,
) -> tuple[keras.Model, Iterator[Iteration]]:
    """Return a new policy, and a generator that trains it for one iteration per item."""
    sac = get_sac_class(environment)(
        environment=environment,
        input_statistics=Statistics.from_rows(demonstrations.observations),
        hidden_sizes=config.hidden_sizes,
        gamma=config.gamma,
        config=config.sac,
        rng=rng,
        expert_row_count=int(config.sac.expert_share * config.sac.batch_size),
        bc_coef=config.sac.bc_coef,
        action_std=Statistics.from_rows(demonstrations.actions).std,
        has_expert_transitions=not demonstrations.require_ends().done.all(),
    )
    expert_buffer = _build_expert_buffer(demonstrations)
    return sac.policy, train_off_policy(sac, discriminator, expert_buffer, config, rng)


def train_off_policy(
    sac: SAC,
    discriminator: RewardModel,
    expert_buffer: ReplayBuffer,
    config: GAILConfig,
    rng: np.random.Generator,
) -> Iterator[Iteration]:
    """Alternate between collecting transitions, updating `discriminator` and updating `sac`."""
    environment = sac.environment
    buffer = ReplayBuffer(config.sac.buffer_size, environment.observation_size, sac.action_size)
    steps_per_iteration = config.rollout_steps * environment.num_envs
    iteration_count = math.ceil(config.steps / steps_per_iteration)
    update_count = math.ceil(steps_per_iteration / config.sac.steps_per_update)
    policy_row_count = config.sac.batch_size - sac.expert_row_count
    policy_report = PolicyReport()

    for iteration in range(iteration_count):
        progress_remaining = 1 - iteration / iteration_count
        is_warming_up = buffer.step_count < config.sac.learning_starts
        for _ in range(config.rollout_steps):
            buffer.add(sac.collect_transitions(use_random_actions=is_warming_up))

        pool_shape = (DISCRIMINATOR_POOL_SIZE,)
        expert_pairs = build_pairs(expert_buffer.sample(pool_shape, rng), environment)
        policy_pairs = build_pairs(buffer.sample(pool_shape, rng), environment)
        discriminator_report = discriminator.update(expert_pairs, policy_pairs, progress_remaining)

        expert_batches = expert_buffer.sample((update_count, sac.expert_row_count), rng)
        policy_batches = buffer.sample((update_count, policy_row_count), rng)
        batches = Transitions(*map(np.hstack, zip(expert_batches, policy_batches, strict=True)))
        # The discriminator's rewards replace the true rewards that the buffer has stored.
        rewards = discriminator.reward(build_pairs(batches, environment))
        if not is_warming_up:
            policy_report = sac.update(batches._replace(rewards=rewards), progress_remaining)

        yield Iteration(buffer.step_count, policy_report, discriminator_report, rewards.mean())


def _build_expert_buffer(demonstrations: Demonstrations) -> ReplayBuffer:
    """Return a replay buffer of the transitions in `demonstrations`.

    The last step of a truncated episode is omitted, because its next observation is unknown. If no
    two rows are consecutive, all are kept, and `SAC` must not read their next observations.
    """
    done, terminated = demonstrations.require_ends()
    is_kept = done if done.all() else np.logical_or(terminated, ~done)
    observations = demonstrations.observations
    transitions = Transitions(
        observations=observations,
        actions=demonstrations.actions,
        rewards=np.zeros(len(observations)),
        next_observations=np.roll(observations, -1, axis=0),
        terminated=terminated,
    )
    buffer = ReplayBuffer(
        capacity=int(is_kept.sum()),
        observation_size=demonstrations.observation_size,
        action_size=demonstrations.actions.shape[1],
    )
    buffer.add(Transitions(*(column[is_kept] for column in transitions)))
    return buffer
